//! The factorisations on the CPU and the sanitizer, by faer.

use warpline_array::Array;
use warpline_array::extension::{Call, Memory, error};
use warpline_cuda::foreign::Precision;
use warpline_faer::dense::{Floats, Matrices, PANICKED};
use warpline_runtime::{ErrorKind, Result};

use crate::batch::{Batch, Items, RightVectors, Spectrum};

/// The outputs of a factorisation: numbers of the batch's precision, real or complex, or else pivots.
#[derive(Clone, Copy)]
struct Output {
    items: Items,
    count: usize,
    precision: Precision,
}

impl Output {
    /// # Safety
    ///
    /// Nothing else may use the memory meanwhile, and any bytes must be valid for `T`.
    unsafe fn slice<'a, T>(self) -> &'a mut [T] {
        match self.count * self.items.bytes / size_of::<T>() {
            0 => &mut [],
            // SAFETY: the memory is contiguous, and has so many bytes.
            len => unsafe { std::slice::from_raw_parts_mut(self.items.at(0), len) },
        }
    }

    /// # Safety
    ///
    /// Nothing else may use the memory meanwhile.
    unsafe fn floats<'a>(self) -> Floats<'a> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.precision.real() == Precision::F32 {
                Floats::Single(self.slice())
            } else {
                Floats::Double(self.slice())
            }
        }
    }
}

/// Makes zeroed outputs, each with an item of some shape and element size for each matrix, and has `factor` write
/// them. It gives them, and the statuses. The outputs that `factor` gets are separate, and its alone.
fn run<const N: usize>(
    name: &'static str,
    batch: &Batch,
    items: [(&[usize], usize); N],
    factor: fn(Matrices<'_>, [Output; N]),
) -> Result<([Memory; N], Memory)> {
    // SAFETY: the work below starts by filling them.
    let (outputs, statuses) = unsafe {
        let outputs =
            items.iter().map(|&(item, size)| batch.output(item, size)).collect::<Result<Vec<_>>>()?;
        (outputs, batch.output(&[], size_of::<i32>())?)
    };
    let mut call = Call::new(name, batch.device()).writes(&batch.memory);
    for memory in outputs.iter().chain([&statuses]) {
        call = call.writes(memory);
    }
    let output =
        |memory| Output { items: batch.items(memory), count: batch.count, precision: batch.precision };
    let (elements, codes, places) =
        (output(&batch.memory), output(&statuses), std::array::from_fn(|k| output(&outputs[k])));
    let (is_complex, rows) = (batch.precision.is_complex(), batch.rows);
    let work = move || {
        // SAFETY: the call has this memory to itself, and each part is borrowed once at a time.
        unsafe {
            for Output { items, count, .. } in
                places.into_iter().chain([codes]).filter(|output| output.items.bytes > 0)
            {
                items.at::<u8>(0).write_bytes(0, count * items.bytes);
            }
            factor(
                Matrices { elements: elements.floats(), is_complex, rows, statuses: codes.slice() },
                places,
            );
            if !codes.slice::<i32>().contains(&PANICKED) {
                return Ok(());
            }
        }
        let note = "a report needs the matrix and the panic's message";
        Err(error(ErrorKind::Internal, format!("faer panicked in `{name}`"), &[("note", note)]))
    };
    // SAFETY: the work touches only the memory that the call names.
    unsafe { call.host(work) }?;
    Ok((std::array::from_fn(|k| outputs[k].clone()), statuses))
}

/// Gives the statuses.
pub(crate) fn cholesky(batch: &Batch) -> Result<Memory> {
    Ok(run("cholesky", batch, [], |matrices, []| matrices.cholesky())?.1)
}

/// Gives the pivots.
pub(crate) fn lu(batch: &Batch) -> Result<Array<i32>> {
    let items = [(&[batch.diagonal_len()][..], size_of::<i32>())];
    // SAFETY: see `run`.
    let ([pivots], _) = run("lu", batch, items, |matrices, [pivots]| matrices.lu(unsafe { pivots.slice() }))?;
    // SAFETY: they have been written, with this type.
    Ok(unsafe { pivots.into_array() })
}

/// Gives so many columns of `Q`.
pub(crate) fn qr(batch: &Batch, columns: usize) -> Result<Memory> {
    let items = [(&[columns, batch.rows][..], batch.precision.size())];
    // SAFETY: see `run`.
    let ([q], _) = run("qr", batch, items, |matrices, [q]| matrices.qr(unsafe { q.floats() }))?;
    Ok(q)
}

/// Gives so many columns of `U`, and `V` unless that is none.
pub(crate) fn svd(batch: &Batch, u_columns: usize) -> Result<(Spectrum, RightVectors)> {
    let (len, size) = (batch.columns, batch.precision.size());
    let items = [
        (&[len][..], batch.precision.real().size()),
        (&[u_columns, batch.rows], size),
        (&[u_columns.min(len), len], size),
    ];
    // SAFETY: see `run`.
    let factor = |matrices: Matrices<'_>, [s, u, v]: [Output; 3]| unsafe {
        matrices.svd(s.floats(), u.floats(), v.floats())
    };
    let ([values, vectors, v], statuses) = run("svd", batch, items, factor)?;
    Ok((Spectrum { values, vectors, statuses }, RightVectors::Plain(v)))
}

pub(crate) fn eigh(batch: &Batch, has_vectors: bool) -> Result<Spectrum> {
    // SAFETY: see `run`.
    let factor =
        |matrices: Matrices<'_>, [w, v]: [Output; 2]| unsafe { matrices.eigh(w.floats(), v.floats()) };
    eigen("eigh", batch, has_vectors, [batch.precision.real(), batch.precision], factor)
}

/// The vectors are complex.
pub(crate) fn eig(batch: &Batch, has_vectors: bool) -> Result<Spectrum> {
    // SAFETY: see `run`.
    let factor =
        |matrices: Matrices<'_>, [w, v]: [Output; 2]| unsafe { matrices.eig(w.floats(), v.floats()) };
    eigen("eig", batch, has_vectors, [batch.precision.complex(); 2], factor)
}

fn eigen(
    name: &'static str,
    batch: &Batch,
    has_vectors: bool,
    [of_values, of_vectors]: [Precision; 2],
    factor: fn(Matrices<'_>, [Output; 2]),
) -> Result<Spectrum> {
    let len = batch.rows;
    let items =
        [(&[len][..], of_values.size()), (&[if has_vectors { len } else { 0 }, len], of_vectors.size())];
    let ([values, vectors], statuses) = run(name, batch, items, factor)?;
    Ok(Spectrum { values, vectors, statuses })
}
