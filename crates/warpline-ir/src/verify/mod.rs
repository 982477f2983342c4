//! The verifier, which back ends rely on for these invariants:
//!
//! - Every handle is in range. Alignments are powers of two. A variable lives in `Global`, `Shared`
//!   or `Constant` space and its data fits it; only shared ones lack a size, and they have no data.
//! - A location comes after the one that it is inlined at, so chains end.
//! - No edge leads to an entry block. A kernel has no results, and nothing calls it.
//! - Only the `I64` parameters of a kernel are declared read-only.
//! - A value is a constant, or has one definition at most.
//!
//! And in each block that the entry reaches:
//!
//! - Each value that is used is a constant, or has a definition that dominates the use.
//! - Each instruction has the arguments and results that [`Op`] lists for it.
//! - A branch tests a `Bool`, an edge matches its block's parameters, and a return matches the
//!   function's results.
//!
//! Unreachable blocks and unused functions are allowed.

mod signature;

use std::fmt;
use std::ops::Deref;

use crate::flow::Flow;
use crate::{
    Block, BlockId, Function, Global, Instruction, LocationId, Module, Op, Space, Table, Terminator, Type,
    Value,
};

/// A module that has passed [`verify`].
#[derive(Clone, Debug)]
pub struct Verified(pub(crate) Module);

impl Verified {
    /// The module, for changing.
    pub fn into_inner(self) -> Module {
        self.0
    }
}

impl Deref for Verified {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl std::fmt::Display for Verified {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A broken invariant, which is a bug in whatever built the module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError {
    /// The variable, function or block at fault, with its source line where it has one.
    pub place: String,
    /// What is wrong there.
    pub problem: String,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "invalid IR in {}: {}", self.place, self.problem)
    }
}

impl std::error::Error for VerifyError {}

type Checked = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// Checks the invariants that this module's documentation lists.
pub fn verify(module: Module) -> Result<Verified, VerifyError> {
    for (id, global) in module.globals.iter() {
        check_global(global)
            .map_err(|problem| VerifyError { place: format!("{id} `{}`", global.name), problem })?;
    }
    for (id, location) in module.locations.iter() {
        if let Some(call) = location.inlined_at.filter(|&call| call >= id) {
            let problem = format!("it is inlined at {call}, which does not come before it");
            return Err(VerifyError { place: id.to_string(), problem });
        }
    }
    for (id, function) in module.functions.iter() {
        let mut checker = Checker { module: &module, function, block: None, location: None };
        checker.check().map_err(|problem| {
            let mut place = format!("{id} `{}`", function.name);
            if let Some(block) = checker.block {
                place += &format!(", {block}");
            }
            if let Some(location) = checker.location.and_then(|id| module.locations.get(id)) {
                place += &format!(" ({}:{})", location.file, location.line);
            }
            VerifyError { place, problem }
        })?;
    }
    Ok(Verified(module))
}

fn check_global(global: &Global) -> Checked {
    let is_shared = global.space == Space::Shared;
    require!(
        !matches!(global.space, Space::Generic | Space::Local),
        "no variable lives in {:?} space",
        global.space
    );
    require!(global.align.is_power_of_two(), "the alignment {} is not a power of two", global.align);
    require!(is_shared || global.size.is_some(), "only shared variables may lack a size");
    require!(!is_shared || global.data.is_empty(), "shared variables have no data");
    require!(global.data.len() <= global.size.unwrap_or(0) as usize, "the data is longer than the variable");
    Ok(())
}

/// Each value's block, and how many of that block's instructions run before the value exists.
type Definitions = Table<Value, Option<(BlockId, u32)>>;

/// Checks one function, and remembers where it has got to for the error.
struct Checker<'a> {
    module: &'a Module,
    function: &'a Function,
    block: Option<BlockId>,
    location: Option<LocationId>,
}

impl Checker<'_> {
    fn check(&mut self) -> Checked {
        let function = self.function;
        require!(!function.blocks.is_empty(), "there is no entry block");
        require!(function.kernel.is_none() || function.results.is_empty(), "a kernel has no results");
        for (id, slot) in function.slots.iter() {
            require!(slot.align.is_power_of_two(), "the alignment of {id} is not a power of two");
        }
        let mut definitions = vec![None; function.value_count()].into();
        for (id, block) in function.blocks.iter() {
            self.block = Some(id);
            self.check_handles(id, block, &mut definitions)?;
        }
        (self.block, self.location) = (None, None);
        for value in &function.read_only {
            let is_parameter = function.kernel.is_some() && function.parameters().contains(value);
            require!(
                is_parameter && function.type_of(*value) == Type::I64,
                "{value} is declared read-only, but is not an address that a kernel takes"
            );
        }
        let flow = Flow::new(function);
        for &id in flow.order() {
            self.block = Some(id);
            let available = |value: Value, before: usize| {
                let dominates = match definitions[value] {
                    Some((home, after)) if home == id => after as usize <= before,
                    Some((home, _)) => flow.dominates(home, id),
                    None => function.as_constant(value).is_some(),
                };
                require!(dominates, "{value} is used where no definition dominates it");
                Ok(())
            };
            let block = &function.blocks[id];
            for (index, instruction) in block.instructions.iter().enumerate() {
                self.location = instruction.location;
                instruction.arguments.iter().try_for_each(|&value| available(value, index))?;
                signature::check(self.module, function, instruction)?;
            }
            self.location = block.location;
            block.terminator.uses().try_for_each(|value| available(value, usize::MAX))?;
            self.check_terminator(&block.terminator)?;
        }
        Ok(())
    }

    fn check_handles(&mut self, id: BlockId, block: &Block, definitions: &mut Definitions) -> Checked {
        let function = self.function;
        let exists = |value: Value| {
            require!(usize::from(value) < function.value_count(), "{value} does not exist");
            Ok(())
        };
        let mut define = |value: Value, after: u32| {
            exists(value)?;
            require!(function.as_constant(value).is_none(), "the constant {value} is defined");
            require!(definitions[value].replace((id, after)).is_none(), "{value} is defined twice");
            Ok(())
        };
        self.location = None;
        block.parameters.iter().try_for_each(|&value| define(value, 0))?;
        for (after, instruction) in (1..).zip(&block.instructions) {
            self.move_to(instruction.location)?;
            instruction.arguments.iter().copied().try_for_each(exists)?;
            instruction.results.iter().try_for_each(|&value| define(value, after))?;
            self.check_operand(instruction)?;
        }
        self.move_to(block.location)?;
        block.terminator.uses().try_for_each(exists)?;
        for edge in block.terminator.edges() {
            require!(function.blocks.get(edge.block).is_some(), "{} does not exist", edge.block);
            require!(edge.block != Function::ENTRY, "an edge leads to the entry block");
        }
        if let Terminator::Fail(message, _) = block.terminator {
            require!(self.module.messages.get(message).is_some(), "{message} does not exist");
        }
        Ok(())
    }

    fn move_to(&mut self, location: Option<LocationId>) -> Checked {
        self.location = location;
        if let Some(id) = location {
            require!(self.module.locations.get(id).is_some(), "{id} does not exist");
        }
        Ok(())
    }

    fn check_operand(&self, instruction: &Instruction) -> Checked {
        match instruction.op {
            Op::SlotAddress(id) => require!(self.function.slots.get(id).is_some(), "{id} does not exist"),
            Op::GlobalAddress(id) => require!(self.module.globals.get(id).is_some(), "{id} does not exist"),
            Op::Print(id) => require!(self.module.messages.get(id).is_some(), "{id} does not exist"),
            Op::Call(id) => {
                let callee = self.module.functions.get(id).ok_or_else(|| format!("{id} does not exist"))?;
                require!(callee.kernel.is_none(), "the kernel `{}` is called", callee.name);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_terminator(&self, terminator: &Terminator) -> Checked {
        let function = self.function;
        let types = |values| signature::types(function, values);
        match terminator {
            Terminator::Branch(condition, _) => {
                require!(
                    function.type_of(*condition) == Type::Bool,
                    "the condition {condition} is not a Bool"
                );
            }
            Terminator::Return(values) => {
                let (found, expected) = (types(values), &function.results);
                require!(found[..] == expected[..], "it returns {found:?}, but the results are {expected:?}");
            }
            _ => {}
        }
        for edge in terminator.edges() {
            let (found, expected) = (types(&edge.arguments), types(&function.blocks[edge.block].parameters));
            require!(found == expected, "an edge passes {found:?}, but {} takes {expected:?}", edge.block);
        }
        Ok(())
    }
}
