//! Where the tracker and the stream wait for frames and orders. The newest of each wins, and nobody waits to post.

use std::{
    sync::{Condvar, Mutex},
    time::Duration,
};

use super::{ring::Ring, worker::POLL};
use crate::{frame::Frame, protocol::Lock};

#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    Lock(Lock),
    Stop,
}

pub(super) struct Contents {
    pub(super) ring: Ring,
    pub(super) order: Option<Order>,
}

pub(super) struct Inbox {
    contents: Mutex<Contents>,
    changed: Condvar,
}

impl Inbox {
    pub(super) fn new(click_delay: Duration) -> Self {
        Self { contents: Mutex::new(Contents { ring: Ring::new(click_delay), order: None }), changed: Condvar::new() }
    }

    pub(super) fn post(&self, change: impl FnOnce(&mut Contents)) {
        change(&mut self.contents.lock().unwrap());
        self.changed.notify_all();
    }

    pub(super) fn newest_frame(&self) -> Option<Frame> {
        self.contents.lock().unwrap().ring.newest().map(|newest| newest.shot.frame.clone())
    }

    /// What `take` finds, now or within [`POLL`].
    pub(super) fn wait<T>(&self, mut take: impl FnMut(&mut Contents) -> Option<T>) -> Option<T> {
        let mut found = None;
        let is_empty = |contents: &mut Contents| {
            found = take(contents);
            found.is_none()
        };
        drop(self.changed.wait_timeout_while(self.contents.lock().unwrap(), POLL, is_empty).unwrap());
        found
    }
}
