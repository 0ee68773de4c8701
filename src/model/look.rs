//! Brings the network's output back from the device.

use anyhow::{Result, anyhow};
use tch::Tensor;

use super::{CELL_VALUES, Cell};
use crate::{geometry::CropWindow, ops};

/// What the network makes of a search crop, row by row.
pub struct Look {
    /// The part of the frame that was read.
    pub window: CropWindow,
    pub cells: Vec<Cell>,
    /// See [`Prediction::features`](super::Prediction::features).
    pub features: Vec<f32>,
}

/// A step that a GPU may still be working on.
pub struct PendingLook<'a> {
    /// The cells' values and then the features, joined so that they are fetched in one wait.
    pub(super) output: &'a Tensor,
    pub(super) cells: usize,
    pub(super) window: CropWindow,
}

impl PendingLook<'_> {
    pub fn wait(self) -> Result<Look> {
        let mut values = download(self.output)?;
        let features = values.split_off(self.cells * CELL_VALUES);
        Ok(Look { window: self.window, cells: cells(&values), features })
    }
}

/// Waits for the device.
pub(super) fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    let values = ops::download(tensor)?;
    values
        .iter()
        .all(|value| value.is_finite())
        .then_some(values)
        .ok_or_else(|| anyhow!("the network's output is not finite"))
}

pub(super) fn cells(values: &[f32]) -> Vec<Cell> {
    values.as_chunks().0.iter().map(Cell::from_values).collect()
}
