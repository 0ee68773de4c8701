//! Convolutions with frozen weights. Bias, activation and residual are applied before a result leaves its register.

mod dense;
mod depthwise;

use std::{cell::OnceCell, slice};

use tch::{Kind, Tensor};

use super::{
    Level,
    buffer::{Input, Output, converted, cpu_kind, wants_gradient},
    lanes::Lanes,
    vector::Vector,
};
use crate::ops::{Activation, Conv};

/// A convolution's packed weights for fp32 and for bf16 input, each made on first use.
#[derive(Default)]
pub struct Packings([OnceCell<Option<Box<Packed>>>; 2]);

impl Packings {
    /// `None` if there is no fused form: on another device, or where a gradient is wanted or the weights may change.
    pub fn apply(&self, conv: &Conv, input: &Tensor, residual: Option<&Tensor>) -> Option<Tensor> {
        let (level, kind) = Level::for_inference(input).filter(|_| !residual.is_some_and(wants_gradient))?;
        let packed = self.0[usize::from(level.kind() != Kind::Float)].get_or_init(|| {
            let frozen =
                [&conv.weight, &conv.bias].iter().all(|part| !part.requires_grad() && cpu_kind(part).is_some());
            frozen.then(|| Box::new(Packed::new(conv, level)))
        });
        Some(converted(packed.as_ref()?.apply(input, residual), kind))
    }
}

impl Level {
    /// A linear layer that is packed for one use. `None` for a batch, where libtorch's overhead no longer matters.
    pub fn dots(self, left: &Tensor, right: &Tensor) -> Option<Tensor> {
        let [1, outputs, inputs] = right.size()[..] else { return None };
        let bias = Tensor::from_slice(&vec![0.0f32; outputs as usize]);
        let (inputs, outputs, activation) = (inputs as usize, outputs as usize, Activation::None);
        let layer = Layer { inputs, outputs, kernel: 1, stride: 1, padding: 0, depthwise: false, activation };
        Some(Packed::dense(right, bias, layer, self).apply(left, None))
    }
}

/// Weights in the order that one level's kernel reads them.
pub struct Packed {
    level: Level,
    weight: Tensor,
    bias: Tensor,
    layer: Layer,
}

#[derive(Clone, Copy)]
struct Layer {
    inputs: usize,
    outputs: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
    depthwise: bool,
    activation: Activation,
}

impl Packed {
    pub fn new(conv: &Conv, level: Level) -> Self {
        let size: Vec<_> = conv.weight.size().into_iter().map(|side| side as usize).collect();
        let &[outputs, inputs, kernel, kernel_across] = &size[..] else { panic!("a convolution's weight is {size:?}") };
        assert!(kernel == kernel_across && conv.bias.numel() == outputs && conv.stride > 0, "a convolution's shape");
        let layer = Layer {
            inputs: if conv.depthwise { outputs * inputs } else { inputs },
            outputs,
            kernel,
            stride: conv.stride as usize,
            padding: conv.padding() as usize,
            depthwise: conv.depthwise,
            activation: conv.activation,
        };
        let bias = conv.bias.shallow_clone();
        if conv.depthwise {
            assert_eq!(inputs, 1, "a depthwise convolution's weight");
            return Self { level, weight: conv.weight.flatten(1, 3).tr().contiguous(), bias, layer };
        }
        Self::dense(&conv.weight.permute([0, 2, 3, 1]), bias, layer, level)
    }

    fn dense(matrix: &Tensor, bias: Tensor, layer: Layer, level: Level) -> Self {
        // bf16 products come in pairs of channels.
        let paired = level.kind() == Kind::Float || layer.inputs.is_multiple_of(2);
        let level = if paired { level } else { Level::for_kind(Kind::Float) };
        Self { level, weight: dense::pack(matrix, &layer, level), bias, layer }
    }

    /// The result has the level's type.
    pub fn apply(&self, input: &Tensor, residual: Option<&Tensor>) -> Tensor {
        let (layer, kind) = (self.layer, self.level.kind());
        let input = Input::new(input, kind);
        let mut shape = input.shape().to_vec();
        assert_eq!(shape.pop(), Some(layer.inputs), "the channels of a convolution's input");
        let (maps, source, target) = if layer.kernel == 1 && layer.stride == 1 && !layer.depthwise {
            let row = [1, shape.iter().product()];
            (1, row, row)
        } else {
            let &[maps, height, width] = &shape[..] else { panic!("a convolution's input is {:?}", input.shape()) };
            let target = [height, width].map(|side| {
                (side + 2 * layer.padding).checked_sub(layer.kernel).expect("a map smaller than its kernel")
                    / layer.stride
                    + 1
            });
            shape[1..].copy_from_slice(&target);
            (maps, [height, width], target)
        };
        shape.push(layer.outputs);
        let residual = residual.map(|residual| Input::new(residual, kind));
        assert!(residual.as_ref().is_none_or(|residual| residual.shape() == shape), "a residual must be {shape:?}");
        let job = Job {
            layer,
            source,
            target,
            input,
            weight: Input::new(&self.weight, if layer.depthwise { Kind::Float } else { kind }),
            bias: Input::new(&self.bias, Kind::Float),
            residual,
            output: Output::new(&shape, kind),
        };
        let (pixels, cost) = (target[0] * target[1], layer.kernel * layer.kernel * layer.outputs);
        if layer.depthwise {
            self.level.run(&depthwise::Depthwise(&job), maps, 4 * pixels * cost);
        } else {
            self.level.run(&dense::Dense(&job), maps * pixels, layer.inputs * cost);
        }
        job.output.finish()
    }
}

/// One call, with shapes that are known to agree.
struct Job<'a> {
    layer: Layer,
    /// Height and width of the input's maps, and of the output's.
    source: [usize; 2],
    target: [usize; 2],
    input: Input<'a>,
    weight: Input<'a>,
    bias: Input<'a>,
    residual: Option<Input<'a>>,
    output: Output,
}

/// Where finished sums go: part of the output, and the same part of the residual.
struct Sink<'a, L: Lanes> {
    lanes: L,
    activation: Activation,
    channels: usize,
    output: &'a mut [L::Element],
    residual: Option<&'a [L::Element]>,
}

impl<'a, L: Lanes> Sink<'a, L> {
    /// # Safety
    /// No other sink has any of these output pixels.
    #[inline(always)]
    unsafe fn new(lanes: L, job: &'a Job, pixels: std::ops::Range<usize>) -> Self {
        let (channels, activation) = (job.layer.outputs, job.layer.activation);
        let residual = job.residual.as_ref().map(|all| &all.values()[pixels.start * channels..pixels.end * channels]);
        // SAFETY: the caller's promise; a sink only writes.
        Self { lanes, activation, channels, output: unsafe { job.output.part(pixels, channels) }, residual }
    }

    /// Writes channels from `channel` on, of pixels `first..=last`. Rows of `sums` beyond those must repeat the last.
    #[inline(always)]
    fn write<const ROWS: usize, const VECTORS: usize>(
        &mut self,
        mut sums: [[Vector<L>; VECTORS]; ROWS],
        [first, last]: [usize; 2],
        channel: usize,
    ) {
        let (lanes, channels) = (self.lanes, self.channels);
        assert!((last + 1) * channels <= self.output.len() && channel + (VECTORS - 1) * L::WIDTH < channels);
        let last_len = L::WIDTH.min(channels - channel - (VECTORS - 1) * L::WIDTH);
        // One loop for each case: with a branch inside, it would not be unrolled and the sums would leave registers.
        macro_rules! each {
            (|$sum:ident, $at:pat_param, $len:pat_param| $body:expr) => {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (vector, $sum) in sums.iter_mut().enumerate() {
                        let $at = (first + row).min(last) * channels + channel + vector * L::WIDTH;
                        let $len = if vector + 1 == VECTORS { last_len } else { L::WIDTH };
                        $body;
                    }
                }
            };
        }
        match self.activation {
            Activation::None => {}
            Activation::Relu => each!(|sum, _, _| *sum = lanes.splat(0.0).max(*sum)),
            Activation::Silu => {
                // Too long to unroll, so it works on a copy in memory.
                let mut copy = sums;
                Vector::silu_each(std::hint::black_box(&mut copy).as_flattened_mut());
                sums = copy;
            }
        }
        // SAFETY: by the assertion, `len` values at `at` are inside the output, and the residual is as long.
        unsafe {
            if let Some(residual) = self.residual {
                each!(|sum, at, len| *sum += lanes.load(slice::from_raw_parts(residual.as_ptr().add(at), len)));
            }
            let output = self.output.as_mut_ptr();
            for (row, sums) in sums.iter().enumerate() {
                let at = output.add((first + row).min(last) * channels + channel);
                let values = slice::from_raw_parts_mut(at, (VECTORS - 1) * L::WIDTH + last_len);
                match sums[..] {
                    [only] => lanes.store(values, only),
                    [a, b] => lanes.store_two(values, a, b),
                    [a, b, c] => {
                        lanes.store_two(slice::from_raw_parts_mut(at, 2 * L::WIDTH), a, b);
                        lanes.store(slice::from_raw_parts_mut(at.add(2 * L::WIDTH), last_len), c);
                    }
                    _ => unreachable!("a panel has at most three vectors"),
                }
            }
        }
    }
}
