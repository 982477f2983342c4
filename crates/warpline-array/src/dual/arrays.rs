//! Arrays of dual numbers, to and from arrays of their values and partials.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use std::{array, ops};

use warpline_lang::Float;
use warpline_lang::definition::Callee;
use warpline_macros::device;

use super::Dual;
use crate::array::elementwise::{apply, input, library};
use crate::{Array, Operand};

#[device]
fn constant<T: Float, const N: usize>(value: T) -> Dual<T, N> {
    Dual::constant(value)
}

#[device]
fn value<T: Float, const N: usize>(dual: Dual<T, N>) -> T {
    dual.value
}

// These two choose in place of indexing, which keeps the partials in registers and cannot panic.

#[device]
fn partial<T: Float, const N: usize>(dual: Dual<T, N>, wanted: usize) -> T {
    let mut found = T::ZERO;
    #[unroll]
    for by in 0..N {
        found = if by == wanted { dual.partials[by] } else { found };
    }
    found
}

#[device]
fn with_partial<T: Float, const N: usize>(dual: Dual<T, N>, partial: T, wanted: usize) -> Dual<T, N> {
    Dual::new(dual.value, array::from_fn(|by| if by == wanted { partial } else { dual.partials[by] }))
}

impl<T: Float> Array<T> {
    /// [`Dual`] numbers with these values and those partials, which are arrays or single numbers, and are all
    /// broadcast together. `x.with_partials([1.0])` makes each element a variable. For constants, use
    /// [`cast`](Self::cast).
    ///
    /// # Panics
    ///
    /// If the shapes do not broadcast.
    #[must_use]
    #[track_caller]
    pub fn with_partials<const N: usize>(&self, partials: [impl Operand<T>; N]) -> Array<Dual<T, N>> {
        const NAME: &str = "with_partials";
        let mut duals =
            apply(NAME, library(Callee::of(constant::twin::<T, N>)), &mut [input::<T>(&mut &*self)]);
        for (mut by, mut partial) in partials.into_iter().enumerate() {
            duals = apply(
                NAME,
                library(Callee::of(with_partial::twin::<T, N>)),
                &mut [input::<Dual<T, N>>(&mut duals), input(&mut partial), input::<usize>(&mut by)],
            );
        }
        duals
    }
}

impl<T: Float, const N: usize> Array<Dual<T, N>> {
    /// The value of each element.
    #[must_use]
    pub fn values(&self) -> Array<T> {
        apply("values", library(Callee::of(value::twin::<T, N>)), &mut [input::<Dual<T, N>>(&mut &*self)])
    }

    /// For each variable, the slope of each element by it.
    #[must_use]
    pub fn partials(&self) -> [Array<T>; N] {
        array::from_fn(|mut by| {
            apply(
                "partials",
                library(Callee::of(partial::twin::<T, N>)),
                &mut [input::<Dual<T, N>>(&mut &*self), input::<usize>(&mut by)],
            )
        })
    }
}

/// The operators with one dual number on the left of an array.
macro_rules! operators {
    ($($name:ident $method:ident)*) => {$(
        operators!(@ $name $method Array<Self>);
        operators!(@ $name $method &Array<Self>);
    )*};
    (@ $name:ident $method:ident $array:ty) => {
        impl<T: Float, const N: usize> ops::$name<$array> for Dual<T, N> {
            type Output = Array<Self>;

            #[track_caller]
            fn $method(self, other: $array) -> Array<Self> {
                ops::$name::$method(Array::full([], self, other.device()), other)
            }
        }
    };
}
operators!(Add add Sub sub Mul mul Div div Rem rem);
