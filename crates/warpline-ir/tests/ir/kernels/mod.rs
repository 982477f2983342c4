//! Typical kernels end up with nothing that the same kernel in CUDA C would not have, except the
//! checks that can fail.

mod programs;
mod source;

use warpline_ir::flow::{Flow, Loops};
use warpline_ir::{Access, BinaryOp, Block, Function, FunctionId, Module, Op, Space, Terminator};

pub use self::source::Source;
use crate::differential::optimised;

/// The optimised kernel, which has no calls, no slots and no generic addresses.
fn kernel(module: Module) -> Function {
    let module = optimised(module);
    let function = module.functions[FunctionId(0)].clone();
    assert!(
        module.functions.len() == 1 && function.slots.is_empty() && !module.to_string().contains("generic"),
        "{module}"
    );
    function
}

fn count<'a>(blocks: impl IntoIterator<Item = &'a Block>, op: Op) -> usize {
    blocks
        .into_iter()
        .flat_map(|block| &block.instructions)
        .filter(|instruction| instruction.op == op)
        .count()
}

fn checks<'a>(function: &Function, blocks: impl IntoIterator<Item = &'a Block>) -> usize {
    let edges = blocks.into_iter().flat_map(|block| block.terminator.edges());
    edges.filter(|edge| matches!(function.blocks[edge.block].terminator, Terminator::Fail(..))).count()
}

/// The blocks of each loop, in the order of the function.
fn loops(function: &Function) -> Vec<Vec<&Block>> {
    let mut loops = Loops::new(function, &Flow::new(function)).loops;
    loops.sort_by_key(|shape| shape.header);
    loops.iter().map(|shape| shape.blocks.iter().map(|&block| &function.blocks[block]).collect()).collect()
}

/// The most loads of read-only memory with no branch between them.
fn loads_in_flight(function: &Function) -> usize {
    function
        .blocks
        .values()
        .map(|block| count([block], Op::Load(Space::Global, Access::ReadOnly)))
        .max()
        .unwrap()
}

#[test]
fn axpy_checks_only_the_other_slice() {
    let function = kernel(programs::axpy());
    assert_eq!((checks(&function, function.blocks.values()), loads_in_flight(&function)), (1, 1));
}

#[test]
fn a_naive_product_has_an_unrolled_loop_without_checks_or_products() {
    let function = kernel(programs::naive_product());
    let fast = &loops(&function)[0];
    assert_eq!((checks(&function, fast.clone()), count(fast.clone(), Op::Binary(BinaryOp::Mul))), (0, 0));
    assert_eq!((count(fast.clone(), Op::MulAdd), loads_in_flight(&function)), (4, 8));
}

#[test]
fn a_tiled_product_sums_in_registers_and_checks_behind_one_guard() {
    let function = kernel(programs::tiled_product());
    let [body] = &loops(&function)[..] else { panic!("inner loops remain") };
    assert!(checks(&function, body.clone()) == 0 && checks(&function, function.blocks.values()) >= 8);
    assert!(body.len() <= 4 && loads_in_flight(&function) == 8, "the guard has more than two branches");
    assert_eq!(count(body.clone(), Op::MulAdd), 16 * 4 * 4);
    assert_eq!(count(body.clone(), Op::Load(Space::Shared, Access::Plain)), 16 * (4 + 4));
}

#[test]
fn loops_over_the_grid_have_one_branch() {
    for module in [programs::reduction(), programs::histogram()] {
        let function = kernel(module);
        assert!(
            matches!(&loops(&function)[..], [body] if body.len() == 2 && count(body.clone(), Op::Select) == 0)
        );
    }
}

#[test]
fn a_stencil_loads_its_neighbours_together() {
    assert_eq!(loads_in_flight(&kernel(programs::stencil())), 7);
}

#[test]
fn fused_closures_become_straight_code() {
    let function = kernel(programs::fused(20));
    assert!(
        matches!(&loops(&function)[..], [body] if body.len() == 3 && count(body.clone(), Op::Select) == 20)
    );
}
