//! Attention.
//!
//! `dot_product` checks the shapes, and makes a [`Job`] of them and a `mask`. The first of three ways that takes it runs it:
//! the `library`, for 16-bit types; our own `tiled` kernels, wherever TF32 is enough; or array operations, `composed`.
//! The first two never store the scores. `multi_head` and `encoder` are the layers on top.

mod composed;
mod dot_product;
mod encoder;
mod library;
mod mask;
mod multi_head;
mod tiled;

use std::any::TypeId;

use warpline_array::derivative::{vjp, with_adjoint, with_rule};
use warpline_array::{Array, Generator};
use warpline_lang::{Float, bf16};

pub use self::dot_product::DotProductAttention;
pub use self::encoder::TransformerEncoderLayer;
pub use self::mask::Mask;
pub use self::multi_head::MultiHeadAttention;

/// The sizes of one attention. `key_heads` divides `heads`.
#[derive(Clone, Copy, Debug)]
struct Problem {
    batch: usize,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    depth: usize,
    value_depth: usize,
    scale: f64,
    /// Whether a query sees no key that is further past its own position than the job's `past`.
    is_causal: bool,
}

impl Problem {
    fn scores_shape(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.keys]
    }

    fn is_empty(&self) -> bool {
        self.scores_shape().contains(&0) || self.depth == 0 || self.value_depth == 0
    }

    /// Queries, keys and values of shape `[batch, heads, length, depth]`. The sources are either just those, or one
    /// array of shape `[batch, length, 3 · heads, depth]`, whose cotangent a kernel can then write in one piece.
    fn operands<T: Float>(&self, sources: &[Array<T>]) -> [Array<T>; 3] {
        let [packed] = sources else { return [0, 1, 2].map(|which| sources[which].clone()) };
        let thirds = parts(packed, self.heads, 2);
        [0, 1, 2].map(|which| thirds[which].swap_axes(1, 2))
    }
}

/// An array in parts of one length along an axis, of which the last may be shorter. Their cotangents are joined, where
/// each plain slice's would be padded with zeros.
fn parts<T: Float>(array: &Array<T>, len: usize, axis: isize) -> Vec<Array<T>> {
    let cuts: Vec<_> = (len..array.dim(axis)).step_by(len.max(1)).collect();
    let parts = array.stop_gradient().split_at(cuts, axis);
    with_adjoint("split", array, &parts, move |of_parts| Ok(Array::concatenate(of_parts, axis)))
}

/// Which weights dropout keeps. The same ones can be drawn again.
#[derive(Clone)]
struct Thinning {
    rate: f64,
    random: Generator,
}

impl Thinning {
    fn kept(&self, shape: [usize; 4]) -> Array<bool> {
        self.random.clone().bernoulli(shape, 1.0 - self.rate)
    }

    /// What the kept weights are multiplied by.
    fn gain(&self) -> f64 {
        if self.rate < 1.0 { (1.0 - self.rate).recip() } else { 0.0 }
    }
}

/// All of an attention but its queries, keys and values. `R` is the type that it is added up in.
#[derive(Clone)]
struct Job<R: Float> {
    problem: Problem,
    /// How many keys come before the first query's own, if it is causal.
    past: usize,
    /// What is added to the scores. It has four axes, and broadcasts to them.
    bias: Option<Array<R>>,
    thinning: Option<Thinning>,
    allows_tf32: bool,
    /// Whether `f32` may be computed in `bf16`.
    narrows: bool,
    most_score_bytes: usize,
}

impl<R: Float> Job<R> {
    /// The output, of shape `[batch, heads, queries, value_depth]`, from sources as for [`Problem::operands`].
    /// `is_graded` says whether the bias may have other values than zero and minus infinity.
    fn run<T: Float<__Real = R>>(&self, sources: &[Array<T>], is_graded: bool) -> Array<T> {
        let from_library = if self.narrows {
            self.by_library::<bf16>(&cast(sources), is_graded).map(|output| output.cast())
        } else {
            self.by_library(sources, is_graded)
        };
        from_library.unwrap_or_else(|| self.by_own(&cast(sources)).cast())
    }

    fn by_library<T: Float>(&self, sources: &[Array<T>], is_graded: bool) -> Option<Array<T>> {
        let (problem, is_bias_traced) = (self.problem, self.bias.as_ref().is_some_and(Array::is_traced));
        if problem.is_empty() || is_bias_traced || self.thinning.is_some() || self.past > 0 {
            return None;
        }
        let bias = self.bias.as_ref().map(Array::cast);
        let (output, statistics) = library::forward(&problem, &constant(sources), bias.as_ref())?;
        Some(self.fused(sources, &output, move |sources, output, of_output| {
            // The library keeps a row's greatest score and the logarithm of its sum in one `f32`. If a bias such as
            // -1e9 is on all of the row, the logarithm is lost, and the weights would each come back as 1.
            if is_graded {
                return None;
            }
            library::backward(&problem, sources, bias.as_ref(), (output, &statistics), of_output)
        }))
    }

    fn by_own(&self, sources: &[Array<R>]) -> Array<R> {
        self.by_tiles(sources).unwrap_or_else(|| composed::attend(self, sources))
    }

    fn by_tiles(&self, sources: &[Array<R>]) -> Option<Array<R>> {
        if TypeId::of::<R>() != TypeId::of::<f32>() {
            return None;
        }
        let (sources, bias) = (cast::<R, f32>(sources), self.bias.as_ref().map(Array::cast));
        let Self { problem, past, allows_tf32, narrows, most_score_bytes, .. } = *self;
        let job = Job {
            problem,
            past,
            bias,
            thinning: self.thinning.clone(),
            allows_tf32,
            narrows,
            most_score_bytes,
        };
        tiled::attend(&job, &sources).map(|output| output.cast())
    }

    /// A fused kernel's output with its rule, which gets the sources, the output and its cotangent, and may decline. A
    /// derivative of that derivative goes through array operations in its place.
    fn fused<T: Float>(
        &self,
        sources: &[Array<T>],
        output: &Array<T>,
        backward: impl Fn(&[Array<T>], &Array<T>, &Array<T>) -> Option<Vec<Array<T>>> + Send + Sync + 'static,
    ) -> Array<T> {
        // A kernel's dropout is one draw for all the scores, and pieces would each have their own.
        let most_score_bytes = if self.thinning.is_some() { usize::MAX } else { self.most_score_bytes };
        let job = Self { most_score_bytes, ..self.clone() };
        with_rule("attention", &sources.to_vec(), output, move |sources, output, of_output| {
            let through = |way: fn(&Self, &[Array<R>]) -> Array<R>| {
                vjp(sources, |sources| way(&job, &cast(sources)).cast()).1.apply(of_output)
            };
            if sources.iter().chain([of_output]).any(Array::is_traced) {
                return Ok(through(composed::attend));
            }
            let found = backward(&constant(sources), &output.stop_gradient(), &of_output.stop_gradient());
            Ok(found.unwrap_or_else(|| through(Self::by_own)))
        })
    }
}

fn cast<T: Float, U: Float>(arrays: &[Array<T>]) -> Vec<Array<U>> {
    arrays.iter().map(Array::cast).collect()
}

fn constant<T: Float>(arrays: &[Array<T>]) -> Vec<Array<T>> {
    arrays.iter().map(Array::stop_gradient).collect()
}
