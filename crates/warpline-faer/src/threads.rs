//! The threads that faer runs on.

use std::sync::{Arc, Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use warpline_process::{Shared, is_notebook, this_copy};

/// Runs work that may use rayon. In a notebook, each cell's copy of rayon would start a global pool that never ends, so
/// there it gets one that lasts until another cell needs its own.
pub(crate) fn with_threads<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let (mut work, mut result) = (Some(work), None);
    run(&mut || result = work.take().map(|work| work()));
    result.expect("the work has been run")
}

fn run(work: &mut (dyn FnMut() + Send)) {
    match is_notebook().then(pool_of_this_cell).flatten() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

fn pool_of_this_cell() -> Option<Arc<ThreadPool>> {
    type Owned = (usize, Arc<ThreadPool>);
    static LATEST: Shared<Mutex<Option<Owned>>> = Shared::new(Mutex::default);
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    if latest.as_ref().is_none_or(|(cell, _)| *cell != this_copy()) {
        *latest = ThreadPoolBuilder::new().build().ok().map(|pool| (this_copy(), Arc::new(pool)));
    }
    latest.as_ref().map(|(_, pool)| pool.clone())
}
