//! The code of scans down the columns of a matrix.
//!
//! A block's tile goes through shared memory, so that neighbouring threads read and write neighbouring elements,
//! and yet each scans a stretch of one column by itself.

use warpline_ir::{self as ir, BinaryOp, Op};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Value};
use warpline_lang::ty::{Scalar, Ty};

use super::emitter::{Cell, Emitter};
use super::scan::{finished, operands};
use super::totals::{self, Totals};
use super::values::{load, room, store};
use super::{cooperation, look_back};
use crate::strategy::Columns;

/// How many of a stretch's elements are read from shared memory at once.
const BATCH: usize = 4;

/// One column of a block's tile, whose rows are counted from the tile's top.
struct Column<'a> {
    columns: &'a Columns,
    slot: ir::Value,
    /// The position of its top.
    top: ir::Value,
    /// The tile in shared memory, and the same as the results that take its place.
    room: Value,
    results: Value,
    /// What is done to a result before it goes there, and after.
    finishes: [Option<Callee>; 2],
}

impl Column<'_> {
    fn cell(&self, emitter: &mut Emitter<'_>, row: ir::Value) -> Cell {
        Cell::new(&[emitter.advanced(self.top, row, self.columns.count)], 1)
    }

    fn get(&self, emitter: &mut Emitter<'_>, room: &Value, rows: &[ir::Value]) -> Vec<Value> {
        let get = |&row: &ir::Value| {
            let place = emitter.advanced(self.slot, row, self.columns.slots.0);
            load(emitter.lowering, room, place, 0, 1)
        };
        rows.iter().flat_map(get).collect()
    }

    fn put(&self, emitter: &mut Emitter<'_>, room: &Value, row: ir::Value, value: &[Value]) {
        let place = emitter.advanced(self.slot, row, self.columns.slots.0);
        store(emitter.lowering, room, place, 0, value);
    }

    /// Goes through a stretch from a running total, and gives that after it. It may put each in its element's place.
    fn run(
        &self,
        emitter: &mut Emitter<'_>,
        totals: &Totals,
        stretch: [ir::Value; 3],
        before: &Value,
        replaces: bool,
    ) -> Lowered<Value> {
        emitter.sweep_by(BATCH, stretch, before, &mut |emitter, rows, mut total| {
            for (&row, kept) in rows.iter().zip(self.get(emitter, &self.room, rows)) {
                let cell = self.cell(emitter, row);
                let operand = operands(emitter, self.columns.kept, &cell, vec![kept])?;
                let own = totals.of(emitter.lowering, &operand);
                total = totals.combine(emitter.lowering, &total, &own)?;
                if replaces {
                    let result = finished(emitter, totals.results(&total).remove(0), self.finishes[0])?;
                    self.put(emitter, &self.results, row, &[result]);
                }
            }
            Ok(total)
        })
    }
}

pub(super) fn columns(emitter: &mut Emitter<'_>, columns: &Columns) -> Lowered<()> {
    let totals = Totals::new(vec![columns.combiner.clone()], &emitter.closures);
    let (thread, block, zero) = (emitter.thread(), emitter.block(), emitter.constant(0));
    let (lane, slot) = emitter.divide(thread, columns.slots);
    let (rest, strip) = emitter.divide(block, columns.strips);
    let (matrix, tile) = emitter.divide(rest, columns.tiles);
    let [count, len, lanes, each] =
        [columns.count, columns.len, columns.lanes, columns.each].map(|figure| emitter.figure(figure));

    // A slot past the last column takes that one again, to keep in step with its block.
    let (number, last) =
        (emitter.advanced(slot, strip, columns.slots.0), emitter.with_constant(BinaryOp::Sub, count, 1));
    let (has_column, number) =
        (emitter.is_less(number, count), emitter.binary(BinaryOp::MinUnsigned, number, last));
    let most_rows = emitter.binary(BinaryOp::Mul, lanes, each);
    let above = emitter.binary(BinaryOp::Mul, tile, most_rows);
    let (left, row) =
        (emitter.binary(BinaryOp::Sub, len, above), emitter.advanced(above, matrix, columns.len));
    let rows = emitter.binary(BinaryOp::MinUnsigned, left, most_rows);
    let threads = emitter.blueprint.most_threads;
    let room = room(emitter.lowering, columns.kept.element.ty(), threads * columns.most_each);
    let (results, finishes) = match columns.kept.element == columns.combiner.element {
        true => (room.clone(), [None, columns.finish]),
        false => (Value::single(emitter.outputs[0].ty.clone(), room.part()), [columns.finish, None]),
    };
    let column =
        Column { columns, slot, top: emitter.advanced(number, row, columns.count), room, results, finishes };

    let in_turn = [lane, lanes, rows];
    emitter.sweep_by(columns.cells, in_turn, &Value::unit(), &mut |emitter, rows, state| {
        let cells: Vec<_> = rows.iter().map(|&row| column.cell(emitter, row)).collect();
        let values = emitter.values(&[columns.kept.step], &cells)?.remove(0);
        rows.iter().zip(values).for_each(|(&row, value)| column.put(emitter, &column.room, row, &value));
        Ok(state)
    })?;
    emitter.lowering.builder.effect(Op::Barrier, &[]);

    let start = emitter.advanced(zero, lane, columns.each);
    let end = emitter.binary(BinaryOp::Add, start, each);
    let stretch = [start, emitter.constant(1), emitter.binary(BinaryOp::MinUnsigned, end, rows)];
    let identity = totals.identity(emitter.lowering);
    let own = column.run(emitter, &totals, stretch, &identity, false)?;

    let strip = emitter.advanced(strip, matrix, columns.strips.0);
    let nodes = emitter.advanced(zero, strip, columns.nodes);
    let first_entry = emitter.advanced(slot, nodes, columns.slots.0);
    let [slots, tiles] = [columns.slots.0, columns.tiles.0].map(|figure| emitter.figure(figure));
    let [sizes, place] = [[lane, lanes, slots], [tile, tiles, first_entry]].map(|numbers| {
        Value::assemble(Ty::from(Scalar::U32).array(3), &numbers.map(|number| emitter.word(number)))
    });
    let [get, put] = totals::shared(emitter.lowering, &own.ty, threads);
    let [wait, publish] = look_back::board(emitter, &identity);
    let arguments = [own, identity.clone(), sizes.clone(), totals.combining(), get.clone(), put.clone()];
    let mut scanned = emitter.lowering.call(cooperation::scan_across_callee(), &arguments)?.members();
    let arguments = [scanned.remove(1), identity, sizes, place, totals.combining(), get, put, wait, publish];
    let above = emitter.lowering.call(look_back::up_column_callee(), &arguments)?;
    let before = totals.combine(emitter.lowering, &above, &scanned[0])?;
    column.run(emitter, &totals, stretch, &before, true)?;
    emitter.lowering.builder.effect(Op::Barrier, &[]);

    emitter.when(has_column, &mut |emitter| {
        let written = emitter.sweep_by(BATCH, in_turn, &Value::unit(), &mut |emitter, rows, state| {
            for (&row, total) in rows.iter().zip(column.get(emitter, &column.results, rows)) {
                let (result, cell) =
                    (finished(emitter, total, column.finishes[1])?, column.cell(emitter, row));
                emitter.write(0, &cell, &[result])?;
            }
            Ok(state)
        });
        written.map(drop)
    })
}
