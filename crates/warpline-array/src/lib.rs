//! Lazy arrays, and the fuser that turns their expressions into kernels.
//!
//! `array` is the typed interface. Its operations add untyped nodes to a `graph`. When a value is
//! needed, `schedule` has `fusion` gather the pending nodes beneath it into one kernel, and runs that.
//!
//! This crate is an implementation detail of `warpline`, which re-exports its user-facing parts.

// The macros' output names `::warpline`, and so do the examples in the documentation.
extern crate self as warpline;

mod array;
mod files;
mod fusion;
mod graph;
mod layout;
mod schedule;
mod strategy;

pub use array::{Array, Operand};
pub use files::{NpzReader, NpzWriter};
pub use layout::INFER;
#[doc(hidden)]
pub use warpline_runtime::__private;
