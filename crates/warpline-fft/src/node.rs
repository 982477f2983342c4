//! A pass as a lazy operation. Each writes over its input if nothing else will see that, and else leaves it alone.

use warpline_array::Array;
use warpline_array::extension::{Memory, lazy};
use warpline_lang::{Complex, Element, Real, grid};
use warpline_macros::kernel;
use warpline_runtime::Result;

use crate::library::Planned;
use crate::passes::Pass;

/// An array's shape with another length for the last axis.
fn with_last<T: Element>(array: &Array<T>, len: usize) -> Vec<usize> {
    [&array.shape()[..array.ndim() - 1], &[len]].concat()
}

/// Runs a pass into new memory.
fn into_new<T: Element>(planned: &Planned, input: &Memory, len: usize) -> Result<Array<T>> {
    // SAFETY: the pass writes every element, as floats, before the array is made.
    unsafe {
        let output = Memory::uninitialized([len], size_of::<T>(), input.device())?;
        planned.run(input, &output)?;
        Ok(output.into_array())
    }
}

#[track_caller]
pub(crate) fn complex<T: Real>(
    name: &'static str,
    input: &Array<Complex<T>>,
    pass: Pass,
) -> Array<Complex<T>> {
    let len = input.len();
    lazy(name, input.shape(), &[input], move |inputs| {
        let planned = Planned::new(name, &pass, size_of::<T>(), inputs.device())?;
        let Some(mut own) = inputs.take::<Complex<T>>(0) else {
            return into_new(&planned, &inputs.memory(0), len);
        };
        let memory = Memory::writing(&mut own)?;
        // SAFETY: the memory has the pass's shape, and is ours alone.
        unsafe { planned.run(&memory, &memory) }.map(|()| own)
    })
}

#[track_caller]
pub(crate) fn from_real<T: Real>(name: &'static str, input: &Array<T>, pass: Pass) -> Array<Complex<T>> {
    let shape = with_last(input, pass.last_len() / 2 + 1);
    let len = shape.iter().product();
    lazy(name, &shape, &[input], move |inputs| {
        let (planned, mut signal) =
            (Planned::new(name, &pass, size_of::<T>(), inputs.device())?, inputs.memory(0));
        // cuFFT wants real numbers aligned as complex ones, which those of a view need not be.
        if !signal.place().is_aligned(size_of::<Complex<T>>()) && !inputs.device().shape_hints().is_cpu {
            signal = Memory::contiguous(&inputs.array::<T>(0).copy())?;
        }
        into_new(&planned, &signal, len)
    })
}

#[track_caller]
pub(crate) fn to_real<T: Real>(name: &'static str, input: &Array<Complex<T>>, pass: Pass) -> Array<T> {
    let shape = with_last(input, pass.last_len());
    let len = shape.iter().product();
    lazy(name, &shape, &[input], move |inputs| {
        let planned = Planned::new(name, &pass, size_of::<T>(), inputs.device())?;
        if inputs.device().shape_hints().is_cpu {
            return into_new(&planned, &inputs.memory(0), len);
        }
        // Taking the input rules out a second try, so the memory that may be lacking comes first.
        // SAFETY: the pass writes every element before the array is made.
        let signal = unsafe { Memory::uninitialized([len], size_of::<T>(), inputs.device()) }?;
        // cuFFT writes over the spectrum, and needs it to be Hermitian.
        let mut own = inputs.take(0).unwrap_or_else(|| inputs.array::<Complex<T>>(0).copy());
        let mut lengths = [1; 3];
        lengths[3 - pass.lengths.len()..].copy_from_slice(&pass.lengths);
        let rows = len / pass.last_len();
        make_hermitian(&mut own, lengths).computing().launch(2 * rows)?;
        // SAFETY: both have the pass's shapes, and are ours alone.
        unsafe {
            planned.run(&Memory::writing(&mut own)?, &signal)?;
            Ok(signal.into_array())
        }
    })
}

/// Keeps the Hermitian part of the half spectra of signals with these lengths, which is what NumPy transforms.
///
/// Only the terms at zero and at Nyquist's frequency on the last axis have their mirror images in the half. Two threads
/// go to each row, and the earlier row of a pair writes both.
#[kernel]
fn make_hermitian<T: Real>(spectra: &mut [Complex<T>], lengths: [usize; 3]) {
    let [depth, height, width] = lengths;
    let (row, is_nyquist, terms) = (grid::index() / 2, grid::index() % 2 == 1, width / 2 + 1);
    if row * terms >= spectra.len() || (is_nyquist && width % 2 == 1) {
        return;
    }
    let (z, y) = (row / height % depth, row % height);
    let mirror = row - (z * height + y) + (depth - z) % depth * height + (height - y) % height;
    if row <= mirror {
        let column = if is_nyquist { terms - 1 } else { 0 };
        let (own, other) = (spectra[row * terms + column], spectra[mirror * terms + column]);
        let half = T::from_f32(0.5);
        let re = own.re * half + other.re * half;
        let im = if row == mirror { T::ZERO } else { own.im * half - other.im * half };
        spectra[mirror * terms + column] = Complex { re, im: -im };
        spectra[row * terms + column] = Complex { re, im };
    }
}

#[cfg(test)]
mod tests {
    use warpline_runtime::Device;

    use super::*;

    #[test]
    fn an_input_that_nothing_else_needs_is_transformed_in_place() {
        let address = |array: &Array<Complex<f32>>| Memory::of(array).unwrap().place().pointer::<u8>();
        let input = Array::ones([2, 3, 4, 5], &Device::auto().unwrap());
        let (before, spectrum) = (address(&input), crate::fft(&input, ..));
        drop(input);
        assert_eq!(address(&spectrum), before);
    }
}
