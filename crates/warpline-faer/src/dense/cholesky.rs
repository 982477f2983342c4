//! Cholesky's factorisation.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::reborrow::ReborrowMut;
use faer::traits::math_utils::zero;

use super::{Field, Task, make_diagonal_real, matrix};

pub(super) fn factor<T: Field>(Task { matrix: a, rows, threads, .. }: Task<'_>) -> i32 {
    make_diagonal_real(matrix::<T>(a, rows));
    let scratch = &mut MemBuffer::new(cholesky_in_place_scratch::<T>(rows, threads, Default::default()));
    let (mut a, stack) = (matrix::<T>(a, rows), MemStack::new(scratch));
    let outcome = cholesky_in_place(a.rb_mut(), Default::default(), threads, stack, Default::default());
    // faer's vector stores reach over the diagonal, and its rounding leaves imaginary parts on it.
    (0..rows).for_each(|column| a.rb_mut().col_mut(column).subrows_mut(0, column).fill(zero()));
    make_diagonal_real(a);
    match outcome {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
    }
}
