//! What the lanes of a warp tell each other.

use warpline_ir::{BinaryOp, Comparison, Op, ShuffleMode, Special, Type, UnaryOp, VoteMode};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Scalar;

impl<'a> Lifter<'a, '_> {
    /// The mask at an index, or for an instruction from before `.sync`, the lanes that happen to be here.
    fn members(&mut self, index: usize) -> Outcome<Term<'a>> {
        if self.mnemonic.flag("sync") {
            self.input(index, Scalar::U32)
        } else {
            Ok(self.code.value(Op::ActiveMask, &[], Type::I32))
        }
    }

    /// The lanes of a mask that have not exited.
    fn present(&self, members: Term<'a>) -> Term<'a> {
        self.code.value(Op::Vote(VoteMode::Ballot), &[members, self.code.constant(Type::Bool, 1)], Type::I32)
    }

    pub(super) fn shuffle(&mut self) -> Outcome {
        use ShuffleMode::*;
        let (ty, members) = (self.mnemonic.integer()?, self.members(4)?);
        let mode = self
            .mnemonic
            .choice(&[("up", Up), ("down", Down), ("bfly", Xor), ("idx", Index)])
            .ok_or_else(|| self.mnemonic.unsupported())?;
        let [value, selector, bounds] = self.inputs(Scalar::U32)?;
        let (lane, distance, segment) = (self.code.special(Special::Lane), selector & 31, (bounds >> 8) & 31);
        let limit = (lane & segment) | (bounds & 31 & !segment);
        let source = match mode {
            Up => lane - distance,
            Down => lane + distance,
            Xor => lane ^ distance,
            Index => (lane & segment) | (distance & !segment),
        };
        let (least, greatest) = if mode == Up { (limit, source) } else { (source, limit) };
        let is_inside = least.compare(Comparison::LessEqualSigned, greatest);
        // The IR's own modes are those of a whole warp, and are faster.
        let is_whole = bounds.as_constant() == Some(if mode == Up { 0 } else { 31 });
        let (mode, selector) =
            if is_whole { (mode, selector) } else { (Index, is_inside.select(source, lane)) };
        self.output_pair(
            ty,
            self.code.value(Op::Shuffle(mode), &[members, value, selector], Type::I32),
            is_inside,
        )
    }

    pub(super) fn vote(&mut self) -> Outcome {
        let (ty, members, vote) =
            (self.mnemonic.scalar()?, self.members(2)?, self.input(1, Scalar::PREDICATE)?);
        let ask = |mode, ty| self.code.value(Op::Vote(mode), &[members, vote], ty);
        let result = match self.mnemonic.required(&["all", "any", "uni", "ballot"])? {
            "all" => ask(VoteMode::All, Type::Bool),
            "any" => ask(VoteMode::Any, Type::Bool),
            "uni" => ask(VoteMode::All, Type::Bool) | !ask(VoteMode::Any, Type::Bool),
            _ => ask(VoteMode::Ballot, Type::I32),
        };
        self.output(ty, result)
    }

    pub(super) fn match_lanes(&mut self) -> Outcome {
        let (ty, members) = (self.mnemonic.integer()?, self.members(2)?);
        let same = self.code.value(Op::Match, &[members, self.input(1, ty)?], Type::I32);
        if self.mnemonic.required(&["any", "all"])? == "any" {
            return self.output(Scalar::U32, same);
        }
        let all = same.equals(self.present(members));
        self.output_pair(Scalar::U32, all.select(same, 0), all)
    }

    pub(super) fn reduce_lanes(&mut self) -> Outcome {
        use BinaryOp::*;
        let (ty, members) = (self.mnemonic.integer()?, self.members(2)?);
        let [min, max] = if ty.is_signed() { [MinSigned, MaxSigned] } else { [MinUnsigned, MaxUnsigned] };
        let operations = [("add", Add), ("min", min), ("max", max), ("and", And), ("or", Or), ("xor", Xor)];
        let op = self.mnemonic.choice(&operations).ok_or_else(|| self.mnemonic.unsupported())?;
        let result = self.code.value(Op::WarpReduce(op), &[members, self.input(1, ty)?], Type::I32);
        self.output(ty, result)
    }

    /// `activemask`, and `elect`, which picks the lowest lane.
    pub(super) fn active_lanes(&mut self) -> Outcome {
        self.mnemonic.ignore(&["b32"]);
        let members = self.members(1)?;
        if self.mnemonic.opcode == "activemask" {
            return self.output(Scalar::U32, members);
        }
        let present = self.present(members);
        let leader = ((present & -present) - 1).unary(UnaryOp::CountOnes);
        self.output_pair(Scalar::U32, leader, leader.equals(self.code.special(Special::Lane)))
    }
}
