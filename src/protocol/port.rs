//! What the camera protocol is told of the camera and the tracker, and what it asks of them.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::{
    geometry::{Rect, Vec2},
    tracker::{Estimate, Selection},
};

/// The state of capture and tracker, which the heartbeat reflects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// No frame yet, or the model is loading. Locks are temporarily rejected.
    #[default]
    Starting,
    Ready,
    /// The source has stalled, ended or failed. Locks are temporarily rejected; a held lock is kept.
    NoVideo,
    /// The tracker cannot run, and locks fail. The text goes to the ground, so it must hold no secret.
    Fault(String),
}

/// The frames that the tracker sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VideoFormat {
    pub width: u32,
    pub height: u32,
    /// 0 if unknown.
    pub fps: f32,
}

/// Where the ground finds the video.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StreamAddress {
    /// A full URI. Any user and password are left out of what is advertised, and a host of `0.0.0.0` or `[::]` is
    /// replaced, link by link, with an address of this computer that the peer can reach.
    Rtsp(String),
    /// RTP pushed to this UDP port of the ground station.
    Rtp(u16),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    H264,
    H265,
}

/// The video that the operator clicks on. It shows the tracker's whole frame, at any scale.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub address: StreamAddress,
    pub encoding: Encoding,
    /// 0 if unknown.
    pub bits_per_s: u32,
    /// The stream's size and rate, where they differ from the camera's.
    pub format: Option<VideoFormat>,
}

/// All that the ground can ask about the camera.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CameraState {
    pub health: Health,
    /// The latest known, kept through an outage.
    pub format: Option<VideoFormat>,
    pub stream: Option<Stream>,
}

/// What the operator chose, from 0 to 1 across the frame with the origin top left.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Rectangle(Rect),
    Point { x: f32, y: f32 },
}

impl Target {
    /// The same choice in the pixels of a frame of `size`.
    pub fn selection(&self, size: Vec2) -> Selection {
        match *self {
            Self::Rectangle(rect) => Selection::Box(Rect::from_corners(rect.min() * size, rect.max() * size)),
            // A click on the right or bottom edge still falls on a pixel.
            Self::Point { x, y } => Selection::Point((Vec2::new(x, y) * size).min(size - 0.5)),
        }
    }
}

/// An accepted lock, which replaces any earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lock {
    /// Counts locks from 1. A [`Report`] names it, so that a late estimate of the previous target is never sent.
    pub id: u64,
    pub target: Target,
    /// When the command arrived.
    pub received: Instant,
}

/// The tracker's latest word on a lock.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The [`Lock::id`] it answers.
    pub lock: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Estimate(Sighting),
    /// The lock is over: the tracker refused the selection or gave up. The reason goes to the ground.
    Ended(String),
}

/// An estimate with what is needed to place it in the picture and in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub estimate: Estimate,
    /// The size in pixels of the frame that the estimate describes.
    pub frame_size: Vec2,
    /// When that frame was captured. A repeated picture keeps the time of its first showing.
    pub captured: Instant,
}

/// A lock or stop addressed to this camera and its answer, for the flight log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommandRecord {
    #[serde(skip)]
    pub received: Instant,
    pub system: u8,
    pub component: u8,
    /// The MAV_CMD number.
    pub command: u16,
    /// NaN, which JSON writes as null, where the sender left one unset.
    pub params: [f32; 7],
    /// The MAV_RESULT number; 0 is accepted.
    pub result: u8,
    /// The [`Lock::id`] that it started, if it did.
    pub lock: Option<u64>,
}

impl CommandRecord {
    /// The result in words.
    pub fn verdict(&self) -> &'static str {
        match self.result {
            0 => "accepted",
            1 => "there is no video",
            2 => "a parameter is bad, or the sender is not allowed",
            _ => "the tracker cannot run",
        }
    }
}
