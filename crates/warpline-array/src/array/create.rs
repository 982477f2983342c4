//! Arrays that are filled with one value.

use smallvec::smallvec;
use warpline_lang::{Element, Scalar};
use warpline_runtime::Device;

use super::Array;
use super::shape::expect_shape;
use crate::graph::{Function, Immediate, Input, Operation};

impl<T: Element> Array<T> {
    /// An array whose every element is `value`. It takes no memory until it is written or evaluated.
    ///
    /// # Panics
    ///
    /// If the shape has over 2^48 elements.
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: T, device: &Device) -> Self {
        let operation =
            Operation::Map(Function::Identity, smallvec![Input::Immediate(Immediate::of(&value))]);
        Self::pending(device, expect_shape(shape.as_ref()), operation)
    }
}

impl<T: Scalar> Array<T> {
    /// [`full`](Self::full) of zeros.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        Self::full(shape, T::ZERO, device)
    }

    /// [`full`](Self::full) of ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        Self::full(shape, T::ONE, device)
    }
}
