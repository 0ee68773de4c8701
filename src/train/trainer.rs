//! The state of a training run: one step at a time, with checkpoints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::{
    clip::Batch,
    loader::Rows,
    objective::{FIGURES, evaluate},
    optimiser::Optimiser,
    recipe::Recipe,
};
use crate::{
    model::{Config, Network, Weights, tensor_file},
    ops::{Compute, Replay},
};

const CHECKPOINT: &str = "checkpoint";

#[derive(Deserialize, Serialize)]
struct CheckpointHeader {
    config: Config,
    step: u64,
}

/// The means of `FIGURES` over some batches.
pub struct Figures(pub Vec<f32>);

impl Figures {
    fn mean(sum: &Tensor, count: u64) -> Result<Self> {
        Ok(Self((sum / count.max(1) as f64).to_device(Device::Cpu).try_into()?))
    }
}

impl std::fmt::Display for Figures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &FIGURES
                .iter()
                .zip(&self.0)
                .map(|(name, value)| format!("{name} {value:.3}"))
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

pub struct Trainer {
    /// Steps done.
    pub step: u64,
    network: Network,
    optimiser: Optimiser,
    compute: Compute,
    kind: Kind,
    replay: Replay<()>,
    /// Where each batch is copied, for a CUDA graph to read.
    input: Option<Rows>,
    figures_sum: Tensor,
    figures_since: u64,
    folder: PathBuf,
}

impl Trainer {
    /// Resumes from the checkpoint in `folder` if there is one, and otherwise starts from `initial`.
    pub fn new(initial: &Weights, recipe: &Recipe, compute: &Compute, graph: bool, folder: &Path) -> Result<Self> {
        let optimiser = Optimiser::new(initial, recipe, compute.device);
        let mut trainer = Self {
            step: 0,
            network: Network::new(&optimiser.weights, compute.device)?,
            optimiser,
            compute: compute.clone(),
            kind: recipe.kind(),
            replay: Replay::new(compute, graph),
            input: None,
            figures_sum: Tensor::zeros([FIGURES.len() as i64], (Kind::Float, compute.device)),
            figures_since: 0,
            folder: folder.to_owned(),
        };
        let checkpoint = trainer.checkpoint_path();
        if checkpoint.exists() {
            trainer.resume(&checkpoint).with_context(|| format!("cannot resume from {}", checkpoint.display()))?;
        }
        Ok(trainer)
    }

    fn checkpoint_path(&self) -> PathBuf {
        self.folder.join("checkpoint.safetensors")
    }

    fn resume(&mut self, path: &Path) -> Result<()> {
        let (header, state): (CheckpointHeader, _) = tensor_file::read(&std::fs::read(path)?, CHECKPOINT)?;
        ensure!(header.config == self.network.config, "it is of another network");
        (self.step, self.figures_since) = (header.step, header.step);
        self.optimiser.restore(&state)
    }

    pub fn save(&self) -> Result<()> {
        let header = CheckpointHeader { config: self.network.config.clone(), step: self.step };
        tensor_file::write(&self.checkpoint_path(), CHECKPOINT, &header, &self.optimiser.state(), Kind::Float)?;
        self.optimiser.weights.write(&self.folder.join("weights.safetensors"))
    }

    /// One step, at that share of the full learning rate.
    pub fn learn(&mut self, rows: Rows, rate_share: f64) -> Result<()> {
        let input = self
            .input
            .get_or_insert_with(|| Rows { pixels: rows.pixels.empty_like(), labels: rows.labels.empty_like() });
        input.pixels.copy_(&rows.pixels);
        input.labels.copy_(&rows.labels);
        self.optimiser.schedule(self.step, rate_share);
        // The loader's stream may reuse the rows' memory as soon as they are dropped.
        self.compute.synchronise()?;
        drop(rows);
        self.replay.run(|| {
            let outcome =
                evaluate(&self.network, &Batch::new(&self.network.config, &input.pixels, &input.labels), self.kind);
            self.optimiser.descend(&outcome.loss);
            self.figures_sum += outcome.figures;
        })?;
        self.step += 1;
        Ok(())
    }

    /// The figures of the steps since the last call.
    pub fn take_figures(&mut self) -> Result<Figures> {
        let figures = Figures::mean(&self.figures_sum, self.step - self.figures_since)?;
        let _ = self.figures_sum.zero_();
        self.figures_since = self.step;
        Ok(figures)
    }

    pub fn validate(&self, batches: &[Rows]) -> Result<Figures> {
        let figures = |rows: &Rows| {
            evaluate(&self.network, &Batch::new(&self.network.config, &rows.pixels, &rows.labels), self.kind).figures
        };
        Figures::mean(&tch::no_grad(|| batches.iter().map(figures).sum()), batches.len() as u64)
    }
}
