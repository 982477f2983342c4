//! What threads do together: launches, memory spaces, atomics, warps, blocks, prints and panics.

use std::fmt::Debug;

use warpline::DeviceFn;
use warpline::prelude::*;

use crate::oracle::{device, download, ok};

/// What a `#[device] fn() -> impl Element` gives in each thread of `blocks` blocks of `threads`.
macro_rules! in_each_thread {
    ($blocks:expr, $threads:expr, $function:ident) => {
        super::gather(warpline::device_fn!(|| $function()), $blocks, $threads)
    };
}

mod assembly;
mod atomics;
mod blocks;
mod children;
mod cooperative;
mod launches;
mod memory;
mod panics;
mod prints;
mod recursion;
mod tensor_cores;
mod views;
mod warps;

/// Block sizes with one lane, part of a warp, whole warps, and both.
const BLOCK_SIZES: [usize; 7] = [1, 19, 32, 33, 96, 250, 1024];

#[kernel(max_threads = 1024)]
fn record<T: Element>(function: impl Fn() -> T, out: &mut [T]) {
    out[grid::index()] = function();
}

#[track_caller]
fn gather<T: Element + Default>(function: DeviceFn<(), T>, blocks: usize, threads: usize) -> Vec<T> {
    let mut out = Array::full([blocks * threads], T::default(), &device());
    ok(record(function, &mut out).launch(Grid::new(blocks, threads)));
    download(&out)
}

/// Compares each thread's result with what the host works out from the thread's number.
#[track_caller]
fn assert_each<T: PartialEq + Debug>(found: &[T], expected: impl Fn(usize) -> T) {
    assert!(!found.is_empty());
    for (index, own) in found.iter().enumerate() {
        assert_eq!(
            *own,
            expected(index),
            "the device (left) and the host (right) differ at {index} of {}",
            found.len()
        );
    }
}

/// How an error names the first line of the source that has this text.
fn place_of(text: &str, source: &str) -> String {
    format!(".rs:{}:", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

/// Bits that look random.
#[device]
fn noise(seed: usize) -> u64 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) ^ mixed >> 32
}

/// The map `x -> scale * x + shift`. Composing them is associative and does not commute.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceType)]
struct Affine {
    scale: u64,
    shift: u16,
}

#[device]
impl Affine {
    fn of(seed: usize) -> Self {
        Self { scale: noise(seed) | 1, shift: (noise(seed) >> 40) as u16 }
    }

    fn then(self, next: Self) -> Self {
        let shift = (next.scale as u16).wrapping_mul(self.shift).wrapping_add(next.shift);
        Self { scale: self.scale.wrapping_mul(next.scale), shift }
    }
}

/// The maps of these threads, one after the other.
fn composed(threads: impl IntoIterator<Item = usize>) -> Affine {
    threads.into_iter().map(Affine::of).reduce(Affine::then).unwrap()
}
