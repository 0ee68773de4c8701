//! A layer of weights, and the choice of the form that applies it.

use std::cell::OnceCell;

use tch::Tensor;

use super::{
    cpu::{self, Packings},
    cuda::{Kernels, Source},
    reference,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    Relu,
    Silu,
}

/// A convolution, its bias and its activation. A 1x1 kernel makes it a linear layer.
///
/// Weights that want no gradient never change, so they may be packed once, here.
pub struct Conv {
    /// `[out, in, kernel, kernel]`, or `[channels, 1, kernel, kernel]` when depthwise; fp32.
    pub(super) weight: Tensor,
    pub(super) bias: Tensor,
    pub(super) stride: i64,
    pub(super) depthwise: bool,
    pub(super) activation: Activation,
    packings: Packings,
    /// `weight` as the CUDA kernels read it.
    pub(super) for_gpu: OnceCell<Tensor>,
}

impl Conv {
    /// Padding is `(kernel - stride + 1) / 2`, rounded down, for an even kernel and `kernel / 2` for an odd one,
    /// so a side of `n * stride` gives `n` outputs.
    pub fn dense(weight: Tensor, bias: Tensor, stride: i64, activation: Activation) -> Self {
        Self {
            weight,
            bias,
            stride,
            depthwise: false,
            activation,
            packings: Packings::default(),
            for_gpu: OnceCell::new(),
        }
    }

    pub fn depthwise(weight: Tensor, bias: Tensor, stride: i64, activation: Activation) -> Self {
        Self { depthwise: true, ..Self::dense(weight, bias, stride, activation) }
    }

    /// The result has the type of `input`. A dense 1x1 kernel at stride 1 takes any leading dimensions.
    pub fn apply(&self, input: &Tensor) -> Tensor {
        if let Some(result) = Kernels::for_tensor(input)
            .and_then(|gpu| gpu.conv(self, Source::Plain(input), None).or_else(|| gpu.large_conv(self, input)))
        {
            return result;
        }
        let fused = self.packings.apply(self, input, None);
        let fused = fused.or_else(|| Some(reference::activate(cpu::wide_depthwise(self, input)?, self.activation)));
        fused.unwrap_or_else(|| reference::conv(self, input))
    }

    /// `residual + self.apply(input)`, where `residual` has the result's shape and type.
    pub fn apply_onto(&self, input: &Tensor, residual: &Tensor) -> Tensor {
        if let Some(result) =
            Kernels::for_tensor(input).and_then(|gpu| gpu.conv(self, Source::Plain(input), Some(residual)))
        {
            return result;
        }
        self.packings.apply(self, input, Some(residual)).unwrap_or_else(|| residual + self.apply(input))
    }

    pub(super) fn is_linear(&self) -> bool {
        self.weight.size()[2] == 1 && self.stride == 1 && !self.depthwise
    }

    pub(super) fn padding(&self) -> i64 {
        let kernel = self.weight.size()[2];
        if kernel % 2 == 1 { kernel / 2 } else { (kernel - self.stride + 1) / 2 }
    }
}
