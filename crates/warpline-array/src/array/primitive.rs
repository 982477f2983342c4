//! The graph's operations with their element types, for the other modules to build on.

use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::Buffer;
use warpline_runtime::{Device, Error, Result};

use super::Array;
use super::elementwise::expect_one_device;
use super::shape::expect_shape;
use crate::extension::lazy;
use crate::graph::{Edge, ElementType, Operation};
use crate::layout::{Layout, Shape};
use crate::schedule::{Form, Handle, Input, Scheduler};

#[track_caller]
fn derive(
    name: &'static str,
    element: ElementType,
    shape: &[usize],
    operation: Operation,
    first: &Handle,
    others: &[&Handle],
) -> Handle {
    let mut inputs = vec![Input::Borrowed(first)];
    for &other in others {
        expect_one_device(name, first.device(), other.device());
        inputs.push(Input::Borrowed(other));
    }
    first.scheduler().record(name, element, expect_shape(shape), operation, &mut inputs)
}

impl<T: Element> Array<T> {
    /// The result of an operation on this array and some others. An empty name is left out of explanations.
    #[track_caller]
    pub(super) fn derive<U: Element>(
        &self,
        name: &'static str,
        shape: &[usize],
        operation: Operation,
        others: &[&Handle],
    ) -> Array<U> {
        if let Err(error) = self.check_type() {
            return self.failed(shape, error);
        }
        Array::new(derive(name, ElementType::of::<U>(), shape, operation, &self.handle, others))
    }

    /// An array on the same device that has this error in place of a value.
    pub(crate) fn failed<U: Element>(&self, shape: &[usize], error: Error) -> Array<U> {
        let form =
            Form { scheduler: self.handle.scheduler(), element: ElementType::of::<U>(), shape: shape.into() };
        Array::new(form.failed(&error, vec![self.handle.origin()]))
    }

    /// The layout of the array's own positions.
    pub(crate) fn layout(&self) -> Layout {
        Layout::contiguous(self.shape())
    }

    /// The elements at a layout's positions, which must be within the array.
    #[track_caller]
    pub(crate) fn view(&self, name: &'static str, layout: Layout) -> Self {
        let layout = Arc::new(layout);
        self.derive(name, &layout.shape, Operation::View(Arc::clone(&layout)), &[])
    }

    /// `len` indices of an axis, from `start` on. They must exist.
    #[track_caller]
    pub(crate) fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        self.view("slice", self.layout().narrowed(axis, start, len, 1))
    }

    /// `len` indices of an axis that is not empty, from `start` on, wherever they are.
    #[track_caller]
    pub(super) fn extended(
        &self,
        name: &'static str,
        axis: usize,
        start: isize,
        len: usize,
        edge: Edge,
    ) -> Self {
        let mut shape = self.shape().to_vec();
        assert!(
            std::mem::replace(&mut shape[axis], len) > 0,
            "`{name}` cannot extend the empty axis {axis} of the shape {:?}",
            self.shape()
        );
        self.derive(name, &shape, Operation::Extend { axis, start, edge }, &[])
    }

    /// An array that takes memory when it is evaluated, and leaves that as it was.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    #[track_caller]
    pub(crate) unsafe fn unwritten(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        Self::new(Scheduler::of(device).record(
            "",
            ElementType::of::<T>(),
            expect_shape(shape.as_ref()),
            Operation::Unwritten,
            &mut [],
        ))
    }

    /// What `compute` makes of this array once its value is needed, unless that is empty. `compute` gets the
    /// array in contiguous memory, and must give one of this shape.
    #[track_caller]
    pub(crate) fn deferred<U: Element>(
        &self,
        name: &'static str,
        shape: &[usize],
        compute: impl Fn(Self) -> Result<Array<U>> + Send + Sync + 'static,
    ) -> Array<U> {
        lazy(name, shape, &[self], move |inputs| compute(inputs.array(0)))
    }

    /// [`deferred`](Self::deferred) for a function of two arrays.
    #[track_caller]
    pub(crate) fn deferred_with<S: Element, U: Element>(
        &self,
        name: &'static str,
        other: &Array<S>,
        shape: &[usize],
        compute: impl Fn(Self, Array<S>) -> Result<Array<U>> + Send + Sync + 'static,
    ) -> Array<U> {
        lazy(name, shape, &[self, other], move |inputs| compute(inputs.array(0), inputs.array(1)))
    }

    /// Memory that holds the elements in row-major order from its start, and that nothing else has.
    pub(crate) fn into_buffer(self) -> Result<Arc<Buffer>> {
        match self.handle.claim()?.filter(|stored| stored.offset() == 0) {
            Some(stored) => Ok(stored.buffer),
            None => Ok(self.copy().handle.stored()?.buffer),
        }
    }
}

impl Array<usize> {
    /// Each element's row-major position.
    #[track_caller]
    pub(crate) fn positions(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        let shape: Shape = expect_shape(shape.as_ref());
        Self::new(Scheduler::of(device).record(
            "",
            ElementType::of::<usize>(),
            shape,
            Operation::Position,
            &mut [],
        ))
    }

    /// The indices along one axis of a shape, with length 1 on the others.
    pub(crate) fn indices(shape: &[usize], axis: usize, device: &Device) -> Self {
        Self::positions(
            (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect::<Vec<_>>(),
            device,
        )
    }
}
