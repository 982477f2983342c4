//! Turns a kernel and its callees into steps.

mod code;
mod idioms;
mod lower;
mod notes;
mod registers;
mod variables;

use rustc_hash::FxHashMap;

use warpline_ir::flow::callees_first;
use warpline_ir::{BinaryOp, Comparison, FunctionId, GlobalId, Op, Table, Type, Verified};

pub use code::{Code, Compute, Edge, Identity, NativeStep, Operand, Slot, Step, WarpStep};
pub use notes::Note;
pub use variables::Variable;

use crate::simd::{Loops, Operation};
use crate::{InstructionSet, Unsupported};
use variables::Variables;

/// What the functions of one kernel share while they are lowered.
struct Compiler {
    code: Code,
    set: InstructionSet,
    for_sanitizer: bool,
    addresses: Table<GlobalId, u64>,
    routines: FxHashMap<FunctionId, usize>,
    constants: FxHashMap<u64, u32>,
}

impl Compiler {
    /// The index of a new fixed value that starts with these bits.
    fn fixed(&mut self, bits: u64) -> u32 {
        self.code.constants.push(bits);
        (self.code.parameters.len() + self.code.constants.len() - 1) as u32
    }

    fn constant(&mut self, bits: u64) -> Operand {
        let index = self.constants.get(&bits).copied().unwrap_or_else(|| self.fixed(bits));
        self.constants.insert(bits, index);
        Operand::Fixed(index)
    }
}

/// Compiles a kernel of the module. Code `for_sanitizer` has notes, and addresses that only the sanitizer
/// can translate.
pub fn compile(
    module: &Verified,
    kernel: FunctionId,
    set: InstructionSet,
    for_sanitizer: bool,
) -> Result<Code, Unsupported> {
    let entry = &module.functions[kernel];
    assert!(entry.kernel.is_some(), "`{}` is not a kernel", entry.name);
    let functions: Vec<_> =
        callees_first(module, [kernel].into_iter()).into_iter().rev().map(|(id, _)| id).collect();
    let variables = Variables::new(module, &functions, for_sanitizer)?;
    let code = Code {
        steps: Vec::new(),
        sites: Vec::new(),
        routines: Vec::new(),
        parameters: entry.parameters().iter().map(|&value| entry.type_of(value)).collect(),
        constants: Vec::new(),
        prologue: Vec::new(),
        static_shared_bytes: variables.static_shared_bytes,
        constant_memory: variables.constant_memory,
        variables: variables.list,
        _global_memory: variables.global_memory,
        repeats: functions.len() > 1,
        polls: false,
        loops: Loops::new(set),
        at_most: Operation::new(&Op::Compare(Comparison::LessEqualUnsigned), Type::I64, Type::Bool, set),
        add: Operation::new(&Op::Binary(BinaryOp::Add), Type::I64, Type::I64, set),
    };
    let routines = functions.iter().enumerate().map(|(index, &id)| (id, index)).collect();
    let mut compiler = Compiler {
        code,
        set,
        for_sanitizer,
        addresses: variables.addresses,
        routines,
        constants: FxHashMap::default(),
    };
    for id in functions {
        lower::function(&mut compiler, &module.functions[id])?;
    }
    Ok(compiler.code)
}
