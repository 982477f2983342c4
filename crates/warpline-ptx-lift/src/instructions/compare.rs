//! Comparisons and selections.

use warpline_ir::{BinaryOp, Comparison, Type};

use super::float::widen;
use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::host::float::Format;
use crate::mnemonic::Scalar;

const COMPARISONS: [&str; 18] = [
    "eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu", "ltu", "leu", "gtu", "geu",
    "num", "nan",
];

fn holds<'a>(comparison: &str, a: Term<'a>, b: Term<'a>, signed: bool) -> Term<'a> {
    use Comparison::*;
    let (less, at_most) = match (a.ty().is_float(), signed) {
        (true, _) => (LessFloat, LessEqualFloat),
        (_, true) => (LessSigned, LessEqualSigned),
        _ => (LessUnsigned, LessEqualUnsigned),
    };
    let inverse = |opposite| !holds(opposite, a, b, signed);
    match comparison {
        "eq" => a.equals(b),
        "ne" if less == LessFloat => a.below(b) | b.below(a),
        "ne" | "neu" => a.differs(b),
        "lt" | "lo" => a.compare(less, b),
        "le" | "ls" => a.compare(at_most, b),
        "gt" | "hi" => b.compare(less, a),
        "ge" | "hs" => b.compare(at_most, a),
        "nan" => a.is_nan() | b.is_nan(),
        "num" => inverse("nan"),
        "equ" => inverse("ne"),
        "ltu" => inverse("ge"),
        "leu" => inverse("gt"),
        "gtu" => inverse("le"),
        _ => inverse("lt"),
    }
}

impl<'a> Lifter<'a, '_> {
    pub(super) fn compare(&mut self) -> Outcome {
        let result = if self.mnemonic.opcode == "set" { Some(self.mnemonic.scalar()?) } else { None };
        let (ty, comparison, ftz) =
            (self.mnemonic.scalar()?, self.mnemonic.required(&COMPARISONS)?, self.mnemonic.flag("ftz"));
        let inputs = self.inputs::<2>(ty)?;
        let mut truths = Vec::new();
        for lane in 0..ty.lanes {
            let [a, b] =
                inputs.map(|input| input.piece(lane, ty.lane().storage())).map(|input| match ty.format() {
                    Some(format) => widen(self.flush(input, format, ftz && format != Format::F64), format),
                    None => input,
                });
            truths.push(holds(comparison, a, b, ty.is_signed()));
        }
        if result.is_none() && ty.lanes == 1 {
            truths.push(!truths[0]);
        }
        if let Some(op) =
            self.mnemonic.choice(&[("and", BinaryOp::And), ("or", BinaryOp::Or), ("xor", BinaryOp::Xor)])
        {
            let other = self.input(3, Scalar::PREDICATE)?;
            truths.iter_mut().for_each(|truth| *truth = truth.binary(op, other));
        }
        let Some(result) = result else { return self.output_pair(Scalar::PREDICATE, truths[0], truths[1]) };
        let lane = if ty.lanes == 1 { result.storage().as_integer() } else { Type::I16 };
        let yes = self.code.constant(lane, result.format().map_or(u64::MAX, Format::one));
        let lanes: Vec<_> = truths.iter().map(|truth| truth.select(yes, 0)).collect();
        self.output(result, self.code.pack(&lanes, result.storage()))
    }

    pub(super) fn select(&mut self) -> Outcome {
        let ty = self.mnemonic.scalar()?;
        let [a, b] = self.inputs(ty)?;
        let condition = if self.mnemonic.opcode == "selp" {
            self.input(3, Scalar::PREDICATE)?
        } else {
            let (tested, ftz) = (self.mnemonic.scalar()?, self.mnemonic.flag("ftz"));
            let value = self.input(3, tested)?;
            let value = self.flush(value, Format::F32, ftz);
            holds("ge", value, self.code.constant(value.ty(), 0), true)
        };
        self.output(ty, condition.select(a, b))
    }
}
