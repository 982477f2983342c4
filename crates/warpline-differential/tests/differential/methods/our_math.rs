//! A float whose functions are `warpline::math`'s, so that `num-complex` computes the device's bits with it.

use std::num::FpCategory;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use num_traits::{FloatConst, Num, NumCast, One, ToPrimitive, Zero};
use warpline::prelude::*;

use crate::operands::Operand;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, DeviceType)]
pub struct Ours<T>(pub T);

#[device]
impl<T: Operand> Operand for Ours<T> {
    fn unpack(bits: u128) -> Self {
        Ours(T::unpack(bits))
    }

    fn pack(self) -> u128 {
        self.0.pack()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident)*) => {$(
        impl<T: Float> $name for Ours<T> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div Rem rem);

impl<T: Float> Neg for Ours<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<T: Float> Zero for Ours<T> {
    fn zero() -> Self {
        Self(T::ZERO)
    }

    fn is_zero(&self) -> bool {
        self.0 == T::ZERO
    }
}

impl<T: Float> One for Ours<T> {
    fn one() -> Self {
        Self(T::ONE)
    }
}

impl<T: Float> Num for Ours<T> {
    type FromStrRadixErr = num_traits::ParseFloatError;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(|value| Self(value.cast()))
    }
}

impl<T: Float> ToPrimitive for Ours<T> {
    fn to_i64(&self) -> Option<i64> {
        self.0.to_f64().to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.0.to_f64().to_u64()
    }
}

impl<T: Float> NumCast for Ours<T> {
    fn from<U: ToPrimitive>(value: U) -> Option<Self> {
        value.to_f64().map(|value| Self(value.cast()))
    }
}

macro_rules! constants {
    ($($name:ident)*) => {
        impl<T: Float> FloatConst for Ours<T> {
            $(fn $name() -> Self { Self(<f64 as FloatConst>::$name().cast()) })*
        }
    };
}
constants! {
    E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3
    FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_E LOG2_E PI SQRT_2
}

macro_rules! forward {
    ([$($constant:ident = $value:expr),*] [$($predicate:ident)*] $([$($method:ident)*] $parameters:tt)*) => {
        $(fn $constant() -> Self { Self($value) })*
        $(fn $predicate(self) -> bool { self.0.$predicate() })*
        $($(forward!(@method $method $parameters);)*)*
    };
    (@method $method:ident ($($parameter:ident),*)) => {
        fn $method(self, $($parameter: Self),*) -> Self { Self(self.0.$method($($parameter.0),*)) }
    };
}

impl<T: Float> num_traits::Float for Ours<T> {
    forward! {
        [nan = T::NAN, infinity = T::INFINITY, neg_infinity = T::NEG_INFINITY, neg_zero = -T::ZERO,
         min_value = T::MIN, max_value = T::MAX, min_positive_value = T::MIN_POSITIVE]
        [is_nan is_infinite is_finite is_normal is_sign_positive is_sign_negative]
        [floor ceil round trunc fract abs signum recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p
         sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh] ()
        [powf log min max hypot atan2] (other)
        [mul_add] (factor, addend)
    }

    fn classify(self) -> FpCategory {
        self.0.classify()
    }

    fn powi(self, exponent: i32) -> Self {
        Self(self.0.powi(exponent))
    }

    fn abs_sub(self, other: Self) -> Self {
        (self - other).max(Self::zero())
    }

    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    fn integer_decode(self) -> (u64, i16, i8) {
        num_traits::Float::integer_decode(self.0.to_f64())
    }
}
