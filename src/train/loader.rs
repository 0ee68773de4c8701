//! Threads that make batches ahead of the trainer and put them on its device.

use std::{
    sync::mpsc::{Receiver, sync_channel},
    thread::Scope,
};

use anyhow::{Context, Result};
use tch::{Device, Kind, Tensor};

use super::{
    clip::Clip,
    library::Library,
    synth::{Dice, Props},
};
use crate::{model::Config, ops};

/// The rows of some clips; see [`Batch::new`](super::clip::Batch::new).
pub struct Rows {
    pub pixels: Tensor,
    pub labels: Tensor,
}

/// Batch `n` is the same whenever and wherever it is made.
#[derive(Clone, Copy)]
pub struct Batches<'a> {
    pub library: &'a Library,
    pub config: &'a Config,
    pub seed: u64,
    pub clips: u64,
    pub frames: usize,
    pub device: Device,
}

impl<'a> Batches<'a> {
    /// `staging` keeps the host's buffer, which is costly to pin, from one call to the next.
    pub fn make(&self, batch: u64, staging: &mut Option<Tensor>) -> Result<Rows> {
        let (mut clip, mut labels) = (Clip::default(), Vec::<f32>::new());
        for index in 0..self.clips {
            let mut props = Props { library: self.library, dice: Dice::new(self.seed, batch * self.clips + index) };
            clip.shoot(&mut props, self.config, self.frames, index as usize * self.frames)?;
            let bytes = clip.pixels.as_flattened();
            let rows = staging.get_or_insert_with(|| {
                let shape = [self.clips as usize, bytes.len()];
                let pinned = self.device.is_cuda().then(|| ops::pinned(&shape, Kind::Uint8)).flatten();
                pinned.unwrap_or_else(|| Tensor::empty(shape.map(|side| side as i64), (Kind::Uint8, Device::Cpu)))
            });
            rows.get(index as i64).copy_(&Tensor::from_slice(bytes));
            labels.extend(&clip.labels);
        }
        let pixels =
            staging.as_ref().context("a batch needs a clip")?.to_device_(self.device, Kind::Uint8, false, true);
        Ok(Rows { pixels, labels: Tensor::from_slice(&labels).view([self.clips as i64, -1]).to_device(self.device) })
    }

    /// Batches `first`, `first + 1` and so on. The threads end once the iterator is dropped.
    pub fn prefetch<'scope>(
        self,
        scope: &'scope Scope<'scope, 'a>,
        first: u64,
        threads: usize,
    ) -> impl Iterator<Item = Result<Rows>> + use<> {
        let lane = |lane: usize| {
            let (sender, receiver) = sync_channel(1);
            scope.spawn(move || {
                let mut staging = None;
                (first + lane as u64..)
                    .step_by(threads)
                    .try_for_each(|batch| sender.send(self.make(batch, &mut staging)).ok())
            });
            receiver
        };
        let lanes: Vec<Receiver<Result<Rows>>> = (0..threads).map(lane).collect();
        (0..threads).cycle().map(move |lane| lanes[lane].recv().context("a loader thread failed")?)
    }
}
