//! The graph of a device's array values: each node is an operation that is pending, or the memory that it
//! filled.
//!
//! Nodes live in one table and are counted by hand, so an operation costs no allocation and no atomic
//! instruction, and the fuser knows exactly who else needs a value.

use std::ops::{Index, IndexMut};
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use warpline_lang::Element;
use warpline_lang::definition::Callee;
use warpline_lang::program::TypeHandle;
use warpline_runtime::Error;
use warpline_runtime::backend::{Buffer, CaptureId, Closure};

use crate::layout::Layout;
use crate::strategy::Reducer;

/// An expansion that has been extended after a read this many times is a loop's state, and worth storing.
const MOST_REGROWTHS: u8 = 3;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ElementType {
    pub handle: TypeHandle,
    pub size: usize,
}

impl ElementType {
    pub fn of<T: Element>() -> Self {
        Self { handle: TypeHandle::of::<T>(), size: size_of::<T>() }
    }
}

/// A value as a kernel's arguments.
pub(crate) type Words = SmallVec<[u64; 4]>;

/// How to compute a node from its inputs. Those of an element-wise operation are broadcast to its shape.
pub(crate) enum Operation {
    /// The same value everywhere. It goes to a kernel as an argument, so the kernel serves every value.
    Constant(Words),
    /// The input's elements, in contiguous memory of their own.
    Copy,
    /// One of our functions of the inputs' elements. If it can panic, this line of the user's takes the blame.
    Library(Callee, Option<&'static Location<'static>>),
    /// A `device_fn!` of the inputs' elements, and the memory of the arrays that it captured.
    User(Arc<Closure>, Vec<Arc<Buffer>>),
    /// The input's elements at these of its row-major positions.
    View(Arc<Layout>),
    /// All the input's elements, combined with each other and with this identity.
    Reduce(Box<(Reducer, Words)>),
}

/// Where a node's elements are.
#[derive(Clone)]
pub(crate) struct Stored {
    pub buffer: Arc<Buffer>,
    /// In elements. `None` is row-major from the buffer's start.
    pub layout: Option<Arc<Layout>>,
}

impl Stored {
    pub fn is_contiguous(&self) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.is_contiguous())
    }

    /// The position of the first element.
    pub fn offset(&self) -> usize {
        self.layout.as_ref().map_or(0, |layout| layout.offset)
    }
}

pub(crate) enum State {
    Pending(Operation),
    Ready(Stored),
    /// It has no value, and never will.
    Failed(Error),
    /// The table has no node here.
    Vacant,
}

/// The position of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(u32);

/// One array value. It never changes while anything but a single handle refers to it.
pub(crate) struct Node {
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub len: usize,
    pub state: State,
    /// Empty unless it is pending.
    pub inputs: Vec<NodeId>,
    /// How many references it has from outside the graph.
    pub handles: usize,
    /// How often it is an input.
    pub uses: usize,
    /// At least the length of the longest chain of pending operations that ends here.
    pub depth: usize,
    /// About how many bytes its value keeps allocated. What it reaches in two ways may count twice.
    pub held_bytes: usize,
    /// Whether some thread is computing it, outside the graph's lock.
    pub is_running: bool,
    /// Whether its operation has been fused into some consumer's kernel already.
    pub was_fused: bool,
    /// Whether it is cheaper to compute again than to store: it is pending, and larger than its sources.
    pub is_expansion: bool,
    /// How often the expansion that ends here was fused into a kernel, and then extended.
    regrowths: u8,
    /// The capture during which it was made. It is part of what that one's CUDA graph replays, and no other's.
    pub capture: Option<CaptureId>,
    /// Its position in [`Graph::pending`].
    pending_position: usize,
}

impl Node {
    fn vacant(element: ElementType) -> Self {
        Self {
            element,
            shape: Vec::new(),
            len: 0,
            state: State::Vacant,
            inputs: Vec::new(),
            handles: 0,
            uses: 0,
            depth: 0,
            held_bytes: 0,
            is_running: false,
            was_fused: false,
            is_expansion: false,
            regrowths: 0,
            capture: None,
            pending_position: 0,
        }
    }

    /// The size of its elements, or `usize::MAX` if that overflows, which no allocation can meet.
    pub fn bytes(&self) -> usize {
        self.len.saturating_mul(self.element.size)
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending(_))
    }

    /// Whether a capture is in progress that it is no part of, however late it is evaluated.
    #[inline]
    pub fn is_outside(&self, capture: Option<CaptureId>) -> bool {
        capture.is_some() && self.capture != capture
    }
}

/// States that the graph is done with. They are dropped after its lock is released, since freeing memory
/// can wait for the device, and a closure holds arrays.
pub(crate) type Discarded = SmallVec<[State; 2]>;

type Test<'a> = &'a dyn Fn(&Node) -> bool;

#[derive(Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    vacant: Vec<NodeId>,
    pending: Vec<NodeId>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl IndexMut<NodeId> for Graph {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl Graph {
    /// Adds a node that nothing refers to yet. `shape` must have passed `checked_len`.
    #[inline(always)]
    pub fn add(
        &mut self,
        element: ElementType,
        shape: &[usize],
        state: State,
        inputs: &[NodeId],
        capture: Option<CaptureId>,
    ) -> NodeId {
        let id = self.vacant.pop().unwrap_or_else(|| self.grow(element));
        let (len, is_pending) = (shape.iter().product(), matches!(state, State::Pending(_)));
        let (mut depth, mut held_bytes, mut is_expansion, mut regrowths) = (0, 0usize, is_pending, 0);
        for &input in inputs {
            let input = &mut self[input];
            input.uses += 1;
            depth = depth.max(input.depth + 1);
            held_bytes = held_bytes.saturating_add(input.held_bytes);
            is_expansion &= input.len < len || input.is_expansion;
            if input.is_expansion {
                regrowths = regrowths.max(input.regrowths + u8::from(input.was_fused));
            }
        }
        is_expansion &= regrowths < MOST_REGROWTHS;
        let pending_position = self.pending.len();
        if is_pending {
            self.pending.push(id);
        }
        // Field by field, which keeps the room that the last node here had for its shape and inputs.
        let node = &mut self[id];
        node.shape.clear();
        shape.iter().for_each(|&axis| node.shape.push(axis));
        inputs.iter().for_each(|&input| node.inputs.push(input));
        (node.element, node.len, node.state, node.depth) = (element, len, state, depth);
        node.held_bytes = if is_pending { held_bytes } else { node.bytes() };
        (node.was_fused, node.is_expansion, node.regrowths, node.capture) =
            (false, is_expansion, regrowths, capture);
        node.pending_position = pending_position;
        id
    }

    #[cold]
    fn grow(&mut self, element: ElementType) -> NodeId {
        let id = NodeId(self.nodes.len().try_into().expect("a device has at most 2^32 arrays"));
        self.nodes.push(Node::vacant(element));
        id
    }

    /// Replaces a node's state with one that needs no inputs, and lets go of those.
    pub fn settle(&mut self, id: NodeId, outcome: State, discarded: &mut Discarded) {
        let node = &mut self[id];
        (node.depth, node.held_bytes, node.is_expansion) = (0, node.bytes(), false);
        if node.is_pending() {
            let position = node.pending_position;
            self.pending.swap_remove(position);
            if let Some(&moved) = self.pending.get(position) {
                self[moved].pending_position = position;
            }
        }
        match std::mem::replace(&mut self[id].state, outcome) {
            // The commonest by far, and it owns nothing.
            library @ State::Pending(Operation::Library(..)) => std::mem::forget(library),
            old @ (State::Ready(_) | State::Pending(Operation::User(..))) => discarded.push(old),
            _ => {}
        }
        while let Some(input) = self[id].inputs.pop() {
            self[input].uses -= 1;
            self.remove_if_unused(input, discarded);
        }
    }

    #[inline]
    pub fn remove_if_unused(&mut self, id: NodeId, discarded: &mut Discarded) {
        if (self[id].handles, self[id].uses) == (0, 0) {
            self.settle(id, State::Vacant, discarded);
            self.vacant.push(id);
        }
    }

    /// The nearest pending nodes above this one that have handles. Evaluating those frees all that lies
    /// between.
    pub fn named_readers(&self, id: NodeId) -> Vec<NodeId> {
        self.named_above(&|node| node.inputs.contains(&id), &|node| node.handles == 0)
    }

    /// All the pending nodes with handles whose values depend on some buffers.
    pub fn named_dependants(&self, is_wanted: &dyn Fn(&Buffer) -> bool) -> Vec<NodeId> {
        let reads = |node: &Node| match &node.state {
            State::Ready(stored) => is_wanted(&stored.buffer),
            State::Pending(Operation::User(_, captured)) => captured.iter().any(|buffer| is_wanted(buffer)),
            _ => false,
        };
        self.named_above(&reads, &|_| true)
    }

    /// The pending nodes with handles that are targets, or that reach one through inputs that are all open.
    fn named_above(&self, is_target: Test<'_>, is_open: Test<'_>) -> Vec<NodeId> {
        fn reaches(
            graph: &Graph,
            id: NodeId,
            tests: [Test<'_>; 2],
            known: &mut FxHashMap<NodeId, bool>,
        ) -> bool {
            if let Some(&answer) = known.get(&id) {
                return answer;
            }
            let [is_target, is_open] = tests;
            let leads = |&input: &NodeId| is_open(&graph[input]) && reaches(graph, input, tests, known);
            let answer = is_target(&graph[id]) || graph[id].inputs.iter().any(leads);
            known.insert(id, answer);
            answer
        }
        let mut known = FxHashMap::default();
        let is_found =
            |&id: &NodeId| self[id].handles > 0 && reaches(self, id, [is_target, is_open], &mut known);
        self.pending.iter().copied().filter(is_found).collect()
    }

    /// Corrects a pending node's `held_bytes`, and gives the part of them that no handle keeps.
    pub fn recount_held_bytes(&mut self, id: NodeId) -> usize {
        let (mut seen, mut frontier) = (FxHashSet::default(), vec![id]);
        let (mut held, mut unnamed) = (0usize, 0usize);
        while let Some(next) = frontier.pop() {
            let node = &self[next];
            frontier.extend(node.inputs.iter().filter(|&&input| seen.insert(input)));
            if let State::Ready(stored) = &node.state {
                held += stored.buffer.bytes();
                let is_unnamed = node.handles == 0 && Arc::strong_count(&stored.buffer) == 1;
                unnamed += if is_unnamed { stored.buffer.bytes() } else { 0 };
            }
        }
        self[id].held_bytes = held;
        unnamed
    }
}
