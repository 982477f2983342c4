//! Mistakes that have nothing to do with devices.
#![allow(unused)]

use warpline::prelude::*;

#[kernel]
fn an_index(out: &mut [f32], i: u32) {
    out[i] = 1.0; //~ the type `[f32]` cannot be indexed by `u32`
}

#[kernel]
fn mixed_arithmetic(out: &mut [f32], n: usize) {
    out[0] = out[1] * n; //~ cannot multiply `f32` by `usize`
}

#[kernel]
fn mixed_integers(out: &mut [u32], n: u32) {
    if grid::index() < n {} //~ mismatched types | expected `usize`, found `u32`
}

#[kernel]
fn an_assignment(out: &mut [f32]) {
    out[0] = 1; //~ mismatched types | expected `f32`, found integer
}

#[kernel]
fn a_misspelt_method(out: &mut [f32]) {
    out[0] = out[0].sqr(); //~ no method named `sqr` found
}

#[kernel]
fn a_misspelt_variable(out: &mut [f32], scale: f32) {
    out[0] = scal; //~ cannot find value `scal`
}

#[kernel]
fn a_misspelt_function(out: &mut [f32]) {
    out[grid::idx()] = 0.0; //~ no `idx` in
}

#[device]
fn half(x: f32) -> f32 {
    x / 2.0
}

#[device]
fn an_argument(x: f64) -> f32 {
    half(x) //~ mismatched types | expected `f32`, found `f64`
}

#[device]
fn too_many_arguments(x: f32) -> f32 {
    half(x, x) //~ takes 1 argument but 2 arguments
}

#[device]
fn a_result(x: f64) -> f32 {
    x //~ mismatched types | because of return type
}

#[derive(Clone, Copy, DeviceType)]
struct Point {
    x: f32,
}

#[device]
impl Point {
    fn a_field(&self) -> f32 {
        self.y //~ no field `y`
    }
}

#[kernel]
fn a_missing_bound<T: Element>(x: &mut [T]) {
    x[0] = x[1] + x[2]; //~ cannot add `T` to `T`
}

#[kernel]
fn writing_to_an_input(x: &[f32]) {
    x[0] = 1.0; //~ cannot assign to `x[_]`
}

#[device]
fn a_missing_arm(x: Option<u8>) -> u8 {
    match x { //~ non-exhaustive patterns
        Some(x) => x,
    }
}

fn a_closure(x: &Array<f32>) -> Array<f32> {
    x.map(device_fn!(|x: f32| x + 1)) //~ cannot add `{integer}` to `f32`
}
