//! The kernels' C interface, as `cuda/api.h` gives it.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

use anyhow::{Context, bail, ensure};
use libloading::os::unix::{Library, RTLD_NOW};
use tch::{Kind, Tensor};

use super::{Extension, bias::BiasArgs, conv::ConvArgs, normalise, recall::RecallArgs, resample::ResampleArgs, scan};
use crate::ops::Activation;

const ABI_VERSION: c_int = 2;
const ALIGNMENT: usize = 16;

/// Null, or the reason for a failure.
pub(super) type Outcome = *const c_char;
type Kernel<Args> = unsafe extern "C" fn(*const Args, *mut c_void) -> Outcome;

/// A library that stays open for the life of the process, as libtorch's registries point into it.
pub(super) struct Opened(&'static Library);

impl Opened {
    pub fn new(path: impl AsRef<std::path::Path>) -> anyhow::Result<Self> {
        // SAFETY: only the driver, libtorch and our own libraries are opened, whose initialisers just register things.
        let library = unsafe { Library::open(Some(path.as_ref()), RTLD_NOW) }?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` is the type of the function `mimtrack_<name>`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> anyhow::Result<F> {
        // SAFETY: the caller's promise.
        Ok(*unsafe { self.0.get::<F>(format!("mimtrack_{name}").as_str()) }?)
    }
}

/// # Safety
/// `outcome` is what one of the library's functions has just returned.
pub(super) unsafe fn check(outcome: Outcome) -> anyhow::Result<()> {
    if outcome.is_null() {
        return Ok(());
    }
    // SAFETY: such a string lasts at least until this thread's next call.
    bail!("{}", unsafe { CStr::from_ptr(outcome) }.to_string_lossy())
}

/// The kernels of the extension, or of its emulation on a CPU.
pub struct Kernels {
    current_stream: extern "C" fn() -> *mut c_void,
    pub(super) scan_checkpoints: extern "C" fn(c_int, c_int) -> c_int,
    pub(super) scan_forward: Kernel<scan::ForwardArgs>,
    pub(super) scan_backward: Kernel<scan::BackwardArgs>,
    pub(super) conv: Kernel<ConvArgs>,
    pub(super) bias: Kernel<BiasArgs>,
    pub(super) resample_forward: Kernel<ResampleArgs>,
    pub(super) resample_backward: Kernel<ResampleArgs>,
    pub(super) recall: Kernel<RecallArgs>,
    pub(super) rms_norm: Kernel<normalise::RmsNormArgs>,
    pub(super) attend: Kernel<normalise::AttendArgs>,
    pub(super) standardise: Kernel<normalise::StandardiseArgs>,
}

impl Kernels {
    pub(super) fn new(library: &Opened) -> anyhow::Result<Self> {
        // SAFETY: the types are those of `cuda/api.h` at `ABI_VERSION`, which is checked first.
        unsafe {
            let version = library.function::<extern "C" fn() -> c_int>("abi_version")?();
            ensure!(version == ABI_VERSION, "it belongs to another version of mimtrack");
            Ok(Self {
                current_stream: library.function("current_stream")?,
                scan_checkpoints: library.function("scan_checkpoints")?,
                scan_forward: library.function("scan_forward")?,
                scan_backward: library.function("scan_backward")?,
                conv: library.function("conv")?,
                bias: library.function("bias")?,
                resample_forward: library.function("resample_forward")?,
                resample_backward: library.function("resample_backward")?,
                recall: library.function("recall")?,
                rms_norm: library.function("rms_norm")?,
                attend: library.function("attend")?,
                standardise: library.function("standardise")?,
            })
        }
    }

    /// The kernels, if `tensor` is on the GPU.
    pub fn for_tensor(tensor: &Tensor) -> Option<&'static Self> {
        #[cfg(test)]
        if let Some(emulated) = super::tests::STANDING_IN.get() {
            return Some(emulated);
        }
        Extension::loaded().filter(|_| tensor.device() == Extension::DEVICE).map(|extension| &extension.kernels)
    }

    /// Queues `kernel` on libtorch's current stream. Panics on failure, as tch's own operations do.
    ///
    /// # Safety
    /// Every pointer in `args` is to a [`dense`] or new tensor on the kernels' device, of the shape and type that
    /// `cuda/api.h` states. The tensors may be dropped after the call: libtorch reuses memory in stream order.
    pub(super) unsafe fn launch<Args>(&self, kernel: Kernel<Args>, args: Args) {
        #[cfg(test)]
        super::tests::LAUNCHES.with(|launches| launches.update(|count| count + 1));
        // SAFETY: the caller's promise.
        let outcome = unsafe { check(kernel(&args, (self.current_stream)())) };
        outcome.with_context(|| std::any::type_name::<Args>()).expect("a CUDA kernel could not be launched");
    }
}

/// `tensor`, contiguous and aligned, copied only if it is not.
pub(super) fn dense(tensor: &Tensor) -> Tensor {
    let tensor = tensor.detach().contiguous();
    if tensor.data_ptr().addr().is_multiple_of(ALIGNMENT) { tensor } else { tensor.copy() }
}

pub(super) fn address(tensor: Option<&Tensor>) -> *mut c_void {
    tensor.map_or(ptr::null_mut(), Tensor::data_ptr)
}

/// The number that `cuda/api.h` gives a type.
pub(super) fn kind_code(kind: Kind) -> Option<c_int> {
    [Kind::Float, Kind::Half, Kind::BFloat16]
        .into_iter()
        .zip(0..)
        .find(|&(known, _)| known == kind)
        .map(|(_, code)| code)
}

pub(super) fn activation_code(activation: Activation) -> c_int {
    match activation {
        Activation::None => 0,
        Activation::Relu => 1,
        Activation::Silu => 2,
    }
}

/// Whether `tensor` has this shape and type, is on the device of `beside`, and has some values but not too many to count
/// in a C `int`.
pub(super) fn fits(tensor: &Tensor, shape: &[i64], kind: Kind, beside: &Tensor) -> bool {
    tensor.size() == shape
        && tensor.kind() == kind
        && tensor.device() == beside.device()
        && (1..1 << 30).contains(&tensor.numel())
}
