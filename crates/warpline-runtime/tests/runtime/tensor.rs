//! The least array that a kernel can take: a buffer with a shape.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::{Buffer, Capture, Captured, Input, Output, Region, Sink, Source};
use warpline_runtime::{Device, Result};

/// A clone is the same memory.
#[derive(Clone)]
pub struct Tensor<T> {
    pub region: Region,
    element: PhantomData<T>,
}

impl<T: Element + Default> Tensor<T> {
    pub fn over(buffer: Arc<Buffer>) -> Self {
        let shape = [buffer.bytes() / size_of::<T>()][..].into();
        Self { region: Region { buffer, offset: 0, shape, strides: [1][..].into() }, element: PhantomData }
    }

    pub fn unwritten(len: usize, device: &Device) -> Self {
        Self::over(buffer(device, len * size_of::<T>()).unwrap())
    }

    pub fn new(values: &[T], device: &Device) -> Self {
        let tensor = Self::unwritten(values.len(), device);
        tensor.buffer().upload(0, values).unwrap();
        tensor
    }

    pub fn zeros(len: usize, device: &Device) -> Self {
        let tensor = Self::unwritten(len, device);
        tensor.buffer().fill(0).unwrap();
        tensor
    }

    pub fn strided(mut self, shape: &[usize], strides: &[isize]) -> Self {
        (self.region.shape, self.region.strides) = (shape.into(), strides.into());
        self
    }

    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.region.buffer
    }

    /// Where its memory is. The sanitizer gives the same memory a new address each time it is used.
    pub fn host_address(&self) -> u64 {
        warpline_cpu::host_address(self.buffer().address())
    }

    /// The whole buffer.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::default(); self.buffer().bytes() / size_of::<T>()];
        let (start, bytes) = (values.as_mut_ptr().cast::<MaybeUninit<u8>>(), size_of_val(&*values));
        // SAFETY: the range is the vector, and the tests' elements are numbers, for which any bytes are valid.
        self.buffer().download(0, unsafe { std::slice::from_raw_parts_mut(start, bytes) })?;
        Ok(values)
    }
}

pub fn buffer(device: &Device, bytes: usize) -> Result<Arc<Buffer>> {
    // SAFETY: the tests read only numbers.
    unsafe { Buffer::uninitialized(device, bytes) }
}

impl<T: Element> Source for Tensor<T> {
    fn device(&self) -> &Device {
        self.region.buffer.device()
    }

    fn shape(&self) -> &[usize] {
        &self.region.shape
    }

    fn read(&self, _: bool) -> Result<Region> {
        Ok(self.region.clone())
    }
}

impl<T: Element> Sink for Tensor<T> {
    fn device(&self) -> &Device {
        Source::device(self)
    }

    fn shape(&self) -> &[usize] {
        Source::shape(self)
    }

    fn write(&mut self, contiguous: bool) -> Result<Region> {
        self.read(contiguous)
    }
}

impl<'a, T: Element> Input<'a, T> for &'a Tensor<T> {
    fn into_source(self) -> &'a dyn Source {
        self
    }
}

impl<'a, T: Element> Output<'a, T> for &'a mut Tensor<T> {
    fn into_sink(self) -> &'a mut dyn Sink {
        self
    }
}

impl<T: Element> Capture for Tensor<T> {
    type OnDevice = &'static [T];

    fn __capture_for_device(&self) -> Captured<Self::OnDevice> {
        Captured::array(Arc::new(self.clone()))
    }
}
