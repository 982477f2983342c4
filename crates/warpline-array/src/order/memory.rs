//! An array's elements as plain integers, so that one kernel serves every type of a size.

use std::marker::PhantomData;
use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::{Buffer, Input, Output, Region, Sink, Source};
use warpline_runtime::{Device, Result};

use crate::Array;
use crate::extension::{self, Place};

/// Adjacent values of `T` in a buffer, on one axis. Clones are the same memory: nothing is copied on writing.
#[derive(Clone)]
pub(super) struct Memory<T> {
    untyped: Span,
    element: PhantomData<T>,
}

/// Memory as a kernel's argument.
#[derive(Clone)]
struct Span(extension::Memory);

impl<T> Memory<T> {
    /// New memory, with unspecified contents.
    pub fn scratch(len: usize, device: &Device) -> Result<Self> {
        // SAFETY: no array is made of this buffer, so only what is copied out of it can reach the user.
        unsafe { extension::Memory::uninitialized([len], size_of::<T>(), device) }.map(Self::of)
    }

    pub fn zeros(len: usize, device: &Device) -> Result<Self> {
        let memory = Self::scratch(len, device)?;
        memory.buffer().fill(0)?;
        Ok(memory)
    }

    /// The elements of an array, which is evaluated.
    pub fn reading<E: Element>(array: &Array<E>) -> Result<Self> {
        extension::Memory::contiguous(array).map(Self::of)
    }

    /// The elements of an array, in memory that no other array has.
    pub fn writing<E: Element>(array: &mut Array<E>) -> Result<Self> {
        extension::Memory::writing(array).map(Self::of)
    }

    fn of(memory: extension::Memory) -> Self {
        Self { untyped: Span::new(memory, size_of::<T>()), element: PhantomData }
    }

    /// The same memory as another type of this size. Any bits may be stored for an element, and a buffer's
    /// elements start at a multiple of their size.
    pub fn cast<U>(&self) -> Memory<U> {
        Memory::of(self.untyped.0.clone())
    }

    pub fn buffer(&self) -> Arc<Buffer> {
        self.untyped.0.buffer.clone()
    }

    pub fn place(&self) -> Place {
        self.untyped.0.place()
    }

    pub fn len(&self) -> usize {
        self.untyped.0.shape[0]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn device(&self) -> &Device {
        self.untyped.0.device()
    }
}

impl Span {
    fn new(mut memory: extension::Memory, element_size: usize) -> Self {
        assert_eq!(memory.element_size(), element_size, "the elements keep their size");
        (memory.shape, memory.strides) = ([memory.len()][..].into(), [1][..].into());
        Self(memory)
    }
}

impl Source for Span {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn read(&self, _contiguous: bool) -> Result<Region> {
        Ok(self.0.clone().into_region())
    }
}

impl Sink for Span {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn write(&mut self, contiguous: bool) -> Result<Region> {
        self.read(contiguous)
    }
}

impl<'a, T> Input<'a, T> for &'a Memory<T> {
    fn into_source(self) -> &'a dyn Source {
        &self.untyped
    }
}

impl<'a, T> Output<'a, T> for &'a mut Memory<T> {
    fn into_sink(self) -> &'a mut dyn Sink {
        &mut self.untyped
    }
}

/// A stable sort of each row of `keys`. Each other member has as many elements, or none if it is not wanted.
pub(super) struct Job<K, W> {
    pub keys: Memory<K>,
    /// At least 1.
    pub row_len: usize,
    /// Gets the keys in order.
    pub sorted: Memory<K>,
    /// What moves with the keys. If there are none, it is each key's position in its row.
    pub values: Memory<W>,
    /// Gets the values in the keys' order.
    pub moved: Memory<W>,
    /// Gets the same as `usize`, in place of `moved`.
    pub positions: Memory<usize>,
}

impl<K, W> Job<K, W> {
    /// A job that wants nothing yet.
    pub fn new(keys: Memory<K>, row_len: usize) -> Result<Self> {
        let device = keys.device();
        let (sorted, positions) = (Memory::scratch(0, device)?, Memory::scratch(0, device)?);
        let (values, moved) = (Memory::scratch(0, device)?, Memory::scratch(0, device)?);
        Ok(Self { keys, row_len, sorted, values, moved, positions })
    }

    pub fn rows(&self) -> usize {
        self.keys.len() / self.row_len
    }

    /// Whether anything moves with the keys.
    pub fn has_payload(&self) -> bool {
        !self.moved.is_empty() || !self.positions.is_empty()
    }
}
