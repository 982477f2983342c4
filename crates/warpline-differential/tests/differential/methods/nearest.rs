//! An oracle for rounding to `f16` and `bf16`, by a search among their values.
//!
//! `half`'s own `from_f64` cannot be one: it drops low bits, or rounds twice, by platform.

use std::cmp::Ordering;

use warpline::Float;

/// The nearest `T` to a value, given the nearest `f64` and the side of that on which the value lies.
pub fn rounded<T: Float<Bits = u16>>(near: f64, side: Ordering) -> T {
    if near.is_nan() {
        return T::NAN;
    }
    let side = if near < 0.0 { side.reverse() } else { side };
    let (value, infinity) = (|bits| T::from_bits(bits).to_f64(), T::INFINITY.to_bits());
    let passes = |bits: u16| {
        // Infinity stands one more step past the greatest finite value.
        let step =
            if bits + 1 == infinity { value(bits) - value(bits - 1) } else { value(bits + 1) - value(bits) };
        near.abs().total_cmp(&(value(bits) + step / 2.0)).then(side).then((bits % 2).cmp(&0)).is_gt()
    };
    let (mut low, mut high) = (0, infinity);
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) { low = middle + 1 } else { high = middle }
    }
    if near.is_sign_negative() { -T::from_bits(low) } else { T::from_bits(low) }
}

pub fn float<T: Float<Bits = u16>>(value: impl Into<f64>) -> T {
    rounded(value.into(), Ordering::Equal)
}

pub fn unsigned<T: Float<Bits = u16>>(value: u128) -> T {
    rounded(value as f64, value.cmp(&(value as f64 as u128)))
}

pub fn signed<T: Float<Bits = u16>>(value: i128) -> T {
    let magnitude: T = unsigned(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}

pub fn mul_add<T: Float<Bits = u16>>(a: T, b: T, c: T) -> T {
    // The product is exact, and so is the sum less its greater term.
    let (product, c) = (a.to_f64() * b.to_f64(), c.to_f64());
    let (greater, lesser) = if product.abs() > c.abs() { (product, c) } else { (c, product) };
    let sum = product + c;
    rounded(sum, lesser.partial_cmp(&(sum - greater)).unwrap_or(Ordering::Equal))
}
