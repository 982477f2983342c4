//! Puts events around a queue's work, and gives its times to the profiles once the GPU has reached them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashSet;
use warpline_cuda::{self as cuda, Event};

use super::clock::{Anchor, Clock, Gate, PATIENCE};
use super::session::{Run, Session};
use super::span::Origin;
use super::{Kind, Label};
use crate::lock::Lock;
use crate::stream::Queue;
use crate::{Error, Result};

/// Until so many are pending, the driver is not asked whether the oldest has finished.
const FEW: usize = 32;

/// Whether work can wait behind a gate while the host queues it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Queued,
    /// The host takes part or waits, as in a copy of pageable memory. Its time then counts too.
    WithHost,
}

/// The driver bounds what a stream has yet to run, and so what this holds.
#[derive(Default)]
pub(crate) struct Timer(Lock<State>);

#[derive(Default)]
struct State {
    pending: VecDeque<Pending>,
    spare: Vec<[Event; 2]>,
    /// When the last work that has its time ended.
    last_end: Option<Instant>,
    /// The names of the libraries' calls so far.
    called: FxHashSet<Arc<str>>,
    /// Why some work has no time.
    failure: Option<Error>,
}

/// Work whose first event has been recorded.
pub(super) struct Bracket {
    clock: &'static Clock,
    events: [Event; 2],
    anchor: Arc<Anchor>,
    since: Instant,
    gate: Option<Gate<'static>>,
}

struct Pending {
    bracket: Bracket,
    was_held: bool,
    /// When the host had queued all of it.
    queued: Instant,
    origin: Origin,
    sessions: Vec<Arc<Session>>,
}

impl Bracket {
    pub fn since(&self) -> Instant {
        self.since
    }
}

impl Timer {
    /// A failure here never fails the work, which then has no time.
    pub(super) fn begin(&self, queue: &'static Queue, pace: Pace) -> Option<Bracket> {
        let begin = |state: &mut State| {
            let (clock, stream) = (Clock::of(queue.device(), queue.gpu())?, queue.raw()?);
            state.begin(clock, queue, stream, pace).map_err(Error::driver)
        };
        let mut state = self.0.lock();
        begin(&mut state).map_err(|error| state.failure = Some(error)).ok()
    }

    pub(super) fn end(
        &self,
        queue: &'static Queue,
        mut bracket: Bracket,
        origin: Origin,
        sessions: Vec<Arc<Session>>,
    ) {
        let recorded = queue.raw().and_then(|stream| bracket.events[1].record(stream).map_err(Error::driver));
        let queued = Instant::now();
        let was_held = bracket.gate.take().is_some();
        let mut state = self.0.lock();
        match recorded {
            Ok(()) => state.pending.push_back(Pending { bracket, was_held, queued, origin, sessions }),
            Err(error) => state.failure = Some(error),
        }
    }

    /// Waits for all the work that has been bracketed, and gives out its times.
    pub(super) fn finish(&self, queue: &'static Queue) -> Result<()> {
        queue.device().check()?;
        let mut state = self.0.lock();
        while let Some(oldest) = state.pending.pop_front() {
            let reached = oldest.bracket.events[1].synchronize();
            if let Err(error) = reached.and_then(|()| state.settle(queue, oldest)) {
                state.failure.get_or_insert(Error::driver(error));
            }
        }
        state.spare.truncate(FEW);
        state.failure.take().map_or(Ok(()), Err)
    }
}

impl State {
    fn begin(
        &mut self,
        clock: &'static Clock,
        queue: &'static Queue,
        stream: &cuda::Stream,
        pace: Pace,
    ) -> cuda::Result<Bracket> {
        while self.pending.len() >= FEW && self.pending[0].bracket.events[1].is_done()? {
            let oldest = self.pending.pop_front().expect("there are several");
            self.settle(queue, oldest)?;
        }
        let new = || Event::with_timing(stream.context());
        let events = match self.spare.pop() {
            Some(events) => events,
            None => [new()?, new()?],
        };
        let (anchor, since) = (clock.anchor()?, Instant::now());
        let gate = if pace == Pace::Queued { clock.hold(stream)? } else { None };
        events[0].record(stream)?;
        Ok(Bracket { clock, events, anchor, since, gate })
    }

    /// Whether the GPU had none of this work until the host was nearly done, however long that took. That holds for a
    /// single launch, and for a library's first call, which loads its code. A later call that is slow to queue has
    /// many kernels, which run meanwhile.
    fn starts_when_queued(&mut self, label: &Label) -> bool {
        label.kind != Kind::Library || self.called.insert(label.name.clone())
    }

    fn settle(&mut self, queue: &'static Queue, pending: Pending) -> cuda::Result<()> {
        let Pending {
            bracket: Bracket { clock, events, anchor, since, .. },
            was_held,
            queued,
            origin,
            sessions,
        } = pending;
        let mut start = anchor.instant + events[0].elapsed_since(&anchor.event)?;
        let mut duration = events[1].elapsed_since(&events[0])?;
        // The gate gave up on the host, so the events may include a wait for it.
        let is_estimate = was_held && queued - since > PATIENCE && start < queued;
        let starts_last = self.starts_when_queued(&origin.label);
        if is_estimate && starts_last {
            (start, duration) = (queued, duration.saturating_sub(queued - start));
        }
        let duration = if was_held { clock.net(duration) } else { duration };
        // Anchors are a few microseconds out, which must not put things out of order.
        let earliest = if was_held && !is_estimate { queued } else { since };
        let start = start.max(earliest).max(self.last_end.unwrap_or(since));
        self.last_end = Some(start + duration);
        let run = Run { start, duration, queued: Some((queue, queued)), is_estimate };
        sessions.iter().for_each(|session| session.add(&origin, run));
        self.spare.push(events);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_taken_off_any_kernel_but_only_off_a_librarys_first_call() {
        let mut state = State::default();
        let work = [(Kind::Kernel, "lstm"), (Kind::Library, "lstm"), (Kind::Library, "svd")];
        let mut round = || work.map(|(kind, name)| state.starts_when_queued(&Label::new(kind, name, None)));
        assert_eq!([round(), round()], [[true; 3], [true, false, false]]);
    }
}
