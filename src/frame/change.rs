//! How much of a picture differs from the one before, going by its first channel.

use super::{Channel, Frame};

/// The pixels that are compared to tell how wide a change is, across and down.
const SAMPLES: [usize; 2] = [32, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Not one pixel differs.
    Repeat,
    Local,
    /// Over a quarter of the pixels, as a sensor's noise changes, and an encoder that refines a still image does not.
    Wide,
}

impl Frame {
    pub fn change_from(&self, earlier: &Self) -> Change {
        if self.layout != earlier.layout {
            return Change::Local;
        }
        let [Channel { offset, stride, step, width, height, .. }, ..] = self.layout.channels();
        let (new, old, [across, down]) = (self.bytes(), earlier.bytes(), SAMPLES);
        let at = |x: usize, y: usize| offset + y * stride + x * step;
        let samples = (0..across * down).map(|i| at(i % across * width / across, i / across * height / down));
        match samples.filter(|&i| new[i] != old[i]).count() {
            0 if (0..height).map(|y| at(0, y)..=at(width - 1, y)).all(|row| new[row.clone()] == old[row]) => {
                Change::Repeat
            }
            changed if 4 * changed > across * down => Change::Wide,
            _ => Change::Local,
        }
    }
}
