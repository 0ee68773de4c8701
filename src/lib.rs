//! An onboard single-object tracker for drones. `docs/architecture.md` explains how the modules fit together.

pub mod cli;
#[cfg(feature = "video")]
pub mod daemon;
pub mod dataset;
pub mod eval;
#[cfg(feature = "video")]
pub mod flight_log;
pub mod frame;
pub mod geometry;
pub mod link;
pub mod model;
pub mod ops;
pub mod pointing;
pub mod protocol;
pub mod settings;
pub mod tracker;
pub mod train;
mod vectorised;
#[cfg(feature = "video")]
pub mod video;
