//! Draws backdrops, cut-outs and look-alikes from the library's stills.

use anyhow::Result;
use glam::Vec3;

use super::{
    dice::Dice,
    layer::{Layer, Style},
    sprite::Sprite,
    tone::Tone,
};
use crate::{
    dataset::Object,
    geometry::{Affine2, Rect, Vec2, vec2},
    train::library::{Library, ObjectId, StillSet},
};

/// An object of one of the library's stills.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub set: &'a StillSet,
    pub id: ObjectId,
}

pub fn plain_object(rect: Rect, polygons: Vec<Vec<Vec2>>) -> Object {
    Object { rect, category: String::new(), polygons, partial: false }
}

impl<'a> Subject<'a> {
    /// Of two objects in any still, the larger, whose box is the more exact.
    pub fn any(set: &'a StillSet, dice: &mut Dice) -> Self {
        let still = dice.index(set.stills.len());
        let objects = &set.stills[still].objects;
        let [a, b] = [(); 2].map(|_| dice.index(objects.len()));
        Self { set, id: (still, if objects[a].rect.area() > objects[b].rect.area() { a } else { b }) }
    }

    pub fn object(&self) -> &'a Object {
        &self.set.stills[self.id.0].objects[self.id.1]
    }
}

/// What every part of a scene is made with.
pub struct Props<'a> {
    pub library: &'a Library,
    pub dice: Dice,
}

impl<'a> Props<'a> {
    pub fn in_place(&self, subject: Subject) -> Result<Sprite> {
        Ok(Sprite::in_place(self.library.picture(&subject.set.stills[subject.id.0].image)?, subject.object()))
    }

    /// A cut-out, retoned by `strength` and pulled towards a colour if one is given.
    pub fn cut_out(&mut self, subject: Subject, strength: f32, towards: Option<Vec3>) -> Result<Sprite> {
        let picture = self.library.picture(&subject.set.stills[subject.id.0].image)?;
        let (tone, pull) = (Tone::random(&mut self.dice, strength), self.dice.uniform(0.5, 1.0));
        let retone = |mean| Tone::shift(towards.map_or(Vec3::ZERO, |colour| (colour - mean) * pull)).then(tone);
        Ok(Sprite::cut_out(&picture, subject.object(), retone))
    }

    /// Any object that has an outline.
    pub fn any_outlined(&mut self) -> Option<Subject<'a>> {
        let set = self
            .dice
            .weighted(&self.library.stills, |set| if set.outlined.is_empty() { 0.0 } else { set.recipe.weight })?;
        Some(Subject { set, id: *self.dice.pick(&set.outlined)? })
    }

    /// Another object of the same category: of a few drawn, the nearest in shape.
    pub fn relative(&mut self, subject: Subject<'a>) -> Option<Subject<'a>> {
        let kin = subject.set.outlined_by_category.get(&subject.object().category)?;
        let aspect = |subject: &Subject| (subject.object().rect.w / subject.object().rect.h).ln();
        let drawn = (0..3).filter_map(|_| self.dice.pick(kin)).map(|&id| Subject { id, ..subject });
        drawn.min_by(|a, b| (aspect(a) - aspect(&subject)).abs().total_cmp(&(aspect(b) - aspect(&subject)).abs()))
    }

    /// A still to fill the scene around `near`; from an aerial set with about the probability `aerial`.
    pub fn backdrop(&mut self, near: &Rect, aerial: f32) -> Result<Option<Layer>> {
        let wanted = self.dice.chance(aerial);
        let weight = |set: &StillSet| set.recipe.weight * if set.recipe.aerial == wanted { 1.0 } else { 0.01 };
        let Some(still) = self.dice.weighted(&self.library.stills, weight).and_then(|set| self.dice.pick(&set.stills))
        else {
            return Ok(None);
        };
        let picture = self.library.picture(&still.image)?;
        // Great magnification stands in for sky and water.
        let (least, most) = self.dice.either(0.07, (2.0, 10.0), (20.0, 80.0));
        let px_per_side = self.dice.log_uniform(least, most).min(picture.size().min_element() / 3.0);
        let scale = vec2(self.dice.either(0.5, -1.0, 1.0), 1.0) * near.side() / px_per_side;
        let focus = picture.size() * self.dice.uniform2(0.15, 0.85);
        let pose =
            Affine2::from_translation(near.centre()) * Affine2::from_scale(scale) * Affine2::from_translation(-focus);
        Ok(Some(Layer::rigid(picture, pose, Style::Backdrop)))
    }

    /// A ragged or pole-like piece of `scenery`, to hide things behind.
    pub fn obstacle(&mut self, scenery: &Layer) -> Sprite {
        let room = scenery.picture.size();
        let radii =
            (self.dice.either(0.35, vec2(7.0, 70.0), Vec2::splat(32.0)) * self.dice.uniform2(0.6, 1.4)).min(room / 2.0);
        let centre = radii + (room - 2.0 * radii) * self.dice.uniform2(0.0, 1.0);
        let corner = |index: usize| {
            centre
                + radii * Vec2::from_angle(index as f32 * std::f32::consts::TAU / 20.0) * self.dice.uniform(0.65, 1.0)
        };
        let polygon: Vec<_> = (0..20).map(corner).collect();
        let rect = Rect::enclosing(polygon.iter().copied());
        Sprite::cut_out(&scenery.picture, &plain_object(rect, vec![polygon]), |_| Tone::NEUTRAL)
    }

    /// Thin slivers of `scenery` that criss-cross a square.
    pub fn thicket(&mut self, scenery: &Layer) -> Sprite {
        let room = scenery.picture.size();
        let side = room.min_element().min(72.0);
        let corner = (room - side) * self.dice.uniform2(0.0, 1.0);
        let count = 8 + self.dice.index(20);
        let sliver = |_| {
            let [from, to] = [(); 2].map(|_| corner + self.dice.uniform2(0.0, side));
            vec![from, to, to + (to - from).perp().normalize_or_zero() * self.dice.uniform(1.5, 4.0)]
        };
        let slivers: Vec<_> = (0..count).map(sliver).collect();
        let rect = Rect::enclosing(slivers.iter().flatten().copied());
        Sprite::cut_out(&scenery.picture, &plain_object(rect, slivers), |_| Tone::NEUTRAL)
    }
}
