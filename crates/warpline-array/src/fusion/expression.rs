//! Gathers the pending element-wise nodes beneath a root into a list of steps.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;
use warpline_lang::definition::Callee;
use warpline_lang::program::Input as KernelInput;
use warpline_runtime::Error;
use warpline_runtime::backend::{Bindings, Buffer, is_capturing};

use super::indexing::{AccessId, Geometry};
use crate::graph::{ElementType, Function, Input, Node, Operation, State, Storage};
use crate::layout::Layout;

/// The most steps in one kernel. The driver's compiler takes time in proportion.
const MOST_STEPS: usize = 256;

/// The most words of arguments for the steps and the indexing. Any GPU takes 512 in all.
const MOST_WORDS: usize = 448;

/// The position of a step.
pub(super) type StepId = u16;

/// One value that is computed for each element.
#[derive(Clone, Hash)]
pub(super) enum Step {
    /// An element of a buffer, whose address is one word.
    Load { element: ElementType, access: AccessId, read_only: bool },
    /// A scalar or a `device_fn!` that is passed in, with the words that its kind has.
    Argument(KernelInput),
    /// One of our functions of earlier steps.
    Call(Callee, SmallVec<[StepId; 3]>, Option<&'static Location<'static>>),
    /// The closure of an earlier step, called on others.
    Invoke(StepId, SmallVec<[StepId; 3]>),
}

/// The steps in order, and which of them is the result.
#[derive(Clone, Default, Hash)]
pub(super) struct Structure {
    pub steps: Vec<Step>,
    pub result: StepId,
}

/// Why a kernel cannot be planned as things stand.
pub(crate) enum Obstacle {
    /// It would be too large, unless the root's inputs are evaluated first.
    TooLarge,
    /// An input has no value.
    Failed(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A node as reached through one access.
struct Visit {
    /// Holding the node keeps its address from being reused by another.
    node: Arc<Node>,
    access: AccessId,
    step: StepId,
    /// How many of the expression's operations use it.
    uses: usize,
    /// Its memory, if it is loaded.
    storage: Option<Arc<Storage>>,
}

/// Makes a node that cannot be fused available. For a real run, that evaluates it.
type Materialize<'a> = &'a mut dyn FnMut(&Arc<Node>) -> Result<(), Error>;

/// An expression that is being gathered.
pub(crate) struct Expression<'a> {
    structure: Structure,
    bindings: Bindings,
    geometry: Geometry,
    visits: Vec<Visit>,
    materialize: Materialize<'a>,
    /// Whether this is only for looking at, and must leave the graph as it is.
    is_dry_run: bool,
}

pub(super) struct Finished {
    pub structure: Structure,
    pub bindings: Bindings,
    pub geometry: Geometry,
}

impl<'a> Expression<'a> {
    pub fn new(materialize: Materialize<'a>, is_dry_run: bool) -> Self {
        Self {
            structure: Structure { steps: Vec::with_capacity(16), result: 0 },
            bindings: Bindings::default(),
            geometry: Geometry::default(),
            visits: Vec::with_capacity(16),
            materialize,
            is_dry_run,
        }
    }

    /// Makes the expression give this node's elements.
    pub(super) fn add_root(&mut self, node: &Arc<Node>) -> Result<(), Obstacle> {
        self.structure.result = self.visit(node, AccessId::IDENTITY)?;
        Ok(())
    }

    /// The same for a node that the caller has locked.
    pub(super) fn add_root_operation(&mut self, node: &Node, operation: &Operation) -> Result<(), Obstacle> {
        self.structure.result = self.operation(node, operation, AccessId::IDENTITY)?;
        Ok(())
    }

    fn push(&mut self, step: Step) -> Result<StepId, Obstacle> {
        let steps = &mut self.structure.steps;
        if steps.len() == MOST_STEPS || self.bindings.words.len() + self.geometry.most_words() > MOST_WORDS {
            return Err(Obstacle::TooLarge);
        }
        steps.push(step);
        Ok(steps.len() as StepId - 1)
    }

    /// The step for a node's element at the positions that `access` gives.
    fn visit(&mut self, node: &Arc<Node>, access: AccessId) -> Result<StepId, Obstacle> {
        let mut seen = false;
        for visit in self.visits.iter_mut().filter(|visit| Arc::ptr_eq(&visit.node, node)) {
            if visit.access == access {
                visit.uses += 1;
                return Ok(visit.step);
            }
            seen = true;
        }
        // What an earlier kernel has computed along the way is being used again, so it is stored
        // this time. Otherwise a loop that reads its state would redo a chain that grows each round.
        let is_reused = || !seen && !node.is_expansion && node.was_fused.load(Ordering::Relaxed);
        let predates_capture = || !node.is_captured && is_capturing(&node.device);
        let mut state = node.state();
        if let State::Pending(operation) = &*state
            && (matches!(operation, Operation::Reduce { .. }) || is_reused() || predates_capture())
        {
            drop(state);
            (self.materialize)(node)?;
            state = node.state();
        }
        let (step, storage) = match &*state {
            State::Failed(error) => return Err(error.clone().into()),
            State::Ready(stored) => {
                let access = self.geometry.through(access, &stored.layout);
                self.bindings.reads.push(Arc::clone(&stored.storage.0));
                (self.load(node, access, stored.storage.0.address())?, Some(Arc::clone(&stored.storage)))
            }
            State::Pending(Operation::Reduce { .. }) => (self.load(node, access, 0)?, None),
            State::Pending(operation) => (self.operation(node, operation, access)?, None),
        };
        drop(state);
        self.visits.push(Visit { node: Arc::clone(node), access, step, uses: 1, storage });
        Ok(step)
    }

    fn load(&mut self, node: &Node, access: AccessId, address: u64) -> Result<StepId, Obstacle> {
        self.bindings.words.push(address);
        self.push(Step::Load { element: node.element, access, read_only: true })
    }

    fn operation(
        &mut self,
        node: &Node,
        operation: &Operation,
        access: AccessId,
    ) -> Result<StepId, Obstacle> {
        let (function, inputs) = match operation {
            Operation::Map(function, inputs) => (function, inputs),
            Operation::View(input, layout) => {
                let access = self.geometry.through(access, layout);
                return self.visit(input, access);
            }
            Operation::Reduce { .. } => unreachable!("a reduction is never part of an expression"),
        };
        let mut operands = SmallVec::new();
        for input in inputs {
            operands.push(match input {
                Input::Array(input) if input.len == node.len => self.visit(input, access)?,
                Input::Array(input) => {
                    let access = self
                        .geometry
                        .through(access, &Layout::contiguous(&input.shape).broadcast_to(&node.shape));
                    self.visit(input, access)?
                }
                Input::Immediate(value) => {
                    self.bindings.words.extend_from_slice(&value.words);
                    self.push(Step::Argument(KernelInput::Value(value.ty)))?
                }
            });
        }
        match function {
            Function::Identity => Ok(operands[0]),
            Function::Library(callee, location) => self.push(Step::Call(*callee, operands, *location)),
            Function::User(closure) => {
                let input =
                    if self.is_dry_run { closure.input() } else { closure.bind(&mut self.bindings)? };
                let closure = self.push(Step::Argument(input))?;
                self.push(Step::Invoke(closure, operands))
            }
        }
    }

    /// The size of each kind of element that is loaded.
    pub(super) fn element_sizes(&self) -> impl Iterator<Item = usize> {
        let size =
            |step: &Step| if let Step::Load { element, .. } = step { Some(element.size) } else { None };
        self.structure.steps.iter().filter_map(size)
    }

    /// A buffer that the root can be written to, because each of its elements is read only for the
    /// root's element in the same place, and nothing will need it once the root has its value.
    pub(super) fn donate(&mut self, root: &Node) -> Option<Arc<Buffer>> {
        // The one other reference is the visit's own.
        let is_private = |visit: &Visit| Arc::strong_count(&visit.node) == visit.uses + 1;
        let fits = |visit: &&Visit| {
            let Some(storage) = &visit.storage else { return false };
            let step = &self.structure.steps[usize::from(visit.step)];
            is_private(visit)
                && matches!(step, Step::Load { element, access: AccessId::IDENTITY, .. } if element.size == root.element.size)
                && storage.0.bytes() == root.bytes()
                && !storage.0.is_captured()
                // The node's and the visit's; the storage's and that in `reads`.
                && (Arc::strong_count(storage), Arc::strong_count(&storage.0)) == (2, 2)
        };
        let donor = self.visits.iter().find(fits)?;
        if self.is_dry_run
            || is_capturing(&root.device)
            || !self.visits.iter().filter(|visit| visit.storage.is_none()).all(is_private)
        {
            return None;
        }
        if let Step::Load { read_only, .. } = &mut self.structure.steps[usize::from(donor.step)] {
            *read_only = false;
        }
        donor.storage.as_ref().map(|storage| Arc::clone(&storage.0))
    }

    pub(super) fn finish(self) -> Finished {
        if !self.is_dry_run {
            self.visits.iter().for_each(|visit| visit.node.was_fused.store(true, Ordering::Relaxed));
        }
        Finished { structure: self.structure, bindings: self.bindings, geometry: self.geometry }
    }
}
