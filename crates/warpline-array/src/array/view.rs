//! Views: the same elements in another arrangement, with nothing copied.

use warpline_lang::Element;
use warpline_runtime::Result;

use super::axes::{Over, resolve_axes, resolve_new_axis, resolve_unkept};
use super::shape::{checked_shape, expect_shape, or_panic, shape_error, show};
use super::{Array, Axes, resolve_axis};
use crate::layout::{self, INFER, Layout};

/// The diagonal of the first two axes, as the last axis.
#[track_caller]
pub(super) fn diagonal(shape: &[usize], offset: isize) -> Layout {
    assert!(shape.len() >= 2, "`diagonal` needs two axes or more, and the array has the shape {shape:?}");
    let starts = [offset.min(0), offset.max(0)].map(isize::unsigned_abs);
    let (rows, columns) = (shape.len() - 2, shape.len() - 1);
    let len = shape[rows].saturating_sub(starts[0]).min(shape[columns].saturating_sub(starts[1]));
    let square =
        Layout::contiguous(shape).narrowed(rows, starts[0], len, 1).narrowed(columns, starts[1], len, 1);
    let mut layout = square.permuted(&(0..columns).collect::<Vec<_>>());
    layout.strides[rows] += square.strides[columns];
    layout
}

impl<T: Element> Array<T> {
    /// The same elements in row-major order, in another shape. One length may be [`INFER`].
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::<f32>::zeros([12], &Device::cpu());
    /// assert_eq!(x.reshape([INFER, 3]).shape(), [4, 3]);
    /// ```
    ///
    /// # Panics
    ///
    /// If the shape has another number of elements.
    #[must_use]
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        or_panic(self.try_reshape(shape))
    }

    /// [`reshape`](Self::reshape), for a shape that comes from data.
    ///
    /// # Errors
    ///
    /// If the shape has another number of elements.
    #[track_caller]
    pub fn try_reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (wanted, len) = (shape.as_ref(), self.len());
        let Some(shape) = layout::resolve(wanted, len) else {
            let why = match wanted.iter().filter(|&&axis| axis == INFER).count() {
                0 => "the number of elements must stay the same",
                1 => "the other lengths must divide the number of elements, and not be 0",
                _ => "only one length can be inferred",
            };
            return Err(shape_error(
                format!("cannot reshape {:?} ({len} elements) to {}", self.shape(), show(wanted)),
                why,
            ));
        };
        Ok(self.view("reshape", Layout::contiguous(&shape)))
    }

    /// The elements repeated to fill a shape, along new leading axes and axes of length 1. They are
    /// not copied.
    ///
    /// # Panics
    ///
    /// If the array does not broadcast to the shape.
    #[must_use]
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        or_panic(self.try_broadcast_to(shape))
    }

    /// [`broadcast_to`](Self::broadcast_to), for a shape that comes from data.
    ///
    /// # Errors
    ///
    /// If the array does not broadcast to the shape.
    #[track_caller]
    pub fn try_broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = &*checked_shape(shape.as_ref())?;
        if layout::broadcast(self.shape(), shape).as_deref() != Some(shape) {
            let why = "counting from the last, each axis must have the new length already, or length 1";
            return Err(shape_error(format!("cannot broadcast {:?} to {shape:?}", self.shape()), why));
        }
        Ok(self.view("broadcast", self.layout().broadcast_to(shape)))
    }

    /// The elements in row-major order, on one axis.
    #[doc(alias = "ravel")]
    #[must_use]
    #[track_caller]
    pub fn flatten(&self) -> Self {
        self.reshape([self.len()])
    }

    /// The array with this axis and all after it merged into one.
    #[must_use]
    #[track_caller]
    pub fn flatten_from(&self, axis: isize) -> Self {
        let (kept, merged) = self.shape().split_at(resolve_axis("flatten_from", axis, self.shape()));
        self.reshape([kept, &[merged.iter().product()]].concat())
    }

    /// The array with a new axis of length 1, which has this number in the result.
    #[doc(alias("expand_dims", "unsqueeze"))]
    #[must_use]
    #[track_caller]
    pub fn insert_axis(&self, axis: isize) -> Self {
        let (before, after) = self.shape().split_at(resolve_new_axis("insert_axis", axis, self.shape()));
        self.reshape([before, &[1], after].concat())
    }

    /// The array without its axes of length 1.
    #[must_use]
    #[track_caller]
    pub fn squeeze(&self) -> Self {
        self.reshape(self.shape().iter().copied().filter(|&len| len != 1).collect::<Vec<_>>())
    }

    /// The array without some axes, and with any others of length 1 left in place.
    ///
    /// # Panics
    ///
    /// Unless each of them has length 1.
    #[doc(alias = "remove_axis")]
    #[must_use]
    #[track_caller]
    pub fn squeeze_axis(&self, axes: impl Axes) -> Self {
        let (shape, axes) = (self.shape(), resolve_unkept("squeeze_axis", axes, self.shape()));
        if let Some(axis) = axes.iter().find(|&&axis| shape[axis] != 1) {
            panic!(
                "`squeeze_axis` cannot remove axis {axis} of the shape {shape:?}, since its length is not 1"
            );
        }
        self.reshape(Over { name: "", axes, are_kept: false }.shape(shape))
    }

    /// The array with its axes in this order, as NumPy's `transpose`.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let images = Array::<u8>::zeros([10, 3, 32, 24], &Device::cpu());
    /// assert_eq!(images.permute([0, 2, 3, 1]).shape(), [10, 32, 24, 3]);
    /// ```
    ///
    /// # Panics
    ///
    /// Unless each axis is given once.
    #[doc(alias("transpose", "permuted_axes"))]
    #[must_use]
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[isize]>) -> Self {
        let (axes, shape) = (axes.as_ref(), self.shape());
        assert!(
            axes.len() == shape.len(),
            "`permute` needs each axis of the shape {shape:?} once, and got {axes:?}"
        );
        self.view("permute", self.layout().permuted(&resolve_axes("permute", axes, shape)))
    }

    /// The array with its axes in the opposite order. For a matrix, that is the transpose.
    #[must_use]
    #[track_caller]
    pub fn t(&self) -> Self {
        self.view("transpose", self.layout().permuted(&(0..self.ndim()).rev().collect::<Vec<_>>()))
    }

    /// The array with two axes exchanged.
    #[doc(alias = "swapaxes")]
    #[must_use]
    #[track_caller]
    pub fn swap_axes(&self, first: isize, second: isize) -> Self {
        let mut axes: Vec<_> = (0..self.ndim()).collect();
        axes.swap(
            resolve_axis("swap_axes", first, self.shape()),
            resolve_axis("swap_axes", second, self.shape()),
        );
        self.view("swap_axes", self.layout().permuted(&axes))
    }

    /// The array with one axis moved, and the others in their order.
    #[doc(alias = "moveaxis")]
    #[must_use]
    #[track_caller]
    pub fn move_axis(&self, from: isize, to: isize) -> Self {
        let mut axes: Vec<_> = (0..self.ndim()).collect();
        let moved = axes.remove(resolve_axis("move_axis", from, self.shape()));
        axes.insert(resolve_axis("move_axis", to, self.shape()), moved);
        self.view("move_axis", self.layout().permuted(&axes))
    }

    /// The array with the order along some axes reversed.
    #[doc(alias = "flip")]
    #[must_use]
    #[track_caller]
    pub fn reverse(&self, axes: impl Axes) -> Self {
        let reverse = |layout: Layout, axis: usize| {
            let len = layout.shape[axis];
            layout.narrowed(axis, len.saturating_sub(1), len, -1)
        };
        self.view(
            "reverse",
            resolve_unkept("reverse", axes, self.shape()).into_iter().fold(self.layout(), reverse),
        )
    }

    /// The elements `[i, i + offset]` of each matrix in the last two axes, which become one, as in NumPy's `linalg.diagonal`.
    ///
    /// # Panics
    ///
    /// If there are fewer than two axes.
    #[must_use]
    #[track_caller]
    pub fn diagonal(&self, offset: isize) -> Self {
        self.view("diagonal", diagonal(self.shape(), offset))
    }

    /// Every run of `len` neighbours along an axis. That axis then counts the runs, and a new last one goes
    /// through each.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[1, 2, 3, 4], [4], &Device::auto()?)?;
    /// assert_eq!(x.windows(3, 0).sum_axis(-1).to_vec()?, [6, 9]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the axis is shorter than `len`.
    #[doc(alias("sliding_window_view", "unfold"))]
    #[must_use]
    #[track_caller]
    pub fn windows(&self, len: usize, axis: isize) -> Self {
        let (mut layout, axis) = (self.layout(), resolve_axis("windows", axis, self.shape()));
        assert!(
            len <= layout.shape[axis],
            "`windows` of {len} do not fit on axis {axis} of the shape {:?}",
            self.shape()
        );
        layout.shape[axis] = layout.shape[axis] - len + 1;
        layout.shape.push(len);
        layout.strides.push(layout.strides[axis]);
        expect_shape(&layout.shape);
        self.view("windows", layout)
    }
}
