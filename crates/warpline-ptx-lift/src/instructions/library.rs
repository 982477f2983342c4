//! The functions that the driver supplies: `vprintf`, `__assertfail`, `malloc` and `free`.

use std::sync::{Arc, Mutex};

use warpline_ir::{AtomicOp, Native, NativeBody, Op, Scope, Space, Terminator, Type};

use crate::code::Term;
use crate::error::{Outcome, Problem};
use crate::function::Lifter;
use crate::host::printf;
use crate::host::texts::{Composer, Next, assertion};
use crate::kernel::{ASSERTED, PRINTED, lock};

impl<'a> Lifter<'a, '_> {
    /// Calls a function that no module defines.
    pub(super) fn call_library(
        &mut self,
        name: &str,
        arguments: &[Term<'a>],
        results: &[Type],
    ) -> Outcome<Vec<Term<'a>>> {
        let code = self.code;
        let result = match (name, arguments, self.unit.linked.heap.clone()) {
            ("vprintf", [_, _], _) => {
                let [text, count] = self.compose(printf::compose, arguments);
                code.effect(Op::Print(PRINTED), &[text]);
                count
            }
            ("__assertfail", [_, _, _, _, ..], _) => {
                let [text, _] = self.compose(assertion, arguments);
                code.stop(Terminator::Fail(ASSERTED, [text.value][..].into()));
                text
            }
            ("malloc", &[size], Some((segment, heap))) => {
                let start = self.unit.addresses[segment];
                let [address, is_reused] = self.on_host(name, &heap, &[size], move |heap, size| {
                    heap.allocate(size[0])
                        .map_or([0, 0], |(offset, is_reused)| [start + offset, is_reused.into()])
                });
                code.when(is_reused.differs(0), || self.hand_over(start));
                address
            }
            ("free", &[address], Some((segment, heap))) => {
                let start = self.unit.addresses[segment];
                self.hand_over(start);
                let [is_freed] = self.on_host(name, &heap, &[address], move |heap, address| {
                    [(address[0] == 0 || heap.free(address[0].wrapping_sub(start))).into()]
                });
                code.fail_if(
                    is_freed.equals(0),
                    self.unit.message(
                        "`free` was given memory that `malloc` did not give, or that is free already",
                    ),
                );
                is_freed
            }
            _ if name.starts_with("cuda") || name.starts_with("__cuda") => {
                return Err(Problem::unsupported(format_args!("a call of the device runtime's `{name}`")));
            }
            _ => return Err(Problem::undefined(name)),
        };
        Ok(results.iter().map(|&ty| result.cast(ty)).collect())
    }

    /// Orders the old owner of a part of the heap before the next, through the word that starts the heap.
    fn hand_over(&self, heap: u64) {
        let (address, zero) = (self.code.constant(Type::I64, heap), self.code.word(0));
        self.fence_if(true, Scope::Device);
        self.code.value(
            Op::Atomic(AtomicOp::Swap, Space::Global, Scope::Device),
            &[address, zero],
            Type::I32,
        );
        self.fence_if(true, Scope::Device);
    }

    /// Has each thread call a function on some state of the host.
    fn on_host<S: Send + 'static, const N: usize>(
        &self,
        name: &str,
        state: &Arc<Mutex<S>>,
        arguments: &[Term<'a>],
        function: impl Fn(&mut S, &[u64]) -> [u64; N] + Send + Sync + 'static,
    ) -> [Term<'a>; N] {
        let state = state.clone();
        let body = NativeBody::Effect(Box::new(move |arguments, results| {
            results.copy_from_slice(&function(&mut lock(&state), arguments))
        }));
        let results = self.code.emit(Op::Native(Native::new(name, body)), arguments, &[Type::I64; N]);
        std::array::from_fn(|index| results[index])
    }

    /// Loads the bytes that a text needs, and gives its handle and the composer's result.
    fn compose(&self, composer: Composer, arguments: &[Term<'a>]) -> [Term<'a>; 2] {
        let (code, texts) = (self.code, &self.unit.texts);
        let [handle] = self.on_host("begin a text", texts, arguments, move |texts, arguments| {
            [texts.begin(composer, arguments)]
        });
        let mut result = handle;
        code.repeat(code.constant(Type::I8, 0), |byte, done| {
            let [is_done, value] =
                self.on_host("advance a text", texts, &[handle, byte], |texts, arguments| {
                    match texts.advance(arguments[0], arguments[1] as u8) {
                        Next::Load(address) => [0, address],
                        Next::Done(result) => [1, result],
                    }
                });
            result = value;
            code.leave_if(is_done.differs(0), done);
            code.load(Space::Generic, Type::I8, value)
        });
        [handle, result]
    }
}
