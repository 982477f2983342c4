//! An array's shape, and the errors of shapes that do not fit.

use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

use super::{Array, resolve_axis};
use crate::layout::{self, INFER, Shape};

/// The error for shapes that do not fit.
pub fn shape_error(headline: impl Into<String>, help: &str) -> Error {
    error(ErrorKind::Shape, headline, &[("help", help)])
}

/// The shape, if a device could hold it.
pub(crate) fn checked_shape(shape: &[usize]) -> Result<Shape> {
    let too_large = || {
        let why = match shape.contains(&INFER) {
            true => "a length has overflowed, or is `INFER`, which only `reshape` takes",
            false => "an array has at most 2^48 elements",
        };
        shape_error(format!("the shape {shape:?} is too large"), why)
    };
    layout::checked_len(shape).map(|_| shape.into()).ok_or_else(too_large)
}

#[track_caller]
pub(crate) fn expect_shape(shape: &[usize]) -> Shape {
    or_panic(checked_shape(shape))
}

#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// A shape as the user wrote it.
pub(super) fn show(shape: &[usize]) -> String {
    format!("{shape:?}").replace(&INFER.to_string(), "INFER")
}

impl<T> Array<T> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.handle.shape()
    }

    /// The shape as a fixed-size array: `let [rows, columns] = x.dims();`
    ///
    /// # Panics
    ///
    /// If the array has another number of axes.
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> [usize; N] {
        let Ok(dims) = self.shape().try_into() else {
            panic!("`dims` was asked for {N} axes, and the array has the shape {:?}", self.shape());
        };
        dims
    }

    /// The length of one axis. A negative one counts from the end.
    ///
    /// # Panics
    ///
    /// If there is no such axis.
    #[track_caller]
    pub fn dim(&self, axis: isize) -> usize {
        self.shape()[resolve_axis("dim", axis, self.shape())]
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
