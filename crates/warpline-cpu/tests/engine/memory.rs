//! Loads, stores and atomics, in every size, space and pattern of addresses.

use rand::prelude::*;
use warpline_ir::{
    Access, AtomicOp, Axis, BinaryOp, Comparison, Function, Op, Scope, Space, Special, Terminator, Type,
    Verified, evaluate, verify,
};

use crate::harness::*;

/// A kernel in which each thread whose flag is set moves `count` values, reversed, between an array's
/// element of its own and another's at its index. That comes from a table or from strides.
fn mover(ty: Type, count: usize, gathers: bool, tabled: bool) -> Verified {
    let mut builder = new_kernel();
    let [dense, sparse, flags, table, base, strides @ ..] =
        [(); 9].map(|()| builder.parameter(Function::ENTRY, Type::I64));
    let rank = global_rank(&mut builder);
    let index = if tabled {
        let entry = element(&mut builder, table, rank, 8);
        builder.load(Space::Global, Type::I64, entry)
    } else {
        let facts = Axis::ALL.map(Special::ThreadIndex).into_iter().chain([Special::BlockIndex(Axis::X)]);
        facts.zip(strides).fold(base, |sum, (fact, stride)| {
            let index = special(&mut builder, fact, Type::I64);
            let term = builder.binary(BinaryOp::Mul, index, stride);
            builder.binary(BinaryOp::Add, sum, term)
        })
    };
    let flag = builder.offset(flags, rank);
    let flag = builder.load(Space::Global, Type::I8, flag);
    let (active, body, end) =
        (builder.compare_constant(Comparison::NotEqual, flag, 0), builder.new_block(), builder.new_block());
    builder.branch(active, body, end);
    builder.block = body;
    let size = u64::from(ty.size()) * count as u64;
    let (own, other) = (element(&mut builder, dense, rank, size), element(&mut builder, sparse, index, size));
    let (from, to) = if gathers { (other, own) } else { (own, other) };
    let mut values = builder.emit(Op::Load(Space::Global, Access::ReadOnly), &[from], &vec![ty; count]);
    values.push(to);
    values.reverse();
    builder.effect(Op::Store(Space::Global, Access::Plain), &values);
    builder.terminate(Terminator::Exit);
    verify(module_of(builder)).unwrap()
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Aligned(#[expect(dead_code, reason = "only kernels read it")] [u8; 16]);

/// Lends the address of a copy of some bytes that is aligned for any access, and then copies it back.
fn with_aligned(bytes: &mut [u8], body: impl FnOnce(u64)) {
    let mut copy = vec![Aligned([0; 16]); bytes.len().div_ceil(16)];
    // SAFETY: the copy has at least as many bytes.
    unsafe { copy.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    body(address(&mut copy));
    // SAFETY: as above.
    unsafe { copy.as_ptr().cast::<u8>().copy_to(bytes.as_mut_ptr(), bytes.len()) };
}

fn check_moves(ty: Type, count: usize, gathers: bool, tabled: bool, rng: &mut SmallRng) {
    let size = ty.size() as usize * count;
    for (program, block) in programs(&mover(ty, count, gathers, tabled))
        .collect::<Vec<_>>()
        .iter()
        .flat_map(|program| BLOCKS.map(|block| (program, block)))
    {
        let launch = launch([rng.random_range(1..4), 1, 1], block);
        let (total, [x, y, z]) = (thread_count(&launch), block.map(i64::from));
        // Stores need indices that differ.
        let patterns = [
            [1, x, x * y, x * y * z],
            [1, x + 3, (x + 3) * y, (x + 3) * y * z],
            [-1, -x, -x * y, -x * y * z],
            [y, 1, x * y, x * y * z],
            [0, 1, 2, 3],
            [1, 0, 0, 0],
            [0, 0, 0, 1],
            [0; 4],
        ];
        let strides = *patterns[..if gathers { 8 } else { 4 }].choose(rng).unwrap();
        let threads = total / launch.grid[0] as usize;
        let mut indices: Vec<i64> = (0..total)
            .map(|rank| {
                let place = coordinates(rank % threads, block)
                    .map(i64::from)
                    .into_iter()
                    .chain([(rank / threads) as i64]);
                place.zip(strides).map(|(index, stride)| index * stride).sum()
            })
            .collect();
        let base = -indices.iter().min().unwrap();
        indices.iter_mut().for_each(|index| *index += base);
        if tabled {
            (0..3).for_each(|_| indices.swap(rng.random_range(0..total), rng.random_range(0..total)));
        }
        let (style, cut) = (rng.random_range(0..6), rng.random_range(0..total));
        let mut flags: Vec<u8> = (0..total)
            .map(|rank| [rank < cut, rank > cut, rng.random(), rank == cut, true, true][style].into())
            .collect();
        let mut random = |count: usize| (0..count * size).map(|_| rng.random()).collect::<Vec<u8>>();
        let (mut dense, mut sparse) = (random(total), random(*indices.iter().max().unwrap() as usize + 1));
        let mut expected = (dense.clone(), sparse.clone());
        for (rank, index) in indices.iter_mut().enumerate() {
            if flags[rank] == 0 {
                // An inactive lane's address must not be touched.
                *index = i64::MIN / 64;
                continue;
            }
            let (own, other) =
                (&mut expected.0[rank * size..][..size], &mut expected.1[*index as usize * size..][..size]);
            let (from, to) = if gathers { (other, own) } else { (own, other) };
            to.chunks_mut(size / count)
                .zip(from.chunks(size / count).rev())
                .for_each(|(to, from)| to.copy_from_slice(from));
        }
        with_aligned(&mut dense, |dense| {
            with_aligned(&mut sparse, |sparse| {
                let mut arguments =
                    vec![dense, sparse, address(&mut flags), address(&mut indices), base as u64];
                arguments.extend(strides.map(|stride| stride as u64));
                run(program, &launch, &arguments).unwrap();
            });
        });
        assert!(
            (dense, sparse) == expected,
            "{count} of {ty:?} in {block:?} by {strides:?}, with flags of style {style}"
        );
    }
}

#[test]
fn gathers_and_scatters_move_only_the_active_lanes() {
    let mut rng = SmallRng::seed_from_u64(3);
    for ty in [Type::I8, Type::F16, Type::F32, Type::I64] {
        for count in [1, 2, 4].into_iter().filter(|count| count * ty.size() as usize <= 16) {
            for (gathers, tabled) in [(true, true), (true, false), (false, true), (false, false)] {
                check_moves(ty, count, gathers, tabled, &mut rng);
            }
        }
    }
}

/// A kernel in which each thread applies its operands to the cell at its rank modulo `cells`.
fn updater(op: AtomicOp, ty: Type, space: Space) -> Option<Verified> {
    let mut builder = new_kernel();
    let [memory, cells, arrays @ ..] = [(); 5].map(|()| builder.parameter(Function::ENTRY, Type::I64));
    let rank = global_rank(&mut builder);
    let cell = builder.binary(BinaryOp::RemUnsigned, rank, cells);
    let [olds, operands @ ..] = arrays.map(|array| element(&mut builder, array, rank, 8));
    let mut arguments = vec![element(&mut builder, memory, cell, 8)];
    let count = if op == AtomicOp::CompareSwap { 2 } else { 1 };
    arguments.extend(operands[..count].iter().map(|&place| builder.load(Space::Global, ty, place)));
    let old = builder.value(Op::Atomic(op, space, Scope::Device), &arguments, ty);
    builder.store(Space::Global, olds, old);
    builder.terminate(Terminator::Exit);
    verify(module_of(builder)).ok()
}

#[test]
#[cfg(target_endian = "little")]
fn atomics_in_a_block_take_effect_lane_by_lane() {
    use AtomicOp::*;
    let mut rng = SmallRng::seed_from_u64(4);
    let ops = [
        Add,
        And,
        Or,
        Xor,
        MinSigned,
        MinUnsigned,
        MaxSigned,
        MaxUnsigned,
        MinFloat,
        MaxFloat,
        Increment,
        Decrement,
        Swap,
        CompareSwap,
    ];
    let mut checked = 0;
    for (op, ty) in ops.into_iter().flat_map(|op| crate::arithmetic::TYPES.map(|ty| (op, ty))) {
        for (space, cells) in [(Space::Global, 1), (Space::Generic, 7), (Space::Global, 70)] {
            let Some(module) = updater(op, ty, space) else { continue };
            let mut column = |count| -> Vec<u64> {
                let mut small = || rng.random_range(-3i32..6);
                let float = |small: i32| {
                    evaluate::convert(
                        warpline_ir::Conversion::FloatToFloat,
                        Type::F32,
                        ty,
                        (small as f32 / 3.0).to_bits().into(),
                    )
                };
                (0..count)
                    .map(|_| if ty.is_float() { float(small()) } else { small() as u64 & ty.mask() })
                    .collect()
            };
            let (mut memory, mut first, mut second, mut olds) =
                (column(cells), column(70), column(70), vec![0; 70]);
            let mut expected = memory.clone();
            let arguments = [
                address(&mut memory),
                cells as u64,
                address(&mut olds),
                address(&mut first),
                address(&mut second),
            ];
            run(&programs(&module).last().unwrap(), &line(1, 70), &arguments).unwrap();
            for rank in 0..70 {
                assert_eq!(olds[rank], expected[rank % cells], "{op:?} on {ty:?}, thread {rank}");
                expected[rank % cells] = evaluate::atomic(op, ty, olds[rank], &[first[rank], second[rank]]);
            }
            assert_eq!(memory, expected, "{op:?} on {ty:?}");
            checked += 1;
        }
    }
    assert_eq!(checked, 3 * 33);
}

#[test]
fn a_histogram_through_shared_and_global_atomics_loses_nothing() {
    let module = kernel(
        "global0 = shared \"bins\" size 256 align 4",
        "bins: i64 = global_address global0
        thread_offset: i32 = mul thread, 4_i32
        mine_offset: i64 = zero_extend thread_offset
        mine: i64 = offset bins, mine_offset
        store.shared mine, 0_i32
        barrier
        square: i64 = mul wide_id, wide_id
        bin: i64 = rem_unsigned square, 61_i64
        bin_offset: i64 = mul bin, 4_i64
        place: i64 = offset bins, bin_offset
        before: i32 = atomic.add.shared.block place, 1_i32
        barrier
        count: i32 = load.shared mine
        total: i64 = offset data, mine_offset
        old: i32 = atomic.add.global.device total, count
        return",
        "",
    );
    let mut expected = vec![0; 64];
    (0..64 * 3000).for_each(|id: usize| expected[id * id % 61] += 1);
    assert_eq!(outcome(&module, &line(3000, 64), &[0; 64]).unwrap().1, expected);
}

#[test]
fn variables_have_their_data_and_globals_outlive_a_launch() {
    let module = kernel(
        "global0 = constant \"pad\" size 3 align 1 data \"ff\"
        global1 = constant \"table\" size 8 align 4 data \"0a141e28\"
        global2 = global \"counter\" size 4 align 4 data \"01010101\"",
        "table: i64 = global_address global1
        pad: i64 = global_address global0
        entry: i64 = offset table, wide_id
        generic: i64 = to_generic.constant entry
        back: i64 = from_generic.constant generic
        a: i8 = load.generic generic
        b: i8 = load.constant back
        both: i8 = add a, b
        wide: i32 = zero_extend both
        counter: i64 = global_address global2
        old: i32 = atomic.add.global.device counter, 1_i32
        sum: i32 = add wide, old
        store.global own, sum
        return",
        "",
    );
    for program in programs(&module) {
        for start in [0x0101_0101, 0x0101_0106] {
            let mut out = [0u32; 5];
            run(&program, &line(1, 5), &[address(&mut out), 0]).unwrap();
            assert_eq!(out, [20, 41, 62, 83, 4].map(|value| start + value));
        }
    }
}

#[test]
fn dynamic_shared_memory_follows_the_static_and_takes_copies() {
    for bytes in [4, 8, 16] {
        let module = kernel(
            "global0 = shared \"unused\" size 4096 align 4
            global1 = shared \"fixed\" size 20 align 4
            global2 = shared \"rest\" align 16",
            &format!(
                "fixed: i64 = global_address global1
                last: i64 = offset fixed, 16_i64
                size: i32 = dynamic_shared_size
                store.shared last, size
                rest: i64 = global_address global2
                from_offset: i64 = mul wide_id, {bytes}_i64
                from: i64 = offset data, from_offset
                wide_thread: i64 = zero_extend thread
                to_offset: i64 = mul wide_thread, {bytes}_i64
                to: i64 = offset rest, to_offset
                copy_async.{bytes} to, from
                commit_copies
                wait_copies.0
                barrier
                end: i64 = zero_extend size
                after: i64 = sub end, to_offset
                mirror_offset: i64 = sub after, 4_i64
                mirror: i64 = offset rest, mirror_offset
                word: i32 = load.shared mirror
                kept: i32 = load.shared last
                sum: i32 = add word, kept
                store.global own, sum
                return"
            ),
            "",
        );
        assert_eq!(programs(&module).next().unwrap().static_shared_bytes(), 32);
        let launch = warpline_cpu::Launch { dynamic_shared_bytes: 40 * bytes, ..line(9, 40) };
        let (out, _) = outcome(&module, &launch, &Vec::from_iter(0..9 * 10 * bytes)).unwrap();
        let expected = (0..360).map(|id| (id / 40 * 40 + 40 - id % 40) * bytes / 4 - 1 + 40 * bytes);
        assert_eq!(out, Vec::from_iter(expected));
    }
}
