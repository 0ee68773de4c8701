//! Convolutions of small fp32 maps by frozen weights, and small matrix products.

use std::ffi::{c_int, c_void};

use tch::{Kind, Tensor};

use super::library::{Kernels, activation_code, address, dense, fits};
use crate::ops::{Activation, Conv, reference::NORM_EPSILON, wants_gradient};

/// Beyond this many multiplications, cuBLAS's and cuDNN's tiling is worth their extra launches.
const MOST_PRODUCTS: i64 = 64 << 20;

#[repr(C)]
pub(super) struct ConvArgs {
    /// Input, weight, bias, residual and output.
    arrays: [*mut c_void; 5],
    /// Batch, height, width and channels.
    input: [c_int; 4],
    /// Height, width and channels.
    output: [c_int; 3],
    kernel: c_int,
    stride: c_int,
    padding: c_int,
    depthwise: c_int,
    activation: c_int,
    norm_epsilon: f32,
}

/// A layer's input, and whether it goes through [`rms_norm`](crate::ops::rms_norm) first.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Plain(&'a Tensor),
    Normed(&'a Tensor),
}

impl<'a> Source<'a> {
    /// The tensor and the norm's epsilon, unless the kernel cannot norm it. It can only for a `linear` layer.
    fn parts(self, linear: bool) -> Option<(&'a Tensor, f32)> {
        match self {
            Self::Plain(input) => Some((input, 0.0)),
            Self::Normed(input) => (linear && input.size().last()? % 4 == 0).then_some((input, NORM_EPSILON as f32)),
        }
    }
}

impl Kernels {
    pub fn conv(&self, conv: &Conv, source: Source, residual: Option<&Tensor>) -> Option<Tensor> {
        let weight = Some(&conv.weight).filter(|weight| !weight.requires_grad())?;
        let (outputs, depth, kernel, _) = conv.weight.size4().ok()?;
        let (linear, stride, padding) = (conv.is_linear(), conv.stride, conv.padding());
        let (input, norm_epsilon) = source.parts(linear)?;
        let mut shape = input.size();
        let inputs = if conv.depthwise { outputs } else { depth };
        let rows = input.numel() as i64 / inputs;
        let (batch, height, width, _) = if linear { (1, 1, rows, inputs) } else { input.size4().ok()? };
        let [out_height, out_width] = [height, width].map(|side| (side + 2 * padding - kernel).div_euclid(stride) + 1);
        let products = batch * out_height * out_width * outputs * depth * kernel * kernel;
        *shape.last_mut()? = inputs;
        let suits = fits(input, &shape, Kind::Float, weight)
            && fits(weight, &[outputs, if conv.depthwise { 1 } else { depth }, kernel, kernel], Kind::Float, weight)
            && fits(&conv.bias, &[outputs], Kind::Float, weight)
            && out_height > 0
            && (1..=MOST_PRODUCTS).contains(&products);
        *shape.last_mut()? = outputs;
        if !linear {
            shape = vec![batch, out_height, out_width, outputs];
        }
        if !suits
            || residual.is_some_and(|residual| !fits(residual, &shape, Kind::Float, weight))
            || [input, &conv.bias].into_iter().chain(residual).any(wants_gradient)
        {
            return None;
        }

        let order = if conv.depthwise { [1, 2, 3, 0] } else { [0, 2, 3, 1] };
        let weight = conv.for_gpu.get_or_init(|| dense(&weight.permute(order)));
        let (input, bias, residual) = (dense(input), dense(&conv.bias), residual.map(dense));
        let output = Tensor::empty(shape, (Kind::Float, input.device()));
        let args = ConvArgs {
            arrays: [Some(&input), Some(weight), Some(&bias), residual.as_ref(), Some(&output)].map(address),
            input: [batch, height, width, inputs].map(|size| size as c_int),
            output: [out_height, out_width, outputs].map(|size| size as c_int),
            kernel: kernel as c_int,
            stride: stride as c_int,
            padding: padding as c_int,
            depthwise: conv.depthwise.into(),
            activation: activation_code(conv.activation),
            norm_epsilon,
        };
        // SAFETY: the shapes, types and devices were checked above, and `weight` is `conv.weight` reordered.
        unsafe { self.launch(self.conv, args) };
        Some(output)
    }

    /// A linear layer with `right` for its weights. `None` for a batch.
    pub fn dots(&self, left: Source, right: &Tensor) -> Option<Tensor> {
        let (left, norm_epsilon) = left.parts(true)?;
        let ((_, rows, depth), (_, columns, _)) = (left.size3().ok()?, right.size3().ok()?);
        let suits = fits(left, &[1, rows, depth], Kind::Float, left)
            && fits(right, &[1, columns, depth], Kind::Float, left)
            && rows * columns * depth <= MOST_PRODUCTS
            && !wants_gradient(left)
            && !wants_gradient(right);
        suits.then(|| {
            let (left, right) = (dense(left), dense(right));
            let output = Tensor::empty([1, rows, columns], (Kind::Float, left.device()));
            let args = ConvArgs {
                arrays: [Some(&left), Some(&right), None, None, Some(&output)].map(address),
                input: [1, 1, rows, depth].map(|size| size as c_int),
                output: [1, rows, columns].map(|size| size as c_int),
                kernel: 1,
                stride: 1,
                padding: 0,
                depthwise: 0,
                activation: activation_code(Activation::None),
                norm_epsilon,
            };
            // SAFETY: the shapes, types and devices were checked above.
            unsafe { self.launch(self.conv, args) };
            output
        })
    }
}
