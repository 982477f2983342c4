//! Remembers a GPU's first sticky error, and the last launch, which is the likeliest cause of one.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::api::Handle;
use crate::{Error, Result};

/// In place of a kernel's handle, none of which is this small.
const GRAPH: usize = 1;

#[derive(Default)]
pub(crate) struct Health {
    first_sticky: OnceLock<Error>,
    /// A kernel's handle and not its name, so that a launch pays for one store and no lock.
    last_launch: AtomicUsize,
    kernels: Mutex<Kernels>,
}

/// The module and the name of each loaded kernel, by its handle.
type Kernels = HashMap<usize, (Handle, Arc<str>)>;

impl Health {
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.first_sticky.get().map_or(Ok(()), |first| Err(Error::poisoned(first)))
    }

    /// Takes note of a failure, and gives the error to return for it.
    pub(crate) fn observe(&self, error: Error) -> Error {
        if !error.is_sticky() {
            return error;
        }
        let suspect = match self.last_launch.load(Ordering::Relaxed) {
            GRAPH => Some("a graph".to_owned()),
            kernel => self.kernels().get(&kernel).map(|(_, name)| format!("`{name}`")),
        };
        let error = suspect.into_iter().fold(error, |error, suspect| {
            error.detail("last launch", || {
                format!("{suspect}; an earlier one may be at fault, unless CUDA_LAUNCH_BLOCKING=1")
            })
        });
        // Another thread may have met the same fault a moment ago.
        let _ = self.first_sticky.set(error.clone());
        error
    }

    #[inline]
    pub(crate) fn launched_kernel(&self, kernel: Handle) {
        self.last_launch.store(kernel.raw().addr(), Ordering::Relaxed);
    }

    pub(crate) fn launched_graph(&self) {
        self.last_launch.store(GRAPH, Ordering::Relaxed);
    }

    pub(crate) fn name_kernel(&self, kernel: Handle, module: Handle, name: Arc<str>) {
        self.kernels().insert(kernel.raw().addr(), (module, name));
    }

    /// Forgets a module's kernels, but for the last one launched: its fault may be yet to come.
    pub(crate) fn forget_module(&self, module: Handle) {
        let last = self.last_launch.load(Ordering::Relaxed);
        self.kernels().retain(|&kernel, (owner, _)| *owner != module || kernel == last);
    }

    fn kernels(&self) -> MutexGuard<'_, Kernels> {
        self.kernels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
