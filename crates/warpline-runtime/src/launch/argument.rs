//! A kernel's arguments, and turning each into the compiler's description and the launch's words.

use std::sync::Arc;

use smallvec::SmallVec;
use warpline_lang::data::{Data, Element, Encoder};
use warpline_lang::program::{self, MAX_LEN, TypeHandle};

use super::{Closure, DeviceFn, Input, Origin, Output, Region, Sink, Source};
use crate::memory::Buffer;
use crate::{Device, Result};

/// One argument of a kernel, without its type.
pub struct Argument<'a>(Kind<'a>);

enum Kind<'a> {
    Value(TypeHandle, SmallVec<[u64; 4]>),
    Constant(TypeHandle, SmallVec<[u64; 4]>),
    Source(Form, &'a dyn Source),
    Sink(Form, &'a mut dyn Sink),
    Function(Closure),
}

/// How a kernel sees an array.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub element: TypeHandle,
    /// `None` for a slice.
    pub rank: Option<usize>,
}

/// The words and buffers of a launch, as they are gathered.
#[derive(Debug, Default)]
pub struct Bindings {
    /// The kernel's parameters so far.
    pub words: SmallVec<[u64; 16]>,
    /// The buffers that it reads.
    pub reads: SmallVec<[Arc<Buffer>; 4]>,
    /// The buffers that it writes. These must all be here before any source is bound.
    pub writes: SmallVec<[Arc<Buffer>; 2]>,
}

impl Bindings {
    fn region(&mut self, form: Form, region: &Region, read_only: bool) -> program::Input {
        self.words.push(region.buffer.address() + region.offset as u64);
        let Form { element, rank: Some(rank) } = form else {
            self.words.push(len(&region.shape));
            return program::Input::Slice { element: form.element, read_only };
        };
        self.words.extend(region.shape.iter().map(|&len| len as u64));
        self.words.extend(region.strides.iter().map(|&stride| stride as i64 as u64));
        program::Input::View { element, rank, read_only, unit_stride: region.strides.last() == Some(&1) }
    }

    pub(super) fn source(&mut self, form: Form, source: &dyn Source) -> Result<program::Input> {
        let mut region = source.read(form.rank.is_none())?;
        // No sink can move away from another library's memory, so the source does.
        if region.buffer.is_foreign() && self.writes.iter().any(|written| written.overlaps(&region.buffer)) {
            region = source.read_copy()?;
        }
        let read_only = !self.writes.iter().any(|written| Arc::ptr_eq(written, &region.buffer));
        let input = self.region(form, &region, read_only);
        self.reads.push(region.buffer);
        Ok(input)
    }
}

fn len(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |len: u64, &axis| len.saturating_mul(axis as u64))
}

impl Form {
    fn of<T: Element>(rank: Option<usize>) -> Self {
        Self { element: TypeHandle::of::<T>(), rank }
    }
}

#[allow(missing_docs)]
impl<'a> Argument<'a> {
    #[inline]
    pub fn value<T: Data>(value: T) -> Self {
        Self(Kind::Value(TypeHandle::of::<T>(), Encoder::words_of(&value)))
    }

    pub fn constant<T: Data>(value: T) -> Self {
        Self(Kind::Constant(TypeHandle::of::<T>(), Encoder::words_of(&value)))
    }

    #[inline]
    pub fn slice<T: Element>(array: impl Input<'a, T>) -> Self {
        Self(Kind::Source(Form::of::<T>(None), array.into_source()))
    }

    #[inline]
    pub fn slice_mut<T: Element>(array: impl Output<'a, T>) -> Self {
        Self(Kind::Sink(Form::of::<T>(None), array.into_sink()))
    }

    pub fn view<T: Element, const N: usize>(array: impl Input<'a, T>) -> Self {
        Self(Kind::Source(Form::of::<T>(Some(N)), array.into_source()))
    }

    pub fn view_mut<T: Element, const N: usize>(array: impl Output<'a, T>) -> Self {
        Self(Kind::Sink(Form::of::<T>(Some(N)), array.into_sink()))
    }

    pub fn function<A, R>(function: DeviceFn<A, R>) -> Self {
        Self(Kind::Function(function.into_closure()))
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = &Device> {
        let (own, closure) = match &self.0 {
            Kind::Source(_, source) => (Some(source.device()), None),
            Kind::Sink(_, sink) => (Some(sink.device()), None),
            Kind::Function(closure) => (None, Some(closure)),
            Kind::Value(..) | Kind::Constant(..) => (None, None),
        };
        own.into_iter().chain(closure.into_iter().flat_map(Closure::arrays).map(|array| array.device()))
    }

    /// Adds those of its arrays that a derivative goes through.
    #[inline]
    pub(super) fn gather_origins(&self, origins: &mut Vec<Origin>) {
        match &self.0 {
            Kind::Source(_, source) => origins.extend(source.origin()),
            Kind::Sink(_, sink) => origins.extend(sink.origin()),
            Kind::Function(closure) => origins.extend(closure.arrays().filter_map(|array| array.origin())),
            Kind::Value(..) | Kind::Constant(..) => {}
        }
    }

    /// See [`Sink::follow`].
    pub(super) fn follow(&mut self, kernel: &str, origins: &[Origin]) {
        if let Kind::Sink(_, sink) = &mut self.0 {
            sink.follow(kernel, origins);
        }
    }

    /// What is wrong with the array's shape, if anything.
    pub(super) fn shape_fault(&self, name: &str) -> Option<String> {
        let (form, shape) = match &self.0 {
            Kind::Source(form, source) => (form, source.shape()),
            Kind::Sink(form, sink) => (form, sink.shape()),
            _ => return None,
        };
        let longest =
            if form.rank.is_some() { shape.iter().max().map_or(0, |&axis| axis as u64) } else { len(shape) };
        match form.rank {
            Some(rank) if rank != shape.len() => {
                Some(format!("`{name}` is a view of rank {rank}, but its array has the shape {shape:?}"))
            }
            _ if longest > MAX_LEN => {
                Some(format!("`{name}` has the shape {shape:?}, and no length may be over {MAX_LEN}"))
            }
            _ => None,
        }
    }

    pub(super) fn open_for_writing(&mut self) -> Result<Option<Region>> {
        let Kind::Sink(form, sink) = &mut self.0 else { return Ok(None) };
        sink.write(form.rank.is_none()).map(Some)
    }

    /// Appends its words. `written` gives what [`open_for_writing`](Self::open_for_writing) did, in order.
    pub(super) fn bind(
        &self,
        written: &mut std::slice::Iter<'_, Region>,
        bindings: &mut Bindings,
    ) -> Result<program::Input> {
        match &self.0 {
            Kind::Value(ty, words) => {
                bindings.words.extend_from_slice(words);
                Ok(program::Input::Value(*ty))
            }
            Kind::Constant(ty, words) => Ok(program::Input::Constant(*ty, words.clone())),
            Kind::Source(form, source) => bindings.source(*form, *source),
            Kind::Sink(form, _) => {
                Ok(bindings.region(*form, written.next().expect("each sink was opened"), false))
            }
            Kind::Function(closure) => closure.bind(bindings),
        }
    }
}
