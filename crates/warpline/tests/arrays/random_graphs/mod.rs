//! Seeded random graphs of every kind of operation, against the host, fused and unfused.
//!
//! The steps hand each other integers, so every order of combining them gives the same result. Floats branch off from
//! those. `WARPLINE_TEST_SEEDS=a..b` runs other graphs.

mod order;
#[path = "../../../../warpline-ir/tests/ir/seeds.rs"]
pub mod seeds;
mod types;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use warpline::Selector;
use warpline::prelude::*;

use self::seeds::for_each_seed;
use crate::devices::device;
use crate::reference::{Host, with};

/// The most elements that a step sorts, counts or draws, which the sanitizer is slow at.
const MOST_SORTED: usize = 5000;

/// An associative operation that does not commute: it composes maps `x -> a * x + b` of 16-bit numbers.
#[device]
fn compose(first: i32, second: i32) -> i32 {
    let factor = second >> 16 | 1;
    (first >> 16 | 1).wrapping_mul(factor) << 16 | first.wrapping_mul(factor).wrapping_add(second) & 0xffff
}

#[derive(Clone)]
struct Pair(Array<i32>, Host);

struct Program {
    random: SmallRng,
    /// The values that are still in use.
    live: Vec<Pair>,
    log: Vec<String>,
}

impl Program {
    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    /// Like [`below`](Self::below), with a line in the log.
    fn choice(&mut self, limit: usize) -> usize {
        let choice = self.below(limit);
        self.log.push(format!("  choice {choice} of {limit}"));
        choice
    }

    fn shape(&mut self) -> Vec<usize> {
        let lengths = [1, 2, 3, 4, 7, 8, 12, 16, 31, 33, 64, 100, 257, 1024, 1100, 4099, 20_000];
        loop {
            let shape: Vec<usize> =
                (0..self.below(5)).map(|_| *lengths.choose(&mut self.random).unwrap()).collect();
            if shape.iter().product::<usize>() <= 40_000 {
                return shape;
            }
        }
    }

    fn fresh(&mut self, shape: &[usize]) -> Pair {
        let host = Host::from_fn(shape, |_| self.random.random_range(-1000..1000));
        Pair(Array::from_slice(&host.values, shape, &device()).unwrap(), host)
    }

    /// A value that broadcasts to a shape: one that is in use, or a new one that may be transposed.
    fn fitting(&mut self, shape: &[usize]) -> Pair {
        let fits = |other: &[usize]| {
            other.len() <= shape.len()
                && other.iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1)
        };
        let known: Vec<_> = self.live.iter().filter(|pair| fits(&pair.1.shape)).collect();
        match (known.choose(&mut self.random).map(|&pair| pair.clone()), self.below(4)) {
            (Some(known), 0 | 1) => known,
            (_, 2) => {
                let Pair(array, host) = self.fresh(&shape.iter().rev().copied().collect::<Vec<_>>());
                Pair(
                    array.t(),
                    Host::from_fn(shape, |index| host.at(&index.iter().rev().copied().collect::<Vec<_>>())),
                )
            }
            _ => {
                let shape: Vec<_> =
                    shape.iter().map(|&len| if self.below(3) == 0 { 1 } else { len }).collect();
                self.fresh(&shape)
            }
        }
    }

    fn elementwise(&mut self, Pair(x, host): Pair) -> Pair {
        let (Pair(y, other), constant) = (self.fitting(&host.shape), self.below(9) as i32);
        match self.below(6) {
            0 => Pair(x + &y, host.zip(&other, i32::wrapping_add)),
            1 => Pair(&x * y - constant, host.zip(&other, |a, b| a.wrapping_mul(b).wrapping_sub(constant))),
            2 => Pair(
                x.less(&y).if_else(&x, constant),
                host.zip(&other, |a, b| if a < b { a } else { constant }),
            ),
            3 => Pair(
                (&x, &y).map(device_fn!(|a: i32, b: i32| compose(a, b) ^ constant)),
                host.zip(&other, |a, b| compose(a, b) ^ constant),
            ),
            4 => Pair(x.cast::<i8>().cast::<i64>().square().cast(), host.map(|a| i32::from(a as i8).pow(2))),
            _ => Pair(x.copy(), host),
        }
    }

    /// A range on an axis that is not empty, and the indices that it has.
    fn range(&mut self, len: usize) -> (Selector, Vec<usize>) {
        let (start, end) = (self.below(len.min(3)), len - self.below(len.min(3)));
        let (start, step) = (start.min(end - 1), [1, 1, 1, 2, 3][self.below(5)]);
        match self.below(4) {
            0 => (s![end - 1..=start;-(step as isize)][0], (start..end).rev().step_by(step).collect()),
            _ => (s![start..end;step as isize][0], (start..end).step_by(step).collect()),
        }
    }

    fn view(&mut self, Pair(x, host): Pair, axis: usize) -> Pair {
        let (len, signed, rank) = (host.shape[axis], axis as isize, host.shape.len());
        match self.below(if host.values.len() > 20_000 { 6 } else { 11 }) {
            0 | 1 => {
                let mut order: Vec<_> = (0..rank).collect();
                order.shuffle(&mut self.random);
                let shape: Vec<_> = order.iter().map(|&axis| host.shape[axis]).collect();
                let source = |index: &[usize]| {
                    host.at(&(0..rank)
                        .map(|axis| index[order.iter().position(|&at| at == axis).unwrap()])
                        .collect::<Vec<_>>())
                };
                Pair(
                    x.permute(order.iter().map(|&axis| axis as isize).collect::<Vec<_>>()),
                    Host::from_fn(&shape, source),
                )
            }
            2 => {
                let (selector, indices) = self.range(len);
                Pair(
                    x.slice_axis(selector, signed),
                    host.along(axis, indices.len(), 0, |at| Some(indices[at])),
                )
            }
            3 => {
                let factors: Vec<_> =
                    (1..=300).filter(|&factor| host.values.len().is_multiple_of(factor)).collect();
                let factor = *factors.choose(&mut self.random).unwrap();
                let mut shape = vec![factor, host.values.len() / factor];
                shape.shuffle(&mut self.random);
                Pair(x.reshape(&shape), Host { shape, ..host })
            }
            4 => {
                let shift = self.below(3 * len);
                Pair(
                    x.roll(shift as isize - len as isize, signed),
                    host.along(axis, len, 0, |at| Some((at + 3 * len - shift) % len)),
                )
            }
            5 if rank == 2 => Pair(
                x.triu(1),
                Host::from_fn(&host.shape, |index| if index[1] > index[0] { host.at(index) } else { 0 }),
            ),
            6 if rank == 2 => Pair(
                x.diagonal(0),
                Host::from_fn(&[host.shape[0].min(host.shape[1])], |index| host.at(&[index[0]; 2])),
            ),
            7 => Pair(x.repeat(2, signed), host.along(axis, 2 * len, 0, |at| Some(at / 2))),
            8 => {
                let (mode, mut widths) = (self.below(5), vec![[0; 2]; rank]);
                widths[axis] = [self.below(5), self.below(3)];
                let [before, after] = widths[axis];
                let source = |at: usize| {
                    let (mut at, len) = (at as isize - before as isize, len as isize);
                    while !(0..len).contains(&at) {
                        at = match mode {
                            0 => return None,
                            1 => at.clamp(0, len - 1),
                            2 => at.rem_euclid(len),
                            3 if len == 1 => 0,
                            3 => {
                                if at < 0 {
                                    -at
                                } else {
                                    2 * len - 2 - at
                                }
                            }
                            _ => {
                                if at < 0 {
                                    -at - 1
                                } else {
                                    2 * len - 1 - at
                                }
                            }
                        };
                    }
                    Some(at as usize)
                };
                let padding = [
                    Padding::Constant(7),
                    Padding::Edge,
                    Padding::Wrap,
                    Padding::Reflect,
                    Padding::Symmetric,
                ][mode];
                Pair(x.pad(widths, padding), host.along(axis, before + len + after, 7, source))
            }
            9 => {
                let count = if host.values.len() > 4000 { 2 } else { [2, 3, 6][self.below(3)] };
                let joined = Host::from_fn(&with(&host.shape, axis, count * len), |index| {
                    host.at(&with(index, axis, index[axis] % len)) ^ (index[axis] / len) as i32
                });
                Pair(Array::concatenate((0..count).map(|part| &x ^ part as i32), signed), joined)
            }
            _ => Pair(x.reverse(signed), host.along(axis, len, 0, |at| Some(len - 1 - at))),
        }
    }

    fn reduction(&mut self, Pair(x, host): Pair, axis: usize) -> Pair {
        let axes: Vec<_> =
            (0..host.shape.len()).filter(|&other| other == axis || self.below(4) == 0).collect();
        let signed: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
        let (over, kind) = (Keep(&signed[..]), self.below(6));
        self.log.push(format!("  kind {kind} over {axes:?}"));
        let Pair(total, expected) = match kind {
            0 | 1 => Pair(
                x.sum_axis(over),
                host.reduce(&axes, |row| row.iter().fold(0, |a, &b| a.wrapping_add(b))),
            ),
            2 => Pair(
                x.max_axis(over) - x.min_axis(over),
                host.reduce(&axes, |row| row.iter().max().unwrap().wrapping_sub(*row.iter().min().unwrap())),
            ),
            5 => Pair(
                x.greater(900).any_axis(over).cast::<i32>() - x.less(990).all_axis(over).cast::<i32>(),
                host.reduce(&axes, |row| {
                    i32::from(row.iter().any(|&a| a > 900)) - i32::from(row.iter().all(|&a| a < 990))
                }),
            ),
            3 => Pair(
                x.argmin_axis(over).cast(),
                host.reduce(&axes, |row| (0..row.len()).min_by_key(|&at| row[at]).unwrap() as i32),
            ),
            _ => Pair(
                x.reduce_axis(over, 5, device_fn!(|a: i32, b: i32| compose(a, b))),
                host.reduce(&axes, |row| row.iter().fold(5, |a, &b| compose(a, b))),
            ),
        };
        match self.below(3) {
            0 => Pair(total, expected),
            1 => Pair(x - total, host.zip(&expected, i32::wrapping_sub)),
            _ => {
                let (centred, host) = (x ^ total, host.zip(&expected, |a, b| a ^ b));
                Pair(
                    &centred + centred.max_axis(over),
                    host.zip(&host.reduce(&axes, |row| *row.iter().max().unwrap()), i32::wrapping_add),
                )
            }
        }
    }

    fn scan(&mut self, Pair(x, host): Pair, axis: usize) -> Pair {
        let (array, operator): (_, fn(i32, i32) -> i32) = match self.choice(4) {
            3 => (x.cumprod(axis as isize), i32::wrapping_mul),
            0 => (x.cumsum(axis as isize), i32::wrapping_add),
            1 => (x.cummax(axis as isize), i32::max),
            _ => (x.scan(axis as isize, device_fn!(|a: i32, b: i32| compose(a, b))), compose),
        };
        Pair(
            array,
            host.change_lines(axis, |line| {
                (1..line.len()).for_each(|at| line[at] = operator(line[at - 1], line[at]))
            }),
        )
    }

    fn indexing(&mut self, Pair(x, mut host): Pair, axis: usize) -> Pair {
        let (len, signed) = (host.shape[axis], axis as isize);
        let Pair(indices, picks) = self.fresh(&with(&host.shape, axis, len.div_ceil(2)));
        let (indices, pick) =
            (indices % len as i32, |index: &[usize]| picks.at(index).rem_euclid(len as i32) as usize);
        match self.choice(5) {
            3 => {
                let Pair(mask, flags) = self.fitting(&host.shape);
                let mut x = x;
                x.assign_where(mask.less(0).broadcast_to(&host.shape), 9);
                Pair(x, host.zip(&flags, |value, flag| if flag < 0 { 9 } else { value }))
            }
            4 => {
                let mut order: Vec<_> = (0..len).collect();
                order.shuffle(&mut self.random);
                let shape = with(&vec![1; host.shape.len()], axis, len);
                let (places, old) = (Array::from_slice(&order, shape, &device()).unwrap(), host.clone());
                host.update(&old, axis, |index| order[index[axis]], |_, new| !new);
                Pair(x.scatter_along_axis(&places, !&x, signed), host)
            }
            0 => Pair(
                x.take_along_axis(&indices, signed),
                Host::from_fn(&picks.shape, |index| host.at(&with(index, axis, pick(index)))),
            ),
            1 => {
                let Pair(values, addends) = self.fitting(&picks.shape);
                host.update(&picks.zip(&addends, |_, addend| addend), axis, pick, i32::wrapping_add);
                Pair(x.scatter_add_along_axis(&indices, values, signed), host)
            }
            _ => {
                let limit = host.values[0];
                host.values.retain(|&value| value <= limit);
                Pair(x.select(&x.less_equal(limit)).unwrap(), Host { shape: vec![host.values.len()], ..host })
            }
        }
    }

    fn assignment(&mut self, Pair(mut x, mut host): Pair, axis: usize) -> Pair {
        let ((selector, indices), mut selectors) =
            (self.range(host.shape[axis]), vec![Selector::from(..); axis]);
        selectors.push(selector);
        let start = host.along(axis, indices.len(), 0, Some);
        let Pair(values, new) = match self.below(2) {
            0 => Pair(
                x.slice_axis(..indices.len(), axis as isize) + 1,
                start.map(|value| value.wrapping_add(1)),
            ),
            _ => self.fitting(&start.shape),
        };
        let adds = self.below(2) == 0;
        host.update(
            &start.zip(&new, |_, new| new),
            axis,
            |index| indices[index[axis]],
            |old, new| if adds { old.wrapping_add(new) } else { new },
        );
        let mut part = x.slice_mut(selectors);
        if adds {
            part += values
        } else {
            part.assign(values)
        }
        Pair(x, host)
    }

    fn step(&mut self) {
        // Mostly the newest, and often for the last time, so that chains form and memory is reused.
        let number = if self.below(4) == 0 { self.below(self.live.len()) } else { self.live.len() - 1 };
        let pair = if self.below(3) == 0 { self.live[number].clone() } else { self.live.remove(number) };
        let (rank, kind) = (pair.1.shape.len(), self.below(22));
        let axis = self.below(rank.max(1));
        self.log.push(format!("operation {kind} on axis {axis} of {:?}", pair.1.shape));
        let result = match kind {
            _ if rank == 0 => {
                let shape = self.shape();
                let Pair(other, host) = self.fresh(&shape);
                Pair(other + pair.0, host.zip(&pair.1, i32::wrapping_add))
            }
            0..3 => self.elementwise(pair),
            3..8 => self.view(pair, axis),
            8..11 => self.reduction(pair, axis),
            11 => self.scan(pair, axis),
            12 => self.indexing(pair, axis),
            13 => self.assignment(pair, axis),
            14 | 15 => self.other_integers(pair, axis),
            16 | 17 => self.floats(pair, axis),
            _ => {
                let Pair(x, host) = pair;
                // The longest axis is cut down.
                let longest = (0..rank).max_by_key(|&axis| host.shape[axis]).unwrap();
                let len = host.shape[longest].div_ceil(host.values.len().div_ceil(MOST_SORTED));
                let pair = Pair(x.slice_axis(..len, longest as isize), host.along(longest, len, 0, Some));
                match kind {
                    18 => self.sorting(pair, axis),
                    19 | 20 => self.counting(pair, axis),
                    _ => self.drawing(pair, axis),
                }
            }
        };
        if self.below(8) == 0 {
            self.check(&result);
        }
        self.live.push(result);
    }

    fn check(&self, Pair(array, host): &Pair) {
        let (explanation, log) = (array.explain().unwrap(), self.log.join("\n"));
        let values = array.to_vec().unwrap_or_else(|error| panic!("{error}\n{log}\n{explanation}"));
        assert_eq!(array.shape(), host.shape, "{log}");
        let wrong = values.iter().zip(&host.values).position(|(value, expected)| value != expected);
        assert_eq!(wrong, None, "{log}\n{explanation}");
    }

    fn run(seed: u64) {
        let mut program = Self {
            random: SmallRng::seed_from_u64(seed),
            live: Vec::new(),
            log: vec![format!("seed {seed}")],
        };
        let shape = program.shape();
        let first = program.fresh(&shape);
        program.live.push(first);
        (0..2 + program.below(7)).for_each(|_| program.step());
        if program.below(2) == 0 {
            let arrays: Vec<_> = program.live.iter().map(|pair| &pair.0).collect();
            arrays.eval().unwrap_or_else(|error| panic!("{error}\n{}", program.log.join("\n")));
        }
        while let Some(pair) = program.live.pop() {
            program.check(&pair);
        }
    }
}

#[test]
fn fused_graphs_agree_with_the_host() {
    for_each_seed(0..60, Program::run);
}

#[test]
fn unfused_graphs_agree_with_the_host() {
    warpline::without_fusion(|| for_each_seed(0..30, Program::run));
}
