//! Twins for the comparisons of `std`'s composite types: options, results, arrays, slices and tuples.

use std::cmp::Ordering;

use crate::device;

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
impl<T: PartialEq, E: PartialEq> PartialEq for Result<T, E> {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref().ok() == other.as_ref().ok() && self.as_ref().err() == other.as_ref().err()
    }
}

#[device(twins_only)]
impl PartialEq for () {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $left:ty, $right:ty;)*) => {$(
        #[device(twins_only)]
        impl<T: PartialEq, $($generics)*> PartialEq<$right> for $left {
            fn eq(&self, other: &$right) -> bool {
                self.len() == other.len() && self.starts_with(&other[..])
            }
        }
    )*};
}

sequences! {
    [const N: usize] [T; N], [T; N];
    [] &[T], &[T];
    [const N: usize] &[T], [T; N];
    [const N: usize] &[T], &[T; N];
    [const N: usize] [T; N], &[T];
    [const N: usize] &[T; N], &[T];
}

/// The orders, each decided by the first pair of members that are not equal.
macro_rules! orders {
    ($($name:ident $method:ident -> $result:ty = $equal:pat, $lift:path;)*) => {$(
        #[device(twins_only)]
        impl<T: $name> $name for Option<T> {
            fn $method(&self, other: &Self) -> $result {
                match (self, other) {
                    (Some(left), Some(right)) => $name::$method(left, right),
                    _ => $lift(self.is_some().cmp(&other.is_some())),
                }
            }
        }

        #[device(twins_only)]
        impl<T: $name> $name for &[T] {
            fn $method(&self, other: &Self) -> $result {
                for index in 0..self.len().min(other.len()) {
                    match $name::$method(&self[index], &other[index]) {
                        $equal => {}
                        decided => return decided,
                    }
                }
                $lift(self.len().cmp(&other.len()))
            }
        }

        #[device(twins_only)]
        impl<T: $name, const N: usize> $name for [T; N] {
            fn $method(&self, other: &Self) -> $result {
                $name::$method(&self.as_slice(), &other.as_slice())
            }
        }

        orders!(@tuples $name $method $result, $equal => (A 0; B 1) (A 0, B 1; C 2) (A 0, B 1, C 2; D 3));
    )*};
    (@tuples $name:ident $method:ident $result:ty, $equal:pat => $(($($ty:ident $field:tt),*; $last:ident $end:tt))*) => {$(
        #[device(twins_only)]
        impl<$($ty: $name,)* $last: $name> $name for ($($ty,)* $last) {
            fn $method(&self, other: &Self) -> $result {
                $(match $name::$method(&self.$field, &other.$field) {
                    $equal => {}
                    decided => return decided,
                })*
                $name::$method(&self.$end, &other.$end)
            }
        }
    )*};
}

orders! {
    PartialOrd partial_cmp -> Option<Ordering> = Some(Ordering::Equal), Some;
    Ord cmp -> Ordering = Ordering::Equal, std::convert::identity;
}

macro_rules! tuples {
    ($(($($ty:ident $field:tt),*))*) => {$(
        #[device(twins_only)]
        impl<$($ty: PartialEq),*> PartialEq for ($($ty,)*) {
            fn eq(&self, other: &Self) -> bool {
                $(self.$field == other.$field)&&*
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
