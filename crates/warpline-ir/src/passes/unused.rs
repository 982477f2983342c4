//! Drops the functions and variables that no kernel uses.

use crate::flow::callees_first;
use crate::{FunctionId, GlobalId, Module, Op, Table};

pub(super) fn remove(module: &mut Module) {
    let mut used_functions = vec![false; module.functions.len()];
    let mut used_globals = vec![false; module.globals.len()];
    for (id, _) in callees_first(module, module.kernels()) {
        used_functions[usize::from(id)] = true;
        for instruction in module.functions[id].instructions() {
            if let Op::GlobalAddress(global) = instruction.op {
                used_globals[usize::from(global)] = true;
            }
        }
    }
    let functions: Table<FunctionId, FunctionId> = module.functions.retain(&used_functions);
    let globals: Table<GlobalId, GlobalId> = module.globals.retain(&used_globals);
    for block in module.functions.values_mut().flat_map(|function| function.blocks.values_mut()) {
        for instruction in &mut block.instructions {
            match &mut instruction.op {
                Op::Call(callee) => *callee = functions[*callee],
                Op::GlobalAddress(global) => *global = globals[*global],
                _ => {}
            }
        }
    }
}
