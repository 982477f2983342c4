//! What the batches of a launch have in common, and the values that are the same in all of them.

use warpline_ir::Axis;

use super::Checker;
use crate::Launch;
use crate::compile::{Code, Identity, Operand, Step};
use crate::lanes::{Affine, Mask, Register, Shape};

/// A launch, as one host thread sees it.
pub struct Context<'a> {
    pub code: &'a Code,
    pub launch: &'a Launch<'a>,
    /// The values of [`Operand::Fixed`].
    pub fixed: &'a [Register],
    /// The axis of the grid along which the blocks of a batch lie.
    pub axis: Axis,
    pub checker: Option<&'a dyn Checker>,
}

/// Fills an empty list with the values of [`Operand::Fixed`], for batches of this shape or with fewer
/// blocks.
pub fn fix_values(
    fixed: &mut Vec<Register>,
    code: &Code,
    launch: &Launch<'_>,
    arguments: &[u64],
    shape: &Shape,
) {
    let arguments = arguments.iter().zip(&code.parameters).map(|(bits, ty)| bits & ty.mask());
    fixed.extend(arguments.chain(code.constants.iter().copied()).map(Register::Uniform));
    let lanes = Mask::of(0..shape.lanes());
    for step in &code.prologue {
        let get = |operand| match operand {
            Operand::Fixed(index) => &fixed[index as usize],
            Operand::Register(_) => unreachable!("the prologue has no registers"),
        };
        let (result, value) = match *step {
            Step::Compute(ref step) => {
                (step.result, step.operation.apply(step.arguments.map(get), &lanes, shape, &code.loops))
            }
            Step::Copy { from, result } => (result, get(from).clone()),
            Step::Identity { fact, result } => (result, identity(fact, launch, shape).into()),
            _ => unreachable!("the prologue has only pure steps"),
        };
        fixed[result as usize] = value;
    }
}

/// The value of a fact in each lane.
fn identity(fact: Identity, launch: &Launch<'_>, shape: &Shape) -> Affine {
    let [x, y, ..] = shape.extents.map(|extent| extent as i32);
    // A block with one axis may be laid out along two of the batch's.
    let is_line = launch.block[1..] == [1, 1];
    let (base, strides) = match fact {
        Identity::ThreadRank => (0, [1, x, x * y, 0]),
        Identity::ThreadIndex(Axis::X) if is_line => (0, [1, x, 0, 0]),
        Identity::ThreadIndex(_) if is_line => (0, [0; 4]),
        Identity::ThreadIndex(axis) => (0, std::array::from_fn(|index| (index == axis as usize).into())),
        Identity::BlockSize(axis) => (launch.block[axis as usize], [0; 4]),
        Identity::GridSize(axis) => (launch.grid[axis as usize], [0; 4]),
        Identity::DynamicSharedSize => (launch.dynamic_shared_bytes, [0; 4]),
    };
    shape.affine(base.into(), strides)
}
