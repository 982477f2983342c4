//! The operations on 64-bit words that cannot be written for both widths at once.

use crate::device;
use crate::number::mul_high;

#[device]
pub fn from_bits(bits: u64) -> f64 {
    f64::from_bits(bits)
}

/// The high word and the low word of the product.
#[device]
pub fn widening_product(a: u64, b: u64) -> (u64, u64) {
    (mul_high(a, b), a.wrapping_mul(b))
}
