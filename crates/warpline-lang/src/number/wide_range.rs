//! The complex functions of arrays whose formulas in `num-complex` overflow or cancel on the way to a fine result.
//!
//! They follow Smith ("Algorithm 116: Complex division") and Kahan ("Branch cuts for complex elementary functions").

use num_complex::Complex;

use super::Real;
use crate::device;

#[device]
pub(super) fn quotient<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    if b.re == T::ZERO && b.im == T::ZERO {
        return Complex { re: a.re / T::ZERO, im: a.im / T::ZERO };
    }
    // Turning both by a right angle leaves the divisor's larger part first.
    let is_upright = b.re.abs() >= b.im.abs();
    let (re, im, large, small) =
        if is_upright { (a.re, a.im, b.re, b.im) } else { (a.im, -a.re, b.im, -b.re) };
    let ratio = small / large;
    let scale = large + small * ratio;
    Complex { re: (re + im * ratio) / scale, im: (im - re * ratio) / scale }
}

/// The slopes of a function's parts by those of its argument, from its complex derivative. The shortcuts below do not
/// have them.
#[device]
#[allow(dead_code)]
fn slopes<T: Real>(Complex { re, im }: Complex<T>) -> [T; 4] {
    [re, -im, im, re]
}

#[device]
#[allow(dead_code)]
fn tanh_slopes<T: Real>(_: Complex<T>, tanh: Complex<T>) -> [T; 4] {
    slopes(Complex { re: T::ONE, im: T::ZERO } - tanh * tanh)
}

#[device]
#[allow(dead_code)]
fn root_slopes<T: Real>(_: T, _: T, root: Complex<T>) -> [T; 4] {
    slopes(quotient(Complex { re: T::from_f32(0.5), im: T::ZERO }, root))
}

#[device]
#[derivative(tanh_slopes::twin::<T>)]
pub(super) fn tanh<T: Real>(z: Complex<T>) -> Complex<T> {
    // Beyond this the real part rounds to one, and below it the square of its `sinh` is finite.
    if z.re.abs() > T::from_f32(22.0) {
        let (sine, cosine) =
            if z.im.is_finite() || z.re.is_finite() { z.im.sin_cos() } else { (T::ZERO, T::ONE) };
        let im = T::from_f32(4.0) * sine * cosine * (T::from_f32(-2.0) * z.re.abs()).exp();
        return Complex { re: if im.is_nan() { im } else { T::ONE.copysign(z.re) }, im };
    }
    let (sinh, (sine, cosine)) = (z.re.sinh(), z.im.sin_cos());
    let scale = sinh * sinh + cosine * cosine;
    Complex { re: sinh * z.re.cosh() / scale, im: if z.im == T::ZERO { z.im } else { sine * cosine / scale } }
}

#[device]
fn mirrored<T: Real>(z: Complex<T>) -> Complex<T> {
    Complex { re: z.im, im: z.re }
}

#[device]
pub(super) fn tan<T: Real>(z: Complex<T>) -> Complex<T> {
    mirrored(tanh(mirrored(z)))
}

/// The square root, with each part accurate by itself.
#[device]
#[derivative(root_slopes::twin::<T>)]
fn root<T: Real>(re: T, im: T) -> Complex<T> {
    let half = T::from_f32(0.5);
    let large = ((half * re).abs() + (half * re).hypot(half * im)).sqrt();
    let small = if large == T::ZERO { large } else { half * im.abs() / large };
    if re < T::ZERO {
        Complex { re: small, im: large.copysign(im) }
    } else {
        Complex { re: large, im: small.copysign(im) }
    }
}

#[device]
pub(super) fn asin<T: Real>(z: Complex<T>) -> Complex<T> {
    let (a, b) = (root(T::ONE - z.re, -z.im), root(T::ONE + z.re, z.im));
    Complex { re: z.re.atan2(a.re * b.re - a.im * b.im), im: (a.re * b.im - a.im * b.re).asinh() }
}

#[device]
pub(super) fn acos<T: Real>(z: Complex<T>) -> Complex<T> {
    let (a, b) = (root(T::ONE - z.re, -z.im), root(T::ONE + z.re, z.im));
    Complex { re: T::from_f32(2.0) * a.re.atan2(b.re), im: (b.re * a.im - b.im * a.re).asinh() }
}

#[device]
pub(super) fn asinh<T: Real>(z: Complex<T>) -> Complex<T> {
    mirrored(asin(mirrored(z)))
}

#[device]
pub(super) fn acosh<T: Real>(z: Complex<T>) -> Complex<T> {
    let angle = acos(z);
    Complex { re: angle.im.abs(), im: angle.re.copysign(z.im) }
}
