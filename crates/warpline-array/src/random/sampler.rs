//! Random numbers for one thread of a kernel.

use std::ops::Range;

use warpline_lang::{Float, Integer, Number, math};
use warpline_macros::{DeviceType, device};

use super::normal::{double_pair, single_pair};
use super::philox::{Sequence, join};
use super::poisson::{self, GREATEST_RATE};
use super::uniform::{between, narrow_fraction, true_words, wide_fraction};

/// 2^64 independent [`Sampler`]s, to pass to a kernel or capture in a `device_fn!`.
///
/// The same index gives the same numbers again, so take new ones from
/// [`Generator::samplers`](super::Generator::samplers) for each launch. That compiles nothing.
///
/// ```
/// use warpline::prelude::*;
/// use warpline::random::Samplers;
///
/// #[kernel]
/// fn walk(samplers: Samplers, ends: &mut [f32]) {
///     let i = grid::index();
///     if i < ends.len() {
///         let mut sampler = samplers.get(i);
///         for _ in 0..100 {
///             ends[i] += sampler.normal::<f32>();
///         }
///     }
/// }
///
/// let device = Device::auto()?;
/// let mut ends = Array::zeros([1000], &device);
/// walk(Generator::new(7, &device).samplers()?, &mut ends).launch(1000)?;
/// assert!(((&ends * &ends).sum().item()? / 1000.0 - 100.0).abs() < 20.0);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, DeviceType)]
pub struct Samplers {
    pub(super) first: Sequence,
}

#[device]
impl Samplers {
    /// The sampler with this index, which is usually the thread's, at its start.
    #[must_use]
    pub fn get(self, index: usize) -> Sampler {
        Sampler { sequence: self.first.after(index as u64), position: 0, words: [0; 4], unused: 0 }
    }
}

/// Draws one number after another, with the same bits on the host and on every device.
///
/// The distributions are those of [`Generator`](super::Generator). A copy repeats the original's numbers,
/// and an array can keep samplers from one launch to the next.
#[derive(Clone, Copy, Debug, DeviceType)]
pub struct Sampler {
    sequence: Sequence,
    /// That of the next block.
    position: u64,
    /// The unused words come first. They are shifted, since an index would put them in memory.
    words: [u32; 4],
    unused: u32,
}

#[device]
impl Sampler {
    /// Takes `count` words, which are the first of those that this returns.
    fn take(&mut self, count: u32) -> [u32; 4] {
        if self.unused < count {
            self.words = self.sequence.block(self.position);
            self.position = self.position.wrapping_add(1);
            self.unused = 4;
        }
        let [a, b, c, d] = self.words;
        self.words = if count == 1 { [b, c, d, 0] } else { [c, d, 0, 0] };
        self.unused -= count;
        [a, b, c, d]
    }

    /// 32 random bits.
    pub fn next_u32(&mut self) -> u32 {
        self.take(1)[0]
    }

    /// 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        let [low, high, _, _] = self.take(2);
        join(low, high)
    }

    fn next_u128(&mut self) -> u128 {
        let [a, b, c, d] = self.take(4);
        join(a, b) as u128 | (join(c, d) as u128) << 64
    }

    /// A float that is at least 0, and less than 1.
    pub fn uniform<T: Float>(&mut self) -> T {
        if size_of::<T::__Plain>() == 8 {
            T::from_f64(wide_fraction(self.next_u64()))
        } else {
            narrow_fraction::<T>(self.next_u32())
        }
    }

    /// A normal number with mean 0 and standard deviation 1.
    pub fn normal<T: Float>(&mut self) -> T {
        self.normal_pair::<T>()[0]
    }

    /// Two independent [`normal`](Self::normal) numbers, in little more than the time of one.
    pub fn normal_pair<T: Float>(&mut self) -> [T; 2] {
        if size_of::<T::__Plain>() == 8 {
            let [a, b, c, d] = self.take(4);
            double_pair(join(a, b), join(c, d)).map(|value| T::from_f64(value))
        } else {
            let [a, b, _, _] = self.take(2);
            single_pair(a, b).map(|value| T::from_f32(value))
        }
    }

    /// A number whose logarithm is normal, with this mean and standard deviation.
    ///
    /// # Panics
    ///
    /// If the deviation is negative or NaN.
    #[track_caller]
    pub fn log_normal<T: Float>(&mut self, mean: T, deviation: T) -> T {
        expect_deviation(deviation);
        if T::__HAS_PARTIALS || size_of::<T>() == 8 {
            math::exp(self.normal::<T>() * deviation + mean)
        } else {
            T::from_f32(math::exp(self.normal::<f32>() * deviation.to_f32() + mean.to_f32()))
        }
    }

    /// One of a range's integers.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn integer<T: Integer>(&mut self, range: Range<T>) -> T {
        let (start, end) = (range.start, range.end);
        assert!(start < end, "`integer` cannot draw from the empty range {start}..{end}");
        self.between(start, end - T::ONE)
    }

    pub(super) fn between<T: Integer>(&mut self, least: T, greatest: T) -> T {
        if T::BITS <= 32 {
            let [low, high, _, _] = self.take(2);
            between(low, high, least, greatest)
        } else if T::BITS == 64 {
            let [a, b, c, d] = self.take(4);
            between(join(a, b), join(c, d), least, greatest)
        } else {
            between(self.next_u128(), self.next_u128(), least, greatest)
        }
    }

    /// `true` with this probability.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[track_caller]
    pub fn bernoulli(&mut self, probability: f64) -> bool {
        expect_probability(probability);
        (self.next_u32() as u64) < true_words(probability)
    }

    /// A count from Poisson's distribution with this mean. It saturates if `T` is too narrow.
    ///
    /// # Panics
    ///
    /// Unless the rate is from 0 to 10^15.
    #[track_caller]
    pub fn poisson<T: Number>(&mut self, rate: f64) -> T {
        expect_rate(rate);
        poisson::count(self, rate).cast()
    }
}

#[device]
#[track_caller]
pub(super) fn expect_deviation<T: Float>(deviation: T) {
    assert!(deviation >= T::ZERO, "`log_normal` needs a deviation of 0 or more, and got {deviation:?}");
}

#[device]
#[track_caller]
#[allow(clippy::manual_range_contains)]
pub(super) fn expect_probability(probability: f64) {
    assert!(
        probability >= 0.0 && probability <= 1.0,
        "`bernoulli` needs a probability from 0 to 1, and got {probability:?}"
    );
}

#[device]
#[track_caller]
#[allow(clippy::manual_range_contains)]
pub(super) fn expect_rate(rate: f64) {
    assert!(rate >= 0.0 && rate <= GREATEST_RATE, "`poisson` needs a rate from 0 to 1e15, and got {rate:?}");
}
