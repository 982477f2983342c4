//! The code of scans along a line, and of those in which a thread takes a whole row.

use warpline_ir::{self as ir, BinaryOp, Comparison};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Value};

use super::cooperation;
use super::emitter::{Cell, Emitter};
use super::stretch::{Stretch, WARP};
use super::totals::Totals;
use super::values::{load, room, store};
use crate::strategy::{Figure, Kept, SCAN_THREADS, Scan, Serial};

/// The element that a scan stores for a result.
pub(super) fn finished(emitter: &mut Emitter<'_>, result: Value, finish: Option<Callee>) -> Lowered<Value> {
    if let Some(finish) = finish { emitter.lowering.call(finish, &[result]) } else { Ok(result) }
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

/// One thread's part in a scan along a line.
struct Thread<'a> {
    scan: &'a Scan,
    /// They have no flags, since a thread knows from its position whether anything comes before it.
    totals: Totals,
    stretch: Stretch,
    /// What is kept of each of the block's points, and the shared memory for that.
    room: Option<(Kept, Value)>,
}

/// The elements that a scan combines at a cell, from what was kept of them.
pub(super) fn operands(
    emitter: &mut Emitter<'_>,
    kept: Kept,
    cell: &Cell,
    values: Vec<Value>,
) -> Lowered<Vec<Value>> {
    values.into_iter().enumerate().for_each(|(point, value)| emitter.provide(kept.step, cell, point, value));
    let operand = emitter.steps_of(&[0])[0];
    (0..cell.width).map(|point| emitter.value(operand, cell, point)).collect()
}

impl Thread<'_> {
    /// Each point of these cells, as a total.
    fn points(
        &self,
        emitter: &mut Emitter<'_>,
        positions: &[ir::Value],
        width: usize,
    ) -> Lowered<Vec<Vec<Value>>> {
        let cells: Vec<_> = positions.iter().map(|&position| Cell::new(&[position], width)).collect();
        let values = emitter.values(&emitter.steps_of(&[0]), &cells)?.remove(0);
        let of_cell = |values: &Vec<Value>| {
            values.chunks(1).map(|value| self.totals.of(emitter.lowering, value)).collect()
        };
        Ok(values.iter().map(of_cell).collect())
    }

    /// Where a position is in the shared memory.
    fn slot(&self, emitter: &mut Emitter<'_>, position: ir::Value) -> ir::Value {
        emitter.with_constant(BinaryOp::And, position, self.stretch.points * SCAN_THREADS / WARP - 1)
    }

    /// [`Self::points`] for the first time. A cell after the `last` takes that one's points.
    fn keep(
        &self,
        emitter: &mut Emitter<'_>,
        positions: &[ir::Value],
        last: ir::Value,
    ) -> Lowered<Vec<Vec<Value>>> {
        let (width, slot) = (emitter.blueprint.indexing.width, self.slot(emitter, positions[0]));
        let mut within = positions.to_vec();
        within[self.scan.scanned..]
            .iter_mut()
            .for_each(|position| *position = emitter.binary(BinaryOp::MinUnsigned, *position, last));
        let points = self.points(emitter, &within, width)?;
        if let Some((kept, room)) = &self.room {
            let cells: Vec<_> = within.iter().map(|&position| Cell::new(&[position], width)).collect();
            for (number, values) in emitter.values(&[kept.step], &cells)?[0].iter().enumerate() {
                store(emitter.lowering, room, slot, number * WARP * width, values);
            }
        }
        Ok(points)
    }

    /// [`Self::points`] for the second time.
    fn recall(&self, emitter: &mut Emitter<'_>, positions: &[ir::Value]) -> Lowered<Vec<Vec<Value>>> {
        let (width, slot) = (emitter.blueprint.indexing.width, self.slot(emitter, positions[0]));
        let Some((kept, room)) = &self.room else { return self.points(emitter, positions, width) };
        let of_cell = |(number, &position): (usize, &ir::Value)| {
            let values = load(emitter.lowering, room, slot, number * WARP * width, width);
            let values = operands(emitter, *kept, &Cell::new(&[position], width), values)?;
            Ok(values.chunks(1).map(|value| self.totals.of(emitter.lowering, value)).collect())
        };
        positions.iter().enumerate().map(of_cell).collect()
    }

    /// The running totals before this lane and after its warp. See [`cooperation::scan_cell_callee`].
    fn scan_lanes(
        &self,
        emitter: &mut Emitter<'_>,
        own: Value,
        carry: Value,
        span: ir::Value,
    ) -> Lowered<Vec<Value>> {
        let arguments = [own, carry, emitter.word(span), self.totals.combining()];
        Ok(emitter.lowering.call(cooperation::scan_cell_callee(), &arguments)?.members())
    }

    /// Combines two totals, or with a number and a limit, only if the first is below the second.
    fn continued(
        &self,
        emitter: &mut Emitter<'_>,
        [before, own]: [&Value; 2],
        below: Option<[ir::Value; 2]>,
    ) -> Lowered<Value> {
        let Some([number, limit]) = below else { return self.totals.combine(emitter.lowering, before, own) };
        let (continues, lowering) = (emitter.is_less(number, limit), &mut *emitter.lowering);
        let total = lowering.allocate(own.ty.clone());
        lowering.store(&total, own);
        lowering.when(continues, |lowering| {
            let combined = self.totals.combine(lowering, before, own)?;
            lowering.store(&total, &combined);
            Ok(())
        })?;
        Ok(lowering.load(&total))
    }

    /// The total of the warp's points before `end`, in the row that it ends in. It needs no order among the lanes.
    fn commuting_total(&self, emitter: &mut Emitter<'_>, end: ir::Value) -> Lowered<Value> {
        let (Self { scan, totals, stretch, .. }, width) = (self, emitter.blueprint.indexing.width);
        let row_start = scan.row_len.map(|row_len| {
            let last = emitter.with_constant(BinaryOp::Add, stretch.start, stretch.points - 1);
            let (_, place) = emitter.divide(last, row_len);
            emitter.binary(BinaryOp::Sub, last, place)
        });
        let (identity, last) =
            (totals.identity(emitter.lowering), emitter.with_constant(BinaryOp::Sub, end, width));
        let total =
            stretch.rounds(emitter, scan.summed, end, &identity, &mut |emitter, positions, total| {
                let mut parts = vec![total];
                for (mut points, &position) in self.keep(emitter, positions, last)?.into_iter().zip(positions)
                {
                    if let Some(row_start) = row_start {
                        let skipped = emitter.binary(BinaryOp::Sub, row_start, position);
                        for (point, value) in points.iter_mut().enumerate() {
                            let builder = &mut emitter.lowering.builder;
                            let counts =
                                builder.compare_constant(Comparison::LessEqualSigned, skipped, point as u64);
                            *value = emitter.lowering.select(counts, value, &identity);
                        }
                    }
                    parts.append(&mut points);
                }
                totals.combine_all(emitter.lowering, &parts)
            })?;
        let span = emitter.constant(WARP);
        Ok(self.scan_lanes(emitter, total, identity, span)?.remove(1))
    }

    /// The same for an operator with no identity, as one of the `flagged` totals.
    fn ordered_total(&self, emitter: &mut Emitter<'_>, end: ir::Value, flagged: &Totals) -> Lowered<Value> {
        let (start, none) = (self.stretch.start, flagged.identity(emitter.lowering));
        let unused = self.totals.of(emitter.lowering, &flagged.results(&none));
        let total = self.stretch.rounds(
            emitter,
            self.scan.summed,
            end,
            &unused,
            &mut |emitter, positions, mut total| {
                for (points, &position) in self.keep(emitter, positions, end)?.into_iter().zip(positions) {
                    let reach = emitter.binary(BinaryOp::Sub, position, start);
                    total = self.scan(emitter, points, position, Some(reach), total)?.1;
                }
                Ok(total)
            },
        )?;
        let (has_points, total) =
            (emitter.is_less(start, end), flagged.of(emitter.lowering, &self.totals.results(&total)));
        Ok(emitter.lowering.select(has_points, &total, &none))
    }

    /// The results for a cell's points, when `carry` comes before the warp's cells, and the total after those. With a
    /// `reach`, only so many points before the cell count.
    fn scan(
        &self,
        emitter: &mut Emitter<'_>,
        mut points: Vec<Value>,
        position: ir::Value,
        reach: Option<ir::Value>,
        carry: Value,
    ) -> Lowered<(Vec<Value>, Value)> {
        let (width, zero) = (points.len(), emitter.constant(0));
        let places = places(emitter, self.scan, position, width);
        for point in 1..width {
            let below = places.as_ref().map(|places| [zero, places[point]]);
            points[point] = self.continued(emitter, [&points[point - 1], &points[point]], below)?;
        }
        let limits = places.as_ref().map(|places| places[width - 1]).into_iter().chain(reach);
        let span = limits.fold(emitter.constant(WARP), |span, limit| {
            let lanes = emitter.with_constant(BinaryOp::DivUnsigned, limit, width);
            emitter.binary(BinaryOp::MinUnsigned, lanes, span)
        });
        let mut scanned = self.scan_lanes(emitter, points[width - 1].clone(), carry, span)?;
        for (point, value) in points.iter_mut().enumerate() {
            let in_row = places.as_ref().map(|places| [emitter.constant(point), places[point]]);
            let below = match (in_row, reach) {
                (Some([point, place]), Some(reach)) => {
                    let reach = emitter.binary(BinaryOp::Add, reach, point);
                    Some([point, emitter.binary(BinaryOp::MinUnsigned, place, reach)])
                }
                _ => in_row.or(reach.map(|reach| [zero, reach])),
            };
            let total = self.continued(emitter, [&scanned[0], value], below)?;
            *value = finished(emitter, self.totals.results(&total).remove(0), self.scan.finish)?;
        }
        Ok((points, scanned.remove(1)))
    }
}

pub(super) fn chained(emitter: &mut Emitter<'_>, scan: &Scan) -> Lowered<()> {
    let flagged = Totals::new(vec![scan.combiner.clone()], &emitter.closures);
    let (stretch, width) = (Stretch::new(emitter, scan.cells), emitter.blueprint.indexing.width);
    let points = stretch.points * SCAN_THREADS / WARP;
    let room = scan.kept.map(|kept| (kept, room(emitter.lowering, kept.element.ty(), points)));
    let thread = Thread { scan, totals: flagged.never_empty(), stretch, room };
    let (Thread { totals, stretch, .. }, len) = (&thread, emitter.figure(scan.len));
    let whole = emitter.with_constant(BinaryOp::And, len, !(WARP * scan.scanned * width - 1));
    // Nothing uses the total of a warp that lacks some points.
    let is_ordered = scan.combiner.identity.is_none();
    let own = match is_ordered {
        true => thread.ordered_total(emitter, whole, &flagged)?,
        false => thread.commuting_total(emitter, whole)?,
    };
    let before = stretch.look_back(emitter, &flagged, own, scan.row_len)?;
    let before = totals.of(emitter.lowering, &flagged.results(&before));

    let carry =
        stretch.rounds(emitter, scan.scanned, whole, &before, &mut |emitter, positions, mut carry| {
            for (points, &position) in thread.recall(emitter, positions)?.into_iter().zip(positions) {
                let reach = Some(position).filter(|_| is_ordered && scan.row_len.is_none());
                let results;
                (results, carry) = thread.scan(emitter, points, position, reach, carry)?;
                emitter.write(0, &Cell::new(&[position], width), &results)?;
            }
            Ok(carry)
        })?;

    // The points after the last whole round take a lane each. A lane that has none combines nothing.
    let has_rest = stretch.holds(emitter, whole);
    emitter.when(has_rest, &mut |emitter| {
        let (span, zero) = ([whole, emitter.constant(WARP), len], emitter.constant(0));
        let scanned = emitter.sweep_by(1, span, &carry, &mut |emitter, starts, carry| {
            let position = emitter.binary(BinaryOp::Add, starts[0], stretch.lane);
            let exists = emitter.is_less(position, len);
            let within = emitter.lowering.builder.select(exists, position, zero);
            let point = thread.points(emitter, &[within], 1)?.remove(0);
            let (results, carry) = thread.scan(emitter, point, within, Some(within), carry)?;
            emitter.when(exists, &mut |emitter| emitter.write(0, &Cell::new(&[position], 1), &results))?;
            Ok(carry)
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
                let result = finished(emitter, totals.results(&total).remove(0), serial.finish)?;
                emitter.write(0, cell, &[result])?;
            }
            Ok(total)
        });
        scanned.map(drop)
    })
}
