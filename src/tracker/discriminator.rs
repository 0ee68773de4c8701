//! A linear filter on the network's appearance features, learnt while tracking.
//!
//! The network knows what objects look like in general. This knows what sets one target apart from its own surroundings.

use crate::{
    geometry::{Vec2, vec2},
    vectorised::vectorised,
};

/// Cells on each side of the filter: about the target's size in a crop.
const SPAN: usize = 3;
/// How far, in cells, the wanted score of 1 spreads from the target's centre, and where it counts as background.
const LABEL_SPREAD: f32 = 0.7;
const BACKGROUND_LABEL: f32 = 0.05;
/// What an error at the target's centre weighs beyond one in the background.
const CENTRE_EMPHASIS: f32 = 2.0;
const RIDGE: f32 = 0.1;
/// Lessons that are kept, and how many of the first are never replaced.
const KEPT: usize = 32;
pub const LOCK_LESSONS: usize = 4;
/// Kept lessons that join each new one, and the prime above `KEPT` that steps through them all.
const REVISED: usize = 3;
const REVISION_STRIDE: usize = 37;

/// A crop's features less their mean, each cell's a unit vector, with a border of zeros.
pub struct Appearance {
    values: Vec<f32>,
    grid: usize,
    channels: usize,
}

impl Appearance {
    /// `features` holds those of `grid` rows of `grid` cells.
    pub fn new(features: &[f32], grid: usize) -> Self {
        let (channels, pitch) = (features.len() / (grid * grid), grid + SPAN - 1);
        let (mut mean, mut values) = (vec![0.0; channels], vec![0.0; pitch * pitch * channels]);
        vectorised(
            #[inline(always)]
            || {
                for cell in features.chunks_exact(channels) {
                    add_scaled(&mut mean, cell, 1.0 / (grid * grid) as f32);
                }
                for (index, cell) in features.chunks_exact(channels).enumerate() {
                    let at = (index / grid + SPAN / 2) * pitch + index % grid + SPAN / 2;
                    let centred = &mut values[at * channels..][..channels];
                    centred.copy_from_slice(cell);
                    add_scaled(centred, &mean, -1.0);
                    let scale = (dot(centred, centred) + 1e-3).sqrt().recip();
                    centred.iter_mut().for_each(|value| *value *= scale);
                }
            },
        );
        Self { values, grid, channels }
    }

    /// One row of the patch around `cell`.
    #[inline(always)]
    fn row(&self, cell: usize, row: usize) -> &[f32] {
        let at = (cell / self.grid + row) * (self.grid + SPAN - 1) + cell % self.grid;
        &self.values[at * self.channels..][..SPAN * self.channels]
    }

    #[inline(always)]
    fn response(&self, filter: &[f32], cell: usize) -> f32 {
        let mut sum = 0.0;
        for (row, filter) in filter.chunks_exact(SPAN * self.channels).enumerate() {
            sum += dot(self.row(cell, row), filter);
        }
        sum
    }
}

/// A crop in which the target's place is known.
pub struct Lesson {
    appearance: Appearance,
    labels: Vec<f32>,
}

impl Lesson {
    /// `centre` is in crop coordinates.
    pub fn new(appearance: Appearance, centre: Vec2) -> Self {
        let grid = appearance.grid;
        let label = |cell: usize| {
            let offset = vec2((cell % grid) as f32, (cell / grid) as f32) + 0.5 - centre * grid as f32;
            (-offset.length_squared() / (2.0 * LABEL_SPREAD * LABEL_SPREAD)).exp()
        };
        Self { appearance, labels: (0..grid * grid).map(label).collect() }
    }
}

#[derive(Default)]
pub struct Discriminator {
    /// Empty until the first lesson.
    filter: Vec<f32>,
    kept: Vec<Lesson>,
    replaced: usize,
    revising: usize,
}

impl Discriminator {
    /// For each cell: near 1 if the target's centre is there, and 0 for background.
    pub fn scores(&self, appearance: &Appearance) -> Vec<f32> {
        let mut scores = vec![0.0; appearance.grid.pow(2)];
        vectorised(
            #[inline(always)]
            || {
                for (cell, score) in scores.iter_mut().enumerate() {
                    *score = appearance.response(&self.filter, cell).max(0.0);
                }
            },
        );
        scores
    }

    /// One step of steepest descent on the squared error, over `lesson` and a few kept ones.
    pub fn learn(&mut self, lesson: &Lesson) {
        self.filter.resize(SPAN * SPAN * lesson.appearance.channels, 0.0);
        let mut batch = vec![lesson];
        for _ in 0..REVISED.min(self.kept.len()) {
            self.revising = (self.revising + REVISION_STRIDE) % self.kept.len();
            batch.push(&self.kept[self.revising]);
        }
        vectorised(
            #[inline(always)]
            || descend(&mut self.filter, &batch),
        );
    }

    pub fn keep(&mut self, lesson: Lesson) {
        if self.kept.len() < KEPT {
            self.kept.push(lesson);
        } else {
            self.kept[LOCK_LESSONS + self.replaced % (KEPT - LOCK_LESSONS)] = lesson;
            self.replaced += 1;
        }
    }
}

#[inline(always)]
fn descend(filter: &mut [f32], batch: &[&Lesson]) {
    let ridge = RIDGE * batch.len() as f32;
    let (mut gradient, mut counted) = (vec![0.0; filter.len()], Vec::new());
    add_scaled(&mut gradient, filter, ridge);
    for Lesson { appearance, labels } in batch {
        for (cell, &label) in labels.iter().enumerate() {
            let response = appearance.response(filter, cell);
            // Background may score as far below zero as it likes, which leaves the filter free for the look-alikes.
            if label > BACKGROUND_LABEL || response > 0.0 {
                let weight = 1.0 + CENTRE_EMPHASIS * label;
                for (row, gradient) in gradient.chunks_exact_mut(SPAN * appearance.channels).enumerate() {
                    add_scaled(gradient, appearance.row(cell, row), weight * (response - label));
                }
                counted.push((appearance, cell, weight));
            }
        }
    }
    // The error is a parabola along the gradient, so the best step is known.
    let slope = dot(&gradient, &gradient);
    let mut curvature = ridge * slope + f32::MIN_POSITIVE;
    for (appearance, cell, weight) in counted {
        curvature += weight * appearance.response(&gradient, cell).powi(2);
    }
    add_scaled(filter, &gradient, -slope / curvature);
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], values: &[f32], scale: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

/// Of slices of one length. Separate sums let it vectorise.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), [0.0; LANES]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    const GRID: usize = 12;
    /// No multiple of a vector's width.
    const CHANNELS: usize = 21;

    /// Noise, with a target and a look-alike that shares two thirds of its features.
    fn scene(seed: u64, target: usize, rival: usize) -> Appearance {
        let mut noise = SmallRng::seed_from_u64(seed);
        let mut features: Vec<f32> = (0..GRID * GRID * CHANNELS).map(|_| noise.random_range(-1.0..1.0)).collect();
        for (cell, sign) in [(target, 1.0), (rival, -1.0)] {
            for (channel, value) in features[cell * CHANNELS..][..CHANNELS].iter_mut().enumerate() {
                *value += if channel % 3 == 0 { 3.0 * sign } else { 3.0 };
            }
        }
        Appearance::new(&features, GRID)
    }

    #[test]
    fn the_target_is_told_from_a_look_alike_after_they_have_swapped_places() {
        let (here, there) = (3 * GRID + 4, 8 * GRID + 11);
        let mut discriminator = Discriminator::default();
        assert_eq!(discriminator.scores(&scene(0, here, there)), [0.0; GRID * GRID]);
        for seed in 0..2 * KEPT as u64 {
            let lesson = Lesson::new(scene(seed, here, there), vec2(4.5, 3.5) / GRID as f32);
            discriminator.learn(&lesson);
            discriminator.keep(lesson);
        }
        let scores = discriminator.scores(&scene(99, there, here));
        assert!(scores[there] > 0.5 && scores[here] < 0.2, "{} against {}", scores[there], scores[here]);
        assert_eq!(discriminator.kept.len(), KEPT);
    }

    #[test]
    fn a_blank_picture_teaches_nothing() {
        let mut discriminator = Discriminator::default();
        discriminator.learn(&Lesson::new(Appearance::new(&[0.0; GRID * GRID * CHANNELS], GRID), Vec2::splat(0.5)));
        assert_eq!(discriminator.filter, [0.0; SPAN * SPAN * CHANNELS]);
    }
}
