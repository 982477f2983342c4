//! An array's shape, and views of it in other shapes.

use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

use super::Array;
use crate::graph::Operation;
use crate::layout::{self, INFER, Layout, Shape};

pub(super) fn shape_error(headline: impl Into<String>, help: &str) -> Error {
    error(ErrorKind::Shape, headline, &[("help", help)])
}

/// The shape, if a device could hold it.
pub(super) fn checked_shape(shape: &[usize]) -> Result<Shape> {
    let too_large = || {
        shape_error(format!("the shape {} is too large", show(shape)), "an array has at most 2^48 elements")
    };
    layout::checked_len(shape).map(|_| shape.into()).ok_or_else(too_large)
}

#[track_caller]
pub(super) fn expect_shape(shape: &[usize]) -> Shape {
    or_panic(checked_shape(shape))
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// A shape as the user wrote it.
fn show(shape: &[usize]) -> String {
    format!("{shape:?}").replace(&INFER.to_string(), "INFER")
}

impl<T> Array<T> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.handle.shape()
    }

    /// The number of axes, which is 0 for a single value.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }
}

impl<T: Element> Array<T> {
    fn view(&self, layout: Layout) -> Self {
        let layout = Arc::new(layout);
        self.derive(&layout.shape, Operation::View(Arc::clone(&layout)))
    }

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
        Ok(self.view(Layout::contiguous(&shape)))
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
    pub fn try_broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = &*checked_shape(shape.as_ref())?;
        if layout::broadcast(self.shape(), shape).as_deref() != Some(shape) {
            let why = "counting from the last, each axis must have the new length already, or length 1";
            return Err(shape_error(format!("cannot broadcast {:?} to {shape:?}", self.shape()), why));
        }
        Ok(self.view(Layout::contiguous(self.shape()).broadcast_to(shape)))
    }
}
