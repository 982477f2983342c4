//! Pairs of normal numbers, by Box and Muller's transform: a radius of `sqrt(-2 ln u)` at a uniform angle.
//!
//! A GPU can store an `f32` in the time of about 40 instructions, and its own logarithm and sine give other
//! bits than the CPU's. So each type has polynomials for just the ranges that occur, with no special
//! cases. Each interpolates its function at the Chebyshev points of its range.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};
use std::f64::consts as wide;

use warpline_lang::Float;
use warpline_macros::device;

use super::uniform::wide_fraction;

/// `-2 ln(1 + f) / f`, for `1 + f` from `sqrt(1/2)` to `sqrt(2)`.
const LOGARITHM: [f32; 8] =
    [-1.9999999, 1.0000075, -0.66669214, 0.49937814, -0.39826697, 0.34556413, -0.32252496, 0.19790702];
/// `sin(t pi / 2) / t` in terms of `t^2`, from 0 to 1.
#[allow(clippy::approx_constant)]
const SINE: [f32; 5] = [1.5707964, -0.6459638, 0.07968992, -0.0046741436, 0.0001516717];
/// `cos(t pi / 2)`, likewise.
const COSINE: [f32; 5] = [0.99999994, -1.2336982, 0.25365067, -0.020810515, 0.0008581345];

/// The same three for `f64`.
#[rustfmt::skip]
const WIDE_LOGARITHM: [f64; 20] = [
    -2.0, 0.9999999999999984, -0.6666666666665182, 0.5000000000006719, -0.4000000000411385,
    0.3333333332698294, -0.28571428130396065, 0.24999999993627986, -0.2222224585709493, 0.20000025599607216,
    -0.18181117727130133, 0.1666529942600772, -0.1539627811921916, 0.1431861552600504, -0.13233832207459678,
    0.12089864497303753, -0.1200472524919362, 0.13586969850507072, -0.1249948865983042, 0.055158309770548856,
];
#[rustfmt::skip]
const WIDE_SINE: [f64; 9] = [
    wide::FRAC_PI_2, -0.6459640975062462, 0.07969262624616565, -0.004681754135304255, 0.0001604411847130916,
    -3.5988430204672576e-6, 5.6921364280986254e-8, -6.684416831856085e-10, 5.87297574479995e-12,
];
#[rustfmt::skip]
const WIDE_COSINE: [f64; 9] = [
    1.0, -1.233700550136169, 0.25366950790103104, -0.02086348076317886, 0.0009192602739434877,
    -2.5202039782228713e-5, 4.7108307433635577e-7, -6.382235924529259e-9, 6.3317327178079e-11,
];

const PER_WORD: f32 = 1.0 / (1u64 << 32) as f32;
const SQRT_HALF_BITS: u32 = FRAC_1_SQRT_2.to_bits();
/// The lowest bit of an exponent field.
const OCTAVE: u32 = 1 << 23;
const WIDE_SQRT_HALF_BITS: u64 = wide::FRAC_1_SQRT_2.to_bits();
/// That bit of an `f64`, within its high word.
const WIDE_OCTAVE: u32 = 1 << 20;

/// The coefficients have the lowest degree first.
#[device]
fn polynomial<T: Float, const N: usize>(x: T, coefficients: [T; N]) -> T {
    let mut value = coefficients[N - 1];
    #[unroll]
    for i in 1..N {
        value = value.mul_add(x, coefficients[N - 1 - i]);
    }
    value
}

/// The least `u` is 2^-33, so no magnitude is over 6.77.
#[device]
pub(super) fn single_pair(radius_bits: u32, angle_bits: u32) -> [f32; 2] {
    let u = (radius_bits as f32).mul_add(PER_WORD, 0.5 * PER_WORD);
    let octaves = u.to_bits().wrapping_sub(SQRT_HALF_BITS) & !(OCTAVE - 1);
    let f = f32::from_bits(u.to_bits().wrapping_sub(octaves)) - 1.0;
    let square = (octaves as i32 as f32).mul_add(-2.0 * LN_2 / OCTAVE as f32, f * polynomial(f, LOGARITHM));
    // The angle covers half the circle, and its lowest bit chooses the half.
    let radius = f32::from_bits(square.sqrt().to_bits() ^ (angle_bits << 31));
    let t = angle_bits as i32 as f32 * (2.0 * PER_WORD);
    [radius * polynomial(t * t, COSINE), radius * t * polynomial(t * t, SINE)]
}

/// The least `u` is 2^-53, so no magnitude is over 8.58.
#[device]
pub(super) fn double_pair(radius_bits: u64, angle_bits: u64) -> [f64; 2] {
    let u = 1.0 - wide_fraction(radius_bits);
    let octaves = (u.to_bits().wrapping_sub(WIDE_SQRT_HALF_BITS) >> 32) as u32 & !(WIDE_OCTAVE - 1);
    let f = f64::from_bits(u.to_bits().wrapping_sub((octaves as u64) << 32)) - 1.0;
    let per_octave = -2.0 * wide::LN_2 / WIDE_OCTAVE as f64;
    let square = (octaves as i32 as f64).mul_add(per_octave, f * polynomial(f, WIDE_LOGARITHM));
    let radius = f64::from_bits(square.sqrt().to_bits() ^ (angle_bits << 63));
    let t = angle_bits as i64 as f64 * (1.0 / (1u64 << 63) as f64);
    [radius * polynomial(t * t, WIDE_COSINE), radius * t * polynomial(t * t, WIDE_SINE)]
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{FRAC_PI_2, TAU};

    use super::*;

    #[test]
    fn the_polynomials_give_the_transform_to_single_precision() {
        let edges =
            (0..32).flat_map(|shift| [1u32 << shift, u32::MAX >> shift, u32::MAX << shift]).chain([0]);
        let scattered = (0..50_000u32).map(|i| i.wrapping_mul(0x9e37_79b9));
        let pairs = edges.clone().flat_map(|a| edges.clone().map(move |b| (a, b)));
        for (a, b) in pairs.chain(scattered.map(|a| (a, a.wrapping_mul(a).rotate_left(9)))) {
            let u = f64::from(((f64::from(a as f32) + 0.5) / 2f64.powi(32)) as f32);
            let radius = (-2.0 * u.ln()).sqrt();
            let angle = TAU * (f64::from(b as i32) / 2f64.powi(33) + f64::from(b & 1) / 2.0);
            for (found, expected) in single_pair(a, b).into_iter().zip([angle.cos(), angle.sin()]) {
                assert!((f64::from(found) - radius * expected).abs() <= 5e-7 * radius, "{a} {b}");
            }
        }
    }

    #[test]
    fn the_wide_polynomials_give_it_to_double_precision() {
        let edges =
            (0..64).flat_map(|shift| [1u64 << shift, u64::MAX >> shift, u64::MAX << shift]).chain([0]);
        let scattered = (0..50_000u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let pairs = edges.clone().flat_map(|a| edges.clone().map(move |b| (a, b)));
        for (a, b) in pairs.chain(scattered.map(|a| (a, a.wrapping_mul(a).rotate_left(9)))) {
            let radius = (-2.0 * (1.0 - (a >> 11) as f64 / 2f64.powi(53)).ln()).sqrt();
            let (angle, signed) =
                (FRAC_PI_2 * (b as i64 as f64 / 2f64.powi(63)), [radius, -radius][b as usize & 1]);
            for (found, expected) in double_pair(a, b).into_iter().zip([angle.cos(), angle.sin()]) {
                assert!((found - signed * expected).abs() <= 1e-15 * radius, "{a} {b}");
            }
        }
    }
}
