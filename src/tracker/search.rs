//! Chooses where to look for a lost target: one crop a frame, so that a lost frame costs about as much as any other.

use std::collections::VecDeque;

use super::likeness::Likeness;
use crate::{
    frame::Frame,
    geometry::{CropWindow, Rect, Vec2, vec2},
};

/// A place that was looked at is passed over for this many looks.
const REMEMBERED_LOOKS: usize = 16;
/// The share of a crop's side in which a target is found reliably.
const USEFUL_SHARE: f32 = 0.75;
/// Sweeps, and looks at home, try these scales in turn, since the target may have come nearer or gone farther.
const SWEEP_SCALES: [f32; 4] = [1.3, 2.0, 1.0, 0.7];
const HOME_SCALES: [f32; 4] = [0.6, 1.0, 1.7, 1.0];

#[derive(Clone, Copy)]
pub enum Place {
    /// Where the target's course would have taken it.
    Home {
        scale: f32,
    },
    Lead,
    Elsewhere(CropWindow),
}

#[derive(Default)]
pub struct Search {
    looks: usize,
    matches: usize,
    sweep: usize,
    tile: usize,
    visited: VecDeque<Rect>,
}

impl Search {
    /// Of every twelve looks, two go where the target is `expected`, one to the next tile of a sweep over the frame,
    /// and six to the lead if there is one. The rest go to what most resembles the target.
    pub fn next_place(&mut self, frame: &Frame, expected: &CropWindow, likeness: &Likeness, has_lead: bool) -> Place {
        self.looks += 1;
        let window = match self.looks % 12 {
            turn if has_lead && turn % 2 == 0 => return Place::Lead,
            1 | 7 => return Place::Home { scale: HOME_SCALES[(self.looks / 6 + 1) % HOME_SCALES.len()] },
            5 => None,
            _ => self.best_match(frame, likeness).map(|centre| CropWindow { centre, ..*expected }),
        };
        let window = window.unwrap_or_else(|| self.next_tile(frame, expected.side));
        self.visited.push_front(Rect::from_centre(window.centre, Vec2::splat(window.side * USEFUL_SHARE)));
        self.visited.truncate(REMEMBERED_LOOKS);
        Place::Elsewhere(window)
    }

    fn best_match(&mut self, frame: &Frame, likeness: &Likeness) -> Option<Vec2> {
        self.matches += 1;
        let (region, _) = tile(frame, likeness.reach(), self.matches);
        let mut best = (None, 0.0);
        for (point, score) in likeness.scores(frame, &region) {
            if score > best.1 && !self.visited.iter().any(|seen| seen.contains(point)) {
                best = (Some(point), score);
            }
        }
        best.0
    }

    fn next_tile(&mut self, frame: &Frame, side: f32) -> CropWindow {
        let side = side * SWEEP_SCALES[self.sweep % SWEEP_SCALES.len()];
        let (region, count) = tile(frame, Vec2::splat(side * USEFUL_SHARE), self.tile);
        self.tile += 1;
        if self.tile >= count {
            (self.tile, self.sweep) = (0, self.sweep + 1);
        }
        CropWindow { centre: region.centre(), side }
    }
}

/// Cuts the frame into equal tiles no larger than `most`. Gives tile `index`, counting round, and their number.
fn tile(frame: &Frame, most: Vec2, index: usize) -> (Rect, usize) {
    let grid = (frame.bounds().size() / most).ceil().max(Vec2::ONE);
    let (columns, count, size) = (grid.x as usize, grid.element_product() as usize, frame.bounds().size() / grid);
    let corner = vec2((index % columns) as f32, (index % count / columns) as f32) * size;
    (Rect::from_corners(corner, corner + size), count)
}
