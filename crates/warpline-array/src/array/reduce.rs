//! Operations that combine an array's elements.

use std::any::Any;
use std::ops::Add;

use warpline_lang::__private::DeviceAdd;
use warpline_lang::data::Encoder;
use warpline_lang::{Number, Scalar, bf16, f16};
use warpline_macros::{DeviceType, device};

use super::Array;
use crate::graph::Operation;
use crate::strategy::{Combine, Reducer};

#[derive(DeviceType)]
struct Addition;

#[device]
impl<T: Add<Output = T>> Combine<T> for Addition {
    fn combine(left: T, right: T) -> T {
        left + right
    }
}

impl<T: Scalar + DeviceAdd<Output = T>> Array<T> {
    /// The sum of all the elements, as an array of rank 0; zero if there are none.
    ///
    /// Integers wrap, so [`cast`](Self::cast) narrow ones first, which costs no extra pass. `f16` and
    /// `bf16` are added up in `f32`. The order of the additions depends on the kind of device, and the
    /// result has the same bits from run to run on one.
    #[must_use]
    pub fn sum(&self) -> Self {
        self.sum_in_single::<f16>()
            .or_else(|| self.sum_in_single::<bf16>())
            .unwrap_or_else(|| self.sum_as_is())
    }

    fn sum_as_is(&self) -> Self {
        self.derive(
            &[],
            Operation::Reduce(Box::new((Reducer::of::<T, Addition>(), Encoder::words_of(&T::ZERO)))),
        )
    }

    /// The sum by way of `f32`, if `T` is `Half`.
    fn sum_in_single<Half: Number>(&self) -> Option<Self> {
        let half: &Array<Half> = (self as &dyn Any).downcast_ref()?;
        (&half.cast::<f32>().sum_as_is().cast::<Half>() as &dyn Any).downcast_ref().cloned()
    }
}
