//! Runs the kernels' own source on the CPU, through the same binding and checks as on a GPU.

use std::{cell::Cell, fs, path::Path, process::Command, sync::LazyLock};

use tch::{Device, Kind, Tensor};

use super::{
    Kernels,
    extension::find,
    library::Opened,
    parity::{Check, Subject, replay_checks},
};
use crate::ops::{Compute, DeviceChoice, Replay, reference};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn make(target: &str) {
    let made = Command::new("make").args(["-s", "-f", "cuda/cuda.mk", target]).current_dir(ROOT).output().unwrap();
    assert!(made.status.success(), "make {target}: {}", String::from_utf8_lossy(&made.stderr));
}

static EMULATED: LazyLock<Kernels> = LazyLock::new(|| {
    make("cuda-emulated");
    Kernels::new(&Opened::new(Path::new(ROOT).join("target/cuda/libmimtrack_emulated.so")).unwrap()).unwrap()
});

thread_local! {
    pub(super) static STANDING_IN: Cell<Option<&'static Kernels>> = const { Cell::new(None) };
    pub(super) static LAUNCHES: Cell<usize> = const { Cell::new(0) };
}

/// Does `work` as a GPU would, with the emulated kernels. Also gives the number of launches.
pub fn on_emulated_gpu<T>(work: impl FnOnce() -> T) -> (T, usize) {
    STANDING_IN.set(Some(&EMULATED));
    LAUNCHES.set(0);
    let result = work();
    STANDING_IN.set(None);
    (result, LAUNCHES.get())
}

fn assert_all_pass(checks: Vec<Check>) {
    let failure = |check: Check| {
        let name = check.name.clone();
        check.run().err().map(|error| format!("{name}: {error}"))
    };
    let failures: Vec<_> = checks.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn emulated_kernels_match_the_reference() {
    let subject = Subject { kernels: &EMULATED, device: Device::Cpu };
    assert_all_pass(subject.brief());
    assert_all_pass(subject.ragged());
}

#[test]
fn emulated_kernels_stay_inside_their_arrays() {
    make("cuda-sanitize");
}

#[test]
fn strided_and_misaligned_input_is_read_correctly() {
    let values = Tensor::arange(41, (Kind::Float, Device::Cpu)).narrow(0, 1, 40).view([5, 8]);
    for input in [values.tr(), values] {
        assert!(EMULATED.rms_norm(&input).unwrap().allclose(&reference::rms_norm(&input), 1e-5, 0.0, false));
    }
}

#[test]
fn kernels_without_a_backward_pass_decline_input_that_wants_a_gradient() {
    let plain = Tensor::ones([1, 4, 4], (Kind::Float, Device::Cpu));
    let trained = plain.copy().set_requires_grad(true);
    assert!(EMULATED.rms_norm(&trained).is_none() && EMULATED.attend(&plain, &trained, &plain).is_none());
    assert!(tch::no_grad(|| EMULATED.rms_norm(&trained)).is_some());
}

#[test]
fn the_graph_checks_run_on_a_cpu() {
    fn is_send<T: Send>() {}
    is_send::<Replay<Tensor>>();
    assert_all_pass(replay_checks(&Compute::open(DeviceChoice::Cpu).unwrap()));
}

#[test]
fn cuda_is_used_or_refused_with_the_reason_that_auto_logs() {
    let auto = Compute::open(DeviceChoice::Auto).unwrap();
    match Compute::open(DeviceChoice::Cuda) {
        Ok(cuda) => assert!(cuda.device.is_cuda() && auto.device.is_cuda()),
        Err(error) => assert!(!auto.device.is_cuda() && auto.description.contains(&error.root_cause().to_string())),
    }
}

#[test]
fn the_extension_is_found_in_a_package_and_in_a_checkout() {
    for (binary, folder) in [("opt", "opt"), ("usr/bin", "usr/lib/mimtrack"), ("target/release", "target/cuda")] {
        let root = tempfile::tempdir().unwrap();
        let [binary, folder] = [binary, folder].map(|name| root.path().join(name));
        fs::create_dir_all(&binary).unwrap();
        assert!(find(&binary.join("mimtrack")).unwrap_err().to_string().contains("make cuda"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("libmimtrack_cuda.so"), "").unwrap();
        assert!(find(&binary.join("mimtrack")).is_ok());
    }
}
