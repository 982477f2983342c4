//! A communicator that never blocks, and the watchdog thread that aborts it when a rank is gone or closes it at the end.
//!
//! Aborting makes NCCL's kernels return at once, but the call itself may last. So it is the watchdog's last act, and
//! nothing waits long for it. A rank that fails for a reason of its own first lets its queued operations finish.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use warpline_cuda::foreign::{Cause, Symbol};
use warpline_cuda::{self as cuda, Context, Stream};
use warpline_process::Shared;
use warpline_runtime::backend::{error, from_cuda};
use warpline_runtime::{Error, ErrorKind, Result};

use super::NcclId;
use super::api::*;
use super::board::Board;
use crate::health::{Health, Patience, READ_THE_LOG, at_exit, lock, name_ranks};

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// How long closing waits for NCCL once the GPU is done. That may itself be waiting for ranks that are still at work.
const CLOSING: Duration = Duration::from_secs(3);
/// How long a rank that has failed still waits for the others in each operation that it had queued.
const DRAINING: Duration = Duration::from_secs(2);

/// Those whose watchdogs must stop before the driver takes their boards away.
static WATCHED: Shared<Mutex<Vec<Weak<Communicator>>>> = Shared::new(Mutex::default);

struct Raw(ncclComm_t);

// SAFETY: NCCL allows any thread to use a communicator, one at a time.
unsafe impl Send for Raw {}

pub struct Communicator {
    /// `None` once it is being aborted or destroyed.
    raw: Mutex<Option<Raw>>,
    context: Context,
    /// It is idle, and tells of a fault that has stopped the GPU.
    probe: Stream,
    pub health: Arc<Health>,
    pub board: Board,
    /// Whether the watchdog may use the board. It holds the lock while it does.
    is_watched: Mutex<bool>,
    /// It has the time limit until the rank has joined.
    joining: Health,
    has_joined: AtomicBool,
    /// How many operations have been queued in full. The board says how many have been concluded.
    launched: AtomicU64,
    is_closing: AtomicBool,
    has_ended: AtomicBool,
}

/// What to add to the headline of a call that failed.
pub struct Advice(Option<String>, &'static str);

pub fn advice(failure: &cuda::Error) -> Advice {
    let words = last_words();
    let mentions = |part| failure.headline().contains(part) || words.iter().any(|words| words.contains(part));
    let help = if mentions("Duplicate GPU") {
        "NCCL needs a GPU for each rank: start no more ranks on a machine than it has GPUs"
    } else if mentions("ncclRemoteError") || mentions("closed") {
        READ_THE_LOG
    } else if mentions("ncclSystemError") {
        "if no other rank has died, set NCCL_SOCKET_IFNAME to the network that all share, and give a container a larger \
         `--shm-size`; NCCL_DEBUG=WARN says more"
    } else {
        "run with NCCL_DEBUG=WARN; `warpline doctor` checks NCCL's version, which all ranks must share"
    };
    Advice(words, help)
}

impl Advice {
    pub fn as_notes(&self) -> Vec<(&'static str, &str)> {
        self.0.iter().map(|words| ("it says", words.as_str())).chain([("help", self.1)]).collect()
    }
}

/// Whether a call has finished, or is still in progress.
pub fn is_done(outcome: cuda::Result<()>) -> cuda::Result<bool> {
    match outcome {
        Err(status) if status.cause() == Some(Cause::NotStarted) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

impl Raw {
    /// Whether the last call has finished. It fails if that has, or any transfer.
    fn poll(&self) -> cuda::Result<bool> {
        static NCCL: Symbol = Symbol::new("NCCL");
        let mut status = 0;
        // SAFETY: the communicator is alive, and the output valid.
        is_done(
            unsafe { ncclCommGetAsyncError(self.0, &mut status) }.and_then(|()| LIBRARY.judge(&NCCL, status)),
        )
    }
}

impl Communicator {
    /// Connects to the other ranks, for which it waits as long as `joining` says.
    pub fn connect(
        id: &NcclId,
        context: &Context,
        health: &Arc<Health>,
        joining: &Health,
    ) -> Result<Arc<Self>> {
        let communicator = Arc::new(Self {
            raw: Mutex::new(None),
            context: context.clone(),
            probe: Stream::new(context).map_err(from_cuda)?,
            health: health.clone(),
            board: Board::new(context)?,
            is_watched: Mutex::new(true),
            joining: Health::new(health.rank, health.size, joining.timeout),
            has_joined: AtomicBool::new(false),
            launched: AtomicU64::new(0),
            is_closing: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        });
        let _current = context.enter().map_err(from_cuda)?;
        let (mut raw, mut settings) = (std::ptr::null_mut(), ncclConfig_t::NOT_BLOCKING);
        let (rank, size) = (health.rank as c_int, health.size as c_int);
        // SAFETY: both pointers are valid, and NCCL copies the settings.
        let started = unsafe { ncclCommInitRankConfig(&mut raw, size, id.raw(), rank, &mut settings) };
        is_done(started).map_err(|failure| communicator.explain(failure, "joining"))?;
        *lock(&communicator.raw) = Some(Raw(raw));
        communicator.start_watchdog()?;
        communicator.call_within(joining, "joining", &|_| Ok(()));
        health.check().map(|()| communicator)
    }

    pub fn mark_joined(&self) {
        self.has_joined.store(true, Ordering::SeqCst);
    }

    fn limit(&self) -> &Health {
        if self.has_joined.load(Ordering::SeqCst) { &self.health } else { &self.joining }
    }

    /// Notes that an operation's last call is being made.
    pub fn count_launch(&self) {
        self.launched.fetch_add(1, Ordering::SeqCst);
    }

    fn is_drained(&self) -> bool {
        self.board.concluded() >= self.launched.load(Ordering::SeqCst)
    }

    /// Makes calls as one of NCCL's groups, and waits until they are on their stream. A failure breaks the health.
    pub fn call(&self, limit: &Health, doing: &str, calls: &dyn Fn(ncclComm_t) -> cuda::Result<()>) {
        self.call_within(limit, doing, &|raw| {
            // SAFETY: each start is followed by an end.
            unsafe {
                ncclGroupStart()?;
                let made = is_done(calls(raw));
                made.and(is_done(ncclGroupEnd())).map(drop)
            }
        });
    }

    fn call_within(&self, limit: &Health, doing: &str, call: &dyn Fn(ncclComm_t) -> cuda::Result<()>) {
        let held = lock(&self.raw);
        let Some(raw) = held.as_ref().filter(|_| self.health.failure().is_none()) else { return };
        let mut patience = Patience::new(limit.timeout);
        let mut progress = call(raw.0).and_then(|()| raw.poll());
        while matches!(progress, Ok(false)) && self.health.failure().is_none() && !patience.is_over() {
            patience.pause();
            progress = raw.poll();
        }
        self.health.fail(match progress {
            Ok(true) => return,
            Ok(false) => limit.timed_out(&self.silent(), doing, &[]),
            Err(failure) => self.explain(failure, doing),
        });
        self.board.mark_broken();
        drop(held);
        // Until the abort has stopped it, NCCL's thread may still use the caller's stream.
        self.wait_for_the_end();
    }

    /// NCCL does not say which rank it waits for.
    fn silent(&self) -> String {
        if self.health.size == 2 { name_ranks(&[1 - self.health.rank]) } else { name_ranks(&[]) }
    }

    fn explain(&self, failure: cuda::Error, doing: &str) -> Error {
        if failure.cause().is_none() {
            return from_cuda(failure);
        }
        let advice = advice(&failure);
        let headline = match failure.headline() {
            headline if headline.contains("ncclRemoteError") => {
                format!("{} is gone: {headline}", self.silent())
            }
            headline => headline.to_owned(),
        };
        self.health.error(headline, &[vec![("while", doing)], advice.as_notes()].concat())
    }

    fn start_watchdog(self: &Arc<Self>) -> Result<()> {
        static HANDLER: Shared<Once> = Shared::new(Once::new);
        HANDLER.call_once(|| at_exit(stop_watchdogs));
        let mut watched = lock(&WATCHED);
        watched.retain(|communicator| communicator.strong_count() > 0);
        watched.push(Arc::downgrade(self));
        let own = self.clone();
        let thread = std::thread::Builder::new().name("warpline-nccl".into()).spawn(move || own.watch());
        thread.map(drop).map_err(|cause| {
            error(ErrorKind::Unavailable, format!("NCCL's watchdog cannot be started: {cause}"), &[])
        })
    }

    fn watch(&self) {
        let _current = self.context.enter();
        let (mut patience, mut is_finalizing, mut was_drained) =
            (Patience::new(self.limit().timeout), false, true);
        let end = loop {
            std::thread::sleep(BETWEEN_LOOKS);
            let is_watched = lock(&self.is_watched);
            if !*is_watched {
                return;
            }
            if !self.board.is_stalled() {
                patience = Patience::new(self.limit().timeout);
            }
            // One more pause lets NCCL's threads send what the last kernel has left them.
            let is_drained = std::mem::replace(&mut was_drained, self.is_drained()) && was_drained;
            match self.look(&mut patience, is_drained, &mut is_finalizing) {
                Ok(false) => {}
                Ok(true) => break ncclCommDestroy as unsafe fn(_) -> _,
                Err(failure) => {
                    self.health.fail(failure);
                    self.board.mark_broken();
                    break ncclCommAbort;
                }
            }
        };
        let raw = lock(&self.raw).take();
        // SAFETY: nothing else has the communicator any more. There is nobody to tell if this fails.
        raw.map(|raw| unsafe { end(raw.0) });
        self.has_ended.store(true, Ordering::SeqCst);
    }

    /// Fails if the communicator must be aborted, and says whether it can be destroyed.
    fn look(&self, patience: &mut Patience, is_drained: bool, is_finalizing: &mut bool) -> Result<bool> {
        self.board.objection(&self.health).map_or(Ok(()), Err)?;
        if patience.is_over() {
            return Err(self.limit().timed_out(&self.silent(), &self.board.doing(), &[]));
        }
        let is_hopeless =
            self.board.is_broken() || patience.waited() > DRAINING || self.context.check().is_err();
        if is_drained || is_hopeless {
            self.health.check()?;
        }
        // A call that is in progress polls for itself.
        let Ok(held) = self.raw.try_lock() else { return Ok(false) };
        let Some(raw) = &*held else { return Ok(true) };
        let explain = |failure| self.explain(failure, &self.board.doing());
        let is_idle = raw.poll().map_err(explain)?;
        if is_idle && !*is_finalizing && self.is_closing.load(Ordering::SeqCst) && is_drained {
            *is_finalizing = true;
            // SAFETY: the communicator is alive. This waits, in NCCL's thread, for what has been queued.
            return is_done(unsafe { ncclCommFinalize(raw.0) }).and_then(|_| raw.poll()).map_err(explain);
        }
        Ok(is_idle && *is_finalizing)
    }

    /// Lets the queued operations finish, and destroys the communicator.
    pub fn close(&self) {
        let was_closing = self.is_closing.swap(true, Ordering::SeqCst);
        // A fork has no watchdog.
        if self.context.check().is_ok() && *lock(&self.is_watched) {
            self.wait_for_the_gpu();
            if !was_closing {
                self.wait_for_the_end();
            }
        }
    }

    /// The watchdog ends this wait if another rank is gone.
    fn wait_for_the_gpu(&self) {
        let launched = self.launched.load(Ordering::SeqCst);
        while self.board.concluded() < launched && !self.board.is_broken() && self.probe.is_done().is_ok() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn wait_for_the_end(&self) {
        let mut patience = Patience::new(CLOSING);
        while !self.has_ended.load(Ordering::SeqCst) && !patience.is_over() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

extern "C" fn stop_watchdogs() {
    // After a fork, the lock may be held for good.
    let Ok(watched) = WATCHED.try_lock() else { return };
    for communicator in watched.iter().filter_map(Weak::upgrade).filter(|it| it.context.check().is_ok()) {
        communicator.close();
        *lock(&communicator.is_watched) = false;
    }
}
