//! Twins for the methods of iterators.

#![allow(missing_docs)]

use std::cmp::Ordering;
use std::iter::{
    self, Chain, Cloned, Copied, Cycle, Enumerate, Filter, FilterMap, FlatMap, Flatten, Inspect, Map,
    MapWhile, Peekable, Rev, Scan, Skip, SkipWhile, StepBy, Take, TakeWhile, Zip,
};

use warpline_ir::Comparison;

use super::disguise;
use super::iterator_types::{iterator_of, state_of};
use crate::definition::Callee;
use crate::lower::{IteratorKind, Lowered, Lowering, Value};
use crate::ty::{Scalar as Kind, Ty};
use crate::{DeviceType, device};

/// The iterator of this kind whose state is the first argument, an `I`, then the others, then `more`.
fn adapt<I: DeviceIterator>(kind: IteratorKind, arguments: &[Value], more: &[Value]) -> Lowered<Value> {
    Ok(Value::iterator(kind, &[&[state_of::<I>(&arguments[0])], &arguments[1..], more].concat()))
}

fn step_by<I: DeviceIterator>(lowering: &mut Lowering, arguments: &[Value], _: &Ty) -> Lowered<Value> {
    let moves = lowering.builder.compare_constant(Comparison::NotEqual, arguments[1].part(), 0);
    lowering.check(moves, "assertion failed: step != 0", &[], None);
    adapt::<I>(IteratorKind::StepBy, arguments, &[lowering.integer(Kind::Bool, 1)])
}

/// An iterator that a device can run.
#[device(twins_only)]
#[diagnostic::on_unimplemented(
    message = "a device cannot iterate over `{Self}`",
    note = "it can iterate over ranges, arrays, slices, their common adaptors, and a `#[device] impl Iterator`"
)]
pub trait DeviceIterator: Iterator + Sized {
    /// `next`, if it is the user's own.
    const NEXT: Option<fn() -> Callee> = None;

    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.next_option(state_of::<Self>(&arguments[0]), false))]
    fn next(&mut self) -> Option<Self::Item> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| lowering.next_option(state_of::<Self>(&arguments[0]), true))]
    fn next_back(&mut self) -> Option<Self::Item> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let iterator = lowering.spill(state_of::<Self>(&arguments[0]).into());
        lowering.item_count(&iterator)
    })]
    fn len(&self) -> usize {}

    #[opaque]
    fn by_ref(&mut self) -> &mut Self {
        self
    }

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Reversed, arguments, &[]))]
    fn rev(self) -> Rev<Self> {}

    #[opaque]
    #[intrinsic(step_by::<Self>)]
    fn step_by(self, step: usize) -> StepBy<Self> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| adapt::<Self>(IteratorKind::Enumerate, arguments, &[lowering.index(0)]))]
    fn enumerate(self) -> Enumerate<Self> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        adapt::<Self>(IteratorKind::Zip, &arguments[..1], &[iterator_of::<U>(lowering, &arguments[1])?])
    })]
    fn zip<U: IntoIterator>(self, other: U) -> Zip<Self, U::IntoIter> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let (second, fresh) = (iterator_of::<U>(lowering, &arguments[1])?, lowering.integer(Kind::Bool, 1));
        adapt::<Self>(IteratorKind::Chain, &arguments[..1], &[second, fresh.clone(), fresh])
    })]
    fn chain<U: IntoIterator<Item = Self::Item>>(self, other: U) -> Chain<Self, U::IntoIter> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Copied, arguments, &[]))]
    fn copied(self) -> Copied<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Copied, arguments, &[]))]
    fn cloned(self) -> Cloned<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Map, arguments, &[]))]
    fn map<B, F: FnMut(Self::Item) -> B>(self, function: F) -> Map<Self, F> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Filter, arguments, &[]))]
    fn filter<P: FnMut(&Self::Item) -> bool>(self, predicate: P) -> Filter<Self, P> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Take, arguments, &[]))]
    fn take(self, count: usize) -> Take<Self> {}

    #[opaque]
    #[intrinsic(|_, arguments, _| adapt::<Self>(IteratorKind::Skip, arguments, &[]))]
    fn skip(self, count: usize) -> Skip<Self> {}

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let start = Value::generated_closure(&[], |lowering, _, items| iterator_of::<Self::Item>(lowering, &items[0]));
        lowering.flatten(adapt::<Self>(IteratorKind::Map, arguments, &[start])?)
    })]
    fn flatten(self) -> Flatten<Self>
    where
        Self::Item: IntoIterator,
    {
    }

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let start = Value::generated_closure(&[], |lowering, _, items| iterator_of::<U>(lowering, &items[0]));
        let mapped = adapt::<Self>(IteratorKind::Map, arguments, &[])?;
        lowering.flatten(Value::iterator(IteratorKind::Map, &[mapped, start]))
    })]
    fn flat_map<U: IntoIterator, F: FnMut(Self::Item) -> U>(self, function: F) -> FlatMap<Self, U, F> {}

    #[opaque]
    fn filter_map<B, F: FnMut(Self::Item) -> Option<B>>(self, function: F) -> FilterMap<Self, F> {
        disguise(
            self.map(function).filter(|item| item.is_some()).map(|item| unsafe { item.unwrap_unchecked() }),
        )
    }

    #[opaque]
    fn inspect<F: FnMut(&Self::Item)>(self, mut function: F) -> Inspect<Self, F>
    where
        Self::Item: DeviceType,
    {
        disguise(self.map(move |item| {
            function(&item);
            item
        }))
    }

    #[opaque]
    fn map_while<B, F: FnMut(Self::Item) -> Option<B>>(mut self, mut function: F) -> MapWhile<Self, F>
    where
        Self::Item: DeviceType,
    {
        disguise(iter::from_fn::<B, _>(move || function(self.next()?)))
    }

    #[opaque]
    fn scan<S, B, F: FnMut(&mut S, Self::Item) -> Option<B>>(
        self,
        mut state: S,
        mut function: F,
    ) -> Scan<Self, S, F>
    where
        Self::Item: DeviceType,
    {
        disguise(self.map_while(move |item| function(&mut state, item)))
    }

    #[opaque]
    fn take_while<P: FnMut(&Self::Item) -> bool>(mut self, mut predicate: P) -> TakeWhile<Self, P>
    where
        Self::Item: DeviceType,
    {
        let mut goes_on = true;
        disguise(iter::from_fn::<Self::Item, _>(move || {
            let item = if goes_on { self.next()? } else { return None };
            goes_on = predicate(&item);
            goes_on.then_some(item)
        }))
    }

    #[opaque]
    fn skip_while<P: FnMut(&Self::Item) -> bool>(self, mut predicate: P) -> SkipWhile<Self, P>
    where
        Self::Item: DeviceType,
    {
        let mut skips = true;
        disguise(self.filter(move |item| {
            skips = skips && predicate(item);
            !skips
        }))
    }

    #[opaque]
    fn cycle(self) -> Cycle<Self>
    where
        Self::Item: DeviceType,
    {
        // The copy of a body is not borrow-checked, and a move is a copy on a device.
        let mut current = self;
        disguise(iter::from_fn::<Self::Item, _>(move || {
            current.next().or_else(|| {
                current = self;
                current.next()
            })
        }))
    }

    #[opaque]
    #[intrinsic(|lowering, arguments, _| {
        let peeked = lowering.zeroed(&<Option<Option<Self::Item>>>::ty());
        let next = Value::function(Callee::of(super::iterator_types::next_or_peeked::twin::<Self>));
        Ok(Value::iterator(IteratorKind::Generator, &[arguments[0].clone(), peeked, next]))
    })]
    fn peekable(self) -> Peekable<Self>
    where
        Self::Item: DeviceType,
    {
    }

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
    fn sum<S: iter::Sum<Self::Item>>(self) -> S {
        S::sum(self)
    }

    #[opaque]
    fn product<P: iter::Product<Self::Item>>(self) -> P {
        P::product(self)
    }

    #[opaque]
    fn nth(&mut self, count: usize) -> Option<Self::Item> {
        self.skip(count).next()
    }

    #[opaque]
    fn last(self) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        self.reduce(|_, item| item)
    }

    #[opaque]
    fn min(self) -> Option<Self::Item>
    where
        Self::Item: Ord + DeviceType,
    {
        self.reduce(Ord::min)
    }

    #[opaque]
    fn max(self) -> Option<Self::Item>
    where
        Self::Item: Ord + DeviceType,
    {
        self.reduce(Ord::max)
    }

    #[opaque]
    fn min_by<F: FnMut(&Self::Item, &Self::Item) -> Ordering>(self, mut compare: F) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        self.reduce(|least, item| if compare(&least, &item).is_gt() { item } else { least })
    }

    #[opaque]
    fn max_by<F: FnMut(&Self::Item, &Self::Item) -> Ordering>(self, mut compare: F) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        self.reduce(|greatest, item| if compare(&greatest, &item).is_gt() { greatest } else { item })
    }

    #[opaque]
    fn min_by_key<B: Ord, F: FnMut(&Self::Item) -> B>(self, mut key: F) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        Some(self.map(|item| (key(&item), item)).min_by(|left, right| left.0.cmp(&right.0))?.1)
    }

    #[opaque]
    fn max_by_key<B: Ord, F: FnMut(&Self::Item) -> B>(self, mut key: F) -> Option<Self::Item>
    where
        Self::Item: DeviceType,
    {
        Some(self.map(|item| (key(&item), item)).max_by(|left, right| left.0.cmp(&right.0))?.1)
    }

    #[opaque]
    fn try_fold<B, F: FnMut(B, Self::Item) -> R, R: Fallible<Output = B>>(
        &mut self,
        mut total: B,
        mut function: F,
    ) -> R {
        for item in self {
            match function(total, item).output() {
                Ok(next) => total = next,
                Err(failure) => return failure,
            }
        }
        R::of(total)
    }

    #[opaque]
    fn try_for_each<F: FnMut(Self::Item) -> R, R: Fallible<Output = ()>>(&mut self, mut function: F) -> R
    where
        Self::Item: DeviceType,
    {
        self.try_fold((), |(), item| function(item))
    }

    #[opaque]
    fn eq<U: IntoIterator>(mut self, other: U) -> bool
    where
        Self::Item: PartialEq<U::Item>,
        U::Item: DeviceType,
    {
        let mut other = other.into_iter();
        self.all(|own| other.next().is_some_and(|item| own == item)) && other.next().is_none()
    }

    #[opaque]
    fn rfold<B, F: FnMut(B, Self::Item) -> B>(self, total: B, function: F) -> B
    where
        Self: DoubleEndedIterator,
    {
        self.rev().fold(total, function)
    }

    #[opaque]
    fn rfind<P: FnMut(&Self::Item) -> bool>(&mut self, predicate: P) -> Option<Self::Item> {
        self.filter(predicate).next_back()
    }

    #[opaque]
    fn rposition<P: FnMut(Self::Item) -> bool>(&mut self, predicate: P) -> Option<usize>
    where
        Self: DoubleEndedIterator,
    {
        Iterator::rev(&mut *self).any(predicate).then_some(Iterator::len(&*self))
    }

    #[opaque]
    fn find_map<B, F: FnMut(Self::Item) -> Option<B>>(&mut self, function: F) -> Option<B> {
        self.filter_map(function).next()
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

/// What `try_fold`'s function may return.
#[device(twins_only)]
#[diagnostic::on_unimplemented(message = "on a device, this function must return an `Option` or a `Result`")]
pub trait Fallible: DeviceType {
    type Output;

    fn of(output: Self::Output) -> Self;

    /// The output, or else the failure as it is.
    fn output(self) -> Result<Self::Output, Self>;
}

#[device(twins_only)]
impl<T> Fallible for Option<T> {
    type Output = T;

    fn of(output: T) -> Self {
        Some(output)
    }

    fn output(self) -> Result<T, Self> {
        self.ok_or(None)
    }
}

#[device(twins_only)]
impl<T, E> Fallible for Result<T, E> {
    type Output = T;

    fn of(output: T) -> Self {
        Ok(output)
    }

    fn output(self) -> Result<T, Self> {
        self.map_err(Err)
    }
}
