//! Every operator and method of `Complex`, bit for bit.

#![allow(clippy::op_ref)]

use warpline::{Complex, Float, device};

use super::our_math::Ours;
use crate::suite::check;

#[test]
fn arithmetic() {
    macro_rules! arithmetic {
        ($T:ty, |$z:ident, $w:ident, $x:ident| [$($expression:expr),* $(,)?]) => {
            suite!(|a: $T, b: $T, $x: $T| [$({
                let ($z, $w) = (Complex::new(a, b), Complex::new($x, -a));
                $expression
            }),*])
        };
    }
    macro_rules! suites {
        ($($T:ty)*) => {[$(arithmetic!($T, |z, w, x| [
            z + w, z - w, z * w, z / w, z + x, z - x, z * x, z / x, x + z, x - z, x * z, x / z, -z,
            (&z + &w) * &w - &z / w + &z * x,
            { let mut v = z; v += w; v *= w; v -= &z; v /= w; v },
            { let mut v = z; v += x; v *= x; v -= x; v /= x; v },
            (z == w, z != z.conj()), Complex::<$T>::i(), Complex::from(x), [z, w].iter().sum::<Complex<$T>>(),
            z.conj(), z.inv(), z.scale(x), z.unscale(x), (z.norm_sqr(), z.l1_norm()),
            z.powu(x as u32 % 64), z.powi(x as i32),
            (z.is_nan(), z.is_infinite()), (z.is_finite(), z.is_normal()),
            square_plus(z, w),
        ])),*]};
    }
    check(&suites!(f32 f64));
}

/// Generic code needs the bound that `num-complex` asks for.
#[device]
fn square_plus<T: Float + num_traits::Num>(z: Complex<T>, c: Complex<T>) -> Complex<T> {
    z * z + c
}

#[test]
fn functions() {
    macro_rules! functions {
        ($T:ty: $($unary:ident)*; $($with_real:ident)*; $($binary:ident)*) => {suite!(|a: $T, b: $T, c: $T| [
            $(Complex::new(a, b).$unary() => Complex::new(Ours(a), Ours(b)).$unary(),)*
            $(Complex::new(a, b).$with_real(c) => Complex::new(Ours(a), Ours(b)).$with_real(Ours(c)),)*
            $(Complex::new(a, b).$binary(Complex::new(c, b))
                => Complex::new(Ours(a), Ours(b)).$binary(Complex::new(Ours(c), Ours(b))),)*
            Complex::cis(a) => Complex::cis(Ours(a)),
            Complex::from_polar(a, b) => Complex::from_polar(Ours(a), Ours(b)),
        ])};
        ($T:ty) => {
            functions!($T: norm arg to_polar finv exp exp2 ln log2 log10 sqrt cbrt sin cos tan asin acos atan
                sinh cosh tanh asinh acosh atanh; powf expf log; powc fdiv)
        };
    }
    check(&[functions!(f32), functions!(f64)]);
}
