//! The code of scans down the columns of a matrix.
//!
//! Each thread scans a stretch of one column, which waits in shared memory while the block looks back. If the tile is
//! narrow, other threads load and store it, so that neighbours take neighbouring elements.

use warpline_ir::{self as ir, BinaryOp, Op, Type};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Place, Value};
use warpline_lang::ty::{Scalar, Ty};

use super::emitter::{Cell, Emitter};
use super::scan::{finished, operands};
use super::totals::{self, Totals};
use super::values::room;
use super::{cooperation, look_back};
use crate::strategy::{Columns, Kept};

/// How many of a stretch's elements are read from shared memory at once.
const BATCH: usize = 8;

/// One column of a block's tile, whose rows are counted from the tile's top.
struct Column<'a> {
    columns: &'a Columns,
    slot: ir::Value,
    /// The position of its top.
    top: ir::Value,
    /// The address of the tile in shared memory.
    room: ir::Value,
    /// What is done to a result before it goes there, and after.
    finishes: [Option<Callee>; 2],
}

impl Column<'_> {
    /// The cells of these rows, which are a step apart.
    fn cells(&self, emitter: &mut Emitter<'_>, rows: &[ir::Value], step: ir::Value) -> Vec<Cell> {
        let (first, count) =
            (emitter.advanced(self.top, rows[0], self.columns.count), emitter.figure(self.columns.count));
        let distance = emitter.binary(BinaryOp::Mul, step, count);
        emitter
            .evenly_spaced(first, distance, rows.len())
            .iter()
            .map(|&position| Cell::new(&[position], 1))
            .collect()
    }

    /// Their places in shared memory, as those of elements of this type. Each takes one addition.
    fn places(&self, emitter: &mut Emitter<'_>, rows: &[ir::Value], step: ir::Value, ty: &Ty) -> Vec<Place> {
        let (slots, zero) = (self.columns.slots.0, emitter.constant(0));
        let [first, distance] = [(self.slot, rows[0]), (zero, step)].map(|(start, rows)| {
            let elements = emitter.advanced(start, rows, slots);
            emitter.with_constant(BinaryOp::Mul, elements, ty.layout().size)
        });
        let offsets = emitter.evenly_spaced(first, distance, rows.len());
        let place = |&bytes: &ir::Value| {
            let builder = &mut emitter.lowering.builder;
            let bytes = builder.resize(bytes, Type::I64, false);
            Place::new(ty.clone(), builder.offset(self.room, bytes))
        };
        offsets.iter().map(place).collect()
    }

    /// Loads what is kept of these rows, and puts that in shared memory.
    fn keep(&self, emitter: &mut Emitter<'_>, rows: &[ir::Value], step: ir::Value) -> Lowered<Vec<Value>> {
        let (Kept { step: kept, element }, cells) = (self.columns.kept, self.cells(emitter, rows, step));
        let values = emitter.values(&[kept], &cells)?[0].concat();
        for (place, value) in self.places(emitter, rows, step, &element.ty()).iter().zip(&values) {
            emitter.lowering.store(place, value);
        }
        Ok(values)
    }

    fn write(&self, emitter: &mut Emitter<'_>, cell: &Cell, result: Value) -> Lowered<()> {
        let result = finished(emitter, result, self.finishes[1])?;
        emitter.write(0, cell, &[result])
    }

    /// Goes through a stretch from a running total, and gives that after it. The last time, it puts each result in its
    /// element's place, or in the output if the tile is wide.
    fn run(
        &self,
        emitter: &mut Emitter<'_>,
        totals: &Totals,
        stretch @ [_, step, _]: [ir::Value; 3],
        before: &Value,
        is_last: bool,
    ) -> Lowered<Value> {
        let loads = self.columns.is_wide && !is_last;
        emitter.sweep_by(
            if loads { self.columns.cells } else { BATCH },
            stretch,
            before,
            &mut |emitter, rows, mut total| {
                let places = self.places(emitter, rows, step, &self.columns.kept.element.ty());
                let all = match loads {
                    true => self.keep(emitter, rows, step)?,
                    false => places.iter().map(|place| emitter.lowering.load(place)).collect(),
                };
                for ((cell, kept), place) in self.cells(emitter, rows, step).iter().zip(all).zip(places) {
                    let operand = operands(emitter, self.columns.kept, cell, vec![kept])?;
                    let own = totals.of(emitter.lowering, &operand);
                    total = totals.combine(emitter.lowering, &total, &own)?;
                    if is_last {
                        let result = finished(emitter, totals.results(&total).remove(0), self.finishes[0])?;
                        match self.columns.is_wide {
                            true => self.write(emitter, cell, result)?,
                            false => {
                                emitter.lowering.store(&Place::new(result.ty.clone(), place.address), &result)
                            }
                        }
                    }
                }
                Ok(total)
            },
        )
    }
}

pub(super) fn columns(emitter: &mut Emitter<'_>, columns: &Columns) -> Lowered<()> {
    let totals = Totals::new(vec![columns.combiner.clone()], &emitter.closures);
    let (thread, block, zero) = (emitter.thread(), emitter.block(), emitter.constant(0));
    let (turn, slot) = emitter.divide(thread, columns.slots);
    let (member, lane) = emitter.divide(turn, columns.lanes);
    let (rest, strip) = emitter.divide(block, columns.strips);
    let (stack, tile) = emitter.divide(rest, columns.tiles);
    let [count, len, lanes, each, stacked, all_rows] =
        [columns.count, columns.len, columns.lanes.0, columns.each, columns.stacked, columns.rows]
            .map(|figure| emitter.figure(figure));

    // A slot past the last column takes that one again, to keep in step with its block.
    let (number, last) =
        (emitter.advanced(slot, strip, columns.slots.0), emitter.with_constant(BinaryOp::Sub, count, 1));
    let (has_column, number) =
        (emitter.is_less(number, count), emitter.binary(BinaryOp::MinUnsigned, number, last));
    let [turns, lane_rows, stack_rows] =
        [(lanes, stacked), (lanes, each), (len, stacked)].map(|(a, b)| emitter.binary(BinaryOp::Mul, a, b));
    let [above, earlier, most_rows] = [(tile, lane_rows), (stack, stack_rows), (turns, each)]
        .map(|(a, b)| emitter.binary(BinaryOp::Mul, a, b));
    let (row, left) =
        (emitter.binary(BinaryOp::Add, earlier, above), emitter.binary(BinaryOp::Sub, stack_rows, above));
    let rows = [left, emitter.binary(BinaryOp::Sub, all_rows, row)]
        .into_iter()
        .fold(most_rows, |rows, most| emitter.binary(BinaryOp::MinUnsigned, rows, most));
    let (threads, kept) = (emitter.blueprint.most_threads, columns.kept.element.ty());
    let (result, finishes) = match columns.kept.element == columns.combiner.element {
        true => (kept.clone(), [None, columns.finish]),
        false => (Place::behind(&emitter.outputs[0]).ty, [columns.finish, None]),
    };
    let room = room(emitter.lowering, kept.clone(), threads * columns.most_each).part();
    let column = Column { columns, slot, top: emitter.advanced(number, row, columns.count), room, finishes };

    let in_turn = [turn, turns, rows];
    if !columns.is_wide {
        emitter.sweep_by(columns.cells, in_turn, &Value::unit(), &mut |emitter, rows, state| {
            column.keep(emitter, rows, turns).map(|_| state)
        })?;
        emitter.lowering.builder.effect(Op::Barrier, &[]);
    }

    let member_start = emitter.advanced(zero, member, columns.len);
    let start = emitter.advanced(member_start, lane, columns.each);
    let end = [(start, each), (member_start, len)].into_iter().fold(rows, |end, (start, len)| {
        let own_end = emitter.binary(BinaryOp::Add, start, len);
        emitter.binary(BinaryOp::MinUnsigned, end, own_end)
    });
    let stretch = [start, emitter.constant(1), end];
    let identity = totals.identity(emitter.lowering);
    let own = column.run(emitter, &totals, stretch, &identity, false)?;

    let strip = emitter.advanced(strip, stack, columns.strips.0);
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
    let finish =
        &mut |emitter: &mut Emitter<'_>| column.run(emitter, &totals, stretch, &before, true).map(drop);
    emitter.when(has_column, finish)?;
    if columns.is_wide {
        return Ok(());
    }
    emitter.lowering.builder.effect(Op::Barrier, &[]);

    emitter.when(has_column, &mut |emitter| {
        let written = emitter.sweep_by(BATCH, in_turn, &Value::unit(), &mut |emitter, rows, state| {
            let places = column.places(emitter, rows, turns, &result);
            let totals: Vec<_> = places.iter().map(|place| emitter.lowering.load(place)).collect();
            for (cell, total) in column.cells(emitter, rows, turns).iter().zip(totals) {
                column.write(emitter, cell, total)?;
            }
            Ok(state)
        });
        written.map(drop)
    })
}
