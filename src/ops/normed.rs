//! A norm that is worked out no more often than it must be.

use std::cell::OnceCell;

use tch::Tensor;

use super::{
    Conv,
    cuda::{Kernels, Source},
};

/// [`rms_norm`](super::rms_norm) of a tensor. A GPU does it inside each product that reads it, which saves a launch;
/// elsewhere it is done once for all of them.
pub struct Normed<'a> {
    input: &'a Tensor,
    values: OnceCell<Tensor>,
}

impl<'a> Normed<'a> {
    pub fn new(input: &'a Tensor) -> Self {
        Self { input, values: OnceCell::new() }
    }

    /// [`Conv::apply`].
    pub fn through(&self, layer: &Conv) -> Tensor {
        let fused = Kernels::for_tensor(self.input).and_then(|gpu| gpu.conv(layer, Source::Normed(self.input), None));
        fused.unwrap_or_else(|| layer.apply(self.values()))
    }

    /// [`dots`](super::dots).
    pub fn dots(&self, right: &Tensor) -> Tensor {
        let fused = Kernels::for_tensor(self.input).and_then(|gpu| gpu.dots(Source::Normed(self.input), right));
        fused.unwrap_or_else(|| super::dots(self.values(), right))
    }

    fn values(&self) -> &Tensor {
        self.values.get_or_init(|| super::rms_norm(self.input))
    }
}
