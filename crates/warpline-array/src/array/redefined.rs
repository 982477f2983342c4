//! Notices an array whose element type has been edited since it was made, which only a notebook allows.

use warpline_lang::Element;
use warpline_process::is_notebook;
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::{Array, or_panic};
use crate::graph::ElementType;
use crate::schedule::Handle;

impl<T: Element> Array<T> {
    /// Fails unless the elements are what `T` is now. evcxr misses an edit that changes only the types of fields.
    #[inline]
    pub(crate) fn check_type(&self) -> Result<()> {
        // Elsewhere it cannot fail, which a debug build checks.
        if is_notebook() || cfg!(debug_assertions) {
            check(&self.handle, ElementType::of::<T>(), std::any::type_name::<T>())
        } else {
            Ok(())
        }
    }

    /// The handle, for a function of the elements. It panics where [`check_type`](Self::check_type) fails.
    #[inline]
    pub(crate) fn checked_handle(&self) -> &Handle {
        or_panic(self.check_type());
        &self.handle
    }
}

#[cold]
fn check(handle: &Handle, wanted: ElementType, name: &str) -> Result<()> {
    if handle.element().is_like(wanted) {
        return Ok(());
    }
    let headline =
        format!("this array of shape {:?} was made before `{name}` was edited", &handle.shape()[..]);
    let notes =
        [("why", "its elements have the old fields"), ("help", "run the cell that makes the array again")];
    Err(error(ErrorKind::InvalidArgument, headline, &notes))
}
