//! The driver's wrappers, against the mock and against a real GPU.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test waits for its work before its memory goes")]

mod any_driver;
mod gpu;
mod mock;
mod statuses;
#[cfg(unix)]
mod toolkit;

/// The kernels that the tests launch.
const KERNELS: &str = include_str!("kernels.ptx");
