//! Makes arrays of memory that other code owns.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::{Buffer, error};
use warpline_runtime::{Error, ErrorKind, Result, Stream};

use crate::Array;
use crate::array::{checked_shape, shape_error};
use crate::graph::{ElementType, Stored};
use crate::layout::{Layout, Lengths, Strides};
use crate::schedule::{Handle, Scheduler};

/// Where other code has some elements.
#[derive(Clone, Debug)]
pub(super) struct Elements {
    /// That of the one whose indices are all zero.
    pub address: u64,
    pub shape: Lengths,
    /// `None` is row-major.
    pub strides: Option<Strides>,
    pub is_read_only: bool,
}

impl Elements {
    fn refuse(&self, why: &str, help: &str) -> Error {
        let Self { address, shape, strides, .. } = self;
        let strides = strides.as_ref().map_or(String::new(), |strides| format!(" and strides {strides:?}"));
        let headline = format!("the elements at {address:#x} of shape {shape:?}{strides} cannot be an array");
        error(ErrorKind::InvalidArgument, headline, &[("why", why), ("help", help)])
    }

    /// Their layout, counted from the lowest of them, with that one's address and the bytes from there to their end.
    fn extent(&self, size: usize) -> Option<(Layout, u64, usize)> {
        let mut layout = Layout::contiguous(&self.shape);
        let (mut below, mut above) = (0_usize, 0_usize);
        for (axis, &len) in self.shape.iter().enumerate().filter(|&(_, &len)| len > 1) {
            let stride = self.strides.as_ref().map_or(layout.strides[axis], |strides| strides[axis]);
            let side = if stride < 0 { &mut below } else { &mut above };
            *side = side.checked_add(stride.unsigned_abs().checked_mul(len - 1)?)?;
            layout.strides[axis] = stride;
        }
        let len = below.checked_add(above)?.checked_add(1)?;
        checked_shape(&[len.checked_add(Buffer::FOREIGN_ALIGNMENT as usize)?]).ok()?;
        let bytes = len.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize)?;
        let lowest = self.address.checked_sub((below * size) as u64)?;
        lowest.checked_add(bytes as u64)?;
        Some((Layout { offset: below, ..layout }, lowest, bytes))
    }

    /// An array over them. It takes `owner` only if it succeeds, and the contract is that of [`Foreign::into_array`].
    pub unsafe fn import(
        &self,
        element: ElementType,
        stream: &Stream,
        owner: &mut dyn FnMut() -> Box<dyn Send>,
    ) -> Result<Handle> {
        let (shape, size, scheduler) =
            (checked_shape(&self.shape)?, element.size, Scheduler::of(stream.device()));
        if let Some(strides) = self.strides.as_ref().filter(|strides| strides.len() != shape.len()) {
            let headline = format!("the strides {strides:?} do not go with the shape {:?}", self.shape);
            return Err(shape_error(headline, "give a stride for each axis, in elements"));
        }
        if shape.contains(&0) || size == 0 {
            // SAFETY: it has no bytes.
            return Ok(
                scheduler.adopt(element, &shape, unsafe { Buffer::uninitialized(stream.device(), 0) }?)
            );
        }
        let check = "check the pointer, the shape and the strides, which count elements and not bytes";
        if self.address == 0 {
            return Err(self.refuse("the pointer is null", check));
        }
        let (mut layout, lowest, bytes) =
            self.extent(size).ok_or_else(|| self.refuse("they reach beyond the address space", check))?;
        // Fused kernels choose wide accesses by an element's position in its buffer. So the buffer starts at an aligned
        // address, a whole number of elements earlier, and the array is a view of it.
        let start_at = |lead: usize| lowest.checked_sub((lead * size) as u64);
        let is_aligned = |&lead: &usize| {
            start_at(lead).is_some_and(|start| start.is_multiple_of(Buffer::FOREIGN_ALIGNMENT))
        };
        let lead = (0..Buffer::FOREIGN_ALIGNMENT as usize).find(is_aligned);
        let lead = lead
            .filter(|_| lowest.is_multiple_of(element.handle.ty().layout().align as u64))
            .ok_or_else(|| {
                let why = format!("the pointer is not aligned for elements of {size} bytes");
                self.refuse(&why, "copy them in the library that has them, which aligns the copy")
            })?;
        layout.offset += lead;
        // SAFETY: the contract is the caller's, and the layout has no position in the lead.
        let buffer = unsafe { Buffer::foreign(stream, (lowest, bytes), lead * size, self.is_read_only) }?;
        buffer.keep(owner());
        let layout = (!layout.is_identity()).then(|| Arc::new(layout));
        Ok(scheduler.adopt_bound(element, &shape, Stored { buffer, layout }))
    }
}

/// Elements in memory that other code owns, on their way to being an [`Array`] with no copy.
///
/// Writes to that array go to this memory. Its clones and views are values of their own, which never write there.
#[must_use]
pub struct Foreign<T> {
    elements: Elements,
    owner: Box<dyn Send>,
    element: PhantomData<T>,
}

impl<T: Element> Foreign<T> {
    /// Row-major elements from this address on: a `CUdeviceptr`, or a pointer of the host's.
    pub fn new(pointer: *mut T, shape: impl AsRef<[usize]>) -> Self {
        let address = pointer.expose_provenance() as u64;
        let elements = Elements { address, shape: shape.as_ref().into(), strides: None, is_read_only: false };
        Self { elements, owner: Box::new(()), element: PhantomData }
    }

    /// Sets the step along each axis, in elements. It can be negative or zero. The pointer is then that of the element
    /// whose indices are all zero.
    pub fn strides(mut self, strides: impl AsRef<[isize]>) -> Self {
        self.elements.strides = Some(strides.as_ref().into());
        self
    }

    /// Has the array refuse to be written.
    pub fn read_only(mut self) -> Self {
        self.elements.is_read_only = true;
        self
    }

    /// Adds a value that keeps the memory. It is dropped once no array needs that and the work on it has finished, on
    /// any thread, and under none of Warpline's locks.
    pub fn owner(self, owner: impl Send + 'static) -> Self {
        Self { owner: Box::new((self.owner, owner)), ..self }
    }

    /// Adds a function that is called when an [`owner`](Self::owner) would be dropped.
    pub fn on_release(self, release: impl FnOnce() + Send + 'static) -> Self {
        struct Release<F: FnOnce()>(Option<F>);
        impl<F: FnOnce()> Drop for Release<F> {
            fn drop(&mut self) {
                self.0.take().into_iter().for_each(|release| release());
            }
        }
        self.owner(Release(Some(release)))
    }

    /// The array, on the stream's device. Warpline's work on it comes after all that is on the stream now.
    ///
    /// # Errors
    ///
    /// If the pointer is null or misaligned, the driver knows that the GPU cannot use the elements, or a graph is being
    /// captured. The owner is then dropped.
    ///
    /// # Safety
    ///
    /// The elements, and any gaps between them, must be within one allocation until the owner is dropped, and be writable
    /// unless they are [`read_only`](Self::read_only). On the CPU they must be initialised, with any bytes, and other
    /// code, another device's arrays included, must not write them during Warpline's work on them, nor read them while
    /// that writes. On a GPU, such a race gives unspecified values.
    pub unsafe fn into_array(self, stream: &Stream) -> Result<Array<T>> {
        let mut owner = Some(self.owner);
        let owner = &mut || owner.take().expect("it is taken once");
        // SAFETY: the contract is the caller's.
        unsafe { self.elements.import(ElementType::of::<T>(), stream, owner) }.map(Array::new)
    }
}

impl<T> fmt::Debug for Foreign<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Foreign({:#x}, shape {:?})", self.elements.address, self.elements.shape)
    }
}
