//! The user's own macros, and items inside a function.

use warpline::prelude::*;

use super::scrambled;
use crate::oracle::{download, upload};

macro_rules! functions {
    ($($name:ident($x:ident) = $body:expr;)*) => {$(
        #[device]
        fn $name($x: u32) -> u32 {
            let x = 7;
            assert_eq!($body * 2, $body + $body);
            x * $body
        }
    )*};
}

functions! {
    written_by_a_macro(x) = x * x + 1;
}

#[device]
macro_rules! at {
    ($matrix:expr, $row:expr, $column:expr) => {
        $matrix[$row * 3 + $column]
    };
}

#[device]
macro_rules! largest {
    ($only:expr) => { $only };
    ($first:expr, $($rest:expr),+) => {{
        let (first, rest) = ($first, largest!($($rest),+));
        if first > rest { first } else { rest }
    }};
}

#[device]
macro_rules! declare_halves {
    ($low:ident, $high:ident = $whole:expr) => {
        let whole = $whole;
        let ($low, $high) = (whole & 15, whole >> 4);
    };
}

#[device]
fn invoked(n: u32) -> [u32; 4] {
    let (mut matrix, first, whole) = (scrambled::<9>(n), n / 8, 1000);
    at!(matrix, 1 + 1, n as usize % 3) += 20;
    declare_halves!(low, high = n * 3);
    [2 * at!(matrix, 2, 1), largest!(3, low, first, high + 1), low + whole, high]
}

#[device]
fn defined_inside(n: u32) -> [u32; 4] {
    let mut state = scrambled::<4>(n);
    macro_rules! quarter_round {
        ($a:literal $b:literal by $amount:expr) => {
            state[$a] = state[$a].wrapping_add(state[$b]);
            state[$b] = (state[$b] ^ state[$a]).rotate_left($amount);
        };
    }
    for _ in 0..3 {
        quarter_round!(0 1 by 16);
        quarter_round! { 2 3 by n % 8 }
        quarter_round!(1 2 by 7);
    }
    state
}

#[device]
fn nested_items(n: u32) -> u32 {
    #[derive(Clone, Copy, DeviceType)]
    struct Scaled(u32);
    type Word = u32;
    const fn square(x: Word) -> Word {
        x * x
    }
    static FACTOR: Word = square(3);

    fn gcd(a: Word, b: Word) -> Word {
        if b == 0 { a } else { gcd(b, a % b) }
    }

    fn scale(value: Word) -> Scaled {
        let mut total = 0;
        #[unroll]
        for _ in 0..FACTOR {
            total += value;
        }
        Scaled(total)
    }
    scale(gcd(n, 24)).0
}

agree!(written_by_a_macro, invoked, defined_inside, nested_items);

#[test]
fn in_a_device_fn() {
    let (first, matrix) = (5, [0, 1, 2, 3, 4, 9]);
    let mapped =
        upload(&[1usize, 2]).map(device_fn!(|column: usize| largest!(first, at!(matrix, 1, column))));
    assert_eq!(download(&mapped), [5, 9]);
}
