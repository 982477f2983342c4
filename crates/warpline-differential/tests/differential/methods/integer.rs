//! Every stable arithmetic method of `std`'s integers.
//!
//! `Integer` is not imported, so each call on the host is `std`'s.

#![allow(clippy::legacy_numeric_constants, clippy::incompatible_msrv)]

use crate::suite::check;

/// What is lowered to instructions, differently at each width.
macro_rules! instructions {
    ($($T:ty)*) => {[$(suite!(|a: $T, b: $T, c: u32| [
        (a + b, a - b), a * b, a / b, a % b, (a & b, a | b), (a ^ b, !a), (a << c, a >> c), (a << b, a >> b),
        (a < b, a <= b), (a == b, a != b), a.cmp(&b), (a.min(b), a.max(b)),
        (a.wrapping_add(b), a.wrapping_sub(b)), (a.wrapping_mul(b), a.wrapping_neg()), a.overflowing_mul(b),
        (a.count_ones(), a.leading_zeros()), (a.reverse_bits(), a.swap_bytes()),
        (a.rotate_left(c), a.trailing_zeros()),
        (a.to_le_bytes()[0], <$T>::from_be_bytes(a.to_ne_bytes())),
        (a.to_be_bytes()[0], <$T>::from_le_bytes(a.to_be_bytes())),
    ])),*]};
}

#[test]
fn instructions_at_every_width() {
    check(&instructions!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize));
}

/// The host's side of `Integer`'s instructions, which generic code runs. The test above ties the device to `std`.
#[test]
fn the_trait_on_the_host() {
    use warpline::Integer;

    macro_rules! suites {
        ($($T:ty)*) => {[$(suite!(|a: $T, b: $T, c: u32| [
            (Integer::wrapping_add(a, b), Integer::wrapping_sub(a, b)),
            (Integer::wrapping_mul(a, b), Integer::wrapping_neg(a)),
            (Integer::count_ones(a), Integer::leading_zeros(a)),
            (Integer::reverse_bits(a), Integer::mul_high(a, b)),
        ])),*]};
    }
    check(&suites!(i8 u16 i32 u64 i128));
}

/// The methods that are written once for every width, and after them those of one signedness.
macro_rules! methods {
    ($T:ty, $Other:ty, |$a:ident, $other:ident| [$($own:expr),* $(,)?]) => {[
        suite!(|a: $T, b: $T, c: u32| [
            (a.count_zeros(), a.leading_ones()), (a.trailing_ones(), a.rotate_right(c)),
            (a.to_be(), <$T>::from_be(a)), (a.to_le(), <$T>::from_le(a)), <$T>::from_ne_bytes(a.to_le_bytes()),
            (<$T>::min_value(), <$T>::max_value()), (a.abs_diff(b), a.midpoint(b)),
            a.clamp(b.min(c as $T), b.max(c as $T)),
            a.div_euclid(b), a.rem_euclid(b), a.pow(c), a.isqrt(), a.ilog(b), a.ilog2(), a.ilog10(),
            (a.unbounded_shl(c), a.unbounded_shr(c)),
            a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b),
            a.checked_div_euclid(b), a.checked_rem_euclid(b), a.checked_neg(), a.checked_pow(c),
            a.checked_shl(c), a.checked_shr(c), a.checked_ilog(b), a.checked_ilog2(), a.checked_ilog10(),
        ]),
        suite!(|a: $T, b: $T, c: u32| [
            a.wrapping_div(b), a.wrapping_rem(b), a.wrapping_div_euclid(b), a.wrapping_rem_euclid(b),
            a.wrapping_pow(c), (a.wrapping_shl(c), a.wrapping_shr(c)),
            (a.saturating_add(b), a.saturating_sub(b)), (a.saturating_mul(b), a.saturating_pow(c)),
            a.saturating_div(b),
            a.overflowing_add(b), a.overflowing_sub(b), a.overflowing_div(b), a.overflowing_rem(b),
            a.overflowing_div_euclid(b), a.overflowing_rem_euclid(b), a.overflowing_neg(), a.overflowing_pow(c),
            a.overflowing_shl(c), a.overflowing_shr(c),
            // SAFETY: the checked form has found no overflow.
            a.checked_add(b).map(|_| unsafe { a.unchecked_add(b) }),
            // SAFETY: as above.
            a.checked_sub(b).map(|_| unsafe { a.unchecked_sub(b) }),
            // SAFETY: as above.
            a.checked_mul(b).map(|_| unsafe { a.unchecked_mul(b) }),
        ]),
        suite!(|$a: $T, $other: $Other, c: u32| [$($own),*]),
    ]};
}

#[test]
fn signed_methods() {
    macro_rules! suites {
        ($($T:ty, $Unsigned:ty;)*) => {[$(methods!($T, $Unsigned, |a, n| [
            (a.abs(), a.unsigned_abs()), (a.signum(), a.cast_unsigned()), (a.is_negative(), a.is_positive()),
            (-a, a.wrapping_abs()), (a.saturating_neg(), a.saturating_abs()),
            a.checked_abs(), a.overflowing_abs(), a.checked_isqrt(),
            a.checked_add_unsigned(n), a.checked_sub_unsigned(n),
            a.overflowing_add_unsigned(n), a.overflowing_sub_unsigned(n),
            (a.wrapping_add_unsigned(n), a.wrapping_sub_unsigned(n)),
            (a.saturating_add_unsigned(n), a.saturating_sub_unsigned(n)),
        ])),*]};
    }
    check(suites!(i8, u8; i32, u32; i128, u128;).as_flattened());
}

#[test]
fn unsigned_methods() {
    macro_rules! suites {
        ($($T:ty, $Signed:ty;)*) => {[$(methods!($T, $Signed, |a, n| [
            (a.cast_signed(), a.is_power_of_two()), a.next_power_of_two(), a.checked_next_power_of_two(),
            a.div_ceil(n as $T), a.is_multiple_of(n as $T),
            a.next_multiple_of(n as $T), a.checked_next_multiple_of(n as $T),
            a.checked_add_signed(n), a.overflowing_add_signed(n),
            (a.wrapping_add_signed(n), a.saturating_add_signed(n)),
        ])),*]};
    }
    check(suites!(u16, i16; u64, i64; u128, i128;).as_flattened());
}

#[test]
#[cfg_attr(not(rust_1_93), ignore = "needs Rust 1.93")]
fn methods_of_newer_rust() {
    #[cfg(not(rust_1_93))]
    panic!("this needs Rust 1.93");
    #[cfg(rust_1_93)]
    check(&[
        suite!(|a: i16, b: i16, c: u32| [
            a.strict_add(b),
            a.strict_sub(b),
            a.strict_mul(b),
            a.strict_div(b),
            a.strict_rem(b),
            a.strict_div_euclid(b),
            a.strict_rem_euclid(b),
            a.strict_neg(),
            a.strict_abs(),
            a.strict_pow(c),
            a.strict_shl(c),
            a.strict_shr(c),
            a.strict_add_unsigned(b as u16),
            a.strict_sub_unsigned(b as u16),
            // SAFETY: the value is odd, so it is not the least, and the shifts are under the width.
            unsafe { ((a | 1).unchecked_neg(), a.unchecked_shl(c % 16) ^ b.unchecked_shr(c % 16)) },
        ]),
        suite!(|a: u64, b: u64, c: i64| [
            a.strict_add_signed(c),
            a.strict_sub_signed(c),
            a.strict_neg(),
            a.strict_div(b),
            a.checked_sub_signed(c),
            a.overflowing_sub_signed(c),
            a.checked_signed_diff(b),
            (a.wrapping_sub_signed(c), a.saturating_sub_signed(c)),
            a.carrying_add(b, c < 0),
            a.borrowing_sub(b, c < 0),
            a.carrying_mul(b, c as u64),
            a.carrying_mul_add(b, c as u64, a ^ 1),
        ]),
    ]);
}
