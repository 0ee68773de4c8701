//! A cheap match of the target's colours over a large part of the frame. It only decides where the network looks first.

use crate::{
    frame::{Frame, Pixel},
    geometry::{Rect, Vec2, vec2},
    vectorised::vectorised,
};

/// The target's side in the thumbnails that are matched.
const PATCH_SIDE: f32 = 5.0;
/// Added to each side, since much of what marks a target out is its edge against the ground.
const PATCH_MARGIN: f32 = 2.5;
/// The largest thumbnail of one step, which bounds its cost.
const MAX_THUMBNAIL: Vec2 = vec2(224.0, 160.0);

/// Three planes of a small picture.
fn planes(frame: &Frame, region: &Rect, [width, height]: [usize; 2]) -> [Vec<f32>; 3] {
    let mut pixels = vec![Pixel::default(); width * height];
    frame.crop_into(region, width, &mut pixels);
    std::array::from_fn(|channel| pixels.iter().map(|pixel| f32::from(pixel[channel]) - 128.0).collect())
}

pub struct Likeness {
    /// Less their means.
    patch: [Vec<f32>; 3],
    means: [f32; 3],
    size: [usize; 2],
    /// Frame pixels per patch pixel.
    scale: f32,
}

impl Likeness {
    pub fn new(frame: &Frame, target: &Rect) -> Self {
        let scale = (target.side() / PATCH_SIDE).max(1.0);
        let size = (target.size() / scale + PATCH_MARGIN).round().clamp(Vec2::splat(3.0), Vec2::splat(12.0));
        let cells = [size.x as usize, size.y as usize];
        let mut patch = planes(frame, &Rect::from_centre(target.centre(), size * scale), cells);
        let means = patch.each_mut().map(|plane| {
            let mean = plane.iter().sum::<f32>() / plane.len() as f32;
            plane.iter_mut().for_each(|value| *value -= mean);
            mean
        });
        Self { patch, means, size: cells, scale }
    }

    /// The most of a frame, in its pixels, that one call of [`Self::scores`] should cover.
    pub fn reach(&self) -> Vec2 {
        MAX_THUMBNAIL * self.scale
    }

    /// How like the target the picture is around each of many points in `region`; 1 at best.
    pub fn scores(&self, frame: &Frame, region: &Rect) -> Vec<(Vec2, f32)> {
        let margin = vec2(self.size[0] as f32, self.size[1] as f32);
        let size = (region.size() / self.scale).ceil().min(MAX_THUMBNAIL) + margin;
        let region = Rect::from_centre(region.centre(), size * self.scale);
        let (width, height) = (size.x as usize, size.y as usize);
        let planes = planes(frame, &region, [width, height]);
        let columns = width - self.size[0] + 1;
        let mut scores = Vec::with_capacity(width * height);
        vectorised(
            #[inline(always)]
            || {
                for y in 0..=height - self.size[1] {
                    let row = self.score_row(planes.each_ref().map(|plane| &plane[y * width..]), width);
                    let centre = |x: usize| region.min() + (vec2(x as f32, y as f32) + margin / 2.0) * self.scale;
                    scores.extend(
                        row[..columns]
                            .iter()
                            .enumerate()
                            .filter(|(_, score)| **score > 0.0)
                            .map(|(x, &score)| (centre(x), score)),
                    );
                }
            },
        );
        scores
    }

    /// Correlation, lowered by any difference in contrast or mean colour.
    #[inline(always)]
    fn score_row(&self, planes: [&[f32]; 3], width: usize) -> Vec<f32> {
        const LANES: usize = 16;
        const COLOUR_TOLERANCE: f32 = 70.0;
        let count = (self.size[0] * self.size[1]) as f32;
        // The floor keeps flat ground from matching a flat target perfectly.
        let own_energy = self.patch.iter().flatten().map(|value| value * value).sum::<f32>() + 12.0 * count;
        let columns = width - self.size[0] + 1;
        let mut row = vec![0.0; columns];
        if columns < LANES {
            return row;
        }
        for start in (0..columns).step_by(LANES).map(|start| start.min(columns - LANES)) {
            let [mut product, mut energy, mut colour_error] = [[0.0_f32; LANES]; 3];
            for ((plane, patch), mean) in planes.iter().zip(&self.patch).zip(self.means) {
                let mut sum = [0.0_f32; LANES];
                for (y, weights) in patch.chunks_exact(self.size[0]).enumerate() {
                    for (weight, values) in weights.iter().zip(plane[y * width + start..].windows(LANES)) {
                        for lane in 0..LANES {
                            product[lane] += weight * values[lane];
                            energy[lane] += values[lane] * values[lane];
                            sum[lane] += values[lane];
                        }
                    }
                }
                for lane in 0..LANES {
                    energy[lane] -= sum[lane] * sum[lane] / count;
                    colour_error[lane] += (sum[lane] / count - mean).abs() / (3.0 * COLOUR_TOLERANCE);
                }
            }
            for lane in 0..LANES {
                row[start + lane] = 2.0 * product[lane] / (energy[lane] + own_energy) - colour_error[lane];
            }
        }
        row
    }
}
