//! The video that `track --render` writes: each frame with its box, and perhaps the heat map.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use super::output::{Draft, Output};
use crate::{
    frame::{Frame, Layout, Pixel, PixelFormat},
    geometry::{Rect, Vec2, vec2},
    tracker::{Estimate, Heatmap, State},
};

#[cfg(feature = "video")]
use crate::video::FileWriter;

/// How much of the picture the hottest place hides.
const HEAT_OPACITY: f32 = 0.7;

#[cfg(not(feature = "video"))]
enum FileWriter {}

#[cfg(not(feature = "video"))]
impl FileWriter {
    fn create(_: &std::path::Path) -> anyhow::Result<Self> {
        anyhow::bail!("this build writes no video")
    }

    fn write(&mut self, _: &Frame) -> anyhow::Result<()> {
        match *self {}
    }

    fn finish(self) -> anyhow::Result<()> {
        match self {}
    }
}

pub struct Render {
    writer: FileWriter,
    draft: Draft,
    interrupted: Arc<AtomicBool>,
}

impl Render {
    pub fn create(output: &Output) -> anyhow::Result<Self> {
        // A first signal becomes an error, so that the draft is removed. A second kills as usual.
        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
            flag::register(signal, Arc::clone(&interrupted))?;
        }
        let draft = output.draft()?;
        Ok(Self { writer: FileWriter::create(draft.path()).map_err(|error| draft.blame(error))?, draft, interrupted })
    }

    pub fn write(&mut self, frame: &Frame, estimate: &Estimate, heatmap: Option<&Heatmap>) -> anyhow::Result<()> {
        anyhow::ensure!(!self.interrupted.load(Relaxed), "interrupted");
        self.writer.write(&annotate(frame, estimate, heatmap)?).map_err(|error| self.draft.blame(error))
    }

    pub fn finish(self) -> anyhow::Result<Draft> {
        self.writer.finish().map_err(|error| self.draft.blame(error))?;
        Ok(self.draft)
    }
}

fn annotate(frame: &Frame, estimate: &Estimate, heatmap: Option<&Heatmap>) -> anyhow::Result<Frame> {
    let (width, height) = (frame.width() as usize, frame.height() as usize);
    let mut canvas = Canvas { pixels: vec![[0; 4]; width * height], width, bounds: frame.bounds() };
    frame.crop_into(&frame.bounds(), width, &mut canvas.pixels);
    if let Some(heatmap) = heatmap {
        canvas.paint(&heatmap.region, |point, pixel| glow(pixel, heat_at(heatmap, point)));
    }
    let colour = match estimate.state {
        State::Tracking => [0, 255, 0, 255],
        State::Coasting => [255, 190, 0, 255],
        State::Lost => [255, 0, 0, 255],
    };
    for edge in &estimate.rect.border((height as f32 / 360.0).round().max(2.0)) {
        canvas.paint(edge, |_, pixel| *pixel = colour);
    }
    let layout = Layout::tight(PixelFormat::Rgbx, frame.width(), frame.height());
    Ok(Frame::new(canvas.pixels.into_flattened(), layout, frame.time)?)
}

struct Canvas {
    pixels: Vec<Pixel>,
    width: usize,
    bounds: Rect,
}

impl Canvas {
    /// Calls `brush` with the centre of each pixel in `region`.
    fn paint(&mut self, region: &Rect, brush: impl Fn(Vec2, &mut Pixel)) {
        let Some(region) = region.intersection(&self.bounds) else { return };
        let (min, max) = (region.min().round().as_uvec2(), region.max().round().as_uvec2());
        for (y, row) in (0..max.y).zip(self.pixels.chunks_mut(self.width)).skip(min.y as usize) {
            for (x, pixel) in (0..max.x).zip(row).skip(min.x as usize) {
                brush(vec2(x as f32, y as f32) + 0.5, pixel);
            }
        }
    }
}

fn heat_at(map: &Heatmap, point: Vec2) -> f32 {
    let last = (map.side - 1) as f32;
    let cell =
        ((point - map.region.min()) / map.region.size() * map.side as f32 - 0.5).clamp(Vec2::ZERO, Vec2::splat(last));
    let value = |x: f32, y: f32| map.values[y as usize * map.side + x as usize];
    let (low, high, share) = (cell.floor(), cell.ceil(), cell.fract());
    let along = |y| value(low.x, y) * (1.0 - share.x) + value(high.x, y) * share.x;
    along(low.y) * (1.0 - share.y) + along(high.y) * share.y
}

/// Tints from blue through red to yellow. Cold places keep a trace, which shows how far the map reaches.
fn glow(pixel: &mut Pixel, heat: f32) {
    let tint = [2.0 * heat, 2.0 * heat - 1.0, 0.6 - 1.5 * heat].map(|share| 255.0 * share.clamp(0.0, 1.0));
    let opacity = HEAT_OPACITY * (0.3 + 0.7 * heat);
    for (channel, tint) in pixel.iter_mut().zip(tint) {
        *channel = (f32::from(*channel) * (1.0 - opacity) + tint * opacity) as u8;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_box_surrounds_the_target_and_the_heat_lies_on_its_cell() {
        let frame = Frame::new(vec![100; 64 * 48], Layout::tight(PixelFormat::Grey, 64, 48), Duration::ZERO).unwrap();
        let rect = Rect::new(-5.0, 4.0, 15.0, 6.0);
        let estimate = Estimate { rect, confidence: 1.0, state: State::Tracking, time: frame.time };
        let heatmap = Heatmap { region: Rect::new(30.0, 20.0, 40.0, 40.0), side: 2, values: vec![0.0, 1.0, 0.0, 0.0] };
        let drawn = annotate(&frame, &estimate, Some(&heatmap)).unwrap();
        let pixel = |x: usize, y: usize| drawn.bytes().as_chunks::<4>().0[y * 64 + x];
        assert_eq!([pixel(0, 3), pixel(10, 6), pixel(11, 11)], [[0, 255, 0, 255]; 3]);
        assert_eq!([pixel(9, 4), pixel(12, 6), pixel(29, 30)], [[100, 100, 100, 255]; 3]);
        assert!(pixel(62, 25)[0] > 200 && pixel(32, 25)[0] < 100);
    }
}
