//! One training clip: the crops that a tracker, with its usual errors, would take of a scene, and their labels.

use anyhow::Result;
use tch::Tensor;

use super::synth::{self, Dice, Props, Shot};
use crate::{
    frame::Pixel,
    geometry::{CropWindow, Rect, Vec2},
    model::{BOX_MAP_CHANNELS, Config, CropConfig, NO_FRAME, Switch, box_map, placement},
};

/// Views for the memory: the lock's, later ones of the target, and last one of something else.
pub const VIEWS: usize = 5;
const LATER_VIEWS: usize = VIEWS - 2;
/// Each later view needs a frame to serve.
pub const LEAST_FRAMES: usize = LATER_VIEWS;
pub const TAPS: usize = 2;

/// A clip as the two flat rows that travel to the device. [`Batch`] gives their layout.
#[derive(Default)]
pub struct Clip {
    pub pixels: Vec<Pixel>,
    pub labels: Vec<f32>,
}

impl Clip {
    /// Replaces the contents. `first_frame` is the index in its batch of the clip's first frame.
    pub fn shoot(&mut self, props: &mut Props, config: &Config, frames: usize, first_frame: usize) -> Result<()> {
        let mut scene = synth::scene(props, frames + 1)?;
        let dice = &mut props.dice;
        self.pixels.clear();
        self.labels.clear();

        // A tap comes with no box to take a manner of framing from.
        let tapped = [scene.lock.clone(), scene.shots[0].clone()];
        synth::reframe(dice, &mut scene);
        let lock = jitter(dice, &scene.lock.truth, 0.035);
        self.add_view(dice, &scene.lock, &lock, &config.template);
        self.add_view(dice, &scene.lock, &lock, &config.view);
        // A tracker's error persists, and spoils its views and its search windows alike. Drawn apart, the two would
        // teach the network to trust them, and its own errors would then grow from frame to frame.
        let sloppiness = dice.uniform(0.06, 0.32);
        let drift = jitter(dice, &Rect::from_centre(Vec2::ZERO, Vec2::ONE), sloppiness);
        for view in 0..LATER_VIEWS {
            // Taken just before the first frame that uses it, or when the target was last seen.
            let earlier = &scene.shots[..=(view * frames).div_ceil(LATER_VIEWS)];
            let shot = earlier.iter().rfind(|shot| shot.visible).unwrap_or(&earlier[0]);
            let size = shot.truth.size();
            let rect = jitter(
                dice,
                &Rect::from_centre(shot.truth.centre() + drift.centre() * size, drift.size() * size),
                0.05,
            );
            self.add_view(dice, shot, &rect, &config.view);
        }
        let shot = &scene.shots[dice.index(frames)];
        let rival = rival(dice, shot);
        self.add_view(dice, shot, &rival, &config.view);

        for shot in &tapped {
            self.add_tap(dice, shot, &config.view);
        }
        self.add_frames(dice, &scene.shots[1..], config, first_frame, drift.side());
        Ok(())
    }

    fn add_crop(&mut self, dice: &mut Dice, shot: &Shot, window: &CropWindow, crop: &CropConfig) {
        let start = self.pixels.len();
        self.pixels.resize(start + crop.pixels(), Pixel::default());
        shot.render(window, crop.px as usize, dice, &mut self.pixels[start..]);
    }

    fn add_view(&mut self, dice: &mut Dice, shot: &Shot, rect: &Rect, crop: &CropConfig) {
        self.add_crop(dice, shot, &CropWindow::around(rect, crop.context), crop);
        self.labels.extend(box_map(crop, rect.size()));
    }

    fn add_box(&mut self, rect: &Rect) {
        self.labels.extend([rect.centre().x, rect.centre().y, rect.w, rect.h]);
    }

    fn add_tap(&mut self, dice: &mut Dice, shot: &Shot, crop: &CropConfig) {
        let (least, most) = dice.either(0.35, (0.12, 12.0), (0.55, 2.4));
        let side = crop.context * shot.truth.side() * dice.log_uniform(least, most);
        let spread = dice.either(0.4, 0.13, 0.04);
        let window = CropWindow { centre: shot.truth.centre() + dice.normal2(spread) * shot.truth.size(), side };
        self.add_crop(dice, shot, &window, crop);
        self.add_box(&window.to_crop(&shot.truth));
    }

    fn add_frames(&mut self, dice: &mut Dice, shots: &[Shot], config: &Config, first_frame: usize, scale: f32) {
        let misalignment = dice.log_uniform(0.06, 0.8);
        let (stale_view, history_from) = (dice.chance(0.2), dice.either(0.25, 1, 0) * dice.index(shots.len()));
        // A clip shorter than the window fills it by repeating frames, as if the scene were slow.
        let repeats = 1 + dice.index((config.window as usize - 1).div_ceil(shots.len() - 1));
        let mut earlier: Vec<CropWindow> = Vec::new();
        for (index, shot) in shots.iter().enumerate() {
            let window = search_window(dice, &shot.truth, config.search.context * scale);
            self.add_crop(dice, shot, &window, &config.search);
            let truth = window.to_crop(&shot.truth);
            self.add_box(&truth);
            self.labels.push(f32::from(shot.visible && Rect::new(0.0, 0.0, 1.0, 1.0).contains(truth.centre())));

            // The window rides along with the target's predicted course, which is never exact.
            let moved = shot.truth.centre() - shots[index.saturating_sub(1)].truth.centre();
            let error = dice.normal2(misalignment) * shot.truth.side();
            earlier.iter_mut().for_each(|window| window.centre += moved + error);
            let has_history = dice.chance(0.8);
            for age in (1..config.window as usize).rev() {
                let source =
                    index.checked_sub(age.div_ceil(repeats)).filter(|&source| has_history && source >= history_from);
                self.labels.extend(
                    source.map_or(NO_FRAME, |source| placement(first_frame + source, &earlier[source], &window)),
                );
            }
            earlier.push(window);
            self.add_memory(dice, if stale_view { 1 } else { 1 + index * LATER_VIEWS / shots.len() });
        }
    }

    /// Which views are blended into the second template, which are retrieved, and which branches run.
    /// Sometimes the memory is wrong.
    fn add_memory(&mut self, dice: &mut Dice, newest: usize) {
        let retrieval = dice.chance(0.9);
        let drifted = dice.chance(0.15);
        let latest = if !retrieval || dice.chance(0.15) {
            0
        } else if drifted {
            VIEWS - 1
        } else {
            newest
        };
        let retrieved: [_; VIEWS] =
            std::array::from_fn(|view| f32::from(view == 0 || (view <= newest || view == latest) && dice.chance(0.6)));
        let blurring = if latest == 0 { 0.0 } else { dice.uniform(0.0, 1.0) };
        let blended: [_; VIEWS] = std::array::from_fn(|view| match view {
            _ if view == latest => 1.0,
            _ if view <= newest => blurring * dice.uniform(0.0, 1.2),
            _ => 0.0,
        });
        for weights in [blended, retrieved] {
            self.labels.extend(weights.map(|weight| weight / weights.iter().sum::<f32>()));
        }
        self.labels.extend([f32::from(retrieval), f32::from(dice.chance(0.9))]);
    }
}

fn jitter(dice: &mut Dice, rect: &Rect, amount: f32) -> Rect {
    let scale = dice.normal2(amount).exp() * dice.normal(amount).exp();
    Rect::from_centre(rect.centre() + dice.normal2(amount * 0.6) * rect.size(), rect.size() * scale)
}

/// What a tracker might drift onto: a neighbour, or the ground nearby.
fn rival(dice: &mut Dice, shot: &Shot) -> Rect {
    let truth = shot.truth;
    let plausible = |rect: &Rect| {
        let near = rect.centre().distance(truth.centre()) < 4.0 * truth.side();
        f32::from(near && rect.iou(&truth) < 0.1 && (rect.side() / truth.side()).ln().abs() < 0.7)
    };
    let neighbour = dice.weighted(&shot.rivals, plausible).filter(|_| dice.chance(0.75)).copied();
    let ground =
        Rect::from_centre(truth.centre() + dice.direction() * truth.size() * dice.uniform(1.1, 2.0), truth.size());
    jitter(dice, &neighbour.unwrap_or(ground), 0.06)
}

/// Mostly near the target; often anywhere that still shows it; sometimes past it, as when searching the frame.
fn search_window(dice: &mut Dice, truth: &Rect, context: f32) -> CropWindow {
    let spread = dice.either(0.15, 0.3, 0.13);
    let side = context * truth.side() * dice.normal(spread).exp();
    let offset: Vec2 = match dice.uniform(0.0, 1.0) {
        ..0.4 => dice.normal2(0.09),
        ..0.93 => dice.uniform2(-0.43, 0.43),
        _ => dice.direction() * dice.uniform(0.85, 1.5),
    };
    CropWindow { centre: truth.centre() + offset * side, side }
}

/// Clips on the device. Boxes are centre and size, in crop coordinates.
pub struct Batch {
    /// `[clips, px, px, 4]` and `[clips, grid, grid, 2]`.
    pub templates: Tensor,
    pub template_maps: Tensor,
    /// `[clips * (VIEWS + TAPS), px, px, 4]`, `[clips * VIEWS, grid, grid, 2]` and `[clips * TAPS, 4]`.
    pub views_and_taps: Tensor,
    pub view_maps: Tensor,
    pub tap_boxes: Tensor,
    /// `[frames, px, px, 4]`, `[frames, 4]`, `[frames]` and `[frames * (window - 1), 4]`.
    pub searches: Tensor,
    pub boxes: Tensor,
    pub present: Tensor,
    pub placements: Tensor,
    /// Weights over the views, `[clips, frames, VIEWS]`.
    pub blended_views: Tensor,
    pub retrieved_views: Tensor,
    pub retrieval: Switch,
    pub temporal: Switch,
}

impl Batch {
    /// Each row of `pixels` and `labels` is a [`Clip`].
    pub fn new(config: &Config, pixels: &Tensor, labels: &Tensor) -> Self {
        let (views, taps, earlier) = (VIEWS as i64, TAPS as i64, config.window - 1);
        let other_bytes = 4 * (config.template.pixels() + (VIEWS + TAPS) * config.view.pixels());
        let frames = (pixels.size()[1] - other_bytes as i64) / (4 * config.search.pixels() as i64);
        let [templates, views_and_taps, searches] = split(
            pixels,
            [(1, &config.template), (views + taps, &config.view), (frames, &config.search)]
                .map(|(count, crop)| (count, vec![crop.px, crop.px, 4])),
        );
        let map = |crop: &CropConfig| vec![crop.grid(), crop.grid(), BOX_MAP_CHANNELS];
        let frame_width = 5 + 4 * earlier + 2 * views + 2;
        let [template_maps, view_maps, tap_boxes, per_frame] = split(
            labels,
            [(1, map(&config.template)), (views, map(&config.view)), (taps, vec![4]), (frames, vec![frame_width])],
        );
        let [boxes, present, placements, blended_views, retrieved_views, retrieval, temporal] = split(
            &per_frame,
            [
                (1, vec![4]),
                (1, vec![]),
                (earlier, vec![4]),
                (1, vec![views]),
                (1, vec![views]),
                (1, vec![1; 3]),
                (1, vec![1; 3]),
            ],
        );
        Self {
            templates,
            template_maps,
            views_and_taps,
            view_maps,
            tap_boxes,
            searches,
            boxes,
            present,
            placements,
            blended_views: blended_views.view([-1, frames, views]),
            retrieved_views: retrieved_views.view([-1, frames, views]),
            retrieval: Switch::PerFrame(retrieval),
            temporal: Switch::PerFrame(temporal),
        }
    }
}

/// Cuts each row into runs of `count` items of some shape, and gives each run as `[rows * count, shape...]`.
fn split<const N: usize>(rows: &Tensor, runs: [(i64, Vec<i64>); N]) -> [Tensor; N] {
    let parts = rows.split_with_sizes(runs.each_ref().map(|(count, shape)| count * shape.iter().product::<i64>()), 1);
    std::array::from_fn(|run| parts[run].contiguous().view([&[-1], &runs[run].1[..]].concat().as_slice()))
}
