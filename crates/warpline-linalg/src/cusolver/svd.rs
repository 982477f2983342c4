//! Singular values on a GPU, of finite matrices whose largest elements are near 1.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpline_array::extension::Memory;
use warpline_runtime::{ErrorKind, Result};

use super::api::*;
use super::{Pace, Runs, job, run, statuses};
use crate::batch::{Batch, Items, RightVectors, Spectrum};

/// The most rows that the batched Jacobi method takes. The one for larger matrices is far less accurate than the
/// polar method, and faster only up to about 200.
pub(crate) const MOST_BATCHED_ROWS: usize = 32;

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
    let (columns, has_vectors) = (u_columns.max(batch.columns), u_columns > 0);
    let outcome = if batch.rows <= MOST_BATCHED_ROWS {
        by_batched_jacobi(&batch, has_vectors).map(Some)
    } else {
        by_polar(&batch, columns, has_vectors)
    };
    drop(batch);
    match outcome {
        Ok(Some(Factors { spectrum, right })) if spectrum.has_converged()? => {
            Ok((spectrum, RightVectors::Plain(right)))
        }
        Err(error) if error.kind() == ErrorKind::DeviceLost => Err(error),
        // The QR iteration is the slowest, but the surest, and it needs the least workspace.
        _ => by_bidiagonal(&fresh()?, u_columns),
    }
}

/// It always writes the whole of `U`.
fn by_batched_jacobi(batch: &Batch, has_vectors: bool) -> Result<Factors> {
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
                precision, solver.handle, job, m, n, a.at(0), m, s.at(0), u.at(0), m, v.at(0), n, work_len, solver.jacobi(precision)?,
                runs.len_from(0),
            )),
            move |solver, k, w| gesvdj_batched(
                precision, solver.handle, job, m, n, a.at(k), m, s.at(k), u.at(k), m, v.at(k), n, w.device,
                w.len(precision), info.at(k), solver.jacobi(precision)?, runs.len_from(k),
            ),
        )?
    };
    Ok(factors)
}

/// The method perturbs a matrix that is nearly singular, and then this gives nothing.
fn by_polar(batch: &Batch, u_columns: usize, has_vectors: bool) -> Result<Option<Factors>> {
    // SAFETY: as for `by_batched_jacobi`, and they are returned only if each matrix has had its turn.
    let factors = unsafe { Factors::new(batch, u_columns) }?;
    let (a, [s, u, v, info]) = (batch.items(&batch.memory), factors.items(batch));
    let (m, n, job, is_thin) =
        (batch.rows as i64, batch.columns as i64, job(has_vectors), i32::from(u_columns < batch.rows));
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
    Ok((!is_perturbed.load(Ordering::Relaxed)).then_some(factors))
}

fn by_bidiagonal(batch: &Batch, u_columns: usize) -> Result<(Spectrum, RightVectors)> {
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
