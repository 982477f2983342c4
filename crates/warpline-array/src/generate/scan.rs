//! The code of scans and selections.

use warpline_ir::{self as ir, BinaryOp, Comparison, Op, Type, UnaryOp, VoteMode};
use warpline_lang::__private::DeviceAdd;
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Place, Value};
use warpline_lang::program::TypeHandle;
use warpline_lang::ty::Ty;

use super::cooperation;
use super::emitter::{Cell, Emitter};
use super::totals::{self, Totals};
use super::values::store;
use crate::strategy::{Code, Combiner, Figure, SCAN_THREADS, Scan, Select, Serial};

const WARP: usize = 32;

/// A thread's cells in its block's tile, and whether each exists. Those that do not are at the last packet.
fn cells(emitter: &mut Emitter<'_>, count: usize, len: Figure) -> (Vec<Cell>, Vec<ir::Value>) {
    let (width, block, thread, len) =
        (emitter.blueprint.indexing.width, emitter.block(), emitter.thread(), emitter.figure(len));
    let (warp, lane) = (
        emitter.with_constant(BinaryOp::ShiftRightUnsigned, thread, 5),
        emitter.with_constant(BinaryOp::And, thread, WARP - 1),
    );
    let warp = emitter.advanced(warp, block, Figure::Fixed((SCAN_THREADS / WARP) as u64));
    let packet = emitter.advanced(lane, warp, Figure::Fixed((WARP * count) as u64));
    let (first, last) = (
        emitter.with_constant(BinaryOp::Mul, packet, width),
        emitter.with_constant(BinaryOp::Sub, len, width),
    );
    let cell = |number: usize| {
        let position = emitter.with_constant(BinaryOp::Add, first, number * WARP * width);
        (
            Cell::new(&[emitter.binary(BinaryOp::MinUnsigned, position, last)], width),
            emitter.is_less(position, len),
        )
    };
    (0..count).map(cell).unzip()
}

/// The total of all the warps before this one, whose own is given.
fn look_back(emitter: &mut Emitter<'_>, totals: &Totals, own: Value) -> Lowered<Value> {
    let identity = totals.identity(emitter.lowering);
    let [get, put] = totals::shared(emitter.lowering, &own.ty, cooperation::LOOK_BACK_TOTALS);
    let [wait, publish] =
        cooperation::board(emitter.scratch.as_ref().expect("the strategy takes scratch memory"), &identity);
    emitter
        .lowering
        .call(cooperation::look_back_callee(), &[own, identity, totals.combining(), get, put, wait, publish])
}

/// The element that a scan stores for a total.
fn finished(
    emitter: &mut Emitter<'_>,
    totals: &Totals,
    total: &Value,
    finish: Option<Callee>,
) -> Lowered<Value> {
    let result = totals.results(total).remove(0);
    if let Some(finish) = finish { emitter.lowering.call(finish, &[result]) } else { Ok(result) }
}

pub(super) fn chained(emitter: &mut Emitter<'_>, scan: &Scan) -> Lowered<()> {
    let totals = Totals::new(vec![scan.combiner.clone()], scan.row_len.is_some(), &emitter.closures);
    let (cells, conditions) = cells(emitter, scan.cells, scan.len);
    let mut values = emitter.values(&emitter.steps_of(&[0]), &cells)?.remove(0);
    let identity = totals.identity(emitter.lowering);
    let mut carry = identity.clone();
    for ((cell, &exists), values) in cells.iter().zip(&conditions).zip(&mut values) {
        for point in 0..cell.width {
            let starts_row = scan.row_len.map(|row_len| {
                let position = emitter.with_constant(BinaryOp::Add, cell.coordinates[0], point);
                let (_, place) = emitter.divide(position, row_len);
                emitter.is_zero(place)
            });
            let own = totals.of(emitter.lowering, &values[point..=point], starts_row);
            values[point] =
                if point == 0 { own } else { totals.combine(emitter.lowering, &values[point - 1], &own)? };
        }
        let total = emitter.lowering.select(exists, &values[cell.width - 1], &identity);
        let mut scanned = emitter
            .lowering
            .call(cooperation::scan_cell_callee(), &[total, carry, totals.combining()])?
            .members();
        carry = scanned.remove(1);
        for value in values {
            *value = totals.combine(emitter.lowering, &scanned[0], value)?;
        }
    }
    let before = look_back(emitter, &totals, carry)?;
    for ((cell, &exists), values) in cells.iter().zip(&conditions).zip(&values) {
        emitter.when(exists, &mut |emitter| {
            let mut results = Vec::new();
            for value in values {
                let total = totals.combine(emitter.lowering, &before, value)?;
                results.push(finished(emitter, &totals, &total, scan.finish)?);
            }
            emitter.write(0, cell, &results)
        })?;
    }
    Ok(())
}

pub(super) fn serial(emitter: &mut Emitter<'_>, serial: &Serial) -> Lowered<()> {
    let totals = Totals::new(vec![serial.combiner.clone()], false, &emitter.closures);
    let (thread, block, count) = (emitter.thread(), emitter.block(), emitter.figure(serial.count));
    let row = emitter.advanced(thread, block, Figure::Fixed(emitter.blueprint.most_threads as u64));
    let has_row = emitter.is_less(row, count);
    emitter.when(has_row, &mut |emitter| {
        let span = [emitter.constant(0), emitter.constant(1), emitter.figure(serial.len)];
        let first = Cell::new(&[row, span[0]], 1);
        let (seed, has_seed) =
            (emitter.value(serial.seed[0], &first, 0)?, emitter.value(serial.seed[1], &first, 0)?);
        let (seed, identity) =
            (totals.of(emitter.lowering, &[seed], None), totals.identity(emitter.lowering));
        let start = emitter.lowering.select(has_seed.part(), &seed, &identity);
        let scanned = emitter.sweep_by(serial.cells, span, &start, &mut |emitter, positions, mut total| {
            let cells: Vec<_> = positions.iter().map(|&position| Cell::new(&[row, position], 1)).collect();
            for (cell, value) in cells.iter().zip(emitter.values(&emitter.steps_of(&[0]), &cells)?.remove(0))
            {
                let own = totals.of(emitter.lowering, &value, None);
                total = totals.combine(emitter.lowering, &total, &own)?;
                let result = finished(emitter, &totals, &total, serial.finish)?;
                emitter.write(0, cell, &[result])?;
            }
            Ok(total)
        });
        scanned.map(drop)
    })
}

fn counting<T: warpline_lang::Integer + DeviceAdd<Output = T>>() -> Combiner {
    let code = Code::Library(Callee::of(T::__operator_add), None);
    Combiner { code, identity: Some([0].into_iter().collect()), element: TypeHandle::of::<T>() }
}

pub(super) fn select(emitter: &mut Emitter<'_>, select: &Select) -> Lowered<()> {
    let (index_type, output) = (emitter.index_type, emitter.outputs[0].clone());
    let totals = Totals::new(
        vec![if emitter.blueprint.indexing.is_wide { counting::<u64>() } else { counting::<u32>() }],
        false,
        &[],
    );
    let (cells, conditions) = cells(emitter, select.cells, select.len);
    let values = emitter.values(&[select.mask, emitter.steps_of(&[0])[0]], &cells)?;

    // A bit for each cell, which takes one register where the answers of the votes would take one each.
    let mut chosen = emitter.lowering.builder.constant(Type::I32, 0);
    for (number, (mask, &exists)) in values[0].iter().zip(&conditions).enumerate() {
        let is_chosen = emitter.binary(BinaryOp::And, mask[0].part(), exists);
        let with = emitter.with_constant(BinaryOp::Or, chosen, 1 << number);
        chosen = emitter.lowering.builder.select(is_chosen, with, chosen);
    }
    let builder = &mut emitter.lowering.builder;
    let (lanes, count) =
        (builder.constant(Type::I32, u32::MAX.into()), builder.unary(UnaryOp::CountOnes, chosen));
    let count = builder.value(Op::WarpReduce(BinaryOp::Add), &[lanes, count], Type::I32);
    let count = Value::single(index_type, builder.resize(count, index_type.register(), false));
    let own = totals.of(emitter.lowering, &[count], None);
    let mut next = look_back(emitter, &totals, own)?.part();

    let builder = &mut emitter.lowering.builder;
    let (one, lane) =
        (builder.constant(Type::I32, 1), builder.value(Op::Special(ir::Special::Lane), &[], Type::I32));
    let own_bit = builder.binary(BinaryOp::ShiftLeft, one, lane);
    let below = builder.binary(BinaryOp::Sub, own_bit, one);
    for (number, value) in values[1].iter().enumerate() {
        let builder = &mut emitter.lowering.builder;
        let bit = builder.binary_constant(BinaryOp::And, chosen, 1 << number);
        let is_chosen = builder.compare_constant(Comparison::NotEqual, bit, 0);
        let votes = builder.value(Op::Vote(VoteMode::Ballot), &[lanes, is_chosen], Type::I32);
        let [position, after] = [builder.binary(BinaryOp::And, votes, below), votes].map(|votes| {
            let count = builder.unary(UnaryOp::CountOnes, votes);
            let count = builder.resize(count, index_type.register(), false);
            builder.binary(BinaryOp::Add, next, count)
        });
        emitter.lowering.when(is_chosen, |lowering| {
            store(lowering, &output, position, 0, value);
            Ok(())
        })?;
        next = after;
    }

    // The warp that has the last point knows how many there are in all.
    let (len, size) = (emitter.figure(select.len), Place::behind(&output).ty.layout().size);
    let last = emitter.with_constant(BinaryOp::Sub, len, 1);
    let (block, thread) = (emitter.block(), emitter.thread());
    let own = emitter.advanced(thread, block, Figure::Fixed(SCAN_THREADS as u64));
    let warp = emitter.with_constant(BinaryOp::DivUnsigned, last, WARP * select.cells);
    let writer = emitter.with_constant(BinaryOp::Mul, warp, WARP);
    let is_writer = emitter.lowering.builder.compare(Comparison::Equal, own, writer);
    emitter.lowering.when(is_writer, |lowering| {
        // See `Operation::count_offset`.
        let builder = &mut lowering.builder;
        let len = builder.resize(len, Type::I64, false);
        let bytes = builder.binary_constant(BinaryOp::Mul, len, size as u64);
        let bytes = builder.binary_constant(BinaryOp::Add, bytes, 7);
        let bytes = builder.binary_constant(BinaryOp::And, bytes, !7);
        let (address, count) = (builder.offset(output.part(), bytes), builder.resize(next, Type::I64, false));
        lowering.store(&Place::new(Ty::INDEX, address), &Value::single(Ty::INDEX, count));
        Ok(())
    })
}
