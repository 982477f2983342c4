//! The movement of an operation's data, and what a library must offer to carry it out.

use std::sync::Arc;

use warpline_array::extension::{Call, Memory, Place};
use warpline_runtime::{Device, Error, Result};

use crate::Backend;
use crate::header::{Announcement, Header};

/// The numbers that a library is asked to reduce. MPI has no 16-bit floats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Wire {
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    AllReduce(Wire, crate::Reduce),
    ReduceScatter(Wire, crate::Reduce),
    AllGather,
    Broadcast { root: usize },
    Pass { to: Option<usize>, from: Option<usize> },
}

/// An action on contiguous memory. The input and the output are the same memory, or do not overlap.
pub struct Transfer {
    pub action: Action,
    pub input: Option<Memory>,
    pub output: Option<Memory>,
    /// Those of the smaller of the two. The input of a scatter and the output of a gather have as many for each rank.
    pub bytes: usize,
}

/// A transfer that does not own its memory, so that a graph can hold it.
#[derive(Clone, Copy)]
pub struct Route {
    pub action: Action,
    input: Option<Place>,
    output: Option<Place>,
    pub bytes: usize,
}

impl Transfer {
    pub fn route(&self) -> Route {
        let [input, output] = [&self.input, &self.output].map(|memory| memory.as_ref().map(Memory::place));
        Route { action: self.action, input, output, bytes: self.bytes }
    }

    /// A call that names its memory.
    pub fn call<'a>(&'a self, what: &'a str, device: &'a Device) -> Call<'a> {
        let call = self.input.iter().fold(Call::new(what, device), |call, input| call.reads(input));
        self.output.iter().fold(call, |call, output| call.writes(output))
    }
}

impl Route {
    pub fn input<P>(&self) -> Option<*const P> {
        self.input.map(|place| place.pointer::<P>().cast_const())
    }

    pub fn output<P>(&self) -> Option<*mut P> {
        self.output.map(Place::pointer)
    }
}

/// One rank's end of a library's communicator. A failure of its own breaks the group's health.
pub trait Transport: Send + Sync {
    fn backend(&self) -> Backend;

    /// Swaps headers with the ranks concerned, and waits for theirs. [`finish`](Self::finish) comes next.
    fn greet(&self, announcement: &Announcement) -> Result<Vec<Header>>;

    /// Does or queues the transfer, unless there is none or it has been called off.
    fn finish(self: Arc<Self>, announcement: &Announcement, transfer: Option<&Transfer>) -> Result<()>;

    /// Adds both phases to the capture in progress.
    fn record(self: Arc<Self>, announcement: Announcement, transfer: &Transfer) -> Result<()>;

    /// Lets the other ranks know that the group's health has failed. It does not use the device.
    fn spread_failure(&self) {}

    /// The error to report for a graph's failure, which may only stand for one of the group's.
    fn explain(&self, failure: Error) -> Error {
        failure
    }
}
