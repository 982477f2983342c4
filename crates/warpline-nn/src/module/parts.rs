//! The standard types as fields of a module, and collections of modules as modules.

use std::marker::PhantomData;

use warpline_array::Array;
use warpline_lang::{Element, Float, bf16, f16};

use super::visitor::{Part, Role, Visitor};
use super::{Cast, Module};

macro_rules! plain {
    ($($ty:ty)*) => {$(
        impl Part for $ty {
            fn __visit(&self, _: &mut Visitor<'_, '_>) -> Self {
                self.clone()
            }
        }

        impl<U: Float> Cast<U> for $ty {
            type Output = Self;

            fn __cast(&self) -> Self {
                self.clone()
            }
        }
    )*};
}
plain!(() bool char u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64 String &'static str);

impl<T> Part for PhantomData<T> {
    fn __visit(&self, _: &mut Visitor<'_, '_>) -> Self {
        Self
    }
}

impl<T: Float, U: Float> Cast<U> for PhantomData<T> {
    type Output = PhantomData<U>;

    fn __cast(&self) -> PhantomData<U> {
        PhantomData
    }
}

impl<T: Element> Part for Array<T> {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        visitor.array(self, Role::Constant, None).0
    }
}

macro_rules! arrays {
    ($($($from:ty)* => $to:ty,)*) => {$($(
        impl<U: Float> Cast<U> for Array<$from> {
            type Output = Array<$to>;

            fn __cast(&self) -> Self::Output {
                self.cast()
            }
        }
    )*)*};
}
arrays! {
    f16 bf16 f32 f64 => U,
    bool => bool, u8 => u8, u16 => u16, u32 => u32, u64 => u64, usize => usize,
    i8 => i8, i16 => i16, i32 => i32, i64 => i64, isize => isize,
}

impl<P: Part> Part for Option<P> {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        visitor.length(self.iter().len());
        self.as_ref().map(|part| part.__visit(visitor))
    }
}

impl<P: Cast<U>, U: Float> Cast<U> for Option<P> {
    type Output = Option<P::Output>;

    fn __cast(&self) -> Self::Output {
        self.as_ref().map(P::__cast)
    }
}

impl<P: Part> Part for Box<P> {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        Self::new(P::__visit(self, visitor))
    }
}

impl<P: Cast<U>, U: Float> Cast<U> for Box<P> {
    type Output = Box<P::Output>;

    fn __cast(&self) -> Self::Output {
        Box::new(P::__cast(self))
    }
}

impl<P: Part> Part for Vec<P> {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        visitor.length(self.len());
        self.iter().enumerate().map(|(index, part)| visitor.member(index, part)).collect()
    }
}

impl<P: Cast<U>, U: Float> Cast<U> for Vec<P> {
    type Output = Vec<P::Output>;

    fn __cast(&self) -> Self::Output {
        self.iter().map(P::__cast).collect()
    }
}

impl<P: Part, const N: usize> Part for [P; N] {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        std::array::from_fn(|index| visitor.member(index, &self[index]))
    }
}

impl<P: Cast<U>, U: Float, const N: usize> Cast<U> for [P; N] {
    type Output = [P::Output; N];

    fn __cast(&self) -> Self::Output {
        self.each_ref().map(P::__cast)
    }
}

impl<M: Module> Module for Option<M> {}
impl<M: Module> Module for Vec<M> {}
impl<M: Module, const N: usize> Module for [M; N] {}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Part, $($rest: Part),*> Part for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
                let (($first, $($rest),*), mut indices) = (self, 0..);
                let mut next = || indices.next().expect("it has no end");
                (visitor.member(next(), $first), $(visitor.member(next(), $rest)),*)
            }
        }

        impl<Z: Float, $first: Cast<Z>, $($rest: Cast<Z>),*> Cast<Z> for ($first, $($rest),*) {
            type Output = ($first::Output, $($rest::Output),*);

            #[allow(non_snake_case)]
            fn __cast(&self) -> Self::Output {
                let ($first, $($rest),*) = self;
                ($first.__cast(), $($rest.__cast()),*)
            }
        }

        impl<$first: Module, $($rest: Module),*> Module for ($first, $($rest),*) {}

        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
