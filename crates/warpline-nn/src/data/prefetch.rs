//! Runs an iterator on a thread of its own, a few items ahead.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

/// The items of an iterator. A panic in that goes on where its item is asked for.
pub(super) struct Prefetched<T> {
    /// Dropping it stops the thread.
    items: Option<Receiver<T>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetched<T> {
    /// The thread makes at most `ahead` items, which is not zero, that have not been asked for.
    pub fn new(mut source: Box<dyn Iterator<Item = T> + Send>, ahead: usize) -> Result<Self> {
        let (sender, items) = sync_channel(ahead - 1);
        let work = move || _ = source.try_for_each(|item| sender.send(item));
        let thread =
            thread::Builder::new().name("warpline-loader".to_owned()).spawn(work).map_err(|cause| {
                let headline = format!("a loader cannot start its thread: {cause}");
                error(ErrorKind::Unavailable, headline, &[("help", "do without one, by `prefetch(0)`")])
            })?;
        Ok(Self { items: Some(items), thread: Some(thread) })
    }
}

impl<T> Iterator for Prefetched<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let item = self.items.as_ref()?.recv().ok();
        if item.is_none()
            && let Some(Err(panic)) = self.thread.take().map(JoinHandle::join)
        {
            std::panic::resume_unwind(panic);
        }
        item
    }
}

impl<T> Drop for Prefetched<T> {
    /// No thread may be using a device when the program ends.
    fn drop(&mut self) {
        self.items = None;
        // A panic in an item that nobody asked for has been printed, and harms nothing.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
