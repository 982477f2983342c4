//! Turns failures and prints into the device's side of the [`mailbox`] protocol.

use warpline_ir::{
    Access, AtomicOp, Axis, BinaryOp, BlockId, Builder, Comparison, Function, FunctionId, Instruction,
    LocationId, MessageId, Op, Scope, Space, Special, Table, Terminator, Type, UnaryOp, Value, Values,
    VoteMode, flow,
};

use super::scalar::extend;
use super::{Functions, KERNEL, callees, rewrite, waiting};
use crate::feature::Feature;
use crate::mailbox::{self, record};
use crate::{FailureSite, Options};

/// What a kernel can tell the host.
pub(crate) struct Reports {
    pub sites: Vec<FailureSite>,
    pub call_sites: Vec<Option<LocationId>>,
    pub prints: bool,
    /// For each function that can fail, the block that all its failures jump to. The blocks after it
    /// form a chain along their first edges.
    pub tails: Table<FunctionId, Option<BlockId>>,
}

/// A function's way to the mailbox: the parameters that it gains.
#[derive(Clone, Copy)]
struct Channel {
    mailbox: Value,
    ticket: Value,
    /// The calls that led here, if the function can fail and the kernel has any that are not inlined.
    path: Option<Value>,
    /// Whether waiting loops watch the alarm word, and not the claim word.
    alarmed: bool,
}

fn failing_blocks(function: &Function) -> impl Iterator<Item = (BlockId, MessageId, &Values)> {
    function.blocks.iter().filter_map(|(id, block)| match &block.terminator {
        Terminator::Fail(message, values) => Some((id, *message, values)),
        _ => None,
    })
}

/// Spreads a property of functions to all that call them, directly or not.
pub fn spread_to_callers(functions: &Functions, mut has: Table<FunctionId, bool>) -> Table<FunctionId, bool> {
    let mut calls = Vec::new();
    for (id, caller) in functions.iter() {
        callees(caller).for_each(|callee| calls.push((id, callee)));
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(caller, callee) in calls.iter().rev() {
            changed |= has[callee] && !std::mem::replace(&mut has[caller], true);
        }
    }
    has
}

pub fn lower(functions: &mut Functions, options: &Options) -> Reports {
    let fails = |function: &Function| failing_blocks(function).next().is_some();
    let prints = |function: &Function| {
        function.instructions().any(|instruction| matches!(instruction.op, Op::Print(_)))
    };
    let printers: Table<FunctionId, bool> = functions.values().map(prints).collect();
    let waits = match functions.values().any(fails) {
        true => waiting::back_edges(functions),
        false => vec![Vec::new(); functions.len()].into(),
    };
    let reports =
        functions.iter().map(|(id, function)| fails(function) || printers[id] || !waits[id].is_empty());
    let alarmed = !options.has(Feature::IndependentLanes) && waits.values().any(|edges| !edges.is_empty());
    let connected = spread_to_callers(functions, reports.collect());
    let fallible = spread_to_callers(functions, functions.values().map(fails).collect());
    let call_count = functions.values().flat_map(callees).filter(|&callee| fallible[callee]).count();

    let mut reports = Reports {
        sites: Vec::new(),
        call_sites: Vec::new(),
        prints: printers.values().any(|&prints| prints),
        tails: vec![None; functions.len()].into(),
    };
    for id in functions.keys().filter(|&id| connected[id]) {
        let function = &mut functions[id];
        let channel = rewrite::with_builder(function, |builder| {
            let [mailbox, ticket] = [Type::I64, Type::I32].map(|ty| builder.parameter(Function::ENTRY, ty));
            let path = (call_count > 0 && fallible[id]).then(|| match id {
                KERNEL => builder.constant(Type::I64, 0),
                _ => builder.parameter(Function::ENTRY, Type::I64),
            });
            let channel = Channel { mailbox, ticket, path, alarmed };
            waits[id].iter().for_each(|&(latch, side)| channel.poll(builder, latch, side));
            if alarmed {
                channel.raise_alarms(builder);
            }
            reports.tails[id] = channel.fail(builder, &mut reports.sites);
            channel
        });
        for instruction in function.blocks.values_mut().flat_map(|block| &mut block.instructions) {
            if matches!(instruction.op, Op::Call(callee) if connected[callee]) {
                instruction.arguments.extend([channel.mailbox, channel.ticket]);
            }
        }
        if let Some(path) = channel.path {
            rewrite::instructions(function, |builder, call| {
                let Op::Call(callee) = call.op else { return None };
                fallible[callee].then(|| {
                    reports.call_sites.push(call.location);
                    let longer = lengthen(builder, path, reports.call_sites.len(), call_count, callee == id);
                    let types: Vec<_> = call.results.iter().map(|&result| builder.type_of(result)).collect();
                    builder.emit(call.op.clone(), &[&call.arguments[..], &[longer]].concat(), &types)
                })
            });
        }
        if printers[id] {
            rewrite::instructions(function, |builder, instruction| channel.print(builder, instruction));
        }
    }
    reports
}

/// The path with one more call. A call that repeats the last is left out, or recursion would fill the path.
fn lengthen(builder: &mut Builder, path: Value, step: usize, call_sites: usize, is_recursive: bool) -> Value {
    let bits = mailbox::step_bits(call_sites);
    let shifted = builder.binary_constant(BinaryOp::ShiftLeft, path, bits.into());
    let longer = builder.binary_constant(BinaryOp::Or, shifted, step as u64);
    if !is_recursive {
        return longer;
    }
    let last = builder.binary_constant(BinaryOp::And, path, (1 << bits) - 1);
    let repeats = builder.compare_constant(Comparison::Equal, last, step as u64);
    builder.select(repeats, path, longer)
}

fn store(builder: &mut Builder, base: Value, offset: usize, value: Value) {
    let address = builder.offset_constant(base, offset as u64);
    builder.store(Space::Global, address, value);
}

/// Goes on in a new block if the condition holds, and else goes to `otherwise`.
fn go_on_if(builder: &mut Builder, condition: Value, otherwise: BlockId) {
    let next = builder.new_block();
    builder.branch(condition, next, otherwise);
    builder.block = next;
}

fn exit_block(builder: &mut Builder) -> BlockId {
    let block = builder.new_block();
    builder.function.blocks[block].terminator = Terminator::Exit;
    block
}

impl Channel {
    fn header_word(self, builder: &mut Builder, offset: usize) -> Value {
        let address = builder.offset_constant(self.mailbox, offset as u64);
        builder.load(Space::Global, Type::I64, address)
    }

    /// The address of this launch's item in an array of items of this size.
    fn in_slot(self, builder: &mut Builder, array: Value, size: usize) -> Value {
        let slot = builder.binary_constant(BinaryOp::And, self.ticket, mailbox::SLOTS as u64 - 1);
        let slot = extend(builder, slot, Type::I64, false);
        let bytes = builder.binary_constant(BinaryOp::Mul, slot, size as u64);
        builder.offset(array, bytes)
    }

    /// The address of this launch's claim word or alarm word.
    fn own_word(self, builder: &mut Builder, offset: usize) -> Value {
        let word = self.in_slot(builder, self.mailbox, 4);
        builder.offset_constant(word, offset as u64)
    }

    /// Leaves for `exit` if the word holds this launch's ticket.
    fn leave_if_marked(self, builder: &mut Builder, word: Value, exit: BlockId) {
        let mark = builder.value(Op::Load(Space::Global, Access::Volatile), &[word], Type::I32);
        let unmarked = builder.compare(Comparison::NotEqual, mark, self.ticket);
        go_on_if(builder, unmarked, exit);
    }

    fn raise_alarm(self, builder: &mut Builder) {
        let alarm = self.own_word(builder, mailbox::ALARMS_OFFSET);
        builder.effect(Op::Store(Space::Global, Access::Volatile), &[alarm, self.ticket]);
    }

    /// Raises the alarm before each branch that sends some lane to a failure. A vote makes the lanes do
    /// it together, since which side of a split runs first is up to the hardware.
    fn raise_alarms(self, builder: &mut Builder) {
        let order = flow::reverse_postorder(&builder.function);
        // A call might exit instead, and an alarm with no failure would end the waits in silence.
        let fails = waiting::doomed(&builder.function, &order, |block| {
            block.terminator != Terminator::Unreachable
                && !block.instructions.iter().any(|instruction| matches!(instruction.op, Op::Call(_)))
        });
        for id in order {
            let block = &builder.function.blocks[id];
            let Terminator::Branch(condition, edges) = block.terminator.clone() else { continue };
            (builder.block, builder.location) = (id, block.location);
            let failing = match edges.each_ref().map(|edge| fails[edge.block]) {
                [true, false] => condition,
                [false, true] => builder.unary(UnaryOp::Not, condition),
                _ => continue,
            };
            let lanes = builder.value(Op::ActiveMask, &[], Type::I32);
            let any = builder.value(Op::Vote(VoteMode::Any), &[lanes, failing], Type::Bool);
            let split = builder.new_block();
            go_on_if(builder, any, split);
            self.raise_alarm(builder);
            builder.jump(split, &[]);
            builder.block = split;
            builder.terminate(Terminator::Branch(condition, edges));
        }
    }

    /// The check is on the back edge, so that a thread that need not wait does not pay for it.
    fn poll(self, builder: &mut Builder, latch: BlockId, side: usize) {
        let (check, exit) = (builder.new_block(), exit_block(builder));
        let latch = &mut builder.function.blocks[latch];
        let back = std::mem::replace(&mut latch.terminator.edges_mut()[side], check.into());
        (builder.block, builder.location) = (check, latch.location);
        let word = self
            .own_word(builder, if self.alarmed { mailbox::ALARMS_OFFSET } else { mailbox::CLAIMS_OFFSET });
        self.leave_if_marked(builder, word, exit);
        builder.terminate(Terminator::Jump(back));
    }

    /// Sends all of a function's failures to one tail, and returns it.
    fn fail(self, builder: &mut Builder, sites: &mut Vec<FailureSite>) -> Option<BlockId> {
        let kept = |values: &Values| Values::from_slice(&values[..values.len().min(mailbox::MAX_VALUES)]);
        let failures: Vec<_> = failing_blocks(&builder.function)
            .map(|(block, message, values)| (block, message, kept(values)))
            .collect();
        let most = failures.iter().map(|(_, _, values)| values.len()).max()?;
        let tail = builder.new_block();
        for (block, message, values) in failures {
            (builder.block, builder.location) = (block, builder.function.blocks[block].location);
            let site = (sites.len() << record::COUNT_BITS | values.len()) as u64;
            sites.push(FailureSite { message, location: builder.location });
            let mut arguments = Values::from_slice(&[builder.constant(Type::I32, site)]);
            arguments.extend(values.into_iter().map(|value| extend(builder, value, Type::I64, false)));
            arguments.resize(1 + most, builder.constant(Type::I64, 0));
            builder.jump(tail, &arguments);
        }

        (builder.block, builder.location) = (tail, None);
        let site = builder.parameter(tail, Type::I32);
        let values: Vec<_> = (0..most).map(|_| builder.parameter(tail, Type::I64)).collect();
        self.write_record(builder, site, &values);
        Some(tail)
    }

    fn write_record(self, builder: &mut Builder, site: Value, values: &[Value]) {
        let exit = exit_block(builder);
        if self.alarmed {
            self.raise_alarm(builder);
        }
        // Reading first spares a million failing threads a million atomics on one word.
        let claim = self.own_word(builder, mailbox::CLAIMS_OFFSET);
        self.leave_if_marked(builder, claim, exit);
        let swap = Op::Atomic(AtomicOp::Swap, Space::Global, Scope::Device);
        let owner = builder.value(swap, &[claim, self.ticket], Type::I32);
        let won = builder.compare(Comparison::NotEqual, owner, self.ticket);
        go_on_if(builder, won, exit);

        let records = self.header_word(builder, mailbox::RECORDS_OFFSET);
        let record = self.in_slot(builder, records, mailbox::RECORD_BYTES);
        for (index, &value) in values.iter().enumerate() {
            store(builder, record, record::VALUES + 8 * index, value);
        }
        if let Some(path) = self.path {
            store(builder, record, record::PATH, path);
        }
        store(builder, record, record::SITE, site);
        store(builder, record, record::TICKET, self.ticket);
        for (index, axis) in Axis::ALL.into_iter().enumerate() {
            for (offset, special) in
                [(record::BLOCK, Special::BlockIndex(axis)), (record::THREAD, Special::ThreadIndex(axis))]
            {
                let value = builder.value(Op::Special(special), &[], Type::I32);
                store(builder, record, offset + 4 * index, value);
            }
        }
        builder.jump(exit, &[]);
    }

    fn print(self, builder: &mut Builder, instruction: &Instruction) -> Option<Values> {
        let Op::Print(message) = instruction.op else { return None };
        let count = instruction.arguments.len() as u64;
        let length = builder.constant(Type::I64, mailbox::PRINT_HEAD_WORDS as u64 + count);
        let cursor = builder.offset_constant(self.mailbox, mailbox::CURSOR_OFFSET as u64);
        let start = builder.value(
            Op::Atomic(AtomicOp::Add, Space::Global, Scope::Device),
            &[cursor, length],
            Type::I64,
        );
        let capacity = self.header_word(builder, mailbox::CAPACITY_OFFSET);
        let after = builder.new_block();
        let starts_inside = builder.compare(Comparison::LessUnsigned, start, capacity);
        go_on_if(builder, starts_inside, after);

        let buffer = self.header_word(builder, mailbox::PRINTS_OFFSET);
        let bytes = builder.binary_constant(BinaryOp::ShiftLeft, start, 3);
        let entry = builder.offset(buffer, bytes);
        let end = builder.binary(BinaryOp::Add, start, length);
        let fits = builder.compare(Comparison::LessEqualUnsigned, end, capacity);
        let [head, end_mark] = [count << 32 | u64::from(message.0), mailbox::END_OF_PRINTS]
            .map(|word| builder.constant(Type::I64, word));
        let first = builder.select(fits, head, end_mark);
        store(builder, entry, 0, first);
        go_on_if(builder, fits, after);

        for (index, &value) in (1..).zip([self.ticket].iter().chain(&instruction.arguments)) {
            let word = extend(builder, value, Type::I64, false);
            store(builder, entry, 8 * index, word);
        }
        builder.jump(after, &[]);
        builder.block = after;
        Some(Values::new())
    }
}
