//! Evaluates polynomials.

use super::Float;
use crate::device;

/// The polynomial with these coefficients, lowest degree first, at `x`.
#[device]
pub fn horner<const N: usize>(x: Float, coefficients: [Float; N]) -> Float {
    let mut value = coefficients[N - 1];
    for i in 1..N {
        value = value.mul_add(x, coefficients[N - 1 - i]);
    }
    value
}
