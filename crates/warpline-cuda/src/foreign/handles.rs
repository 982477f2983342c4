//! What libraries keep for a stream.

use std::any::{Any, TypeId};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Result, Stream};

/// A library's state for one stream. It is dropped with the stream, with the context current.
pub trait Handle: Any + Send + Sized {
    /// Whether its calls share no memory but the buffers that they name, so that a graph may run them at once.
    const MAY_OVERLAP: bool = false;

    /// One that queues its work on this stream, whose context is current.
    fn create(stream: &Stream) -> Result<Self>;
}

impl Handle for () {
    fn create(_: &Stream) -> Result<Self> {
        Ok(())
    }
}

type Erased = Box<dyn Any + Send>;

/// The handles that are not in use. One leaves the list for a call, so no lock is held during that.
#[derive(Debug, Default)]
pub(crate) struct Handles(Mutex<Vec<Erased>>);

impl Handles {
    fn idle(&self) -> MutexGuard<'_, Vec<Erased>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, wanted: TypeId) -> Option<Erased> {
        let mut idle = self.idle();
        let position = idle.iter().position(|handle| (**handle).type_id() == wanted)?;
        Some(idle.swap_remove(position))
    }
}

impl Stream {
    /// Destroys its handles, unless the GPU is lost, when no library is to be called any more.
    pub fn release_handles(&self) {
        let handles = std::mem::take(&mut *self.handles.idle());
        if !handles.is_empty() {
            match self.context().enter() {
                Ok(_current) => drop(handles),
                Err(_) => std::mem::forget(handles),
            }
        }
    }

    /// Calls a library with this stream's handle, which the first call creates, and the context current.
    pub fn with_handle<H: Handle, R>(&self, call: impl FnOnce(&mut H) -> Result<R>) -> Result<R> {
        let _current = self.context().enter()?;
        let mut handle = match self.handles.take(TypeId::of::<H>()) {
            Some(handle) => handle,
            None => Box::new(H::create(self)?),
        };
        let result = call(handle.downcast_mut().expect("it was found by its type"));
        self.handles.idle().push(handle);
        result
    }
}
