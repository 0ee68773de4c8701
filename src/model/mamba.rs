//! The selective state space that the spatial scan, the temporal scan and the memory encoder are built on.

use anyhow::Result;
use tch::Tensor;

use super::{
    ScanConfig,
    parameters::{Layer, Scope},
};
use crate::ops::{self, Conv, Scan};

pub struct StateSpace {
    bottleneck: Option<Conv>,
    selection: Conv,
    log_decay: Tensor,
    /// The decay itself, where it will never change.
    fixed_decay: Option<Tensor>,
    skip: Tensor,
    directions: i64,
}

impl StateSpace {
    /// Channels start with time steps spread geometrically over `steps`; a short sequence needs long ones.
    pub fn new(config: &ScanConfig, directions: i64, steps: [f32; 2], scope: &Scope) -> Result<Self> {
        let &ScanConfig { channels, states, rank } = config;
        let selected = channels + 2 * states;
        let bias = |index: i64| match index % selected {
            channel if channel < channels => {
                (steps[0] * (steps[1] / steps[0]).powf(channel as f32 / channels as f32)).exp_m1().ln()
            }
            _ => 0.0,
        };
        let selection = Layer::linear(rank.unwrap_or(channels), directions * selected);
        let log_decay = scope
            .tensor("log_decay", &[directions, states, channels], |i, _| ((i / channels % states + 1) as f32).ln())?;
        Ok(Self {
            bottleneck: rank.map(|rank| scope.conv("bottleneck", Layer::linear(channels, rank))).transpose()?,
            selection: scope.conv_with_bias("selection", selection, bias)?,
            fixed_decay: (!log_decay.requires_grad()).then(|| -log_decay.exp()),
            log_decay,
            skip: scope.tensor("skip", &[channels], |_, _| 1.0)?,
            directions,
        })
    }

    /// The selection layer, the decay and the skip, if they are all that a scan needs and will never change.
    pub fn fixed_parts(&self) -> Option<(&Conv, &Tensor, &Tensor)> {
        self.bottleneck.is_none().then_some((&self.selection, self.fixed_decay.as_ref()?, &self.skip))
    }

    /// `input` and `gate` are `[batch, tokens, channels]`. Gives the output and the final state.
    pub fn scan(&self, input: &Tensor, gate: &Tensor, order: &Tensor, initial: Option<&Tensor>) -> (Tensor, Tensor) {
        let narrow = self.bottleneck.as_ref().map(|bottleneck| bottleneck.apply(input));
        let [batch, tokens, _] = input.size()[..] else { unreachable!("a scan's input has three dimensions") };
        let selection = self.selection.apply(narrow.as_ref().unwrap_or(input));
        let selection = &ops::reshape(&selection, [batch, tokens, self.directions, -1]);
        let decay = &self.fixed_decay.as_ref().map_or_else(|| -self.log_decay.exp(), Tensor::shallow_clone);
        ops::scan(&Scan { input, selection, gate, decay, skip: &self.skip, order, initial })
    }
}
