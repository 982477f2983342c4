//! The code of selections.
//!
//! A warp gathers what it chooses in shared memory while it waits for the count of those before, and then copies
//! that out in whole lines. If a thread panics, the others go on with any counts, so each position is kept in bounds.

use warpline_ir::{self as ir, BinaryOp, Type};
use warpline_lang::__private::DeviceAdd;
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Place, Value};
use warpline_lang::program::TypeHandle;
use warpline_lang::ty::{Scalar, Ty};

use super::cooperation;
use super::emitter::{Cell, Emitter};
use super::stretch::{Stretch, WARP};
use super::totals::Totals;
use super::values::{load, room, store};
use crate::strategy::{Code, Combiner, Figure, SCAN_THREADS, Select};

/// How many cells' counts share a word, and so a scan.
const CELLS_TO_A_WORD: usize = 4;

fn counting<T: warpline_lang::Integer + DeviceAdd<Output = T>>() -> Combiner {
    let code = Code::Library(Callee::of(T::__operator_add), None);
    Combiner { code, identity: Some([0].into_iter().collect()), element: TypeHandle::of::<T>() }
}

/// The operator that counts positions.
pub(super) fn counter(emitter: &Emitter<'_>) -> Totals {
    Totals::new(
        vec![if emitter.blueprint.indexing.is_wide { counting::<u64>() } else { counting::<u32>() }],
        &[],
    )
}

/// Stores a value at a position if it is chosen, and gives the position for the next.
pub(super) fn append(
    emitter: &mut Emitter<'_>,
    array: &Value,
    position: ir::Value,
    is_chosen: ir::Value,
    value: &Value,
) -> Lowered<ir::Value> {
    emitter.lowering.when(is_chosen, |lowering| {
        store(lowering, array, position, 0, std::slice::from_ref(value));
        Ok(())
    })?;
    let next = emitter.with_constant(BinaryOp::Add, position, 1);
    Ok(emitter.lowering.builder.select(is_chosen, next, position))
}

/// Leaves the number of selected elements after the room for all `len`.
pub(super) fn store_count(emitter: &mut Emitter<'_>, len: ir::Value, count: ir::Value) {
    let (output, element) = (emitter.outputs[0].part(), Place::behind(&emitter.outputs[0]).ty);
    // See `Operation::count_offset`.
    let builder = &mut emitter.lowering.builder;
    let [len, count] = [len, count].map(|number| builder.resize(number, Type::I64, false));
    let bytes = builder.binary_constant(BinaryOp::Mul, len, element.layout().size as u64);
    let bytes = builder.binary_constant(BinaryOp::Add, bytes, 7);
    let bytes = builder.binary_constant(BinaryOp::And, bytes, !7);
    let address = builder.offset(output, bytes);
    emitter.lowering.store(&Place::new(Ty::INDEX, address), &Value::single(Ty::INDEX, count));
}

/// One byte of a word, as a position.
fn byte(emitter: &mut Emitter<'_>, word: ir::Value, number: usize) -> ir::Value {
    let shifted = emitter.with_constant(BinaryOp::ShiftRightUnsigned, word, 8 * number);
    let byte = emitter.with_constant(BinaryOp::And, shifted, 0xff);
    emitter.lowering.builder.resize(byte, emitter.index_type.register(), false)
}

/// Appends the values that the warp chooses in one round to an array, from `start` on, and gives their end. The
/// whole packets end at `whole`.
fn gather(
    emitter: &mut Emitter<'_>,
    stretch: &Stretch,
    positions: &[ir::Value],
    steps: [usize; 2],
    array: &Value,
    [start, whole]: [ir::Value; 2],
) -> Lowered<ir::Value> {
    let width = emitter.blueprint.indexing.width;
    let last = emitter.with_constant(BinaryOp::Sub, whole, width);
    let within =
        |&position: &ir::Value| Cell::new(&[emitter.binary(BinaryOp::MinUnsigned, position, last)], width);
    let cells: Vec<_> = positions.iter().map(within).collect();
    let (values, mut end) = (emitter.values(&steps, &cells)?, start);
    for first in (0..cells.len()).step_by(CELLS_TO_A_WORD) {
        let (mut counts, mut chosen) = (emitter.lowering.builder.constant(Type::I32, 0), Vec::new());
        for (number, cell) in (first..cells.len()).take(CELLS_TO_A_WORD).enumerate() {
            let exists = emitter.is_less(positions[cell], whole);
            for mask in &values[0][cell] {
                let is_chosen = emitter.binary(BinaryOp::And, mask.part(), exists);
                let more = emitter.with_constant(BinaryOp::Add, counts, 1 << (8 * number));
                counts = emitter.lowering.builder.select(is_chosen, more, counts);
                chosen.push(is_chosen);
            }
        }
        let ranks =
            emitter.lowering.call(cooperation::rank_callee(), &[Value::single(Scalar::U32, counts)])?.parts;
        for (number, (chosen, values)) in chosen.chunks(width).zip(&values[1][first..]).enumerate() {
            let [before, all] = [ranks[0], ranks[1]].map(|word| byte(emitter, word, number));
            let position = emitter.binary(BinaryOp::Add, end, before);
            let mut position = emitter.with_constant(
                BinaryOp::MinUnsigned,
                position,
                stretch.points * SCAN_THREADS / WARP - chosen.len(),
            );
            for (&is_chosen, value) in chosen.iter().zip(values) {
                position = append(emitter, array, position, is_chosen, value)?;
            }
            end = emitter.binary(BinaryOp::Add, end, all);
        }
    }
    Ok(end)
}

pub(super) fn select(emitter: &mut Emitter<'_>, select: &Select) -> Lowered<()> {
    let (index_type, output, steps) =
        (emitter.index_type, emitter.outputs[0].clone(), [select.mask, emitter.steps_of(&[0])[0]]);
    let totals = counter(emitter);
    let (stretch, element) = (Stretch::new(emitter, select.cells), Place::behind(&output).ty);
    let room = room(emitter.lowering, element.clone(), stretch.points * SCAN_THREADS / WARP);
    let start = emitter.with_constant(BinaryOp::Mul, stretch.warp, stretch.points);
    let (len, width) = (emitter.figure(select.len), emitter.blueprint.indexing.width);
    let (whole, end) =
        (emitter.with_constant(BinaryOp::And, len, !(width - 1)), Value::single(index_type, start));
    let end = stretch.rounds(emitter, select.gathered, whole, &end, &mut |emitter, positions, end| {
        Ok(Value::single(
            index_type,
            gather(emitter, &stretch, positions, steps, &room, [end.part(), whole])?,
        ))
    })?;

    let count = emitter.binary(BinaryOp::Sub, end.part(), start);
    let count = emitter.with_constant(BinaryOp::MinUnsigned, count, stretch.points);
    let count = emitter.binary(BinaryOp::MinUnsigned, count, whole);
    let (end, latest) =
        (emitter.binary(BinaryOp::Add, start, count), emitter.binary(BinaryOp::Sub, whole, count));
    let own = totals.of(emitter.lowering, &[Value::single(index_type, count)]);
    let before = stretch.look_back(emitter, &totals, own, None)?.part();
    let before = emitter.binary(BinaryOp::MinUnsigned, before, latest);
    let (distance, span) = (
        emitter.binary(BinaryOp::Sub, before, start),
        [emitter.advanced(start, stretch.lane, Figure::Fixed(1)), emitter.constant(WARP), end],
    );
    emitter.sweep_by(select.cells.min(4), span, &Value::unit(), &mut |emitter, slots, state| {
        let values: Vec<_> = (0..slots.len())
            .map(|number| load(emitter.lowering, &room, slots[0], number * WARP, 1))
            .collect();
        let position = emitter.binary(BinaryOp::Add, slots[0], distance);
        values
            .iter()
            .enumerate()
            .for_each(|(number, value)| store(emitter.lowering, &output, position, number * WARP, value));
        Ok(state)
    })?;

    // The first lane of the warp with the last packet takes the points after that, and then knows the count.
    let last = emitter.with_constant(BinaryOp::Sub, whole, width);
    let (has_last, is_first) = (stretch.holds(emitter, last), emitter.is_zero(stretch.lane));
    let (is_last, tail) =
        (emitter.binary(BinaryOp::And, has_last, is_first), [whole, emitter.constant(1), len]);
    emitter.when(is_last, &mut |emitter| {
        let count = Value::single(index_type, emitter.binary(BinaryOp::Add, before, count));
        let count = emitter.sweep_by(1, tail, &count, &mut |emitter, positions, count| {
            let values = emitter.values(&steps, &[Cell::new(positions, 1)])?;
            Ok(Value::single(
                index_type,
                append(emitter, &output, count.part(), values[0][0][0].part(), &values[1][0][0])?,
            ))
        })?;
        store_count(emitter, len, count.part());
        Ok(())
    })
}
