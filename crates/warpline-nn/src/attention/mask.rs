//! Which keys each query attends to.

use warpline_array::Array;
use warpline_array::extension::broadcast_shapes;
use warpline_lang::{Float, Number, Scalar};

/// Which keys each query attends to, and what is added to its scores. All that it is given applies together.
///
/// The scores have the shape `[batch, heads, queries, keys]`. A query that is left with no key gets zeros. A mask of
/// the shape `[n, queries, keys]` is refused for those unless `n` is 1, since that could be the batch or the heads.
///
/// | PyTorch | Here |
/// |---|---|
/// | `is_causal=True` | `Mask::causal()` |
/// | `attn_mask` of floats | `Mask::none().adding(&mask)` |
/// | `attn_mask` of `bool`, in `scaled_dot_product_attention` | `Mask::none().allowing(&mask)` |
/// | `attn_mask` of `bool`, in `MultiheadAttention` | `Mask::none().allowing(&!mask)` |
/// | `key_padding_mask` | `Mask::none().with_key_padding(&mask)` |
#[derive(Clone, Debug)]
pub struct Mask<T: Float = f32> {
    /// How many keys come before the first query's own, if it is causal.
    pub(super) past: Option<usize>,
    terms: Vec<Term<T>>,
}

#[derive(Clone, Debug)]
enum Term<T: Float> {
    Allowed(Array<bool>),
    Added(Array<T>),
    Padding(Array<bool>),
}

impl<T: Float> Default for Mask<T> {
    fn default() -> Self {
        Self::none()
    }
}

impl<T: Float> Mask<T> {
    /// Each query attends to all the keys.
    pub fn none() -> Self {
        Self { past: None, terms: Vec::new() }
    }

    /// Query `i` attends to the keys `0..=i`. That takes no memory, and less time than a mask of the same meaning.
    pub fn causal() -> Self {
        Self::causal_after(0)
    }

    /// Query `i` attends to the keys `0..=past + i`, as when the first `past` keys come from a cache.
    pub fn causal_after(past: usize) -> Self {
        Self { past: Some(past), terms: Vec::new() }
    }

    /// The same, only where this is true. It broadcasts to the scores.
    #[must_use]
    pub fn allowing(self, is_allowed: &Array<bool>) -> Self {
        self.with(Term::Allowed(is_allowed.clone()))
    }

    /// The same, with this added to the scores after they are scaled. It broadcasts to them, may hold minus infinity,
    /// and has a gradient.
    #[must_use]
    pub fn adding(self, bias: &Array<T>) -> Self {
        self.with(Term::Added(bias.clone()))
    }

    /// The same without the keys for which this, of shape `[batch, keys]`, is true.
    #[must_use]
    pub fn with_key_padding(self, is_padding: &Array<bool>) -> Self {
        self.with(Term::Padding(is_padding.clone()))
    }

    fn with(mut self, term: Term<T>) -> Self {
        self.terms.push(term);
        self
    }

    /// Whether it may change scores by other amounts than minus infinity.
    pub(super) fn is_graded(&self) -> bool {
        self.terms.iter().any(|term| matches!(term, Term::Added(_)))
    }

    /// The sum of its terms for scores of this shape, with their batch axes as one, and then three more.
    #[track_caller]
    pub(super) fn bias(&self, scores: &[usize]) -> Option<Array<T::__Real>> {
        let (zero, barred) = (<T::__Real>::ZERO, f64::NEG_INFINITY.cast::<T::__Real>());
        let mut sum = None;
        for term in &self.terms {
            let (values, is_padding) = match term {
                Term::Allowed(is_allowed) => (is_allowed.if_else(zero, barred), false),
                Term::Added(bias) => (bias.cast(), false),
                Term::Padding(is_padding) => (is_padding.if_else(barred, zero), true),
            };
            let values = values.reshape(aligned(values.shape(), scores, is_padding));
            sum = Some(match sum {
                Some(sum) => values + &sum,
                None => values,
            });
        }
        let sum: Array<T::__Real> = sum?;
        let (own_batch, rest) = sum.shape().split_at(sum.ndim() - 3);
        let batch =
            if own_batch.iter().all(|&len| len == 1) { own_batch } else { &scores[..own_batch.len()] };
        Some(sum.broadcast_to([batch, rest].concat()).reshape([&[batch.iter().product()], rest].concat()))
    }
}

/// A mask's shape with as many axes as the scores have, and at least three.
#[track_caller]
fn aligned(own: &[usize], scores: &[usize], is_padding: bool) -> Vec<usize> {
    let ones = vec![1; scores.len().saturating_sub(own.len())];
    let (shape, what, help) = match own.split_last() {
        Some((&keys, batch)) if is_padding => {
            ([batch, &ones, &[keys]].concat(), "key padding", "it has the shape [batch, keys]")
        }
        _ => (
            [&ones, own].concat(),
            "a mask",
            "it must broadcast to [batch, heads, queries, keys]; for [batch, keys], use `with_key_padding`",
        ),
    };
    assert!(
        is_padding || own.len() != 3 || own[0] == 1 || scores.len() <= 3,
        "attention with scores of shape {scores:?} cannot tell whether a mask of shape {own:?} is for each sample or each \
         head\n  help: use `insert_axis(1)` for samples, and `insert_axis(0)` for heads"
    );
    assert!(
        broadcast_shapes(&shape, scores).as_deref() == Some(scores),
        "attention with scores of shape {scores:?} cannot take {what} of shape {own:?}\n  help: {help}"
    );
    [vec![1; 3usize.saturating_sub(shape.len())], shape].concat()
}
