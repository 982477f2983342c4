//! Assignment to an array, and to parts of one.

use std::fmt;
use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::Result;

use super::elementwise::{expect_one_device, to_array};
use super::shape::{or_panic, shape_error};
use super::{Array, Operand, Selector, slice, view};
use crate::graph::{Edge, Operation};
use crate::layout::{self, Layout};
use crate::schedule::Tenure;

/// A part of an array that can be written: by [`assign`](Self::assign), by `+=` and its kin, or by a kernel.
///
/// ```
/// use warpline::prelude::*;
///
/// let mut x = Array::<i32>::zeros([2, 3], &Device::auto()?);
/// let mut column = x.slice_mut(s![.., 1]);
/// column += 5;
/// x.diagonal_mut(0).assign(1);
/// assert_eq!(x.to_vec()?, [1, 5, 0, 0, 1, 0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// Rust allows no call on the left of `+=`, which is why the column has a name here.
pub struct ArrayMut<'a, T> {
    pub(crate) array: &'a mut Array<T>,
    /// No two of its positions are the same.
    pub(crate) layout: Layout,
}

impl<T: Element> ArrayMut<'_, T> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements as they are now.
    #[must_use]
    pub fn to_array(&self) -> Array<T> {
        self.array.view("slice", self.layout.clone())
    }

    /// A part of this part.
    #[track_caller]
    pub fn slice_mut(&mut self, selectors: impl AsRef<[Selector]>) -> ArrayMut<'_, T> {
        ArrayMut {
            layout: or_panic(slice::select(self.layout.clone(), selectors.as_ref())),
            array: self.array,
        }
    }

    /// Replaces the elements. See [`Array::assign_slice`].
    #[doc(alias = "fill")]
    #[track_caller]
    pub fn assign(&mut self, values: impl Operand<T>) {
        let values = to_array(values, self.array.device());
        let values = self.array.fitted("assign", values, self.shape());
        match self.box_start() {
            Some(start) if self.array.handle.tenure() == Tenure::Entangled => self.merge(&values, &start),
            _ => self.write("assign", values),
        }
    }

    /// Where the part starts on each axis, if it is a box that fills at least half of the array.
    fn box_start(&self) -> Option<Vec<usize>> {
        let (whole, len) = (self.array.layout(), self.layout.shape.iter().product::<usize>());
        let start = |(&len, &stride): (&usize, &isize)| self.layout.offset / stride as usize % len;
        (self.layout.strides == whole.strides && len > 0 && len >= self.array.len() / 2)
            .then(|| whole.shape.iter().zip(&whole.strides).map(start).collect())
    }

    /// Assigns to a box by choosing between the old and the new at each element. Where the old must be kept
    /// until the new are computed, as in a stencil's step, that takes one pass where writing takes two.
    fn merge(&mut self, values: &Array<T>, start: &[usize]) {
        let (shape, mut values, mut is_inside) = (self.array.shape(), values.clone(), None::<Array<bool>>);
        for axis in (0..shape.len()).filter(|&axis| self.layout.shape[axis] < shape[axis]) {
            values = values.extended("assign", axis, -(start[axis] as isize), shape[axis], Edge::Clamp);
            let within =
                Array::is_within(shape, axis, start[axis], self.layout.shape[axis], self.array.device());
            is_inside = Some(is_inside.map_or(within.clone(), |others| others & &within));
        }
        *self.array =
            is_inside.map_or_else(|| values.copy(), |is_inside| is_inside.if_else(&values, &*self.array));
    }

    /// Writes values into the array's memory, now.
    #[track_caller]
    pub(super) fn write(&mut self, name: &'static str, values: Array<T>) {
        let array = &mut *self.array;
        let values = array.fitted(name, values, &self.layout.shape);
        if values.is_empty() {
            return;
        }
        if let Some(_binding) = array.handle.binding() {
            return array.handle.store(name, &self.layout, values.handle);
        }
        if array.handle.has_missed_a_write() {
            return;
        }
        // A copy that becomes necessary must be of the same kind of memory, and no part of a `Device::capture`.
        if array.handle.tenure() == Tenure::Fixed && !array.handle.is_unshared() {
            or_panic(array.handle.expect_no_move_from_a_graph());
            drop(array.make_exclusive());
        }
        let update = Operation::Update { layout: Arc::new(self.layout.clone()), is_mutation: true };
        let updated = array.derive(name, array.shape(), update, &[values.checked_handle()]);
        drop(values);
        let old = std::mem::replace(array, updated);
        old.handle.run_readers(Some(&array.handle));
        drop(old);
        // A failure stays with the array, for whatever reads it.
        drop(array.eval());
    }
}

impl<T> fmt::Debug for ArrayMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a part of shape {:?} of an {:?}", self.layout.shape, self.array)
    }
}

impl<T: Element> Array<T> {
    /// Values that are to be written to a part of this array, broadcast to its shape.
    #[track_caller]
    pub(crate) fn fitted<U: Element>(&self, name: &str, values: Array<U>, shape: &[usize]) -> Array<U> {
        expect_one_device(name, self.device(), values.device());
        if values.shape() == shape {
            return values;
        }
        // As in NumPy, extra axes in front do no harm if they have length 1.
        let extra = values
            .shape()
            .iter()
            .take(values.ndim().saturating_sub(shape.len()))
            .take_while(|&&len| len == 1)
            .count();
        let own = &values.shape()[extra..];
        assert!(
            layout::broadcast(own, shape).as_deref() == Some(shape),
            "`{name}` cannot broadcast the shape {:?} to {shape:?}",
            values.shape()
        );
        values.view("", Layout::contiguous(own).broadcast_to(shape))
    }

    /// Gives the array new elements, of the same shape.
    #[inline]
    #[track_caller]
    pub(super) fn replace(&mut self, values: Self) {
        match self.handle.tenure() {
            Tenure::Fixed => ArrayMut { layout: self.layout(), array: self }.write("assign", values),
            _ => *self = values,
        }
    }

    /// Replaces all the elements, by a value or by an array that is broadcast to this one's shape.
    ///
    /// Unlike `=`, it keeps the array's memory where that matters: if it is [unified](Self::to_unified), a
    /// [`Graph`](warpline_runtime::Graph) uses it, or another library shares it. So do `+=` and its kin.
    ///
    /// # Panics
    ///
    /// If the values do not broadcast, or the array is another library's tensor that is read-only or broadcast, or a
    /// graph's input that is a view of its memory.
    #[doc(alias("fill", "copyto"))]
    #[track_caller]
    pub fn assign(&mut self, values: impl Operand<T>) {
        let values = self.fitted("assign", to_array(values, self.device()), self.shape());
        // As a clone of another array, it would be no input for a graph, and could change with that one's launches.
        let is_apart = values.handle.is_its_own() || self.handle.tenure() == Tenure::Fixed;
        self.replace(if is_apart { values } else { values.copy() });
    }

    /// Replaces the elements of a [`slice`](Self::slice). The values may come from the array itself, and are then
    /// as if copied first.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let mut x = Array::arange(0, 5, 1, &Device::auto()?);
    /// x.assign_slice(s![1..], x.slice(s![..-1]) * 10);
    /// assert_eq!(x.to_vec()?, [0, 0, 10, 20, 30]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// If computing the values panics, the whole array has that error. To keep it, read them or clone it first.
    ///
    /// # Panics
    ///
    /// As `slice` does, or if the values do not broadcast to the slice's shape.
    #[track_caller]
    pub fn assign_slice(&mut self, selectors: impl AsRef<[Selector]>, values: impl Operand<T>) {
        self.slice_mut(selectors).assign(values);
    }

    /// Replaces the elements where a mask is true by those of `values` in the same places. Both are broadcast
    /// to the array's shape.
    ///
    /// # Panics
    ///
    /// If they cannot be, or if the mask has some axes but fewer than the array. Those could be the first, as for
    /// [`select`](Self::select), or the last.
    #[doc(alias("putmask", "masked_fill"))]
    #[track_caller]
    pub fn assign_where(&mut self, mask: impl Operand<bool>, values: impl Operand<T>) {
        let mask = to_array(mask, self.device());
        assert!(
            !(1..self.ndim()).contains(&mask.ndim()),
            "`assign_where` has a mask of shape {:?} for an array of shape {:?}\n  \
             help: say which axes it lies along, with `insert_axis`",
            mask.shape(),
            self.shape()
        );
        let mask = self.fitted("assign_where", mask, self.shape());
        let values = self.fitted("assign_where", to_array(values, self.device()), self.shape());
        let merged = mask.if_else(values, &*self);
        drop(mask);
        self.replace(merged);
    }

    /// Replaces the elements that [`select`](Self::select) gives, as NumPy's `x[mask] = values`. It waits for
    /// their number.
    ///
    /// # Errors
    ///
    /// If the values do not broadcast to the selection's shape, which leaves the array as it was; and as for
    /// [`to_vec`](Self::to_vec).
    #[track_caller]
    pub fn assign_selected(&mut self, mask: &Array<bool>, values: &Self) -> Result<()> {
        let rest = self.beyond_mask("assign_selected", mask).to_vec();
        let shape = [&[mask.count().item()?], &rest[..]].concat();
        if layout::broadcast(values.shape(), &shape).as_deref() != Some(&shape[..]) {
            let headline = format!(
                "`assign_selected` has values of shape {:?} for a selection of shape {shape:?}",
                values.shape()
            );
            return Err(shape_error(
                headline,
                "give a value for each true element of the mask, or use `assign_where`",
            ));
        }
        if shape[0] > 0 {
            let ranks = mask.flatten().cast::<usize>().cumsum(0).maximum(1) - 1;
            let spread = values.broadcast_to(&shape).take_axis(&ranks, 0).reshape(self.shape());
            self.assign_where(mask.reshape([mask.shape(), &vec![1; rest.len()]].concat()), spread);
        }
        Ok(())
    }

    /// A [`slice`](Self::slice) that can be written.
    #[track_caller]
    pub fn slice_mut(&mut self, selectors: impl AsRef<[Selector]>) -> ArrayMut<'_, T> {
        ArrayMut { layout: or_panic(slice::select(self.layout(), selectors.as_ref())), array: self }
    }

    /// A [`diagonal`](Self::diagonal) that can be written.
    #[doc(alias = "fill_diagonal")]
    #[track_caller]
    pub fn diagonal_mut(&mut self, offset: isize) -> ArrayMut<'_, T> {
        ArrayMut { layout: view::diagonal(self.shape(), offset), array: self }
    }
}
