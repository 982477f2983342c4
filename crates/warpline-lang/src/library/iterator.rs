//! Twins for the methods of iterators and ranges.

#![allow(missing_docs)]

use std::iter::{Cloned, Copied, Enumerate, Filter, Map, Product, Rev, Skip, StepBy, Sum, Take, Zip};
use std::ops::{Add, Mul, Range, RangeFrom, RangeInclusive};

use warpline_ir::Comparison;

use super::reinterpret;
use crate::lower::{IteratorKind, Lowered, Lowering, Place, Value};
use crate::ty::{Scalar as Kind, Ty};
use crate::{DeviceType, Integer, Scalar, device};

fn step_by(lowering: &mut Lowering, arguments: &[Value], _: &Ty) -> Lowered<Value> {
    let moves = lowering.builder.compare_constant(Comparison::NotEqual, arguments[1].part(), 0);
    lowering.check(moves, "assertion failed: step != 0", &[], None);
    let is_first = lowering.integer(Kind::Bool, 1);
    Ok(Value::iterator(IteratorKind::StepBy, &[arguments[0].clone(), arguments[1].clone(), is_first]))
}

/// An iterator that a device can run.
#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "a device cannot iterate over `{Self}`",
    note = "it can iterate over ranges, arrays and slices, and the common adaptors of those"
)]
pub trait DeviceIterator: Iterator + Sized {
    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.next_option(&arguments[0], false))]
    fn next(&mut self) -> Option<Self::Item> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.next_option(&arguments[0], true))]
    fn next_back(&mut self) -> Option<Self::Item> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.item_count(&Place::behind(&arguments[0])))]
    fn len(&self) -> usize {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Reversed, arguments)))]
    fn rev(self) -> Rev<Self> {}

    #[opaque]
    #[intrinsic(step_by)]
    fn step_by(self, step: usize) -> StepBy<Self> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        Ok(Value::iterator(IteratorKind::Enumerate, &[arguments[0].clone(), lowering.index(0)]))
    })]
    fn enumerate(self) -> Enumerate<Self> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let second = lowering.start_iteration(arguments[1].clone())?;
        Ok(Value::iterator(IteratorKind::Zip, &[arguments[0].clone(), second]))
    })]
    fn zip<U: IntoIterator>(self, other: U) -> Zip<Self, U::IntoIter> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Copied, arguments)))]
    fn copied(self) -> Copied<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Copied, arguments)))]
    fn cloned(self) -> Cloned<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Map, arguments)))]
    fn map<B, F: FnMut(Self::Item) -> B>(self, function: F) -> Map<Self, F> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Filter, arguments)))]
    fn filter<P: FnMut(&Self::Item) -> bool>(self, predicate: P) -> Filter<Self, P> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Take, arguments)))]
    fn take(self, count: usize) -> Take<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| Ok(Value::iterator(IteratorKind::Skip, arguments)))]
    fn skip(self, count: usize) -> Skip<Self> {}

    #[opaque]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, mut total: B, mut function: F) -> B {
        for item in self {
            total = function(total, item);
        }
        total
    }

    #[opaque]
    fn reduce<F: FnMut(Self::Item, Self::Item) -> Self::Item>(mut self, function: F) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        let first = self.next()?;
        Some(self.fold(first, function))
    }

    #[opaque]
    fn for_each<F: FnMut(Self::Item)>(self, mut function: F) {
        for item in self {
            function(item);
        }
    }

    #[opaque]
    fn count(self) -> usize {
        let mut count = 0;
        for _ in self {
            count += 1;
        }
        count
    }

    #[opaque]
    fn sum<S: Sum<Self::Item> + Scalar + Add<Self::Item, Output = S>>(self) -> S {
        let mut total = S::__EMPTY_SUM;
        for item in self {
            total = total + item;
        }
        total
    }

    #[opaque]
    fn product<P: Product<Self::Item> + Scalar + Mul<Self::Item, Output = P>>(self) -> P {
        let mut total = P::ONE;
        for item in self {
            total = total * item;
        }
        total
    }

    #[opaque]
    fn min(self) -> Option<Self::Item>
    where
        Self::Item: PartialOrd + DeviceType,
    {
        self.reduce(|least, item| if item < least { item } else { least })
    }

    #[opaque]
    fn max(self) -> Option<Self::Item>
    where
        Self::Item: PartialOrd + DeviceType,
    {
        self.reduce(|greatest, item| if item < greatest { greatest } else { item })
    }

    #[opaque]
    fn position<P: FnMut(Self::Item) -> bool>(&mut self, mut predicate: P) -> Option<usize> {
        for (position, item) in self.enumerate() {
            if predicate(item) {
                return Some(position);
            }
        }
        None
    }

    #[opaque]
    fn find<P: FnMut(&Self::Item) -> bool>(&mut self, predicate: P) -> Option<Self::Item> {
        self.filter(predicate).next()
    }

    #[opaque]
    fn any<P: FnMut(Self::Item) -> bool>(&mut self, mut predicate: P) -> bool {
        for item in self {
            if predicate(item) {
                return true;
            }
        }
        false
    }

    #[opaque]
    fn all<P: FnMut(Self::Item) -> bool>(&mut self, mut predicate: P) -> bool {
        for item in self {
            if !predicate(item) {
                return false;
            }
        }
        true
    }
}

impl<T: Integer> DeviceIterator for Range<T> where Self: Iterator {}
impl<T: Integer> DeviceIterator for RangeFrom<T> where Self: Iterator {}
impl<T: Integer> DeviceIterator for RangeInclusive<T> where Self: Iterator {}
impl<T> DeviceIterator for std::slice::Iter<'_, T> {}
impl<T> DeviceIterator for std::slice::IterMut<'_, T> {}
impl<T, const N: usize> DeviceIterator for std::array::IntoIter<T, N> {}
impl<I: DeviceIterator> DeviceIterator for &mut I {}
impl<I: DeviceIterator + DoubleEndedIterator> DeviceIterator for Rev<I> {}
impl<I: DeviceIterator> DeviceIterator for StepBy<I> {}
impl<I: DeviceIterator> DeviceIterator for Enumerate<I> {}
impl<I: DeviceIterator> DeviceIterator for Take<I> {}
impl<I: DeviceIterator> DeviceIterator for Skip<I> {}
impl<A: DeviceIterator, B: DeviceIterator> DeviceIterator for Zip<A, B> {}
impl<'a, T: Copy + 'a, I: DeviceIterator<Item = &'a T>> DeviceIterator for Copied<I> {}
impl<'a, T: Copy + 'a, I: DeviceIterator<Item = &'a T>> DeviceIterator for Cloned<I> {}
impl<I: DeviceIterator, B, F: FnMut(I::Item) -> B> DeviceIterator for Map<I, F> {}
impl<I: DeviceIterator, P: FnMut(&I::Item) -> bool> DeviceIterator for Filter<I, P> {}

/// What a `for` loop on a device can run over.
#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "a device cannot iterate over `{Self}`",
    note = "it can iterate over ranges, arrays and slices, and the common adaptors of those"
)]
pub trait DeviceIntoIterator: IntoIterator + Sized {
    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.start_iteration(arguments[0].clone()))]
    fn into_iter(self) -> Self::IntoIter {}
}

#[diagnostic::do_not_recommend]
impl<I: DeviceIterator> DeviceIntoIterator for I {}
impl<T, const N: usize> DeviceIntoIterator for [T; N] {}
impl<T, const N: usize> DeviceIntoIterator for &[T; N] {}
impl<T, const N: usize> DeviceIntoIterator for &mut [T; N] {}
impl<T> DeviceIntoIterator for &[T] {}
impl<T> DeviceIntoIterator for &mut [T] {}

/// Checks that a device can run a `for` loop over this.
pub fn iterable<I: DeviceIntoIterator>(items: I) -> I {
    items
}

#[device(twins_only)]
pub trait RangeTwins<T: DeviceType> {
    fn contains(&self, item: &T) -> bool;

    fn is_empty(&self) -> bool;

    /// The start and the end, which `RangeInclusive` keeps private.
    #[intrinsic(|lowering, arguments, result| {
        let range = lowering.behind_pointers(arguments[0].clone().into());
        let range = lowering.read(range);
        reinterpret(lowering, &[range], result)
    })]
    fn bounds(&self) -> (T, T)
    where
        Self: DeviceType,
    {
    }
}

#[device(twins_only)]
impl<T: PartialOrd> RangeTwins<T> for Range<T> {
    fn contains(&self, item: &T) -> bool {
        self.start <= *item && *item < self.end
    }

    fn is_empty(&self) -> bool {
        !(self.start < self.end)
    }
}

#[device(twins_only)]
impl<T: PartialOrd> RangeTwins<T> for RangeInclusive<T> {
    fn contains(&self, item: &T) -> bool {
        let (start, end) = self.bounds();
        start <= *item && *item <= end
    }

    #[intrinsic(|lowering, arguments, result| {
        let state = lowering.place_fields(&Place::behind(&arguments[0]));
        let more = lowering.inclusive_has_more(&state);
        Ok(Value::single(result.clone(), lowering.builder.unary(warpline_ir::UnaryOp::Not, more)))
    })]
    fn is_empty(&self) -> bool {}
}
