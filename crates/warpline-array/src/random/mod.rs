//! Random arrays, as lazy functions of their elements' positions.
//!
//! `philox` gives the bits. `uniform`, `normal` and `poisson` shape them, for the arrays here and for the
//! `sampler` that a kernel's thread draws from.

mod normal;
mod philox;
mod poisson;
mod sampler;
mod uniform;

use std::ops::{Bound, RangeBounds};

pub use sampler::{Sampler, Samplers};
use warpline_lang::definition::Callee;
use warpline_lang::{Element, Float, Integer, Number};
use warpline_macros::{device, device_fn};
use warpline_runtime::{Device, DeviceFn, Result};

use self::normal::{double_pair, single_pair};
use self::philox::{Sequence, join};
use self::sampler::{expect_deviation, expect_probability, expect_rate};
use self::uniform::{between, narrow_fraction, true_words, wide_fraction};
use crate::array::elementwise::{apply, expect_one_device, input, library};
use crate::array::resolve_axis;
use crate::derivative::{Arrays, Replace};
use crate::{Array, Zip};

/// Draws random arrays, with the same bits on every device. It is Philox4x32-10, which is not for secrets.
///
/// A draw is lazy, and fuses into what uses it. The state is an argument of the kernel, so a loop compiles
/// once. A clone repeats the original's draws, where [`split`](Self::split) gives other ones.
///
/// ```
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let heights = random.normal::<f32>([10_000]) * 0.1 + 1.7;
/// assert!((heights.sum().item()? / 10_000.0 - 1.7).abs() < 0.01); // one kernel, which stores no height
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Generator {
    /// Each draw takes one whole sequence, so the state does not depend on the sizes of the draws.
    next: Sequence,
    /// In a recorded function, the state is an array, and `next` only counts the draws since that.
    base: Option<Array<Sequence>>,
    device: Device,
}

/// A generator in the state of a [`Stepper`](crate::Stepper) draws new numbers at each step.
impl Arrays for Generator {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        if !replace.takes_constants() {
            return self.clone();
        }
        let count = self.next.number;
        let state = match &self.base {
            None => Array::full([], self.next, &self.device),
            Some(base) if count == 0 => base.clone(),
            Some(base) => base.map(device_fn!(|base: Sequence| base.after(count))),
        };
        Self::from_array(replace.array(&state, false, None))
    }
}

impl Generator {
    /// A generator of arrays on this device. Any two seeds give unrelated numbers, neighbours too.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self::from_state([seed, 0], device)
    }

    /// Goes on from a saved [`state`](Self::state), on any device.
    pub fn from_state([key, number]: [u64; 2], device: &Device) -> Self {
        Self { next: Sequence { key, number }, base: None, device: device.clone() }
    }

    fn from_array(base: Array<Sequence>) -> Self {
        Self { next: Sequence { key: 0, number: 0 }, device: base.device().clone(), base: Some(base) }
    }

    /// All that later draws depend on, for [`from_state`](Self::from_state).
    ///
    /// # Errors
    ///
    /// The generator of a recorded function has its state on the device, and reading that can fail.
    pub fn state(&self) -> Result<[u64; 2]> {
        let next = match &self.base {
            None => self.next,
            Some(base) => base.item()?.after(self.next.number),
        };
        Ok([next.key, next.number])
    }

    /// The device of its arrays.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Another generator, independent of this one and of all others that are split from either.
    #[must_use]
    pub fn split(&mut self) -> Self {
        let taken = self.advance();
        match &self.base {
            None => Self { next: taken.branch(), base: None, device: self.device.clone() },
            Some(base) => {
                Self::from_array(base.map(device_fn!(|base: Sequence| base.after(taken.number).branch())))
            }
        }
    }

    /// New random numbers for the threads of a kernel.
    ///
    /// # Errors
    ///
    /// If the [`state`](Self::state) cannot be read, as within a recorded function. There, pass the kernel an array of
    /// random numbers.
    #[track_caller]
    pub fn samplers(&mut self) -> Result<Samplers> {
        let [key, number] = self.state()?;
        self.advance();
        Ok(Samplers { first: Sequence { key, number }.branch() })
    }

    fn advance(&mut self) -> Sequence {
        let taken = self.next;
        self.next = taken.after(1);
        taken
    }

    /// A draw's first blocks. The state enters an array only here and in `sampler_for_each`.
    #[track_caller]
    fn blocks(&mut self, count: usize) -> Array<[u32; 4]> {
        let (sequence, positions) = (self.advance(), Array::<usize>::positions([count], &self.device));
        match &self.base {
            None => positions.map(device_fn!(|i: usize| sequence.block(i as u64))),
            Some(base) => (base, &positions)
                .map(device_fn!(|base: Sequence, i: usize| base.after(sequence.number).block(i as u64))),
        }
    }

    /// For a distribution that needs a block or more for each element.
    #[track_caller]
    fn sampler_for_each(&mut self, shape: &[usize]) -> Array<Sampler> {
        let (own, positions) = (self.split(), Array::<usize>::positions(shape, &self.device));
        let first = own.base.unwrap_or_else(|| Array::full([], own.next, &self.device));
        (&first, &positions).map(device_fn!(|first: Sequence, i: usize| Samplers { first }.get(i)))
    }

    /// An array in which each block gives `N` neighbours. The fuser computes it once for them all.
    #[track_caller]
    fn draw<T: Element, const N: usize>(
        &mut self,
        shape: &[usize],
        values: DeviceFn<([u32; 4],), [T; N]>,
    ) -> Array<T> {
        let positions = Array::<usize>::positions(shape, &self.device);
        let groups = self.blocks(positions.len().div_ceil(N)).map(values);
        let (count, len) = (groups.len(), positions.len());
        let repeated = groups.reshape([count, 1]).broadcast_to([count, N]).reshape([count * N]);
        let own = repeated.narrow(0, 0, len).reshape(shape);
        apply(
            "random",
            library(Callee::of(pick::twin::<T, N>)),
            &mut [input::<[T; N]>(&mut { own }), input::<usize>(&mut { positions })],
        )
    }

    /// Floats that are at least 0 and less than 1: each multiple of `T::EPSILON / 2` is equally likely.
    #[must_use]
    #[track_caller]
    pub fn uniform<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Array<T> {
        if const { size_of::<T::__Plain>() == 8 } {
            let two = device_fn!(|words: [u32; 4]| {
                [join(words[0], words[1]), join(words[2], words[3])]
                    .map(|bits| T::from_f64(wide_fraction(bits)))
            });
            self.draw(shape.as_ref(), two)
        } else {
            self.draw(
                shape.as_ref(),
                device_fn!(|words: [u32; 4]| words.map(|bits| narrow_fraction::<T>(bits))),
            )
        }
    }

    /// Normal numbers with mean 0 and standard deviation 1. Scaling and shifting them costs no extra pass.
    ///
    /// An `f64` is within ±8.58, and any other type within ±6.77.
    #[must_use]
    #[track_caller]
    pub fn normal<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Array<T> {
        if const { size_of::<T::__Plain>() == 8 } {
            let two = device_fn!(|words: [u32; 4]| {
                double_pair(join(words[0], words[1]), join(words[2], words[3]))
                    .map(|value| T::from_f64(value))
            });
            self.draw(shape.as_ref(), two)
        } else {
            let four = device_fn!(|words: [u32; 4]| {
                let ([a, b], [c, d]) = (single_pair(words[0], words[1]), single_pair(words[2], words[3]));
                [a, b, c, d].map(|value| T::from_f32(value))
            });
            self.draw(shape.as_ref(), four)
        }
    }

    /// Numbers whose logarithms are normal, with this mean and standard deviation.
    ///
    /// # Panics
    ///
    /// If the deviation is negative or NaN.
    #[must_use]
    #[track_caller]
    pub fn log_normal<T: Float>(&mut self, shape: impl AsRef<[usize]>, mean: T, deviation: T) -> Array<T> {
        expect_deviation(deviation);
        if const { size_of::<T>() == 2 } {
            (self.normal::<f32>(shape) * deviation.to_f32() + mean.to_f32()).exp().cast()
        } else {
            self.normal::<T>(shape).map(device_fn!(|value: T| (value * deviation + mean).exp()))
        }
    }

    /// Integers from a range such as `0..10`, `1..=6` or `..`.
    ///
    /// Their chances differ by at most one part in 2^32, or in 2^64 if `T` has 64 bits or more.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[must_use]
    #[track_caller]
    pub fn integers<T: Integer>(
        &mut self,
        shape: impl AsRef<[usize]>,
        range: impl RangeBounds<T>,
    ) -> Array<T> {
        let (least, greatest) = ends(range.start_bound(), range.end_bound());
        if const { T::BITS <= 32 } {
            let two = device_fn!(|words: [u32; 4]| {
                [between(words[0], words[1], least, greatest), between(words[2], words[3], least, greatest)]
            });
            self.draw(shape.as_ref(), two)
        } else {
            let one = device_fn!(|sampler: Sampler| { sampler }.between(least, greatest));
            self.sampler_for_each(shape.as_ref()).map(one)
        }
    }

    /// Each element is `true` with this probability, rounded to a multiple of 2^-32.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn bernoulli(&mut self, shape: impl AsRef<[usize]>, probability: f64) -> Array<bool> {
        expect_probability(probability);
        let limit = true_words(probability);
        self.draw(shape.as_ref(), device_fn!(|words: [u32; 4]| words.map(|word| (word as u64) < limit)))
    }

    /// Counts from Poisson's distribution with this mean. They saturate if `T` is too narrow.
    ///
    /// # Panics
    ///
    /// Unless the rate is from 0 to 10^15.
    #[must_use]
    #[track_caller]
    pub fn poisson<T: Number>(&mut self, shape: impl AsRef<[usize]>, rate: f64) -> Array<T> {
        expect_rate(rate);
        let count = device_fn!(|sampler: Sampler| poisson::count(&mut { sampler }, rate).cast::<T>());
        self.sampler_for_each(shape.as_ref()).map(count)
    }

    /// The numbers `0..len` in a random order: that which sorts as many random 64-bit keys.
    #[must_use]
    #[track_caller]
    pub fn permutation(&mut self, len: usize) -> Array<usize> {
        let two = device_fn!(|words: [u32; 4]| [join(words[0], words[1]), join(words[2], words[3])]);
        self.draw(&[len], two).argsort(0)
    }

    /// An array with its entries along an axis, such as its rows, in the order of a
    /// [`permutation`](Self::permutation). To shuffle several arrays alike, use one of those with
    /// [`Array::take_axis`].
    ///
    /// # Panics
    ///
    /// If the array lacks the axis, or is on another device than the generator.
    #[must_use]
    #[track_caller]
    pub fn shuffled<T: Element>(&mut self, array: &Array<T>, axis: isize) -> Array<T> {
        expect_one_device("shuffled", array.device(), &self.device);
        let len = array.shape()[resolve_axis("shuffled", axis, array.shape())];
        array.take_axis(&self.permutation(len), axis)
    }
}

/// The member of a group that belongs at a position. An index would put the group in memory.
#[device]
#[allow(dead_code, clippy::needless_range_loop)]
fn pick<T: Element, const N: usize>(group: [T; N], position: usize) -> T {
    let mut picked = group[0];
    #[unroll]
    for place in 1..N {
        picked = if position % N == place { group[place] } else { picked };
    }
    picked
}

/// The least and the greatest integer of a range.
#[track_caller]
fn ends<T: Integer>(start: Bound<&T>, end: Bound<&T>) -> (T, T) {
    let least = match start {
        Bound::Included(&start) => Some(start),
        Bound::Excluded(&start) => start.checked_add(T::ONE),
        Bound::Unbounded => Some(T::MIN),
    };
    let greatest = match end {
        Bound::Included(&end) => Some(end),
        Bound::Excluded(&end) => end.checked_sub(T::ONE),
        Bound::Unbounded => Some(T::MAX),
    };
    let Some(ends) = least.zip(greatest).filter(|(least, greatest)| least <= greatest) else {
        panic!("`integers` cannot draw from the empty range from {start:?} to {end:?}");
    };
    ends
}
