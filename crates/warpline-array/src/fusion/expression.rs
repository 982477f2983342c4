//! Gathers the pending element-wise nodes beneath a root into a list of steps.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use warpline_lang::definition::Callee;
use warpline_lang::program::{Input, TypeHandle};
use warpline_runtime::Error;

use super::indexing::{AccessId, Geometry};
use super::{Fused, Purpose};
use crate::graph::{Graph, Node, NodeId, Operation, State};
use crate::layout::Layout;

/// The most steps in one kernel. The driver's compiler takes time in proportion.
const MOST_STEPS: usize = 256;

/// The most words of arguments for the steps and the indexing. Any GPU takes 512 in all.
const MOST_WORDS: usize = 448;

/// The position of a step.
pub(super) type StepId = u16;

/// One value that is computed for each element.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// An element of a buffer, whose address is one word.
    Load { element: TypeHandle, access: AccessId, read_only: bool },
    /// A value that is passed in, with the words that its type has.
    Constant(TypeHandle),
    /// One of our functions, of the next so many operands.
    Call { callee: Callee, operands: u16, blame: Option<&'static Location<'static>> },
    /// The next closure, likewise.
    Invoke { operands: u16 },
}

/// The steps in order.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Structure {
    pub steps: Vec<Step>,
    /// The operands of all the steps, in the same order.
    pub operands: Vec<StepId>,
    pub closures: Vec<Input>,
    result: Option<(StepId, TypeHandle)>,
}

impl Structure {
    /// The step that gives the expression's elements, and their type.
    pub fn result(&self) -> (StepId, TypeHandle) {
        self.result.expect("the expression has been gathered")
    }
}

/// A node as reached through one access.
struct Visit {
    node: NodeId,
    access: AccessId,
    step: StepId,
    /// How many of the expression's operations use it.
    uses: usize,
}

/// What gathering keeps track of. It is used again for each expression.
#[derive(Default)]
pub(super) struct Scratch {
    visits: Vec<Visit>,
    /// The operands so far of the operations that are being gathered, the innermost's last.
    operands: Vec<StepId>,
}

impl Scratch {
    /// The nodes that the expression has reached.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.visits.iter().map(|visit| visit.node)
    }
}

/// An input's failure, or `None` if the kernel would be too large.
type Gathered<T> = Result<T, Option<Error>>;

/// An expression that is being gathered.
pub(super) struct Gatherer<'a> {
    graph: &'a Graph,
    purpose: Purpose<'a>,
    structure: &'a mut Structure,
    visits: &'a mut Vec<Visit>,
    operands: &'a mut Vec<StepId>,
    fused: &'a mut Fused,
    /// The words that are not in `fused` yet.
    later_words: usize,
    pub geometry: Geometry,
    /// The size of the largest element that is loaded.
    pub widest: usize,
    /// The nodes that cannot be fused and have no value yet. With any, the rest is of no use.
    pub needs: Vec<NodeId>,
}

impl<'a> Gatherer<'a> {
    #[inline]
    pub fn new(
        graph: &'a Graph,
        purpose: Purpose<'a>,
        structure: &'a mut Structure,
        Scratch { visits, operands }: &'a mut Scratch,
        fused: &'a mut Fused,
    ) -> Self {
        structure.steps.clear();
        structure.operands.clear();
        structure.closures.clear();
        visits.clear();
        operands.clear();
        let geometry = Geometry::default();
        Self {
            graph,
            purpose,
            structure,
            visits,
            operands,
            fused,
            later_words: 0,
            geometry,
            widest: 0,
            needs: Vec::new(),
        }
    }

    /// Makes the expression give a pending node's elements, or its input's if it is a reduction.
    pub fn gather(&mut self, root: NodeId) -> Gathered<()> {
        let node = &self.graph[root];
        let State::Pending(operation) = &node.state else { unreachable!("only what is pending is planned") };
        let step = match operation {
            Operation::Reduce(_) => self.visit(node.inputs[0], AccessId::IDENTITY)?,
            _ => self.operation(node, operation, AccessId::IDENTITY)?,
        };
        self.structure.result = Some((step, node.element.handle));
        Ok(())
    }

    #[inline]
    fn push(&mut self, step: Step) -> Gathered<StepId> {
        let steps = &mut self.structure.steps;
        let words = self.fused.bindings.words.len() + self.later_words + self.geometry.most_words();
        if steps.len() == MOST_STEPS || words > MOST_WORDS {
            return Err(None);
        }
        steps.push(step);
        Ok(steps.len() as StepId - 1)
    }

    /// Whether a pending node must get memory of its own, and not be computed along the way.
    fn is_stored(&self, id: NodeId, node: &Node, operation: &Operation) -> bool {
        let is_apart = match self.purpose {
            // The capture is to read the array, which may be changed in place between launches.
            Purpose::Run { capture } => node.is_outside(capture),
            Purpose::Show { done } => done.contains(&id),
        };
        // What an earlier kernel has computed along the way is being used again, so it is stored this
        // time. Otherwise a loop that reads its state would redo a chain that grows each round.
        let is_reused = node.was_fused && !node.is_expansion;
        is_apart || is_reused || node.is_running || matches!(operation, Operation::Reduce(_))
    }

    /// The step for a node's element at the positions that `access` gives.
    fn visit(&mut self, id: NodeId, access: AccessId) -> Gathered<StepId> {
        let node = &self.graph[id];
        // A node with one use is reached again only if its consumer is, which takes a second access.
        if (node.uses > 1 || !self.geometry.is_trivial())
            && let Some(visit) =
                self.visits.iter_mut().find(|visit| (visit.node, visit.access) == (id, access))
        {
            visit.uses += 1;
            return Ok(visit.step);
        }
        let step = match &node.state {
            State::Pending(operation) if !self.is_stored(id, node, operation) => {
                self.operation(node, operation, access)?
            }
            State::Pending(_) => {
                if !self.purpose.has_settled(self.graph, id) {
                    self.needs.push(id);
                }
                self.load(node, access, 0)?
            }
            State::Ready(stored) => {
                let access =
                    stored.layout.as_ref().map_or(access, |layout| self.geometry.through(access, layout));
                self.fused.bindings.reads.push(Arc::clone(&stored.buffer));
                self.load(node, access, stored.buffer.address())?
            }
            State::Failed(error) => return Err(Some(error.clone())),
            State::Vacant => unreachable!("an input is kept by its consumer"),
        };
        self.visits.push(Visit { node: id, access, step, uses: 1 });
        Ok(step)
    }

    #[inline]
    fn load(&mut self, node: &Node, access: AccessId, address: u64) -> Gathered<StepId> {
        self.fused.bindings.words.push(address);
        self.widest = self.widest.max(node.element.size);
        self.push(Step::Load { element: node.element.handle, access, read_only: true })
    }

    #[inline(always)]
    fn operation(&mut self, node: &Node, operation: &Operation, access: AccessId) -> Gathered<StepId> {
        match operation {
            Operation::Constant(words) => {
                words.iter().for_each(|&word| self.fused.bindings.words.push(word));
                self.push(Step::Constant(node.element.handle))
            }
            Operation::Copy => self.visit(node.inputs[0], access),
            Operation::View(layout) => {
                let access = self.geometry.through(access, layout);
                self.visit(node.inputs[0], access)
            }
            &Operation::Library(callee, blame) => {
                let operands = self.operands(node, access)?;
                self.push(Step::Call { callee, operands, blame })
            }
            Operation::User(closure, _) => {
                let operands = self.operands(node, access)?;
                self.structure.closures.push(closure.input());
                self.fused.closures.push(Arc::clone(closure));
                self.later_words += closure.word_count();
                self.push(Step::Invoke { operands })
            }
            Operation::Reduce(_) => unreachable!("a reduction is never part of an expression"),
        }
    }

    /// Lists the steps for an element-wise node's inputs as operands, and counts them.
    #[inline(always)]
    fn operands(&mut self, node: &Node, access: AccessId) -> Gathered<u16> {
        let start = self.operands.len();
        for &id in &node.inputs {
            let input = &self.graph[id];
            let is_constant = || match &input.state {
                State::Pending(constant @ Operation::Constant(_)) => !self.is_stored(id, input, constant),
                _ => false,
            };
            let access = if input.len == node.len || is_constant() {
                access
            } else {
                self.geometry.through(access, &Layout::contiguous(&input.shape).broadcast_to(&node.shape))
            };
            let operand = self.visit(id, access)?;
            self.operands.push(operand);
        }
        self.operands[start..].iter().for_each(|&operand| self.structure.operands.push(operand));
        self.operands.truncate(start);
        Ok(node.inputs.len() as u16)
    }

    /// Finds a buffer that the root can be written to, because each of its elements is read only for the
    /// root's element in the same place, and nothing will need it once the root has its value.
    pub fn donate(&mut self, root: &Node) {
        let graph = self.graph;
        let is_private =
            |visit: &Visit| (graph[visit.node].handles, graph[visit.node].uses) == (0, visit.uses);
        for visit in self.visits.iter().filter(|visit| is_private(visit)) {
            let node = &graph[visit.node];
            if let State::Ready(stored) = &node.state
                && let Step::Load { access: AccessId::IDENTITY, read_only, .. } =
                    &mut self.structure.steps[usize::from(visit.step)]
                && (node.element.size, stored.buffer.bytes()) == (root.element.size, root.bytes())
                // The node's reference, and the one among the kernel's reads.
                && Arc::strong_count(&stored.buffer) == 2
                && !stored.buffer.is_captured()
            {
                if self.visits.iter().filter(|visit| graph[visit.node].is_pending()).all(is_private) {
                    // What the buffer's other owners did comes before the write.
                    fence(Ordering::Acquire);
                    *read_only = false;
                    self.fused.donated = Some(Arc::clone(&stored.buffer));
                }
                return;
            }
        }
    }
}
