//! An array's elements as plain integers, so that one kernel serves every type of a size.

use std::marker::PhantomData;
use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::{Buffer, Input, Output, Region, Sink, Source};
use warpline_runtime::{Device, Result};

use crate::Array;

/// Adjacent values of `T` in a buffer. Clones are the same memory: nothing is copied on writing.
#[derive(Clone)]
pub(super) struct Memory<T> {
    span: Span,
    element: PhantomData<T>,
}

#[derive(Clone)]
struct Span {
    buffer: Arc<Buffer>,
    /// In bytes.
    offset: usize,
    len: [usize; 1],
}

/// Where a [`Span`] on the CPU device is. It does not keep the memory.
#[derive(Clone, Copy)]
pub(super) struct HostSpan {
    address: usize,
    bytes: usize,
}

impl HostSpan {
    fn pointer<T>(self) -> *mut [T] {
        let start = match self.bytes {
            0 => std::ptr::dangling_mut(),
            _ => std::ptr::with_exposed_provenance_mut(self.address),
        };
        std::ptr::slice_from_raw_parts_mut(start, self.bytes / size_of::<T>())
    }

    /// # Safety
    ///
    /// The memory must hold values of `T`, and stay allocated and unchanged while the result lives.
    pub unsafe fn read<'a, T>(self) -> &'a [T] {
        // SAFETY: the contract is the caller's.
        unsafe { &*self.pointer() }
    }

    /// # Safety
    ///
    /// As for [`read`](Self::read), and nothing else may use the memory.
    pub unsafe fn write<'a, T>(self) -> &'a mut [T] {
        // SAFETY: the contract is the caller's.
        unsafe { &mut *self.pointer() }
    }
}

impl Span {
    fn of(region: Region) -> Self {
        Self { buffer: region.buffer, offset: region.offset, len: [region.shape.iter().product()] }
    }

    fn scratch(len: usize, size: usize, device: &Device) -> Result<Self> {
        // SAFETY: no array is made of this buffer, so only what is copied out of it can reach the user.
        let buffer = unsafe { Buffer::uninitialized(device, len.saturating_mul(size)) }?;
        Ok(Self { buffer, offset: 0, len: [len] })
    }
}

impl<T> Memory<T> {
    /// New memory, with unspecified contents.
    pub fn scratch(len: usize, device: &Device) -> Result<Self> {
        Ok(Self { span: Span::scratch(len, size_of::<T>(), device)?, element: PhantomData })
    }

    pub fn zeros(len: usize, device: &Device) -> Result<Self> {
        let memory = Self::scratch(len, device)?;
        memory.span.buffer.fill(0)?;
        Ok(memory)
    }

    /// The elements of an array, which is evaluated.
    pub fn reading<E: Element>(array: &Array<E>) -> Result<Self> {
        Ok(Memory::<E>::of(Source::read(array, true)?).cast())
    }

    /// The elements of an array, in memory that no other array has.
    pub fn writing<E: Element>(array: &mut Array<E>) -> Result<Self> {
        Ok(Memory::<E>::of(Sink::write(array, true)?).cast())
    }

    fn of(region: Region) -> Self {
        Self { span: Span::of(region), element: PhantomData }
    }

    /// The same memory as another type of this size. Any bits may be stored for an element, and a buffer's
    /// elements start at a multiple of their size.
    pub fn cast<U>(&self) -> Memory<U> {
        assert_eq!(size_of::<T>(), size_of::<U>(), "the elements keep their size");
        Memory { span: self.span.clone(), element: PhantomData }
    }

    pub fn buffer(&self) -> Arc<Buffer> {
        self.span.buffer.clone()
    }

    pub fn on_host(&self) -> HostSpan {
        let address = self.span.buffer.address() as usize + self.span.offset;
        HostSpan { address, bytes: self.len() * size_of::<T>() }
    }

    pub fn len(&self) -> usize {
        self.span.len[0]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn device(&self) -> &Device {
        self.span.buffer.device()
    }
}

impl Source for Span {
    fn device(&self) -> &Device {
        self.buffer.device()
    }

    fn shape(&self) -> &[usize] {
        &self.len
    }

    fn read(&self, _contiguous: bool) -> Result<Region> {
        let (shape, strides) = (self.len[..].into(), [1][..].into());
        Ok(Region { buffer: self.buffer.clone(), offset: self.offset, shape, strides })
    }
}

impl Sink for Span {
    fn device(&self) -> &Device {
        self.buffer.device()
    }

    fn shape(&self) -> &[usize] {
        &self.len
    }

    fn write(&mut self, contiguous: bool) -> Result<Region> {
        self.read(contiguous)
    }
}

impl<'a, T> Input<'a, T> for &'a Memory<T> {
    fn into_source(self) -> &'a dyn Source {
        &self.span
    }
}

impl<'a, T> Output<'a, T> for &'a mut Memory<T> {
    fn into_sink(self) -> &'a mut dyn Sink {
        &mut self.span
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
