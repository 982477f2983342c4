//! The few 16-bit arguments whose `f32` result is so near a tie that it rounds the wrong way.
//!
//! Listing them makes `exp`, `exp2`, `exp10`, `ln`, `log2`, `log10`, `rsqrt`, `sin`, `cos` and `tanh`
//! correctly rounded. `warpline-differential` tries every argument, and prints any pair that is missing.

use super::Float;
use crate::device;

/// The bits of each such argument of a function, and of its correctly rounded result.
macro_rules! hard_cases {
    (f16 exp) => {
        [(0x1f79, 0x3c07), (0x25cf, 0x3c17)]
    };
    (f16 exp2) => {
        [(0x11c5, 0x3c01)]
    };
    (f16 ln) => {
        [(0x1d78, 0xc53b)]
    };
    (f16 log10) => {
        [(0x338f, 0xb903), (0x33f8, 0xb8d5), (0x57e1, 0x4033), (0x69d0, 0x42f3), (0x719d, 0x440f)]
    };
    (f16 sin) => {
        [(0x32b3, 0x32a7), (0xb2b3, 0xb2a7), (0x5cb0, 0xbbff), (0xdcb0, 0x3bff)]
    };
    (f16 cos) => {
        [(0x2b7c, 0x3bfd), (0xab7c, 0x3bfd)]
    };
    (bf16 __exp10) => {
        [(0xbc95, 0x3f75)]
    };
    ($ty:ident $function:ident) => {
        []
    };
}
pub(super) use hard_cases;

/// Rounds a function's `f32` result at `argument`.
#[device]
#[derivative(crate::math::slopes::rounded::twin::<T, N>)]
pub(super) fn rounded<T: Float<Bits = u16>, const N: usize>(
    argument: T,
    result: f32,
    cases: [(u16, u16); N],
) -> T {
    let mut rounded = T::from_f32(result);
    #[unroll]
    for (hard, right) in cases {
        if argument.to_bits() == hard {
            rounded = T::from_bits(right);
        }
    }
    rounded
}
