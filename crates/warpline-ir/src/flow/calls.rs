//! The call graph: which functions are recursive, and an order that puts callees first.

use crate::{FunctionId, Module, Op, Table};

/// For each function, whether a chain of calls leads from it back to it.
pub fn recursive_functions(module: &Module) -> Table<FunctionId, bool> {
    let mut recursive: Table<FunctionId, bool> = vec![false; module.functions.len()].into();
    for (function, is_recursive) in callees_first(module, module.functions.keys()) {
        recursive[function] = is_recursive;
    }
    recursive
}

/// The functions that `roots` reach, with whether each is recursive. Each comes after all that it
/// calls, apart from those that call it back. This is Tarjan's algorithm for strong components.
pub fn callees_first(module: &Module, roots: impl Iterator<Item = FunctionId>) -> Vec<(FunctionId, bool)> {
    const UNSEEN: usize = 0;
    const FINISHED: usize = usize::MAX;
    let callees = |caller: FunctionId| {
        module.functions[caller].instructions().filter_map(|instruction| match instruction.op {
            Op::Call(callee) => Some(callee),
            _ => None,
        })
    };
    // A function's height on `open`, from 1, lowered to that of the oldest function that it reaches.
    let mut low: Table<FunctionId, usize> = vec![UNSEEN; module.functions.len()].into();
    let (mut order, mut open, mut path) = (Vec::new(), Vec::new(), Vec::new());
    for root in roots {
        let mut next = Some(root).filter(|&root| low[root] == UNSEEN);
        loop {
            if let Some(function) = next.take() {
                open.push(function);
                low[function] = open.len();
                path.push((function, open.len(), callees(function), false));
            }
            let Some((function, height, remaining, calls_itself)) = path.last_mut() else { break };
            let function = *function;
            match remaining.next() {
                Some(callee) if low[callee] == UNSEEN => next = Some(callee),
                Some(callee) => {
                    *calls_itself |= callee == function;
                    low[function] = low[function].min(low[callee]);
                }
                None => {
                    if low[function] == *height {
                        let is_recursive = *calls_itself || open.len() > *height;
                        for member in open.drain(*height - 1..) {
                            low[member] = FINISHED;
                            order.push((member, is_recursive));
                        }
                    }
                    path.pop();
                    if let Some(&(caller, ..)) = path.last() {
                        low[caller] = low[caller].min(low[function]);
                    }
                }
            }
        }
    }
    order
}
