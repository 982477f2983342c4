//! The code of scans.

use warpline_ir::{self as ir, BinaryOp, Type};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Value};

use super::cooperation;
use super::emitter::{Cell, Emitter};
use super::stretch::{Stretch, WARP};
use super::totals::Totals;
use crate::strategy::{Figure, Scan, Serial};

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

/// Combines two totals, or with a number and a limit, only if the first is below the second.
fn continued(
    emitter: &mut Emitter<'_>,
    totals: &Totals,
    [before, own]: [&Value; 2],
    below: Option<[ir::Value; 2]>,
) -> Lowered<Value> {
    let Some([number, limit]) = below else { return totals.combine(emitter.lowering, before, own) };
    let (is_same_row, identity) = (emitter.is_less(number, limit), totals.identity(emitter.lowering));
    let before = emitter.lowering.select(is_same_row, before, &identity);
    totals.combine(emitter.lowering, &before, own)
}

/// How many points of its row come before each point of a cell, if there are several rows.
fn places(emitter: &mut Emitter<'_>, scan: &Scan, first: ir::Value, width: usize) -> Option<Vec<ir::Value>> {
    let row_len = scan.row_len?;
    let (mut places, len, zero) =
        (vec![emitter.divide(first, row_len).1], emitter.figure(row_len.0), emitter.constant(0));
    for point in 1..width {
        let next = emitter.with_constant(BinaryOp::Add, places[point - 1], 1);
        let starts_row = emitter.is_equal(next, len);
        places.push(emitter.lowering.builder.select(starts_row, zero, next));
    }
    Some(places)
}

pub(super) fn chained(emitter: &mut Emitter<'_>, scan: &Scan) -> Lowered<()> {
    let (totals, stretch) = (
        Totals::new(vec![scan.combiner.clone()], &emitter.closures),
        Stretch::new(emitter, scan.cells, scan.len),
    );
    let (width, steps, zero) =
        (emitter.blueprint.indexing.width, emitter.steps_of(&[0]), emitter.constant(0));
    let mut values = emitter.values(&steps, &stretch.cells)?.remove(0);
    let identity = totals.identity(emitter.lowering);

    // Each value becomes the running total within the stretch.
    let mut carry = identity.clone();
    for ((values, &position), &exists) in values.iter_mut().zip(&stretch.positions).zip(&stretch.conditions) {
        let places = places(emitter, scan, position, width);
        for point in 0..width {
            let (own, below) = (
                totals.of(emitter.lowering, &values[point..=point]),
                places.as_ref().map(|places| [zero, places[point]]),
            );
            // The user's function must not be given an element twice.
            let own = if scan.combiner.identity.is_none() {
                emitter.lowering.select(exists, &own, &identity)
            } else {
                own
            };
            values[point] = if point == 0 {
                own
            } else {
                continued(emitter, &totals, [&values[point - 1], &own], below)?
            };
        }
        let total = emitter.lowering.select(exists, &values[width - 1], &identity);
        let span = match &places {
            Some(places) => {
                let lanes = emitter.with_constant(BinaryOp::DivUnsigned, places[width - 1], width);
                emitter.with_constant(BinaryOp::MinUnsigned, lanes, WARP)
            }
            None => emitter.constant(WARP),
        };
        let arguments = [total, carry, emitter.word(span), totals.combining()];
        let mut scanned = emitter.lowering.call(cooperation::scan_cell_callee(), &arguments)?.members();
        carry = scanned.remove(1);
        for (point, value) in values.iter_mut().enumerate() {
            let below = places.as_ref().map(|places| [emitter.constant(point), places[point]]);
            *value = continued(emitter, &totals, [&scanned[0], value], below)?;
        }
    }

    let before = stretch.look_back(emitter, &totals, carry, scan.row_len)?;
    // Where the first row that starts in the stretch does.
    let limit = scan.row_len.map(|row_len| {
        let len = emitter.figure(row_len.0);
        let (rows, _) = emitter.divide(stretch.start, row_len);
        let row_start = emitter.binary(BinaryOp::Mul, rows, len);
        let (is_own, next) =
            (emitter.is_equal(row_start, stretch.start), emitter.binary(BinaryOp::Add, row_start, len));
        emitter.lowering.builder.select(is_own, row_start, next)
    });
    let (mut at_last, mut has_last) = (identity, emitter.lowering.builder.constant(Type::Bool, 0));
    for (number, values) in values.iter().enumerate() {
        let (position, mut results) = (stretch.positions[number], Vec::new());
        for (point, value) in values.iter().enumerate() {
            let below = limit.map(|limit| [emitter.with_constant(BinaryOp::Add, position, point), limit]);
            let total = continued(emitter, &totals, [&before, value], below)?;
            results.push(finished(emitter, &totals, &total, scan.finish)?);
            if point == width - 1 {
                let is_last = emitter.is_equal(position, stretch.last);
                (at_last, has_last) = (
                    emitter.lowering.select(is_last, &total, &at_last),
                    emitter.binary(BinaryOp::Or, has_last, is_last),
                );
            }
        }
        emitter.when(stretch.conditions[number], &mut |emitter| {
            emitter.write(0, &Cell::new(&[position], width), &results)
        })?;
    }
    if width == 1 {
        return Ok(());
    }
    emitter.when(has_last, &mut |emitter| {
        let scanned = emitter.sweep_by(1, stretch.tail, &at_last, &mut |emitter, positions, total| {
            let cell = Cell::new(positions, 1);
            let (own, below) = (
                emitter.value(steps[0], &cell, 0)?,
                places(emitter, scan, positions[0], 1).map(|places| [zero, places[0]]),
            );
            let own = totals.of(emitter.lowering, &[own]);
            let total = continued(emitter, &totals, [&total, &own], below)?;
            let result = finished(emitter, &totals, &total, scan.finish)?;
            emitter.write(0, &cell, &[result]).map(|()| total)
        });
        scanned.map(drop)
    })
}

pub(super) fn serial(emitter: &mut Emitter<'_>, serial: &Serial) -> Lowered<()> {
    let totals = Totals::new(vec![serial.combiner.clone()], &emitter.closures);
    let (thread, block, count) = (emitter.thread(), emitter.block(), emitter.figure(serial.count));
    let row = emitter.advanced(thread, block, Figure::Fixed(emitter.blueprint.most_threads as u64));
    let has_row = emitter.is_less(row, count);
    emitter.when(has_row, &mut |emitter| {
        let first = Cell::new(&[row, emitter.constant(0)], 1);
        let (points, len) = (emitter.value(serial.seed[2], &first, 0)?.part(), emitter.figure(serial.len));
        let points = emitter.lowering.builder.resize(points, emitter.index_type.register(), false);
        let span =
            [first.coordinates[1], emitter.constant(1), emitter.binary(BinaryOp::MinUnsigned, points, len)];
        let (seed, has_seed) =
            (emitter.value(serial.seed[0], &first, 0)?, emitter.value(serial.seed[1], &first, 0)?);
        let (seed, identity) = (totals.of(emitter.lowering, &[seed]), totals.identity(emitter.lowering));
        let start = emitter.lowering.select(has_seed.part(), &seed, &identity);
        let scanned = emitter.sweep_by(serial.cells, span, &start, &mut |emitter, positions, mut total| {
            let cells: Vec<_> = positions.iter().map(|&position| Cell::new(&[row, position], 1)).collect();
            for (cell, value) in cells.iter().zip(emitter.values(&emitter.steps_of(&[0]), &cells)?.remove(0))
            {
                let own = totals.of(emitter.lowering, &value);
                total = totals.combine(emitter.lowering, &total, &own)?;
                let result = finished(emitter, &totals, &total, serial.finish)?;
                emitter.write(0, cell, &[result])?;
            }
            Ok(total)
        });
        scanned.map(drop)
    })
}
