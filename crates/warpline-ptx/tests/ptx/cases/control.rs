//! Copies on edges, parameters, calls, recursion, special registers and inline PTX.

use warpline_ir::{Function, FunctionId, Op, Terminator, Type};

use super::operands::TYPES;
use super::{Case, Draft, Expected};

pub fn cases() -> Vec<Case> {
    vec![edges(), parameters(), recursion(), specials(), assembly()]
}

fn edges() -> Case {
    let body = "
        jump rotate(0_i32, 10_i32, 20_i32, 30_i32, true, false)
    rotate(round: i32, a: i32, b: i32, c: i32, p: bool, q: bool) unroll 1:
        next: i32 = add round, 1_i32
        again: bool = less_unsigned round, thread
        branch again, rotate(next, b, c, a, q, p), rotated(c, round)
    rotated(last: i32, rounds: i32):
        store.global cell0, a
        store.global cell1, last
        store.global cell2, rounds
        store.global cell3, round
        branch p, parity(1.0_f64, 0x3c00_f16), parity(2.0_f64, 0x4000_f16)
    parity(double: f64, half: f16):
        store.global cell4, double
        store.global cell5, half
        branch q, left(0_i32), right(100_i32)
    left(x: i32):
        x1: i32 = add x, 1_i32
        left_done: bool = less_unsigned 200_i32, x1
        branch left_done, done(x1), right(x1)
    right(y: i32):
        y1: i32 = add y, 50_i32
        branch true, left(y1), never
    never:
        unreachable
    done(total: i32):
        store.global cell6, total
        branch q, end, end
    end:
        return";
    let mut draft = Draft::parse("copies on edges", [1, 40], "", body, "");
    draft.expect_bits("a rotation", |thread| 10 + thread % 3 * 10);
    draft.expect_bits("a copy on the way out", |thread| 10 + (thread + 2) % 3 * 10);
    draft.expect_bits("a counter passed out", |thread| thread);
    draft.expect_bits("a counter that the back edge would overwrite", |thread| thread);
    draft.expect_bits("two edges to one block", |thread| [1.0_f64, 2.0][thread as usize % 2].to_bits());
    draft.expect_bits("a 16-bit literal", |thread| [0x3c00, 0x4000][thread as usize % 2]);
    draft.expect_bits("a loop with two entries", |thread| [202, 205][thread as usize % 2]);
    draft.finish()
}

/// Each type goes into the kernel, into a function, and back as a result, in the reverse order.
fn parameters() -> Case {
    let mut draft = Draft::new("parameters and results", [1, 2], "");
    let bits = |ty: Type| 0xc1d2_e3f4_c5b6_c7d9 & ty.mask();
    let mut callee = warpline_ir::Builder::new(Function::new("reverse"));
    let received = TYPES.map(|ty| callee.parameter(Function::ENTRY, ty));
    callee.terminate(Terminator::Return(received.into_iter().rev().collect()));
    callee.function.results = TYPES.into_iter().rev().collect();
    let results = callee.function.results.clone();
    let callee: FunctionId = draft.module.functions.push(callee.function);
    let parameters = TYPES.map(|ty| draft.builder.parameter(Function::ENTRY, ty));
    let literals = TYPES.map(|ty| draft.builder.constant(ty, bits(ty)));
    for arguments in [parameters, literals] {
        for (value, &ty) in
            draft.builder.emit(Op::Call(callee), &arguments, &results).into_iter().zip(&results)
        {
            draft.output(&format!("{ty:?}"), value, |_| Expected::Exactly(bits(ty)));
        }
    }
    Case { arguments: TYPES.map(bits).into(), ..draft.finish() }
}

/// Two functions call each other, each keeping a word in its frame, and some threads exit at the bottom.
pub fn recursion() -> Case {
    let body = "
        depth: i32 = and thread, 3_i32
        sum: i64, calls: i8 = call function1, depth
        store.global cell0, sum
        store.global cell1, calls
        return";
    let after = r#"
        function1 "down"(n: i32) -> (i64, i8) never_inline {
            slot0 = size 32 align 8
            bottom: bool = equal n, 0_i32
            branch bottom, base, step
        base:
            call function3
            return 0_i64, 1_i8
        step:
            start: i64 = slot_address slot0
            wide: i64 = zero_extend n
            bytes: i64 = mul wide, 8_i64
            kept: i64 = offset start, bytes
            square: i64 = mul wide, wide
            store.local kept, square
            address: i64 = to_generic.local kept
            sum: i64, calls: i8 = call function2, n, address
            more: i8 = add calls, 1_i8
            return sum, more
        }
        function2 "down"(n: i32, kept: i64) -> (i64, i8) never_inline {
            less: i32 = sub n, 1_i32
            sum: i64, calls: i8 = call function1, less
            square: i64 = load.generic kept
            total: i64 = add sum, square
            return total, calls
        }
        function3 "maybe exit"() never_inline {
            thread: i32 = thread_index.x
            leaves: bool = less_unsigned 29_i32, thread
            branch leaves, leave, stay
        leave:
            exit
        stay:
            return
        }"#;
    let mut draft = Draft::parse("recursion", [1, 40], "", body, after);
    let unless_exited = |thread: u64, bits: u64| if thread < 30 { bits } else { 0 };
    draft.expect_bits("the sum of squares", |thread| {
        unless_exited(thread, [0, 1, 5, 14][thread as usize % 4])
    });
    draft.expect_bits("the number of calls", |thread| unless_exited(thread, thread % 4 + 1));
    draft.finish()
}

fn specials() -> Case {
    type Fact = (&'static str, fn(u64) -> u64);
    let facts: [Fact; 11] = [
        ("thread_index.y", |_| 0),
        ("thread_index.z", |_| 0),
        ("block_size.x", |_| 48),
        ("block_size.y", |_| 1),
        ("block_size.z", |_| 1),
        ("block_index.y", |_| 0),
        ("block_index.z", |_| 0),
        ("grid_size.x", |_| 3),
        ("grid_size.y", |_| 1),
        ("grid_size.z", |_| 1),
        ("lane", |index| index % 48 % 32),
    ];
    let reads = facts
        .iter()
        .enumerate()
        .map(|(n, (fact, _))| format!("fact{n}: i32 = {fact}\nstore.global cell{n}, fact{n}\n"));
    let body = reads.collect::<String>()
        + "before: i64 = clock
        fence.block
        fence.device
        fence.system
        sleep 100_i32
        sleep thread
        after: i64 = clock
        ordered: bool = less_equal_unsigned before, after
        flag: i8 = zero_extend ordered
        store.global cell11, flag
        return";
    let mut draft = Draft::parse("special registers", [3, 48], "", &body, "");
    facts.into_iter().for_each(|(fact, expected)| draft.expect_bits(fact, expected));
    draft.expect_bits("the clock never falls", |_| 1);
    draft.finish()
}

fn assembly() -> Case {
    let template = r#""{{ .reg .b32 t; add.u32 t, {2}, {3}; bra over; over: mul.lo.u32 {0}, t, t; }} // é\nsetp.eq.u32 {1}, {2}, 3;""#;
    let body = format!(
        "first: i32, three: bool = assembly {template}, thread, 2_i32
        second: i32, other: bool = assembly {template}, first, 1_i32
        flag: i32 = zero_extend three
        store.global cell0, second
        store.global cell1, flag
        return"
    );
    let mut draft = Draft::parse("inline PTX", [1, 8], "", &body, "");
    draft.expect_bits("two copies of a label", |thread| ((thread + 2).pow(2) + 1).pow(2));
    draft.expect_bits("a predicate", |thread| (thread == 3).into());
    Case { needs_gpu: true, ..draft.finish() }
}
