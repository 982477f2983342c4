//! The memory in which threads ask for launches: how a device writes it, and how the host reads it.
//!
//! It is made of 64-bit words: a header, and then for each request a head and the child's arguments.

use std::mem::MaybeUninit;
use std::sync::Arc;

use warpline_ir::{Space, Type};
use warpline_lang::data::{Data, DeviceType, Element, Encoder};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Lowering, Value};
use warpline_lang::program::{ChildSite, Input, TypeHandle};
use warpline_lang::ty::{Role, Ty};
use warpline_lang::{atomic, grid};
use warpline_macros::device;

use crate::launch::size::Request;
use crate::launch::{Kernel, LaunchSize};
use crate::memory::Buffer;
use crate::{Device, Result};

/// The size of a queue: 16 MiB.
const WORDS: usize = 2 << 20;

/// The header's count of the words that requests have taken. Word 0 is the grid-wide barrier's.
const CURSOR: usize = 1;
/// The header's count of the requests that have been completed.
const TURNS: usize = 2;
const HEADER_WORDS: usize = 3;

/// The words of a request's head.
mod head {
    /// An index into the parent's child sites.
    pub const SITE: usize = 0;
    /// The number of words, the head's included.
    pub const LENGTH: usize = 1;
    /// The place in the order of launches, from 1. It stays 0 unless `launch` is called.
    pub const TURN: usize = 2;
    pub const THREAD: usize = 3;
    pub const SHARED_BYTES: usize = 4;
    /// The number of words in the launch's size, which follow.
    pub const SIZE: usize = 5;
    pub const WORDS: usize = SIZE + 1 + crate::launch::size::MOST_WORDS;
}

/// A kernel with its arguments, in device code. `name::as_child(..)` gives one for a `#[kernel(child)]`.
///
/// Children start when every thread of their parent has finished, and see all that it wrote. They run
/// one after another in the order of the calls to [`launch`](Self::launch), each with its own children
/// before the next. An array argument must be part of an array that the host passed.
#[derive(Debug)]
#[must_use = "a kernel does nothing until `.launch(..)` is called"]
pub struct ChildLaunch {
    queue: *mut usize,
    request: *mut usize,
}

// SAFETY: the description lists the fields, and the host never has a value.
unsafe impl DeviceType for ChildLaunch {
    fn ty() -> Ty {
        Ty::record(
            Role::Struct("ChildLaunch"),
            [("queue", <*mut usize>::ty()), ("request", <*mut usize>::ty())],
        )
    }

    fn encode(&self, encoder: &mut Encoder) {
        (self.queue, self.request).encode(encoder);
    }
}

#[device(crate = crate)]
impl ChildLaunch {
    /// Gives each block this much dynamic shared memory.
    pub fn shared_bytes(self, bytes: usize) -> Self {
        // SAFETY: the head is within the queue, and is this value's alone.
        unsafe { *self.request.add(head::SHARED_BYTES) = bytes };
        self
    }

    /// Asks for the launch, with a size as for [`Launch::launch`](crate::Launch::launch).
    ///
    /// If it cannot be made, the host's launch of the first kernel returns the error.
    pub fn launch(self, size: impl LaunchSize) {
        // SAFETY: the header and the head are within the queue, and the head has room for any size.
        unsafe {
            write_size(self.request.add(head::SIZE), size);
            *self.request.add(head::THREAD) = grid::index();
            *self.request.add(head::TURN) = atomic::add(&mut *self.queue.add(TURNS), 1) + 1;
        }
    }
}

/// Takes room for a request of `length` words.
#[device(crate = crate)]
#[track_caller]
#[allow(dead_code, reason = "only its twin is called")]
unsafe fn reserve(queue: *mut usize, site: usize, length: usize) -> ChildLaunch {
    // SAFETY: the caller gives a queue, and the request is checked to be within it.
    unsafe {
        let start = HEADER_WORDS + atomic::add(&mut *queue.add(CURSOR), length);
        assert!(
            start + length <= WORDS,
            "one kernel's child launches can take {} MiB, and each of these takes {} bytes: launch fewer and larger ones",
            WORDS >> 17,
            8 * length
        );
        let request = queue.add(start);
        (*request.add(head::SITE), *request.add(head::LENGTH)) = (site, length);
        (*request.add(head::TURN), *request.add(head::SHARED_BYTES)) = (0, 0);
        ChildLaunch { queue, request }
    }
}

/// Writes the number of the size's words, and then those.
#[device(crate = crate)]
#[intrinsic(|lowering, arguments, _| {
    let count = lowering.index(arguments[1].parts.len());
    write_words(lowering, &arguments[0], 0, &[count, arguments[1].clone()]);
    Ok(Value::unit())
})]
unsafe fn write_size<S: LaunchSize>(_to: *mut usize, _size: S) {
    unreachable!("the host never has a `ChildLaunch`")
}

/// Appends stores of the values' parts, a word each, from `skip` words after the pointer.
fn write_words(lowering: &mut Lowering, pointer: &Value, skip: usize, values: &[Value]) {
    for (index, &part) in (skip as u64..).zip(values.iter().flat_map(|value| &value.parts)) {
        let bits = lowering.part_to_integer(part);
        let word = lowering.builder.resize(bits, Type::I64, false);
        let address = lowering.builder.offset_constant(pointer.part(), 8 * index);
        lowering.builder.store(Space::Generic, address, word);
    }
}

/// How a child takes one argument.
#[derive(Debug)]
pub struct Parameter(Input);

#[allow(missing_docs)]
impl Parameter {
    pub fn value<T: Data>() -> Self {
        Self(Input::Value(TypeHandle::of::<T>()))
    }

    pub fn constant<T: Data>() -> Self {
        Self(Input::Constant(TypeHandle::of::<T>(), Default::default()))
    }

    pub fn array<T: Element>(rank: Option<usize>, is_written: bool) -> Self {
        let (element, read_only) = (TypeHandle::of::<T>(), !is_written);
        Self(rank.map_or(Input::Slice { element, read_only }, |rank| Input::View {
            element,
            rank,
            read_only,
            unit_stride: false,
        }))
    }
}

impl Kernel {
    /// The lowering of `name::as_child(..)`.
    pub fn request_child(
        self,
        lowering: &mut Lowering,
        parameters: Vec<(&'static str, Parameter)>,
        arguments: &[Value],
    ) -> Lowered<Value> {
        if let Err(error) = self.check_settings() {
            return lowering.refuse(error.to_string());
        }
        let counts = || arguments.iter().map(|argument| argument.parts.len());
        let parameters = parameters
            .into_iter()
            .zip(counts())
            .map(|((name, Parameter(input)), count)| (name, input, count));
        let Self { name, body, settings } = self;
        let location = lowering.location();
        let (queue, site) =
            lowering.child(ChildSite { name, body, settings, parameters: parameters.collect(), location });
        let [site, length] = [site, head::WORDS + counts().sum::<usize>()].map(|value| lowering.index(value));
        let launch = lowering.call(Callee::of(reserve::twin), &[queue, site, length])?;
        write_words(lowering, &launch.members()[1], head::WORDS, arguments);
        Ok(launch)
    }
}

/// A request, as the host has read it.
pub(super) struct Entry {
    pub site: usize,
    /// The asking thread's number in its launch.
    pub thread: u64,
    pub shared_bytes: usize,
    pub request: Request,
    /// The words of all the arguments.
    pub words: Vec<u64>,
}

/// The queue of one launch.
pub(super) struct Queue(Arc<Buffer>);

impl Queue {
    pub fn new(device: &Device) -> Result<Self> {
        // SAFETY: past the header, the host uses only words that a thread has written.
        let buffer = unsafe { Buffer::uninitialized(device, 8 * WORDS)? };
        buffer.upload(0, &[0_u64; HEADER_WORDS])?;
        Ok(Self(buffer))
    }

    pub fn buffer(&self) -> &Buffer {
        &self.0
    }

    fn download(&self, count: usize) -> Result<Vec<u64>> {
        let mut words = vec![0_u64; count];
        // SAFETY: the range is the vector, and a device's memory holds some bits everywhere.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(words.as_mut_ptr().cast::<MaybeUninit<u8>>(), 8 * count)
        };
        self.0.download(0, bytes).map(|()| words)
    }

    /// Waits for the launch, and gives the requests that launch something, in order. It fails if the launch did.
    pub fn read(self) -> Result<Vec<Entry>> {
        // A copy this small costs no more than one of the header alone.
        let mut words = self.download(512)?;
        let used = HEADER_WORDS + words[CURSOR] as usize;
        if used > words.len() {
            words = self.download(used)?;
        }
        let (mut rest, mut requests) = (&words[HEADER_WORDS..used], Vec::new());
        while let Some(&length) = rest.get(head::LENGTH) {
            requests.push(rest.split_off(..length as usize).expect("the cursor covers each request"));
        }
        requests.retain(|request| request[head::TURN] != 0);
        warpline_ir::sort_by_key(&mut requests, |request| [request[head::TURN]]);
        let entry = |request: &[u64]| Entry {
            site: request[head::SITE] as usize,
            thread: request[head::THREAD],
            shared_bytes: request[head::SHARED_BYTES] as usize,
            request: Request::from_words(&request[head::SIZE + 1..][..request[head::SIZE] as usize]),
            words: request[head::WORDS..].to_vec(),
        };
        Ok(requests.into_iter().map(entry).filter(|entry| !entry.request.is_empty()).collect())
    }
}
