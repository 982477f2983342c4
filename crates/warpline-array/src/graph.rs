//! The graph of array values: each node is an operation that is pending, or the memory that it filled.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;
use warpline_lang::data::Encoder;
use warpline_lang::definition::Callee;
use warpline_lang::program::TypeHandle;
use warpline_lang::{Data, Element};
use warpline_runtime::backend::{Buffer, Closure, is_capturing};
use warpline_runtime::{Device, Error};

use crate::layout::{Layout, Shape};
use crate::strategy::Reducer;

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

/// A value that goes to a kernel as an argument, so that the kernel serves every value.
#[derive(Clone, Debug)]
pub(crate) struct Immediate {
    pub ty: TypeHandle,
    pub words: SmallVec<[u64; 4]>,
}

impl Immediate {
    pub fn of<T: Data>(value: &T) -> Self {
        Self { ty: TypeHandle::of::<T>(), words: Encoder::words_of(value) }
    }
}

/// An input of an element-wise operation.
#[derive(Clone)]
pub(crate) enum Input {
    Array(Arc<Node>),
    Immediate(Immediate),
}

/// What an element-wise operation does to each element.
#[derive(Clone)]
pub(crate) enum Function {
    /// Gives its one input.
    Identity,
    /// One of ours. If it can panic, the user's line that asked for it takes the blame.
    Library(Callee, Option<&'static Location<'static>>),
    /// A `device_fn!`.
    User(Closure),
}

/// How to compute a node.
#[derive(Clone)]
pub(crate) enum Operation {
    /// A function of the inputs' elements, each input broadcast to the node's shape.
    Map(Function, SmallVec<[Input; 2]>),
    /// The input's elements at these of its row-major positions.
    View(Arc<Node>, Layout),
    /// All the input's elements, combined by an associative and commutative function.
    Reduce { input: Arc<Node>, reducer: Reducer, identity: Immediate },
}

impl Operation {
    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Node>> {
        let (many, one): (&[Input], _) = match self {
            Self::Map(_, inputs) => (inputs, None),
            Self::View(input, _) | Self::Reduce { input, .. } => (&[], Some(input)),
        };
        many.iter()
            .filter_map(|input| if let Input::Array(node) = input { Some(node) } else { None })
            .chain(one)
    }
}

/// A buffer, as arrays share it. Other holders of the buffer, such as a captured graph, do not count
/// as sharing, or writing to the array would move it away from them.
pub(crate) struct Storage(pub Arc<Buffer>);

/// Where a node's elements are.
#[derive(Clone)]
pub(crate) struct Stored {
    pub storage: Arc<Storage>,
    /// In elements.
    pub layout: Layout,
}

impl Stored {
    pub fn contiguous(buffer: Arc<Buffer>, shape: &[usize]) -> Self {
        Self { storage: Arc::new(Storage(buffer)), layout: Layout::contiguous(shape) }
    }
}

pub(crate) enum State {
    Pending(Operation),
    Ready(Stored),
    /// Its kernel panicked, so it has no value.
    Failed(Error),
}

/// One array value. It never changes while anything but a single `Array` refers to it.
pub(crate) struct Node {
    pub device: Device,
    pub element: ElementType,
    pub shape: Shape,
    pub len: usize,
    /// Locked for the whole of an evaluation. A node is locked before its inputs, never after.
    state: Mutex<State>,
    /// The longest chain of pending operations that ends here, or an overestimate; 0 once evaluated.
    depth: AtomicUsize,
    /// How many `Array`s refer to it.
    pub handles: AtomicUsize,
    /// Whether its operation has been fused into some consumer's kernel already.
    pub was_fused: AtomicBool,
    /// Whether it is cheaper to compute again than to store: it is larger than what it is made from.
    pub is_expansion: bool,
    /// Whether it was made while a graph was being captured, and so is part of what that replays.
    pub is_captured: bool,
    /// The nodes that were made from it, some of which may be gone or evaluated.
    consumers: Mutex<SmallVec<[Weak<Node>; 2]>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Node {
    /// `shape` must have passed `checked_len`.
    pub fn new(device: &Device, element: ElementType, shape: Shape, state: State) -> Arc<Self> {
        let len = shape.iter().product();
        let (mut depth, mut is_expansion) = (0, false);
        if let State::Pending(operation) = &state {
            depth = 1 + operation.inputs().map(|input| input.depth()).max().unwrap_or(0);
            is_expansion =
                operation.inputs().all(|input| input.len < len || (input.is_expansion && input.depth() > 0));
        }
        let node = Arc::new(Self {
            device: device.clone(),
            element,
            shape,
            len,
            state: Mutex::new(state),
            depth: depth.into(),
            handles: 0.into(),
            was_fused: false.into(),
            is_expansion,
            is_captured: is_capturing(device),
            consumers: Mutex::default(),
        });
        if let State::Pending(operation) = &*node.state() {
            operation.inputs().for_each(|input| input.add_consumer(Arc::downgrade(&node)));
        }
        node
    }

    fn add_consumer(&self, consumer: Weak<Self>) {
        let mut consumers = lock(&self.consumers);
        if consumers.len() == consumers.capacity() {
            // Sweep, and leave as much room again so that sweeps take constant time on average.
            consumers.retain(|other| other.strong_count() > 0);
            let live = consumers.len();
            consumers.reserve(live);
        }
        consumers.push(consumer);
    }

    /// The nodes that still need this one's value.
    pub fn pending_consumers(&self) -> Vec<Arc<Self>> {
        let consumers: Vec<_> = lock(&self.consumers).iter().filter_map(Weak::upgrade).collect();
        consumers.into_iter().filter(|consumer| consumer.depth() > 0).collect()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Replaces the pending operation, which lets go of its inputs.
    pub fn settle(&self, state: &mut State, outcome: State) {
        *state = outcome;
        self.depth.store(0, Ordering::Relaxed);
    }

    pub fn depth(&self) -> usize {
        self.depth.load(Ordering::Relaxed)
    }

    /// The size of its elements, or `usize::MAX` if that overflows, which no allocation can meet.
    pub fn bytes(&self) -> usize {
        self.len.saturating_mul(self.element.size)
    }
}
