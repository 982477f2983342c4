//! Devices, arrays and a kernel for the tests to use.

use warpline::prelude::*;
use warpline_runtime::backend::Options;

pub fn device() -> Device {
    Device::auto().unwrap()
}

/// A device like the chosen one, with a pool and kernels that no other test touches.
pub fn own_device(change: impl FnOnce(&mut Options)) -> Device {
    let mut options = Options::from_environment().unwrap();
    change(&mut options);
    match device() {
        device if device.is_gpu() => options.cuda(0).unwrap(),
        device if device.is_sanitizer() => options.sanitizer(),
        _ => options.cpu(),
    }
}

pub fn vector<T: Element>(values: &[T]) -> Array<T> {
    Array::from_slice(values, [values.len()], &device()).unwrap()
}

/// `0, 1, 2..` in memory of its own.
pub fn counting(len: usize, device: &Device) -> Array<u32> {
    Array::from_slice(&(0..len as u32).collect::<Vec<_>>(), [len], device).unwrap()
}

#[kernel]
fn add_to_each(values: &mut [u32], addend: u32) {
    if let Some(value) = values.get_mut(grid::index()) {
        *value += addend;
    }
}

/// Writes an array with a kernel.
pub fn add_in_place(array: &mut Array<u32>, addend: u32) {
    let len = array.len();
    add_to_each(array, addend).launch(len).unwrap();
}
