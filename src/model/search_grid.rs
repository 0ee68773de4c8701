//! What depends on the size of a search crop. The same weights read a whole crop, or only its middle.

use tch::{Device, Tensor};

use super::{Config, head::Anchors, spatial::swing_order};

pub struct SearchGrid {
    /// Tokens on each axis.
    pub side: i64,
    /// Each block's scan order.
    pub orders: Vec<Tensor>,
    pub anchors: Anchors,
}

impl SearchGrid {
    pub fn new(config: &Config, side: i64, device: Device) -> Self {
        let whole = config.search.grid();
        Self {
            side,
            orders: (0..config.blocks).map(|block| swing_order(side, block, device)).collect(),
            anchors: Anchors::new(side, 1.0 / side as f32, whole as f64 / side as f64, device),
        }
    }
}
