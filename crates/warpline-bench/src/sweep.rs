//! Looks for cliffs: memory-bound operations over many shapes, views and types, each against a copy.
//!
//! A case's *share* is the rate at which it moves the bytes that it must, over the rate of copying the input.
//! Results of up to [`MOST_CHECKED`] elements are compared with the CPU's.

use std::time::Instant;

use warpline::prelude::*;

use crate::arrays::{softmax_of, stencil_of};
use crate::data::normal;
use crate::workload::Outcome;

const MOST_CHECKED: usize = 1 << 24;

/// The lengths of the short axis in the cases that have two.
const SHORT_AXES: [usize; 7] = [3, 12, 20, 33, 100, 1000, 4097];

type Operation<T> = fn(&Array<T>) -> warpline::Result<Array<T>>;

struct Sweep<'a> {
    prefixes: &'a [&'a str],
    /// In bytes a second, for the present input.
    copy_rate: f64,
}

/// The median time of a call, over five batches, and its last result.
fn time<T: Element>(x: &Array<T>, operation: Operation<T>) -> Outcome<(f64, Array<T>)> {
    let (mut last, mut times, mut calls) = (operation(x)?.eval()?, Vec::new(), 2);
    for _ in 0..6 {
        x.device().synchronize()?;
        let start = Instant::now();
        for _ in 0..calls {
            last = operation(x)?.eval()?;
        }
        x.device().synchronize()?;
        times.push(start.elapsed().as_secs_f64() / calls as f64);
        calls = ((0.004 / times[0]) as usize).clamp(3, 500);
    }
    times[1..].sort_by(f64::total_cmp);
    Ok((times[3], last))
}

impl Sweep<'_> {
    fn case<T: Number>(&self, name: &str, x: &Array<T>, operation: Operation<T>) -> Outcome {
        let (ty, shape) = (std::any::type_name::<T>().rsplit("::").next().unwrap_or_default(), x.shape());
        let title = format!("{name} {ty} {shape:?}");
        if !self.prefixes.is_empty() && !self.prefixes.iter().any(|prefix| title.starts_with(prefix)) {
            return Ok(());
        }
        let (seconds, result) = time(x, operation)?;
        if x.len() <= MOST_CHECKED {
            let expected = operation(&x.to_device(&Device::cpu())?)?.cast::<f64>().to_device(x.device())?;
            // Sums cancel, so their error is measured against the largest.
            let tolerance = if size_of::<T>() == 2 { 1e-2 } else { 1e-4 };
            if !result.cast::<f64>().allclose(&expected, 0.0, tolerance * expected.abs().max().item()?)? {
                return Err(format!("{title} differs from the CPU's").into());
            }
        }
        let bytes = (x.len() + result.len()) * size_of::<T>();
        let (us, share) = (seconds * 1e6, bytes as f64 / seconds / self.copy_rate);
        println!(
            r#"{{"case": "{name}", "type": "{ty}", "shape": {shape:?}, "mb": {}, "us": {us:.1}, "share": {share:.2}}}"#,
            bytes / 1_000_000
        );
        Ok(())
    }

    /// The cases for every type, on a line and on matrices with each of these short axes.
    fn of_numbers<T: Number>(&mut self, x: &Array<T>, short_axes: &[usize]) -> Outcome {
        self.copy_rate = (2 * x.len() * size_of::<T>()) as f64 / time(x, |x| Ok(x.copy()))?.0;
        for x in [x.slice(s![..x.len() / 16 * 16]), x.slice(s![1..x.len() / 2 * 2])] {
            self.case("map", &x, |x| Ok(x.maximum(T::ONE) + x))?;
            self.case("sum", &x, |x| Ok(x.sum()))?;
            self.case("cumsum", &x, |x| Ok(x.cumsum(0)))?;
        }
        self.case("reverse", x, |x| Ok(x.reverse(0).copy()))?;
        self.case("argmax", x, |x| Ok(x.argmax().cast()))?;
        self.case("select", x, |x| x.select(&x.greater(T::ONE)))?;
        for x in matrices(x, short_axes) {
            self.case("sum_rows", &x, |x| Ok(x.sum_axis(1)))?;
            self.case("sum_columns", &x, |x| Ok(x.sum_axis(0)))?;
            self.case("transpose", &x, |x| Ok(x.t().copy()))?;
            self.case("broadcast", &x, |x| Ok(x.maximum(x.slice(s![0]))))?;
        }
        Ok(())
    }

    fn of_floats<T: Float>(&mut self, x: &Array<T>, short_axes: &[usize]) -> Outcome {
        self.of_numbers(x, short_axes)?;
        self.case("variance", x, |x| Ok(x.var(0)))?;
        for x in matrices(x, short_axes) {
            self.case("softmax", &x, |x| Ok(softmax_of(x)))?;
            self.case("cumsum_rows", &x, |x| Ok(x.cumsum(1)))?;
            self.case("cumsum_columns", &x, |x| Ok(x.cumsum(0)))?;
        }
        Ok(())
    }

    fn of_singles(&mut self, x: &Array<f32>) -> Outcome {
        self.of_floats(x, &SHORT_AXES)?;
        self.case(
            "reduce",
            x,
            |x| Ok(x.reduce(0.0, device_fn!(|a: f32, b: f32| if b > a { b } else { a }))),
        )?;
        self.case("scan", x, |x| Ok(x.scan(0, device_fn!(|a: f32, b: f32| if b > 1.0 { b } else { a }))))?;
        for x in matrices(x, &[33, 1000]) {
            self.case("stencil", &x, |x| Ok(stencil_of(x)))?;
            self.case("roll", &x, |x| Ok(x.roll(1, 0) + x.roll(-1, 1)))?;
            self.case("pad", &x, |x| Ok(x.pad([[1, 1]], Padding::Constant(0.0))))?;
            self.case("concatenate", &x, |x| Ok(Array::concatenate(x.split(3, 0).iter().rev(), 0)))?;
            self.case("take_rows", &x, |x| {
                Ok(x.take_axis(&(Array::arange(0, x.dim(0), 1, x.device()) * 7919 % x.dim(0)), 0))
            })?;
            self.case("argmax_rows", &x, |x| Ok(x.argmax_axis(1).cast()))?;
            self.case("transposed_product", &x, |x| Ok(product_with_transposed(x).sum()))?;
            self.case("transposed_rows", &x, |x| Ok(product_with_transposed(x).sum_axis(1)))?;
            self.case("transposed_cumsum", &x, |x| Ok(x.t().cumsum(1)))?;
            self.case("variance_rows", &x, |x| Ok(x.var_axis(1, 0)))?;
            self.case("variance_columns", &x, |x| Ok(x.var_axis(0, 0)))?;
            self.case("argmax_columns", &x, |x| Ok(x.argmax_axis(0).cast()))?;
            self.case("centre_columns", &x, |x| Ok(x - x.mean_axis(Keep(0))))?;
        }
        for [middle, last] in [[3, 5], [20, 3], [33, 33], [1000, 7], [7, 1000], [300, 300]] {
            if middle * last * 2 <= x.len() {
                let x =
                    x.slice(s![..x.len() / (middle * last) * middle * last]).reshape([INFER, middle, last]);
                self.case("sum_middle", &x, |x| Ok(x.sum_axis(1)))?;
                self.case("sum_outer", &x, |x| Ok(x.sum_axis([0, 2])))?;
                self.case("cumsum_middle", &x, |x| Ok(x.cumsum(1)))?;
                self.case("transpose_inner", &x, |x| Ok(x.swap_axes(1, 2).copy()))?;
                self.case("transpose_outer", &x, |x| Ok(x.swap_axes(0, 1).copy()))?;
            }
        }
        Ok(())
    }
}

/// One half of a matrix's elements, times the transpose of the other.
fn product_with_transposed(x: &Array<f32>) -> Array<f32> {
    let (rows, columns) = (x.dim(0) / 2, x.dim(1));
    let [top, bottom] = [0, 1].map(|half| x.slice(s![half * rows..(half + 1) * rows]));
    top * bottom.reshape([columns, rows]).t()
}

/// Views of about all the elements, with each length first as that of the rows and then of the columns.
fn matrices<T: Element>(x: &Array<T>, short_axes: &[usize]) -> Vec<Array<T>> {
    let fitting = short_axes.iter().filter(|&&short| short * 3 <= x.len());
    let shapes = fitting.flat_map(|&short| [[x.len() / short, short], [short, x.len() / short]]);
    shapes.map(|shape| x.slice(s![..shape[0] * shape[1]]).reshape(shape)).collect()
}

pub fn run(device: &Device, len: usize, prefixes: &[&str]) -> Outcome {
    let (mut sweep, x) = (Sweep { prefixes, copy_rate: 0.0 }, normal(&[len], 0, device)?);
    sweep.of_singles(&x)?;
    sweep.of_floats(&x.cast::<f16>().eval()?, &[33, 1024])?;
    sweep.of_floats(&x.cast::<f64>().eval()?, &[33, 1024])?;
    sweep.of_numbers(&(x.abs() * 2.0).cast::<u8>().eval()?, &[33, 1024])
}
