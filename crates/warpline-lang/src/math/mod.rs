//! Elementary and special functions that give the same bits on the host, the CPU engine and the GPU.
//!
//! They are built from IEEE 754's correctly rounded operations alone, with no hardware approximation,
//! and the `f32` ones never use `f64`. Subnormals, signed zeros, infinities and NaN are handled as in
//! C; only a NaN's sign and payload are unspecified.
//!
//! In device code, `x.exp()` is `math::exp(x)`. On the host it is `std`'s, which may differ in the last
//! place. The manual's page on numerics gives each function's error.

// `families/` holds the algorithms, written once in terms of `Float`. `single` and `double` each compile
// it as a module of their own, against their own types and generated `constants.rs`. To add a function:
// put its polynomial in `scripts/coefficients.py`, write and export it in `families/`, and give it a row
// in `slopes.rs` and in the tests' table.
#![allow(clippy::duplicate_mod)]

pub mod approx;
#[doc(hidden)]
pub mod double;
mod generic;
#[doc(hidden)]
pub mod single;
#[doc(hidden)]
pub mod slopes;

pub use generic::*;
