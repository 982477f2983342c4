//! Histograms of arrays.

use std::ops::RangeInclusive;

use warpline_lang::definition::Callee;
use warpline_lang::{Integer, Number, atomic};
use warpline_macros::{device, device_fn};
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use super::bins::{Between, Bins, EqualBins, Itself, MOST_BINS, refusal};
use super::key::Order;
use super::memory::Memory;
use super::tally::count;
use crate::array::elementwise::{apply, fallible, input};
use crate::array::expect_one_device;
use crate::{Array, Zip};

#[device]
#[track_caller]
#[allow(dead_code, reason = "only its twin is used")]
fn between_ascending<U: Number, T: Number>(total: U, left: T, right: T) -> U {
    assert!(left <= right, "a histogram's edges must ascend, but {right} follows {left}: sort them");
    total
}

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
        let check = fallible(Callee::of(between_ascending::twin::<U, T>));
        apply(
            "map",
            check,
            &mut [input::<U>(&mut { totals }), input::<T>(&mut &left), input::<T>(&mut &right)],
        )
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
