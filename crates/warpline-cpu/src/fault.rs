//! Why a kernel cannot run here, or did not finish.

use std::fmt;

use warpline_ir::{LocationId, MessageId, Space};

use crate::Finding;

/// The most calls that a thread may have in progress.
pub const MAX_CALL_DEPTH: u32 = 4096;

/// The most bytes that a thread's frames may take in all, as on a GPU.
pub const MAX_LOCAL_BYTES: u64 = 512 * 1024;

/// Something in a kernel that the host cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// What it is, as a noun phrase.
    pub what: String,
    /// Where it is.
    pub location: Option<LocationId>,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} cannot run on the CPU", self.what)
    }
}

impl std::error::Error for Unsupported {}

/// What stopped a launch, and in which thread.
#[derive(Clone, Debug, PartialEq, Eq)]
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

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, in thread {:?} of block {:?}", self.kind, self.thread, self.block)
    }
}

impl std::error::Error for Fault {}

/// The ways in which a thread can fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The thread reached a [`Terminator::Fail`](warpline_ir::Terminator::Fail).
    Panic {
        /// The module's message.
        message: MessageId,
        /// Its values, zero-extended.
        values: Vec<u64>,
    },
    /// The thread waits for others of its block that wait for something else.
    Deadlock {
        /// Where one of the others waits.
        other: Option<LocationId>,
    },
    /// An access outside shared, local or constant memory, or a write to constant memory.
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
    StackOverflow,
    /// What a guarded or sanitized launch found.
    Found(Box<Finding>),
}

impl fmt::Display for FaultKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panic { message, values } => {
                write!(formatter, "a panic with {message} and the values {values:?}")
            }
            Self::Deadlock { .. } => formatter.write_str("a deadlock"),
            Self::OutOfBounds { space, offset, bytes, size } => write!(
                formatter,
                "an access of {bytes} bytes at offset {offset} is out of bounds of {space:?} memory ({size} bytes)"
            ),
            Self::StackOverflow => formatter.write_str("a stack overflow"),
            Self::Found(finding) => write!(formatter, "{finding:?}"),
        }
    }
}

impl std::error::Error for FaultKind {}
