//! Finds a lost target again: keeps the likeliest thing seen as a lead, and looks at it until it is confirmed or fades.

use super::{
    likeness::Likeness,
    motion::Motion,
    search::{Place, Search},
    sighting::{Expectation, Sighting},
};
use crate::{
    frame::Frame,
    geometry::{CropWindow, Rect},
};

/// The log-odds that a sighting must overcome to be confirmed, and what is added when far from the target's course.
const DOUBT: f32 = 1.0;
const DOUBT_WHEN_FAR: f32 = 1.0;
/// In place of those two, since another scene seldom holds the target.
const DOUBT_AFTER_CUT: f32 = 2.2;
/// Log-odds above which a new lead is looked at again at once, and below which a lead is dropped.
/// Both are low: a target that has changed while unseen is often a poor match, and still the best in the frame.
const PROMISING: f32 = -5.0;
const FADED: f32 = -7.0;
/// How much likelier a sighting must be than the lead to replace it, since the best of many looks flatters.
const LOYALTY: f32 = 0.5;
/// A sighting that overlaps the lead this much is of the lead.
const SAME_LEAD_IOU: f32 = 0.2;
/// How a lead follows its sightings.
const LEAD_SPREAD: f32 = 1.0;
const LEAD_TRUST: f32 = 0.7;
const LEAD_RESIZING: f32 = 0.4;

pub struct Lead {
    pub motion: Motion,
    pub odds: f32,
    /// Whether the next frame should look at it again.
    urgent: bool,
}

#[derive(Default)]
pub struct Recovery {
    pub lead: Option<Lead>,
    search: Search,
    looking_at_lead: bool,
    after_cut: bool,
}

impl Recovery {
    pub fn after_cut() -> Self {
        Self { after_cut: true, ..Self::default() }
    }

    /// Where this frame's look should go. `home` is where the target's course leads; a crop is `context` times a box.
    pub fn next_look(&mut self, frame: &Frame, home: &Expectation, context: f32, likeness: &Likeness) -> Expectation {
        let window = CropWindow::around(&home.rect, context);
        let place = match &self.lead {
            Some(lead) if lead.urgent => Place::Lead,
            lead => self.search.next_place(frame, &window, likeness, lead.is_some()),
        };
        self.looking_at_lead = matches!(place, Place::Lead);
        match (place, &self.lead) {
            (Place::Lead, Some(lead)) => Expectation { rect: lead.motion.predicted(), spread: LEAD_SPREAD },
            (Place::Home { scale }, _) => {
                Expectation { rect: Rect::from_centre(home.rect.centre(), home.rect.size() * scale), ..*home }
            }
            (Place::Elsewhere(other), _) => Expectation {
                rect: Rect::from_centre(other.centre, home.rect.size() * other.side / window.side),
                spread: f32::INFINITY,
            },
            (Place::Lead, None) => *home,
        }
    }

    /// Takes what that look saw, with its log-odds on looks alone. Says whether it confirms the lead.
    pub fn consider(&mut self, sighting: &Sighting, odds: f32, home: &Expectation) -> bool {
        let farness = 1.0 - (-home.squared_miss(&sighting.rect) / 2.0).exp();
        let odds = odds - if self.after_cut { DOUBT_AFTER_CUT } else { DOUBT + DOUBT_WHEN_FAR * farness };
        let confirms = self.looking_at_lead && odds > 0.0;
        match &mut self.lead {
            Some(lead) if self.looking_at_lead => {
                lead.motion.correct(sighting.rect.centre(), LEAD_TRUST);
                lead.motion.resize(sighting.rect.size(), LEAD_RESIZING);
                (lead.odds, lead.urgent) = (lead.odds.midpoint(odds), confirms);
            }
            Some(lead) if lead.motion.predicted().iou(&sighting.rect) > SAME_LEAD_IOU => {
                lead.motion.correct(sighting.rect.centre(), LEAD_TRUST);
                lead.odds = lead.odds.max(odds);
            }
            lead if lead.as_ref().is_none_or(|lead| odds > lead.odds + LOYALTY) => {
                *lead = Some(Lead { motion: Motion::new(&sighting.rect), odds, urgent: odds > PROMISING });
            }
            _ => {}
        }
        self.lead.take_if(|lead| lead.odds < FADED);
        confirms
    }
}
