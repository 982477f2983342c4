//! The kernels, after Dao, "FlashAttention-2". No two blocks add to the same element, so the bits never vary.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the fragments")]
#![allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]

use warpline_lang::math::approx;
use warpline_lang::{View, ViewMut, block, warp};
use warpline_macros::{DeviceType, device, kernel};

use super::tile::{MOST_GROUPS, OWN, Quad, STEP, THREADS, Target, Tile, fetch, own_row, pair, warp_top};

/// What a kernel is compiled for.
#[derive(Clone, Copy, DeviceType)]
pub struct Variant {
    pub groups: usize,
    pub has_bias: bool,
    pub has_dropout: bool,
}

#[derive(Clone, Copy, DeviceType)]
pub struct Settings {
    pub keys: u32,
    /// How far past its own position a query sees. With any position, it fits in 32 bits.
    pub reach: u32,
    pub scale: f32,
    /// What dropout multiplies the weights that it keeps by.
    pub gain: f32,
}

#[device]
impl Settings {
    /// The score at a place in `[batch, heads, queries, keys]`.
    fn score(self, product: f32, place: [usize; 4], bias: View<f32, 4>, variant: Variant) -> f32 {
        let bias = if variant.has_bias { bias.get(place).copied().unwrap_or(0.0) } else { 0.0 };
        let is_visible = (place[3] as u32) < self.keys.min(place[2] as u32 + self.reach + 1);
        if is_visible { product.mul_add(self.scale, bias) } else { f32::NEG_INFINITY }
    }

    fn thinned(self, value: f32, place: [usize; 4], kept: View<bool, 4>, variant: Variant) -> f32 {
        if !variant.has_dropout {
            value
        } else if kept.get(place).copied().unwrap_or(false) {
            value * self.gain
        } else {
            0.0
        }
    }

    /// The end of the keys that a block of queries sees.
    fn end(self, top: usize) -> usize {
        (self.keys as usize).min(top + OWN + self.reach as usize)
    }
}

/// The quads of shared memory that the backward kernel needs, and the forward one with one tile fewer.
#[device]
pub fn shared_quads(own_tiles: usize, groups: usize) -> usize {
    Tile { start: 0, groups }.index(own_tiles * OWN + 2 * STEP, OWN)
}

/// This block's member of the batch, head and first row. Under a causal mask, those with the most work come first.
#[device]
fn corner([_, heads, length, _]: [usize; 4], is_reversed: bool) -> [usize; 3] {
    let (index, heads, tiles) = (block::index() as u32, heads as u32, length.div_ceil(OWN) as u32);
    let tile = if is_reversed { tiles - 1 - index % tiles } else { index % tiles };
    [(index / tiles / heads) as usize, (index / tiles % heads) as usize, tile as usize * OWN]
}

/// Gives the output, and for each query its greatest score and the reciprocal of its exponentials' sum. Their logarithm
/// would lose the sum beside a large bias.
///
/// # Safety
///
/// The operands' rows must be whole, aligned quads.
#[kernel(max_threads = THREADS as u32)]
pub unsafe fn attend_forward(
    query: View<f32, 4>,
    key: View<f32, 4>,
    value: View<f32, 4>,
    bias: View<f32, 4>,
    kept: View<bool, 4>,
    settings: Settings,
    #[specialize] variant: Variant,
    target: Target,
    output: &mut [f32],
    mut statistics: ViewMut<f32, 4>,
) {
    let (groups, mut shared) = (variant.groups, block::dynamic_shared::<Quad>());
    assert!(shared.len() >= shared_quads(1, groups));
    let queries = Tile { start: 0, groups };
    let (keys, values) = (queries.after(OWN), queries.after(OWN + STEP));
    let [member, head, top] = corner(query.shape(), true);
    let key_head = (head as u32 / (query.dim(1) as u32 / key.dim(1) as u32)) as usize;
    // SAFETY: the contract is the caller's.
    let fetch_step = |start: usize| unsafe {
        (fetch(key, [member, key_head, start], groups), fetch(value, [member, key_head, start], groups))
    };
    let mut next = fetch_step(0);
    // SAFETY: as above.
    unsafe { queries.fill(&mut shared, query, [member, head, top]) };

    // The least finite number stands for none, so that no difference is that of two infinities.
    let (mut greatest, mut totals) = ([f32::MIN; 2], [0.0f32; 2]);
    let (mut sums, end) = ([[[0.0f32; 4]; 4]; MOST_GROUPS], settings.end(top));
    for step in 0..end.div_ceil(STEP) {
        let start = step * STEP;
        block::sync();
        keys.store(&mut shared, next.0);
        values.store(&mut shared, next.1);
        block::sync();
        if start + STEP < end {
            next = fetch_step(start + STEP);
        }
        if start >= top + warp_top() + 16 + settings.reach as usize {
            continue;
        }
        let place = |n: usize, i: usize| [member, head, top + pair(n, i)[0], start + pair(n, i)[1]];
        let (mut weights, before) = (queries.dot_products(&shared, keys), greatest);
        #[unroll]
        for at in 0..STEP / 2 {
            let (n, i) = (at / 4, at % 4);
            weights[n][i] = settings.score(weights[n][i], place(n, i), bias, variant);
            greatest[i / 2] = greatest[i / 2].max(weights[n][i]);
        }
        #[unroll]
        for half in 0..2 {
            greatest[half] = greatest[half].max(warp::shuffle_xor(greatest[half], 1));
            greatest[half] = greatest[half].max(warp::shuffle_xor(greatest[half], 2));
            let fading = approx::exp(before[half] - greatest[half]);
            totals[half] *= fading;
            #[unroll]
            for at in 0..8 * groups {
                sums[at / 8][at / 2 % 4][2 * half + at % 2] *= fading;
            }
        }
        #[unroll]
        for at in 0..STEP / 2 {
            let (n, i) = (at / 4, at % 4);
            let weight = approx::exp(weights[n][i] - greatest[i / 2]);
            totals[i / 2] += weight;
            weights[n][i] = settings.thinned(weight, place(n, i), kept, variant);
        }
        values.add_weighted(&shared, weights, &mut sums);
    }

    #[unroll]
    for half in 0..2 {
        totals[half] += warp::shuffle_xor(totals[half], 1);
        totals[half] += warp::shuffle_xor(totals[half], 2);
        totals[half] = if totals[half] == 0.0 { 0.0 } else { 1.0 / totals[half] };
        let which = warp::lane() % 4;
        if let Some(statistic) = statistics.get_mut([member, head, top + own_row(half), which]) {
            *statistic = if which == 0 { greatest[half] } else { totals[half] };
        }
    }
    target.write(output, [member, head, top], sums, totals, groups);
}

/// Gives the queries' cotangent, or `by_keys` those of the keys and the values. A block's own rows are then queries and the
/// output's cotangent, or keys and values, and the others are the rest. `means` has each query's dot product of the output
/// and its cotangent.
///
/// # Safety
///
/// The rows of those four must be whole, aligned quads.
#[kernel(max_threads = THREADS as u32)]
pub unsafe fn attend_backward(
    own_first: View<f32, 4>,
    own_second: View<f32, 4>,
    other_first: View<f32, 4>,
    other_second: View<f32, 4>,
    statistics: View<f32, 4>,
    means: View<f32, 3>,
    bias: View<f32, 4>,
    kept: View<bool, 4>,
    settings: Settings,
    #[specialize] variant: Variant,
    #[specialize] by_keys: bool,
    targets: [Target; 2],
    cotangents: &mut [f32],
) {
    let (groups, mut shared) = (variant.groups, block::dynamic_shared::<Quad>());
    assert!(shared.len() >= shared_quads(2, groups));
    let own = [Tile { start: 0, groups }, Tile { start: 0, groups }.after(OWN)];
    let other = [own[1].after(OWN), own[1].after(OWN + STEP)];
    let (notes, thread) = (other[1].after(STEP).start, block::thread_index() % THREADS);
    let [member, head, top] = corner(own_first.shape(), !by_keys);
    let (own_heads, other_heads, reach) =
        (own_first.dim(1) as u32, other_first.dim(1) as u32, settings.reach as usize);

    // Keys go through the queries of each head that shares them.
    let (first_head, heads, begin, end) = if by_keys {
        let heads = (other_heads / own_heads) as usize;
        (head * heads, heads, top.saturating_sub(reach), other_first.dim(2))
    } else {
        ((head as u32 / (own_heads / other_heads)) as usize, 1, 0, settings.end(top))
    };
    let note = |head: usize, query: usize| match means.get([member, head, query]) {
        Some(&mean) => {
            Quad::new([statistics[[member, head, query, 0]], statistics[[member, head, query, 1]], mean, 0.0])
        }
        None => Quad::new([f32::MAX, 0.0, 0.0, 0.0]),
    };
    let fetch_step = |head: usize, start: usize| {
        let (corner, is_noting) = ([member, head, start], by_keys && thread < STEP);
        let note = if is_noting { note(head, start + thread) } else { Quad::splat(0.0) };
        // SAFETY: the contract is the caller's.
        unsafe { (fetch(other_first, corner, groups), fetch(other_second, corner, groups), note) }
    };
    let (mut next, mut coming) = (fetch_step(first_head, begin), [first_head, begin]);
    // SAFETY: as above.
    unsafe {
        own[0].fill(&mut shared, own_first, [member, head, top]);
        own[1].fill(&mut shared, own_second, [member, head, top]);
    }
    if !by_keys && thread < OWN {
        shared[notes + thread] = note(head, top + thread);
    }

    let (mut of_first, mut of_second) = ([[[0.0f32; 4]; 4]; MOST_GROUPS], [[[0.0f32; 4]; 4]; MOST_GROUPS]);
    while begin < end && coming[0] < first_head + heads {
        let [other_head, start] = coming;
        block::sync();
        other[0].store(&mut shared, next.0);
        other[1].store(&mut shared, next.1);
        if by_keys && thread < STEP {
            shared[notes + thread] = next.2;
        }
        block::sync();
        coming = if start + STEP < end { [other_head, start + STEP] } else { [other_head + 1, begin] };
        if coming[0] < first_head + heads {
            next = fetch_step(coming[0], coming[1]);
        }
        let first_row = top + warp_top();
        if if by_keys { first_row >= start + STEP + reach } else { start >= first_row + 16 + reach } {
            continue;
        }
        let mut weights = own[0].dot_products(&shared, other[0]);
        let mut of_scores = own[1].dot_products(&shared, other[1]);
        #[unroll]
        for at in 0..STEP / 2 {
            let (n, i) = (at / 4, at % 4);
            let [row, column] = pair(n, i);
            let place = if by_keys {
                [member, other_head, start + column, top + row]
            } else {
                [member, head, top + row, start + column]
            };
            let [greatest, reciprocal, mean, _] =
                shared[notes + if by_keys { column } else { row }].to_array();
            let weight =
                approx::exp(settings.score(weights[n][i], place, bias, variant) - greatest) * reciprocal;
            of_scores[n][i] = weight * (settings.thinned(of_scores[n][i], place, kept, variant) - mean);
            weights[n][i] = settings.thinned(weight, place, kept, variant);
        }
        other[0].add_weighted(&shared, of_scores, &mut of_first);
        if by_keys {
            other[1].add_weighted(&shared, weights, &mut of_second);
        }
    }
    targets[0].write(cotangents, [member, head, top], of_first, [settings.scale; 2], groups);
    if by_keys {
        targets[1].write(cotangents, [member, head, top], of_second, [1.0; 2], groups);
    }
}
