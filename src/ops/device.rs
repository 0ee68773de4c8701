//! Choosing the device, and replaying work on it.

use std::sync::OnceLock;

use anyhow::{Context, anyhow};
use tch::Device;

use super::cuda::{Extension, Graph, parity};

/// Runs before the recording, in which cuDNN chooses its algorithms and cuBLAS takes its workspace.
const WARM_UPS: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    Cuda,
}

/// A device that is ready for use.
#[derive(Clone, Debug)]
pub struct Compute {
    pub device: Device,
    /// What was chosen and why, for the log.
    pub description: String,
}

impl Compute {
    /// Call it before anything else in libtorch, which decides only once whether it has CUDA.
    pub fn open(choice: DeviceChoice) -> anyhow::Result<Self> {
        let cpu = |description| Self { device: Device::Cpu, description };
        if choice == DeviceChoice::Cpu {
            return Ok(cpu("cpu".into()));
        }
        match checked_extension() {
            Ok(extension) => Ok(Self { device: Extension::DEVICE, description: format!("cuda ({})", extension.gpu) }),
            Err(reason) if choice == DeviceChoice::Auto => Ok(cpu(format!("cpu, because {reason:#}"))),
            Err(reason) => Err(reason.context("cannot use CUDA")),
        }
    }

    /// Gives the calling thread a stream of its own, so that its work overlaps other threads'. Nothing on a CPU.
    pub fn use_own_stream(&self) -> anyhow::Result<()> {
        self.extension().map_or(Ok(()), Extension::use_own_stream)
    }

    /// Waits for the calling thread's stream. Nothing on a CPU.
    pub fn synchronise(&self) -> anyhow::Result<()> {
        self.extension().map_or(Ok(()), Extension::synchronise)
    }

    fn extension(&self) -> Option<&'static Extension> {
        Extension::loaded().filter(|_| self.device.is_cuda())
    }
}

/// The extension, once its kernels have matched the reference on this GPU.
fn checked_extension() -> anyhow::Result<&'static Extension> {
    static CHECKED: OnceLock<Result<(), String>> = OnceLock::new();
    let extension = Extension::load()?;
    let checked = CHECKED.get_or_init(|| parity::at_start(extension).map_err(|error| format!("{error:#}")));
    checked.as_ref().map(|()| extension).map_err(|reason| anyhow!("on {}, {reason}", extension.gpu))
}

/// Runs the same work again and again: on a GPU, as a CUDA graph.
pub struct Replay<T> {
    /// Before `graph`, so that it is dropped before the memory that it lies in.
    result: Option<T>,
    graph: Option<Graph>,
    /// Absent if every run calls the work.
    extension: Option<&'static Extension>,
    calls: u32,
}

impl<T> Replay<T> {
    /// With `graph` false, or on a CPU, every run calls the work.
    pub fn new(compute: &Compute, graph: bool) -> Self {
        Self { result: None, graph: None, extension: compute.extension().filter(|_| graph), calls: 0 }
    }

    pub fn has_yet_to_record(&self) -> bool {
        self.extension.is_some() && self.calls <= WARM_UPS
    }

    /// Does `work` exactly once. On a GPU the first runs call it, the next records it, and later ones replay the
    /// record, so it must read only tensors that are updated in place, and must not wait for the device.
    /// The tensors in the result are overwritten by the next run.
    pub fn run(&mut self, work: impl FnOnce() -> T) -> anyhow::Result<&T> {
        let Some(extension) = self.extension else { return Ok(self.result.insert(work())) };
        let graph = match &mut self.graph {
            Some(graph) => graph,
            none => none.insert(Graph::new(extension)?),
        };
        if self.calls < WARM_UPS {
            self.calls += 1;
            return Ok(self.result.insert(graph.warm_up(work)?));
        }
        if self.calls == WARM_UPS {
            // An old result could keep autograd's nodes alive into the recording.
            self.result = None;
            self.calls += 1;
            self.result = Some(graph.record(work)?);
        }
        let result = self.result.as_ref().context("the CUDA graph was not recorded")?;
        graph.replay()?;
        Ok(result)
    }
}
