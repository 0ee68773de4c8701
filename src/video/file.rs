//! Every frame of a video file, in order.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSink;

use super::{
    buffer::{running_time, to_frame},
    decode::FrameSink,
    pipeline::{Pipeline, element, file_element},
};
use crate::frame::{Frame, FrameSource};

/// Decoded frames that may wait for the reader.
const READ_AHEAD: u32 = 3;
/// The spacing of frames that carry neither a time nor a duration.
const UNTIMED_INTERVAL: Duration = Duration::from_nanos(1_000_000_000 / 30);
/// How long before the stated end the pictures may stop, since sound may run on.
const END_TOLERANCE: Duration = Duration::from_secs(1);

/// Opens a video and decodes it on another thread. There is at least one frame, and times always rise.
pub fn open_file(path: &Path) -> anyhow::Result<impl FrameSource + use<>> {
    let mut reader = Reader::open(path).with_context(|| unreadable(path))?;
    let first = reader.next().transpose()?.with_context(|| format!("{}: it holds no frames", unreadable(path)))?;
    Ok(std::iter::once(Ok(first)).chain(reader))
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {} as video", path.display())
}

struct Reader {
    pipeline: Pipeline,
    sink: AppSink,
    path: PathBuf,
    /// When the last frame began and ended.
    previous: Option<Duration>,
    end: Duration,
    failed: bool,
}

impl Reader {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let metadata = File::open(path)?.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder");
        ensure!(!metadata.is_file() || metadata.len() > 0, "it is empty");

        let pipeline = Pipeline::new()?;
        let decoder = element("decodebin")?;
        pipeline.chain(&[&file_element("filesrc", path)?, &decoder])?;
        let sink = FrameSink::add_to(&pipeline, "auto")?;
        sink.follow(&decoder);
        sink.output.set_max_buffers(READ_AHEAD);
        pipeline.play()?;
        Ok(Self { pipeline, sink: sink.output, path: path.into(), previous: None, end: Duration::ZERO, failed: false })
    }

    fn read(&mut self) -> anyhow::Result<Option<Frame>> {
        loop {
            if let Some(sample) = self.sink.try_pull_sample(gst::ClockTime::from_mseconds(50)) {
                return to_frame(&sample, self.time_of(&sample)).map(Some);
            }
            self.pipeline.check()?;
            if self.sink.is_eos() {
                self.warn_if_cut_short();
                return Ok(None);
            }
        }
    }

    /// What there is of a damaged recording is still worth having, so this is no error.
    fn warn_if_cut_short(&self) {
        let stated = self.sink.query_duration::<gst::ClockTime>().map(Duration::from);
        if let Some(stated) = stated.filter(|&stated| self.end + END_TOLERANCE < stated) {
            let (path, end, stated) = (self.path.display(), self.end.as_secs_f32(), stated.as_secs_f32());
            tracing::warn!(
                "{path} may be cut short: its pictures end at {end:.1} s of the {stated:.1} s that it states"
            );
        }
    }

    fn time_of(&mut self, sample: &gst::Sample) -> Duration {
        let stamped = running_time(sample);
        let interval = sample.buffer().and_then(|buffer| buffer.duration()).map(Duration::from);
        let interval = interval.filter(|interval| !interval.is_zero()).unwrap_or(UNTIMED_INTERVAL);
        let time = match self.previous {
            None => stamped.unwrap_or_default(),
            Some(previous) => stamped.filter(|time| *time > previous).unwrap_or(previous + interval),
        };
        self.end = time + interval;
        *self.previous.insert(time)
    }
}

impl Iterator for Reader {
    type Item = anyhow::Result<Frame>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let frame = self.read().with_context(|| unreadable(&self.path));
        self.failed = frame.is_err();
        frame.transpose()
    }
}
