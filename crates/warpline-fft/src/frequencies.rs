//! The frequencies that a spectrum's terms stand for, their order, and lengths that transform quickly.

use warpline_array::Array;
use warpline_lang::{Element, Float};
use warpline_macros::device_fn;
use warpline_runtime::Device;

use crate::AxisList;

/// The frequency of each term of an [`fft`](crate::fft) of `len` samples that are `spacing` apart, in cycles for each
/// unit of the spacing: zero, the positive ones, and then the negative ones.
///
/// ```
/// use warpline::prelude::*;
///
/// assert_eq!(warpline::fft::fftfreq(4, 0.5f32, &Device::auto()?).to_vec()?, [0.0, 0.5, -1.0, -0.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// If `len` or `spacing` is zero.
#[must_use]
#[track_caller]
pub fn fftfreq<T: Float>(len: usize, spacing: T, device: &Device) -> Array<T> {
    like(&frequencies(len, len.div_ceil(2), step("fftfreq", len, spacing.cast()), device), spacing)
}

/// The `len / 2 + 1` frequencies of an [`rfft`](crate::rfft), as for [`fftfreq`]. None is negative.
#[must_use]
#[track_caller]
pub fn rfftfreq<T: Float>(len: usize, spacing: T, device: &Device) -> Array<T> {
    like(&frequencies(len / 2 + 1, len / 2 + 1, step("rfftfreq", len, spacing.cast()), device), spacing)
}

/// Frequencies in the spacing's type. A dual number gives them its partials, through a factor whose value is 1.
fn like<T: Float>(frequencies: &Array<f64>, spacing: T) -> Array<T> {
    let converted = frequencies.cast::<T>();
    if const { T::__HAS_PARTIALS } {
        converted * (T::from_f64(spacing.to_f64()) / spacing)
    } else {
        converted
    }
}

#[track_caller]
fn step(name: &str, len: usize, spacing: f64) -> f64 {
    assert!(
        len > 0 && spacing != 0.0,
        "`{name}` needs a length and a spacing that are not zero, and got {len} and {spacing:?}"
    );
    1.0 / (len as f64 * spacing)
}

/// Multiples of a step, which start again from `-len` at an index.
#[track_caller]
fn frequencies(len: usize, first_negative: usize, step: f64, device: &Device) -> Array<f64> {
    let frequency = device_fn!(|i: usize| {
        (if i < first_negative { i as isize } else { i.wrapping_sub(len) as isize }) as f64 * step
    });
    Array::from_fn([len], frequency, device)
}

/// A spectrum with the zero frequency moved to the middle of some axes, so that the frequencies ascend. It is a view,
/// and fuses into what uses it.
///
/// ```
/// use warpline::prelude::*;
///
/// let x = Array::from_slice(&[0, 1, 2, -2, -1], [5], &Device::auto()?)?;
/// assert_eq!(warpline::fft::fftshift(&x, ..).to_vec()?, [-2, -1, 0, 1, 2]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// If the array lacks an axis, or one is given twice.
#[must_use]
#[track_caller]
pub fn fftshift<T: Element>(array: &Array<T>, axes: impl Into<AxisList>) -> Array<T> {
    shifted("fftshift", array, &axes.into(), 1)
}

/// Undoes [`fftshift`]. The two differ for odd lengths.
#[must_use]
#[track_caller]
pub fn ifftshift<T: Element>(array: &Array<T>, axes: impl Into<AxisList>) -> Array<T> {
    shifted("ifftshift", array, &axes.into(), -1)
}

#[track_caller]
fn shifted<T: Element>(name: &str, array: &Array<T>, axes: &AxisList, sign: isize) -> Array<T> {
    let mut shifted = array.clone();
    for axis in axes.resolve(name, array.shape()) {
        shifted = shifted.roll(sign * (array.shape()[axis] / 2) as isize, axis as isize);
    }
    shifted
}

/// The least length, from `len` on, that has no prime factor over 7. Such lengths are the fastest on every device, so
/// pad to one where the length is free, as in a convolution.
///
/// ```
/// assert_eq!(warpline::fft::next_fast_len(1009), 1024);
/// assert_eq!(warpline::fft::next_fast_len(11), 12);
/// ```
///
/// # Panics
///
/// If no such length fits in a `usize`.
#[must_use]
#[track_caller]
pub fn next_fast_len(len: usize) -> usize {
    let multiples = |start: usize, factor: usize| {
        std::iter::successors(Some(start), move |&last| last.checked_mul(factor).filter(|_| last < len))
    };
    let odd = multiples(1, 7).flat_map(|start| multiples(start, 5)).flat_map(|start| multiples(start, 3));
    let fast = odd.filter_map(|odd| odd.checked_mul(len.div_ceil(odd).checked_next_power_of_two()?)).min();
    fast.expect("`next_fast_len` found no such length that fits in a `usize`")
}
