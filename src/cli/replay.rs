//! `mimtrack replay`: a recorded flight, through the tracker again.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};

use super::{
    options::{ModelOptions, load_tracker},
    print_line,
};
use crate::{
    flight_log::{self, Recorded, Step},
    geometry::Rect,
    tracker::{Estimate, Selection, State, Tracker},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Flight log files in order, or the folder that holds them
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Print the boxes as they were recorded, which needs no video
    #[arg(long)]
    recorded: bool,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.model.offline_settings()?;
    let mut replay = (!args.recorded)
        .then(|| load_tracker(&settings))
        .transpose()?
        .map(|(tracker, _)| Replay { tracker, lock: None });
    let (mut steps, mut rows) = (0, 0);
    for path in files(&args.logs)? {
        let is_whole = flight_log::read(&path, |recorded| {
            let step = recorded.step;
            steps += 1;
            let estimate = replay.as_mut().map_or(Ok(Some(as_recorded(&step))), |replay| replay.follow(&recorded))?;
            let Some(Estimate { rect, confidence, state, time }) = estimate else { return Ok(()) };
            if rows == 0 {
                print_line("frame,x,y,w,h,confidence,state,lock,time_s,iou_with_recorded")?;
            }
            rows += 1;
            let Rect { x, y, w, h } = rect;
            let (frame, lock, time, iou) = (step.frame, step.lock, time.as_secs_f64(), rect.iou(&step.rect));
            print_line(format_args!(
                "{frame},{x:.2},{y:.2},{w:.2},{h:.2},{confidence:.3},{state},{lock},{time:.3},{iou:.3}"
            ))
        })?;
        if !is_whole {
            writeln!(io::stderr(), "{} was cut short or damaged, and was read as far as it is whole", path.display())?;
        }
    }
    ensure!(steps > 0, "the log holds no lock");
    ensure!(rows > 0, "the log holds no video of a lock: record with flight_log.video, or give --recorded");
    Ok(())
}

fn files(logs: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in logs {
        if path.is_dir() {
            let found = flight_log::list_segments(path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!found.is_empty(), "{} holds no flight log", path.display());
            files.extend(found);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn as_recorded(step: &Step) -> Estimate {
    Estimate {
        rect: step.rect,
        confidence: step.confidence,
        state: step.state,
        time: Duration::from_nanos(step.time_ns),
    }
}

struct Replay {
    tracker: Tracker,
    /// The recorded lock that the tracker is on.
    lock: Option<u64>,
}

impl Replay {
    fn follow(&mut self, recorded: &Recorded) -> anyhow::Result<Option<Estimate>> {
        let step = &recorded.step;
        self.lock = self.lock.filter(|lock| *lock == step.lock && step.target.is_none());
        let Some(frame) = recorded.frame()? else { return Ok(None) };
        if self.lock.is_some() {
            return Ok(Some(self.tracker.step(&frame)?));
        }
        let selection = match step.target {
            Some(target) => target.selection(frame.bounds().size()),
            // The lock's own frame was in a file that has since been deleted.
            None if step.state == State::Tracking && frame.bounds().contains(step.rect.centre()) => {
                Selection::Box(step.rect)
            }
            None => return Ok(None),
        };
        self.lock = Some(step.lock);
        Ok(Some(self.tracker.lock(&frame, selection)?))
    }
}
