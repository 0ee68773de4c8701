//! The centre head, and the small head that finds the object under a tap.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::{
    Config,
    parameters::{Layer, Scope},
    stem::apply_all,
};
use crate::{
    geometry::{Rect, vec2},
    ops::{self, Conv},
};

/// Values that a head gives for each cell; see [`Cell`].
pub const CELL_VALUES: usize = 6;
/// The side, in crop coordinates, of the box that a head's zero stands for.
const PRIOR_SIDE: f64 = 0.25;

/// What a head says at one cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    /// The log-odds of "the target's centre is here" against "the target is not in the crop".
    pub evidence: f32,
    /// In crop coordinates.
    pub rect: Rect,
    /// The IoU that this box is expected to have if the target is here.
    pub quality: f32,
}

impl Cell {
    /// From a head's output: evidence, centre x and y, log width and height, and the logit of quality.
    pub fn from_values(&[evidence, x, y, log_w, log_h, quality]: &[f32; CELL_VALUES]) -> Self {
        Self {
            evidence,
            rect: Rect::from_centre(vec2(x, y), vec2(log_w.exp(), log_h.exp())),
            quality: sigmoid(quality),
        }
    }
}

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

/// Turns a last layer's output, where 0 is a box of the prior size on the cell, into the values of [`Cell`].
pub struct Anchors {
    scale: Tensor,
    origin: Tensor,
}

impl Anchors {
    /// `zoom` is the side of the crops that the head was trained on, over this one's.
    pub fn new(grid: i64, offset_unit: f32, zoom: f64, device: Device) -> Self {
        let (middle, side) = (|index: i64| (index as f32 + 0.5) / grid as f32, (PRIOR_SIDE * zoom).ln() as f32);
        let origin: Vec<_> =
            (0..grid * grid).flat_map(|i| [0.0, middle(i % grid), middle(i / grid), side, side, 0.0]).collect();
        Self {
            scale: Tensor::from_slice(&[1.0, offset_unit, offset_unit, 0.5, 0.5, 1.0]).to_device(device),
            origin: Tensor::from_slice(&origin).view([-1, CELL_VALUES as i64]).to_device(device),
        }
    }

    fn apply(&self, raw: &Tensor) -> Tensor {
        self.origin.addcmul(&raw.to_kind(Kind::Float), &self.scale)
    }
}

/// One tower serves score, offset and size, where Aba-ViTrack has three.
pub struct CentreHead {
    tower: Vec<Conv>,
}

impl CentreHead {
    pub fn new(config: &Config, scope: &Scope) -> Result<Self> {
        let (mut tower, mut width) = (Vec::new(), config.width);
        for (index, &next) in config.head.iter().enumerate() {
            tower.push(scope.conv(&index.to_string(), Layer::dense(width, next, 3, 1).relu())?);
            width = next;
        }
        let rare_evidence = |index| if index == 0 { -3.0 } else { 0.0 };
        tower.push(scope.conv_with_bias("output", Layer::linear(width, CELL_VALUES as i64).quiet(), rare_evidence)?);
        Ok(Self { tower })
    }

    /// `[frames, grid, grid, width]` to fp32 `[frames, cells, 6]`.
    pub fn forward(&self, tokens: &Tensor, anchors: &Anchors) -> Tensor {
        anchors.apply(&apply_all(&self.tower, &ops::rms_norm(tokens)).flatten(1, 2))
    }
}

/// Reads a view centred on a tap, at any scale, as a single cell. Its quality tells the right scale from the wrong ones.
pub struct TapHead {
    tower: Vec<Conv>,
    dense: Vec<Conv>,
    anchors: Anchors,
}

impl TapHead {
    pub fn new(config: &Config, scope: &Scope) -> Result<Self> {
        const WIDTH: i64 = 96;
        const HIDDEN: i64 = 160;
        let tower = vec![
            scope.conv("near", Layer::dense(config.width, WIDTH, 3, 1).relu())?,
            scope.conv("far", Layer::dense(WIDTH, WIDTH, 2, 2).relu())?,
        ];
        let dense = vec![
            scope.conv("hidden", Layer::linear((config.view.grid() / 2).pow(2) * WIDTH, HIDDEN).relu())?,
            scope.conv("output", Layer::linear(HIDDEN, CELL_VALUES as i64).quiet())?,
        ];
        Ok(Self { tower, dense, anchors: Anchors::new(1, 0.1, 1.0, scope.device()) })
    }

    /// `[views, grid, grid, width]` to fp32 `[views, 1, 6]`.
    pub fn forward(&self, tokens: &Tensor) -> Tensor {
        let map = apply_all(&self.tower, &ops::rms_norm(tokens));
        self.anchors.apply(&apply_all(&self.dense, &map.flatten(1, 3).unsqueeze(1)))
    }
}
