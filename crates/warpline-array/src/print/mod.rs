//! Prints an array as NumPy's `str` does.
//!
//! This module fetches the elements that show. `cells` gives them texts of one width, with `floats` for
//! the notation and `decimal` for the digits, and `rows` puts those in brackets and lines.

mod cells;
mod decimal;
mod floats;
mod rows;

use std::fmt;

use warpline_lang::Element;

use self::cells::Shown;
use self::rows::{Axis, EDGE};
use crate::Array;
use crate::layout::Layout;

/// An array with more elements is summarised.
const THRESHOLD: usize = 1000;

/// Shows the elements as NumPy's `str` does. Of an array with over 1,000, only the first and last three
/// along each axis are computed and downloaded, unless the format is `{:#}`.
///
/// `{:.3}` gives each float three decimals, and `{:8}` gives each element at least eight columns. Structs,
/// enums and fixed arrays are shown by their `Debug`. An array that cannot be read shows its error.
///
/// ```
/// use warpline::prelude::*;
///
/// let x = Array::from_slice(&[1.0f32, -2.5, 0.125, 40.0], [2, 2], &Device::auto()?)?;
/// assert_eq!(x.to_string(), "[[ 1.    -2.5  ]\n [ 0.125 40.   ]]");
/// assert_eq!(format!("{:.2}", x.sum()), "38.62");
/// # Ok::<(), warpline::Error>(())
/// ```
impl<T: Element + fmt::Debug> fmt::Display for Array<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = axes(self.shape(), self.len() > THRESHOLD && !formatter.alternate());
        let is_cut = axes.iter().any(|axis| axis.is_cut);
        // Reading a mere view would compute all that it is a view of.
        let shown = if is_cut { &self.view("print", corners(self.shape(), &axes)).copy() } else { self };
        match shown.to_vec() {
            Ok(elements) => {
                let elements: Vec<_> = elements.iter().map(|element| element as &dyn Shown).collect();
                write(formatter, &axes, &elements)
            }
            Err(error) => write!(formatter, "{self:?} cannot be shown: {error}"),
        }
    }
}

/// The positions that show, in row-major order. An axis that is cut becomes two: which end, and where in it.
fn corners(shape: &[usize], axes: &[Axis]) -> Layout {
    let (whole, mut lengths, mut strides) = (Layout::contiguous(shape), Vec::new(), Vec::new());
    for ((axis, &len), &stride) in axes.iter().zip(shape).zip(&whole.strides) {
        if axis.is_cut {
            lengths.push(2);
            strides.push((len - EDGE) as isize * stride);
        }
        lengths.push(if axis.is_cut { EDGE } else { len });
        strides.push(stride);
    }
    Layout { shape: lengths.as_slice().into(), strides: strides.into(), offset: 0 }
}

fn axes(shape: &[usize], is_summary: bool) -> Vec<Axis> {
    let axis = |&len: &usize| match is_summary && len > 2 * EDGE {
        true => Axis { shown: 2 * EDGE, is_cut: true },
        false => Axis { shown: len, is_cut: false },
    };
    shape.iter().map(axis).collect()
}

fn write(formatter: &mut fmt::Formatter<'_>, axes: &[Axis], elements: &[&dyn Shown]) -> fmt::Result {
    let (precision, width) = (formatter.precision(), formatter.width().unwrap_or(0));
    match elements {
        [] => formatter.write_str("[]"),
        [only] if axes.is_empty() => write!(formatter, "{:>width$}", cells::alone(*only, precision)),
        _ => formatter.write_str(&rows::arrange(&cells::aligned(elements, precision, width), axes)),
    }
}
