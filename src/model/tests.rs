use std::time::Duration;

use proptest::prelude::*;
use tch::{Device, Kind, Tensor};

use super::*;
use crate::{
    frame::{Frame, Layout, Pixel, PixelFormat},
    geometry::{CropWindow, Rect, vec2},
    ops::on_emulated_gpu,
};

const TARGET: Rect = Rect::new(120.0, 90.0, 30.0, 50.0);

fn noise_frame(seed: u64) -> Frame {
    let bytes: Vec<u8> = rand::RngExt::random_iter(<rand::rngs::SmallRng as rand::SeedableRng>::seed_from_u64(seed))
        .take(320 * 240 * 3)
        .collect();
    Frame::new(bytes, Layout::tight(PixelFormat::Rgb, 320, 240), Duration::ZERO).unwrap()
}

fn tokens(network: &Network, frame: &Frame, window: &CropWindow, crop: &CropConfig) -> Tensor {
    let mut pixels = vec![Pixel::default(); crop.pixels()];
    frame.crop_into(&window.bounds(), crop.px as usize, &mut pixels);
    network.tokeniser.forward(&Tensor::from_slice(pixels.as_flattened()).view([1, crop.px, crop.px, 4]), Kind::Float)
}

/// The cells of every frame, from one pass over the whole clip.
fn whole_clip(network: &Network, lock: &Frame, clip: &[(Frame, CropWindow)]) -> Tensor {
    let config = &network.config;
    let of_target = |crop: &CropConfig| {
        let map =
            Tensor::from_slice(&box_map(crop, TARGET.size())).view([1, crop.grid(), crop.grid(), BOX_MAP_CHANNELS]);
        (tokens(network, lock, &CropWindow::around(&TARGET, crop.context), crop), map)
    };
    let (template, view, frames) = (of_target(&config.template), of_target(&config.view), clip.len() as i64);
    let views = network.views(&view.0, &view.1);
    let mut placements = Vec::new();
    for (index, (_, window)) in clip.iter().enumerate() {
        for age in (1..config.window).rev() {
            let source = index.checked_sub((age * config.window_stride) as usize);
            placements.extend(source.map_or(NO_FRAME, |source| placement(source, &clip[source].1, window)));
        }
    }
    let template = &network.template(&template.0, &template.1).for_frames(frames);
    let keys = template.keys_with(views.keys.map(|keys| for_frames(&keys, frames)).as_ref());
    let context = Context {
        template,
        keys: keys.as_ref(),
        queries: &network.queries(&for_frames(&views.embeddings, frames)),
        placements: &Tensor::from_slice(&placements).view([-1, 4]),
        caches: None,
        retrieval: &Switch::On,
        temporal: &Switch::On,
    };
    let searches: Vec<_> = clip.iter().map(|(frame, window)| tokens(network, frame, window, &config.search)).collect();
    network.locate(&Tensor::cat(&searches, 0), &context).cells
}

fn wandering_clip(frames: usize) -> Vec<(Frame, CropWindow)> {
    let window =
        |t: f32| CropWindow { centre: TARGET.centre() + vec2(t.sin(), (0.7 * t).cos()) * 20.0, side: 150.0 + 2.0 * t };
    (0..frames).map(|index| (noise_frame(index as u64 + 1), window(index as f32))).collect()
}

/// Untrained weights whose temporal scan has a large say, so that a fault in it shows.
fn loud_weights(config: Config) -> Weights {
    let mut weights = Weights::initial(config, 3).unwrap();
    for (_, tensor) in weights
        .tensors
        .iter_mut()
        .filter(|(name, _)| name.contains("temporal.output") || name.starts_with("head.output"))
    {
        *tensor *= 30.0;
    }
    weights
}

fn streamed_evidence(weights: &Weights, window: usize, clip: &[(Frame, CropWindow)]) -> Tensor {
    streamed_evidence_in(Kind::Float, weights, window, clip)
}

fn stream_in(kind: Kind, weights: &Weights, window: usize) -> Stream {
    let model = Model {
        network: Network::new(weights, Device::Cpu).unwrap(),
        compute: Compute::open(DeviceChoice::Cpu).unwrap(),
        kind,
        graph: true,
    };
    Stream::new(model, Parts { retrieval: true, temporal: true, window })
}

fn streamed_evidence_in(kind: Kind, weights: &Weights, window: usize, clip: &[(Frame, CropWindow)]) -> Tensor {
    let mut stream = stream_in(kind, weights, window);
    // An earlier lock must leave nothing behind.
    stream.lock(&noise_frame(99), &Rect::new(10.0, 10.0, 40.0, 40.0)).unwrap();
    stream.step(&noise_frame(98), clip[0].1).unwrap();
    stream.lock(&noise_frame(0), &TARGET).unwrap();
    let evidence =
        clip.iter().flat_map(|(frame, window)| stream.step(frame, *window).unwrap().cells).map(|cell| cell.evidence);
    Tensor::from_slice(&evidence.collect::<Vec<_>>()).view([clip.len() as i64, -1])
}

fn mean_gap(a: &Tensor, b: &Tensor) -> f64 {
    (a - b).abs().mean(None).double_value(&[])
}

#[test]
fn streaming_equals_the_whole_clip_pass_on_a_clip_longer_than_the_window() {
    let (weights, clip) = (loud_weights(Preset::Flight.config()), wandering_clip(20));
    let whole = whole_clip(&Network::new(&weights, Device::Cpu).unwrap(), &noise_frame(0), &clip).select(2, 0);
    let gap = mean_gap(&streamed_evidence(&weights, 8, &clip), &whole);
    let gap_without_oldest_frame = mean_gap(&streamed_evidence(&weights, 7, &clip), &whole);
    assert!(gap < 1e-4 && gap_without_oldest_frame > 10.0 * gap, "{gap} against {gap_without_oldest_frame}");
}

#[test]
fn streaming_in_bf16_stays_close_to_fp32() {
    let (weights, clip) = (Weights::built_in().unwrap(), wandering_clip(20));
    let [exact, rounded] = [Kind::Float, Kind::BFloat16].map(|kind| streamed_evidence_in(kind, &weights, 8, &clip));
    let (gap, spread) = (mean_gap(&exact, &rounded), mean_gap(&exact, &exact.mean(None)));
    assert!(gap > 0.0 && gap < 0.1 * spread, "{gap} against {spread}");
}

#[test]
fn a_step_on_the_emulated_gpu_equals_one_on_the_cpu() {
    // Emulation is slow, and these crops take the same kernels as the full ones.
    let [search, template, view] = [(128, 6.0), (64, 2.0), (64, 2.0)].map(|(px, context)| CropConfig { px, context });
    let weights = loud_weights(Config { search, template, view, ..Preset::Flight.config() });
    let clip = wandering_clip(16);
    let [mut cpu, mut gpu] = [(); 2].map(|()| stream_in(Kind::Float, &weights, 8));
    let embedding = cpu.lock(&noise_frame(0), &TARGET).unwrap();
    let (emulated, _) = on_emulated_gpu(|| gpu.lock(&noise_frame(0), &TARGET).unwrap());
    assert!(Tensor::from_slice(&emulated).allclose(&Tensor::from_slice(&embedding), 0.0, 1e-5, false));

    let ((frame, window), earlier) = clip.split_last().unwrap();
    for stream in [&mut cpu, &mut gpu] {
        earlier.iter().for_each(|(frame, window)| drop(stream.step(frame, *window).unwrap()));
    }
    let values = |stream: &mut Stream| {
        let Look { cells, features, .. } = stream.start_step(frame, *window, Reach::Middle).unwrap().wait().unwrap();
        assert_eq!(cells.len(), 16);
        let cells = cells.iter().flat_map(|cell| [cell.evidence, cell.rect.x, cell.rect.h, cell.quality]);
        Tensor::from_slice(&cells.chain(features).collect::<Vec<_>>())
    };
    let (found, launches) = on_emulated_gpu(|| values(&mut gpu));
    assert!(found.allclose(&values(&mut cpu), 1e-4, 1e-4, false));
    assert_eq!(launches, 78, "docs/gpu.md gives this count");
}

#[test]
fn a_middle_leaves_nothing_of_an_earlier_crop_in_its_slot_of_the_cache() {
    let (weights, clip) = (loud_weights(Preset::Flight.config()), wandering_clip(20));
    let [fresh, used] = [0, 20].map(|earlier_steps| {
        let mut stream = stream_in(Kind::Float, &weights, 8);
        clip[..earlier_steps].iter().for_each(|(frame, window)| drop(stream.step(frame, *window).unwrap()));
        stream.lock(&noise_frame(0), &TARGET).unwrap();
        for (frame, window) in &clip[..4] {
            stream.start_step(frame, *window, Reach::Middle).unwrap().wait().unwrap();
        }
        stream.step(&clip[4].0, clip[4].1).unwrap().cells
    });
    assert_eq!(fresh, used);
}

#[test]
fn streaming_a_bidirectional_network_equals_one_pass_over_its_window() {
    let config = Config { causal: false, window: 3, ..Preset::Flight.config() };
    let (weights, clip) = (loud_weights(config), wandering_clip(8));
    let window: Vec<_> = clip[3..].iter().step_by(2).cloned().collect();
    let whole = whole_clip(&Network::new(&weights, Device::Cpu).unwrap(), &noise_frame(0), &window);
    assert!(mean_gap(&streamed_evidence(&weights, 3, &clip).get(7), &whole.get(2).select(1, 0)) < 1e-4);
}

#[test]
fn the_paper_preset_runs_forward_and_backward_at_full_size() {
    let mut weights = Weights::initial(Preset::Paper.config(), 1).unwrap();
    weights.tensors.retain(|_, tensor| tensor.set_requires_grad(true).requires_grad());
    let cells = whole_clip(&Network::new(&weights, Device::Cpu).unwrap(), &noise_frame(0), &wandering_clip(8));
    assert_eq!(cells.size(), [8, 256, 6]);
    let (names, used): (Vec<_>, Vec<_>) =
        weights.tensors.iter().filter(|(name, _)| !name.starts_with("tap_head")).unzip();
    for (name, gradient) in names.iter().zip(Tensor::run_backward(&[cells.square().mean(None)], &used, false, false)) {
        let size = gradient.abs().max().double_value(&[]);
        // A softmax ignores the bias of its scores.
        assert!(
            size.is_finite() && (size > 0.0 || name.ends_with("pool_score.bias")),
            "{name} has a gradient of {size}"
        );
    }
}

fn load_error(path: &std::path::Path) -> String {
    let settings = ModelSettings { weights: Some(path.into()), device: DeviceChoice::Cpu, ..Default::default() };
    format!("{:#}", Model::load(&settings).err().expect("the file should be refused"))
}

#[test]
fn a_mismatched_file_is_refused_by_its_name_and_its_tensors() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my weights.safetensors");
    let refusal = |spoil: fn(&mut Weights)| {
        let mut weights = Weights::initial(Preset::Flight.config(), 1).unwrap();
        spoil(&mut weights);
        weights.write(&path).unwrap();
        let error = load_error(&path);
        assert!(error.contains("my weights.safetensors"), "{error}");
        error
    };
    assert!(refusal(|weights| drop(weights.tensors.remove("head.0.bias"))).contains("head.0.bias is missing"));
    assert!(refusal(|weights| weights.config.blocks = 2).contains("tensor blocks.2."));
    assert!(refusal(|weights| weights.config.head[0] = 32).contains("head.0.weight has shape [64, 96, 3, 3]"));
    assert!(refusal(|weights| weights.config.heads = 0).contains("heads has 0"));
    assert!(load_error(&folder.path().join("absent")).contains("No such file"));
}

#[test]
fn weights_survive_their_file_to_half_precision() {
    let folder = tempfile::tempdir().unwrap();
    let (path, written) = (folder.path().join("weights"), Weights::initial(Preset::Flight.config(), 1).unwrap());
    written.write(&path).unwrap();
    let read = Weights::read(&path).unwrap();
    assert_eq!(read.config, written.config);
    for (name, tensor) in &written.tensors {
        assert!(read.tensors[name].equal(&tensor.to_kind(Kind::Half).to_kind(Kind::Float)), "{name}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_refused(near in 0..30_000_usize, far in any::<prop::sample::Index>(), flip in 1..=255_u8, kind in 0..3) {
        let mut bytes = weights::BUILT_IN.to_vec();
        let far = far.index(bytes.len());
        match kind {
            0 => bytes[near] ^= flip,
            1 => bytes[far] ^= flip,
            _ => bytes.truncate(far),
        }
        // The header's padding may turn into other white space, which changes nothing.
        let harmless = kind == 0 && weights::BUILT_IN[near] == b' ' && bytes[near].is_ascii_whitespace();
        prop_assert!(harmless || Weights::from_bytes(&bytes).and_then(|weights| Network::new(&weights, Device::Cpu)).is_err());
    }
}
