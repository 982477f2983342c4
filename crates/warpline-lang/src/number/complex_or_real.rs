//! What real and complex numbers have in common, so that one array method can serve both.

use num_complex::Complex;

use super::{Float, Number, Real, Scalar, wide_range};
use crate::device;
use crate::lower::{Lowered, Lowering, Relation, Value};
use crate::ty::{self, Role, Ty};

/// A [`Number`], or a [`Complex`] of a [`Real`].
#[device]
pub trait Arithmetic: Scalar {
    /// The type of its absolute value: itself, or that of a complex number's parts.
    type Magnitude: Number;
    /// What sums of it are added up in.
    #[doc(hidden)]
    type __Total: Arithmetic;

    #[doc(hidden)]
    fn __sum(self, other: Self) -> Self;
    #[doc(hidden)]
    fn __difference(self, other: Self) -> Self;
    #[doc(hidden)]
    fn __product(self, other: Self) -> Self;
    #[doc(hidden)]
    fn __unscaled(self, divisor: Self::Magnitude) -> Self;
    #[doc(hidden)]
    fn __magnitude(self) -> Self::Magnitude;
    #[doc(hidden)]
    fn __imaginary(self) -> Self::Magnitude;
    #[doc(hidden)]
    fn __conjugate(self) -> Self;
    /// `self * factor + addend`, with fused instructions for floats.
    #[doc(hidden)]
    fn __multiply_add(self, factor: Self, addend: Self) -> Self;
}

#[device]
impl<T: Number> Arithmetic for T {
    type Magnitude = T;
    type __Total = T::__Wide;

    fn __sum(self, other: Self) -> Self {
        self + other
    }

    fn __difference(self, other: Self) -> Self {
        self - other
    }

    fn __product(self, other: Self) -> Self {
        self * other
    }

    fn __unscaled(self, divisor: T) -> Self {
        self / divisor
    }

    #[derivative(crate::math::slopes::magnitude::twin::<T>)]
    fn __magnitude(self) -> T {
        if T::__HAS_PARTIALS && self == T::ZERO {
            return T::ZERO;
        }
        // `<=`, and a subtraction rather than a negation, turn -0 into +0.
        if self <= T::ZERO { T::ZERO - self } else { self }
    }

    fn __imaginary(self) -> T {
        T::ZERO
    }

    fn __conjugate(self) -> Self {
        self
    }

    fn __multiply_add(self, factor: Self, addend: Self) -> Self {
        if T::__HAS_PARTIALS || 0.5f32.cast::<T>() == T::ZERO {
            self * factor + addend
        } else if size_of::<T>() <= size_of::<f32>() {
            self.cast::<f32>().mul_add(factor.cast(), addend.cast()).cast()
        } else {
            self.cast::<f64>().mul_add(factor.cast(), addend.cast()).cast()
        }
    }
}

#[device]
impl<T: Real> Arithmetic for Complex<T> {
    type Magnitude = T;
    type __Total = Self;

    fn __sum(self, other: Self) -> Self {
        self + other
    }

    fn __difference(self, other: Self) -> Self {
        self - other
    }

    fn __product(self, other: Self) -> Self {
        self * other
    }

    fn __unscaled(self, divisor: T) -> Self {
        self / divisor
    }

    fn __magnitude(self) -> T {
        self.re.hypot(self.im)
    }

    fn __imaginary(self) -> T {
        self.im
    }

    fn __conjugate(self) -> Self {
        Complex { re: self.re, im: -self.im }
    }

    fn __multiply_add(self, factor: Self, addend: Self) -> Self {
        Complex {
            re: self.re.mul_add(factor.re, (-self.im).mul_add(factor.im, addend.re)),
            im: self.re.mul_add(factor.im, self.im.mul_add(factor.re, addend.im)),
        }
    }
}

macro_rules! inexact {
    ($($hidden:ident $name:ident)*; $($own_hidden:ident $own:ident)*) => {
        /// A [`Float`], or a [`Complex`] of a [`Real`].
        #[device]
        pub trait Inexact: Arithmetic {
            /// What statistics of it are worked out in.
            #[doc(hidden)]
            type __Working: Float;

            $(#[doc(hidden)] fn $hidden(self) -> Self;)*
            $(#[doc(hidden)] fn $own_hidden(self) -> Self;)*
            #[doc(hidden)]
            fn __quotient(self, divisor: Self) -> Self;
            #[doc(hidden)]
            fn __reciprocal(self) -> Self;
            #[doc(hidden)]
            fn __power(self, exponent: Self) -> Self;
            #[doc(hidden)]
            fn __integer_power(self, exponent: i32) -> Self;
        }

        #[device]
        impl<T: Float> Inexact for T {
            type __Working = T::__Real;

            $(fn $hidden(self) -> Self { self.$name() })*
            $(fn $own_hidden(self) -> Self { self.$own() })*
            fn __quotient(self, divisor: Self) -> Self { self / divisor }
            fn __reciprocal(self) -> Self { self.recip() }
            fn __power(self, exponent: Self) -> Self { self.powf(exponent) }
            fn __integer_power(self, exponent: i32) -> Self { self.powi(exponent) }
        }

        #[device]
        impl<T: Real + num_traits::Float + num_traits::FloatConst> Inexact for Complex<T> {
            type __Working = T;

            $(fn $hidden(self) -> Self { self.$name() })*
            $(fn $own_hidden(self) -> Self { wide_range::$own(self) })*
            fn __quotient(self, divisor: Self) -> Self { wide_range::quotient(self, divisor) }
            fn __reciprocal(self) -> Self { self.finv() }
            fn __power(self, exponent: Self) -> Self { self.powc(exponent) }
            fn __integer_power(self, exponent: i32) -> Self {
                Complex::powu(&if exponent < 0 { self.finv() } else { self }, exponent.unsigned_abs())
            }
        }
    };
}

inexact! {
    __sqrt sqrt __cbrt cbrt __exp exp __exp2 exp2 __ln ln __log2 log2 __log10 log10
    __sin sin __cos cos __atan atan __sinh sinh __cosh cosh __atanh atanh;
    __tan tan __asin asin __acos acos __tanh tanh __asinh asinh __acosh acosh
}

/// The lowering of a conversion between any two [`Scalar`]s. A number is true unless it is zero, a complex
/// one becomes real by losing its imaginary part, and a dual one plain by losing its partials.
pub fn convert_scalar(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let is_complex = |ty: &Ty| matches!(ty, Ty::Record(record) if record.role == Role::Struct("Complex"));
    let from = &arguments[0];
    let parts = if is_complex(&from.ty) { from.members() } else { vec![from.clone()] };
    match result {
        Ty::Scalar(ty::Scalar::Bool) => {
            let zero = lowering.zeroed(&plain(&parts[0]).ty);
            let flags: Vec<_> =
                parts.iter().map(|part| lowering.relate(Relation::NotEqual, &plain(part), &zero)).collect();
            Ok(lowering.binary(warpline_ir::BinaryOp::Or, &flags[0], &flags[flags.len() - 1]))
        }
        Ty::Scalar(to) => lowering.cast(&plain(&parts[0]), *to),
        _ => {
            let zero = lowering.zeroed(result);
            let (sources, mut members) = match is_complex(result) {
                true => (parts, zero.members()),
                false => (value_and_partials(&parts[0]), value_and_partials(&zero)),
            };
            for (member, source) in members.iter_mut().zip(sources) {
                *member = convert_scalar(lowering, &[source], &member.ty)?;
            }
            Ok(Value::assemble(result.clone(), &members))
        }
    }
}

/// A dual number is a record of a value and an array, and any other real number is only a value.
fn value_and_partials(number: &Value) -> Vec<Value> {
    match &number.members()[..] {
        [value, partials] => [vec![value.clone()], partials.members()].concat(),
        _ => vec![number.clone()],
    }
}

/// A real number without any partials.
fn plain(number: &Value) -> Value {
    number.members().first().map_or_else(|| number.clone(), plain)
}
