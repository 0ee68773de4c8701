//! The frames between the camera and the tracker: the newest, and the history that a late click needs.
//!
//! The temporal window needs no more, because the tracker keeps it as features.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::video::Shot;

/// History beyond the click delay, which covers the time that a lock waits and takes.
const MARGIN: Duration = Duration::from_millis(250);
/// Past either bound the history is thinned, and still reaches back as far.
const MAX_BYTES: usize = 96 << 20;
const MAX_FRAMES: usize = 128;

pub(super) struct Ring {
    shots: VecDeque<Numbered>,
    history: Duration,
    pushed: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Numbered {
    /// Counts every frame since the start, so that a gap is the number of frames passed over.
    pub(super) number: u64,
    pub(super) shot: Shot,
    /// When its picture was taken, which for a repeated one is before the shot's own time.
    pub(super) taken: Instant,
}

impl Ring {
    pub(super) fn new(click_delay: Duration) -> Self {
        let history = if click_delay.is_zero() { Duration::ZERO } else { click_delay + MARGIN };
        Self { shots: VecDeque::new(), history, pushed: 0 }
    }

    pub(super) fn push(&mut self, shot: Shot, taken: Instant) {
        self.shots.retain(|old| shot.captured.duration_since(old.shot.captured) < self.history);
        self.pushed += 1;
        self.shots.push_back(Numbered { number: self.pushed, shot, taken });
        while self.shots.len() > MAX_FRAMES || self.bytes() > MAX_BYTES {
            let gap_left = |&i: &usize| self.shots[i + 1].shot.captured - self.shots[i - 1].shot.captured;
            let Some(least_missed) = (1..self.shots.len() - 1).min_by_key(gap_left) else { break };
            self.shots.remove(least_missed);
        }
    }

    fn bytes(&self) -> usize {
        self.shots.iter().map(|held| held.shot.frame.bytes().len()).sum()
    }

    pub(super) fn clear(&mut self) {
        self.shots.clear();
    }

    pub(super) fn newest(&self) -> Option<&Numbered> {
        self.shots.back()
    }

    /// The frame captured closest to `time`.
    pub(super) fn nearest(&self, time: Instant) -> Option<&Numbered> {
        self.shots.iter().min_by_key(|held| held.shot.captured.max(time) - held.shot.captured.min(time))
    }

    /// The frame to take after `number`: the oldest captured at `not_before` or later, else the newest.
    pub(super) fn after(&self, number: u64, not_before: Option<Instant>) -> Option<&Numbered> {
        let mut unseen = self.shots.iter().filter(|held| held.number > number);
        let newest = unseen.next_back()?;
        not_before.and_then(|time| unseen.find(|held| held.shot.captured >= time)).or(Some(newest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Frame, Layout, PixelFormat};

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// Frames 1 to 100, frame `n` captured `20 n` ms after the start.
    fn filled(click_delay: Duration, side: u32) -> (Ring, Instant) {
        let layout = Layout::tight(PixelFormat::Grey, side, side);
        let frame = Frame::new(vec![0; layout.bytes_needed()], layout, Duration::ZERO).unwrap();
        let (mut ring, start) = (Ring::new(click_delay), Instant::now());
        for captured in (1..=100).map(|n| start + ms(20 * n)) {
            ring.push(Shot { frame: frame.clone(), captured, arrived: captured, fps: 50.0 }, captured);
        }
        (ring, start)
    }

    #[test]
    fn with_no_click_delay_only_the_newest_is_held() {
        let (ring, start) = filled(Duration::ZERO, 4);
        assert_eq!((ring.shots.len(), ring.nearest(start).unwrap().number), (1, 100));
        assert_eq!(ring.after(3, None).unwrap().number, 100);
        assert!(ring.after(100, None).is_none());
    }

    #[test]
    fn a_late_click_finds_its_frame_and_a_way_forward() {
        let (ring, start) = filled(ms(300), 4);
        assert_eq!(ring.nearest(start + ms(1705)).unwrap().number, 85);
        assert_eq!(ring.after(85, Some(start + ms(1750))).unwrap().number, 88);
        assert_eq!(ring.after(99, Some(start + ms(9000))).unwrap().number, 100);
        assert_eq!(ring.after(85, None).unwrap().number, 100);
    }

    #[test]
    fn large_frames_thin_the_history_but_do_not_shorten_it() {
        let (ring, start) = filled(ms(1000), 2500);
        assert!(ring.bytes() <= MAX_BYTES);
        assert!((45..=100).all(|n| ring.nearest(start + ms(20 * n)).unwrap().number.abs_diff(n) <= 4));
    }
}
