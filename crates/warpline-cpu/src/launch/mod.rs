//! Spreads a launch over the host's threads.

mod crew;
mod plan;
mod worker;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::compile::Code;
use crate::engine::Checker;
use crate::{Fault, Launch};
pub use crew::for_each_index;
use plan::Plan;

/// How long the calling thread works alone. Waking others costs about as much.
const SOLO: Duration = Duration::from_micros(25);

/// The most batches that a worker claims at once.
const MAX_CLAIM: u64 = 64;

/// What the workers of one launch share.
struct Job<'a> {
    code: &'a Code,
    launch: &'a Launch<'a>,
    arguments: &'a [u64],
    plan: Plan,
    /// The first batch that nobody has claimed.
    next: OwnLine<AtomicU64>,
    /// The lowest batch that has failed, or `u64::MAX`.
    failed: AtomicU64,
    fault: Mutex<Option<Box<Fault>>>,
}

/// Keeps a value that changes often out of the cache lines of those that do not.
#[repr(align(128))]
struct OwnLine<T>(T);

/// # Safety
///
/// As for [`Program::run`](crate::Program::run).
pub unsafe fn run(
    code: &Code,
    launch: &Launch<'_>,
    arguments: &[u64],
    checker: Option<&(dyn Checker + Sync)>,
) -> Result<(), Fault> {
    let Some(job) = Job::new(code, launch, arguments, crate::threads) else { return Ok(()) };
    let checker = || checker.map(|checker| checker as &dyn Checker);
    // SAFETY: the contract is the caller's.
    let help = || unsafe { worker::work(&job, checker(), &mut || true) };
    crew::scope(&help, |crew| {
        let mut started = (job.plan.batches > 1 && crate::threads() > 1).then(Instant::now);
        // SAFETY: the contract is the caller's.
        unsafe {
            worker::work(&job, checker(), &mut || {
                if started.take_if(|started| started.elapsed() > SOLO).is_some() {
                    let helpers = job.unclaimed().min(crate::threads() as u64 - 1);
                    crew.summon(helpers as usize);
                }
                started.is_none()
            });
        }
    });
    job.outcome()
}

/// Runs a launch on this thread, in the same order on every machine.
///
/// # Safety
///
/// As for [`run`].
pub unsafe fn run_alone(
    code: &Code,
    launch: &Launch<'_>,
    arguments: &[u64],
    checker: &dyn Checker,
) -> Result<(), Fault> {
    let Some(job) = Job::new(code, launch, arguments, || 1) else { return Ok(()) };
    // SAFETY: the contract is the caller's.
    unsafe { worker::work(&job, Some(checker), &mut || false) };
    job.outcome()
}

impl<'a> Job<'a> {
    #[inline]
    fn new(
        code: &'a Code,
        launch: &'a Launch<'a>,
        arguments: &'a [u64],
        workers: fn() -> usize,
    ) -> Option<Self> {
        assert_eq!(arguments.len(), code.parameters.len(), "a launch needs one argument for each parameter");
        let plan = Plan::new(code, launch, workers)?;
        let (next, failed) = (OwnLine(AtomicU64::new(0)), AtomicU64::new(u64::MAX));
        Some(Self { code, launch, arguments, plan, next, failed, fault: Mutex::new(None) })
    }

    #[inline]
    fn outcome(self) -> Result<(), Fault> {
        self.fault.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |fault| Err(*fault))
    }

    fn unclaimed(&self) -> u64 {
        self.plan.batches.saturating_sub(self.next.0.load(Ordering::Relaxed))
    }

    /// Takes the next batch, or if `several`, a share of the rest that shrinks toward the end. A
    /// kernel that polls gets single batches, since a block may be waiting for the one before it.
    fn claim(&self, several: bool) -> Range<u64> {
        let count = match self.unclaimed() {
            0 => return 0..0,
            left if left > 1 && several && !self.code.polls => {
                (left / (4 * crate::threads() as u64)).clamp(1, MAX_CLAIM)
            }
            _ => 1,
        };
        let start = self.next.0.fetch_add(count, Ordering::Relaxed);
        start..self.plan.batches.min(start + count)
    }

    fn first_failed(&self) -> Option<u64> {
        Some(self.failed.load(Ordering::Relaxed)).filter(|&batch| batch != u64::MAX)
    }

    /// Records a batch's fault, unless a lower block has one, and tells the workers to stop.
    fn report(&self, batch: u64, fault: Box<Fault>) {
        let order = |fault: &Fault| [fault.block[2], fault.block[1], fault.block[0]];
        let mut first = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if first.as_ref().is_none_or(|first| order(&fault) < order(first)) {
            *first = Some(fault);
        }
        self.failed.fetch_min(batch, Ordering::Relaxed);
    }
}
