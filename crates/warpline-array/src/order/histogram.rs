//! Counts how many elements fall in each of some bins.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use warpline_lang::{Data, Float, Integer, Number, atomic, block, grid};
use warpline_macros::{DeviceType, device, device_fn, kernel};
use warpline_runtime::backend::error;
use warpline_runtime::profile::at_caller;
use warpline_runtime::{ErrorKind, Grid, Result};

use super::key::{Kind, Order};
use super::memory::Memory;
use super::native_radix::{GRAIN, for_each_stretch};
use crate::array::expect_one_device;
use crate::{Array, Zip};

/// The most elements that an array can have.
const MOST_BINS: usize = 1 << 48;

const THREADS: usize = 512;
/// The elements that a thread loads at once.
const ITEMS: usize = 8;
/// The most counters that a block keeps in shared memory.
const SHARED_BINS: usize = 8192;
/// Where there are more bins, the number that a block caches, each with its tag.
const CACHED_BINS: usize = 2048;
/// The most totals that the copies of a weighted histogram have together, so that they stay in the cache.
const WEIGHTED_BINS: usize = 1 << 17;

impl<T: Number> Array<T> {
    /// How many elements fall in each of `bins` equal parts of a range.
    ///
    /// A bin includes its left edge, and the last also its right edge. NaN and elements outside the range
    /// are not counted. As in NumPy, the edges are those of `linspace`, rounded to `T` if that is a float,
    /// and a range of one value is widened by a half on each side.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[0.0f32, 0.2, 0.5, 1.0, 1.5], [5], &Device::auto()?)?;
    /// assert_eq!(x.histogram(4, 0.0..=1.0)?.to_vec()?, [2, 0, 1, 1]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no bins, or the range is not finite or runs backwards. Nothing is computed yet.
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: RangeInclusive<f64>) -> Result<Array<usize>> {
        let _line = at_caller();
        let order = Order::of::<T>(false);
        let equal = EqualBins::new(bins, range, order, size_of::<T::__Value>())?;
        Ok(if const { size_of::<T>() <= 4 } && equal.suits_singles::<T>() {
            self.tallied("histogram", bins, equal.guessed_in::<f32>(f32::EPSILON.into()))
        } else {
            self.tallied("histogram", bins, equal.guessed_in::<f64>(f64::EPSILON))
        })
    }

    /// [`histogram`](Self::histogram) with a bin between each two adjacent `edges`.
    ///
    /// If the edges fall anywhere or have a NaN, reading the result is an error.
    ///
    /// # Panics
    ///
    /// Unless `edges` has one axis with two elements or more, and is on this array's device.
    #[must_use]
    #[track_caller]
    pub fn histogram_with_edges(&self, edges: &Self) -> Array<usize> {
        const NAME: &str = "histogram_with_edges";
        let len = bins_between(NAME, edges.shape());
        let counts = self.computed_with(NAME, edges, &[len], |values, edges, counts| {
            count(Between, Memory::<T>::reading(values)?, Memory::reading(edges)?, Memory::writing(counts)?)
        });
        edges.unless_unsorted(&counts)
    }

    /// [`histogram`](Self::histogram) in which each element counts for its weight. The weights are broadcast to this
    /// array's shape, and added as by [`scatter_add`](Self::scatter_add).
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let x = Array::from_slice(&[0.0f32, 0.2, 1.0], [3], &device)?;
    /// let weights = Array::from_slice(&[0.5, 2.0, -1.0], [3], &device)?;
    /// assert_eq!(x.weighted_histogram(2, 0.0..=1.0, &weights)?.to_vec()?, [2.5, -1.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`histogram`](Self::histogram).
    ///
    /// # Panics
    ///
    /// If the weights do not fit, or are on another device.
    #[track_caller]
    pub fn weighted_histogram<W: atomic::Word>(
        &self,
        bins: usize,
        range: RangeInclusive<f64>,
        weights: &Array<W>,
    ) -> Result<Array<W>> {
        const NAME: &str = "weighted_histogram";
        let (equal, none) = (
            EqualBins::new(bins, range, Order::of::<T>(false), size_of::<T::__Value>())?,
            Self::zeros([0], self.device()),
        );
        Ok(if const { size_of::<T>() <= 4 } && equal.suits_singles::<T>() {
            self.weighed(NAME, bins, equal.guessed_in::<f32>(f32::EPSILON.into()), none, weights)
        } else {
            self.weighed(NAME, bins, equal.guessed_in::<f64>(f64::EPSILON), none, weights)
        })
    }

    /// [`weighted_histogram`](Self::weighted_histogram) with the bins of
    /// [`histogram_with_edges`](Self::histogram_with_edges).
    #[must_use]
    #[track_caller]
    pub fn weighted_histogram_with_edges<W: atomic::Word>(
        &self,
        edges: &Self,
        weights: &Array<W>,
    ) -> Array<W> {
        const NAME: &str = "weighted_histogram_with_edges";
        expect_one_device(NAME, self.device(), edges.device());
        edges.unless_unsorted(&self.weighed(
            NAME,
            bins_between(NAME, edges.shape()),
            Between,
            edges.clone(),
            weights,
        ))
    }

    /// The totals of the bins between these edges, or an error if those do not ascend.
    #[track_caller]
    fn unless_unsorted<U: Number>(&self, totals: &Array<U>) -> Array<U> {
        let (left, right) = (self.slice_axis(..totals.len(), 0), self.slice_axis(1.., 0));
        (totals, &left, &right).map(device_fn!(|total: U, left: T, right: T| {
            assert!(left <= right, "a histogram's edges must ascend, but {right} follows {left}: sort them");
            total
        }))
    }

    #[track_caller]
    fn weighed<B: Bins<T>, W: atomic::Word>(
        &self,
        name: &'static str,
        len: usize,
        bins: B,
        edges: Self,
        weights: &Array<W>,
    ) -> Array<W> {
        let weights = self.fitted(name, weights.clone(), self.shape());
        // Neighbours add to different copies of the bins, so that they neither queue nor round long sums. Each copy has
        // one more, for what is not counted.
        let copies = 1usize << (self.len() / 16).min(WEIGHTED_BINS).div_euclid(len + 1).max(1).ilog2();
        let places = (self, &Array::positions(self.shape(), self.device())).map(device_fn!(
            |value: T, position: usize| {
                (position & (copies - 1)) * (len + 1) + bins.of(value, edges).min(len)
            }
        ));
        let totals = Array::zeros([copies * (len + 1)], self.device()).scatter_add([&places], weights);
        totals.reshape([copies, len + 1]).narrow(1, 0, len).sum_axis(0)
    }

    fn tallied<B: Bins<T>>(&self, name: &'static str, len: usize, bins: B) -> Array<usize> {
        self.computed(name, &[len], move |values, counts| {
            let counts = Memory::writing(counts)?;
            count(bins, Memory::reading(values)?, Memory::scratch(0, values.device())?, counts)
        })
    }
}

impl<T: Integer> Array<T> {
    /// How many elements equal each number from zero up to the largest, with zeros after that up to a
    /// length of `min_len`.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let labels = Array::from_slice(&[1u8, 3, 1, 0], [4], &Device::auto()?)?;
    /// assert_eq!(labels.bincount(0)?.to_vec()?, [1, 2, 0, 1]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an element is negative or too large to be an index. It waits to learn the result's length, so it
    /// also fails as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn bincount(&self, min_len: usize) -> Result<Array<usize>> {
        let _line = at_caller();
        // Without their sign, negative elements are the largest.
        let largest = match self.len() {
            0 => None,
            _ => Some(self.cast::<T::Unsigned>().max().item()?.cast::<T>()),
        };
        if let Some(negative) = largest.filter(|largest| largest.is_negative()) {
            let help = "subtract the least element first, or use `unique_counts`";
            return Err(refusal(format!("`bincount` has no bin for the negative element {negative}"), help));
        }
        let len = largest.map_or(0, |largest| largest.cast::<u128>().saturating_add(1)).max(min_len as u128);
        if len > MOST_BINS as u128 {
            let help = "use `unique_counts`, which has bins only for the values that occur";
            return Err(refusal(
                format!("`bincount` would need {len} bins, more than an array can have"),
                help,
            ));
        }
        Ok(self.tallied("bincount", len as usize, Itself))
    }
}

/// The number of bins between edges of this shape.
#[track_caller]
fn bins_between(name: &str, edges: &[usize]) -> usize {
    assert!(
        matches!(edges, [(2..)]),
        "`{name}` needs two edges or more on one axis, and these have the shape {edges:?}"
    );
    edges[0] - 1
}

fn refusal(headline: String, help: &str) -> warpline_runtime::Error {
    error(ErrorKind::InvalidArgument, headline, &[("help", help)])
}

/// A rule that gives an element's bin.
#[device]
trait Bins<T>: Data + Copy + Send + Sync + 'static {
    /// The bin, or any index past the last for an element that is not counted.
    fn of(self, value: T, edges: &[T]) -> usize;
}

#[derive(Clone, Copy, DeviceType)]
struct Itself;

#[device]
impl<T: Number> Bins<T> for Itself {
    fn of(self, value: T, _edges: &[T]) -> usize {
        value.cast()
    }
}

#[derive(Clone, Copy, DeviceType)]
struct Between;

#[device]
impl<T: Number> Bins<T> for Between {
    fn of(self, value: T, edges: &[T]) -> usize {
        match edges.split_last() {
            Some((&last, left_edges)) if value <= last => {
                left_edges.partition_point(|&edge| edge <= value).wrapping_sub(1)
            }
            _ => usize::MAX,
        }
    }
}

/// Equal bins, which are defined by their edges.
#[derive(Clone, Copy, DeviceType)]
struct EqualBins {
    len: usize,
    low: f64,
    high: f64,
    step: f64,
    is_float: bool,
    /// A bound on how far rounding moves an edge.
    edge_error: f64,
}

impl EqualBins {
    fn new(len: usize, range: RangeInclusive<f64>, order: Order, size: usize) -> Result<Self> {
        let (low, high) = range.into_inner();
        if len == 0 || len > MOST_BINS {
            return Err(refusal(format!("a `histogram` cannot have {len} bins"), "ask for 1 to 2^48 bins"));
        }
        if !(low <= high && (high - low).is_finite()) {
            let help = "give a finite range from low to high; the `min` and `max` of data with a NaN are NaN";
            return Err(refusal(format!("a `histogram` cannot divide the range {low:?}..={high:?}"), help));
        }
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let is_float = matches!(order.kind, Kind::Float);
        let (fraction_bits, bits) =
            if is_float { (order.fraction_bits as i32, size as i32 * 8) } else { (52, 64) };
        let (largest, bias) = (low.abs().max(high.abs()), (1 << (bits - fraction_bits - 2)) - 1);
        let edge_error = match largest < 2f64.powi(bias) {
            true => largest.max(2f64.powi(1 - bias)) * 2f64.powi(-fraction_bits),
            false => f64::INFINITY,
        };
        Ok(Self { len, low, high, step: (high - low) / len as f64, is_float, edge_error })
    }

    /// Whether a guess needs only `f32`, for elements of up to four bytes. Most GPUs are far slower in `f64`.
    fn suits_singles<T>(self) -> bool {
        size_of::<T>() <= 2 || self.is_float
    }

    fn guessed_in<G: Float>(self, epsilon: f64) -> Guessed<G> {
        let (scale, largest) = (self.step.recip(), self.low.abs().max(self.high.abs()));
        let margin = 4.0 * ((self.edge_error + largest * epsilon) * scale + self.len as f64 * epsilon);
        // Within these limits, nothing in a guess overflows or loses precision.
        let is_tame = (1e-30..1e30).contains(&scale) && largest < 1e30;
        let margin = if is_tame { margin } else { f64::INFINITY };
        Guessed {
            bins: self,
            low: self.low.cast(),
            scale: scale.cast(),
            len: self.len.cast(),
            margin: margin.cast(),
        }
    }
}

#[device]
impl EqualBins {
    fn edge<T: Number>(self, index: usize) -> f64 {
        let edge = if index == self.len { self.high } else { index as f64 * self.step + self.low };
        if self.is_float { edge.cast::<T>().cast() } else { edge }
    }

    /// The bin of a value, by comparisons with the edges around `guess`, or with all if those are wrong.
    fn settle<T: Number>(self, value: f64, guess: usize) -> usize {
        if !(self.edge::<T>(0) <= value && value <= self.edge::<T>(self.len)) {
            return usize::MAX;
        }
        let (mut first, mut end) =
            (guess.min(self.len).saturating_sub(1), self.len.min(guess.min(self.len) + 2));
        if value < self.edge::<T>(first) || (end < self.len && self.edge::<T>(end) <= value) {
            (first, end) = (0, self.len);
        }
        while end - first > 1 {
            let middle = first + (end - first) / 2;
            if self.edge::<T>(middle) <= value { first = middle } else { end = middle }
        }
        first
    }
}

/// Equal bins that are found by arithmetic in `G`, except within `margin` bins of an edge.
#[derive(Clone, Copy, DeviceType)]
struct Guessed<G> {
    bins: EqualBins,
    low: G,
    scale: G,
    len: G,
    margin: G,
}

#[device]
impl<T: Number, G: Float> Bins<T> for Guessed<G> {
    #[inline]
    fn of(self, value: T, _edges: &[T]) -> usize {
        let position = (value.cast::<G>() - self.low) * self.scale;
        if position < G::ZERO - self.margin || position > self.len + self.margin {
            return usize::MAX;
        }
        let guess = position.cast::<u32>();
        let fraction = position - guess.cast();
        if fraction > self.margin && fraction < G::ONE - self.margin {
            guess as usize
        } else {
            self.bins.settle::<T>(value.cast(), position.cast())
        }
    }
}

/// Sets `counts`, which is a whole buffer and not empty.
fn count<T: Number, B: Bins<T>>(
    bins: B,
    values: Memory<T>,
    edges: Memory<T>,
    mut counts: Memory<usize>,
) -> Result<()> {
    counts.buffer().fill(0)?;
    let hints = values.device().shape_hints();
    if hints.is_cpu {
        return count_natively(bins, &values, &edges, &counts);
    }
    let is_cached = counts.len() > SHARED_BINS;
    let words = if is_cached { 2 * CACHED_BINS } else { counts.len() };
    // Each block adds up all its counters at the end, so there are few; but none may overflow a counter.
    let blocks = (hints.multiprocessors as usize * 8).max(values.len() >> 30);
    let blocks = blocks.min(values.len().div_ceil(THREADS * ITEMS));
    // SAFETY: a block has `THREADS` threads, and a counter for each bin unless they are cached.
    unsafe { count_in_blocks(is_cached, bins, &values, &edges, &mut counts) }
        .shared_bytes(words * size_of::<u32>())
        .launch(Grid::new(blocks, THREADS))
}

/// Counts in shared memory, where atomics are cheap.
///
/// If the bins do not fit, each counter there goes to the first bin that asks for it, and the other bins are
/// counted in `counts` itself. Frequent bins ask early, and it is they that would queue in global memory.
///
/// # Safety
///
/// As [`count`] launches it.
#[kernel(max_threads = THREADS as u32)]
unsafe fn count_in_blocks<T: Number, B: Bins<T>>(
    #[specialize] is_cached: bool,
    bins: B,
    values: &[T],
    edges: &[T],
    counts: &mut [usize],
) {
    let (mut local, thread) = (block::dynamic_shared::<u32>(), block::thread_index());
    for word in (thread..local.len()).step_by(THREADS) {
        local[word] = 0;
    }
    block::sync();
    let bin_count = counts.len();
    let mut add = |value: T| {
        let bin = bins.of(value, edges);
        if bin >= bin_count {
            return;
        }
        if !is_cached {
            // SAFETY: the launch gave a counter for each bin.
            atomic::add(unsafe { local.get_unchecked_mut(bin) }, 1);
            return;
        }
        let (slot, tag) = (bin % CACHED_BINS, bin / CACHED_BINS + 1);
        let mut owner = atomic::load(&local[CACHED_BINS + slot]);
        if owner == 0 && tag <= u32::MAX as usize {
            atomic::compare_swap(&mut local[CACHED_BINS + slot], 0, tag as u32);
            owner = atomic::load(&local[CACHED_BINS + slot]);
        }
        if owner as usize == tag {
            atomic::add(&mut local[slot], 1);
        } else {
            atomic::add(&mut counts[bin], 1);
        }
    };
    let in_tiles = values.len() - values.len() % (THREADS * ITEMS);
    let mut first = block::index() * THREADS * ITEMS + thread;
    #[unroll(1)]
    while first < in_tiles {
        let mut loaded = [T::ZERO; ITEMS];
        #[unroll]
        for item in 0..ITEMS {
            // SAFETY: `first` is among the first `THREADS` elements of a whole tile.
            loaded[item] = *unsafe { values.get_unchecked(first + item * THREADS) };
        }
        #[unroll]
        for item in 0..ITEMS {
            add(loaded[item]);
        }
        first += grid::threads() * ITEMS;
    }
    #[unroll(1)]
    for at in (in_tiles + grid::index()..values.len()).step_by(grid::threads()) {
        add(values[at]);
    }
    block::sync();
    for slot in (thread..if is_cached { CACHED_BINS } else { counts.len() }).step_by(THREADS) {
        if local[slot] != 0 {
            let base = if is_cached { (local[CACHED_BINS + slot] as usize - 1) * CACHED_BINS } else { 0 };
            atomic::add(&mut counts[base + slot], local[slot] as usize);
        }
    }
}

fn count_natively<T: Number, B: Bins<T>>(
    bins: B,
    values: &Memory<T>,
    edges: &Memory<T>,
    counts: &Memory<usize>,
) -> Result<()> {
    let (device, reads, writes) = (values.device(), [values.buffer(), edges.buffer()], [counts.buffer()]);
    // A thread has counters of its own only if it has many more elements than those.
    let step = values.len().div_ceil(device.shape_hints().multiprocessors as usize);
    let step = step.max(GRAIN).max(8 * counts.len());
    let (values, edges, counts) = (values.place(), edges.place(), counts.place());
    let work = move || {
        // SAFETY: the buffers have these types, any bytes are a number, and only this work has `counts`.
        let (values, edges, counts) =
            unsafe { (values.slice::<T>(), edges.slice::<T>(), counts.slice_mut::<usize>()) };
        let add = |values: &[T], counts: &mut [usize]| {
            for &value in values {
                if let Some(count) = counts.get_mut(bins.of(value, edges)) {
                    *count += 1;
                }
            }
        };
        if values.len() <= step {
            return add(values, counts);
        }
        let (len, totals) = (counts.len(), Mutex::new(counts));
        for_each_stretch(values.len(), step, &|range| {
            let mut own = vec![0; len];
            add(&values[range], &mut own);
            let mut totals = totals.lock().expect("adding counts does not panic");
            totals.iter_mut().zip(own).for_each(|(total, count)| *total += count);
        });
    };
    // SAFETY: the work touches only these buffers.
    unsafe { device.run_natively(&reads, &writes, Arc::new(work)) }
}
