//! Attention between projections of its inputs.

use warpline_array::extension::broadcast_shapes;
use warpline_array::{Array, Generator};
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use super::{DotProductAttention, Mask, parts};
use crate::layer::Layer;
use crate::layers::{Dense, linear};
use crate::module::{Module, Param};
use crate::pass::Pass;

/// Projects queries, keys and values, applies [`DotProductAttention`] to each head's share of them, and projects the result.
///
/// Sequences have the shape `[batch, length, width]`, with any number of batch axes. As a [`Layer`], it lets a sequence
/// attend to itself.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let attention: MultiHeadAttention = MultiHeadAttention::new(16, 4, &mut random);
/// let (queries, memory, pass) = (random.normal([2, 3, 16]), random.normal([2, 5, 16]), Pass::test());
/// assert_eq!(attention.attend_to_self(&memory, &Mask::causal(), &pass).shape(), [2, 5, 16]);
/// assert_eq!(attention.attend(&queries, &memory, &memory, &Mask::none(), &pass).shape(), [2, 3, 16]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias = "MultiheadAttention")]
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct MultiHeadAttention<T: Float = f32> {
    /// `[3 · width, width]`: for queries, keys and values in turn, unless those have widths of their own.
    pub in_proj_weight: Option<Param<T>>,
    /// `[width, width]`, if there is no `in_proj_weight`.
    pub q_proj_weight: Option<Param<T>>,
    /// `[width, key_width]`, likewise.
    pub k_proj_weight: Option<Param<T>>,
    /// `[width, value_width]`, likewise.
    pub v_proj_weight: Option<Param<T>>,
    /// `[3 · width]`
    pub in_proj_bias: Option<Param<T>>,
    /// From `width` to `width`.
    pub out_proj: Dense<T>,
    heads: usize,
    attention: DotProductAttention,
    is_causal: bool,
}

/// Glorot's uniform distribution.
fn projection<T: Float>(shape: [usize; 2], random: &mut Generator) -> Option<Param<T>> {
    let bound = (6.0 / (shape[0] + shape[1]).max(1) as f64).sqrt();
    Some(Param::within(&shape, bound, random))
}

impl<T: Float> MultiHeadAttention<T> {
    /// A layer on the generator's device, initialised as PyTorch's is.
    ///
    /// # Panics
    ///
    /// Unless the heads divide the width.
    #[track_caller]
    pub fn new(width: usize, heads: usize, random: &mut Generator) -> Self {
        assert!(
            heads > 0 && width.is_multiple_of(heads),
            "attention cannot share a width of {width} among {heads} heads\n  help: the heads must divide the width"
        );
        let device = random.device().clone();
        let zeros = |len: usize| Some(Param::new(Array::zeros([len], &device)));
        Self {
            in_proj_weight: projection([3 * width, width], random),
            q_proj_weight: None,
            k_proj_weight: None,
            v_proj_weight: None,
            in_proj_bias: zeros(3 * width),
            out_proj: Dense { bias: zeros(width), ..Dense::new(width, width, random) },
            heads,
            attention: DotProductAttention::new(),
            is_causal: false,
        }
    }

    /// The same for keys and values of these widths, with new weights for its inputs.
    #[doc(alias("kdim", "vdim"))]
    #[must_use]
    pub fn with_input_widths(self, key_width: usize, value_width: usize, random: &mut Generator) -> Self {
        let width = self.width();
        let is_packed = [key_width, value_width] == [width; 2];
        let in_proj_weight = if is_packed { projection([3 * width, width], random) } else { None };
        let [q_proj_weight, k_proj_weight, v_proj_weight] = [width, key_width, value_width]
            .map(|own| if is_packed { None } else { projection([width, own], random) });
        Self { in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, ..self }
    }

    /// The same with no biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// As [`DotProductAttention::with_dropout`].
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, probability: f64) -> Self {
        Self { attention: self.attention.with_dropout(probability), ..self }
    }

    /// As [`DotProductAttention::with_scale`].
    #[must_use]
    pub fn with_scale(self, scale: f64) -> Self {
        Self { attention: self.attention.with_scale(scale), ..self }
    }

    /// As [`DotProductAttention::with_memory_limit`].
    #[must_use]
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { attention: self.attention.with_memory_limit(bytes), ..self }
    }

    /// The same, with [`Mask::causal`] in each call whose mask is not causal itself.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// The number of its heads.
    pub fn heads(&self) -> usize {
        self.heads
    }

    fn width(&self) -> usize {
        self.out_proj.weight.dim(-1)
    }

    /// What [`attend`](Self::attend) gives for one sequence in all three places, with one projection for them.
    ///
    /// # Panics
    ///
    /// If the shapes or the devices do not fit.
    #[must_use]
    #[track_caller]
    pub fn attend_to_self(&self, input: &Array<T>, mask: &Mask<T>, pass: &Pass) -> Array<T> {
        let Some(weight) = &self.in_proj_weight else { return self.attend(input, input, input, mask, pass) };
        let batch = batch_shape([input.shape(); 3], [weight.dim(-1); 3]);
        let (length, depth) = (input.dim(-2), self.width() / self.heads);
        let packed = linear(input, weight, self.in_proj_bias.as_deref(), pass);
        let packed = packed.reshape([batch.iter().product(), length, 3 * self.heads, depth]);
        self.finish(&[packed], &batch, [length; 2], mask, pass)
    }

    /// Lets queries of shape `[batch, queries, width]` attend to keys and values of shape `[batch, keys, width]`. The
    /// batch axes are broadcast, and the mask is for scores of shape `[batch, heads, queries, keys]`.
    ///
    /// # Panics
    ///
    /// If the shapes or the devices do not fit.
    #[must_use]
    #[track_caller]
    pub fn attend(
        &self,
        query: &Array<T>,
        key: &Array<T>,
        value: &Array<T>,
        mask: &Mask<T>,
        pass: &Pass,
    ) -> Array<T> {
        let (inputs, width) = ([query, key, value], self.width());
        let weights = match &self.in_proj_weight {
            Some(packed) => parts(packed, width, 0),
            None => [&self.q_proj_weight, &self.k_proj_weight, &self.v_proj_weight]
                .into_iter()
                .filter_map(|weight| weight.as_deref().cloned())
                .collect(),
        };
        let biases = self.in_proj_bias.as_ref().map(|bias| parts(bias, width, 0));
        assert!(
            weights.len() == 3 && biases.as_ref().is_none_or(|biases| biases.len() == 3),
            "attention of width {width} needs that many rows of weights and biases for each of its three inputs"
        );
        let batch = batch_shape(inputs.map(Array::shape), [0, 1, 2].map(|which| weights[which].dim(-1)));
        let mut sources = Vec::new();
        for (which, input) in inputs.into_iter().enumerate() {
            let projected = linear(input, &weights[which], biases.as_ref().map(|all| &all[which]), pass);
            let shape = [batch.iter().product(), input.dim(-2), self.heads, width / self.heads];
            let all = projected.broadcast_to([&batch[..], &[input.dim(-2), width]].concat());
            sources.push(all.reshape(shape).swap_axes(1, 2));
        }
        self.finish(&sources, &batch, [query.dim(-2), key.dim(-2)], mask, pass)
    }

    #[track_caller]
    fn finish(
        &self,
        sources: &[Array<T>],
        batch: &[usize],
        [queries, keys]: [usize; 2],
        mask: &Mask<T>,
        pass: &Pass,
    ) -> Array<T> {
        let (heads, width, mut mask) = (self.heads, self.width(), mask.clone());
        mask.past = mask.past.or(self.is_causal.then_some(0));
        let sizes = [queries, keys, keys].map(|length| [heads, length, width / heads]);
        let output =
            self.attention.run(sources, sizes, &[batch, &[heads, queries, keys]].concat(), &mask, pass);
        self.out_proj.forward(&output.swap_axes(1, 2).reshape([batch, &[queries, width]].concat()), pass)
    }
}

impl<T: Float> Layer<Array<T>> for MultiHeadAttention<T> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
        let _line = at_caller();
        self.attend_to_self(input, &Mask::none(), pass)
    }
}

/// The batch axes that queries, keys and values of these shapes have together.
#[track_caller]
fn batch_shape(shapes: [&[usize]; 3], widths: [usize; 3]) -> Vec<usize> {
    let checked = || {
        let (mut batch, mut lengths) = (Vec::new(), Vec::new());
        for (shape, wanted) in shapes.into_iter().zip(widths) {
            let [own @ .., length, width] = shape else { return None };
            batch = broadcast_shapes(&batch, own).filter(|_| *width == wanted)?;
            lengths.push(length);
        }
        (lengths[1] == lengths[2]).then_some(batch)
    };
    let ([query, key, value], [query_width, key_width, value_width]) = (shapes, widths);
    let Some(batch) = checked() else {
        panic!(
            "multi-head attention cannot take queries of shape {query:?}, keys of shape {key:?} and values of shape {value:?}\n  \
             help: it takes [batch, queries, {query_width}], [batch, keys, {key_width}] and [batch, keys, {value_width}]"
        )
    };
    batch
}
