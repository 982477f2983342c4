//! Twins for `num_complex::Complex`, which compute in the order that it does.

use num_complex::Complex;
use num_traits::{Num, NumAssign};

use crate::{Float, device};

macro_rules! operators {
    ($($name:ident $method:ident $assign:ident $assign_method:ident $op:tt |$a:ident, $b:ident| $both:expr, $with_real:expr, $of_real:expr;)*) => {$(
        operators!(@right $name $method $assign $assign_method $op Self, |$a, $b| $both);
        operators!(@right $name $method $assign $assign_method $op T, |$a, $b| $with_real);
        operators!(@left $name $method f32, |$a, $b| $of_real);
        operators!(@left $name $method f64, |$a, $b| $of_real);
    )*};
    (@right $name:ident $method:ident $assign:ident $assign_method:ident $op:tt $rhs:ty, |$a:ident, $b:ident| $parts:expr) => {
        #[device(twins_only)]
        impl<T: Float + Num> $name<$rhs> for Complex<T> {
            fn $method(self, $b: $rhs) -> Self {
                let $a = self;
                let (re, im) = $parts;
                Complex { re, im }
            }
        }

        #[device(twins_only)]
        impl<T: Float + NumAssign> $assign<$rhs> for Complex<T> {
            fn $assign_method(&mut self, other: $rhs) {
                *self = *self $op other;
            }
        }
    };
    (@left $name:ident $method:ident $real:ty, |$a:ident, $b:ident| $parts:expr) => {
        #[device(twins_only)]
        impl $name<Complex<$real>> for $real {
            fn $method(self, $b: Complex<$real>) -> Complex<$real> {
                let $a = self;
                let (re, im) = $parts;
                Complex { re, im }
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign + |a, b| (a.re + b.re, a.im + b.im), (a.re + b, a.im), (a + b.re, b.im);
    Sub sub SubAssign sub_assign - |a, b| (a.re - b.re, a.im - b.im), (a.re - b, a.im), (a - b.re, 0.0 - b.im);
    Mul mul MulAssign mul_assign * |a, b|
        (a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re), (a.re * b, a.im * b), (a * b.re, a * b.im);
    Div div DivAssign div_assign / |a, b|
        ((a.re * b.re + a.im * b.im) / b.norm_sqr(), (a.im * b.re - a.re * b.im) / b.norm_sqr()),
        (a.re / b, a.im / b),
        (a * b.re / b.norm_sqr(), 0.0 - a * b.im / b.norm_sqr());
}

#[device(twins_only)]
impl<T: Float + Num> Neg for Complex<T> {
    fn neg(self) -> Self {
        Complex { re: -self.re, im: -self.im }
    }
}

#[device(twins_only)]
impl<T: PartialEq> PartialEq for Complex<T> {
    fn eq(&self, other: &Self) -> bool {
        self.re == other.re && self.im == other.im
    }
}

#[device(extend = ComplexTwins)]
impl<T: Float> Complex<T> {
    fn new(re: T, im: T) -> Self {
        Complex { re, im }
    }

    fn i() -> Self {
        Self::new(T::ZERO, T::ONE)
    }

    fn from_polar(radius: T, angle: T) -> Self {
        Self::cis(angle).scale(radius)
    }

    fn cis(angle: T) -> Self {
        let (im, re) = angle.sin_cos();
        Complex { re, im }
    }

    fn to_polar(self) -> (T, T) {
        (self.norm(), self.arg())
    }

    fn conj(&self) -> Self {
        Self::new(self.re, -self.im)
    }

    fn scale(&self, factor: T) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }

    fn unscale(&self, divisor: T) -> Self {
        Self::new(self.re / divisor, self.im / divisor)
    }

    fn inv(&self) -> Self {
        self.conj().unscale(self.norm_sqr())
    }

    fn norm_sqr(&self) -> T {
        self.re * self.re + self.im * self.im
    }

    fn norm(self) -> T {
        self.re.hypot(self.im)
    }

    fn l1_norm(&self) -> T {
        self.re.abs() + self.im.abs()
    }

    fn arg(self) -> T {
        self.im.atan2(self.re)
    }

    fn exp(self) -> Self {
        let (radius, angle) = (self.re.exp(), self.im);
        if self.re.is_infinite() && !angle.is_finite() {
            return if self.re < T::ZERO { Self::new(T::ZERO, T::ZERO) } else { Self::new(self.re, T::NAN) };
        }
        if angle == T::ZERO && !self.re.is_finite() {
            return Self::new(radius, angle);
        }
        Self::from_polar(radius, angle)
    }

    fn ln(self) -> Self {
        Self::new(self.norm().ln(), self.arg())
    }

    fn sqrt(self) -> Self {
        if self.im == T::ZERO {
            let root = self.re.abs().sqrt();
            let on_axis = self.re.is_sign_positive();
            return if on_axis {
                Self::new(root, self.im)
            } else {
                Self::new(T::ZERO, root.copysign(self.im))
            };
        }
        Self::from_polar(self.norm().sqrt(), self.arg() * T::from_f32(0.5))
    }

    fn powf(self, exponent: T) -> Self {
        if exponent == T::ZERO {
            return Self::new(T::ONE, T::ZERO);
        }
        Self::from_polar(self.norm().powf(exponent), self.arg() * exponent)
    }

    fn sin(self) -> Self {
        Self::new(self.re.sin() * self.im.cosh(), self.re.cos() * self.im.sinh())
    }

    fn cos(self) -> Self {
        Self::new(self.re.cos() * self.im.cosh(), -self.re.sin() * self.im.sinh())
    }

    fn is_nan(self) -> bool {
        self.re.is_nan() || self.im.is_nan()
    }

    fn is_finite(self) -> bool {
        self.re.is_finite() && self.im.is_finite()
    }
}
