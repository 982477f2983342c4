//! Pairs of normal numbers, by Box and Muller's transform: a radius of `sqrt(-2 ln u)` at a uniform angle.
//!
//! A GPU can store an `f32` in the time of about 40 instructions, and its own logarithm and sine give other
//! bits than the CPU's. So `f32` has polynomials for just the ranges that occur, with no special cases. Each
//! interpolates its function at the Chebyshev points of its range.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};
use std::f64::consts::TAU;

use warpline_lang::math;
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

const PER_WORD: f32 = 1.0 / (1u64 << 32) as f32;
const SQRT_HALF_BITS: u32 = FRAC_1_SQRT_2.to_bits();
/// The lowest bit of an exponent field.
const OCTAVE: u32 = 1 << 23;

/// The coefficients have the lowest degree first.
#[device]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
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
    let radius = (-2.0 * math::ln(1.0 - wide_fraction(radius_bits))).sqrt();
    let (sine, cosine) = math::sin_cos(TAU * wide_fraction(angle_bits));
    [radius * cosine, radius * sine]
}

#[cfg(test)]
mod tests {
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
}
