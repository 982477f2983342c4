//! Groups of ranks, each of which is a process: under `mpirun` on the CPU, and over NCCL with `WARPLINE_DEVICE=cuda`.
#![cfg(unix)]

mod collectives;
mod failures;
mod joining;
mod ranks;
#[cfg(feature = "nn")]
mod training;
