//! Gives imported memory back once the work on it has finished, and watches the work whose results were handed out.
//!
//! A thread does both, for as long as there is any to do. An owner's release may take a lock of its own, such as
//! Python's, and the last array may be dropped beneath any of ours. The thread polls, so that a slow stream holds up
//! nothing of another's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{process, thread};

use super::block::{Access, Block};
use crate::lock::Lock;
use crate::stream::{self, Outcome, Queue, Stamp};
use crate::{Device, Result};

/// Between two looks at the GPU.
const PAUSE: Duration = Duration::from_micros(250);

/// The thread ends after so long with nothing to do.
const LINGERING: Duration = Duration::from_millis(50);

/// How long a thread has to ask about its kernel's panic, before that is written to standard error.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Releases {
    waiting: Lock<Waiting>,
    /// Held while the driver is asked, with whether the process is ending.
    turn: Lock<bool>,
    /// How many blocks have been added whose owners' drops have yet to return.
    outstanding: AtomicUsize,
}

#[derive(Default)]
struct Waiting {
    blocks: Vec<Arc<Block>>,
    /// Each with when it was found to have failed.
    outcomes: Vec<(Arc<Outcome>, Option<Instant>)>,
    /// The process in which the thread runs. A fork has no such thread.
    served_in: Option<u32>,
}

impl Releases {
    /// Takes an imported block that has no lease left.
    pub(super) fn add(&self, device: &Device, block: Arc<Block>) {
        let mut usage = block.usage.lock();
        let (outcome, is_idle) = (usage.outcome.take(), usage.hazards(Access::Replace).next().is_none());
        drop(usage);
        outcome.into_iter().filter(|_| device.is_gpu()).for_each(|outcome| self.watch(device, outcome));
        if is_idle && block.imported().is_some_and(|imported| imported.owner.lock().is_none()) {
            return device.pool().sharing.leave(&block);
        }
        self.outstanding.fetch_add(1, Ordering::Relaxed);
        self.enlist(device, &mut |waiting| waiting.blocks.push(block.clone()));
    }

    /// Sees to it that a failure of work whose results other code has is found, even if nothing waits for that.
    pub(super) fn watch(&self, device: &Device, outcome: Arc<Outcome>) {
        self.enlist(device, &mut |waiting| waiting.outcomes.push((outcome.clone(), None)));
    }

    fn enlist(&self, device: &Device, add: &mut dyn FnMut(&mut Waiting)) {
        let (mut waiting, here) = (self.waiting.lock(), Some(process::id()));
        add(&mut waiting);
        if std::mem::replace(&mut waiting.served_in, here) == here {
            return;
        }
        drop(waiting);
        stream::finish_at_exit(device);
        let device = device.clone();
        let serve = move || device.pool().sharing.releases.serve(&device);
        if thread::Builder::new().name("warpline-release".into()).spawn(serve).is_err() {
            self.waiting.lock().served_in = None;
        }
    }

    fn serve(&self, device: &Device) {
        device.gpu().inspect(|gpu| gpu.context.ignore_captures());
        let mut last_busy = Instant::now();
        while self.pass(device) {
            thread::sleep(PAUSE);
            let mut waiting = self.waiting.lock();
            if !waiting.blocks.is_empty() || !waiting.outcomes.is_empty() {
                last_busy = Instant::now();
            } else if last_busy.elapsed() > LINGERING {
                waiting.served_in = None;
                return;
            }
        }
    }

    /// Deals with all whose work has finished. Gives `false` once the process is ending.
    fn pass(&self, device: &Device) -> bool {
        let is_ending = self.turn.lock();
        if *is_ending {
            return false;
        }
        let mut waiting = self.waiting.lock();
        let (mut blocks, mut outcomes) =
            (std::mem::take(&mut waiting.blocks), std::mem::take(&mut waiting.outcomes));
        drop(waiting);

        // Each queue is asked once. One that gives an error runs nothing any more.
        let mut asked = Vec::<(&Queue, bool)>::new();
        let mut is_over = |stamp: Stamp| {
            if !stamp.is_finished() && asked.iter().all(|known| known.0 != stamp.queue) {
                asked.push((stamp.queue, stamp.queue.poll().is_err()));
            }
            stamp.is_finished() || asked.contains(&(stamp.queue, true))
        };
        let is_idle = |block: &mut Arc<Block>| {
            let hazards: Vec<_> = block.usage.lock().hazards(Access::Replace).collect();
            hazards.into_iter().filter(|&hazard| !is_over(hazard)).count() == 0
        };
        let idle: Vec<_> = blocks.extract_if(.., is_idle).collect();
        outcomes.retain_mut(|(outcome, since)| {
            if !outcome.running_until().is_none_or(&mut is_over) {
                return true;
            }
            let is_untold = outcome.wait().is_ok() && outcome.is_untold();
            let may_yet_be_told = is_untold && since.get_or_insert_with(Instant::now).elapsed() < GRACE;
            if !may_yet_be_told {
                outcome.warn_if_untold();
            }
            may_yet_be_told
        });

        let mut waiting = self.waiting.lock();
        waiting.blocks.append(&mut blocks);
        waiting.outcomes.append(&mut outcomes);
        drop((waiting, is_ending));
        for block in idle {
            device.pool().sharing.leave(&block);
            let owner = block.imported().and_then(|imported| imported.owner.lock().take());
            drop(block);
            // The hook has printed the panic, and the other owners are still to be released.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(owner)));
            self.outstanding.fetch_sub(1, Ordering::Release);
        }
        true
    }

    /// Stops the thread, which must not be inside the driver while that shuts down, and tells what nobody has asked.
    pub fn end(&self, device: &Device) {
        if device.check().is_ok() {
            *self.turn.lock() = true;
            let outcomes = std::mem::take(&mut self.waiting.lock().outcomes);
            outcomes.iter().filter(|(it, _)| it.wait().is_ok()).for_each(|(it, _)| it.warn_if_untold());
        }
    }
}

/// Waits until all the memory of other libraries that no array on a device needs has been given back to them, and
/// takes back what they have finished with.
///
/// All that happens by itself too, a little later. Call this before the code of a release is unloaded, as when Python
/// exits. The caller must hold no lock that a release takes, such as Python's, and must not be a release itself.
///
/// # Errors
///
/// If the device has been lost, or a graph is being captured.
pub fn finish_releases(device: &Device) -> Result<()> {
    device.check()?;
    crate::graph::refuse_in_capture(device, "waiting for releases")?;
    let sharing = &device.pool().sharing;
    // A release may end an export, whose end may lead to another release.
    while sharing.releases.pass(device) {
        let is_busy = sharing.releases.outstanding.load(Ordering::Acquire) > 0;
        match sharing.reclaim(device)? {
            false if is_busy => thread::sleep(PAUSE / 4),
            false => break,
            true => {}
        }
    }
    Ok(())
}
