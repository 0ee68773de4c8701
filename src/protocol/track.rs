//! The lock as the ground sees it.

use std::time::{Duration, Instant};

use super::{Address, Health, Lock, Sighting, Target};
use crate::{
    geometry::{Rect, Vec2},
    tracker::State,
};

/// Within this time the same lock from the same sender is a retry. MAVSDK's retries cannot be told apart otherwise.
const RETRY_WINDOW: Duration = Duration::from_secs(2);
/// A tracker that has said nothing for this long has stalled, and its box is withdrawn.
const STALL: Duration = Duration::from_secs(1);

/// What a ground station should show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum View {
    /// No lock, or a lost target.
    Idle,
    /// The tracker's first estimate is awaited.
    Pending,
    /// The box runs from 0 to 1 across the frame.
    Box {
        rect: Rect,
        coasting: bool,
        arrived: Instant,
    },
    Fault,
}

#[derive(Debug)]
struct Held {
    lock: Lock,
    sender: Address,
    latest: Option<Sighting>,
    /// When `latest` arrived, or the wait for it began.
    updated: Instant,
}

#[derive(Debug, Default)]
pub(super) struct Track {
    held: Option<Held>,
    locks: u64,
}

impl Track {
    pub(super) fn lock(&self) -> Option<Lock> {
        self.held.as_ref().map(|held| held.lock)
    }

    pub(super) fn latest(&self) -> Option<&Sighting> {
        self.held.as_ref()?.latest.as_ref()
    }

    /// Returns false, and changes nothing, for a retry of the lock that is held.
    pub(super) fn start(&mut self, now: Instant, sender: Address, target: Target) -> bool {
        let retry = |held: &Held| {
            held.sender == sender && held.lock.target == target && now - held.lock.received < RETRY_WINDOW
        };
        if self.held.as_ref().is_some_and(retry) {
            return false;
        }
        self.locks += 1;
        let lock = Lock { id: self.locks, target, received: now };
        self.held = Some(Held { lock, sender, latest: None, updated: now });
        true
    }

    pub(super) fn stop(&mut self) {
        self.held = None;
    }

    /// Records the held lock's newest estimate, or with `None` begins to wait for one.
    pub(super) fn update(&mut self, now: Instant, sighting: Option<Sighting>) {
        if let Some(held) = &mut self.held {
            (held.latest, held.updated) = (sighting, now);
        }
    }

    /// Whether estimates still come, but of a picture taken long before.
    pub(super) fn is_stale(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.latest.is_some_and(|latest| held.updated - latest.captured > STALL))
    }

    pub(super) fn view(&self, now: Instant, health: &Health) -> View {
        let held = match (health, &self.held) {
            (Health::NoVideo | Health::Fault(_), _) => return View::Fault,
            (_, None) => return View::Idle,
            (_, Some(held)) => held,
        };
        match held.latest {
            Some(sighting) if sighting.estimate.state == State::Lost => View::Idle,
            _ if now - held.updated > STALL => View::Fault,
            None => View::Pending,
            Some(sighting) => sighting.visible_rect().map_or(View::Idle, |rect| View::Box {
                rect,
                coasting: sighting.estimate.state == State::Coasting,
                arrived: held.updated,
            }),
        }
    }
}

impl Sighting {
    /// The part of the box inside the frame, from 0 to 1 across it.
    pub(super) fn visible_rect(&self) -> Option<Rect> {
        let rect = self.estimate.rect;
        let scaled = Rect::from_corners(rect.min() / self.frame_size, rect.max() / self.frame_size);
        scaled.intersection(&Rect::from_corners(Vec2::ZERO, Vec2::ONE))
    }
}
