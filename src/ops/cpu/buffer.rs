//! Tensors as slices, without the allocations and dispatch that the same questions cost through tch.

use std::{ffi::c_void, marker::PhantomData, ops::Range, slice};

use bytemuck::Pod;
use tch::{Device, Kind, TchError, Tensor, kind::Element};
use torch_sys::C_tensor;

/// Whether work on `tensor` must be recorded for a backward pass.
pub fn wants_gradient(tensor: &Tensor) -> bool {
    Description::of(tensor).wants_gradient
}

/// The type of a CPU tensor, if kernels can read it.
pub fn cpu_kind(tensor: &Tensor) -> Option<Kind> {
    let description = Description::of(tensor);
    let code = description.on_cpu.then_some(description.scalar_type)?;
    KINDS.into_iter().find(|entry| entry.1 == code).map(|entry| entry.0)
}

/// `tensor` in type `kind`; free if it has that type.
pub fn converted(tensor: Tensor, kind: Kind) -> Tensor {
    if Description::of(&tensor).scalar_type == scalar_type(kind) { tensor } else { tensor.to_kind(kind) }
}

/// `tensor`'s values in another shape, if they are contiguous on the CPU and want no gradient. One side may be -1.
pub fn reshaped(tensor: &Tensor, shape: &[i64]) -> Option<Tensor> {
    let description = Description::of(tensor);
    (description.contiguous && !description.wants_gradient).then_some(())?;
    let len: usize = description.shape().iter().product();
    let given: usize = shape.iter().filter_map(|&side| usize::try_from(side).ok()).product();
    let rest = len.checked_div(given)?;
    let shape: Vec<_> = shape.iter().map(|&side| usize::try_from(side).unwrap_or(rest)).collect();
    // SAFETY: the new shape covers exactly the same values, and the binding made the result with `new`.
    (shape.iter().product::<usize>() == len)
        .then(|| unsafe { Tensor::from_ptr(mimtrack_reshaped(tensor.as_ptr(), shape.as_ptr(), shape.len())) })
}

/// A new CPU tensor that a GPU can copy from while the CPU goes on. `None` without a GPU, or if such memory ran out.
pub fn pinned(shape: &[usize], kind: Kind) -> Option<Tensor> {
    // SAFETY: the shape is read during the call alone.
    let tensor = unsafe { mimtrack_pinned(shape.as_ptr(), shape.len(), scalar_type(kind)) };
    // SAFETY: the binding made it with `new`, as tch expects.
    (!tensor.is_null()).then(|| unsafe { Tensor::from_ptr(tensor) })
}

/// Overwrites `tensor`, on any device, with as many `values`. It does not wait for a GPU.
pub fn upload<T: Element>(tensor: &mut Tensor, values: &[T]) {
    let description = Description::of(tensor);
    let plain = description.contiguous && !description.wants_gradient && cpu_kind(tensor) == Some(T::KIND);
    if plain && description.shape().iter().product::<usize>() == values.len() {
        // SAFETY: the tensor holds this many values of this type, contiguously, and no kernel is reading it.
        unsafe { std::ptr::copy(values.as_ptr(), description.data.cast(), values.len()) };
        return;
    }
    if tensor.device().is_cuda()
        && let Some(mut staged) = pinned(description.shape(), T::KIND)
    {
        upload(&mut staged, values);
        // SAFETY: both tensors are alive.
        if unsafe { mimtrack_queue_copy(tensor.as_ptr(), staged.as_ptr()) } {
            return;
        }
    }
    // This one waits, and gives libtorch's reason for any failure.
    let source = Tensor::from_slice(values).view_as(tensor);
    tensor.copy_(&source);
}

/// The values of a tensor on any device, for which it waits.
pub fn download(tensor: &Tensor) -> Result<Vec<f32>, TchError> {
    let copy = cpu_kind(tensor).is_none().then(|| tensor.f_to_device(Device::Cpu)).transpose()?;
    Ok(Input::new(copy.as_ref().unwrap_or(tensor), Kind::Float).values().to_vec())
}

/// libtorch's `ScalarType` codes.
const KINDS: [(Kind, i8); 5] =
    [(Kind::Float, 6), (Kind::BFloat16, 15), (Kind::Half, 5), (Kind::Int, 3), (Kind::Uint8, 0)];

fn scalar_type(kind: Kind) -> i8 {
    KINDS.into_iter().find(|entry| entry.0 == kind).expect("kernels use only the listed types").1
}

#[repr(C)]
struct Description {
    data: *mut c_void,
    sizes: *const usize,
    dimensions: usize,
    scalar_type: i8,
    on_cpu: bool,
    contiguous: bool,
    wants_gradient: bool,
}

// Sizes are `int64_t` in libtorch, and never negative.
const _: () = assert!(size_of::<usize>() == size_of::<i64>());

impl Description {
    fn of(tensor: &Tensor) -> Self {
        // SAFETY: the tensor is alive.
        unsafe { mimtrack_describe(tensor.as_ptr()) }
    }

    #[inline(always)]
    fn shape(&self) -> &[usize] {
        // SAFETY: the sizes live in the tensor, and this file keeps no description longer than its tensor.
        unsafe { slice::from_raw_parts(self.sizes, self.dimensions) }
    }
}

unsafe extern "C" {
    fn mimtrack_describe(tensor: *const C_tensor) -> Description;
    fn mimtrack_reshaped(tensor: *const C_tensor, sizes: *const usize, dimensions: usize) -> *mut C_tensor;
    fn mimtrack_pinned(sizes: *const usize, dimensions: usize, scalar_type: i8) -> *mut C_tensor;
    fn mimtrack_queue_copy(to: *const C_tensor, from: *const C_tensor) -> bool;
    fn mimtrack_empty(sizes: *const usize, dimensions: usize, scalar_type: i8) -> *mut C_tensor;
}

/// A contiguous CPU tensor that a kernel reads.
pub struct Input<'a> {
    description: Description,
    bytes: usize,
    /// Owns the data where it is not the caller's own.
    owner: Option<Tensor>,
    borrowed: PhantomData<&'a Tensor>,
}

// SAFETY: shared use only reads the description and the data; it never touches the tensor handle.
unsafe impl Sync for Input<'_> {}

impl<'a> Input<'a> {
    /// Copies `tensor` only if it is not contiguous or not of type `kind`.
    pub fn new(tensor: &'a Tensor, kind: Kind) -> Self {
        let description = Description::of(tensor);
        assert!(description.on_cpu, "a CPU kernel was given a tensor on another device");
        if description.contiguous && description.scalar_type == scalar_type(kind) {
            Self::described(description, kind, None)
        } else {
            Self::owning(tensor.to_kind(kind).contiguous(), kind)
        }
    }

    fn owning(tensor: Tensor, kind: Kind) -> Self {
        Self::described(Description::of(&tensor), kind, Some(tensor))
    }

    fn described(description: Description, kind: Kind, owner: Option<Tensor>) -> Self {
        let mut input = Self { description, bytes: 0, owner, borrowed: PhantomData };
        input.bytes = input.len() * kind.elt_size_in_bytes();
        input
    }

    #[inline(always)]
    pub fn shape(&self) -> &[usize] {
        self.description.shape()
    }

    /// The shape, which must have `N` dimensions.
    #[inline(always)]
    pub fn dimensions<const N: usize>(&self) -> [usize; N] {
        self.shape().try_into().expect("a tensor has the wrong number of dimensions")
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    #[inline(always)]
    pub fn values<T: Pod>(&self) -> &[T] {
        if self.bytes == 0 {
            return &[];
        }
        // SAFETY: the tensor is contiguous, on the CPU, `bytes` long and alive. The cast checks alignment.
        bytemuck::cast_slice(unsafe { slice::from_raw_parts(self.description.data.cast::<u8>(), self.bytes) })
    }
}

/// A new CPU tensor that a kernel fills.
pub struct Output(Input<'static>);

impl Output {
    pub fn new(shape: &[usize], kind: Kind) -> Self {
        // SAFETY: the shape is read during the call alone.
        let tensor = unsafe { mimtrack_empty(shape.as_ptr(), shape.len(), scalar_type(kind)) };
        assert!(!tensor.is_null(), "out of memory for a tensor of shape {shape:?}");
        // SAFETY: the binding made it with `new`, as tch expects.
        Self(Input::owning(unsafe { Tensor::from_ptr(tensor) }, kind))
    }

    /// Items `items` of `item_len` values each.
    ///
    /// # Safety
    /// Parts that are in use at the same time do not overlap, and each value is written before it is read.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "threads fill disjoint parts")]
    pub unsafe fn part<T: Pod>(&self, items: Range<usize>, item_len: usize) -> &mut [T] {
        assert!(items.start <= items.end && items.end * item_len * size_of::<T>() <= self.0.bytes);
        if self.0.bytes == 0 {
            return &mut [];
        }
        // SAFETY: in bounds by the assertion, aligned by libtorch's allocator, and exclusive by the caller's promise.
        unsafe {
            let start = self.0.description.data.cast::<T>().add(items.start * item_len);
            slice::from_raw_parts_mut(start, items.len() * item_len)
        }
    }

    pub fn finish(self) -> Tensor {
        self.0.owner.expect("an output owns its tensor")
    }
}
