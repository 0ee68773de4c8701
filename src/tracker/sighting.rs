//! Reads a crop's cells as one sighting, given where the target was expected.

use super::Heatmap;
use crate::{
    geometry::{CropWindow, Rect, Vec2},
    model::Cell,
};

/// Under 1, since the network has learnt some of this prior itself.
const MISS_WEIGHT: f32 = 0.7;
/// A change of shape, as summed log ratios of the sides, that is no surprise.
const USUAL_RESHAPING: f32 = 0.2;
/// Keeps sums of exponentials finite.
const MAX_EVIDENCE: f32 = 60.0;
/// Cells whose boxes overlap this much speak of one object.
const SAME_OBJECT_IOU: f32 = 0.4;

/// Where the target should be.
#[derive(Clone, Copy)]
pub struct Expectation {
    pub rect: Rect,
    /// The likely miss, in target sides; infinite when it could be anywhere.
    pub spread: f32,
}

impl Expectation {
    /// The square of how far `rect` is from here, in spreads.
    pub fn squared_miss(&self, rect: &Rect) -> f32 {
        rect.centre().distance_squared(self.rect.centre()) / (self.spread * self.rect.side()).powi(2)
    }

    /// The log of how plausible `rect` is, 0 at best. Its tail is heavy, since targets do sometimes jump.
    fn log_prior(&self, rect: &Rect) -> f32 {
        let reshaping = (rect.size() / self.rect.size()).ln().abs().element_sum();
        -MISS_WEIGHT * (1.0 + self.squared_miss(rect) / 2.0).ln() - (reshaping - USUAL_RESHAPING).max(0.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// In frame pixels.
    pub rect: Rect,
    /// The probability that this is the target, if the target is in the crop.
    pub share: f32,
    /// The log-odds that this is the target, against its absence.
    pub evidence: f32,
    /// The IoU that the box is expected to have.
    pub quality: f32,
}

impl Sighting {
    pub fn nothing(rect: Rect) -> Self {
        Self { rect, share: 0.0, evidence: -MAX_EVIDENCE, quality: 0.0 }
    }
}

pub fn read(cells: &[Cell], window: &CropWindow, expected: &Expectation) -> (Sighting, Heatmap) {
    let weigh = |cell: &Cell| {
        let rect = window.to_frame(&cell.rect);
        let log_weight = if rect.is_valid() { cell.evidence + expected.log_prior(&rect) } else { -MAX_EVIDENCE };
        (rect, log_weight.clamp(-MAX_EVIDENCE, MAX_EVIDENCE).exp(), cell.quality)
    };
    let weighed: Vec<_> = cells.iter().map(weigh).collect();
    let total = weighed.iter().map(|(_, weight, _)| weight).sum::<f32>();
    let best = weighed.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(expected.rect, |best| best.0);

    let (mut mass, mut centre, mut size, mut quality) = (0.0, Vec2::ZERO, Vec2::ZERO, 0.0);
    for (rect, weight, cell_quality) in weighed.iter().filter(|(rect, ..)| rect.iou(&best) > SAME_OBJECT_IOU) {
        mass += weight;
        centre += rect.centre() * weight;
        size += rect.size() * weight;
        quality += cell_quality * weight;
    }
    let rect = Rect::from_centre(centre / mass, size / mass);
    let sighting = Sighting { rect, share: (mass / total).min(1.0), evidence: mass.ln(), quality: quality / mass };
    // Absence has an evidence of 0, so the map dims when the target is not there.
    let values = weighed.iter().map(|(_, weight, _)| (weight / (total + 1.0)).sqrt()).collect();
    (sighting, Heatmap { region: window.bounds(), side: cells.len().isqrt(), values })
}
