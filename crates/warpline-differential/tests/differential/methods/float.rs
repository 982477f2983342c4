//! Every stable method of `std`'s floats, and the same for `f16` and `bf16`.

#![allow(deprecated, clippy::neg_cmp_op_on_partial_ord)]

use warpline::{bf16, f16, math};

use super::nearest;
use crate::suite::check;

/// On Arm, `std`'s `min` and `max` pass over only a quiet NaN. A device passes over any, as `std` says that it does.
fn quiet<T: warpline::Float>(value: T) -> T {
    if value.is_nan() { T::NAN } else { value }
}

/// What `std` and `half` both have. They may give either zero as the `min` of two, and adding 0 hides which.
macro_rules! shared {
    ($($T:ty)*) => {[$(suite!(|a: $T, b: $T, c: $T| [
        (a + b, a - b), (a * b, a / b), (a % b, -a), a * b + c,
        (a < b, a <= b), (a > b, a >= b), (a == b, a != b), (!(a < b), !(a >= b)),
        a.partial_cmp(&b).map(|order| order as i8), a.total_cmp(&b), a.classify(),
        (a.is_nan(), a.is_infinite()), (a.is_finite(), a.is_normal()), (a.is_sign_positive(), a.is_sign_negative()),
        (a.signum(), a.copysign(b)),
        (a.min(b) + <$T>::from(0u8), a.max(b) + <$T>::from(0u8))
            => (quiet(a).min(quiet(b)) + <$T>::from(0u8), quiet(a).max(quiet(b)) + <$T>::from(0u8)),
        if b <= c { a.clamp(b, c) } else { a },
        (a.to_bits(), <$T>::from_bits(b.to_bits() ^ 1)),
        (a.to_le_bytes()[1], <$T>::from_be_bytes(a.to_ne_bytes())),
        (<$T>::from_le_bytes(a.to_be_bytes()), <$T>::from_ne_bytes(a.to_le_bytes())),
    ])),*]};
}

#[test]
fn operators_and_predicates() {
    check(&shared!(f16 bf16 f32 f64));
}

#[test]
fn exact_methods_give_the_bits_of_std() {
    macro_rules! suites {
        ($($T:ty)*) => {[$(suite!(|a: $T, b: $T, c: $T| [
            (a.floor(), a.ceil()), (a.round(), a.round_ties_even()), (a.trunc(), a.fract()),
            (a.abs(), a.sqrt()), (a.recip(), a.mul_add(b, c)), (a.div_euclid(b), a.rem_euclid(b)),
            (a.to_degrees(), a.to_radians()), (a.next_up(), a.next_down()), (a.midpoint(b), a.abs_sub(b)),
            a.is_subnormal(), a.clamp(b, c),
            // Only a part of the result is used.
            if a.is_nan() { 0 } else { (a.min(b).to_bits() as u16) ^ (a.max(c).to_bits() as u16) }
                => if a.is_nan() { 0 } else { (a.min(quiet(b)).to_bits() as u16) ^ (a.max(quiet(c)).to_bits() as u16) },
            // SAFETY: the value is in range.
            if a.abs() < 1e9 { unsafe { a.to_int_unchecked::<i32>() } } else { 0 },
            // The host's side of the trait orders the zeros as a device does.
            (warpline::Float::min(a, b), warpline::Float::max(a, b)),
        ])),*]};
    }
    check(&suites!(f32 f64));
}

/// The tests of `math` hold these to their bounds.
#[test]
fn other_methods_are_those_of_math() {
    macro_rules! suites {
        ($($T:ty)*) => {[$(suites_of!($T: cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos sin_cos tan asin acos atan
            sinh cosh tanh asinh acosh atanh; powf log hypot atan2)),*]};
    }
    macro_rules! suites_of {
        ($T:ty: $($unary:ident)*; $($binary:ident)*) => {suite!(|a: $T, b: $T, c: i32| [
            $(a.$unary() => math::$unary(a),)*
            $(a.$binary(b) => math::$binary(a, b),)*
            a.powi(c) => math::powi(a, c),
            // A constant exponent takes a shorter way.
            (a.powi(2), a.powi(3)) => (math::powi(a, 2), math::powi(a, 3)),
        ])};
    }
    check(&suites!(f32 f64));
}

/// The tests of `math` try every argument on the functions that are missing here.
#[test]
fn methods_of_16_bit_floats_round_once() {
    use warpline::Float;

    macro_rules! halves {
        ($T:ty: $($exact:ident)*; $($function:ident)*; $($binary:ident)*) => {suite!(|a: $T, b: $T, c: $T| [
            $(a.$exact() => nearest::float::<$T>(f64::from(a).$exact()),)*
            $(math::$function(a) => <$T>::from_f32(math::$function(f32::from(a))),)*
            $(a.$binary(b) => <$T>::from_f32(math::$binary(f32::from(a), f32::from(b))),)*
            a.mul_add(b, c) => nearest::mul_add(a, b, c),
            // A product that ties, and an addend too small for `f32` to keep.
            a.mul_add(b, <$T>::MIN_POSITIVE_SUBNORMAL) => nearest::mul_add(a, b, <$T>::MIN_POSITIVE_SUBNORMAL),
            a.rem_euclid(b) => nearest::float::<$T>(f64::from(a).rem_euclid(b.into())),
            a.midpoint(b) => nearest::float::<$T>(f64::from(a).midpoint(b.into())),
            // These are the trait's on the host too.
            (a.mul_add(b, c), a.div_euclid(b)), (a.next_up(), a.next_down()), a.sin_cos(),
            (a.is_subnormal(), a.powi(-3)),
        ])};
        ($T:ty) => {
            halves!($T: abs sqrt floor ceil trunc round round_ties_even fract recip;
                cbrt exp_m1 ln_1p tan asin acos atan sinh cosh asinh acosh atanh erf erfc erfinv gamma ln_gamma; powf log hypot atan2)
        };
    }
    check(&[halves!(f16), halves!(bf16)]);
}
