//! The shapes on which each kernel is compared with the reference.

use anyhow::Context;
use rand::seq::SliceRandom;
use tch::{Device, Kind, Tensor};

use super::{Check, Random, Subject, compare, tolerance};
use crate::ops::{Activation, Conv, Recall, Scan, cuda::Source, reference};

const KINDS: [Kind; 3] = [Kind::Float, Kind::Half, Kind::BFloat16];
/// With more values than this in its first input, the reference runs on the device and not on the CPU.
const LARGE: usize = 1 << 17;

/// They name no map, and then each of `maps` in turn.
fn placements(random: &mut Random, rows: i64, maps: i64) -> Tensor {
    let named = Tensor::arange(rows, (Kind::Float, Device::Cpu)).remainder(maps + 1) - 1;
    Tensor::cat(&[named.unsqueeze(1), random.between(0.5, 1.5, &[rows, 1]), random.between(-0.4, 0.4, &[rows, 2])], 1)
}

impl Subject {
    pub(in crate::ops::cuda) fn brief(self) -> Vec<Check> {
        vec![
            self.scan([1, 19, 8, 8, 2], Kind::Float, true),
            self.scan([3, 9, 16, 4, 1], Kind::Float, false),
            self.scan([1, 5, 8, 16, 2], Kind::BFloat16, true),
            self.conv([1, 6, 6, 8], Some(6), [3, 2], Activation::Relu),
            self.conv([1, 3, 3, 20], Some(8), [1, 1], Activation::None),
            self.conv([1, 4, 4, 8], None, [3, 1], Activation::Silu),
            self.bias([2, 3, 5, 8], 1, Kind::Float, Activation::Silu),
            self.resample([2, 3, 5, 6], 5, Kind::Float),
            self.normed([1, 5, 20], 6),
            self.recall([3, 4, 2, 8], 3, 4),
            self.rms_norm([1, 5, 37]),
            self.attend([2, 19, 51], 3),
            self.standardise(Kind::Float),
        ]
    }

    /// Every variant of every kernel, on small shapes that fill no tile evenly.
    pub(in crate::ops::cuda) fn ragged(self) -> Vec<Check> {
        let mut checks = Vec::new();
        for kind in KINDS {
            for states in [4, 8, 16] {
                checks.push(self.scan([3, 9, 20, states, 1], kind, states == 8));
                checks.push(self.scan([2, 13, 4, states, 2], kind, states != 8));
                checks.push(self.scan([1, 37, 20, states, 2], kind, true));
            }
            for (kernel, activation) in [(1, Activation::Relu), (3, Activation::Silu), (3, Activation::None)] {
                checks.push(self.bias([3, 7, 5, 24], kernel, kind, activation));
            }
            checks.extend([self.resample([3, 5, 4, 3], 9, kind), self.standardise(kind)]);
        }
        let lengths = [[1, 1, 4, 8, 2], [2, 23, 12, 4, 1], [1, 256, 4, 16, 2], [1, 257, 4, 8, 2], [131, 2, 4, 4, 1]];
        checks.extend(lengths.map(|sizes| self.scan(sizes, Kind::Float, false)));
        for window in [[1, 1], [1, 2], [2, 2], [3, 1], [3, 2], [5, 1], [4, 2]] {
            checks.push(self.conv([2, 4, 6, 12], Some(6), window, Activation::Silu));
            checks.push(self.conv([1, 7, 3, 5], Some(9), window, Activation::Relu));
            checks.push(self.conv([2, 5, 6, 7], None, window, Activation::None));
        }
        checks.extend([self.conv([1, 1, 3, 276], Some(5), [1, 1], Activation::Relu), self.rms_norm([2, 7, 3])]);
        checks.extend([self.attend([1, 3, 8], 4), self.normed([1, 1, 4], 1), self.normed([1, 7, 276], 9)]);
        checks.extend([self.recall([1, 1, 1, 4], 1, 1), self.recall([4, 5, 5, 12], 7, 5)]);
        checks.push(self.recall([2, 2, 2, 32], 6, 32));
        checks
    }

    /// The shapes of tracking and of training.
    pub(super) fn full_size(self) -> Vec<Check> {
        vec![
            self.scan([1, 144, 128, 8, 2], Kind::Float, true),
            self.scan([144, 9, 16, 4, 1], Kind::Float, false),
            self.scan([256, 144, 128, 8, 2], Kind::BFloat16, true),
            self.scan([36864, 9, 16, 4, 1], Kind::BFloat16, false),
            self.scan([8, 256, 768, 16, 2], Kind::Float, true),
            self.scan([256, 9, 768, 16, 2], Kind::Half, false),
            self.conv([1, 192, 192, 4], Some(32), [3, 2], Activation::Relu),
            self.conv([1, 12, 12, 96], Some(64), [3, 1], Activation::Relu),
            self.conv([1, 12, 12, 384], Some(96), [1, 1], Activation::None),
            self.conv([1, 24, 24, 192], None, [5, 2], Activation::Relu),
            self.bias([32, 48, 48, 32], 3, Kind::BFloat16, Activation::Silu),
            self.resample([256, 12, 12, 16], 1792, Kind::BFloat16),
            self.normed([1, 144, 96], 128),
            self.recall([15, 12, 12, 16], 7, 4),
            self.recall([15, 12, 8, 16], 7, 4),
            self.rms_norm([1, 144, 96]),
            self.attend([1, 144, 96], 4),
        ]
    }

    fn scan(self, sizes: [i64; 5], kind: Kind, initial: bool) -> Check {
        Check::new(format!("scan {sizes:?} {kind:?}{}", if initial { " from a state" } else { "" }), move || {
            let [batch, length, channels, states, directions] = sizes;
            let mut random = Random::new();
            let mut order: Vec<_> = (0..length as i32).collect();
            order.shuffle(&mut random.0);
            // Steps run from 0.0003, which remembers the whole sequence, to 2.
            let steps = random.between(-8.0, 2.0, &[batch, length, directions, channels]);
            let selection = Tensor::cat(&[steps, random.signed(&[batch, length, directions, 2 * states])], 3);
            let mut inputs = vec![
                random.signed(&[batch, length, channels]).to_kind(kind),
                selection.to_kind(kind),
                random.between(-4.0, 4.0, &[batch, length, channels]).to_kind(kind),
                random.between(-2.0, -0.02, &[directions, states, channels]),
                random.signed(&[channels]),
            ];
            inputs.extend(initial.then(|| random.signed(&[batch, directions, states, channels])));
            self.agree(&inputs, true, kind, |inputs, fused| {
                let ([input, selection, gate, decay, skip], initial) = inputs.split_first_chunk()?;
                let order = &Tensor::from_slice(&order).to(input.device());
                let scan = Scan { input, selection, gate, decay, skip, order, initial: initial.first() };
                let (output, last) = if fused { self.kernels.scan(&scan)? } else { reference::scan(&scan) };
                // Training leaves the final state unused, and so without a gradient, as often as not.
                Some(if initial.is_empty() { vec![output, last.detach()] } else { vec![output, last] })
            })
        })
    }

    /// Depthwise if there are no `outputs`. It is checked with and without a residual.
    fn conv(self, shape: [i64; 4], outputs: Option<i64>, window: [i64; 2], activation: Activation) -> Check {
        Check::new(format!("conv {shape:?} to {outputs:?}, kernel and stride {window:?}"), move || {
            let (mut random, [kernel, stride]) = (Random::new(), window);
            let [outputs_or_channels, depth] = outputs.map_or([shape[3], 1], |outputs| [outputs, shape[3]]);
            let weight = random.signed(&[outputs_or_channels, depth, kernel, kernel]);
            let inputs = [random.signed(&shape), weight, random.signed(&[outputs_or_channels])];
            self.agree(&inputs, false, Kind::Float, |inputs, fused| {
                let make = if outputs.is_some() { Conv::dense } else { Conv::depthwise };
                let conv = make(inputs[1].shallow_clone(), inputs[2].shallow_clone(), stride, activation);
                if !fused {
                    let plain = reference::conv(&conv, &inputs[0]);
                    return Some(vec![&plain + plain.flip(3), plain]);
                }
                let plain = self.kernels.conv(&conv, Source::Plain(&inputs[0]), None)?;
                Some(vec![self.kernels.conv(&conv, Source::Plain(&inputs[0]), Some(&plain.flip(3)))?, plain])
            })
        })
    }

    /// After a dense layer if `kernel` is 1, and otherwise a depthwise one.
    fn bias(self, shape: [i64; 4], kernel: i64, kind: Kind, activation: Activation) -> Check {
        Check::new(format!("bias {shape:?} {kind:?} {activation:?}"), move || {
            let (mut random, channels) = (Random::new(), shape[3]);
            // Eighths multiply and add almost exactly in every type, so both sides of a ReLU's kink are agreed on.
            let mut eighths = |shape: &[i64]| (random.signed(shape) * 4.0).round() / 8.0;
            let weight = eighths(&[channels, if kernel == 1 { channels } else { 1 }, kernel, kernel]);
            let inputs = [eighths(&shape).to_kind(kind), weight, random.signed(&[channels])];
            self.agree(&inputs, true, kind, |inputs, fused| {
                let make = if kernel == 1 { Conv::dense } else { Conv::depthwise };
                let (conv, input) =
                    (make(inputs[1].shallow_clone(), inputs[2].shallow_clone(), 1, activation), &inputs[0]);
                Some(vec![if fused { self.kernels.large_conv(&conv, input)? } else { reference::conv(&conv, input) }])
            })
        })
    }

    fn resample(self, shape: [i64; 4], rows: i64, kind: Kind) -> Check {
        Check::new(format!("resample {shape:?} {kind:?}"), move || {
            let mut random = Random::new();
            let placements = placements(&mut random, rows, shape[0]);
            self.agree(&[random.signed(&shape).to_kind(kind)], true, kind, |bank, fused| {
                let (bank, placements) = (&bank[0], &placements.to(bank[0].device()));
                Some(vec![if fused {
                    self.kernels.resample(bank, placements)?
                } else {
                    reference::resample(bank, placements)
                }])
            })
        })
    }

    /// A linear layer after a norm, and dot products with and without one.
    fn normed(self, shape: [i64; 3], outputs: i64) -> Check {
        Check::new(format!("normed conv {shape:?} to {outputs}"), move || {
            let mut random = Random::new();
            // Rows of different sizes, small enough for the epsilon to count.
            let input = random.signed(&shape) * random.between(0.001, 0.05, &[1, shape[1], 1]);
            let inputs = [input, random.signed(&[outputs, shape[2], 1, 1]), random.signed(&[outputs])];
            self.agree(&inputs, false, Kind::Float, |inputs, fused| {
                let conv = Conv::dense(inputs[1].shallow_clone(), inputs[2].shallow_clone(), 1, Activation::Silu);
                let (input, rows) = (&inputs[0], &inputs[1].view([1, outputs, -1]));
                if !fused {
                    let (normed, columns) = (reference::rms_norm(input), rows.transpose(1, 2));
                    return Some(vec![reference::conv(&conv, &normed), normed.bmm(&columns), input.bmm(&columns)]);
                }
                Some(vec![
                    self.kernels.conv(&conv, Source::Normed(input), None)?,
                    self.kernels.dots(Source::Normed(input), rows)?,
                    self.kernels.dots(Source::Plain(input), rows)?,
                ])
            })
        })
    }

    /// `sizes` are the maps, their side, the side of the part that is read, and the channels.
    fn recall(self, sizes: [i64; 4], rows: i64, states: i64) -> Check {
        Check::new(format!("recall {sizes:?}, {rows} frames, {states} states"), move || {
            let (mut random, [maps, whole, side, channels]) = (Random::new(), sizes);
            let values = [[maps, whole, whole, channels], [1, 1, 1, channels], [1, side, side, channels]];
            let mut inputs = Vec::from(values.map(|shape| random.signed(&shape)));
            inputs.extend([placements(&mut random, rows, maps), random.signed(&[rows + 2, channels])]);
            inputs.extend([random.between(-1.0, -0.02, &[1, states, channels]), random.signed(&[channels])]);
            for [outputs, depth] in [[channels, 2 * channels], [channels, channels], [channels + 2 * states, channels]]
            {
                inputs.extend([random.between(-0.4, 0.4, &[outputs, depth, 1, 1]), random.signed(&[outputs])]);
            }
            self.agree(&inputs, false, Kind::Float, |inputs, fused| {
                let ([bank, start, current, placements, ages, decay, skip], layers) = inputs.split_first_chunk()?;
                let [input, gate, selection] = &[(0, Activation::Silu), (2, Activation::None), (4, Activation::None)]
                    .map(|(at, then)| Conv::dense(layers[at].shallow_clone(), layers[at + 1].shallow_clone(), 1, then));
                let recall = Recall { start, bank, placements, current, ages, input, gate, selection, decay, skip };
                Some(vec![if fused { self.kernels.recall(&recall)? } else { reference::recall(&recall) }])
            })
        })
    }

    fn rms_norm(self, shape: [i64; 3]) -> Check {
        Check::new(format!("rms_norm {shape:?}"), move || {
            // Small enough for the epsilon to count.
            self.agree(&[Random::new().between(-0.02, 0.02, &shape)], false, Kind::Float, |input, fused| {
                Some(vec![if fused { self.kernels.rms_norm(&input[0])? } else { reference::rms_norm(&input[0]) }])
            })
        })
    }

    fn attend(self, shape: [i64; 3], heads: i64) -> Check {
        Check::new(format!("attend {shape:?}"), move || {
            let mut random = Random::new();
            // Large enough to overflow a softmax that does not subtract its peak.
            let logits = random.between(95.0, 100.0, &[shape[0], shape[1], heads]);
            let inputs = [random.signed(&shape), logits, random.signed(&shape)];
            self.agree(&inputs, false, Kind::Float, |inputs, fused| {
                let [values, logits, residual] = inputs.first_chunk()?;
                Some(vec![if fused {
                    self.kernels.attend(values, logits, residual)?
                } else {
                    residual + reference::attend(values, logits)
                }])
            })
        })
    }

    fn standardise(self, kind: Kind) -> Check {
        Check::new(format!("standardise {kind:?}"), move || {
            let crops = Random::new().between(0.0, 256.0, &[2, 7, 11, 4]).to_kind(Kind::Uint8);
            let found = self.kernels.standardise(&crops.to(self.device), kind).context("the kernel declined")?;
            compare(&[found], &[reference::standardise(&crops, Kind::Float)], 0.0)
        })
    }

    /// Compares `operation(inputs, true)` on the device with `operation(inputs, false)` in fp32: its results, and then
    /// the gradient of each input.
    fn agree(
        self,
        inputs: &[Tensor],
        gradients: bool,
        kind: Kind,
        operation: impl Fn(&[Tensor], bool) -> Option<Vec<Tensor>>,
    ) -> anyhow::Result<f64> {
        let evaluate = |device, fused| {
            let place = |input: &Tensor| input.to(device).to_kind(if fused { input.kind() } else { Kind::Float });
            let inputs: Vec<_> =
                inputs.iter().map(|input| place(input).detach().set_requires_grad(gradients)).collect();
            let mut results = operation(&inputs, fused).context("the kernel declined")?;
            if gradients {
                let mut random = Random::new();
                let weighted = results.iter().map(|result| {
                    let weights = random.signed(&result.size()).to_kind(kind).to(device);
                    (result.to_kind(Kind::Float) * weights).sum(None)
                });
                results.extend(Tensor::run_backward(&[weighted.sum::<Tensor>()], &inputs, false, false));
            }
            anyhow::Ok(results)
        };
        let reference_device = if inputs[0].numel() > LARGE { self.device } else { Device::Cpu };
        compare(&evaluate(self.device, true)?, &evaluate(reference_device, false)?, tolerance(kind))
    }
}
