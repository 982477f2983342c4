//! Finding the elements that meet a condition.

use std::mem::MaybeUninit;

use warpline_lang::{Element, Scalar};
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use super::Array;
use super::elementwise::expect_one_device;
use crate::graph::{ElementType, Operation};
use crate::schedule::Handle;
use crate::strategy::HELD_BYTES;

/// The start of a selection's memory, as an array of the selected elements.
fn selected(selection: &Handle, element: ElementType) -> Result<Handle> {
    let (buffer, mut count) = (selection.stored()?.buffer, [MaybeUninit::new(0); size_of::<usize>()]);
    buffer.download(Operation::count_offset(selection.shape()[0] * element.size), &mut count)?;
    // SAFETY: all the bytes have been initialised.
    let count = usize::from_ne_bytes(count.map(|byte| unsafe { byte.assume_init() }));
    Ok(selection.scheduler().adopt(element, &[count], buffer))
}

impl<T: Element> Array<T> {
    /// The lengths of the axes that a mask does not cover.
    #[track_caller]
    pub(super) fn beyond_mask(&self, name: &str, mask: &Array<bool>) -> &[usize] {
        expect_one_device(name, self.device(), mask.device());
        let Some(rest) = self.shape().strip_prefix(mask.shape()) else {
            panic!(
                "`{name}` has a mask of shape {:?} for the shape {:?}\n  help: a mask has the lengths of the array's first axes",
                mask.shape(),
                self.shape()
            );
        };
        rest
    }

    /// The elements where a mask is true, in row-major order, as NumPy's `x[mask]`. A mask of only the first
    /// axes selects what lies along the others. It waits for their number.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[3, -1, 4, -1], [2, 2], &Device::auto()?)?;
    /// assert_eq!(x.select(&x.greater(0))?.to_vec()?, [3, 4]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    ///
    /// # Panics
    ///
    /// Unless the array's shape starts with the mask's.
    #[doc(alias("compress", "extract", "masked_select", "filter"))]
    #[track_caller]
    pub fn select(&self, mask: &Array<bool>) -> Result<Self> {
        let _line = at_caller();
        let rest = self.beyond_mask("select", mask);
        if rest.is_empty() && !self.is_traced() && (1..=HELD_BYTES).contains(&size_of::<T>()) {
            return self.compact(mask);
        }
        Ok(self.reshape([&[mask.len()], rest].concat()).take_axis(&mask.flat_nonzero()?, 0))
    }

    fn compact(&self, mask: &Array<bool>) -> Result<Self> {
        if self.is_empty() {
            return self.flatten().eval();
        }
        // This stores the mask, which takes less time than lanes take to count for each other.
        if self.handle.is_at_hand() {
            return self.select_on_host(mask);
        }
        let selection: Self = self.derive("select", &[self.len()], Operation::Select, &[&mask.handle]);
        let selected = Self::new(selected(&selection.handle, ElementType::of::<T>())?);
        // A few elements are not to keep the memory for all of them.
        if selected.len() < self.len() / 16 { selected.copy().eval() } else { Ok(selected) }
    }
}

impl<T: Scalar> Array<T> {
    /// The row-major positions of the elements that are true, or not zero. It waits for their number.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    #[doc(alias("flatnonzero", "findall"))]
    #[track_caller]
    pub fn flat_nonzero(&self) -> Result<Array<usize>> {
        let _line = at_caller();
        if self.handle.is_within_reach() {
            return self.cast::<bool>().positions_on_host();
        }
        Array::positions(self.shape(), self.device()).compact(&self.cast())
    }

    /// The indices of the elements that are true, or not zero: an array for each axis. It waits for their number.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Array<usize>>> {
        let _line = at_caller();
        let positions = self.flat_nonzero()?;
        let along = |(&len, &stride): (&usize, &isize)| {
            if self.ndim() == 1 { positions.clone() } else { &positions / stride as usize % len }
        };
        Ok(self.shape().iter().zip(&self.layout().strides).map(along).collect())
    }

    /// The row-major position of the first element that is true, or not zero. It waits for the answer.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    #[doc(alias("findfirst", "position"))]
    #[track_caller]
    pub fn find_first(&self) -> Result<Option<usize>> {
        let _line = at_caller();
        if self.is_empty() {
            return Ok(None);
        }
        let first =
            self.cast::<bool>().if_else(Array::positions(self.shape(), self.device()), usize::MAX).min();
        Ok(Some(first.item()?).filter(|&position| position != usize::MAX))
    }
}
