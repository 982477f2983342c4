//! What no device has.
#![allow(unused)]

use warpline::prelude::*;

#[kernel]
fn a_vec(out: &mut [f32]) {
    let scratch = vec![0.0; 8]; //~ `vec!` needs the heap | use a fixed array
    out[0] = scratch[1];
}

#[device]
fn a_new_vec() -> usize {
    Vec::<u8>::new().len() //~ `Vec` needs the heap | use a fixed array
}

#[device]
fn a_box(x: f32) -> f32 {
    *Box::new(x) //~ `Box` needs the heap
}

#[device]
fn a_string(
    name: String, //~ `String` needs the heap
) {
}

#[device]
fn formatting(x: f32) {
    format!("{x}"); //~ `format!` needs the heap | print with `println!`
}

#[device]
fn collecting(x: &[f32]) {
    let all: Vec<f32> = x.iter().copied().collect(); //~ needs the heap
}

#[device]
fn a_trait_object(
    function: &dyn Fn(f32) -> f32, //~ `dyn` | use a generic parameter
) {
}

#[device]
fn a_function_pointer(
    function: fn(f32) -> f32, //~ a function pointer cannot run on a device | take an `impl Fn(..)`
) {
}

#[device]
fn choosing_functions(x: f32, fast: bool) -> f32 {
    let wave = if fast { f32::sin } else { a_box }; //~ a choice between functions | a branch of its own
    wave(x)
}

#[device]
fn choosing_closures(x: f32, kind: u8) -> f32 {
    let step = match kind {
        0 => |x: f32| x + 1.0,
        _ => |x: f32| x - 1.0, //~ a choice between functions
    };
    step(x)
}

#[device]
fn a_table_of_functions(x: f32, kind: usize) -> f32 {
    [f32::sin, f32::cos][kind](x) //~ a choice between functions
}

#[device]
fn callers_of_refused_functions_are_quiet(x: f32) -> f32 {
    formatting(x);
    a_box(x)
}

#[device]
async fn waiting() {} //~ no executor for `async`

static mut COUNT: u32 = 0;

#[device]
fn a_mutable_static() {
    unsafe { COUNT += 1 } //~ cannot change a constant or a `static` | `&mut [T]`
}

#[device]
fn the_error_stream() {
    eprintln!("here"); //~ `eprintln!` cannot run on a device | print with `println!`
}

#[derive(DeviceType)]
struct Owner {
    values: Vec<f32>, //~ cannot be used on a device | no heap
}

#[derive(Clone, Copy, DeviceType)]
#[repr(C, packed)] //~ misaligned fields | remove `packed`
struct Packed(u8, u32);

#[allow(non_upper_case_globals)]
const limit: u32 = 3;

#[device]
#[allow(non_upper_case_globals)]
fn a_constant_in_lower_case(x: u32) -> bool {
    matches!(x, limit) //~ cannot shadow constants
}

#[device]
fn ReLU() {} //~ start this one in lower case
