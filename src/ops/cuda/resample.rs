//! Bilinear resampling, forward and backward.

use std::ffi::{c_int, c_void};

use tch::{Kind, Tensor};

use super::library::{Kernels, dense, fits, kind_code};
use crate::ops::{autograd, wants_gradient};

#[repr(C)]
pub(super) struct ResampleArgs {
    /// Source, placements and target.
    pub arrays: [*mut c_void; 3],
    /// Maps, rows, height, width and channels.
    pub sizes: [c_int; 5],
    pub kind: c_int,
}

impl Kernels {
    pub fn resample(&'static self, bank: &Tensor, placements: &Tensor) -> Option<Tensor> {
        let ((maps, height, width, channels), (rows, _)) = (bank.size4().ok()?, placements.size2().ok()?);
        let (shape, kind) = ([maps, height, width, channels], kind_code(bank.kind())?);
        if !fits(bank, &shape, bank.kind(), bank) || !fits(placements, &[rows, 4], Kind::Float, bank) {
            return None;
        }
        let sizes = [maps, rows, height, width, channels].map(|size| size as c_int);
        let run = move |kernel, source: &Tensor, placements: &Tensor, target: Tensor| {
            let (source, placements) = (dense(source), dense(placements));
            let arrays = [&source, &placements, &target].map(Tensor::data_ptr);
            // SAFETY: the bank and placements were checked above, a gradient is like the result, and `target` is new.
            // The kernels check the placements' values.
            unsafe { self.launch(kernel, ResampleArgs { arrays, sizes, kind }) };
            target
        };
        let result = Tensor::empty([rows, height, width, channels], (bank.kind(), bank.device()));
        let result = run(self.resample_forward, bank, placements, result);
        if wants_gradient(bank) {
            autograd::attach(&[Some(bank)], &[&result], &[Some(placements)], move |saved, gradients| {
                let of_bank = gradients[0].as_ref().zip(saved[0].as_ref()).map(|(gradient, placements)| {
                    let zeros = Tensor::zeros(shape, (Kind::Float, gradient.device()));
                    run(self.resample_backward, gradient, placements, zeros)
                });
                vec![of_bank]
            });
        }
        Some(result)
    }
}
