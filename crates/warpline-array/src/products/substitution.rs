//! Solves triangular systems: by cuBLAS, and on the CPU by halving them down to plain substitution.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use warpline_cuda::cublas::Cublas;
use warpline_lang::Scalar;
use warpline_lang::definition::Callee;
use warpline_macros::device;
use warpline_runtime::Result;

use super::host::{Matrix, Product, for_each_member, matrices};
use super::job::{align, batch_offset, matrix};
use super::structured::{Triangle, fit_for_blas, square_product_shape};
use crate::array::elementwise::{apply, fallible, input};
use crate::array::{Array, convert, or_panic};
use crate::extension::{Call, Field, Memory, Precision, for_each_index, lazy_strided};
use crate::graph::ElementType;

/// The CPU solves a system of up to this many rows without products.
const SMALL_SIDE: usize = 16;

/// The columns that one of its threads takes at a time.
const BAND: usize = 256;

/// cuBLAS's routine for batches is the faster one up to this side, or from so many systems on.
const BATCHED_SIDE: usize = 512;
const MANY_SYSTEMS: usize = 8;

/// The most systems in a call of that, which has a grid's axis of 16 bits for them.
const MOST_SYSTEMS: usize = 65_535;

/// The message's first words make the error one of the kind `Numerical`.
#[device]
#[track_caller]
fn check_pivot<T: Scalar>(pivot: T, row: usize) -> bool {
    assert!(
        convert::<T, bool>(pivot),
        "[warpline: numerical] `solve_triangular` was given a singular matrix: element {row} of its diagonal is zero"
    );
    true
}

impl<T: Field> Array<T> {
    /// The `x` for which [`triangular_matmul`](Self::triangular_matmul) gives `b`, with the shapes of
    /// [`matmul`](Self::matmul). For the transposed system, pass a transposed view and the other triangle.
    ///
    /// If the diagonal has a zero, reading the result is an error of the kind
    /// [`Numerical`](warpline_runtime::ErrorKind::Numerical). On a GPU it needs cuBLAS.
    ///
    /// ```
    /// use warpline::Triangle;
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let a = Array::from_slice(&[2.0f32, 9.0, 1.0, 4.0], [2, 2], &device)?;
    /// let b = Array::from_slice(&[2.0, 9.0], [2], &device)?;
    /// assert_eq!(a.solve_triangular(&b, Triangle::Lower).to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If this array's matrices are not square, or the shapes do not fit.
    #[doc(alias("trsm", "trsv"))]
    #[must_use]
    #[track_caller]
    pub fn solve_triangular(&self, b: &Self, triangle: Triangle) -> Self {
        let shape = or_panic(square_product_shape("solve_triangular", self.shape(), b.shape()));
        let check = fallible(Callee::of(check_pivot::twin::<T>));
        let solution = lazy_strided("solve_triangular", shape, &[self, b], move |inputs| {
            let checks = (!triangle.is_unit()).then(|| {
                let mut pivots = inputs.array::<T>(0).diagonal(0);
                let mut rows = Array::positions([pivots.dim(-1)], inputs.device());
                let flags = &mut [input::<T>(&mut pivots), input::<usize>(&mut rows)];
                Memory::of(&apply::<bool>("solve_triangular", check.clone(), flags))
            });
            let solver = Solver { precision: T::PRECISION, triangle, substitute: substitute::<T> };
            let operands = [inputs.memory(0), inputs.memory(1)];
            let solution = solver.solve(ElementType::of::<T>(), operands, checks.transpose()?)?;
            // SAFETY: it is a copy of an array, which has been updated.
            Ok(unsafe { solution.into_array() })
        });
        super::rules::as_solution(solution, self, b, triangle)
    }
}

/// Solves a small lower system in place. The solution's rows have adjacent elements.
///
/// # Safety
///
/// The matrices must be of `T` and have these sizes, and nothing else may use the solution or write the other.
unsafe fn substitute<T: Field>([square, solution]: [Matrix; 2], [rows, columns]: [usize; 2], is_unit: bool) {
    // SAFETY: the contract is the caller's, and a row is borrowed beside earlier ones only.
    unsafe {
        let row_of = |row| std::slice::from_raw_parts_mut(solution.at::<T>([row, 0]), columns);
        for row in 0..rows {
            let unknowns = row_of(row);
            for earlier in 0..row {
                let factor = square.at::<T>([row, earlier]).read();
                unknowns
                    .iter_mut()
                    .zip(row_of(earlier))
                    .for_each(|(sum, known)| *sum = *sum - factor * *known);
            }
            let pivot = square.at::<T>([row, row]).read();
            if !is_unit && !T::PRECISION.is_complex() {
                unknowns.iter_mut().for_each(|sum| *sum = *sum / pivot);
            } else if !is_unit {
                // Scaled first, since a complex division squares the divisor.
                let scale = pivot.__magnitude();
                let divisor = pivot.__unscaled(scale);
                unknowns.iter_mut().for_each(|sum| *sum = sum.__unscaled(scale) * divisor.__conjugate());
            }
        }
    }
}

/// A batch of systems. Both matrices have the same batch axes.
struct System {
    square: Memory,
    /// A new copy of the right-hand sides, to begin with.
    solution: Memory,
    /// The solution counts as computed from these, so it has no value if their kernel panics.
    checks: Option<Memory>,
}

impl System {
    fn call(&self) -> Call<'_> {
        let call =
            Call::new("solve_triangular", self.solution.device()).reads(&self.square).writes(&self.solution);
        self.checks.iter().fold(call, Call::reads)
    }
}

#[derive(Clone, Copy)]
struct Solver {
    precision: Precision,
    triangle: Triangle,
    substitute: unsafe fn([Matrix; 2], [usize; 2], bool),
}

impl Solver {
    fn solve(
        self,
        element: ElementType,
        mut operands: [Memory; 2],
        checks: Option<Memory>,
    ) -> Result<Memory> {
        align(&mut operands);
        let [mut square, known] = operands;
        let solution = known.copied(element)?;
        if solution.device().is_gpu() {
            square = fit_for_blas(element, square)?;
        }
        let system = System { square, solution, checks };
        if system.solution.device().is_gpu() { self.on_gpu(&system) } else { self.on_cpu(&system) }?;
        Ok(system.solution)
    }

    fn on_gpu(self, operands @ System { square, solution, .. }: &System) -> Result<()> {
        let [rows, columns] = matrix(solution).0;
        let (system, count) =
            (self.triangle.system(self.precision, square, columns)?, solution.len() / (rows * columns));
        if count == 1 || (rows > BATCHED_SIDE && count < MANY_SYSTEMS) {
            let place = |operand: &Memory, member| {
                let offset = batch_offset(&operand.shape, &operand.strides, member);
                operand.place().plus(offset as usize * operand.element_size())
            };
            return (0..count).try_for_each(|member| {
                let [square, dense] = [place(square, member), place(solution, member)];
                // SAFETY: they are a system of the operands'.
                unsafe {
                    operands.call().queue(move |library: &mut Cublas, _| {
                        library.solve(&system, square.pointer(), dense.pointer())
                    })
                }
            });
        }
        let tables = [addresses(square)?, addresses(solution)?];
        (0..count).step_by(MOST_SYSTEMS).try_for_each(|first| {
            let [squares, dense] =
                tables.each_ref().map(|table| table.place().plus(first * size_of::<usize>()));
            let (call, count) =
                (tables.iter().fold(operands.call(), Call::reads), MOST_SYSTEMS.min(count - first));
            // SAFETY: the tables have the addresses of each system of the operands'.
            unsafe {
                call.queue(move |library: &mut Cublas, _| {
                    library.solve_each(&system, squares.pointer(), dense.pointer(), count as i32)
                })
            }
        })
    }

    fn on_cpu(self, system @ System { square, solution, .. }: &System) -> Result<()> {
        let sizes @ [rows, columns] = matrix(solution).0;
        let (count, threads) =
            (solution.len() / (rows * columns), solution.device().shape_hints().multiprocessors as usize);
        let (squares, solutions) = (matrices(square), matrices(solution));
        let solve = move |member, threads| {
            let operands @ [square, solution] = [squares(member), solutions(member)];
            // Backwards, an upper system is a lower one.
            let backwards = [square.reversed(0, rows).reversed(1, rows), solution.reversed(0, rows)];
            // SAFETY: each member has a solution of its own.
            unsafe {
                self.halve(if self.triangle.is_lower() { operands } else { backwards }, sizes, threads)
            };
        };
        // SAFETY: it uses only the operands.
        unsafe {
            system.call().host(move || {
                for_each_member(count, rows.saturating_mul(rows * columns), threads, &solve);
                Ok(())
            })
        }
    }

    /// Solves a lower system in place. The contract is that of [`substitute`].
    unsafe fn halve(self, [square, solution]: [Matrix; 2], [rows, columns]: [usize; 2], threads: usize) {
        if rows <= SMALL_SIDE {
            return for_each_index(columns.div_ceil(BAND), &|band| {
                let (operands, width) =
                    ([square, solution.starting_at([0, band * BAND])], BAND.min(columns - band * BAND));
                // SAFETY: the bands are within the solution and do not overlap.
                unsafe { (self.substitute)(operands, [rows, width], self.triangle.is_unit()) };
            });
        }
        let half = (rows / 2).next_multiple_of(SMALL_SIDE);
        let (sizes, rest) = ([rows - half, columns, half], solution.starting_at([half, 0]));
        let operands = [square.starting_at([half, 0]), solution, rest];
        // SAFETY: the halves are within the matrices, and the product reads one to write the other.
        unsafe {
            self.halve([square, solution], [half, columns], threads);
            Product { precision: self.precision, sizes, operands, subtracts: true }.run(threads);
            self.halve([square.starting_at([half, half]), rest], [rows - half, columns], threads);
        }
    }
}

/// The address of each of an operand's matrices, on its device. A kernel writes them, so a graph can.
fn addresses(operand: &Memory) -> Result<Memory> {
    let (batch, device) = (&operand.shape[..operand.shape.len() - 2], operand.device());
    let first = Array::full(batch, operand.place().pointer::<u8>().addr(), device);
    let step = |axis: usize| operand.strides[axis] as usize * operand.element_size();
    Memory::contiguous(
        &(0..batch.len()).fold(first, |sum, axis| sum + Array::indices(batch, axis, device) * step(axis)),
    )
}
