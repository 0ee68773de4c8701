//! The shape of a network. It travels inside the weights file.

use serde::{Deserialize, Serialize};

/// Crop pixels per token, on each axis.
pub const TOKEN_PX: i64 = 16;
/// What the middle of a search crop leaves out at each edge, and how many of the target's sides it must still show.
const MARGIN_TOKENS: i64 = 2;
const LEAST_MIDDLE_CONTEXT: f32 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// The network at the size its authors describe.
    Paper,
    /// The network that flies.
    Flight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TokeniserKind {
    /// One convolution of kernel 36.
    Patch,
    /// MobileNetV4-small to stride 16.
    Stem,
}

/// A square crop around a box.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct CropConfig {
    pub px: i64,
    /// The crop's side over the box's.
    pub context: f32,
}

impl CropConfig {
    /// Tokens on each axis.
    pub fn grid(&self) -> i64 {
        self.px / TOKEN_PX
    }

    pub fn pixels(&self) -> usize {
        (self.px * self.px) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ScanConfig {
    pub channels: i64,
    pub states: i64,
    /// Width of the bottleneck that the selection is computed through, if there is one.
    pub rank: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub tokeniser: TokeniserKind,
    pub search: CropConfig,
    pub template: CropConfig,
    /// The crop that the retrieval memory and the tap head see.
    pub view: CropConfig,
    pub width: i64,
    pub blocks: i64,
    pub heads: i64,
    /// Width of the projection that search and template tokens are correlated in, if they are.
    pub correlation: Option<i64>,
    pub spatial: ScanConfig,
    pub temporal: ScanConfig,
    /// Frames in the temporal window, the current one included.
    pub window: i64,
    /// Video frames between those of the window.
    pub window_stride: i64,
    /// Scan time forwards over cached inputs; otherwise both ways, recomputing the window at each step.
    pub causal: bool,
    /// Width of the memory encoder, and of the embeddings it gives.
    pub embedding: i64,
    /// Widths of the head's 3x3 layers.
    pub head: Vec<i64>,
}

impl Preset {
    pub fn config(self) -> Config {
        match self {
            Self::Paper => Config {
                tokeniser: TokeniserKind::Patch,
                search: CropConfig { px: 256, context: 4.0 },
                template: CropConfig { px: 256, context: 2.0 },
                view: CropConfig { px: 64, context: 1.1 },
                width: 384,
                blocks: 24,
                heads: 6,
                correlation: None,
                spatial: ScanConfig { channels: 768, states: 16, rank: Some(112) },
                temporal: ScanConfig { channels: 384, states: 16, rank: Some(112) },
                window: 8,
                window_stride: 2,
                causal: false,
                embedding: 128,
                head: vec![256, 128, 64, 32],
            },
            Self::Flight => Config {
                tokeniser: TokeniserKind::Stem,
                search: CropConfig { px: 192, context: 4.0 },
                template: CropConfig { px: 96, context: 2.0 },
                // The template's geometry, so that views can be correlated as a second template.
                view: CropConfig { px: 96, context: 2.0 },
                width: 96,
                blocks: 3,
                heads: 4,
                correlation: Some(64),
                spatial: ScanConfig { channels: 128, states: 8, rank: Some(32) },
                temporal: ScanConfig { channels: 16, states: 4, rank: None },
                window: 8,
                window_stride: 2,
                causal: true,
                embedding: 64,
                head: vec![64, 64],
            },
        }
    }
}

impl Config {
    /// The whole search crop; then its middle, at the same scale, if the network can read that alone.
    pub fn search_crops(&self) -> impl Iterator<Item = CropConfig> {
        let px = self.search.px - 2 * MARGIN_TOKENS * TOKEN_PX;
        let context = self.search.context * px as f32 / self.search.px as f32;
        let middle = (self.causal && context >= LEAST_MIDDLE_CONTEXT).then_some(CropConfig { px, context });
        [self.search].into_iter().chain(middle)
    }

    /// Refuses shapes that cannot be built, or that would take absurd memory. The error names the field.
    pub fn validate(&self) -> Result<(), String> {
        let mut sizes = vec![
            ("width", self.width, 1, 2048),
            ("blocks", self.blocks, 1, 64),
            ("heads", self.heads, 1, 64),
            ("correlation", self.correlation.unwrap_or(1), 1, 2048),
            ("window", self.window, 2, 32),
            ("window_stride", self.window_stride, 1, 8),
            ("embedding", self.embedding, 1, 2048),
        ];
        sizes.extend(self.head.iter().map(|&width| ("head", width, 1, 2048)));
        for (name, scan) in [("spatial", self.spatial), ("temporal", self.temporal)] {
            sizes.extend([
                (name, scan.channels, 1, 4096),
                (name, scan.states, 1, 16),
                (name, scan.rank.unwrap_or(1), 1, 4096),
            ]);
        }
        if let Some((name, value, least, most)) = sizes.into_iter().find(|(_, v, least, most)| v < least || v > most) {
            return Err(format!("{name} has {value}, which is not between {least} and {most}"));
        }
        for (name, crop) in [("search", self.search), ("template", self.template), ("view", self.view)] {
            if !(64..=512).contains(&crop.px) || crop.px % (2 * TOKEN_PX) != 0 || !(1.0..=8.0).contains(&crop.context) {
                return Err(format!("{name} must be 64 to 512 px in steps of 32, with a context of 1 to 8"));
            }
        }
        if self.width % self.heads != 0 {
            return Err("width must be a multiple of heads".into());
        }
        Ok(())
    }
}
