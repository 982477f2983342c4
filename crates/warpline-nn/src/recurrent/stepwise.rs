//! A recurrence as a product and a kernel for each step, which suits every device, type and size.

use std::array;

use warpline_array::Array;
use warpline_lang::{Float, grid};
use warpline_macros::kernel;
use warpline_runtime::Result;

use super::path::{Backward, Forward, Plan};
use super::unit::{Course, Kind, advance, logistic, retreat};

/// One step. `product` is `W_hh h`, or is absent if the state is zero.
///
/// # Safety
///
/// The arrays must have the shapes of [`Forward`], and the step must be one of the course's.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]
unsafe fn step_forward<R: Float>(
    #[specialize] kind: Kind,
    course: Course,
    step: usize,
    product: &[R],
    projected: &[R],
    bias: &[R],
    initial: &[R],
    lengths: &[u32],
    output: &mut [R],
    last: &mut [R],
    before: &mut [R],
    slopes: &mut [R],
) {
    let [row, unit] = grid::index_2d();
    if row >= course.batch || unit >= course.hidden {
        return;
    }
    let (seat, time) = ([row, unit], course.time(step));
    let (in_state, single) = (course.in_state(seat, kind), course.at_time(seat, time, 1));
    // SAFETY: the seat and the time are within the course, for which the arrays are made.
    unsafe {
        let state: [R; 2] = if step == 0 { in_state.read_optional(initial) } else { in_state.read(last) };
        if !before.is_empty() {
            single.write(before, state);
        }
        if time >= course.length(lengths, row) {
            in_state.write(last, state);
            single.write(output, [R::ZERO]);
            return;
        }
        let product: [R; 4] = course.in_row(seat, kind.gates()).read_optional(product);
        let bias: [R; 4] = course.in_row([0, unit], kind.gates()).read_optional(bias);
        let parts = [
            course.at_time(seat, time, kind.gates()).read(projected),
            array::from_fn(|i| product[i] + bias[i]),
        ];
        let (next, saved) = advance(kind, parts, state, logistic, |x| x.tanh());
        in_state.write(last, next);
        single.write(output, next);
        if !before.is_empty() {
            course.at_time(seat, time, kind.slopes()).write(slopes, saved);
        }
    }
}

/// Adds the product of the later step, if there is one, and goes back over the step before it. `remaining` counts the
/// steps that are still to be gone over, and if there are none, `of_initial` is complete.
///
/// # Safety
///
/// The arrays must have the shapes of [`Backward`], and the course must have so many steps.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]
unsafe fn step_backward<R: Float>(
    #[specialize] kind: Kind,
    course: Course,
    remaining: usize,
    product: &[R],
    slopes: &[R],
    lengths: &[u32],
    of_output: &[R],
    of_last: &[R],
    of_recurrent: &mut [R],
    of_projected: &mut [R],
    of_initial: &mut [R],
) {
    let [row, unit] = grid::index_2d();
    if row >= course.batch || unit >= course.hidden {
        return;
    }
    let seat = [row, unit];
    let in_state = course.in_state(seat, kind);
    // SAFETY: the seat and the time are within the course, for which the arrays are made.
    unsafe {
        let mut of_state: [R; 2] =
            if product.is_empty() { in_state.read(of_last) } else { in_state.read(of_initial) };
        let [through_weight]: [R; 1] = course.in_row(seat, 1).read_optional(product);
        of_state[0] += through_weight;
        if remaining > 0 {
            let (time, mut of_parts) = (course.time(remaining - 1), [[R::ZERO; 4]; 2]);
            if time < course.length(lengths, row) {
                let [of_output]: [R; 1] = course.at_time(seat, time, 1).read(of_output);
                let slopes = course.at_time(seat, time, kind.slopes()).read(slopes);
                (of_parts, of_state) = retreat(kind, slopes, [of_state[0] + of_output, of_state[1]]);
            }
            let gates = course.at_time(seat, time, kind.gates());
            gates.write(of_recurrent, of_parts[1]);
            if kind == Kind::Gru {
                gates.write(of_projected, of_parts[0]);
            }
        }
        in_state.write(of_initial, of_state);
    }
}

/// # Safety
///
/// The arrays must have the shapes that the plan gives them.
pub(super) unsafe fn forward<R: Float>(
    &Plan { kind, course, .. }: &Plan,
    arrays: &mut Forward<R>,
) -> Result<()> {
    let Forward { weight, projected, bias, initial, lengths, output, last, before, slopes } = arrays;
    let transposed = weight.t();
    for step in 0..course.steps {
        let product = match step {
            0 if initial.is_empty() => Array::zeros([0], weight.device()),
            0 => initial.slice_axis(0, 0).matmul(&transposed),
            _ => last.slice_axis(0, 0).matmul(&transposed),
        };
        // Once it is computed, nothing else sees the state, which the kernel then writes in place.
        let product = product.eval()?;
        let (projected, bias, initial, lengths) = (&*projected, &*bias, &*initial, &*lengths);
        let (output, last, before, slopes) = (&mut *output, &mut *last, &mut *before, &mut *slopes);
        // SAFETY: the contract is the caller's, and the product is `[batch, gates × hidden]`.
        unsafe {
            step_forward::<R>(
                kind, course, step, &product, projected, bias, initial, lengths, output, last, before, slopes,
            )
        }
        .computing()
        .launch([course.batch, course.hidden])?;
    }
    Ok(())
}

/// # Safety
///
/// The arrays must have the shapes that the plan gives them.
pub(super) unsafe fn backward<R: Float>(
    &Plan { kind, course, .. }: &Plan,
    arrays: &mut Backward<R>,
) -> Result<()> {
    let Backward { weight, slopes, lengths, of_output, of_last, of_recurrent, of_projected, of_initial } =
        arrays;
    for remaining in (0..=course.steps).rev() {
        let product = match remaining == course.steps {
            true => Array::zeros([0], weight.device()),
            false => of_recurrent.slice_axis(course.time(remaining), 1).matmul(weight),
        };
        let product = product.eval()?;
        let (slopes, lengths, of_output, of_last) = (&*slopes, &*lengths, &*of_output, &*of_last);
        let (of_recurrent, of_projected, of_initial) =
            (&mut *of_recurrent, &mut *of_projected, &mut *of_initial);
        // SAFETY: the contract is the caller's, and the product is `[batch, hidden]`.
        unsafe {
            step_backward::<R>(
                kind,
                course,
                remaining,
                &product,
                slopes,
                lengths,
                of_output,
                of_last,
                of_recurrent,
                of_projected,
                of_initial,
            )
        }
        .computing()
        .launch([course.batch, course.hidden])?;
    }
    Ok(())
}
