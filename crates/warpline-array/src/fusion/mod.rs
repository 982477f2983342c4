//! Turns a pending node, and the element-wise work beneath it, into one kernel.
//!
//! [`expression`] gathers the operations, and [`indexing`] the index arithmetic of their broadcasts
//! and views. Each yields a *structure*, which decides the kernel's code and is its key, and *words*,
//! which are its arguments: lengths, strides, addresses and scalars are only ever words. [`generate`]
//! turns the structure into closures for a [`strategy`] to call.

mod expression;
mod generate;
mod indexing;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_lang::lower::Refusal;
use warpline_lang::program::Program;
use warpline_runtime::backend::{Bindings, Buffer, CaptureId, Closure, Compiled, Outputs, error};
use warpline_runtime::{Device, Error, ErrorKind, Result};

use self::expression::{Gatherer, Scratch};
use crate::graph::{Graph, NodeId, Operation, State};
use crate::strategy::{self, Machine, Reducer};

/// Why a kernel is planned.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Run {
        capture: Option<CaptureId>,
    },
    /// To look at its code, as if the nodes that are `done` had values. The graph stays as it is.
    Show {
        done: &'a [NodeId],
    },
}

impl Purpose<'_> {
    /// Whether the node has a value or a failure, or is to be treated so.
    fn has_settled(self, graph: &Graph, id: NodeId) -> bool {
        !graph[id].is_pending() || matches!(self, Self::Show { done } if done.contains(&id))
    }
}

/// Why a kernel cannot be planned as things stand.
pub(crate) enum Obstacle {
    /// These nodes must be evaluated first.
    Needs(Vec<NodeId>),
    Failed(Error),
}

impl Obstacle {
    pub fn needs(self) -> Result<Vec<NodeId>> {
        match self {
            Self::Needs(nodes) => Ok(nodes),
            Self::Failed(error) => Err(error),
        }
    }
}

/// Everything that decides a kernel's code.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    /// What combines the expression's elements. With none, each is stored.
    reducer: Option<Reducer>,
    expression: expression::Structure,
    indexing: indexing::Structure,
}

/// A device's fused kernels, and room to plan the next in.
#[derive(Default)]
pub(crate) struct Fuser {
    kernels: FxHashMap<Structure, &'static Arc<Compiled>>,
    structure: Structure,
    scratch: Scratch,
}

#[derive(Default)]
enum Kernel {
    /// There is nothing to compute.
    #[default]
    None,
    Known(&'static Arc<Compiled>),
    New(Box<Structure>),
}

/// One kernel with its arguments, which can run without the graph.
///
/// Its words are the expression's, the indexing's, the strategy's, the addresses of the output and of
/// any scratch memory, and last the closures'.
#[derive(Default)]
pub(crate) struct Fused {
    kernel: Kernel,
    bindings: Bindings,
    /// They are bound late, since that looks at the arrays that they captured.
    closures: Vec<Arc<Closure>>,
    /// An input that nothing else will need, and that the output overwrites.
    donated: Option<Arc<Buffer>>,
    output_bytes: usize,
    /// `None` if the strategy takes no scratch memory.
    scratch_bytes: Option<usize>,
    blocks: usize,
}

impl Fuser {
    /// Plans the kernel for a pending node into `fused`, which must be new.
    pub fn plan(
        &mut self,
        graph: &mut Graph,
        root: NodeId,
        machine: Machine,
        purpose: Purpose<'_>,
        fused: &mut Fused,
    ) -> Result<(), Obstacle> {
        let Self { kernels, structure, scratch } = self;
        let node = &graph[root];
        fused.output_bytes = node.bytes();
        let reduction = match &node.state {
            _ if fused.output_bytes == 0 => return Ok(()),
            State::Pending(Operation::Reduce(reduction)) => Some(&**reduction),
            // A view of contiguous memory takes no kernel, so its input is stored.
            State::Pending(Operation::View(_)) => match &graph[node.inputs[0]].state {
                _ if !purpose.has_settled(graph, node.inputs[0]) => {
                    return Err(Obstacle::Needs(node.inputs.to_vec()));
                }
                State::Ready(input) if !input.is_contiguous() => None,
                State::Failed(_) => None,
                _ => return Ok(()),
            },
            _ => None,
        };

        let mut gatherer = Gatherer::new(graph, purpose, &mut structure.expression, scratch, fused);
        let len = if reduction.is_some() { graph[node.inputs[0]].len } else { node.len };
        match gatherer.gather(root) {
            Ok(()) if gatherer.needs.is_empty() => {}
            Ok(()) => return Err(Obstacle::Needs(gatherer.needs)),
            Err(Some(error)) => return Err(Obstacle::Failed(error)),
            Err(None) => return Err(too_large(graph, root, purpose)),
        }
        if reduction.is_none() && matches!(purpose, Purpose::Run { capture: None }) {
            gatherer.donate(node);
        }
        let (geometry, width) =
            (gatherer.geometry, machine.packet_width(gatherer.widest.max(node.element.size)));
        let words = &mut fused.bindings.words;
        structure.indexing = geometry.describe(len, width, words);
        structure.reducer = reduction.map(|(reducer, _)| *reducer);
        words.push(len as u64);
        fused.blocks = strategy::store_blocks(len, width);
        if let Some((_, identity)) = reduction {
            let (blocks, tiles) = machine.reduce_blocks(len, width);
            words.push(tiles as u64);
            words.extend_from_slice(identity);
            (fused.blocks, fused.scratch_bytes) =
                (blocks, Some(strategy::reduce_scratch_bytes(blocks, node.element.size)));
        }

        let is_run = matches!(purpose, Purpose::Run { .. });
        fused.kernel = match kernels.get(structure) {
            Some(kernel) if is_run => Kernel::Known(kernel),
            _ => Kernel::New(Box::new(structure.clone())),
        };
        if is_run {
            scratch.nodes().for_each(|id| graph[id].was_fused = true);
        }
        Ok(())
    }

    /// Keeps a kernel for as long as the process. If two threads compiled it at once, the first wins.
    pub fn remember(&mut self, structure: Structure, kernel: Arc<Compiled>) -> &'static Arc<Compiled> {
        self.kernels.entry(structure).or_insert_with(|| Box::leak(Box::new(kernel)))
    }
}

/// What to do about a kernel that would be too large: evaluate the root's inputs first, if that helps.
#[cold]
fn too_large(graph: &Graph, root: NodeId, purpose: Purpose<'_>) -> Obstacle {
    let has_work = |&input: &NodeId| !purpose.has_settled(graph, input) && !graph[input].inputs.is_empty();
    let needs: Vec<_> = graph[root].inputs.iter().copied().filter(has_work).collect();
    if !needs.is_empty() {
        return Obstacle::Needs(needs);
    }
    Obstacle::Failed(error(
        ErrorKind::LaunchLimit,
        "an array operation needs more arguments than the 4 KB that a kernel can take",
        &[("help", "capture less in the `device_fn!`: put a table in an `Array`, and capture that")],
    ))
}

impl Fused {
    /// The IR of a kernel that was planned for show, if the node takes one.
    pub fn program(&self) -> Option<Result<Program, Box<Refusal>>> {
        if let Kernel::New(structure) = &self.kernel { Some(generate::program(structure)) } else { None }
    }

    /// Starts the kernel, and returns the buffer that will hold the root's elements.
    pub fn run(
        &mut self,
        device: &Device,
        remember: impl FnOnce(Structure, Arc<Compiled>) -> &'static Arc<Compiled>,
    ) -> Result<Arc<Buffer>> {
        // SAFETY: the kernel writes each of the output's elements, and the scratch is filled below.
        let allocate = |bytes| unsafe { Buffer::uninitialized(device, bytes) };
        let kernel = match std::mem::take(&mut self.kernel) {
            Kernel::None => return allocate(0),
            Kernel::Known(kernel) => kernel,
            Kernel::New(structure) => {
                let kernel = Compiled::build(device, || generate::program(&structure))?;
                remember(*structure, kernel)
            }
        };
        // A launch that fails is tried again, and must then find its inputs as they were.
        let donated = self.donated.take().filter(|_| !kernel.has_children());
        let output = donated.map_or_else(|| allocate(self.output_bytes), Ok)?;
        let scratch = self.scratch_bytes.filter(|&bytes| bytes > 0).map(allocate).transpose()?;
        let (bindings, mut writes) = (&mut self.bindings, SmallVec::<[_; 2]>::new());
        bindings.words.push(output.address());
        writes.push(&output);
        if self.scratch_bytes.is_some() {
            bindings.words.push(scratch.as_ref().map_or(0, |scratch| scratch.address()));
        }
        if let Some(scratch) = &scratch {
            scratch.fill(0)?;
            writes.push(scratch);
        }
        for closure in std::mem::take(&mut self.closures) {
            closure.bind(bindings)?;
        }
        let (grid, block) =
            ([u32::try_from(self.blocks).unwrap_or(u32::MAX), 1, 1], [strategy::BLOCK as u32, 1, 1]);
        // SAFETY: the words are in the order that `generate` declares them, and each layout was made
        // to lie within its buffer.
        unsafe { kernel.run(grid, block, 0, &bindings.words, &bindings.reads, &writes, Outputs::Computed)? };
        drop(writes);
        bindings.reads.clear();
        Ok(output)
    }
}
