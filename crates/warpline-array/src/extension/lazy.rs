//! Operations that run code of their own once their value is needed.

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;
use warpline_lang::Element;
use warpline_runtime::backend::Buffer;
use warpline_runtime::{Device, Result};

use super::Memory;
use crate::array::{Array, expect_one_device, expect_shape};
use crate::graph::{ElementType, Intake, Operation, RoutineInput, Stored};
use crate::layout::Shape;
use crate::products::without_tf32;
use crate::schedule::{Handle, Input, Scheduler};

/// An array of any element type.
pub trait AnyArray {
    #[doc(hidden)]
    fn untyped(&self) -> Untyped<'_>;
}

pub struct Untyped<'a>(pub(super) &'a Handle, ElementType);

impl<T: Element> AnyArray for Array<T> {
    fn untyped(&self) -> Untyped<'_> {
        Untyped(self.handle(), ElementType::of::<T>())
    }
}

/// A lazy operation's inputs, which have been computed.
pub struct Inputs<'a> {
    scheduler: &'static Scheduler,
    forms: &'a [(ElementType, Shape)],
    nodes: RefCell<Vec<RoutineInput>>,
}

impl Inputs<'_> {
    /// One of them, which must be of this type.
    pub fn array<T: Element>(&self, position: usize) -> Array<T> {
        Array::new(self.handle(position, ElementType::of::<T>()))
    }

    fn handle(&self, position: usize, wanted: ElementType) -> Handle {
        let (element, shape) = &self.forms[position];
        assert!(element.is_like(wanted), "input {position} has another element type");
        self.scheduler.adopt_stored(wanted, shape, self.stored(position))
    }

    fn stored(&self, position: usize) -> Stored {
        self.nodes.borrow()[position].1.clone().expect("the input has not been taken")
    }

    /// One of them as the sole owner of its memory, if nothing else will read that, so that it can be written in place.
    ///
    /// The operation cannot be tried again afterwards, so it should first get all that may be lacking.
    pub fn take<T: Element>(&self, position: usize) -> Option<Array<T>> {
        self.take_handle(position, ElementType::of::<T>()).map(Array::new)
    }

    fn take_handle(&self, position: usize, wanted: ElementType) -> Option<Handle> {
        let id = self.nodes.borrow()[position].0;
        self.scheduler.give_up(id).then(|| {
            let handle = self.handle(position, wanted);
            self.nodes.borrow_mut()[position].1 = None;
            handle
        })
    }

    /// The memory of one of them.
    pub fn memory(&self, position: usize) -> Memory {
        let (element, shape) = &self.forms[position];
        Memory::of_stored(self.stored(position), shape, element.size)
    }

    /// The device that they are on.
    pub fn device(&self) -> &Device {
        &self.scheduler.device
    }
}

/// What `compute` makes of some arrays once its value is needed, unless that is empty.
///
/// `compute` gets them in contiguous memory, and must give an array with as many elements as `shape` has.
#[track_caller]
pub fn lazy<U: Element>(
    name: &'static str,
    shape: impl AsRef<[usize]>,
    inputs: &[&dyn AnyArray],
    compute: impl Fn(&Inputs<'_>) -> Result<Array<U>> + Send + Sync + 'static,
) -> Array<U> {
    typed(name, shape.as_ref(), inputs, Intake::Contiguous, compute)
}

/// Like [`lazy`], but a view of stored elements arrives as it is, with any strides.
#[track_caller]
pub fn lazy_strided<U: Element>(
    name: &'static str,
    shape: impl AsRef<[usize]>,
    inputs: &[&dyn AnyArray],
    compute: impl Fn(&Inputs<'_>) -> Result<Array<U>> + Send + Sync + 'static,
) -> Array<U> {
    typed(name, shape.as_ref(), inputs, Intake::Strided, compute)
}

#[track_caller]
fn typed<U: Element>(
    name: &'static str,
    shape: &[usize],
    inputs: &[&dyn AnyArray],
    intake: Intake,
    compute: impl Fn(&Inputs<'_>) -> Result<Array<U>> + Send + Sync + 'static,
) -> Array<U> {
    let len = expect_shape(shape).iter().product::<usize>();
    let compute = move |inputs: &Inputs<'_>| {
        let result = compute(inputs)?;
        assert_eq!(result.len(), len, "`{name}` gave an array of another size than it had declared");
        result.into_buffer()
    };
    Array::new(record(name, ElementType::of::<U>(), shape, inputs, intake, Box::new(compute)))
}

type Compute = Box<dyn Fn(&Inputs<'_>) -> Result<Arc<Buffer>> + Send + Sync>;

/// A node whose elements `compute` puts in row-major order, in memory that nothing else has.
#[track_caller]
pub(crate) fn record(
    name: &'static str,
    element: ElementType,
    shape: &[usize],
    inputs: &[&dyn AnyArray],
    intake: Intake,
    compute: Compute,
) -> Handle {
    let first = inputs[0].untyped().0;
    let (mut handles, mut forms) = (SmallVec::<[_; 3]>::new(), SmallVec::<[_; 3]>::new());
    for input in inputs {
        let Untyped(handle, element) = input.untyped();
        expect_one_device(name, first.device(), handle.device());
        handles.push(Input::Borrowed(handle));
        forms.push((element, handle.shape().clone()));
    }
    let scheduler = first.scheduler();
    // Its precision must not depend on where it happens to be read.
    let routine = move |nodes| {
        without_tf32(|| compute(&Inputs { scheduler, forms: &forms, nodes: RefCell::new(nodes) }))
    };
    let operation = Operation::Routine(Arc::new(routine), intake);
    scheduler.record(name, element, expect_shape(shape), operation, &mut handles)
}
