//! Cholesky, LU and QR on a GPU.

use warpline_array::Array;
use warpline_array::extension::{Call, Memory, from_cuda};
use warpline_cuda::cublas::Cublas;
use warpline_cuda::foreign::narrow;
use warpline_runtime::Result;

use super::api::*;
use super::cublas::{geqrf_batched, getrf_batched};
use super::{Pace, Runs, addresses, run, statuses};
use crate::batch::Batch;

const LOWER: cublasFillMode_t = CUBLAS_FILL_MODE_LOWER;

/// Overwrites the lower triangles. It gives each matrix's first pivot that is not positive, from 1, and whether the
/// upper triangles were used as workspace.
pub(crate) fn cholesky(batch: &Batch) -> Result<(Memory, bool)> {
    let statuses = statuses(batch)?;
    let (a, info, precision) = (batch.items(&batch.memory), batch.items(&statuses), batch.precision);
    if batch.rows <= 2048 && batch.count >= (batch.rows / 128).max(5) {
        let (addresses, runs, n) = (addresses(batch, a)?, Runs::of(batch), batch.rows as i32);
        let a = batch.items(&addresses);
        // SAFETY: each run has an address and a status for each of its matrices.
        unsafe {
            run(
                ("cholesky", Pace::Queued),
                batch,
                &[&addresses, &statuses],
                runs.starts(),
                |_, _| Ok(()),
                move |solver, k, _| {
                    potrf_batched(
                        precision,
                        solver.handle,
                        LOWER,
                        n,
                        a.at(k),
                        n,
                        info.at(k),
                        runs.len_from(k),
                    )
                },
            )
        }?;
        return Ok((statuses, true));
    }
    let (n, t) = (batch.rows as i64, precision.data_type());
    // SAFETY: each matrix is n by n, and has a status.
    #[rustfmt::skip]
    unsafe {
        run(
            ("cholesky", Pace::Queued), batch, &[&statuses], 0..batch.count,
            |s, needs| cusolverDnXpotrf_bufferSize(
                s.handle, s.params, LOWER, n, t, a.at(0), n, t, &mut needs.device, &mut needs.host,
            ),
            move |s, k, w| cusolverDnXpotrf(
                s.handle, s.params, LOWER, n, t, a.at(k), n, t, w.device, w.device_bytes, w.host, w.host_bytes, info.at(k),
            ),
        )?
    };
    Ok((statuses, false))
}

/// Overwrites the matrices with their factors, and gives the pivots, from 1. A zero pivot stops nothing.
pub(crate) fn lu(batch: &Batch) -> Result<Array<i32>> {
    let is_batched =
        batch.rows == batch.columns && batch.rows <= 1024 && batch.count >= (batch.rows.pow(2) >> 14).max(2);
    // SAFETY: either routine writes all the pivots, and nothing reads the statuses.
    let (pivots, statuses) = unsafe {
        let size = if is_batched { size_of::<i32>() } else { size_of::<i64>() };
        (batch.output(&[batch.diagonal_len()], size)?, batch.output(&[], size_of::<i32>())?)
    };
    let ([a, p, info], precision) =
        ([&batch.memory, &pivots, &statuses].map(|memory| batch.items(memory)), batch.precision);
    if is_batched {
        let (addresses, runs, n) = (addresses(batch, a)?, Runs::of(batch), batch.rows as i32);
        let a = batch.items(&addresses);
        for k in runs.starts() {
            let call = Call::new("lu", batch.device()).reads(&addresses).writes(&batch.memory);
            // SAFETY: the run has an address, n pivots and a status for each of its matrices.
            unsafe {
                call.writes(&pivots).writes(&statuses).queue(move |blas: &mut Cublas, _| {
                    getrf_batched(precision, blas.raw(), n, a.at(k), n, p.at(k), info.at(k), runs.len_from(k))
                })
            }?;
        }
        // SAFETY: they have been written, with this type.
        return Ok(unsafe { pivots.into_array() });
    }
    let (m, n, t) = (batch.rows as i64, batch.columns as i64, precision.data_type());
    // SAFETY: each matrix is m by n, and has its pivots, which are of this type, and a status.
    #[rustfmt::skip]
    let pivots = unsafe {
        run(
            ("lu", Pace::Queued), batch, &[&pivots, &statuses], 0..batch.count,
            |s, needs| cusolverDnXgetrf_bufferSize(
                s.handle, s.params, m, n, t, a.at(0), m, t, &mut needs.device, &mut needs.host,
            ),
            move |s, k, w| cusolverDnXgetrf(
                s.handle, s.params, m, n, t, a.at(k), m, p.at(k), t, w.device, w.device_bytes, w.host, w.host_bytes,
                info.at(k),
            ),
        )?;
        pivots.into_array::<i64>()
    };
    Ok(pivots.cast())
}

/// Whether QR is faster on all the matrices at once. No library has a batched [`accumulate`] to go with that.
pub(crate) fn is_qr_batched(batch: &Batch) -> bool {
    let least_count = (batch.diagonal_len() / 4).max(batch.rows.max(batch.columns) / 32).max(4);
    batch.rows * batch.columns <= 1 << 16 && batch.count >= least_count
}

/// Leaves `R` in the upper triangles and the reflections' vectors below, and gives the reflections' factors.
pub(crate) fn reflect(batch: &Batch) -> Result<Memory> {
    // SAFETY: either routine writes all the factors, and nothing reads the statuses.
    let (factors, statuses) = unsafe {
        (batch.output(&[batch.diagonal_len()], batch.precision.size())?, batch.output(&[], size_of::<i32>())?)
    };
    let ([a, tau, info], precision) =
        ([&batch.memory, &factors, &statuses].map(|memory| batch.items(memory)), batch.precision);
    if is_qr_batched(batch) {
        let (addresses, runs) = ([addresses(batch, a)?, addresses(batch, tau)?], Runs::of(batch));
        let ([a, tau], m, n) =
            (addresses.each_ref().map(|memory| batch.items(memory)), batch.rows as i32, batch.columns as i32);
        for k in runs.starts() {
            let call = Call::new("qr", batch.device()).reads(&addresses[0]).reads(&addresses[1]);
            // SAFETY: the run has both addresses for each of its matrices. The status only tells of bad arguments.
            unsafe {
                call.writes(&batch.memory).writes(&factors).queue_now(|blas: &mut Cublas, _| {
                    geqrf_batched(
                        precision,
                        blas.raw(),
                        m,
                        n,
                        a.at(k),
                        m,
                        tau.at(k),
                        &mut 0,
                        runs.len_from(k),
                    )
                })
            }?;
        }
        return Ok(factors);
    }
    let (m, n, t) = (batch.rows as i64, batch.columns as i64, precision.data_type());
    // SAFETY: each matrix is m by n, and has its factors and a status.
    #[rustfmt::skip]
    unsafe {
        run(
            ("qr", Pace::MayWait), batch, &[&factors, &statuses], 0..batch.count,
            |s, needs| cusolverDnXgeqrf_bufferSize(
                s.handle, s.params, m, n, t, a.at(0), m, t, tau.at(0), t, &mut needs.device, &mut needs.host,
            ),
            move |s, k, w| cusolverDnXgeqrf(
                s.handle, s.params, m, n, t, a.at(k), m, t, tau.at(k), t, w.device, w.device_bytes, w.host, w.host_bytes,
                info.at(k),
            ),
        )?
    };
    Ok(factors)
}

/// Replaces matrices that are not wide, and start with the columns that [`reflect`] left, with the columns of `Q`.
pub(crate) fn accumulate(batch: &Batch, factors: &Memory) -> Result<()> {
    // The routine has no form with 64-bit sizes.
    narrow::<i32>(batch.rows * batch.columns, "cuSOLVER", "the elements of a QR factorisation's Q")
        .map_err(from_cuda)?;
    // SAFETY: nothing reads the statuses.
    let statuses = unsafe { batch.output(&[], size_of::<i32>()) }?;
    let ([a, tau, info], precision) =
        ([&batch.memory, factors, &statuses].map(|memory| batch.items(memory)), batch.precision);
    let [m, n, len] = [batch.rows, batch.columns, factors.len() / batch.count].map(|len| len as i32);
    // SAFETY: each matrix is m by n, and has `len` factors and a status.
    unsafe {
        run(
            ("qr", Pace::MayWait),
            batch,
            &[factors, &statuses],
            0..batch.count,
            |s, needs| {
                needs.count(precision, |work_len| {
                    orgqr_size(precision, s.handle, m, n, len, a.at(0), m, tau.at(0), work_len)
                })
            },
            move |s, k, w| {
                orgqr(
                    precision,
                    s.handle,
                    m,
                    n,
                    len,
                    a.at(k),
                    m,
                    tau.at(k),
                    w.device,
                    w.len(precision),
                    info.at(k),
                )
            },
        )
    }
}
