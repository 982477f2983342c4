//! Scaled dot-product attention: its settings and its shapes.

use warpline_array::Array;
use warpline_array::extension::{allows_tf32, broadcast_shapes, expect_one_device};
use warpline_lang::Float;

use super::{Job, Mask, Problem, Thinning};
use crate::module::Module;
use crate::pass::Pass;

/// `softmax(scale · Q Kᵀ + mask) V`, for each head. It has no parameters.
///
/// ```
/// use warpline::nn::DotProductAttention;
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let (query, key) = (random.normal::<f32>([2, 8, 5, 16]), random.normal([2, 4, 5, 16]));
/// let output = DotProductAttention::new().attend(&query, &key, &key, &Mask::causal(), &Pass::test());
/// assert_eq!(output.shape(), [2, 8, 5, 16]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias("scaled_dot_product_attention", "sdpa", "flash"))]
#[derive(Clone, Copy, Debug, Module)]
pub struct DotProductAttention {
    scale: Option<f64>,
    dropout: f64,
    most_score_bytes: usize,
}

impl Default for DotProductAttention {
    fn default() -> Self {
        Self::new()
    }
}

impl DotProductAttention {
    /// With the scale `1/√depth`, and no dropout.
    pub fn new() -> Self {
        Self { scale: None, dropout: 0.0, most_score_bytes: 512 << 20 }
    }

    /// The same with another scale.
    #[must_use]
    pub fn with_scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// The same, dropping each weight of a training pass with this probability.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, probability: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&probability),
            "attention's dropout is a probability from 0 to 1, not {probability}"
        );
        Self { dropout: probability, ..self }
    }

    /// The same with another limit than 512 MiB on an array of scores. Past it, some queries are taken at a time, and the
    /// derivative computes their scores again.
    #[must_use]
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { most_score_bytes: bytes, ..self }
    }

    /// Applies it.
    ///
    /// | Array | Shape |
    /// |---|---|
    /// | `query` | `[.., heads, queries, depth]` |
    /// | `key` | `[.., key_heads, keys, depth]` |
    /// | `value` | `[.., key_heads, keys, value_depth]` |
    /// | The result | `[.., heads, queries, value_depth]` |
    ///
    /// The first axes are broadcast, and matrices are one head. `key_heads` divides `heads`, and consecutive heads then
    /// share their keys and values: grouped-query attention.
    ///
    /// # Panics
    ///
    /// If the shapes or the devices do not fit.
    #[must_use]
    #[track_caller]
    pub fn attend<T: Float>(
        &self,
        query: &Array<T>,
        key: &Array<T>,
        value: &Array<T>,
        mask: &Mask<T>,
        pass: &Pass,
    ) -> Array<T> {
        let operands = [query, key, value];
        let (batch, sizes) = shapes(operands.map(Array::shape));
        for other in [key, value] {
            expect_one_device("attention", query.device(), other.device());
        }
        let count = batch.iter().product();
        let sources = [0, 1, 2].map(|which| {
            let own = &sizes[which][..];
            operands[which].broadcast_to([&batch, own].concat()).reshape([&[count], own].concat())
        });
        let rank = query.ndim().max(key.ndim()).max(value.ndim());
        let shape = |last: usize| {
            let all = [&batch[..], &[sizes[0][0], sizes[0][1], last]].concat();
            all[all.len() - rank..].to_vec()
        };
        self.run(&sources, sizes, &shape(sizes[1][1]), mask, pass).reshape(shape(sizes[2][2]))
    }

    /// As [`Job::run`]. Each operand's sizes are its heads, length and depth. The mask is for scores of this shape.
    #[track_caller]
    pub(super) fn run<T: Float>(
        &self,
        sources: &[Array<T>],
        [[heads, queries, depth], [key_heads, keys, _], [_, _, value_depth]]: [[usize; 3]; 3],
        scores: &[usize],
        mask: &Mask<T>,
        pass: &Pass,
    ) -> Array<T> {
        let bias = mask.bias(scores);
        if let Some(bias) = &bias {
            expect_one_device("attention", sources[0].device(), bias.device());
        }
        let scale = self.scale.unwrap_or((depth.max(1) as f64).sqrt().recip());
        // Past the last key, it would hide nothing.
        let past = mask.past.filter(|&past| past < keys.saturating_sub(1));
        let (batch, is_causal) = (sources[0].dim(0), past.is_some());
        let draw = || pass.draw(|random| Thinning { rate: self.dropout, random: random.split() });
        let job = Job {
            problem: Problem { batch, heads, key_heads, queries, keys, depth, value_depth, scale, is_causal },
            past: past.unwrap_or(0),
            bias,
            thinning: if self.dropout > 0.0 { draw() } else { None },
            // It has all the bits of both 16-bit types.
            allows_tf32: size_of::<T>() == 2 || pass.precision().allow(allows_tf32),
            narrows: pass.precision().narrows::<T>(),
            most_score_bytes: self.most_score_bytes,
        };
        job.run(sources, mask.is_graded())
    }
}

/// The batch axes, and each operand's heads, length and depth.
#[track_caller]
fn shapes(shapes: [&[usize]; 3]) -> (Vec<usize>, [[usize; 3]; 3]) {
    let checked = || {
        let (mut batch, mut sizes) = (Vec::new(), [[0; 3]; 3]);
        for (shape, sizes) in shapes.into_iter().zip(&mut sizes) {
            *sizes = match *shape {
                [] | [_] => return Err("each has the shape [.., heads, length, depth], or [length, depth]"),
                [length, depth] => [1, length, depth],
                [ref own @ .., heads, length, depth] => {
                    batch =
                        broadcast_shapes(&batch, own).ok_or("the axes before the heads must broadcast")?;
                    [heads, length, depth]
                }
            };
        }
        let [query, key, value] = sizes;
        if query[2] != key[2] {
            Err("queries and keys must have the same depth, which is their last axis")
        } else if key[..2] != value[..2] {
            Err("keys and values must have the same heads and length, as in [.., heads, length, depth]")
        } else if !query[0].is_multiple_of(key[0]) {
            Err("the keys' heads must divide the queries', as in [.., heads, length, depth]")
        } else {
            Ok((batch, sizes))
        }
    };
    let [query, key, value] = shapes;
    match checked() {
        Ok(found) => found,
        Err(help) => panic!(
            "attention cannot take queries of shape {query:?}, keys of shape {key:?} and values of shape {value:?}\n  help: {help}"
        ),
    }
}
