//! NVIDIA's random number generators, for programs that need their sequences.
//!
//! `generator` is the typed interface, over the `handle` of one of cuRAND's generators, whose functions `api` declares.
//!
//! This crate is an implementation detail of `warpline`, which re-exports it as `warpline::curand`.

mod api;
mod generator;
mod handle;
mod kinds;

pub use generator::Generator;
pub use kinds::{Algorithm, Ordering, Sobol};
