//! The singular value decomposition.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd, svd_scratch};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Auto, MatMut, MatRef, Par};

use super::qr::{Reflections, fill_with_identity};
use super::{Field, NO_CONVERGENCE, Task, matrix};

pub(super) fn factor<T: Field>(
    Task { matrix: a, outputs: [values, u, v], rows, threads, .. }: Task<'_>,
) -> i32 {
    let columns = values.len();
    let (a, mut u, v) = (matrix::<T>(a, rows), matrix::<T>(u, rows), matrix::<T>(v, columns));
    let has_vectors = u.ncols() > 0;
    if rows < 2 * columns {
        return decompose(a.rb(), values, has_vectors.then_some((u, v)), threads);
    }
    // Chan's method: most of the work on a tall matrix is cheaper as a QR factorisation.
    let q = Reflections::triangulate(a, threads);
    fill_with_identity(u.rb_mut());
    let vectors = has_vectors.then(|| (u.rb_mut().submatrix_mut(0, 0, columns, columns), v));
    let status = decompose(q.triangle().as_ref(), values, vectors, threads);
    q.apply(u, threads);
    status
}

/// Writes the singular values, and the left and right vectors, of a matrix that is not wide.
pub(super) fn decompose<T: Field>(
    a: MatRef<'_, T>,
    values: &mut [f64],
    vectors: Option<(MatMut<'_, T>, MatMut<'_, T>)>,
    threads: Par,
) -> i32 {
    // The threshold keeps faer from using its own QR.
    let settings = SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<T>::auto() };
    let wanted = if vectors.is_some() { ComputeSvdVectors::Full } else { ComputeSvdVectors::No };
    let scratch = svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, threads, settings.into());
    let (mut diagonal, (u, v)) = (Diag::<T>::zeros(values.len()), vectors.unzip());
    let stack = &mut MemBuffer::new(scratch);
    let outcome = svd(a, diagonal.as_mut(), u, v, threads, MemStack::new(stack), settings.into());
    values.iter_mut().enumerate().for_each(|(k, value)| *value = diagonal[k].re());
    if outcome.is_ok() && values.iter().all(|value| value.is_finite()) { 0 } else { NO_CONVERGENCE }
}
