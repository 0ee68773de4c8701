//! The light Mamba encoder that turns a view of an object into the embedding that the retrieval memory holds.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{
    Config, ScanConfig,
    parameters::{Layer, Scope},
    spatial::{SpatialScan, swing_order},
};
use crate::ops::{self, Conv};

/// Training makes `IDENTITY_GAIN * (cosine - IDENTITY_MIDPOINT)` the log-odds that two views show the same object.
pub const IDENTITY_GAIN: f32 = 10.0;
pub const IDENTITY_MIDPOINT: f32 = 0.5;

pub struct MemoryEncoder {
    input: Conv,
    scan: SpatialScan,
    order: Tensor,
    output: Conv,
    width: i64,
}

impl MemoryEncoder {
    pub fn new(config: &Config, scope: &Scope) -> Result<Self> {
        let width = config.embedding;
        let scan = ScanConfig { channels: 2 * width, ..config.spatial };
        Ok(Self {
            input: scope.conv("input", Layer::linear(config.width, width))?,
            scan: SpatialScan::new(width, &scan, &scope.child("scan"))?,
            order: swing_order(config.view.grid(), 0, scope.device()),
            output: scope.conv("output", Layer::linear(width, width))?,
            width,
        })
    }

    /// Tokens `[views, grid, grid, width]` and their box maps, to fp32 unit vectors `[views, embedding]`.
    pub fn forward(&self, tokens: &Tensor, box_maps: &Tensor) -> Tensor {
        let (tokens, _) = self.scan.forward(&self.input.apply(tokens), &self.order, None);
        // Only what the box covers is pooled: an object's identity must outlive its background.
        let covered = box_maps.select(3, 0).flatten(1, 2).unsqueeze(1).to_kind(tokens.kind());
        let pooled = ops::rms_norm(&ops::dots(&covered, &tokens.flatten(1, 2).transpose(1, 2)).squeeze_dim(1));
        ops::rms_norm(&self.output.apply(&pooled).to_kind(Kind::Float)) / (self.width as f64).sqrt()
    }
}
