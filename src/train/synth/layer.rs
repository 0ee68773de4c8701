//! A picture placed in a scene, and how it is drawn into a crop.

use std::sync::Arc;

use glam::{IVec2, Vec3};

use super::picture::{Picture, Wide};
use crate::{
    frame::Pixel,
    geometry::{Affine2, CropWindow, Rect, Vec2, vec2, zoom},
    vectorised::vectorised,
};

/// A smooth deformation: rows slide sideways and columns up and down, each along a sine wave.
#[derive(Clone, Copy, Default)]
pub struct Bend {
    pub amplitude: Vec2,
    pub frequency: Vec2,
    pub phase: Vec2,
    pub origin: Vec2,
}

impl Bend {
    fn across(&self, y: f32) -> f32 {
        self.amplitude.x * (self.frequency.x * (y - self.origin.y) + self.phase.x).sin()
    }

    fn down(&self, x: f32) -> f32 {
        self.amplitude.y * (self.frequency.y * (x - self.origin.x) + self.phase.y).sin()
    }

    /// Where `point` appears once bent.
    pub fn apply(&self, point: Vec2) -> Vec2 {
        (0..2).fold(point, |bent, _| point - vec2(self.across(bent.y), self.down(bent.x)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    /// Mirrored at its edges, to fill the crop.
    Backdrop,
    Shadow,
}

#[derive(Clone)]
pub struct Layer {
    pub picture: Arc<Picture>,
    /// From the picture's pixels to the scene.
    pub pose: Affine2,
    pub bend: Bend,
    pub style: Style,
}

impl Layer {
    pub fn rigid(picture: Arc<Picture>, pose: Affine2, style: Style) -> Self {
        Self { picture, pose, bend: Bend::default(), style }
    }

    pub fn bounds(&self) -> Rect {
        let corners =
            Rect::enclosing(self.picture.frame.bounds().corners().map(|corner| self.pose.transform_point2(corner)));
        Rect::from_centre(corners.centre(), corners.size() + 2.0 * self.bend.amplitude.abs())
    }

    /// The mean colour of a unit square of the scene.
    pub fn colour_at(&self, centre: Vec2) -> Vec3 {
        let mut pixels = [Pixel::default(); 16];
        self.draw(&CropWindow { centre, side: 1.0 }, 4, &mut pixels);
        pixels.iter().map(|&[r, g, b, _]| Vec3::from([r, g, b].map(f32::from))).sum::<Vec3>() / pixels.len() as f32
    }

    pub fn hides(&self, point: Vec2) -> bool {
        self.style == Style::Plain && self.picture.alpha_at(self.pose.inverse().transform_point2(point)) > 160
    }

    /// Draws onto `canvas`, a square of `px` that shows `window` and has nothing on it yet.
    /// A picture that is only scaled is cropped just as the tracker would crop it.
    pub fn draw_first(&self, window: &CropWindow, px: usize, canvas: &mut [Pixel]) {
        let [a, b, c, d] = self.pose.matrix2.to_cols_array();
        if self.style == Style::Plain && self.bend.amplitude == Vec2::ZERO && b == 0.0 && c == 0.0 && a.min(d) > 0.0 {
            let region =
                Rect::enclosing(window.bounds().corners().map(|corner| self.pose.inverse().transform_point2(corner)));
            self.picture.frame.crop_into(&region, px, canvas);
        } else {
            self.draw(window, px, canvas);
        }
    }

    /// Draws over `canvas`, a square of `px` that shows `window`.
    pub fn draw(&self, window: &CropWindow, px: usize, canvas: &mut [Pixel]) {
        let extent = if self.style == Style::Backdrop { window.bounds() } else { self.bounds() };
        let extent = window.to_crop(&extent);
        let [first, end] = [extent.min(), extent.max() + 1.0 / px as f32].map(|corner| {
            (corner.clamp(Vec2::ZERO, Vec2::ONE) * px as f32).as_uvec2().to_array().map(|at| at as usize)
        });
        let (picture, scale) = self.picture.level(window.side / px as f32 / zoom(&self.pose));
        let to_picture = Affine2::from_scale(Vec2::splat(scale)) * self.pose.inverse();

        // An affine map plus a bend is a sum of a row's term and a column's, here in 1/256 px.
        let scene = |index: usize| window.point_to_frame(Vec2::splat((index as f32 + 0.5) / px as f32));
        let fixed = |point: Vec2| (point * 256.0).clamp(Vec2::splat(-1e8), Vec2::splat(1e8)).as_ivec2();
        let column_term = |x: f32| fixed(to_picture.transform_vector2(vec2(x, self.bend.down(x))));
        let columns: Vec<_> = (first[0]..end[0]).map(|index| column_term(scene(index).x)).collect();
        let last = fixed(picture.size() - 1.0) - 1;
        if columns.is_empty() || last.min_element() < 0 {
            return;
        }
        let mut row = Row::new(picture, last, &columns, self.style);
        vectorised(
            #[inline(always)]
            || {
                for index in first[1]..end[1] {
                    let y = scene(index).y;
                    row.locate(fixed(to_picture.transform_point2(vec2(self.bend.across(y), y)) - 0.5));
                    row.fetch();
                    row.blend_onto(&mut canvas[index * px + first[0]..]);
                }
            },
        );
    }
}

/// Bilinear sampling of one row of the canvas, in three passes so that all but the fetch vectorise.
struct Row<'a> {
    picture: &'a Picture,
    style: Style,
    /// The last position, in 1/256 px, that has a pixel to its right and below it.
    last: IVec2,
    columns: [Vec<i32>; 2],
    indices: Vec<u32>,
    /// The fractions across and down in the low bytes, or `OUTSIDE`.
    fractions: Vec<u32>,
    /// Two pixels of the row above, then two of the row below.
    pairs: [Vec<[Pixel; 2]>; 2],
}

const OUTSIDE: u32 = u32::MAX;

impl<'a> Row<'a> {
    fn new(picture: &'a Picture, last: IVec2, columns: &[IVec2], style: Style) -> Self {
        let (indices, pairs) = (vec![0; columns.len()], vec![[Pixel::default(); 2]; columns.len()]);
        let columns = [0, 1].map(|axis| columns.iter().map(|column| column[axis]).collect());
        Self { picture, style, last, columns, fractions: indices.clone(), indices, pairs: [pairs.clone(), pairs] }
    }

    #[inline(always)]
    fn locate(&mut self, start: IVec2) {
        let (last, width, endless) = (self.last, self.picture.width() as u32, self.style == Style::Backdrop);
        let mirrored = |at: i32, last: i32| (last - (last - at.abs()).abs()).abs().min(last) as u32;
        let columns = self.columns[0].iter().zip(&self.columns[1]);
        for ((x, y), (index, fraction)) in columns.zip(self.indices.iter_mut().zip(&mut self.fractions)) {
            let (x, y) = (start.x + x, start.y + y);
            let inside = endless | (x as u32 <= last.x as u32) & (y as u32 <= last.y as u32);
            let (x, y) = (mirrored(x, last.x), mirrored(y, last.y));
            *index = (y >> 8) * width + (x >> 8);
            *fraction = if inside { x & 255 | (y & 255) << 8 } else { OUTSIDE };
        }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        let (pixels, width) = (self.picture.pixels(), self.picture.width());
        let [above, below] = &mut self.pairs;
        for (&index, (above, below)) in self.indices.iter().zip(above.iter_mut().zip(below)) {
            let corners = &pixels[index as usize..][..width + 2];
            above.copy_from_slice(&corners[..2]);
            below.copy_from_slice(&corners[width..]);
        }
    }

    #[inline(always)]
    fn blend_onto(&self, canvas: &mut [Pixel]) {
        let is_shadow = self.style == Style::Shadow;
        for (((above, below), &fraction), pixel) in
            self.pairs[0].iter().zip(&self.pairs[1]).zip(&self.fractions).zip(canvas)
        {
            let line = |pair: &[Pixel; 2]| Wide::new(pair[0]).mix(Wide::new(pair[1]), fraction & 255);
            let colour = line(above).mix(line(below), fraction >> 8 & 255);
            let colour = if is_shadow { colour.shadow() } else { colour };
            let blended = colour.over(Wide::new(*pixel)).packed();
            *pixel = if fraction == OUTSIDE { u32::from_le_bytes(*pixel) } else { blended }.to_le_bytes();
        }
    }
}
