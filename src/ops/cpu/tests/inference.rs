use super::*;
use crate::ops::{self, Activation, Conv, cpu::conv::Packed, reference};

fn double(tensor: &Tensor) -> Tensor {
    tensor.to_kind(Kind::Double)
}

#[test]
fn convolutions_match_the_reference() {
    // Input and output channels (0 for depthwise), kernel, stride, and the input's maps, height and width.
    let cases: [[i64; 7]; 17] = [
        [4, 32, 3, 2, 1, 40, 56],
        [32, 96, 3, 2, 2, 12, 24],
        [96, 64, 3, 1, 1, 12, 12],
        [64, 96, 2, 2, 1, 6, 22],
        [64, 6, 1, 1, 3, 5, 7],
        [2, 128, 1, 1, 1, 1, 1],
        [3, 17, 5, 1, 2, 1, 2],
        [6, 70, 3, 1, 1, 7, 19],
        [8, 1, 1, 2, 2, 5, 21],
        [4, 160, 36, 16, 1, 48, 32],
        [1024, 250, 1, 1, 1, 3, 11],
        [64, 0, 5, 1, 1, 24, 24],
        [192, 0, 5, 2, 2, 12, 12],
        [21, 0, 3, 1, 3, 5, 7],
        [1, 0, 3, 2, 1, 1, 1],
        [16, 0, 1, 1, 1, 3, 3],
        [40, 0, 2, 2, 1, 4, 6],
    ];
    let mut values = Values::new();
    for case @ [inputs, outputs, kernel, stride, maps, height, width] in cases {
        for activation in [Activation::None, Activation::Relu, Activation::Silu] {
            let conv = if outputs == 0 {
                Conv::depthwise(
                    values.normal(&[inputs, 1, kernel, kernel]),
                    values.normal(&[inputs]),
                    stride,
                    activation,
                )
            } else {
                let weight = values.normal(&[outputs, inputs, kernel, kernel]) / 8.0;
                Conv::dense(weight, values.normal(&[outputs]), stride, activation)
            };
            let input = values.normal(&[maps, height, width, inputs]);
            let expected = reference::conv(&conv, &double(&input));
            let residual = values.normal(&expected.size());
            for level in Level::all() {
                let (packed, what) = (Packed::new(&conv, level), format!("{case:?} with {activation:?}"));
                assert_close(level, &packed.apply(&input, None), &expected, &what);
                assert_close(level, &packed.apply(&input, Some(&residual)), &(&expected + &residual), &what);
            }
        }
    }
}

#[test]
fn a_convolution_keeps_its_type_and_gradients_and_follows_trained_weights() {
    let mut values = Values::new();
    let (mut weight, input) = (values.normal(&[5, 3, 1, 1]), values.normal(&[2, 3]));
    let frozen = Conv::dense(weight.copy(), values.normal(&[5]), 1, Activation::None);
    for kind in [Kind::Float, Kind::Half, Kind::BFloat16] {
        assert_eq!(frozen.apply(&input.to_kind(kind)).kind(), kind);
    }
    assert!(frozen.apply(&input.copy().set_requires_grad(true)).requires_grad());
    assert!(frozen.apply_onto(&input, &values.normal(&[2, 5]).set_requires_grad(true)).requires_grad());

    let trained = Conv::dense(weight.set_requires_grad(true), Tensor::from_slice(&[0.0f32; 5]), 1, Activation::None);
    let _guard = tch::no_grad_guard();
    let before = trained.apply(&input);
    weight *= 2.0;
    assert_eq!(trained.apply(&input), before * 2.0);
}

#[test]
fn row_operations_match_the_reference() {
    let mut values = Values::new();
    for [batch, tokens, heads, width] in [[1, 1, 1, 1], [2, 144, 4, 24], [3, 19, 3, 7], [1, 5, 2, 64]] {
        let (input, logits) =
            (values.normal(&[batch, tokens, heads * width]), values.normal(&[batch, tokens, heads]) * 64.0);
        let bytes = (&input * 64.0 + 128.0).clamp(0.0, 255.0).to_kind(Kind::Uint8);
        for level in Level::all() {
            assert_close(level, &level.rms_norm(&input), &reference::rms_norm(&double(&input)), "rms_norm");
            assert_close(level, &level.attend(&input, &logits), &reference::attend(&double(&input), &logits), "attend");
            assert_eq!(double(&level.standardise(&bytes)), reference::standardise(&bytes, Kind::Double));
        }
    }
    let zeros = values.normal(&[2, 8]) * 0.0;
    assert_eq!(ops::rms_norm(&zeros), zeros);
}

#[test]
fn resampling_matches_the_reference() {
    let placements = Tensor::from_slice2(&[
        [0.0f32, 1.0, 0.0, 0.0],
        [2.0, 0.7, 0.13, -0.31],
        [1.0, 1.6, -0.05, 0.02],
        [-1.0, 1.0, 0.0, 0.0],
        [1.0, 1.0, 1e9, -3.0],
    ]);
    let mut values = Values::new();
    for shape in [[3, 12, 12, 16], [3, 5, 7, 21], [3, 1, 2, 1]] {
        let bank = values.normal(&shape);
        for level in Level::all() {
            assert_close(
                level,
                &level.resample(&bank, &placements),
                &reference::resample(&double(&bank), &placements),
                "resample",
            );
        }
    }
}

#[test]
fn sums_match_the_reference_however_they_broadcast() {
    let mut values = Values::new();
    let input = values.normal(&[2, 3, 5, 21]);
    for shape in [&[2, 3, 5, 21][..], &[3, 5, 21], &[1, 1, 1, 21]] {
        let addend = values.normal(shape);
        for level in Level::all() {
            assert_close(level, &level.add(&input, &addend).unwrap(), &(double(&input) + &addend), "add");
        }
    }
    for shape in [&[2, 1, 1, 21][..], &[5, 1], &[1, 2, 3, 5, 21], &[]] {
        let addend = values.normal(shape);
        assert_eq!(ops::add(&input, &addend), &input + addend);
    }
}

#[test]
fn products_match_the_reference() {
    let mut values = Values::new();
    for [rows, inner, columns] in [[144, 64, 72], [144, 96, 4], [1, 36, 64], [9, 7, 1]] {
        let (left, right) = (values.normal(&[1, rows, inner]), values.normal(&[1, inner, columns]));
        for level in Level::all() {
            assert_close(
                level,
                &level.dots(&left, &right.transpose(1, 2)).unwrap(),
                &double(&left).bmm(&double(&right)),
                "dots",
            );
        }
    }
    let (left, right) = (values.normal(&[2, 3, 4]), values.normal(&[2, 4, 5]));
    assert_eq!(ops::dots(&left, &right.transpose(1, 2)), left.bmm(&right));
}

#[test]
fn timelines_match_the_reference() {
    let mut values = Values::new();
    for [windows, positions, channels] in [[1, 144, 16], [3, 5, 21], [2, 1, 1]] {
        let parts = [[1, 1], [3, positions], [1, positions]]
            .map(|[steps, positions]| values.normal(&[windows, steps, positions, channels]));
        let ages = values.normal(&[5, channels]);
        let expected = reference::timelines(&parts.each_ref().map(double), &ages);
        for level in Level::all() {
            for (actual, expected) in level.timelines(&parts, &ages).iter().zip(&expected) {
                assert_close(level, actual, expected, "timelines");
            }
        }
    }
}

#[test]
fn reshaping_and_copying_respect_offsets_strides_types_and_gradients() {
    let whole = Tensor::arange(24, tch::kind::FLOAT_CPU).view([2, 3, 4]);
    for mut part in [whole.get(1), whole.get(1).tr(), whole.get(1).to_kind(Kind::BFloat16)] {
        assert_eq!(ops::reshape(&part, [-1, 2]), part.reshape([6, 2]));
        let values: Vec<_> = ops::download(&part).unwrap().iter().map(|value| value + 1.0).collect();
        let expected = &part + 1.0;
        ops::upload(&mut part, &values);
        assert_eq!(part, expected);
    }
    assert_eq!(ops::download(&whole.select(2, 0)).unwrap(), [0.0, 4.0, 8.0, 14.0, 18.0, 22.0]);
    assert!(ops::reshape(&whole.set_requires_grad(true), [24]).requires_grad());
}
