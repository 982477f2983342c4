//! Modules: functions with the variables, messages and source locations that they share.

use std::sync::Arc;

use crate::{Function, FunctionId, GlobalId, LocationId, MessageId, Space, Table};

/// A unit of compilation.
///
/// Passes may drop and renumber functions and variables. They keep the numbers of messages and of
/// existing locations, and the parameters of kernels.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The kernels and what they call.
    pub functions: Table<FunctionId, Function>,
    /// Variables outside any frame.
    pub globals: Table<GlobalId, Global>,
    /// The text of each panic and print, for people who read the IR. Whoever built the module
    /// turns a message's number and values into words.
    pub messages: Table<MessageId, String>,
    /// Places in the source.
    pub locations: Table<LocationId, Location>,
}

impl Module {
    /// The kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = FunctionId> + '_ {
        self.functions.iter().filter(|(_, function)| function.kernel.is_some()).map(|(id, _)| id)
    }

    /// A location followed by the calls that it was inlined into, innermost first.
    pub fn call_chain(&self, location: Option<LocationId>) -> impl Iterator<Item = &Location> {
        let find = |id: Option<LocationId>| id.map(|id| &self.locations[id]);
        std::iter::successors(find(location), move |location| find(location.inlined_at))
    }

    /// The place to blame for a location: the innermost of its chain that does not track its caller.
    pub fn blame(&self, location: Option<LocationId>) -> Option<&Location> {
        self.call_chain(location).find(|place| !place.tracks_caller || place.inlined_at.is_none())
    }
}

/// A variable in `Global`, `Shared` or `Constant` space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// The name in the source. It need not be unique, or a valid PTX identifier.
    pub name: String,
    /// Where it lives.
    pub space: Space,
    /// The size in bytes; `None` for the launch's dynamic shared memory, where all such variables start.
    pub size: Option<u32>,
    /// The alignment in bytes, a power of two.
    pub align: u32,
    /// Its first bytes; the rest are zero. Shared memory has none, and starts unspecified.
    pub data: Vec<u8>,
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The path of the source file.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
    /// The function that the place is in.
    pub function: Arc<str>,
    /// Whether that function blames its caller for its panics, as with `#[track_caller]`.
    pub tracks_caller: bool,
    /// The call that this copy of the function replaced.
    pub inlined_at: Option<LocationId>,
}
