//! Boxes, and the mapping between frame pixels and crop coordinates.

use serde::{Deserialize, Serialize};

pub use glam::{Affine2, Vec2, vec2};

/// A box `[x, x + w) x [y, y + h)` with its origin top left, in frame pixels unless its owner says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rect {
    pub x: f32,
    pub y: f32,
    pub w: f32,
    pub h: f32,
}

impl Rect {
    pub const fn new(x: f32, y: f32, w: f32, h: f32) -> Self {
        Self { x, y, w, h }
    }

    pub fn from_centre(centre: Vec2, size: Vec2) -> Self {
        Self::from_corners(centre - size / 2.0, centre + size / 2.0)
    }

    pub fn from_corners(min: Vec2, max: Vec2) -> Self {
        Self::new(min.x, min.y, max.x - min.x, max.y - min.y)
    }

    /// The smallest box that holds every point.
    pub fn enclosing(points: impl IntoIterator<Item = Vec2>) -> Self {
        let (min, max) =
            points.into_iter().fold((Vec2::INFINITY, Vec2::NEG_INFINITY), |(min, max), p| (min.min(p), max.max(p)));
        Self::from_corners(min, max)
    }

    pub fn min(&self) -> Vec2 {
        vec2(self.x, self.y)
    }

    pub fn max(&self) -> Vec2 {
        self.min() + self.size()
    }

    pub fn size(&self) -> Vec2 {
        vec2(self.w, self.h)
    }

    pub fn centre(&self) -> Vec2 {
        self.min() + self.size() / 2.0
    }

    pub fn corners(&self) -> [Vec2; 4] {
        [self.min(), vec2(self.x + self.w, self.y), self.max(), vec2(self.x, self.y + self.h)]
    }

    /// Four bars of width `line` just outside the box, so that they hide nothing of a small target.
    pub fn border(&self, line: f32) -> [Self; 4] {
        let across = |y| Self::new(self.x - line, y, self.w + 2.0 * line, line);
        let down = |x| Self::new(x, self.y, line, self.h);
        [across(self.y - line), across(self.y + self.h), down(self.x - line), down(self.x + self.w)]
    }

    pub fn area(&self) -> f32 {
        self.w * self.h
    }

    /// The side of a square of the same area, which is what crops are scaled by.
    pub fn side(&self) -> f32 {
        self.area().sqrt()
    }

    /// The nearest box on a grid whose pitch is a power of two, at most a 32nd of the side. Boxes that differ only by
    /// rounding nearly always give the same one.
    pub fn snapped(&self) -> Self {
        let pitch = (self.side() / 32.0).log2().floor().exp2();
        let snap = |values: Vec2| (values / pitch).round() * pitch;
        Some(Self::from_centre(snap(self.centre()), snap(self.size()))).filter(Self::is_valid).unwrap_or(*self)
    }

    /// Whether the box is finite and not empty.
    pub fn is_valid(&self) -> bool {
        self.max().is_finite() && self.w > 0.0 && self.h > 0.0
    }

    pub fn contains(&self, point: Vec2) -> bool {
        point.cmpge(self.min()).all() && point.cmplt(self.max()).all()
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let shared = Self::from_corners(self.min().max(other.min()), self.max().min(other.max()));
        (self.is_valid() && other.is_valid() && shared.is_valid()).then_some(shared)
    }

    /// Intersection over union; 0 if either box is invalid.
    pub fn iou(&self, other: &Self) -> f32 {
        self.intersection(other)
            .map_or(0.0, |shared| (shared.area() / (self.area() + other.area() - shared.area())).min(1.0))
    }
}

/// How much `motion` scales lengths.
pub fn zoom(motion: &Affine2) -> f32 {
    motion.matrix2.determinant().abs().sqrt()
}

/// The square of a frame that a crop shows. Crop coordinates run from 0 to 1 across it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CropWindow {
    pub centre: Vec2,
    pub side: f32,
}

impl CropWindow {
    /// The window centred on `target` whose side is `context` times the target's.
    pub fn around(target: &Rect, context: f32) -> Self {
        Self { centre: target.centre(), side: context * target.side() }
    }

    pub fn bounds(&self) -> Rect {
        Rect::from_centre(self.centre, Vec2::splat(self.side))
    }

    /// The same piece of ground after the picture has moved by `motion`. The window stays upright.
    pub fn moved(&self, motion: &Affine2) -> Self {
        Self { centre: motion.transform_point2(self.centre), side: self.side * zoom(motion) }
    }

    pub fn point_to_crop(&self, point: Vec2) -> Vec2 {
        (point - self.centre) / self.side + 0.5
    }

    pub fn point_to_frame(&self, point: Vec2) -> Vec2 {
        (point - 0.5) * self.side + self.centre
    }

    pub fn to_crop(&self, rect: &Rect) -> Rect {
        Rect::from_corners(self.point_to_crop(rect.min()), self.point_to_crop(rect.max()))
    }

    pub fn to_frame(&self, rect: &Rect) -> Rect {
        Rect::from_corners(self.point_to_frame(rect.min()), self.point_to_frame(rect.max()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iou_of_half_shifted_squares_is_a_third() {
        let square = Rect::new(0.0, 0.0, 10.0, 10.0);
        assert!((square.iou(&Rect { x: 5.0, ..square }) - 1.0 / 3.0).abs() < 1e-6);
        assert_eq!(square.iou(&Rect { x: 10.0, ..square }), 0.0);
        assert_eq!(square.iou(&Rect { x: f32::NAN, ..square }), 0.0);
    }

    #[test]
    fn a_target_is_central_in_its_own_window_and_maps_back() {
        let target = Rect::new(100.0, 40.0, 20.0, 80.0);
        let window = CropWindow::around(&target, 4.0);
        assert_eq!(window.to_crop(&target), Rect::new(0.4375, 0.25, 0.125, 0.5));
        assert_eq!(window.to_frame(&window.to_crop(&target)), target);
    }
}
