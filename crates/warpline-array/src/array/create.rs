//! Arrays that are filled with one value.

use warpline_lang::data::Encoder;
use warpline_lang::{Element, Scalar};
use warpline_runtime::Device;

use super::Array;
use super::shape::expect_shape;
use crate::graph::{ElementType, Operation};
use crate::schedule::Scheduler;

impl<T: Element> Array<T> {
    /// An array whose every element is `value`. It takes no memory until it is written or evaluated.
    ///
    /// # Panics
    ///
    /// If the shape has over 2^48 elements.
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: T, device: &Device) -> Self {
        let (shape, operation) =
            (expect_shape(shape.as_ref()), Operation::Constant(Encoder::words_of(&value)));
        Self::new(Scheduler::of(device).record(ElementType::of::<T>(), shape, operation, &mut []))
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
