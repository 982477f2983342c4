//! Why a kernel cannot run here, or did not finish.

use warpline_ir::{LocationId, MessageId, Space};

use crate::Finding;

/// The most calls that a thread may have in progress.
pub const MAX_CALL_DEPTH: u32 = 4096;

/// The most bytes that a thread's frames may take in all, as on a GPU.
pub const MAX_LOCAL_BYTES: u64 = 512 * 1024;

/// Something in a kernel that the host cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} cannot run on the CPU")]
pub struct Unsupported {
    /// What it is, as a noun phrase.
    pub what: String,
    /// Where it is.
    pub location: Option<LocationId>,
}

/// What stopped a launch, and in which thread.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}, in thread {thread:?} of block {block:?}")]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The instruction at which it happened.
    pub location: Option<LocationId>,
    /// The calls in progress that were not inlined, innermost first, less those with no location.
    pub callers: Vec<LocationId>,
    /// The block's place in the grid.
    pub block: [u32; 3],
    /// The thread's place in its block.
    pub thread: [u32; 3],
}

/// The ways in which a thread can fail.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    /// The thread reached a [`Terminator::Fail`](warpline_ir::Terminator::Fail).
    #[error("a panic with {message} and the values {values:?}")]
    Panic {
        /// The module's message.
        message: MessageId,
        /// Its values, zero-extended.
        values: Vec<u64>,
    },
    /// The thread waits for others of its block that wait for something else.
    #[error("a deadlock")]
    Deadlock {
        /// Where one of the others waits.
        other: Option<LocationId>,
    },
    /// An access outside shared, local or constant memory, or a write to constant memory.
    #[error(
        "an access of {bytes} bytes at offset {offset} is out of bounds of {space:?} memory ({size} bytes)"
    )]
    OutOfBounds {
        /// The space that the address points into, also if it was generic.
        space: Space,
        /// The address within that space.
        offset: u64,
        /// The size of the access.
        bytes: u32,
        /// The bytes of that space that this access could have used.
        size: u64,
    },
    /// The thread needs more than [`MAX_CALL_DEPTH`] calls or [`MAX_LOCAL_BYTES`] of frames.
    #[error("a stack overflow")]
    StackOverflow,
    /// What a guarded or sanitized launch found.
    #[error("{0:?}")]
    Found(Box<Finding>),
}
