//! The part of a line that one warp takes in a scan or a selection, and how it learns what came before.

use warpline_ir::{self as ir, BinaryOp, Type};
use warpline_lang::lower::{Lowered, Value};
use warpline_lang::ty::{Scalar, Ty};

use super::emitter::{BatchBody, Emitter, divide};
use super::look_back;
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
}

impl Stretch {
    /// For threads that each take so many cells.
    pub fn new(emitter: &mut Emitter<'_>, cells: usize) -> Self {
        let (width, block, thread) = (emitter.blueprint.indexing.width, emitter.block(), emitter.thread());
        let (warp, lane) = (
            emitter.with_constant(BinaryOp::DivUnsigned, thread, WARP),
            emitter.with_constant(BinaryOp::And, thread, WARP - 1),
        );
        let (number, points) = (
            emitter.advanced(warp, block, Figure::Fixed((SCAN_THREADS / WARP) as u64)),
            WARP * cells * width,
        );
        Self { warp, lane, start: emitter.with_constant(BinaryOp::Mul, number, points), points }
    }

    /// Goes through the warp's points in rounds, from the first up to `end`. `body` gets where the thread's
    /// `cells` in a round are, which are a warp's packets apart.
    pub fn rounds<'a>(
        &self,
        emitter: &mut Emitter<'a>,
        cells: usize,
        end: ir::Value,
        state: &Value,
        body: &mut BatchBody<'_, 'a>,
    ) -> Lowered<Value> {
        let width = emitter.blueprint.indexing.width;
        let own_end = emitter.with_constant(BinaryOp::Add, self.start, self.points);
        let end = emitter.binary(BinaryOp::MinUnsigned, end, own_end);
        let span = [self.start, emitter.constant(WARP * cells * width), emitter.constant(0), end];
        let swept = emitter.sweep(span, state, &mut |emitter, start, state| {
            let first = emitter.advanced(start, self.lane, Figure::Fixed(width as u64));
            let positions: Vec<_> = (0..cells)
                .map(|cell| emitter.with_constant(BinaryOp::Add, first, cell * WARP * width))
                .collect();
            body(emitter, &positions, state)
        });
        Ok(swept?.1)
    }

    /// Whether the warp has this point.
    pub fn holds(&self, emitter: &mut Emitter<'_>, position: ir::Value) -> ir::Value {
        let start = emitter.with_constant(BinaryOp::And, position, !(self.points - 1));
        emitter.is_equal(start, self.start)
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
        let [get, put] = totals::shared(emitter.lowering, &own.ty, look_back::LINE_TOTALS);
        let [wait, publish] = look_back::board(emitter, &identity);
        emitter.lowering.call(
            look_back::along_line_callee(),
            &[own, identity, totals.combining(), span, get, put, wait, publish],
        )
    }
}
