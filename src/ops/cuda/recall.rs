//! One frame's causal scan through time, in one launch.

use std::ffi::{c_int, c_void};

use tch::{Kind, Tensor};

use super::{
    library::{Kernels, activation_code, address, dense, fits, kind_code},
    resample::ResampleArgs,
};
use crate::ops::{Conv, Recall, wants_gradient};

/// Of all the steps of one position, which a block holds in shared memory.
const MOST_VALUES: i64 = 256;

#[repr(C)]
struct LinearArgs {
    weight: *mut c_void,
    bias: *mut c_void,
    activation: c_int,
}

#[repr(C)]
pub(super) struct RecallArgs {
    earlier: ResampleArgs,
    /// Start, current and ages.
    values: [*mut c_void; 3],
    /// Input, gate and selection.
    layers: [LinearArgs; 3],
    /// Decay, skip and output.
    arrays: [*mut c_void; 3],
    states: c_int,
    side: c_int,
}

impl Kernels {
    pub fn recall(&self, recall: &Recall) -> Option<Tensor> {
        let Recall { start, bank, placements, current, ages, input, gate, selection, decay, skip } = *recall;
        let ((maps, height, width, channels), (rows, _)) = (bank.size4().ok()?, placements.size2().ok()?);
        let ((_, states, _), (_, side, _, _)) = (decay.size3().ok()?, current.size4().ok()?);
        let checked = |tensor: &Tensor, shape: &[i64]| {
            (fits(tensor, shape, Kind::Float, current) && !wants_gradient(tensor)).then(|| dense(tensor))
        };
        if height != width
            || side > width
            || channels % 4 != 0
            || states > channels
            || (rows + 2) * channels > MOST_VALUES
        {
            return None;
        }
        let values = [
            checked(start, &[1, 1, 1, channels])?,
            checked(current, &[1, side, side, channels])?,
            checked(ages, &[rows + 2, channels])?,
        ];
        let (bank, placements) = (checked(bank, &bank.size())?, checked(placements, &[rows, 4])?);
        let (decay, skip) = (checked(decay, &[1, states, channels])?, checked(skip, &[channels])?);
        let layer = |conv: &Conv, outputs, inputs| {
            conv.is_linear().then_some(())?;
            Some((checked(&conv.weight, &[outputs, inputs, 1, 1])?, checked(&conv.bias, &[outputs])?, conv.activation))
        };
        let layers = [
            layer(input, channels, 2 * channels)?,
            layer(gate, channels, channels)?,
            layer(selection, channels + 2 * states, channels)?,
        ];

        let output = Tensor::empty(current.size(), (Kind::Float, current.device()));
        let args = RecallArgs {
            earlier: ResampleArgs {
                arrays: [Some(&bank), Some(&placements), None].map(address),
                sizes: [maps, rows, height, width, channels].map(|size| size as c_int),
                kind: kind_code(Kind::Float)?,
            },
            values: values.each_ref().map(Tensor::data_ptr),
            layers: layers.each_ref().map(|(weight, bias, activation)| LinearArgs {
                weight: weight.data_ptr(),
                bias: bias.data_ptr(),
                activation: activation_code(*activation),
            }),
            arrays: [&decay, &skip, &output].map(Tensor::data_ptr),
            states: states as c_int,
            side: side as c_int,
        };
        // SAFETY: the shapes, types and devices were checked above. The kernel checks the placements' values.
        unsafe { self.launch(self.recall, args) };
        Some(output)
    }
}
