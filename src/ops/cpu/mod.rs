//! Fused operations for the CPU. Each kernel is written once, over [`lanes::Lanes`], and compiled for every [`Level`].
//!
//! Whatever a kernel calls must be `#[inline(always)]`, and not a closure: code that is not inlined is compiled
//! without the level's instructions.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod blocks;
mod buffer;
mod conv;
mod depthwise_backward;
mod lanes;
mod level;
mod resample;
mod rows;
mod scan;
mod strip;
#[cfg(test)]
mod tests;
mod timeline;
mod vector;

pub use blocks::{BLOCK_SIDE, block_difference};
pub use buffer::{converted, download, pinned, reshaped, upload, wants_gradient};
pub use conv::Packings;
pub use depthwise_backward::wide_depthwise;
pub use level::Level;
