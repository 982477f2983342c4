//! Reads NVIDIA's binaries, with no driver or toolkit.
//!
//! The driver is given no length for a binary, and follows the offsets in it unchecked. So
//! [`Cubin::read`] checks every table, index and range that the format is known to have, not only those
//! that it needs. Machine code itself cannot be checked.
//!
//! - `elf` has the container of a cubin, and `cubin` what NVIDIA keeps in it.
//! - `fatbin` has the bundle of cubins and PTX, with its two compressions.
//! - `demangle` turns the names of C++ and Rust kernels back into source.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod architecture;
mod bytes;
mod cubin;
#[cfg(feature = "foreign")]
mod demangle;
mod elf;
#[cfg(feature = "foreign")]
mod fatbin;

pub use architecture::Architecture;
pub use bytes::Defect;
pub use cubin::{Cubin, Kernel, Variable};
#[cfg(feature = "foreign")]
pub use demangle::{Demangled, demangle};
#[cfg(feature = "foreign")]
pub use fatbin::{Entry, EntryKind, Fatbin, LARGEST_ENTRY};
