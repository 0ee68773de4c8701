//! Runs the network one frame at a time. Every shape is fixed and every input updated in place, so that on a GPU each
//! kind of work replays as a CUDA graph.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tch::{Kind, Tensor};

use super::{
    CELL_VALUES, Cell, Config, Context, FeatureWindow, Model, Network, Prediction, Switch, Template, Views,
    crop_input::CropInput,
};
use crate::{
    frame::{Frame, Layout, PixelFormat},
    geometry::{CropWindow, Rect},
    ops::{self, Replay, upload},
};

/// Waits for the device.
fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    let values = ops::download(tensor)?;
    values
        .iter()
        .all(|value| value.is_finite())
        .then_some(values)
        .ok_or_else(|| anyhow!("the network's output is not finite"))
}

fn cells(values: &[f32]) -> Vec<Cell> {
    values.as_chunks().0.iter().map(Cell::from_values).collect()
}

/// The paper's studies: which parts run.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    pub retrieval: bool,
    pub temporal: bool,
    /// Frames of the temporal window that are read, the current one included.
    pub window: usize,
}

/// What the network makes of a search crop, row by row.
pub struct Look {
    pub cells: Vec<Cell>,
    /// See [`Prediction::features`].
    pub features: Vec<f32>,
}

/// A step that a GPU may still be working on.
pub struct PendingLook<'a> {
    /// The cells' values and then the features, joined so that they are fetched in one wait.
    output: &'a Tensor,
    cells: usize,
}

impl PendingLook<'_> {
    pub fn wait(self) -> Result<Look> {
        let mut values = download(self.output)?;
        let features = values.split_off(self.cells * CELL_VALUES);
        Ok(Look { cells: cells(&values), features })
    }
}

/// One sight of an object.
pub struct View {
    /// A unit vector.
    pub embedding: Vec<f32>,
    keys: Option<Tensor>,
}

pub struct Stream {
    network: Network,
    pub window: FeatureWindow,
    retrieval: Switch,
    temporal: Switch,

    search_input: CropInput,
    template_input: CropInput,
    view_input: CropInput,
    placements: Tensor,
    retrieved: Tensor,

    template: Template,
    /// The template's keys and `view_keys` are the two parts of this.
    keys: Option<Tensor>,
    view_keys: Option<Tensor>,
    queries: Vec<Tensor>,
    /// Causal: each block's temporal inputs. Otherwise one cache, of the tokeniser's output.
    caches: Vec<Tensor>,

    /// Gives what a [`PendingLook`] reads, and the maps for the caches.
    step: Replay<(Tensor, Vec<Tensor>)>,
    describe: Replay<Views>,
    guide: Replay<()>,
}

impl Stream {
    pub fn new(model: Model, parts: Parts) -> Self {
        let Model { network, compute, kind, graph } = model;
        let (config, device) = (&network.config, compute.device);
        let zeros = |shape: &[i64]| Tensor::zeros(shape, (kind, device));
        let [search_input, template_input, view_input] =
            [config.search, config.template, config.view].map(|crop| CropInput::new(crop, kind, device));
        let window = FeatureWindow::new(config, parts.window);
        let mut template = network.template(&template_input.tokens(&network), &template_input.box_map);
        let [template_tokens, view_tokens] = [config.template, config.view].map(|crop| crop.grid().pow(2));
        let keys = config.correlation.map(|width| zeros(&[1, template_tokens + view_tokens, width]));
        template.keys = keys.as_ref().map(|keys| keys.narrow(1, 0, template_tokens));
        let retrieved = Tensor::zeros([1, config.embedding], (Kind::Float, device));
        let (count, channels) =
            if config.causal { (config.blocks, config.temporal.channels) } else { (1, config.width) };
        let cache_shape = [window.slots() as i64, config.search.grid(), config.search.grid(), channels];
        Self {
            retrieval: parts.retrieval.into(),
            temporal: parts.temporal.into(),
            placements: Tensor::zeros([config.window - 1, 4], (Kind::Float, device)),
            template,
            view_keys: keys.as_ref().map(|keys| keys.narrow(1, template_tokens, view_tokens)),
            keys,
            queries: network.queries(&retrieved).iter().map(|query| query.to_kind(kind)).collect(),
            caches: (0..count).map(|_| zeros(&cache_shape)).collect(),
            step: Replay::new(&compute, graph),
            describe: Replay::new(&compute, graph),
            guide: Replay::new(&compute, graph),
            network,
            window,
            search_input,
            template_input,
            view_input,
            retrieved,
        }
    }

    pub fn config(&self) -> &Config {
        &self.network.config
    }

    /// Records any CUDA graphs now, so that no later frame waits for that. A lock must follow.
    pub fn record_graphs(&mut self) -> Result<()> {
        let blank = Frame::new(vec![0; 16 * 16], Layout::tight(PixelFormat::Grey, 16, 16), Duration::ZERO)?;
        while self.step.has_yet_to_record() {
            self.lock(&blank, &blank.bounds())?;
            self.step(&blank, CropWindow::around(&blank.bounds(), 1.0))?;
        }
        Ok(())
    }

    /// Takes `target` as the template, the second template and all that is retrieved. Gives its embedding.
    pub fn lock(&mut self, frame: &Frame, target: &Rect) -> Result<Vec<f32>> {
        self.template_input.load_around(frame, target);
        let mut template =
            self.network.template(&self.template_input.tokens(&self.network), &self.template_input.box_map);
        for (kept, new) in self.template.tensors_mut().zip(template.tensors_mut()) {
            kept.copy_(new);
        }
        self.window.clear();
        let view = self.describe(frame, target)?;
        self.blend_in(&view, 1.0);
        self.guide(&view.embedding)?;
        Ok(view.embedding)
    }

    /// What the memory encoder makes of the object in `rect`.
    pub fn describe(&mut self, frame: &Frame, rect: &Rect) -> Result<View> {
        self.view_input.load_around(frame, rect);
        let views = self
            .describe
            .run(|| self.network.views(&self.view_input.tokens(&self.network), &self.view_input.box_map))?;
        Ok(View { keys: views.keys.as_ref().map(Tensor::copy), embedding: download(&views.embeddings)? })
    }

    /// Makes `view` that `share` of the second template, which frames are correlated with as well as with the lock's.
    pub fn blend_in(&mut self, view: &View, share: f64) {
        if let (Some(kept), Some(new)) = (&mut self.view_keys, &view.keys) {
            let _ = kept.lerp_(new, share);
        }
    }

    /// From now on, `retrieved` is track attention's query.
    pub fn guide(&mut self, retrieved: &[f32]) -> Result<()> {
        upload(&mut self.retrieved, retrieved);
        self.guide.run(|| {
            for (kept, new) in self.queries.iter_mut().zip(self.network.queries(&self.retrieved)) {
                kept.copy_(&new);
            }
        })?;
        Ok(())
    }

    /// The box, in crop coordinates, of the object at the centre of `window`.
    pub fn tap(&mut self, frame: &Frame, window: &CropWindow) -> Result<Cell> {
        self.view_input.load(frame, window);
        Ok(cells(&download(&self.network.tap_head.forward(&self.view_input.tokens(&self.network)))?)[0])
    }

    /// Looks for the target in `window`, which joins the temporal window.
    pub fn step(&mut self, frame: &Frame, window: CropWindow) -> Result<Look> {
        self.start_step(frame, window)?.wait()
    }

    /// As [`step`](Self::step), but the caller may work while a GPU does.
    pub fn start_step(&mut self, frame: &Frame, window: CropWindow) -> Result<PendingLook<'_>> {
        self.search_input.load(frame, &window);
        let (slot, placements) = self.window.advance(window);
        upload(&mut self.placements, placements.as_flattened());
        let (output, temporal_inputs) = self.step.run(|| {
            let tokens = self.search_input.tokens(&self.network);
            let context = Context {
                template: &self.template,
                keys: self.keys.as_ref(),
                queries: &self.queries,
                placements: &self.placements,
                caches: Some(&self.caches),
                retrieval: &self.retrieval,
                temporal: &self.temporal,
            };
            let Prediction { cells, features, temporal_inputs } = if self.network.config.causal {
                self.network.locate(&tokens, &context)
            } else {
                recompute_window(&self.network, tokens, &self.caches[0], &context)
            };
            (Tensor::cat(&[cells.view(-1), features.view(-1).to_kind(Kind::Float)], 0), temporal_inputs)
        })?;
        // Outside the graph, since the slot changes.
        for (cache, map) in self.caches.iter().zip(temporal_inputs) {
            cache.narrow(0, slot as i64, 1).copy_(map);
        }
        Ok(PendingLook { output, cells: self.network.config.search.grid().pow(2) as usize })
    }
}

/// The paper's step: the whole window goes through every block again. Frames it lacks repeat the current one.
fn recompute_window(network: &Network, tokens: Tensor, cache: &Tensor, context: &Context) -> Prediction {
    let slots = context.placements.select(1, 0);
    let earlier = cache.index_select(0, &slots.clamp_min(0.0).to_kind(Kind::Int64));
    let window = Tensor::cat(&[&earlier.where_self(&slots.ge(0.0).view([-1, 1, 1, 1]), &tokens), &tokens], 0);
    let frames = network.config.window;
    let template = &context.template.for_frames(frames);
    let keys = context.keys.map(|keys| super::for_frames(keys, frames));
    let queries = &context.queries.iter().map(|query| super::for_frames(query, frames)).collect::<Vec<_>>();
    let all = network.locate(&window, &Context { template, keys: keys.as_ref(), queries, ..*context });
    Prediction { cells: all.cells.select(0, -1), features: all.features.select(0, -1), temporal_inputs: vec![tokens] }
}
