//! The values that a function can be differentiated by, or can give: arrays, and collections of them.

use warpline_lang::Element;

use crate::Array;
use crate::schedule::Handle;

/// An array, or a tuple, array, `Vec` or `Option` of such values. A derivative has the same structure and shapes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not made of arrays",
    note = "use an `Array`, or a tuple, array, `Vec` or `Option` of arrays; `clone` costs nothing"
)]
pub trait Arrays: Sized {
    /// The same structure, with what `replace` gives for each array in turn.
    #[doc(hidden)]
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self;
}

/// Gives an array of the same element type for each.
#[doc(hidden)]
pub struct Replace<'a>(&'a mut dyn FnMut(&Handle) -> Handle);

pub(super) fn handles(arrays: &impl Arrays) -> Vec<Handle> {
    let mut handles = Vec::new();
    arrays.__rebuild(&mut Replace(&mut |handle| {
        handles.push(handle.clone());
        handle.clone()
    }));
    handles
}

/// A structure like this one, of these arrays.
pub(super) fn rebuilt<A: Arrays>(model: &A, handles: Vec<Handle>) -> A {
    let mut handles = handles.into_iter();
    model.__rebuild(&mut Replace(&mut |_| handles.next().expect("there is one for each array")))
}

/// A structure like this one that keeps no memory.
pub(super) fn hollow<A: Arrays>(model: &A) -> A {
    model.__rebuild(&mut Replace(&mut |handle| handle.form().zeros()))
}

impl<T: Element> Arrays for Array<T> {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        Self::new(replace.0(self.handle()))
    }
}

impl<A: Arrays> Arrays for Vec<A> {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        self.iter().map(|member| member.__rebuild(replace)).collect()
    }
}

impl<A: Arrays, const N: usize> Arrays for [A; N] {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        self.each_ref().map(|member| member.__rebuild(replace))
    }
}

impl<A: Arrays> Arrays for Option<A> {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        self.as_ref().map(|member| member.__rebuild(replace))
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Arrays, $($rest: Arrays),*> Arrays for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
                let ($first, $($rest),*) = self;
                ($first.__rebuild(replace), $($rest.__rebuild(replace)),*)
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H);
