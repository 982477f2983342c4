//! The transport between GPUs: NCCL's calls as work on a stream, or steps of a recording.
//!
//! An operation swaps headers, moves its data, and swaps seals. Outside a recording, the host judges the headers before
//! it queues the data. In one a kernel does, and cannot hold the data back, so an objection breaks the group.
//!
//! The driver never captures NCCL's calls, since all ranks would have to capture and launch them alike. Each replay makes
//! them anew, so NCCL sees the same calls whichever ranks record.

mod api;
mod board;
mod communicator;
mod id;

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use warpline_array::Array;
use warpline_array::extension::{Call, Memory, Place, nothing_has_failed};
use warpline_cuda::foreign::Handle;
use warpline_cuda::{self as cuda, Stream};
use warpline_runtime::backend::aside;
use warpline_runtime::{Device, Error, Result};

use self::api::*;
use self::board::{ANSWERS, Board, slate_len};
use self::communicator::{Communicator, is_done};
pub use self::id::{NcclId, share_by_files};
use crate::header::{Announcement, BYTES, Header, WORDS};
use crate::health::{Health, READ_THE_LOG, lock};
use crate::transfer::{Action, Route, Transfer, Transport, Wire};
use crate::{Backend, Reduce};

/// NCCL keeps nothing for a stream, and the slate orders its calls, so other work can run beside them.
struct Overlapping;

impl Handle for Overlapping {
    const MAY_OVERLAP: bool = true;

    fn create(_: &Stream) -> cuda::Result<Self> {
        Ok(Self)
    }
}

pub struct Nccl {
    owner: Arc<Owner>,
    device: Device,
    slate: Mutex<Slate>,
    /// One `true`.
    all_is_well: Array<bool>,
}

/// Closes the communicator once the group and all the graphs that use it are gone.
struct Owner(Arc<Communicator>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Slate {
    words: Array<u64>,
    last_ticket: u64,
}

impl Nccl {
    /// `joining` has the timeout of this call.
    pub fn connect(
        id: &NcclId,
        device: &Device,
        health: &Arc<Health>,
        joining: &Health,
    ) -> Result<Arc<Self>> {
        let context = Call::ask(device, |_: &mut (), stream| Ok(stream.context().clone()))?;
        let zeros = vec![0; slate_len(health.size)];
        let slate =
            Mutex::new(Slate { words: Array::from_slice(&zeros, [zeros.len()], device)?, last_ticket: 0 });
        let all_is_well = Array::from_slice(&[true], [1], device)?;
        let owner = Arc::new(Owner(Communicator::connect(id, &context, health, joining)?));
        let nccl = Arc::new(Self { owner, device: device.clone(), slate, all_is_well });
        // The first operation compiles the kernels and opens the connections, which is no part of its timeout.
        let joining = Arc::new(Health::new(health.rank, health.size, joining.timeout));
        let announcement = Announcement::to_all("joining".to_owned());
        nccl.queue_headers(&mut lock(&nccl.slate).words, &announcement, &nccl.all_is_well, joining)?;
        nccl.clone().finish(&announcement, None)?;
        nccl.owner.0.mark_joined();
        Ok(nccl)
    }

    fn board(&self) -> Board {
        self.owner.0.board
    }

    fn health(&self) -> &Arc<Health> {
        &self.owner.0.health
    }

    /// Queues or records NCCL's calls. They get the stream, and the place of the slate.
    ///
    /// # Safety
    ///
    /// As for a [`Call`] that names the slate and the transfer's memory.
    unsafe fn queue(
        &self,
        transfer: Option<&Transfer>,
        (slate, what, limit): (&Array<u64>, &str, Arc<Health>),
        calls: impl Fn(ncclComm_t, *mut c_void, Place) -> cuda::Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let slate = Memory::contiguous(slate)?;
        let call = transfer
            .map_or_else(|| Call::new(what, &self.device), |transfer| transfer.call(what, &self.device));
        let (owner, what, place) = (self.owner.clone(), what.to_owned(), slate.place());
        // SAFETY: the contract is the caller's. A collective cannot be made again, so its failure goes to the health.
        unsafe {
            call.writes(&slate).queue(move |_: &mut Overlapping, stream| {
                owner.0.call(&limit, &what, &|communicator| calls(communicator, stream.raw(), place));
                Ok(())
            })?;
        }
        self.health().check()
    }

    fn queue_headers(
        &self,
        slate: &mut Array<u64>,
        announcement: &Announcement,
        is_well: &Array<bool>,
        limit: Arc<Health>,
    ) -> Result<()> {
        self.board().announce(slate, announcement, is_well)?;
        self.queue_swap(slate, announcement, limit, |_| {})
    }

    /// Ends an operation, once all the ranks concerned have confirmed it.
    fn queue_seals(
        &self,
        slate: &mut Array<u64>,
        announcement: &Announcement,
        ticket: Option<u64>,
    ) -> Result<()> {
        self.board().seal(slate, announcement, self.health())?;
        self.queue_swap(slate, announcement, self.health().clone(), Communicator::count_launch)?;
        self.board().conclude(slate, announcement, self.health(), ticket)
    }

    /// Sends the slate's headers or seals, and receives its answers. `on_call` is called each time that NCCL is.
    fn queue_swap(
        &self,
        slate: &Array<u64>,
        announcement: &Announcement,
        limit: Arc<Health>,
        on_call: fn(&Communicator),
    ) -> Result<()> {
        let (what, own, communicator) = (&announcement.what, announcement.clone(), self.owner.0.clone());
        // SAFETY: the slate has room for two headers, and for an answer from each rank or from two.
        unsafe {
            self.queue(None, (slate, what, limit), move |all, stream, slate| {
                on_call(&communicator);
                let header = |at: usize| slate.plus(at * BYTES).pointer::<c_void>();
                let answer = |at| header(ANSWERS / WORDS + at);
                if own.peers.is_empty() {
                    return ncclAllGather(header(0), answer(0), BYTES, ncclUint8, all, stream);
                }
                for (at, &rank) in own.peers.iter().enumerate() {
                    is_done(ncclSend(header(at), BYTES, ncclUint8, rank as c_int, all, stream))?;
                }
                for (at, rank) in own.senders() {
                    is_done(ncclRecv(answer(at), BYTES, ncclUint8, rank as c_int, all, stream))?;
                }
                Ok(())
            })
        }
    }

    fn read_answers(&self, announcement: &Announcement) -> Result<Vec<Header>> {
        let words = lock(&self.slate).words.to_vec()?;
        self.health().check()?;
        let answers = words[ANSWERS..].as_chunks().0.iter().take(announcement.answers(self.health().size));
        Ok(answers.copied().map(Header).collect())
    }

    fn queue_data(&self, slate: &Array<u64>, what: &str, transfer: &Transfer) -> Result<()> {
        let route = transfer.route();
        // SAFETY: the call names the route's memory, and nothing else has the output.
        unsafe {
            self.queue(Some(transfer), (slate, what, self.health().clone()), move |all, stream, _| {
                carry(route, all, stream)
            })
        }
    }
}

/// # Safety
///
/// The route's memory must be on the communicator's GPU, and stay until the stream has used it.
unsafe fn carry(route: Route, all: ncclComm_t, stream: *mut c_void) -> cuda::Result<()> {
    let to = route.output::<c_void>().unwrap_or(std::ptr::null_mut());
    let (from, bytes) = (route.input::<c_void>().unwrap_or(to), route.bytes);
    // SAFETY: the contract is the caller's.
    unsafe {
        match route.action {
            _ if bytes == 0 => Ok(()),
            Action::AllReduce(wire, how) => {
                ncclAllReduce(from, to, bytes / wire.size(), number(wire), operator(how), all, stream)
            }
            Action::ReduceScatter(wire, how) => {
                ncclReduceScatter(from, to, bytes / wire.size(), number(wire), operator(how), all, stream)
            }
            Action::AllGather => ncclAllGather(from, to, bytes, ncclUint8, all, stream),
            Action::Broadcast { root } => {
                ncclBroadcast(from, to, bytes, ncclUint8, root as c_int, all, stream)
            }
            Action::Pass { to: receiver, from: sender } => {
                is_done(
                    receiver
                        .map_or(Ok(()), |rank| ncclSend(from, bytes, ncclUint8, rank as c_int, all, stream)),
                )?;
                sender.map_or(Ok(()), |rank| ncclRecv(to, bytes, ncclUint8, rank as c_int, all, stream))
            }
        }
    }
}

fn number(wire: Wire) -> ncclDataType_t {
    match wire {
        Wire::I32 => ncclInt32,
        Wire::I64 => ncclInt64,
        Wire::F16 => ncclFloat16,
        Wire::Bf16 => ncclBfloat16,
        Wire::F32 => ncclFloat32,
        Wire::F64 => ncclFloat64,
    }
}

fn operator(how: Reduce) -> ncclRedOp_t {
    match how {
        Reduce::Sum => ncclSum,
        Reduce::Mean => ncclAvg,
        Reduce::Product => ncclProd,
        Reduce::Min => ncclMin,
        Reduce::Max => ncclMax,
    }
}

impl Transport for Nccl {
    fn backend(&self) -> Backend {
        Backend::Nccl
    }

    fn greet(&self, announcement: &Announcement) -> Result<Vec<Header>> {
        self.queue_headers(
            &mut lock(&self.slate).words,
            announcement,
            &self.all_is_well,
            self.health().clone(),
        )?;
        self.read_answers(announcement)
    }

    fn finish(self: Arc<Self>, announcement: &Announcement, transfer: Option<&Transfer>) -> Result<()> {
        let (Slate { words, last_ticket }, what) = (&mut *lock(&self.slate), &announcement.what);
        *last_ticket += 1;
        transfer.map_or(Ok(()), |transfer| self.queue_data(words, what, transfer))?;
        self.queue_seals(words, announcement, Some(*last_ticket))?;
        let (board, health, ticket) = (self.board(), self.health().clone(), *last_ticket);
        let judge = move || if board.has_ended_well(ticket) { Ok(()) } else { Err(failure(board, &health)) };
        // With no output to fail later, the headers are the result, and may themselves be an aborted rank's old ones.
        let Some(transfer) = transfer else { return words.to_vec().and_then(|_| judge()) };
        let slate = Memory::contiguous(words)?;
        let call = Call::new(what, &self.device).reads(&slate);
        transfer.output.iter().fold(call, |call, output| call.writes(output)).judge(Arc::new(judge))
    }

    fn record(self: Arc<Self>, announcement: Announcement, transfer: &Transfer) -> Result<()> {
        aside(&self.device, || {
            let is_well = nothing_has_failed(&self.device)?.unwrap_or_else(|| self.all_is_well.clone());
            let slate = &mut lock(&self.slate).words;
            self.queue_headers(slate, &announcement, &is_well, self.health().clone())?;
            self.board().compare(slate, &announcement, self.health().size)?;
            self.queue_data(slate, &announcement.what, transfer)?;
            self.queue_seals(slate, &announcement, None)
        })
    }

    fn explain(&self, reported: Error) -> Error {
        if Board::is_own(&reported) { failure(self.board(), self.health()) } else { reported }
    }
}

/// Why the board says that the group is broken.
fn failure(board: Board, health: &Health) -> Error {
    let unknown = || health.error("a collective was aborted", &[("help", READ_THE_LOG)]);
    health.fail(board.objection(health).unwrap_or_else(unknown))
}
