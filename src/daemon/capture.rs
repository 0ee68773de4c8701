//! The capture thread: keeps the source open and feeds the ring.

use std::time::{Duration, Instant};

use anyhow::bail;

use super::{
    Shared,
    repeats::Repeats,
    worker::{Backoff, POLL, Pulse},
};
use crate::{
    frame::Change,
    video::{Camera, Input, Reading, Shot, copy_of},
};

/// A stalled source is kept this many stall times, since riding out a hiccup is quicker than reconnecting.
const STALLS_BEFORE_REBUILD: u32 = 3;

/// Returns when told to stop, or at the end of a file.
pub(super) fn run(input: &Input, shared: &Shared, pulse: &Pulse) -> anyhow::Result<()> {
    let is_file = matches!(input, Input::File(_));
    // A file can wait, so that none of it plays while a lock would be refused.
    while is_file && !shared.board.is_model_ready() && pulse.beat() {
        std::thread::sleep(POLL / 10);
    }
    // It outlives a connection, since a camera may still be frozen after a rebuild.
    let (mut repeats, mut backoff) = (Repeats::default(), Backoff::default());
    while pulse.beat() {
        let mut camera = None;
        let outcome = Camera::open(input, &shared.settings.source, shared.board.epoch)
            .and_then(|opened| deliver(camera.insert(opened), is_file, shared, pulse, &mut repeats, &mut backoff));
        match outcome {
            Ok(()) => break,
            Err(error) if is_file => return Err(error.context(format!("cannot read {input} as video"))),
            Err(error) => interrupt(shared, format!("{error:#}")),
        }
        // Only after the report, since a failed camera can be slow to close.
        drop(camera);
        shared.board.update(|status| status.camera.rebuilds += 1);
        backoff.wait(pulse);
    }
    shared.inbox.post(|inbox| inbox.ring.clear());
    Ok(())
}

fn deliver(
    camera: &mut Camera,
    is_file: bool,
    shared: &Shared,
    pulse: &Pulse,
    repeats: &mut Repeats,
    backoff: &mut Backoff,
) -> anyhow::Result<()> {
    let settings = &shared.settings.source;
    let mut stall = Duration::from_millis(settings.stall_ms.into());
    let mut patience = Duration::from_secs_f32(settings.first_frame_s);
    let mut latest = Instant::now();
    let (mut is_flowing, mut is_frozen) = (false, false);
    while pulse.beat() {
        match camera.read(POLL / 2)? {
            Reading::Shot(shot) => {
                // Parsers state 1 fps when they do not know, so a slow rate must also be seen to be believed.
                let stated = Duration::try_from_secs_f32(shot.fps.recip()).unwrap_or_default();
                let interval = if is_flowing { stated.min(shot.arrived - latest) } else { stated };
                stall = (3 * interval).max(Duration::from_millis(settings.stall_ms.into()));
                (latest, patience, is_flowing) = (shot.arrived, stall * STALLS_BEFORE_REBUILD, true);
                *backoff = Backoff::default();
                let last = shared.inbox.newest_frame().filter(|_| !is_file);
                let taken =
                    repeats.taken(shot.captured, last.map_or(Change::Local, |last| shot.frame.change_from(&last)));
                if std::mem::replace(&mut is_frozen, shot.captured - taken > stall) != is_frozen {
                    report_freeze(shared, is_frozen);
                }
                publish(shot, taken, shared);
            }
            Reading::Ended if is_file => {
                tracing::info!("the video has ended");
                break;
            }
            Reading::Ended => bail!("the source ended"),
            Reading::Nothing if is_file => {}
            Reading::Nothing if latest.elapsed() > patience => bail!("no frame for {:.1} s", patience.as_secs_f32()),
            Reading::Nothing if is_flowing && latest.elapsed() > stall => {
                is_flowing = false;
                interrupt(shared, "the source stalled".into());
            }
            Reading::Nothing => {}
        }
    }
    Ok(())
}

fn publish(mut shot: Shot, taken: Instant, shared: &Shared) {
    if shared.settings.tracker.click_delay_ms > 0 {
        shot.frame = copy_of(&shot.frame);
    }
    let (format, pixels) = (shot.format(), shot.frame.layout().format);
    shared.inbox.post(|inbox| inbox.ring.push(shot, taken));
    if shared.board.frame_arrived(format) {
        let (width, height, fps) = (format.width, format.height, format.fps);
        let rate = if fps > 0.0 { format!(" at {fps:.0} fps") } else { String::new() };
        shared.event(format!("video is up: {width}x{height} {pixels:?}{rate}"));
        tracing::info!(width, height, fps, "video is up: {width}x{height} {pixels:?}{rate}");
    }
}

fn report_freeze(shared: &Shared, is_frozen: bool) {
    if is_frozen {
        shared.event("the picture has frozen".into());
        tracing::warn!("the picture has frozen: the source repeats one frame");
    } else {
        shared.event("the picture changes again".into());
        tracing::info!("the picture changes again");
    }
}

fn interrupt(shared: &Shared, cause: String) {
    let is_news = shared.board.video_failed(&cause);
    // A device cannot be opened again while one of its buffers is held.
    shared.inbox.post(|inbox| inbox.ring.clear());
    if is_news {
        shared.event(format!("no video: {cause}"));
        tracing::warn!(cause, "no video: {cause}");
    }
}
