//! Typical kernels, before they are optimised.

use warpline_ir::BinaryOp::*;
use warpline_ir::Type::{F32, I8, I32, I64};
use warpline_ir::{AtomicOp, Axis, Comparison, Module, Op, Scope, Space, Special, Unroll, Value};

use super::source::{Place, Source};

pub fn axpy() -> Module {
    Source::kernel(None, |s| {
        let (a, x, y) = (s.parameter(F32), s.slice(F32, true), s.slice(F32, false));
        let i = s.grid_index(Axis::X);
        let is_inside = s.less(i, y.length);
        s.when(is_inside, |s| {
            let (x, y) = (s.read(x, i), s.element(y, i));
            s.accumulate(y, a, x);
        });
    })
}

/// Each thread takes the product of a row and a column.
pub fn naive_product() -> Module {
    Source::kernel(None, |s| {
        let (a, b, c, n) = (s.slice(F32, true), s.slice(F32, true), s.slice(F32, false), s.parameter(I64));
        let (column, row, zero) = (s.grid_index(Axis::X), s.grid_index(Axis::Y), s.float(0.0));
        let sum = s.variable(zero);
        s.up_to(n, |s, k| {
            let (i, j) = (s.affine(row, n, k), s.affine(k, n, column));
            let (a, b) = (s.read(a, i), s.read(b, j));
            s.accumulate(sum, a, b);
        });
        let (index, sum) = (s.affine(row, n, column), s.get(sum));
        s.write(c, index, sum);
    })
}

/// Blocks of 16 x 16 threads go through shared tiles, and each thread sums 4 x 4 elements.
pub fn tiled_product() -> Module {
    Source::kernel(Some(256), |s| {
        let (a, b, c, n) = (s.slice(F32, true), s.slice(F32, true), s.slice(F32, false), s.parameter(I64));
        let (left, right, sums) = (s.shared(F32, 64 * 16), s.shared(F32, 16 * 64), s.array(F32, 16));
        let ([start, four, depth, width], zero) = ([0, 4, 16, 64].map(|it| s.number(it)), s.float(0.0));
        let thread = s.special(Special::ThreadIndex(Axis::X));
        let (x, y) = (s.with(thread, RemUnsigned, 16), s.with(thread, DivUnsigned, 16));
        let [left_edge, top] = [Axis::X, Axis::Y].map(|axis| s.special(Special::BlockIndex(axis)));
        s.times(16, |s, i| s.write(sums, i, zero));
        s.steps([start, n, depth], |s, base| {
            s.times(4, |s, i| {
                let (inner_row, inner_column) = (s.affine(i, depth, y), s.affine(i, depth, x));
                let (row, column) =
                    (s.affine(top, width, inner_row), s.affine(left_edge, width, inner_column));
                let (across, down) = (s.op(base, Add, x), s.op(base, Add, y));
                let (from, to) = (s.affine(row, n, across), s.affine(inner_row, depth, x));
                let value = s.read(a, from);
                s.write(left, to, value);
                let (from, to) = (s.affine(down, n, column), s.affine(y, width, inner_column));
                let value = s.read(b, from);
                s.write(right, to, value);
            });
            s.barrier();
            s.times(16, |s, k| {
                s.times(4, |s, i| {
                    s.times(4, |s, j| {
                        let (row, column, sum) =
                            (s.affine(y, four, i), s.affine(x, four, j), s.affine(i, four, j));
                        let (p, q) = (s.affine(row, depth, k), s.affine(k, width, column));
                        let (p, q, sum) = (s.read(left, p), s.read(right, q), s.element(sums, sum));
                        s.accumulate(sum, p, q);
                    });
                });
            });
            s.barrier();
        });
        s.times(4, |s, i| {
            s.times(4, |s, j| {
                let (row, column, sum) = (s.affine(y, four, i), s.affine(x, four, j), s.affine(i, four, j));
                let (row, column) = (s.affine(top, width, row), s.affine(left_edge, width, column));
                let (index, sum) = (s.affine(row, n, column), s.read(sums, sum));
                s.write(c, index, sum);
            });
        });
    })
}

fn add_to(s: &mut Source, place: Place, value: Value) {
    s.builder.emit(
        Op::Atomic(AtomicOp::Add, Space::Generic, Scope::Device),
        &[place.address, value],
        &[place.ty],
    );
}

pub fn reduction() -> Module {
    Source::kernel(Some(256), |s| {
        let (values, total, partial) = (s.slice(F32, true), s.slice(F32, false), s.shared(F32, 256));
        let (thread, first, threads) =
            (s.special(Special::ThreadIndex(Axis::X)), s.grid_index(Axis::X), s.grid_threads());
        let ([zero, half], nothing) = ([0, 128].map(|it| s.number(it)), s.float(0.0));
        let (sum, stride) = (s.variable(nothing), s.variable(half));
        s.steps([first, values.length, threads], |s, i| {
            let (old, value) = (s.get(sum), s.read(values, i));
            let new = s.op(old, Add, value);
            s.set(sum, new);
        });
        let sum = s.get(sum);
        s.write(partial, thread, sum);
        s.barrier();
        let goes_on = |s: &mut Source| {
            let stride = s.get(stride);
            s.less(zero, stride)
        };
        s.repeat(Unroll::Auto, goes_on, |s| {
            let distance = s.get(stride);
            let (is_active, other, next) =
                (s.less(thread, distance), s.op(thread, Add, distance), s.with(distance, DivUnsigned, 2));
            s.when(is_active, |s| {
                let (own, other) = (s.read(partial, thread), s.read(partial, other));
                let sum = s.op(own, Add, other);
                s.write(partial, thread, sum);
            });
            s.barrier();
            s.set(stride, next);
        });
        let is_first = s.builder.compare(Comparison::Equal, thread, zero);
        s.when(is_first, |s| {
            let (sum, total) = (s.read(partial, zero), s.element(total, zero));
            add_to(s, total, sum);
        });
    })
}

pub fn histogram() -> Module {
    Source::kernel(None, |s| {
        let (values, bins, local) = (s.slice(I8, true), s.slice(I32, false), s.shared(I32, 256));
        let (thread, first, threads) =
            (s.special(Special::ThreadIndex(Axis::X)), s.grid_index(Axis::X), s.grid_threads());
        let [zero, one] = [0, 1].map(|it| s.builder.constant(I32, it));
        s.write(local, thread, zero);
        s.barrier();
        s.steps([first, values.length, threads], |s, i| {
            let value = s.read(values, i);
            let bin = s.builder.resize(value, I64, false);
            let bin = s.element(local, bin);
            add_to(s, bin, one);
        });
        s.barrier();
        let (count, bin) = (s.read(local, thread), s.element(bins, thread));
        add_to(s, bin, count);
    })
}

/// The seven-point stencil on a cube.
pub fn stencil() -> Module {
    Source::kernel(None, |s| {
        let (from, to, n) = (s.slice(F32, true), s.slice(F32, false), s.parameter(I64));
        let ([x, y, z], one, plane) =
            (Axis::ALL.map(|axis| s.grid_index(axis)), s.number(1), s.op(n, Mul, n));
        let (last, mut is_inside) = (s.op(n, Sub, one), s.builder.constant(warpline_ir::Type::Bool, 1));
        for coordinate in [x, y, z] {
            let tests =
                [s.builder.compare_constant(Comparison::NotEqual, coordinate, 0), s.less(coordinate, last)];
            is_inside = tests.into_iter().fold(is_inside, |all, test| s.op(all, And, test));
        }
        s.when(is_inside, |s| {
            let row = s.affine(z, n, y);
            let centre = s.affine(row, n, x);
            let mut sum = s.read(from, centre);
            for (op, distance) in [one, n, plane].into_iter().flat_map(|it| [(Sub, it), (Add, it)]) {
                let index = s.op(centre, op, distance);
                let neighbour = s.read(from, index);
                sum = s.op(sum, Add, neighbour);
            }
            s.write(to, centre, sum);
        });
    })
}

/// A chain of closures over each element, each calling two more functions.
pub fn fused(closures: usize) -> Module {
    Source::kernel(None, |s| {
        let (scale, from, to) = (s.parameter(F32), s.slice(F32, true), s.slice(F32, false));
        let (first, threads, scale) = (s.grid_index(Axis::X), s.grid_threads(), s.variable(scale));
        s.steps([first, to.length, threads], |s, i| {
            let mut value = s.read(from, i);
            for _ in 0..closures {
                let environment = s.variable(scale.address);
                value = s.call(&[environment.address, value], closure);
            }
            s.write(to, i, value);
        });
    })
}

fn closure(s: &mut Source, parameters: &[Value]) -> Value {
    s.next_line();
    let address = s.get(Place { address: parameters[0], ty: I64 });
    let scale = s.get(Place { address, ty: F32 });
    let scaled = s.op(scale, Mul, parameters[1]);
    let clamped = s.call(&[scaled], |s, parameters| {
        s.next_line();
        let (result, limit) = (s.variable(parameters[0]), s.float(20.0));
        let is_large = s.builder.compare(Comparison::LessFloat, limit, parameters[0]);
        s.when(is_large, |s| s.set(result, limit));
        s.get(result)
    });
    s.call(&[clamped], |s, parameters| {
        let sum = s.variable(parameters[0]);
        for degree in 0..14 {
            s.next_line();
            let (old, coefficient) = (s.get(sum), s.float(1.0 / (degree + 2) as f32));
            let new = s.affine(old, parameters[0], coefficient);
            s.set(sum, new);
        }
        s.get(sum)
    })
}
