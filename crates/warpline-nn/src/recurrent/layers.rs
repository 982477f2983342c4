//! The recurrent layers, which take whole sequences.

use warpline_array::{Array, Generator};
use warpline_lang::{Float, Integer};
use warpline_runtime::profile::at_caller;

use super::stack::{Settings, Stack};
use super::unit::Kind;
use super::weights::RecurrentWeights;
use crate::layer::Layer;
use crate::module::Module;
use crate::pass::Pass;

/// A state as the user has it, and as a list of arrays.
pub(super) trait Parts<T: Float> {
    fn parts(&self) -> Vec<&Array<T>>;
    fn from_parts(parts: &[Array<T>]) -> Self;
}

impl<T: Float> Parts<T> for Array<T> {
    fn parts(&self) -> Vec<&Self> {
        vec![self]
    }

    fn from_parts(parts: &[Self]) -> Self {
        parts[0].clone()
    }
}

impl<T: Float> Parts<T> for (Array<T>, Array<T>) {
    fn parts(&self) -> Vec<&Array<T>> {
        vec![&self.0, &self.1]
    }

    fn from_parts(parts: &[Array<T>]) -> Self {
        (parts[0].clone(), parts[1].clone())
    }
}

macro_rules! layers {
    ($($(#[$attribute:meta])* $name:ident: $kind:ident, $state:ty;)*) => {$(
        $(#[$attribute])*
        ///
        /// | | Shape |
        /// |---|---|
        /// | Input | `[batch, steps, inputs]` |
        /// | Output: the last layer's `h` at each step | `[batch, steps, directions × hidden]` |
        /// | State | `[layers × directions, batch, hidden]` |
        ///
        /// For a single sequence, all three may lack the batch's axis.
        #[derive(Clone, Debug, Module)]
        pub struct $name<T: Float = f32> {
            #[module(flatten)]
            stack: Stack<T>,
        }

        impl<T: Float> $name<T> {
            /// One layer in one direction, on the generator's device, with values that are uniform within
            /// `±1/√hidden`, as PyTorch's are.
            pub fn new(inputs: usize, hidden: usize, random: &mut Generator) -> Self {
                Self { stack: Stack::new(Settings::single(Kind::$kind, inputs, hidden), random) }
            }

            /// The same with so many layers, each of which takes the output of the one before. All the parameters
            /// are drawn anew.
            ///
            /// # Panics
            ///
            /// If that is none.
            #[doc(alias = "num_layers")]
            #[must_use]
            #[track_caller]
            pub fn with_layers(self, layers: usize, random: &mut Generator) -> Self {
                assert!(layers > 0, "`{}` needs at least one layer", stringify!($name));
                Self { stack: self.stack.redrawn(Settings { layers, ..self.stack.settings }, random) }
            }

            /// The same with a second cell in each layer, which goes from the end to the start and gives the second
            /// half of the output. All the parameters are drawn anew.
            #[must_use]
            pub fn bidirectional(self, random: &mut Generator) -> Self {
                Self { stack: self.stack.redrawn(Settings { directions: 2, ..self.stack.settings }, random) }
            }

            /// The same with dropout in training, after each layer but the last.
            ///
            /// # Panics
            ///
            /// If the probability is not from 0 to 1.
            #[must_use]
            #[track_caller]
            pub fn with_dropout(mut self, probability: f64) -> Self {
                assert!(
                    (0.0..=1.0).contains(&probability),
                    "the dropout of `{}` is a probability from 0 to 1, not {probability}",
                    stringify!($name)
                );
                self.stack.settings.dropout = probability;
                self
            }

            /// The same with no biases.
            #[must_use]
            pub fn without_bias(mut self) -> Self {
                self.stack.weights.iter_mut().for_each(RecurrentWeights::remove_biases);
                self
            }

            /// Its parameters, by layer and then by direction, as the state is.
            pub fn weights(&self) -> &[RecurrentWeights<T>] {
                &self.stack.weights
            }

            /// Its parameters, for replacing with others of the same shapes.
            pub fn weights_mut(&mut self) -> &mut [RecurrentWeights<T>] {
                &mut self.stack.weights
            }

            /// The output and the last state, from a state or else from zeros.
            ///
            /// # Panics
            ///
            /// If the shapes or the devices do not fit.
            #[must_use]
            #[track_caller]
            pub fn forward_from(&self, input: &Array<T>, state: Option<&$state>, pass: &Pass) -> (Array<T>, $state) {
                let _line = at_caller();
                let (output, last) = self.stack.forward(input, &state.map_or(Vec::new(), Parts::parts), None, pass);
                (output, Parts::from_parts(&last))
            }

            /// [`forward_from`](Self::forward_from) for sequences of these lengths, `[batch]`, in any order. The input
            /// past the end of each is ignored, the output there is zero, and the last state is that of its own end.
            /// If a length is negative or over the input's steps, reading a result is an error.
            ///
            /// # Panics
            ///
            /// If the shapes or the devices do not fit.
            #[doc(alias("pack_padded_sequence", "PackedSequence"))]
            #[must_use]
            #[track_caller]
            pub fn forward_padded(
                &self,
                input: &Array<T>,
                lengths: &Array<impl Integer>,
                state: Option<&$state>,
                pass: &Pass,
            ) -> (Array<T>, $state) {
                let _line = at_caller();
                // A float's cast saturates, where a wider integer's could wrap into range.
                let lengths = lengths.cast::<f64>().cast();
                let (output, last) = self.stack.forward(input, &state.map_or(Vec::new(), Parts::parts), Some(&lengths), pass);
                (output, Parts::from_parts(&last))
            }
        }

        impl<T: Float> Layer<Array<T>> for $name<T> {
            type Output = Array<T>;

            #[track_caller]
            fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
                let _line = at_caller();
                self.stack.forward(input, &[], None, pass).0
            }
        }
    )*};
}

layers! {
    /// Elman's recurrent layer: `h' = tanh(W_ih x + b_ih + W_hh h + b_hh)`, or the same with ReLU.
    #[doc(alias = "RNN")]
    Rnn: Tanh, Array<T>;

    /// The gated recurrent unit, in the form of PyTorch and cuDNN.
    ///
    /// ```text
    /// r = σ(W_ir x + b_ir + W_hr h + b_hr)
    /// z = σ(W_iz x + b_iz + W_hz h + b_hz)
    /// n = tanh(W_in x + b_in + r (W_hn h + b_hn))
    /// h' = (1 - z) n + z h
    /// ```
    #[doc(alias = "GRU")]
    Gru: Gru, Array<T>;

    /// Long short-term memory. Its state is the pair `(h, c)`.
    ///
    /// ```text
    /// i, f, g, o = W_ih x + b_ih + W_hh h + b_hh
    /// c' = σ(f) c + σ(i) tanh(g)
    /// h' = σ(o) tanh(c')
    /// ```
    ///
    /// ```
    /// use warpline::nn::prelude::*;
    /// use warpline::prelude::*;
    ///
    /// let mut random = Generator::new(7, &Device::auto()?);
    /// let lstm = Lstm::new(28, 64, &mut random).with_layers(2, &mut random).with_dropout(0.1);
    /// let (output, (h, _)) = lstm.forward_from(&random.normal::<f32>([32, 10, 28]), None, &Pass::test());
    /// assert_eq!((output.shape(), h.shape()), (&[32, 10, 64][..], &[2, 32, 64][..]));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    #[doc(alias = "LSTM")]
    Lstm: Lstm, (Array<T>, Array<T>);
}

impl<T: Float> Rnn<T> {
    /// The same with ReLU in place of tanh.
    #[must_use]
    pub fn with_relu(mut self) -> Self {
        self.stack.settings.kind = Kind::Relu;
        self
    }
}
