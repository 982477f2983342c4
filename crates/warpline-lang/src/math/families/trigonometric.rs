//! The sine, cosine and tangent.

use super::angle_reduction::reduce_angle;
use super::constants::{COS, SIN, TAN};
use super::format::{SIGN_MASK, WIDTH};
use super::pair::{divide, small_product_plus};
use super::polynomial::horner;
use super::word::from_bits;
use super::{Bits, Float};
use crate::device;

/// `value`, negated if the top bit of `sign` is set.
#[device]
fn flip(value: Float, sign: Bits) -> Float {
    from_bits(value.to_bits() ^ (sign & SIGN_MASK))
}

/// The sine and the cosine of an angle in radians: the same bits as [`sin()`] and [`cos()`], in little
/// more than the time of one.
#[device]
pub fn sin_cos(x: Float) -> (Float, Float) {
    let (quarter_turns, (r, _)) = reduce_angle(x.abs());
    let square = r * r;
    let sine = (r * square).mul_add(horner(square, SIN), r);
    let cosine = square.mul_add(horner(square, COS), 1.0);
    let odd = quarter_turns & 1 == 1;
    (
        flip(if odd { cosine } else { sine }, (quarter_turns << (WIDTH - 2)) ^ x.to_bits()),
        flip(if odd { sine } else { cosine }, quarter_turns.wrapping_add(1) << (WIDTH - 2)),
    )
}

/// The sine of an angle in radians, within 2 ULP however great the angle.
#[device]
pub fn sin(x: Float) -> Float {
    sin_cos(x).0
}

/// The cosine of an angle in radians, within 2 ULP however great the angle.
#[device]
pub fn cos(x: Float) -> Float {
    sin_cos(x).1
}

/// The tangent of an angle in radians, within 2 ULP however great the angle.
#[device]
pub fn tan(x: Float) -> Float {
    let (quarter_turns, (r, r_low)) = reduce_angle(x.abs());
    let square = r * r;
    let tangent = small_product_plus(r, square * horner(square, TAN), (r, r_low));
    let turned = divide((-1.0, 0.0), tangent).0;
    flip(if quarter_turns & 1 == 1 { turned } else { tangent.0 }, x.to_bits())
}
