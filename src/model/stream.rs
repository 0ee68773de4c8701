//! Runs the network one frame at a time. Every shape is fixed and every input updated in place, so that on a GPU each
//! kind of work replays as a CUDA graph.

use anyhow::{Result, anyhow};
use tch::{Device, Kind, Tensor};

use super::{
    BOX_MAP_CHANNELS, CELL_VALUES, Cell, Config, Context, CropConfig, FeatureWindow, Model, Network, Prediction,
    Switch, Template, Views, box_map,
};
use crate::{
    frame::{Frame, Pixel},
    geometry::{CropWindow, Rect},
    ops::{self, Replay, upload},
};

/// A crop on its way to the device. Only its 8-bit pixels are uploaded.
struct CropInput {
    config: CropConfig,
    pixels: Vec<Pixel>,
    crop: Tensor,
    box_map: Tensor,
    kind: Kind,
}

impl CropInput {
    fn new(config: CropConfig, kind: Kind, device: Device) -> Self {
        Self {
            config,
            kind,
            pixels: vec![Pixel::default(); config.pixels()],
            crop: Tensor::zeros([1, config.px, config.px, 4], (Kind::Uint8, device)),
            box_map: Tensor::zeros([1, config.grid(), config.grid(), BOX_MAP_CHANNELS], (Kind::Float, device)),
        }
    }

    fn load(&mut self, frame: &Frame, window: &CropWindow) {
        frame.crop_into(&window.bounds(), self.config.px as usize, &mut self.pixels);
        upload(&mut self.crop, self.pixels.as_flattened());
    }

    fn load_around(&mut self, frame: &Frame, target: &Rect) {
        self.load(frame, &CropWindow::around(target, self.config.context));
        upload(&mut self.box_map, &box_map(&self.config, target.size()));
    }

    fn tokens(&self, network: &Network) -> Tensor {
        network.tokeniser.forward(&self.crop, self.kind)
    }
}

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
    /// The cache slot to write, padded to a row, then the window's placements, which `placements` is a view of.
    window_input: Tensor,
    placements: Tensor,
    retrieved: Tensor,

    template: Template,
    view_keys: Option<Tensor>,
    queries: Vec<Tensor>,
    /// Causal: each block's temporal inputs. Otherwise one cache, of the tokeniser's output.
    caches: Vec<Tensor>,

    step: Replay<Tensor>,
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
        let window_input = Tensor::zeros([config.window, 4], (Kind::Float, device));
        let retrieved = Tensor::zeros([1, config.embedding], (Kind::Float, device));
        let (count, channels) =
            if config.causal { (config.blocks, config.temporal.channels) } else { (1, config.width) };
        let cache_shape = [window.slots() as i64, config.search.grid(), config.search.grid(), channels];
        Self {
            retrieval: parts.retrieval.into(),
            temporal: parts.temporal.into(),
            placements: window_input.slice(0, 1, None, 1),
            window_input,
            template: network.template(&template_input.tokens(&network), &template_input.box_map),
            view_keys: config.correlation.map(|width| zeros(&[1, width, config.view.grid().pow(2)])),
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
        self.search_input.load(frame, &window);
        let (slot, placements) = self.window.advance(window);
        upload(&mut self.window_input, &[&[slot as f32; 4], placements.as_flattened()].concat());
        let output = self.step.run(|| {
            let tokens = self.search_input.tokens(&self.network);
            let slot = self.window_input.get(0).narrow(0, 0, 1).to_kind(Kind::Int64);
            let context = Context {
                template: &self.template,
                view_keys: self.view_keys.as_ref(),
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
            for (cache, maps) in self.caches.iter_mut().zip(temporal_inputs) {
                let _ = cache.index_copy_(0, &slot, &maps);
            }
            // Joined, so that a GPU is waited for once.
            Tensor::cat(&[cells.view(-1), features.view(-1).to_kind(Kind::Float)], 0)
        })?;
        let mut values = download(output)?;
        let features = values.split_off(self.network.config.search.grid().pow(2) as usize * CELL_VALUES);
        Ok(Look { cells: cells(&values), features })
    }
}

/// The paper's step: the whole window goes through every block again. Frames it lacks repeat the current one.
fn recompute_window(network: &Network, tokens: Tensor, cache: &Tensor, context: &Context) -> Prediction {
    let slots = context.placements.select(1, 0);
    let earlier = cache.index_select(0, &slots.clamp_min(0.0).to_kind(Kind::Int64));
    let window = Tensor::cat(&[&earlier.where_self(&slots.ge(0.0).view([-1, 1, 1, 1]), &tokens), &tokens], 0);
    let frames = network.config.window;
    let template = &context.template.for_frames(frames);
    let view_keys = context.view_keys.map(|keys| super::for_frames(keys, frames));
    let queries = &context.queries.iter().map(|query| super::for_frames(query, frames)).collect::<Vec<_>>();
    let all = network.locate(&window, &Context { template, view_keys: view_keys.as_ref(), queries, ..*context });
    Prediction { cells: all.cells.select(0, -1), features: all.features.select(0, -1), temporal_inputs: vec![tokens] }
}
