//! The distinct values of an array.

use warpline_lang::{Integer, Number, Scalar, grid};
use warpline_macros::kernel;
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use super::key::Order;
use super::memory::Memory;
use crate::Array;

impl<T: Scalar> Array<T> {
    /// The distinct elements, sorted, on one axis. All NaNs count as one value, as do -0 and +0.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[7, 3, 7, 7, 5, 3], [2, 3], &Device::auto()?)?;
    /// assert_eq!(x.unique()?.to_vec()?, [3, 5, 7]);
    /// assert_eq!(x.unique_counts()?.1.to_vec()?, [2, 1, 3]);
    /// assert_eq!(x.unique_inverse()?.1.to_vec()?, [2, 0, 2, 2, 1, 0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It waits to learn the result's length, so it fails as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn unique(&self) -> Result<Self> {
        let _line = at_caller();
        let (sorted, is_first) = self.runs();
        sorted.select(&is_first)
    }

    /// [`unique`](Self::unique), and how often each value occurs.
    #[track_caller]
    pub fn unique_counts(&self) -> Result<(Self, Array<usize>)> {
        let _line = at_caller();
        let ((sorted, is_first), len) = (self.runs(), self.len());
        let starts = is_first.flat_nonzero()?;
        let counts = starts.computed("unique_counts", starts.shape(), move |starts, counts| {
            run_lengths(starts, len, counts).launch(starts.len())
        });
        Ok((sorted.take(&starts), counts))
    }

    /// All the elements in order, and whether each differs from the one before.
    fn runs(&self) -> (Self, Array<bool>) {
        let sorted = self.reshape([self.len()]).sort(0);
        if const { T::__HAS_PARTIALS } {
            return (sorted, self.cast::<T::__Value>().runs().1);
        }
        let is_first = sorted.computed("unique", sorted.shape(), |sorted, is_first| {
            with_bits!(T as K => {
                let sorted = Memory::<K>::reading(sorted)?;
                mark_runs(Order::of::<T>(false), &sorted, is_first).launch(sorted.len())
            })
        });
        (sorted, is_first)
    }
}

impl<T: Number> Array<T> {
    /// [`unique`](Self::unique), and in this array's shape, each element's index among those values.
    #[track_caller]
    pub fn unique_inverse(&self) -> Result<(Self, Array<usize>)> {
        let _line = at_caller();
        let values = self.unique()?;
        let inverse = values.searchsorted(self);
        Ok((values, inverse))
    }
}

#[kernel]
fn mark_runs<K: Integer>(#[specialize] order: Order, sorted: &[K], is_first: &mut [bool]) {
    let at = grid::index();
    if at < sorted.len() {
        is_first[at] = at == 0 || order.identity(sorted[at - 1]) != order.identity(sorted[at]);
    }
}

#[kernel]
fn run_lengths(starts: &[usize], end: usize, lengths: &mut [usize]) {
    let run = grid::index();
    if run < starts.len() {
        lengths[run] = starts.get(run + 1).map_or(end, |&next| next) - starts[run];
    }
}
