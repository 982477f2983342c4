//! What a launch needs from an array, which is defined above this crate.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::memory::Buffer;
use crate::{Device, Result};

/// Elements in a buffer. Every index within the shape must lead to one that is in the buffer.
#[derive(Clone, Debug)]
pub struct Region {
    /// The memory.
    pub buffer: Arc<Buffer>,
    /// Where the first element is, in bytes.
    pub offset: usize,
    /// The length of each axis.
    pub shape: SmallVec<[usize; 4]>,
    /// The step along each axis, in elements.
    pub strides: SmallVec<[isize; 4]>,
}

/// An array that a kernel can read.
pub trait Source: Send + Sync {
    /// The device that it is on.
    fn device(&self) -> &Device;

    /// Its shape.
    fn shape(&self) -> &[usize];

    /// Evaluates it. If `contiguous`, the elements must be adjacent and in row-major order.
    fn read(&self, contiguous: bool) -> Result<Region>;

    /// Evaluates it into contiguous memory of its own, where it may be in another library's.
    fn read_copy(&self) -> Result<Region> {
        self.read(true)
    }

    /// Where it comes from, if a derivative is being taken by that.
    fn origin(&self) -> Option<Origin> {
        None
    }
}

/// An array that a kernel can write.
pub trait Sink {
    /// The device that it is on.
    fn device(&self) -> &Device;

    /// Its shape.
    fn shape(&self) -> &[usize];

    /// Evaluates it, into memory that no other array shares and in which no two elements coincide.
    fn write(&mut self, contiguous: bool) -> Result<Region>;

    /// As for a [`Source`].
    fn origin(&self) -> Option<Origin> {
        None
    }

    /// Learns that a kernel writes it, whose arrays have these origins.
    fn follow(&mut self, _kernel: &str, _origins: &[Origin]) {}
}

/// What the arrays' crate knows of a value that a derivative goes through.
pub type Origin = Box<dyn Any>;

/// What can be passed for a kernel's `&[T]` or `View<T, N>` parameter.
#[diagnostic::on_unimplemented(
    message = "this kernel parameter takes `&Array<{T}>`, not `{Self}`",
    label = "expected `&Array<{T}>`",
    note = "pass an array by reference, as in `&x`; its element type must be `{T}`",
    note = "a kernel cannot read the host's memory: copy a `Vec` or a slice with `Array::from_slice`"
)]
pub trait Input<'a, T> {
    /// The array, without its type.
    fn into_source(self) -> &'a dyn Source;
}

/// What can be passed for a kernel's `&mut [T]` or `ViewMut<T, N>` parameter.
#[diagnostic::on_unimplemented(
    message = "this kernel parameter takes `&mut Array<{T}>`, not `{Self}`",
    label = "expected `&mut Array<{T}>`",
    note = "the kernel writes this array: pass it as `&mut x`; its element type must be `{T}`",
    note = "a kernel cannot write the host's memory: give it an array, and read that with `to_vec`"
)]
pub trait Output<'a, T> {
    /// The array, without its type.
    fn into_sink(self) -> &'a mut dyn Sink;
}
