//! What the numerical libraries, here and in Warpline's other crates, build their operations from.
//!
//! An operation checks its shapes and makes a `lazy` node. When that is needed, it takes its inputs'
//! [`Memory`], and hands their [`Place`]s to a library in a [`Call`]. None of this has a stable interface.

mod field;
mod lazy;
mod memory;
mod several;

use std::panic::Location;

pub use warpline_cuda::foreign::Precision;
use warpline_lang::Element;
use warpline_lang::definition::Callee;
pub use warpline_runtime::backend::{Call, error, for_each_index, from_cuda};
use warpline_runtime::{Device, Error};

pub use self::field::{Field, conjugate};
pub use self::lazy::{AnyArray, Inputs, lazy, lazy_strided};
pub use self::memory::{Memory, Place};
pub use self::several::{Outputs, Several, Slot};
use crate::Array;
use crate::array::elementwise::{apply, fallible, input};
pub use crate::array::{expect_one_device, resolve_axes, resolve_axis, shape_error};
use crate::graph::{ElementType, Function};
pub use crate::products::allows_tf32;
pub use crate::record::{Replays, evaluate_all, leading_lens, leading_part, nothing_has_failed, shared};
use crate::schedule::Scheduler;
pub use crate::schedule::as_one_graph;

/// An array that takes memory when it is evaluated, and leaves that as it was.
///
/// # Safety
///
/// Each element must be written before it is read.
#[track_caller]
pub unsafe fn unwritten<T: Element>(shape: impl AsRef<[usize]>, device: &Device) -> Array<T> {
    // SAFETY: the contract is the caller's.
    unsafe { Array::unwritten(shape, device) }
}

/// An array that has an error in place of a value.
pub fn failed<T: Element>(shape: impl AsRef<[usize]>, device: &Device, error: Error) -> Array<T> {
    Array::new(Scheduler::of(device).failed(ElementType::of::<T>(), shape.as_ref(), error))
}

/// Each element's row-major position.
#[track_caller]
pub fn positions(shape: impl AsRef<[usize]>, device: &Device) -> Array<usize> {
    Array::positions(shape, device)
}

/// What a `#[track_caller]` device function makes of each element and a setting. A panic in it names the line to blame.
pub fn map_blaming<T: Element, S: Element, U: Element>(
    callee: Callee,
    values: &Array<T>,
    mut setting: S,
    blame: &'static Location<'static>,
) -> Array<U> {
    let function = Function::Library { callee, is_costly: true, blame: Some(blame) };
    apply("map", function, &mut [input::<T>(&mut { values }), input::<S>(&mut setting)])
}

/// The elements, once a `#[track_caller]` device function has passed each on. A panic in it names the caller's line.
#[track_caller]
pub fn checked<T: Element>(check: Callee, values: &Array<T>) -> Array<T> {
    apply("map", fallible(check), &mut [input::<T>(&mut { values })])
}

/// The axes from the slowest in memory to the fastest, if the array comes element-wise from a view that has permuted them.
pub fn permuted_order<T>(array: &Array<T>) -> Option<Vec<usize>> {
    array.handle().permuted_order()
}

/// The shape that both of these broadcast to, by NumPy's rule.
pub fn broadcast_shapes(left: &[usize], right: &[usize]) -> Option<Vec<usize>> {
    crate::layout::broadcast(left, right).map(|shape| shape.to_vec())
}
