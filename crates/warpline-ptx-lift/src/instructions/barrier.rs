//! The sixteen barriers of a block.
//!
//! One that waits for the whole block is the IR's. One with a count of threads is a word in shared memory,
//! which holds the threads that have come and the number of times that all have. One lane of each warp
//! updates it and watches it, between fences, so the sanitizer sees the order that it gives.

use warpline_ir::{Access, AtomicOp, Axis, Op, Scope, Space, Special, Type, VoteMode, WARP_SIZE};

use super::atomic::update;
use crate::code::Term;
use crate::error::Outcome;
use crate::function::{Lifter, Pointer};
use crate::mnemonic::Scalar;
use crate::system_memory::{BARRIER_COUNT, BARRIERS};

/// One use of a barrier.
#[derive(Clone, Copy)]
struct Meeting<'a> {
    number: Term<'a>,
    count: Option<Term<'a>>,
    /// Whether all threads of the block must be at this very instruction.
    is_aligned: bool,
}

impl<'a> Lifter<'a, '_> {
    pub(super) fn barrier(&mut self) -> Outcome {
        let is_aligned = self.mnemonic.flag("aligned") || self.mnemonic.opcode == "bar";
        self.mnemonic.ignore(&["cta"]);
        if self.mnemonic.flag("cluster") {
            // The cluster is this block. Waiting for the others to wait is enough to have seen them arrive.
            if self.mnemonic.flag("wait") {
                self.code.effect(Op::UnalignedBarrier, &[]);
            }
            return self.hint();
        }
        let (is_warp, kind) =
            (self.mnemonic.flag("warp"), self.mnemonic.required(&["sync", "arrive", "red"])?);
        let first = usize::from(kind == "red");
        let number = self.input(first, Scalar::U32)?;
        if is_warp {
            self.code.effect(Op::WarpBarrier, &[number]);
            return Ok(());
        }
        let count = if self.operands.len() > 1 + 2 * first {
            Some(self.input(first + 1, Scalar::U32)?)
        } else {
            None
        };
        // Warps that are given different work use the other barriers, each at instructions of its own.
        let meeting = Meeting { number, count, is_aligned: is_aligned && number.as_constant() == Some(0) };
        match kind {
            "arrive" => self.count_in(meeting, false),
            "sync" => self.meet(meeting),
            _ => return self.reduce_in_block(meeting),
        }
        Ok(())
    }

    fn block_threads(&self) -> Term<'a> {
        let [x, y, z] = Axis::ALL.map(|axis| self.code.special(Special::BlockSize(axis)));
        (x * y * z + u64::from(WARP_SIZE - 1)) & !u64::from(WARP_SIZE - 1)
    }

    fn barrier_word(&self, number: Term<'a>) -> Term<'a> {
        self.code
            .value(Op::GlobalAddress(BARRIERS), &[], Type::I64)
            .offset((number & (BARRIER_COUNT - 1)).cast(Type::I64) * 8)
    }

    fn meet(&mut self, meeting: Meeting<'a>) {
        let (code, number) = (self.code, meeting.number.as_constant());
        let is_joined = |arrival: &Option<u64>| match (*arrival, number) {
            (Some(arrival), Some(number)) => arrival == number,
            _ => meeting.count.is_some(),
        };
        if self.unit.survey().arrivals.iter().any(is_joined) {
            return self.count_in(meeting, true);
        }
        let Some(count) = meeting.count else {
            return code.effect(if meeting.is_aligned { Op::Barrier } else { Op::UnalignedBarrier }, &[]);
        };
        let is_whole = count.equals(self.block_threads()) | count.equals(0);
        code.when(is_whole, || code.effect(Op::UnalignedBarrier, &[]));
        code.when(!is_whole, || self.count_in(meeting, true));
    }

    /// Counts the thread's warp in, and perhaps waits for the rest.
    fn count_in(&self, meeting: Meeting<'a>, waits: bool) {
        let (code, everyone) = (self.code, self.code.word(u64::MAX));
        let (word, count) =
            (self.barrier_word(meeting.number), meeting.count.unwrap_or_else(|| self.block_threads()));
        code.effect(Op::WarpBarrier, &[everyone]);
        let lanes =
            code.value(Op::Vote(VoteMode::Ballot), &[everyone, code.constant(Type::Bool, 1)], Type::I32);
        code.when((lanes & -lanes).equals(code.word(1) << code.special(Special::Lane)), || {
            self.fence_if(true, Scope::Block);
            let old = update(
                code,
                Pointer { space: Space::Shared, address: word },
                Scope::Block,
                Type::I32,
                |old| {
                    let counted = old + u64::from(WARP_SIZE);
                    (counted & 0xffff).below(count).select(counted, (old | 0xffff) + 1)
                },
            );
            if waits {
                code.repeat(old, |_, done| {
                    let now = code.value(
                        Op::Load(Space::Shared, Access::Relaxed(Scope::Block)),
                        &[word],
                        Type::I32,
                    );
                    code.leave_if((now >> 16).differs(old >> 16), done);
                    now
                });
                self.fence_if(true, Scope::Block);
            }
        });
        if waits {
            code.effect(Op::WarpBarrier, &[everyone]);
        }
    }

    /// Each thread adds its vote to the tally, and takes it out again once all have read the total.
    fn reduce_in_block(&mut self, meeting: Meeting<'a>) -> Outcome {
        let (code, op, ty) =
            (self.code, self.mnemonic.required(&["popc", "and", "or"])?, self.mnemonic.scalar()?);
        let vote = self.input(self.operands.len() - 1, Scalar::PREDICATE)?;
        let (vote, tally) = (
            if op == "and" { !vote } else { vote }.cast(Type::I32),
            self.barrier_word(meeting.number).offset(4),
        );
        let add = |amount| {
            code.value(Op::Atomic(AtomicOp::Add, Space::Shared, Scope::Block), &[tally, amount], Type::I32)
        };
        add(vote);
        self.meet(meeting);
        let total = code.value(Op::Load(Space::Shared, Access::Relaxed(Scope::Block)), &[tally], Type::I32);
        self.meet(meeting);
        add(-vote);
        self.output(ty, if op == "and" { total.equals(0) } else { total })
    }
}
