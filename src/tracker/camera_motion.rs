//! How the whole picture moved between two frames: block matching on thumbnails, and a robust similarity fit.

use crate::{
    frame::Frame,
    geometry::{Affine2, Rect, Vec2, vec2},
    ops::{BLOCK_SIDE, block_difference},
};
use glam::{IVec2, Mat2, ivec2};

/// The pixels of the largest thumbnail: 256x144 for a 16:9 frame.
const THUMBNAIL_AREA: f32 = 256.0 * 144.0;
const BLOCK: i32 = BLOCK_SIDE as i32;
/// How far the picture may jump, in pixels of the smallest thumbnail, and a block from that in the middle one.
const GLOBAL_REACH: i32 = 9;
const LOCAL_REACH: i32 = 3;
/// A block with less texture than this, as a rise in mean difference one pixel off, has no certain match.
const MIN_SHARPNESS: f32 = 0.12;
const INLIER_PX: f32 = 1.5;
/// Few need agree: over bare ground a rough motion is worth far more than none.
const MIN_INLIERS: usize = 6;
const MIN_INLIER_SHARE: f32 = 0.28;

struct Grey {
    samples: Vec<u8>,
    size: IVec2,
}

impl Grey {
    fn halved(&self) -> Self {
        let width = self.size.x as usize;
        let mut samples = Vec::with_capacity(self.samples.len() / 4);
        for rows in self.samples.chunks_exact(2 * width) {
            let (above, below) = (rows[..width].as_chunks::<2>().0, rows[width..].as_chunks::<2>().0);
            let mean = |(a, b): (&[u8; 2], &[u8; 2])| {
                ((u16::from(a[0]) + u16::from(a[1]) + u16::from(b[0]) + u16::from(b[1]) + 2) / 4) as u8
            };
            samples.extend(above.iter().zip(below).map(mean));
        }
        Self { samples, size: self.size / 2 }
    }

    /// The samples from a block's first on, if all of it is in the picture.
    fn starting_at(&self, corner: IVec2) -> Option<&[u8]> {
        (corner.min_element() >= 0 && (corner + BLOCK).cmple(self.size).all())
            .then(|| &self.samples[(corner.y * self.size.x + corner.x) as usize..])
    }

    /// The summed difference between a block and the one `shift` away in `next`.
    fn difference(&self, next: &Self, corner: IVec2, shift: IVec2) -> Option<u32> {
        Some(block_difference(self.starting_at(corner)?, next.starting_at(corner + shift)?, self.size.x as u16))
    }
}

/// The offset within `reach` of `guess` that costs least; of equals, the nearest.
fn cheapest(guess: IVec2, reach: i32, cost: impl Fn(IVec2) -> Option<u32>) -> Option<IVec2> {
    let offsets = (-reach..=reach).flat_map(|y| (-reach..=reach).map(move |x| ivec2(x, y)));
    let costed = offsets.filter_map(|offset| Some(((cost(guess + offset)?, offset.length_squared()), guess + offset)));
    costed.min_by_key(|(cost, _)| *cost).map(|(_, shift)| shift)
}

pub struct Thumbnails {
    /// Largest first.
    levels: [Grey; 3],
    frame_size: Vec2,
}

impl Thumbnails {
    pub fn new(frame: &Frame) -> Self {
        let frame_size = frame.bounds().size();
        let size = (frame_size * (THUMBNAIL_AREA / frame.bounds().area()).sqrt() / 4.0)
            .round()
            .as_ivec2()
            .clamp(IVec2::ONE, IVec2::splat(256))
            * 4;
        let mut large = Grey { samples: vec![0; size.element_product() as usize], size };
        frame.brightness_into(&frame.bounds(), size.x as usize, &mut large.samples);
        let middle = large.halved();
        let small = middle.halved();
        Self { levels: [large, middle, small], frame_size }
    }

    pub fn frame_size(&self) -> Vec2 {
        self.frame_size
    }

    /// From this frame's pixels to `next`'s, judged outside `target`; `None` if too little agrees, as over sky.
    pub fn motion_to(&self, next: &Self, target: &Rect) -> Option<Affine2> {
        if self.frame_size != next.frame_size {
            return None;
        }
        let [large, middle, _] = &self.levels;
        let to_frame = Affine2::from_scale(self.frame_size / large.size.as_vec2());
        let jump = self.jump_to(next)?;
        let grid = middle.size / BLOCK;
        let corners =
            (0..grid.element_product()).map(|i| ivec2(i % grid.x, i / grid.x) * BLOCK + middle.size % BLOCK / 2);
        let matches = corners.filter_map(|corner| {
            let from = (2 * corner + BLOCK).as_vec2();
            if target.contains(to_frame.transform_point2(from)) {
                return None;
            }
            let coarse = cheapest(2 * jump, LOCAL_REACH, |shift| middle.difference(&next.levels[1], corner, shift))?;
            Some((from, from + refine(large, &next.levels[0], 2 * corner + BLOCK / 2, 2 * coarse)?))
        });
        Some(to_frame * fit_robustly(&matches.collect::<Vec<_>>())? * to_frame.inverse())
    }

    /// The correlation of the two pictures where `motion` lays them together, which a change of exposure leaves high.
    /// 0 if either is blank.
    pub fn resemblance(&self, next: &Self, motion: &Affine2) -> f32 {
        let (small, next) = (&self.levels[2], &next.levels[2]);
        let to_frame = Affine2::from_scale(self.frame_size / small.size.as_vec2());
        let motion = to_frame.inverse() * *motion * to_frame;
        let mut pairs = Vec::with_capacity(small.samples.len());
        for (y, row) in small.samples.chunks_exact(small.size.x as usize).enumerate() {
            for (x, &sample) in row.iter().enumerate() {
                let to = motion.transform_point2(vec2(x as f32, y as f32) + 0.5);
                if to.min_element() >= 0.0 && to.cmplt(next.size.as_vec2()).all() {
                    let there = next.samples[to.y as usize * next.size.x as usize + to.x as usize];
                    pairs.push(vec2(sample.into(), there.into()));
                }
            }
        }
        let mean = pairs.iter().sum::<Vec2>() / pairs.len() as f32;
        let (product, energies) = pairs
            .iter()
            .map(|pair| pair - mean)
            .fold((0.0, Vec2::ONE), |sum, pair| (sum.0 + pair.x * pair.y, sum.1 + pair * pair));
        product / energies.element_product().sqrt()
    }

    /// The shift that best matches the middle of the smallest thumbnails.
    fn jump_to(&self, next: &Self) -> Option<IVec2> {
        let (small, next) = (&self.levels[2], &next.levels[2]);
        let middle = (small.size - BLOCK) / 2;
        let along = if small.size.x >= small.size.y { IVec2::X } else { IVec2::Y };
        let spread = along * (middle.max_element() - GLOBAL_REACH).max(0);
        cheapest(IVec2::ZERO, GLOBAL_REACH, |shift| {
            [middle - spread, middle, middle + spread]
                .into_iter()
                .map(|corner| small.difference(next, corner, shift))
                .sum()
        })
    }
}

/// A block's shift to a fraction of a pixel.
fn refine(image: &Grey, next: &Grey, corner: IVec2, guess: IVec2) -> Option<Vec2> {
    let cost = |shift| image.difference(next, corner, shift);
    let best = cheapest(guess, 1, cost)?;
    let least = cost(best)? as f32;
    let fraction = |axis: IVec2| {
        let (before, after) = (cost(best - axis)? as f32, cost(best + axis)? as f32);
        let rise = before.max(after) - least;
        (rise > MIN_SHARPNESS * (BLOCK * BLOCK) as f32).then(|| ((before - after) / (2.0 * rise)).clamp(-1.0, 1.0))
    };
    Some(best.as_vec2() + vec2(fraction(IVec2::X)?, fraction(IVec2::Y)?))
}

/// The least-squares similarity that takes each first point to its second.
fn fit(matches: &[(Vec2, Vec2)]) -> Affine2 {
    let (from, to) = matches.iter().fold((Vec2::ZERO, Vec2::ZERO), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
    let (from, to) = (from / matches.len() as f32, to / matches.len() as f32);
    let centred = || matches.iter().map(|pair| (pair.0 - from, pair.1 - to));
    let turn = centred().map(|(a, b)| vec2(a.dot(b), a.perp_dot(b))).sum::<Vec2>()
        / centred().map(|(a, _)| a.length_squared()).sum::<f32>();
    let matrix = Mat2::from_cols(turn, turn.perp());
    Affine2::from_mat2_translation(matrix, to - matrix * from)
}

fn fit_robustly(matches: &[(Vec2, Vec2)]) -> Option<Affine2> {
    let agreeing = |motion: Affine2| {
        matches.iter().copied().filter(move |&(from, to)| motion.transform_point2(from).distance(to) < INLIER_PX)
    };
    let count = matches.len();
    if count < MIN_INLIERS {
        return None;
    }
    let pairs =
        (0..count).flat_map(|i| [count / 2, count / 3].map(|apart| fit(&[matches[i], matches[(i + apart) % count]])));
    let inliers: Vec<_> = agreeing(pairs.max_by_key(|&motion| agreeing(motion).count())?).collect();
    (inliers.len() >= MIN_INLIERS.max((count as f32 * MIN_INLIER_SHARE) as usize)).then(|| fit(&inliers))
}
