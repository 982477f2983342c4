//! One host thread's part in a launch.
//!
//! A worker runs one batch at a time, and takes on more only when those that it has may be waiting
//! for blocks that have not started. So any one worker can finish a launch alone, a cooperative one
//! included, and nothing depends on whether or when the others turn up.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use super::Job;
use crate::engine::{Batch, Checker, Context, Progress, fix_values};
use crate::lanes::{Register, Vector};

/// The stalls after which a batch is taken to be waiting for another. Kernels do get away with
/// waiting for later blocks on a GPU, where many are resident at once.
const LONG_WAIT: u32 = 1024;

/// The most batches that a worker has live, unless the launch is cooperative: what an H100 holds.
const MAX_RESIDENT: usize = 132 * 8;

/// A worker with more stalled batches than this has enough to do without yielding its core.
const BUSY: usize = 64;

/// The slices that a worker still gives to earlier blocks after a fault, in case they fail too.
const GRACE: u32 = 256;

/// The allocations that a thread keeps from one launch to the next.
#[derive(Default)]
struct Scratch {
    fixed: Vec<Register>,
    finished: Option<Box<Batch>>,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

/// Stops the other workers if this one unwinds, since they may be waiting for its blocks.
struct StopOnPanic<'a>(&'a Job<'a>);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.failed.store(0, Ordering::Relaxed);
    }
}

/// Runs batches until none is left. `in_company` is called now and then, and says whether other
/// workers have been called.
///
/// # Safety
///
/// As for [`Program::run`](crate::Program::run).
pub(super) unsafe fn work(
    job: &Job<'_>,
    checker: Option<&dyn Checker>,
    in_company: &mut dyn FnMut() -> bool,
) {
    // The scratch is taken, not borrowed, so that a print may itself launch a kernel.
    let Scratch { mut fixed, mut finished } = SCRATCH.try_with(Cell::take).unwrap_or_default();
    fix_values(&mut fixed, job.code, job.launch, job.arguments, &job.plan.shape);
    let context = Context { code: job.code, launch: job.launch, fixed: &fixed, axis: job.plan.axis, checker };
    let guard = StopOnPanic(job);

    let (mut claimed, mut grace) = (0..0, GRACE);
    let mut stalled = VecDeque::new();
    let mut may_start = true;
    'batches: loop {
        if may_start && claimed.is_empty() && job.first_failed().is_none() {
            claimed = job.claim(in_company());
        }
        let (index, mut batch) = match may_start.then(|| claimed.next()).flatten() {
            Some(index) => {
                let mut batch = finished.take().unwrap_or_else(|| Box::new(Batch::new()));
                let (shape, first_block) = job.plan.batch(index);
                if let Err(fault) = batch.start(&context, shape, first_block) {
                    job.report(index, fault);
                }
                (index, batch)
            }
            None => match stalled.pop_front() {
                Some(next) => next,
                None => break,
            },
        };
        loop {
            if let Some(failed) = job.first_failed() {
                if grace == 0 {
                    break 'batches;
                } else if index > failed {
                    (claimed, may_start) = (0..0, true);
                    break;
                }
                grace -= 1;
            }
            // SAFETY: the contract is the caller's.
            match unsafe { batch.resume(&context) } {
                Progress::Finished => {
                    if let Some(Err(fault)) = checker.map(|checker| checker.finish(&context, &batch)) {
                        job.report(index, fault);
                    }
                    (finished, may_start) = (Some(batch), true);
                    break;
                }
                Progress::Failed(fault) => job.report(index, fault),
                Progress::Running => _ = in_company(),
                Progress::Stalled => {
                    in_company();
                    let has_room = job.launch.cooperative || stalled.len() + 1 < MAX_RESIDENT;
                    let mut has_waited = job.launch.cooperative || batch.stalls() >= LONG_WAIT;
                    // After a fault, threads may well wait in vain.
                    if let Some(checker) = checker.filter(|_| job.first_failed().is_none()) {
                        let blocks_are_left = job.unclaimed() > 0 || !claimed.is_empty();
                        match checker.stall(&context, &batch, blocks_are_left, has_room) {
                            Ok(is_stuck) => has_waited |= is_stuck,
                            Err(fault) => {
                                job.report(index, fault);
                                break 'batches;
                            }
                        }
                    }
                    may_start = has_room && has_waited;
                    // The worker that it waits for may need this core.
                    if batch.stalls() % 64 == 63 && stalled.len() < BUSY {
                        std::thread::yield_now();
                    }
                    stalled.push_back((index, batch));
                    break;
                }
            }
        }
    }

    std::mem::forget(guard);
    drop(stalled);
    fixed.clear();
    finished.take_if(|batch| !batch.is_worth_keeping());
    // A thread that is ending has no scratch left.
    let _ = SCRATCH.try_with(|scratch| scratch.set(Scratch { fixed, finished }));
    Vector::trim_pool();
}
