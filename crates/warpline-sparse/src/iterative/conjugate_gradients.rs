//! Preconditioned conjugate gradients (Hestenes and Stiefel).

use warpline_array::extension::{Field, conjugate};
use warpline_array::{Array, Together};
use warpline_runtime::Result;

use super::{Iterative, Progress, Stop, epsilon, norm};

/// The real part of the inner product, which is all of it for a Hermitian form.
fn inner<T: Field>(left: &Array<T>, right: &Array<T>) -> Array<f64> {
    (conjugate(left) * right).sum().cast()
}

pub(super) fn cycle<T: Field>(
    solver: &Iterative<'_, T>,
    progress: &mut Progress<T>,
    mut residual: Array<T>,
    initial: f64,
) -> Result<Option<Stop>> {
    let (mut previous, mut first_signs) = (None::<(Array<T>, Array<f64>)>, None);
    while progress.iterations < progress.max_iterations {
        // The coefficients stay on the device, so that the step needs one wait.
        let preconditioned = solver.precondition(&residual)?;
        let weight = inner(&residual, &preconditioned).eval()?;
        let direction = match previous.take() {
            Some((direction, earlier)) => {
                (direction * (&weight / earlier).cast::<T>() + preconditioned).eval()?
            }
            None => preconditioned,
        };
        let image = solver.apply(&direction)?;
        let curvature = inner(&direction, &image).eval()?;
        let step = (&weight / &curvature).cast::<T>().eval()?;
        let x = &progress.x + &direction * &step;
        residual -= image * step;
        let left = norm(&residual);
        (&x, &residual, &left).eval()?;
        let numbers = Array::stack([&weight, &curvature, &left], 0).to_vec()?;

        // Negative definite is as good as positive: it is a change of sign that shows a form to be neither.
        let signs = *first_signs.get_or_insert([numbers[0].signum(), numbers[1].signum()]);
        if numbers[0] * signs[0] <= 0.0 && solver.preconditioner.is_some() {
            return Ok(Some(Stop::IndefinitePreconditioner));
        } else if numbers[1] * signs[1] <= 0.0 {
            return Ok(Some(Stop::IndefiniteOperator));
        } else if !numbers.iter().all(|number| number.is_finite()) {
            return Ok(Some(Stop::NotFinite));
        }
        (progress.x, previous) = (x, Some((direction, weight)));
        progress.iterations += 1;
        // Far below the rounding of the true residual, the recursive one says nothing more.
        if numbers[2] <= progress.target.max(initial * epsilon::<T>()) {
            break;
        }
    }
    Ok(None)
}
