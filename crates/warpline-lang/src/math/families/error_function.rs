//! The error function, its complement and its inverse.

use super::Float;
use super::constants::{ERF_FAR, ERF_LIMIT, ERF_NEAR, ERFC, ERFC_LIMIT, ERFINV_FAR, ERFINV_NEAR};
use super::exponential::{exp_in_range, exp_of_pair};
use super::logarithm::ln;
use super::pair::{divide, product, small_product_plus, sum};
use super::polynomial::horner;
use crate::device;

/// The error function, within 1 ULP.
#[device]
pub fn erf(x: Float) -> Float {
    let a = x.abs();
    let near = a.mul_add(horner(a * a, ERF_NEAR), a);
    let far = 1.0 - exp_in_range(horner(a.min(ERF_LIMIT) - 1.0, ERF_FAR));
    let magnitude = if a >= 1.0 { far } else { near };
    magnitude.copysign(x)
}

/// `1 - erf(x)`, within 3 ULP even where it is tiny.
#[device]
pub fn erfc(x: Float) -> Float {
    // (1 + 2 a) e^(a^2) erfc a stays between 1 and 1.3, and is smooth in a / (a + 3): Shepherd and
    // Laframboise, "Chebyshev approximation of (1 + 2x) exp(x^2) erfc x in 0 <= x < infinity" (1981).
    let a = if x.abs() > ERFC_LIMIT { ERFC_LIMIT } else { x.abs() };
    let u = divide((a, 0.0), sum(a, 3.0)).0;
    let scaled = divide(small_product_plus(u, horner(u - 0.5, ERFC), (1.0, 0.0)), sum(2.0 * a, 1.0));
    let gaussian = exp_of_pair(product(-a, a));
    let tail = gaussian.mul_add(scaled.0, gaussian * scaled.1);
    if x < 0.0 { 2.0 - tail } else { tail }
}

/// The inverse of the error function, within 2 ULP.
#[device]
pub fn erfinv(x: Float) -> Float {
    // The change of variable is from Giles, "Approximating the erfinv function" (2011).
    let w = -ln(x.mul_add(-x, 1.0));
    if w > 5.0 {
        let s = w.sqrt();
        let magnitude = if s.is_finite() { s + horner(s - 3.5, ERFINV_FAR) } else { s };
        return magnitude.copysign(x);
    }
    x.mul_add(horner(w - 2.5, ERFINV_NEAR), x).copysign(x)
}
