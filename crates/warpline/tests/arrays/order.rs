//! Sorts, selections, searches and histograms, against `std`'s stable sort and plain loops.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

/// A type with NumPy's order, written with comparisons of values.
trait Key: Scalar {
    /// A value, which is often a special one or a repeat.
    fn draw(random: &mut SmallRng) -> Self;
    fn bits(self) -> u128;
    fn compare(self, other: Self, is_descending: bool) -> Ordering;
}

fn directed(order: Ordering, is_descending: bool) -> Ordering {
    if is_descending { order.reverse() } else { order }
}

macro_rules! integer_keys {
    ($($ty:ty)*) => {$(
        impl Key for $ty {
            fn draw(random: &mut SmallRng) -> Self {
                let special = [Self::MIN, Self::MAX, 0, 1, !0];
                special.get(random.random_range(0..20)).copied().unwrap_or(random.random::<u128>() as Self)
            }

            fn bits(self) -> u128 {
                self as u128
            }

            fn compare(self, other: Self, is_descending: bool) -> Ordering {
                directed(self.cmp(&other), is_descending)
            }
        }
    )*};
}
integer_keys!(u8 i16 i32 u64 i128);

macro_rules! float_keys {
    ($($ty:ty)*) => {$(
        impl Key for $ty {
            fn draw(random: &mut SmallRng) -> Self {
                let (zero, one) = (<Self as Scalar>::ZERO, <Self as Scalar>::ONE);
                let least_nan = Self::from_bits(Self::INFINITY.to_bits() + 1);
                let tiny = Self::from_bits(1);
                let special = [zero, one, tiny, Self::MAX, Self::INFINITY, Self::NAN, least_nan];
                let any = Self::from_bits(random.random());
                let value = special.get(random.random_range(0..25)).copied().unwrap_or(any);
                if random.random() { value } else { -value }
            }

            fn bits(self) -> u128 {
                self.to_bits().into()
            }

            fn compare(self, other: Self, is_descending: bool) -> Ordering {
                let numbers = self.partial_cmp(&other).map(|order| directed(order, is_descending));
                numbers.unwrap_or(self.is_nan().cmp(&other.is_nan()))
            }
        }
    )*};
}
float_keys!(f16 bf16 f32 f64);

impl Key for bool {
    fn draw(random: &mut SmallRng) -> Self {
        random.random()
    }

    fn bits(self) -> u128 {
        self.into()
    }

    fn compare(self, other: Self, is_descending: bool) -> Ordering {
        directed(self.cmp(&other), is_descending)
    }
}

impl Key for Complex<f32> {
    fn draw(random: &mut SmallRng) -> Self {
        Self::new(f32::draw(random), f32::draw(random))
    }

    fn bits(self) -> u128 {
        self.re.bits() << 32 | self.im.bits()
    }

    fn compare(self, other: Self, is_descending: bool) -> Ordering {
        let nans = |value: Self| (value.re.is_nan(), value.im.is_nan());
        let (re, im) = (self.re.compare(other.re, is_descending), self.im.compare(other.im, is_descending));
        nans(self).cmp(&nans(other)).then(re).then(im)
    }
}

fn drawn<T: Key>(len: usize) -> Vec<T> {
    let mut random = SmallRng::seed_from_u64(len as u64);
    (0..len).map(|_| T::draw(&mut random)).collect()
}

fn array<T: Element>(elements: &[T]) -> Result<Array<T>> {
    Array::from_slice(elements, [elements.len()], &Device::auto()?)
}

fn bits<T: Key>(elements: &[T]) -> Vec<u128> {
    elements.iter().map(|element| element.bits()).collect()
}

/// For the first `k` places along an axis, the index on that axis and the flat index of the element there.
fn oracle<T: Key>(
    keys: &[T],
    shape: &[usize],
    axis: usize,
    k: usize,
    is_descending: bool,
) -> [Vec<usize>; 2] {
    let (outer, inner): (usize, usize) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
    let [mut indices, mut sources] = [vec![0; outer * k * inner], vec![0; outer * k * inner]];
    for (before, after) in (0..outer * inner).map(|line| (line / inner, line % inner)) {
        let source = |index: usize| (before * shape[axis] + index) * inner + after;
        let mut order: Vec<usize> = (0..shape[axis]).collect();
        order.sort_by(|&a, &b| keys[source(a)].compare(keys[source(b)], is_descending));
        for (place, &index) in order[..k].iter().enumerate() {
            let at = (before * k + place) * inner + after;
            (indices[at], sources[at]) = (index, source(index));
        }
    }
    [indices, sources]
}

fn gathered<T: Copy>(elements: &[T], sources: &[usize]) -> Vec<T> {
    sources.iter().map(|&source| elements[source]).collect()
}

fn check_sorts<T: Key>(keys: &[T], shape: &[usize], axis: usize, is_descending: bool) -> Result<()> {
    let x = Array::from_slice(keys, shape, &Device::auto()?)?;
    let [indices, sources] = oracle(keys, shape, axis, shape[axis], is_descending);
    let (sorted, positions) = match is_descending {
        false => (x.sort(axis as isize), x.argsort(axis as isize)),
        true => (x.sort_descending(axis as isize), x.argsort_descending(axis as isize)),
    };
    assert_eq!((sorted.shape(), positions.shape()), (shape, shape));
    let case = format!("{x:?} along {axis}, descending: {is_descending}");
    assert!(bits(&sorted.to_vec()?) == bits(&gathered(keys, &sources)), "the sort of {case}");
    assert!(positions.to_vec()? == indices, "the argsort of {case}");
    Ok(())
}

fn check_drawn<T: Key>(shape: &[usize], axis: usize, is_descending: bool) -> Result<()> {
    check_sorts(&drawn::<T>(shape.iter().product()), shape, axis, is_descending)
}

#[test]
fn every_kind_of_key_has_numpys_order() -> Result<()> {
    for is_descending in [false, true] {
        check_drawn::<bool>(&[150], 0, is_descending)?;
        check_drawn::<u8>(&[150], 0, is_descending)?;
        check_drawn::<i16>(&[150], 0, is_descending)?;
        check_drawn::<f16>(&[150], 0, is_descending)?;
        check_drawn::<f32>(&[150], 0, is_descending)?;
        check_drawn::<Complex<f32>>(&[150], 0, is_descending)?;
    }
    check_drawn::<bf16>(&[150], 0, false)?;
    check_drawn::<f64>(&[150], 0, true)?;
    check_drawn::<i128>(&[150], 0, false)
}

#[test]
fn rows_of_every_length_are_sorted() -> Result<()> {
    // These lie around the limits of a GPU's algorithms and tiles.
    let shapes =
        [[1100, 1], [400, 3], [33, 33], [13, 80], [3, 81], [530, 90], [2, 1025], [1, 3392], [2, 3393]];
    for shape in shapes.into_iter().chain([[1, 5088], [1, 6144], [2, 12_289]]) {
        check_drawn::<f32>(&shape, 1, false)?;
    }
    Ok(())
}

#[test]
fn long_rows_of_every_width_are_sorted() -> Result<()> {
    check_drawn::<bool>(&[20_500], 0, true)?;
    check_drawn::<i16>(&[10_300], 0, true)?;
    check_drawn::<u64>(&[2700], 0, false)?;
    check_drawn::<i128>(&[1300], 0, false)
}

#[test]
fn skewed_keys_are_split_among_the_cpus_threads() -> Result<()> {
    if Device::auto()?.is_sanitizer() {
        return Ok(());
    }
    // One value fills a third of the row, and a narrow band another, so that parts are split again.
    let skewed = |(at, key): (usize, i32)| [key, 77, key % 5000][at % 3];
    let keys: Vec<i32> = drawn(210_001).into_iter().enumerate().map(skewed).collect();
    check_sorts(&keys, &[keys.len()], 0, false)?;
    check_drawn::<f64>(&[2, 40_000], 1, true)
}

#[test]
fn any_axis_of_any_shape_is_sorted() -> Result<()> {
    for shape in [&[5, 7, 3][..], &[2, 1, 2, 3, 1, 2, 2, 3], &[0], &[3, 0], &[0, 2, 4]] {
        (0..shape.len()).try_for_each(|axis| check_drawn::<f32>(shape, axis, false))?;
    }
    let repeated = array(&[2.0f32, 1.0])?.broadcast_to([2, 2]);
    assert_eq!((&repeated * 2.0).sort(-1).to_vec()?, [2.0, 4.0, 2.0, 4.0]);
    assert_eq!(repeated.argsort(-2).to_vec()?, [0, 0, 1, 1]);
    let offset = array(&[9u8, 5, 7, 6, 1])?.slice_axis(1..4, 0);
    assert_eq!(offset.sort(0).to_vec()?, [5, 6, 7]);
    Ok(())
}

#[test]
fn values_of_any_size_follow_their_keys() -> Result<()> {
    fn check<V: Element + PartialEq>(value: fn(usize) -> V, is_descending: bool) -> Result<()> {
        for (shape, axis) in [([9, 4], 0), ([2, 200], 1), ([2, 4100], 1)] {
            let (keys, device) = (drawn::<f32>(shape[0] * shape[1]), Device::auto()?);
            let values: Vec<V> = (0..keys.len()).map(value).collect();
            let (by, x) =
                (Array::from_slice(&keys, shape, &device)?, Array::from_slice(&values, shape, &device)?);
            let sorted = match is_descending {
                false => x.sort_by_key(&by, axis as isize),
                true => x.sort_by_key_descending(&by, axis as isize),
            };
            let [_, sources] = oracle(&keys, &shape, axis, shape[axis], is_descending);
            assert!(sorted.to_vec()? == gathered(&values, &sources), "{x:?}");
        }
        Ok(())
    }
    check(|at| !at as u32, false)?;
    let x = array(&[3.0f32, 1.0, 2.0])?;
    assert_eq!(x.sort_by_key(&x, 0).to_vec()?, [1.0, 2.0, 3.0]);
    assert_eq!(x.sort_by_key(&Array::full([3], 1.0f32, x.device()), 0).to_vec()?, [3.0, 1.0, 2.0]);
    check(|at| [at as f32, -1.0], true)?;
    check(|at| [at as u16, 1, 2], false)
}

#[test]
fn the_top_elements_are_the_first_of_a_stable_sort() -> Result<()> {
    fn check<T: Key>(shape: [usize; 2], axis: usize, k: usize, is_top: bool) -> Result<()> {
        let keys = drawn::<T>(shape[0] * shape[1]);
        let x = Array::from_slice(&keys, shape, &Device::auto()?)?;
        let (values, indices) = if is_top { x.top_k(k, axis as isize) } else { x.bottom_k(k, axis as isize) };
        let [expected, sources] = oracle(&keys, &shape, axis, k, is_top);
        assert_eq!(indices.to_vec()?, expected, "{k} of {x:?}");
        assert_eq!(bits(&values.to_vec()?), bits(&gathered(&keys, &sources)));
        assert_eq!((values.shape()[axis], values.shape()), (k, indices.shape()));
        Ok(())
    }
    for (shape, k) in
        [([3, 10], 0), ([3, 10], 10), ([0, 10], 2), ([5, 67], 4), ([2, 5003], 70), ([1, 17_001], 1)]
    {
        check::<f32>(shape, 1, k, true)?;
    }
    check::<f32>([301, 3], 0, 5, false)?;
    check::<bool>([4, 99], 1, 6, true)?;

    // The short last group is chosen, and its padding ties with the NaNs.
    let mut mostly_nan = [f32::NAN; 65];
    mostly_nan[64] = 1.0;
    assert_eq!(array(&mostly_nan)?.top_k(3, 0).1.to_vec()?, [64, 0, 1]);
    Ok(())
}

#[test]
fn a_quantile_lies_between_its_neighbours_in_order() -> Result<()> {
    let quantile = |mut values: Vec<f64>, fraction: f64| {
        values.sort_by(f64::total_cmp);
        let position = fraction * (values.len() - 1) as f64;
        let (low, high) = (values[position.floor() as usize], values[position.ceil() as usize]);
        low + (high - low) * position.fract()
    };
    let mut random = SmallRng::seed_from_u64(5);
    let values: Vec<f64> = (0..60).map(|_| random.random_range(-9.0..9.0)).collect();
    let x = array(&values)?.reshape([4, 3, 5]);
    for fraction in [0.0, 0.13, 0.5, 0.99, 1.0] {
        assert!(x.quantile(fraction).allclose(quantile(values.clone(), fraction), 0.0, 1e-13)?);
        let of_middle = |j| (0..60).filter(|at| at / 5 % 3 == j).map(|at| values[at]).collect();
        let expected = array(&[0, 1, 2].map(|j| quantile(of_middle(j), fraction)))?.reshape([1, 3, 1]);
        let found = x.quantile_axis(Keep([-1, 0]), fraction);
        assert_eq!(found.shape(), [1, 3, 1]);
        assert!(found.allclose(expected, 0.0, 1e-13)?);
    }
    Ok(())
}

#[test]
fn quantiles_take_extreme_values_and_have_slopes() -> Result<()> {
    let (most, infinity) = (f64::MAX, f64::INFINITY);
    let pairs = array(&[most, -most, most, most, 1.0, infinity, infinity, infinity])?.reshape([4, 2]);
    assert_eq!(pairs.median_axis(1).to_vec()?, [0.0, most, infinity, infinity]);
    assert_eq!(pairs.quantile_axis(1, 1.0).to_vec()?, [most, most, infinity, infinity]);
    assert!(array(&[1.0, f64::NAN, 2.0, 3.0, 4.0])?.median().item()?.is_nan());
    assert_eq!(array::<f64>(&[])?.reshape([2, 0]).median_axis(1).is_nan().to_vec()?, [true; 2]);
    assert_eq!(array::<f64>(&[])?.reshape([0, 2]).median_axis(1).to_vec()?, []);

    // The position is just short of the first 40, and the span rounds to 10⁹ + 64.
    let lopsided: Vec<f32> = (0..101).map(|at| if at < 29 { -1e9 } else { 40.0 }).collect();
    assert!((39.99..=40.0).contains(&array(&lopsided)?.quantile(0.29).item()?));

    let x = array(&[5.0, 1.0, 3.0])?;
    assert_eq!(grad(&x, |x| x.quantile(0.125)).to_vec()?, [0.0, 0.75, 0.25]);
    assert_eq!(grad(&array(&[0.0, 2.0, 2.0, 5.0])?, |x| x.median()).to_vec()?, [0.0, 0.5, 0.5, 0.0]);
    let refusal = catch_unwind(AssertUnwindSafe(|| x.quantile(95.0))).unwrap_err();
    assert!(refusal.downcast_ref::<String>().unwrap().contains("from 0 to 1, and was given 95"));
    Ok(())
}

#[test]
fn a_search_has_its_own_name() -> Result<()> {
    let x = array(&[1, 2, 3])?;
    assert!(x.searchsorted(&x).explain()?.to_string().contains("searchsorted"));
    Ok(())
}

#[test]
fn unique_values_are_counted_and_indexed() -> Result<()> {
    let keys = drawn::<f32>(600);
    let x = Array::from_slice(&keys, [20, 30], &Device::auto()?)?;
    let sorted = gathered(&keys, &oracle(&keys, &[600], 0, 600, false)[1]);
    let runs: Vec<_> = sorted.chunk_by(|a, b| a.compare(*b, false).is_eq()).collect();
    let distinct: Vec<_> = runs.iter().map(|run| run[0]).collect();

    assert_eq!(bits(&x.unique()?.to_vec()?), bits(&distinct));
    let (values, counts) = x.unique_counts()?;
    assert_eq!(bits(&values.to_vec()?), bits(&distinct));
    assert_eq!(counts.to_vec()?, runs.iter().map(|run| run.len()).collect::<Vec<_>>());
    let inverse = x.unique_inverse()?.1;
    assert_eq!(inverse.shape(), [20, 30]);
    assert!(keys.iter().zip(inverse.to_vec()?).all(|(key, at)| key.compare(distinct[at], false).is_eq()));

    assert_eq!(array::<f32>(&[])?.unique_counts()?.1.shape(), [0]);
    assert_eq!(Array::full([], 2.0f32, x.device()).unique()?.to_vec()?, [2.0]);
    let complex = [(f32::NAN, 1.0), (1.0, 2.0), (3.0, f32::NAN), (1.0, 2.0), (1.0, 0.0)];
    let complex = array(&complex.map(|(re, im)| Complex::new(re, im)))?;
    assert_eq!(complex.unique_counts()?.1.to_vec()?, [1, 2, 2]);
    Ok(())
}

#[test]
fn a_search_counts_the_elements_before_a_value() -> Result<()> {
    let values = drawn::<f32>(200);
    for len in [0, 1, 2, 77] {
        let mut sorted = drawn::<f32>(len);
        sorted.sort_by(|a, b| a.compare(*b, false));
        let before = |is_before: fn(Ordering) -> bool| -> Vec<usize> {
            let count = |&value| sorted.iter().filter(|other| is_before(other.compare(value, false))).count();
            values.iter().map(count).collect()
        };
        let (x, wanted) = (array(&sorted)?, array(&values)?);
        assert_eq!(x.searchsorted(&wanted).to_vec()?, before(Ordering::is_lt));
        assert_eq!(x.searchsorted_right(&wanted).to_vec()?, before(Ordering::is_le));
    }
    Ok(())
}

fn counts_between(values: impl Iterator<Item = f64> + Clone, edges: &[f64]) -> Vec<usize> {
    let is_in = |bin: usize, value: f64| {
        edges[bin] <= value && (value < edges[bin + 1] || (bin + 2 == edges.len() && value == edges[bin + 1]))
    };
    (0..edges.len() - 1).map(|bin| values.clone().filter(|&value| is_in(bin, value)).count()).collect()
}

fn linspace(low: f64, high: f64, bins: usize) -> Vec<f64> {
    (0..bins).map(|index| index as f64 * ((high - low) / bins as f64) + low).chain([high]).collect()
}

#[test]
fn values_at_a_histograms_edges_fall_on_the_right_side() -> Result<()> {
    let cases = [(0.0, 1.0, 10), (-3.3, 7.1, 137), (1000.0, 1000.001, 50), (-1e38, 3e38, 7), (0.0, 1e-42, 9)];
    for (low, high, bins) in cases {
        let edges: Vec<f32> = linspace(low, high, bins).into_iter().map(|edge| edge as f32).collect();
        let around =
            |pair: &[f32]| [pair[0].next_down(), pair[0], pair[0].midpoint(pair[1]), pair[1].next_up()];
        let values: Vec<f32> =
            edges.windows(2).flat_map(around).chain([high as f32]).chain(drawn(99)).collect();
        let exact: Vec<f64> = edges.iter().map(|&edge| edge.into()).collect();
        let (x, expected) =
            (array(&values)?, counts_between(values.iter().map(|&value| value.into()), &exact));
        assert_eq!(x.histogram(bins, low..=high)?.to_vec()?, expected, "{bins} bins from {low} to {high}");
        assert_eq!(x.histogram_with_edges(&array(&edges)?).to_vec()?, expected);
    }
    let integers: Vec<i32> = (-20..120).collect();
    for bins in [1, 7, 100, 300] {
        let expected =
            counts_between(integers.iter().map(|&value| value.into()), &linspace(0.0, 100.0, bins));
        assert_eq!(array(&integers)?.histogram(bins, 0.0..=100.0)?.to_vec()?, expected);
    }
    assert_eq!(array(&[2.0f32, 2.0, 1.6])?.histogram(2, 2.0..=2.0)?.to_vec()?, [1, 2]);
    assert_eq!(array::<f32>(&[])?.histogram(2, 0.0..=1.0)?.to_vec()?, [0, 0]);
    Ok(())
}

#[test]
fn bincount_has_few_bins_or_many() -> Result<()> {
    for (len, limit) in [(70_001, 5), (9000, 30_000)] {
        let labels: Vec<i32> = drawn::<i32>(len).into_iter().map(|label| label.rem_euclid(limit)).collect();
        let mut expected = vec![0; *labels.iter().max().unwrap() as usize + 1];
        labels.iter().for_each(|&label| expected[label as usize] += 1);
        assert!(array(&labels)?.bincount(3)?.to_vec()? == expected, "{len} labels below {limit}");
    }
    assert_eq!(array(&[1])?.bincount(4)?.to_vec()?, [0, 1, 0, 0]);
    assert_eq!(array::<i32>(&[])?.bincount(0)?.shape(), [0]);
    Ok(())
}

#[test]
fn a_captured_sort_follows_its_input() -> Result<()> {
    #[kernel]
    fn negate(x: &mut [f32]) {
        if let Some(element) = x.get_mut(grid::index()) {
            *element = -*element;
        }
    }
    let mut keys: Vec<f32> = (0..5200).map(|at| (at * 37 % 5200 + 1) as f32).collect();
    let (mut x, mut results) = (array(&keys)?, None);
    let graph = Device::auto()?.capture(|| {
        results = Some((x.sort(0).eval()?, x.histogram(2, -6e3..=6e3)?.eval()?));
        Ok(())
    })?;
    let (sorted, counts) = results.unwrap();
    for expected in [[5200, 0], [0, 5200]] {
        negate(&mut x).launch(keys.len())?;
        graph.launch()?;
        keys.iter_mut().for_each(|key| *key = -*key);
        keys.sort_by(f32::total_cmp);
        assert!(sorted.to_vec()? == keys);
        assert_eq!(counts.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn mistakes_explain_themselves() -> Result<()> {
    let x = array(&[1.0f32, 3.0, 2.0])?;
    let panics = |mistake: &dyn Fn(), words: &str| {
        let message = *catch_unwind(AssertUnwindSafe(mistake)).unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(words), "{message}");
    };
    panics(&|| drop(x.sort(1)), "sort");
    panics(&|| drop(x.top_k(4, 0)), "cannot take 4 elements along axis 0 of the shape [3]");
    panics(&|| drop(x.sort_by_key(&x.reshape([1, 3]), 0)), "shape [3] and keys of the shape [1, 3]");
    panics(&|| drop(x.reshape([1, 3]).searchsorted(&x)), "values of shape [3] in an array of shape [1, 3]");
    panics(&|| drop(x.reshape([3, 1]).searchsorted(&x.tile([2, 1]))), "all but the last must broadcast");
    panics(&|| drop(x.weighted_histogram(2, 0.0..=1.0, &x.tile([2]))), "the shape [6] to [3]");
    panics(
        &|| drop(x.repeat_by(&x.tile([2]).cast::<u8>(), 0)),
        "counts of shape [6] for axis 0 of the shape [3]",
    );
    panics(&|| drop(x.histogram_with_edges(&x.sum())), "two edges or more");

    for (refused, words) in [
        (x.histogram(0, 0.0..=1.0), "0 bins"),
        (x.histogram(2, 1.0..=0.0), "1.0..=0.0"),
        (x.histogram(2, 0.0..=f64::NAN), "0.0..=NaN"),
        (array(&[3, -2])?.bincount(0), "negative element -2"),
        (array(&[u64::MAX])?.bincount(0), "18446744073709551616 bins"),
    ] {
        let error = refused.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words), "{error}");
    }
    assert!(x.repeat_by(&array(&[1, -2, 0])?, 0).unwrap_err().to_string().contains("-2 times"));
    assert!(x.repeat_by(&array(&[u64::MAX, 2, 0])?, 0).unwrap_err().to_string().contains("too large"));
    assert!(
        x.weighted_histogram_with_edges(&x, &x).to_vec().unwrap_err().to_string().contains("2 follows 3")
    );
    let (error, line) = (x.histogram_with_edges(&x).to_vec().unwrap_err(), line!());
    assert!(error.to_string().contains(&format!("{}:{line}:", file!())), "{error}");
    assert!(error.to_string().contains("2 follows 3"), "{error}");
    Ok(())
}

mod gpu {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn large_arrays_are_sorted_in_large_tiles() -> Result<()> {
        check_drawn::<f32>(&[3_000_001], 0, false)?;
        check_drawn::<f64>(&[3, 500_001], 1, true)?;
        check_drawn::<f16>(&[50, 30_001], 1, false)?;
        check_drawn::<i128>(&[700_001], 0, true)
    }

    #[test]
    #[ignore = "needs a GPU with 12 GB"]
    fn a_row_may_have_over_four_billion_elements() -> Result<()> {
        #[kernel]
        fn scramble(x: &mut [u8]) {
            if let Some(element) = x.get_mut(grid::index()) {
                *element = (grid::index() * 77) as u8;
            }
        }
        let each = (1 << 24) + 3;
        let mut x = Array::zeros([256 * each], &Device::auto()?);
        scramble(&mut x).launch(256 * each)?;
        let (sorted, every_byte) = (x.sort(0), array(&Vec::from_iter(0..=u8::MAX))?);
        assert_eq!(
            sorted.searchsorted(&every_byte).to_vec()?,
            Vec::from_iter((0..256).map(|byte| byte * each))
        );
        assert_eq!(sorted.bincount(0)?.to_vec()?, [each; 256]);
        Ok(())
    }
}
