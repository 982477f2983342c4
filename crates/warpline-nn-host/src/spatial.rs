//! The loops of norms, pools and upsampling. How work is cut up depends on shapes alone, and so do the results' bits.

use std::ops::{Add, AddAssign, Mul, Sub};
use std::sync::{Mutex, PoisonError};

/// Calls a task once with each index below a count.
pub type Threads = fn(usize, &(dyn Fn(usize) + Sync));

/// The place of the maximum of a window that has only padding.
pub const NOWHERE: u32 = u32::MAX;

/// About how many elements are worth a task.
const TASK_LEN: usize = 1 << 15;

/// How many sums of one row are under way at once.
const LANES: usize = 8;

/// A pool's windows along one axis.
pub struct Axis {
    /// The number of inputs.
    pub len: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// For each output, its first input and how many it takes.
    pub taps: Vec<[usize; 2]>,
}

/// The loops for one type of float. No array is empty, and each output is filled.
pub trait Loops: Sized + 'static {
    /// The mean and the variance of each channel of each sample of `[samples, before, channels, after]`.
    fn moments(sides: [usize; 4], values: &[Self], results: [&mut [Self]; 2], threads: Threads);

    /// The sums of `factors` and of `factors × (values - means)` over the same.
    fn sums(
        sides: [usize; 4],
        factors: &[Self],
        values: &[Self],
        means: &[Self],
        results: [&mut [Self]; 2],
        threads: Threads,
    );

    /// `(values - mean) × slope + offset` for the same, with those three terms for each channel of each sample, plus any
    /// more values times their scales.
    fn combine(
        sides: [usize; 4],
        values: &[Self],
        terms: [&[Self]; 3],
        more: Option<[&[Self]; 2]>,
        output: &mut [Self],
        threads: Threads,
    );

    /// The first greatest value, or the last NaN, of each window of `[outer, depth, height, width, inner]`, and its
    /// row-major place in space.
    fn maxima(
        axes: &[Axis; 3],
        inner: usize,
        input: &[Self],
        maxima: &mut [Self],
        places: &mut [u32],
        threads: Threads,
    );

    /// Adds values up at their places along the middle axis of `[outer, _, inner]`, of which `sides` has the ends.
    fn spread(sides: [usize; 2], values: &[Self], places: &[u32], sums: &mut [Self], threads: Threads);

    /// Multiplies the middle axis of `[_, columns, inner]`, of which `sides` has the last two, by a matrix. Each row of
    /// that has its weights from a start on, and those that are zero are left out.
    fn banded(
        sides: [usize; 2],
        input: &[Self],
        starts: &[usize],
        weights: &[Self],
        output: &mut [Self],
        threads: Threads,
    );
}

trait Value:
    Copy
    + Default
    + PartialOrd
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Into<f64>
    + Send
    + Sync
{
    const LEAST: Self;

    fn rounded(value: f64) -> Self;
    fn is_nan(self) -> bool;
}

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Value for $float {
            const LEAST: Self = Self::NEG_INFINITY;

            fn rounded(value: f64) -> Self {
                value as Self
            }

            fn is_nan(self) -> bool {
                self.is_nan()
            }
        }

        impl Loops for $float {
            fn moments(sides: [usize; 4], values: &[Self], results: [&mut [Self]; 2], threads: Threads) {
                moments(sides, values, results, threads);
            }

            fn sums(
                sides: [usize; 4],
                factors: &[Self],
                values: &[Self],
                means: &[Self],
                results: [&mut [Self]; 2],
                threads: Threads,
            ) {
                sums(sides, factors, values, means, results, threads);
            }

            fn combine(
                sides: [usize; 4],
                values: &[Self],
                terms: [&[Self]; 3],
                more: Option<[&[Self]; 2]>,
                output: &mut [Self],
                threads: Threads,
            ) {
                combine(sides, values, terms, more, output, threads);
            }

            fn maxima(
                axes: &[Axis; 3],
                inner: usize,
                input: &[Self],
                greatest: &mut [Self],
                places: &mut [u32],
                threads: Threads,
            ) {
                maxima(axes, inner, input, greatest, places, threads);
            }

            fn spread(sides: [usize; 2], values: &[Self], places: &[u32], sums: &mut [Self], threads: Threads) {
                spread(sides, values, places, sums, threads);
            }

            fn banded(
                sides: [usize; 2],
                input: &[Self],
                starts: &[usize],
                weights: &[Self],
                output: &mut [Self],
                threads: Threads,
            ) {
                banded(sides, input, starts, weights, output, threads);
            }
        }
    )*};
}
floats!(f32 f64);

/// Gives each part to a task, with its number.
fn share<P: Send>(parts: impl Iterator<Item = P>, threads: Threads, task: &(dyn Fn(usize, P) + Sync)) {
    let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
    threads(parts.len(), &|number| {
        let part = parts[number].lock().unwrap_or_else(PoisonError::into_inner).take();
        task(number, part.expect("each index comes once"));
    });
}

/// For each channel of each sample, the sums of `u` and of `u × v`, where those are the two arrays less the channel's
/// centres. They are added up in `f64`.
fn centred_sums<F: Value>(
    [samples, before, channels, after]: [usize; 4],
    arrays: [&[F]; 2],
    centres: [&[f64]; 2],
    threads: Threads,
) -> [Vec<f64>; 2] {
    let row_len = channels * after;
    // A task's sums are to take far less memory than its rows.
    let rows = TASK_LEN.div_ceil(row_len).max(32usize.div_ceil(after));
    let parts = before.div_ceil(rows);
    let mut partial = vec![0.0; samples * parts * 2 * channels];
    share(partial.chunks_mut(2 * channels), threads, &|number, sums: &mut [f64]| {
        let (sample, first, (plain, products)) =
            (number / parts, number % parts * rows, sums.split_at_mut(channels));
        let [of_u, of_v] = centres.map(|centres| &centres[sample * channels..][..channels]);
        for row in first..before.min(first + rows) {
            let [us, vs] = arrays.map(|array| &array[(sample * before + row) * row_len..][..row_len]);
            if after == 1 {
                add_across([us, vs], [of_u, of_v], plain, products);
                continue;
            }
            for (channel, (us, vs)) in us.chunks(after).zip(vs.chunks(after)).enumerate() {
                let sums = sums_along(us, vs, [of_u[channel], of_v[channel]]);
                plain[channel] += sums[0];
                products[channel] += sums[1];
            }
        }
    });
    [0, channels].map(|offset| {
        let total = |at: usize| {
            let sample = &partial[at / channels * parts * 2 * channels..][..parts * 2 * channels];
            sample[offset + at % channels..].iter().step_by(2 * channels).sum()
        };
        (0..samples * channels).map(total).collect()
    })
}

fn add_across<F: Value>(
    [us, vs]: [&[F]; 2],
    [of_u, of_v]: [&[f64]; 2],
    plain: &mut [f64],
    products: &mut [f64],
) {
    let terms = us.iter().zip(of_u).zip(vs.iter().zip(of_v));
    for ((plain, product), ((&u, of_u), (&v, of_v))) in plain.iter_mut().zip(products).zip(terms) {
        let u = u.into() - of_u;
        *plain += u;
        *product += u * (v.into() - of_v);
    }
}

fn sums_along<F: Value>(us: &[F], vs: &[F], centres: [f64; 2]) -> [f64; 2] {
    let ([of_u, of_v], [mut plain, mut products]) =
        (centres.map(|centre| [centre; LANES]), [[0.0; LANES]; 2]);
    let ((us, last_us), (vs, last_vs)) = (us.as_chunks::<LANES>(), vs.as_chunks::<LANES>());
    for (us, vs) in us.iter().zip(vs) {
        add_across([us, vs], [&of_u, &of_v], &mut plain, &mut products);
    }
    add_across([last_us, last_vs], [&of_u, &of_v], &mut plain, &mut products);
    [plain.iter().sum(), products.iter().sum()]
}

fn moments<F: Value>(sides: [usize; 4], values: &[F], [means, variances]: [&mut [F]; 2], threads: Threads) {
    let [samples, before, channels, after] = sides;
    // Distances from a channel's first value keep their digits, however far from zero that is.
    let first = |at: usize| values[(at / channels * before * channels + at % channels) * after].into();
    let origins: Vec<f64> = (0..samples * channels).map(first).collect();
    let [distances, squares] = centred_sums(sides, [values; 2], [&origins; 2], threads);
    let count = (before * after) as f64;
    for (at, origin) in origins.iter().enumerate() {
        let distance = distances[at] / count;
        let variance = squares[at] / count - distance * distance;
        means[at] = F::rounded(origin + distance);
        // Unlike `max`, this keeps a NaN.
        variances[at] = F::rounded(if variance < 0.0 { 0.0 } else { variance });
    }
}

fn sums<F: Value>(
    sides: [usize; 4],
    factors: &[F],
    values: &[F],
    means: &[F],
    results: [&mut [F]; 2],
    threads: Threads,
) {
    let means: Vec<f64> = means.iter().map(|&mean| mean.into()).collect();
    let sums = centred_sums(sides, [factors, values], [&vec![0.0; means.len()], &means], threads);
    for (results, sums) in results.into_iter().zip(sums) {
        results.iter_mut().zip(sums).for_each(|(result, sum)| *result = F::rounded(sum));
    }
}

fn combine<F: Value>(
    [_, before, channels, after]: [usize; 4],
    values: &[F],
    terms: [&[F]; 3],
    more: Option<[&[F]; 2]>,
    output: &mut [F],
    threads: Threads,
) {
    let row_len = channels * after;
    let rows = TASK_LEN.div_ceil(row_len);
    share(output.chunks_mut(rows * row_len), threads, &|number, output: &mut [F]| {
        for (row, output) in (number * rows..).zip(output.chunks_mut(row_len)) {
            let (values, first) = (&values[row * row_len..][..row_len], row / before * channels);
            let [means, slopes, offsets] = terms.map(|term| &term[first..][..channels]);
            let terms = means.iter().zip(slopes).zip(offsets);
            let affine =
                |value: F, ((&mean, &slope), &offset): ((&F, &F), &F)| (value - mean) * slope + offset;
            for_channels(after, output, values, terms, |output, value, terms| *output = affine(value, terms));
            if let Some([values, scales]) = more {
                let (values, scales) = (&values[row * row_len..], scales[first..].iter());
                for_channels(after, output, values, scales, |output, value, &scale| *output += value * scale);
            }
        }
    });
}

/// Updates each output of `[channels, after]` from its value and its channel's terms, in loops that can be vectorised.
fn for_channels<F: Copy, C: Copy>(
    after: usize,
    outputs: &mut [F],
    values: &[F],
    terms: impl Iterator<Item = C>,
    update: impl Fn(&mut F, F, C),
) {
    if after == 1 {
        return outputs
            .iter_mut()
            .zip(values)
            .zip(terms)
            .for_each(|((output, &value), terms)| update(output, value, terms));
    }
    for ((outputs, values), terms) in outputs.chunks_mut(after).zip(values.chunks(after)).zip(terms) {
        outputs.iter_mut().zip(values).for_each(|(output, &value)| update(output, value, terms));
    }
}

fn maxima<F: Value>(
    axes: &[Axis; 3],
    inner: usize,
    input: &[F],
    maxima: &mut [F],
    places: &mut [u32],
    threads: Threads,
) {
    let [z, y, x] = axes;
    let (row_len, sample_len) = (x.taps.len() * inner, z.len * y.len * x.len * inner);
    let rows = TASK_LEN.div_ceil(row_len * input.len().div_ceil(maxima.len()));
    let parts = maxima.chunks_mut(rows * row_len).zip(places.chunks_mut(rows * row_len));
    share(parts, threads, &|number, (maxima, places): (&mut [F], &mut [u32])| {
        maxima.fill(F::LEAST);
        places.fill(NOWHERE);
        for (row, (maxima, places)) in
            (number * rows..).zip(maxima.chunks_mut(row_len).zip(places.chunks_mut(row_len)))
        {
            let (plane, [top, height]) = (row / y.taps.len(), y.taps[row % y.taps.len()]);
            let (sample, [front, depth]) =
                (&input[plane / z.taps.len() * sample_len..], z.taps[plane % z.taps.len()]);
            for (i, j) in (0..depth).flat_map(|i| (0..height).map(move |j| (i, j))) {
                let first = ((front + i * z.dilation) * y.len + top + j * y.dilation) * x.len;
                // With a constant, the loop over the channels goes away.
                match inner {
                    1 => take_row(x, 1, sample, first, maxima, places),
                    _ => take_row(x, inner, sample, first, maxima, places),
                }
            }
        }
    });
}

/// Lets a row of windows choose from the row of inputs that starts at the place `first`.
#[inline(always)]
fn take_row<F: Value>(
    axis: &Axis,
    inner: usize,
    sample: &[F],
    first: usize,
    maxima: &mut [F],
    places: &mut [u32],
) {
    let windows = maxima.chunks_exact_mut(inner).zip(places.chunks_exact_mut(inner));
    for ((maxima, places), &[left, width]) in windows.zip(&axis.taps) {
        for place in (0..width).map(|tap| first + left + tap * axis.dilation) {
            let values = &sample[place * inner..][..inner];
            for ((greatest, chosen), &value) in maxima.iter_mut().zip(&mut *places).zip(values) {
                let wins = (value > *greatest) | value.is_nan() | (*chosen == NOWHERE);
                *greatest = std::hint::select_unpredictable(wins, value, *greatest);
                *chosen = std::hint::select_unpredictable(wins, place as u32, *chosen);
            }
        }
    }
}

fn spread<F: Value>(
    [outer, inner]: [usize; 2],
    values: &[F],
    places: &[u32],
    sums: &mut [F],
    threads: Threads,
) {
    let (from_len, to_len) = (values.len() / outer, sums.len() / outer);
    let samples = TASK_LEN.div_ceil(to_len);
    share(sums.chunks_mut(samples * to_len), threads, &|number, sums: &mut [F]| {
        for (sample, sums) in (number * samples..).zip(sums.chunks_mut(to_len)) {
            sums.fill(F::default());
            let (values, places) = (&values[sample * from_len..][..from_len], &places[sample * from_len..]);
            for (values, places) in values.chunks(inner).zip(places.chunks(inner)) {
                for (channel, (&value, &place)) in values.iter().zip(places).enumerate() {
                    // `NOWHERE` is beyond the end.
                    if let Some(sum) = sums.get_mut(place as usize * inner + channel) {
                        *sum += value;
                    }
                }
            }
        }
    });
}

fn banded<F: Value>(
    [columns, inner]: [usize; 2],
    input: &[F],
    starts: &[usize],
    weights: &[F],
    output: &mut [F],
    threads: Threads,
) {
    let width = weights.len() / starts.len();
    let lines = TASK_LEN.div_ceil(inner * width);
    share(output.chunks_mut(lines * inner), threads, &|number, output: &mut [F]| {
        output.fill(F::default());
        let (mut outer, mut row) = (number * lines / starts.len(), number * lines % starts.len());
        for sums in output.chunks_mut(inner) {
            let taps = (outer * columns + starts[row]..).zip(&weights[row * width..][..width]);
            for (line, &weight) in taps.filter(|tap| *tap.1 != F::default()) {
                sums.iter_mut().zip(&input[line * inner..]).for_each(|(sum, &value)| *sum += weight * value);
            }
            (outer, row) = if row + 1 == starts.len() { (outer + 1, 0) } else { (outer, row + 1) };
        }
    });
}
