//! Fused operations for CUDA, from the extension that `cuda/` builds into.
//!
//! Each operation gives `None` for input that its kernel does not suit, which then goes to libtorch on the same device.

mod bias;
mod conv;
mod extension;
mod graph;
mod library;
mod normalise;
pub mod parity;
mod recall;
mod resample;
mod scan;
#[cfg(test)]
pub(crate) mod tests;

pub use conv::Source;
pub use extension::Extension;
pub use graph::Graph;
pub use library::Kernels;
