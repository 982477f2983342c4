//! Arithmetic and comparisons of dual numbers, with each other and with plain ones.

use std::array;
use std::cmp::Ordering;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use warpline_lang::math::slopes;
use warpline_lang::{Float, Scalar};
use warpline_macros::device;

use super::Dual;

/// Each operator has a result for two duals, for a plain number on the right, and for one on the left. `$y` is its value.
macro_rules! operators {
    ($($name:ident $method:ident $assign:ident $assign_method:ident $op:tt
       |$a:ident, $b:ident, $y:ident| $both:expr, $with_plain:expr, $of_plain:expr;)*) => {$(
        operators!(@binary [T: Float,] T, $name $method |$a: Dual<T, N>, $b: Dual<T, N>| { let $y = $a.value $op $b.value; $both });
        operators!(@binary [T: Float,] T, $name $method |$a: Dual<T, N>, $b: T| { let $y = $a.value $op $b; $with_plain });
        operators!(@binary [] f32, $name $method |$a: f32, $b: Dual<f32, N>| { let $y = $a $op $b.value; $of_plain });
        operators!(@binary [] f64, $name $method |$a: f64, $b: Dual<f64, N>| { let $y = $a $op $b.value; $of_plain });
        operators!(@binary [T: Float,] T, $name $method |$a: Dual<T, N>, $b: &Dual<T, N>| { $a $op *$b });
        operators!(@binary [T: Float,] T, $name $method |$a: &Dual<T, N>, $b: Dual<T, N>| { *$a $op $b });
        operators!(@binary [T: Float,] T, $name $method |$a: &Dual<T, N>, $b: &Dual<T, N>| { *$a $op *$b });
        operators!(@assign $assign $assign_method $op Self);
        operators!(@assign $assign $assign_method $op T);
    )*};
    (@binary [$($generics:tt)*] $plain:ty, $name:ident $method:ident |$a:ident: $lhs:ty, $b:ident: $rhs:ty| { $($body:tt)* }) => {
        #[device]
        #[allow(clippy::suspicious_arithmetic_impl)]
        impl<$($generics)* const N: usize> $name<$rhs> for $lhs {
            type Output = Dual<$plain, N>;

            fn $method(self, $b: $rhs) -> Dual<$plain, N> {
                let $a = self;
                $($body)*
            }
        }
    };
    (@assign $name:ident $method:ident $op:tt $rhs:ty) => {
        #[device]
        impl<T: Float, const N: usize> $name<$rhs> for Dual<T, N> {
            fn $method(&mut self, other: $rhs) {
                *self = *self $op other;
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign + |a, b, y|
        Dual::new(y, array::from_fn(|by| a.partials[by] + b.partials[by])), Dual::new(y, a.partials), Dual::new(y, b.partials);
    Sub sub SubAssign sub_assign - |a, b, y|
        Dual::new(y, array::from_fn(|by| a.partials[by] - b.partials[by])), Dual::new(y, a.partials), Dual::new(y, (-b).partials);
    Mul mul MulAssign mul_assign * |a, b, y|
        a.chained_with(b, y, [b.value, a.value]), a.chained(y, b), b.chained(y, a);
    Div div DivAssign div_assign / |a, b, y|
        a.chained_with(b, y, [b.value.recip(), -y / b.value]), a.chained(y, b.recip()), b.chained(y, -y / b.value);
    Rem rem RemAssign rem_assign % |a, b, y|
        a.chained_with(b, y, slopes::remainder(a.value, b.value, y)),
        Dual::new(y, a.partials),
        b.chained(y, slopes::remainder(a, b.value, y)[1]);
}

#[device]
impl<T: Float, const N: usize> Neg for Dual<T, N> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.value, self.partials.map(|partial| -partial))
    }
}

macro_rules! comparisons {
    ($($rhs:ty: |$other:ident| $value:expr;)*) => {$(
        /// Only the values are compared.
        #[device]
        impl<T: Float, const N: usize> PartialEq<$rhs> for Dual<T, N> {
            fn eq(&self, $other: &$rhs) -> bool { self.value == $value }
        }

        #[device]
        impl<T: Float, const N: usize> PartialOrd<$rhs> for Dual<T, N> {
            fn partial_cmp(&self, $other: &$rhs) -> Option<Ordering> { self.value.partial_cmp(&$value) }
            fn lt(&self, $other: &$rhs) -> bool { self.value < $value }
            fn le(&self, $other: &$rhs) -> bool { self.value <= $value }
            fn gt(&self, $other: &$rhs) -> bool { self.value > $value }
            fn ge(&self, $other: &$rhs) -> bool { self.value >= $value }
        }
    )*};
}

comparisons! {
    Self: |other| other.value;
    T: |other| *other;
}

// A device folds any `Scalar` in just this way, so these need no twins.
macro_rules! folds {
    ($($name:ident $method:ident $start:ident $operator:path;)*) => {$(
        impl<T: Float, const N: usize> $name for Dual<T, N> {
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self::$start, $operator)
            }
        }

        impl<'a, T: Float, const N: usize> $name<&'a Self> for Dual<T, N> {
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.fold(Self::$start, $operator)
            }
        }
    )*};
}

folds! {
    Sum sum __EMPTY_SUM Add::add;
    Product product ONE Mul::mul;
}
