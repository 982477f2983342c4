//! Lazy operations with several results.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use warpline_lang::Element;
use warpline_runtime::Result;
use warpline_runtime::backend::Buffer;

use super::lazy::{AnyArray, Inputs, record};
use crate::Array;
use crate::graph::{ElementType, Intake};
use crate::schedule::{Handle, Origin};

/// Where a result waits for its node.
struct Slot {
    bytes: usize,
    buffer: Mutex<Option<Arc<Buffer>>>,
}

/// An operation that is being declared: first each [`output`](Self::output), in the order of their numbers.
///
/// It runs once, when any of them is needed, and can leave out those that have been dropped.
pub struct Several {
    name: &'static str,
    /// A node that stands for the work, and has nothing in its memory.
    work: Array<u8>,
    slots: Arc<Mutex<Vec<Weak<Slot>>>>,
    origins: Vec<Option<Origin>>,
}

/// Takes the results of a [`Several`].
pub struct Outputs(Vec<Option<Arc<Slot>>>);

impl Outputs {
    /// Whether anything can still read this one. One with no elements never is wanted.
    pub fn is_wanted(&self, number: usize) -> bool {
        self.0[number].as_ref().is_some_and(|slot| slot.bytes > 0)
    }

    /// Gives a result, of the size that was declared. If it is not wanted, it is not evaluated.
    pub fn set<T: Element>(&self, number: usize, result: Array<T>) -> Result<()> {
        let Some(slot) = self.0[number].as_ref().filter(|_| self.is_wanted(number)) else { return Ok(()) };
        assert_eq!(
            result.len() * size_of::<T>(),
            slot.bytes,
            "result {number} has another size than was declared"
        );
        let buffer = result.into_buffer()?;
        *slot.buffer.lock().unwrap_or_else(PoisonError::into_inner) = Some(buffer);
        Ok(())
    }
}

impl Several {
    /// `compute` must set each output that is wanted. It gets the inputs in contiguous memory, unless `takes_strides`.
    #[track_caller]
    pub fn new(
        name: &'static str,
        inputs: &[&dyn AnyArray],
        takes_strides: bool,
        compute: impl Fn(&Inputs<'_>, &Outputs) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let slots = Arc::<Mutex<Vec<Weak<Slot>>>>::default();
        let declared = Arc::clone(&slots);
        let compute = move |inputs: &Inputs<'_>| {
            let slots =
                declared.lock().unwrap_or_else(PoisonError::into_inner).iter().map(Weak::upgrade).collect();
            compute(inputs, &Outputs(slots))?;
            // SAFETY: nothing reads it.
            unsafe { Buffer::uninitialized(inputs.device(), 1) }
        };
        let intake = if takes_strides { Intake::Strided } else { Intake::Contiguous };
        let work = Array::new(record(name, ElementType::of::<u8>(), &[], inputs, intake, Box::new(compute)));
        Self { name, work, slots, origins: inputs.iter().map(|input| input.untyped().0.origin()).collect() }
    }

    /// The next result. It has no derivative until it is given a rule.
    #[track_caller]
    pub fn output<T: Element>(&self, shape: impl AsRef<[usize]>) -> Array<T> {
        Array::new(self.declare(ElementType::of::<T>(), shape.as_ref()))
    }

    #[track_caller]
    fn declare(&self, element: ElementType, shape: &[usize]) -> Handle {
        let bytes = shape.iter().fold(element.size, |bytes, &len| bytes.saturating_mul(len));
        let slot = Arc::new(Slot { bytes, buffer: Mutex::new(None) });
        self.slots.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&slot));
        let take = move |_: &Inputs<'_>| {
            Ok(slot.buffer.lock().unwrap_or_else(PoisonError::into_inner).take().expect("it has been set"))
        };
        let mut output = record(self.name, element, shape, &[&self.work], Intake::Results, Box::new(take));
        output.overwrite(self.name, self.origins.clone());
        output
    }
}
