//! Triangular solves, and the incomplete factorisations that are made of them.

mod incomplete;
mod rows;
mod wavefront;

use std::fmt;

use warpline_array::extension::{AnyArray, Field, Memory, error, failed, lazy};
use warpline_array::{Array, Triangle};
use warpline_runtime::profile::at_caller;
use warpline_runtime::{Device, ErrorKind, Grid, Result};

pub use self::incomplete::IncompleteFactors;
use self::wavefront::Published;
use crate::dense::Columns;
use crate::matrix::Rows;
use crate::pattern::Pattern;
use crate::product::Compressed;
use crate::validate::{expect_square, first_unusable};
use crate::{Operator, SparseMatrix};

const BLOCK: usize = 128;

/// In which order a GPU takes a triangular matrix's rows. The CPU needs none.
#[derive(Clone, Debug)]
struct Schedule {
    /// The rows, sorted by level.
    order: Array<u32>,
    /// The mean number of rows in a level.
    breadth: usize,
}

/// A launch for about so many tasks at a time. Threads beyond those would only slow the others with their polling.
fn crew(tasks: usize, device: &Device) -> Grid {
    let hints = device.shape_hints();
    let resident = hints.multiprocessors as usize * hints.max_threads_per_multiprocessor as usize;
    Grid::new(tasks.clamp(1, resident).div_ceil(BLOCK), BLOCK)
}

fn counter(device: &Device) -> Array<usize> {
    Array::zeros([1], device)
}

impl Schedule {
    /// For a triangular pattern that has all of its diagonal.
    fn new(pattern: &Pattern, is_upper: bool) -> Result<Self> {
        let (len, device) = (pattern.shape()[0], pattern.device());
        let mut levels = Array::zeros([if device.shape_hints().is_cpu { 0 } else { len }], device);
        if levels.is_empty() {
            return Ok(Self { order: levels, breadth: 1 });
        }
        let (offsets, columns) = (pattern.offsets()?, pattern.columns());
        wavefront::find_levels(is_upper, offsets, columns, &mut counter(device), &mut levels)
            .launch(crew(len, device))?;
        Ok(Self { order: levels.argsort(0).cast().eval()?, breadth: len / levels.max().item()? as usize })
    }
}

/// Enough threads for the next few levels to have fetched their entries while they wait.
fn threads_ahead(breadth: usize) -> usize {
    3 * breadth + 6144
}

/// The solutions for a contiguous matrix of sides, which is not empty.
fn substitute(matrix: &Compressed, is_upper: bool, schedule: &Schedule, sides: &Memory) -> Result<Memory> {
    let device = sides.device();
    if device.shape_hints().is_cpu {
        // SAFETY: the work uses these buffers as the precision's type, and writes each solution before it reads it.
        return unsafe {
            let solutions = Memory::uninitialized(&sides.shape, sides.element_size(), device)?;
            let (places, from, to) = (matrix.places(), sides.place(), solutions.place());
            matrix.call("solve").reads(sides).writes(&solutions).host(move || {
                with_type!(places.precision, T => {
                    rows::substitute_all::<T>(is_upper, places.slices(), from.slice(), to.slice_mut())
                });
                Ok(())
            })?;
            Ok(solutions)
        };
    }
    let (width, [offsets, columns, values]) = (sides.shape[1], matrix.parts.clone());
    let threads = crew((threads_ahead(schedule.breadth) * width).min(sides.len()), device);
    // SAFETY: each is the memory of an array of this type, and is only read.
    let (offsets, columns) = unsafe { (offsets.into_array::<u32>(), columns.into_array::<u32>()) };
    with_type!(matrix.precision, T => {
        // SAFETY: likewise.
        let (values, sides) = unsafe { (values.into_array::<T>(), sides.clone().into_array::<T>()) };
        let (mut solutions, mut counter) = (sides.full_like(T::PENDING), counter(device));
        let kernel = wavefront::substitute(
            is_upper, width == 1, &offsets, &columns, &values, &schedule.order, &sides, &mut counter, &mut solutions,
        );
        kernel.computing().launch(threads)?;
        Memory::contiguous(&solutions)
    })
}

/// A triangular matrix that has been checked and analysed, for solving it again and again. It is made by
/// [`SparseMatrix::triangular`].
#[derive(Clone)]
pub struct Triangular<T> {
    /// Only the triangle, with all of its diagonal.
    rows: Rows<T>,
    is_upper: bool,
    schedule: Schedule,
}

impl<T: Field> SparseMatrix<T> {
    /// One triangle of the matrix, ready to be solved. The other is ignored, as is the diagonal of a unit one.
    ///
    /// # Errors
    ///
    /// If an element of the diagonal is zero or not finite, with its row; or if memory runs out.
    ///
    /// # Panics
    ///
    /// Unless the matrix is square.
    #[track_caller]
    pub fn triangular(&self, triangle: Triangle) -> Result<Triangular<T>> {
        let _line = at_caller();
        expect_square("triangular", self.shape());
        let is_upper = matches!(triangle, Triangle::Upper | Triangle::UnitUpper);
        let is_unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        let mut part = if is_upper { self.triu(is_unit.into()) } else { self.tril(-isize::from(is_unit)) }?;
        if is_unit {
            part = (Self::eye(self.shape()[0], self.device())? + part)?;
        } else if let Some((row, value)) = first_unusable(&part.diagonal(0)?)? {
            let headline =
                format!("a triangular matrix cannot be solved: its diagonal has {value} in row {row}");
            let help = "if the diagonal is meant to be ones, use `Triangle::UnitLower` or `UnitUpper`";
            return Err(error(ErrorKind::Numerical, headline, &[("help", help)]));
        }
        let rows = part.by_rows()?;
        rows.values.eval()?;
        Ok(Triangular { schedule: Schedule::new(&rows.pattern, is_upper)?, rows, is_upper })
    }

    /// The solution with one triangle of the matrix. It is [`triangular`](Self::triangular) for one use, and fails
    /// as that does.
    #[track_caller]
    #[doc(alias = "spsolve_triangular")]
    pub fn solve_triangular(&self, b: &Array<T>, triangle: Triangle) -> Result<Array<T>> {
        let _line = at_caller();
        expect_square("solve_triangular", self.shape());
        Columns::new("solve_triangular", self.shape(), self.device(), b);
        self.triangular(triangle)?.solve(b).eval()
    }
}

impl<T: Field> Triangular<T> {
    /// The triangle with its diagonal, as a CSR matrix.
    pub fn matrix(&self) -> SparseMatrix<T> {
        self.rows.clone().into_csr()
    }

    /// The solution for a right-hand side of the shape `[n]` or `[.., n, k]`. It is lazy, and never waits.
    ///
    /// # Panics
    ///
    /// If `b` has another shape or device.
    #[must_use]
    #[track_caller]
    pub fn solve(&self, b: &Array<T>) -> Array<T> {
        let Rows { pattern, values } = &self.rows;
        let (shape, entries, is_upper, breadth) =
            (pattern.shape(), pattern.len(), self.is_upper, self.schedule.breadth);
        let columns = Columns::new("solve", shape, pattern.device(), b);
        let sides = columns.joined();
        let offsets = match pattern.offsets() {
            Ok(offsets) => offsets,
            Err(error) => return failed(b.shape(), b.device(), error),
        };
        let inputs: [&dyn AnyArray; 5] = [offsets, pattern.columns(), values, &sides, &self.schedule.order];
        columns.split(&lazy("sparse solve", sides.shape(), &inputs, move |inputs| {
            let parts = [0, 1, 2].map(|position| inputs.memory(position));
            let matrix = Compressed { shape, entries, precision: T::PRECISION, parts };
            let solutions = substitute(
                &matrix,
                is_upper,
                &Schedule { order: inputs.array(4), breadth },
                &inputs.memory(3),
            )?;
            // SAFETY: they have been written in this type.
            Ok(unsafe { solutions.into_array::<T>() })
        }))
    }
}

/// It applies the inverse. That of a matrix's own triangle is the preconditioner of Gauss and Seidel.
impl<T: Field> Operator<T> for Triangular<T> {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        Ok(self.solve(vector))
    }

    fn shape(&self) -> Option<[usize; 2]> {
        Some(self.rows.pattern.shape())
    }

    fn device(&self) -> Option<&Device> {
        Some(self.rows.pattern.device())
    }
}

impl<T: Field> fmt::Debug for Triangular<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} triangular {:?}", if self.is_upper { "upper" } else { "lower" }, self.matrix())
    }
}
