//! Gives `f32` arithmetic the GPU's NaN, wherever its bits could be seen.
//!
//! A GPU always gives `0x7fffffff`, and the host a NaN that may be negative. Most results only feed other
//! arithmetic, which cannot tell the difference, and those are left alone.

use warpline_ir::{BinaryOp, Comparison, Conversion, Function, Instruction, Op, Table, Type, Value};

use crate::host::float::Format;

/// Whether the instruction treats its floats as numbers, and not as bits.
fn is_numeric(op: &Op) -> bool {
    match op {
        Op::Binary(op) => *op != BinaryOp::CopySign,
        Op::Convert(conversion) => *conversion != Conversion::Bitcast,
        _ => matches!(op, Op::Unary(_) | Op::MulAdd | Op::Approximate(_) | Op::Compare(_)),
    }
}

/// The values whose bits matter.
fn observed(function: &Function) -> Table<Value, bool> {
    // The values that each one is a copy of.
    let mut sources: Table<Value, Vec<Value>> = vec![Vec::new(); function.value_count()].into();
    let mut pending = Vec::new();
    for block in function.blocks.values() {
        for Instruction { op, arguments, results, .. } in &block.instructions {
            match op {
                Op::Select | Op::Convert(Conversion::Bitcast) | Op::Binary(BinaryOp::CopySign) => {
                    sources[results[0]].extend(arguments)
                }
                _ if is_numeric(op) && function.type_of(arguments[0]).is_float() => {}
                _ => pending.extend(arguments),
            }
        }
        if block.terminator.edges().is_empty() {
            pending.extend(block.terminator.uses());
        }
        for edge in block.terminator.edges() {
            for (&parameter, &argument) in function.blocks[edge.block].parameters.iter().zip(&edge.arguments)
            {
                sources[parameter].push(argument);
            }
        }
    }
    let mut observed: Table<Value, bool> = vec![false; function.value_count()].into();
    while let Some(value) = pending.pop() {
        observed[value] = true;
        pending.append(&mut sources[value]);
    }
    observed
}

pub fn make_canonical(function: &mut Function) {
    let (observed, nan) = (observed(function), function.constant(Type::F32, Format::F32.nan()));
    for id in function.blocks.keys() {
        for mut instruction in std::mem::take(&mut function.blocks[id].instructions) {
            let makes_nan = is_numeric(&instruction.op) && !matches!(instruction.op, Op::Convert(_));
            let Some(&result) = instruction
                .results
                .first()
                .filter(|&&result| makes_nan && observed[result] && function.type_of(result) == Type::F32)
            else {
                function.blocks[id].instructions.push(instruction);
                continue;
            };
            let (raw, is_nan, location) =
                (function.new_value(Type::F32), function.new_value(Type::Bool), instruction.location);
            instruction.results[0] = raw;
            let step = |op, arguments: &[Value], result| Instruction {
                op,
                arguments: arguments.into(),
                results: [result][..].into(),
                location,
            };
            function.blocks[id].instructions.extend([
                instruction,
                step(Op::Compare(Comparison::NotEqual), &[raw, raw], is_nan),
                step(Op::Select, &[is_nan, nan, raw], result),
            ]);
        }
    }
}
