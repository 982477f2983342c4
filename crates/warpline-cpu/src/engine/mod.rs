//! Runs one batch of blocks on one host thread.

mod access;
mod batch;
mod execute;
mod group;
mod matrix;
mod meeting;
mod warp;

pub use batch::{Batch, Context, Progress};
