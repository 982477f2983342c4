//! Whether a group still works, and how long it waits before it decides that it does not.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

pub const READ_THE_LOG: &str = "read the output of the rank that failed first; then start all ranks again";

/// What all the parts of one rank's side of a group share.
pub struct Health {
    pub rank: usize,
    pub size: usize,
    pub timeout: Duration,
    failure: OnceLock<Error>,
}

impl Health {
    pub fn new(rank: usize, size: usize, timeout: Duration) -> Self {
        Self { rank, size, timeout, failure: OnceLock::new() }
    }

    /// Breaks the group for good, and gives the first reason that there was.
    pub fn fail(&self, reason: Error) -> Error {
        self.failure.get_or_init(|| reason).clone()
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Fails with the reason, if the group is broken.
    pub fn check(&self) -> Result<()> {
        self.failure().cloned().map_or(Ok(()), Err)
    }

    /// An error that says which rank has it, since a launcher mixes the output of all.
    pub fn error(&self, headline: impl Into<String>, notes: &[(&'static str, &str)]) -> Error {
        let place = format!("rank {} of {}", self.rank, self.size);
        error(ErrorKind::Distributed, headline, &[&[("on", place.as_str())], notes].concat())
    }

    /// The error after waiting in vain for `silent`, such as `rank 3`.
    pub fn timed_out(&self, silent: &str, doing: &str, notes: &[(&'static str, &str)]) -> Error {
        let why =
            "a rank has died or is stopped, is that much slower than the others, or is in another operation";
        let help = "read the output of the other ranks; if one is just slow, raise the timeout or WARPLINE_GROUP_TIMEOUT";
        let headline = format!("{silent} did not answer within {:?}", self.timeout);
        self.error(headline, &[&[("while", doing)], notes, &[("why", why), ("help", help)]].concat())
    }
}

/// A time limit that stands still while the process is suspended, as a whole job may be by its scheduler.
pub struct Patience {
    left: Duration,
    start: Instant,
    last_look: Instant,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        let now = Instant::now();
        Self { left: limit, start: now, last_look: now }
    }

    /// Whether the time is up. It must be asked several times a second.
    pub fn is_over(&mut self) -> bool {
        let now = Instant::now();
        self.left = self.left.saturating_sub((now - self.last_look).min(Duration::from_secs(1)));
        self.last_look = now;
        self.left.is_zero()
    }

    /// How long the wait had lasted when that was last asked.
    pub fn waited(&self) -> Duration {
        self.last_look - self.start
    }

    /// Lets a little time pass: none while an answer is likely to be near, and then enough to leave the core to others.
    pub fn pause(&self) {
        match self.waited() {
            waited if waited < Duration::from_millis(10) => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 100).min(Duration::from_millis(5))),
        }
    }
}

/// What a panic leaves behind these locks is still sound.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An error in one line, with what matters most first.
pub fn headline(error: &Error) -> String {
    let first = error.to_string().lines().next().unwrap_or_default().trim_end_matches(':').to_owned();
    error.panic().map_or(first.clone(), |panic| format!("{} ({first})", panic.message()))
}

/// `rank 1`, `ranks 1, 4`, or the first of many.
pub fn name_ranks(ranks: &[usize]) -> String {
    const SHOWN: usize = 8;
    let list = ranks.iter().take(SHOWN).map(usize::to_string).collect::<Vec<_>>().join(", ");
    match ranks.len() {
        0 => "another rank".to_owned(),
        1 => format!("rank {list}"),
        2..=SHOWN => format!("ranks {list}"),
        all => format!("ranks {list} and {} more", all - SHOWN),
    }
}

/// Has a function called when the process exits, before the handlers of libraries that are already in use.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    // SAFETY: this is the C library's signature.
    unsafe { atexit(handler) };
}
