//! Values of every scalar type, carried as `u128` so that the code that handles them is not generic.

#![allow(clippy::unnecessary_cast)]

use std::fmt::Debug;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use warpline::prelude::*;

#[device]
pub trait Operand: Element + Debug {
    fn unpack(bits: u128) -> Self;

    /// Every NaN has the same encoding.
    fn pack(self) -> u128;
}

macro_rules! operands {
    ($($($ty:ident)*: $class:ident, |$bits:ident| $unpack:expr, |$value:ident| $pack:expr;)*) => {$($(
        #[device]
        impl Operand for $ty {
            fn unpack($bits: u128) -> Self {
                $unpack
            }

            fn pack(self) -> u128 {
                let $value = self;
                $pack
            }
        }

        impl Sampled for $ty {
            const KIND: Kind = Kind {
                name: stringify!($ty),
                width: 8 * size_of::<$ty>() as u32,
                show: |bits| format!("{:?}", Self::unpack(bits)),
                from_float: operands!(@from_float $class),
            };
        }
    )*)*};
    (@from_float Integer) => { None };
    (@from_float Float) => { Some(|value| Number::cast::<Self>(value).pack()) };
}

operands! {
    i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize: Integer, |bits| bits as Self, |value| value as u128;
    f16 bf16 f32 f64: Float,
        |bits| Self::from_bits(bits as _),
        |value| if value.is_nan() { u128::MAX } else { value.to_bits() as u128 };
    bool: Integer, |bits| bits & 1 == 1, |value| value as u128;
}

pub trait Sampled: Operand {
    const KIND: Kind;
}

/// A type, at run time.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    width: u32,
    pub show: fn(u128) -> String,
    from_float: Option<fn(f64) -> u128>,
}

impl Kind {
    /// The few values that are tried in every combination.
    pub fn edges(self) -> Vec<u128> {
        let (sign, half) = (1u128 << (self.width - 1), 1u128 << (self.width / 2));
        let Some(from_float) = self.from_float else {
            let magnitudes = [1, 2, 3, 7, 10, self.width.into(), half - 1, half, sign / 2, sign - 1];
            return magnitudes.into_iter().flat_map(|x| [x, x.wrapping_neg()]).chain([0, sign]).collect();
        };
        let ordinary = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 0.1, 1000.0, f64::INFINITY, f64::NAN].map(from_float);
        let (infinity, under_half) = (from_float(f64::INFINITY), from_float(0.5) - 1);
        let least_normal = 1 << infinity.trailing_zeros();
        let extreme = [1, least_normal - 1, least_normal, under_half, infinity - 1];
        ordinary.into_iter().chain(extreme).flat_map(|bits| [bits, bits ^ sign]).collect()
    }

    pub fn sample(self, rng: &mut SmallRng) -> u128 {
        let nudge = rng.random_range(-1..2);
        let power = |rng: &mut SmallRng| 1u128 << rng.random_range(0..self.width);
        let bits = match (rng.random_range(0..8), self.from_float) {
            (0, _) => return *self.edges().choose(rng).expect("it is not empty"),
            (1 | 2, _) => return rng.random(),
            // Where a cast to an integer saturates, and where one to a narrower float ties.
            (3, Some(from_float)) => {
                let exponent =
                    *[7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127, 128].choose(rng).expect("it is not empty");
                from_float(f64::from(exponent).exp2()).wrapping_add_signed(nudge)
            }
            (4, Some(from_float)) => {
                let tie = 1.0 + (-f64::from(*[8, 11, 24].choose(rng).expect("it is not empty"))).exp2();
                from_float(tie * f64::from(rng.random_range(-30..30)).exp2()).wrapping_add_signed(nudge)
            }
            (5, Some(from_float)) => from_float(f64::from(rng.random_range(0..200)) / 4.0),
            (_, Some(from_float)) => from_float(rng.random_range(-6.0f64..6.0).exp2()),
            (3, None) => power(rng).wrapping_add_signed(nudge),
            // Where a cast to a float ties.
            (4, None) => {
                let (top, precision) = (power(rng), *[8, 11, 24, 53].choose(rng).expect("it is not empty"));
                (top | top >> precision).wrapping_add_signed(nudge)
            }
            (5, None) => rng.random::<u128>() % power(rng),
            (_, None) => return rng.random_range(-4..40i128) as u128,
        };
        match self.from_float {
            _ if rng.random() => bits,
            Some(_) => bits ^ 1 << (self.width - 1),
            None => bits.wrapping_neg(),
        }
    }
}
