//! The shape of a launch and a thread's place in it, each as `[z, y, x]`.

use warpline_ir::{Axis, Special};

use crate::device;
use crate::lower::{Lowered, Lowering, Value};
use crate::ty::Ty;

fn axes(lowering: &mut Lowering, special: fn(Axis) -> Special, result: &Ty) -> Lowered<Value> {
    Ok(Value::assemble(
        result.clone(),
        &[Axis::Z, Axis::Y, Axis::X].map(|axis| lowering.special(special(axis))),
    ))
}

macro_rules! specials {
    ($($name:ident = $special:ident;)*) => {$(
        #[device]
        #[intrinsic(|lowering, _, result| axes(lowering, Special::$special, result))]
        pub fn $name() -> [usize; 3] {
            panic!("the functions of `grid` and `block` work only in a kernel, and this call is on the host")
        }
    )*};
}

specials! {
    thread_index = ThreadIndex;
    block_size = BlockSize;
    block_index = BlockIndex;
    grid_size = GridSize;
}

/// The last `N` axes.
#[device]
#[intrinsic(|lowering, arguments, result| {
    let rank = result.part_count();
    lowering.axes_used = lowering.axes_used.max(rank);
    Ok(Value::assemble(result.clone(), &arguments[0].members()[3 - rank..]))
})]
pub fn last<const N: usize>(axes: [usize; 3]) -> [usize; N] {
    std::array::from_fn(|axis| axes[3 - N + axis])
}

/// The row-major position of an index in a shape.
#[device]
pub fn flatten([z, y, x]: [usize; 3], [_, height, width]: [usize; 3]) -> usize {
    (z * height + y) * width + x
}

#[device]
pub fn volume([depth, height, width]: [usize; 3]) -> usize {
    depth * height * width
}

/// Declares the two- and three-dimensional forms of a function.
macro_rules! per_axis {
    ($flat:ident, $two:ident, $three:ident = $axes:expr) => {
        #[doc = concat!("[`", stringify!($flat), "()`] along each axis of a two-dimensional launch.")]
        #[device]
        pub fn $two() -> [usize; 2] {
            geometry::last($axes)
        }

        #[doc = concat!("[`", stringify!($flat), "()`] along each axis of a three-dimensional launch.")]
        #[device]
        pub fn $three() -> [usize; 3] {
            geometry::last($axes)
        }
    };
}
pub(super) use per_axis;
