//! Lists the nodes that an evaluation involves, and sums up all that its schedule depends on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use warpline_runtime::Error;
use warpline_runtime::backend::CaptureId;

use crate::graph::{Function, Graph, Node, NodeId, Operation, Operator, State, Ticket};

/// Why nodes are evaluated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// Their values are wanted.
    #[default]
    Read,
    /// What they read is about to be written, so a view must not share its memory.
    Detach,
    /// The chain is too long. What else is in use along it is stored too, or it would be computed again.
    Shorten,
    /// Their values are wanted, but there are many, so only those that have something in common share a pass.
    Survey,
    /// The same for the first half of the roots, each of which may take the memory of its like in the second.
    Overwrite,
}

/// The circumstances of an evaluation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub purpose: Purpose,
    pub fuses: bool,
    pub capture: Option<CaptureId>,
}

/// Why an evaluation cannot be planned as things stand.
pub(crate) enum Obstacle {
    /// This node is no part of the capture, and must be evaluated outside it.
    Outside(NodeId),
    /// Another thread is computing a node.
    Running,
    Failed(Error),
}

/// A node's part in an evaluation.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub id: NodeId,
    /// How often it is an input of other members.
    uses: usize,
    pub is_root: bool,
    /// Whether anything but the other members refers to it.
    pub is_kept: bool,
    /// Whether it is stored in row-major order, in memory that no other node has.
    pub is_sole: bool,
    /// Whether a CUDA graph uses its memory.
    pub is_captured: bool,
}

/// The pending nodes beneath some roots and the stored ones that they read, each after its inputs.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub members: Vec<Member>,
    /// Each new value, and the stored one whose memory it may take.
    pub successions: Vec<(usize, usize)>,
    pub request: Request,
    pub ticket: Ticket,
    /// Snapshots with equal keys can share a schedule. It has shapes, but no addresses and no scalars.
    pub key: Key,
}

/// Takes down whatever is hashed into it.
#[derive(Default)]
pub(crate) struct Key(pub Vec<u64>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        self.0.extend(bytes.chunks(8).map(word));
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

impl Key {
    #[inline]
    fn function(&mut self, function: &Function) {
        // A function's address also decides its types, and whether it is costly.
        match function {
            Function::Library { callee, blame, .. } => {
                (callee, blame.map_or(0, |at| std::ptr::from_ref(at).addr())).hash(self)
            }
            Function::User(closure, _) => (closure.callee(), 1usize).hash(self),
            Function::Cotangent(of, operand) => {
                (2usize, operand).hash(self);
                self.function(of);
            }
        }
    }

    fn operator(&mut self, operator: &Operator) {
        self.function(&operator.function);
        operator.identity.hash(self);
    }

    #[inline]
    fn operation(&mut self, operation: &Operation) {
        std::mem::discriminant(operation).hash(self);
        match operation {
            Operation::Apply(function) => self.function(function),
            Operation::View(layout) => layout.hash(self),
            Operation::Extend { axis, start, edge } => (axis, start, edge).hash(self),
            Operation::Reduce(reduction) => {
                self.operator(&reduction.operator);
                reduction.rows.hash(self);
            }
            Operation::Scan(scan) => {
                self.operator(&scan.operator);
                (scan.rows, scan.finish, &scan.serial).hash(self);
            }
            Operation::Update { layout, is_mutation } => (layout, is_mutation).hash(self),
            Operation::Scatter(update) => update.hash(self),
            Operation::Routine(_, intake) => intake.hash(self),
            Operation::Constant(_)
            | Operation::Position
            | Operation::Unwritten
            | Operation::Copy
            | Operation::Stage
            | Operation::Fetch
            | Operation::Select => {}
        }
    }
}

/// The inputs that a node's value is computed from. One with no bytes needs none.
#[inline]
pub(super) fn needed_inputs(node: &Node) -> &[NodeId] {
    if node.bytes() == 0 { &[] } else { &node.inputs }
}

impl Snapshot {
    /// Starts afresh from these roots. Each member's `reached` then has its number.
    pub fn take(&mut self, graph: &mut Graph, roots: &[NodeId], request: Request) -> Result<(), Obstacle> {
        self.members.clear();
        self.key.0.clear();
        (self.request, self.ticket) = (request, graph.new_ticket());
        for &root in roots {
            let number = self.visit(graph, root)?;
            self.members[number].is_root = true;
        }
        self.successions.clear();
        if request.purpose == Purpose::Overwrite {
            let (new, old) = roots.split_at(roots.len() / 2);
            let member = |&root: &NodeId| graph[root].reached.1;
            // A stored view, or a closure, would read the memory unknown to the planner.
            let is_alone =
                |&old: &NodeId| graph[old].stored().is_some_and(|old| Arc::strong_count(&old.buffer) == 1);
            let pairs = new.iter().zip(old).filter(|pair| is_alone(pair.1));
            self.successions.extend(pairs.map(|(new, old)| (member(new), member(old))));
            self.successions.hash(&mut self.key);
        }
        for member in &mut self.members {
            let node = &graph[member.id];
            member.is_kept = node.handles > 0 || node.uses > member.uses;
            if let Some(stored) = node.stored().filter(|stored| !member.is_kept && stored.layout.is_none()) {
                member.is_sole = stored.is_unshared();
                member.is_captured = stored.buffer.is_captured();
                // What the buffer's other owners did comes before any write.
                fence(Ordering::Acquire);
            }
            let flags = [
                member.is_root,
                member.is_kept,
                member.is_sole,
                member.is_captured,
                node.was_fused,
                node.is_expansion,
            ];
            self.key.write_usize(flags.into_iter().fold(0, |word, flag| word << 1 | usize::from(flag)));
        }
        let flags = usize::from(request.fuses) << 1 | usize::from(request.capture.is_some());
        (request.purpose, flags, self.members.len()).hash(&mut self.key);
        Ok(())
    }

    fn visit(&mut self, graph: &mut Graph, id: NodeId) -> Result<usize, Obstacle> {
        let node = &graph[id];
        match &node.state {
            _ if node.reached.0 == self.ticket => return Ok(node.reached.1),
            State::Failed(error) => return Err(Obstacle::Failed(error.clone())),
            State::Pending(_) if graph.is_running(id) => return Err(Obstacle::Running),
            // The capture is to read the array, which may be changed in place between launches.
            State::Pending(_) if node.is_outside(self.request.capture) => return Err(Obstacle::Outside(id)),
            _ => {}
        }
        for position in 0..needed_inputs(node).len() {
            let input = self.visit(graph, graph[id].inputs[position])?;
            self.members[input].uses += 1;
        }
        let (node, key) = (&graph[id], &mut self.key);
        let inputs = needed_inputs(node);
        node.element.handle.hash(key);
        key.write_usize(node.shape.len() << 32 | inputs.len() << 1 | usize::from(node.is_pending()));
        node.shape.iter().for_each(|&len| key.write_usize(len));
        inputs.iter().for_each(|&input| key.write_usize(graph[input].reached.1));
        match &node.state {
            State::Pending(operation) => key.operation(operation),
            _ => node.stored().and_then(|stored| stored.layout.as_deref()).hash(key),
        }
        graph[id].reached = (self.ticket, self.members.len());
        self.members.push(Member {
            id,
            uses: 0,
            is_root: false,
            is_kept: false,
            is_sole: false,
            is_captured: false,
        });
        Ok(self.members.len() - 1)
    }
}
