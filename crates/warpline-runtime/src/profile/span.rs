//! Spans: the guards that the runtime holds around each thing that a profile or a tool is to see.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use warpline_cuda::Nvtx;
use warpline_process::shared_local;

use super::activity::Section;
use super::line::CONTEXT;
use super::session::{Run, Session, open_sessions, tool};
use super::timer::Bracket;
use super::{Kind, Label, Pace, is_watched};
use crate::Device;
use crate::stream::Queue;

type Ranges = Vec<(Arc<Label>, Instant)>;

shared_local! {
    /// The thread's open ranges that a profile has seen, and when each began.
    static RANGES: RefCell<Ranges> = RefCell::new(Vec::new());
}

/// What began on the host, and where and when.
#[derive(Clone)]
pub(super) struct Origin {
    pub label: Arc<Label>,
    pub thread: Thread,
    pub start: Instant,
    pub ranges: Ranges,
}

/// It ends when it is dropped.
#[must_use]
pub struct Span(Option<Box<Open>>);

struct Open {
    origin: Origin,
    sessions: Vec<Arc<Session>>,
    tool: Option<&'static Nvtx>,
    /// For work on a GPU, its queue, and the events around it unless there are none to be had.
    queued: Option<(&'static Queue, Option<Bracket>)>,
}

/// A span of the host's time. The label is made only if somebody wants it.
#[inline]
pub(crate) fn span(label: &dyn Fn() -> Label) -> Span {
    Span(if is_watched() { Open::new(label, None) } else { None })
}

/// A span of the work that is put on a queue while it lives. The caller must hold the queue's lock for that long.
#[inline]
pub(crate) fn queued(queue: &'static Queue, pace: Pace, label: &dyn Fn() -> Label) -> Span {
    Span(if is_watched() { Open::new(label, Some((queue, pace))) } else { None })
}

/// A span of a copy that the host makes.
#[inline]
pub(crate) fn transfer(kind: Kind, device: &Device, bytes: usize) -> Span {
    span(&|| Label::of_transfer(kind, device, bytes))
}

#[inline]
pub(crate) fn allocation(kind: Kind, device: &Device, bytes: usize) -> Span {
    let name = if kind == Kind::PoolAllocation { "reused memory" } else { "new memory" };
    span(&|| Label { bytes: bytes as u64, ..Label::new(kind, name, Some(device)) })
}

pub(crate) fn compilation(stage: Kind, kernel: &str) -> Span {
    span(&|| Label::new(stage, kernel, None))
}

/// A span of plain Rust that does a kernel's work on the CPU, on so many bytes.
pub fn native(name: &str, device: &Device, bytes: usize) -> Span {
    span(&|| Label { bytes: bytes as u64, ..Label::described(device, name, &[]) })
}

/// A span of a question to a library, on behalf of the thread's operation.
pub(crate) fn planning(device: &Device) -> Span {
    let name = || Some(CONTEXT.get().operation).filter(|name| !name.is_empty()).unwrap_or("a library");
    span(&|| Label::new(Kind::Planning, name(), Some(device)))
}

impl Span {
    /// Gives it a name that was not known when it began.
    pub fn rename(&mut self, name: &str) {
        self.0.iter_mut().for_each(|open| Arc::make_mut(&mut open.origin.label).name = name.into());
    }

    /// Keeps it out of profiles, since it has come to nothing.
    pub fn withdraw(mut self) {
        self.0.iter_mut().for_each(|open| open.sessions.clear());
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some(open) = self.0.take() {
            open.end();
        }
    }
}

impl Open {
    #[cold]
    fn new(label: &dyn Fn() -> Label, queue: Option<(&'static Queue, Pace)>) -> Option<Box<Self>> {
        let (sessions, tool) = (open_sessions(), tool());
        if sessions.is_empty() && tool.is_none() {
            return None;
        }
        let label = Arc::new(label());
        let tool = tool.filter(|_| label.kind != Kind::PoolAllocation);
        tool.inspect(|tool| tool.push(&title(&label)));
        let ranges = RANGES.try_with(|ranges| ranges.borrow().clone()).unwrap_or_default();
        let mut origin = Origin { label, thread: thread::current(), start: Instant::now(), ranges };
        let queued = queue.filter(|_| !sessions.is_empty()).map(|(queue, pace)| {
            sessions.iter().for_each(|session| session.expect(queue));
            let bracket = queue.timer.begin(queue, pace);
            origin.start = bracket.as_ref().map_or(origin.start, Bracket::since);
            (queue, bracket)
        });
        if origin.label.kind == Kind::Range {
            sessions.iter().for_each(|session| session.begin_range(&origin));
            let _ = RANGES.try_with(|ranges| ranges.borrow_mut().push((origin.label.clone(), origin.start)));
        }
        Some(Box::new(Self { origin, sessions, tool, queued }))
    }

    #[cold]
    fn end(self) {
        let Self { origin, sessions, tool, queued } = self;
        if origin.label.kind == Kind::Range {
            let is_other = |open: &(Arc<Label>, Instant)| !Arc::ptr_eq(&open.0, &origin.label);
            let _ = RANGES.try_with(|ranges| ranges.borrow_mut().retain(is_other));
        }
        match queued {
            Some((queue, Some(bracket))) => queue.timer.end(queue, bracket, origin, sessions),
            Some((_, None)) => {}
            None => {
                let mut run = Run::until_now(origin.start);
                if origin.label.kind == Kind::PoolAllocation {
                    run.duration = Duration::ZERO;
                }
                sessions.iter().for_each(|session| session.add(&origin, run));
            }
        }
        tool.inspect(|tool| tool.pop());
    }
}

/// What a tool calls it. A user's range has just its name, which `ncu --nvtx-include` must match.
fn title(label: &Label) -> String {
    let stage = if label.kind.section() == Section::Compilations { label.kind.word() } else { "" };
    let line = label.line.filter(|_| label.kind != Kind::Range).map(|line| {
        format!("({}:{})", line.file().rsplit(['/', '\\']).next().unwrap_or_default(), line.line())
    });
    let parts = [stage, &label.name, line.as_deref().unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
