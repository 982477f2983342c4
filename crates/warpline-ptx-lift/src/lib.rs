//! Turns PTX from any compiler into IR that the lane engine runs.
//!
//! The way through, by module:
//!
//! 1. `link` resolves the names of several modules, and lays out their variables in [`Segment`]s.
//! 2. `kernel` lifts one kernel and all that it can call, and refuses what it can reach but not run.
//!    `system_memory` adds the shared memory that barriers and NVIDIA's libraries need.
//! 3. `function` walks a body: scopes, labels, guards, operands, parameters and source lines.
//! 4. `instructions` gives each opcode its meaning, as expressions over the terms of `code`.
//! 5. `host` has what runs as a function of the host: exact rounding, tensor cores, `printf`, the heap.
//!
//! Everyday arithmetic becomes ordinary IR, and so stays uniform, affine or SIMD in the engine. Nothing
//! is optimised: each access to memory happens as it was written, so the sanitizer sees them all.
//!
//! To add an instruction, write a method in the file of its family and name it in `instructions/mod.rs`.
//! A modifier that the method does not take from the `Mnemonic` is refused, never ignored.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod code;
mod error;
mod function;
mod host;
mod instructions;
mod kernel;
mod link;
mod mnemonic;
mod system_memory;

pub use error::{Error, ErrorKind};
pub use kernel::Kernel;
pub use link::pieces::Piece;
pub use link::{Linked, Segment, Variable};
