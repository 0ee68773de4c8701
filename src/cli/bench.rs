//! `mimtrack bench`: times the tracker on decoded frames.

use std::{
    collections::BTreeMap,
    iter, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    input::Input,
    options::{ModelOptions, Target, load_tracker},
    print_line,
};
use crate::{
    eval::{self, Step},
    frame::{Frame, FrameSource},
    tracker::Selection,
};

/// Locks of each kind that are timed.
const LOCKS: usize = 5;
/// How much is decoded at a time, and how long the decoder's threads then get to fill their queue and fall idle.
const BATCH_BYTES: usize = 256 << 20;
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    target: Target,
    /// Stop after this many frames [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    frames: Option<u32>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Serialize)]
struct Report {
    device: String,
    threads: u16,
    width: u32,
    height: u32,
    #[serde(flatten)]
    all: StepTimes,
    /// By the state that a step ended in.
    states: BTreeMap<String, StepTimes>,
    /// Loading the model and taking the first lock.
    startup_ms: f64,
    lock_ms: f64,
    point_lock_ms: f64,
}

#[derive(Serialize)]
struct StepTimes {
    steps: usize,
    step_ms_p50: f64,
    step_ms_p99: f64,
    step_ms_max: f64,
}

impl StepTimes {
    fn of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Self {
        let mut times: Vec<_> = steps.into_iter().map(|step| step.took).collect();
        let [step_ms_p50, step_ms_p99, step_ms_max] = [50, 99, 100].map(|percent| percentile_ms(&mut times, percent));
        Self { steps: times.len(), step_ms_p50, step_ms_p99, step_ms_max }
    }
}

/// By nearest rank, to the microsecond. `times` is not empty.
fn percentile_ms(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1].as_micros() as f64 / 1e3
}

/// Takes turns with the decoder, so that it never competes with a timed step.
fn decoded_ahead(frames: impl FrameSource) -> impl FrameSource {
    // Copies, since a hardware decoder has few buffers to lend.
    let mut frames =
        frames.map(|frame| frame.and_then(|f| Ok(Frame::new(f.bytes().to_vec(), *f.layout(), f.time)?))).fuse();
    let batches = iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(frame) = frames.next()
        {
            bytes += frame.as_ref().map_or(BATCH_BYTES, |frame| frame.bytes().len());
            batch.push(frame);
        }
        (!batch.is_empty()).then(|| {
            thread::sleep(SETTLE);
            batch
        })
    });
    batches.flatten()
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.model.offline_settings()?;
    let frames = decoded_ahead(args.input.open()?.take(args.frames.map_or(usize::MAX, |count| count as usize)));
    let start = Instant::now();
    let (mut tracker, device) = load_tracker(&settings)?;
    let loading = start.elapsed();

    let mut first = None;
    let steps = eval::follow(&mut tracker, frames, args.target.selection(), |frame, _, _| {
        first.get_or_insert_with(|| frame.clone());
        Ok(())
    })?;
    ensure!(steps.len() > 1, "{} has too few frames to time a step: two are needed", args.input.input.display());
    let (lock, steps, first) = (steps[0], &steps[1..], first.context("no first frame")?);

    let mut time_lock = |selection| {
        let mut times = [Duration::ZERO; LOCKS];
        for time in &mut times {
            let start = Instant::now();
            tracker.lock(&first, selection).context("cannot lock on")?;
            *time = start.elapsed();
        }
        anyhow::Ok(percentile_ms(&mut times, 50))
    };
    let visible = lock.estimate.rect.intersection(&first.bounds()).unwrap_or(lock.estimate.rect);
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for step in steps {
        by_state.entry(step.estimate.state.to_string()).or_default().push(step);
    }
    let report = Report {
        device,
        threads: settings.model.threads,
        width: first.width(),
        height: first.height(),
        all: StepTimes::of(steps),
        states: by_state.into_iter().map(|(state, steps)| (state, StepTimes::of(steps))).collect(),
        startup_ms: (loading + lock.took).as_micros() as f64 / 1e3,
        lock_ms: time_lock(Selection::Box(lock.estimate.rect))?,
        point_lock_ms: time_lock(Selection::Point(visible.centre()))?,
    };
    print_line(if args.json { serde_json::to_string(&report)? } else { report.table() })
}

impl Report {
    fn table(&self) -> String {
        let mut lines = vec![
            format!("{}x{} px; device: {}; threads: {}\n", self.width, self.height, self.device, self.threads),
            format!("{:12}{:>8}{:>10}{:>10}{:>10}", "", "count", "p50 ms", "p99 ms", "max ms"),
        ];
        let states = self.states.iter().map(|(state, times)| (format!("  {state}"), times));
        for (name, times) in [("step".into(), &self.all)].into_iter().chain(states) {
            let StepTimes { steps, step_ms_p50, step_ms_p99, step_ms_max } = times;
            lines.push(format!("{name:12}{steps:8}{step_ms_p50:10.3}{step_ms_p99:10.3}{step_ms_max:10.3}"));
        }
        let others = [
            ("lock", LOCKS, self.lock_ms),
            ("point lock", LOCKS, self.point_lock_ms),
            ("start-up", 1, self.startup_ms),
        ];
        lines.extend(others.map(|(name, count, ms)| format!("{name:12}{count:8}{ms:10.3}")));
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let mut times: Vec<_> = (1..=200).rev().map(Duration::from_millis).collect();
        assert_eq!([50, 99, 100].map(|percent| percentile_ms(&mut times, percent)), [100.0, 198.0, 200.0]);
        assert_eq!(percentile_ms(&mut times[..1], 50), 1.0);
    }
}
