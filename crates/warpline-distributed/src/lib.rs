//! Collectives on arrays: NCCL between GPUs, and MPI between CPUs. It is `warpline::distributed`.
//!
//! `join` finds the other ranks, from what the `launcher` says. Each operation of a `group` then has two phases. The
//! ranks swap a `header` that says what each is about to do, and only if those agree does a `transfer` move the data.
//! `reduction` brings each type of number into a form that both libraries reduce alike.
//!
//! `over_nccl`, `over_mpi` and `alone` are the transports. Whatever goes wrong in one ends up in the group's `health`.

extern crate self as warpline;

mod alone;
mod group;
mod header;
mod health;
mod join;
mod launcher;
#[cfg(feature = "mpi")]
mod over_mpi;
mod over_nccl;
mod reduction;
mod transfer;

pub use group::{Backend, Group};
pub use join::Options;
/// The `mpi` crate, in the version whose communicators [`Options::join_mpi`] takes.
#[cfg(feature = "mpi")]
pub use mpi;
pub use over_nccl::NcclId;
pub use reduction::Reduce;
#[doc(hidden)]
pub use warpline_runtime::__private;
