//! Lends borrowed work to rayon's threads, without waiting for those that never got to it.
//!
//! `rayon::scope` would wait for every job that it spawned to be picked up, however busy the pool is,
//! and meanwhile run unrelated jobs on top of the caller's locks. Here a helper that comes late finds
//! the door closed and leaves.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};

type Work<'a> = &'a (dyn Fn() + Sync);

/// The tries at closing the door before the caller sleeps. Helpers end at about the time it does.
const SPINS: u32 = 2000;

struct Door {
    /// Helpers hold a read lock while they work. `None` once the work may be gone.
    work: RwLock<Option<Work<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The helpers of one [`scope`].
pub struct Crew<'a> {
    work: Work<'a>,
    door: Option<Arc<Door>>,
}

/// Runs `body`, which may summon helpers to run `work`, and returns once none is running it. A
/// helper's panic is resumed here.
pub fn scope<'a>(work: Work<'a>, body: impl FnOnce(&mut Crew<'a>)) {
    let mut crew = Crew { work, door: None };
    body(&mut crew);
    let door = crew.door.clone();
    drop(crew);
    if let Some(panic) =
        door.and_then(|door| door.panic.lock().unwrap_or_else(PoisonError::into_inner).take())
    {
        resume_unwind(panic);
    }
}

/// See [`crate::for_each_index`].
pub fn for_each_index(count: usize, task: &(dyn Fn(usize) + Sync)) {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.take_while(|&index| index < count).for_each(task);
    };
    scope(&work, |crew| {
        if count > 1 {
            crew.summon(count.min(crate::threads()) - 1);
        }
        work();
    });
}

impl Crew<'_> {
    /// Asks the current rayon pool for this many helpers.
    pub fn summon(&mut self, helpers: usize) {
        for _ in 0..helpers {
            let door = Arc::clone(self.door.get_or_insert_with(|| {
                // SAFETY: helpers use the reference only under the lock. The crew is a local of
                // `scope`, so it is dropped within the work's lifetime, and that takes the reference back.
                let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(self.work) };
                Arc::new(Door { work: RwLock::new(Some(work)), panic: Mutex::new(None) })
            }));
            rayon_core::spawn(move || {
                if let Ok(work) = door.work.try_read()
                    && let Some(work) = *work
                    && let Err(panic) = catch_unwind(AssertUnwindSafe(work))
                {
                    *door.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
                }
            });
        }
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        let Some(door) = &self.door else { return };
        for _ in 0..SPINS {
            match door.work.try_write() {
                Ok(mut work) => return *work = None,
                Err(TryLockError::WouldBlock) => std::hint::spin_loop(),
                Err(TryLockError::Poisoned(_)) => break,
            }
        }
        *door.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
