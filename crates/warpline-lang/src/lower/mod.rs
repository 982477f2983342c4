//! Lowers definitions to IR.
//!
//! The lowering is as plain as an unoptimised rustc: each function, closure and instance is an IR
//! function, each mutable or borrowed value has a slot, and each reference is a generic address. The
//! passes of `warpline-ir` make that fast. Every value carries its [`Ty`], so implicit borrows,
//! dereferences and unsizing are worked out here by comparing it with the type that is expected.

mod arithmetic;
mod body;
mod call;
mod cast;
mod coerce;
mod constant;
mod control;
mod derivative;
mod elemental;
mod failure;
mod iterator;
mod lending;
mod memory;
mod pattern;
mod value;
pub(crate) mod wide;

use std::fmt;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_ir::{self as ir, Axis, BlockId, Builder, Op, Special, Terminator, Type};

pub use arithmetic::{Operator, Relation};
pub use call::{Callable, Instance};
pub use failure::Message;
pub use iterator::IteratorKind;
pub(crate) use lending::check_lenders;
pub use value::{Operand, Place, Value};

use crate::definition::{Callee, Definition};
use crate::program::{ChildSite, Settings};
use crate::ty::Ty;

/// Why the lowering of an expression gave no value.
#[derive(Debug)]
pub enum Stop {
    /// Control never gets past the expression. The current block has been terminated.
    Diverged,
    /// The program cannot be compiled.
    Refused(Box<Refusal>),
}

/// The result of lowering an expression.
pub type Lowered<T> = Result<T, Stop>;

/// A program that rustc accepted and that cannot be compiled all the same.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// What is wrong.
    pub reason: String,
    /// Where.
    pub location: Option<ir::Location>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

/// Values that every function passes on to those it calls. They vanish when it is inlined.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    /// How many recursive calls are under way.
    pub depth: ir::Value,
    /// The `Global` address of the counter behind the grid-wide barrier, which the queue of child launches follows.
    pub barrier: ir::Value,
}

/// One kernel in the course of being lowered.
pub struct Lowering {
    /// The function that instructions are appended to. Its entry block holds only slots' addresses.
    pub builder: Builder,
    pub(crate) module: ir::Module,
    pub(crate) context: Context,
    pub(crate) settings: Settings,
    pub(crate) messages: Vec<Message>,
    /// How many axes the kernel has asked about by name.
    pub(crate) axes_used: usize,
    pub(crate) uses_grid_barrier: bool,
    pub(crate) children: Vec<ChildSite>,
    /// The functions that hand out borrows of their own slots.
    pub(crate) lenders: Vec<ir::FunctionId>,
    /// The types in the current function's slots whose borrows may outlive it.
    lent: Vec<Ty>,
    definitions: FxHashMap<Callee, Rc<Definition>>,
    instances: FxHashMap<(Callable, Vec<Ty>), call::Instance>,
    /// The functions that have been searched for uses of their thread.
    elemental: FxHashSet<ir::FunctionId>,
    rules: Vec<derivative::Rule>,
    differentiator: ir::Differentiator,
    constants: FxHashMap<(Vec<u8>, usize), ir::GlobalId>,
}

/// A builder whose entry block is set aside for slots' addresses, which must dominate all their uses.
pub(crate) fn start_function(name: &str) -> Builder {
    let mut builder = Builder::new(ir::Function::new(name));
    let body = builder.new_block();
    builder.jump(body, &[]);
    builder.block = body;
    builder
}

impl Lowering {
    pub(crate) fn new(builder: Builder, context: Context, settings: Settings) -> Self {
        Self {
            builder,
            module: ir::Module::default(),
            context,
            settings,
            messages: Vec::new(),
            axes_used: 1,
            uses_grid_barrier: false,
            children: Vec::new(),
            lenders: Vec::new(),
            lent: Vec::new(),
            definitions: FxHashMap::default(),
            instances: FxHashMap::default(),
            elemental: FxHashSet::default(),
            rules: Vec::new(),
            differentiator: ir::Differentiator::default(),
            constants: FxHashMap::default(),
        }
    }

    /// The current place in the source.
    pub fn location(&self) -> Option<ir::Location> {
        self.builder.location.map(|location| self.module.locations[location].clone())
    }

    /// Gives up on the program, at the current place in the source.
    pub fn refuse<T>(&self, reason: impl Into<String>) -> Lowered<T> {
        Err(Stop::Refused(Box::new(Refusal { reason: reason.into(), location: self.location() })))
    }

    /// Goes on in a new block if the condition holds, and else jumps to `otherwise`.
    pub fn continue_if(&mut self, condition: ir::Value, otherwise: BlockId) {
        let next = self.builder.new_block();
        self.builder.branch(condition, next, otherwise);
        self.builder.block = next;
    }

    /// Jumps to a block and goes on there.
    pub(crate) fn fall_into(&mut self, block: BlockId) {
        self.builder.jump(block, &[]);
        self.builder.block = block;
    }

    /// Runs what `then` appends only if the condition holds.
    pub fn when(&mut self, condition: ir::Value, then: impl FnOnce(&mut Self) -> Lowered<()>) -> Lowered<()> {
        let after = self.builder.new_block();
        self.continue_if(condition, after);
        if reached(then(self))?.is_some() {
            self.builder.jump(after, &[]);
        }
        self.builder.block = after;
        Ok(())
    }

    /// Runs what `body` appends for each index below `count`, an `I64`.
    pub fn repeat(
        &mut self,
        count: ir::Value,
        body: impl FnOnce(&mut Self, ir::Value) -> Lowered<()>,
    ) -> Lowered<()> {
        let (header, after) = (self.builder.new_block(), self.builder.new_block());
        let (index, zero) = (self.builder.parameter(header, Type::I64), self.builder.constant(Type::I64, 0));
        self.builder.jump(header, &[zero]);
        self.builder.block = header;
        let more = self.builder.compare(ir::Comparison::LessUnsigned, index, count);
        self.continue_if(more, after);
        if reached(body(self, index))?.is_some() {
            let next = self.builder.binary_constant(ir::BinaryOp::Add, index, 1);
            self.builder.jump(header, &[next]);
        }
        self.builder.block = after;
        Ok(())
    }

    /// Tells the optimiser that a condition always holds.
    pub fn assume(&mut self, condition: ir::Value) {
        let never = self.builder.new_block();
        self.continue_if(condition, never);
    }

    /// Ends the current block for good.
    pub(crate) fn diverge<T>(&mut self, terminator: Terminator) -> Lowered<T> {
        self.builder.terminate(terminator);
        Err(Stop::Diverged)
    }

    /// A fact about the thread or the launch, as a `usize`. Axes beyond the launch's are constant.
    pub fn special(&mut self, special: Special) -> Value {
        let unused = |axis: Axis| axis as usize >= self.settings.rank;
        match special {
            Special::ThreadIndex(axis) | Special::BlockIndex(axis) if unused(axis) => self.index(0),
            Special::BlockSize(axis) | Special::GridSize(axis) if unused(axis) => self.index(1),
            _ => {
                let narrow = self.builder.value(Op::Special(special), &[], Type::I32);
                Value::single(Ty::INDEX, self.builder.resize(narrow, Type::I64, false))
            }
        }
    }
}

/// The value, or `None` if control never got there.
fn reached<T>(lowered: Lowered<T>) -> Lowered<Option<T>> {
    match lowered {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(refused) => Err(refused),
    }
}
