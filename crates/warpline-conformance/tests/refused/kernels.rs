//! Mistakes in a kernel's signature, and in its launch.
#![allow(unused)]

use warpline::prelude::*;

#[kernel]
fn a_result(x: &[f32]) -> f32 { //~ a kernel returns nothing | `&mut [T]`
    x[0]
}

#[kernel]
fn a_reference(total: &mut f32) {} //~ cannot borrow the host's memory | pass this by value

#[kernel]
fn a_vec(x: Vec<f32>) {} //~ `Vec` needs the heap

#[kernel]
fn an_array(x: Array<f32>) {} //~ `Array` is the host's handle | `&[T]`

#[kernel]
fn a_borrowed_array(x: &Array<f32>) {} //~ `&[T]`

#[kernel]
fn tuples(x: &[(u8, f32)]) {} //~ cannot hold `(u8, f32)` | use a struct

#[derive(Clone, Copy)]
struct Settings(f32);

#[kernel]
fn no_derive(settings: Settings) {} //~ `Settings` cannot be | add `#[derive(DeviceType)]`

#[kernel]
fn an_optional_array(x: Option<&[f32]>) {} //~ cannot be copied between the host and a device | declare the parameter as `&[T]`

#[derive(Clone, Copy, DeviceType)]
struct Borrower<'a>(&'a [f32]);

#[kernel]
fn a_hidden_reference(x: Borrower) {} //~ cannot be copied between the host and a device | hold no references

#[kernel]
fn specialised(#[specialize] x: &[f32]) {} //~ `#[specialize]` is for values

#[kernel(threads = 3)] //~ unknown option `threads` | `max_threads`
fn a_setting(x: &[f32]) {}

#[kernel]
fn fine(x: &[f32], y: &mut [f32]) {}

fn launches(x: &Array<f32>, bytes: &mut Array<u8>, y: &mut Array<f32>) {
    a_result(x).launch(1);
    a_vec(x).launch(1);
    a_setting(x).launch(1);
    fine(x, x).launch(1); //~ &mut
    fine(x, bytes).launch(1); //~ f32
}

#[kernel]
fn scalar(x: f32) {}

#[kernel]
fn a_kernel_as_a_function() {
    scalar(1.0); //~ only call functions that are marked `#[device]` | `name::as_child(..)`
}

#[kernel(child)] //~ a child kernel cannot take a closure
fn a_child_with_a_closure(function: impl Fn(u32) -> u32) {}
