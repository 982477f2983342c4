//! The profiler: what ran, for how long, and from which line of the user's.
//!
//! Each place that starts work opens a `span`, which costs a relaxed load while nobody watches. A span has a `label`,
//! with the user's `line` and the work's `traffic`. It tells NVTX, and each open `session`, when it ends. On a GPU,
//! its queue's `timer` first finds when the work ran, by the GPU's `clock`. A session ends as a `report`, which
//! shows as a `table` or a `timeline`.

mod activity;
mod clock;
mod label;
mod line;
mod report;
mod session;
mod span;
mod table;
mod timeline;
mod timer;
pub(crate) mod traffic;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use self::activity::{Activity, Kind, Total};
pub(crate) use self::clock::{Clock, ClockSlot};
pub(crate) use self::label::Label;
pub use self::label::{Detail, describe};
pub use self::line::{Line, Scope, Site, at_caller, at_line, in_operation, is_users};
pub use self::report::Profile;
use self::session::Session;
pub use self::session::is_watched;
pub(crate) use self::session::{Watcher, is_recording, note_device};
pub use self::span::{Span, native};
pub(crate) use self::span::{allocation, compilation, planning, queued, span, transfer};
pub(crate) use self::timer::{Pace, Timer};
use crate::Result;

/// Calls `work`, and gives its value with a profile of all that Warpline did meanwhile, on any thread and device.
///
/// It waits for the work that was queued. Arrays are lazy, so `work` must read or `eval` those that are to count.
///
/// # Errors
///
/// That of `work`. To keep the profile of code that fails, or that has another type of error, use [`start`].
pub fn record<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
    let profiler = start();
    Ok((work()?, profiler.stop()))
}

/// Starts a profile of all that Warpline does, on any thread and device. Profiles can nest and overlap.
pub fn start() -> Profiler {
    Profiler(Session::open())
}

/// A profile that is being recorded, from [`start`]. Dropping it discards the profile.
#[must_use = "the profile ends when this is dropped; call `stop` to get it"]
pub struct Profiler(Arc<Session>);

impl Profiler {
    /// Keeps at most so many [activities](Profile::activities), in place of 500,000, which take about 70 MB.
    /// Those that come later still count in the [totals](Profile::totals).
    pub fn with_limit(self, activities: usize) -> Self {
        self.0.set_limit(activities);
        self
    }

    /// Ends the profile, and waits for the work that was queued during it.
    ///
    /// A kernel's panic is not reported here, but by the next read or wait, as it would be without a profile.
    pub fn stop(self) -> Profile {
        self.0.finish()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Profiler").finish_non_exhaustive()
    }
}

/// Names this thread's work until the result is dropped, in profiles and in NVIDIA's Nsight tools.
///
/// The name is formatted only if one of those is watching, so `range(format_args!("step {i}"))` can stay in a
/// loop. Ranges nest: drop the inner one first.
#[track_caller]
pub fn range(name: impl fmt::Display) -> Range {
    Range::open(&name)
}

/// A named stretch of a thread's work, from [`range`].
#[must_use = "the range ends when this is dropped; keep it with `let _range = ..`"]
pub struct Range {
    _span: Span,
    same_thread: PhantomData<*const ()>,
}

impl Range {
    #[track_caller]
    fn open(name: &dyn fmt::Display) -> Self {
        let _line = is_watched().then_some(std::panic::Location::caller()).map(at_line);
        let _span = span(&|| Label::new(Kind::Range, &name.to_string(), None));
        Self { _span, same_thread: PhantomData }
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Range").finish_non_exhaustive()
    }
}
