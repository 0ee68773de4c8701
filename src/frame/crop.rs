//! Resamples part of a frame straight from its own format. Tracking and training both crop through here.

use std::ops::Range;

use super::{Channel, Colour, Frame, PixelFormat, sampler::Sampler};
use crate::{geometry::Rect, vectorised::vectorised};

/// Red, green, blue and a fourth byte that is always 255.
pub type Pixel = [u8; 4];

/// What a crop shows beyond the frame: mid grey, which the network sees as zero.
pub const PADDING: Pixel = [128, 128, 128, 255];

const OPAQUE: u32 = 0xff00_0000;

impl Frame {
    /// Fills `out`, rows of `width` pixels, with `region` of the frame; what lies outside the frame is [`PADDING`].
    ///
    /// Sampling is bilinear. When shrinking, the two taps on each axis spread out to average the pixel's footprint,
    /// so only two rows of the frame are read for each row of `out`.
    pub fn crop_into(&self, region: &Rect, width: usize, out: &mut [Pixel]) {
        let Some(height) = out.len().checked_div(width) else { return };
        let columns = inside(region.x, region.w, width, self.width());
        let rows = if columns.is_empty() { 0..0 } else { inside(region.y, region.h, height, self.height()) };
        out[..rows.start * width].fill(PADDING);
        out[rows.end * width..].fill(PADDING);
        let out = &mut out[rows.start * width..rows.end * width];
        vectorised(
            #[inline(always)]
            || self.colours_into(region, [width, height], rows.start, out),
        );
        for row in out.chunks_exact_mut(width) {
            row[..columns.start].fill(PADDING);
            row[columns.end..].fill(PADDING);
        }
    }

    /// Fills `out`, rows of `width` samples, with the brightness of `region` (green, for RGB formats).
    /// Beyond the frame the edge repeats.
    pub fn brightness_into(&self, region: &Rect, width: usize, out: &mut [u8]) {
        let Some(height) = out.len().checked_div(width) else { return };
        let channel = self.layout.channels()[usize::from(!self.layout.format.is_yuv())];
        let mut sampler = Sampler::<1>::new(self.bytes(), &channel, 1, region, [width, height]);
        vectorised(
            #[inline(always)]
            || {
                for (y, row) in out.chunks_exact_mut(width).enumerate() {
                    sampler.row_into(y, row);
                }
            },
        );
    }

    /// Fills `out` with rows of a crop of `size`, from row `first` on.
    #[inline(always)]
    fn colours_into(&self, region: &Rect, size: [usize; 2], first: usize, out: &mut [Pixel]) {
        let (channels, rows) = (self.layout.channels(), (first..).zip(out.chunks_exact_mut(size[0])));
        let single = |channel: &Channel| (Sampler::<1>::new(self.bytes(), channel, 1, region, size), vec![0; size[0]]);
        match self.layout.format {
            PixelFormat::Grey => {
                let (mut sampler, mut greys) = single(&channels[0]);
                for (y, row) in rows {
                    sampler.row_into(y, &mut greys);
                    for (pixel, &grey) in row.iter_mut().zip(&greys) {
                        *pixel = ((u32::from(grey) * 0x01_0101) | OPAQUE).to_le_bytes();
                    }
                }
            }
            PixelFormat::Rgb | PixelFormat::Rgbx | PixelFormat::Bgr | PixelFormat::Bgrx => {
                let blue_first = channels[2].offset < channels[0].offset;
                let mut sampler =
                    Sampler::<4>::new(self.bytes(), &channels[2 * usize::from(blue_first)], 3, region, size);
                for (y, row) in rows {
                    sampler.row_into(y, row.as_flattened_mut());
                    for pixel in row {
                        let word = u32::from_le_bytes(*pixel);
                        *pixel = (if blue_first { word.swap_bytes() >> 8 } else { word } | OPAQUE).to_le_bytes();
                    }
                }
            }
            PixelFormat::Nv12 => {
                let ((mut sampler, mut lumas), matrix) = (single(&channels[0]), YuvMatrix::new(self.layout.colour));
                let (mut pairs, mut chromas) =
                    (Sampler::<2>::new(self.bytes(), &channels[1], 2, region, size), vec![[0; 2]; size[0]]);
                for (y, row) in rows {
                    sampler.row_into(y, &mut lumas);
                    pairs.row_into(y, chromas.as_flattened_mut());
                    for ((pixel, &luma), &[u, v]) in row.iter_mut().zip(&lumas).zip(&chromas) {
                        *pixel = matrix.to_rgb(luma, u, v);
                    }
                }
            }
            PixelFormat::I420 | PixelFormat::Yuy2 | PixelFormat::Uyvy => {
                let (mut planes, matrix) = (channels.each_ref().map(single), YuvMatrix::new(self.layout.colour));
                for (y, row) in rows {
                    for (sampler, samples) in &mut planes {
                        sampler.row_into(y, samples);
                    }
                    let [(_, lumas), (_, us), (_, vs)] = &planes;
                    for (((pixel, &luma), &u), &v) in row.iter_mut().zip(lumas).zip(us).zip(vs) {
                        *pixel = matrix.to_rgb(luma, u, v);
                    }
                }
            }
        }
    }
}

/// Which of `count` pixels over `length` from `start` have their centres between 0 and `limit`.
fn inside(start: f32, length: f32, count: usize, limit: u32) -> Range<usize> {
    let is_inside = |&i: &usize| (0.0..limit as f32).contains(&(start + (i as f32 + 0.5) * length / count as f32));
    (0..count).find(is_inside).zip((0..count).rfind(is_inside)).map_or(0..0, |(first, last)| first..last + 1)
}

/// Gains in units of `1 / ONE`.
struct YuvMatrix {
    black: i32,
    luma: i32,
    red_from_v: i32,
    green_from: [i32; 2],
    blue_from_u: i32,
}

impl YuvMatrix {
    const SHIFT: u32 = 13;
    const ONE: i32 = 1 << Self::SHIFT;

    fn new(colour: Colour) -> Self {
        let (kr, kb) = if colour.bt709 { (0.2126, 0.0722) } else { (0.299, 0.114) };
        let (black, luma, chroma) = if colour.full_range { (0, 1.0, 1.0) } else { (16, 255.0 / 219.0, 255.0 / 224.0) };
        let (red, blue) = (2.0 * (1.0 - kr) * chroma, 2.0 * (1.0 - kb) * chroma);
        let fixed = |gain: f32| (gain * Self::ONE as f32).round() as i32;
        Self {
            black,
            luma: fixed(luma),
            red_from_v: fixed(red),
            green_from: [kb * blue, kr * red].map(|share| fixed(-share / (1.0 - kr - kb))),
            blue_from_u: fixed(blue),
        }
    }

    #[inline(always)]
    fn to_rgb(&self, y: u8, u: u8, v: u8) -> Pixel {
        let (y, u, v) =
            ((i32::from(y) - self.black) * self.luma + Self::ONE / 2, i32::from(u) - 128, i32::from(v) - 128);
        let byte = |chroma: i32| ((y + chroma) >> Self::SHIFT).clamp(0, 255) as u32;
        let green = byte(u * self.green_from[0] + v * self.green_from[1]);
        (byte(v * self.red_from_v) | green << 8 | byte(u * self.blue_from_u) << 16 | OPAQUE).to_le_bytes()
    }
}
