//! Loads and stores of every width in every space, variables, folded offsets and asynchronous copies.

use warpline_ir::{Access, BinaryOp, GlobalId, Op, Space, Type};

use super::operands::TYPES;
use super::{Case, DYNAMIC_SHARED_BYTES, Draft, Expected};

pub fn cases() -> Vec<Case> {
    vec![transfers(), variables("variables", 64), variables("constants beyond the bank", 70_000), copies()]
}

/// The sixteen bytes that every access moves some of.
const PATTERN: u128 = 0x8f1e_2d3c_cb5a_6978_87a6_a5b4_c3d2_e1f0;

fn transfers() -> Case {
    let data: String = PATTERN.to_le_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let variables = format!(
        r#"global0 = constant "pattern" size 16 align 16 data "{data}"
        global1 = global "pattern" size 16 align 16 data "{data}"
        global2 = shared "scratch" size 512 align 16
        global3 = global "scratch" size 512 align 16"#
    );
    let mut draft = Draft::new("loads and stores", [1, 32], &variables);
    let thread = draft.thread();
    let builder = &mut draft.builder;
    let thread = builder.resize(thread, Type::I64, false);
    let bytes = builder.binary_constant(BinaryOp::Mul, thread, 16);
    let [constant, global, scratch @ ..] =
        [0, 1, 2, 3].map(|id| builder.value(Op::GlobalAddress(GlobalId(id)), &[], Type::I64));
    let [shared, scratch] = scratch.map(|start| builder.offset(start, bytes));
    let (local, generic_constant) = (builder.slot(16, 16), builder.generic(Space::Constant, constant));
    let generic = builder.generic(Space::Shared, shared);
    let shared = builder.value(Op::FromGeneric(Space::Shared), &[generic], Type::I64);
    let routes = [
        ((Space::Constant, constant), (Space::Local, local)),
        ((Space::Global, global), (Space::Shared, shared)),
        ((Space::Generic, generic_constant), (Space::Global, scratch)),
        ((Space::Global, global), (Space::Generic, generic)),
    ];
    let widths = [(1, Access::Plain), (1, Access::Volatile), (2, Access::ReadOnly), (4, Access::Plain)];
    for ty in TYPES.into_iter().filter(|&ty| ty != Type::Bool) {
        for (count, access) in widths.into_iter().filter(|(count, _)| count * ty.size() <= 16) {
            for ((from, source), (to, target)) in routes {
                let types = vec![ty; count as usize];
                let start = u64::from(16 - count * ty.size());
                let [source, target] =
                    [source, target].map(|address| draft.builder.offset_constant(address, start));
                let mut operands = draft.builder.emit(Op::Load(from, access), &[source], &types);
                // One of the values is a literal.
                let piece = |index: usize| {
                    (PATTERN >> (8 * start + index as u64 * u64::from(ty.bits()))) as u64 & ty.mask()
                };
                if to == Space::Generic {
                    operands[0] = draft.builder.constant(ty, piece(0));
                }
                operands.insert(0, target);
                let writable = if access == Access::ReadOnly { Access::Plain } else { access };
                draft.builder.effect(Op::Store(to, writable), &operands);
                for (index, value) in
                    draft.builder.emit(Op::Load(to, writable), &[target], &types).into_iter().enumerate()
                {
                    let name = format!("{index} of {count} {ty:?}, {access:?}, from {from:?} through {to:?}");
                    draft.output(&name, value, |_| Expected::Exactly(piece(index)));
                }
            }
        }
    }
    draft.finish()
}

fn variables(name: &'static str, table_size: u32) -> Case {
    let before = format!(
        r#"global0 = constant "table<é>" size {table_size} align 4 data "0b00000016000000000000002c"
        global1 = shared "dynamic" align 8
        global2 = shared "same" align 16
        global3 = shared "empty" size 0 align 1
        global4 = shared "unused" size 100000 align 4"#
    );
    let body = "
        entries: i64 = global_address global0
        place: i64 = shift_right_unsigned row, 1_i64
        entry: i64 = offset entries, place
        number: i32 = load.constant entry
        store.global cell0, number

        first: i64 = global_address global1
        second: i64 = global_address global2
        empty: i64 = global_address global3
        to: i64 = offset first, row
        from: i64 = offset second, row
        store.shared to, wide_index
        barrier
        back: i64 = load.shared from
        store.global cell1, back
        size: i32 = dynamic_shared_size
        store.global cell2, size

        far: i64 = offset cell3, 6000000000_i64
        nearer: i64 = offset far, -2000000000_i64
        near: i64 = offset nearer, -2000000000_i64
        home: i64 = offset near, -2000000000_i64
        store.global home, 7_i32
        return";
    let mut draft = Draft::parse(name, [1, 16], &before, body, "");
    draft.expect_bits("the table, zero after its data", |thread| {
        *[11, 22, 0, 44].get(thread as usize).unwrap_or(&0)
    });
    draft.expect_bits("dynamic variables share their start", |thread| thread);
    draft.expect_bits("the dynamic size", |_| DYNAMIC_SHARED_BYTES.into());
    draft.expect_bits("offsets too large to fold", |_| 7);
    draft.finish()
}

fn copies() -> Case {
    let mut draft =
        Draft::new("asynchronous copies", [1, 32], r#"global0 = shared "tile" size 512 align 16"#);
    let word = |place: usize| 0x0101_0101_0101_0101 * (place as u64 + 1);
    draft.input(Type::I64, &(0..32).map(word).collect::<Vec<_>>());
    let (table, thread) = (draft.builder.function.parameters()[0], draft.thread());
    let tile = draft.builder.value(Op::GlobalAddress(GlobalId(0)), &[], Type::I64);
    let thread = draft.builder.resize(thread, Type::I64, false);
    let own = draft.builder.binary_constant(BinaryOp::Mul, thread, 16);
    let own = draft.builder.offset(tile, own);
    let zero = draft.builder.constant(Type::I64, 0);
    for (bytes, expected) in [(4, [word(2) >> 32, 0]), (8, [word(2), 0]), (16, [word(2), word(3)])] {
        let (builder, from) = (&mut draft.builder, 16);
        builder.effect(Op::Store(Space::Shared, Access::Plain), &[own, zero, zero]);
        builder.effect(Op::Barrier, &[]);
        let from = builder.offset_constant(table, from);
        builder.effect(Op::CopyAsync(bytes), &[own, from]);
        for op in [Op::CommitCopies, Op::CommitCopies, Op::WaitCopies(1)] {
            builder.effect(op, &[]);
        }
        let values = builder.emit(Op::Load(Space::Shared, Access::Plain), &[own], &[Type::I64; 2]);
        for (value, expected) in values.into_iter().zip(expected) {
            draft.output(&format!("{bytes} bytes"), value, |_| Expected::Exactly(expected));
        }
    }
    draft.finish()
}
