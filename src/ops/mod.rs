//! The operations the network is built from. Each has a plain [`mod@reference`], and most have fused forms for the
//! CPU and CUDA.
//!
//! Feature maps are contiguous and channel-last, `[batch, height, width, channels]`. Every operation is
//! differentiable; a fused form without a backward pass is used only where no gradient is wanted.

#![allow(unsafe_code)]

pub mod autograd;
mod conv;
mod cpu;
mod cuda;
mod device;
mod normed;
pub mod reference;
mod scan;

pub use conv::{Activation, Conv};
pub use cpu::{BLOCK_SIDE, block_difference, download, pinned, upload, wants_gradient};
pub use cuda::parity::gpu_checks;
#[cfg(test)]
pub(crate) use cuda::tests::on_emulated_gpu;
pub use device::{Compute, DeviceChoice, Replay};
pub use normed::Normed;
use tch::{Device, Kind, Tensor};

use self::{
    cpu::{Level, converted},
    cuda::{Kernels, Source},
};

/// The type that the network runs fastest in on `device`: bf16 on a CPU that multiplies it natively, else fp32.
pub fn inference_kind(device: Device) -> Kind {
    if device == Device::Cpu { Level::for_kind(Kind::BFloat16).kind() } else { Kind::Float }
}

/// Turns 8-bit crops `[batch, height, width, 4]` into network input of type `kind`: `(byte - 128) / 64`.
///
/// One rule for all four channels keeps this a plain map; the first layer's weights absorb the rest.
pub fn standardise(crops: &Tensor, kind: Kind) -> Tensor {
    if let Some(result) = Kernels::for_tensor(crops).and_then(|gpu| gpu.standardise(crops, kind)) {
        return result;
    }
    if let Some(level) = Level::for_bytes(crops, kind) {
        return converted(level.standardise(crops), kind);
    }
    reference::standardise(crops, kind)
}

/// Scales the last dimension to a root mean square of 1. There is no gain: the layer that follows learns it.
pub fn rms_norm(input: &Tensor) -> Tensor {
    if let Some(result) = Kernels::for_tensor(input).and_then(|gpu| gpu.rms_norm(input)) {
        return result;
    }
    if let Some((level, kind)) = Level::for_inference(input) {
        return converted(level.rms_norm(input), kind);
    }
    reference::rms_norm(input)
}

/// The inputs of a selective scan over `L` tokens with `E` channels and `N` states, in `D` (1 or 2) directions.
///
/// In each direction, with `dt = softplus(step)`: `h = exp(dt * decay) * h + dt * write * input` and
/// `y = sum_n(read * h)`. The output is `(sum_d(y) + skip * input) * silu(gate)`.
/// `input`, `selection`, `gate` and the output share a type (fp32, fp16 or bf16); the rest and the state are fp32.
pub struct Scan<'a> {
    /// `[batch, L, E]`.
    pub input: &'a Tensor,
    /// `[batch, L, D, E + 2 * N]`: step, write and read (Mamba's delta, B and C), in that order.
    pub selection: &'a Tensor,
    /// `[batch, L, E]`.
    pub gate: &'a Tensor,
    /// `[D, N, E]`, negative (Mamba's A).
    pub decay: &'a Tensor,
    /// `[E]` (Mamba's D).
    pub skip: &'a Tensor,
    /// `[L]`, int32: a permutation, the token visited at each step. The second direction walks it backwards.
    pub order: &'a Tensor,
    /// `[batch, D, N, E]`; zeros if absent.
    pub initial: Option<&'a Tensor>,
}

/// The output `[batch, L, E]`, in token order, and the final state `[batch, D, N, E]`.
pub fn scan(scan: &Scan) -> (Tensor, Tensor) {
    if let Some(result) = Kernels::for_tensor(scan.input).and_then(|gpu| gpu.scan(scan)) {
        return result;
    }
    if let Some((level, _)) = Level::for_tensor(scan.input) {
        return scan::differentiable(level, scan);
    }
    reference::scan(scan)
}

/// Bilinear resampling of the maps in `bank`, `[maps, height, width, channels]`, giving one map for each row of
/// `placements`, `[rows, 4]` in fp32: `(map, scale, shift x, shift y)`.
///
/// With coordinates from 0 to 1 across a map, the result at `p` is that map at `(p - 0.5) * scale + 0.5 + shift`, and
/// zero beyond it. A negative `map` gives zeros. Only `bank` has a gradient.
pub fn resample(bank: &Tensor, placements: &Tensor) -> Tensor {
    if let Some(result) = Kernels::for_tensor(bank).and_then(|gpu| gpu.resample(bank, placements)) {
        return result;
    }
    if let Some((level, kind)) = Level::for_inference(bank) {
        return converted(level.resample(bank, placements), kind);
    }
    reference::resample(bank, placements)
}

/// Weights each token's value by its attention: per head, `residual + values * L * softmax_over_tokens(logits)`.
///
/// `values` and `residual` are `[batch, L, channels]`, and `logits` `[batch, L, heads]`; a head owns adjacent channels.
pub fn attend(values: &Tensor, logits: &Tensor, residual: &Tensor) -> Tensor {
    if let Some(result) = Kernels::for_tensor(values).and_then(|gpu| gpu.attend(values, logits, residual)) {
        return result;
    }
    if let Some((level, kind)) = Level::for_inference(values).filter(|_| !wants_gradient(logits)) {
        return add(residual, &converted(level.attend(values, logits), kind));
    }
    residual + reference::attend(values, logits)
}

/// [`Tensor::reshape`], without the microsecond that it costs in libtorch.
pub fn reshape(input: &Tensor, shape: impl AsRef<[i64]>) -> Tensor {
    cpu::reshaped(input, shape.as_ref()).unwrap_or_else(|| input.reshape(shape.as_ref()))
}

/// `input + addend`, broadcast, in the type of `input`.
pub fn add(input: &Tensor, addend: &Tensor) -> Tensor {
    if let Some((level, kind)) = Level::for_inference(input).filter(|_| !wants_gradient(addend))
        && let Some(sum) = level.add(input, addend)
    {
        return converted(sum, kind);
    }
    reference::add(input, addend)
}

/// Each row of `[batch, rows, K]` times each of `[batch, columns, K]`, for matrices that are not weights.
pub fn dots(left: &Tensor, right: &Tensor) -> Tensor {
    if let Some(result) = Kernels::for_tensor(left).and_then(|gpu| gpu.dots(Source::Plain(left), right)) {
        return result;
    }
    if let Some((level, kind)) = Level::for_inference(left).filter(|_| !wants_gradient(right))
        && let Some(product) = level.dots(left, right)
    {
        return converted(product, kind);
    }
    left.bmm(&right.transpose(1, 2))
}

/// Joins `parts`, each `[windows, some steps, positions, channels]`, into a sequence for each position. A part before
/// the last may have one position, which stands for all.
///
/// Gives the sequences plus `ages` (fp32 `[steps, channels]`), as `[windows * positions, steps, channels]`, and the
/// same with twice the channels: each value is followed by its change from the step before, which is zero at the first.
pub fn timelines(parts: &[Tensor], ages: &Tensor) -> [Tensor; 2] {
    if let Some((level, kind)) =
        Level::for_inference(&parts[0]).filter(|_| !parts.iter().chain([ages]).any(wants_gradient))
    {
        return level.timelines(parts, ages).map(|result| converted(result, kind));
    }
    reference::timelines(parts, ages)
}

/// One frame's causal scan through time, with `E` channels: the [`timelines`] of `start`, of the [`resample`]d `bank`
/// and of `current` go through three linear layers and a [`scan`], of which only the last step is kept.
pub struct Recall<'a> {
    /// `[1, 1, 1, E]`.
    pub start: &'a Tensor,
    pub bank: &'a Tensor,
    pub placements: &'a Tensor,
    /// `[1, side, side, E]`, as the result is. It may cover only the [`middle`] of the bank's square maps.
    pub current: &'a Tensor,
    pub ages: &'a Tensor,
    /// Reads the aged values and their changes.
    pub input: &'a Conv,
    /// Reads the aged values.
    pub gate: &'a Conv,
    /// Reads what `input` gives.
    pub selection: &'a Conv,
    pub decay: &'a Tensor,
    pub skip: &'a Tensor,
}

/// All of that in one launch, on a GPU. `None` elsewhere, where its parts cost little more one by one.
pub fn recall(recall: &Recall) -> Option<Tensor> {
    Kernels::for_tensor(recall.current)?.recall(recall)
}

/// A view of the central `side` by `side` cells of square maps, `[..., height, width, channels]`.
pub fn middle(maps: &Tensor, side: i64) -> Tensor {
    match maps.size()[maps.dim() - 2] - side {
        0 => maps.shallow_clone(),
        spare => maps.narrow(-3, spare / 2, side).narrow(-2, spare / 2, side),
    }
}
