//! Finds the loops that wait for other threads, and so would never end if those threads failed.
//!
//! A thread *observes* others through a volatile load, an atomic's result, a call that has one of
//! those, or any load in a loop with a barrier. A loop waits if an observation made inside it steers
//! a branch, unless all its exits are *counted*: tested in every round, on values that no branch in
//! the loop has chosen. So `for i in 0..n { if counter.fetch_add(1) == 0 { .. } }` does not wait.
//! Branches that only lead to a failure are neither steering nor exits.

use warpline_ir::flow::{Flow, Loop, Loops};
use warpline_ir::{Access, Block, BlockId, Function, FunctionId, Op, Space, Table, Terminator, Value};

use super::Functions;
use super::report::spread_to_callers;

/// What a value depends on within one loop. Later variants include the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    /// Values from before the loop, and the number of rounds.
    Count,
    /// The path that the thread took through the loop.
    Path,
    /// What other threads did.
    Observation,
}

/// For each function, the back edges of its waiting loops: the source, and which of its edges.
pub fn back_edges(functions: &Functions) -> Table<FunctionId, Vec<(BlockId, usize)>> {
    let synchronises = |function: &Function| {
        function
            .instructions()
            .any(|instruction| is_observation(&instruction.op) || is_barrier(&instruction.op))
    };
    let observers = spread_to_callers(functions, functions.values().map(synchronises).collect());
    let search = |(id, function)| if observers[id] { search(function, &observers) } else { Vec::new() };
    functions.iter().map(search).collect()
}

/// Inline PTX is taken to observe, since it may.
fn is_observation(op: &Op) -> bool {
    matches!(op, Op::Load(_, Access::Volatile) | Op::Atomic(..) | Op::Assembly(_))
}

fn is_barrier(op: &Op) -> bool {
    matches!(op, Op::Barrier | Op::WarpBarrier)
}

/// The blocks from which every path ends in a failure, or where no thread gets, passing only `allowed`
/// blocks. `order` is a reverse postorder.
pub fn doomed(
    function: &Function,
    order: &[BlockId],
    allowed: impl Fn(&Block) -> bool,
) -> Table<BlockId, bool> {
    let mut doomed = Table::<BlockId, bool>::from(vec![false; function.blocks.len()]);
    for &id in order.iter().rev() {
        let block = &function.blocks[id];
        doomed[id] = allowed(block)
            && match &block.terminator {
                Terminator::Fail(..) | Terminator::Unreachable => true,
                other => !other.edges().is_empty() && other.edges().iter().all(|edge| doomed[edge.block]),
            };
    }
    doomed
}

fn search(function: &Function, observers: &Table<FunctionId, bool>) -> Vec<(BlockId, usize)> {
    let flow = Flow::new(function);
    let loops = Loops::new(function, &flow);
    let doomed = doomed(function, flow.order(), |_| true);
    let analysis = Analysis { function, observers, flow: &flow, loops: &loops, doomed };
    let waits: Vec<bool> = (0..loops.loops.len()).map(|index| analysis.waits(index)).collect();

    let mut found = Vec::new();
    for &block in flow.order() {
        for (side, edge) in function.blocks[block].terminator.edges().iter().enumerate() {
            let goes_back = flow.position(edge.block) <= flow.position(block);
            // A cycle with several entries has no loop to analyse, and is taken to wait.
            let natural = loops.innermost(edge.block).filter(|_| flow.dominates(edge.block, block));
            if goes_back && natural.is_none_or(|index| waits[index]) {
                found.push((block, side));
            }
        }
    }
    found
}

struct Analysis<'a> {
    function: &'a Function,
    observers: &'a Table<FunctionId, bool>,
    flow: &'a Flow,
    loops: &'a Loops,
    /// The blocks from which every path fails.
    doomed: Table<BlockId, bool>,
}

impl Analysis<'_> {
    fn waits(&self, index: usize) -> bool {
        let body = &self.loops.loops[index];
        let Some(dependences) = self.dependences(body) else { return false };
        let (mut steered, mut exits, mut counted) = (false, false, true);
        for &block in &body.blocks {
            let Terminator::Branch(condition, edges) = &self.function.blocks[block].terminator else {
                continue;
            };
            if edges.iter().any(|edge| self.doomed[edge.block]) {
                continue;
            }
            steered |= dependences[*condition] == Dependence::Observation;
            if edges.iter().any(|edge| !self.loops.contains(index, edge.block)) {
                exits = true;
                counted &= dependences[*condition] == Dependence::Count
                    && body.latches.iter().all(|&latch| self.flow.dominates(block, latch));
            }
        }
        // With no exit, the loop ends only by a failure or inside a call.
        !exits || (steered && !counted)
    }

    /// What each value depends on, or `None` if the loop observes nothing.
    fn dependences(&self, body: &Loop) -> Option<Table<Value, Dependence>> {
        let blocks = || body.blocks.iter().map(|&block| (block, &self.function.blocks[block]));
        let ops = || blocks().flat_map(|(_, block)| &block.instructions).map(|instruction| &instruction.op);
        let calls_observer = |op: &Op| matches!(*op, Op::Call(callee) if self.observers[callee]);
        let synchronises = ops().any(|op| is_barrier(op) || calls_observer(op) || matches!(op, Op::Fence(_)));
        if !synchronises && !ops().any(is_observation) {
            return None;
        }
        let own = |op: &Op| match *op {
            _ if is_observation(op) => Dependence::Observation,
            Op::Load(Space::Constant, _) | Op::Load(_, Access::ReadOnly) => Dependence::Count,
            // An observation may have been stored in the thread's own memory, to be loaded here.
            Op::Load(Space::Local | Space::Generic, _) | Op::Call(_) => Dependence::Observation,
            Op::Load(..) if synchronises => Dependence::Observation,
            _ if op.is_pure() => Dependence::Count,
            _ => Dependence::Path,
        };

        let mut dependences = Table::<Value, _>::from(vec![Dependence::Count; self.function.value_count()]);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut raise = |dependences: &mut Table<Value, Dependence>, value, to| {
                changed |= dependences[value] < to;
                dependences[value] = dependences[value].max(to);
            };
            for (id, block) in blocks() {
                for instruction in &block.instructions {
                    let inputs = instruction.arguments.iter().map(|&argument| dependences[argument]);
                    let dependence = inputs.fold(own(&instruction.op), Ord::max);
                    instruction
                        .results
                        .iter()
                        .for_each(|&result| raise(&mut dependences, result, dependence));
                }
                for edge in block.terminator.edges() {
                    let only_way_back = edge.block == body.header && body.latches[..] == [id];
                    let floor = if only_way_back { Dependence::Count } else { Dependence::Path };
                    for (&parameter, &argument) in
                        self.function.blocks[edge.block].parameters.iter().zip(&edge.arguments)
                    {
                        let dependence = dependences[argument].max(floor);
                        raise(&mut dependences, parameter, dependence);
                    }
                }
            }
        }
        Some(dependences)
    }
}
