//! The `[tracker]` section of the settings.

use serde::{Deserialize, Serialize};

/// The size of the retrieval memory.
pub const MEMORY_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrackerSettings {
    /// Run the temporal scan.
    pub temporal: bool,
    /// Run track attention on the retrieval memory.
    pub retrieval: bool,
    /// Memory entries averaged into the query.
    pub top_k: usize,
    /// Frames in the temporal window, the current one included; at most the model's own.
    pub window: usize,
    /// While the target is steady, read only the middle of most crops.
    pub glance: bool,
    /// How old the picture is that the operator clicks on.
    pub click_delay_ms: u32,
    /// How long an unseen target is followed on prediction before it is lost.
    pub coast_ms: u32,
    /// How long a lost target is searched for.
    pub give_up_s: f32,
}

impl Default for TrackerSettings {
    fn default() -> Self {
        Self {
            temporal: true,
            retrieval: true,
            top_k: 7,
            window: 8,
            glance: true,
            click_delay_ms: 0,
            coast_ms: 600,
            give_up_s: 60.0,
        }
    }
}

impl TrackerSettings {
    /// The error names the key.
    pub fn validate(&self) -> Result<(), String> {
        let limits = [
            ("top_k", self.top_k as f64, 1.0, MEMORY_ENTRIES as f64),
            ("window", self.window as f64, 1.0, 32.0),
            ("click_delay_ms", self.click_delay_ms.into(), 0.0, 2000.0),
            ("coast_ms", self.coast_ms.into(), 0.0, 60_000.0),
            ("give_up_s", self.give_up_s.into(), 0.0, 86_400.0),
        ];
        match limits.into_iter().find(|(_, value, least, most)| !(least..=most).contains(&value)) {
            Some((key, value, least, most)) => {
                Err(format!("tracker.{key} is {value}, but must be from {least} to {most}"))
            }
            None => Ok(()),
        }
    }
}
