//! Evenly spread floats, integers and truth values, from random bits.

use warpline_lang::{Float, Integer, Number};
use warpline_macros::device;

/// A multiple of half the type's epsilon, below 1. It is exact, so it never rounds up to 1. `T` has at
/// most 32 bits.
#[device]
pub(super) fn narrow_fraction<T: Float>(bits: u32) -> T {
    let step = T::EPSILON.to_f32() * 0.5;
    let precision = 127 - (step.to_bits() >> 23);
    T::from_f32((bits >> (32 - precision)) as f32 * step)
}

/// A multiple of 2^-53, below 1.
#[device]
pub(super) fn wide_fraction(bits: u64) -> f64 {
    (bits >> 11) as f64 * (f64::EPSILON * 0.5)
}

/// An integer from `least` to `greatest`: their span times a fraction of two words, rounded down. `Word`
/// is unsigned and no narrower than `T`, so no two values' chances differ by more than one part in
/// 2^`Word::BITS`. That needs no division and no loop.
#[device]
pub(super) fn between<T: Integer, Word: Integer>(low: Word, high: Word, least: T, greatest: T) -> T {
    let span = greatest.cast::<Word>().wrapping_sub(least.cast()).wrapping_add(Word::ONE);
    let (_, carry) = high.wrapping_mul(span).overflowing_add(low.mul_high(span));
    let offset = high.mul_high(span).wrapping_add(if carry { Word::ONE } else { Word::ZERO });
    // A span of every word has wrapped to zero.
    least.wrapping_add((if span == Word::ZERO { high } else { offset }).cast())
}

/// How many of the 2^32 words count as true.
#[device]
pub(super) fn true_words(probability: f64) -> u64 {
    (probability * 4_294_967_296.0).round_ties_even().cast()
}
