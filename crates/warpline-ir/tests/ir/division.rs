//! Division by a constant becomes multiplication that gives Rust's quotient and remainder.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpline_ir::BinaryOp::*;
use warpline_ir::{MessageId, Op, Type, evaluate};

use crate::differential::optimised;
use crate::generator::{self, interesting};
use crate::interpreter::{self, Launch};
use crate::kernels::Source;

#[test]
fn constant_divisors_leave_no_division() {
    let mut random = SmallRng::seed_from_u64(0);
    let launch = generator::launch(&mut random);
    let ops = [DivUnsigned, RemUnsigned, DivSigned, RemSigned];
    for ty in [Type::I32, Type::I64].into_iter().cycle().take(300) {
        let divisor = interesting(&mut random, ty).max(1);
        // Narrower dividends take shorter sequences.
        let mask = [ty.mask(), ty.mask() >> 1, interesting(&mut random, ty)][divisor as usize % 3];
        let module = optimised(Source::kernel(None, |s| {
            let argument = s.parameter(ty);
            let results = [u64::MAX, mask]
                .map(|mask| s.with(argument, And, mask))
                .map(|it| ops.map(|op| s.with(it, op, divisor)));
            s.builder.effect(Op::Print(MessageId(0)), results.as_flattened());
        }));
        assert!(!module.to_string().contains("div_") && !module.to_string().contains("rem_"), "{module}");
        let multiples = [ty.mask(), ty.mask() >> 1, mask].map(|most| most / divisor * divisor);
        let edges = multiples
            .into_iter()
            .flat_map(|it| [it, it.wrapping_sub(1), it.wrapping_neg(), 1u64.wrapping_sub(it)]);
        for dividend in edges.chain((0..8).map(|_| interesting(&mut random, ty))).map(|bits| bits & ty.mask())
        {
            let outcome =
                interpreter::run(&module, &Launch { arguments: vec![dividend], ..launch.clone() }, 1000);
            let expected =
                [dividend, dividend & mask].map(|it| ops.map(|op| evaluate::binary(op, ty, it, divisor)));
            for (expected, &found) in expected.as_flattened().iter().zip(&outcome.events[0]) {
                assert!(
                    expected.is_none_or(|bits| bits == found),
                    "{dividend} by {divisor} gave {found}\n{module}"
                );
            }
        }
    }
}
