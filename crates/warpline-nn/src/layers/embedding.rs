//! A table with a learned row for each index.

use std::panic::Location;

use warpline_array::derivative::with_adjoint;
use warpline_array::extension::{expect_one_device, lazy, map_blaming, positions, unwritten};
use warpline_array::{Array, Generator};
use warpline_lang::definition::Callee;
use warpline_lang::{Float, Integer, Number, View, grid};
use warpline_macros::{device, kernel};
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::{Module, Param};
use crate::pass::Pass;

/// Gives `weight[i]` for each index `i`, of any type of integer: from the shape `[..]` to `[.., width]`.
///
/// An index that is negative or too large panics on the device, so reading the result gives an error with it. The
/// gradient has the same bits from run to run.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let device = Device::auto()?;
/// let table: Embedding = Embedding::new(100, 8, &mut Generator::new(7, &device));
/// let tokens = Array::from_slice(&[5u32, 99, 0, 5, 1, 2], [2, 3], &device)?;
/// assert_eq!(table.forward(&tokens, &Pass::test()).shape(), [2, 3, 8]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct Embedding<T: Float = f32> {
    /// `[count, width]`
    pub weight: Param<T>,
    padding_index: Option<usize>,
    /// Whether its values are random ones from `new`, and not the program's.
    is_drawn: bool,
}

impl<T: Float> Embedding<T> {
    /// A table on the generator's device, with standard normal values, as PyTorch's are.
    #[track_caller]
    pub fn new(count: usize, width: usize, random: &mut Generator) -> Self {
        let _line = at_caller();
        Self { is_drawn: true, ..Self::from_parameters(random.normal([count, width]).into()) }
    }

    /// A layer with this table.
    #[doc(alias = "from_pretrained")]
    pub fn from_parameters(weight: Param<T>) -> Self {
        Self { weight, padding_index: None, is_drawn: false }
    }

    /// The same with one row whose gradient is zero. In a table from [`new`](Self::new), the row is also set to zero, so do this
    /// before the weight is tied or loaded.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[doc(alias = "padding_idx")]
    #[must_use]
    #[track_caller]
    pub fn with_padding_index(self, index: usize) -> Self {
        let [count, _] = table_shape(self.weight.shape());
        assert!(index < count, "an embedding of {count} rows cannot have the padding index {index}");
        if !self.is_drawn {
            return Self { padding_index: Some(index), ..self };
        }
        let is_padding = positions([count, 1], self.weight.device()).equal(index);
        let cleared = self.map_parameters::<T>(|_, table| is_padding.if_else(T::ZERO, table));
        Self { padding_index: Some(index), ..cleared }
    }
}

#[track_caller]
fn table_shape(shape: &[usize]) -> [usize; 2] {
    match *shape {
        [count, width] if count < u32::MAX as usize => [count, width],
        _ => panic!("an embedding's weight is a matrix of fewer than 2³² - 1 rows, not of shape {shape:?}"),
    }
}

#[device]
#[track_caller]
#[allow(dead_code, reason = "only its twin is used")]
fn row_of<I: Integer>(index: I, count: usize) -> u32 {
    let row = index.cast::<usize>();
    assert!(
        index >= I::ZERO && row < count && row.cast::<I>() == index,
        "index {index} is out of range for an embedding of {count} rows"
    );
    row as u32
}

impl<T: Float, I: Integer> Layer<Array<I>> for Embedding<T> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, indices: &Array<I>, _: &Pass) -> Array<T> {
        let _line = at_caller();
        let [count, width] = table_shape(self.weight.shape());
        expect_one_device("Embedding", self.weight.device(), indices.device());
        let rows = map_blaming::<_, _, u32>(
            Callee::of(row_of::twin::<I>),
            &indices.flatten(),
            count,
            Location::caller(),
        );
        let (output, padding) = (self.weight.stop_gradient().take_axis(&rows, 0), self.padding_index);
        let output = with_adjoint("Embedding", &*self.weight, &output, move |of_output| {
            let rows =
                padding.map_or_else(|| rows.clone(), |at| rows.equal(at as u32).if_else(count as u32, &rows));
            Ok(sums_by_row::<T::__Real>(&of_output.cast(), &rows, count).cast())
        });
        output.reshape([indices.shape(), &[width]].concat())
    }
}

/// So many of the sorted terms are summed beforehand, if they all go to one row. That keeps a frequent index from being one
/// thread's long loop.
const RUN: usize = 32;

/// A table of `count` rows, each the sum of the terms whose index it is. An index of `count` is left out.
///
/// Sorting the indices gives the sums an order, which atomic additions would not have.
fn sums_by_row<R: Float>(terms: &Array<R>, rows: &Array<u32>, count: usize) -> Array<R> {
    let ([len, width], device) = (terms.dims(), terms.device());
    if len == 0 || count == 0 {
        return Array::zeros([count, width], device);
    }
    let order = rows.argsort(0);
    let sorted = rows.take(&order);
    let starts = sorted.searchsorted(&positions([count + 1], device).cast());
    let inputs = [&terms.stop_gradient() as _, &order as _, &sorted as _, &starts as _];
    let sums = lazy("Embedding", [count, width], &inputs, move |inputs| {
        let (terms, order) = (inputs.array::<R>(0), inputs.array::<usize>(1));
        // SAFETY: the first kernel writes all of the runs, and the second all of the sums.
        let [mut runs, mut sums] =
            [len / RUN, count].map(|rows| unsafe { unwritten([rows, width], terms.device()) });
        sum_runs::<R>(&terms, &order, &inputs.array::<u32>(2), &mut runs)
            .computing()
            .launch(len / RUN * width)?;
        sum_rows::<R>(&terms, &order, &inputs.array::<usize>(3), &runs, &mut sums)
            .computing()
            .launch(count * width)?;
        Ok(sums)
    });
    let rows = rows.clone();
    with_adjoint("Embedding", terms, &sums, move |of_sums| {
        let taken = of_sums.take_axis(&rows.minimum(count as u32 - 1), 0);
        Ok(rows.less(count as u32).insert_axis(1).if_else(&taken, R::ZERO))
    })
}

#[kernel]
fn sum_runs<R: Float>(terms: View<R, 2>, order: &[usize], sorted: &[u32], runs: &mut [R]) {
    let (index, width) = (grid::index(), terms.dim(1));
    if index < runs.len() {
        let (start, column, mut sum) = (index / width * RUN, index % width, R::ZERO);
        if sorted[start] == sorted[start + RUN - 1] {
            for at in start..start + RUN {
                sum += terms[[order[at], column]];
            }
        }
        runs[index] = sum;
    }
}

#[kernel]
fn sum_rows<R: Float>(
    terms: View<R, 2>,
    order: &[usize],
    starts: &[usize],
    runs: View<R, 2>,
    sums: &mut [R],
) {
    let (index, width) = (grid::index(), terms.dim(1));
    if index < sums.len() {
        let (row, column) = (index / width, index % width);
        let (mut at, end, mut sum) = (starts[row], starts[row + 1], R::ZERO);
        while at < end {
            let is_run = at.is_multiple_of(RUN) && at + RUN <= end;
            sum += if is_run { runs[[at / RUN, column]] } else { terms[[order[at], column]] };
            at += if is_run { RUN } else { 1 };
        }
        sums[index] = sum;
    }
}
