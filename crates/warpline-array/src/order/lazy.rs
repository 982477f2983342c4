//! Makes the eager algorithms of this module into lazy operations along any axis.

use warpline_lang::Element;
use warpline_runtime::{Device, Result};

use crate::array::{Array, resolve_axis};

impl<T: Element> Array<T> {
    /// A view with the axis last, and the axis' length.
    #[track_caller]
    pub(super) fn as_rows(&self, name: &str, axis: isize) -> (Self, usize) {
        let row_len = self.shape()[resolve_axis(name, axis, self.shape())];
        (self.move_axis(axis, -1), row_len)
    }

    /// A lazy array, all of which `fill` writes from this one. It is not called if there is nothing to write.
    #[track_caller]
    pub(super) fn computed<U: Element>(
        &self,
        name: &'static str,
        shape: &[usize],
        fill: impl Fn(&Self, &mut Array<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Array<U> {
        let len = shape.iter().product();
        self.deferred(name, shape, move |input| filled(len, input.device(), |output| fill(&input, output)))
    }

    /// [`computed`](Self::computed) from two arrays.
    #[track_caller]
    pub(super) fn computed_with<S: Element, U: Element>(
        &self,
        name: &'static str,
        other: &Array<S>,
        shape: &[usize],
        fill: impl Fn(&Self, &Array<S>, &mut Array<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Array<U> {
        let len = shape.iter().product();
        self.deferred_with(name, other, shape, move |first, second| {
            filled(len, first.device(), |output| fill(&first, &second, output))
        })
    }
}

fn filled<U: Element>(
    len: usize,
    device: &Device,
    fill: impl FnOnce(&mut Array<U>) -> Result<()>,
) -> Result<Array<U>> {
    // SAFETY: it is returned only once `fill` has written all of it.
    let mut output = unsafe { Array::unwritten([len], device) };
    fill(&mut output)?;
    Ok(output)
}
