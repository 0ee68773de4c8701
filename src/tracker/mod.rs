//! Frames in, estimates out. No I/O and no clock: time is the frames' own. `docs/tracking.md` gives the method.

mod camera_motion;
mod discriminator;
mod estimate;
mod identity;
mod life_cycle;
mod likeness;
mod lookout;
mod motion;
mod pursuit;
mod recovery;
mod search;
mod settings;
mod sighting;
mod tap;
#[cfg(test)]
mod tests;

pub use estimate::{Estimate, Heatmap, Selection, State, TrackError};
use pursuit::Pursuit;
pub use settings::TrackerSettings;

use crate::{
    frame::Frame,
    geometry::{Rect, Vec2},
    model::{Model, Parts, Stream},
};

/// The shortest side that a box is given, in pixels.
const MIN_SIDE_PX: f32 = 4.0;

/// Follows one target. It is `Send`, but belongs to one thread from its first lock on.
pub struct Tracker {
    stream: Stream,
    settings: TrackerSettings,
    pursuit: Option<Pursuit>,
}

impl Tracker {
    pub fn new(model: Model, settings: &TrackerSettings) -> anyhow::Result<Self> {
        settings.validate().map_err(anyhow::Error::msg)?;
        let parts = Parts { retrieval: settings.retrieval, temporal: settings.temporal, window: settings.window };
        let mut stream = Stream::new(model, parts);
        stream.record_graphs()?;
        Ok(Self { stream, settings: settings.clone(), pursuit: None })
    }

    /// Starts following `selection`, replacing any earlier lock. A refused selection leaves that lock as it was.
    pub fn lock(&mut self, frame: &Frame, selection: Selection) -> Result<Estimate, TrackError> {
        let outside = |what| {
            TrackError::Selection(format!("the {what} is outside the {}x{} frame", frame.width(), frame.height()))
        };
        let rect = match selection {
            Selection::Box(rect) if !rect.is_valid() => {
                return Err(TrackError::Selection("the box is empty or not finite".into()));
            }
            Selection::Box(rect) => rect,
            Selection::Point(point) if point.clamp(Vec2::ZERO, frame.bounds().max()) != point => {
                return Err(outside("point"));
            }
            Selection::Point(point) => tap::object_at(&mut self.stream, frame, point)?,
        };
        let seen = rect.intersection(&frame.bounds()).ok_or_else(|| outside("box"))?;
        self.pursuit = None;
        let target = Rect::from_centre(seen.centre(), seen.size().max(Vec2::splat(MIN_SIDE_PX)));
        self.pursuit = Some(Pursuit::new(&mut self.stream, frame, target, &self.settings)?);
        Ok(Estimate { rect, confidence: 1.0, state: State::Tracking, time: frame.time })
    }

    /// Follows the target into the next frame. Frames may be skipped, and may change size.
    pub fn step(&mut self, frame: &Frame) -> Result<Estimate, TrackError> {
        Ok(self.pursuit.as_mut().ok_or(TrackError::NotLocked)?.step(&mut self.stream, frame, &self.settings)?)
    }

    /// Drops the lock.
    pub fn stop(&mut self) {
        self.pursuit = None;
    }

    /// Whether the search for a lost target has timed out. Steps then cost nothing and stay `lost`.
    pub fn has_given_up(&self) -> bool {
        self.pursuit.as_ref().is_some_and(|pursuit| pursuit.life.has_given_up())
    }

    /// Entries in the retrieval memory.
    pub fn memory_len(&self) -> usize {
        self.pursuit.as_ref().map_or(0, |pursuit| pursuit.identity.memory.entries().len())
    }

    pub fn heatmap(&self) -> Option<Heatmap> {
        self.pursuit.as_ref()?.lookout.heatmap.clone()
    }
}
