//! Small programs as users write them, each with many features at once.

use std::f32::consts::PI;
use std::ops::{AddAssign, Div, Neg, Sub};

use warpline::prelude::*;

use super::mix;

/// The Mersenne Twister, whose state is too large for registers.
#[derive(DeviceType)]
struct Twister {
    state: [u32; 624],
    next: usize,
}

#[device]
impl Twister {
    const LEN: usize = 624;

    fn new(seed: u32) -> Self {
        let mut state = [seed; _];
        for i in 1..Self::LEN {
            let previous: u32 = state[i - 1];
            state[i] = (previous ^ (previous >> 30)).wrapping_mul(1_812_433_253).wrapping_add(i as _);
        }
        Self { state, next: 0 }
    }

    fn draw(&mut self) -> u32 {
        let Self { state, next } = self;
        let bits = state[*next] & 1 << 31 | state[(*next + 1) % Self::LEN] & !(1 << 31);
        state[*next] = state[(*next + 397) % Self::LEN] ^ (bits >> 1) ^ [0, 0x9908_b0df][bits as usize & 1];
        *next += 1;
        state[*next - 1]
    }
}

#[device]
fn a_large_struct(n: u32) -> u32 {
    let mut twister = Twister::new(n);
    (0..=n).map(|_| twister.draw()).fold(0, |a, b| a ^ b)
}

static SQUARES: [[u32; 256]; 128] = {
    let (mut table, mut i) = ([[0; 256]; 128], 0);
    while i < 256 * 128 {
        table[i / 256][i % 256] = (i * i) as u32;
        i += 1;
    }
    table
};

#[device]
fn a_table_too_large_for_constant_memory(n: u32) -> u32 {
    SQUARES[n as usize][n as usize * 3] ^ SQUARES[127 - n as usize][255]
}

#[derive(Clone, Copy, Default, DeviceType)]
struct Vec2<T = f32> {
    x: T,
    y: T,
}

#[device]
impl<T> Sub for Vec2<T>
where
    T: Sub<Output = T>,
{
    type Output = Self;

    fn sub(self, other: Self) -> Self::Output {
        Vec2 { x: self.x - other.x, y: self.y - other.y }
    }
}

#[device]
impl Div<f32> for Vec2 {
    type Output = Self;

    fn div(mut self, divisor: f32) -> Self {
        self.x /= divisor;
        self.y *= divisor.recip();
        self
    }
}

#[device]
impl Neg for &Vec2 {
    type Output = Vec2;

    fn neg(self) -> Vec2 {
        Vec2::default() - *self
    }
}

#[device]
impl AddAssign<&Self> for Vec2 {
    fn add_assign(&mut self, other: &Self) {
        *self = *self - -other;
    }
}

#[device]
impl Vec2 {
    const fn new(x: f32, y: f32) -> Self {
        Self { x, y }
    }

    #[inline]
    fn length(self) -> f32 {
        (self.x * self.x + self.y * self.y).sqrt()
    }

    #[host_only]
    #[allow(dead_code)]
    fn describe(self) -> String {
        format!("{} {}", self.x, self.y)
    }
}

#[derive(Clone, Copy, DeviceType)]
enum Figure {
    Circle { centre: Vec2, radius: f32 },
    Floor(f32),
}

#[derive(DeviceType)]
struct Hit<'scene> {
    distance: f32,
    figure: &'scene Figure,
}

const SCENE: [Figure; 3] = [
    Figure::Circle { centre: Vec2::new(3.0, 1.0), radius: PI / 4.0 },
    Figure::Floor(-2.0),
    Figure::Circle { centre: Vec2::new(-1.0, 4.0), radius: 1.5 },
];

#[device]
fn nearest(scene: &[Figure], point: Vec2) -> Option<Hit<'_>> {
    let mut best: Option<Hit> = None;
    for figure in scene {
        let distance = match figure {
            Figure::Circle { centre, radius } => (point - *centre).length() - radius,
            Figure::Floor(height) => point.y - height,
        };
        if best.as_ref().is_none_or(|hit| distance < hit.distance) {
            best = Some(Hit { distance, figure });
        }
    }
    best
}

#[device]
fn ray_marching(n: u32) -> [f32; 2] {
    let direction = Vec2::new(n as f32 - 35.0, 20.0 - (n % 40) as f32 + 0.5);
    let mut point = Vec2::default();
    for step in 0u8..16 {
        match nearest(&SCENE, point) {
            Some(Hit { distance: ..0.01, figure: Figure::Floor(_) }) => return [-1.0, step.into()],
            Some(Hit { distance, .. }) if distance >= 0.01 => {
                point += &(direction / (direction.length() / distance))
            }
            _ => break,
        }
    }
    [point.x, point.y]
}

#[device]
fn edit_distance(n: u32) -> usize {
    const WORDS: [&[u8]; 4] = [b"kitten", b"sitting", b"", "warpline".as_bytes()];
    let (a, b) = (WORDS[n as usize % 4], WORDS[n as usize / 4 % WORDS.len()]);
    let mut rows = [core::array::from_fn::<usize, 9, _>(|i| i); 2];
    let [previous, current] = &mut rows;
    for (i, x) in a.iter().enumerate() {
        current[0] = i + 1;
        for (j, y) in b.iter().enumerate() {
            let costs = [previous[j] + usize::from(x != y), previous[j + 1] + 1, current[j] + 1];
            current[j + 1] = costs.into_iter().min().expect("there are three");
        }
        core::mem::swap(previous, current);
    }
    previous[b.len()]
}

#[device]
trait Reducer<T> {
    fn apply(left: T, right: T) -> T;
}

#[derive(DeviceType)]
struct Sum;

#[device]
impl<T: Number> Reducer<T> for Sum {
    fn apply(left: T, right: T) -> T {
        left + right
    }
}

#[device]
fn life(n: u32) -> u64 {
    let mut cells = mix(n.into(), 7);
    let is_alive =
        |cells: u64, row: i32, column: i32| cells >> (row.rem_euclid(8) * 8 + column.rem_euclid(8)) & 1 == 1;
    for _ in 0..2 {
        let mut next = 0;
        for (row, column) in (0..8).flat_map(|row| (0..8).map(move |column| (row, column))) {
            let around = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)];
            let count =
                around.iter().map(|(i, j)| is_alive(cells, row + i, column + j) as u8).fold(0, Sum::apply);
            next |= u64::from(matches!((is_alive(cells, row, column), count), (true, 2) | (_, 3)))
                << (row * 8 + column);
        }
        cells = next;
    }
    cells
}

agree!(a_large_struct, a_table_too_large_for_constant_memory, ray_marching, edit_distance, life);
