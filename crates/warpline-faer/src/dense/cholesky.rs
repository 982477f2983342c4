//! Cholesky's factorisation.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};

use super::{Field, Task, make_diagonal_real, matrix};

pub(super) fn factor<T: Field>(Task { matrix: a, rows, threads, .. }: Task<'_>) -> i32 {
    make_diagonal_real(matrix::<T>(a, rows));
    let scratch = &mut MemBuffer::new(cholesky_in_place_scratch::<T>(rows, threads, Default::default()));
    let a = matrix::<T>(a, rows);
    match cholesky_in_place(a, Default::default(), threads, MemStack::new(scratch), Default::default()) {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
    }
}
