//! The transforms, as chains of lazy operations: fitting the input, the passes, and scaling.
//!
//! Scaling is on the spectrum's side, where it fuses with a filter or a magnitude.

use warpline_array::derivative::with_adjoint;
use warpline_array::extension::Field;
use warpline_array::{Array, Padding};
use warpline_lang::{Complex, Real, Scalar};
use warpline_macros::device_fn;
use warpline_rustfft::Kind;

use crate::node;
use crate::over::{Over, Request};
use crate::passes::{Step, steps};

/// The discrete Fourier transform over some axes of a real or complex array: NumPy's `fft`, `fft2` and `fftn`.
///
/// Along an axis of length `n`, term `k` is the sum of `x[j] exp(-2πi jk / n)`. The axes are `-1`, `[0, 2]`, `..` for
/// all, or an [`Over`] with lengths and a normalisation. The result is lazy, so reading it gives any error.
///
/// ```
/// use warpline::fft;
/// use warpline::prelude::*;
///
/// let x = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2], &Device::auto()?)?;
/// assert_eq!(fft::fft(&x, ..).re().to_vec()?, [10.0, -2.0, -4.0, 0.0]);
/// assert_eq!(fft::fft(&x, -1).re().to_vec()?, [3.0, -1.0, 7.0, -1.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// If the array lacks an axis, one is given twice or would have no points, or there is another number of lengths.
#[doc(alias("fft2", "fftn", "dft"))]
#[must_use]
#[track_caller]
pub fn fft<T: Field>(signal: &Array<T>, over: impl Into<Over>) -> Array<Complex<T::Real>> {
    let request = over.into().resolve("fft", Kind::Forward, signal.shape());
    scaled(complex(fitted(signal, &request).cast(), Kind::Forward, &request), request.scale)
}

/// The inverse of [`fft`]: the exponent is positive, and by default the result is divided by the number of points.
///
/// # Panics
///
/// As for [`fft`].
#[doc(alias("ifft2", "ifftn"))]
#[must_use]
#[track_caller]
pub fn ifft<T: Field>(spectrum: &Array<T>, over: impl Into<Over>) -> Array<Complex<T::Real>> {
    let request = over.into().resolve("ifft", Kind::Inverse, spectrum.shape());
    complex(scaled(fitted(spectrum, &request).cast(), request.scale), Kind::Inverse, &request)
}

/// The half of a real array's [`fft`] that the other half follows from, in half the time and memory.
///
/// Along the last of the axes that are given, a length of `n` becomes `n / 2 + 1`.
///
/// ```
/// use warpline::fft::{self, Over};
/// use warpline::prelude::*;
///
/// let x = Generator::new(7, &Device::auto()?).normal::<f64>([4, 7]);
/// let spectrum = fft::rfft(&x, ..);
/// assert_eq!(spectrum.shape(), [4, 4]);
/// let back = fft::irfft(&spectrum, Over::axes(..).lengths(x.shape()));
/// assert!((back - &x).abs().max().item()? < 1e-14);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// As for [`fft`], and if there is no axis.
#[doc(alias("rfft2", "rfftn"))]
#[must_use]
#[track_caller]
pub fn rfft<T: Real>(signal: &Array<T>, over: impl Into<Over>) -> Array<Complex<T>> {
    from_real(signal, &over.into().resolve("rfft", Kind::RealForward, signal.shape()))
}

/// The inverse of [`rfft`]. Any part of the spectrum that no real signal could have is ignored.
///
/// Signals of the lengths `2m - 2` and `2m - 1` both have `m` terms. The first is assumed, so **give the lengths** with
/// [`Over::lengths`] if the last may be odd.
///
/// # Panics
///
/// As for [`rfft`].
#[doc(alias("irfft2", "irfftn"))]
#[must_use]
#[track_caller]
pub fn irfft<T: Real>(spectrum: &Array<Complex<T>>, over: impl Into<Over>) -> Array<T> {
    to_real(spectrum, &over.into().resolve("irfft", Kind::RealInverse, spectrum.shape()))
}

/// The [`fft`], which is real, of a signal with Hermitian symmetry. It takes the signal's first half, and lengths as
/// [`irfft`] does.
///
/// # Panics
///
/// As for [`rfft`].
#[doc(alias("hfft2", "hfftn"))]
#[must_use]
#[track_caller]
pub fn hfft<T: Real>(signal: &Array<Complex<T>>, over: impl Into<Over>) -> Array<T> {
    to_real(&signal.conj(), &over.into().reversed().resolve("hfft", Kind::RealInverse, signal.shape()))
}

/// The inverse of [`hfft`]: the first half of the [`ifft`] of a real array.
///
/// # Panics
///
/// As for [`rfft`].
#[doc(alias("ihfft2", "ihfftn"))]
#[must_use]
#[track_caller]
pub fn ihfft<T: Real>(spectrum: &Array<T>, over: impl Into<Over>) -> Array<Complex<T>> {
    from_real(spectrum, &over.into().reversed().resolve("ihfft", Kind::RealForward, spectrum.shape())).conj()
}

/// The array cut short, or padded with zeros, to the shape that the transform takes.
#[track_caller]
fn fitted<T: Scalar>(array: &Array<T>, request: &Request) -> Array<T> {
    let (mut fitted, mut widths) = (array.clone(), Vec::new());
    for (axis, (&len, &wanted)) in (0..).zip(array.shape().iter().zip(&request.input)) {
        if wanted < len {
            fitted = fitted.slice_axis(..wanted, axis);
        }
        widths.push([0, wanted.saturating_sub(len)]);
    }
    if fitted.shape() == request.input { fitted } else { fitted.pad(widths, Padding::Constant(T::ZERO)) }
}

#[track_caller]
fn scaled<T: Real>(spectrum: Array<Complex<T>>, scale: f64) -> Array<Complex<T>> {
    if scale == 1.0 {
        return spectrum;
    }
    let scale = T::from_f64(scale);
    spectrum.map(device_fn!(|term: Complex<T>| Complex { re: term.re * scale, im: term.im * scale }))
}

/// The steps of a transform. The sanitizer takes those of a GPU, so that they are tested without one.
fn steps_for<T: Scalar>(array: &Array<T>, kind: Kind, request: &Request, real_bytes: usize) -> Vec<Step> {
    let halved = request.halved.filter(|_| matches!(kind, Kind::RealForward | Kind::RealInverse));
    let gpu_element = (!array.device().shape_hints().is_cpu).then_some(2 * real_bytes);
    steps(kind, &request.signal, &request.axes, halved, gpu_element)
}

#[track_caller]
fn complex<T: Real>(array: Array<Complex<T>>, kind: Kind, request: &Request) -> Array<Complex<T>> {
    let steps = steps_for(&array, kind, request, size_of::<T>());
    let input = array.is_traced().then(|| array.clone());
    let opposite = if kind == Kind::Forward { Kind::Inverse } else { Kind::Forward };
    linear(input, through(array, &steps, request.name), request, move |terms, request| {
        complex(terms.clone(), opposite, request)
    })
}

/// Takes an array through steps that are all complex.
#[track_caller]
fn through<T: Real>(mut array: Array<Complex<T>>, steps: &[Step], name: &'static str) -> Array<Complex<T>> {
    for step in steps {
        array = step.restore(node::complex(name, &step.arrange(array), step.pass.clone()));
    }
    array
}

#[track_caller]
fn from_real<T: Real>(signal: &Array<T>, request: &Request) -> Array<Complex<T>> {
    let signal = fitted(signal, request);
    let spectrum = if request.halves_nothing() {
        complex(signal.cast(), Kind::Forward, request)
    } else {
        let steps = steps_for(&signal, Kind::RealForward, request, size_of::<T>());
        let (first, rest) = steps.split_first().expect("the halved axis takes a step");
        let input = signal.is_traced().then(|| signal.clone());
        let half = node::from_real(request.name, &first.arrange(signal), first.pass.clone());
        linear(input, through(first.restore(half), rest, request.name), request, |terms, request| {
            let request = Request { input: terms.shape().to_vec(), scale: 1.0, ..request.clone() };
            to_real(&(terms / multiplicities(terms, &request)), &request)
        })
    };
    scaled(spectrum, request.scale)
}

#[track_caller]
fn to_real<T: Real>(spectrum: &Array<Complex<T>>, request: &Request) -> Array<T> {
    let spectrum = scaled(fitted(spectrum, request), request.scale);
    if request.halves_nothing() {
        return complex(spectrum, Kind::Inverse, request).re();
    }
    let steps = steps_for(&spectrum, Kind::RealInverse, request, size_of::<T>());
    let (last, rest) = steps.split_last().expect("the halved axis takes a step");
    let input = spectrum.is_traced().then(|| spectrum.clone());
    let half = last.arrange(through(spectrum, rest, request.name));
    let signal = last.restore(node::to_real(request.name, &half, last.pass.clone()));
    linear(input, signal, request, |signal, request| {
        let request = Request { input: request.signal.clone(), scale: 1.0, ..request.clone() };
        let terms = from_real(signal, &request);
        &terms * multiplicities(&terms, &request)
    })
}

/// An output with this adjoint for its derivative, if there is an input that one is being taken by.
fn linear<T: Scalar, U: Scalar>(
    input: Option<Array<T>>,
    output: Array<U>,
    request: &Request,
    adjoint: impl Fn(&Array<U>, &Request) -> Array<T> + Send + Sync + 'static,
) -> Array<U> {
    let Some(input) = input else { return output };
    let request = request.clone();
    with_adjoint(request.name, &input, &output, move |cotangent| Ok(adjoint(cotangent, &request)))
}

/// How many terms of the whole spectrum each of half a spectrum's stands for.
fn multiplicities<T: Real>(half: &Array<Complex<T>>, request: &Request) -> Array<Complex<T>> {
    let axis = request.halved.expect("the transform is real");
    let shape = [&[half.shape()[axis]][..], &vec![1; half.ndim() - axis - 1]].concat();
    let twice = Array::arange(0, shape[0], 1usize, half.device()).reshape(shape) * 2;
    (twice % request.signal[axis]).equal(0).if_else(1u8, 2).cast()
}
