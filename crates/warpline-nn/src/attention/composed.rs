//! Attention as two batches of products with a softmax between them, on any device and to any order of derivative.

use warpline_array::derivative::{vjp, with_adjoint, with_rule};
use warpline_array::extension::{allows_tf32, evaluate_all, positions};
use warpline_array::{Array, Keep, with_tf32};
use warpline_lang::Float;

use super::{Job, Problem, Thinning, parts};

/// As [`Job::run`]. If the scores would take too much memory, it takes some queries at a time, and a derivative
/// computes their scores again.
pub(super) fn attend<R: Float>(job: &Job<R>, sources: &[Array<R>]) -> Array<R> {
    let Problem { batch, heads, queries, keys, is_causal, scale, .. } = job.problem;
    // With heads apart from each other in memory, each product is one call, and the derivative reads the same copies.
    let [query, key, value] = job.problem.operands(sources);
    let (query, key, value) = (query * R::from_f64(scale), key.copy(), value.copy());
    let row_bytes = [batch, heads, keys].into_iter().fold(size_of::<R>(), usize::saturating_mul);
    let rows = (job.most_score_bytes / row_bytes.max(1)).max(1);
    if rows >= queries || job.problem.is_empty() {
        return at_once(job, [&query, &key, &value]);
    }
    let biases = job.bias.as_ref().map(|bias| parts(bias, rows, 2));
    let mut thinning = job.thinning.clone();
    let pieces = parts(&query, rows, 2).into_iter().enumerate().map(|(number, query)| {
        let (queries, past) = (query.dim(2), job.past + number * rows);
        let keys = if is_causal { keys.min(past + queries) } else { keys };
        let bias = biases.as_ref().map(|all| all.get(number).unwrap_or(&all[0]).slice_axis(..keys, 3));
        let thinning = thinning.as_mut().map(|all| Thinning { rate: all.rate, random: all.random.split() });
        let piece =
            Job { problem: Problem { queries, keys, ..job.problem }, past, bias: None, thinning, ..*job };
        let inputs = ([query, key.slice_axis(..keys, 2), value.slice_axis(..keys, 2)], bias);
        recomputed(piece, &inputs)
    });
    Array::concatenate(pieces.collect::<Vec<_>>(), 2)
}

/// Queries, keys and values, and a bias.
type Piece<R> = ([Array<R>; 3], Option<Array<R>>);

/// [`at_once`], keeping no scores for the derivative.
fn recomputed<R: Float>(job: Job<R>, piece: &Piece<R>) -> Array<R> {
    let attend = move |(operands, bias): &Piece<R>| {
        at_once(&Job { bias: bias.clone(), ..job.clone() }, operands.each_ref())
    };
    let constants =
        (piece.0.each_ref().map(Array::stop_gradient), piece.1.as_ref().map(Array::stop_gradient));
    with_rule("attention", piece, &attend(&constants), move |piece, _, of_output| {
        let cotangents = vjp(piece, &attend).1.apply(of_output);
        // Left lazy, every piece's scores would wait between the queries' cotangent and the keys'.
        evaluate_all(&cotangents)?;
        Ok(cotangents)
    })
}

/// The queries have been scaled.
fn at_once<R: Float>(job: &Job<R>, [query, key, value]: [&Array<R>; 3]) -> Array<R> {
    let Problem { batch, heads, key_heads, queries, keys, depth, value_depth, is_causal, .. } = job.problem;
    let (shape, device) = (job.problem.scores_shape(), query.device());
    // The heads that share their keys are the rows of one product.
    let (products, rows) = (batch * key_heads, heads / key_heads.max(1) * queries);
    let work = || {
        let (query, key) = (query.reshape([products, rows, depth]), key.reshape([products, keys, depth]));
        let mut scores = dot_products(query, key).reshape(shape);
        if let Some(bias) = &job.bias {
            scores += bias;
        }
        let is_visible = is_causal
            .then(|| positions([keys], device).less_equal(positions([queries, 1], device) + job.past));
        let mut weights = if keys == 0 { scores } else { softmax(&scores, is_visible) };
        if let Some(thinning) = &job.thinning {
            weights *= thinning.kept(shape).if_else(R::from_f64(thinning.gain()), R::ZERO);
        }
        let output =
            weights.reshape([products, rows, keys]).matmul(&value.reshape([products, keys, value_depth]));
        output.reshape([batch, heads, queries, value_depth])
    };
    if job.allows_tf32 { with_tf32(work) } else { work() }
}

/// `query · keyᵀ`. Its rule gives the keys' cotangent in their own layout.
fn dot_products<R: Float>(query: Array<R>, key: Array<R>) -> Array<R> {
    let (scores, allows_tf32) =
        (query.stop_gradient().matmul(&key.stop_gradient().swap_axes(1, 2)), allows_tf32());
    let traced =
        with_rule("attention", &(query, key), &hollow(&scores), move |(query, key), _, of_scores| {
            let both = || (of_scores.matmul(key), of_scores.swap_axes(1, 2).matmul(query));
            Ok(if allows_tf32 { with_tf32(both) } else { both() })
        });
    standing_for(&traced, &scores)
}

/// Over the last axis. A row with nothing visible, or nothing but minus infinity, gives zeros.
fn softmax<R: Float>(scores: &Array<R>, is_visible: Option<Array<bool>>) -> Array<R> {
    let values = scores.stop_gradient();
    let values = is_visible.map_or(values.clone(), |is_visible| is_visible.if_else(&values, R::NEG_INFINITY));
    let exponentials = (&values - values.max_axis(Keep(-1)).maximum(R::MIN)).exp();
    // Any other row's sum has a term of 1.
    let weights = &exponentials * exponentials.sum_axis(Keep(-1)).maximum(R::ONE).recip();
    with_rule("attention", &standing_for(scores, &hollow(scores)), &weights, |_, weights, of_weights| {
        Ok(weights * (of_weights - (weights * of_weights).sum_axis(Keep(-1))))
    })
}

/// What a rule is given in place of scores, which it would keep in memory and does not need.
fn hollow<R: Float>(scores: &Array<R>) -> Array<R> {
    Array::zeros(scores.shape(), scores.device())
}

/// These values, with a cotangent that goes to the original as it is.
fn standing_for<R: Float>(original: &Array<R>, values: &Array<R>) -> Array<R> {
    with_adjoint("attention", original, values, |cotangent| Ok(cotangent.clone()))
}
