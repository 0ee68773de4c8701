//! A training recipe, as read from its TOML file.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tch::Kind;

use super::{clip::LEAST_FRAMES, pretrained::STEM_PREFIX};
use crate::model::Preset;

/// Paths are taken from the data folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub preset: Preset,
    pub seed: u64,
    /// timm's safetensors file for the stem.
    pub pretrained_stem: Option<PathBuf>,
    pub steps: u64,
    /// Clips in a batch.
    pub clips: NonZeroU64,
    /// Search frames in a clip; the temporal window's length if absent.
    frames: Option<usize>,
    /// Parameters whose names start with one of these are left as they are.
    #[serde(default)]
    frozen: Vec<String>,
    /// Compute activations in bf16. Weights and the optimiser stay in fp32.
    pub bf16: bool,
    pub learning_rate: f64,
    /// A pretrained filter's step, as a share of its own size.
    pub stem_relative_rate: f64,
    pub weight_decay: f64,
    pub max_gradient_norm: f64,
    pub warm_up_steps: u64,
    /// The share of the run, at its end, over which the rate falls linearly to zero.
    pub decay_share: f64,
    /// Seconds between checkpoints, each with a validation.
    pub checkpoint_s: f64,
    pub validation_batches: NonZeroU64,
    /// Memory for decoded images.
    pub cache_gb: f32,
    #[serde(default)]
    pub stills: Vec<StillsRecipe>,
    #[serde(default)]
    pub videos: Vec<VideosRecipe>,
    #[serde(default)]
    pub validation: Vec<VideosRecipe>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StillsRecipe {
    pub path: PathBuf,
    /// The set's share of clips, against the other sets' weights.
    pub weight: f32,
    /// The share of its clips that move a cut-out over another backdrop; the rest move the whole image.
    #[serde(default)]
    pub pasted: f32,
    /// Seen from above, so its objects turn freely and it makes a good backdrop.
    #[serde(default)]
    pub aerial: bool,
    /// Objects of one category look alike, so one may stand in for another side of the target.
    #[serde(default)]
    pub categories: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VideosRecipe {
    pub path: PathBuf,
    pub weight: f32,
    /// A clip takes every n-th frame, for an n up to this.
    pub max_stride: NonZeroUsize,
}

impl Recipe {
    /// `overrides` are `KEY=VALUE`.
    pub fn read(path: &Path, overrides: &[String]) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let mut layers = config::Config::builder().add_source(config::File::from_str(&text, config::FileFormat::Toml));
        for entry in overrides {
            let (key, value) = entry.split_once('=').with_context(|| format!("--set {entry} is not KEY=VALUE"))?;
            layers = layers.set_override(key, value)?;
        }
        if let Ok(preset) = layers.build_cloned()?.get_string("preset") {
            layers = layers.set_override("preset", preset.to_lowercase())?;
        }
        let recipe: Self = layers.build()?.try_deserialize()?;
        recipe.validate()?;
        Ok(recipe)
    }

    fn validate(&self) -> Result<()> {
        let amounts = [
            ("learning_rate", self.learning_rate),
            ("stem_relative_rate", self.stem_relative_rate),
            ("weight_decay", self.weight_decay),
            ("max_gradient_norm", self.max_gradient_norm),
            ("decay_share", self.decay_share),
            ("checkpoint_s", self.checkpoint_s),
            ("cache_gb", self.cache_gb.into()),
        ];
        for (key, amount) in amounts {
            ensure!(amount.is_finite() && amount >= 0.0, "{key} is {amount}, but must be 0 or more");
        }
        ensure!(self.clips.get() <= 1024, "clips is {}, but at most 1024 fit a batch", self.clips);
        let config = self.preset.config();
        let allowed = if config.causal { LEAST_FRAMES } else { config.window as usize }..=config.window as usize;
        ensure!(allowed.contains(&self.frames()), "frames is {}, but must be in {allowed:?}", self.frames());
        ensure!(
            self.frozen.iter().all(|prefix| prefix.starts_with(STEM_PREFIX)),
            "frozen may name only parts of {STEM_PREFIX}"
        );
        let videos = self.videos.iter().chain(&self.validation).map(|set| (&set.path, set.weight));
        for (path, weight) in self.stills.iter().map(|set| (&set.path, set.weight)).chain(videos) {
            ensure!(weight.is_finite() && weight > 0.0, "the weight of {} must be above 0", path.display());
        }
        ensure!(!self.stills.is_empty() || !self.videos.is_empty(), "it names no stills and no videos");
        Ok(())
    }

    pub fn frames(&self) -> usize {
        self.frames.unwrap_or(self.preset.config().window as usize)
    }

    pub fn is_frozen(&self, parameter: &str) -> bool {
        self.frozen.iter().any(|prefix| parameter.starts_with(prefix))
    }

    /// The type of activations.
    pub fn kind(&self) -> Kind {
        if self.bf16 { Kind::BFloat16 } else { Kind::Float }
    }

    /// The share of the full rate at `step`, with that much of the run done.
    pub fn rate_share(&self, step: u64, done: f64) -> f64 {
        let warm_up = (step + 1) as f64 / (self.warm_up_steps + 1) as f64;
        warm_up.min((1.0 - done) / self.decay_share).clamp(0.0, 1.0)
    }
}
