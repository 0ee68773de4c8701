//! The bidirectional spatial scan (eq. 2 and 3), and the window swing that orders it.

use anyhow::Result;
use tch::{Device, Tensor};

use super::{
    ScanConfig,
    mamba::StateSpace,
    parameters::{Layer, Scope},
};
use crate::ops::{self, Conv, Normed};

pub struct SpatialScan {
    input: Conv,
    /// A 3x3 kernel in place of Mamba's causal one: it suits every scan order and both directions.
    neighbours: Conv,
    gate: Conv,
    state_space: StateSpace,
    output: Conv,
}

impl SpatialScan {
    pub fn new(width: i64, config: &ScanConfig, scope: &Scope) -> Result<Self> {
        Ok(Self {
            input: scope.conv("input", Layer::linear(width, config.channels))?,
            neighbours: scope.conv("neighbours", Layer::depthwise(config.channels, 3, 1).silu())?,
            gate: scope.conv("gate", Layer::linear(width, config.channels))?,
            state_space: StateSpace::new(config, 2, [0.001, 0.1], scope)?,
            output: scope.conv("output", Layer::linear(config.channels, width).quiet())?,
        })
    }

    /// Takes and gives `[crops, grid, grid, width]`, and gives the scan's final state.
    pub fn forward(&self, tokens: &Tensor, order: &Tensor, initial: Option<&Tensor>) -> (Tensor, Tensor) {
        let normed = Normed::new(tokens);
        let input = self.neighbours.apply(&normed.through(&self.input));
        let [crops, rows, columns, channels] = input.size()[..] else { unreachable!("tokens have four dimensions") };
        let [input, gate] = [input, normed.through(&self.gate)].map(|map| ops::reshape(&map, [crops, -1, channels]));
        let (scanned, state) = self.state_space.scan(&input, &gate, order, initial);
        (self.output.apply_onto(&ops::reshape(&scanned, [crops, rows, columns, channels]), tokens), state)
    }
}

/// Window swing: blocks scan by row and by column in turn, each starting a quarter of the grid further on.
pub fn swing_order(grid: i64, block: i64, device: Device) -> Tensor {
    let token = |step: i64| {
        let (line, along) = ((step / grid + block * grid / 4) % grid, step % grid);
        (if block % 2 == 0 { line * grid + along } else { along * grid + line }) as i32
    };
    Tensor::from_slice(&(0..grid * grid).map(token).collect::<Vec<_>>()).to_device(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_block_scans_columns_from_a_shifted_start() {
        let order = Vec::<i32>::try_from(swing_order(4, 1, Device::Cpu)).unwrap();
        assert_eq!(order, [1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15, 0, 4, 8, 12]);
    }
}
