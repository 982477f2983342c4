//! Twins for indexing, and for the methods of slices and arrays.

#![allow(missing_docs)]

use std::ops::{Index, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::standard::generate_array;
use super::{disguise, reinterpret};
use crate::device;
use crate::lower::{Lowered, Lowering, Place, Value};
use crate::site::Same;
use crate::ty::Ty;

fn element(lowering: &mut Lowering, arguments: &[Value], _: &Ty) -> Lowered<Value> {
    Ok(lowering.element(&Place::behind(&arguments[0]), arguments[1].part()).pointer())
}

fn checked_element(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    lowering.check_index(arguments[1].part(), arguments[0].parts[1]);
    element(lowering, arguments, result)
}

fn iterate(lowering: &mut Lowering, arguments: &[Value], _: &Ty) -> Lowered<Value> {
    lowering.start_iteration(arguments[0].clone())
}

/// A slice from its address and length. A device makes no difference between `&` and `&mut`.
#[device]
#[intrinsic(reinterpret)]
pub(super) unsafe fn from_parts<'a, T>(address: *const T, len: usize) -> &'a mut [T] {
    // SAFETY: the caller vouches for the memory.
    unsafe { std::slice::from_raw_parts_mut(address.cast_mut(), len) }
}

#[device]
#[track_caller]
#[allow(dead_code)]
fn checked_range<'a, T>(slice: *const T, len: usize, (start, end): (usize, usize)) -> &'a mut [T] {
    assert!(start <= len, "range start index {start} out of range for slice of length {len}");
    assert!(end <= len, "range end index {end} out of range for slice of length {len}");
    assert!(start <= end, "slice index starts at {start} but ends at {end}");
    // SAFETY: only twins call this, with a slice's own address and length.
    unsafe { from_parts(slice.add(start), end - start) }
}

#[device]
#[allow(dead_code)]
fn subslice<T>(slice: &[T], (start, end): (usize, usize)) -> Option<&[T]> {
    if start <= end && end <= slice.len() { Some(&slice[start..end]) } else { None }
}

#[device(twins_only)]
impl<T> Index<usize> for [T] {
    #[intrinsic(checked_element)]
    fn index(&self, index: usize) -> &T {}
}

#[device(twins_only)]
impl<T> IndexMut<usize> for [T] {
    #[intrinsic(checked_element)]
    fn index_mut(&mut self, index: usize) -> &mut T {}
}

/// A range of indices.
#[device(twins_only)]
pub trait Span: crate::DeviceType {
    /// Where it starts and ends in a slice of this length.
    fn span(self, len: usize) -> (usize, usize);
}

/// The methods of a slice that take an index or a range.
#[device(twins_only)]
pub trait SliceAccess<I>: Index<I> {
    fn get(&self, index: I) -> Option<&Self::Output>;
    fn get_mut(&mut self, index: I) -> Option<&mut Self::Output>;
    unsafe fn get_unchecked(&self, index: I) -> &Self::Output;
    unsafe fn get_unchecked_mut(&mut self, index: I) -> &mut Self::Output;
}

#[device(twins_only)]
impl<T> SliceAccess<usize> for [T] {
    fn get(&self, index: usize) -> Option<&T> {
        (index < self.len()).then_some(unsafe { self.get_unchecked(index) })
    }

    fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        (index < self.len()).then_some(unsafe { self.get_unchecked_mut(index) })
    }

    #[intrinsic(element)]
    unsafe fn get_unchecked(&self, index: usize) -> &T {}

    #[intrinsic(element)]
    unsafe fn get_unchecked_mut(&mut self, index: usize) -> &mut T {}
}

/// Stands for its supertrait, which as a bound on an `impl` would bring in its mirror.
pub trait SlicedBy<R, T>: Index<R, Output = [T]> {}
impl<T, R: Span> SlicedBy<R, T> for [T] where [T]: Index<R, Output = [T]> {}

#[device(twins_only)]
impl<T, R: Span> SliceAccess<R> for [T]
where
    [T]: SlicedBy<R, T>,
{
    fn get(&self, range: R) -> Option<&[T]> {
        subslice(self, range.span(self.len()))
    }

    fn get_mut(&mut self, range: R) -> Option<&mut [T]> {
        disguise(subslice(self, range.span(self.len())))
    }

    unsafe fn get_unchecked(&self, range: R) -> &[T] {
        subslice(self, range.span(self.len())).unwrap_unchecked()
    }

    unsafe fn get_unchecked_mut(&mut self, range: R) -> &mut [T] {
        disguise(subslice(self, range.span(self.len())).unwrap_unchecked())
    }
}

macro_rules! ranges {
    ($($ty:ty: |$range:ident, $len:ident| $start:expr, $end:expr;)*) => {$(
        #[device(twins_only)]
        impl Span for $ty {
            fn span(self, $len: usize) -> (usize, usize) {
                let $range = self;
                ($start, $end)
            }
        }

        #[device(twins_only)]
        impl<T> Index<$ty> for [T] {
            #[track_caller]
            fn index(&self, range: $ty) -> &[T] {
                checked_range(self.as_ptr(), self.len(), range.span(self.len()))
            }
        }

        #[device(twins_only)]
        impl<T> IndexMut<$ty> for [T] {
            #[track_caller]
            fn index_mut(&mut self, range: $ty) -> &mut [T] {
                checked_range(self.as_ptr(), self.len(), range.span(self.len()))
            }
        }
    )*};
}

ranges! {
    Range<usize>: |range, len| range.start, range.end;
    RangeFrom<usize>: |range, len| range.start, len;
    RangeTo<usize>: |range, len| 0, range.end;
    RangeFull: |range, len| 0, len;
    RangeInclusive<usize>: |range, len| *range.start(), range.end().saturating_add(1);
    RangeToInclusive<usize>: |range, len| 0, range.end.saturating_add(1);
}

#[device(extend = SliceTwins)]
impl<T> [T] {
    #[intrinsic(|_, arguments, _| Ok(Value::single(Ty::INDEX, arguments[0].parts[1])))]
    fn len(&self) -> usize {}

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[intrinsic(reinterpret)]
    fn as_ptr(&self) -> *const T {}

    #[intrinsic(reinterpret)]
    fn as_mut_ptr(&mut self) -> *mut T {}

    #[intrinsic(iterate)]
    #[opaque]
    fn iter(&self) -> std::slice::Iter<'_, T> {}

    #[intrinsic(iterate)]
    #[opaque]
    fn iter_mut(&mut self) -> std::slice::IterMut<'_, T> {}

    fn first(&self) -> Option<&T> {
        self.get(0)
    }

    fn last(&self) -> Option<&T> {
        self.get(self.len().wrapping_sub(1))
    }

    fn first_mut(&mut self) -> Option<&mut T> {
        self.get_mut(0)
    }

    fn last_mut(&mut self) -> Option<&mut T> {
        self.get_mut(self.len().wrapping_sub(1))
    }

    fn split_first(&self) -> Option<(&T, &[T])> {
        if let [first, rest @ ..] = self { Some((first, rest)) } else { None }
    }

    fn split_first_mut(&mut self) -> Option<(&mut T, &mut [T])> {
        if let [first, rest @ ..] = self { Some((first, rest)) } else { None }
    }

    fn split_last(&self) -> Option<(&T, &[T])> {
        if let [rest @ .., last] = self { Some((last, rest)) } else { None }
    }

    fn split_last_mut(&mut self) -> Option<(&mut T, &mut [T])> {
        if let [rest @ .., last] = self { Some((last, rest)) } else { None }
    }

    fn first_chunk<const N: usize>(&self) -> Option<&[T; N]> {
        (N <= self.len()).then_some(unsafe { &*self.as_ptr().cast() })
    }

    fn first_chunk_mut<const N: usize>(&mut self) -> Option<&mut [T; N]> {
        (N <= self.len()).then_some(unsafe { &mut *self.as_mut_ptr().cast() })
    }

    #[track_caller]
    fn split_at(&self, middle: usize) -> (&[T], &[T]) {
        assert!(middle <= self.len(), "mid > len");
        (&self[..middle], &self[middle..])
    }

    #[track_caller]
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]) {
        assert!(middle <= self.len(), "mid > len");
        (&mut self[..middle], &mut self[middle..])
    }

    #[track_caller]
    fn swap(&mut self, first: usize, second: usize) {
        std::mem::swap(&mut self[first], &mut self[second]);
    }

    fn reverse(&mut self) {
        for index in 0..self.len() / 2 {
            self.swap(index, self.len() - 1 - index);
        }
    }

    #[track_caller]
    fn rotate_left(&mut self, mid: usize) {
        assert!(mid <= self.len());
        self[..mid].reverse();
        self[mid..].reverse();
        self.reverse();
    }

    #[track_caller]
    fn rotate_right(&mut self, k: usize) {
        assert!(k <= self.len());
        self.rotate_left(self.len() - k);
    }

    fn fill_with<F: FnMut() -> T>(&mut self, mut function: F) {
        for element in self {
            *element = function();
        }
    }

    fn fill(&mut self, value: T)
    where
        T: Copy,
    {
        for element in self {
            *element = value;
        }
    }

    #[track_caller]
    fn copy_from_slice(&mut self, source: &[T])
    where
        T: Copy,
    {
        let (from, to) = (source.len(), self.len());
        assert!(from == to, "source slice length ({from}) does not match destination slice length ({to})");
        for index in 0..to {
            self[index] = source[index];
        }
    }

    #[track_caller]
    fn clone_from_slice(&mut self, source: &[T])
    where
        T: Copy,
    {
        self.copy_from_slice(source);
    }

    #[track_caller]
    fn swap_with_slice(&mut self, other: &mut [T]) {
        assert!(self.len() == other.len(), "destination and source slices have different lengths");
        self.iter_mut().zip(other).for_each(|(own, other)| std::mem::swap(own, other));
    }

    #[track_caller]
    fn copy_within<R: Span>(&mut self, source: R, destination: usize)
    where
        T: Copy,
    {
        let (start, end) = source.span(self.len());
        let count = self[start..end].len();
        assert!(destination <= self.len() - count, "dest is out of bounds");
        for step in 0..count {
            let offset = if destination < start { step } else { count - 1 - step };
            self[destination + offset] = self[start + offset];
        }
    }

    fn starts_with(&self, prefix: &[T]) -> bool
    where
        T: PartialEq,
    {
        prefix.len() <= self.len() && (0..prefix.len()).all(|index| self[index] == prefix[index])
    }

    fn ends_with(&self, suffix: &[T]) -> bool
    where
        T: PartialEq,
    {
        self[self.len().saturating_sub(suffix.len())..].starts_with(suffix)
    }

    fn as_flattened<U, const N: usize>(&self) -> &[U]
    where
        T: Same<[U; N]>,
    {
        unsafe { from_parts(self.as_ptr().cast::<U>(), self.len() * N) }
    }

    fn as_flattened_mut<U, const N: usize>(&mut self) -> &mut [U]
    where
        T: Same<[U; N]>,
    {
        unsafe { from_parts(self.as_ptr().cast::<U>(), self.len() * N) }
    }

    fn contains(&self, value: &T) -> bool
    where
        T: PartialEq,
    {
        self.iter().any(|element| element == value)
    }
}

#[device(extend = ArrayTwins)]
impl<T, const N: usize> [T; N] {
    fn as_slice(&self) -> &[T] {
        self
    }

    fn as_mut_slice(&mut self) -> &mut [T] {
        self
    }

    #[intrinsic(|lowering, arguments, result| {
        let elements = arguments[0].members();
        generate_array(lowering, &arguments[1], result, |_, index| elements[index].clone())
    })]
    fn map<F: FnMut(T) -> U, U>(self, function: F) -> [U; N] {}
}
