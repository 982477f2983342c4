//! The typed interface to the graph.

mod create;
mod elementwise;
mod kernel;
mod operators;
mod reduce;
mod shape;
mod transfer;

use std::fmt;
use std::marker::PhantomData;

pub use elementwise::Operand;
use warpline_lang::Element;
use warpline_runtime::{Code, Device, Result};

use crate::graph::{ElementType, Operation};
use crate::layout::Shape;
use crate::schedule::Handle;

/// An array of any rank on a [`Device`], with NumPy's semantics: row-major, indexed from zero, and
/// broadcast in element-wise operations.
///
/// An array is a lazy value. Operations only record what to do; reading the result, passing it to a
/// kernel or calling [`eval`](Self::eval) runs them, fused into as few kernels as possible.
///
/// ```
/// use warpline::prelude::*;
///
/// let device = Device::auto()?;
/// let x = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3], &device)?;
/// let row = Array::from_slice(&[1.0, 0.0, -1.0], [3], &device)?;
/// let total = (&x * &row + 0.5).maximum(0.0).sum(); // nothing has run yet
/// assert_eq!(total.item()?, 7.0); // one kernel
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// Clones and reshapes share memory, and still behave as separate values: a kernel that writes an array
/// gets a copy if anything else can see the original. Memory returns to the device's pool when the
/// last array that needs it is dropped. Arrays can be used from any thread, with no manual waiting.
///
/// # Panics
///
/// Operations panic at the caller's line if the shapes do not fit or the arrays are on different
/// devices. Failures of the device, and panics on it, are errors of whatever reads the result.
pub struct Array<T> {
    handle: Handle,
    element: PhantomData<T>,
}

impl<T> Array<T> {
    #[inline]
    fn new(handle: Handle) -> Self {
        Self { handle, element: PhantomData }
    }

    /// The device that the array is on.
    pub fn device(&self) -> &Device {
        self.handle.device()
    }
}

impl<T: Element> Array<T> {
    /// The result of an operation on this array alone.
    fn derive(&self, shape: &[usize], operation: Operation) -> Self {
        Self::new(self.handle.derive(ElementType::of::<T>(), Shape::from(shape), operation))
    }

    /// Starts computing the array and keeps the result, without waiting for it. Returns a clone.
    ///
    /// # Errors
    ///
    /// If a kernel cannot be compiled or started, or memory runs out. On the CPU, also if it panics.
    pub fn eval(&self) -> Result<Self> {
        self.handle.evaluated().map(Self::new)
    }

    /// An array with the same elements that will have contiguous memory of its own.
    ///
    /// [`clone`](Clone::clone) is enough to keep a value, and costs nothing.
    #[must_use]
    pub fn copy(&self) -> Self {
        self.derive(self.shape(), Operation::Copy)
    }

    /// The kernels that a GPU would run to compute the array, none if it has been computed. Nothing
    /// runs, and no GPU is needed.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::<f32>::ones([1000], &Device::cpu()).eval()?;
    /// let ptx = (&x * 2.0 + 1.0).code()?.ptx("sm_90".parse()?)?;
    /// assert!(ptx.contains("ld.global.nc.v4.f32"));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an input has failed, or a kernel cannot be compiled.
    pub fn code(&self) -> Result<Code> {
        warpline_runtime::backend::reflect(self.handle.programs()?)
    }
}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

/// Shows the type, the shape and the device, and never computes or downloads anything.
impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}> of shape {:?} on {}", std::any::type_name::<T>(), self.shape(), self.device())
    }
}
