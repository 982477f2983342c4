//! The derivatives of the products that are not made of other operations.

use warpline_lang::Arithmetic;

use super::matmul::{allows_tf32, with_tf32};
use super::structured::Triangle;
use crate::derivative::with_rule;
use crate::{Array, Field};

/// The cotangents of both factors of a product, with the product's batch axes.
fn of_product<T: Arithmetic>(
    left: &Array<T>,
    right: &Array<T>,
    of_result: &Array<T>,
) -> (Array<T>, Array<T>) {
    match (left.ndim(), right.ndim()) {
        (_, 1) => {
            let (left, right) = of_product(left, &right.insert_axis(-1), &of_result.insert_axis(-1));
            (left, right.squeeze_axis(-1))
        }
        (1, _) => of_product(&left.insert_axis(0), right, &of_result.insert_axis(-2)),
        // One product over all the rows, where a batch of them would have to be summed.
        (3.., 2) if !left.is_empty() && !of_result.is_empty() => {
            let rows = |array: &Array<T>| array.reshape([array.len() / array.dim(-1), array.dim(-1)]);
            let (of_rows, of_right) = of_product(&rows(left), right, &rows(of_result));
            (of_rows.reshape(left.shape()), of_right)
        }
        _ => (of_result.matmul(&right.adjoint()), left.adjoint().matmul(of_result)),
    }
}

/// A result, as the product of these factors. Its derivative has the precision that it had.
pub(super) fn as_product<T: Arithmetic>(result: Array<T>, left: &Array<T>, right: &Array<T>) -> Array<T> {
    if !result.is_traced() {
        return result;
    }
    let allows_tf32 = allows_tf32();
    with_rule("matmul", &(left.clone(), right.clone()), &result, move |(left, right), _, of_result| {
        let work = || of_product(left, right, of_result);
        Ok(if allows_tf32 { with_tf32(work) } else { work() })
    })
}

/// A result, as the solution of a triangular system.
pub(super) fn as_solution<T: Field>(
    result: Array<T>,
    square: &Array<T>,
    b: &Array<T>,
    triangle: Triangle,
) -> Array<T> {
    if !result.is_traced() {
        return result;
    }
    with_rule("solve_triangular", &(square.clone(), b.clone()), &result, move |(square, b), x, of_x| {
        let columns = |array: &Array<T>| if b.ndim() == 1 { array.insert_axis(-1) } else { array.clone() };
        let opposite = match triangle {
            Triangle::Lower => Triangle::Upper,
            Triangle::Upper => Triangle::Lower,
            Triangle::UnitLower => Triangle::UnitUpper,
            Triangle::UnitUpper => Triangle::UnitLower,
        };
        let of_b = square.adjoint().solve_triangular(&columns(of_x), opposite);
        let (all, skipped) = (-of_b.matmul(&columns(x).adjoint()), isize::from(triangle.is_unit()));
        let of_square = if triangle.is_lower() { all.tril(-skipped) } else { all.triu(skipped) };
        Ok((of_square, if b.ndim() == 1 { of_b.squeeze_axis(-1) } else { of_b }))
    })
}
