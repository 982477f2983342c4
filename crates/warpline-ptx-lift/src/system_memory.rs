//! Shared memory that a kernel does not declare, and that holds zeros when a block starts.
//!
//! It comes before the kernel's own variables, so that running off their end is still a fault. What no
//! instruction uses takes no room.

use warpline_ir::{Function, FunctionId, Global, GlobalId, Module, Op, Space, Terminator, Type};

use crate::code::Code;

/// For each barrier, its word and the tally of a reduction.
pub const BARRIERS: GlobalId = GlobalId(0);
pub const BARRIER_COUNT: u64 = 16;

/// What the driver sets aside for NVIDIA's libraries, such as cooperative groups.
pub const RESERVED: GlobalId = GlobalId(1);
pub const RESERVED_BYTES: u64 = 1024;

const VARIABLES: [(GlobalId, &str, u64); 2] =
    [(BARRIERS, "the barriers", 8 * BARRIER_COUNT), (RESERVED, "reserved memory", RESERVED_BYTES)];

/// The first variables of every module.
pub fn variables() -> Vec<Global> {
    let global = |(_, name, size): (_, &str, u64)| Global {
        name: name.into(),
        space: Space::Shared,
        size: Some(size as u32),
        align: 128,
        data: Vec::new(),
    };
    VARIABLES.map(global).into()
}

/// The function to launch: `body` itself, or one that first clears the variables that the module uses.
pub fn starter(module: &mut Module, body: FunctionId) -> FunctionId {
    let ops =
        || module.functions.values().flat_map(Function::instructions).map(|instruction| &instruction.op);
    let used: Vec<_> =
        VARIABLES.into_iter().filter(|&(id, ..)| ops().any(|op| *op == Op::GlobalAddress(id))).collect();
    if used.is_empty() {
        return body;
    }
    let (function, code) = (&module.functions[body], Code::new(&module.functions[body].name));
    let arguments: Vec<_> = function
        .parameters()
        .iter()
        .map(|&value| code.parameter(Function::ENTRY, function.type_of(value)))
        .collect();
    code.when(code.thread_rank().equals(0), || {
        for (id, _, size) in used {
            let start = code.value(Op::GlobalAddress(id), &[], Type::I64);
            (0..size).step_by(8).for_each(|offset| {
                code.store(Space::Shared, start.offset(offset), code.constant(Type::I64, 0))
            });
        }
    });
    code.effect(Op::Barrier, &[]);
    code.effect(Op::Call(body), &arguments);
    code.builder().terminate(Terminator::Exit);
    module.functions.push(code.finish())
}
