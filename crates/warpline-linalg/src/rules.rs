//! The derivatives of solutions, determinants and Cholesky's factor (Giles, "Collected matrix derivative results for
//! forward and reverse mode algorithmic differentiation"; Murray, "Differentiation of the Cholesky decomposition").

use warpline_array::derivative::with_rule;
use warpline_array::extension::Field;
use warpline_array::{Array, Triangle};
use warpline_runtime::Result;

use crate::lu::LogDeterminant;
use crate::{inv, solve};

/// `x`, as the solution of `a x = b` for matrices `b`.
pub(crate) fn as_solution<T: Field>(x: Array<T>, a: &Array<T>, b: &Array<T>) -> Array<T> {
    with_rule("solve", &(a.clone(), b.clone()), &x, |(a, _), x, of_x| {
        let of_b = solve(&a.adjoint(), of_x)?;
        Ok((-of_b.matmul(&x.adjoint()), of_b))
    })
}

/// The cotangent of matrices, from that of the logarithm of each one's determinant.
fn of_logarithm<T: Field>(a: &Array<T>, cotangent: &Array<T>) -> Result<Array<T>> {
    Ok(inv(a)?.adjoint() * cotangent.insert_axis(-1).insert_axis(-1))
}

pub(crate) fn as_determinant<T: Field>(determinant: Array<T>, a: &Array<T>) -> Array<T> {
    with_rule("det", a, &determinant, |a, determinant, cotangent| {
        of_logarithm(a, &(cotangent * determinant.conj()))
    })
}

pub(crate) fn as_log_determinant<T: Field>(
    LogDeterminant { sign, ln_abs }: LogDeterminant<T>,
    a: &Array<T>,
) -> LogDeterminant<T> {
    let (sign, ln_abs) = with_rule("slogdet", a, &(sign, ln_abs), |a, (sign, _), (of_sign, of_ln_abs)| {
        // The sign turns with the logarithm's imaginary part.
        let turn = of_sign * sign.conj();
        of_logarithm(a, &(of_ln_abs.cast::<T>() + &turn - turn.cast::<T::Real>().cast::<T>()))
    });
    LogDeterminant { sign, ln_abs }
}

/// `l`, as the factor of the lower triangle of `a`. The rest of that is not read, so its cotangent is zero.
pub(crate) fn as_cholesky<T: Field>(l: Array<T>, a: &Array<T>) -> Array<T> {
    with_rule("cholesky", a, &l, |_, l, of_l| {
        let lower_half = |matrices: Array<T>| (matrices.tril(0) + matrices.tril(-1)) / (T::ONE + T::ONE);
        let undo = |matrices: &Array<T>| l.adjoint().solve_triangular(matrices, Triangle::Upper);
        let inner = undo(&undo(&lower_half(l.adjoint().matmul(of_l))).adjoint());
        Ok(lower_half(&inner + inner.adjoint()))
    })
}
