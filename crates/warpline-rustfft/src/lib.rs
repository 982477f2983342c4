//! Fourier transforms along one axis of the host's memory, by `rustfft` and `realfft`, on several threads.
//!
//! Those crates are generic, so their code is compiled where it is used. This crate has no generic interface
//! and depends on nothing of Warpline's, so that happens once, and alongside the rest of a build.

use std::ops::Range;
use std::sync::Arc;

use realfft::num_complex::Complex;
use realfft::num_traits::Zero;
use realfft::{ComplexToReal, FftNum, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftPlanner};

/// About how many elements make a task that is worth another thread.
const GRAIN: usize = 1 << 15;

/// How many strided lines are gathered at once: enough to use each cache line that is fetched in full.
const TILE_LINES: usize = 16;

/// How many elements of each are moved at a time. A cache has few ways, and strides are often powers of two.
const TILE_DEPTH: usize = 8;

/// What a transform does. None scales its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Complex to complex, with a negative exponent.
    Forward,
    /// Complex to complex, with a positive exponent.
    Inverse,
    /// `len` real numbers to the first `len / 2 + 1` terms of their forward transform.
    RealForward,
    /// The reverse of that. It ignores the imaginary parts that a real signal cannot have.
    RealInverse,
}

/// Calls a task once with each index below a count, on any threads.
pub type Spread = fn(usize, &(dyn Fn(usize) + Sync));

/// Row-major arrays of the shape `[outer, _, inner]`, whose lines run along the middle axis.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    /// The first element that is read.
    pub input: *const u8,
    /// The first that is written. A complex transform's may be `input`.
    pub output: *mut u8,
    /// The length of the first axis.
    pub outer: usize,
    /// The length of the last axis. It is 1 for a real transform.
    pub inner: usize,
}

// SAFETY: only `Plan::run` follows the pointers, and its tasks share out the lines.
unsafe impl Sync for Lines {}

/// The algorithm and tables for one length.
pub struct Plan {
    len: usize,
    algorithm: Box<dyn Algorithm>,
}

impl Plan {
    /// A plan for `f32`. The length is not zero.
    pub fn single(kind: Kind, len: usize) -> Self {
        Self::new::<f32>(kind, len)
    }

    /// A plan for `f64`. The length is not zero.
    pub fn double(kind: Kind, len: usize) -> Self {
        Self::new::<f64>(kind, len)
    }

    /// A planner keeps every table that it ever made, so each plan has one of its own.
    fn new<T: FftNum>(kind: Kind, len: usize) -> Self {
        let algorithm: Box<dyn Algorithm> = match kind {
            Kind::Forward => Box::new(FftPlanner::<T>::new().plan_fft_forward(len)),
            Kind::Inverse => Box::new(FftPlanner::<T>::new().plan_fft_inverse(len)),
            Kind::RealForward => Box::new(RealFftPlanner::<T>::new().plan_fft_forward(len)),
            Kind::RealInverse => Box::new(RealFftPlanner::<T>::new().plan_fft_inverse(len)),
        };
        Self { len, algorithm }
    }

    /// Transforms every line. The input keeps its values, unless it is the output.
    ///
    /// # Safety
    ///
    /// The arrays must have the plan's types and lengths, and be the same or disjoint. Nothing else may write
    /// the input, or use the output, meanwhile.
    pub unsafe fn run(&self, lines: &Lines, spread: Spread) {
        let count = lines.outer * lines.inner;
        let least = if lines.inner == 1 { 1 } else { tile_lines(self.len) };
        let per_task = (GRAIN / self.len).max(1).next_multiple_of(least);
        spread(count.div_ceil(per_task), &|task| {
            // SAFETY: the caller vouches for the arrays, and no other task has these lines.
            unsafe { self.algorithm.run(lines, task * per_task..count.min((task + 1) * per_task)) }
        });
    }
}

/// Very long lines come fewer to a tile, since each thread holds one.
fn tile_lines(len: usize) -> usize {
    ((1 << 20) / len).clamp(1, TILE_LINES)
}

trait Algorithm: Send + Sync {
    /// # Safety
    ///
    /// As for [`Plan::run`], for the lines with these numbers.
    unsafe fn run(&self, lines: &Lines, numbers: Range<usize>);
}

impl<T: FftNum> Algorithm for Arc<dyn Fft<T>> {
    unsafe fn run(&self, lines: &Lines, numbers: Range<usize>) {
        let (len, inner) = (self.len(), lines.inner);
        let (input, output) = (lines.input.cast::<Complex<T>>(), lines.output.cast::<Complex<T>>());
        let mut scratch = vec![Complex::zero(); self.get_inplace_scratch_len()];
        if inner == 1 {
            let (start, count) = (numbers.start * len, numbers.len() * len);
            // SAFETY: these rows are the caller's, and they are written before a reference to them is made.
            let rows = unsafe {
                if input != output {
                    output.add(start).copy_from_nonoverlapping(input.add(start), count);
                }
                std::slice::from_raw_parts_mut(output.add(start), count)
            };
            return self.process_with_scratch(rows, &mut scratch);
        }
        let width = tile_lines(len).min(numbers.len());
        let (mut tile, mut starts) = (vec![Complex::zero(); width * len], Vec::with_capacity(width));
        for first in numbers.clone().step_by(width) {
            starts.clear();
            starts.extend(
                (first..numbers.end.min(first + width)).map(|line| line / inner * len * inner + line % inner),
            );
            let tile = &mut tile[..starts.len() * len];
            // SAFETY: the position is in one of the caller's lines.
            for_each_element(tile, &starts, inner, |element, at| *element = unsafe { input.add(at).read() });
            self.process_with_scratch(tile, &mut scratch);
            // SAFETY: likewise.
            for_each_element(tile, &starts, inner, |element, at| unsafe { output.add(at).write(*element) });
        }
    }
}

/// Visits a tile's elements, each with its position in the array where the tile's rows have these starts.
#[inline(always)]
fn for_each_element<T>(tile: &mut [T], starts: &[usize], stride: usize, visit: impl Fn(&mut T, usize)) {
    let len = tile.len() / starts.len();
    for first in (0..len).step_by(TILE_DEPTH) {
        let end = len.min(first + TILE_DEPTH);
        for (row, start) in tile.chunks_exact_mut(len).zip(starts) {
            for (element, index) in row[first..end].iter_mut().zip(first..) {
                visit(element, start + index * stride);
            }
        }
    }
}

impl<T: FftNum> Algorithm for Arc<dyn RealToComplex<T>> {
    unsafe fn run(&self, lines: &Lines, numbers: Range<usize>) {
        let mut scratch = self.make_scratch_vec();
        let mut transform = |signal: &mut [T], spectrum: &mut [Complex<T>]| {
            self.process_with_scratch(signal, spectrum, &mut scratch).expect("the lengths are the plan's");
        };
        // SAFETY: the contract is the caller's.
        unsafe { for_each_row(lines, numbers, self.len(), self.complex_len(), &mut transform) }
    }
}

impl<T: FftNum> Algorithm for Arc<dyn ComplexToReal<T>> {
    unsafe fn run(&self, lines: &Lines, numbers: Range<usize>) {
        let (len, mut scratch) = (self.len(), self.make_scratch_vec());
        let mut transform = |spectrum: &mut [Complex<T>], signal: &mut [T]| {
            spectrum[0].im = T::zero();
            if len.is_multiple_of(2) {
                spectrum[len / 2].im = T::zero();
            }
            self.process_with_scratch(spectrum, signal, &mut scratch).expect("the lengths are the plan's");
        };
        // SAFETY: the contract is the caller's.
        unsafe { for_each_row(lines, numbers, self.complex_len(), len, &mut transform) }
    }
}

/// Gives `transform` a copy of each row, since `realfft` overwrites its input, and the row of the output.
///
/// # Safety
///
/// As for [`Algorithm::run`].
unsafe fn for_each_row<From: Copy, To>(
    lines: &Lines,
    numbers: Range<usize>,
    input_len: usize,
    output_len: usize,
    transform: &mut dyn FnMut(&mut [From], &mut [To]),
) {
    assert_eq!(lines.inner, 1, "a real transform runs along the last axis");
    let mut copy = Vec::with_capacity(input_len);
    for row in numbers {
        // SAFETY: the rows are the caller's, in two disjoint arrays, and any bits are a float.
        let (input, output) = unsafe {
            (
                std::slice::from_raw_parts(lines.input.cast::<From>().add(row * input_len), input_len),
                std::slice::from_raw_parts_mut(lines.output.cast::<To>().add(row * output_len), output_len),
            )
        };
        copy.clear();
        copy.extend_from_slice(input);
        transform(&mut copy, output);
    }
}
