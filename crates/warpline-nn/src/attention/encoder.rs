//! The block that a transformer is a stack of.

use warpline_array::{Array, Generator};
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use super::{Mask, MultiHeadAttention};
use crate::activation::Relu;
use crate::layer::Layer;
use crate::layers::{Dense, Dropout, LayerNorm};
use crate::module::Module;
use crate::pass::Pass;

/// Self-attention and then two dense layers, each as `norm(x + f(x))`, on sequences of shape `[batch, length, width]`.
///
/// With [`norm_first`](Self::norm_first) and [`causal`](Self::causal), it is the block of a GPT.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let block = TransformerEncoderLayer::new(16, 2, 64, &mut random).with_activation(Gelu).norm_first().causal();
/// assert_eq!(block.forward(&random.normal::<f32>([3, 10, 16]), &Pass::test()).shape(), [3, 10, 16]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct TransformerEncoderLayer<T: Float = f32, A = Relu> {
    /// The attention.
    pub self_attn: MultiHeadAttention<T>,
    /// From `width` to `hidden`.
    pub linear1: Dense<T>,
    /// From `hidden` to `width`.
    pub linear2: Dense<T>,
    /// The norm that goes with the attention.
    pub norm1: LayerNorm<T>,
    /// The norm that goes with the dense layers.
    pub norm2: LayerNorm<T>,
    /// The layer between the dense ones.
    pub activation: A,
    dropout: Dropout,
    is_norm_first: bool,
}

impl<T: Float> TransformerEncoderLayer<T> {
    /// A layer on the generator's device, with PyTorch's settings: ReLU, a dropout of 0.1, and each norm last.
    ///
    /// # Panics
    ///
    /// Unless the heads divide the width.
    #[track_caller]
    pub fn new(width: usize, heads: usize, hidden: usize, random: &mut Generator) -> Self {
        const DROPOUT: f64 = 0.1;
        Self {
            self_attn: MultiHeadAttention::new(width, heads, random).with_dropout(DROPOUT),
            linear1: Dense::new(width, hidden, random),
            linear2: Dense::new(hidden, width, random),
            norm1: LayerNorm::new(width, random.device()),
            norm2: LayerNorm::new(width, random.device()),
            activation: Relu,
            dropout: Dropout::new(DROPOUT),
            is_norm_first: false,
        }
    }
}

impl<T: Float, A> TransformerEncoderLayer<T, A> {
    /// The same with another layer between the dense ones.
    pub fn with_activation<B>(self, activation: B) -> TransformerEncoderLayer<T, B> {
        let Self { self_attn, linear1, linear2, norm1, norm2, dropout, is_norm_first, .. } = self;
        TransformerEncoderLayer {
            self_attn,
            linear1,
            linear2,
            norm1,
            norm2,
            activation,
            dropout,
            is_norm_first,
        }
    }

    /// The same with another probability of dropping the attention's weights, the hidden values and both branches' results.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, probability: f64) -> Self {
        Self {
            dropout: Dropout::new(probability),
            self_attn: self.self_attn.with_dropout(probability),
            ..self
        }
    }

    /// The same with another ε for both norms.
    #[must_use]
    #[track_caller]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { norm1: self.norm1.with_epsilon(epsilon), norm2: self.norm2.with_epsilon(epsilon), ..self }
    }

    /// The same with no biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self {
            self_attn: self.self_attn.without_bias(),
            linear1: self.linear1.without_bias(),
            linear2: self.linear2.without_bias(),
            norm1: self.norm1.without_bias(),
            norm2: self.norm2.without_bias(),
            ..self
        }
    }

    /// The same with each step as `x + f(norm(x))`.
    #[must_use]
    pub fn norm_first(self) -> Self {
        Self { is_norm_first: true, ..self }
    }

    /// The same, with each position attending only to itself and to those before it.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { self_attn: self.self_attn.causal(), ..self }
    }
}

impl<T: Float, A: Layer<Array<T>, Output = Array<T>>> TransformerEncoderLayer<T, A> {
    /// Applies it with a mask for the attention.
    ///
    /// # Panics
    ///
    /// If the shapes or the devices do not fit.
    #[must_use]
    #[track_caller]
    pub fn forward_masked(&self, input: &Array<T>, mask: &Mask<T>, pass: &Pass) -> Array<T> {
        let _line = at_caller();
        let mut x = input.clone();
        for (is_attention, norm) in [(true, &self.norm1), (false, &self.norm2)] {
            let entering = if self.is_norm_first { norm.forward(&x, pass) } else { x.clone() };
            let branch = if is_attention {
                self.self_attn.attend_to_self(&entering, mask, pass)
            } else {
                let hidden = self.activation.forward(&self.linear1.forward(&entering, pass), pass);
                self.linear2.forward(&self.dropout.forward(&hidden, pass), pass)
            };
            let sum = x + self.dropout.forward(&branch, pass);
            x = if self.is_norm_first { sum } else { norm.forward(&sum, pass) };
        }
        x
    }
}

impl<T: Float, A: Layer<Array<T>, Output = Array<T>>> Layer<Array<T>> for TransformerEncoderLayer<T, A> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
        let _line = at_caller();
        self.forward_masked(input, &Mask::none(), pass)
    }
}
