//! A backward pass for wide depthwise kernels. oneDNN has a fast one only for 3x3, and its general one took two thirds
//! of a training step.

use tch::{Kind, Tensor};

use super::buffer::{Input, cpu_kind};
use crate::{
    ops::{Conv, autograd, reference, wants_gradient},
    vectorised::vectorised,
};

/// The convolution, before its activation, if this is the pass to differentiate it with.
pub fn wide_depthwise(conv: &Conv, input: &Tensor) -> Option<Tensor> {
    let parts = [input, &conv.weight, &conv.bias];
    if !(conv.depthwise
        && conv.weight.size()[2] > 3
        && cpu_kind(input).is_some()
        && parts.into_iter().any(wants_gradient))
    {
        return None;
    }
    let output = tch::no_grad(|| reference::linear_part(conv, input).detach());
    let (stride, padding) = (conv.stride as usize, conv.padding() as usize);
    autograd::attach(&parts.map(Some), &[&output], &[Some(input), Some(&conv.weight)], move |saved, gradients| {
        let (Some(input), Some(weight), Some(gradient)) = (&saved[0], &saved[1], &gradients[0]) else {
            return vec![None, None, None];
        };
        backward(input, weight, gradient, stride, padding).map(Some).into()
    });
    Some(output)
}

fn backward(input: &Tensor, weight: &Tensor, gradient: &Tensor, stride: usize, padding: usize) -> [Tensor; 3] {
    let by_tap = weight.squeeze_dim(1).permute([1, 2, 0]);
    let taps = Input::new(&by_tap, Kind::Float);
    let [kernel, _, channels] = taps.dimensions();
    let (mut tap_sums, mut bias_sums) = (vec![0.0_f32; taps.len()], vec![0.0_f32; channels]);
    let input_gradient = input.empty_like();
    // One map at a time, so that its fp32 copies stay in the cache.
    for ((map, gradient), mut result) in input.unbind(0).iter().zip(gradient.unbind(0)).zip(input_gradient.unbind(0)) {
        let (values, gradient) = (Input::new(map, Kind::Float), Input::new(&gradient, Kind::Float));
        let ([height, width, _], [_, out_width, _]) = (values.dimensions(), gradient.dimensions());
        let mut sums = vec![0.0_f32; values.len()];
        vectorised(
            #[inline(always)]
            || {
                for (at, gradient) in gradient.values::<f32>().chunks_exact(channels).enumerate() {
                    for (sum, gradient) in bias_sums.iter_mut().zip(gradient) {
                        *sum += gradient;
                    }
                    let weights = taps.values::<f32>().chunks_exact(channels).zip(tap_sums.chunks_exact_mut(channels));
                    for (tap, (weights, tap_sums)) in weights.enumerate() {
                        let y = (at / out_width * stride + tap / kernel).wrapping_sub(padding);
                        let x = (at % out_width * stride + tap % kernel).wrapping_sub(padding);
                        if y < height && x < width {
                            let start = (y * width + x) * channels;
                            add_products(&mut sums[start..], gradient, weights);
                            add_products(tap_sums, gradient, &values.values()[start..]);
                        }
                    }
                }
            },
        );
        result.copy_(&Tensor::from_slice(&sums).view_as(map));
    }
    let weight_gradient = Tensor::from_slice(&tap_sums).view_as(&by_tap).permute([2, 0, 1]).unsqueeze(1).contiguous();
    [input_gradient, weight_gradient, Tensor::from_slice(&bias_sums)]
}

#[inline(always)]
fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
        *sum += a * b;
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::ops::Activation;

    #[test]
    fn gradients_match_the_reference() {
        for (side, stride) in [(7, 1), (8, 2), (7, 2)] {
            let leaf = |shape: &[i64]| Tensor::randn(shape, (Kind::Float, Device::Cpu)).set_requires_grad(true);
            let (input, weight, bias) = (leaf(&[2, side, side + 3, 19]), leaf(&[19, 1, 5, 5]), leaf(&[19]));
            let conv = Conv::depthwise(weight.shallow_clone(), bias.shallow_clone(), stride, Activation::None);
            let gradients = |output: Tensor| {
                Tensor::run_backward(&[output.square().sum(None)], &[&input, &weight, &bias], false, false)
            };
            for (ours, theirs) in
                gradients(wide_depthwise(&conv, &input).unwrap()).iter().zip(gradients(reference::conv(&conv, &input)))
            {
                assert!(ours.allclose(&theirs, 1e-4, 1e-2, false));
            }
        }
    }
}
