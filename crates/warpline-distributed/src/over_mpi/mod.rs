//! The transport between CPUs: MPI's calls that do not block, on pieces of the data.

mod link;
mod session;

use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use mpi::ffi;
use warpline_runtime::Result;

use self::link::{Communicator, DATA_TAG, HEADER_TAG, Link, Round};
pub use self::session::{is_running, world};
use crate::header::{Announcement, BYTES, Header};
use crate::health::Health;
use crate::transfer::{Action, Route, Transfer, Transport, Wire};
use crate::{Backend, Reduce};

/// What one call moves. It keeps MPI's counts within 32 bits and the buffers small, and each piece has the whole timeout.
const PIECE_BYTES: usize = 4 << 20;

pub struct Mpi(Arc<Link>);

impl Mpi {
    /// `limit` is the timeout of this call.
    pub fn connect(
        parent: ffi::MPI_Comm,
        timeout: Duration,
        limit: Duration,
    ) -> Result<(Arc<Health>, Arc<Self>)> {
        Link::new(parent, timeout, limit).map(|link| (link.health.clone(), Arc::new(Self(link))))
    }

    /// # Safety
    ///
    /// The route's memory must be the host's, and not in other use.
    unsafe fn carry(&self, route: Route) -> Result<()> {
        let (input, output, size) = (route.input::<u8>(), route.output::<u8>(), self.0.health.size);
        let sent =
            if matches!(route.action, Action::ReduceScatter(..)) { size } else { input.is_some().into() };
        let received = if matches!(route.action, Action::AllGather) { size } else { output.is_some().into() };
        let step = (PIECE_BYTES / sent.max(received)).next_multiple_of(8);
        for start in (0..route.bytes).step_by(step) {
            let bytes = step.min(route.bytes - start);
            // A rank's block has `route.bytes` in the arrays, and `bytes` in the buffers.
            let blocks = |count| (0..count).map(move |block| (block * route.bytes + start, block * bytes));
            // SAFETY: the caller vouches for the arrays, and the buffers have the sizes that are asked for.
            let post = &mut |round: &mut Round<'_>| unsafe {
                for (input, (from, to)) in input.iter().cycle().zip(blocks(sent)) {
                    input.add(from).copy_to_nonoverlapping(round.outgoing.cast::<u8>().add(to), bytes);
                }
                self.post(round, route.action, bytes)
            };
            let take = &mut |incoming: *const u8| {
                for (output, (to, from)) in output.iter().cycle().zip(blocks(received)) {
                    // SAFETY: as above.
                    unsafe { incoming.add(from).copy_to_nonoverlapping(output.add(to), bytes) };
                }
            };
            self.0.round([sent * bytes, received * bytes], post, take)?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The buffers must have the blocks of so many bytes that the action needs.
    unsafe fn post(&self, round: &mut Round<'_>, action: Action, bytes: usize) -> Result<()> {
        let (Communicator(all), from, to, count) =
            (self.0.communicator, round.outgoing, round.incoming, bytes as c_int);
        // SAFETY: the contract is the caller's.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            match action {
                Action::AllReduce(wire, how) => round.start("MPI_Iallreduce", &mut |request| {
                    ffi::MPI_Iallreduce(
                        from,
                        to,
                        count / wire.size() as c_int,
                        number(wire),
                        operator(how),
                        all,
                        request,
                    )
                }),
                Action::ReduceScatter(wire, how) => {
                    round.start("MPI_Ireduce_scatter_block", &mut |request| {
                        let count = count / wire.size() as c_int;
                        ffi::MPI_Ireduce_scatter_block(
                            from,
                            to,
                            count,
                            number(wire),
                            operator(how),
                            all,
                            request,
                        )
                    })
                }
                Action::AllGather => round.start("MPI_Iallgather", &mut |request| {
                    ffi::MPI_Iallgather(from, count, byte, to, count, byte, all, request)
                }),
                Action::Broadcast { root } => {
                    if root == self.0.health.rank {
                        from.cast::<u8>().copy_to_nonoverlapping(to.cast(), bytes);
                    }
                    round.start("MPI_Ibcast", &mut |request| {
                        ffi::MPI_Ibcast(to, count, byte, root as c_int, all, request)
                    })
                }
                Action::Pass { to: receiver, from: sender } => {
                    sender.map_or(Ok(()), |rank| self.receive(round, (rank, DATA_TAG), 0, bytes))?;
                    receiver.map_or(Ok(()), |rank| self.send(round, (rank, DATA_TAG), 0, bytes))
                }
            }
        }
    }

    /// # Safety
    ///
    /// The outgoing buffer must have a block of this number and size.
    unsafe fn send(
        &self,
        round: &mut Round<'_>,
        (rank, tag): (usize, c_int),
        block: usize,
        bytes: usize,
    ) -> Result<()> {
        let (Communicator(all), from) =
            (self.0.communicator, round.outgoing.wrapping_byte_add(block * bytes));
        // SAFETY: the contract is the caller's.
        round.start("MPI_Isend", &mut |request| unsafe {
            ffi::MPI_Isend(from, bytes as c_int, ffi::RSMPI_UINT8_T, rank as c_int, tag, all, request)
        })
    }

    /// # Safety
    ///
    /// The incoming buffer must have a block of this number and size.
    unsafe fn receive(
        &self,
        round: &mut Round<'_>,
        (rank, tag): (usize, c_int),
        block: usize,
        bytes: usize,
    ) -> Result<()> {
        let (Communicator(all), to) = (self.0.communicator, round.incoming.wrapping_byte_add(block * bytes));
        // SAFETY: the contract is the caller's.
        round.start("MPI_Irecv", &mut |request| unsafe {
            ffi::MPI_Irecv(to, bytes as c_int, ffi::RSMPI_UINT8_T, rank as c_int, tag, all, request)
        })
    }
}

fn number(wire: Wire) -> ffi::MPI_Datatype {
    // SAFETY: they are constants.
    unsafe {
        match wire {
            Wire::I32 => ffi::RSMPI_INT32_T,
            Wire::I64 => ffi::RSMPI_INT64_T,
            Wire::F32 => ffi::RSMPI_FLOAT,
            Wire::F64 => ffi::RSMPI_DOUBLE,
            Wire::F16 | Wire::Bf16 => unreachable!("they are widened for MPI"),
        }
    }
}

fn operator(how: Reduce) -> ffi::MPI_Op {
    // SAFETY: they are constants.
    unsafe {
        match how {
            Reduce::Sum => ffi::RSMPI_SUM,
            Reduce::Product => ffi::RSMPI_PROD,
            Reduce::Min => ffi::RSMPI_MIN,
            Reduce::Max => ffi::RSMPI_MAX,
            Reduce::Mean => unreachable!("MPI is asked for the sum"),
        }
    }
}

impl Transport for Mpi {
    fn backend(&self) -> Backend {
        Backend::Mpi
    }

    fn greet(&self, announcement: &Announcement) -> Result<Vec<Header>> {
        let Announcement { what, headers, peers } = announcement;
        let (count, mut answers) = (announcement.answers(self.0.health.size), Vec::new());
        self.0.begin(what, peers);
        // SAFETY: the buffers have room for the headers and the answers, and are aligned for them.
        let post = &mut |round: &mut Round<'_>| unsafe {
            headers.as_ptr().copy_to_nonoverlapping(round.outgoing.cast(), headers.len());
            if peers.is_empty() {
                return self.post(round, Action::AllGather, BYTES);
            }
            announcement
                .senders()
                .try_for_each(|(at, rank)| self.receive(round, (rank, HEADER_TAG), at, BYTES))?;
            peers
                .iter()
                .enumerate()
                .try_for_each(|(at, &rank)| self.send(round, (rank, HEADER_TAG), at, BYTES))
        };
        let take = &mut |incoming: *const u8| {
            // SAFETY: as above.
            answers = unsafe { std::slice::from_raw_parts(incoming.cast(), count) }.to_vec()
        };
        self.0.round([headers.len() * BYTES, count * BYTES], post, take).map(|()| answers)
    }

    fn finish(self: Arc<Self>, announcement: &Announcement, transfer: Option<&Transfer>) -> Result<()> {
        let Some((transfer, memory)) =
            transfer.and_then(|it| Some((it, it.input.as_ref().or(it.output.as_ref())?)))
        else {
            return Ok(());
        };
        // SAFETY: the call names the route's memory, and nothing else has the output.
        unsafe {
            transfer.call(&announcement.what, memory.device()).host_now(|| self.carry(transfer.route()))
        }
    }

    fn record(self: Arc<Self>, announcement: Announcement, transfer: &Transfer) -> Result<()> {
        let memory = transfer.input.as_ref().or(transfer.output.as_ref()).expect("a transfer has memory");
        let (what, route) = (announcement.what.clone(), transfer.route());
        let work = move || {
            announcement.judge(&self.greet(&announcement)?, &self.0.health)?;
            // SAFETY: as in `finish`, and the graph keeps the memory.
            unsafe { self.carry(route) }
        };
        // SAFETY: as above.
        unsafe { transfer.call(&what, memory.device()).host(work) }
    }

    fn spread_failure(&self) {
        self.0.take_leave();
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        self.0.take_leave();
    }
}
