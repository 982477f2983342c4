//! Singular values and eigenvalues on a GPU, of finite matrices whose largest elements are near 1.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpline_array::extension::Memory;
use warpline_runtime::{ErrorKind, Result};

use super::api::*;
use super::{Pace, Runs, run, statuses};
use crate::batch::{Batch, Items, RightVectors, Spectrum};

/// The most rows that the batched Jacobi method takes.
pub(crate) const MOST_JACOBI_ROWS: usize = 32;

fn job(has_vectors: bool) -> cusolverEigMode_t {
    if has_vectors { CUSOLVER_EIG_MODE_VECTOR } else { CUSOLVER_EIG_MODE_NOVECTOR }
}

/// The memory that a singular value decomposition writes.
struct Factors {
    spectrum: Spectrum,
    right: Memory,
}

impl Factors {
    /// # Safety
    ///
    /// A routine must write the values and the vectors before they are read.
    unsafe fn new(batch: &Batch, u_columns: usize) -> Result<Self> {
        let (len, size) = (batch.columns, batch.precision.size());
        // SAFETY: the caller's promise.
        unsafe {
            let values = batch.output(&[len], batch.precision.real().size())?;
            let spectrum = Spectrum {
                values,
                vectors: batch.output(&[u_columns, batch.rows], size)?,
                statuses: statuses(batch)?,
            };
            Ok(Self { spectrum, right: batch.output(&[u_columns.min(len), len], size)? })
        }
    }

    fn memory(&self) -> [&Memory; 4] {
        [&self.spectrum.values, &self.spectrum.vectors, &self.right, &self.spectrum.statuses]
    }

    fn items(&self, batch: &Batch) -> [Items; 4] {
        self.memory().map(|memory| batch.items(memory))
    }
}

/// Decomposes matrices that are not wide, with at least so many columns of `U`, and `V` unless that is none.
///
/// Each method destroys its matrices, so it takes a `fresh` copy.
pub(crate) fn svd(fresh: &dyn Fn() -> Result<Batch>, u_columns: usize) -> Result<(Spectrum, RightVectors)> {
    let batch = fresh()?;
    if batch.rows <= MOST_JACOBI_ROWS {
        return svd_by_jacobi(&batch, u_columns > 0);
    }
    if u_columns == 0 {
        return svd_by_bidiagonal(&batch, 0);
    }
    let outcome = svd_by_polar(&batch, u_columns);
    drop(batch);
    match outcome {
        Ok(Some(factors)) => Ok(factors),
        // The polar method needs several times the workspace, and so reaches the memory's and the library's limits first.
        Err(error) if error.kind() == ErrorKind::DeviceLost => Err(error),
        _ => svd_by_bidiagonal(&fresh()?, u_columns),
    }
}

/// It always writes the whole of `U`.
fn svd_by_jacobi(batch: &Batch, has_vectors: bool) -> Result<(Spectrum, RightVectors)> {
    // SAFETY: the routine writes the values, and the vectors if they are to be read. It needs their memory either way.
    let factors = unsafe { Factors::new(batch, batch.rows) }?;
    let (a, [s, u, v, info], runs) = (batch.items(&batch.memory), factors.items(batch), Runs::of(batch));
    let (m, n, precision, job) = (batch.rows as i32, batch.columns as i32, batch.precision, job(has_vectors));
    // SAFETY: each matrix of a run is m by n, with n values, an m by m `U`, an n by n `V` and a status.
    #[rustfmt::skip]
    unsafe {
        run(
            ("svd", Pace::MayWait), batch, &factors.memory(), runs.starts(),
            |solver, needs| needs.count(precision, |work_len| gesvdj_batched_size(
                precision, solver.handle, job, m, n, a.at(0), m, s.at(0), u.at(0), m, v.at(0), n, work_len, solver.jacobi,
                runs.len_from(0),
            )),
            move |solver, k, w| gesvdj_batched(
                precision, solver.handle, job, m, n, a.at(k), m, s.at(k), u.at(k), m, v.at(k), n, w.device,
                w.len(precision), info.at(k), solver.jacobi, runs.len_from(k),
            ),
        )?
    };
    Ok((factors.spectrum, RightVectors::Plain(factors.right)))
}

/// The fastest method for large matrices. It perturbs one that is nearly singular, and then this gives nothing.
fn svd_by_polar(batch: &Batch, u_columns: usize) -> Result<Option<(Spectrum, RightVectors)>> {
    // SAFETY: they are returned only if the routine has written them for each matrix.
    let factors = unsafe { Factors::new(batch, u_columns) }?;
    let (a, [s, u, v, info]) = (batch.items(&batch.memory), factors.items(batch));
    let (m, n, job, is_thin) =
        (batch.rows as i64, batch.columns as i64, job(true), i32::from(u_columns < batch.rows));
    let (t, r) = (batch.precision.data_type(), batch.precision.real().data_type());
    let is_perturbed = Arc::new(AtomicBool::new(false));
    let (starts, flag) =
        ((0..batch.count).take_while(|_| !is_perturbed.load(Ordering::Relaxed)), Arc::clone(&is_perturbed));
    // SAFETY: each matrix is m by n, with n values, a `U` of m rows, an n by n `V` and a status.
    #[rustfmt::skip]
    unsafe {
        run(
            ("svd", Pace::MayWait), batch, &factors.memory(), starts,
            |solver, needs| cusolverDnXgesvdp_bufferSize(
                solver.handle, solver.params, job, is_thin, m, n, t, a.at(0), m, r, s.at(0), t, u.at(0), m, t, v.at(0), n,
                t, &mut needs.device, &mut needs.host,
            ),
            move |solver, k, w| {
                let mut perturbation = 0.0;
                cusolverDnXgesvdp(
                    solver.handle, solver.params, job, is_thin, m, n, t, a.at(k), m, r, s.at(k), t, u.at(k), m, t, v.at(k),
                    n, t, w.device, w.device_bytes, w.host, w.host_bytes, info.at(k), &mut perturbation,
                )?;
                flag.store(perturbation != 0.0, Ordering::Relaxed);
                Ok(())
            },
        )?
    };
    // SAFETY: the statuses are `i32`s, which started as zeros.
    let statuses = unsafe { factors.spectrum.statuses.clone().into_array::<i32>() };
    let is_good = !is_perturbed.load(Ordering::Relaxed) && statuses.find_first()?.is_none();
    Ok(is_good.then_some((factors.spectrum, RightVectors::Plain(factors.right))))
}

fn svd_by_bidiagonal(batch: &Batch, u_columns: usize) -> Result<(Spectrum, RightVectors)> {
    // SAFETY: the routine writes them.
    let factors = unsafe { Factors::new(batch, u_columns) }?;
    let (a, [s, u, vt, info]) = (batch.items(&batch.memory), factors.items(batch));
    let job = match u_columns {
        0 => b'N',
        all if all == batch.rows => b'A',
        _ => b'S',
    } as i8;
    let (m, n) = (batch.rows as i64, batch.columns as i64);
    let (t, r) = (batch.precision.data_type(), batch.precision.real().data_type());
    // SAFETY: each matrix is m by n, with n values, a status, and the vectors that the job asks for.
    #[rustfmt::skip]
    unsafe {
        run(
            ("svd", Pace::MayWait), batch, &factors.memory(), 0..batch.count,
            |solver, needs| cusolverDnXgesvd_bufferSize(
                solver.handle, solver.params, job, job, m, n, t, a.at(0), m, r, s.at(0), t, u.at(0), m, t, vt.at(0), n, t,
                &mut needs.device, &mut needs.host,
            ),
            move |solver, k, w| cusolverDnXgesvd(
                solver.handle, solver.params, job, job, m, n, t, a.at(k), m, r, s.at(k), t, u.at(k), m, t, vt.at(k), n, t,
                w.device, w.device_bytes, w.host, w.host_bytes, info.at(k),
            ),
        )?
    };
    Ok((factors.spectrum, RightVectors::Adjoint(factors.right)))
}

/// The eigenvectors take the place of the matrices, of which the lower triangles are read.
pub(crate) fn eigh(batch: &Batch, has_vectors: bool) -> Result<Spectrum> {
    // SAFETY: either routine writes them.
    let (values, statuses) =
        (unsafe { batch.output(&[batch.rows], batch.precision.real().size()) }?, statuses(batch)?);
    let [a, w, info] = [&batch.memory, &values, &statuses].map(|memory| batch.items(memory));
    let (n, job, fill, runs) = (batch.rows as i64, job(has_vectors), CUBLAS_FILL_MODE_LOWER, Runs::of(batch));
    let (t, r) = (batch.precision.data_type(), batch.precision.real().data_type());
    // SAFETY: each matrix is n by n, with n values and a status.
    #[rustfmt::skip]
    let together = || unsafe {
        run(
            ("eigh", Pace::MayWait), batch, &[&values, &statuses], runs.starts(),
            |s, needs| cusolverDnXsyevBatched_bufferSize(
                s.handle, s.params, job, fill, n, t, a.at(0), n, r, w.at(0), t, &mut needs.device, &mut needs.host,
                runs.len_from(0).into(),
            ),
            move |s, k, work| cusolverDnXsyevBatched(
                s.handle, s.params, job, fill, n, t, a.at(k), n, r, w.at(k), t, work.device, work.device_bytes, work.host,
                work.host_bytes, info.at(k), runs.len_from(k).into(),
            ),
        )
    };
    // SAFETY: as above.
    #[rustfmt::skip]
    let one_by_one = || unsafe {
        run(
            ("eigh", Pace::MayWait), batch, &[&values, &statuses], 0..batch.count,
            |s, needs| cusolverDnXsyevd_bufferSize(
                s.handle, s.params, job, fill, n, t, a.at(0), n, r, w.at(0), t, &mut needs.device, &mut needs.host,
            ),
            move |s, k, work| cusolverDnXsyevd(
                s.handle, s.params, job, fill, n, t, a.at(k), n, r, w.at(k), t, work.device, work.device_bytes, work.host,
                work.host_bytes, info.at(k),
            ),
        )
    };
    // The batched routine came with cuSOLVER 11.7.1, in CUDA 12.6.2.
    let has_batched = || {
        LIBRARY.load().is_ok_and(|library| library.version().is_some_and(|version| version.0 >= [11, 7, 1]))
    };
    if runs.longest > 1 && has_batched() { together() } else { one_by_one() }?;
    Ok(Spectrum { values, vectors: batch.memory.clone(), statuses })
}

/// The vectors have the matrices' type. If that is real, the two columns of a conjugate pair hold the real and the
/// imaginary part of the first one's vector.
pub(crate) fn eig(batch: &Batch, has_vectors: bool) -> Result<Spectrum> {
    let (len, precision) = (batch.rows, batch.precision);
    // SAFETY: the routine writes the values, and the vectors if they are to be read.
    let (values, vectors) = unsafe {
        let columns = if has_vectors { len } else { 1 };
        (batch.output(&[len], precision.complex().size())?, batch.output(&[columns, len], precision.size())?)
    };
    let statuses = statuses(batch)?;
    let [a, w, v, info] = [&batch.memory, &values, &vectors, &statuses].map(|memory| batch.items(memory));
    let (n, t, c) = (len as i64, precision.data_type(), precision.complex().data_type());
    let (left, right) = (job(false), job(has_vectors));
    // SAFETY: each matrix is n by n, with n values, a status, and n vectors if the job asks for them.
    #[rustfmt::skip]
    unsafe {
        run(
            ("eig", Pace::MayWait), batch, &[&values, &vectors, &statuses], 0..batch.count,
            |s, needs| cusolverDnXgeev_bufferSize(
                s.handle, s.params, left, right, n, t, a.at(0), n, c, w.at(0), t, v.at(0), n, t, v.at(0), n, t,
                &mut needs.device, &mut needs.host,
            ),
            move |s, k, work| cusolverDnXgeev(
                s.handle, s.params, left, right, n, t, a.at(k), n, c, w.at(k), t, v.at(k), n, t, v.at(k), n, t,
                work.device, work.device_bytes, work.host, work.host_bytes, info.at(k),
            ),
        )?
    };
    Ok(Spectrum { values, vectors, statuses })
}
