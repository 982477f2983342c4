//! Stable sorts along an axis.

use warpline_lang::atomic::UnsignedWord;
use warpline_lang::{Element, Integer, Scalar};
use warpline_runtime::Result;

use super::key::Order;
use super::memory::{Job, Memory};
use super::onesweep::NARROW_LIMIT;
use super::{Wanted, run, sort_rows};
use crate::array::{Array, expect_one_device};

impl<T: Scalar> Array<T> {
    /// The elements in ascending order along an axis.
    ///
    /// The sort is stable, and has NumPy's order: NaN of either sign comes last, -0 ties with +0, and
    /// complex numbers go by their real parts first. Every element keeps its bits.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[3, 1, 2, 0, 5, 4], [2, 3], &Device::auto()?)?;
    /// assert_eq!(x.sort(-1).to_vec()?, [1, 2, 3, 0, 4, 5]);
    /// assert_eq!(x.sort(0).to_vec()?, [0, 1, 2, 3, 5, 4]);
    /// assert_eq!(x.argsort(-1).to_vec()?, [1, 2, 0, 0, 2, 1]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there is no such axis.
    #[must_use]
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Self {
        self.sorted("sort", axis, Order::of::<T>(false))
    }

    /// [`sort`](Self::sort) from the largest down. Ties still keep their order, and NaN still comes last.
    #[must_use]
    #[track_caller]
    pub fn sort_descending(&self, axis: isize) -> Self {
        self.sorted("sort_descending", axis, Order::of::<T>(true))
    }

    /// For each element of [`sort`](Self::sort), the index on the axis that it came from.
    #[must_use]
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Array<usize> {
        self.sorting_indices("argsort", axis, Order::of::<T>(false))
    }

    /// For each element of [`sort_descending`](Self::sort_descending), the index that it came from.
    #[must_use]
    #[track_caller]
    pub fn argsort_descending(&self, axis: isize) -> Array<usize> {
        self.sorting_indices("argsort_descending", axis, Order::of::<T>(true))
    }

    #[track_caller]
    fn sorted(&self, name: &'static str, axis: isize, order: Order) -> Self {
        if T::__HAS_PARTIALS || self.is_traced() {
            return self.take_along_axis(&self.sorting_indices(name, axis, order), axis);
        }
        let (rows, row_len) = self.as_rows(name, axis);
        let sorted = rows.computed(name, rows.shape(), move |rows, sorted| {
            with_bits!(T as K => {
                let wanted = Wanted::Sorted(Memory::writing(sorted)?);
                sort_rows::<K>(Memory::reading(rows)?, row_len, order, wanted)
            })
        });
        sorted.move_axis(-1, axis)
    }

    #[track_caller]
    fn sorting_indices(&self, name: &'static str, axis: isize, order: Order) -> Array<usize> {
        if const { T::__HAS_PARTIALS } {
            return self.cast::<T::__Value>().sorting_indices(name, axis, order);
        }
        let (rows, row_len) = self.as_rows(name, axis);
        let positions = rows.computed(name, rows.shape(), move |rows, positions| {
            with_bits!(T as K => {
                let wanted = Wanted::Positions(Memory::writing(positions)?);
                sort_rows::<K>(Memory::reading(rows)?, row_len, order, wanted)
            })
        });
        positions.move_axis(-1, axis)
    }
}

impl<T: Element> Array<T> {
    /// The elements along an axis, in the order into which [`sort`](Self::sort) would put `keys`.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let points = Array::from_slice(&[[0.0f32, 0.5], [1.0, 1.5], [2.0, 2.5]], [3], &device)?;
    /// let cells = Array::from_slice(&[7u32, 2, 7], [3], &device)?;
    /// assert_eq!(points.sort_by_key(&cells, 0).to_vec()?, [[1.0, 1.5], [0.0, 0.5], [2.0, 2.5]]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there is no such axis, or the keys have another shape or device.
    #[must_use]
    #[track_caller]
    pub fn sort_by_key<K: Scalar>(&self, keys: &Array<K>, axis: isize) -> Self {
        self.sorted_by("sort_by_key", keys, axis, Order::of::<K>(false))
    }

    /// [`sort_by_key`](Self::sort_by_key) in the order of [`sort_descending`](Self::sort_descending).
    #[must_use]
    #[track_caller]
    pub fn sort_by_key_descending<K: Scalar>(&self, keys: &Array<K>, axis: isize) -> Self {
        self.sorted_by("sort_by_key_descending", keys, axis, Order::of::<K>(true))
    }

    #[track_caller]
    fn sorted_by<U: Scalar>(&self, name: &'static str, keys: &Array<U>, axis: isize, order: Order) -> Self {
        assert!(
            self.shape() == keys.shape(),
            "`{name}` has values of the shape {:?} and keys of the shape {:?}, which must be equal\n  \
             help: to reorder whole rows or columns, `take_axis` at the keys' `argsort`",
            self.shape(),
            keys.shape()
        );
        expect_one_device(name, self.device(), keys.device());
        let (values, row_len) = self.as_rows(name, axis);
        // Words travel with their keys. Gathering anything else afterwards reads memory at random.
        let is_word = size_of::<T>() == 8 || (size_of::<T>() == 4 && row_len < NARROW_LIMIT);
        if U::__HAS_PARTIALS || self.is_traced() || !is_word {
            return self.take_along_axis(&keys.sorting_indices(name, axis, order), axis);
        }
        let keys = keys.stop_gradient().move_axis(axis, -1);
        let moved = values.computed_with(name, &keys, values.shape(), move |values, keys, moved| {
            with_bits!(U as K => if const { size_of::<T>() == 4 } {
                carry::<K, u32, T>(Memory::reading(keys)?, row_len, order, values, moved)
            } else {
                carry::<K, u64, T>(Memory::reading(keys)?, row_len, order, values, moved)
            })
        });
        moved.move_axis(-1, axis)
    }
}

/// Moves values, as words `W` of their size, into the order of their keys.
fn carry<K: Integer, W: UnsignedWord, T: Element>(
    keys: Memory<K>,
    row_len: usize,
    order: Order,
    values: &Array<T>,
    moved: &mut Array<T>,
) -> Result<()> {
    let (values, moved) = (Memory::<W>::reading(values)?, Memory::writing(moved)?);
    run(Job { values, moved, ..Job::new(keys, row_len)? }, order)
}
