//! Changes of colour and exposure, and sensor noise.

use glam::{Mat3, Vec3, vec3};

use super::dice::Dice;
use crate::{frame::Pixel, vectorised::vectorised};

/// An affine map of colours, about mid grey.
#[derive(Clone, Copy)]
pub struct Tone {
    matrix: Mat3,
    offset: Vec3,
}

impl Tone {
    pub const NEUTRAL: Self = Self { matrix: Mat3::IDENTITY, offset: Vec3::ZERO };

    /// A `strength` of 1 is about the difference between two cameras on two days.
    pub fn random(dice: &mut Dice, strength: f32) -> Self {
        let hue = Mat3::from_axis_angle(Vec3::ONE.normalize(), dice.normal(0.12 * strength));
        let contrast = dice.normal(0.22 * strength).exp();
        let cast = vec3(dice.normal(5.0), dice.normal(4.0), dice.normal(5.0));
        let matrix = Self::saturation(dice.normal(0.3 * strength).exp()).matrix * hue * contrast;
        Self { matrix, offset: (cast + dice.normal(16.0)) * strength }
    }

    /// A camera's own look: sometimes hazy, grey, or inverted as a black-hot thermal picture is.
    pub fn camera(dice: &mut Dice) -> Self {
        let mut tone = Self::random(dice, 0.9);
        if dice.chance(0.15) {
            tone.matrix *= dice.uniform(0.4, 0.8);
        }
        if dice.chance(0.12) {
            tone = tone
                .then(Self::saturation(0.0))
                .then(Self { matrix: Mat3::IDENTITY * dice.either(0.25, -1.0, 1.0), ..Self::NEUTRAL });
        }
        tone
    }

    pub fn shift(offset: Vec3) -> Self {
        Self { offset, ..Self::NEUTRAL }
    }

    fn saturation(share: f32) -> Self {
        let grey = Mat3::from_cols(Vec3::splat(0.3), Vec3::splat(0.59), Vec3::splat(0.11));
        Self { matrix: Mat3::IDENTITY * share + grey * (1.0 - share), offset: Vec3::ZERO }
    }

    pub fn then(self, next: Self) -> Self {
        Self { matrix: next.matrix * self.matrix, offset: next.matrix * self.offset + next.offset }
    }

    /// Also adds grey noise of up to `noise` levels, and makes every pixel opaque.
    pub fn apply(&self, pixels: &mut [Pixel], noise: f32, seed: u32) {
        let rows = self.matrix.transpose().to_cols_array_2d().map(|row| row.map(|gain| (gain * 256.0) as i32));
        let offsets = ((self.offset + 128.5 - self.matrix * Vec3::splat(128.0)) * 256.0).as_ivec3().to_array();
        let noise = (noise * 2.0) as i32;
        vectorised(
            #[inline(always)]
            || {
                for (index, pixel) in pixels.iter_mut().enumerate() {
                    let packed = i32::from_le_bytes(*pixel);
                    let [r, g, b] = [packed & 255, packed >> 8 & 255, packed >> 16 & 255];
                    let hash = (index as u32).wrapping_add(seed).wrapping_mul(0x9E37_79B1);
                    let grain = ((hash ^ hash >> 15).wrapping_mul(0x85EB_CA6B) as i32 >> 24) * noise;
                    let channel = |c: usize| {
                        ((rows[c][0] * r + rows[c][1] * g + rows[c][2] * b + offsets[c] + grain) >> 8).clamp(0, 255)
                    };
                    *pixel = (channel(0) | channel(1) << 8 | channel(2) << 16 | 255 << 24).to_le_bytes();
                }
            },
        );
    }
}
