//! The temporal scan (eq. 4): at each position, from the template token through the window's frames.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{
    Config,
    mamba::StateSpace,
    parameters::{Layer, Scope},
};
use crate::{
    geometry::CropWindow,
    ops::{self, Conv, Normed, Recall},
};

/// A row of [`ops::resample`]'s placements.
pub type Placement = [f32; 4];

/// The placement of a frame that the window lacks.
pub const NO_FRAME: Placement = [-1.0, 1.0, 0.0, 0.0];

/// Lays map `index`, which was cropped at `earlier`, over the crop `current`. Both windows are in the current frame's
/// pixels, so "the same position" is the same place wherever the crop has moved.
pub fn placement(index: usize, earlier: &CropWindow, current: &CropWindow) -> Placement {
    let shift = earlier.point_to_crop(current.centre) - 0.5;
    [index as f32, current.side / earlier.side, shift.x, shift.y]
}

/// Where the earlier frames of a window come from.
#[derive(Clone, Copy)]
pub enum Past<'a> {
    /// Causal. `placements` holds `window - 1` rows for each frame, oldest first. They index `cache`, this layer's
    /// inputs from earlier steps, or without one the batch's own frames. Its maps are of whole crops.
    Aligned { placements: &'a Tensor, cache: Option<&'a Tensor> },
    /// Bidirectional, unaligned, as in the paper: each `window` frames of the batch are scanned together.
    Joint,
}

pub struct TemporalScan {
    narrow: Conv,
    /// The temporal position embedding. It is added by age here, since in the tokeniser it would spoil the cache.
    ages: Tensor,
    input: Conv,
    gate: Conv,
    state_space: StateSpace,
    output: Conv,
    order: Tensor,
    window: i64,
}

impl TemporalScan {
    pub fn new(config: &Config, scope: &Scope) -> Result<Self> {
        let (channels, steps) = (config.temporal.channels, config.window + 1);
        Ok(Self {
            narrow: scope.conv("narrow", Layer::linear(config.width, channels))?,
            ages: scope.positions("ages", &[steps, channels])?,
            input: scope.conv("input", Layer::linear(2 * channels, channels).silu())?,
            gate: scope.conv("gate", Layer::linear(channels, channels))?,
            state_space: StateSpace::new(&config.temporal, if config.causal { 1 } else { 2 }, [0.05, 0.7], scope)?,
            output: scope.conv("output", Layer::linear(channels, config.width).quiet())?,
            order: Tensor::arange(steps, (Kind::Int, scope.device())),
            window: config.window,
        })
    }

    /// What the scan reads of some tokens, and so what is cached: `[..., width]` to `[..., channels]`.
    pub fn narrow(&self, tokens: &Tensor) -> Tensor {
        Normed::new(tokens).through(&self.narrow)
    }

    /// `tokens` is `[frames, grid, grid, width]`; `current` is its narrow form, and `template` `[frames, 1, 1, channels]`.
    pub fn forward(&self, tokens: &Tensor, current: &Tensor, template: &Tensor, past: Past) -> Tensor {
        let [frames, grid, _, channels] = current.size()[..] else { unreachable!("tokens have four dimensions") };
        let by_step = |maps: &Tensor, steps: i64| ops::reshape(maps, [-1, steps, grid * grid, channels]);
        let update = match past {
            Past::Aligned { placements, cache } => {
                let bank = cache.unwrap_or(current);
                self.in_one_launch(template, bank, placements, current).unwrap_or_else(|| {
                    let earlier = by_step(&ops::middle(&ops::resample(bank, placements), grid), self.window - 1);
                    self.scan(&[template.shallow_clone(), earlier, by_step(current, 1)]).select(1, -1)
                })
            }
            Past::Joint => {
                let scanned = self.scan(&[template.slice(0, 0, frames, self.window), by_step(current, self.window)]);
                scanned.narrow(1, 1, self.window).unflatten(0, [-1, grid * grid]).transpose(1, 2)
            }
        };
        self.output.apply_onto(&ops::reshape(&update.contiguous(), [frames, grid, grid, channels]), tokens)
    }

    fn in_one_launch(&self, start: &Tensor, bank: &Tensor, placements: &Tensor, current: &Tensor) -> Option<Tensor> {
        let (Self { ages, input, gate, .. }, (selection, decay, skip)) = (self, self.state_space.fixed_parts()?);
        ops::recall(&Recall { start, bank, placements, current, ages, input, gate, selection, decay, skip })
    }

    /// Joins `[windows, some steps, positions, channels]` parts into sequences, and scans them.
    fn scan(&self, parts: &[Tensor]) -> Tensor {
        let [aged, with_changes] = ops::timelines(parts, &self.ages);
        self.state_space.scan(&self.input.apply(&with_changes), &self.gate.apply(&aged), &self.order, None).0
    }
}
