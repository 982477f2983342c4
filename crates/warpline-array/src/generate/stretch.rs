//! The part of a line that one warp takes in a scan or a selection, and how it learns what came before.

use warpline_ir::{self as ir, BinaryOp, Type};
use warpline_lang::lower::{Lowered, Value};
use warpline_lang::ty::{Scalar, Ty};

use super::cooperation;
use super::emitter::{Cell, Emitter, divide};
use super::totals::{self, Totals};
use crate::strategy::{Divisor, Figure, SCAN_THREADS};

pub(super) const WARP: usize = warpline_lang::warp::SIZE;

pub(super) struct Stretch {
    /// The warp's number in its block, and the thread's in the warp.
    pub warp: ir::Value,
    pub lane: ir::Value,
    /// The warp's first point, and how many it has.
    pub start: ir::Value,
    pub points: usize,
    /// The thread's cells. Those that do not exist are at the last packet.
    pub cells: Vec<Cell>,
    /// Where each would be.
    pub positions: Vec<ir::Value>,
    pub conditions: Vec<ir::Value>,
    /// The last packet.
    pub last: ir::Value,
    /// The points after that: their start, their distance and their end.
    pub tail: [ir::Value; 3],
}

impl Stretch {
    pub fn new(emitter: &mut Emitter<'_>, count: usize, len: Figure) -> Self {
        let (width, block, thread, len) =
            (emitter.blueprint.indexing.width, emitter.block(), emitter.thread(), emitter.figure(len));
        let (warp, lane) = (
            emitter.with_constant(BinaryOp::DivUnsigned, thread, WARP),
            emitter.with_constant(BinaryOp::And, thread, WARP - 1),
        );
        let (number, points) = (
            emitter.advanced(warp, block, Figure::Fixed((SCAN_THREADS / WARP) as u64)),
            WARP * count * width,
        );
        let start = emitter.with_constant(BinaryOp::Mul, number, points);
        let first = emitter.advanced(start, lane, Figure::Fixed(width as u64));
        let whole = emitter.with_constant(BinaryOp::And, len, !(width - 1));
        let last = emitter.with_constant(BinaryOp::Sub, whole, width);
        let positions: Vec<_> =
            (0..count).map(|cell| emitter.with_constant(BinaryOp::Add, first, cell * WARP * width)).collect();
        let cells = positions
            .iter()
            .map(|&position| Cell::new(&[emitter.binary(BinaryOp::MinUnsigned, position, last)], width))
            .collect();
        let conditions = positions.iter().map(|&position| emitter.is_less(position, whole)).collect();
        Self {
            warp,
            lane,
            start,
            points,
            cells,
            positions,
            conditions,
            last,
            tail: [whole, emitter.constant(1), len],
        }
    }

    /// The running total before the warp, whose own is given. With a length, it starts afresh in each row.
    pub fn look_back(
        &self,
        emitter: &mut Emitter<'_>,
        totals: &Totals,
        own: Value,
        row_len: Option<Divisor>,
    ) -> Lowered<Value> {
        let (parts, points) =
            (row_len.map(|row_len| emitter.divisor(row_len)).unwrap_or_default(), self.points as u64);
        let divisor = Value { ty: Ty::from(emitter.index_type).array(parts.len()), parts };
        let span = Value::generated_closure(&[divisor], move |lowering, divisor, arguments| {
            let (builder, divisor) = (&mut lowering.builder, &divisor[0].parts);
            let Some(&len) = divisor.first() else {
                return Ok(Value::single(Scalar::U32, builder.constant(Type::I32, u32::MAX.into())));
            };
            let warp = builder.resize(arguments[0].part(), builder.type_of(len), false);
            let start = builder.binary_constant(BinaryOp::Mul, warp, points);
            let end = builder.binary_constant(BinaryOp::Add, start, points - 1);
            let (_, place) = divide(builder, end, divisor);
            let span = builder.binary_constant(BinaryOp::DivUnsigned, place, points);
            Ok(Value::single(Scalar::U32, builder.resize(span, Type::I32, false)))
        });
        let identity = totals.identity(emitter.lowering);
        let [get, put] = totals::shared(emitter.lowering, &own.ty, cooperation::LOOK_BACK_TOTALS);
        let [wait, publish] = cooperation::board(
            emitter.scratch.as_ref().expect("the strategy takes scratch memory"),
            &identity,
        );
        emitter.lowering.call(
            cooperation::look_back_callee(),
            &[own, identity, totals.combining(), span, get, put, wait, publish],
        )
    }
}
