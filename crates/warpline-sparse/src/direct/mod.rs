//! The direct solve. Every type is factored as `f64`, and scaled and tested for singularity in one way.

mod api;
mod cusolver;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use warpline_array::extension::{Field, Precision, error};
use warpline_array::{Array, Generator, s};
use warpline_faer::sparse::{Failure, Lu, column_order};
use warpline_lang::Complex;
use warpline_runtime::profile::at_caller;
use warpline_runtime::{Device, Error, ErrorKind, Result};

use self::cusolver::Qr;
use crate::dense::Columns;
use crate::validate::expect_square;
use crate::{Operator, SparseMatrix};

/// The growth by the scaled inverse at which a matrix counts as singular. The factors of an exactly singular one
/// are those of a neighbour that is a few roundings away.
const MOST_GROWTH: f64 = 0.125 / f64::EPSILON;
/// The same for values that have been rounded to single precision, which is all that may keep them regular.
const MOST_SINGLE_GROWTH: f64 = 1.0 / f32::EPSILON as f64;
/// The bits of an `f64` below its leading 16. Without any, as in a stencil's small integers, a value is exact.
const LOW_BITS: u64 = (1 << 37) - 1;

enum Factors {
    Lu(Box<Lu>),
    Qr(Box<Qr>),
    Empty,
}

/// The factors of a real matrix whose rows and then columns have been scaled by powers of two.
struct Scaled {
    factors: Factors,
    scales: [Array<f64>; 2],
}

fn singular(why: &str) -> Error {
    let help = "look for a missing boundary condition, or equations that depend on each other";
    error(
        ErrorKind::Numerical,
        "a sparse matrix cannot be solved, since it is singular",
        &[("why", why), ("help", help)],
    )
}

fn from_faer(failure: Failure) -> Error {
    if failure == Failure::Singular {
        return singular("no values in the places of its entries would make it regular");
    }
    let help = "an `Iterative` solver needs little more memory than the matrix";
    error(ErrorKind::OutOfMemory, "the host has no memory for a sparse matrix's factors", &[("help", help)])
}

/// The real matrix that does to pairs of parts what a complex one does to numbers.
fn realified(matrix: &SparseMatrix<Complex<f64>>) -> Result<SparseMatrix<f64>> {
    let device = matrix.device();
    let turn = SparseMatrix::from_triplets([(0, 1, -1.0), (1, 0, 1.0)], [2, 2], device)?;
    let [re, im] = [matrix.values().re(), matrix.values().im()].map(|parts| matrix.revalued(parts));
    re.kron(&SparseMatrix::eye(2, device)?)? + im.kron(&turn)?
}

impl Scaled {
    /// The matrix has been widened from one of this precision.
    fn new(mut matrix: SparseMatrix<f64>, precision: Precision) -> Result<Self> {
        let parts = 1 + usize::from(precision.is_complex());
        let (len, device) = (matrix.shape()[0], &matrix.device().clone());
        let mut scales = [Array::ones([len], device), Array::ones([len], device)];
        if len == 0 {
            return Ok(Self { factors: Factors::Empty, scales });
        }
        let indices = [matrix.row_indices(), matrix.column_indices()];
        if let Some(entry) = (!matrix.values().is_finite()).find_first()? {
            let place = Array::stack(&indices, 0).slice(s![.., entry]) / parts;
            let headline =
                format!("a sparse matrix cannot be solved: its element {:?} is not finite", place.to_vec()?);
            return Err(error(ErrorKind::Numerical, headline, &[("help", "check how its values were made")]));
        }
        let is_rounded =
            precision.real() == Precision::F32 && (matrix.values().to_bits() & LOW_BITS).any().item()?;
        let most_growth = if is_rounded { MOST_SINGLE_GROWTH } else { MOST_GROWTH };
        for (axis, line) in ["row", "column"].into_iter().enumerate() {
            let sums = matrix.revalued(matrix.values().abs()).sum_axis(1 - axis as isize).eval()?;
            if let Some(index) = sums.equal(0.0).find_first()? {
                return Err(singular(&format!("{line} {} has only zeros", index / parts)));
            }
            scales[axis] = (-sums.log2().round()).clamp(-1022.0, 1022.0).exp2().eval()?;
            matrix = matrix.revalued(matrix.values() * scales[axis].take(&indices[axis]));
        }

        let by_columns = matrix.to_csc()?;
        let (offsets, rows) = (by_columns.offsets()?.to_vec()?, by_columns.row_indices().to_vec()?);
        let factors = if device.is_gpu() {
            Factors::Qr(Box::new(Qr::new(&matrix, &column_order(&offsets, &rows).map_err(from_faer)?)?))
        } else {
            Factors::Lu(Box::new(
                Lu::new(&offsets, &rows, &by_columns.values().to_vec()?).map_err(from_faer)?,
            ))
        };

        // Rounding seldom leaves a pivot of exactly zero, but two steps of inverse iteration show any that is near.
        let mut probe = Generator::new(1, device).uniform::<f64>([1, len]) - 0.25;
        for _ in 0..2 {
            probe = factors.solve(&(&probe / probe.norm()))?.eval()?;
            match probe.norm().item()? {
                growth if growth < most_growth => {}
                growth if growth < MOST_GROWTH => {
                    return Err(singular(&format!(
                        "its condition number is {growth:.0e} or more, which is beyond single precision; if its \
                         values are exact, `cast` it to double"
                    )));
                }
                growth if growth.is_finite() => {
                    return Err(singular(&format!(
                        "its condition number is {growth:.0e} or more, even when it is scaled"
                    )));
                }
                _ => return Err(singular("its factors have a zero on their diagonal")),
            }
        }
        Ok(Self { factors, scales })
    }

    fn solve(&self, sides: &Array<f64>) -> Result<Array<f64>> {
        Ok(self.factors.solve(&(sides * &self.scales[0]))? * &self.scales[1])
    }

    fn solve_complex(&self, sides: &Array<Complex<f64>>) -> Result<Array<Complex<f64>>> {
        let [count, len] = sides.dims();
        let pairs = Array::stack([sides.re(), sides.im()], 2).reshape([count, 2 * len]);
        let pairs = self.solve(&pairs)?.reshape([count, len, 2]);
        Ok(Array::from_parts(&pairs.slice(s![.., .., 0]), pairs.slice(s![.., .., 1])))
    }
}

impl Factors {
    /// The solutions for right-hand sides that are the rows of a matrix.
    fn solve(&self, sides: &Array<f64>) -> Result<Array<f64>> {
        match self {
            Self::Qr(factors) if !sides.is_empty() => factors.solve(sides),
            Self::Lu(factors) if !sides.is_empty() => {
                let mut solutions = sides.copy();
                factors.solve(solutions.as_mut_slice()?, sides.dim(0));
                Ok(solutions)
            }
            _ => Ok(sides.clone()),
        }
    }
}

/// The factors of a square matrix, for solving it again and again. They are made by [`SparseMatrix::factorize`].
#[derive(Clone)]
#[doc(alias = "splu")]
pub struct Factorization<T> {
    scaled: Arc<Scaled>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Field> SparseMatrix<T> {
    /// Factors the matrix: by LU with partial pivoting on the CPU, and by cuSOLVER's QR on a GPU.
    ///
    /// The factors are in double precision whatever `T` is. The host orders the columns so that they stay sparse.
    ///
    /// # Errors
    ///
    /// If the matrix is singular to the precision of its values or has an element that is not finite, if memory runs out,
    /// or if a GPU has no cuSOLVER.
    ///
    /// # Panics
    ///
    /// Unless the matrix is square.
    #[track_caller]
    pub fn factorize(&self) -> Result<Factorization<T>> {
        let _line = at_caller();
        expect_square("factorize", self.shape());
        let scaled = match T::PRECISION.is_complex() {
            true => Scaled::new(realified(&self.cast())?, T::PRECISION),
            false => Scaled::new(self.cast(), T::PRECISION),
        };
        Ok(Factorization { scaled: Arc::new(scaled?), len: self.shape()[0], element: PhantomData })
    }

    /// The `x` for which `self.matmul(&x)` is `b`. It is [`factorize`](Self::factorize) for one use, and fails as
    /// that does.
    #[track_caller]
    #[doc(alias = "spsolve")]
    pub fn solve(&self, b: &Array<T>) -> Result<Array<T>> {
        let _line = at_caller();
        expect_square("solve", self.shape());
        Columns::new("solve", self.shape(), self.device(), b);
        self.factorize()?.solve(b)
    }
}

impl<T: Field> Factorization<T> {
    /// The solution for a right-hand side of the shape `[n]` or `[.., n, k]`. It waits for the device.
    ///
    /// # Errors
    ///
    /// As for [`Array::to_vec`].
    ///
    /// # Panics
    ///
    /// If `b` has another shape or device.
    #[track_caller]
    pub fn solve(&self, b: &Array<T>) -> Result<Array<T>> {
        let _line = at_caller();
        let columns = Columns::new("solve", [self.len; 2], self.scaled.scales[0].device(), b);
        let sides = columns.joined().t();
        let solutions = match T::PRECISION.is_complex() {
            true => self.scaled.solve_complex(&sides.cast())?.cast(),
            false => self.scaled.solve(&sides.cast())?.cast(),
        };
        columns.split(&solutions.t()).eval()
    }
}

impl<T: Field> Operator<T> for Factorization<T> {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        self.solve(vector)
    }

    fn shape(&self) -> Option<[usize; 2]> {
        Some([self.len; 2])
    }

    fn device(&self) -> Option<&Device> {
        Some(self.scaled.scales[0].device())
    }
}

impl<T> fmt::Debug for Factorization<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Factorization<{}> of shape {:?}", std::any::type_name::<T>(), [self.len; 2])
    }
}
