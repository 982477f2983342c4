//! One layer in one direction, over all the steps, and its rule.

use warpline_array::derivative::{vjp, with_rule};
use warpline_array::extension::{AnyArray, Inputs, Several};
use warpline_array::{Activation, Array, with_tf32};
use warpline_lang::{Float, Scalar};
use warpline_runtime::Result;

use super::path::{Backward, Forward, Plan, absent, room};
use super::unit::Kind;
use super::unrolled;

/// The input `[batch, steps, inputs]`, the initial state `[states, batch, hidden]`, and the weights and the biases of the
/// input and of the hidden state.
pub(super) type Operands<R> = (Array<R>, Option<Array<R>>, [Array<R>; 2], [Option<Array<R>>; 2]);

/// The output `[batch, steps, hidden]` and the last state.
pub(super) type Results<R> = (Array<R>, Array<R>);

impl Kind {
    /// The layer's type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tanh | Self::Relu => "Rnn",
            Self::Gru => "Gru",
            Self::Lstm => "Lstm",
        }
    }
}

impl Plan {
    fn with_precision<O>(&self, work: impl FnOnce() -> O) -> O {
        if self.allows_tf32 { with_tf32(work) } else { work() }
    }

    /// The shape of an array with so many numbers for each unit at each step.
    fn sequences(&self, count: usize) -> [usize; 3] {
        [self.course.batch, self.course.steps, count * self.course.hidden]
    }

    fn state(&self) -> [usize; 3] {
        [self.kind.states(), self.course.batch, self.course.hidden]
    }
}

/// An array of sequences with a row for each step of each.
fn rows<R: Float>(sequences: &Array<R>) -> Array<R> {
    let [batch, steps, width] = sequences.dims();
    sequences.reshape([batch * steps, width])
}

fn or_empty<T: Scalar, R: Float>(array: Option<&Array<T>>, beside: &Array<R>) -> Array<T> {
    array.map_or_else(|| Array::zeros([0], beside.device()), Array::stop_gradient)
}

fn is_traced<R: Float>((input, initial, weights, biases): &Operands<R>) -> bool {
    [input].into_iter().chain(initial).chain(weights).chain(biases.iter().flatten()).any(Array::is_traced)
}

/// Runs a layer over sequences.
///
/// # Safety
///
/// The operands must have the shapes that the plan gives them, and the lengths must be one for each sequence.
#[track_caller]
pub(super) unsafe fn sweep<R: Float>(
    plan: Plan,
    operands: &Operands<R>,
    lengths: Option<&Array<u32>>,
) -> Results<R> {
    let (input, initial, [input_weight, weight], [input_bias, bias]) = operands;
    let input_bias = input_bias.as_ref().map(Array::stop_gradient);
    let projected = plan.with_precision(|| {
        rows(&input.stop_gradient()).matmul_fused(
            &input_weight.stop_gradient().t(),
            input_bias.as_ref(),
            Activation::Identity,
        )
    });
    let given: [&dyn AnyArray; 5] = [
        &weight.stop_gradient(),
        &projected,
        &or_empty(bias.as_ref(), input),
        &or_empty(initial.as_ref(), input),
        &or_empty(lengths, input),
    ];
    let shapes = [plan.sequences(1), plan.state(), plan.sequences(1), plan.sequences(plan.kind.slopes())];
    let work = Several::new(plan.kind.name(), &given, false, move |inputs, outputs| {
        let saves = outputs.is_wanted(2) || outputs.is_wanted(3);
        // SAFETY: the recurrence writes them, but for slopes that its rule does not read. The shapes are the plan's.
        unsafe {
            let [output, last, before, slopes] =
                [0, 1, 2, 3].map(|at| room(at < 2 || saves, &shapes[at], inputs.device()));
            let (weight, projected) = (inputs.array(0), inputs.array(1));
            let (bias, initial, lengths) = (optional(inputs, 2)?, optional(inputs, 3)?, optional(inputs, 4)?);
            let mut arrays =
                Forward::<R> { weight, projected, bias, initial, lengths, output, last, before, slopes };
            plan.with_precision(|| plan.forward(&mut arrays))?;
            let results = [arrays.output, arrays.last, arrays.before, arrays.slopes];
            results.into_iter().enumerate().try_for_each(|(number, result)| outputs.set(number, result))
        }
    });
    let [output, last, before, slopes] = shapes.map(|shape| work.output::<R>(shape));
    let lengths = lengths.cloned();
    with_rule(plan.kind.name(), operands, &(output, last), move |operands, _, cotangents| {
        let is_nested = is_traced(operands) || cotangents.0.is_traced() || cotangents.1.is_traced();
        Ok(plan.with_precision(|| match is_nested {
            true => vjp(operands, |operands| unrolled::sweep(&plan, operands, lengths.as_ref()))
                .1
                .apply(cotangents),
            // SAFETY: they are those of the sweep, and a cotangent has its array's shape.
            false => unsafe { backward(plan, operands, lengths.as_ref(), [&before, &slopes], cotangents) },
        }))
    })
}

fn optional<T: Scalar>(inputs: &Inputs<'_>, position: usize) -> Result<Array<T>> {
    let array = inputs.array(position);
    if array.is_empty() { absent(inputs.device()) } else { Ok(array) }
}

/// # Safety
///
/// All the arrays must be those of a sweep with this plan.
unsafe fn backward<R: Float>(
    plan: Plan,
    (input, initial, [input_weight, weight], [input_bias, bias]): &Operands<R>,
    lengths: Option<&Array<u32>>,
    [before, slopes]: [&Array<R>; 2],
    (of_output, of_last): &Results<R>,
) -> Operands<R> {
    let given: [&dyn AnyArray; 5] = [weight, slopes, of_output, of_last, &or_empty(lengths, input)];
    let (gates, has_two_parts) = (plan.sequences(plan.kind.gates()), plan.kind == Kind::Gru);
    let shapes = [gates, if has_two_parts { gates } else { [0; 3] }, plan.state()];
    let work = Several::new(plan.kind.name(), &given, false, move |inputs, outputs| {
        // SAFETY: the recurrence writes them, and the shapes are the plan's.
        unsafe {
            let [of_recurrent, of_projected, of_initial] =
                [0, 1, 2].map(|at| room(true, &shapes[at], inputs.device()));
            let [weight, slopes, of_output, of_last] = [0, 1, 2, 3].map(|position| inputs.array(position));
            let lengths = optional(inputs, 4)?;
            let mut arrays = Backward::<R> {
                weight,
                slopes,
                lengths,
                of_output,
                of_last,
                of_recurrent,
                of_projected,
                of_initial,
            };
            plan.with_precision(|| plan.backward(&mut arrays))?;
            let results = [arrays.of_recurrent, arrays.of_projected, arrays.of_initial];
            results.into_iter().enumerate().try_for_each(|(number, result)| outputs.set(number, result))
        }
    });
    let [of_recurrent, of_projected, of_initial] = shapes.map(|shape| work.output::<R>(shape));
    let of_recurrent = rows(&of_recurrent);
    let of_bias = of_recurrent.sum_axis(0);
    let (of_input_bias, of_projected) = match has_two_parts {
        true => (rows(&of_projected).sum_axis(0), rows(&of_projected)),
        false => (of_bias.clone(), of_recurrent.clone()),
    };
    (
        of_projected.matmul(input_weight).reshape(input.shape()),
        initial.as_ref().map(|_| of_initial),
        [of_projected.t().matmul(&rows(input)), of_recurrent.t().matmul(&rows(before))],
        [input_bias.as_ref().map(|_| of_input_bias), bias.as_ref().map(|_| of_bias)],
    )
}
