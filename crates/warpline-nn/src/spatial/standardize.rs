//! Takes a mean from groups of channels, divides them by their deviation, and gives each channel a scale and a shift.
//!
//! An input is `[samples, before, channels, after]`. The forward pass reads it once for the statistics, and the rest
//! fuses into what comes next. The rule reads it once for two sums, and once for its cotangent.

use warpline_array::derivative::with_rule;
use warpline_array::{Array, Keep};
use warpline_lang::Real;

use super::native;

/// The axes that one channel of one sample lies along.
const ALONG: Keep<[isize; 2]> = Keep([1, 3]);

/// Each is `[samples, 1, groups, 1]`.
pub(crate) struct Statistics<R> {
    pub mean: Array<R>,
    /// The population's.
    pub variance: Array<R>,
}

impl<R: Real> Statistics<R> {
    fn of(input: &Array<R>, groups: usize) -> Self {
        let [samples, before, channels, after] = input.dims();
        let input = input.reshape([samples, before, groups, channels / groups * after]);
        // Sums of distances from one of the values keep their digits, however far from zero those are.
        let origin = input.stop_gradient().slice_axis(..1, 1).slice_axis(..1, 3);
        if native::takes(&input) && !input.is_traced() {
            let [mean, variance] = native::moments(&input);
            return Self { mean, variance };
        }
        let share = R::from_f64((samples * groups) as f64 / input.len() as f64);
        let mean = (&input - &origin).sum_axis(ALONG) * share + &origin;
        Self { mean: settled(&mean), variance: input.var_axis(ALONG, 0) }
    }

    /// Each channel's mean, and the reciprocal of its deviation.
    fn per_channel(&self, channels: usize, epsilon: f64) -> [Array<R>; 2] {
        let inverse = settled(&(&self.variance + R::from_f64(epsilon)).rsqrt());
        [spread(&self.mean, channels), spread(&inverse, channels)]
    }
}

/// The same few values, as a reduction of one each. The fuser adds their cost to that of every element that uses them, and
/// would store those elements rather than compute them twice. It counts from zero again after a reduction.
fn settled<R: Real>(values: &Array<R>) -> Array<R> {
    values.sum_axis(Keep(1))
}

/// Each group's value, for each of its channels.
fn spread<R: Real>(values: &Array<R>, channels: usize) -> Array<R> {
    let groups = values.shape()[2];
    if groups == channels { values.clone() } else { values.repeat(channels / groups, 2) }
}

/// For each channel, the sum over its group.
fn group_sums<R: Real>(values: Array<R>, groups: usize) -> Array<R> {
    let [samples, _, channels, _] = values.dims();
    if groups == channels {
        return values;
    }
    spread(&values.reshape([samples, 1, groups, channels / groups]).sum_axis(Keep(3)), channels)
}

/// The output and the statistics, which have no derivative, of an input that is not empty. The parameters are the weight
/// and the bias, as `[1, 1, channels, 1]`.
pub(crate) fn standardize<R: Real>(
    input: &Array<R>,
    parameters: &[Array<R>; 2],
    groups: usize,
    epsilon: f64,
) -> (Array<R>, Statistics<R>) {
    let (operands, channels) = ([input, &parameters[0], &parameters[1]], input.shape()[2]);
    let [values, weight, bias] = operands.map(Array::stop_gradient);
    let statistics = Statistics::of(&values, groups);
    let kept @ [mean, inverse] = &statistics.per_channel(channels, epsilon);
    let (output, kept) = ((values - mean) * (inverse * weight) + bias, kept.clone());
    let output =
        with_rule("a norm", &operands.map(Array::clone), &output, move |[input, weight, _], _, of_output| {
            // A second derivative must see how the statistics depend on the input.
            let found =
                input.is_traced().then(|| Statistics::of(input, groups).per_channel(channels, epsilon));
            Ok(cotangents(input, weight, found.as_ref().unwrap_or(&kept), groups, of_output))
        });
    (output, statistics)
}

/// Those of the input, the weight and the bias. The last two are for each sample.
fn cotangents<R: Real>(
    input: &Array<R>,
    weight: &Array<R>,
    [mean, inverse]: &[Array<R>; 2],
    groups: usize,
    of_output: &Array<R>,
) -> [Array<R>; 3] {
    // It is used twice, so it may be stored. That is then in the input's order, and not in that of the user's axes.
    let of_output = of_output.copy();
    let [plain, weighted] = match native::takes(input) && !input.is_traced() && !of_output.is_traced() {
        true => native::sums(&of_output, input, mean),
        false => [of_output.sum_axis(ALONG), (&of_output * (input - mean)).sum_axis(ALONG)],
    };
    let of_weight = weighted * inverse;
    let share = inverse * R::from_f64((input.shape()[0] * groups) as f64 / input.len() as f64);
    let offset = group_sums(&plain * weight, groups) * &share;
    let slope = group_sums(&of_weight * weight, groups) * share * inverse;
    [of_output * (inverse * weight) - (input - mean) * slope - offset, of_weight, plain]
}
