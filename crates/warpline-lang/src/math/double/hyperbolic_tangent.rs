//! `tanh` for `f64`, carried in pairs up to its last rounding.

use super::families::exponential::half_exp_m1;
use super::families::pair::{divide, ordered_sum, sum};
use crate::device;

/// From here on, the result is 1.
const LIMIT: f64 = 20.0;
/// Up to here, the result is the argument.
const TINY: f64 = 1e-9;

/// The hyperbolic tangent, within 1 ULP.
#[device]
pub fn tanh(x: f64) -> f64 {
    // tanh a = h / (h + 1), with h = (e^(2 a) - 1) / 2.
    let (head, tail) = half_exp_m1(2.0 * x.abs().min(LIMIT));
    let h = ordered_sum(head, tail);
    let (high, low) = sum(h.0, 1.0);
    let magnitude = divide(h, (high, low + h.1)).0;
    if x.abs() > TINY { magnitude.copysign(x) } else { x }
}
