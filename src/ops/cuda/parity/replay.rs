//! Compares replayed graphs with eager runs, used as the tracker and the trainer use them.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use tch::{Device, Kind, Tensor};

use super::{Check, Random, compare, tolerance};
use crate::ops::{self, Activation, Compute, Conv, Replay, Scan};

const STEPS: usize = 6;
const SIDE: i64 = 6;
const WIDTH: i64 = 32;
const STATES: i64 = 8;

pub(in crate::ops::cuda) fn checks(compute: &Compute) -> Vec<Check> {
    let (tracker, trainer) = (compute.clone(), compute.clone());
    vec![
        Check::new("tracking as a graph, against the CPU", move || {
            let cpu = Compute { device: Device::Cpu, description: String::new() };
            compare(&track(&tracker, true)?, &track(&cpu, false)?, 4.0 * tolerance(Kind::Float))
        }),
        Check::new("training as a graph beside a loader, against eager", move || {
            let [replayed, eager] = [true, false].map(|graph| beside_loader(&trainer, || train(&trainer, graph)));
            compare(&replayed?, &eager?, 4.0 * tolerance(Kind::BFloat16))
        }),
    ]
}

/// A network that uses every operation.
struct Network {
    weights: Vec<Tensor>,
    order: Tensor,
    placements: Tensor,
}

impl Network {
    fn new(device: Device, trained: bool) -> Self {
        let (mut random, selection) = (Random::new(), 2 * (WIDTH + 2 * STATES));
        let layers =
            [[WIDTH, 4, 3, 3], [WIDTH, 1, 3, 3], [selection, WIDTH, 1, 1], [4, WIDTH, 1, 1], [WIDTH, WIDTH, 1, 1]];
        let shapes =
            layers.iter().flat_map(|shape| [&shape[..], &shape[..1]]).chain([&[2, STATES, WIDTH][..], &[WIDTH]]);
        Self {
            weights: shapes
                .map(|shape| random.between(-0.2, 0.2, shape).to(device).set_requires_grad(trained))
                .collect(),
            order: Tensor::arange(SIDE * SIDE, (Kind::Int, device)).roll(5, 0),
            placements: Tensor::from_slice2(&[[1.0f32, 1.1, 0.1, 0.0], [0.0, 0.9, 0.0, -0.1]]).to(device),
        }
    }

    fn layers(&self) -> [Conv; 5] {
        std::array::from_fn(|layer| {
            let [weight, bias] = [0, 1].map(|part| self.weights[2 * layer + part].shallow_clone());
            match layer {
                0 => Conv::dense(weight, bias, 2, Activation::Relu),
                1 => Conv::depthwise(weight, bias, 1, Activation::Silu),
                _ => Conv::dense(weight, bias, 1, Activation::None),
            }
        })
    }

    fn forward(&self, [stem, local, select, score, mix]: &[Conv; 5], crops: &Tensor, kind: Kind) -> Tensor {
        let (decay, skip, order) = (&-self.weights[10].exp(), &self.weights[11], &self.order);
        let mut map = stem.apply(&ops::standardise(crops, kind));
        for _ in 0..2 {
            let normal = ops::resample(&ops::rms_norm(&map), &self.placements);
            let input = &local.apply(&normal).flatten(1, 2);
            let selection = &select.apply(input).unflatten(2, [2, -1]);
            let gate = &normal.flatten(1, 2);
            let (scanned, _) = ops::scan(&Scan { input, selection, gate, decay, skip, order, initial: None });
            map = mix.apply_onto(&ops::attend(&scanned, &score.apply(&scanned), gate).view_as(&map), &map);
        }
        map
    }
}

/// Gives `step` the same tensor each time, with new crops in it.
fn for_each_batch(
    device: Device,
    mut step: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
) -> anyhow::Result<Vec<Tensor>> {
    let (mut random, shape) = (Random::new(), [2, 2 * SIDE, 2 * SIDE, 4]);
    let mut crops = Tensor::zeros(shape, (Kind::Uint8, device));
    let next = |_| {
        let bytes = random.between(0.0, 256.0, &shape).to_kind(Kind::Uint8).view(-1);
        ops::upload(&mut crops, &Vec::<u8>::try_from(bytes)?);
        Ok(step(&crops)?.to(Device::Cpu))
    };
    (0..STEPS).map(next).collect()
}

fn track(compute: &Compute, graph: bool) -> anyhow::Result<Vec<Tensor>> {
    let network = Network::new(compute.device, false);
    let (layers, mut replay, mut calls) = (network.layers(), Replay::new(compute, graph), 0);
    let maps = for_each_batch(compute.device, |crops| {
        let work = || {
            calls += 1;
            network.forward(&layers, crops, Kind::Float)
        };
        Ok(replay.run(work)?.shallow_clone())
    })?;
    ensure!(
        (calls < STEPS) == (graph && compute.device.is_cuda()),
        "the work was called {calls} times in {STEPS} runs"
    );
    Ok(maps)
}

/// How far each step has moved the weights.
fn train(compute: &Compute, graph: bool) -> anyhow::Result<Vec<Tensor>> {
    compute.use_own_stream()?;
    let (network, mut replay) = (Network::new(compute.device, true), Replay::new(compute, graph));
    let joined =
        || tch::no_grad(|| Tensor::cat(&network.weights.iter().map(|w| w.flatten(0, -1)).collect::<Vec<_>>(), 0));
    let start = joined();
    for_each_batch(compute.device, |crops| {
        replay.run(|| {
            let loss = network.forward(&network.layers(), crops, Kind::BFloat16).square().mean(Kind::Float);
            for (weight, gradient) in
                network.weights.iter().zip(Tensor::run_backward(&[loss], &network.weights, false, false))
            {
                let _ = weight.detach().g_sub_(&(gradient * 0.05));
            }
        })?;
        compute.synchronise()?;
        Ok(joined() - &start)
    })
}

/// Runs `work` on a new thread while this one allocates and uploads on the default stream.
fn beside_loader<T: Send>(compute: &Compute, work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
    let (working, finished) = mpsc::channel::<()>();
    let staging = if compute.device.is_cuda() {
        ops::pinned(&[8 << 17], Kind::Uint8).context("no memory could be pinned")?
    } else {
        Tensor::zeros(8 << 17, (Kind::Uint8, Device::Cpu))
    };
    thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _working = working;
            work()
        });
        for round in (1..=8).cycle() {
            if finished.recv_timeout(Duration::from_micros(200)) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
            let _uploaded = staging.narrow(0, 0, round << 17).to_device_(compute.device, Kind::Uint8, true, true);
            compute.synchronise()?;
        }
        worker.join().map_err(|_| anyhow!("the training thread panicked"))?
    })
}
