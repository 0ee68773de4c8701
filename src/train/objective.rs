//! The forward pass over whole clips, and the losses.

use tch::{Kind, Reduction, Tensor};

use super::clip::{Batch, TAPS, VIEWS};
use crate::model::{Context, IDENTITY_GAIN, IDENTITY_MIDPOINT, Network, for_frames};

/// The names of [`Outcome::figures`].
pub const FIGURES: [&str; 7] = ["loss", "centre", "box", "identity", "tap", "iou", "tap_iou"];
/// How far, in cells, the evidence for a centre is spread; and how far from it boxes are learnt.
const CENTRE_SPREAD: f64 = 0.45;
const BOX_SPREAD: f64 = 0.7;

pub struct Outcome {
    pub loss: Tensor,
    pub figures: Tensor,
}

/// Activations have type `kind`. Nothing here waits for the device.
pub fn evaluate(network: &Network, batch: &Batch, kind: Kind) -> Outcome {
    let (frames, views, taps) = (batch.blended_views.size()[1], VIEWS as i64, TAPS as i64);
    let tokenise = |crops| network.tokeniser.forward(crops, kind);
    let small = tokenise(&batch.views_and_taps).unflatten(0, [-1, views + taps]).split_with_sizes([views, taps], 1);
    let seen = network.views(&small[0].contiguous().flatten(0, 1), &batch.view_maps);
    let tapped = network.tap_head.forward(&small[1].contiguous().flatten(0, 1));

    let embeddings = seen.embeddings.unflatten(0, [-1, views]);
    let retrieved = batch.retrieved_views.bmm(&embeddings).flatten(0, 1).to_kind(kind);
    let view_keys = seen.keys.map(|keys| {
        let by_clip = keys.reshape([embeddings.size()[0], views, -1]);
        batch.blended_views.to_kind(kind).bmm(&by_clip).view([-1, keys.size()[1], keys.size()[2]])
    });
    let template = &network.template(&tokenise(&batch.templates), &batch.template_maps).for_frames(frames);
    let keys = template.keys_with(view_keys.as_ref());
    let context = Context {
        template,
        keys: keys.as_ref(),
        queries: &network.queries(&retrieved),
        placements: &batch.placements,
        caches: None,
        retrieval: &batch.retrieval,
        temporal: &batch.temporal,
    };
    let cells = network.locate(&tokenise(&batch.searches), &context).cells;

    let present = batch.present.unsqueeze(1);
    let present_count = present.sum(None).clamp_min(1.0);
    let distances = squared_distances(&batch.boxes, network.config.search.grid());
    let near = |spread: f64| (&distances / (-2.0 * spread * spread)).softmax(1, None) * &present;
    // One softmax over the cells and "not here", whose evidence is 0: so the result is a probability, look-alikes and all.
    let evidence = cells.select(2, 0);
    let centre = (evidence.constant_pad_nd([0, 1]).logsumexp(1, false)
        - (&evidence * near(CENTRE_SPREAD)).sum_dim_intlist(1, false, None))
    .mean(None);
    let fit = BoxFit::new(&cells, &batch.boxes);
    let boxes = ((&fit.error + &fit.quality_error) * near(BOX_SPREAD)).sum(None) / &present_count;
    let iou = (fit.iou.gather(1, &evidence.argmax(1, true), false) * &present).sum(None) / &present_count;

    let identity = identity_loss(&embeddings);
    let tap_fit = BoxFit::new(&tapped, &batch.tap_boxes);
    let tap_sides = batch.tap_boxes.narrow(1, 2, 2);
    // An object far larger than the view, or a speck in it, has no box to read: its quality should be 0.
    let readable = tap_sides.amax(1, true).lt(1.4).logical_and(&tap_sides.amax(1, true).gt(0.12)).to_kind(Kind::Float);
    let tap_quality = cross_entropy(&tapped.select(2, 5), &(&tap_fit.iou * &readable));
    let tap = (&tap_fit.error * &readable + tap_quality * 2.0).mean(None);
    let tap_iou = (&tap_fit.iou * &readable).sum(None) / readable.sum(None).clamp_min(1.0);

    let loss: Tensor = &centre + &boxes * 1.5 + &identity * 0.3 + &tap * 0.2;
    let figures = Tensor::stack(&[&loss, &centre, &boxes, &identity, &tap, &iou, &tap_iou], 0).detach();
    Outcome { loss, figures }
}

/// From each box's centre to each cell's, in cells: `[frames, cells]`.
fn squared_distances(boxes: &Tensor, grid: i64) -> Tensor {
    let middles = Tensor::arange(grid, (Kind::Float, boxes.device())) + 0.5;
    let along = |axis: i64| (boxes.narrow(1, axis, 1) * grid - &middles).square();
    (along(1).unsqueeze(2) + along(0).unsqueeze(1)).flatten(1, 2)
}

fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    logits.binary_cross_entropy_with_logits::<Tensor>(targets, None, None, Reduction::None)
}

/// How each cell's box fits the truth, all `[crops, cells]`.
struct BoxFit {
    iou: Tensor,
    /// GIoU and L1.
    error: Tensor,
    quality_error: Tensor,
}

impl BoxFit {
    fn new(cells: &Tensor, truth: &Tensor) -> Self {
        let parts = cells.split_with_sizes([1, 2, 2, 1], 2);
        let (centre, log_size) = (&parts[1], parts[2].clamp(-6.0, 2.0));
        let (true_centre, true_size) =
            (truth.narrow(1, 0, 2).unsqueeze(1), truth.narrow(1, 2, 2).unsqueeze(1).clamp_min(1e-3));
        let (size, apart) = (log_size.exp(), (centre - true_centre).abs());
        let area = |sides: &Tensor| sides.select(2, 0) * sides.select(2, 1);
        let mean_size = (&size + &true_size) / 2.0;
        let shared = area(&(&mean_size - &apart).minimum(&size.minimum(&true_size)).relu());
        let enclosing = area(&(mean_size + &apart).maximum(&size.maximum(&true_size)));
        let union = area(&size) + area(&true_size) - &shared;
        let iou = shared / &union;
        let distance = (apart / area(&true_size).sqrt().unsqueeze(2) + (log_size - true_size.log()).abs() * 0.5)
            .sum_dim_intlist(2, false, None);
        let error = -&iou - union / enclosing + 2.0 + distance * 0.5;
        let iou = iou.detach();
        Self { quality_error: cross_entropy(&parts[3].squeeze_dim(2), &iou), error, iou }
    }
}

/// A logistic loss on cosines, so that they mean the same in any scene. `embeddings` is `[clips, VIEWS, width]`.
fn identity_loss(embeddings: &Tensor) -> Tensor {
    let (clips, own) = (embeddings.size()[0], VIEWS as i64 - 1);
    let odds = |cosines: Tensor| (cosines - f64::from(IDENTITY_MIDPOINT)) * f64::from(IDENTITY_GAIN);
    let targets = embeddings.narrow(1, 0, own);
    let within = odds(targets.bmm(&embeddings.transpose(1, 2)));
    let same = (-within.narrow(2, 0, own)).softplus();
    // Matching the lock is the hard part, and the part that finds a lost target.
    let missed = (same.select(1, 0).narrow(1, 1, own - 1).mean(None)
        + same.narrow(1, 1, own - 1).narrow(2, 1, own - 1).mean(None))
        / 2.0;
    let rivals = within.select(2, own).softplus().mean(None);
    let other_clips = -for_frames(&Tensor::eye(clips, (Kind::Float, embeddings.device())), own) + 1.0;
    let strangers = (odds(targets.flatten(0, 1).mm(&targets.select(1, 1).tr())).softplus() * other_clips).mean(None);
    missed + rivals + strangers * 2.0
}
