//! Twins for the methods of `Option`, `Result` and `bool`.

use std::fmt::Debug;

use super::disguise;
use crate::device;
use crate::site::Same;

#[device(extend = OptionTwins)]
impl<T> Option<T> {
    fn is_some(&self) -> bool {
        matches!(self, Some(_))
    }

    fn is_none(&self) -> bool {
        matches!(self, None)
    }

    fn is_some_and(self, test: impl FnOnce(T) -> bool) -> bool {
        self.map_or(false, test)
    }

    fn is_none_or(self, test: impl FnOnce(T) -> bool) -> bool {
        self.map_or(true, test)
    }

    #[track_caller]
    fn unwrap(self) -> T {
        let Some(value) = self else { panic!("called `Option::unwrap()` on a `None` value") };
        value
    }

    #[track_caller]
    fn expect(self, message: &str) -> T {
        let Some(value) = self else { panic!("{message}") };
        value
    }

    fn unwrap_or(self, default: T) -> T {
        if let Some(value) = self { value } else { default }
    }

    fn unwrap_or_else(self, default: impl FnOnce() -> T) -> T {
        if let Some(value) = self { value } else { default() }
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        self.unwrap_or(T::default())
    }

    fn map<U, F: FnOnce(T) -> U>(self, function: F) -> Option<U> {
        Some(function(self?))
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, function: F) -> U {
        if let Some(value) = self { function(value) } else { default }
    }

    fn map_or_else<U, D: FnOnce() -> U, F: FnOnce(T) -> U>(self, default: D, function: F) -> U {
        if let Some(value) = self { function(value) } else { default() }
    }

    fn and<U>(self, other: Option<U>) -> Option<U> {
        if self.is_some() { other } else { None }
    }

    fn xor(self, other: Self) -> Self {
        if self.is_some() == other.is_some() { None } else { self.or(other) }
    }

    fn ok_or_else<E, F: FnOnce() -> E>(self, error: F) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error()) }
    }

    fn insert(&mut self, value: T) -> &mut T {
        *self = None;
        self.get_or_insert(value)
    }

    fn get_or_insert(&mut self, value: T) -> &mut T {
        self.get_or_insert_with(|| value)
    }

    fn get_or_insert_with<F: FnOnce() -> T>(&mut self, function: F) -> &mut T {
        if self.is_none() {
            *self = Some(function());
        }
        unsafe { self.as_mut().unwrap_unchecked() }
    }

    unsafe fn unwrap_unchecked(self) -> T {
        std::hint::assert_unchecked(self.is_some());
        self.unwrap()
    }

    #[opaque]
    fn iter(&self) -> std::option::Iter<'_, T> {
        disguise(self.as_ref().into_iter())
    }

    fn flatten<U>(self) -> Option<U>
    where
        T: Same<Option<U>>,
    {
        disguise(self?)
    }

    fn cloned<U: Copy>(self) -> Option<U>
    where
        T: std::ops::Deref<Target = U>,
    {
        self.copied()
    }

    fn and_then<U, F: FnOnce(T) -> Option<U>>(self, function: F) -> Option<U> {
        function(self?)
    }

    fn filter(self, test: impl FnOnce(&T) -> bool) -> Self {
        let value = self?;
        test(&value).then_some(value)
    }

    fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    fn or_else(self, other: impl FnOnce() -> Option<T>) -> Self {
        if self.is_some() { self } else { other() }
    }

    fn zip<U>(self, other: Option<U>) -> Option<(T, U)> {
        Some((self?, other?))
    }

    fn ok_or<E>(self, error: E) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error) }
    }

    fn as_ref(&self) -> Option<&T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn as_mut(&mut self) -> Option<&mut T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, None)
    }

    fn replace(&mut self, value: T) -> Self {
        std::mem::replace(self, Some(value))
    }

    fn copied<U: Copy>(self) -> Option<U>
    where
        T: std::ops::Deref<Target = U>,
    {
        Some(*self?)
    }
}

#[device(extend = ResultTwins)]
impl<T, E> Result<T, E> {
    fn is_ok(&self) -> bool {
        matches!(self, Ok(_))
    }

    fn is_err(&self) -> bool {
        matches!(self, Err(_))
    }

    fn ok(self) -> Option<T> {
        if let Ok(value) = self { Some(value) } else { None }
    }

    fn err(self) -> Option<E> {
        if let Err(error) = self { Some(error) } else { None }
    }

    #[track_caller]
    fn unwrap(self) -> T
    where
        E: Debug,
    {
        self.expect("called `Result::unwrap()` on an `Err` value")
    }

    #[track_caller]
    fn expect(self, message: &str) -> T
    where
        E: Debug,
    {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{message}: {error:?}"),
        }
    }

    fn unwrap_or(self, default: T) -> T {
        if let Ok(value) = self { value } else { default }
    }

    fn unwrap_or_else<F: FnOnce(E) -> T>(self, function: F) -> T {
        self.map_or_else(function, |value| value)
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        self.ok().unwrap_or_default()
    }

    fn is_ok_and(self, test: impl FnOnce(T) -> bool) -> bool {
        self.ok().is_some_and(test)
    }

    fn is_err_and(self, test: impl FnOnce(E) -> bool) -> bool {
        self.err().is_some_and(test)
    }

    fn as_ref(&self) -> Result<&T, &E> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error),
        }
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, function: F) -> U {
        self.ok().map_or(default, function)
    }

    fn map_or_else<U, D: FnOnce(E) -> U, F: FnOnce(T) -> U>(self, default: D, function: F) -> U {
        match self {
            Ok(value) => function(value),
            Err(error) => default(error),
        }
    }

    fn or_else<G, F: FnOnce(E) -> Result<T, G>>(self, function: F) -> Result<T, G> {
        self.map_or_else(function, Ok)
    }

    fn map<U, F: FnOnce(T) -> U>(self, function: F) -> Result<U, E> {
        Ok(function(self?))
    }

    fn map_err<G, F: FnOnce(E) -> G>(self, function: F) -> Result<T, G> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(function(error)),
        }
    }

    fn and_then<U, F: FnOnce(T) -> Result<U, E>>(self, function: F) -> Result<U, E> {
        function(self?)
    }
}

#[device(extend = BoolTwins)]
impl bool {
    fn then_some<T>(self, value: T) -> Option<T> {
        if self { Some(value) } else { None }
    }

    fn then<T, F: FnOnce() -> T>(self, function: F) -> Option<T> {
        if self { Some(function()) } else { None }
    }
}
