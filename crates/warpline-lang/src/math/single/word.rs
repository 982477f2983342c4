//! The operations on 32-bit words that cannot be written for both widths at once.

use crate::device;

#[device]
pub fn from_bits(bits: u32) -> f32 {
    f32::from_bits(bits)
}

/// The high word and the low word of the product.
#[device]
pub fn widening_product(a: u32, b: u32) -> (u32, u32) {
    let product = a as u64 * b as u64;
    ((product >> 32) as u32, product as u32)
}
