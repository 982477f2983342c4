//! Warpline's runtime: devices, streams, memory, launches and the kernel cache.
//!
//! The way of a launch, by module:
//!
//! 1. `launch` turns a kernel's arguments into words and buffers, and chooses a block size.
//! 2. `compile` finds the kernel in memory, or else optimises it and hands it to a back end, by way of
//!    the disk cache. It also checks a launch against the device's limits.
//! 3. `device` runs the work at once on the CPU, gives it to a `graph` that is being captured, or
//!    queues it on a `stream`.
//! 4. `stream` orders the work after what other streams did to the same `memory`, and carries a
//!    kernel's panic to the thread that launched it and to all that was computed from its outputs.
//!
//! `ptx` loads other compilers' code and joins that way at step 3, and `doctor` reports on the installation.
//! `profile` watches every step.
//!
//! Locks are taken in this order: a queue's, a graph's, the pool's or that of its shared blocks, a block's, an outcome's, a report's.
//! A queue's timer is locked under the queue's lock or none, and a profile's log under any.
//!
//! The items at the root are public in `warpline`. [`backend`] is for Warpline's other crates, and has
//! no stable interface.

mod compile;
mod device;
pub mod doctor;
mod error;
mod finding;
mod graph;
mod launch;
mod lock;
mod memory;
mod notebook;
mod options;
mod panic;
pub mod profile;
pub mod ptx;
mod stream;
mod target;

pub use compile::Code;
pub use device::{Attribute, CachePreference, Device, Limit, SharedBankSize};
pub use error::{Error, ErrorKind, Result};
pub use graph::Graph;
pub use launch::{ChildLaunch, DeviceFn, Extent, Grid, KernelInfo, Launch, LaunchSize};
pub use memory::{MemoryStatistics, Pinned};
pub use panic::{Panic, SourceLocation};
pub use stream::{Event, Stream};
pub use target::Target;

/// Warpline's version, such as `0.1.0`. All its crates have the same one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What Warpline's other crates build on.
pub mod backend {
    pub use warpline_cpu::for_each_index;

    pub use crate::compile::{CacheFile, Compiled, cache_files, reflect};
    pub use crate::device::{Attachment, Call, CallOperand, ShapeHints, hold_off_captures};
    pub use crate::error::{caused_by, error, from_cuda, unwritable};
    pub use crate::graph::{
        CaptureId, Partner, abandon_launch, aside, capture_strictly, current_capture, enlist, failure_words,
        is_capturing, note_scalar, without_capture,
    };
    pub use crate::launch::{
        Bindings, Capture, Captured, Closure, Input, Origin, Output, Region, Sink, Source,
    };
    pub use crate::memory::{Buffer, Export, Residence, Stay, finish_releases};
    pub use crate::notebook::{show, show_text};
    pub use crate::options::Options;
    pub use crate::stream::{Outputs, unasked};
}

/// What the code that the macros generate refers to.
#[doc(hidden)]
pub mod __private {
    pub use warpline_lang::__private::*;

    pub use crate::launch::{
        Argument, Capture, ChildLaunch, DeviceFn, Input, Kernel, Launch, Output, Parameter,
    };
}
