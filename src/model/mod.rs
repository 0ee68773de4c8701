//! The TrackingMiM network (arXiv 2507.01535), a file for each part. Equation numbers are the paper's.

mod block;
mod config;
mod correlation;
mod crop_input;
mod head;
mod look;
mod mamba;
mod memory;
mod memory_encoder;
mod network;
pub mod parameters;
mod search_grid;
mod spatial;
mod stem;
mod stream;
mod switch;
mod temporal;
pub mod tensor_file;
#[cfg(test)]
mod tests;
mod tokeniser;
mod track_attention;
mod weights;
mod window;

use std::path::PathBuf;

use anyhow::Context as _;
pub use config::{Config, CropConfig, Preset, ScanConfig, TokeniserKind};
pub use head::{CELL_VALUES, Cell, sigmoid};
pub use look::{Look, PendingLook};
pub use memory::Memory;
pub use memory_encoder::{IDENTITY_GAIN, IDENTITY_MIDPOINT};
pub use network::{Context, Network, Prediction, Template, Views, for_frames};
pub use stream::{Parts, Reach, Stream, View};
pub use switch::Switch;
use tch::Kind;
pub use temporal::{NO_FRAME, Placement, placement};
pub use tokeniser::{BOX_MAP_CHANNELS, box_map};
pub use track_attention::TrackAttention;
pub use weights::Weights;
pub use window::FeatureWindow;

use crate::ops::{Compute, DeviceChoice, inference_kind};

/// Which weights to run, and where.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// A weights file; the built-in weights if absent.
    pub weights: Option<PathBuf>,
    pub device: DeviceChoice,
    /// CPU threads that libtorch may use.
    pub threads: u16,
    /// On a GPU, replay each step as a CUDA graph.
    pub graph: bool,
    /// On a CPU that multiplies bf16 natively, run in it: the type that training uses, and nearly twice as fast.
    pub bf16: bool,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self { weights: None, device: DeviceChoice::Auto, threads: 1, graph: true, bf16: true }
    }
}

/// A network with its weights, on its device.
pub struct Model {
    pub network: Network,
    pub compute: Compute,
    /// The type of the values that pass between layers.
    pub kind: Kind,
    pub graph: bool,
}

impl Model {
    pub fn load(settings: &ModelSettings) -> anyhow::Result<Self> {
        let compute = Compute::open(settings.device)?;
        tch::set_num_threads(settings.threads.max(1).into());
        let build = |weights: Weights| Network::new(&weights, compute.device);
        let network = match &settings.weights {
            Some(path) => {
                Weights::read(path).and_then(build).with_context(|| format!("cannot use weights {}", path.display()))
            }
            None => Weights::built_in().and_then(build).context("cannot use the built-in weights"),
        }?;
        let kind = if settings.bf16 { inference_kind(compute.device) } else { Kind::Float };
        Ok(Self { network, compute, kind, graph: settings.graph })
    }
}
