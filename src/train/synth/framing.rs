//! How an operator draws the box: tight, loose or around a part. The lock shows which, and later boxes keep to it.

use super::{dice::Dice, shot::Shot, staging::Scene};
use crate::geometry::{Rect, Vec2, vec2};

struct Framing {
    scale: Vec2,
    /// Down the box, in its heights. There is none across, since the lock may be mirrored.
    drop: f32,
    /// In the camera's pixels, so it matters only to a tiny target.
    margin_px: f32,
}

impl Framing {
    fn random(dice: &mut Dice) -> Self {
        let margin_px = dice.either(0.35, 1.0, 0.0) * dice.uniform(0.0, 4.5);
        let (scale, drop) = match dice.uniform(0.0, 1.0) {
            ..0.07 => {
                let kept = dice.uniform(0.5, 0.85);
                (vec2(dice.uniform(0.65, 1.0), kept), dice.either(0.8, -0.5, 0.5) * (1.0 - kept))
            }
            ..0.4 => ((dice.normal2(0.11) + dice.normal(0.08)).exp(), dice.normal(0.04)),
            _ => (Vec2::ONE, 0.0),
        };
        Self { scale, drop, margin_px }
    }

    fn redraw(&self, shot: &mut Shot) {
        let truth = shot.truth;
        let margin = self.margin_px * truth.side() / shot.target_px;
        shot.truth =
            Rect::from_centre(truth.centre() + Vec2::Y * self.drop * truth.h, truth.size() * self.scale + margin);
        shot.trim_truth();
    }
}

/// Redraws every box of `scene` in one manner.
pub fn reframe(dice: &mut Dice, scene: &mut Scene) {
    let framing = Framing::random(dice);
    scene.shots.iter_mut().chain([&mut scene.lock]).for_each(|shot| framing.redraw(shot));
}
