//! Warpline's lane engine, which runs kernels on the host with SIMD and all cores.
//!
//! The way through, by module:
//!
//! 1. `compile` turns a kernel and its callees into a flat list of steps over a few registers,
//!    and a prologue for what is the same in every block.
//! 2. `launch` cuts the grid into *batches* of whole blocks, up to 1,024 threads each, and hands them
//!    to the calling thread and, once the launch has lasted a while, to rayon's. A thread of a batch
//!    is a *lane*.
//! 3. `engine` runs a batch. Lanes at the same step form a *group* with registers of its own, so
//!    arithmetic never needs a mask. Groups split at branches and merge where they meet again.
//! 4. `lanes` holds what a group knows. A register is uniform, affine in the thread's coordinates, or
//!    a vector, perhaps still in memory, as found at run time. Index arithmetic and bounds checks mostly stay in the first two
//!    forms, which cost a few scalar instructions for the whole batch.
//! 5. `simd` has the loops over vectors, the common ones compiled once for every [`InstructionSet`].
//! 6. `memory` checks addresses, turns them into the host's, and moves the data.
//! 7. `sanitizer` watches a launch for faults, through the hooks of `engine/checker.rs`.
//!
//! To add an arithmetic instruction, give it a line in `simd/arithmetic.rs`. Any other also needs a
//! step in `compile/code.rs` and its meaning in `engine/execute.rs`.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod compile;
mod engine;
mod fault;
mod finding;
mod lanes;
mod launch;
mod memory;
mod program;
mod resident;
mod sanitizer;
mod simd;

pub use fault::{Fault, FaultKind, MAX_CALL_DEPTH, MAX_LOCAL_BYTES, Unsupported};
pub use finding::{Action, Cause, Finding, Place, Problem, Usage, Witness};
pub use program::{Launch, Program};
pub use sanitizer::{
    Allocation, Argument, Checks, DEFAULT_BUDGET, Gaps, Heap, Sanitized, Verdict, host_address,
};
pub use simd::InstructionSet;

/// Calls `task` once with each index below `count`, on this thread and on those of rayon's that are free.
pub fn for_each_index(count: usize, task: &(dyn Fn(usize) + Sync)) {
    (resident::ENGINE.for_each_index)(count, task);
}

/// The number of host threads that a launch from this thread can use.
pub fn threads() -> usize {
    (resident::ENGINE.threads)()
}

/// The name of the instructions that [`Program::new`] chooses on this machine.
pub fn instruction_set() -> &'static str {
    InstructionSet::best().name()
}
