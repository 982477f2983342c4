//! Eigenvalues on a GPU, of finite matrices whose largest elements are near 1.

use warpline_runtime::Result;

use super::api::*;
use super::{Pace, Runs, job, run, statuses};
use crate::batch::{Batch, Spectrum};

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
    let least_count = if batch.rows <= 512 { 2 } else { 16 };
    if runs.longest >= least_count && has_batched() { together() } else { one_by_one() }?;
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
