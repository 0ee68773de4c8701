//! The three ways to get a target on film: real video, a still moved in place, and a cut-out moved over a backdrop.

use anyhow::Result;
use glam::Vec3;

use super::{
    dice::Dice,
    layer::{Layer, Style},
    props::{Props, Subject, plain_object},
    shot::Shot,
    sprite::{Posture, Sprite},
};
use crate::{
    geometry::{Affine2, Rect, Vec2, vec2},
    train::library::{Track, Video, VideoSet},
};

/// Scene coordinates are fixed to the ground.
pub struct Scene<'a> {
    /// Where the target was chosen, any time before.
    pub lock: Shot,
    /// Consecutive shots. The target is visible in the first.
    pub shots: Vec<Shot>,
    /// The still that the target came from, if it did.
    pub subject: Option<Subject<'a>>,
    /// Whether the shots show the target as a cut-out, in their last layer.
    pub pasted: bool,
}

const UNIT: Rect = Rect::new(-0.5, -0.5, 1.0, 1.0);

/// Frames where the target has no box are passed over: in many sets that means unlabelled, not absent.
pub fn from_video<'a>(props: &mut Props, set: &VideoSet, count: usize) -> Result<Scene<'a>> {
    let dice = &mut props.dice;
    let (video, track, start) = any_sighting(dice, set);
    // Of two draws the farther, since the lock is seldom recent.
    let [a, b] = [(); 2].map(|_| dice.index(track.usable.len()));
    let lock = if a.abs_diff(start) > b.abs_diff(start) { a } else { b };
    let stretch = vec2(dice.either(0.5, -1.0, 1.0), dice.normal(0.12).exp());
    let turned = vec2(dice.either(0.5, -1.0, 1.0), dice.normal(0.15).exp());
    let lock_stretch = stretch * dice.either(0.3, turned, Vec2::ONE);
    // The clip bounces between the track's ends.
    let (stride, lap) = (1 + dice.index(set.recipe.max_stride.get()), 2 * (track.usable.len() - 1));
    let from = dice.either(0.3, lap - start, start);
    let sightings = (0..count).map(|shot| (from + shot * stride) % lap).map(|at| at.min(lap - at));

    let lock_shot = film(props, video, track.usable[lock], lock_stretch)?;
    let mut shots = sightings.map(|at| film(props, video, track.usable[at], stretch)).collect::<Result<Vec<_>>>()?;
    surround(props, &mut shots, 0.3, |props| {
        let (video, track, at) = any_sighting(&mut props.dice, set);
        let (frame, rect) = track.usable[at];
        let object = plain_object(rect, Vec::new());
        Ok(Sprite::in_place(props.library.picture(&video.frames[frame])?, &object))
    })?;
    Ok(Scene { lock: lock_shot, shots, subject: None, pasted: false })
}

fn any_sighting<'a>(dice: &mut Dice, set: &'a VideoSet) -> (&'a Video, &'a Track, usize) {
    let video = &set.videos[dice.index(set.videos.len())];
    let track = &video.tracks[dice.index(video.tracks.len())];
    (video, track, dice.index(track.usable.len()))
}

/// Lays other pictures around the shots' own. A big target in a small picture would otherwise be found from the
/// padding around it.
fn surround(
    props: &mut Props,
    shots: &mut [Shot],
    aerial: f32,
    mut neighbour: impl FnMut(&mut Props) -> Result<Sprite>,
) -> Result<()> {
    let (truth, picture) = (shots[0].truth, shots[0].layers[0].bounds());
    let is_small = picture.side() < 3.0 * truth.side();
    if props.dice.chance(if is_small { 0.08 } else { 0.7 }) {
        return Ok(());
    }
    let Some(backdrop) = props.backdrop(&truth, aerial)? else { return Ok(()) };
    let (mut layers, mut rivals) = (vec![backdrop], Vec::new());
    for outwards in [Vec2::Y, Vec2::NEG_Y, Vec2::X, Vec2::NEG_X] {
        if is_small && props.dice.chance(0.6) {
            let reach = picture.size() / 2.0 + truth.size() * props.dice.uniform(0.4, 0.9);
            let centre = picture.centre() + outwards * reach + props.dice.normal2(0.2) * truth.side();
            let (layer, rect) = neighbour(props)?.place(centre, truth.side(), &Posture::default());
            layers.push(layer);
            rivals.push(rect);
        }
    }
    for shot in shots {
        shot.layers.splice(0..0, layers.iter().cloned());
        shot.rivals.extend(&rivals);
        shot.bounds = None;
    }
    Ok(())
}

fn film(props: &Props, video: &Video, (frame, truth): (usize, Rect), stretch: Vec2) -> Result<Shot> {
    let layer = Layer::rigid(props.library.picture(&video.frames[frame])?, Affine2::from_scale(stretch), Style::Plain);
    let stretched = |rect: Rect| Rect::enclosing([rect.min() * stretch, rect.max() * stretch]);
    let rivals = video.tracks.iter().filter_map(|track| track.box_in(frame)).map(stretched).collect();
    Ok(Shot { bounds: Some(layer.bounds()), rivals, ..Shot::new(vec![layer], stretched(truth)) })
}

/// The object keeps its own surroundings, real neighbours included.
pub fn in_place<'a>(props: &mut Props<'a>, subject: Subject<'a>, count: usize) -> Result<Scene<'a>> {
    let sprite = props.in_place(subject)?;
    // A box alone cannot say how the object's extent changes as it turns.
    let freedom = if subject.object().polygons.is_empty() { 0.6 } else { 1.0 };
    let shoot = |posture: &Posture| {
        let (layer, truth) = sprite.place(Vec2::ZERO, 1.0, posture);
        let neighbours = subject.set.stills[subject.id.0].objects.iter();
        let rivals = neighbours
            .map(|other| Rect::enclosing(other.rect.corners().map(|corner| layer.pose.transform_point2(corner))))
            .collect();
        Shot { rivals, bounds: Some(layer.bounds()), ..Shot::new(vec![layer], truth) }
    };
    let mut posture = Posture::random(&mut props.dice);
    let lock = if props.dice.chance(0.55) {
        pasted_lock(props, subject, &posture, None)?
    } else {
        let mirrored = posture.mirrored != props.dice.chance(0.3);
        shoot(&Posture { mirrored, ..posture.changed(&mut props.dice, freedom) })
    };
    let liveliness = props.dice.uniform(0.05, 0.3) * freedom;
    let next = |_| {
        posture = posture.changed(&mut props.dice, liveliness);
        shoot(&posture)
    };
    let mut shots: Vec<_> = (0..count).map(next).collect();
    surround(props, &mut shots, if subject.set.recipe.aerial { 0.9 } else { 0.2 }, |props| {
        let other = Subject::any(subject.set, &mut props.dice);
        props.in_place(other)
    })?;
    Ok(Scene { lock, shots, subject: Some(subject), pasted: false })
}

/// The object moves over ground that it does not belong to.
pub fn pasted<'a>(props: &mut Props<'a>, subject: Subject<'a>, count: usize) -> Result<Scene<'a>> {
    let backdrop = backdrop_for(props, subject)?;
    let camouflage = props.dice.chance(0.1).then(|| backdrop.colour_at(Vec2::ZERO));
    let sprite = props.cut_out(subject, 0.4, camouflage)?;
    let mut posture = Posture::random(&mut props.dice);
    if props.dice.chance(0.12) {
        posture.angle = props.dice.angle();
    }
    let lock = if !subject.set.recipe.aerial && camouflage.is_none() && props.dice.chance(0.25) {
        let (layer, truth) = props.in_place(subject)?.place(Vec2::ZERO, 1.0, &posture.changed(&mut props.dice, 1.0));
        Shot { bounds: Some(layer.bounds()), ..Shot::new(vec![layer], truth) }
    } else {
        let mut lock = pasted_lock(props, subject, &posture, camouflage)?;
        // The ground in the lock's box then stays behind, and matches better than the object that left it.
        if camouflage.is_some() || props.dice.chance(0.45) {
            lock.layers[0] = backdrop.clone();
        }
        lock
    };

    let dice = &mut props.dice;
    let (liveliness, spin, growth) = (dice.uniform(0.05, 0.45), dice.normal(0.03), dice.normal(0.03));
    let speed = dice.log_uniform(0.03, 1.0);
    let (mut centre, mut velocity) = (Vec2::ZERO, dice.direction() * speed);
    let next = |index: usize| {
        posture = Posture { angle: posture.angle + spin, ..posture }.changed(dice, liveliness);
        velocity += dice.normal2(0.25 * speed);
        centre += velocity;
        over(&backdrop, &sprite, centre, (growth * index as f32).exp(), &posture)
    };
    Ok(Scene { lock, shots: (0..count).map(next).collect(), subject: Some(subject), pasted: true })
}

/// The lock as it may have been long ago: elsewhere, in other light and another pose.
fn pasted_lock<'a>(
    props: &mut Props<'a>,
    subject: Subject<'a>,
    later: &Posture,
    camouflage: Option<Vec3>,
) -> Result<Shot> {
    let strength = props.dice.uniform(0.1, 0.9);
    let mut sprite = props.cut_out(subject, strength, camouflage)?;
    // A still has no other side to show, so a relative in the same colours plays that part.
    if subject.set.recipe.categories
        && props.dice.chance(0.2)
        && let Some(relative) = props.relative(subject)
    {
        sprite = props.cut_out(relative, 0.2, Some(sprite.mean_colour))?;
    }
    let dice = &mut props.dice;
    let amount = dice.uniform(0.2, 1.6);
    let mut posture = Posture { mirrored: later.mirrored != dice.chance(0.35), ..later.changed(dice, amount) };
    if dice.chance(if subject.set.recipe.aerial { 0.35 } else { 0.14 }) {
        let turns = (dice.angle(), dice.normal(0.9));
        posture.angle += dice.either(0.4, turns.0, turns.1);
    }
    Ok(over(&backdrop_for(props, subject)?, &sprite, Vec2::ZERO, 1.0, &posture))
}

fn backdrop_for(props: &mut Props, subject: Subject) -> Result<Layer> {
    let aerial = if subject.set.recipe.aerial { 0.9 } else { 0.45 };
    Ok(props.backdrop(&UNIT, aerial)?.expect("the subject's own set has stills"))
}

fn over(backdrop: &Layer, sprite: &Sprite, centre: Vec2, side: f32, posture: &Posture) -> Shot {
    let (layer, truth) = sprite.place(centre, side, posture);
    Shot::new(vec![backdrop.clone(), layer], truth)
}
