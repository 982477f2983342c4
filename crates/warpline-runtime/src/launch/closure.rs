//! `device_fn!` closures: a device function, and the values that travel with it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;
use warpline_lang::__private::{Callee, Definition, Types};
use warpline_lang::data::{Data, DeviceType, Element, Encoder};
use warpline_lang::program::{self, TypeHandle};

use super::argument::Form;
use super::{Bindings, Source};
use crate::Result;

/// A closure that runs on a device, from `device_fn!`. It takes the tuple `A` and returns `R`.
///
/// It holds a copy of each value that it captured, and shares each array. Those are passed at launch,
/// so other values do not compile it again.
pub struct DeviceFn<A, R> {
    closure: Closure,
    signature: PhantomData<fn(A) -> R>,
}

/// A [`DeviceFn`] without its types.
#[derive(Clone)]
pub struct Closure {
    callee: Callee,
    captures: Vec<Held>,
}

#[derive(Clone)]
enum Held {
    Value(TypeHandle, SmallVec<[u64; 4]>),
    Array(TypeHandle, Arc<dyn Source>),
}

impl<A: DeviceType, R: DeviceType> DeviceFn<A, R> {
    /// `_host` is the closure as written, which is there for rustc to check.
    #[doc(hidden)]
    pub fn new<C: Captures, F>(values: C, _host: fn(C::OnDevice, A) -> R, twin: F) -> Self
    where
        F: Fn(Types<C::OnDevice, A, R>) -> Definition,
    {
        let mut closure = Closure { callee: Types::callee(twin), captures: Vec::new() };
        values.move_into(&mut closure);
        Self { closure, signature: PhantomData }
    }
}

impl<A, R> DeviceFn<A, R> {
    #[doc(hidden)]
    pub fn into_closure(self) -> Closure {
        self.closure
    }
}

impl<A, R> Clone for DeviceFn<A, R> {
    fn clone(&self) -> Self {
        Self { closure: self.closure.clone(), signature: PhantomData }
    }
}

impl<A, R> fmt::Debug for DeviceFn<A, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("DeviceFn").field(&self.closure).finish()
    }
}

impl Closure {
    /// Its body, which also decides the types of its captures.
    pub fn callee(&self) -> Callee {
        self.callee
    }

    /// The arrays that it captured.
    pub fn arrays(&self) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.captures.iter().filter_map(|held| match held {
            Held::Array(_, array) => Some(array),
            Held::Value(..) => None,
        })
    }

    /// What [`bind`](Self::bind) gives if the launch writes none of those arrays. It evaluates nothing.
    pub fn input(&self) -> program::Input {
        let input = |held: &Held| match *held {
            Held::Value(ty, _) => program::Input::Value(ty),
            Held::Array(element, _) => program::Input::Slice { element, read_only: true },
        };
        program::Input::Function(self.callee, self.captures.iter().map(input).collect())
    }

    /// How many words [`bind`](Self::bind) appends.
    pub fn word_count(&self) -> usize {
        self.captures.iter().map(|held| if let Held::Value(_, words) = held { words.len() } else { 2 }).sum()
    }

    /// Evaluates its arrays, appends its words and buffers, and describes it for the compiler.
    pub fn bind(&self, bindings: &mut Bindings) -> Result<program::Input> {
        let inputs = self.captures.iter().map(|held| match held {
            Held::Value(ty, words) => {
                bindings.words.extend_from_slice(words);
                Ok(program::Input::Value(*ty))
            }
            Held::Array(element, array) => bindings.source(Form { element: *element, rank: None }, &**array),
        });
        Ok(program::Input::Function(self.callee, inputs.collect::<Result<_>>()?))
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} captures", self.captures.len())
    }
}

/// What a `device_fn!` can capture.
#[diagnostic::on_unimplemented(
    message = "a `device_fn!` cannot capture `{Self}`",
    note = "it can capture numbers, arrays on the device, and types with `#[derive(DeviceType)]`"
)]
pub trait Capture {
    /// The type that the closure's body sees.
    type OnDevice;

    /// What travels to the device.
    fn __capture_for_device(&self) -> Captured<Self::OnDevice>;
}

impl<T: Data> Capture for T {
    type OnDevice = T;

    fn __capture_for_device(&self) -> Captured<T> {
        Captured(Held::Value(TypeHandle::of::<T>(), Encoder::words_of(self)), PhantomData)
    }
}

/// A captured value that the device sees as a `T`.
pub struct Captured<T>(Held, PhantomData<fn() -> T>);

impl<T: Element> Captured<&'static [T]> {
    /// An array whose elements are `T`s, which the device sees in row-major order.
    pub fn array(array: Arc<dyn Source>) -> Self {
        Self(Held::Array(TypeHandle::of::<T>(), array), PhantomData)
    }
}

/// All that a closure captured, as nested pairs.
pub trait Captures {
    /// The same pairs, as the closure's body sees them.
    type OnDevice;

    /// Appends the values, in order.
    fn move_into(self, closure: &mut Closure);
}

impl Captures for () {
    type OnDevice = ();

    fn move_into(self, _: &mut Closure) {}
}

impl<T, Rest: Captures> Captures for (Captured<T>, Rest) {
    type OnDevice = (T, Rest::OnDevice);

    fn move_into(self, closure: &mut Closure) {
        closure.captures.push(self.0.0);
        self.1.move_into(closure);
    }
}
