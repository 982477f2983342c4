//! cuDNN's state for one stream.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpline_cuda::foreign::Handle;
use warpline_cuda::{Context, Result, Stream};
use warpline_process::Shared;

use crate::api::{cudnnCreate, cudnnHandle_t, cudnnSetStream};

/// cuDNN's state for one stream.
///
/// It is never destroyed, but passed on to the next stream of its GPU: a plan refers to the handle that it was
/// made with, and every recorded graph has a stream of its own.
pub struct Cudnn(Option<Created>);

struct Created {
    raw: cudnnHandle_t,
    context: Context,
}

// SAFETY: any thread may use a handle, one at a time.
unsafe impl Send for Created {}

fn spares() -> MutexGuard<'static, Vec<Created>> {
    static SPARES: Shared<Mutex<Vec<Created>>> = Shared::new(Mutex::default);
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cudnn {
    /// The `cudnnHandle_t`.
    pub fn raw(&self) -> cudnnHandle_t {
        self.0.as_ref().map_or(null_mut(), |created| created.raw)
    }

    fn spare(context: &Context) -> Option<Created> {
        let mut spares = spares();
        let position = spares.iter().position(|spare| spare.context.raw() == context.raw())?;
        Some(spares.swap_remove(position))
    }
}

impl Handle for Cudnn {
    /// A call's scratch memory is the workspace that it is given.
    const MAY_OVERLAP: bool = true;

    fn create(stream: &Stream) -> Result<Self> {
        let context = stream.context();
        let handle = Self(Some(match Self::spare(context) {
            Some(spare) => spare,
            None => {
                let mut raw = null_mut();
                // SAFETY: the output is valid.
                unsafe { cudnnCreate(&mut raw) }?;
                Created { raw, context: context.clone() }
            }
        }));
        // SAFETY: the stream outlives its handles, and the next owner sets its own.
        unsafe { cudnnSetStream(handle.raw(), stream.raw()) }.map(|()| handle)
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        // SAFETY: the handle is alive. It lets go of the stream, which is about to be destroyed.
        if unsafe { cudnnSetStream(self.raw(), null_mut()) }.is_ok() {
            spares().extend(self.0.take());
        }
    }
}
