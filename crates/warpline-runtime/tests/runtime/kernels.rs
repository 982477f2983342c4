//! The kernels that several tests launch.

use std::sync::{Arc, Mutex};

use warpline_lang::definition::Callee;
use warpline_lang::program::{Input, Program, Settings, TypeHandle};
use warpline_lang::{ViewMut, block, grid, thread};
use warpline_macros::{device, kernel};
use warpline_runtime::Result;
use warpline_runtime::backend::{Compiled, Outputs};

use crate::tensor::Tensor;

/// The line of the indexing in [`shifted_copy`].
pub const SHIFTED_LINE: u32 = line!() + 6;

#[kernel]
pub fn shifted_copy(from: &[u32], to: &mut [u32], shift: usize) {
    let i = grid::index();
    if i < to.len() {
        to[i] = from[i + shift];
    }
}

/// It cannot fail.
#[kernel]
pub fn add(values: &mut [u32], amount: u32) {
    let i = grid::index();
    if i < values.len() {
        values[i] += amount;
    }
}

/// Takes some milliseconds before it touches memory.
#[kernel]
pub fn slow_add(from: &[u32], to: &mut [u32], amount: u32) {
    let start = thread::clock();
    while thread::clock() - start < 20_000_000 {}
    let i = grid::index();
    if i < to.len() {
        to[i] = from[i] + amount;
    }
}

#[kernel]
pub fn coordinates(mut out: ViewMut<u32, 2>) {
    let [i, j] = grid::index_2d();
    if i < out.dim(0) && j < out.dim(1) {
        out[[i, j]] = (100 * i + j) as u32;
    }
}

/// Passes each thread's number through the end of dynamic shared memory.
#[kernel]
pub fn reverse_through_shared(out: &mut [u32]) {
    let (mut shared, t) = (block::dynamic_shared::<u32>(), block::thread_index());
    let first = shared.len() - block::threads();
    shared[first + t] = t as u32;
    block::sync();
    out[t] = shared[shared.len() - 1 - t];
}

/// Each round, every element becomes its neighbour's value plus one.
#[kernel]
pub fn rotate(values: &mut [u32], rounds: u32) {
    let i = grid::index();
    for _ in 0..rounds {
        let next = values[(i + block::threads()) % values.len()];
        grid::sync();
        values[i] = next + 1;
        grid::sync();
    }
}

#[device]
fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

#[kernel(max_recursion = 16)]
pub fn fibonaccis(values: &mut [u32]) {
    let i = grid::index();
    if i < values.len() {
        values[i] = fibonacci(values[i]);
    }
}

#[kernel]
pub fn greet(count: usize) {
    let number = grid::index();
    if number < count {
        println!("thread {number} says hello");
    }
}

#[device]
#[allow(dead_code, reason = "only its twin is used")]
fn gather(from: &[u32], to: &mut [u32], shift: usize) {
    let mut i = 0;
    while i < to.len() {
        to[i] = from[i + shift];
        i += 1;
    }
}

/// A shifted copy into a new buffer, made as a lazy array's value is. It gives the launch's result too.
pub fn computed(from: &Tensor<u32>, shift: usize) -> (Tensor<u32>, Result<()>) {
    let (device, len) = (from.buffer().device(), from.region.shape[0]);
    let to = Tensor::<u32>::unwritten(len, device);
    let slice = |read_only| Input::Slice { element: TypeHandle::of::<u32>(), read_only };
    let inputs = [slice(true), slice(false), Input::Value(TypeHandle::of::<usize>())];
    let build = || Program::of_kernel("gather", Settings::default(), Callee::of(gather::twin), &inputs);
    static KERNELS: Mutex<Vec<Arc<Compiled>>> = Mutex::new(Vec::new());
    let mut kernels = KERNELS.lock().unwrap();
    if !kernels.iter().any(|kernel| kernel.device() == device) {
        kernels.push(Compiled::build(device, build).unwrap());
    }
    let (kernel, len) = (kernels.iter().find(|kernel| kernel.device() == device).unwrap(), len as u64);
    let words = [from.buffer().address(), len, to.buffer().address(), len, shift as u64];
    // SAFETY: the words are those of the inputs, over these two buffers.
    let launched = unsafe {
        kernel.run([1; 3], [1; 3], 0, &words, &[from.buffer().clone()], &[to.buffer()], Outputs::Computed)
    };
    (to, launched)
}
