//! Every cast between scalar types.

#![allow(clippy::unnecessary_cast)]

use warpline::{Number, bf16, f16};

use super::nearest;
use crate::suite::check;

#[test]
fn from_primitive_numbers() {
    macro_rules! suites {
        ($($oracle:ident as $Wide:ty: $($T:ty)*;)*) => {[$($(suite!(|a: $T, b: u8, c: u8| [
            (a as i8, a as u8), (a as i16, a as u16), (a as i32, a as u32), (a as i64, a as u64),
            (a as i128, a as u128), (a as isize, a as usize), (a as f32, a as f64),
            (a.cast::<f16>(), a.cast::<bf16>())
                => (nearest::$oracle::<f16>(a as $Wide), nearest::$oracle::<bf16>(a as $Wide)),
            // The line above, with the host's `cast` in place of the oracle.
            (a.cast::<f16>(), a.cast::<bf16>()),
        ]),)*)*]};
    }
    check(&suites! {
        signed as i128: i8 i16 i32 i64 i128 isize;
        unsigned as u128: u8 u16 u32 u64 u128 usize;
        float as f64: f32 f64;
    });
}

#[test]
fn from_16_bit_floats() {
    macro_rules! casts {
        ($T:ty: $($A:ident $B:ident),*) => {suite!(|a: $T, b: u8, c: u8| [
            $((a.cast::<$A>(), a.cast::<$B>()) => (f64::from(a) as $A, f64::from(a) as $B),)*
            (a.cast::<f16>(), a.cast::<bf16>()) => (nearest::float::<f16>(a), nearest::float::<bf16>(a)),
            (a.to_f32(), a.to_f64()), (f32::from(a), f64::from(a)),
        ])};
        ($T:ty) => { casts!($T: i8 u8, i16 u16, i32 u32, i64 u64, i128 u128, isize usize, f32 f64) };
    }
    check(&[casts!(f16), casts!(bf16)]);
}

#[test]
fn from_bool_and_char() {
    check(&[suite!(|a: bool, b: u8, c: u8| [
        (a as i8, a as u8),
        (a as i32, a as u64),
        (a as i128, a as u128),
        (f32::from(a), f64::from(a)),
        (b as char as i8, b as char as u128),
        (i64::from(b), f32::from(b)),
        (f16::from(b), bf16::from(b)),
    ])]);
}

/// Each is just past a tie of the narrow type, by less than `f32` can hold.
#[test]
fn narrowing_rounds_once() {
    let past_tie = |precision: i32| 1.0 + 0.5f64.powi(precision) + 0.5f64.powi(40);
    assert_eq!(past_tie(11).cast::<f16>(), f16::ONE + f16::EPSILON);
    assert_eq!(past_tie(8).cast::<bf16>(), bf16::ONE + bf16::EPSILON);
    assert_eq!(((1 << 30) + (1 << 22) + 1i32).cast::<bf16>().cast::<i32>(), (1 << 30) + (1 << 23));
}
