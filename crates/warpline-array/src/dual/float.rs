//! A dual number as a [`Float`]: its constants, conversions and mathematical functions.

use std::array;

use warpline_lang::math::slopes;
use warpline_lang::sealed::{Exact, Sealed, SealedScalar};
use warpline_lang::{Float, Number, Scalar};
use warpline_macros::device;

use super::Dual;

impl<T: Float, const N: usize> SealedScalar for Dual<T, N> {}

impl<T: Float, const N: usize> Scalar for Dual<T, N> {
    type __Value = T::__Plain;
    const ZERO: Self = Self::constant(T::ZERO);
    const ONE: Self = Self::constant(T::ONE);
    const __EMPTY_SUM: Self = Self::new(T::__EMPTY_SUM, [T::__EMPTY_SUM; N]);
}

impl<T: Float, const N: usize> Sealed for Dual<T, N> {
    fn to_exact(this: Self) -> Exact {
        T::to_exact(this.value)
    }

    fn from_exact(value: Exact) -> Self {
        Self::constant(T::from_exact(value))
    }

    fn wrapping_sum(this: Self, other: Self) -> Self {
        this + other
    }

    fn negated(this: Self) -> Self {
        -this
    }

    fn converted_from<S: Sealed + Copy>(number: S) -> Self {
        Self::new(
            S::converted_member(number, None),
            array::from_fn(|by| S::converted_member(number, Some(by))),
        )
    }

    fn converted_member<U: Sealed>(this: Self, partial: Option<usize>) -> U {
        U::converted_from(partial.map_or(this.value, |by| this.partials.get(by).copied().unwrap_or(T::ZERO)))
    }
}

#[device]
impl<T: Float, const N: usize> Number for Dual<T, N> {
    type __Wide = Dual<T::__Real, N>;
    const MIN: Self = Self::constant(T::MIN);
    const MAX: Self = Self::constant(T::MAX);
}

macro_rules! float {
    (
        constants: $($constant:ident)*;
        steps: $($step:ident)*;
        scalings: $($scaling:ident)*;
        choices: $($choice:ident)*;
        unary: $($unary:ident)*;
        renamed: $($renamed:ident = $slope:ident)*;
        binary: $($binary:ident)*;
    ) => {
        #[device]
        impl<T: Float, const N: usize> Float for Dual<T, N> {
            type Bits = T::Bits;
            type __Real = Dual<T::__Real, N>;
            type __Plain = T::__Plain;
            $(const $constant: Self = Self::constant(T::$constant);)*

            $(fn $step(self) -> Self {
                Self::constant(self.value.$step())
            })*

            $(fn $scaling(self) -> Self {
                Self::new(self.value.$scaling(), self.partials.map(|partial| partial.$scaling()))
            })*

            $(fn $choice(self, other: Self) -> Self {
                let value = self.value.$choice(other.value);
                Self::new(value, if value == self.value { self.partials } else { other.partials })
            })*

            $(fn $unary(self) -> Self {
                let value = self.value.$unary();
                self.chained(value, slopes::$unary(self.value, value))
            })*

            $(fn $renamed(self) -> Self {
                let value = self.value.$renamed();
                self.chained(value, slopes::$slope(self.value, value))
            })*

            $(fn $binary(self, other: Self) -> Self {
                let value = self.value.$binary(other.value);
                self.chained_with(other, value, slopes::$binary(self.value, other.value, value))
            })*

            fn sqrt(self) -> Self {
                let value = self.value.sqrt();
                self.chained(value, (value + value).recip())
            }

            fn powi(self, exponent: i32) -> Self {
                let value = self.value.powi(exponent);
                self.chained(value, slopes::powi(self.value, exponent, value))
            }

            fn sin_cos(self) -> (Self, Self) {
                let (sine, cosine) = self.value.sin_cos();
                let [of_sine, of_cosine] = slopes::sin_cos(self.value, (sine, cosine));
                (self.chained(sine, of_sine), self.chained(cosine, of_cosine))
            }

            fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self::new(self.value.mul_add(factor.value, addend.value), (self * factor + addend).partials)
            }

            fn next_up(self) -> Self {
                Self::new(self.value.next_up(), self.partials)
            }

            fn to_bits(self) -> T::Bits {
                self.value.to_bits()
            }

            fn from_bits(bits: T::Bits) -> Self {
                Self::constant(T::from_bits(bits))
            }
        }
    };
}

float! {
    constants: INFINITY NEG_INFINITY NAN EPSILON MIN_POSITIVE PI;
    steps: floor ceil trunc round round_ties_even;
    scalings: to_degrees to_radians;
    choices: min max;
    unary: cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh;
    renamed: abs = magnitude __exp10 = exp10 __rsqrt = rsqrt __erf = erf __erfc = erfc __erfinv = erfinv
        __gamma = gamma __ln_gamma = ln_gamma;
    binary: powf log hypot atan2 copysign;
}
