//! Householder's QR, over faer's blocks of reflections.
//!
//! faer's own skips a column whose remainder is under `16 * rows * EPSILON` of its norm, so its error grows with the
//! number of rows.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_with_conj as apply_blocks,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as apply_transposed_block,
    make_householder_in_place, upgrade_householder_factor,
};
use faer::linalg::temp_mat_scratch;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{mul_real, one, zero};
use faer::{Conj, Mat, MatMut, MatRef, Par};

use super::{Field, Task, matrix};

/// How many reflections are applied to the rest of a matrix at once.
const BLOCK: usize = 32;

/// A product of reflections: their vectors below a diagonal, and each block's triangular factor.
pub(super) struct Reflections<'a, T> {
    vectors: MatRef<'a, T>,
    factors: Mat<T>,
}

impl<'a, T: Field> Reflections<'a, T> {
    /// Leaves `R` in the upper triangle, and gives `Q`.
    pub fn triangulate(mut a: MatMut<'a, T>, threads: Par) -> Self {
        let len = a.nrows().min(a.ncols());
        let mut factors = Mat::zeros(BLOCK.min(len), len);
        let scratch = &mut MemBuffer::new(temp_mat_scratch::<T>(factors.nrows(), a.ncols()));
        let stack = MemStack::new(scratch);
        for start in (0..len).step_by(BLOCK) {
            let width = BLOCK.min(len - start);
            let (mut panel, rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
            let mut factor = factors.as_mut().submatrix_mut(0, start, width, width);
            for k in 0..width {
                let (mut vector, others) = panel.rb_mut().get_mut(k.., k..).split_at_col_mut(1);
                let (mut head, tail) = vector.rb_mut().col_mut(0).split_at_row_mut(1);
                factor[(k, k)] = T::from_real_impl(&make_householder_in_place(&mut head[0], tail).tau);
                let own = factor.rb().submatrix(k, k, 1, 1);
                apply_transposed_block(vector.rb(), own, Conj::Yes, others, Par::Seq, stack);
            }
            upgrade_householder_factor(factor.rb_mut(), panel.rb(), width, 1, threads);
            apply_transposed_block(panel.rb(), factor.rb(), Conj::Yes, rest, threads, stack);
        }
        Self { vectors: faer::reborrow::IntoConst::into_const(a).subcols(0, len), factors }
    }

    /// The square at the top left of `R`.
    pub fn triangle(&self) -> Mat<T> {
        let len = self.vectors.ncols();
        Mat::from_fn(len, len, |row, column| if row <= column { self.vectors[(row, column)] } else { zero() })
    }

    /// Multiplies a matrix by `Q` from the left.
    pub fn apply(&self, target: MatMut<'_, T>, threads: Par) {
        let scratch = &mut MemBuffer::new(temp_mat_scratch::<T>(self.factors.nrows(), target.ncols()));
        apply_blocks(self.vectors, self.factors.as_ref(), Conj::No, target, threads, MemStack::new(scratch));
    }
}

/// Makes a matrix the first columns of the identity.
pub(super) fn fill_with_identity<T: Field>(mut a: MatMut<'_, T>) {
    a.fill(zero());
    (0..a.ncols()).for_each(|k| a[(k, k)] = one());
}

pub(super) fn factor<T: Field>(Task { matrix: a, outputs: [q, ..], rows, threads, .. }: Task<'_>) -> i32 {
    let (mut a, mut q) = (matrix::<T>(a, rows), matrix::<T>(q, rows));
    fill_with_identity(q.rb_mut());
    Reflections::triangulate(a.rb_mut(), threads).apply(q.rb_mut(), threads);
    // LAPACK's diagonal is real, and faer's is not.
    for k in 0..rows.min(a.ncols()) {
        if a[(k, k)].im() != 0.0 {
            let magnitude = a[(k, k)].abs();
            let phase = mul_real(&a[(k, k)], &magnitude.recip());
            (k + 1..a.ncols()).for_each(|column| a[(k, column)] *= phase.conj());
            (0..rows).for_each(|row| q[(row, k)] *= phase);
            a[(k, k)] = T::from_real_impl(&magnitude);
        }
    }
    0
}
