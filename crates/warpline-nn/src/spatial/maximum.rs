//! The greatest value in each window of `[outer, depth, height, width, inner]`.
//!
//! As in PyTorch, a window's gradient goes to the first of its greatest values, or to its last NaN.

use warpline_array::derivative::with_adjoint;
use warpline_array::extension::{Several, lazy, positions, unwritten};
use warpline_array::{Array, Padding, Zip};
use warpline_lang::{Float, Number, grid};
use warpline_macros::{device, device_fn, kernel};
use warpline_nn_host::spatial::NOWHERE;

use super::{Window, native};

/// The most taps that are written out as an expression.
const MOST_FUSED_TAPS: usize = 9;

/// The maxima of an input that is not empty, and has fewer than 2^32 places in space.
pub(crate) fn maxima<T: Float>(input: &Array<T>, windows: [Window; 3]) -> Array<T> {
    let values = input.stop_gradient();
    let is_tiled = windows.iter().all(|window| window.tiles())
        && windows.iter().map(|window| window.size).product::<usize>() <= MOST_FUSED_TAPS;
    if is_tiled && !native::takes(input) {
        let tiles = Tiles::new(input.dims(), windows);
        let chosen = tiles.choose(&values);
        let maxima = chosen.map(device_fn!(|chosen: [T; 2]| chosen[0]));
        return with_adjoint("a max pool", input, &maxima, move |of_maxima| {
            Ok(tiles.spread(of_maxima, &chosen))
        });
    }
    let shape = with_sides(input.dims(), windows.map(|window| window.outputs));
    let work = Several::new("a max pool", &[&values], false, move |inputs, outputs| {
        let (input, len) = (inputs.array::<T>(0), shape.iter().product::<usize>());
        let (maxima, places) = if native::takes(&input) {
            native::maxima(&input, windows)?
        } else {
            let wanted = if outputs.is_wanted(1) { len } else { 0 };
            // SAFETY: the kernel writes all of both.
            let (mut maxima, mut places) = unsafe {
                (unwritten::<T>([len], input.device()), unwritten::<u32>([wanted], input.device()))
            };
            find_maxima(&input, windows, shape[4], &mut maxima, &mut places).launch(len)?;
            (maxima, places)
        };
        outputs.set(0, maxima)?;
        outputs.set(1, places)
    });
    let maxima = work.output::<T>(shape);
    Choice { places: work.output(shape), windows }.of(input, &maxima)
}

fn with_sides([outer, .., inner]: [usize; 5], [depth, height, width]: [usize; 3]) -> [usize; 5] {
    [outer, depth, height, width, inner]
}

/// A few taps that lie end to end. They are views, so the pool fuses with the work before it, and its rule with that after.
#[derive(Clone, Copy)]
struct Tiles {
    windows: [Window; 3],
    /// The input's, with each spatial axis split into outputs and taps.
    shape: [usize; 8],
}

impl Tiles {
    fn new([outer, .., inner]: [usize; 5], windows: [Window; 3]) -> Self {
        let [z, y, x] = windows;
        Self { windows, shape: [outer, z.outputs, z.size, y.outputs, y.size, x.outputs, x.size, inner] }
    }

    /// Each maximum, and the number of the tap that it came from. As two arrays, they could take two passes.
    fn choose<T: Float>(self, input: &Array<T>) -> Array<[T; 2]> {
        let mut input = input.clone();
        for (axis, window) in (1..).zip(self.windows) {
            input = input.slice_axis(..window.outputs * window.size, axis);
        }
        let mut taps = vec![input.reshape(self.shape)];
        for (axis, window) in (2..).zip(self.windows) {
            let split = |taps: Array<T>| (0..window.size).map(move |tap| taps.slice_axis(tap, axis));
            taps = taps.into_iter().flat_map(split).collect();
        }
        let first = taps[0].map(device_fn!(|value: T| [value, T::ZERO]));
        taps.iter().enumerate().skip(1).fold(first, |chosen, (number, tap)| {
            let number = T::from_f64(number as f64);
            (&chosen, tap).map(device_fn!(|chosen: [T; 2], value: T| {
                if value > chosen[0] || value.is_nan() { [value, number] } else { chosen }
            }))
        })
    }

    fn spread<T: Float>(self, values: &Array<T>, chosen: &Array<[T; 2]>) -> Array<T> {
        let ([z, y, x], [outer, .., inner]) = (self.windows, self.shape);
        let each = [outer, z.outputs, 1, y.outputs, 1, x.outputs, 1, inner];
        let taps = positions([1, 1, z.size, 1, y.size, 1, x.size, 1], values.device()).cast::<T>();
        let is_chosen =
            (&chosen.reshape(each), &taps).map(device_fn!(|chosen: [T; 2], tap: T| chosen[1] == tap));
        let spread = is_chosen.if_else(values.reshape(each), T::ZERO);
        let covered = self.windows.map(|window| window.outputs * window.size);
        let [z, y, x] = self.windows.map(|window| [0, window.inputs - window.outputs * window.size]);
        spread
            .reshape(with_sides(values.dims(), covered))
            .pad([[0; 2], z, y, x, [0; 2]], Padding::Constant(T::ZERO))
    }
}

/// Which input each window chose. Picking those and spreading values back to them are each other's adjoints.
#[derive(Clone)]
struct Choice {
    /// For each output, a row-major position in space, or [`NOWHERE`] if its window has only padding.
    places: Array<u32>,
    windows: [Window; 3],
}

impl Choice {
    /// The values that were picked from an input, with their rule.
    fn of<T: Float>(self, input: &Array<T>, picked: &Array<T>) -> Array<T> {
        with_adjoint("a max pool", input, picked, move |of_picked| Ok(self.spread(of_picked)))
    }

    fn pick<T: Float>(&self, input: &Array<T>) -> Array<T> {
        let [outer, .., inner] = input.dims::<5>();
        let lines = [outer, warpline_array::INFER, inner];
        let places = self.places.reshape(lines);
        let is_real = places.not_equal(NOWHERE);
        let picked = input.stop_gradient().reshape(lines).take_along_axis(&is_real.if_else(&places, 0), 1);
        self.clone().of(input, &is_real.if_else(picked, T::ZERO).reshape(self.places.shape()))
    }

    fn spread<T: Float>(&self, values: &Array<T>) -> Array<T> {
        let (choice, windows) = (self.clone(), self.windows);
        let shape = with_sides(values.dims(), windows.map(|window| window.inputs));
        let spread =
            lazy("a max pool's rule", shape, &[&values.stop_gradient(), &self.places], move |inputs| {
                let (values, places) = (inputs.array::<T>(0), inputs.array::<u32>(1));
                if native::takes(&values) {
                    return native::spread(&values, &places, shape);
                }
                // SAFETY: the kernel writes all of it.
                let mut sums = unsafe { unwritten::<T>(shape, values.device()) };
                gather_from_takers(&values, &places, windows, shape[4], &mut sums)
                    .launch(shape.iter().product::<usize>())?;
                Ok(sums)
            });
        with_adjoint("a max pool's rule", values, &spread, move |of_spread| Ok(choice.pick(of_spread)))
    }
}

/// The indices of a row-major position in `[outer, depth, height, width, inner]`.
#[device]
fn indices(position: usize, depth: usize, height: usize, width: usize, inner: usize) -> [usize; 5] {
    let pixel = position / inner;
    let row = pixel / width;
    let plane = row / height;
    let outer = if depth == 1 { plane } else { plane / depth };
    [outer, plane - outer * depth, row - plane * height, pixel - row * width, position - pixel * inner]
}

/// `places` may be empty.
#[kernel]
fn find_maxima<T: Float>(
    input: &[T],
    windows: [Window; 3],
    inner: usize,
    maxima: &mut [T],
    places: &mut [u32],
) {
    let (position, [z, y, x]) = (grid::index(), windows);
    if position >= maxima.len() {
        return;
    }
    let [outer, plane, row, column, channel] = indices(position, z.outputs, y.outputs, x.outputs, inner);
    let ([front, planes], [top, rows], [left, columns]) = (z.taps(plane), y.taps(row), x.taps(column));
    let start = outer * z.inputs * y.inputs * x.inputs * inner + channel;
    let (mut greatest, mut chosen) = (T::NEG_INFINITY, NOWHERE);
    for i in 0..planes {
        for j in 0..rows {
            let first = ((front + i * z.dilation) * y.inputs + top + j * y.dilation) * x.inputs + left;
            for k in 0..columns {
                let place = first + k * x.dilation;
                let value = input[start + place * inner];
                if value > greatest || value.is_nan() || chosen == NOWHERE {
                    greatest = value;
                    chosen = place as u32;
                }
            }
        }
    }
    maxima[position] = greatest;
    if position < places.len() {
        places[position] = chosen;
    }
}

/// Gives each input the sum of the values of the windows that chose it.
#[kernel]
fn gather_from_takers<T: Float>(
    values: &[T],
    places: &[u32],
    windows: [Window; 3],
    inner: usize,
    sums: &mut [T],
) {
    let (position, [z, y, x]) = (grid::index(), windows);
    if position >= sums.len() {
        return;
    }
    let [outer, plane, row, column, channel] = indices(position, z.inputs, y.inputs, x.inputs, inner);
    let ([front, back], [top, bottom], [left, right]) = (z.takers(plane), y.takers(row), x.takers(column));
    let own = ((plane * y.inputs + row) * x.inputs + column) as u32;
    let mut sum = T::ZERO.cast::<T::__Real>();
    for i in front..back {
        for j in top..bottom {
            for k in left..right {
                let taker = (((outer * z.outputs + i) * y.outputs + j) * x.outputs + k) * inner + channel;
                if places[taker] == own {
                    sum += values[taker].cast::<T::__Real>();
                }
            }
        }
    }
    sums[position] = sum.cast::<T>();
}
