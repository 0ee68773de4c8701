//! Dates each picture from its first showing, since a camera that has frozen may go on sending frames.

use std::time::{Duration, Instant};

use crate::frame::Change;

/// A source is taken for a camera once it has changed widely for `PROOF` with no gap over `LONGEST_GAP`. A test pattern
/// or a still image does not, and is meant to repeat.
const PROOF: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Repeats {
    changed: Option<Instant>,
    /// The first and the latest of the current run of wide changes.
    run: Option<(Instant, Instant)>,
    is_camera: bool,
}

impl Repeats {
    /// When the picture in a frame was taken, given its change from the frame before.
    pub(super) fn taken(&mut self, captured: Instant, change: Change) -> Instant {
        if change == Change::Wide {
            let unbroken = self.run.filter(|&(_, latest)| captured - latest <= LONGEST_GAP);
            let first = unbroken.map_or(captured, |(first, _)| first);
            self.run = Some((first, captured));
            self.is_camera |= captured - first >= PROOF;
        }
        if change != Change::Repeat || !self.is_camera {
            self.changed = None;
        }
        *self.changed.get_or_insert(captured)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The age in frames of each picture of 10 s at 25 fps.
    fn ages(change: impl Fn(u32) -> Change) -> Vec<u32> {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let age = |frame| {
            let captured = start + Duration::from_millis(40) * frame;
            (captured - repeats.taken(captured, change(frame))).as_millis() as u32 / 40
        };
        (0..250).map(age).collect()
    }

    #[test]
    fn a_frozen_picture_ages_until_it_changes() {
        let ages = ages(|frame| match frame {
            ..100 => Change::Wide,
            100..200 => Change::Repeat,
            _ => Change::Local,
        });
        assert_eq!([ages[99], ages[100], ages[199], ages[200]], [0, 1, 100, 0]);
    }

    #[test]
    fn a_slow_sensors_duplicates_keep_the_time_of_their_original() {
        let ages = ages(|frame| if frame % 3 == 0 { Change::Wide } else { Change::Repeat });
        assert_eq!(ages[90..96], [0, 1, 2, 0, 1, 2]);
    }

    #[test]
    fn a_still_image_never_ages_though_its_encoder_sends_key_frames_and_refines_it() {
        let ages = ages(|frame| match frame {
            _ if frame % 25 == 0 => Change::Wide,
            ..100 => Change::Local,
            _ => Change::Repeat,
        });
        assert_eq!(ages, [0; 250]);
    }
}
