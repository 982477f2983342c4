//! One cycle of GMRES (Saad and Schultz), preconditioned on the right.
//!
//! The basis is orthogonalised by classical Gram-Schmidt, twice. That is as accurate as the modified form, and
//! takes four passes over the basis in place of two launches for each of its vectors.

use warpline_array::extension::{Field, conjugate};
use warpline_array::{Array, s};
use warpline_lang::Complex;
use warpline_runtime::Result;

use super::{Iterative, Progress, Stop, epsilon, norm, scaled};

type Wide = Complex<f64>;

/// The small least-squares problem on the host, which Givens rotations keep triangular as it grows.
struct Projection {
    columns: Vec<Vec<Wide>>,
    rotations: Vec<(Wide, f64)>,
    /// The rotated right-hand side, whose last element is what no combination can remove.
    side: Vec<Wide>,
}

impl Projection {
    /// Adds a column of the Hessenberg matrix, unless it is within `noise` of those before it.
    fn push(&mut self, mut column: Vec<Wide>, below: f64, noise: f64) -> bool {
        for (row, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[row], column[row + 1]);
            (column[row], column[row + 1]) =
                (cosine.conj() * upper + sine * lower, cosine * lower - sine * upper);
        }
        let last = self.columns.len();
        let length = column[last].norm().hypot(below);
        if length <= noise {
            return false;
        }
        let (cosine, sine) = (column[last] / length, below / length);
        column[last] = length.into();
        self.side.push(-sine * self.side[last]);
        self.side[last] *= cosine.conj();
        self.rotations.push((cosine, sine));
        self.columns.push(column);
        true
    }

    fn residual(&self) -> f64 {
        self.side[self.columns.len()].norm()
    }

    /// The best weights for the basis.
    fn solve(mut self) -> Vec<Wide> {
        self.side.pop();
        for (index, column) in self.columns.iter().enumerate().rev() {
            let weight = self.side[index] / column[index].re;
            self.side[index] = weight;
            self.side[..index].iter_mut().zip(column).for_each(|(rest, element)| *rest -= weight * element);
        }
        self.side
    }
}

fn combination<T: Field>(basis: &Array<T>, weights: &Array<T>) -> Array<T> {
    (basis * weights.insert_axis(1)).sum_axis(0)
}

/// What is left of a vector outside the span of a basis, and its coordinates in that.
fn orthogonalise<T: Field>(basis: &Array<T>, vector: Array<T>) -> Result<(Array<T>, Array<T>)> {
    let coordinates = (conjugate(basis) * &vector).sum_axis(1).eval()?;
    Ok(((vector - combination(basis, &coordinates)).eval()?, coordinates))
}

/// Grows the basis from the residual and its norm, and the projection with it.
fn extend<T: Field>(
    solver: &Iterative<'_, T>,
    progress: &Progress<T>,
    (mut rest, mut length): (Array<T>, f64),
    basis: &mut Array<T>,
    projection: &mut Projection,
) -> Result<Option<Stop>> {
    for step in 0..basis.dim(0).min(progress.max_iterations - progress.iterations) {
        let unit = scaled(&rest, 1.0 / length).eval()?;
        basis.assign_slice(s![step], &unit);
        let known = basis.slice(s![..step + 1]);
        let (once, first) = orthogonalise(&known, solver.apply(&solver.precondition(&unit)?)?)?;
        let (twice, second) = orthogonalise(&known, once)?;
        let numbers = [(first + second).cast::<Wide>(), norm(&twice).cast().reshape([1])];
        let mut column = Array::concatenate(numbers, 0).to_vec()?;

        let size = column.iter().fold(0.0, |size: f64, element| size.hypot(element.norm()));
        let noise = size * epsilon::<T>();
        (rest, length) = (twice, column.pop().map_or(0.0, |length| length.re));
        if !size.is_finite() {
            return Ok(Some(Stop::NotFinite));
        } else if !projection.push(column, length, noise) {
            return Ok(Some(Stop::Singular));
        } else if projection.residual() <= progress.target || length <= noise {
            break;
        }
    }
    Ok(None)
}

pub(super) fn cycle<T: Field>(
    solver: &Iterative<'_, T>,
    progress: &mut Progress<T>,
    residual: Array<T>,
    initial: f64,
) -> Result<Option<Stop>> {
    let (len, device) = (residual.len(), residual.device().clone());
    let mut basis = Array::zeros([solver.restart.min(len).min(progress.max_iterations), len], &device);
    let mut projection =
        Projection { columns: Vec::new(), rotations: Vec::new(), side: vec![initial.into()] };
    // Even if this fails, the steps before that improve the iterate.
    let outcome = extend(solver, progress, (residual, initial), &mut basis, &mut projection);
    let weights = projection.solve();
    let mut update = || {
        let on_device = Array::from_slice(&weights, [weights.len()], &device)?.cast::<T>();
        let change = solver.precondition(&combination(&basis.slice(s![..weights.len()]), &on_device))?;
        progress.x = (&progress.x + change).eval()?;
        progress.iterations += weights.len();
        Ok(())
    };
    let updated = if weights.is_empty() { Ok(()) } else { update() };
    outcome.and_then(|stop| updated.map(|()| stop))
}
