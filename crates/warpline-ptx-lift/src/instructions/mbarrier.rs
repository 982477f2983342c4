//! Barriers that a kernel keeps in its own shared memory.
//!
//! An object is one word of four fields, so that each operation is one atomic addition. The two that can
//! fall below zero are biased, and so never borrow from the next.
//!
//! | Bits | Field |
//! |---|---|
//! | 0 to 20 | the arrivals that this phase still needs |
//! | 21 to 42 | the bytes of copies that it still needs |
//! | 43 to 62 | the arrivals that each phase needs |
//! | 63 | the parity of the phase |

use warpline_ir::{Access, AtomicOp, Op, Scope, Space, Type};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Scalar;

const BYTES: u64 = 21;
const EXPECTED: u64 = 43;
const PHASE: u64 = 63;
const PENDING_BIAS: u64 = 1 << 20;
const BYTES_BIAS: u64 = 1 << 21;

fn pending(state: Term<'_>) -> Term<'_> {
    state & ((1 << BYTES) - 1)
}

fn is_complete(state: Term<'_>) -> Term<'_> {
    pending(state).below(PENDING_BIAS + 1) & ((state >> BYTES) & (2 * BYTES_BIAS - 1)).equals(BYTES_BIAS)
}

impl<'a> Lifter<'a, '_> {
    /// Adds to an object, and gives what it held. The thread that completes a phase starts the next.
    fn add_to_object(&self, object: Term<'a>, change: Term<'a>) -> Term<'a> {
        let code = self.code;
        let add = |change| {
            code.value(Op::Atomic(AtomicOp::Add, Space::Shared, Scope::Block), &[object, change], Type::I64)
        };
        let old = add(change);
        code.when(is_complete(old + change) & !is_complete(old), || {
            // More threads may have come than the phase needed, and they count for the next.
            code.repeat(old + change, |state, done| {
                let expected = (state << 1) >> (EXPECTED + 1);
                let restart = expected.max(1, false) + (1 << PHASE);
                let next = add(restart) + restart;
                code.leave_if(!is_complete(next), done);
                next
            });
        });
        old
    }

    /// Tells an object that so many bytes have been copied.
    pub(super) fn complete_bytes(&self, object: Term<'a>, bytes: Term<'a>) {
        self.fence_if(true, Scope::Block);
        self.add_to_object(object, -(bytes.cast(Type::I64) << BYTES));
    }

    /// Tells an object that the thread's copies are done, as one of its arrivals or besides them.
    pub(super) fn complete_copies(&self, object: Term<'a>, arrives: bool) {
        self.fence_if(true, Scope::Block);
        self.add_to_object(object, -self.code.constant(Type::I64, arrives.into()));
    }

    fn count(&mut self, index: usize) -> Outcome<Term<'a>> {
        Ok(self.input(index, Scalar::U32)?.cast(Type::I64))
    }

    pub(super) fn mbarrier(&mut self) -> Outcome {
        let (code, space, ordering) = (self.code, self.space(), self.ordering(Scope::Block));
        let is_ordered = !ordering.is_explicit || ordering.acquires || ordering.releases;
        self.mnemonic.ignore(&["b64", "noComplete"]);
        let operations = [
            "init",
            "inval",
            "arrive",
            "arrive_drop",
            "expect_tx",
            "complete_tx",
            "test_wait",
            "try_wait",
            "pending_count",
        ];
        match self.mnemonic.required(&operations)? {
            "init" => {
                let (object, count) = (self.shared_address(0, space)?, self.count(1)?);
                code.store(
                    Space::Shared,
                    object,
                    (count << EXPECTED) + count + (PENDING_BIAS + (BYTES_BIAS << BYTES)),
                );
            }
            "inval" => {}
            "expect_tx" => {
                let (object, bytes) = (self.shared_address(0, space)?, self.count(1)?);
                self.add_to_object(object, bytes << BYTES);
            }
            "complete_tx" => {
                let (object, bytes) = (self.shared_address(0, space)?, self.count(1)?);
                self.complete_bytes(object, bytes);
            }
            "pending_count" => {
                let state = self.input(1, Scalar::U64)?;
                self.output(Scalar::U32, (pending(state) - PENDING_BIAS).cast(Type::I32))?;
            }
            "test_wait" | "try_wait" => {
                let (object, phase) = (self.shared_address(1, space)?, self.input(2, Scalar::U64)?);
                let parity = if self.mnemonic.flag("parity") { phase & 1 } else { phase >> PHASE };
                let state =
                    code.value(Op::Load(Space::Shared, Access::Relaxed(Scope::Block)), &[object], Type::I64);
                self.fence_if(is_ordered, Scope::Block);
                self.output(Scalar::PREDICATE, (state >> PHASE).differs(parity))?;
            }
            arrival => {
                let (object, one) = (self.shared_address(1, space)?, code.constant(Type::I64, 1));
                let number = if self.operands.len() > 2 { self.count(2)? } else { one };
                let (count, change) = if self.mnemonic.flag("expect_tx") {
                    (one, (number << BYTES) - one)
                } else {
                    (number, -number)
                };
                self.fence_if(is_ordered, Scope::Block);
                let state = self.add_to_object(
                    object,
                    if arrival == "arrive" { change } else { change - (count << EXPECTED) },
                );
                self.output(Scalar::U64, state)?;
            }
        }
        Ok(())
    }
}
