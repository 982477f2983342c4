//! Runs one batch of blocks on one host thread.

mod access;
mod batch;
mod context;
mod execute;
mod group;
mod matrix;
mod meeting;
mod native;
mod warp;

pub use batch::{Batch, Progress};
pub use context::{Context, fix_values};
