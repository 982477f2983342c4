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

use smallvec::SmallVec;
use warpline_lang::lower::Refusal;
use warpline_lang::program::Program;
use warpline_runtime::Result;
use warpline_runtime::backend::{Bindings, Buffer, Outputs, push_key};

pub(crate) use expression::{Expression, Obstacle};

use crate::graph::{ElementType, Immediate, Node, Operation};
use crate::strategy::{self, Machine, Reducer};

/// What a kernel does with the expression's elements.
#[derive(Clone, Copy, Hash)]
enum Consumer {
    /// Stores each.
    Store,
    /// Combines them all with this function.
    Reduce(Reducer),
}

/// Everything that decides a kernel's code.
#[derive(Hash)]
struct Structure {
    consumer: Consumer,
    element: ElementType,
    expression: expression::Structure,
    indexing: indexing::Structure,
}

/// One kernel with its arguments, ready to compute a node.
pub(crate) struct Fused {
    structure: Structure,
    /// The expression's words, then the indexing's.
    bindings: Bindings,
    /// An input that nothing else will need, and that the output overwrites.
    donated: Option<Arc<Buffer>>,
    /// How many elements the expression has.
    len: usize,
    identity: Option<Immediate>,
    machine: Machine,
}

impl Fused {
    /// Plans the kernel for `operation`, which is that of `root`.
    pub fn plan(
        root: &Node,
        operation: &Operation,
        mut expression: Expression,
        machine: Machine,
    ) -> Result<Self, Obstacle> {
        let (consumer, len, identity) = match operation {
            Operation::Reduce { input, reducer, identity } => {
                expression.add_root(input)?;
                (Consumer::Reduce(*reducer), input.len, Some(identity.clone()))
            }
            _ => {
                expression.add_root_operation(root, operation)?;
                (Consumer::Store, root.len, None)
            }
        };
        let donated = matches!(consumer, Consumer::Store).then(|| expression.donate(root)).flatten();
        let width = machine.packet_width(expression.element_sizes().chain([root.element.size]));
        let expression::Finished { structure, mut bindings, geometry } = expression.finish();
        let indexing = geometry.describe(len, width, &mut bindings.words);
        let structure = Structure { consumer, element: root.element, expression: structure, indexing };
        Ok(Self { structure, bindings, donated, len, identity, machine })
    }

    /// The kernel, as IR.
    pub fn program(&self) -> Result<Program, Box<Refusal>> {
        generate::program(&self.structure)
    }

    /// Starts the kernel, and returns the buffer that will hold the root's elements.
    pub fn run(mut self, root: &Node) -> Result<Arc<Buffer>> {
        let device = &root.device;
        let mut key = SmallVec::<[u64; 128]>::new();
        push_key(&mut key, &self.structure);
        let kernel = device.kernel(&key, || self.program())?;
        // SAFETY: the kernel writes each of the output's elements, and the scratch before reading it.
        let allocate = |bytes| unsafe { Buffer::uninitialized(device, bytes) };
        let output = self.donated.take().map_or_else(|| allocate(root.bytes()), Ok)?;
        let width = self.structure.indexing.width;
        self.bindings.words.extend([output.address(), self.len as u64]);

        let mut scratch = None;
        let blocks = match &self.identity {
            None => strategy::store_blocks(self.len, width),
            Some(identity) => {
                let (blocks, tiles) = self.machine.reduce_blocks(self.len, width);
                if blocks > 1 {
                    let buffer = allocate(strategy::PARTIALS_OFFSET + blocks * root.element.size)?;
                    buffer.fill(0)?;
                    scratch = Some(buffer);
                }
                self.bindings
                    .words
                    .extend([scratch.as_ref().map_or(0, |buffer| buffer.address()), tiles as u64]);
                self.bindings.words.extend_from_slice(&identity.words);
                blocks
            }
        };
        let blocks = u32::try_from(blocks).unwrap_or(u32::MAX);
        let reads: SmallVec<[_; 4]> = self.bindings.reads.iter().collect();
        let writes: SmallVec<[_; 2]> = scratch.iter().chain([&output]).collect();
        // SAFETY: the words are in the order that `generate` declares them, and each layout was made
        // to lie within its buffer.
        unsafe {
            kernel.run(
                [blocks, 1, 1],
                [strategy::BLOCK as u32, 1, 1],
                0,
                &self.bindings.words,
                &reads,
                &writes,
                Outputs::Computed,
            )?;
        }
        Ok(Arc::clone(&output))
    }
}
