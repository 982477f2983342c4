//! Structs, enums, arrays, references and constants.

use warpline::prelude::*;

use super::{mix, scrambled};

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceType)]
struct Meters(f32);

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceType)]
struct Marker;

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceType)]
struct Body {
    alive: bool,
    position: [Meters; 2],
    id: u64,
    marker: Marker,
    charge: i16,
}

type Pair<T> = (T, T);

#[device]
fn structs(n: u32) -> Body {
    let id = n.into();
    let mut body = Body { id, marker: Marker, ..Default::default() };
    let copy = body;
    body.position[n as usize % 2].0 += 1.5;
    body.charge = -(n as i16);
    let pair: Pair<Body> = (copy, body);
    Body { alive: pair.0.charge != pair.1.charge, ..pair.1 }
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
#[repr(i16)]
enum Level {
    Low = -300,
    Next,
    High = 1 << 9,
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
enum Axis {
    X,
    Y,
    Z,
}

#[device]
fn discriminants(n: u32) -> [i64; 3] {
    let level = [Level::Low, Level::Next, Level::High][n as usize % 3];
    let axis = if n < 20 {
        Axis::X
    } else if level == Level::Next {
        Axis::Y
    } else {
        Axis::Z
    };
    let weight = match axis {
        Axis::X => 1,
        Axis::Y | Axis::Z => 2,
    };
    [level as i64, (level as u8).into(), [5, 6, 7][axis as usize] * weight]
}

#[derive(Clone, Copy, DeviceType)]
enum Either<L, R> {
    Left(L),
    Right(R),
    Neither,
}

#[device]
impl<L, R> Either<L, R> {
    fn flip(self) -> Either<R, L> {
        match self {
            Self::Left(left) => Either::Right(left),
            Self::Right(right) => Either::Left(right),
            Self::Neither => Either::Neither,
        }
    }
}

#[device]
fn generic_enums(n: u32) -> f64 {
    let mut choices = [Either::Neither; 3];
    choices[n as usize % 3] = if n > 30 { Either::Left(n as u8) } else { Either::Right((0.5, [n; 2])) };
    match choices[n as usize % 2].flip() {
        Either::Left((scale, [a, b])) => scale * f64::from(a * b),
        Either::Right(byte) => byte.into(),
        Either::Neither => -1.0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
enum Fault {
    Odd,
    TooLarge(u32),
}

#[device]
fn halve(n: u32) -> Result<u32, Fault> {
    match n {
        50.. => Err(Fault::TooLarge(n)),
        _ if n % 2 == 1 => Err(Fault::Odd),
        _ => Ok(n / 2),
    }
}

#[device]
fn quarter(n: u32) -> Result<u32, Fault> {
    halve(halve(n)?)
}

#[device]
fn sum_of_neighbours(values: &[u32], at: usize) -> Option<u32> {
    Some(values.get(at.checked_sub(1)?)? + values.get(at + 1)?)
}

#[device]
fn question_marks(n: u32) -> [u32; 2] {
    let first = match quarter(n) {
        Ok(value) => value,
        Err(Fault::Odd) => 100,
        Err(Fault::TooLarge(value)) => value * 10,
    };
    [first, sum_of_neighbours(&scrambled::<5>(n), n as usize % 6).unwrap_or(99)]
}

#[device]
fn nested_arrays(n: u32) -> [[u32; 3]; 2] {
    let mut grid = [[1; 3]; 2];
    grid[n as usize % 2][n as usize % 3] = n;
    let row = grid[0];
    grid[0] = grid[1].map(|value| value * 2);
    grid[1] = std::array::from_fn(|i| row[2 - i] + i as u32);
    grid
}

#[device]
fn a_large_array(n: u32) -> u64 {
    let mut composite = [false; 600];
    for i in 2..25 {
        for multiple in (i * i..600).step_by(i) {
            composite[multiple] = true;
        }
    }
    let before = composite;
    composite[n as usize * 8] ^= true;
    (0..600).filter(|&i| !composite[i] || !before[i]).fold(0, |digest, i| mix(digest, i as u64))
}

#[derive(DeviceType)]
struct Cursor<'a> {
    rest: &'a [u32],
    total: &'a mut u32,
}

#[device]
impl<'a> Cursor<'a> {
    fn advance(&mut self) -> Option<&'a u32> {
        let [first, rest @ ..] = self.rest else { return None };
        self.rest = rest;
        *self.total += first;
        Some(first)
    }
}

#[device]
fn larger<'a>(a: &'a mut u32, b: &'a mut u32) -> &'a mut u32 {
    if *a > *b { a } else { b }
}

#[device]
fn references(n: u32) -> [u32; 3] {
    let (values, mut total, mut other) = (scrambled::<5>(n), 0, 20);
    let mut cursor = Cursor { rest: &values, total: &mut total };
    while cursor.advance().is_some_and(|&value| value > 2) {}
    let left = cursor.rest.len() as u32;
    *larger(&mut total, &mut other) += 1000;
    let twice = &&total;
    [**twice + twice.pow(2), other, left]
}

const CRC_TABLE: [u32; 256] = {
    let (mut table, mut step) = ([0; 256], 0);
    while step < 256 * 8 {
        let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = (value >> 1) ^ (0xedb8_8320 * (value & 1));
        step += 1;
    }
    table
};
static OFFSETS: [(i8, f32); 3] = [(-1, 0.25), (0, 0.5), (1, 0.25)];
const ROWS: &[&[u16]] = &[&[1], &[2, 3], &[], &[4, 5, 6]];
const LEVELS: [Option<Level>; 3] = [None, Some(Level::Low), Some(Level::High)];

#[device]
fn tables(n: u32) -> [u32; 5] {
    const LOCAL: [u32; 2] = [7, 11];
    let mut crc = !n;
    for &byte in b"warp" {
        crc = CRC_TABLE[usize::from(crc as u8 ^ byte)] ^ (crc >> 8);
    }
    let blurred: f32 = OFFSETS.iter().map(|&(offset, weight)| (n as f32 + f32::from(offset)) * weight).sum();
    let mut copy = LOCAL;
    copy[n as usize % 2] += LOCAL[1];
    let level = LEVELS[n as usize % 3].map_or(0, |level| level as u32);
    [crc, blurred.to_bits(), ROWS[n as usize % 4].iter().sum::<u16>().into(), copy[0] * copy[1], level]
}

#[device]
fn wide_integers(n: u32) -> [i128; 3] {
    let state = u128::from(n + 1).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
    let signed = state as i128 >> (n % 100);
    [signed / -1_000_003, (state % (u128::from(u64::MAX) + 2)) as i128, signed.rotate_left(n) ^ -5]
}

#[device]
fn unchecked_access(n: u32) -> [u32; 4] {
    let mut values = scrambled::<4>(n);
    let at = n as usize % 3;
    // SAFETY: `at` and `at + 1` are below 4.
    unsafe {
        *values.get_unchecked_mut(at) += *values.get_unchecked(at + 1);
        *values.as_mut_ptr().add(at + 1) = 50;
    }
    values
}

agree!(
    structs,
    discriminants,
    generic_enums,
    question_marks,
    nested_arrays,
    a_large_array,
    references,
    tables,
    wide_integers,
    unchecked_access,
);
