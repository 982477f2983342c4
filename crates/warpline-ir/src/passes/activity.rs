//! Finds the values of a function that change with some of its parameters.

use crate::{BinaryOp, Conversion, Function, Instruction, LocationId, Op, Table, Type, UnaryOp, Value};

/// How a value depends on the parameters that a derivative is taken by. Each is worse than the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Still,
    /// A float with a tangent, or the address of memory that has a shadow for the tangents of its floats.
    Active,
    /// An integer that was made from an active float's bits.
    Bits,
}

/// Why a function has no derivative.
#[derive(Clone, Copy, Debug)]
pub struct NoDerivative {
    /// What it does that has none.
    pub reason: &'static str,
    /// Where.
    pub location: Option<LocationId>,
}

pub(super) struct Activities {
    values: Table<Value, Activity>,
    /// The worst that is stored in the frame.
    memory: Activity,
    has_changed: bool,
}

impl Activities {
    /// For a function whose blocks are in reverse postorder.
    pub fn new(function: &Function, parameters: &[bool]) -> Result<Self, NoDerivative> {
        let values = vec![Activity::Still; function.value_count()].into();
        let mut this = Self { values, memory: Activity::Still, has_changed: true };
        for (&parameter, _) in
            function.parameters().iter().zip(parameters).filter(|(_, is_active)| **is_active)
        {
            this.raise(parameter, Activity::Active);
        }
        while std::mem::take(&mut this.has_changed) {
            for block in function.blocks.values() {
                for instruction in &block.instructions {
                    let refusal = |reason| NoDerivative { reason, location: instruction.location };
                    this.follow(function, instruction).map_err(refusal)?;
                }
                for edge in block.terminator.edges() {
                    for (&parameter, &argument) in
                        function.blocks[edge.block].parameters.iter().zip(&edge.arguments)
                    {
                        this.raise(parameter, this.values[argument]);
                    }
                }
            }
        }
        Ok(this)
    }

    pub fn is_active(&self, value: Value) -> bool {
        self.values.get(value) == Some(&Activity::Active)
    }

    fn raise(&mut self, value: Value, to: Activity) {
        self.has_changed |= self.values[value] < to;
        self.values[value] = self.values[value].max(to);
    }

    fn store(&mut self, activity: Activity) {
        self.has_changed |= self.memory < activity;
        self.memory = self.memory.max(activity);
    }

    fn follow(&mut self, function: &Function, instruction: &Instruction) -> Result<(), &'static str> {
        use Activity::{Active, Bits, Still};
        let Instruction { op, arguments, results, .. } = instruction;
        let worst = |values: &[Value]| values.iter().map(|&value| self.values[value]).max().unwrap_or(Still);
        let (all, is_float) = (worst(arguments), |value: &Value| function.type_of(*value).is_float());
        let result = match op {
            Op::SlotAddress(_) => self.memory.min(Active),
            _ if all == Still => Still,
            Op::Compare(_) | Op::Print(_) => Still,
            Op::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::RoundEven) => Still,
            Op::Binary(BinaryOp::CopySign) | Op::Offset | Op::ToGeneric(_) | Op::FromGeneric(_) => {
                worst(&arguments[..1])
            }
            Op::Select => worst(&arguments[1..]),
            Op::Convert(Conversion::FloatToSigned | Conversion::FloatToUnsigned) => Still,
            Op::Convert(Conversion::Bitcast) if is_float(&arguments[0]) => Bits,
            Op::Convert(_) if all == Bits && is_float(&results[0]) => {
                return Err("makes a float of a float's bits");
            }
            Op::Unary(_) | Op::Binary(_) | Op::MulAdd | Op::Approximate(_) | Op::Convert(_) => {
                // The distance between two addresses is the same in the shadow.
                if all == Active && !is_float(&results[0]) { Still } else { all }
            }
            Op::Load(..) if worst(arguments) == Bits => return Err("indexes a table with a float's bits"),
            Op::Load(..) if is_float(&results[0]) => Active,
            Op::Load(..) => {
                if self.memory == Bits {
                    Bits
                } else {
                    Still
                }
            }
            Op::Store(..) => {
                let stored = worst(&arguments[1..]);
                if stored == Active && !is_float(&arguments[1]) {
                    return Err("keeps a reference to a local array in another");
                }
                self.store(stored);
                Still
            }
            Op::Call(_) if all == Bits => return Err("passes a float's bits to a recursive function"),
            Op::Call(_) => {
                // It may write through an address.
                if arguments.iter().any(|value| function.type_of(*value) == Type::I64)
                    && !function.slots.is_empty()
                {
                    self.store(Active);
                }
                results
                    .iter()
                    .filter(|result| is_float(result))
                    .for_each(|&result| self.raise(result, Active));
                return Ok(());
            }
            _ => return Err("gives a float to inline PTX, to an atomic operation or to another thread"),
        };
        results.iter().for_each(|&value| self.raise(value, result));
        Ok(())
    }
}
