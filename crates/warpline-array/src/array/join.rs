//! Arrays that are made of whole others: joined, cut up, padded, repeated or shifted.

use std::borrow::Borrow;
use std::sync::Arc;

use warpline_lang::definition::Callee;
use warpline_lang::{Element, Integer, Scalar};
use warpline_macros::device;
use warpline_runtime::{Device, Result};

use super::axes::resolve_new_axis;
use super::elementwise::{apply, expect_one_device, input, library};
use super::shape::{checked_shape, expect_shape, or_panic, shape_error};
use super::{Array, resolve_axis};
use crate::derivative::with_adjoint;
use crate::graph::{Edge, Operation};
use crate::layout::Layout;

/// The most arrays whose concatenation fuses into its consumers, which then choose between them at each element.
const MOST_FUSED: usize = 4;

/// The same, where each has so few adjacent bytes in the result that writing it there would waste memory traffic.
const MOST_INTERLEAVED: usize = 16;

/// What [`Array::pad`] puts beyond an array's ends. The examples pad `a b c` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding<T> {
    /// `v v a b c v v`
    Constant(T),
    /// `a a a b c c c`
    Edge,
    /// `b c a b c a b`
    Wrap,
    /// `c b a b c b a`
    Reflect,
    /// `b a a b c c b`
    Symmetric,
}

#[device]
#[allow(dead_code)]
fn is_within(index: usize, start: usize, len: usize) -> bool {
    index.wrapping_sub(start) < len
}

#[device]
#[allow(dead_code)]
fn is_upper(row: usize, column: usize, diagonal: isize) -> bool {
    column as isize - row as isize >= diagonal
}

impl Array<bool> {
    /// Whether the index along one axis of a shape is among `len` from `start`, with length 1 on the others.
    pub(super) fn is_within(shape: &[usize], axis: usize, start: usize, len: usize, device: &Device) -> Self {
        let indices = Array::indices(shape, axis, device);
        apply(
            "",
            library(Callee::of(is_within::twin)),
            &mut [
                input::<usize>(&mut { indices }),
                input::<usize>(&mut { start }),
                input::<usize>(&mut { len }),
            ],
        )
    }
}

/// The shape that these make when they are joined along an axis.
#[track_caller]
fn joined_shape(name: &str, shapes: &[&[usize]], axis: isize) -> Result<(Vec<usize>, usize)> {
    let Some(&first) = shapes.first() else {
        return Err(shape_error(
            format!("`{name}` was given no arrays"),
            "it needs at least one, for the shape and the device",
        ));
    };
    let (mut shape, axis) = (first.to_vec(), resolve_axis(name, axis, first));
    for (number, &other) in shapes.iter().enumerate().skip(1) {
        if other.len() != first.len() || (0..first.len()).any(|at| at != axis && other[at] != first[at]) {
            let headline = format!(
                "`{name}` along axis {axis} has the shape {first:?} in array 0, and {other:?} in array {number}"
            );
            return Err(shape_error(headline, "the lengths of all the other axes must be the same"));
        }
        shape[axis] = shape[axis].saturating_add(other[axis]);
    }
    checked_shape(&shape).map(|_| (shape, axis))
}

/// Each index of an axis, as often as its count says. `f64` holds any valid count exactly, and lets no other wrap.
#[track_caller]
fn repeated_indices(counts: &Array<f64>, shape: &[usize], axis: usize) -> Result<Array<usize>> {
    assert!(
        counts.ndim() <= 1 && [1, shape[axis]].contains(&counts.len()),
        "`repeat_by` has counts of shape {:?} for axis {axis} of the shape {shape:?}\n  \
         help: give a count for each index of the axis, or one for all",
        counts.shape()
    );
    let (counts, mut shape) = (counts.broadcast_to([shape[axis]]), shape.to_vec());
    let (least, total) =
        if counts.is_empty() { (counts.sum(), counts.sum()) } else { (counts.min(), counts.sum()) };
    let figures = Array::stack([least, total], 0).to_vec()?;
    if figures[0] < 0.0 {
        let help = "`maximum(0)` turns the negative counts into none";
        return Err(shape_error(format!("`repeat_by` cannot repeat an index {} times", figures[0]), help));
    }
    shape[axis] = figures[1] as usize;
    checked_shape(&shape)?;
    let ends = counts.cast::<usize>().cumsum(0);
    Ok(ends.searchsorted_right(&Array::positions([shape[axis]], counts.device())))
}

impl<T: Element> Array<T> {
    /// Arrays joined along an axis that they have.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::arange(0, 4, 1, &Device::auto()?).reshape([2, 2]);
    /// assert_eq!(Array::concatenate([&x, &(&x + 10)], 1).to_vec()?, [0, 1, 10, 11, 2, 3, 12, 13]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there are no arrays, or their other axes differ.
    #[doc(alias("cat", "hstack", "vstack"))]
    #[must_use]
    #[track_caller]
    pub fn concatenate(arrays: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Self {
        or_panic(Self::try_concatenate(arrays, axis))
    }

    /// [`concatenate`](Self::concatenate), for shapes that come from data.
    ///
    /// # Errors
    ///
    /// If there are no arrays, or their other axes differ.
    #[track_caller]
    pub fn try_concatenate(arrays: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Result<Self> {
        Self::join("concatenate", arrays.into_iter().map(|array| array.borrow().clone()).collect(), axis)
    }

    /// Arrays of one shape joined along a new axis, which has this number in the result.
    ///
    /// # Panics
    ///
    /// If there are no arrays, or their shapes differ.
    #[must_use]
    #[track_caller]
    pub fn stack(arrays: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Self {
        or_panic(Self::try_stack(arrays, axis))
    }

    /// [`stack`](Self::stack), for shapes that come from data.
    ///
    /// # Errors
    ///
    /// If there are no arrays, or their shapes differ.
    #[track_caller]
    pub fn try_stack(arrays: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Result<Self> {
        let mut arrays: Vec<Self> = arrays.into_iter().map(|array| array.borrow().clone()).collect();
        if let Some(number) = arrays.iter().position(|array| array.shape() != arrays[0].shape()) {
            let headline = format!(
                "`stack` has the shape {:?} in array 0, and {:?} in array {number}",
                arrays[0].shape(),
                arrays[number].shape()
            );
            return Err(shape_error(
                headline,
                "all must have the same shape; `concatenate` joins along an axis that they have",
            ));
        }
        for array in &mut arrays {
            *array = array.insert_axis(resolve_new_axis("stack", axis, array.shape()) as isize);
        }
        Self::join("stack", arrays, axis)
    }

    #[track_caller]
    fn join(name: &'static str, mut parts: Vec<Self>, axis: isize) -> Result<Self> {
        let (shape, axis) = joined_shape(name, &parts.iter().map(Self::shape).collect::<Vec<_>>(), axis)?;
        let device = parts[0].handle.device();
        for part in &parts {
            expect_one_device(name, device, part.device());
        }
        parts.retain(|part| !part.is_empty());
        let adjacent_bytes =
            (shape[axis..].iter().product::<usize>() / parts.len().max(1)).saturating_mul(size_of::<T>());
        let is_fused = parts.len() <= if adjacent_bytes < 64 { MOST_INTERLEAVED } else { MOST_FUSED };
        let (mut joined, mut start) = (None::<Self>, 0);
        for part in &parts {
            let len = part.shape()[axis];
            joined = Some(if is_fused {
                let spread = if len == shape[axis] {
                    part.clone()
                } else {
                    part.extended(name, axis, -(start as isize), shape[axis], Edge::Clamp)
                };
                joined.map_or(spread.clone(), |before| {
                    Array::indices(&shape, axis, device).less(start).if_else(before, spread)
                })
            } else {
                let layout = Arc::new(Layout::contiguous(&shape).narrowed(axis, start, len, 1));
                // SAFETY: the parts cover the shape, and nothing else refers to the arrays in between.
                let before = joined.unwrap_or_else(|| unsafe { Self::unwritten(&shape, device) });
                before.derive(
                    name,
                    &shape,
                    Operation::Update { layout, is_mutation: true },
                    &[part.checked_handle()],
                )
            });
            start += len;
        }
        // SAFETY: with no parts, there are no elements.
        let joined = joined.unwrap_or_else(|| unsafe { Self::unwritten(&shape, device) });
        if !joined.is_traced() {
            return Ok(joined);
        }
        let lengths: Vec<_> = parts.iter().map(|part| part.shape()[axis]).collect();
        Ok(with_adjoint(name, &parts, &joined, move |cotangent| {
            let mut end = 0;
            let part = |&len: &usize| {
                end += len;
                cotangent.narrow(axis, end - len, len)
            };
            Ok(lengths.iter().map(part).collect())
        }))
    }

    /// The array cut along an axis into so many views, as NumPy's `array_split`: the first are one longer if
    /// they cannot all be equal.
    ///
    /// # Panics
    ///
    /// If `parts` is zero.
    #[doc(alias("array_split", "chunk"))]
    #[must_use]
    #[track_caller]
    pub fn split(&self, parts: usize, axis: isize) -> Vec<Self> {
        assert!(parts > 0, "`split` cannot make no parts");
        let len = self.shape()[resolve_axis("split", axis, self.shape())];
        self.split_at(
            (1..parts).map(|part| part * (len / parts) + part.min(len % parts)).collect::<Vec<_>>(),
            axis,
        )
    }

    /// The array cut along an axis before each of these indices, into views.
    #[must_use]
    #[track_caller]
    pub fn split_at(&self, indices: impl AsRef<[usize]>, axis: isize) -> Vec<Self> {
        resolve_axis("split_at", axis, self.shape());
        [&[0], indices.as_ref(), &[usize::MAX]]
            .concat()
            .windows(2)
            .map(|ends| self.slice_axis(ends[0]..ends[1], axis))
            .collect()
    }

    /// The array with so many elements added before and after each axis. One pair serves for all the axes.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::arange(1, 4, 1, &Device::auto()?);
    /// assert_eq!(x.pad([[1, 2]], Padding::Constant(0)).to_vec()?, [0, 1, 2, 3, 0, 0]);
    /// assert_eq!(x.pad([[2, 0]], Padding::Reflect).to_vec()?, [3, 2, 1, 2, 3]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there is another number of pairs, or an empty axis is padded with anything but a constant.
    #[must_use]
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[[usize; 2]]>, padding: Padding<T>) -> Self {
        let (widths, own) = (widths.as_ref(), self.shape());
        assert!(
            widths.len() == 1 || widths.len() == own.len(),
            "`pad` has {} pairs of widths for the shape {own:?}",
            widths.len()
        );
        let padded = own
            .iter()
            .zip(widths.iter().cycle())
            .map(|(&len, &[before, after])| len.saturating_add(before).saturating_add(after));
        let shape = &*expect_shape(&padded.collect::<Vec<_>>());
        let edge = match padding {
            Padding::Constant(value) if self.is_empty() => return Self::full(shape, value, self.device()),
            Padding::Constant(_) | Padding::Edge => Edge::Clamp,
            Padding::Wrap => Edge::Wrap,
            Padding::Reflect => Edge::Reflect,
            Padding::Symmetric => Edge::Mirror,
        };
        let mut padded = self.clone();
        for (axis, &[before, _]) in
            (0..own.len()).zip(widths.iter().cycle()).filter(|&(axis, _)| shape[axis] > own[axis])
        {
            padded = padded.extended("pad", axis, -(before as isize), shape[axis], edge);
            if let Padding::Constant(value) = padding {
                padded = Array::is_within(padded.shape(), axis, before, own[axis], self.device())
                    .if_else(padded, value);
            }
        }
        if matches!(padding, Padding::Constant(_)) && self.is_traced() {
            let sides = own.iter().zip(widths.iter().cycle()).enumerate();
            let inside = sides.fold(padded.layout(), |layout, (axis, (&len, &[before, _]))| {
                layout.narrowed(axis, before, len, 1)
            });
            return with_adjoint("pad", self, &padded, move |cotangent| {
                Ok(cotangent.view("slice", inside.clone()))
            });
        }
        padded
    }

    /// The array with each index of an axis taken so many times in a row.
    #[doc(alias = "repeat_interleave")]
    #[must_use]
    #[track_caller]
    pub fn repeat(&self, times: usize, axis: isize) -> Self {
        self.repeated(resolve_axis("repeat", axis, self.shape()), 1, times)
    }

    /// [`repeat`](Self::repeat) with a count for each index of the axis, or one for all. It waits for their sum.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let counts = Array::from_slice(&[2, 0, 1], [3], &device)?;
    /// assert_eq!(Array::arange(7, 10, 1, &device).repeat_by(&counts, 0)?.to_vec()?, [7, 7, 9]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a count is negative or the result too large, and as for [`to_vec`](Self::to_vec).
    ///
    /// # Panics
    ///
    /// If the counts have another shape.
    #[doc(alias("repeat", "repeat_interleave"))]
    #[track_caller]
    pub fn repeat_by<I: Integer>(&self, counts: &Array<I>, axis: isize) -> Result<Self> {
        expect_one_device("repeat_by", self.device(), counts.device());
        let axis = resolve_axis("repeat_by", axis, self.shape());
        let sources = repeated_indices(&counts.cast(), self.shape(), axis)?;
        Ok(self.take_axis(&sources, axis as isize))
    }

    /// The whole array repeated so many times along each axis. As in broadcasting, the counts are matched to the
    /// axes from the last.
    #[must_use]
    #[track_caller]
    pub fn tile(&self, times: impl AsRef<[usize]>) -> Self {
        let times = times.as_ref();
        let mut tiled =
            self.reshape([&vec![1; times.len().saturating_sub(self.ndim())], self.shape()].concat());
        for (axis, &times) in (0..tiled.ndim()).rev().zip(times.iter().rev()) {
            tiled = tiled.repeated(axis, 0, times);
        }
        tiled
    }

    /// An axis merged with a broadcast one, which comes before it if `side` is 0 and after it if 1.
    #[track_caller]
    fn repeated(&self, axis: usize, side: usize, times: usize) -> Self {
        let (mut shape, mut layout) = (self.shape().to_vec(), self.layout());
        shape[axis] = shape[axis].saturating_mul(times);
        layout.shape.insert(axis + side, times);
        layout.strides.insert(axis + side, 0);
        let shape = &*expect_shape(&shape);
        self.view("repeat", layout).reshape(shape)
    }

    /// The array with index `i` of an axis moved to `i + shift`. What passes one end comes in at the other.
    #[doc(alias = "circshift")]
    #[must_use]
    #[track_caller]
    pub fn roll(&self, shift: isize, axis: isize) -> Self {
        let axis = resolve_axis("roll", axis, self.shape());
        match self.shape()[axis] {
            0 => self.clone(),
            len => {
                self.extended("roll", axis, len as isize - shift.rem_euclid(len as isize), len, Edge::Wrap)
            }
        }
    }
}

impl<T: Scalar> Array<T> {
    /// The elements in row-major order, cut short or repeated to fill a shape, as NumPy's `resize` function. An
    /// empty array gives zeros.
    #[must_use]
    #[track_caller]
    pub fn resize(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = &*expect_shape(shape.as_ref());
        match shape.iter().product() {
            _ if self.is_empty() => Self::zeros(shape, self.device()),
            len if len <= self.len() => self.flatten().narrow(0, 0, len).reshape(shape),
            len => self.flatten().extended("resize", 0, 0, len, Edge::Wrap).reshape(shape),
        }
    }

    /// The last two axes with zeros below a diagonal. The main one is 0, and those above it are positive.
    ///
    /// # Panics
    ///
    /// If there are fewer than two axes.
    #[must_use]
    #[track_caller]
    pub fn triu(&self, diagonal: isize) -> Self {
        self.is_upper("triu", diagonal).if_else(self, T::ZERO)
    }

    /// The last two axes with zeros above a diagonal, as for [`triu`](Self::triu).
    #[must_use]
    #[track_caller]
    pub fn tril(&self, diagonal: isize) -> Self {
        self.is_upper("tril", diagonal.saturating_add(1)).if_else(T::ZERO, self)
    }

    #[track_caller]
    fn is_upper(&self, name: &'static str, diagonal: isize) -> Array<bool> {
        let Some(matrix) = self.shape().last_chunk::<2>() else {
            panic!("`{name}` needs two axes or more, and the array has the shape {:?}", self.shape());
        };
        let [mut rows, mut columns] = [0, 1].map(|axis| Array::indices(matrix, axis, self.device()));
        apply(
            name,
            library(Callee::of(is_upper::twin)),
            &mut [input::<usize>(&mut rows), input::<usize>(&mut columns), input::<isize>(&mut { diagonal })],
        )
    }
}
