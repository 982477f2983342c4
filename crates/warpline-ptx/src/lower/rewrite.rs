//! Replaces instructions with longer code, and builds the control flow that such code needs.

use warpline_ir::{Builder, Edge, Function, Instruction, Table, Terminator, Type, Unroll, Value, Values};

/// Runs `edit` on a function with a builder.
pub fn with_builder<T>(function: &mut Function, edit: impl FnOnce(&mut Builder) -> T) -> T {
    let mut builder = Builder::new(std::mem::replace(function, Function::new("")));
    let result = edit(&mut builder);
    *function = builder.function;
    result
}

/// Offers each instruction to `replace`, which either builds nothing and returns `None`, or builds
/// code in its place, with any control flow, and returns the new results. Tells whether any did.
pub fn instructions(
    function: &mut Function,
    mut replace: impl FnMut(&mut Builder, &Instruction) -> Option<Values>,
) -> bool {
    offer_each(function, &mut replace)
}

fn offer_each(
    function: &mut Function,
    replace: &mut dyn FnMut(&mut Builder, &Instruction) -> Option<Values>,
) -> bool {
    let (mut changed, mut replaced) = (false, Vec::new());
    with_builder(function, |builder| {
        for id in builder.function.blocks.keys() {
            let block = &mut builder.function.blocks[id];
            let (terminator, location) = (std::mem::take(&mut block.terminator), block.location);
            let mut instructions = std::mem::take(&mut block.instructions);
            builder.block = id;
            let mut offer = |builder: &mut Builder, instruction: &Instruction| {
                builder.location = instruction.location;
                let results = replace(builder, instruction);
                results
                    .map(|results| replaced.extend(instruction.results.iter().copied().zip(results)))
                    .is_some()
            };
            // Most blocks stay as they are, so nothing moves until something is replaced.
            let first = instructions.iter().position(|instruction| offer(builder, instruction));
            let rest = first.map_or_else(Vec::new, |first| instructions.drain(first..).skip(1).collect());
            instructions.append(&mut builder.function.blocks[id].instructions);
            builder.function.blocks[id].instructions = instructions;
            changed |= first.is_some();
            for instruction in rest {
                if !offer(builder, &instruction) {
                    builder.function.blocks[builder.block].instructions.push(instruction);
                }
            }
            builder.location = location;
            builder.terminate(terminator);
        }
    });
    if !replaced.is_empty() {
        substitute(function, &replaced);
    }
    changed
}

/// No new value may be among the old ones.
fn substitute(function: &mut Function, replaced: &[(Value, Value)]) {
    let mut current: Table<Value, Value> = (0..function.value_count()).map(Value::from).collect();
    replaced.iter().for_each(|&(old, new)| current[old] = new);
    for block in function.blocks.values_mut() {
        for instruction in &mut block.instructions {
            instruction.arguments.iter_mut().for_each(|value| *value = current[*value]);
        }
        block.terminator.map_uses(|value| current[value]);
    }
}

/// Builds a loop that runs at least once. `body` takes the state, and gives the next state and
/// whether to go on. The result is the last state that it gave.
pub fn repeat<const N: usize>(
    builder: &mut Builder,
    initial: [Value; N],
    body: impl FnOnce(&mut Builder, [Value; N]) -> ([Value; N], Value),
) -> [Value; N] {
    let (header, after) = (builder.new_block(), builder.new_block());
    // Stand-ins are rarely hot, and unrolling them costs compile time.
    builder.function.blocks[header].unroll = Unroll::By(1);
    let mut state = initial;
    for value in &mut state {
        *value = builder.parameter(header, builder.type_of(*value));
    }
    builder.jump(header, &initial);
    builder.block = header;
    let (next, again) = body(builder, state);
    let back = Edge { block: header, arguments: Values::from_slice(&next) };
    builder.terminate(Terminator::Branch(again, [back, after.into()]));
    builder.block = after;
    next
}

/// Builds a value of type `ty` in one of two ways: `arm` is called for `true`, then for `false`.
pub fn choose(
    builder: &mut Builder,
    condition: Value,
    ty: Type,
    mut arm: impl FnMut(&mut Builder, bool) -> Value,
) -> Value {
    let (if_true, if_false, after) = (builder.new_block(), builder.new_block(), builder.new_block());
    builder.branch(condition, if_true, if_false);
    for (block, side) in [(if_true, true), (if_false, false)] {
        builder.block = block;
        let value = arm(builder, side);
        builder.jump(after, &[value]);
    }
    builder.block = after;
    builder.parameter(after, ty)
}
