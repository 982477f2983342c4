//! Unrolls loops: completely where the number of iterations is known, or several at a time.
//!
//! Threads that meet at a collective instruction must reach the same copy of it. So a loop with one
//! is unrolled unasked only if its threads stay in the same iteration. A request to unroll says
//! that they do.

use rustc_hash::FxHashSet;

use super::counted::Counted;
use super::trips::Simulator;
use super::{Nest, View, redirect};
use crate::passes::copy::{Copies, Copy};
use crate::passes::edit::always_take;
use crate::passes::expression::{Expression, Order};
use crate::passes::spaces::{Origin, origins};
use crate::{
    Access, BinaryOp, Block, Comparison, Edge, Function, Instruction, Op, Space, Table, Terminator, Unroll,
    Value, Values,
};

/// The instructions that a loop may grow to, when unrolling it only saves its counting.
const SMALL_BUDGET: usize = 320;
/// The same, when it reads shared memory at addresses that become constant, so that loads can merge.
const TILE_BUDGET: usize = 1280;
/// The same, when unrolling it may move an array into registers.
const PROMOTION_BUDGET: usize = 8192;
/// The largest slot, in bytes, that a thread's registers could hold.
const LARGEST_SLOT: u32 = 1024;
/// A loop up to this size that loads is unrolled `AUTOMATIC_COUNT` times, to overlap the loads.
const SHORT_LOOP: usize = 64;
const AUTOMATIC_COUNT: u32 = 4;
/// In a loop up to this size counting outweighs the work, so the iterations left over are unrolled too.
const TINY_LOOP: usize = 20;
/// No unrolling takes a function beyond this size.
const LARGEST_FUNCTION: usize = 500_000;

/// Unrolls the innermost loops that can and should go completely. Returns whether there were any.
pub(in crate::passes) fn completely(function: &mut Function) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let addresses = function.instructions().filter_map(|instruction| match instruction.op {
        Op::SlotAddress(slot) if function.slots[slot].size <= LARGEST_SLOT => {
            Some((instruction.results[0], ()))
        }
        _ => None,
    });
    let in_slot = (!function.slots.is_empty()).then(|| origins(function, addresses));
    let mut simulator = Simulator::new(function);
    let mut room = LARGEST_FUNCTION.saturating_sub(function.size());
    let mut has_changed = vec![false; nest.loops.loops.len()];
    let mut copies = None;
    for view in nest.iter() {
        if has_changed[view.index] {
            continue;
        }
        let (size, request) = (view.size(function), function.blocks[view.header].unroll);
        let (most_trips, budget) = match request {
            Unroll::Full => (usize::MAX, usize::MAX),
            Unroll::By(0 | 1) => continue,
            // The header runs once more than the body.
            Unroll::By(count) => ((count as usize).saturating_add(1), usize::MAX),
            Unroll::Auto if !keeps_threads_together(function, view) => continue,
            Unroll::Auto => (usize::MAX, budget(function, view, in_slot.as_ref())),
        };
        let Some(trips) = simulator.run(function, view, most_trips.min(room / size), budget) else {
            continue;
        };
        if request == Unroll::Auto && trips.diverges && view.instructions(function).any(may_meet) {
            continue;
        }
        room -= trips.count * size;
        nest.loops.around(view.header).for_each(|outer| has_changed[outer] = true);
        let chain = chain(function, view, copies.get_or_insert_default(), trips.count);
        redirect(function, view.preheader, view.header, chain[0].block(view.header));
        let never = function.blocks.push(Block::default());
        view.continue_at(function, &chain[trips.count - 1], never);
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// Whether threads in different iterations could meet at the instruction. The lanes of a warp run a
/// matrix instruction in step, and threads in a callee meet there whichever call they came from.
fn may_meet(instruction: &Instruction) -> bool {
    instruction.op.is_collective() && !matches!(instruction.op, Op::MatrixMultiply(_) | Op::LoadMatrix { .. })
}

fn keeps_threads_together(function: &Function, view: View<'_>) -> bool {
    let mut blocks = view.shape.blocks.iter();
    blocks.all(|&block| view.always_runs(block) || !function.blocks[block].instructions.iter().any(may_meet))
}

/// What unrolling is worth, judged by the addresses that the loop computes from its own parameters.
fn budget(function: &Function, view: View<'_>, in_slot: Option<&Table<Value, Origin<()>>>) -> usize {
    let (mut counted, mut budget) = (FxHashSet::default(), SMALL_BUDGET);
    for &block in &view.shape.blocks {
        counted.extend(
            function.blocks[block]
                .parameters
                .iter()
                .filter(|&&it| function.type_of(it).is_integer())
                .copied(),
        );
        for Instruction { op, arguments, results, .. } in &function.blocks[block].instructions {
            match op {
                Op::Load(space, _) | Op::Store(space, _) if counted.contains(&arguments[0]) => {
                    if in_slot.is_some_and(|origins| origins[arguments[0]] == Origin::Known(())) {
                        return PROMOTION_BUDGET;
                    } else if *space == Space::Shared {
                        budget = TILE_BUDGET;
                    }
                }
                _ if op.is_pure() && arguments.iter().any(|argument| counted.contains(argument)) => {
                    counted.insert(results[0]);
                }
                _ => {}
            }
        }
    }
    if view.is_innermost() { budget } else { 0 }
}

/// Copies a loop's body, each copy going on to the next. The last still repeats itself.
fn chain(function: &mut Function, view: View<'_>, copies: &mut Copies, count: usize) -> Vec<Copy> {
    let chain: Vec<Copy> = (0..count).map(|_| copies.copy(function, &view.shape.blocks)).collect();
    for copy in &chain {
        function.blocks[copy.block(view.header)].unroll = Unroll::Auto;
    }
    for pair in chain.windows(2) {
        view.continue_at(function, &pair[0], pair[1].block(view.header));
    }
    chain
}

/// Unrolls the innermost loops that should run several iterations at a time, and marks what it leaves
/// as `Unroll::By(1)`. Returns whether there were any.
pub(in crate::passes) fn partly(function: &mut Function) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let mut room = LARGEST_FUNCTION.saturating_sub(function.size());
    let mut has_changed = vec![false; nest.loops.loops.len()];
    let mut copies = None;
    for view in nest.iter() {
        // Threads with different counts part ways at a remainder loop, which repeats the header.
        let can_split = || {
            !view.instructions(function).any(|instruction| instruction.op.is_collective())
                && function.blocks[view.header]
                    .instructions
                    .iter()
                    .all(|instruction| instruction.op.is_pure())
        };
        let counted = view.counted(function).filter(|it| it.rises() && it.test.strict && can_split());
        let count = match function.blocks[view.header].unroll {
            Unroll::By(count @ 2..) => count,
            Unroll::Auto if counted.is_some_and(|it| is_short_and_loads(function, view, it)) => {
                AUTOMATIC_COUNT
            }
            _ => continue,
        };
        let is_automatic = function.blocks[view.header].unroll == Unroll::Auto;
        let growth = view.size(function).saturating_mul(count as usize);
        if has_changed[view.index] || growth > room {
            continue;
        }
        room -= growth;
        nest.loops.around(view.header).for_each(|outer| has_changed[outer] = true);

        let chain = chain(function, view, copies.get_or_insert_default(), count as usize);
        let header = chain[0].block(view.header);
        view.continue_at(function, &chain[chain.len() - 1], header);
        redirect(function, view.preheader, view.header, header);
        (function.blocks[header].unroll, function.blocks[view.header].unroll) =
            (Unroll::By(1), Unroll::By(1));
        if let Some(counted) = counted
            && test_once(function, view, counted, &chain)
            && is_automatic
            && view.size(function) <= TINY_LOOP
        {
            unroll_remainder(function, view, copies.get_or_insert_default(), count as usize - 1);
        }
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// Whether the loop is one straight body with a load. One with a variable step strides over the
/// grid, and most often runs once.
fn is_short_and_loads(function: &Function, view: View<'_>, counted: Counted) -> bool {
    view.shape.blocks.len() == 2
        && view.size(function) <= SHORT_LOOP
        && function.as_constant(counted.counter.step).is_some()
        && matches!(function.blocks[view.latch].terminator, Terminator::Jump(_))
        && view
            .instructions(function)
            .any(|it| matches!(it.op, Op::Load(_, Access::Plain | Access::ReadOnly)))
}

/// Makes the first copy test that all the copies will run, and leaves any rest to the original loop.
/// Returns whether there can be a rest.
fn test_once(
    function: &mut Function,
    view: View<'_>,
    Counted { counter, test, stay }: Counted,
    chain: &[Copy],
) -> bool {
    chain[1..].iter().for_each(|copy| always_take(function, copy.block(view.header), stay));
    let ty = function.type_of(counter.value);
    if let [Some(start), Some(step), Some(end)] =
        [counter.start, counter.step, test.greater].map(|it| function.as_constant(it))
        && u128::from(end.wrapping_sub(start) & ty.mask()) % (u128::from(step) * chain.len() as u128) == 0
    {
        return false;
    }
    let (least, greatest) = if test.signed { (!(ty.mask() >> 1), ty.mask() >> 1) } else { (0, ty.mask()) };
    let steps = chain.len() as u64 - 1;
    let [least, longest_step, steps] =
        [least, greatest / steps, steps].map(|bits| function.constant(ty, bits));
    let mut emit = |expression: Expression| expression.append(function, view.preheader);
    let span = emit(Expression::Binary(BinaryOp::Mul, counter.step, steps));
    let floor = emit(Expression::Binary(BinaryOp::Add, least, span));
    let max = if test.signed { BinaryOp::MaxSigned } else { BinaryOp::MaxUnsigned };
    let bound = emit(Expression::Binary(max, test.greater, floor));
    let bound = emit(Expression::Binary(BinaryOp::Sub, bound, span));
    let span_fits = emit(Expression::Compare(Comparison::LessEqualUnsigned, counter.step, longest_step));
    let bound = emit(Expression::Select(span_fits, bound, least));

    let header = chain[0].block(view.header);
    let all_run = Order { lesser: chain[0].value(counter.value), greater: bound, ..test };
    let condition = all_run.expression().append(function, header);
    let block = &mut function.blocks[header];
    let remainder = Edge { block: view.header, arguments: Values::from_slice(&block.parameters) };
    block.terminator = Terminator::Branch(condition, [block.terminator.edges()[stay].clone(), remainder]);
    true
}

/// Makes the original loop run this many iterations at a time, each with its own test.
fn unroll_remainder(function: &mut Function, view: View<'_>, copies: &mut Copies, count: usize) {
    let rest = chain(function, view, copies, count - 1);
    view.continue_at(function, &rest[count - 2], view.header);
    redirect(function, view.latch, view.header, rest[0].block(view.header));
}
