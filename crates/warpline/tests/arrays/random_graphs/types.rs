//! Steps that pass through other types: integers, which are exact, and floats, whose errors are bounded.

use warpline::prelude::*;

use super::{Pair, Program};
use crate::reference::Host;

/// A real number, and how far from it a device's may be. Past the range of its type, that is without limit.
#[derive(Clone, Copy, Debug)]
struct Bounded {
    value: f64,
    error: f64,
}

impl Bounded {
    fn magnitude(self) -> f64 {
        self.value.abs() + self.error
    }

    /// After roundings to `T` that come to so many units in the last place. One unit is twice what a rounding takes,
    /// which leaves as much for the reference's own.
    fn rounded<T: Float>(value: f64, error: f64, units: f64) -> Self {
        let (unit, least) = (T::EPSILON.cast::<f64>(), T::MIN_POSITIVE.cast::<f64>());
        let error = error + units * unit * (value.abs() + error + least);
        Self { value, error: if value.abs() + error < T::MAX.cast() { error } else { f64::INFINITY } }
    }

    fn plus<T: Float>(self, other: Self) -> Self {
        Self::rounded::<T>(self.value + other.value, self.error + other.error, 1.0)
    }

    fn times<T: Float>(self, other: Self) -> Self {
        let error = self.error * other.magnitude() + self.value.abs() * other.error;
        Self::rounded::<T>(self.value * other.value, error, 1.0)
    }

    /// For a divisor that is at least one, on the device too.
    fn over<T: Float>(self, divisor: Self) -> Self {
        Self::rounded::<T>(self.value / divisor.value, self.error + self.magnitude() * divisor.error, 1.0)
    }

    /// For a function whose slope is at most one, and which is within three units.
    fn through<T: Float>(self, function: fn(f64) -> f64) -> Self {
        Self::rounded::<T>(function(self.value), self.error, 4.0)
    }

    fn greatest(row: &[Self]) -> Self {
        let most = |part: fn(&Self) -> f64| row.iter().map(part).fold(f64::NEG_INFINITY, f64::max);
        Self { value: most(|each| each.value), error: most(|each| each.error) }
    }

    /// The running sums over `divisor`, in any order of additions (Higham, "Accuracy and Stability of Numerical
    /// Algorithms", §4.2).
    fn sums<T: Float>(row: &[Self], divisor: usize) -> impl Iterator<Item = Self> {
        let (mut sum, mut error, mut magnitude, divisor) = (0.0, 0.0, 0.0, divisor as f64);
        row.iter().zip(1u32..).map(move |(each, count)| {
            (sum, error, magnitude) = (sum + each.value, error + each.error, magnitude + each.magnitude());
            Self::rounded::<T>(
                sum / divisor,
                (error + f64::from(count) * working_unit::<T>() * magnitude) / divisor,
                2.0,
            )
        })
    }

    /// A standard deviation moves no further than the elements do. The rest is the bound for updating formulas of
    /// Chan, Golub and LeVeque, "Algorithms for computing the sample variance".
    fn deviation<T: Float>(row: &[Self]) -> Self {
        let count = row.len() as f64;
        let mean = row.iter().map(|each| each.value).sum::<f64>() / count;
        let variance = row.iter().map(|each| (each.value - mean).powi(2)).sum::<f64>() / count;
        let size =
            row.iter().map(|each| each.magnitude()).fold(f64::from(f32::MIN_POSITIVE).sqrt(), f64::max);
        Self::rounded::<T>(
            variance.sqrt(),
            Self::greatest(row).error + (count + 4.0) * working_unit::<T>() * size,
            2.0,
        )
    }
}

/// The last place of what sums of `T` are added up in.
fn working_unit<T: Float>() -> f64 {
    T::EPSILON.cast::<f64>().min(f32::EPSILON.into())
}

fn transposed<E: Copy>(host: &Host<E>) -> Host<E> {
    let reversed = |list: &[usize]| list.iter().rev().copied().collect::<Vec<_>>();
    Host::from_fn(&reversed(&host.shape), |index| host.at(&reversed(index)))
}

impl Program {
    /// Stores an array now and then, so that kernels load and store its type.
    fn maybe_stored<T: Element>(&mut self, array: Array<T>) -> Array<T> {
        if self.below(2) == 0 { array.eval().unwrap() } else { array }
    }

    pub(super) fn other_integers(&mut self, pair: Pair, axis: usize) -> Pair {
        match self.choice(3) {
            0 => self.integers::<u8>(pair, axis),
            1 => self.integers::<i16>(pair, axis),
            _ => self.integers::<u64>(pair, axis),
        }
    }

    fn integers<T: Integer>(&mut self, Pair(x, host): Pair, axis: usize) -> Pair {
        let (mut x, mut host, mut axis) =
            (self.maybe_stored(x.cast::<T>()), host.map(Number::cast::<T>), axis);
        if self.below(3) == 0 {
            (x, host, axis) = (x.t(), transposed(&host), host.shape.len() - 1 - axis);
        }
        let (signed, over, first) = (axis as isize, Keep(axis as isize), host.values[0]);
        let running = |combine: fn(T, T) -> T| {
            host.change_lines(axis, |line| {
                (1..line.len()).for_each(|at| line[at] = combine(line[at - 1], line[at]))
            })
        };
        let total =
            |combine: fn(T, T) -> T| host.reduce(&[axis], |row| row.iter().copied().reduce(combine).unwrap());
        let (result, expected) = match self.choice(8) {
            0 => (x.square().maximum(&x), host.map(|value| Ord::max(value.wrapping_mul(value), value))),
            1 => (x.sum_axis(over), total(T::wrapping_add)),
            2 => (x.product_axis(over), total(T::wrapping_mul)),
            3 => (
                x.minimum(x.min_axis(over).square()),
                host.zip(&total(Ord::min), |a, b| Ord::min(a, b.wrapping_mul(b))),
            ),
            4 => (x.cumsum(signed), running(T::wrapping_add)),
            5 => (x.cummin(signed), running(Ord::min)),
            6 => {
                let count = |row: &[T]| row.iter().filter(|&&value| value > first).count().cast::<T>();
                (x.greater(first).count_axis(over).cast(), host.reduce(&[axis], count))
            }
            _ => {
                let values: Vec<_> = host.values.iter().copied().filter(|&value| value >= first).collect();
                (x.select(&x.greater_equal(first)).unwrap(), Host { shape: vec![values.len()], values })
            }
        };
        Pair(self.maybe_stored(result).cast(), expected.map(Number::cast::<i32>))
    }

    /// Checks a few steps in floats. The graph goes on from the integers that they started from.
    pub(super) fn floats(&mut self, pair: Pair, axis: usize) -> Pair {
        match self.choice(5) {
            0 | 1 => self.check_floats::<f32>(&pair, axis),
            2 => self.check_floats::<f64>(&pair, axis),
            3 => self.check_floats::<f16>(&pair, axis),
            _ => self.check_floats::<bf16>(&pair, axis),
        }
        pair
    }

    /// Numbers from -4 to 4 that every float holds exactly.
    fn exact<T: Float>(&mut self, Pair(x, host): &Pair) -> (Array<T>, Host<Bounded>) {
        let array = self.maybe_stored(x.cast::<i8>().cast::<T>() * T::from_f32(1.0 / 32.0));
        (array, host.map(|value| Bounded { value: f64::from(value as i8) / 32.0, error: 0.0 }))
    }

    fn check_floats<T: Float>(&mut self, pair: &Pair, axis: usize) {
        let mut state = self.exact::<T>(pair);
        for _ in 0..1 + self.below(4) {
            state = self.float_step(state, axis);
        }
        let (array, host) = state;
        let (explanation, log) = (array.explain().unwrap(), self.log.join("\n"));
        assert_eq!(array.shape(), host.shape, "{log}");
        for (position, (value, expected)) in array.to_vec().unwrap().into_iter().zip(host.values).enumerate()
        {
            let is_close = expected.error == f64::INFINITY
                || (value.cast::<f64>() - expected.value).abs() <= expected.error;
            assert!(is_close, "element {position} is {value}, and not {expected:?}\n{log}\n{explanation}");
        }
    }

    fn float_step<T: Float>(
        &mut self,
        (x, host): (Array<T>, Host<Bounded>),
        axis: usize,
    ) -> (Array<T>, Host<Bounded>) {
        let (signed, over, len) = (axis as isize, Keep(axis as isize), host.shape[axis]);
        let sum = |row: &[Bounded], divisor| Bounded::sums::<T>(row, divisor).last().unwrap();
        let less = |a: Bounded, b: Bounded| a.plus::<T>(Bounded { value: -b.value, ..b });
        let other = self.fitting(&host.shape);
        let (y, other) = self.exact::<T>(&other);
        match self.choice(11) {
            0 => (&x * &y + &y, host.zip(&other, |a, b| a.times::<T>(b).plus::<T>(b))),
            1 => (
                x.tanh().maximum(y),
                host.zip(&other, |a, b| Bounded::greatest(&[a.through::<T>(f64::tanh), b])),
            ),
            2 => {
                (x.sin().hypot(T::ONE), host.map(|a| a.through::<T>(f64::sin).through::<T>(|a| a.hypot(1.0))))
            }
            3 => {
                let divisor = |a: Bounded| {
                    Bounded { value: a.value.abs(), ..a }.plus::<T>(Bounded { value: 1.0, error: 0.0 })
                };
                (y / (x.abs().cast::<T>() + T::ONE), host.zip(&other, |a, b| b.over::<T>(divisor(a))))
            }
            4 => (
                x.cast::<f16>().cast(),
                host.map(|a| Bounded::rounded::<f16>(a.value, a.error, 1.0).through::<T>(|a| a)),
            ),
            5 => (x.sum_axis(over), host.reduce(&[axis], |row| sum(row, 1))),
            6 => (&x - x.mean_axis(over), host.zip(&host.reduce(&[axis], |row| sum(row, len)), less)),
            7 => (x.std_axis(over, 0), host.reduce(&[axis], Bounded::deviation::<T>)),
            8 => {
                let scan = |line: &mut [Bounded]| {
                    line.copy_from_slice(&Bounded::sums::<T>(line, 1).collect::<Vec<_>>())
                };
                (x.cumsum(signed), host.change_lines(axis, scan))
            }
            9 => {
                // No element moves further than the furthest, if none may be NaN.
                let sort = |line: &mut [Bounded]| {
                    let error = Bounded::greatest(line).error;
                    line.sort_by(|a, b| a.value.total_cmp(&b.value));
                    line.iter_mut().for_each(|each| each.error = error);
                };
                if host.values.len() > super::MOST_SORTED {
                    (x, host)
                } else {
                    (x.sort(signed), host.change_lines(axis, sort))
                }
            }
            _ => {
                // No exponent is positive, and one in each row is zero.
                let powers = (&x - x.max_axis(over)).exp();
                let host = host
                    .zip(&host.reduce(&[axis], Bounded::greatest), |a, b| less(a, b).through::<T>(f64::exp));
                (
                    &powers / powers.sum_axis(over),
                    host.zip(&host.reduce(&[axis], |row| sum(row, 1)), Bounded::over::<T>),
                )
            }
        }
    }
}
