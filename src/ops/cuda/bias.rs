//! Convolutions left to cuDNN and cuBLAS, with their bias and activation fused, forward and backward.

use std::ffi::{c_int, c_void};

use tch::{Kind, Tensor};

use super::library::{Kernels, activation_code, address, dense, fits, kind_code};
use crate::ops::{Activation, Conv, autograd, wants_gradient};

/// Values worked on at once: enough to keep memory busy, and few partial sums of the bias's gradient.
const VALUES_AT_ONCE: i64 = 1 << 19;
const LEAST_ROWS_PER_LANE: i64 = 4;

#[repr(C)]
pub(super) struct BiasArgs {
    /// Input, bias, output, the output's gradient and the bias's.
    arrays: [*mut c_void; 5],
    /// Rows, channels and lanes.
    sizes: [c_int; 3],
    activation: c_int,
    kind: c_int,
}

impl Kernels {
    pub fn large_conv(&'static self, conv: &Conv, input: &Tensor) -> Option<Tensor> {
        let (channels, kind, activation) = (conv.weight.size()[0], kind_code(input.kind())?, conv.activation);
        let linear = conv.is_linear();
        // cuBLAS adds a bias for nothing.
        if linear && activation == Activation::None
            || channels % 8 != 0
            || !fits(&conv.bias, &[channels], Kind::Float, input)
        {
            return None;
        }
        let weight = conv.weight.to_kind(input.kind());
        let product = if linear {
            input.linear(&weight.flatten(1, -1), None::<Tensor>)
        } else {
            let groups = if conv.depthwise { channels } else { 1 };
            let planar = input.permute([0, 3, 1, 2]);
            planar.conv2d(&weight, None::<Tensor>, conv.stride, conv.padding(), 1, groups).permute([0, 2, 3, 1])
        };
        if !fits(&product, &product.size(), input.kind(), input) {
            return None;
        }

        let rows = product.numel() as i64 / channels;
        let lanes = (rows / LEAST_ROWS_PER_LANE).min(VALUES_AT_ONCE / channels).max(1);
        // Gives the output, or from its gradient the product's and the bias's partial sums.
        let run = move |product: &Tensor, bias: &Tensor, d_output: Option<&Tensor>| {
            let (product, bias, d_output) = (dense(product), dense(bias), d_output.map(dense));
            let output = Tensor::empty(product.size(), (product.kind(), product.device()));
            let d_bias = d_output.as_ref().map(|_| Tensor::empty([lanes, channels], (Kind::Float, product.device())));
            let args = BiasArgs {
                arrays: [Some(&product), Some(&bias), Some(&output), d_output.as_ref(), d_bias.as_ref()].map(address),
                sizes: [rows, channels, lanes].map(|size| size as c_int),
                activation: activation_code(activation),
                kind,
            };
            // SAFETY: the product and bias were checked above, a gradient is like the output, and the rest is new.
            unsafe { self.launch(self.bias, args) };
            (output, d_bias)
        };
        let (output, _) = run(&product, &conv.bias, None);
        if wants_gradient(&product) || wants_gradient(&conv.bias) {
            let inputs = [Some(&product), Some(&conv.bias)];
            autograd::attach(&inputs, &[&output], &inputs, move |saved, gradients| {
                let ([Some(product), Some(bias)], [Some(gradient)]) = (&saved[..], &gradients[..]) else {
                    return vec![None, None];
                };
                let (d_product, d_bias) = run(product, bias, Some(gradient));
                vec![Some(d_product), d_bias.map(|sums| sums.sum_dim_intlist(0, false, None))]
            });
        }
        Some(output)
    }
}
