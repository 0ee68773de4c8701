//! Judges whether a sighting is the locked object, and keeps the memory that it is judged against.

use anyhow::Result;

use super::{TrackerSettings, likeness::Likeness, settings::MEMORY_ENTRIES, sighting::Sighting};
use crate::{
    frame::Frame,
    geometry::{Rect, Vec2},
    model::{IDENTITY_GAIN, IDENTITY_MIDPOINT, Memory, Stream, View},
};

/// While the target is followed the memory encoder runs this often, or when the head's evidence falls this far.
const FRAMES_PER_CHECK: u32 = 3;
const WORRYING_FALL: f32 = 1.5;
/// Below this evidence a sighting is not worth running the encoder on.
const HOPELESS_EVIDENCE: f32 = -9.0;
/// The lock's own entry has a say of its own, since the others may have drifted.
const LOCK_SHARE: f32 = 0.3;
/// The head and the encoder see much the same pixels, so the log-odds of each count only in part.
const HEAD_WEIGHT: f32 = 0.5;
const ENCODER_WEIGHT: f32 = 0.6;
/// A new view's share of the second template. In the blend the passing ground fades, and the target does not; alone, a
/// view shows the very ground that is in the next crop, and the box sticks to that.
const VIEW_SHARE: f64 = 0.2;

pub struct Identity {
    pub memory: Memory,
    /// The target's colours and size when it was last surely seen whole.
    pub likeness: Likeness,
    pub size: Vec2,
    /// This frame's sighting, if the encoder ran on it.
    view: Option<View>,
    /// At the encoder's last run: the cosine to the memory, and the head's evidence.
    cosine: f32,
    evidence: f32,
    frames_since_check: u32,
}

impl Identity {
    pub fn new(stream: &mut Stream, frame: &Frame, target: &Rect) -> Result<Self> {
        Ok(Self {
            memory: Memory::new(stream.lock(frame, target)?, MEMORY_ENTRIES),
            likeness: Likeness::new(frame, target),
            size: target.size(),
            view: None,
            cosine: 1.0,
            evidence: 0.0,
            frames_since_check: 0,
        })
    }

    /// The log-odds that `sighting` is the target, on its looks. `followed` says that the last one was the target.
    pub fn odds(&mut self, stream: &mut Stream, frame: &Frame, sighting: &Sighting, followed: bool) -> Result<f32> {
        self.frames_since_check += 1;
        self.view = None;
        let steady =
            followed && self.frames_since_check < FRAMES_PER_CHECK && sighting.evidence > self.evidence - WORRYING_FALL;
        if sighting.evidence < HOPELESS_EVIDENCE {
            (self.cosine, self.frames_since_check) = (0.0, FRAMES_PER_CHECK);
        } else if !steady {
            let embedding = &self.view.insert(stream.describe(frame, &sighting.rect.snapped())?).embedding;
            let (best, lock) = (self.memory.best_cosine(embedding), self.memory.lock_cosine(embedding));
            (self.cosine, self.evidence, self.frames_since_check) =
                (best + (lock - best) * LOCK_SHARE, sighting.evidence, 0);
        }
        let encoder = IDENTITY_GAIN * (self.cosine - IDENTITY_MIDPOINT);
        Ok(HEAD_WEIGHT * sighting.evidence + ENCODER_WEIGHT * encoder + sighting.share.max(1e-3).ln())
    }

    /// Learns from this frame's sighting, which must be a sure one, if the encoder ran on it.
    pub fn remember(
        &mut self,
        stream: &mut Stream,
        frame: &Frame,
        rect: &Rect,
        settings: &TrackerSettings,
    ) -> Result<()> {
        let Some(view) = self.view.take() else { return Ok(()) };
        (self.likeness, self.size) = (Likeness::new(frame, rect), rect.size());
        if settings.retrieval {
            self.memory.offer(&view.embedding);
            stream.guide(&self.memory.retrieve(&view.embedding, settings.top_k))?;
            stream.blend_in(&view, VIEW_SHARE);
        }
        Ok(())
    }
}
