//! The recurrent cells, which take one step at a time.

use warpline_array::{Array, Generator};
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use super::layers::Parts;
use super::stack::{Settings, stacked};
use super::unit::Kind;
use super::weights::RecurrentWeights;
use crate::module::Module;
use crate::pass::Pass;

/// The number of rows, and the shape of each part of the state.
#[track_caller]
fn shapes(name: &str, settings: Settings, input: &[usize], state: &[&[usize]]) -> (usize, Vec<usize>) {
    let Settings { inputs, hidden, .. } = settings;
    assert!(
        matches!(*input, [width] | [_, width] if width == inputs),
        "`{name}` takes the shape [batch, {inputs}] or [{inputs}], and got {input:?}\n  \
         help: for whole sequences, there is `{}`",
        settings.kind.name()
    );
    let batch = &input[..input.len() - 1];
    let wanted = [batch, &[hidden]].concat();
    for &shape in state {
        assert!(
            shape == wanted,
            "`{name}` needs a state of shape {wanted:?} for an input of shape {input:?}, and got {shape:?}\n  \
             help: give it what its last step gave, or `None` at the start"
        );
    }
    (batch.iter().product(), wanted)
}

#[track_caller]
fn step<T: Float>(
    (name, settings): (&str, Settings),
    weights: &RecurrentWeights<T>,
    input: &Array<T>,
    state: &[&Array<T>],
    pass: &Pass,
) -> Vec<Array<T>> {
    settings.expect_weights(name, 0, weights.shapes());
    let (rows, shape) =
        shapes(name, settings, input.shape(), &state.iter().map(|part| part.shape()).collect::<Vec<_>>());
    let parts = state.iter().map(|part| part.cast().reshape([rows, settings.hidden]));
    let initial = if state.is_empty() { None } else { Some(stacked(parts.collect())) };
    let input = input.cast().reshape([rows, 1, settings.inputs]);
    let (output, last) = settings.sweep((0, weights), &input, initial, None, pass);
    let rest = (1..settings.kind.states()).map(|part| last.slice_axis(part, 0));
    [output].into_iter().chain(rest).map(|part| part.reshape(&shape).cast()).collect()
}

macro_rules! cells {
    ($($(#[$attribute:meta])* $name:ident: $kind:ident, $state:ty;)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Module)]
        pub struct $name<T: Float = f32> {
            /// Its parameters, whose names have nothing before them.
            #[module(flatten)]
            pub weights: RecurrentWeights<T>,
            #[module(skip)]
            settings: Settings,
        }

        impl<T: Float> $name<T> {
            /// A cell on the generator's device, with values that are uniform within `±1/√hidden`, as PyTorch's are.
            pub fn new(inputs: usize, hidden: usize, random: &mut Generator) -> Self {
                let settings = Settings::single(Kind::$kind, inputs, hidden);
                Self { weights: RecurrentWeights::new(settings.kind, inputs, hidden, random), settings }
            }

            /// The same with no biases.
            #[must_use]
            pub fn without_bias(mut self) -> Self {
                self.weights.remove_biases();
                self
            }

            /// The next state, `[batch, hidden]`, from an input `[batch, inputs]` and a state, or else zeros. They may
            /// all lack the batch's axis.
            ///
            /// # Panics
            ///
            /// If the shapes or the devices do not fit.
            #[must_use]
            #[track_caller]
            pub fn forward(&self, input: &Array<T>, state: Option<&$state>, pass: &Pass) -> $state {
                let _line = at_caller();
                let state = state.map_or(Vec::new(), Parts::parts);
                Parts::from_parts(&step((stringify!($name), self.settings), &self.weights, input, &state, pass))
            }
        }
    )*};
}

cells! {
    /// One step of an [`Rnn`](crate::nn::Rnn).
    #[doc(alias = "RNNCell")]
    RnnCell: Tanh, Array<T>;

    /// One step of a [`Gru`](crate::nn::Gru).
    #[doc(alias = "GRUCell")]
    GruCell: Gru, Array<T>;

    /// One step of an [`Lstm`](crate::nn::Lstm). Its state is the pair `(h, c)`.
    #[doc(alias = "LSTMCell")]
    LstmCell: Lstm, (Array<T>, Array<T>);
}

impl<T: Float> RnnCell<T> {
    /// The same with ReLU in place of tanh.
    #[must_use]
    pub fn with_relu(mut self) -> Self {
        self.settings.kind = Kind::Relu;
        self
    }
}
