//! Binary searches of a sorted array.

use warpline_lang::Number;
use warpline_macros::{device, device_fn};

use crate::array::{Array, expect_one_device};

/// Whether `sort` puts `left` strictly before `right`.
#[device]
#[allow(clippy::eq_op)]
fn precedes<T: Number>(left: T, right: T) -> bool {
    left < right || (right != right && left == left)
}

impl<T: Number> Array<T> {
    /// For each of `values`, the first index of this array at which it could be inserted without breaking
    /// the order of [`sort`](Self::sort). That is NumPy's `side="left"`.
    ///
    /// The search fuses with the operations around `values`; this array is evaluated now. If it is not
    /// sorted, each result is some index up to its length.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let sorted = Array::from_slice(&[10, 20, 20, 30], [4], &device)?;
    /// let values = Array::from_slice(&[20, 5, 99], [3], &device)?;
    /// assert_eq!(sorted.searchsorted(&values).to_vec()?, [1, 0, 4]);
    /// assert_eq!(sorted.searchsorted_right(&values).to_vec()?, [3, 0, 4]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// Unless this array has one axis, and `values` is on its device.
    #[must_use]
    #[track_caller]
    pub fn searchsorted(&self, values: &Self) -> Array<usize> {
        let sorted = self.searchable("searchsorted", values);
        values.map(device_fn!(|value: T| sorted.partition_point(|&other| precedes(other, value))))
    }

    /// [`searchsorted`](Self::searchsorted) for the last such index, which is after any equal elements.
    #[must_use]
    #[track_caller]
    pub fn searchsorted_right(&self, values: &Self) -> Array<usize> {
        let sorted = self.searchable("searchsorted_right", values);
        values.map(device_fn!(|value: T| sorted.partition_point(|&other| !precedes(value, other))))
    }

    #[track_caller]
    fn searchable(&self, name: &str, values: &Self) -> Self {
        assert!(
            self.ndim() == 1,
            "`{name}` searches an array of one axis, and this has the shape {:?}\n  \
             help: call it on the sorted array, as in `sorted.{name}(&values)`",
            self.shape()
        );
        expect_one_device(name, self.device(), values.device());
        self.clone()
    }
}
