//! Closures, and functions as values.

use warpline::prelude::*;

use super::{mix, scrambled};

#[device]
fn captures(n: u32) -> [u32; 4] {
    let (mut shared, mut moved) = (n, n);
    let mut add = |amount| shared += amount;
    add(2);
    add(3);
    let mut count = move || {
        moved += 1;
        moved
    };
    let (first, second) = (count(), count());
    [shared, moved, first, second]
}

#[device]
fn nested(n: u32) -> u64 {
    let (table, mut digest) = (scrambled::<4>(n), 0);
    let mut row = |i: usize| {
        let cell = |j: usize| -> u64 {
            if i == j {
                return 0;
            }
            (table[i] * table[j]).into()
        };
        (0..4).for_each(|j| digest = mix(digest, cell(j)));
    };
    for i in 0..4 {
        row(i);
    }
    digest
}

#[device]
fn integrate<F>(function: F, steps: u32) -> f32
where
    F: Fn(f32) -> f32,
{
    (0..steps).map(|step| function(step as f32 * 0.25)).sum()
}

#[device]
fn cube<T: Number>(x: T) -> T {
    x * x * x
}

#[device]
fn functions_as_arguments(n: u32) -> [f32; 4] {
    let shift = n as f32;
    let shifted = |x| x + shift;
    let largest = scrambled::<5>(n).iter().map(|&value| value as f32).fold(f32::MIN, f32::max);
    [integrate(cube, n), integrate(f32::sqrt, n), integrate(shifted, 3) + integrate(shifted, 2), largest]
}

#[device]
fn scale_by(factor: u32) -> impl Fn(u32) -> u32 {
    move |x| x.wrapping_mul(factor)
}

#[device]
fn compose<A, B, C>(first: impl Fn(A) -> B, second: impl Fn(B) -> C) -> impl Fn(A) -> C {
    move |x| second(first(x))
}

#[device]
fn counter(mut count: u32) -> impl FnMut() -> u32 {
    move || {
        count += 2;
        count
    }
}

#[device]
fn call_once<T>(function: impl FnOnce() -> T) -> T {
    function()
}

#[device]
fn returned(n: u32) -> [u32; 3] {
    let mut next = counter(n);
    next();
    [compose(scale_by(n), |x| x + 1)(3), next(), call_once::<u32>(next)]
}

agree!(captures, nested, functions_as_arguments, returned);
