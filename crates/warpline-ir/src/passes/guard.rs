//! Tests all the checks of a stretch of code at once, before it.
//!
//! Each check is an exit, which the driver's compiler moves no load across and which keeps it from
//! predicating `if inside { a[i] }`. Behind one guard, the stretch runs without them. A thread that the
//! guard turns away runs a copy that still has them, and fails there where and how it always would have.
//! Of the checks of `i`, `i + 1` and `i + 2` against one length, the guard needs only the outer two.

use rustc_hash::FxHashMap;

use super::copy::Copies;
use super::edit::{always_take, check, is_dead_end};
use super::expression::{Expression, Order};
use super::recompute::{Definitions, Sequence, doomed};
use super::sink::{is_private_store, may_read_private};
use crate::flow::Flow;
use crate::{BinaryOp, Block, BlockId, Function, Op, Terminator, UnaryOp, Value};

/// Fewer checks are not worth a copy of the code between them.
const FEWEST_CHECKS: usize = 3;
/// The most instructions in a stretch.
const LONGEST_STRETCH: usize = 1000;
/// The most conditions under which a check may stand.
const MOST_CONDITIONS: usize = 4;

/// A `Bool` and one of its values.
type Outcome = (Value, bool);

struct Check {
    block: BlockId,
    passes: Outcome,
    /// What takes a thread to the check, unless it fails first.
    reached_if: Vec<Outcome>,
}

/// Code without loops or collective instructions, which is entered only by the branch that ends `head`.
struct Stretch {
    head: BlockId,
    /// In order, up to the last check.
    blocks: Vec<BlockId>,
    checks: Vec<Check>,
}

/// Returns whether it made any guards.
pub(super) fn checks(function: &mut Function) -> bool {
    if function.blocks.keys().filter(|&id| check(function, id).is_some()).count() < FEWEST_CHECKS {
        return false;
    }
    let (flow, definitions) = (Flow::new(function), Definitions::new(function));
    let mut is_taken = doomed(function);
    let mut stretches = Vec::new();
    for head in function.blocks.keys() {
        if !is_taken[head] && matches!(function.blocks[head].terminator, Terminator::Branch(..)) {
            let stretch = Stretch::find(function, &flow, &definitions, head);
            if stretch.checks.len() >= FEWEST_CHECKS {
                stretch.blocks.iter().for_each(|&block| is_taken[block] = true);
                stretches.push(stretch);
            }
        }
    }
    let mut copies = None;
    for stretch in stretches {
        stretch.guard(function, &flow, &definitions, copies.get_or_insert_with(Copies::default));
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

impl Stretch {
    fn find(function: &Function, flow: &Flow, definitions: &Definitions, head: BlockId) -> Self {
        let is_known =
            |value| definitions.can_repeat(value, &|value| flow.dominates(definitions.homes[value], head));
        let mut stretch = Self { head, blocks: Vec::new(), checks: Vec::new() };
        // For the blocks that some conjunction leads to, that conjunction.
        let mut conditions: FxHashMap<BlockId, Vec<Outcome>> = FxHashMap::default();
        // The lowest block of the frontier is its last.
        let (mut frontier, mut size) = (vec![head], 0);
        // Whether every thread that has not failed comes to a block of the frontier.
        let mut is_complete = true;
        while let Some(id) = frontier.pop() {
            let block = &function.blocks[id];
            if id != head {
                size += block.instructions.len() + 1;
                let is_enclosed = flow.dominates(head, id) && flow.predecessors(id).iter().all(|&it| it < id);
                let is_plain = |op: &Op| op.is_pure() || matches!(op, Op::Load(..) | Op::Store(..));
                if !is_enclosed
                    || size > LONGEST_STRETCH
                    || !block.instructions.iter().all(|it| is_plain(&it.op))
                {
                    break;
                }
                stretch.blocks.push(id);
            }
            let reached_if =
                if is_complete && frontier.is_empty() { Some(Vec::new()) } else { conditions.remove(&id) };
            let edges = block.terminator.edges();
            if edges.iter().any(|edge| edge.block <= id) {
                break;
            }
            is_complete &= !edges.is_empty();
            let stay = check(function, id);
            for (side, edge) in edges.iter().enumerate().filter(|&(side, _)| stay.is_none_or(|it| it == side))
            {
                if let Err(place) = frontier.binary_search_by(|other| edge.block.cmp(other)) {
                    frontier.insert(place, edge.block);
                }
                let Some(mut reached_if) = reached_if.clone() else { continue };
                match block.terminator {
                    Terminator::Branch(condition, _) if stay.is_some() => {
                        if is_known(condition) {
                            let passes = (condition, side == 0);
                            stretch.checks.push(Check { block: id, passes, reached_if: reached_if.clone() });
                        } else if reached_if.is_empty() {
                            // It depends on something in the stretch, so a later guard may do more.
                            return stretch.trimmed();
                        }
                    }
                    Terminator::Branch(condition, _) if is_known(condition) => {
                        reached_if.push((condition, side == 0))
                    }
                    Terminator::Branch(..) => continue,
                    _ => {}
                }
                if flow.predecessors(edge.block).len() == 1 && reached_if.len() <= MOST_CONDITIONS {
                    conditions.insert(edge.block, reached_if);
                }
            }
        }
        stretch.trimmed()
    }

    /// Ends the stretch at its last check. If it has none that every thread comes to, and its branch
    /// skips them all, the guard is better placed after that branch.
    fn trimmed(mut self) -> Self {
        let first = self.checks.first().and_then(|check| check.reached_if.first().copied());
        if first.is_some() && self.checks.iter().all(|check| check.reached_if.first().copied() == first) {
            self.checks.clear();
        }
        let last = self.checks.last().map_or(self.head, |check| check.block);
        self.blocks.retain(|&block| block <= last);
        self
    }

    fn guard(mut self, function: &mut Function, flow: &Flow, definitions: &Definitions, copies: &mut Copies) {
        let (head, location) = (self.head, function.blocks[self.head].location);
        let terminator = std::mem::take(&mut function.blocks[head].terminator);
        let first = function.blocks.push(Block { terminator, location, ..Block::default() });
        self.blocks.insert(0, first);
        self.checks.iter_mut().filter(|check| check.block == head).for_each(|check| check.block = first);
        let failing = self.copy_for_failing(function, copies);

        let is_at_hand = |value| flow.dominates(definitions.homes[value], head);
        let (mut sequence, mut tests) = (Sequence::default(), Vec::new());
        for (check, is_between) in self.checks.iter().zip(self.between_others(function, definitions)) {
            let (condition, outcome) = check.passes;
            if is_between {
                // The simplifier decides a comparison by what is known where it stands.
                let again = definitions.expressions[condition].append(function, check.block);
                let terminator = &mut function.blocks[check.block].terminator;
                terminator.map_uses(|value| if value == condition { again } else { value });
                continue;
            }
            always_take(function, check.block, usize::from(!outcome));
            let mut fails = None;
            for &(value, outcome) in check.reached_if.iter().chain([&(condition, !outcome)]) {
                let mut holds = definitions.repeat(function, value, &is_at_hand, &mut sequence);
                if !outcome {
                    holds = sequence.push(function, Expression::Unary(UnaryOp::Not, holds));
                }
                let both = fails
                    .map(|fails| sequence.push(function, Expression::Binary(BinaryOp::And, fails, holds)));
                fails = both.or(Some(holds));
            }
            tests.extend(fails);
        }
        // A branch for each test tells the simplifier most. If-conversion makes one of them later.
        let guard = tests.into_iter().rev().fold(first, |next, fails| {
            let terminator = Terminator::Branch(fails, [failing.into(), next.into()]);
            function.blocks.push(Block { terminator, location, ..Block::default() })
        });
        function.blocks[head].instructions.extend(sequence.instructions);
        function.blocks[head].terminator = Terminator::Jump(guard.into());
    }

    /// Copies the stretch for threads that fail in it, and returns where the copy starts.
    fn copy_for_failing(&self, function: &mut Function, copies: &mut Copies) -> BlockId {
        let reads = |id: BlockId| {
            function.blocks[id]
                .instructions
                .iter()
                .any(|it| !matches!(it.op, Op::Store(..)) && may_read_private(it))
        };
        let fails_reading =
            |edge: &crate::Edge| is_dead_end(&function.blocks[edge.block]) && reads(edge.block);
        let needs_stores = self
            .blocks
            .iter()
            .any(|&id| reads(id) || function.blocks[id].terminator.edges().iter().any(fails_reading));

        let never = function.blocks.push(Block::default());
        let copy = copies.copy(function, &self.blocks);
        for id in self.blocks.iter().map(|&block| copy.block(block)) {
            let mut block = std::mem::take(&mut function.blocks[id]);
            block.instructions.retain(|instruction| needs_stores || !is_private_store(instruction));
            for edge in block.terminator.edges_mut().iter_mut().filter(|edge| edge.block < never) {
                if !matches!(function.blocks[edge.block].terminator, Terminator::Fail(..)) {
                    *edge = never.into();
                }
            }
            function.blocks[id] = block;
        }
        copy.block(self.blocks[0])
    }

    /// For each check, whether every thread also checks a lower and a higher index against its bound.
    fn between_others(&self, function: &Function, definitions: &Definitions) -> Vec<bool> {
        let split = |check: &Check| {
            let Expression::Compare(comparison, a, b) = definitions.expressions[check.passes.0] else {
                return None;
            };
            let order =
                Order::of(comparison, a, b, check.passes.1).filter(|_| check.reached_if.is_empty())?;
            let constant =
                |value| function.as_constant(value).map(|bits| function.type_of(value).signed(bits));
            let (base, offset) = match definitions.expressions[order.lesser] {
                Expression::Binary(BinaryOp::Add, a, b) if constant(b).is_some() => (Some(a), constant(b)?),
                _ => constant(order.lesser).map_or((Some(order.lesser), 0), |offset| (None, offset)),
            };
            Some(((base, order.greater, order.strict, order.signed), offset))
        };
        let indices: Vec<_> = self.checks.iter().map(split).collect();
        let mut spans = FxHashMap::default();
        for &(family, offset) in indices.iter().flatten() {
            let (low, high) = spans.entry(family).or_insert((offset, offset));
            (*low, *high) = (offset.min(*low), offset.max(*high));
        }
        let is_between = |(family, offset): ((Option<Value>, _, _, _), i64)| {
            // Of constant indices, the highest speaks for all.
            let is_constant = family.0.is_none() && offset >= 0;
            (is_constant || spans[&family].0 < offset) && offset < spans[&family].1
        };
        indices.into_iter().map(|index| index.is_some_and(is_between)).collect()
    }
}
