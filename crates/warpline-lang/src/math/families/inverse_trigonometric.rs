//! The arcsine, arccosine and arctangent.

use super::Float;
use super::constants::{ASIN, ATAN, HALF_PI, HALF_PI_LOW};
use super::polynomial::horner;
use crate::device;

/// An arcsine as a head and a tail: that of `a` up to a half, and beyond that of `sqrt((1 - a) / 2)`,
/// which is half of `acos a`.
#[device]
fn reduced_asin(a: Float) -> (Float, Float) {
    let folded = a.mul_add(-0.5, 0.5);
    let square = if a > 0.5 { folded } else { a * a };
    let head = if a > 0.5 { folded.sqrt() } else { a };
    (head, head * square * horner(square, ASIN))
}

/// The arcsine in radians, within 2 ULP.
#[device]
pub fn asin(x: Float) -> Float {
    let (head, tail) = reduced_asin(x.abs());
    let unfolded = head.mul_add(-2.0, HALF_PI) + tail.mul_add(-2.0, HALF_PI_LOW);
    let magnitude = if x.abs() > 0.5 { unfolded } else { head + tail };
    magnitude.copysign(x)
}

/// The arccosine in radians, within 1 ULP.
#[device]
pub fn acos(x: Float) -> Float {
    let (head, tail) = reduced_asin(x.abs());
    let complement = HALF_PI - (head.copysign(x) + (tail.copysign(x) - HALF_PI_LOW));
    let half = if x > 0.0 { head + tail } else { HALF_PI - (head + (tail - HALF_PI_LOW)) };
    if x.abs() > 0.5 { 2.0 * half } else { complement }
}

/// `quarter_turns * pi / 2 + atan(slope)`, for a slope from -1 to 1.
#[device]
fn turned_atan(quarter_turns: Float, slope: Float) -> Float {
    let square = slope * slope;
    let tail = (slope * square).mul_add(horner(square, ATAN), quarter_turns * HALF_PI_LOW);
    quarter_turns.mul_add(HALF_PI, slope + tail)
}

/// The arctangent in radians, within 2 ULP.
#[device]
pub fn atan(x: Float) -> Float {
    let steep = x.abs() > 1.0;
    let slope = if steep { -1.0 / x.abs() } else { x.abs() };
    turned_atan(if steep { 1.0 } else { 0.0 }, slope).copysign(x)
}

/// The angle of the point `(x, y)`, from `-pi` to `pi`, within 2 ULP. Special cases are those of C.
#[device]
pub fn atan2(y: Float, x: Float) -> Float {
    let steep = y.abs() > x.abs();
    let rise = if steep { x.abs() } else { y.abs() };
    let run = if steep { y.abs() } else { x.abs() };
    // Two zeros lie on the x axis, and two infinities on a diagonal.
    let tie = if run == 0.0 { 0.0 } else { 1.0 };
    let slope = if rise == run { tie } else { rise / run };

    let leftward = x.is_sign_negative();
    let axis = if leftward { 2.0 } else { 0.0 };
    turned_atan(if steep { 1.0 } else { axis }, if steep == leftward { slope } else { -slope }).copysign(y)
}
