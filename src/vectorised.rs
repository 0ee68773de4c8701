//! Compiles a plain loop for each instruction set, and runs the best one that the processor has.

use pulp::{Arch, Simd, WithSimd};

/// `work`, and whatever it calls, must be `#[inline(always)]`.
pub fn vectorised(work: impl FnMut()) {
    Arch::new().dispatch(Work(work));
}

/// pulp takes closures too, but calls them through a shim that is not inlined, and so lacks the instruction set.
struct Work<F>(F);

impl<F: FnMut()> WithSimd for Work<F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, _: S) {
        (self.0)();
    }
}
