//! Measures the errors of `warpline::math`, for the `warpline-accuracy` program and for this crate's tests.
//!
//! The tests, in `tests/differential`, compare devices with plain Rust. The build script writes the random
//! programs that some of them run.

pub mod reference;
pub mod samples;
pub mod sweep;
pub mod table;
pub mod ulp;
