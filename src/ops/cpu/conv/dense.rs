//! A dense convolution as a matrix product that reads its input in place.
//!
//! Channel-last, one row of a pixel's patch is a contiguous run, so only patches that cross the map's edge are copied.
//! Runs are read in 32-bit words: one fp32 value or two bf16 ones.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tch::{Kind, Tensor};

use super::{Job, Layer, Sink};
use crate::ops::cpu::{
    Level,
    buffer::{Input, Output},
    lanes::{Lanes, Register},
    level::Kernel,
};

/// Output pixels worked on at once: enough independent sums to hide the latency of a multiply-add.
const TILE: usize = 8;

/// Weights that stay in the second-level cache while every pixel passes, in bytes.
const CACHED_WEIGHTS: usize = 256 << 10;

/// How many vectors of output channels the next panel has. A panel of one is slow, so four split evenly.
#[inline(always)]
fn panel_vectors(left: usize) -> usize {
    if left == 4 { 2 } else { left.min(3) }
}

/// Packs a matrix that has a row for each output, and in it a weight for each value of a patch.
/// The result is a run of panels, each `[words of a patch, its outputs, values of a word]`.
pub(super) fn pack(matrix: &Tensor, layer: &Layer, level: Level) -> Tensor {
    let (matrix, patch) = (Input::new(matrix, level.kind()), layer.kernel * layer.kernel * layer.inputs);
    let packed = Output::new(&[layer.outputs.next_multiple_of(level.width()) * patch], level.kind());
    let (shape, width, outputs) =
        ([layer.outputs, patch], level.width(), 0..layer.outputs.next_multiple_of(level.width()));
    // SAFETY: nothing else has `packed`, and it is only written.
    unsafe {
        match level.kind() {
            Kind::Float => fill_panels::<u32, 1>(packed.part(outputs, patch), matrix.values(), shape, width),
            _ => fill_panels::<u16, 2>(packed.part(outputs, patch), matrix.values(), shape, width),
        }
    }
    packed.finish()
}

fn fill_panels<T: Pod, const PER_WORD: usize>(
    packed: &mut [T],
    matrix: &[T],
    [outputs, patch]: [usize; 2],
    width: usize,
) {
    packed.fill(T::zeroed());
    let mut first = 0;
    while first < outputs {
        let len = width * panel_vectors((outputs - first).div_ceil(width));
        let panel = packed[first * patch..][..len * patch].as_chunks_mut::<PER_WORD>().0;
        for (word, row) in panel.chunks_exact_mut(len).enumerate() {
            for (values, output) in row.iter_mut().zip(first..outputs) {
                values.copy_from_slice(&matrix[output * patch + word * PER_WORD..][..PER_WORD]);
            }
        }
        first += len;
    }
}

/// Its items are output pixels, across all maps.
pub struct Dense<'a>(pub &'a Job<'a>);

impl Kernel for Dense<'_> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(&self, lanes: L, items: Range<usize>) {
        // SAFETY: this call alone has `items`.
        let mut sink = unsafe { Sink::new(lanes, self.0, items.clone()) };
        if <L::Simd as pulp::Simd>::REGISTER_COUNT >= 32 {
            convolve::<L, TILE>(self.0, items, &mut sink);
        } else {
            convolve::<L, { TILE / 2 }>(self.0, items, &mut sink);
        }
    }
}

#[inline(always)]
fn convolve<L: Lanes, const ROWS: usize>(job: &Job, pixels: Range<usize>, sink: &mut Sink<L>) {
    let mut patches = Patches::<L, ROWS>::new(job);
    let (vectors, words) = (job.layer.outputs.div_ceil(L::WIDTH), job.layer.kernel * patches.run_words());
    let group = (CACHED_WEIGHTS / (words * size_of::<Register<L>>())).max(1).next_multiple_of(3);
    let mut begin = 0;
    while begin < vectors {
        let mut vector = begin;
        patches.seek(pixels.start);
        for first in (0..pixels.len()).step_by(ROWS) {
            let last = (first + ROWS).min(pixels.len()) - 1;
            patches.advance(last + 1 - first);
            vector = begin;
            while vector < vectors.min(begin + group) {
                let count = panel_vectors(vectors - vector);
                match count {
                    1 => patches.multiply::<1>(vector, [first, last], sink),
                    2 => patches.multiply::<2>(vector, [first, last], sink),
                    _ => patches.multiply::<3>(vector, [first, last], sink),
                }
                vector += count;
            }
        }
        begin = vector.max(begin + 1);
    }
}

/// The patches of a tile of output pixels.
struct Patches<'a, L: Lanes, const ROWS: usize> {
    job: &'a Job<'a>,
    /// The next output pixel: map, row and column.
    next: [usize; 3],
    /// Each patch's first run, and the values from one of its runs to the next.
    starts: [*const L::Element; ROWS],
    strides: [usize; ROWS],
    /// Room for a padded copy of each patch.
    copies: Vec<L::Element>,
}

impl<'a, L: Lanes, const ROWS: usize> Patches<'a, L, ROWS> {
    #[inline(always)]
    fn new(job: &'a Job<'a>) -> Self {
        let Layer { kernel, inputs, padding, .. } = job.layer;
        let copies = vec![Zeroable::zeroed(); if padding > 0 { ROWS * kernel * kernel * inputs } else { 0 }];
        Self { job, next: [0; 3], starts: [std::ptr::null(); ROWS], strides: [0; ROWS], copies }
    }

    #[inline(always)]
    fn run_words(&self) -> usize {
        self.job.layer.kernel * self.job.layer.inputs * size_of::<L::Element>() / 4
    }

    #[inline(always)]
    fn seek(&mut self, pixel: usize) {
        let [height, width] = self.job.target;
        self.next = [pixel / (height * width), pixel / width % height, pixel % width];
    }

    /// Moves on to the next `count` pixels. The tile's other rows repeat the last of them.
    #[inline(always)]
    fn advance(&mut self, count: usize) {
        let Job { layer: Layer { kernel, inputs, stride, padding, .. }, source: [height, width], target, .. } =
            *self.job;
        let input = self.job.input.values::<L::Element>();
        let mut row = 0;
        while row < count {
            let [map, y, x] = self.next;
            // In the padded map.
            let (top, left) = (y * stride, x * stride);
            let inside =
                top.min(left) >= padding && top + kernel <= height + padding && left + kernel <= width + padding;
            let mut taken = 1;
            if inside {
                let at = ((map * height + top - padding) * width + left - padding) * inputs;
                if row == 0 && count == ROWS && left + (ROWS - 1) * stride + kernel <= width + padding {
                    taken = ROWS;
                    self.starts = std::array::from_fn(|row| input.as_ptr().wrapping_add(at + row * stride * inputs));
                    self.strides = [width * inputs; ROWS];
                } else {
                    (self.starts[row], self.strides[row]) = (input.as_ptr().wrapping_add(at), width * inputs);
                }
            } else {
                (self.starts[row], self.strides[row]) = (self.copy_padded(row, map, [top, left]), kernel * inputs);
            }
            row += taken;
            self.next = match (x + taken == target[1], y + 1 == target[0]) {
                (false, _) => [map, y, x + taken],
                (true, false) => [map, y + 1, 0],
                (true, true) => [map + 1, 0, 0],
            };
        }
        for row in count..ROWS {
            (self.starts[row], self.strides[row]) = (self.starts[count - 1], self.strides[count - 1]);
        }
    }

    fn copy_padded(&mut self, row: usize, map: usize, [top, left]: [usize; 2]) -> *const L::Element {
        let Job { layer: Layer { kernel, inputs, padding, .. }, source: [height, width], .. } = *self.job;
        let len = kernel * kernel * inputs;
        assert!((row + 1) * len <= self.copies.len());
        // SAFETY: in bounds, as asserted. Indexing would borrow the other rows' copies, which `starts` points into.
        let copy = unsafe { std::slice::from_raw_parts_mut(self.copies.as_mut_ptr().add(row * len), len) };
        copy.fill(Zeroable::zeroed());
        let columns = left.max(padding)..(left + kernel).min(width + padding);
        for y in top.max(padding)..(top + kernel).min(height + padding) {
            let from = ((map * height + y - padding) * width + columns.start - padding) * inputs;
            let to = ((y - top) * kernel + columns.start - left) * inputs;
            copy[to..][..columns.len() * inputs]
                .copy_from_slice(&self.job.input.values()[from..][..columns.len() * inputs]);
        }
        copy.as_ptr()
    }

    /// Multiplies the tile by the panel that starts at vector `first` of the output channels.
    #[inline(always)]
    fn multiply<const VECTORS: usize>(&self, first: usize, pixels: [usize; 2], sink: &mut Sink<L>) {
        let (lanes, runs, words) = (sink.lanes, self.job.layer.kernel, self.run_words());
        let panel = &self.job.weight.values::<Register<L>>()[first * runs * words..][..VECTORS * runs * words];
        let mut bias = [lanes.splat(0.0); VECTORS];
        for (vector, bias) in bias.iter_mut().enumerate() {
            *bias = lanes.load_f32(&self.job.bias.values()[(first + vector) * L::WIDTH..]);
        }
        let (mut sums, mut starts, mut weights) =
            ([bias; ROWS], self.starts, panel.as_ptr().cast::<[Register<L>; VECTORS]>());
        for _ in 0..runs {
            for word in 0..words {
                // SAFETY: the panel has `runs * words` rows, and `advance` left each start at `runs` runs of `words`
                // words inside the input or a copy.
                unsafe {
                    let row = weights.read();
                    for (sums, start) in sums.iter_mut().zip(&starts) {
                        let values = lanes.splat(start.cast::<f32>().add(word).read_unaligned());
                        for (sum, &weights) in sums.iter_mut().zip(&row) {
                            *sum = lanes.dot_words(values, lanes.vector(weights), *sum);
                        }
                    }
                    weights = weights.add(1);
                }
            }
            for (start, &stride) in starts.iter_mut().zip(&self.strides) {
                *start = start.wrapping_add(stride);
            }
        }
        sink.write(sums, pixels, first * L::WIDTH);
    }
}
