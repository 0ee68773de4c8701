//! Runs the network where the target is expected, and teaches the discriminator from what it saw there.

use std::time::Duration;

use anyhow::Result;

use super::{
    Heatmap, MIN_SIDE_PX,
    discriminator::{Appearance, Discriminator, LOCK_LESSONS, Lesson},
    sighting::{self, Expectation, Sighting},
};
use crate::{
    frame::Frame,
    geometry::{CropWindow, Rect, Vec2, vec2},
    model::{Reach, Stream},
};

/// Successive crops have these scales. At a fixed scale the box can settle on a part of the target, and stay there.
const WINDOW_SCALES: [f32; 4] = [1.0, 1.2, 1.0, 1.0 / 1.2];
/// The widest is always read whole, since the discriminator must go on meeting what is around the target.
const WIDEST: usize = 1;
/// With less than this in the middle of a crop, the target may have jumped, and the whole is read too.
const LEAST_GLANCED_EVIDENCE: f32 = 1.0;
const MIN_WINDOW_PX: f32 = 48.0;
/// The lock's frame is looked at from these offsets, in target sides, so that the target lies differently on the cells.
const LOCK_OFFSETS: [Vec2; LOCK_LESSONS] = [Vec2::ZERO, vec2(0.5, 0.5), vec2(-0.5, 0.17), vec2(0.17, -0.5)];
const LOCK_DESCENTS: usize = 8;
/// How far later boxes are scaled towards the lock's. Not all the way, since a first box is partly noise.
const FIT_SHARE: f32 = 0.5;
/// The discriminator keeps a lesson this often, of a whole crop.
const LESSON_INTERVAL: Duration = Duration::from_millis(190);
/// A cell's evidence gains this much for each unit by which the discriminator's score is over the usual.
const SCORE_WEIGHT: f32 = 6.0;
const USUAL_SCORE: f32 = 0.4;

pub struct Lookout {
    pub heatmap: Option<Heatmap>,
    discriminator: Discriminator,
    latest: Option<(Appearance, CropWindow)>,
    latest_reach: Reach,
    /// A lesson, and whether to keep it. It is learnt during the next look, when a GPU leaves the CPU idle.
    unlearnt: Option<(Lesson, bool)>,
    lesson_kept: Duration,
    /// Scales the network's boxes towards the operator's, who may have drawn a looser or tighter one.
    fit: Vec2,
    looks: usize,
}

impl Lookout {
    /// `stream` must have just locked on `target`.
    pub fn new(stream: &mut Stream, frame: &Frame, target: &Expectation) -> Result<Self> {
        let mut lookout = Self {
            heatmap: None,
            discriminator: Discriminator::default(),
            latest: None,
            latest_reach: Reach::Whole,
            unlearnt: None,
            lesson_kept: frame.time,
            fit: Vec2::ONE,
            looks: 0,
        };
        let (drawn, mut seen) = (target.rect, Vec2::ZERO);
        for offset in LOCK_OFFSETS {
            let window = lookout.next_window(stream, &drawn);
            let window = CropWindow { centre: window.centre + offset * drawn.side(), ..window };
            seen += lookout.look_in(stream, frame, window, Reach::Whole, target)?.rect.size() / LOCK_LESSONS as f32;
            stream.window.clear();
            if let Some(lesson) = lookout.lesson(&drawn) {
                (0..LOCK_DESCENTS).for_each(|_| lookout.discriminator.learn(&lesson));
                lookout.discriminator.keep(lesson);
            }
        }
        lookout.fit = (drawn.size() / seen).clamp(Vec2::splat(0.7), Vec2::splat(1.4)).powf(FIT_SHARE);
        Ok(lookout)
    }

    /// `reach` is what is tried first.
    pub fn look(
        &mut self,
        stream: &mut Stream,
        frame: &Frame,
        expected: &Expectation,
        reach: Reach,
    ) -> Result<Sighting> {
        let window = self.next_window(stream, &expected.rect);
        if reach == Reach::Middle && self.looks % WINDOW_SCALES.len() != WIDEST {
            let glanced = self.look_in(stream, frame, window, reach, expected)?;
            if glanced.evidence > LEAST_GLANCED_EVIDENCE {
                return Ok(glanced);
            }
            // It would hold this frame twice.
            stream.window.clear();
        }
        self.look_in(stream, frame, window, Reach::Whole, expected)
    }

    /// Takes `target` as the truth of the latest look.
    pub fn learn(&mut self, target: &Rect, time: Duration) {
        let keep = self.latest_reach == Reach::Whole && time.abs_diff(self.lesson_kept) > LESSON_INTERVAL;
        if keep {
            self.lesson_kept = time;
        }
        self.unlearnt = self.lesson(target).map(|lesson| (lesson, keep));
    }

    fn catch_up(&mut self) {
        let Some((lesson, keep)) = self.unlearnt.take() else { return };
        self.discriminator.learn(&lesson);
        if keep {
            self.discriminator.keep(lesson);
        }
    }

    fn lesson(&mut self, target: &Rect) -> Option<Lesson> {
        self.latest.take().map(|(appearance, window)| Lesson::new(appearance, window.point_to_crop(target.centre())))
    }

    fn next_window(&mut self, stream: &Stream, expected: &Rect) -> CropWindow {
        self.looks += 1;
        let crop = stream.config().search;
        // Unsnapped, a difference in rounding would change some pixels of the crop, and grow from frame to frame.
        let CropWindow { centre, side } = CropWindow::around(&expected.snapped(), crop.context);
        let side = (side * WINDOW_SCALES[self.looks % WINDOW_SCALES.len()]).max(MIN_WINDOW_PX);
        // The crop's middle is a corner of four cells, and a box is read best from the middle of one.
        CropWindow { centre: centre + side / (2 * crop.grid()) as f32, side }
    }

    fn look_in(
        &mut self,
        stream: &mut Stream,
        frame: &Frame,
        window: CropWindow,
        reach: Reach,
        expected: &Expectation,
    ) -> Result<Sighting> {
        let pending = stream.start_step(frame, window, reach)?;
        self.catch_up();
        let mut look = pending.wait()?;
        let window = look.window;
        self.latest_reach = reach;
        let appearance = Appearance::new(&look.features, look.cells.len().isqrt());
        for (cell, score) in look.cells.iter_mut().zip(self.discriminator.scores(&appearance)) {
            cell.evidence += SCORE_WEIGHT * (score - USUAL_SCORE);
        }
        let (sighting, heatmap) = sighting::read(&look.cells, &window, expected);
        (self.heatmap, self.latest) = (Some(heatmap), Some((appearance, window)));
        // A sighting with no valid box, or none inside the frame, is no sighting.
        Ok(match sighting.rect.intersection(&frame.bounds()) {
            Some(inside) => Sighting {
                rect: Rect::from_centre(inside.centre(), (inside.size() * self.fit).max(Vec2::splat(MIN_SIDE_PX))),
                ..sighting
            },
            None => Sighting::nothing(expected.rect),
        })
    }
}
