//! A Mamba-in-Mamba block: template-first spatial scan, track attention, temporal scan.

use anyhow::Result;
use tch::Tensor;

use super::{
    Config, Switch, TrackAttention,
    parameters::{Layer, Scope},
    spatial::{SpatialScan, swing_order},
    temporal::{Past, TemporalScan},
};
use crate::ops::{self, Conv};

/// What a block keeps of the template. The template never depends on frames, so this is computed once per lock.
pub struct TemplateSummary {
    /// The attention-pooled token (eq. 3), `[batch, 1, 1, width]`.
    pub token: Tensor,
    /// Step 0 of the temporal scan.
    pub temporal_start: Tensor,
    /// Where the template's spatial scan ended, and each frame's begins.
    pub state: Tensor,
}

pub struct Block {
    spatial: SpatialScan,
    template_order: Tensor,
    pool_score: Conv,
    pool_output: Conv,
    pub attention: TrackAttention,
    temporal: TemporalScan,
}

impl Block {
    pub fn new(config: &Config, index: i64, scope: &Scope) -> Result<Self> {
        Ok(Self {
            spatial: SpatialScan::new(config.width, &config.spatial, &scope.child("spatial"))?,
            template_order: swing_order(config.template.grid(), index, scope.device()),
            pool_score: scope.conv("pool_score", Layer::linear(config.width, 1))?,
            pool_output: scope.conv("pool_output", Layer::linear(config.width, config.width).quiet())?,
            attention: TrackAttention::new(config.width, config.heads, config.embedding, &scope.child("attention"))?,
            temporal: TemporalScan::new(config, &scope.child("temporal"))?,
        })
    }

    /// Eq. 2. Gives the template's tokens for the next block.
    pub fn scan_template(&self, tokens: &Tensor) -> (Tensor, TemplateSummary) {
        let (tokens, state) = self.spatial.forward(tokens, &self.template_order, None);
        let normed = ops::rms_norm(&tokens).flatten(1, 2);
        let shares = self.pool_score.apply(&normed).transpose(1, 2).softmax(2, None);
        let pooled = ops::dots(&shares, &normed.transpose(1, 2)).unsqueeze(1);
        let summary = TemplateSummary {
            token: self.pool_output.apply(&pooled),
            temporal_start: self.temporal.narrow(&pooled),
            state,
        };
        (tokens, summary)
    }

    /// Gives the frames' tokens, and the temporal scan's input for the cache if that scan ran.
    pub fn scan_frames(
        &self,
        tokens: &Tensor,
        order: &Tensor,
        template: &TemplateSummary,
        (retrieval, query): (&Switch, &Tensor),
        (temporal, past): (&Switch, Past),
    ) -> (Tensor, Option<Tensor>) {
        let (tokens, _) = self.spatial.forward(&ops::add(tokens, &template.token), order, Some(&template.state));
        let tokens = retrieval.apply(tokens, |tokens| self.attention.forward(tokens, query));
        let mut narrow = None;
        let tokens = temporal.apply(tokens, |tokens| {
            self.temporal.forward(tokens, narrow.insert(self.temporal.narrow(tokens)), &template.temporal_start, past)
        });
        (tokens, narrow)
    }
}
