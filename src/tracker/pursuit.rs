//! One lock: predicts, looks, judges what it saw, and remembers.

use std::time::Duration;

use anyhow::Result;

use super::{
    Estimate, State, TrackerSettings,
    camera_motion::Thumbnails,
    identity::Identity,
    life_cycle::LifeCycle,
    lookout::Lookout,
    motion::Motion,
    recovery::Recovery,
    sighting::{Expectation, Sighting},
};
use crate::{
    frame::Frame,
    geometry::{Affine2, Rect},
    model::{Reach, Stream, sigmoid},
};

/// What it adds to a sighting's log-odds that the target was seen in the last frame, or not long before.
const CONTINUITY: f32 = 2.5;
const CONTINUITY_COASTING: f32 = 1.0;
/// Log-odds above which a sighting steers a coasting box, teaches the discriminator, and enters the memory.
const WORTH_FOLLOWING: f32 = -4.0;
const WORTH_LEARNING: f32 = 3.0;
const SURE: f32 = 5.0;
/// Log-odds under which the temporal window is emptied. It would keep the box on a look-alike that has just crossed.
const BEYOND_DOUBT: f32 = 7.0;
/// Shrinks the log-odds, whose terms overlap, until confidence matches how often the box is on the target.
const CALIBRATION: f32 = 0.6;
/// The log-odds of a lost target's box when there is no lead.
const NO_LEAD: f32 = -4.0;
/// The share of a change of size that is taken in 0.1 s, from a sighting of at least this quality.
const RESIZING: f32 = 0.5;
const GOOD_QUALITY: f32 = 0.8;
/// A sudden fall in how like successive frames are that, with no camera motion to explain it, means a cut, unless
/// the target is plainly still there. It is small, since scenes of one layout, such as sky over ground, are much alike.
const CUT_FALL: f32 = 0.2;
/// The least spread of a prediction, in target sides. It grows by the recent misses, and by a side a second unseen.
const LEAST_SPREAD: f32 = 0.4;
/// The middle of a crop is enough after this many sure frames running, if predictions usually miss by under this many
/// target sides.
const STEADY_FRAMES: u32 = 2;
const STEADY_MISS: f32 = 0.25;
/// A frame that comes this many times later than the last did follows dropped ones, and may show the target farther off.
const LATE_FRAME: f32 = 1.5;

pub struct Pursuit {
    pub life: LifeCycle,
    pub identity: Identity,
    pub lookout: Lookout,
    motion: Motion,
    thumbnails: Thumbnails,
    /// Between the last two frames.
    resemblance: f32,
    recovery: Recovery,
    sure_frames: u32,
    time: Duration,
    /// Between the last two frames.
    interval: Duration,
}

impl Pursuit {
    pub fn new(stream: &mut Stream, frame: &Frame, target: Rect, settings: &TrackerSettings) -> Result<Self> {
        Ok(Self {
            life: LifeCycle::new(settings),
            identity: Identity::new(stream, frame, &target)?,
            lookout: Lookout::new(stream, frame, &Expectation { rect: target, spread: LEAST_SPREAD })?,
            motion: Motion::new(&target),
            thumbnails: Thumbnails::new(frame),
            resemblance: 1.0,
            recovery: Recovery::default(),
            sure_frames: 0,
            time: frame.time,
            interval: Duration::ZERO,
        })
    }

    pub fn step(&mut self, stream: &mut Stream, frame: &Frame, settings: &TrackerSettings) -> Result<Estimate> {
        let elapsed = frame.time.saturating_sub(std::mem::replace(&mut self.time, frame.time));
        if elapsed.div_duration_f32(std::mem::replace(&mut self.interval, elapsed)) > LATE_FRAME {
            self.sure_frames = 0;
        }
        let (rect, odds) = if self.life.has_given_up() {
            self.lookout.heatmap = None;
            (self.motion.predicted(), f32::NEG_INFINITY)
        } else {
            let may_be_cut = self.predict(stream, frame, elapsed.as_secs_f32());
            match self.life.state() {
                State::Lost => self.seek(stream, frame, elapsed, may_be_cut)?,
                _ => self.follow(stream, frame, elapsed, may_be_cut, settings)?,
            }
        };
        Ok(Estimate { rect, confidence: sigmoid(CALIBRATION * odds), state: self.life.state(), time: frame.time })
    }

    /// Carries everything that has a position over to `frame`. Says whether the picture may have cut.
    fn predict(&mut self, stream: &mut Stream, frame: &Frame, elapsed_s: f32) -> bool {
        let previous = std::mem::replace(&mut self.thumbnails, Thumbnails::new(frame));
        let resized = previous.frame_size() != self.thumbnails.frame_size();
        if resized {
            let factor = self.thumbnails.frame_size() / previous.frame_size();
            self.motion.rescale(factor);
            self.identity.size *= factor;
            (self.recovery.lead, self.sure_frames) = (None, 0);
            stream.window.clear();
        }
        let before = self.motion.predicted();
        let camera = previous.motion_to(&self.thumbnails, &before);
        let resemblance = |motion| previous.resemblance(&self.thumbnails, &motion);
        let unlike = std::mem::replace(&mut self.resemblance, resemblance(Affine2::IDENTITY)) - CUT_FALL;
        // The motion is checked too, since a few blocks may agree by chance across a cut.
        let may_be_cut =
            !resized && self.resemblance < unlike && camera.is_none_or(|camera| resemblance(camera) < unlike);
        for motion in self.recovery.lead.iter_mut().map(|lead| &mut lead.motion).chain([&mut self.motion]) {
            motion.advance(elapsed_s, camera.as_ref(), &frame.bounds());
        }
        // The temporal window rides along with the target. Left on the ground, it holds a moving target's box back.
        let camera = camera.unwrap_or_default();
        let own = self.motion.predicted().centre() - camera.transform_point2(before.centre());
        stream.window.follow(&(Affine2::from_translation(own) * camera));
        may_be_cut
    }

    fn expectation(&self) -> Expectation {
        let spread = LEAST_SPREAD + self.motion.usual_miss() + self.life.unseen().as_secs_f32();
        Expectation { rect: self.motion.predicted(), spread }
    }

    /// A step while tracking or coasting. Gives the box, and the log-odds that it is on the target.
    fn follow(
        &mut self,
        stream: &mut Stream,
        frame: &Frame,
        elapsed: Duration,
        may_be_cut: bool,
        settings: &TrackerSettings,
    ) -> Result<(Rect, f32)> {
        let was_tracking = self.life.state() == State::Tracking;
        let steady = self.sure_frames >= STEADY_FRAMES && self.motion.usual_miss() < STEADY_MISS;
        let reach = if steady && settings.glance { Reach::Middle } else { Reach::Whole };
        let sighting = self.lookout.look(stream, frame, &self.expectation(), reach)?;
        let odds = self.identity.odds(stream, frame, &sighting, was_tracking)?
            + if was_tracking { CONTINUITY } else { CONTINUITY_COASTING };
        self.sure_frames = if odds > SURE { self.sure_frames.saturating_add(1) } else { 0 };
        if may_be_cut && odds < WORTH_LEARNING {
            self.life.lose();
            self.recovery = Recovery::after_cut();
            return Ok((self.motion.predicted(), NO_LEAD));
        }
        if odds < BEYOND_DOUBT {
            stream.window.clear();
        }
        if odds > WORTH_FOLLOWING {
            self.motion.correct(sighting.rect.centre(), sigmoid(odds));
        }
        if self.life.observe(elapsed, odds > 0.0) != State::Tracking {
            return Ok((self.motion.predicted(), odds));
        }
        let whole = [sighting.rect.min() - 1.0, sighting.rect.max() + 1.0]
            .iter()
            .all(|&corner| frame.bounds().contains(corner));
        if odds > WORTH_LEARNING {
            self.lookout.learn(&sighting.rect, frame.time);
        }
        if whole && odds > SURE {
            self.identity.remember(stream, frame, &sighting.rect, settings)?;
        }
        Ok((self.resize(&sighting, whole, odds, elapsed), odds))
    }

    /// Moves the size towards the sighting's, as far as that is to be trusted. Gives the box to report.
    fn resize(&mut self, sighting: &Sighting, whole: bool, odds: f32, elapsed: Duration) -> Rect {
        let seen = sighting.rect.size();
        let rate = 1.0 - (1.0 - RESIZING).powf((elapsed.as_secs_f32() * 10.0).sqrt());
        let trust = sigmoid(odds - 1.0) * (sighting.quality / GOOD_QUALITY).min(1.0);
        // At an edge of the frame the box shows only part of the target: that part is reported, but not learnt.
        self.motion.resize(if whole { seen } else { seen.max(self.motion.predicted().size()) }, rate * trust);
        Rect::from_centre(
            sighting.rect.centre(),
            self.motion.predicted().size().lerp(seen, if whole { 0.5 } else { 0.8 }),
        )
    }

    /// A step while lost: one look, at the lead, where the target should be, or elsewhere in the frame.
    fn seek(&mut self, stream: &mut Stream, frame: &Frame, elapsed: Duration, may_be_cut: bool) -> Result<(Rect, f32)> {
        stream.window.clear();
        self.sure_frames = 0;
        if may_be_cut {
            self.recovery = Recovery::after_cut();
        }
        let home = Expectation {
            rect: Rect::from_centre(self.motion.predicted().centre(), self.identity.size),
            ..self.expectation()
        };
        let expected = self.recovery.next_look(frame, &home, stream.config().search.context, &self.identity.likeness);
        let sighting = self.lookout.look(stream, frame, &expected, Reach::Whole)?;
        let odds = self.identity.odds(stream, frame, &sighting, false)?;
        let confirms = self.recovery.consider(&sighting, odds, &home);
        let best =
            self.recovery.lead.as_ref().map_or((home.rect, NO_LEAD), |lead| (lead.motion.predicted(), lead.odds));
        if self.life.observe(elapsed, confirms) == State::Tracking
            && let Some(lead) = std::mem::take(&mut self.recovery).lead
        {
            self.motion = lead.motion;
        }
        Ok(best)
    }
}
