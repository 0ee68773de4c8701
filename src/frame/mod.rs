//! Video frames in the formats cameras deliver, and crops from them.

mod change;
mod crop;
mod layout;
mod sampler;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc, time::Duration};

pub use change::Change;
pub use crop::{PADDING, Pixel};
pub use layout::{Channel, Colour, Layout, PixelFormat, Plane};

use crate::geometry::Rect;

/// The longest side of a frame that is accepted, in pixels.
pub const MAX_SIDE: u32 = 16_384;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0}x{1} px is not between 1 and {MAX_SIDE} px a side")]
    Size(u32, u32),
    #[error("a frame's layout needs {needed} bytes but its buffer holds {held}")]
    Truncated { needed: usize, held: usize },
}

/// One picture and its capture time. Clones share the pixels, which may be a camera's own buffer.
#[derive(Clone)]
pub struct Frame {
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    layout: Layout,
    /// The tracker's clock: capture time since any fixed origin.
    pub time: Duration,
}

impl Frame {
    pub fn new(
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        layout: Layout,
        time: Duration,
    ) -> Result<Self, FrameError> {
        if ![layout.width, layout.height].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(FrameError::Size(layout.width, layout.height));
        }
        let (needed, held) = (layout.bytes_needed(), bytes.as_ref().len());
        if held < needed {
            return Err(FrameError::Truncated { needed, held });
        }
        Ok(Self { bytes: Arc::new(bytes), layout, time })
    }

    /// Wraps a decoded still image.
    pub fn from_image(image: image::DynamicImage, time: Duration) -> Result<Self, FrameError> {
        let (width, height) = (image.width(), image.height());
        match image {
            image::DynamicImage::ImageLuma8(grey) => {
                Self::new(grey.into_raw(), Layout::tight(PixelFormat::Grey, width, height), time)
            }
            other => Self::new(other.into_rgb8().into_raw(), Layout::tight(PixelFormat::Rgb, width, height), time),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn width(&self) -> u32 {
        self.layout.width
    }

    pub fn height(&self) -> u32 {
        self.layout.height
    }

    pub fn bounds(&self) -> Rect {
        Rect::new(0.0, 0.0, self.width() as f32, self.height() as f32)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({}x{} {:?} at {:?})", self.width(), self.height(), self.layout.format, self.time)
    }
}

/// A finite run of frames, none dropped: a video file or a folder of images.
pub trait FrameSource: Iterator<Item = anyhow::Result<Frame>> + Send {}

impl<T: Iterator<Item = anyhow::Result<Frame>> + Send> FrameSource for T {}
