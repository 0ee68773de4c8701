//! Each operation as plain libtorch calls: what the fused forms are tested against.

use tch::{Kind, Tensor};

use super::{Activation, Conv, Recall, Scan};

pub const NORM_EPSILON: f64 = 1e-5;

pub fn conv(conv: &Conv, input: &Tensor) -> Tensor {
    activate(linear_part(conv, input), conv.activation)
}

pub(super) fn linear_part(conv: &Conv, input: &Tensor) -> Tensor {
    let (weight, bias) = (conv.weight.to_kind(input.kind()), conv.bias.to_kind(input.kind()));
    if conv.is_linear() {
        input.linear(&weight.flatten(1, -1), Some(&bias))
    } else {
        let groups = if conv.depthwise { weight.size()[0] } else { 1 };
        let planar = input.permute([0, 3, 1, 2]).conv2d(&weight, Some(&bias), conv.stride, conv.padding(), 1, groups);
        planar.permute([0, 2, 3, 1]).contiguous()
    }
}

pub(super) fn activate(output: Tensor, activation: Activation) -> Tensor {
    match activation {
        Activation::None => output,
        Activation::Relu => output.relu(),
        Activation::Silu => output.silu(),
    }
}

pub fn standardise(crops: &Tensor, kind: Kind) -> Tensor {
    (crops.to_kind(kind) - 128.0) / 64.0
}

pub fn rms_norm(input: &Tensor) -> Tensor {
    input.rms_norm(input.size()[input.dim() - 1], None::<Tensor>, NORM_EPSILON)
}

pub fn scan(scan: &Scan) -> (Tensor, Tensor) {
    let [directions, states, channels] = scan.decay.size()[..] else { panic!("decay must be [D, N, E]") };
    let kind = scan.decay.kind();
    let order = scan.order.to_kind(Kind::Int64);
    let input = scan.input.to_kind(kind);
    let mut sum = &input * scan.skip;
    let mut last = Vec::new();
    for direction in 0..directions {
        let order = if direction == 0 { order.shallow_clone() } else { order.flip(0) };
        let selection = scan.selection.select(2, direction).to_kind(kind).index_select(1, &order);
        let mut state = match scan.initial {
            Some(initial) => initial.select(1, direction),
            None => Tensor::zeros([input.size()[0], states, channels], (kind, input.device())),
        };
        let mut outputs = Vec::new();
        for (token, selection) in input.index_select(1, &order).unbind(1).iter().zip(selection.unbind(1)) {
            let parts = selection.split_with_sizes([channels, states, states], 1);
            let step = parts[0].softplus().unsqueeze(1);
            state =
                (&step * scan.decay.get(direction)).exp() * state + step * token.unsqueeze(1) * parts[1].unsqueeze(2);
            outputs.push((&state * parts[2].unsqueeze(2)).sum_dim_intlist(1, false, None));
        }
        sum = sum.index_add(1, &order, &Tensor::stack(&outputs, 1));
        last.push(state);
    }
    ((sum * scan.gate.to_kind(kind).silu()).to_kind(scan.input.kind()), Tensor::stack(&last, 1))
}

pub fn resample(bank: &Tensor, placements: &Tensor) -> Tensor {
    let [_, height, width, _] = bank.size()[..] else { panic!("bank must be [maps, height, width, channels]") };
    // Row `i` of the result holds the weight of every source cell on one axis: a tent around the sampled position.
    let weights = |cells: i64, shift: Tensor| {
        let cell = Tensor::arange(cells, (Kind::Float, bank.device()));
        let middle = (cells - 1) as f64 / 2.0;
        let at = (&cell - middle) * placements.narrow(1, 1, 1) + middle + shift * cells;
        (-(at.unsqueeze(2) - cell).abs() + 1.0).relu().to_kind(bank.kind())
    };
    let map = placements.select(1, 0);
    let maps = bank.index_select(0, &map.clamp_min(0.0).to_kind(Kind::Int64));
    let down = weights(height, placements.narrow(1, 3, 1)) * map.ge(0.0).view([-1, 1, 1]);
    let rows = down.bmm(&maps.flatten(2, 3)).view_as(&maps);
    weights(width, placements.narrow(1, 2, 1)).unsqueeze(1).matmul(&rows)
}

pub fn attend(values: &Tensor, logits: &Tensor) -> Tensor {
    let [batch, tokens, heads] = logits.size()[..] else { panic!("logits must be [batch, L, heads]") };
    let weights = (logits.softmax(1, Kind::Float) * tokens).to_kind(values.kind());
    (values.view([batch, tokens, heads, -1]) * weights.unsqueeze(3)).view_as(values)
}

pub fn timelines(parts: &[Tensor], ages: &Tensor) -> [Tensor; 2] {
    let positions = parts[parts.len() - 1].size()[2];
    let parts: Vec<_> = parts.iter().map(|part| part.expand([-1, -1, positions, -1], false).transpose(1, 2)).collect();
    let sequences = Tensor::cat(&parts, 2).flatten(0, 1).contiguous();
    let previous = Tensor::cat(&[sequences.narrow(1, 0, 1), sequences.slice(1, 0, -1, 1)], 1);
    let aged = add(&sequences, ages);
    let paired = Tensor::cat(&[&aged, &(sequences - previous)], 2);
    [aged, paired]
}

pub fn recall(recall: &Recall) -> Tensor {
    let Recall { start, bank, placements, current, ages, input, gate, selection, decay, skip } = *recall;
    let earlier = super::middle(&resample(bank, placements), current.size()[1]);
    let by_step = |maps: &Tensor| maps.flatten(1, 2).unsqueeze(0);
    let [aged, paired] = timelines(&[start, &earlier, current].map(by_step), ages);
    let (input, gate) = (&conv(input, &paired), &conv(gate, &aged));
    let selection = &conv(selection, input).unsqueeze(2);
    let order = &Tensor::arange(ages.size()[0], (Kind::Int, ages.device()));
    scan(&Scan { input, selection, gate, decay, skip, order, initial: None }).0.select(1, -1).reshape_as(current)
}

pub fn add(input: &Tensor, addend: &Tensor) -> Tensor {
    input + addend.to_kind(input.kind())
}
