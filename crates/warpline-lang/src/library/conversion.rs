//! Twins for `From`, `Into`, `Clone`, `Default` and the `?` operator.

#![allow(missing_docs, non_snake_case)]

use std::convert::Infallible;

use super::operators::Primitive;
use crate::lower::{Lowered, Lowering, Value};
use crate::site::{Call, Twin, unreachable};
use crate::ty::Ty;
use crate::{DeviceType, device};

#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "the conversion from `{T}` to `{Self}` cannot run on a device",
    note = "put `#[device]` on the `impl From` block"
)]
pub trait DeviceFrom<T>: From<T> {
    fn from(value: T) -> Self;
}

/// The lowering of a conversion between numbers.
pub(crate) fn cast(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let Ty::Scalar(to) = result else { unreachable!("only numbers are cast") };
    lowering.cast(&arguments[0], *to)
}

/// Stands for its supertraits, which as bounds on an `impl` would bring in their own mirrors.
pub trait PrimitiveFrom<A>: Primitive + From<A> {}
impl<A, B: Primitive + From<A>> PrimitiveFrom<A> for B {}

#[device(twins_only)]
impl<A: Primitive, B: PrimitiveFrom<A>> From<A> for B {
    #[intrinsic(cast)]
    fn from(value: A) -> Self {}
}

pub trait DeviceInto<T>: Into<T> {
    fn into__needs_device_attribute(self) -> Call<impl Twin, T>;
}

impl<A, B: DeviceFrom<A>> DeviceInto<B> for A {
    fn into__needs_device_attribute(self) -> Call<impl Twin, B> {
        B::from__needs_device_attribute(self)
    }
}

#[device(extend = DeviceClone)]
impl<T: Copy> T {
    fn clone(&self) -> T {
        *self
    }
}

// The host works the value out when the kernel is compiled.
#[device(extend = DeviceDefault)]
impl<T: Default> T {
    #[intrinsic(|lowering, _, _| {
        let value = lowering.constant(&T::default());
        Ok(lowering.read(value))
    })]
    fn default() -> T {}
}

/// What `?` applies to.
#[diagnostic::on_unimplemented(message = "on a device, `?` applies only to an `Option` or a `Result`")]
pub trait Branch {
    type Output;
    type Residual;
}

impl<T> Branch for Option<T> {
    type Output = T;
    type Residual = Option<Infallible>;
}

impl<T, E> Branch for Result<T, E> {
    type Output = T;
    type Residual = Result<Infallible, E>;
}

#[diagnostic::on_unimplemented(
    message = "on a device, `?` does not convert between error types",
    note = "convert the error with `map_err` first"
)]
pub trait FromResidual<R>: DeviceType {}

impl<T: DeviceType> FromResidual<Option<Infallible>> for Option<T> {}
impl<T: DeviceType, E: DeviceType> FromResidual<Result<Infallible, E>> for Result<T, E> {}

/// Has the types of the two ways out of `value?`.
pub fn branch<T: Branch>(_: T) -> Result<T::Output, T::Residual> {
    unreachable()
}

/// Has the type that the function returns.
pub fn from_residual<R, T: FromResidual<R>>(_: R) -> T {
    unreachable()
}
