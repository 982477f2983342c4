//! Everyday Rust that needs the macros' special care: derived comparisons, borrowed `impl Trait`,
//! constructors as functions, and `std`'s wrappers.

use std::cmp::{Ordering, Reverse};
use std::num::Wrapping;

use warpline::ErrorKind;
use warpline::prelude::*;

use super::{mix, scrambled};
use crate::oracle::{fails, upload};

agree!(
    derived_orders,
    partial_orders,
    borrowed_impl_traits,
    constructors_as_functions,
    names_of_heap_types,
    wrapping,
    reversed,
    arrays_of_two_lengths,
    generic_folds,
    generic_complex_numbers,
    conversion_to_the_same_type
);

/// Its variants are not declared in the order of their discriminants.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, DeviceType)]
#[repr(i8)]
enum Card<T> {
    Number(T, u8) = 5,
    Joker = -3,
    Face { rank: [T; 2] },
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, DeviceType)]
struct Hand {
    best: Card<u32>,
    #[cfg(false)]
    absent: u8,
    spare: Option<bool>,
}

#[device]
fn hand(n: u32) -> Hand {
    let best = match n % 3 {
        0 => Card::Number(n / 8, n as u8 % 2),
        1 => Card::Joker,
        _ => Card::Face { rank: [n % 2, n / 4] },
    };
    Hand { best, spare: (n > 4).then_some(n > 9) }
}

#[device]
fn derived_orders(n: u32) -> u64 {
    const JOKER: Card<u32> = Card::Joker;
    let mut hands = scrambled::<6>(n).map(hand);
    let [a, b, ..] = hands;
    let tests = [
        a == b,
        a != b,
        a < b,
        a <= b,
        a > b,
        a.max(b) == a,
        hands.contains(&hand(1)),
        matches!(a.best, JOKER),
    ];
    let digest = tests.iter().fold(a.cmp(&b) as u64, |digest, &test| mix(digest, test.into()));
    hands.sort();
    hands
        .iter()
        .fold(digest, |digest, own| mix(digest, (0..16).position(|n| hand(n) == *own).unwrap() as u64))
}

#[device]
#[derive(Clone, Copy, PartialEq, PartialOrd, DeviceType)]
struct Score(f32, u32);

#[device]
fn partial_orders(n: u32) -> [i8; 3] {
    let [a, b] = [n % 4, n / 4 % 4].map(|kind| [0.0, -0.0, 1.0, f32::NAN][kind as usize]);
    let (a, b) = (Score(a, n / 16), Score(b, 1));
    [a.partial_cmp(&b).map_or(9, |order: Ordering| order as i8), (a == b).into(), (a >= b).into()]
}

#[device]
trait Weight {
    fn weight(&self) -> u32;
}

#[device]
impl Weight for Score {
    fn weight(&self) -> u32 {
        self.1
    }
}

#[device]
fn weigh_two(thing: &impl Weight, counts: &mut impl Iterator<Item = u32>, report: &mut impl FnMut(u32)) {
    counts.take(2).for_each(|count| report(count * thing.weight()));
}

#[device]
fn borrowed_impl_traits(n: u32) -> u64 {
    let (mut digest, mut counts) = (0, n..);
    weigh_two(&Score(0.0, 3), &mut counts, &mut |weight| digest = mix(digest, weight.into()));
    mix(digest, counts.next().unwrap().into())
}

#[derive(Clone, Copy, DeviceType)]
struct Metres(u32);

#[derive(Clone, Copy, DeviceType)]
enum Solid {
    Box(u32),
    String(u8),
    Point,
}

#[device]
fn constructors_as_functions(n: u32) -> u32 {
    let lengths = scrambled::<3>(n).map(Metres);
    let solid = n.checked_sub(5).map_or(Solid::Point, Solid::Box);
    let failed = (n > 60).then_some(0u8).ok_or(n as u8).map_err(Solid::String);
    match (solid, failed) {
        (Solid::Box(side), Err(Solid::String(len))) => side * 100 + u32::from(len),
        _ => lengths[1].0,
    }
}

#[derive(Clone, Copy, DeviceType)]
struct Arc(u32);

#[device]
impl Arc {
    fn new(degrees: u32) -> Arc {
        Arc(degrees % 360)
    }
}

#[device]
fn names_of_heap_types(n: u32) -> u32 {
    let Solid::Box(side) = (if n > 3 { Solid::Box(n) } else { Solid::Point }) else { return 0 };
    Arc::new(side * 50).0
}

#[device]
fn wrapping(n: u32) -> [Wrapping<i8>; 6] {
    let (a, b) = (Wrapping((n * 64) as i8), Wrapping((n as i8 - 8) | 1));
    let mut c = a * b + a - b;
    c *= b;
    c ^= a;
    c >>= n as usize;
    [a / b, a % b, c, -a | !b & c, b << n as usize, if a < b { a.max(c) } else { Wrapping((a == c).into()) }]
}

#[device]
fn reversed(n: u32) -> [u32; 6] {
    let mut values = scrambled::<6>(n);
    values.sort_by_key(|&value| (value % 2, Reverse(value)));
    values[0] += values.iter().map(Reverse).max().unwrap().0 % 4;
    values
}

#[device]
fn folds<T: Number>(values: [T; 3]) -> f32 {
    let sums = values.iter().sum::<T>() + values.iter().map(|&value| value * value).sum();
    (sums + values.iter().product() + values.into_iter().skip(1).product()).cast()
}

#[cfg(not(target_arch = "aarch64"))]
type Half = f16;
/// On Arm, `half` starts a product of `f16`s from 0, so the host is no oracle for that.
#[cfg(target_arch = "aarch64")]
type Half = bf16;

#[device]
fn generic_folds(n: u32) -> [f32; 3] {
    let values = scrambled::<3>(n);
    [folds(values), folds(values.map(f64::from)), folds(values.map(|value| (value % 8).cast::<Half>()))]
}

#[device]
fn orbit<T: Real>(c: Complex<T>) -> T {
    let mut z = c * c + c;
    z *= z.conj() / c - T::ONE;
    z.norm_sqr()
}

#[device]
fn generic_complex_numbers(n: u32) -> [f64; 2] {
    [orbit(Complex::new(n as f32, 0.3)).into(), orbit(Complex::new(0.7, f64::from(n)))]
}

#[device]
fn twice(length: impl Into<Metres>) -> u32 {
    length.into().0 * 2
}

#[device]
fn conversion_to_the_same_type(n: u32) -> u32 {
    twice(Metres(n))
}

#[kernel]
fn check_positive(name: &str, values: &[i32]) {
    assert!(values.iter().all(|&value| value > 0), "{name} must be positive");
}

#[test]
fn a_text_can_be_a_parameter() {
    fails(
        check_positive("the mass", &upload(&[1, -1])).launch(1),
        ErrorKind::Panic,
        &["the mass must be positive"],
    );
}

#[device]
fn arrays_of_two_lengths(n: u32) -> [u32; 2] {
    let (short, long) = ([n, 2], [3, 4, n]);
    let chosen: &[u32] = if n > 5 { &short } else { &long };
    let both: [&[u32]; 2] = [&short, &long];
    [chosen.iter().sum(), both[n as usize % 2].iter().product()]
}

#[derive(Clone, Copy, PartialEq, DeviceType)]
struct Cell(u32, u32);

#[allow(non_upper_case_globals)]
impl Cell {
    const Origin: Self = Self(0, 0);
}

#[test]
fn a_constant_that_is_named_like_a_variant_does_not_match_everything() {
    let at_origin = upload(&[1u32]).map(device_fn!(|n: u32| matches!(Cell(n, n), Cell::Origin)));
    let error = at_origin.to_vec().unwrap_err().to_string();
    assert!(error.contains("if `Origin` is a constant, it must be named in capitals"), "{error}");
}
