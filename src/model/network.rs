//! The whole network, as functions of tensors. Training and streaming both go through these.

use anyhow::Result;
use tch::{Device, Tensor};

use super::{
    Config, CropConfig, Switch, Weights,
    block::{Block, TemplateSummary},
    correlation::Correlation,
    head::{CentreHead, TapHead},
    memory_encoder::MemoryEncoder,
    parameters::{Parameters, Scope},
    search_grid::SearchGrid,
    temporal::Past,
    tokeniser::Tokeniser,
};
use crate::ops;

/// What the network keeps of a lock. Each tensor has one row for each frame that it will be used with.
pub struct Template {
    pub keys: Option<Tensor>,
    pub blocks: Vec<TemplateSummary>,
}

/// Repeats each row of `tensor` for `frames` frames.
pub fn for_frames(tensor: &Tensor, frames: i64) -> Tensor {
    let mut shape = tensor.size();
    shape.insert(1, frames);
    tensor.unsqueeze(1).expand(shape, false).contiguous().flatten(0, 1)
}

impl Template {
    /// Repeats each row for `frames` frames.
    pub fn for_frames(&self, frames: i64) -> Self {
        let repeat = |tensor| for_frames(tensor, frames);
        let blocks = self.blocks.iter().map(|TemplateSummary { token, temporal_start, state }| TemplateSummary {
            token: repeat(token),
            temporal_start: repeat(temporal_start),
            state: repeat(state),
        });
        Self { keys: self.keys.as_ref().map(repeat), blocks: blocks.collect() }
    }

    /// The keys that frames are correlated with: these, then those of a view.
    pub fn keys_with(&self, view_keys: Option<&Tensor>) -> Option<Tensor> {
        Some(Tensor::cat(&[self.keys.as_ref()?, view_keys?], 1))
    }

    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let blocks =
            self.blocks.iter_mut().flat_map(|block| [&mut block.token, &mut block.temporal_start, &mut block.state]);
        self.keys.iter_mut().chain(blocks)
    }
}

/// What the network makes of some views of the target.
pub struct Views {
    /// Unit vectors, fp32 `[views, embedding]`.
    pub embeddings: Tensor,
    pub keys: Option<Tensor>,
}

/// Everything but the pixels that frames are read with.
pub struct Context<'a> {
    pub template: &'a Template,
    /// For each frame, [`Template::keys_with`] a blend of recent views.
    pub keys: Option<&'a Tensor>,
    /// Each block's track attention query, for each frame.
    pub queries: &'a [Tensor],
    /// See `Past::Aligned`. A network that is not causal ignores both.
    pub placements: &'a Tensor,
    pub caches: Option<&'a [Tensor]>,
    pub retrieval: &'a Switch,
    pub temporal: &'a Switch,
}

pub struct Prediction {
    /// fp32 `[frames, cells, 6]`; see [`Cell`](super::Cell).
    pub cells: Tensor,
    /// What each cell looks like, whatever the target: `[frames, cells, channels]`.
    pub features: Tensor,
    /// Each block's input to its temporal scan, for the cache.
    pub temporal_inputs: Vec<Tensor>,
}

pub struct Network {
    pub config: Config,
    pub tokeniser: Tokeniser,
    pub tap_head: TapHead,
    template_positions: Tensor,
    search_positions: Tensor,
    search_grids: Vec<SearchGrid>,
    correlation: Option<Correlation>,
    blocks: Vec<Block>,
    memory_encoder: MemoryEncoder,
    head: CentreHead,
}

impl Network {
    /// Fails, naming the tensor, if one is missing, misshapen or left over.
    pub fn new(weights: &Weights, device: Device) -> Result<Self> {
        let parameters = Parameters::stored(&weights.tensors, device);
        let network = Self::build(&weights.config, &parameters.root())?;
        parameters.finish()?;
        Ok(network)
    }

    pub(super) fn build(config: &Config, scope: &Scope) -> Result<Self> {
        let positions = |name, grid| scope.positions(name, &[grid, grid, config.width]);
        let correlation = |width| Correlation::new(config, width, &scope.child("correlation"));
        let block = |index| Block::new(config, index, &scope.child("blocks").child(index));
        let search_grid = |crop: CropConfig| SearchGrid::new(config, crop.grid(), scope.device());
        Ok(Self {
            config: config.clone(),
            tokeniser: Tokeniser::new(config, &scope.child("tokeniser"))?,
            tap_head: TapHead::new(config, &scope.child("tap_head"))?,
            template_positions: positions("template_positions", config.template.grid())?,
            search_positions: positions("search_positions", config.search.grid())?,
            search_grids: config.search_crops().map(search_grid).collect(),
            correlation: config.correlation.map(correlation).transpose()?,
            blocks: (0..config.blocks).map(block).collect::<Result<_>>()?,
            memory_encoder: MemoryEncoder::new(config, &scope.child("memory_encoder"))?,
            head: CentreHead::new(config, &scope.child("head"))?,
        })
    }

    pub fn template(&self, tokens: &Tensor, box_maps: &Tensor) -> Template {
        let marked = self.tokeniser.mark(tokens, box_maps);
        let mut tokens = ops::add(&marked, &self.template_positions);
        let summarise = |block: &Block| {
            let summary;
            (tokens, summary) = block.scan_template(&tokens);
            summary
        };
        Template { keys: self.keys(&marked), blocks: self.blocks.iter().map(summarise).collect() }
    }

    pub fn views(&self, tokens: &Tensor, box_maps: &Tensor) -> Views {
        let marked = self.tokeniser.mark(tokens, box_maps);
        Views { embeddings: self.memory_encoder.forward(&marked, box_maps), keys: self.keys(&marked) }
    }

    fn keys(&self, tokens: &Tensor) -> Option<Tensor> {
        self.correlation.as_ref().map(|correlation| correlation.keys(tokens))
    }

    /// Each block's query, from the mean of the retrieved embeddings, `[frames, embedding]`.
    pub fn queries(&self, retrieved: &Tensor) -> Vec<Tensor> {
        self.blocks.iter().map(|block| block.attention.query(retrieved)).collect()
    }

    /// Finds the target in the tokens of search crops or of their [middles](Config::search_crops),
    /// `[frames, grid, grid, width]`.
    pub fn locate(&self, tokens: &Tensor, context: &Context) -> Prediction {
        let side = tokens.size()[1];
        let grid = self.search_grids.iter().find(|grid| grid.side == side).expect("a search crop of another size");
        let (mut tokens, features) = match (&self.correlation, context.keys) {
            (Some(correlation), Some(keys)) => correlation.forward(tokens, keys),
            _ => (tokens.shallow_clone(), tokens.flatten(1, 2)),
        };
        tokens = ops::add(&tokens, &ops::middle(&self.search_positions, side));
        let mut temporal_inputs = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            let past = if self.config.causal {
                Past::Aligned { placements: context.placements, cache: context.caches.map(|caches| &caches[index]) }
            } else {
                Past::Joint
            };
            let retrieval = (context.retrieval, &context.queries[index]);
            let narrow;
            (tokens, narrow) = block.scan_frames(
                &tokens,
                &grid.orders[index],
                &context.template.blocks[index],
                retrieval,
                (context.temporal, past),
            );
            temporal_inputs.extend(narrow);
        }
        Prediction { cells: self.head.forward(&tokens, &grid.anchors), features, temporal_inputs }
    }
}
