//! What device code can call.
//!
//! A function here is either written in the kernel language, or has an `#[intrinsic(..)]` that gives
//! its lowering while its body says what it does on the host. The methods of `std`'s types exist on
//! the host already, so they get only twins.

pub(crate) mod ascii;
pub mod atomic;
pub mod block;
pub(crate) mod comparison;
pub(crate) mod complex;
mod composite;
pub(crate) mod conversion;
mod geometry;
pub mod grid;
pub(crate) mod iterator;
pub(crate) mod iterator_types;
pub(crate) mod operators;
pub(crate) mod option;
pub(crate) mod pointer;
pub(crate) mod slice;
pub(crate) mod slice_order;
pub(crate) mod slice_parts;
#[doc(hidden)]
pub mod standard;
pub mod tensor;
pub mod thread;
pub(crate) mod vector;
pub(crate) mod view;
pub mod warp;
mod wrappers;

use warpline_ir::Op;

use crate::lower::{Lowered, Lowering, Value};
use crate::ty::Ty;

/// The host's body of a function that means nothing outside a kernel.
#[track_caller]
fn only_in_kernel(name: &str) -> ! {
    panic!("`{name}` works only in a kernel, and this call is on the host")
}

/// The lowering of a function that is one instruction, on the parts of its arguments.
pub(crate) fn instruction(
    lowering: &mut Lowering,
    op: Op,
    arguments: &[Value],
    result: &Ty,
) -> Lowered<Value> {
    let arguments: Vec<_> = arguments.iter().flat_map(|argument| argument.parts.iter().copied()).collect();
    let types: Vec<_> = result.parts().into_iter().map(|(_, ty)| ty).collect();
    Ok(Value { ty: result.clone(), parts: lowering.builder.emit(op, &arguments, &types) })
}

/// The lowering of a function that only changes the type of its argument.
pub(crate) fn reinterpret(_: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let parts = arguments.iter().flat_map(|argument| argument.parts.iter().copied());
    Ok(Value { ty: result.clone(), parts: parts.take(result.part_count()).collect() })
}

/// The same value, which rustc takes for another type. A twin can so return an iterator of ours where
/// `std` has one of its own.
#[crate::device]
#[allow(dead_code)]
#[opaque]
#[intrinsic(|_, arguments, _| Ok(arguments[0].clone()))]
fn disguise<A, B>(_: A) -> B {
    only_in_kernel("disguise")
}
