//! Twins for `num_complex::Complex`, which compute in the order that it does.

use std::f64::consts::{LN_2, LN_10};

use num_complex::Complex;
use num_traits::{Num, NumAssign};

use crate::{Float, device};

macro_rules! operators {
    ($($name:ident $method:ident $assign:ident $assign_method:ident $op:tt
       |$a:ident, $b:ident| $both:expr, $with_real:expr, $of_real:expr;)*) => {$(
        operators!(@right $name $method Self, |$a, $b| $both);
        operators!(@right $name $method T, |$a, $b| $with_real);
        operators!(@borrowed $name $method $op |left: &Complex<T>, right: &Complex<T>| *left, *right);
        operators!(@borrowed $name $method $op |left: &Complex<T>, right: Complex<T>| *left, right);
        operators!(@borrowed $name $method $op |left: Complex<T>, right: &Complex<T>| left, *right);
        operators!(@borrowed $name $method $op |left: &Complex<T>, right: T| *left, right);
        operators!(@assign $assign $assign_method $op |other: Self| other);
        operators!(@assign $assign $assign_method $op |other: &Self| *other);
        operators!(@assign $assign $assign_method $op |other: T| other);
        operators!(@left $name $method f32, |$a, $b| $of_real);
        operators!(@left $name $method f64, |$a, $b| $of_real);
    )*};
    (@right $name:ident $method:ident $rhs:ty, |$a:ident, $b:ident| $parts:expr) => {
        #[device(twins_only)]
        impl<T: Float + Num> $name<$rhs> for Complex<T> {
            fn $method(self, $b: $rhs) -> Self {
                let $a = self;
                let (re, im) = $parts;
                Complex { re, im }
            }
        }
    };
    (@borrowed $name:ident $method:ident $op:tt |$a:ident: $lhs:ty, $b:ident: $rhs:ty| $left:expr, $right:expr) => {
        #[device(twins_only)]
        impl<T: Float + Num> $name<$rhs> for $lhs {
            fn $method(self, $b: $rhs) -> Complex<T> {
                let $a = self;
                $left $op $right
            }
        }
    };
    (@assign $name:ident $method:ident $op:tt |$b:ident: $rhs:ty| $right:expr) => {
        #[device(twins_only)]
        impl<T: Float + NumAssign> $name<$rhs> for Complex<T> {
            fn $method(&mut self, $b: $rhs) {
                *self = *self $op $right;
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

#[device(twins_only)]
impl<T: Float + Num> From<T> for Complex<T> {
    fn from(re: T) -> Self {
        Complex { re, im: T::ZERO }
    }
}

#[device(extend = ComplexConstructor)]
impl<T> Complex<T> {
    fn new(re: T, im: T) -> Self {
        Complex { re, im }
    }
}

#[device]
#[allow(dead_code)]
fn real<T: Float>(value: f32) -> Complex<T> {
    Complex { re: T::from_f32(value), im: T::ZERO }
}

// The functions below have shortcuts for special arguments, whose slopes are not those of the function.

#[device]
#[allow(dead_code)]
fn root_slopes<T: Float + Num, const DEGREE: u32>(z: Complex<T>, root: Complex<T>) -> [T; 4] {
    let Complex { re, im } = root / z / T::from_f32(DEGREE as f32);
    [re, -im, im, re]
}

#[device]
#[allow(dead_code)]
fn powc_slopes<T: Float + Num>(z: Complex<T>, exponent: Complex<T>, power: Complex<T>) -> [T; 8] {
    if z.re == T::ZERO && z.im == T::ZERO && exponent.re >= T::ONE {
        let slope = if exponent.re == T::ONE { T::ONE } else { T::ZERO };
        return [slope, T::ZERO, T::ZERO, T::ZERO, T::ZERO, slope, T::ZERO, T::ZERO];
    }
    let logarithm = Complex { re: z.re.hypot(z.im).ln(), im: z.im.atan2(z.re) };
    let (a, b) = (exponent * power / z, power * logarithm);
    [a.re, -a.im, b.re, -b.im, a.im, a.re, b.im, b.re]
}

#[device]
#[allow(dead_code)]
fn powf_slopes<T: Float + Num>(z: Complex<T>, exponent: T, power: Complex<T>) -> [T; 6] {
    let all = powc_slopes(z, Complex { re: exponent, im: T::ZERO }, power);
    [all[0], all[1], all[2], all[4], all[5], all[6]]
}

#[device(extend = ComplexTwins)]
impl<T: Float + Num> Complex<T> {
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
        *self * factor
    }

    fn unscale(&self, divisor: T) -> Self {
        *self / divisor
    }

    fn inv(&self) -> Self {
        self.conj() / self.norm_sqr()
    }

    fn finv(self) -> Self {
        let norm = self.norm();
        self.conj() / norm / norm
    }

    fn fdiv(self, divisor: Self) -> Self {
        self * divisor.finv()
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
            return if self.re < T::ZERO { real(0.0) } else { Self::new(self.re, T::NAN) };
        }
        if angle == T::ZERO && !self.re.is_finite() {
            return Self::new(radius, angle);
        }
        Self::from_polar(radius, angle)
    }

    fn exp2(self) -> Self {
        Self::from_polar(self.re.exp2(), self.im * T::from_f64(LN_2))
    }

    fn expf(self, base: T) -> Self {
        Self::from_polar(base.powf(self.re), self.im * base.ln())
    }

    fn ln(self) -> Self {
        Self::new(self.norm().ln(), self.arg())
    }

    fn log2(self) -> Self {
        self.ln() / T::from_f64(LN_2)
    }

    fn log10(self) -> Self {
        self.ln() / T::from_f64(LN_10)
    }

    fn log(self, base: T) -> Self {
        Self::new(self.norm().log(base), self.arg() / base.ln())
    }

    #[derivative(root_slopes::twin::<T, 2>)]
    fn sqrt(self) -> Self {
        let (re, im, half) = (self.re, self.im, T::from_f32(0.5));
        if re != T::ZERO && im != T::ZERO {
            return Self::from_polar(self.norm().sqrt(), self.arg() * half);
        }
        // On an axis, the angle is known exactly.
        let root = (if im == T::ZERO { re.abs() } else { im.abs() * half }).sqrt();
        match (im == T::ZERO, re.is_sign_positive()) {
            (true, true) => Self::new(root, im),
            (true, false) => Self::new(T::ZERO, root.copysign(im)),
            (false, _) => Self::new(root, root.copysign(im)),
        }
    }

    #[derivative(root_slopes::twin::<T, 3>)]
    fn cbrt(self) -> Self {
        let (re, im, three) = (self.re, self.im, T::from_f32(3.0));
        if re != T::ZERO && im != T::ZERO {
            return Self::from_polar(self.norm().cbrt(), self.arg() / three);
        }
        // On an axis, the root's angle is 0, 60 or 30 degrees.
        let root = (if im == T::ZERO { re } else { im }).abs().cbrt();
        let short = root * T::from_f32(0.5);
        let long = three.sqrt() * short;
        match (im == T::ZERO, re.is_sign_positive()) {
            (true, true) => Self::new(root, im),
            (true, false) => Self::new(short, long.copysign(im)),
            (false, _) => Self::new(long, short.copysign(im)),
        }
    }

    fn powu(&self, exponent: u32) -> Self {
        // The product starts from its first factor, since multiplying by one can make a NaN of an infinity.
        let (mut square, mut power, mut rest) = (*self, None::<Self>, exponent);
        while rest > 0 {
            if rest & 1 == 1 {
                power = Some(power.map_or(square, |power| power * square));
            }
            (square, rest) = (square * square, rest >> 1);
        }
        power.unwrap_or(real(1.0))
    }

    fn powi(&self, exponent: i32) -> Self {
        (if exponent < 0 { self.inv() } else { *self }).powu(exponent.unsigned_abs())
    }

    #[derivative(powf_slopes::twin::<T>)]
    fn powf(self, exponent: T) -> Self {
        if exponent == T::ZERO {
            return real(1.0);
        }
        Self::from_polar(self.norm().powf(exponent), self.arg() * exponent)
    }

    #[derivative(powc_slopes::twin::<T>)]
    fn powc(self, exponent: Self) -> Self {
        if exponent == real(0.0) { real(1.0) } else { (exponent * self.ln()).exp() }
    }

    fn sin(self) -> Self {
        let angle = Self::cis(self.re);
        Self::new(angle.im * self.im.cosh(), angle.re * self.im.sinh())
    }

    fn cos(self) -> Self {
        let angle = Self::cis(self.re);
        Self::new(angle.re * self.im.cosh(), -angle.im * self.im.sinh())
    }

    fn tan(self) -> Self {
        let (angle, twice) = (Self::cis(self.re + self.re), self.im + self.im);
        Self::new(angle.im, twice.sinh()) / (angle.re + twice.cosh())
    }

    fn sinh(self) -> Self {
        let angle = Self::cis(self.im);
        Self::new(self.re.sinh() * angle.re, self.re.cosh() * angle.im)
    }

    fn cosh(self) -> Self {
        let angle = Self::cis(self.im);
        Self::new(self.re.cosh() * angle.re, self.re.sinh() * angle.im)
    }

    fn tanh(self) -> Self {
        let mirrored = Self::new(self.im, self.re).tan();
        Self::new(mirrored.im, mirrored.re)
    }

    fn asin(self) -> Self {
        let cosine = (real::<T>(1.0) - self * self).sqrt();
        -Self::i() * (cosine + Self::i() * self).ln()
    }

    fn acos(self) -> Self {
        let sine = (real::<T>(1.0) - self * self).sqrt();
        -Self::i() * (Self::i() * sine + self).ln()
    }

    fn atan(self) -> Self {
        if self.re == T::ZERO && self.im.abs() == T::ONE {
            return Self::new(T::ZERO, T::INFINITY.copysign(self.im));
        }
        let (one, turned) = (real::<T>(1.0), Self::i() * self);
        ((one + turned).ln() - (one - turned).ln()) / Self::new(T::ZERO, T::from_f32(2.0))
    }

    fn asinh(self) -> Self {
        (self + (real::<T>(1.0) + self * self).sqrt()).ln()
    }

    fn acosh(self) -> Self {
        let (one, two) = (real::<T>(1.0), real::<T>(2.0));
        two * (((self + one) / two).sqrt() + ((self - one) / two).sqrt()).ln()
    }

    fn atanh(self) -> Self {
        if self.re.abs() == T::ONE && self.im == T::ZERO {
            return Self::new(T::INFINITY.copysign(self.re), T::ZERO);
        }
        let one = real::<T>(1.0);
        ((one + self).ln() - (one - self).ln()) / real::<T>(2.0)
    }

    fn is_nan(self) -> bool {
        self.re.is_nan() || self.im.is_nan()
    }

    fn is_finite(self) -> bool {
        self.re.is_finite() && self.im.is_finite()
    }

    fn is_infinite(self) -> bool {
        !self.is_finite() && !self.is_nan()
    }

    fn is_normal(self) -> bool {
        self.re.is_normal() && self.im.is_normal()
    }
}
