//! The rest of `std` that device code can call: slices, options, conversions and free functions.

use std::array::from_fn;
use std::cmp::{self, max};
use std::mem::{self, swap};
use std::ops::Add;

use warpline::prelude::*;

use super::{mix, scrambled};

#[device]
fn chunks_and_windows(n: u32) -> u64 {
    let (mut values, size, mut digest) = (scrambled::<10>(n), n as usize % 12 + 1, 0);
    for (index, chunk) in values.chunks_mut(size).enumerate() {
        chunk[0] += (index * chunk.len()) as u32;
    }
    values.chunks_exact_mut(3).for_each(|chunk| chunk.reverse());
    let exact = values.chunks_exact(size);
    digest = mix(digest, exact.remainder().iter().sum::<u32>().into());
    for part in exact.chain(values.chunks(size).rev()).chain(values.windows(size).skip(1).step_by(2)) {
        digest = mix(digest, u64::from(part[0] * part[part.len() - 1]) + part.len() as u64);
    }
    let (pairs, rest) = values[1..].as_chunks::<2>();
    mix(digest, (pairs[n as usize % 4][1] + rest[0] + pairs.as_flattened()[3]).into())
}

#[device]
fn moving_elements(n: u32) -> [u32; 12] {
    let (mut values, at) = (scrambled::<12>(n), n as usize % 7);
    values.rotate_left(at);
    values[2..=9].rotate_right(at);
    values.copy_within(3..6, at);
    let (low, high) = values.split_at_mut(6);
    low[..2].swap_with_slice(&mut high[4..]);
    high[..at / 3].fill(20);
    low[4..].copy_from_slice(&high[1..3]);
    if let Some((first, rest)) = high.split_first_mut() {
        *first += *rest.last_mut().unwrap();
    }
    if let Some(part) = values.get_mut(at + 5..at + 7) {
        part.fill_with(|| n);
    }
    values
}

#[device]
fn sorting(n: u32) -> [[u32; 7]; 3] {
    let mut all = [scrambled(n); 3];
    all[0].sort_unstable();
    all[1].sort_by_key(|value| value % 3);
    all[2][1..].sort_by(|a, b| (b / 4).cmp(&(a / 4)).then_with(|| a.cmp(b)));
    all
}

#[device]
fn searching(n: u32) -> [usize; 3] {
    let squares: [u32; 9] = from_fn(|i| (i * i) as u32);
    let (part, values) = (&squares[..n as usize % 10], scrambled::<3>(n));
    let facts = [
        values.is_sorted(),
        values.contains(&7),
        part.starts_with(&[0, 1]),
        part.ends_with(&[9, 16]),
        part == [0, 1, 4],
        squares[..2] == *[0, n].as_slice().first_chunk::<2>().unwrap(),
        squares[1..3] != values[..2],
        values < [8, 8, 8],
        part.get(2..).is_some(),
        part.split_last().is_some_and(|(last, rest)| *last as usize > rest.len()),
    ];
    [
        part.binary_search(&(n / 3)).unwrap_or_else(|at| at + 100),
        part.partition_point(|&square| square < n / 2),
        facts.iter().fold(0, |bits, &fact| bits * 2 + usize::from(fact)),
    ]
}

#[device]
fn options(n: u32) -> [u32; 6] {
    let (even, large) = ((n & 1 == 0).then_some(n), n.checked_sub(30));
    let mut cache = large;
    *cache.get_or_insert(5) += 1;
    [
        even.xor(large).or(even.and(large)).map_or_else(|| 1, |value| value + 2),
        even.map(Some)
            .or(Some(large))
            .flatten()
            .filter(|&value| value > 9)
            .ok_or(n)
            .unwrap_or_else(|error| error * 2),
        even.zip(large).map(|(a, b)| a * b).unwrap_or_default(),
        cache.take().unwrap() + cache.replace(1).unwrap_or(7),
        u32::from(even < large) + 2 * u32::from(even.ok_or(()) == Ok(4)),
        even.max(large).into_iter().sum(),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
enum ParseError {
    NotADigit(u8),
    TooLarge,
}

#[device]
impl From<std::num::TryFromIntError> for ParseError {
    fn from(_: std::num::TryFromIntError) -> Self {
        Self::TooLarge
    }
}

#[device]
fn parse(text: &[u8]) -> Result<i8, ParseError> {
    let mut value = 0u32;
    for &byte in text {
        if !byte.is_ascii_digit() {
            return Err(ParseError::NotADigit(byte.to_ascii_uppercase()));
        }
        value = value * 10 + u32::from(byte - b'0');
    }
    Ok(value.try_into()?)
}

#[device]
fn conversions(n: u32) -> [i64; 5] {
    let text = [b'1', b'0' + n as u8 % 5, b'0' + n as u8];
    let parsed = match parse(&text) {
        Ok(value) => value.into(),
        Err(ParseError::NotADigit(byte)) => -i64::from(byte),
        Err(ParseError::TooLarge) => -1,
    };
    let pair: Result<[u8; 2], _> = text[n as usize % 3..].try_into();
    // SAFETY: any four bytes are two `u16`s.
    let halves = unsafe { mem::transmute::<f32, [u16; 2]>(n as f32 / 3.0) };
    [
        parsed,
        pair.map_or(0, |pair| u16::from_le_bytes(pair).into()),
        u8::try_from(n as i32 * 9 - 100).map_or(-1, i64::from),
        i64::from(halves[0]) - i64::from(halves[1]),
        (char::from(n as u8 + 50).is_ascii_alphabetic() as usize + size_of::<(u8, u32)>()) as i64,
    ]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, DeviceType)]
enum Priority {
    Idle = -1,
    #[default]
    Normal = 3,
    Urgent,
}

mod own {
    #[warpline::device]
    pub fn min<T: Copy>(first: T, _: T) -> T {
        first
    }
}

#[device]
fn free_functions(n: u32) -> [u32; 6] {
    use own::min;
    let (mut a, mut b, mut c) = (n, 30, [n; 2]);
    if a > b {
        swap(&mut a, &mut b);
    }
    let taken = mem::take(&mut c[0]) + mem::replace(&mut c[1], Default::default());
    let priority = [Priority::Urgent, Priority::Idle, Priority::Normal][n as usize % 3];
    let rank = u32::from(priority >= Priority::default()) + max(priority, Priority::Normal) as u32;
    [
        cmp::min(a, 9) + max(b, 40),
        min(n, 3),
        taken,
        c.into_iter().fold(1, Add::add),
        rank,
        Ord::clamp(n, 5, 50),
    ]
}

agree!(chunks_and_windows, moving_elements, sorting, searching, options, conversions, free_functions);
