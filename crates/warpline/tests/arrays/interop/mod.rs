//! Memory and streams that are shared with other code.

mod exports;
mod gpu;
mod imports;
mod mock;
mod writes;

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use warpline::Stream;
use warpline::dlpack::ffi::{DLDevice, DLManagedTensorVersioned, DLPackVersion, DLTensor};
use warpline::dlpack::{DataType, Tensor};
use warpline::prelude::*;
use warpline::raw::{self, Foreign};

fn stream(device: &Device) -> Stream {
    Stream::current(device).unwrap()
}

/// Memory on any device that stands for another library's.
struct Outside<T> {
    memory: Array<T>,
    start: *mut T,
}

impl<T: Element> Outside<T> {
    fn new(values: &[T], device: &Device) -> Self {
        let mut memory = Array::from_slice(values, [values.len()], device).unwrap();
        let start = raw::lend(&mut memory, &stream(device)).unwrap().as_mut_ptr();
        Self { memory, start }
    }

    fn foreign(&self, offset: usize, shape: &[usize]) -> Foreign<T> {
        Foreign::new(self.start.wrapping_add(offset), shape).owner(self.memory.clone())
    }

    fn import(&self, foreign: Foreign<T>) -> warpline::Result<Array<T>> {
        // SAFETY: the owner keeps the memory, and the tests read that only once their work has finished.
        unsafe { foreign.into_array(&stream(self.memory.device())) }
    }

    fn array(&self, offset: usize, shape: &[usize], strides: &[isize]) -> Array<T> {
        self.import(self.foreign(offset, shape).strides(strides)).unwrap()
    }

    fn contents(&self) -> Vec<T> {
        self.memory.device().synchronize().unwrap();
        self.memory.to_vec().unwrap()
    }
}

/// How often something has been released.
#[derive(Clone, Default)]
struct Releases(Arc<AtomicUsize>);

impl Releases {
    fn callback(&self) -> impl FnOnce() + Send + use<> {
        let count = self.0.clone();
        move || _ = count.fetch_add(1, Ordering::SeqCst)
    }

    fn so_far(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    fn in_the_end(&self, device: &Device) -> usize {
        raw::finish_releases(device).unwrap();
        self.so_far()
    }
}

/// A tensor as a C library would make it, with no strides. `change` has the last word.
fn produce<T: Scalar>(
    outside: &Outside<T>,
    shape: &[i64],
    releases: &Releases,
    change: impl FnOnce(&mut DLManagedTensorVersioned),
) -> warpline::Result<Tensor> {
    type Context = (Vec<i64>, Box<dyn Send>, Releases);
    unsafe extern "C" fn delete(tensor: *mut DLManagedTensorVersioned) {
        // SAFETY: both were boxed below.
        let context = unsafe { Box::from_raw(Box::from_raw(tensor).manager_ctx.cast::<Context>()) };
        context.2.callback()();
    }
    let mut context: Box<Context> =
        Box::new((shape.to_vec(), Box::new(outside.memory.clone()), releases.clone()));
    let ordinal = outside.memory.device().ordinal();
    let device_type = if ordinal.is_some() { DLDevice::CUDA } else { DLDevice::CPU };
    let mut tensor = Box::new(DLManagedTensorVersioned {
        version: DLPackVersion { major: 1, minor: 99 },
        deleter: Some(delete),
        flags: 0,
        dl_tensor: DLTensor {
            data: outside.start.cast(),
            device: DLDevice { device_type, device_id: ordinal.unwrap_or(0) as i32 },
            ndim: shape.len() as i32,
            dtype: DataType::of::<T>().unwrap(),
            shape: context.0.as_mut_ptr(),
            strides: null_mut(),
            byte_offset: 0,
        },
        manager_ctx: Box::into_raw(context).cast(),
    });
    change(&mut tensor);
    // SAFETY: the tensor keeps its memory, and a test that changes it to a wrong one has it refused.
    unsafe { Tensor::from_raw(Box::into_raw(tensor)) }
}

#[kernel]
fn add_matrices(mut sums: ViewMut<u32, 2>, addends: View<u32, 2>) {
    let [i, j] = grid::index_2d();
    if i < sums.dim(0) && j < sums.dim(1) {
        sums[[i, j]] += addends[[i, j]];
    }
}

#[kernel]
fn set_slice(values: &mut [u32], value: u32) {
    values[grid::index()] = value;
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
}
