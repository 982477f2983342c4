//! Walks one function's body: its scopes, labels and guards. The files below give instructions their
//! operands.

mod addresses;
mod lines;
mod nans;
mod operands;
mod parameters;

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_ir::flow::Flow;
use warpline_ir::{self as ir, BlockId, FunctionId, Register, Registers, SlotId, Terminator, Value};
use warpline_ptx_syntax::tree::{self, Id, Instruction, List, Operand, Statement, StatementKind, Tree};
use warpline_ptx_syntax::{Scopes, Span};

pub use addresses::{Pointer, Space};
pub use parameters::word_types;

use crate::code::{Code, Term};
use crate::error::{Error, Outcome};
use crate::instructions::{self, Effect};
use crate::kernel::Unit;
use crate::link::{Callee, Symbol};
use crate::mnemonic::Mnemonic;
use lines::Lines;

/// A function in IR.
pub struct Lifted {
    pub function: ir::Function,
    /// The first thing that its entry can reach and the CPU cannot run.
    pub refusal: Option<Error>,
    /// What the code that its entry can reach calls by name.
    pub callees: Vec<FunctionId>,
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Binding {
    /// The index of a variable or of registers in the tree.
    Variable(usize),
    Function(Callee),
    Label(BlockId),
    /// `.branchtargets` or `.calltargets`.
    Targets(List<Operand>),
    Prototype(Id<tree::Function>),
}

/// The state of a thread that PTX has no name for.
#[derive(Default)]
pub struct Hidden {
    pub carry: Option<Register>,
    /// The memory of `alloca`, and the bytes that are taken.
    pub stack: Option<(SlotId, Register)>,
}

/// A function that is being lifted, at one of its instructions.
pub struct Lifter<'a, 'u> {
    pub unit: &'a mut Unit<'u>,
    pub tree: &'u Tree<'u>,
    pub code: &'a Code,
    pub symbol: Symbol,
    pub mnemonic: Mnemonic<'u>,
    pub operands: &'u [Operand],
    /// While it is false, writes to registers change nothing.
    pub guard: Option<Term<'a>>,
    /// Where threads go whose guard is false, if they branch around the instruction.
    skip: Option<BlockId>,
    pub hidden: Hidden,
    /// Floats that are known not to be subnormal.
    pub flushed: FxHashSet<Value>,
    /// The calls by name, with their blocks.
    pub calls: Vec<(BlockId, FunctionId)>,
    pub registers: Registers,
    scopes: Scopes<'u, Binding>,
    /// By the index of the declaration, the number in the name, and the lane or word.
    declared: FxHashMap<(usize, u32, u32), Register>,
    /// The place of each `.local` variable, and of each parameter that needs an address.
    slots: FxHashMap<(usize, u32), SlotId>,
    /// The names whose addresses are taken.
    addressed: FxHashSet<&'u str>,
    lines: Lines,
    refusals: Vec<(BlockId, Error)>,
}

pub fn lift(unit: &mut Unit<'_>, symbol: Symbol) -> Lifted {
    let tree = &unit.trees[symbol.module];
    let function = &tree.functions[symbol.index];
    let body = function.body.map_or(&[][..], |body| &tree[body]);
    let code = Code::new(tree.text(function.name));
    let mut lifter = Lifter {
        lines: Lines::new(&unit.linked.sources()[symbol.module], tree.text(function.name)),
        unit,
        tree,
        code: &code,
        symbol,
        mnemonic: Mnemonic::default(),
        operands: &[],
        guard: None,
        skip: None,
        hidden: Hidden::default(),
        flushed: FxHashSet::default(),
        calls: Vec::new(),
        registers: Registers::default(),
        scopes: Scopes::default(),
        declared: FxHashMap::default(),
        slots: FxHashMap::default(),
        addressed: parameters::addressed(tree, body),
        refusals: Vec::new(),
    };
    lifter.attempt(function.name, Lifter::enter);
    body.iter().for_each(|statement| lifter.statement(statement));
    lifter.attempt(body.last().map_or(function.name, |last| last.span), Lifter::leave);

    let Lifter { registers, refusals, calls, .. } = lifter;
    let mut function = code.finish();
    let flow = Flow::new(&function);
    registers.finish(&mut function);
    nans::make_canonical(&mut function);
    Lifted {
        function,
        refusal: refusals.into_iter().find(|(block, _)| flow.is_reachable(*block)).map(|(_, error)| error),
        callees: calls
            .into_iter()
            .filter(|(block, _)| flow.is_reachable(*block))
            .map(|(_, callee)| callee)
            .collect(),
    }
}

impl<'a, 'u> Lifter<'a, 'u> {
    pub fn function(&self) -> &'u tree::Function {
        &self.tree.functions[self.symbol.index]
    }

    /// What a name stands for, and its number if it is one of many.
    pub fn find(&self, name: &str) -> Option<(Binding, u32)> {
        let names = &self.unit.linked.modules[self.symbol.module];
        let outer = || {
            let variable = names.variables.get(name).map(|&index| Binding::Variable(index));
            variable
                .or_else(|| names.functions.get(name).map(|&callee| Binding::Function(callee)))
                .map(|binding| (binding, 0))
        };
        self.scopes.get(name).map(|(&binding, number)| (binding, number)).or_else(outer)
    }

    fn declare(&mut self, id: Id<tree::Variable>) {
        self.scopes.declare(
            self.tree.text(self.tree[id].name),
            self.tree[id].count,
            Binding::Variable(id.index()),
        );
    }

    fn statement(&mut self, statement: &Statement) {
        let tree = self.tree;
        match statement.kind {
            StatementKind::Instruction(instruction) => {
                self.attempt(statement.span, |this| this.instruction(&instruction))
            }
            StatementKind::Label => {
                if let Some((Binding::Label(block), _)) = self.find(tree.text(statement.span)) {
                    self.code.jump(block, &[], block);
                }
            }
            StatementKind::Variable(id) => self.declare(id),
            StatementKind::Open(labels) => {
                self.scopes.enter();
                for label in tree[labels].iter().map(|&id| &tree[id]) {
                    let binding = match label.kind {
                        StatementKind::BranchTargets(targets) | StatementKind::CallTargets(targets) => {
                            Binding::Targets(targets)
                        }
                        StatementKind::CallPrototype(prototype) => Binding::Prototype(prototype),
                        _ => Binding::Label(self.code.new_block()),
                    };
                    self.scopes.declare(tree.text(label.span), None, binding);
                }
            }
            StatementKind::Close => self.scopes.leave(),
            StatementKind::Loc(id) => self.lines.follow(&mut self.unit.module, tree, &tree[id]),
            _ => {}
        }
    }

    /// Lifts one thing. If that cannot be done, a thread that gets there fails.
    fn attempt(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Outcome) {
        let sources = self.unit.linked.sources();
        self.code.builder().location =
            Some(self.lines.at(&mut self.unit.module, &sources[self.symbol.module], span));
        let block = self.code.builder().block;
        let outcome = work(self);
        self.guard = None;
        if let Err(problem) = outcome {
            let message = self.unit.message(problem.message());
            self.code.stop(Terminator::Fail(message, Default::default()));
            let error = problem.at(sources, self.symbol.module, span);
            self.refusals.push((block, error));
        }
        if let Some(after) = self.skip.take() {
            self.code.jump(after, &[], after);
        }
    }

    fn instruction(&mut self, instruction: &Instruction) -> Outcome {
        let tree = self.tree;
        let rest = tree.modifiers(instruction).map(|(word, _)| word).collect();
        self.mnemonic =
            Mnemonic { text: tree.text(instruction.mnemonic), opcode: tree.opcode(instruction), rest };
        self.operands = &tree[instruction.operands];
        let guard = instruction.guard.map(|guard| self.predicate(&tree[guard])).transpose()?;
        let (meaning, effect) = instructions::meaning(&self.mnemonic);
        self.skip = guard.filter(|_| effect == Effect::Any).map(|guard| self.code.enter_if(guard));
        self.guard = guard.filter(|_| self.skip.is_none());
        meaning(self)?;
        if self.mnemonic.rest.is_empty() { Ok(()) } else { Err(self.mnemonic.unsupported()) }
    }
}
