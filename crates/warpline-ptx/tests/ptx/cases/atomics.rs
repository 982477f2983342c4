//! Every atomic at every type in every space, against `evaluate`, and under contention.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpline_ir::{
    Access, AtomicOp, BinaryOp, Comparison, Conversion, GlobalId, Op, Scope, Space, Type, Value, evaluate,
};

use super::operands::{SHAPE, TYPES, is_nan, is_valid, triples};
use super::{Case, Draft, Expected};

pub fn cases() -> Vec<Case> {
    let system = alone("atomics at system scope", Space::Global, Scope::System, false);
    vec![
        alone("global atomics", Space::Global, Scope::Device, true),
        alone("global reductions", Space::Global, Scope::Block, false),
        alone("shared atomics", Space::Shared, Scope::Block, true),
        alone("local atomics", Space::Local, Scope::System, true),
        alone("generic atomics", Space::Generic, Scope::Device, true),
        Case { first_target: "sm_60".parse().unwrap(), ..system },
        contended(),
    ]
}

fn operations(ty: Type) -> impl Iterator<Item = AtomicOp> {
    use AtomicOp::*;
    #[rustfmt::skip]
    let ops = [
        Add, And, Or, Xor, MinSigned, MinUnsigned, MaxSigned, MaxUnsigned, MinFloat, MaxFloat, Increment,
        Decrement, Swap, CompareSwap,
    ];
    ops.into_iter().filter(move |&op| {
        is_valid(
            &Op::Atomic(op, Space::Global, Scope::Device),
            &[Type::I64, ty, ty][..2 + usize::from(op == CompareSwap)],
            ty,
        )
    })
}

/// The address of a word of this thread's own. Generic addresses lead to all three spaces in turn.
fn own_word(draft: &mut Draft, space: Space) -> Value {
    let thread = draft.thread();
    match space {
        Space::Local => draft.builder.slot(8, 8),
        Space::Shared => {
            let words = draft.builder.value(Op::GlobalAddress(GlobalId(0)), &[], Type::I64);
            let thread = draft.builder.resize(thread, Type::I64, false);
            let bytes = draft.builder.binary_constant(BinaryOp::Mul, thread, 8);
            draft.builder.offset(words, bytes)
        }
        Space::Generic => {
            let turn = draft.builder.binary_constant(BinaryOp::RemUnsigned, thread, 3);
            let [mut address, others @ ..] = [Space::Global, Space::Shared, Space::Local].map(|space| {
                let address = own_word(draft, space);
                draft.builder.generic(space, address)
            });
            for (place, other) in (1..).zip(others) {
                let chosen = draft.builder.compare_constant(Comparison::Equal, turn, place);
                address = draft.builder.select(chosen, other, address);
            }
            address
        }
        _ => {
            let cell = draft.next_cell();
            draft.expect("scratch", |_| Expected::Anything);
            cell
        }
    }
}

fn flush(bits: u64) -> u64 {
    if f32::from_bits(bits as u32).is_subnormal() { bits & 1 << 31 } else { bits }
}

fn alone(name: &'static str, space: Space, scope: Scope, uses_results: bool) -> Case {
    let mut draft = Draft::new(name, SHAPE, r#"global0 = shared "words" size 2048 align 8"#);
    let mut rng = SmallRng::seed_from_u64(5);
    let word = own_word(&mut draft, space);
    for ty in TYPES.into_iter().filter(|&ty| operations(ty).next().is_some()) {
        let words = triples(ty, &mut rng);
        let [old, operands @ ..] = words.each_ref().map(|words| draft.input(ty, words));
        let bits = |operand: usize, thread: usize| words[operand][thread] & ty.mask();
        for op in operations(ty) {
            let name = format!("{op:?} on {ty:?}");
            draft.builder.store(space, word, old);
            let arguments = [word, operands[0], operands[1]];
            let count = 2 + usize::from(op == AtomicOp::CompareSwap);
            let result = draft.builder.value(Op::Atomic(op, space, scope), &arguments[..count], ty);
            if uses_results {
                draft.output(&format!("result of {name}"), result, |thread| {
                    Expected::Exactly(bits(0, thread))
                });
            }
            let new = draft.builder.value(Op::Load(space, Access::Volatile), &[word], ty);
            let column = draft.output(&name, new, |thread| {
                let [old, operands @ ..] = [0, 1, 2].map(|operand| bits(operand, thread));
                let exact = evaluate::atomic(op, ty, old, &operands);
                match (op, ty) {
                    (AtomicOp::Add, Type::F32) if !is_nan(ty, exact) => Expected::Either(
                        exact,
                        flush(evaluate::atomic(op, ty, flush(old), &[flush(operands[0])])),
                    ),
                    _ => Expected::number(ty, exact),
                }
            });
            column.operands =
                words.iter().map(|words| words.iter().map(|word| word & ty.mask()).collect()).collect();
        }
    }
    draft.finish()
}

/// All threads work on the first word of each column, with operations whose order does not matter.
/// The 16-bit ones spread over that word's four quarters, so neighbours contend too.
fn contended() -> Case {
    let mut draft = Draft::new("contended atomics", [4, 128], "");
    let table = draft.builder.function.parameters()[0];
    for ty in TYPES {
        for op in operations(ty).filter(|op| !matches!(op, AtomicOp::Swap | AtomicOp::CompareSwap)) {
            let operand = |thread: u64| match (op, ty) {
                (AtomicOp::Increment | AtomicOp::Decrement, _) => 99,
                (_, Type::F16 | Type::BF16) => {
                    evaluate::convert(Conversion::FloatToFloat, Type::F32, ty, 1_f32.to_bits().into())
                }
                _ if ty.is_float() => evaluate::convert(
                    Conversion::SignedToFloat,
                    Type::I64,
                    ty,
                    (thread * 37 % 512).wrapping_sub(200),
                ),
                _ => thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) & ty.mask(),
            };
            let place = |thread: u64| if ty.size() == 2 { thread % 4 * 2 } else { 0 };
            let threads = 0..draft.threads() as u64;
            let value = draft.input(ty, &threads.clone().map(operand).collect::<Vec<_>>());
            let bytes = draft.input(Type::I64, &threads.clone().map(place).collect::<Vec<_>>());
            let column =
                draft.builder.offset_constant(table, (8 * draft.threads() * draft.columns.len()) as u64);
            let address = draft.builder.offset(column, bytes);
            draft.builder.value(Op::Atomic(op, Space::Global, Scope::Device), &[address, value], ty);
            let total = threads.fold(0, |word: u64, thread| {
                let shift = 8 * place(thread);
                let new = evaluate::atomic(op, ty, word >> shift & ty.mask(), &[operand(thread)]);
                word & !(ty.mask() << shift) | new << shift
            });
            draft.expect_bits(&format!("{op:?} on {ty:?}"), |thread| if thread == 0 { total } else { 0 });
        }
    }
    draft.finish()
}
