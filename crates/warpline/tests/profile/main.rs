//! The profiler. A profile sees the whole process, so these tests have a program of their own and take turns.

mod gpu;
mod lines;
mod mock;
mod reports;
mod sessions;
mod support;
mod work;
