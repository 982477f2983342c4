//! The gamma function and its logarithm, both from one logarithm carried in a pair.

use super::Float;
use super::constants::{
    EXP_LIMIT, LN_GAMMA_NEAR, LN_GAMMA_SLOPE, LN_GAMMA_SLOPE_LOW, SIN_PI_OVER_PI, STIRLING, STIRLING_OFFSET,
    STIRLING_OFFSET_LOW,
};
use super::exponential::exp_of_pair;
use super::logarithm::ln_as_pair;
use super::pair::{Pair, add, multiply, negate, ordered_sum, small_product_plus, times};
use super::polynomial::horner;
use crate::device;

/// From this magnitude on, Stirling's series is used.
const FAR: Float = 8.0;

/// `ln gamma(a)` by Stirling's series.
#[device]
fn stirling(a: Float) -> Pair {
    let ln = ln_as_pair(a);
    let main = multiply(ordered_sum(a, -0.5), (ln.0 - 1.0, ln.1));
    let inverse = 1.0 / a;
    let series = horner(inverse * inverse, STIRLING);
    add(main, small_product_plus(inverse, series, (STIRLING_OFFSET, STIRLING_OFFSET_LOW)))
}

/// `ln |gamma(x)|`, and a number with the sign of `gamma(x)`. The logarithm is not finite if it
/// overflows, or if `x` is a pole or is not finite.
#[device]
#[inline(never)]
fn signed_ln_gamma(x: Float) -> (Pair, Float) {
    let n = x.round_ties_even();
    let f = x - n;

    // gamma(x) is e^base * factor for n >= 2, and the reciprocal of that otherwise.
    let mut factor: Pair = (1.0, 0.0);
    let base = if x.abs() < FAR {
        // gamma(x + 1) = x gamma(x) leads from 2 + f to n + f.
        let mut step = n.min(2.0);
        while step < n.max(2.0) {
            factor = multiply(factor, ordered_sum(step, f));
            step += 1.0;
        }
        let near =
            times(small_product_plus(f, horner(f, LN_GAMMA_NEAR), (LN_GAMMA_SLOPE, LN_GAMMA_SLOPE_LOW)), f);
        if n < 2.0 { negate(near) } else { near }
    } else {
        let far = stirling(x.abs());
        if x > 0.0 {
            return (far, 1.0);
        }
        // The reflection formula: 1 / gamma(x) = gamma(-x) (-x) sin(pi x) / pi.
        let sine = small_product_plus(f, f * f * horner(f * f, SIN_PI_OVER_PI), (f, 0.0));
        factor = times(sine, if (0.5 * n).trunc() == 0.5 * n { -x } else { x });
        far
    };

    let ln_factor = ln_as_pair(factor.0.abs());
    let total = add(base, (ln_factor.0, ln_factor.1 + factor.1 / factor.0));
    (if n < 2.0 { negate(total) } else { total }, factor.0)
}

/// The gamma function, within 2 ULP. Exact at the integers whose factorials are representable.
///
/// It is NaN at the negative integers, and infinite at zero, with the zero's sign.
#[device]
pub fn gamma(x: Float) -> Float {
    let (ln, sign) = signed_ln_gamma(if x > EXP_LIMIT { EXP_LIMIT } else { x });
    if x == 0.0 { Float::INFINITY.copysign(x) } else { exp_of_pair(ln).copysign(sign) }
}

/// `ln |gamma(x)|`, within 2 ULP. It is infinite at the poles.
///
/// From -2.27 down to -10 in `f32`, and to -23 in `f64`, it crosses zero again and again. There, the
/// error in a result smaller than 1 is measured in ULP of 1.
#[device]
pub fn ln_gamma(x: Float) -> Float {
    let (ln, _) = signed_ln_gamma(x).0;
    // Adding zero makes the zeros at 1 and 2 positive.
    if ln.is_finite() || x.is_nan() { ln + 0.0 } else { Float::INFINITY }
}
