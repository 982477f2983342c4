//! Twins for the operators of `std`'s `Wrapping` and `Reverse`.

use std::cmp::{Ordering, Reverse};
use std::num::Wrapping;
use std::ops;

use crate::{Integer, device};

/// `std` implements each operator for one integer at a time, so each twin needs a bound. It is on a trait
/// that stands for the operator's, which as a bound would bring in its own mirror.
macro_rules! operators {
    ($($bound:ident: $name:ident $method:ident $assign:ident $assign_method:ident
       |$a:ident, $b:ident: $rhs:ty| $result:expr;)*) => {$(
        pub trait $bound<R>: ops::$name<R, Output = Self> + ops::$assign<R> {}
        impl<W: ops::$name<R, Output = W> + ops::$assign<R>, R> $bound<R> for W {}

        #[device(twins_only)]
        impl<T: Integer> $name<$rhs> for Wrapping<T> where Self: $bound<$rhs> {
            fn $method(self, $b: $rhs) -> Self {
                let $a = self.0;
                Wrapping($result)
            }
        }

        #[device(twins_only)]
        impl<T: Integer> $assign<$rhs> for Wrapping<T> where Self: $bound<$rhs> {
            fn $assign_method(&mut self, $b: $rhs) {
                let $a = self.0;
                self.0 = $result;
            }
        }
    )*};
}

operators! {
    Adds: Add add AddAssign add_assign |a, b: Self| a + b.0;
    Subtracts: Sub sub SubAssign sub_assign |a, b: Self| a - b.0;
    Multiplies: Mul mul MulAssign mul_assign |a, b: Self| a * b.0;
    Divides: Div div DivAssign div_assign |a, b: Self| a.wrapping_div(b.0);
    Remains: Rem rem RemAssign rem_assign |a, b: Self| a.wrapping_rem(b.0);
    Ands: BitAnd bitand BitAndAssign bitand_assign |a, b: Self| a & b.0;
    Ors: BitOr bitor BitOrAssign bitor_assign |a, b: Self| a | b.0;
    Xors: BitXor bitxor BitXorAssign bitxor_assign |a, b: Self| a ^ b.0;
    ShiftsLeft: Shl shl ShlAssign shl_assign |a, b: usize| a << b as u32;
    ShiftsRight: Shr shr ShrAssign shr_assign |a, b: usize| a >> b as u32;
}

pub trait Inverts: ops::Neg<Output = Self> + ops::Not<Output = Self> {}
impl<W: ops::Neg<Output = W> + ops::Not<Output = W>> Inverts for W {}

#[device(twins_only)]
impl<T: Integer> Neg for Wrapping<T>
where
    Self: Inverts,
{
    fn neg(self) -> Self {
        Wrapping(self.0.wrapping_neg())
    }
}

#[device(twins_only)]
impl<T: Integer> Not for Wrapping<T>
where
    Self: Inverts,
{
    fn not(self) -> Self {
        Wrapping(!self.0)
    }
}

macro_rules! comparisons {
    ($($wrapper:ident |$this:ident, $other:ident| $left:ident $right:ident;)*) => {$(
        comparisons!(@one $wrapper PartialEq eq bool, $this $other $left $right);
        comparisons!(@one $wrapper PartialOrd partial_cmp Option<Ordering>, $this $other $left $right);
        comparisons!(@one $wrapper Ord cmp Ordering, $this $other $left $right);
    )*};
    (@one $wrapper:ident $name:ident $method:ident $result:ty, $this:ident $other:ident $left:ident $right:ident) => {
        #[device(twins_only)]
        impl<T: $name> $name for $wrapper<T> {
            fn $method(&self, $other: &Self) -> $result {
                let $this = self;
                $name::$method(&$left.0, &$right.0)
            }
        }
    };
}

comparisons! {
    Wrapping |this, other| this other;
    Reverse |this, other| other this;
}
