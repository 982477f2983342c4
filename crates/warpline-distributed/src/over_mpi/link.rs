//! A communicator on which no wait lasts longer than the timeout, and the notices by which a rank says that it is out.
//!
//! MPI cannot cancel a collective, and may write its memory at any later time. So all data passes through the link's own
//! buffers, which are never freed after a failure. Neither is the communicator: another could get its unread notices.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mpi::ffi;
use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

use super::session::{self, call};
use crate::header::{pack, unpack};
use crate::health::{Health, Patience, READ_THE_LOG, headline, lock, name_ranks};

pub const HEADER_TAG: c_int = 0;
pub const DATA_TAG: c_int = 1;
const NOTICE_TAG: c_int = 2;

/// A shorter wait does not look for notices, which must not overtake the messages that were sent before them.
const BEFORE_NOTICES: Duration = Duration::from_millis(50);
/// How long the ranks that are alive get to say so, after a timeout.
const ROLL_CALL: Duration = Duration::from_millis(500);

const LEFT: u64 = 0;
const FAILED: u64 = 1;
const TIMED_OUT: u64 = 2;

/// The last thing that a rank sends.
#[derive(Clone, Copy)]
#[repr(C)]
struct Notice {
    cause: u64,
    /// How many collectives it has begun, and how many messages with the rank that reads this.
    collectives: u64,
    messages: u64,
    /// Its last operation, and its error's headline.
    doing: [u64; 16],
    reason: [u64; 24],
}

#[derive(Clone, Copy)]
pub struct Communicator(pub ffi::MPI_Comm);

// SAFETY: it is only a handle, and `call` sees to it that MPI allows the thread.
unsafe impl Send for Communicator {}
// SAFETY: as above.
unsafe impl Sync for Communicator {}

pub struct Link {
    pub communicator: Communicator,
    pub health: Arc<Health>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outgoing: Vec<u64>,
    incoming: Vec<u64>,
    doing: String,
    /// The ranks that the operation is with, unless it is with all.
    peers: Vec<usize>,
    collectives: u64,
    messages: Vec<u64>,
    notices: Vec<Option<Box<Notice>>>,
    has_sent_notices: bool,
}

/// The buffers for one round of requests.
pub struct Round<'a> {
    pub outgoing: *mut c_void,
    pub incoming: *mut c_void,
    requests: &'a mut Vec<ffi::MPI_Request>,
}

impl Round<'_> {
    /// Starts a request, which may use nothing but the two buffers.
    pub fn start(
        &mut self,
        name: &str,
        function: &mut dyn FnMut(*mut ffi::MPI_Request) -> c_int,
    ) -> Result<()> {
        start(self.requests, name, function)
    }
}

fn start(
    requests: &mut Vec<ffi::MPI_Request>,
    name: &str,
    function: &mut dyn FnMut(*mut ffi::MPI_Request) -> c_int,
) -> Result<()> {
    // SAFETY: it is a constant.
    let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
    call(name, || function(&mut request)).map(|()| requests.push(request))
}

fn are_done(requests: &mut [ffi::MPI_Request]) -> Result<bool> {
    let (count, mut is_done) = (requests.len() as c_int, 0);
    // SAFETY: the requests are alive or null, and the output is valid.
    let test = || unsafe {
        ffi::MPI_Testall(count, requests.as_mut_ptr(), &mut is_done, ffi::RSMPI_STATUSES_IGNORE)
    };
    call("MPI_Testall", test).map(|()| is_done != 0)
}

/// Whether the requests finish in this time.
fn finish_within(requests: &mut [ffi::MPI_Request], limit: Duration) -> Result<bool> {
    let mut patience = Patience::new(limit);
    while !are_done(requests)? {
        if patience.is_over() {
            return Ok(false);
        }
        patience.pause();
    }
    Ok(true)
}

impl Link {
    /// On a duplicate of a communicator, which its other ranks get `limit` to make as well.
    pub fn new(parent: ffi::MPI_Comm, timeout: Duration, limit: Duration) -> Result<Arc<Self>> {
        let (mut rank, mut size, mut is_between_groups, mut requests) = (0, 0, 0, Vec::new());
        // SAFETY: the parent is alive and the outputs are valid. The duplicate's place is never freed.
        let communicator = unsafe {
            call("MPI_Comm_test_inter", || ffi::MPI_Comm_test_inter(parent, &mut is_between_groups))?;
            if is_between_groups != 0 {
                let headline = "a group cannot be made of an intercommunicator";
                return Err(error(ErrorKind::InvalidArgument, headline, &[("help", "`merge` it first")]));
            }
            call("MPI_Comm_rank", || ffi::MPI_Comm_rank(parent, &mut rank))?;
            call("MPI_Comm_size", || ffi::MPI_Comm_size(parent, &mut size))?;
            let duplicate = Box::into_raw(Box::new(ffi::RSMPI_COMM_NULL));
            start(&mut requests, "MPI_Comm_idup", &mut |request| {
                ffi::MPI_Comm_idup(parent, duplicate, request)
            })?;
            if !finish_within(&mut requests, limit)? {
                let joining = Health::new(rank as usize, size as usize, limit);
                return Err(joining.timed_out(&name_ranks(&[]), "joining", &[]));
            }
            call("MPI_Comm_set_errhandler", || {
                ffi::MPI_Comm_set_errhandler(*duplicate, ffi::RSMPI_ERRORS_RETURN)
            })?;
            Communicator(*duplicate)
        };
        let (rank, size) = (rank as usize, size as usize);
        let state =
            Mutex::new(State { messages: vec![0; size], notices: vec![None; size], ..State::default() });
        let link = Arc::new(Self { communicator, health: Arc::new(Health::new(rank, size, timeout)), state });
        session::register(&link);
        Ok(link)
    }

    /// Notes the start of an operation with these ranks, or if there are none, with all.
    pub fn begin(&self, what: &str, peers: &[usize]) {
        let state = &mut *lock(&self.state);
        what.clone_into(&mut state.doing);
        peers.clone_into(&mut state.peers);
        state.collectives += u64::from(peers.is_empty());
        peers.iter().for_each(|&peer| state.messages[peer] += 1);
    }

    /// Has `post` fill buffers of so many bytes and start requests, waits for those, and lets `take` read what came.
    pub fn round(
        &self,
        [outgoing, incoming]: [usize; 2],
        post: &mut dyn FnMut(&mut Round<'_>) -> Result<()>,
        take: &mut dyn FnMut(*const u8),
    ) -> Result<()> {
        let (state, mut requests) = (&mut *lock(&self.state), Vec::new());
        self.health.check()?;
        let [outgoing, incoming] =
            [(&mut state.outgoing, outgoing), (&mut state.incoming, incoming)].map(|(buffer, bytes)| {
                buffer.resize(buffer.len().max(bytes.div_ceil(8)).max(1), 0);
                buffer.as_mut_ptr().cast::<c_void>()
            });
        let posted = post(&mut Round { outgoing, incoming, requests: &mut requests });
        if let Err(failure) = posted.and_then(|()| self.wait(state, &mut requests)) {
            std::mem::forget([&mut state.outgoing, &mut state.incoming].map(std::mem::take));
            let failure = self.health.fail(failure);
            self.send_notices(state, FAILED);
            return Err(failure);
        }
        take(incoming.cast());
        Ok(())
    }

    fn wait(&self, state: &mut State, requests: &mut [ffi::MPI_Request]) -> Result<()> {
        let mut patience = Patience::new(self.health.timeout);
        while !are_done(requests)? {
            self.health.check()?;
            if patience.is_over() {
                return Err(self.call_the_roll(state));
            }
            if patience.waited() > BEFORE_NOTICES {
                self.read_notices(state)?;
                match self.obstacle(state) {
                    Some(_) if are_done(requests)? => break,
                    Some((_, notice)) if notice.cause == TIMED_OUT => return Err(self.call_the_roll(state)),
                    Some((rank, notice)) => return Err(self.explain(rank, &notice, &state.doing)),
                    None => {}
                }
            }
            patience.pause();
        }
        Ok(())
    }

    /// A rank that has said that it will not take part in this operation.
    fn obstacle(&self, state: &State) -> Option<(usize, Notice)> {
        let is_in_the_way = |(rank, notice): &(usize, Notice)| match &state.peers[..] {
            [] => notice.collectives < state.collectives || notice.cause != LEFT,
            peers => {
                notice.cause != LEFT || (peers.contains(rank) && notice.messages < state.messages[*rank])
            }
        };
        let notices =
            state.notices.iter().enumerate().filter_map(|(rank, notice)| Some((rank, **notice.as_ref()?)));
        notices.filter(is_in_the_way).max_by_key(|(_, notice)| notice.cause)
    }

    fn explain(&self, rank: usize, notice: &Notice, doing: &str) -> Error {
        if notice.cause == LEFT {
            let why = "it has exited, panicked or dropped its group, before this operation";
            let notes = [("while", doing), ("why", why), ("help", READ_THE_LOG)];
            return self.health.error(format!("rank {rank} has left the group"), &notes);
        }
        let headline = format!("rank {rank} has failed: {}", unpack(&notice.reason));
        self.health.error(headline, &[("while", doing), ("help", READ_THE_LOG)])
    }

    /// The error after a timeout. The ranks that are waiting answer a notice with their own, so the rest are to blame.
    fn call_the_roll(&self, state: &mut State) -> Error {
        self.send_notices(state, TIMED_OUT);
        let silent = |state: &State| -> Vec<_> {
            self.others().filter(|&rank| state.notices[rank].is_none()).collect()
        };
        let mut patience = Patience::new(ROLL_CALL);
        while self.read_notices(state).is_ok() && !silent(state).is_empty() && !patience.is_over() {
            patience.pause();
        }
        let mut answers =
            self.others().filter_map(|rank| Some((rank, unpack(&state.notices[rank].as_ref()?.doing))));
        let elsewhere = answers.find(|(_, doing)| *doing != state.doing);
        let there = elsewhere.as_ref().map(|(rank, doing)| format!("rank {rank}: {doing}"));
        let silent = Some(silent(state)).filter(|silent| !silent.is_empty());
        let silent = silent.unwrap_or_else(|| elsewhere.iter().map(|(rank, _)| *rank).collect());
        let there: Vec<_> = there.iter().map(|there| ("there", there.as_str())).collect();
        self.health.timed_out(&name_ranks(&silent), &state.doing, &there)
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.health.size).filter(|&rank| rank != self.health.rank)
    }

    fn read_notices(&self, state: &mut State) -> Result<()> {
        let Communicator(communicator) = self.communicator;
        loop {
            // SAFETY: a status and a notice are plain numbers. The message that was probed is a notice, which is short
            // enough to have been sent whole, so receiving it does not wait.
            unsafe {
                let (mut has_one, mut status) = (0, std::mem::zeroed::<ffi::MPI_Status>());
                call("MPI_Iprobe", || {
                    ffi::MPI_Iprobe(
                        ffi::RSMPI_ANY_SOURCE,
                        NOTICE_TAG,
                        communicator,
                        &mut has_one,
                        &mut status,
                    )
                })?;
                if has_one == 0 {
                    return Ok(());
                }
                let (sender, mut notice) = (status.MPI_SOURCE, Box::new(std::mem::zeroed::<Notice>()));
                let (to, bytes) = ((&raw mut *notice).cast(), size_of::<Notice>() as c_int);
                call("MPI_Recv", || {
                    ffi::MPI_Recv(
                        to,
                        bytes,
                        ffi::RSMPI_UINT8_T,
                        sender,
                        NOTICE_TAG,
                        communicator,
                        &mut status,
                    )
                })?;
                state.notices[sender as usize] = Some(notice);
            }
        }
    }

    fn send_notices(&self, state: &mut State, cause: u64) {
        if std::mem::replace(&mut state.has_sent_notices, true) {
            return;
        }
        let mut notice =
            Notice { cause, collectives: state.collectives, messages: 0, doing: [0; 16], reason: [0; 24] };
        pack(&state.doing, &mut notice.doing);
        pack(&self.health.failure().map(headline).unwrap_or_default(), &mut notice.reason);
        let notices: Vec<_> = state.messages.iter().map(|&messages| Notice { messages, ..notice }).collect();
        let (Communicator(communicator), bytes, mut requests) =
            (self.communicator, size_of::<Notice>() as c_int, Vec::new());
        for rank in self.others() {
            let from = (&raw const notices[rank]).cast();
            // SAFETY: the notices are only freed if they have been sent. A rank that cannot be told finds out by its timeout.
            let _ = start(&mut requests, "MPI_Isend", &mut |request| unsafe {
                ffi::MPI_Isend(
                    from,
                    bytes,
                    ffi::RSMPI_UINT8_T,
                    rank as c_int,
                    NOTICE_TAG,
                    communicator,
                    request,
                )
            });
        }
        if !finish_within(&mut requests, ROLL_CALL).unwrap_or(false) {
            std::mem::forget(notices);
        }
    }

    /// Tells the other ranks that this one takes no further part, and why. If a wait is in progress, that does.
    pub fn take_leave(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            (state.outgoing, state.incoming) = Default::default();
            self.send_notices(&mut state, if self.health.failure().is_some() { FAILED } else { LEFT });
        }
    }
}
