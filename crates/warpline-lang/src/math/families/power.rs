//! Powers with any base, as `e^(y ln x)` with the exponent carried in a pair.

use super::Float;
use super::exponential::exp_of_pair;
use super::logarithm::ln_as_pair;
use super::pair::{multiply, ordered_sum, product, times};
use crate::device;

/// `x^y`, within 1 ULP, and exact where the result is representable. Special cases are those of C's `pow`.
#[device]
pub fn powf(x: Float, y: Float) -> Float {
    let magnitude = exp_of_pair(times(ln_as_pair(x.abs()), y));
    let magnitude = if y == 0.0 || x.abs() == 1.0 { 1.0 } else { magnitude };
    let whole = y.trunc() == y;
    let odd = whole && (0.5 * y).trunc() != 0.5 * y;
    let signed = if odd { magnitude.copysign(x) } else { magnitude };
    if x < 0.0 && x.is_finite() && !whole { Float::NAN } else { signed }
}

/// `x^n`, within 1 ULP however great `n` is. A constant `n` from -1 to 4 costs only a few instructions.
#[device]
pub fn powi(x: Float, n: i32) -> Float {
    match n {
        -1 => 1.0 / x,
        0 => 1.0,
        1 => x,
        2 => x * x,
        3 => x * x * x,
        4 => {
            let (square, low) = product(x, x);
            let correction = 2.0 * square * low;
            square.mul_add(square, if correction.is_finite() { correction } else { 0.0 })
        }
        _ => {
            // An `f32` cannot hold every `i32`, but two can.
            let exponent = ordered_sum((n & !0xff) as Float, (n & 0xff) as Float);
            let magnitude = exp_of_pair(multiply(ln_as_pair(x.abs()), exponent));
            if n & 1 == 1 { magnitude.copysign(x) } else { magnitude }
        }
    }
}
