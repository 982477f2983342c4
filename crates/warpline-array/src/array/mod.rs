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
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use elementwise::Operand;
use warpline_lang::Element;
use warpline_runtime::{Code, Device, Result};

use crate::graph::{ElementType, Node, Operation, State};
use crate::layout::Shape;
use crate::schedule;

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
    node: Arc<Node>,
    element: PhantomData<T>,
}

impl<T> Array<T> {
    fn from_node(node: Arc<Node>) -> Self {
        node.handles.fetch_add(1, Ordering::Relaxed);
        Self { node, element: PhantomData }
    }

    /// The device that the array is on.
    pub fn device(&self) -> &Device {
        &self.node.device
    }
}

impl<T: Element> Array<T> {
    fn pending(device: &Device, shape: Shape, operation: Operation) -> Self {
        operation.inputs().for_each(schedule::bound_depth);
        Self::from_node(Node::new(device, ElementType::of::<T>(), shape, State::Pending(operation)))
    }

    /// Starts computing the array and keeps the result, without waiting for it. Returns a clone.
    ///
    /// # Errors
    ///
    /// If a kernel cannot be compiled or started, or memory runs out. On the CPU, also if it panics.
    pub fn eval(&self) -> Result<Self> {
        schedule::evaluate(&self.node)?;
        Ok(self.clone())
    }

    /// An array with the same elements that will have contiguous memory of its own.
    ///
    /// [`clone`](Clone::clone) is enough to keep a value, and costs nothing.
    #[must_use]
    pub fn copy(&self) -> Self {
        Self::from_node(schedule::copy(&self.node))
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
        warpline_runtime::backend::reflect(schedule::programs(&self.node)?)
    }
}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        Self::from_node(Arc::clone(&self.node))
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        self.node.handles.fetch_sub(1, Ordering::Release);
    }
}

/// Shows the type, the shape and the device, and never computes or downloads anything.
impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}> of shape {:?} on {}", std::any::type_name::<T>(), self.shape(), self.device())
    }
}
