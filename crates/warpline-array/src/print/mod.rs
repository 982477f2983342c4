//! Prints an array as NumPy's `str` does, or as a notebook's table.
//!
//! This module fetches the elements that show. `cells` gives them texts of one width, with `floats` for
//! the notation and `decimal` for the digits, and `rows` puts those in brackets and lines, or `table` in HTML.

mod cells;
mod decimal;
mod floats;
mod rows;
mod table;

use std::fmt;

use warpline_lang::Element;
use warpline_runtime::Result;
use warpline_runtime::backend::{show, show_text};

use self::cells::Shown;
use self::rows::{Axis, EDGE};
use crate::Array;
use crate::layout::Layout;

/// An array with more elements is summarised.
const THRESHOLD: usize = 1000;
/// The most elements in a table. A summary of up to five axes has fewer.
const MOST_CELLS: usize = 8000;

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
        match self.elements_that_show(&axes) {
            Ok(elements) => {
                let (precision, width) = (formatter.precision(), formatter.width().unwrap_or(0));
                formatter.write_str(&text(&texts(&axes, &untyped(&elements), precision, width), &axes))
            }
            Err(error) => write!(formatter, "{self:?} cannot be shown: {error}"),
        }
    }
}

impl<T: Element + fmt::Debug> Array<T> {
    /// Shows the array in a notebook, as a table under its type, shape and device. evcxr calls this when a cell
    /// ends with an array.
    ///
    /// As with `Display`, a large array is summarised, only what shows is downloaded, and an array that cannot be
    /// read shows its error. For an image, end the cell with the array's [`picture`](Self::picture).
    pub fn evcxr_display(&self) {
        let (skipped, axes) = axes_of_table(self.shape());
        let shape = &self.shape()[skipped..];
        let part = if skipped == 0 { self } else { &self.view("print", Layout::contiguous(shape)).copy() };
        match part.elements_that_show(&axes) {
            Ok(elements) => show_table(self, skipped, shape, &axes, &untyped(&elements)),
            Err(error) => show_text(&format_args!("{self:?} cannot be shown: {error}")),
        }
    }

    fn elements_that_show(&self, axes: &[Axis]) -> Result<Vec<T>> {
        match axes.iter().any(|axis| axis.is_cut) {
            // Reading a mere view would compute all that it is a view of.
            true => self.view("print", corners(self.shape(), axes)).copy().to_vec(),
            false => self.to_vec(),
        }
    }
}

fn untyped<T: Shown>(elements: &[T]) -> Vec<&dyn Shown> {
    elements.iter().map(|element| element as &dyn Shown).collect()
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

/// Of how many leading axes a table has only index 0, and what it shows of the rest.
fn axes_of_table(shape: &[usize]) -> (usize, Vec<Axis>) {
    let len: usize = shape.iter().product();
    let (mut axes, mut skipped) = (axes(shape, len > THRESHOLD), 0);
    while axes[skipped..].iter().map(|axis| axis.shown).product::<usize>() > MOST_CELLS {
        skipped += 1;
    }
    (skipped, axes.split_off(skipped))
}

fn show_table(
    array: &dyn fmt::Debug,
    skipped: usize,
    shape: &[usize],
    axes: &[Axis],
    elements: &[&dyn Shown],
) {
    let mut caption = format!("{array:?}");
    if skipped > 0 {
        caption += &format!(", at [{}...]", "0, ".repeat(skipped));
    }
    let cells = texts(axes, elements, None, 0);
    let plain = format!("{caption}\n{}", text(&cells, axes));
    show(&[("text/html", &table::arrange(&caption, &cells, axes, shape)), ("text/plain", &plain)]);
}

fn texts(axes: &[Axis], elements: &[&dyn Shown], precision: Option<usize>, width: usize) -> Vec<String> {
    match elements {
        [only] if axes.is_empty() => vec![format!("{:>width$}", cells::alone(*only, precision))],
        _ => cells::aligned(elements, precision, width),
    }
}

fn text(cells: &[String], axes: &[Axis]) -> String {
    match cells {
        [] => "[]".to_owned(),
        [only] if axes.is_empty() => only.clone(),
        _ => rows::arrange(cells, axes),
    }
}
