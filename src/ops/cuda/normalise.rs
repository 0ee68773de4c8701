//! The operations that rescale their input, where no gradient is wanted.

use std::ffi::{c_int, c_void};

use tch::{Kind, Tensor};

use super::library::{Kernels, dense, fits, kind_code};
use crate::ops::{reference::NORM_EPSILON, wants_gradient};

/// The kernel reads every logit once for each token, which is quick only while they are few.
const MOST_LOGIT_READS: i64 = 8 << 20;

#[repr(C)]
pub(super) struct StandardiseArgs {
    input: *mut c_void,
    output: *mut c_void,
    pixels: c_int,
    kind: c_int,
}

#[repr(C)]
pub(super) struct RmsNormArgs {
    input: *mut c_void,
    output: *mut c_void,
    rows: c_int,
    channels: c_int,
    epsilon: f32,
}

#[repr(C)]
pub(super) struct AttendArgs {
    /// Values, logits, residual and output.
    arrays: [*mut c_void; 4],
    /// Batch, length, heads and channels.
    sizes: [c_int; 4],
}

impl Kernels {
    pub fn standardise(&self, crops: &Tensor, kind: Kind) -> Option<Tensor> {
        let ((batch, height, width, _), code) = (crops.size4().ok()?, kind_code(kind)?);
        fits(crops, &[batch, height, width, 4], Kind::Uint8, crops).then(|| {
            let (input, output) = (dense(crops), Tensor::empty(crops.size(), (kind, crops.device())));
            let pixels = (batch * height * width) as c_int;
            let args = StandardiseArgs { input: input.data_ptr(), output: output.data_ptr(), pixels, kind: code };
            // SAFETY: both hold four values for each pixel.
            unsafe { self.launch(self.standardise, args) };
            output
        })
    }

    pub fn rms_norm(&self, input: &Tensor) -> Option<Tensor> {
        let shape = input.size();
        let channels = *shape.last()? as c_int;
        (fits(input, &shape, Kind::Float, input) && !wants_gradient(input)).then(|| {
            let (input, output) = (dense(input), Tensor::empty(shape, (Kind::Float, input.device())));
            let (rows, epsilon) = (input.numel() as c_int / channels, NORM_EPSILON as f32);
            let args = RmsNormArgs { input: input.data_ptr(), output: output.data_ptr(), rows, channels, epsilon };
            // SAFETY: both are fp32, `rows` by `channels`.
            unsafe { self.launch(self.rms_norm, args) };
            output
        })
    }

    pub fn attend(&self, values: &Tensor, logits: &Tensor, residual: &Tensor) -> Option<Tensor> {
        let ((batch, length, channels), (_, _, heads)) = (values.size3().ok()?, logits.size3().ok()?);
        let suits = fits(values, &[batch, length, channels], Kind::Float, values)
            && fits(logits, &[batch, length, heads], Kind::Float, values)
            && fits(residual, &[batch, length, channels], Kind::Float, values)
            && channels % heads == 0
            && batch * length * length * heads <= MOST_LOGIT_READS
            && ![values, logits, residual].into_iter().any(wants_gradient);
        suits.then(|| {
            let output = Tensor::empty(values.size(), (Kind::Float, values.device()));
            let tensors = [dense(values), dense(logits), dense(residual), output];
            let sizes = [batch, length, heads, channels].map(|size| size as c_int);
            // SAFETY: the shapes, types and devices were checked above.
            unsafe { self.launch(self.attend, AttendArgs { arrays: tensors.each_ref().map(Tensor::data_ptr), sizes }) };
            let [.., output] = tensors;
            output
        })
    }
}
