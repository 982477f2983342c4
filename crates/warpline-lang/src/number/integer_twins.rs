//! Twins for the methods that `std`'s integers have and [`Integer`] leaves out.
//!
//! rustc checks each call against `std`, so a method is there for the types, and from the Rust version,
//! that `std` has it for.

use super::integer::quotient_overflows;
use super::{Integer, Number};
use crate::device;

#[device]
#[allow(dead_code)]
fn checked<T>(outcome: (T, bool)) -> Option<T> {
    (!outcome.1).then_some(outcome.0)
}

#[device(twins_only)]
#[doc(hidden)]
pub trait IntegerTwins: Integer {
    fn min_value() -> Self {
        Self::MIN
    }

    fn max_value() -> Self {
        Self::MAX
    }

    fn to_le(self) -> Self {
        self
    }

    fn from_le(value: Self) -> Self {
        value
    }

    fn to_be(self) -> Self {
        self.swap_bytes()
    }

    fn from_be(value: Self) -> Self {
        value.swap_bytes()
    }

    fn overflowing_add_signed(self, other: Self::Signed) -> (Self, bool) {
        let sum = self.wrapping_add_signed(other);
        (sum, (sum < self) != other.is_negative())
    }

    fn overflowing_sub_signed(self, other: Self::Signed) -> (Self, bool) {
        let difference = self.wrapping_sub_signed(other);
        (difference, (difference > self) != other.is_negative())
    }

    fn overflowing_add_unsigned(self, other: Self::Unsigned) -> (Self, bool) {
        let sum = self.wrapping_add_unsigned(other);
        (sum, sum < self)
    }

    fn overflowing_sub_unsigned(self, other: Self::Unsigned) -> (Self, bool) {
        let difference = self.wrapping_sub_unsigned(other);
        (difference, difference > self)
    }

    #[track_caller]
    fn overflowing_div(self, other: Self) -> (Self, bool) {
        (self.wrapping_div(other), quotient_overflows(self, other))
    }

    #[track_caller]
    fn overflowing_rem(self, other: Self) -> (Self, bool) {
        (self.wrapping_rem(other), quotient_overflows(self, other))
    }

    #[track_caller]
    fn overflowing_div_euclid(self, other: Self) -> (Self, bool) {
        (self.wrapping_div_euclid(other), quotient_overflows(self, other))
    }

    #[track_caller]
    fn overflowing_rem_euclid(self, other: Self) -> (Self, bool) {
        (self.wrapping_rem_euclid(other), quotient_overflows(self, other))
    }

    fn overflowing_neg(self) -> (Self, bool) {
        Self::ZERO.overflowing_sub(self)
    }

    fn overflowing_abs(self) -> (Self, bool) {
        (self.wrapping_abs(), self.wrapping_abs().is_negative())
    }

    fn overflowing_shl(self, amount: u32) -> (Self, bool) {
        (self.wrapping_shl(amount), amount >= Self::BITS)
    }

    fn overflowing_shr(self, amount: u32) -> (Self, bool) {
        (self.wrapping_shr(amount), amount >= Self::BITS)
    }

    fn overflowing_pow(self, mut exponent: u32) -> (Self, bool) {
        let (mut base, mut power, mut overflowed) = (self, Self::ONE, false);
        while exponent > 0 {
            if exponent & 1 == 1 {
                let product = power.overflowing_mul(base);
                (power, overflowed) = (product.0, overflowed | product.1);
            }
            exponent >>= 1;
            // The last square is never used.
            let square = base.overflowing_mul(base);
            (base, overflowed) = (square.0, overflowed | (square.1 && exponent > 0));
        }
        (power, overflowed)
    }

    fn wrapping_sub_signed(self, other: Self::Signed) -> Self {
        self.wrapping_sub(other.cast())
    }

    fn wrapping_add_unsigned(self, other: Self::Unsigned) -> Self {
        self.wrapping_add(other.cast())
    }

    fn wrapping_sub_unsigned(self, other: Self::Unsigned) -> Self {
        self.wrapping_sub(other.cast())
    }

    #[track_caller]
    fn wrapping_div_euclid(self, other: Self) -> Self {
        if quotient_overflows(self, other) { self } else { self.div_euclid(other) }
    }

    #[track_caller]
    fn wrapping_rem_euclid(self, other: Self) -> Self {
        if quotient_overflows(self, other) { Self::ZERO } else { self.rem_euclid(other) }
    }

    fn checked_sub_signed(self, other: Self::Signed) -> Option<Self> {
        checked(self.overflowing_sub_signed(other))
    }

    fn checked_add_unsigned(self, other: Self::Unsigned) -> Option<Self> {
        checked(self.overflowing_add_unsigned(other))
    }

    fn checked_sub_unsigned(self, other: Self::Unsigned) -> Option<Self> {
        checked(self.overflowing_sub_unsigned(other))
    }

    fn checked_signed_diff(self, other: Self) -> Option<Self::Signed> {
        let difference = self.wrapping_sub(other).cast_signed();
        (difference.is_negative() == (self < other)).then_some(difference)
    }

    fn checked_div_euclid(self, other: Self) -> Option<Self> {
        if other == Self::ZERO { None } else { checked(self.overflowing_div_euclid(other)) }
    }

    fn checked_rem_euclid(self, other: Self) -> Option<Self> {
        if other == Self::ZERO { None } else { checked(self.overflowing_rem_euclid(other)) }
    }

    fn checked_pow(self, exponent: u32) -> Option<Self> {
        checked(self.overflowing_pow(exponent))
    }

    fn checked_next_multiple_of(self, other: Self) -> Option<Self> {
        if other == Self::ZERO { None } else { self.div_ceil(other).checked_mul(other) }
    }

    fn checked_next_power_of_two(self) -> Option<Self> {
        let power = self.next_power_of_two();
        (power != Self::ZERO).then_some(power)
    }

    fn checked_isqrt(self) -> Option<Self> {
        if self.is_negative() { None } else { Some(self.isqrt()) }
    }

    fn checked_ilog2(self) -> Option<u32> {
        if self.is_positive() { Some(self.ilog2()) } else { None }
    }

    fn checked_ilog10(self) -> Option<u32> {
        if self.is_positive() { Some(self.ilog10()) } else { None }
    }

    fn checked_ilog(self, base: Self) -> Option<u32> {
        if self.is_positive() && base > Self::ONE { Some(self.ilog(base)) } else { None }
    }

    fn saturating_add_signed(self, other: Self::Signed) -> Self {
        self.checked_add_signed(other).unwrap_or(if other.is_negative() { Self::MIN } else { Self::MAX })
    }

    fn saturating_sub_signed(self, other: Self::Signed) -> Self {
        self.checked_sub_signed(other).unwrap_or(if other.is_negative() { Self::MAX } else { Self::MIN })
    }

    fn saturating_add_unsigned(self, other: Self::Unsigned) -> Self {
        self.checked_add_unsigned(other).unwrap_or(Self::MAX)
    }

    fn saturating_sub_unsigned(self, other: Self::Unsigned) -> Self {
        self.checked_sub_unsigned(other).unwrap_or(Self::MIN)
    }

    #[track_caller]
    fn saturating_div(self, other: Self) -> Self {
        checked(self.overflowing_div(other)).unwrap_or(Self::MAX)
    }

    fn saturating_neg(self) -> Self {
        self.checked_neg().unwrap_or(Self::MAX)
    }

    fn saturating_abs(self) -> Self {
        self.checked_abs().unwrap_or(Self::MAX)
    }

    fn saturating_pow(self, exponent: u32) -> Self {
        let is_negative = self.is_negative() && exponent & 1 == 1;
        self.checked_pow(exponent).unwrap_or(if is_negative { Self::MIN } else { Self::MAX })
    }

    fn unbounded_shl(self, amount: u32) -> Self {
        self.checked_shl(amount).unwrap_or(Self::ZERO)
    }

    fn unbounded_shr(self, amount: u32) -> Self {
        self.checked_shr(amount).unwrap_or(if self.is_negative() { !Self::ZERO } else { Self::ZERO })
    }

    fn carrying_add(self, other: Self, carry: bool) -> (Self, bool) {
        let (partial, first) = self.overflowing_add(other);
        let (sum, second) = partial.overflowing_add(u8::from(carry).cast());
        (sum, first != second)
    }

    fn borrowing_sub(self, other: Self, borrow: bool) -> (Self, bool) {
        let (partial, first) = self.overflowing_sub(other);
        let (difference, second) = partial.overflowing_sub(u8::from(borrow).cast());
        (difference, first != second)
    }

    fn carrying_mul(self, other: Self, carry: Self) -> (Self, Self) {
        self.carrying_mul_add(other, carry, Self::ZERO)
    }

    fn carrying_mul_add(self, other: Self, carry: Self, addend: Self) -> (Self, Self) {
        let (partial, first) = self.wrapping_mul(other).overflowing_add(carry);
        let (low, second) = partial.overflowing_add(addend);
        (low, self.mul_high(other) + (u8::from(first) + u8::from(second)).cast())
    }
}

impl<T: Integer> IntegerTwins for T {}

#[device]
#[track_caller]
#[allow(dead_code)]
fn strictly<T>(outcome: (T, bool), verb: &'static str) -> T {
    assert!(!outcome.1, "attempt to {verb} with overflow");
    outcome.0
}

/// An operation's `strict_` form follows from its `overflowing_` one, and `unchecked_` from `wrapping_`.
macro_rules! overflow_policies {
    ($($overflowing:ident($($parameter:ident: $ty:ty)?) $verb:literal => $strict:ident;)*
     [$($wrapping:ident($($other:ident: $other_ty:ty)?) => $unchecked:ident;)*]) => {
        #[device(twins_only)]
        #[doc(hidden)]
        pub trait OverflowTwins: Integer {
            $(#[track_caller]
            fn $strict(self $(, $parameter: $ty)?) -> Self {
                strictly(self.$overflowing($($parameter)?), $verb)
            })*

            $(unsafe fn $unchecked(self $(, $other: $other_ty)?) -> Self {
                self.$wrapping($($other)?)
            })*
        }
    };
}

overflow_policies! {
    overflowing_add(other: Self) "add" => strict_add;
    overflowing_add_signed(other: Self::Signed) "add" => strict_add_signed;
    overflowing_add_unsigned(other: Self::Unsigned) "add" => strict_add_unsigned;
    overflowing_sub(other: Self) "subtract" => strict_sub;
    overflowing_sub_signed(other: Self::Signed) "subtract" => strict_sub_signed;
    overflowing_sub_unsigned(other: Self::Unsigned) "subtract" => strict_sub_unsigned;
    overflowing_mul(other: Self) "multiply" => strict_mul;
    overflowing_pow(exponent: u32) "multiply" => strict_pow;
    overflowing_div(other: Self) "divide" => strict_div;
    overflowing_div_euclid(other: Self) "divide" => strict_div_euclid;
    overflowing_rem(other: Self) "calculate the remainder" => strict_rem;
    overflowing_rem_euclid(other: Self) "calculate the remainder" => strict_rem_euclid;
    overflowing_neg() "negate" => strict_neg;
    overflowing_abs() "negate" => strict_abs;
    overflowing_shl(amount: u32) "shift left" => strict_shl;
    overflowing_shr(amount: u32) "shift right" => strict_shr;
    [
        wrapping_add(other: Self) => unchecked_add;
        wrapping_sub(other: Self) => unchecked_sub;
        wrapping_mul(other: Self) => unchecked_mul;
        wrapping_neg() => unchecked_neg;
        wrapping_shl(amount: u32) => unchecked_shl;
        wrapping_shr(amount: u32) => unchecked_shr;
    ]
}

impl<T: Integer> OverflowTwins for T {}
