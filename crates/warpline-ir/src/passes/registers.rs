//! Registers that can be written many times, for a front end whose source has them.

use super::edit::{self, Substitution};
use super::{control, dead, ssa};
use crate::flow::Flow;
use crate::{BlockId, Builder, Conversion, Function, Op, Table, Type, Value};

/// One of a function's [`Registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(u32);

/// The reads and writes of a function under construction. A register starts as zero.
#[derive(Debug, Default)]
pub struct Registers {
    /// Each one's type, and its value in the block that used it last.
    latest: Vec<(Type, Option<(BlockId, Value)>)>,
    uses: Vec<Use>,
}

#[derive(Debug)]
struct Use {
    block: BlockId,
    register: usize,
    /// What is written, or the value that stands for what is read.
    value: Value,
    writes: bool,
}

impl Registers {
    /// Adds a register.
    pub fn add(&mut self, ty: Type) -> Register {
        self.latest.push((ty, None));
        Register(self.latest.len() as u32 - 1)
    }

    /// The type of what a register holds.
    pub fn type_of(&self, register: Register) -> Type {
        self.latest[register.0 as usize].0
    }

    /// What a register holds at the builder's place.
    pub fn read(&mut self, builder: &mut Builder, register: Register) -> Value {
        match self.latest[register.0 as usize] {
            (_, Some((block, value))) if block == builder.block => value,
            (ty, _) => {
                let value = builder.function.new_value(ty);
                self.note(Use { block: builder.block, register: register.0 as usize, value, writes: false });
                value
            }
        }
    }

    /// Sets a register at the builder's place, to a value of its type.
    pub fn write(&mut self, builder: &Builder, register: Register, value: Value) {
        self.note(Use { block: builder.block, register: register.0 as usize, value, writes: true });
    }

    fn note(&mut self, used: Use) {
        self.latest[used.register].1 = Some((used.block, used.value));
        self.uses.push(used);
    }

    /// Puts the finished function in SSA form, and drops unreachable blocks and unused pure
    /// instructions. Every access to memory stays as it was written.
    pub fn finish(mut self, function: &mut Function) {
        let flow = Flow::new(function);
        self.uses.retain(|used| flow.is_reachable(used.block));
        crate::sort_by_key(&mut self.uses, |used| [flow.position(used.block) as u64]);
        let mut variables = ssa::Variables::default();
        for &(ty, _) in &self.latest {
            variables.add(ty);
        }
        let mut uses: Table<BlockId, &[Use]> = vec![&[][..]; function.blocks.len()].into();
        for run in self.uses.chunk_by(|a, b| a.block == b.block) {
            uses[run[0].block] = run;
            for used in run {
                let note = if used.writes { ssa::Variables::note_write } else { ssa::Variables::note_read };
                note(&mut variables, used.register, used.block);
            }
        }
        let mut renamer = variables.place(function, &flow);
        let mut substitution = Substitution::default();
        for block in flow.dominator_preorder() {
            renamer.enter(&flow, block);
            for used in uses[block] {
                if used.writes {
                    renamer.write(used.register, used.value);
                } else {
                    substitution.replace(used.value, renamer.read(function, used.register));
                }
            }
            renamer.leave(function, block);
        }
        edit::remove_unreachable(function);
        substitution.apply(function);
        control::tidy(function);
        cancel_bitcasts(function);
        dead::remove_among(function, |instruction| instruction.op.is_pure());
        edit::compact_values(function);
    }
}

/// Untyped registers leave many casts that only undo another.
fn cancel_bitcasts(function: &mut Function) {
    let mut sources: Table<Value, Option<Value>> = vec![None; function.value_count()].into();
    let mut substitution = Substitution::default();
    for cast in function.instructions().filter(|cast| cast.op == Op::Convert(Conversion::Bitcast)) {
        let (from, to) = (substitution.resolve(cast.arguments[0]), cast.results[0]);
        match sources[from].filter(|&source| function.type_of(source) == function.type_of(to)) {
            Some(source) => substitution.replace(to, source),
            None => sources[to] = Some(from),
        }
    }
    substitution.apply(function);
}
