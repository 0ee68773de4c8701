//! What makes a scene hard: look-alikes, shadows, occluders, cuts, frame edges and a poor camera.

use anyhow::Result;
use glam::Mat2;

use super::{
    dice::Dice,
    layer::{Layer, Style},
    props::Props,
    shot::Shot,
    sprite::{Posture, Sprite},
    staging::Scene,
    tone::Tone,
};
use crate::geometry::{Affine2, Rect, Vec2, vec2};

/// With less than this share of its box in sight, the target counts as absent.
const VISIBLE_SHARE: f32 = 0.28;
const OUTWARDS: [Vec2; 4] = [Vec2::X, Vec2::NEG_X, Vec2::Y, Vec2::NEG_Y];

pub fn add_all<'a>(props: &mut Props<'a>, scene: &mut Scene<'a>) -> Result<()> {
    let mut in_front = vec![Vec::new(); scene.shots.len()];
    let sun = (scene.pasted && props.dice.chance(0.25)).then(|| props.dice.direction() * props.dice.uniform(0.3, 1.2));
    if scene.pasted && props.dice.chance(0.1) {
        let from = 1 + props.dice.index(scene.shots.len() - 1);
        for shot in &mut scene.shots[from..] {
            shot.layers.pop();
            shot.visible = false;
        }
    }
    if let Some(sun) = sun {
        for shot in scene.shots.iter_mut().chain([&mut scene.lock]).filter(|shot| shot.layers.len() > 1) {
            shot.layers.insert(1, shadow(&shot.layers[1], &shot.truth, sun));
        }
    }

    let companions =
        if scene.pasted { 1 + props.dice.index(4) } else { props.dice.either(0.5, 0, 1) * (1 + props.dice.index(2)) };
    for _ in 0..companions {
        let Some(sprite) = look_alike(props, scene)? else { continue };
        let behind = scene.pasted && props.dice.chance(0.6);
        let path = accompany(&mut props.dice, &scene.shots, &sprite, behind);
        for ((shot, in_front), (layer, rect)) in scene.shots.iter_mut().zip(&mut in_front).zip(path) {
            shot.rivals.push(rect);
            let shadow = sun.map(|sun| shadow(&layer, &rect, sun));
            if behind {
                shot.layers.insert(1, layer)
            } else {
                in_front.push(layer)
            }
            shot.layers.splice(1..1, shadow);
        }
    }
    if props.dice.chance(0.3) {
        add_occluder(props, &scene.shots, &mut in_front)?;
    }
    if props.dice.chance(0.05) {
        add_branches(props, &scene.shots, &mut in_front)?;
    }
    if props.dice.chance(0.1) {
        add_frame_edge(&mut props.dice, &mut scene.shots);
    }
    for (index, (shot, in_front)) in scene.shots.iter_mut().zip(in_front).enumerate() {
        // Memory is first written from the first shot, so nothing may hide the target there.
        let hidden = share_in_sight(shot, &in_front) < VISIBLE_SHARE;
        if index > 0 || !hidden {
            shot.visible &= !hidden;
            shot.layers.extend(in_front);
        }
        if !hidden {
            shot.trim_truth();
        }
    }
    if props.dice.chance(0.06) {
        cut_away(props, &mut scene.shots)?;
    }
    if props.dice.chance(0.06) {
        cut_off(&mut props.dice, &mut scene.lock);
    }
    choose_camera(&mut props.dice, scene);
    Ok(())
}

/// The target's twin in other colours, a relative in the same ones, or anything at all.
fn look_alike<'a>(props: &mut Props<'a>, scene: &Scene<'a>) -> Result<Option<Sprite>> {
    if let Some(subject) = scene.subject {
        if !subject.object().polygons.is_empty() && props.dice.chance(0.22) {
            let strength = props.dice.uniform(0.8, 2.5);
            return props.cut_out(subject, strength, None).map(Some);
        }
        if props.dice.chance(0.8)
            && let Some(relative) = props.relative(subject)
        {
            let colour =
                if props.dice.chance(0.4) { Some(props.cut_out(subject, 0.0, None)?.mean_colour) } else { None };
            return props.cut_out(relative, 0.4, colour).map(Some);
        }
    }
    props.any_outlined().map(|other| props.cut_out(other, 0.5, None)).transpose()
}

/// A path beside the target's: keeping pace with it, as in a group, or passing by.
fn accompany(dice: &mut Dice, shots: &[Shot], sprite: &Sprite, may_touch: bool) -> Vec<(Layer, Rect)> {
    let mut posture = Posture::random(dice);
    let (scale, nearest_at) = (dice.normal(0.2).exp(), dice.index(shots.len()) as f32);
    let reach = dice.either(0.3, 1.0, 2.4);
    let nearest = dice.direction() * dice.uniform(if may_touch { 0.3 } else { 0.45 }, reach);
    let drift = dice.direction() * dice.log_uniform(0.02, 0.7);
    let place = |(index, shot): (usize, &Shot)| {
        posture = posture.changed(dice, 0.2);
        let offset = nearest + drift * (index as f32 - nearest_at) + dice.normal2(0.04);
        let unit = (shot.truth.size() + shot.truth.side()) / 2.0;
        sprite.place(shot.truth.centre() + offset * unit, shot.truth.side() * scale, &posture)
    };
    shots.iter().enumerate().map(place).collect()
}

/// Lays a copy of `layer` on the ground, from the foot of `rect` towards `sun`.
fn shadow(layer: &Layer, rect: &Rect, sun: Vec2) -> Layer {
    let foot = vec2(rect.centre().x, rect.y + 0.9 * rect.h);
    let flatten = Mat2::from_cols(Vec2::X, vec2(sun.x, sun.y.abs().max(0.2).copysign(sun.y)));
    Layer::rigid(
        layer.picture.clone(),
        Affine2::from_mat2_translation(flatten, foot - flatten * foot) * layer.pose,
        Style::Shadow,
    )
}

fn add_occluder(props: &mut Props, shots: &[Shot], in_front: &mut [Vec<Layer>]) -> Result<()> {
    let truth = shots[1 + props.dice.index(shots.len() - 1)].truth;
    let other = props.backdrop(&truth, 0.5)?.filter(|_| props.dice.chance(0.4));
    let sprite = props.obstacle(other.as_ref().unwrap_or(&shots[0].layers[0]));
    let dice = &mut props.dice;
    let (side, crossing_at) = (truth.side() * dice.log_uniform(0.6, 2.4), dice.uniform(1.0, shots.len() as f32));
    let (miss, drift) = (dice.normal2(0.3), dice.direction() * dice.log_uniform(0.15, 0.8));
    let posture = Posture { angle: dice.normal(0.4), ..Posture::default() };
    for (index, (shot, in_front)) in shots.iter().zip(in_front).enumerate() {
        let centre = shot.truth.centre() + (miss + drift * (index as f32 - crossing_at)) * truth.side();
        in_front.push(sprite.place(centre, side, &posture).0);
    }
    Ok(())
}

/// The target is seen through a thicket, which it moves behind.
fn add_branches(props: &mut Props, shots: &[Shot], in_front: &mut [Vec<Layer>]) -> Result<()> {
    let scenery = props.backdrop(&shots[0].truth, 0.7)?.unwrap_or_else(|| shots[0].layers[0].clone());
    let sprite = props.thicket(&scenery);
    let (side, drift) = (props.dice.uniform(2.0, 4.0), props.dice.direction() * props.dice.uniform(0.05, 0.3));
    for (index, (shot, in_front)) in shots.iter().zip(in_front).enumerate() {
        let centre = shot.truth.centre() + drift * (index as f32 - 2.0) * shot.truth.side();
        in_front.push(sprite.place(centre, side * shot.truth.side(), &Posture::default()).0);
    }
    Ok(())
}

/// The target drifts towards an edge of the picture, and perhaps over it.
fn add_frame_edge(dice: &mut Dice, shots: &mut [Shot]) {
    let outwards = OUTWARDS[dice.index(4)];
    let (gap, speed) = (dice.uniform(0.4, 1.6), dice.uniform(0.0, 0.3));
    for (index, shot) in shots.iter_mut().enumerate() {
        end_picture(shot, outwards, gap - speed * index as f32);
    }
}

/// The target was chosen while an edge of the picture hid part of it.
fn cut_off(dice: &mut Dice, lock: &mut Shot) {
    end_picture(lock, OUTWARDS[dice.index(4)], dice.uniform(-0.05, 0.4));
    lock.trim_truth();
}

/// Puts an edge of the picture `gap` boxes `outwards` of the target's centre.
fn end_picture(shot: &mut Shot, outwards: Vec2, gap: f32) {
    const FAR: f32 = 20.0;
    let size = shot.truth.size();
    let picture = Rect::from_centre(shot.truth.centre() + outwards * size * (gap - FAR), size * 2.0 * FAR);
    shot.bounds = Some(shot.bounds.and_then(|bounds| bounds.intersection(&picture)).unwrap_or(picture));
}

fn share_in_sight(shot: &Shot, in_front: &[Layer]) -> f32 {
    let points =
        (0..25).map(|i| shot.truth.min() + shot.truth.size() * (vec2((i % 5) as f32, (i / 5) as f32) * 0.18 + 0.14));
    let seen = |point: &Vec2| {
        shot.bounds.is_none_or(|bounds| bounds.contains(*point)) && !in_front.iter().any(|layer| layer.hides(*point))
    };
    points.filter(seen).count() as f32 / 25.0
}

/// From some shot on, the film shows another place altogether.
fn cut_away(props: &mut Props, shots: &mut [Shot]) -> Result<()> {
    let from = 1 + props.dice.index(shots.len() - 1);
    for shot in &mut shots[from..] {
        if let Some(elsewhere) = props.backdrop(&shot.truth, 0.5)? {
            *shot = Shot { visible: false, ..Shot::new(vec![elsewhere], shot.truth) };
        }
    }
    Ok(())
}

fn choose_camera(dice: &mut Dice, scene: &mut Scene) {
    let (tone, noise) = (Tone::camera(dice), dice.log_uniform(0.5, 8.0));
    let target_px = if dice.chance(0.5) { dice.log_uniform(8.0, 48.0) } else { dice.log_uniform(52.0, 200.0) };
    let shaky = dice.chance(0.2);
    for shot in &mut scene.shots {
        let smear = if shaky && dice.chance(0.5) { dice.direction() * dice.uniform(0.04, 0.25) } else { Vec2::ZERO };
        (shot.tone, shot.noise, shot.target_px, shot.smear) =
            (Tone::random(dice, 0.15).then(tone), noise, target_px, smear);
    }
    // The target may have come much nearer, or gone much farther, since the lock.
    let lock = &mut scene.lock;
    let (change, range) = (dice.uniform(0.0, 0.7), dice.either(0.4, 0.9, 0.2));
    (lock.tone, lock.noise) = (Tone::random(dice, change).then(tone), noise);
    lock.target_px = (target_px * dice.normal(range).exp()).max(7.0);
}
