//! A sweep as plain array expressions, step by step. It is slow, but has derivatives of every order.

use warpline_array::Array;
use warpline_array::derivative::with_adjoint;
use warpline_lang::Float;

use super::path::Plan;
use super::sweep::{Operands, Results};
use super::unit::Kind;

/// The parts of an array along an axis, which they lack. The rule of each slice by itself would fill a whole array.
fn unstacked<R: Float>(array: &Array<R>, axis: isize) -> Vec<Array<R>> {
    let constant = array.stop_gradient();
    let parts: Vec<_> = (0..array.dim(axis)).map(|index| constant.slice_axis(index, axis)).collect();
    with_adjoint("unstack", array, &parts, move |of_parts| Ok(stacked(of_parts.clone(), axis)))
}

fn stacked<R: Float>(parts: Vec<Array<R>>, axis: isize) -> Array<R> {
    let whole = Array::stack(parts.iter().map(Array::stop_gradient), axis);
    with_adjoint("stack", &parts, &whole, move |of_whole| Ok(unstacked(of_whole, axis)))
}

/// In this form, no derivative overflows far from zero.
fn logistic<R: Float>(x: Array<R>) -> Array<R> {
    let half = R::from_f64(0.5);
    (x * half).tanh() * half + half
}

fn advance<R: Float>(
    kind: Kind,
    input: &[Array<R>],
    recurrent: &[Array<R>],
    state: &[Array<R>],
) -> Vec<Array<R>> {
    let sum = |gate: usize| &input[gate] + &recurrent[gate];
    match kind {
        Kind::Tanh => vec![sum(0).tanh()],
        Kind::Relu => vec![sum(0).less_equal(R::ZERO).if_else(R::ZERO, sum(0))],
        Kind::Gru => {
            let new = (logistic(sum(0)) * &recurrent[2] + &input[2]).tanh();
            vec![logistic(sum(1)) * (&state[0] - &new) + new]
        }
        Kind::Lstm => {
            let cell = logistic(sum(1)) * &state[1] + logistic(sum(0)) * sum(2).tanh();
            vec![logistic(sum(3)) * cell.tanh(), cell]
        }
    }
}

pub(super) fn sweep<R: Float>(
    &Plan { kind, course, .. }: &Plan,
    (input, initial, weights, biases): &Operands<R>,
    lengths: Option<&Array<u32>>,
) -> Results<R> {
    let part = |which: usize, factor: &Array<R>| {
        let product = factor.matmul(&weights[which].t());
        biases[which].iter().fold(product, |product, bias| product + bias)
    };
    let by_gate = |part: &Array<R>| unstacked(&part.reshape([course.batch, kind.gates(), course.hidden]), 1);
    let zeros = Array::zeros([course.batch, course.hidden], input.device());
    let mut state =
        initial.as_ref().map_or_else(|| vec![zeros.clone(); kind.states()], |initial| unstacked(initial, 0));
    let (projected, mut outputs) = (unstacked(&part(0, input), 1), vec![zeros; course.steps]);
    for time in (0..course.steps).map(|step| course.time(step)) {
        let next = advance(kind, &by_gate(&projected[time]), &by_gate(&part(1, &state[0])), &state);
        (outputs[time], state) = match lengths.map(|lengths| lengths.insert_axis(1).greater(time as u32)) {
            None => (next[0].clone(), next),
            Some(goes_on) => {
                let kept = next.iter().zip(&state).map(|(next, old)| goes_on.if_else(next, old));
                (goes_on.if_else(&next[0], R::ZERO), kept.collect())
            }
        };
    }
    (stacked(outputs, 1), stacked(state, 0))
}
