//! Max pools whose windows lie end to end. Those are views, so the pool fuses with the work before it, and its rule with
//! the work after.

use warpline_array::derivative::with_adjoint;
use warpline_array::extension::positions;
use warpline_array::{Array, Keep, Padding, Zip};
use warpline_lang::Float;
use warpline_macros::device_fn;

use super::Window;

/// The most taps that are written out one by one.
const FEW_TAPS: usize = 9;

/// Whether [`maxima`] takes these windows. Twice the number of taps must fit in a `u32`.
pub(super) fn takes(windows: [Window; 3]) -> bool {
    windows.iter().all(|window| window.tiles())
        && windows.map(|window| window.size).iter().product::<usize>() < 1 << 31
}

/// The maxima of `[outer, depth, height, width, inner]`.
pub(super) fn maxima<T: Float>(input: &Array<T>, windows: [Window; 3]) -> Array<T> {
    let ([outer, .., inner], [z, y, x]) = (input.dims::<5>(), windows);
    let mut covered = input.stop_gradient();
    for (axis, window) in (1..).zip(windows) {
        covered = covered.slice_axis(..window.outputs * window.size, axis);
    }
    let (shape, rest) =
        (covered.dims::<5>(), windows.map(|window| [0, window.inputs - window.outputs * window.size]));
    let tiles = covered.reshape([outer, z.outputs, z.size, y.outputs, y.size, x.outputs, x.size, inner]);
    let numbers = positions([1, 1, z.size, 1, y.size, 1, x.size, 1], input.device());
    let choose = if numbers.len() <= FEW_TAPS { choose_in_turn } else { choose_by_reduction };
    let (maxima, is_chosen) = choose(&tiles, &numbers);
    let each = maxima.dims::<8>();
    let maxima = maxima.reshape([outer, z.outputs, y.outputs, x.outputs, inner]);
    with_adjoint("a max pool", input, &maxima, move |of_maxima| {
        let spread = is_chosen.if_else(of_maxima.reshape(each), T::ZERO).reshape(shape);
        Ok(spread.pad([[0; 2], rest[0], rest[1], rest[2], [0; 2]], Padding::Constant(T::ZERO)))
    })
}

/// The maxima over axes 2, 4 and 6, and which tap each came from. `numbers` counts the taps.
fn choose_in_turn<T: Float>(tiles: &Array<T>, numbers: &Array<usize>) -> (Array<T>, Array<bool>) {
    let mut taps = vec![tiles.clone()];
    for axis in [2, 4, 6] {
        let split = |taps: Array<T>| (0..taps.dim(axis)).map(move |tap| taps.slice_axis(tap..tap + 1, axis));
        taps = taps.into_iter().flat_map(split).collect();
    }
    // A maximum and its tap's number are one element. As two arrays, they could take two passes.
    let mut chosen = taps[0].map(device_fn!(|value: T| [value, T::ZERO]));
    for (number, tap) in taps.iter().enumerate().skip(1) {
        let number = T::from_f64(number as f64);
        chosen = (&chosen, tap).map(device_fn!(|chosen: [T; 2], value: T| {
            if value > chosen[0] || value.is_nan() { [value, number] } else { chosen }
        }));
    }
    let is_chosen = device_fn!(|chosen: [T; 2], number: T| chosen[1] == number);
    (chosen.map(device_fn!(|chosen: [T; 2]| chosen[0])), (&chosen, &numbers.cast::<T>()).map(is_chosen))
}

/// The same for any number of taps, which many threads can share.
fn choose_by_reduction<T: Float>(tiles: &Array<T>, numbers: &Array<usize>) -> (Array<T>, Array<bool>) {
    let (maxima, count, numbers) =
        (tiles.max_axis(Keep([2, 4, 6])), numbers.len() as u32, numbers.cast::<u32>());
    // A later NaN outranks an earlier one, and an earlier maximum a later one.
    let ranks = (tiles, &maxima, &numbers).map(device_fn!(|value: T, greatest: T, number: u32| {
        if value.is_nan() {
            count + 1 + number
        } else if value == greatest {
            count - number
        } else {
            0
        }
    }));
    let is_chosen = device_fn!(|rank: u32, number: u32| rank == count + 1 + number || rank == count - number);
    (maxima, (&ranks.max_axis(Keep([2, 4, 6])), &numbers).map(is_chosen))
}
