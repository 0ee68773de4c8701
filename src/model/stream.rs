//! Runs the network one frame at a time. Every shape is fixed and every input updated in place, so that on a GPU each
//! kind of work replays as a CUDA graph.

use std::time::Duration;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{
    Cell, Config, Context, CropConfig, FeatureWindow, Model, Network, Prediction, Switch, Template, Views,
    crop_input::CropInput,
    look::{Look, PendingLook, cells, download},
};
use crate::{
    frame::{Frame, Layout, PixelFormat},
    geometry::{CropWindow, Rect},
    ops::{self, Replay, upload},
};

/// The paper's studies: which parts run.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    pub retrieval: bool,
    pub temporal: bool,
    /// Frames of the temporal window that are read, the current one included.
    pub window: usize,
}

/// How much of a search window is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Whole,
    /// See [`Config::search_crops`]. A network that has none reads the whole.
    Middle,
}

/// What a search crop of one size needs.
struct Search {
    input: CropInput,
    /// Gives what a [`PendingLook`] reads, and any maps for the caches.
    step: Replay<(Tensor, Option<Tensor>)>,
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

    /// For the whole window, then for its middle.
    searches: Vec<Search>,
    template_input: CropInput,
    view_input: CropInput,
    placements: Tensor,
    retrieved: Tensor,

    template: Template,
    /// The template's keys and `view_keys` are the two parts of this.
    keys: Option<Tensor>,
    view_keys: Option<Tensor>,
    queries: Vec<Tensor>,
    /// `[caches, slots, grid, grid, channels]`. Causal: each block's temporal inputs. Otherwise the tokeniser's output.
    caches: Tensor,

    describe: Replay<Views>,
    guide: Replay<()>,
}

impl Stream {
    pub fn new(model: Model, parts: Parts) -> Self {
        let Model { network, compute, kind, graph } = model;
        let (config, device) = (&network.config, compute.device);
        let zeros = |shape: &[i64]| Tensor::zeros(shape, (kind, device));
        let [template_input, view_input] =
            [config.template, config.view].map(|crop| CropInput::new(crop, kind, device));
        let window = FeatureWindow::new(config, parts.window);
        let mut template = network.template(&template_input.tokens(&network), &template_input.box_map);
        let [template_tokens, view_tokens] = [config.template, config.view].map(|crop| crop.grid().pow(2));
        let keys = config.correlation.map(|width| zeros(&[1, template_tokens + view_tokens, width]));
        template.keys = keys.as_ref().map(|keys| keys.narrow(1, 0, template_tokens));
        let retrieved = Tensor::zeros([1, config.embedding], (Kind::Float, device));
        let (count, channels) =
            if config.causal { (config.blocks, config.temporal.channels) } else { (1, config.width) };
        let search =
            |crop: CropConfig| Search { input: CropInput::new(crop, kind, device), step: Replay::new(&compute, graph) };
        Self {
            retrieval: parts.retrieval.into(),
            temporal: parts.temporal.into(),
            placements: Tensor::zeros([config.window - 1, 4], (Kind::Float, device)),
            template,
            view_keys: keys.as_ref().map(|keys| keys.narrow(1, template_tokens, view_tokens)),
            keys,
            queries: network.queries(&retrieved).iter().map(|query| query.to_kind(kind)).collect(),
            searches: config.search_crops().map(search).collect(),
            caches: zeros(&[count, window.slots() as i64, config.search.grid(), config.search.grid(), channels]),
            describe: Replay::new(&compute, graph),
            guide: Replay::new(&compute, graph),
            network,
            window,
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
        while self.searches.iter().any(|search| search.step.has_yet_to_record()) {
            self.lock(&blank, &blank.bounds())?;
            for reach in [Reach::Whole, Reach::Middle] {
                self.start_step(&blank, CropWindow::around(&blank.bounds(), 1.0), reach)?.wait()?;
            }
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
        self.start_step(frame, window, Reach::Whole)?.wait()
    }

    /// As [`step`](Self::step), but the caller may work while a GPU does.
    pub fn start_step(&mut self, frame: &Frame, window: CropWindow, reach: Reach) -> Result<PendingLook<'_>> {
        let index = if reach == Reach::Middle { self.searches.len() - 1 } else { 0 };
        let Search { input, step } = &mut self.searches[index];
        let (slot, placements) = self.window.advance(window);
        let share = input.config.px as f32 / self.network.config.search.px as f32;
        let window = CropWindow { side: window.side * share, ..window };
        input.load(frame, &window);
        upload(&mut self.placements, placements.as_flattened());
        let (output, maps) = step.run(|| {
            let tokens = input.tokens(&self.network);
            let caches = &self.caches.unbind(0);
            let context = Context {
                template: &self.template,
                keys: self.keys.as_ref(),
                queries: &self.queries,
                placements: &self.placements,
                caches: Some(caches),
                retrieval: &self.retrieval,
                temporal: &self.temporal,
            };
            let Prediction { cells, features, temporal_inputs } = if self.network.config.causal {
                self.network.locate(&tokens, &context)
            } else {
                recompute_window(&self.network, tokens, &caches[0], &context)
            };
            let maps = (!temporal_inputs.is_empty()).then(|| Tensor::cat(&temporal_inputs, 0));
            (Tensor::cat(&[cells.view(-1), features.view(-1).to_kind(Kind::Float)], 0), maps)
        })?;
        // Outside the graph, since the slot changes.
        if let Some(maps) = maps {
            // What a middle leaves out is zero, as is all beyond a map.
            ops::middle(&self.caches.select(1, slot as i64).zero_(), input.config.grid()).copy_(maps);
        }
        Ok(PendingLook { output, cells: input.config.grid().pow(2) as usize, window })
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
