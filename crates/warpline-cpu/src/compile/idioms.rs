//! Finds the sequences of instructions that the engine does in one step.

use warpline_ir::{BinaryOp, Comparison, Conversion, Function, Instruction, Op, Table, Type, Value, Values};

use crate::simd::Idiom;

/// Gives the last instruction of each idiom the arguments of the whole, and drops those that nothing needs then. What
/// is left is no valid IR without the table, which has each idiom by its result.
pub fn fold(original: &Function) -> (Function, Table<Value, Option<Idiom>>) {
    let mut finder = Finder { function: original, definitions: vec![None; original.value_count()].into() };
    for instruction in original.instructions() {
        instruction.results.iter().for_each(|&value| finder.definitions[value] = Some(instruction));
    }
    let mut function = original.clone();
    let mut idioms: Table<Value, _> = vec![None; original.value_count()].into();
    let mut uses: Table<Value, u32> = vec![0; original.value_count()].into();
    for id in original.blocks.keys() {
        for instruction in &mut function.blocks[id].instructions {
            if let Some((idiom, arguments)) =
                finder.address(instruction).or_else(|| finder.extreme(instruction))
            {
                (idioms[instruction.results[0]], instruction.arguments) = (Some(idiom), arguments);
            }
        }
        function.blocks[id].uses().for_each(|value| uses[value] += 1);
    }
    // No idiom is deeper than this.
    for _ in 0..3 {
        for id in original.blocks.keys() {
            function.blocks[id].instructions.retain(|Instruction { op, arguments, results, .. }| {
                let is_dead = op.is_pure() && results.iter().all(|&value| uses[value] == 0);
                arguments.iter().for_each(|&value| uses[value] -= u32::from(is_dead));
                !is_dead
            });
        }
    }
    (function, idioms)
}

struct Finder<'a> {
    function: &'a Function,
    definitions: Table<Value, Option<&'a Instruction>>,
}

impl Finder<'_> {
    /// The arguments of the instruction that gives a value, if it is this one.
    fn arguments(&self, value: Value, op: Op) -> Option<&[Value]> {
        self.definitions[value]
            .filter(|instruction| instruction.op == op)
            .map(|instruction| &instruction.arguments[..])
    }

    fn address(&self, instruction: &Instruction) -> Option<(Idiom, Values)> {
        let (Op::Offset, &[base, bytes]) = (&instruction.op, &instruction.arguments[..]) else { return None };
        let is_uniform = match self.definitions[base] {
            Some(definition) => matches!(definition.op, Op::GlobalAddress(_)),
            None => self.function.kernel.is_some() && self.function.parameters().contains(&base),
        };
        let (wide, amount) = match self.arguments(bytes, Op::Binary(BinaryOp::ShiftLeft)) {
            Some(&[wide, amount]) => (wide, Some(amount)),
            _ => (bytes, None),
        };
        let shift =
            amount.map_or(Some(0), |amount| self.function.as_constant(amount)).filter(|&shift| shift < 31)?;
        let index = self.arguments(wide, Op::Convert(Conversion::ZeroExtend))?[0];
        (is_uniform && self.function.type_of(index) == Type::I32).then(|| {
            (Idiom::Address { shift: shift as u8 }, [index, base].into_iter().chain(amount).collect())
        })
    }

    fn extreme(&self, instruction: &Instruction) -> Option<(Idiom, Values)> {
        let (Op::Select, &[condition, first, otherwise]) = (&instruction.op, &instruction.arguments[..])
        else {
            return None;
        };
        if !matches!(self.function.type_of(first), Type::F32 | Type::F64) {
            return None;
        }
        let (compared, second, keeps_nan) =
            match self.arguments(condition, Op::Compare(Comparison::LessFloat)) {
                Some(compared) => (compared, otherwise, false),
                None => {
                    let &[is_nan, kept, second] = self.arguments(otherwise, Op::Select)? else { return None };
                    let tested = self.arguments(is_nan, Op::Compare(Comparison::NotEqual))?;
                    let compared = self.arguments(condition, Op::Compare(Comparison::LessEqualFloat))?;
                    (kept == first && tested == [first; 2]).then_some((compared, second, true))?
                }
            };
        let is_max = compared == [second, first];
        (is_max || compared == [first, second])
            .then(|| (Idiom::Extreme { is_max, keeps_nan }, Values::from_slice(&[first, second])))
    }
}
