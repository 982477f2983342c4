//! LU with partial pivoting, by Toledo's recursion over faer's products.
//!
//! faer's own multiplies a column by the reciprocal of its pivot even if that is zero, which fills the factors of a
//! singular matrix with NaN.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{mul_real, one, recip};
use faer::{Accum, MatMut, Par};

use super::{Field, Task, matrix};

pub(super) fn factor<T: Field>(Task { matrix: a, pivots, rows, threads, .. }: Task<'_>) -> i32 {
    let (mut left, mut right) = matrix::<T>(a, rows).split_at_col_mut(pivots.len());
    eliminate(left.rb_mut(), pivots, threads);
    if right.ncols() > 0 {
        swap_rows(right.rb_mut(), pivots);
        solve_unit_lower_triangular_in_place(left.rb(), right, threads);
    }
    0
}

fn column<T>(a: MatMut<'_, T>, index: usize) -> &mut [T] {
    a.col_mut(index).try_as_col_major_mut().expect("the matrix is column-major").as_slice_mut()
}

fn swap_rows<T>(mut a: MatMut<'_, T>, pivots: &[i32]) {
    for index in 0..a.ncols() {
        let column = column(a.rb_mut(), index);
        for (row, &pivot) in pivots.iter().enumerate() {
            column.swap(row, pivot as usize - 1);
        }
    }
}

/// Factors a matrix that is not wide.
fn eliminate<T: Field>(a: MatMut<'_, T>, pivots: &mut [i32], threads: Par) {
    if let [pivot] = pivots {
        *pivot = divide_by_largest(column(a, 0)) as i32 + 1;
        return;
    }
    let half = pivots.len() / 2;
    let (first, second) = pivots.split_at_mut(half);
    let (mut left, mut right) = a.split_at_col_mut(half);
    eliminate(left.rb_mut(), first, threads);
    swap_rows(right.rb_mut(), first);
    let (top_left, bottom_left) = left.split_at_row_mut(half);
    let (mut top_right, mut bottom_right) = right.split_at_row_mut(half);
    // Narrow updates are over before other threads could start on them.
    let sharing = if half < 16 { Par::Seq } else { threads };
    solve_unit_lower_triangular_in_place(top_left.rb(), top_right.rb_mut(), sharing);
    matmul(bottom_right.rb_mut(), Accum::Add, bottom_left.rb(), top_right.rb(), -one::<T>(), sharing);
    eliminate(bottom_right, second, threads);
    swap_rows(bottom_left, second);
    second.iter_mut().for_each(|pivot| *pivot += half as i32);
}

/// Moves the largest element to the top, divides the others by it unless it is zero, and tells where it was.
fn divide_by_largest<T: Field>(column: &mut [T]) -> usize {
    let (mut position, mut largest) = (0, 0.0);
    for (row, element) in column.iter().enumerate() {
        if element.l1_norm() > largest {
            (position, largest) = (row, element.l1_norm());
        }
    }
    column.swap(0, position);
    if largest > 0.0 && T::IS_REAL {
        // Only a true division makes equal rows cancel.
        let pivot = column[0];
        column[1..].iter_mut().for_each(|element| *element /= pivot);
    } else if largest > 0.0 {
        // The reciprocal of a subnormal number may overflow.
        let scale = if largest < f64::MIN_POSITIVE { 1.0 / f64::EPSILON } else { 1.0 };
        let reciprocal = recip(&mul_real(&column[0], &scale));
        column[1..].iter_mut().for_each(|element| *element = mul_real(element, &scale) * reciprocal);
    }
    position
}
