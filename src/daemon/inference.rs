//! The inference thread: owns the tracker, takes locks and steps on the newest frame.

use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::watch;

use super::{
    Shared,
    inbox::{Contents, Order},
    ring::Numbered,
    scene::Scene,
    worker::Pulse,
};
use crate::{
    flight_log::Step,
    model::Model,
    protocol::{Lock, Outcome, Report, Sighting, Target},
    settings::Settings,
    tracker::{Estimate, Selection, State, TrackError, Tracker},
};

/// Loads the model and runs a few steps, so that the first lock pays for no set-up.
/// Returns the tracker and a description of its device.
pub(super) fn warm_tracker(settings: &Settings) -> anyhow::Result<(Tracker, String)> {
    let model = Model::load(&settings.model)?;
    let device = model.compute.description.clone();
    let mut tracker = Tracker::new(model, &settings.tracker)?;
    let scene = Scene::new(320, 180);
    tracker.lock(&scene.frame(Duration::ZERO), Selection::Box(scene.target(Duration::ZERO)))?;
    for frame in 1..=3 {
        tracker.step(&scene.frame(frame * Duration::from_millis(33)))?;
    }
    tracker.stop();
    Ok((tracker, device))
}

pub(super) fn run(shared: &Shared, reports: watch::Sender<Option<Report>>, pulse: &Pulse) -> anyhow::Result<()> {
    let started = Instant::now();
    let (tracker, device) = warm_tracker(&shared.settings)?;
    shared.board.update(|status| status.tracker.device = Some(device.clone()));
    tracing::info!(device, "model ready in {} ms on {device}", started.elapsed().as_millis());

    let mut inference = Inference { tracker, shared, reports, held: None };
    while pulse.beat() {
        if let Some(job) = shared.inbox.wait(|inbox| inference.choose(inbox)) {
            inference.perform(job).context("the tracker failed")?;
        }
    }
    Ok(())
}

/// A lock that is being followed.
#[derive(Clone, Copy)]
struct Held {
    id: u64,
    /// The capture time of the lock's frame.
    began: Instant,
    /// The number of the latest frame seen.
    number: u64,
    /// While catching up after a late click, the earliest capture time worth a step.
    catch_up_from: Option<Instant>,
    state: State,
}

struct Work {
    frame: Numbered,
    is_newest: bool,
}

enum Job {
    Lock(Lock, Option<Work>),
    Step(Held, Work),
    Stop,
}

struct Inference<'a> {
    tracker: Tracker,
    shared: &'a Shared,
    reports: watch::Sender<Option<Report>>,
    held: Option<Held>,
}

impl Inference<'_> {
    fn choose(&self, Contents { ring, order }: &mut Contents) -> Option<Job> {
        let newest = ring.newest().map(|newest| newest.number);
        let work = |frame: &Numbered| Work { frame: frame.clone(), is_newest: Some(frame.number) == newest };
        match order.take() {
            Some(Order::Stop) => Some(Job::Stop),
            Some(Order::Lock(lock)) => {
                let delay = Duration::from_millis(self.shared.settings.tracker.click_delay_ms.into());
                let seen = lock.received.checked_sub(delay).unwrap_or(lock.received);
                Some(Job::Lock(lock, ring.nearest(seen).map(work)))
            }
            None => {
                let held = self.held?;
                Some(Job::Step(held, work(ring.after(held.number, held.catch_up_from)?)))
            }
        }
    }

    fn perform(&mut self, job: Job) -> Result<(), TrackError> {
        let started = Instant::now();
        match job {
            Job::Stop => {
                if let Some(Held { id: lock, .. }) = self.release() {
                    tracing::info!(lock, state = "idle", "lock {lock} stopped");
                }
            }
            Job::Lock(lock, None) => self.end(lock.id, "there is no video".into()),
            Job::Lock(Lock { id, target, .. }, Some(work)) => {
                let frame = &work.frame.shot.frame;
                match self.tracker.lock(frame, target.selection(frame.bounds().size())) {
                    Ok(estimate) => self.publish(id, Some(target), &work, estimate, started),
                    Err(TrackError::Selection(reason)) => self.end(id, reason),
                    Err(fault) => return Err(fault),
                }
            }
            Job::Step(held, work) => {
                let estimate = self.tracker.step(&work.frame.shot.frame)?;
                self.publish(held.id, None, &work, estimate, started);
                if self.tracker.has_given_up() {
                    self.end(held.id, "the target was not found again".into());
                }
            }
        }
        Ok(())
    }

    /// `target` is given for the frame that a lock starts on.
    fn publish(&mut self, lock: u64, target: Option<Target>, work: &Work, estimate: Estimate, started: Instant) {
        let Numbered { number, shot, taken } = &work.frame;
        let previous = self.held.filter(|_| target.is_none());
        let began = previous.map_or(shot.captured, |previous| previous.began);
        let frame_size = shot.frame.bounds().size();
        // A lock vouches for its picture: a simulator's stands still until the gimbal is first moved.
        let sighting = Sighting { estimate, frame_size, captured: began.max(*taken) };
        // While catching up, a box describes the past.
        if work.is_newest {
            self.reports.send_replace(Some(Report { lock, outcome: Outcome::Estimate(sighting) }));
        }
        let (cost, latency) = (started.elapsed(), shot.arrived.elapsed());
        // Each step of a catch-up covers twice the time that it takes, so it gains however slow the machine is.
        let pace = if target.is_some() { Duration::ZERO } else { 2 * cost };
        let catch_up_from = (!work.is_newest).then_some(shot.captured + pace);
        self.held = Some(Held { id: lock, began, number: *number, catch_up_from, state: estimate.state });

        let live = previous.filter(|previous| previous.catch_up_from.is_none());
        let dropped = live.map_or(0, |previous| number - previous.number - 1);
        self.shared.board.stepped(lock, &sighting, dropped, live.map(|_| (cost, latency)));
        if let Some(log) = &self.shared.flight_log {
            log.step(Step::new(lock, target, &sighting, *number, latency), shot);
        }
        if previous.map(|previous| previous.state) != Some(estimate.state) {
            let Estimate { rect, confidence, state, .. } = estimate;
            let change = previous.map_or("taken,".into(), |previous| format!("{} ->", previous.state));
            let place = format!("{:.0},{:.0} {:.0}x{:.0}", rect.x, rect.y, rect.w, rect.h);
            tracing::info!(lock, %state, confidence, "lock {lock} {change} {state} at {place}, confidence {confidence:.2}");
        }
    }

    fn end(&mut self, lock: u64, reason: String) {
        self.release();
        self.reports.send_replace(Some(Report { lock, outcome: Outcome::Ended(reason.clone()) }));
        self.shared.event(format!("lock {lock} ended: {reason}"));
        tracing::warn!(lock, state = "idle", "lock {lock} ended: {reason}");
    }

    fn release(&mut self) -> Option<Held> {
        self.tracker.stop();
        self.shared.board.update(|status| status.target = None);
        self.held.take()
    }
}
