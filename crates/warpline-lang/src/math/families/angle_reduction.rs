//! Splits an angle into quarter turns and a rest of about `pi / 4` at most.

use super::constants::{
    HALF_PI, HALF_PI_LOW, HALF_PI_LOWER, QUARTER_PI_WORD, TWO_OVER_PI, TWO_OVER_PI_WORDS,
};
use super::format::{BIAS, FRACTION_BITS, FRACTION_MASK, PRECISION, ROUNDER, SIGN_MASK, WIDTH};
use super::pair::{Pair, small_product_plus};
use super::word::{from_bits, widening_product};
use super::{Bits, Float, SignedBits};
use crate::device;

/// Up to here, three floats of `pi / 2` are enough, and the count of quarter turns is nearly right.
const HUGE: Float = ((1 as Bits) << (PRECISION - 7)) as Float;
const LAST_WORD: usize = TWO_OVER_PI_WORDS.len() - 1;

/// The count of quarter turns in `a`, valid modulo 4, and the rest. `a` is not negative.
///
/// The rest's high part has been rounded twice, and its low part makes up for one of those roundings.
#[device]
pub fn reduce_angle(a: Float) -> (Bits, Pair) {
    if a > HUGE {
        let (quarter_turns, rest) = reduce_huge_angle(a);
        return (quarter_turns, (rest, 0.0));
    }
    let shifted = a.mul_add(TWO_OVER_PI, ROUNDER);
    let k = shifted - ROUNDER;
    let rest = k.mul_add(-HALF_PI_LOW, k.mul_add(-HALF_PI, a));
    (shifted.to_bits(), small_product_plus(k, -HALF_PI_LOWER, (rest, 0.0)))
}

/// The word that starts `shift` bits into `high` and goes on into `low`.
#[device]
fn funnel(high: Bits, low: Bits, shift: u32) -> Bits {
    (high << shift) | ((low >> 1) >> (WIDTH - 1 - shift))
}

/// Payne and Hanek, "Radian reduction for trigonometric functions" (1983): the significand times the
/// three words of `2 / pi` that matter at this exponent. Earlier bits only add whole turns.
#[device]
#[inline(never)]
fn reduce_huge_angle(a: Float) -> (Bits, Float) {
    if a.is_infinite() {
        return (0, Float::NAN);
    }
    let significand = (a.to_bits() & FRACTION_MASK) | (FRACTION_MASK + 1);
    let start = ((a.to_bits() >> FRACTION_BITS) - BIAS) as u32 + (WIDTH - 2 - FRACTION_BITS);

    // The top two words of the product: two bits of quarter turns, then their fraction.
    let mut high: Bits = 0;
    let mut low: Bits = 0;
    let mut carry: Bits = 0;
    for i in 0..3 {
        let index = (start / WIDTH + 2 - i) as usize;
        let (first, second) = (index.min(LAST_WORD), (index + 1).min(LAST_WORD));
        let word = funnel(TWO_OVER_PI_WORDS[first], TWO_OVER_PI_WORDS[second], start % WIDTH);
        let (product_high, product_low) = widening_product(significand, word);
        let (digit, carried) = product_low.overflowing_add(carry);
        low = high;
        high = digit;
        carry = product_high + carried as Bits;
    }

    // A fraction of a half or more counts back from the next quarter turn.
    let fraction = funnel(high, low, 2);
    let backward = (fraction as SignedBits >> (WIDTH - 1)) as Bits;
    let quarter_turns = (high >> (WIDTH - 2)).wrapping_sub(backward);
    let (high, low) = (fraction ^ backward, (low << 2) ^ backward);

    // No float is so near a multiple of pi / 2 that the whole high word cancels.
    let zeros = high.leading_zeros() % WIDTH;
    let radians = widening_product(funnel(high, low, zeros), QUARTER_PI_WORD).0;
    let unit = (BIAS - (WIDTH - 1 + zeros) as Bits) << FRACTION_BITS;
    (quarter_turns, radians as Float * from_bits(unit | (backward & SIGN_MASK)))
}
