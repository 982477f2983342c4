//! Twins for indexing, and for the methods of slices and arrays.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::reinterpret;
use super::standard::generate_array;
use crate::device;
use crate::lower::{Lowered, Lowering, Place, Value};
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
fn checked_range<'a, T>(slice: *const T, len: usize, start: usize, end: usize) -> &'a mut [T] {
    assert!(start <= len, "range start index {start} out of range for slice of length {len}");
    assert!(end <= len, "range end index {end} out of range for slice of length {len}");
    assert!(start <= end, "slice index starts at {start} but ends at {end}");
    // SAFETY: only twins call this, with a slice's own address and length.
    unsafe { from_parts(slice.add(start), end - start) }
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

macro_rules! ranges {
    ($($ty:ty: |$range:ident, $len:ident| $start:expr, $end:expr;)*) => {$(
        #[device(twins_only)]
        impl<T> Index<$ty> for [T] {
            #[track_caller]
            fn index(&self, $range: $ty) -> &[T] {
                let $len = self.len();
                checked_range(self.as_ptr(), $len, $start, $end)
            }
        }

        #[device(twins_only)]
        impl<T> IndexMut<$ty> for [T] {
            #[track_caller]
            fn index_mut(&mut self, $range: $ty) -> &mut [T] {
                let $len = self.len();
                checked_range(self.as_ptr(), $len, $start, $end)
            }
        }
    )*};
}

ranges! {
    Range<usize>: |range, len| range.start, range.end;
    RangeFrom<usize>: |range, len| range.start, len;
    RangeTo<usize>: |range, len| 0, range.end;
    RangeFull: |range, len| 0, len;
    RangeInclusive<usize>: |range, len| range.bounds().0, range.bounds().1.saturating_add(1);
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

    #[intrinsic(element)]
    unsafe fn get_unchecked(&self, index: usize) -> &T {}

    #[intrinsic(element)]
    unsafe fn get_unchecked_mut(&mut self, index: usize) -> &mut T {}

    fn get(&self, index: usize) -> Option<&T> {
        (index < self.len()).then_some(unsafe { self.get_unchecked(index) })
    }

    fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        (index < self.len()).then_some(unsafe { self.get_unchecked_mut(index) })
    }

    fn first(&self) -> Option<&T> {
        self.get(0)
    }

    fn last(&self) -> Option<&T> {
        self.get(self.len().wrapping_sub(1))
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
