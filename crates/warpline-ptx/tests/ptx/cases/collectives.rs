//! Warp operations with lanes that have exited or never existed, and tensor-core fragments.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline_ir::{
    BinaryOp, Conversion, GlobalId, MatrixInput, Op, ShuffleMode, Space, Terminator, Type, VoteMode, evaluate,
};

use super::{Case, Draft, Expected};

pub fn cases() -> Vec<Case> {
    let halves = |thread| if thread % 32 < 16 { 0xffff } else { 0xffff_0000 };
    vec![warps("whole warps", |_| u32::MAX.into()), warps("half warps", halves), products(), matrix_loads()]
}

/// The first warp is whole, the second loses lanes, the third keeps one, and the fourth is short.
fn warps(name: &'static str, mask_of: fn(usize) -> u64) -> Case {
    const THREADS: usize = 3 * 32 + 19;
    let stays = |thread: usize| match thread / 32 {
        1 => !thread.is_multiple_of(3) && thread != 62,
        2 => thread == 69,
        _ => thread < THREADS,
    };
    let peers = |thread: usize| {
        (thread / 32 * 32..thread / 32 * 32 + 32)
            .filter(move |&other| stays(other) && mask_of(thread) >> (other % 32) & 1 == 1)
    };
    let lanes = |thread, chosen: &dyn Fn(usize) -> bool| {
        peers(thread).filter(|&other| chosen(other)).map(|other| 1 << (other % 32)).sum::<u64>()
    };
    let mut draft = Draft::new(name, [1, THREADS as u32], "");
    let mut rng = SmallRng::seed_from_u64(6);
    let [numbers, selectors] =
        [(); 2].map(|()| (0..THREADS).map(|_| rng.random::<u32>().into()).collect::<Vec<u64>>());
    let keys: Vec<u64> = (0..THREADS).map(|_| rng.random::<u64>() & 0x1_0000_0003).collect();
    let mask = draft.input(Type::I32, &(0..THREADS).map(mask_of).collect::<Vec<_>>());
    let [number, selector] = [&numbers, &selectors].map(|words| draft.input(Type::I32, words));
    let staying =
        draft.input(Type::Bool, &(0..THREADS).map(|thread| stays(thread).into()).collect::<Vec<_>>());
    let [work, leave] = [Terminator::Return(Default::default()), Terminator::Exit].map(|terminator| {
        let block = draft.builder.new_block();
        draft.builder.function.blocks[block].terminator = terminator;
        block
    });
    draft.builder.branch(staying, work, leave);
    draft.builder.block = work;
    draft.builder.effect(Op::WarpBarrier, &[mask]);
    let check = |draft: &mut Draft, op: Op, arguments: &[_], ty, expected: &dyn Fn(usize) -> Option<u64>| {
        let name = format!("{op:?} of {:?}", draft.builder.type_of(arguments[1]));
        let value = draft.builder.value(op, arguments, ty);
        draft.output(&name, value, |thread| match stays(thread) {
            true => expected(thread).map_or(Expected::Anything, Expected::Exactly),
            false => Expected::Exactly(0),
        });
    };

    let literal = draft.builder.constant(Type::I32, 35);
    for mode in [ShuffleMode::Index, ShuffleMode::Up, ShuffleMode::Down, ShuffleMode::Xor] {
        for operand in [selector, literal] {
            check(&mut draft, Op::Shuffle(mode), &[mask, number, operand], Type::I32, &|thread| {
                let (lane, selector) =
                    (thread % 32, if operand == literal { 3 } else { selectors[thread] as usize % 32 });
                let source = match mode {
                    ShuffleMode::Index => selector,
                    ShuffleMode::Up => lane.wrapping_sub(selector),
                    ShuffleMode::Down => lane + selector,
                    ShuffleMode::Xor => lane ^ selector,
                };
                let source = if source < 32 { source } else { lane };
                peers(thread).find(|other| other % 32 == source).map(|other| numbers[other])
            });
        }
    }
    for vote in [|thread: usize| thread % 7 == 6, |thread: usize| thread != 5] {
        let flag =
            draft.input(Type::Bool, &(0..THREADS).map(|thread| vote(thread).into()).collect::<Vec<_>>());
        check(&mut draft, Op::Vote(VoteMode::All), &[mask, flag], Type::Bool, &|thread| {
            Some(peers(thread).all(vote).into())
        });
        check(&mut draft, Op::Vote(VoteMode::Any), &[mask, flag], Type::Bool, &|thread| {
            Some(peers(thread).any(vote).into())
        });
        check(&mut draft, Op::Vote(VoteMode::Ballot), &[mask, flag], Type::I32, &|thread| {
            Some(lanes(thread, &vote))
        });
    }
    for (ty, keys) in [(Type::I32, &keys), (Type::I64, &keys), (Type::I32, &numbers)] {
        let key = draft.input(ty, keys);
        check(&mut draft, Op::Match, &[mask, key], Type::I32, &|thread| {
            Some(lanes(thread, &|other| (keys[other] ^ keys[thread]) & ty.mask() == 0))
        });
    }
    use BinaryOp::*;
    for op in [Add, And, Or, Xor, MinSigned, MinUnsigned, MaxSigned, MaxUnsigned] {
        check(&mut draft, Op::WarpReduce(op), &[mask, number], Type::I32, &|thread| {
            peers(thread)
                .map(|other| numbers[other])
                .reduce(|a, b| evaluate::binary(op, Type::I32, a, b).unwrap())
        });
    }
    let active = draft.builder.value(Op::ActiveMask, &[], Type::I32);
    let own = draft.builder.binary(ShiftRightUnsigned, active, draft.thread());
    let own = draft.builder.binary_constant(And, own, 1);
    draft.output("the active mask has this lane", own, |thread| Expected::Exactly(stays(thread).into()));
    draft.finish()
}

/// Products of small integers, which are exact in any order. The fragments are those of the PTX manual.
fn products() -> Case {
    let mut draft = Draft::new("tensor-core products", [1, 32], "");
    let mut rng = SmallRng::seed_from_u64(7);
    let [a, b, c]: [[[f32; 16]; 16]; 3] =
        [(); 3].map(|()| [(); 16].map(|()| [(); 16].map(|()| rng.random_range(-9_i8..10).into())));
    for (input, ty) in
        [(MatrixInput::F16, Type::F16), (MatrixInput::BF16, Type::BF16), (MatrixInput::TF32, Type::F32)]
    {
        let packed = 4 / ty.size() as usize;
        let pack = |element: &dyn Fn(usize) -> f32, half: usize, lane: usize| {
            let bits = |at: usize| {
                evaluate::convert(Conversion::FloatToFloat, Type::F32, ty, element(at).to_bits().into())
            };
            (0..packed).map(|part| bits((4 * half + lane % 4) * packed + part) << (16 * part)).sum::<u64>()
        };
        let result_at = |index: usize, lane: usize| (lane / 4 + index / 2 * 8, lane % 4 * 2 + index % 2);
        let register = |index: usize, lane: usize| match index {
            0..4 => pack(&|k| a[lane / 4 + index % 2 * 8][k], index / 2, lane),
            4..6 => pack(&|k| b[k][lane / 4], index - 4, lane),
            _ => {
                let (row, column) = result_at(index - 6, lane);
                c[row][column].to_bits().into()
            }
        };
        let arguments: Vec<_> = (0..10)
            .map(|index| {
                draft.input(
                    if index < 6 { Type::I32 } else { Type::F32 },
                    &(0..32).map(|lane| register(index, lane)).collect::<Vec<_>>(),
                )
            })
            .collect();
        for (index, value) in
            draft.builder.emit(Op::MatrixMultiply(input), &arguments, &[Type::F32; 4]).into_iter().enumerate()
        {
            draft.output(&format!("result {index} for {input:?}"), value, |lane| {
                let (row, column) = result_at(index, lane);
                Expected::Near(
                    (0..8 * packed).fold(c[row][column], |sum, k| sum + a[row][k] * b[k][column]).into(),
                    0.0,
                )
            });
        }
    }
    draft.finish()
}

/// Each 16-bit element of the tile holds its own index, and the rows are named out of order.
fn matrix_loads() -> Case {
    let mut draft = Draft::new("matrix loads", [1, 64], r#"global0 = shared "tile" size 512 align 16"#);
    let row_of = |lane: u64| (lane * 13 + 5) % 32;
    let four_elements = draft.input(
        Type::I64,
        &(0..64).map(|thread| 0x0003_0002_0001_0000 + 0x0004_0004_0004_0004 * thread).collect::<Vec<_>>(),
    );
    let tile = draft.builder.value(Op::GlobalAddress(GlobalId(0)), &[], Type::I64);
    let places: [&dyn Fn(u64) -> u64; 2] = [&|thread| 8 * thread, &|thread| 16 * row_of(thread)];
    let [own, row] = places.map(|bytes| {
        let bytes = draft.input(Type::I64, &(0..64).map(bytes).collect::<Vec<_>>());
        draft.builder.offset(tile, bytes)
    });
    draft.builder.store(Space::Shared, own, four_elements);
    draft.builder.effect(Op::Barrier, &[]);
    for (count, transpose) in [1, 2, 4].into_iter().flat_map(|count| [(count, false), (count, true)]) {
        for (matrix, value) in
            (0..).zip(draft.builder.emit(Op::LoadMatrix { transpose }, &[row], &vec![Type::I32; count]))
        {
            draft.output(&format!("matrix {matrix} of {count}, transposed: {transpose}"), value, |thread| {
                let (group, first) = (thread as u64 % 32 / 4, thread as u64 % 4 * 2);
                let element = |row: u64, column: u64| 8 * row_of(8 * matrix + row) + column;
                let part = |place| if transpose { element(place, group) } else { element(group, place) };
                Expected::Exactly(part(first) | part(first + 1) << 16)
            });
        }
    }
    draft.finish()
}
