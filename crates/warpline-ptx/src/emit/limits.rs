//! The room that a kernel takes: parameters, shared memory and stack.

use warpline_ir::{Function, FunctionId, Global, GlobalId, Instruction, Op, Space, Table, Value};

use super::Context;
use crate::feature::Feature;
use crate::lower::{KERNEL, callees};
use crate::{Recursion, Requirement, Unsupported};

const PARAMETER_BYTES: u32 = 4096;
const LARGE_PARAMETER_BYTES: u32 = 32764;
const STATIC_SHARED_BYTES: u64 = 48 * 1024;

/// The size and alignment that a variable is declared with, unless it is in dynamic shared memory.
///
/// Variables fill whole 32-bit words, because that is how lowered 16-bit atomics access them.
pub fn footprint(global: &Global) -> Option<(u64, u64)> {
    Some((u64::from(global.size?).max(1).next_multiple_of(4), global.align.max(4).into()))
}

/// Refuses a kernel that the driver would refuse for its size.
pub fn check(context: &mut Context, globals: &[(GlobalId, &Global)]) -> Result<(), Unsupported> {
    let refuse = |feature, needs| Err(Unsupported { feature, needs, location: None });

    let kernel = &context.lowered.functions[KERNEL];
    let sizes = kernel.parameters().iter().map(|&parameter| kernel.type_of(parameter).size());
    let bytes = sizes.fold(0, |end: u32, size| end.next_multiple_of(size) + size);
    if bytes > PARAMETER_BYTES {
        let missing = match bytes {
            ..=LARGE_PARAMETER_BYTES => context.options.lacks(Feature::LargeParameters),
            _ => Some(Requirement::Change("to take the larger ones by reference: the limit is 32764 bytes")),
        };
        if let Some(needs) = missing {
            return refuse(format!("a kernel with {bytes} bytes of parameters"), needs);
        }
        context.require(Feature::LargeParameters);
    }

    let shared = globals.iter().filter(|(_, global)| global.space == Space::Shared);
    let footprints = shared.filter_map(|(_, global)| footprint(global));
    let bytes = footprints.fold(0, |end: u64, (size, align)| end.next_multiple_of(align) + size);
    if bytes > STATIC_SHARED_BYTES {
        let needs = Requirement::Change("dynamic shared memory instead: the static limit is 49152 bytes");
        return refuse(format!("a kernel with {bytes} bytes of static shared memory"), needs);
    }
    Ok(())
}

/// The functions that call themselves, directly or not, if there are any.
pub fn recursion(
    functions: &Table<FunctionId, Function>,
    names: &Table<FunctionId, String>,
) -> Option<Recursion> {
    let calls: Table<FunctionId, Vec<FunctionId>> =
        functions.values().map(|function| callees(function).collect()).collect();
    let reached_from = |start: FunctionId| {
        let mut reached = Table::<FunctionId, bool>::from(vec![false; functions.len()]);
        let mut pending = calls[start].clone();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut reached[id], true) {
                pending.extend(&calls[id]);
            }
        }
        reached
    };
    // The driver may inline any callee, whose frame then becomes part of its caller's.
    let level = |reached: Table<FunctionId, bool>| -> u64 {
        functions.iter().filter(|&(id, _)| reached[id]).map(|(_, function)| frame_bytes(function)).sum()
    };
    let recursive = functions.keys().map(|id| (id, reached_from(id))).filter(|(id, reached)| reached[*id]);
    let (functions, levels): (Vec<_>, Vec<_>) =
        recursive.map(|(id, reached)| (names[id].clone(), level(reached))).unzip();
    Some(Recursion { functions, frame_bytes: levels.into_iter().max()?.try_into().unwrap_or(u32::MAX) })
}

/// A frame holds the slots, the arguments and results that miss the registers, the spilled values,
/// and the caller's contents of the registers that the function uses.
fn frame_bytes(function: &Function) -> u64 {
    const REGISTER_FILE: u64 = 256 * 4;
    // The return address, saved convergence barriers, and the temporaries of division's subroutines.
    const OVERHEAD: u64 = 192;
    let slots: u64 = function.slots.values().map(|slot| u64::from(slot.size) + u64::from(slot.align)).sum();
    let bytes = |values: &[Value]| -> u64 {
        values.iter().map(|&value| u64::from(function.type_of(value).size().max(4))).sum()
    };
    let mut values: u64 = function.blocks.values().map(|block| bytes(&block.parameters)).sum();
    for Instruction { op, arguments, results, .. } in function.instructions() {
        values += bytes(results);
        if matches!(op, Op::Call(_)) {
            values += bytes(arguments) + bytes(results);
        }
    }
    // Unrolling, or inline PTX, can take more registers than there are values.
    let saved = (4 * values).min(REGISTER_FILE);
    (slots + values + saved + OVERHEAD).next_multiple_of(16)
}
