//! One instant of a scene, and what a camera makes of it.

use std::time::Duration;

use super::{dice::Dice, layer::Layer, picture::mean_of_four, tone::Tone};
use crate::{
    frame::{Frame, Layout, PADDING, Pixel, PixelFormat},
    geometry::{CropWindow, Rect, Vec2, vec2},
};

#[derive(Clone)]
pub struct Shot {
    /// Bottom first.
    pub layers: Vec<Layer>,
    /// Where the target is, or would be.
    pub truth: Rect,
    pub visible: bool,
    /// Other objects that a tracker might take for it.
    pub rivals: Vec<Rect>,
    /// The edges of the camera's picture, if they may come into a crop.
    pub bounds: Option<Rect>,
    pub tone: Tone,
    /// The target's side in the camera's own pixels.
    pub target_px: f32,
    /// Motion blur, in target sides.
    pub smear: Vec2,
    pub noise: f32,
}

impl Shot {
    pub fn new(layers: Vec<Layer>, truth: Rect) -> Self {
        Self {
            layers,
            truth,
            visible: true,
            rivals: Vec::new(),
            bounds: None,
            tone: Tone::NEUTRAL,
            target_px: f32::INFINITY,
            smear: Vec2::ZERO,
            noise: 0.0,
        }
    }

    /// Cuts the box to the camera's picture, unless none of it is there.
    pub fn trim_truth(&mut self) {
        self.truth = self.bounds.and_then(|bounds| self.truth.intersection(&bounds)).unwrap_or(self.truth);
    }

    /// Fills `out`, a square of `px`, with `window`.
    pub fn render(&self, window: &CropWindow, px: usize, dice: &mut Dice, out: &mut [Pixel]) {
        let native = ((self.target_px * window.side / self.truth.side()).clamp(4.0, px as f32) as usize) & !1;
        if native == px {
            self.expose(window, px, dice, out);
        } else {
            let mut small = vec![PADDING; native * native];
            self.expose(window, native, dice, &mut small);
            let frame = to_i420(&small, native);
            frame.crop_into(&frame.bounds(), px, out);
        }
        if let Some(bounds) = self.bounds {
            let inside = window.to_crop(&bounds);
            let [min, max] =
                [inside.min(), inside.max()].map(|corner| (corner.clamp(Vec2::ZERO, Vec2::ONE) * px as f32).round());
            for (y, row) in out.chunks_exact_mut(px).enumerate() {
                row[..if (min.y..max.y).contains(&(y as f32)) { min.x as usize } else { px }].fill(PADDING);
                row[max.x as usize..].fill(PADDING);
            }
        }
    }

    fn expose(&self, window: &CropWindow, px: usize, dice: &mut Dice, canvas: &mut [Pixel]) {
        canvas.fill(PADDING);
        self.layers[0].draw_first(window, px, canvas);
        for layer in &self.layers[1..] {
            layer.draw(window, px, canvas);
        }
        let smear_px = self.smear * self.truth.side() / window.side * px as f32;
        if smear_px.length() > 1.5 {
            blur_along(smear_px, px, canvas);
        }
        self.tone.apply(canvas, self.noise, dice.bits());
    }
}

fn blur_along(length: Vec2, px: usize, canvas: &mut [Pixel]) {
    let sharp = canvas.to_vec();
    let offsets = [-0.5, -0.17, 0.17, 0.5].map(|share| (length * share).round().dot(vec2(1.0, px as f32)) as isize);
    for (index, pixel) in canvas.iter_mut().enumerate() {
        *pixel = mean_of_four(offsets.map(|offset| sharp[index.saturating_add_signed(offset).min(sharp.len() - 1)]));
    }
}

/// Small targets reach the tracker with their colour at half resolution, so they do in training too.
fn to_i420(pixels: &[Pixel], side: usize) -> Frame {
    let weigh = |pixel: Pixel, weights: [i32; 3], zero: i32| {
        let sum =
            weights[0] * i32::from(pixel[0]) + weights[1] * i32::from(pixel[1]) + weights[2] * i32::from(pixel[2]);
        (((sum + 128) >> 8) + zero) as u8
    };
    let mut bytes: Vec<_> = pixels.iter().map(|&pixel| weigh(pixel, [66, 129, 25], 16)).collect();
    for weights in [[-38, -74, 112], [112, -94, -18]] {
        for rows in pixels.chunks_exact(2 * side) {
            let blocks = rows[..side].chunks_exact(2).zip(rows[side..].chunks_exact(2));
            bytes.extend(
                blocks
                    .map(|(above, below)| weigh(mean_of_four([above[0], above[1], below[0], below[1]]), weights, 128)),
            );
        }
    }
    Frame::new(bytes, Layout::tight(PixelFormat::I420, side as u32, side as u32), Duration::ZERO)
        .expect("the planes were sized here")
}
