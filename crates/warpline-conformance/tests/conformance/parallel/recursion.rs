//! Recursion as deep as a kernel allows, which must never overrun a GPU's stack.

use warpline::prelude::*;
use warpline::{ErrorKind, Limit};

use super::{assert_each, noise};
use crate::oracle::{device, download, fails, ok};

#[device]
fn light(depth: usize, seed: u64) -> u64 {
    if depth == 0 { seed } else { light(depth - 1, seed + 1).rotate_left(5) ^ seed }
}

/// Its frame has an array, values that outlive the call, and a division's temporaries.
#[device]
fn heavy(depth: usize, seed: u64) -> u64 {
    let mut kept: [u64; 12] = std::array::from_fn(|index| noise(index) ^ seed);
    kept[seed as usize % 12] /= depth as u64 + 1;
    let below = if depth == 0 { 0 } else { between(depth - 1, kept[depth % 12]) };
    kept.iter().fold(below, |mixed, value| mixed.rotate_left(3) ^ value)
}

#[device]
#[inline(never)]
fn between(depth: usize, seed: u64) -> u64 {
    heavy(depth, seed >> 1).wrapping_add(seed)
}

#[kernel(max_recursion = 300)]
fn light_kernel(depth: usize, out: &mut [u64]) {
    out[grid::index()] = light(depth - grid::index() % 3, grid::index() as u64);
}

#[kernel(max_recursion = 40)]
fn heavy_kernel(depth: usize, out: &mut [u64]) {
    out[grid::index()] = heavy(depth - grid::index() % 3, noise(grid::index()));
}

#[test]
fn the_deepest_recursion_fits_a_small_stack_and_one_more_call_panics() {
    let (mut out, grid) = (Array::zeros([4 * 96], &device()), Grid::new(4, 96));
    ok(light_kernel(300, &mut out).launch(grid));
    assert_each(&download(&out), |n| light(300 - n % 3, n as u64));
    fails(
        light_kernel(301, &mut out).launch(grid),
        ErrorKind::Panic,
        &["over 300 calls deep", "`light_kernel` at"],
    );

    let mut out = Array::zeros([4 * 96], &device());
    ok(heavy_kernel(40, &mut out).launch(grid));
    assert_each(&download(&out), |n| heavy(40 - n % 3, noise(n)));
    fails(
        heavy_kernel(41, &mut out).launch(grid),
        ErrorKind::Panic,
        &["over 40 calls deep", "max_recursion"],
    );
    // Every resident thread gets this much, so each KiB costs an H100 over a quarter of a GB.
    let stack = ok(device().limit(Limit::StackSize)).unwrap_or(0);
    println!("the stack has {stack} bytes");
    assert!(stack <= 40 << 10);
}
