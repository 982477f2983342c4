//! Mirrors of the traits in `std::cmp`, and their implementations for `std`'s types.

#![allow(missing_docs, non_snake_case, clippy::should_implement_trait)]

use std::cmp::Ordering;
use std::num::FpCategory;

use super::operators::{Primitive, with_primitives};
use crate::definition::{Callee, Definition, Fact, Passing, Signature};
use crate::lower::Relation;
use crate::site::{Call, Site, Twin};
use crate::{DeviceType, bf16, device, f16};

#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "`==` on `{Self}` cannot run on a device",
    label = "its `PartialEq` is for the host only",
    note = "derive `DevicePartialEq` in place of `PartialEq`, or put `#[device]` on the `impl PartialEq` block"
)]
pub trait DevicePartialEq<Rhs: DeviceType = Self>: PartialEq<Rhs> + DeviceType {
    fn eq(&self, other: &Rhs) -> bool;

    fn ne(&self, other: &Rhs) -> bool {
        !(*self == *other)
    }
}

#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "`<` and `>` on `{Self}` cannot run on a device",
    label = "its `PartialOrd` is for the host only",
    note = "write an `impl PartialOrd` block and put `#[device]` on it"
)]
pub trait DevicePartialOrd<Rhs: DeviceType = Self>: PartialOrd<Rhs> + DevicePartialEq<Rhs> {
    fn partial_cmp(&self, other: &Rhs) -> Option<Ordering>;

    fn lt(&self, other: &Rhs) -> bool {
        matches!(self.partial_cmp(other), Some(Ordering::Less))
    }

    fn le(&self, other: &Rhs) -> bool {
        matches!(self.partial_cmp(other), Some(Ordering::Less | Ordering::Equal))
    }

    fn gt(&self, other: &Rhs) -> bool {
        matches!(self.partial_cmp(other), Some(Ordering::Greater))
    }

    fn ge(&self, other: &Rhs) -> bool {
        matches!(self.partial_cmp(other), Some(Ordering::Greater | Ordering::Equal))
    }
}

#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "the order of `{Self}` cannot be used on a device",
    note = "write an `impl Ord` block and put `#[device]` on it"
)]
pub trait DeviceOrd: Ord + DevicePartialOrd + Sized {
    fn cmp(&self, other: &Self) -> Ordering;

    fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    fn max(self, other: Self) -> Self {
        if other < self { self } else { other }
    }

    #[track_caller]
    fn clamp(self, min: Self, max: Self) -> Self {
        assert!(min <= max);
        self.max(min).min(max)
    }
}

/// The twin of a comparison of primitives.
macro_rules! relation {
    ($twin:ident = $relation:ident) => {
        fn $twin(&self, _: &Self) -> Call<impl Twin, bool> {
            Call::new(|| {
                Definition::intrinsic(by_value::<Self>(), |lowering, operands, _| {
                    Ok(lowering.relate(Relation::$relation, &operands[0], &operands[1]))
                })
            })
        }
    };
}

/// The signature of a comparison that takes the values themselves, whatever references lead to them.
fn by_value<T: DeviceType>() -> Signature {
    Signature::new([(); 2].map(|()| (Passing::Value, Some(T::ty()))), None)
}

macro_rules! primitives {
    ($($ty:ty)*) => {$(
        impl DevicePartialEq for $ty {
            relation!(eq__needs_device_attribute = Equal);
            relation!(ne__needs_device_attribute = NotEqual);
        }

        impl DevicePartialOrd for $ty {
            relation!(lt__needs_device_attribute = Less);
            relation!(le__needs_device_attribute = LessOrEqual);
            relation!(gt__needs_device_attribute = Greater);
            relation!(ge__needs_device_attribute = GreaterOrEqual);

            fn partial_cmp__needs_device_attribute(&self, other: &Self) -> Call<impl Twin, Option<Ordering>> {
                compare_by_relations::twin(self, other)
            }
        }
    )*};
}
with_primitives!(primitives);

macro_rules! relations {
    ($($mirror:ident { $($reader:ident $twin:ident,)* } { $($others:tt)* })*) => {$(
        impl<A, B: DeviceType> Site<(A, B)> {
            $(pub fn $reader(self) -> Fact where A: $mirror<B> {
                Fact::Callee(Callee::of(A::$twin))
            })*
        }

        // The callee is the same, since a call follows as many references as it takes.
        impl<A: $mirror<B>, B: DeviceType> $mirror<&B> for &A {
            $(fn $twin(&self, other: &&B) -> Call<impl Twin, bool> {
                A::$twin(self, other)
            })*
            $($others)*
        }
    )*};
}

relations! {
    DevicePartialEq { eq eq__needs_device_attribute, ne ne__needs_device_attribute, } {}
    DevicePartialOrd {
        lt lt__needs_device_attribute,
        le le__needs_device_attribute,
        gt gt__needs_device_attribute,
        ge ge__needs_device_attribute,
    } {
        fn partial_cmp__needs_device_attribute(&self, other: &&B) -> Call<impl Twin, Option<Ordering>> {
            A::partial_cmp__needs_device_attribute(self, other)
        }
    }
}

#[device]
#[allow(dead_code)]
fn compare_by_relations<T: PartialOrd>(left: &T, right: &T) -> Option<Ordering> {
    match (*left <= *right, *left >= *right) {
        (true, true) => Some(Ordering::Equal),
        (true, false) => Some(Ordering::Less),
        (false, true) => Some(Ordering::Greater),
        (false, false) => None,
    }
}

/// Stands for its supertraits, which as bounds on an `impl` would bring in their own mirrors.
pub trait OrderedPrimitive: Primitive + Ord + DevicePartialOrd {}
impl<T: Primitive + Ord + DevicePartialOrd> OrderedPrimitive for T {}

#[device(twins_only)]
impl<T: OrderedPrimitive> Ord for T {
    fn cmp(&self, other: &Self) -> Ordering {
        if *self < *other {
            Ordering::Less
        } else if *self == *other {
            Ordering::Equal
        } else {
            Ordering::Greater
        }
    }

    #[intrinsic(|lowering, operands, _| Ok(lowering.extreme(false, &operands[0], &operands[1])))]
    fn min(self, other: Self) -> Self {}

    #[intrinsic(|lowering, operands, _| Ok(lowering.extreme(true, &operands[0], &operands[1])))]
    fn max(self, other: Self) -> Self {}
}

/// `==` for an enum with no fields, from what the host's `==` says of each pair of variants.
pub fn tabulate_equality<T: DeviceType + PartialEq>(variants: &[T]) -> Definition {
    let pairs = |a| (0..variants.len()).map(move |b| (a, b));
    let is_identity =
        (0..variants.len()).flat_map(pairs).all(|(a, b)| (variants[a] == variants[b]) == (a == b));
    let signature = by_value::<T>();
    if !is_identity {
        return Definition::intrinsic(signature, |lowering, _, _| {
            lowering.refuse(
                "this enum's `==` is not the derived one: compare with `match` or a `#[device]` method",
            )
        });
    }
    Definition::intrinsic(signature, |lowering, operands, _| {
        let same =
            lowering.builder.compare(warpline_ir::Comparison::Equal, operands[0].part(), operands[1].part());
        Ok(crate::lower::Value::single(bool::ty(), same))
    })
}

macro_rules! fieldless {
    ($($ty:ty)*) => {$(
        #[device(twins_only)]
        impl PartialEq for $ty {
            fn eq(&self, other: &Self) -> bool {
                *self as i32 == *other as i32
            }
        }
    )*};
}
fieldless!(Ordering FpCategory);

#[device(extend = OrderingTwins)]
impl Ordering {
    fn is_lt(self) -> bool {
        (self as i32) < 0
    }

    fn is_le(self) -> bool {
        self as i32 <= 0
    }

    fn is_eq(self) -> bool {
        self as i32 == 0
    }

    fn is_ne(self) -> bool {
        self as i32 != 0
    }

    fn is_ge(self) -> bool {
        self as i32 >= 0
    }

    fn is_gt(self) -> bool {
        self as i32 > 0
    }

    fn reverse(self) -> Self {
        0.cmp(&(self as i32))
    }

    fn then(self, other: Self) -> Self {
        if self.is_eq() { other } else { self }
    }
}

#[device(twins_only)]
impl<T: PartialEq> PartialEq for Option<T> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Some(left), Some(right)) => left == right,
            (left, right) => left.is_none() && right.is_none(),
        }
    }
}

#[device(twins_only)]
impl<T: PartialEq, const N: usize> PartialEq for [T; N] {
    fn eq(&self, other: &Self) -> bool {
        self.iter().zip(other).all(|(left, right)| left == right)
    }
}

macro_rules! tuples {
    ($(($($ty:ident $field:tt),*))*) => {$(
        #[device(twins_only)]
        impl<$($ty: PartialEq),*> PartialEq for ($($ty,)*) {
            fn eq(&self, other: &Self) -> bool {
                $(self.$field == other.$field)&&*
            }
        }

        #[device(twins_only)]
        impl<$($ty: PartialOrd),*> PartialOrd for ($($ty,)*) {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                $(match self.$field.partial_cmp(&other.$field) {
                    Some(Ordering::Equal) => {}
                    decided => return decided,
                })*
                Some(Ordering::Equal)
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
