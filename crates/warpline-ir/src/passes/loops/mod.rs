//! The passes on loops, and the shape and analyses that they share.

mod counted;
pub(super) mod entry;
pub(super) mod hoist;
pub(super) mod inclusive;
pub(super) mod strength;
mod trips;
pub(super) mod unroll;
pub(super) mod version;

use super::copy::Copy;
use super::edit::{has_cycle, remove_unreachable};
use super::expression::Expression;
use super::recompute::Definitions;
use crate::flow::{Flow, Loop, Loops};
use crate::{Block, BlockId, Edge, Function, Instruction, Table, Terminator, Value};

/// The loops of a function in which each has one back edge, and one edge in that is a plain jump.
struct Nest {
    flow: Flow,
    loops: Loops,
    expressions: Table<Value, Expression>,
    /// The block that defines each value; the entry for a constant.
    homes: Table<Value, BlockId>,
}

impl Nest {
    /// Brings the loops into that shape. `None` if there are none, or the graph is irreducible.
    fn new(function: &mut Function) -> Option<Self> {
        let mut flow = has_cycle(function).then(|| Flow::new(function)).filter(Flow::is_reducible)?;
        let blocks = function.blocks.len();
        for &header in flow.order() {
            let sources = flow.predecessors(header);
            let (entries, latches) =
                sources.split_at(sources.partition_point(|&it| !flow.dominates(header, it)));
            if latches.len() > 1 {
                gather(function, header, latches);
            }
            let is_plain =
                matches!(*entries, [only] if matches!(function.blocks[only].terminator, Terminator::Jump(_)));
            if !latches.is_empty() && !is_plain {
                gather(function, header, entries);
            }
        }
        if function.blocks.len() > blocks {
            remove_unreachable(function);
            flow = Flow::new(function);
        }
        let Definitions { expressions, homes } = Definitions::new(function);
        Some(Self { loops: Loops::new(function, &flow), flow, expressions, homes })
    }

    fn iter(&self) -> impl Iterator<Item = View<'_>> {
        self.loops.loops.iter().enumerate().map(|(index, shape)| View {
            nest: self,
            index,
            shape,
            header: shape.header,
            latch: shape.latches[0],
            preheader: self.flow.immediate_dominator(shape.header).expect("the entry heads no loop"),
        })
    }
}

/// Leads the edges from `sources` to `target` through one new block.
fn gather(function: &mut Function, target: BlockId, sources: &[BlockId]) {
    let mut sources = sources.to_vec();
    sources.dedup();
    let edges = sources.iter().flat_map(|&source| function.blocks[source].terminator.edges());
    let edges: Vec<Edge> = edges.filter(|edge| edge.block == target).cloned().collect();
    let mut onward = edges[0].clone();
    let differs =
        |&index: &usize| edges.iter().any(|edge| edge.arguments[index] != edges[0].arguments[index]);
    let differing: Vec<usize> = (0..onward.arguments.len()).filter(differs).collect();
    for &index in &differing {
        onward.arguments[index] = function.new_value(function.type_of(onward.arguments[index]));
    }
    let block = function.blocks.push(Block {
        parameters: differing.iter().map(|&index| onward.arguments[index]).collect(),
        terminator: Terminator::Jump(onward),
        location: function.blocks[target].location,
        ..Block::default()
    });
    for source in sources {
        for edge in function.blocks[source].terminator.edges_mut().iter_mut().filter(|it| it.block == target)
        {
            *edge = Edge { block, arguments: differing.iter().map(|&index| edge.arguments[index]).collect() };
        }
    }
}

/// One loop of a [`Nest`].
#[derive(Clone, Copy)]
struct View<'a> {
    nest: &'a Nest,
    index: usize,
    shape: &'a Loop,
    header: BlockId,
    latch: BlockId,
    /// The block that jumps into the loop.
    preheader: BlockId,
}

impl<'a> View<'a> {
    fn contains(self, block: BlockId) -> bool {
        self.nest.loops.contains(self.index, block)
    }

    /// Whether the block is in this loop and in none inside it.
    fn owns(self, block: BlockId) -> bool {
        self.nest.loops.innermost(block) == Some(self.index)
    }

    fn is_innermost(self) -> bool {
        self.shape.blocks.iter().all(|&block| self.owns(block))
    }

    /// Whether each complete iteration runs the block exactly once.
    fn always_runs(self, block: BlockId) -> bool {
        self.owns(block) && self.nest.flow.dominates(block, self.latch)
    }

    fn is_invariant(self, value: Value) -> bool {
        !self.contains(self.nest.homes[value])
    }

    fn size(self, function: &Function) -> usize {
        self.shape.blocks.iter().map(|&block| function.blocks[block].instructions.len() + 1).sum()
    }

    fn instructions(self, function: &'a Function) -> impl Iterator<Item = &'a Instruction> {
        self.shape.blocks.iter().flat_map(|&block| &function.blocks[block].instructions)
    }

    /// The edge into the header from the preheader or the latch.
    fn edge_from(self, function: &'a Function, source: BlockId) -> &'a Edge {
        let mut edges = function.blocks[source].terminator.edges().iter();
        edges.find(|edge| edge.block == self.header).expect("the block leads to the header")
    }

    /// Leads a copy's back edge to another block.
    fn continue_at(self, function: &mut Function, copy: &Copy, target: BlockId) {
        redirect(function, copy.block(self.latch), copy.block(self.header), target);
    }
}

/// Leads the edges from `source` to `old` to `new` instead, which has the same parameters or none.
fn redirect(function: &mut Function, source: BlockId, old: BlockId, new: BlockId) {
    let parameters = function.blocks[new].parameters.len();
    for edge in function.blocks[source].terminator.edges_mut().iter_mut().filter(|edge| edge.block == old) {
        edge.block = new;
        edge.arguments.truncate(parameters);
    }
}
