//! The kernels, after Dao, "FlashAttention-2". No two blocks add to the same element, so the bits never vary.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the fragments")]
#![allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]

use warpline_lang::math::approx;
use warpline_lang::{View, ViewMut, block, warp};
use warpline_macros::{DeviceType, device, kernel};

use super::tile::{GROUP, MOST_GROUPS, OWN, Quad, Rows, STEP, THREADS, Target, Tile, own_row, pair};

// Each lane of a warp notes one query of a step.
const _: () = assert!(STEP == warp::SIZE);

/// What a kernel is compiled for.
#[derive(Clone, Copy, DeviceType)]
pub struct Variant {
    /// Those of the keys and of the values.
    pub depths: [usize; 2],
    pub has_bias: bool,
    pub has_dropout: bool,
}

#[device]
impl Variant {
    pub fn groups(self) -> usize {
        self.depths[0].max(self.depths[1]).div_ceil(GROUP)
    }
}

/// The sum of any two of its counts fits in 32 bits.
#[derive(Clone, Copy, DeviceType)]
pub struct Settings {
    pub heads: u32,
    pub queries: u32,
    pub keys: u32,
    /// How far past its own position a query sees.
    pub reach: u32,
    /// How many heads' keys and values the cache can hold.
    pub band: u32,
    pub scale: f32,
    /// What dropout multiplies the weights that it keeps by.
    pub gain: f32,
}

#[device]
impl Settings {
    /// The nearest place in `[batch, heads, queries, keys]`. Loads from there need no branch, so they overlap.
    fn nearest(self, [member, head, query, key]: [u32; 4]) -> [usize; 4] {
        [
            member as usize,
            head as usize,
            query.min(self.queries - 1) as usize,
            key.min(self.keys - 1) as usize,
        ]
    }

    /// # Safety
    ///
    /// The member and the head must exist, and any bias must have the scores' shape.
    unsafe fn score(self, product: f32, place: [u32; 4], bias: View<f32, 4>, variant: Variant) -> f32 {
        // SAFETY: the contract is the caller's.
        let bias = if variant.has_bias { unsafe { *bias.get_unchecked(self.nearest(place)) } } else { 0.0 };
        let score = product.mul_add(self.scale, bias);
        let end = if place[2] < self.queries { self.keys.min(place[2] + self.reach + 1) } else { 0 };
        if place[3] < end { score } else { f32::NEG_INFINITY }
    }

    /// What dropout multiplies a weight by.
    ///
    /// # Safety
    ///
    /// As for `score`.
    unsafe fn factor(self, place: [u32; 4], kept: &[bool], variant: Variant) -> f32 {
        if !variant.has_dropout {
            return 1.0;
        }
        let [member, head, query, key] = self.nearest(place);
        let row = (member as u32 * self.heads + head as u32) * self.queries + query as u32;
        // SAFETY: the contract is the caller's.
        if unsafe { *kept.get_unchecked(row as usize * self.keys as usize + key) } { self.gain } else { 0.0 }
    }

    /// The end of the keys that a block of queries sees.
    fn end(self, top: u32) -> u32 {
        self.keys.min(top + OWN as u32 + self.reach)
    }

    /// This block's member of the batch, head and first row. In each band of heads, the blocks that have the most work
    /// under a causal mask come first, so that none of those is left to run alone.
    fn corner(self, [batch, heads, length, _]: [usize; 4], is_reversed: bool) -> [u32; 3] {
        let (index, heads, tiles) = (block::index() as u32, heads as u32, length.div_ceil(OWN) as u32);
        let first = index / tiles / self.band * self.band;
        let (within, width) = (index - first * tiles, self.band.min(batch as u32 * heads - first));
        let (tile, head) = (within / width, first + within % width);
        [head / heads, head % heads, if is_reversed { tiles - 1 - tile } else { tile } * OWN as u32]
    }
}

/// The quads of shared memory that the backward kernel needs, and the forward one with one tile fewer.
#[device]
pub fn shared_quads(own_tiles: usize, groups: usize) -> usize {
    Tile { start: 0, groups }.index(own_tiles * OWN + 2 * STEP, OWN)
}

/// Gives the output, and for each query its greatest score and the reciprocal of its exponentials' sum. Their logarithm
/// would lose the sum beside a large bias.
///
/// # Safety
///
/// The operands' rows must be whole, aligned quads, and all the arrays that the variant reads must have its sizes and the
/// settings'.
#[kernel(max_threads = THREADS as u32)]
pub unsafe fn attend_forward(
    query: View<f32, 4>,
    key: View<f32, 4>,
    value: View<f32, 4>,
    bias: View<f32, 4>,
    kept: &[bool],
    settings: Settings,
    #[specialize] variant: Variant,
    target: Target,
    output: &mut [f32],
    mut statistics: ViewMut<f32, 4>,
) {
    let (groups, mut shared) = (variant.groups(), block::dynamic_shared::<Quad>());
    assert!(shared.len() >= shared_quads(1, groups));
    let queries = Tile { start: 0, groups };
    let (keys, values) = (queries.after(OWN), queries.after(OWN + STEP));
    let [member, head, top] = settings.corner(query.shape(), true);
    let [own, other] = [
        [member as usize, head as usize],
        [member as usize, (head / (settings.heads / key.dim(1) as u32)) as usize],
    ];
    let [depth, value_depth] = variant.depths;
    // SAFETY: the contract is the caller's.
    let [query, key, value] = unsafe {
        [Rows::of(query, own, depth), Rows::of(key, other, depth), Rows::of(value, other, value_depth)]
    };
    let mut next = (key.fetch(0, groups), value.fetch(0, groups));
    queries.fill(&mut shared, query, top);

    // The least finite number stands for none, so that no difference is that of two infinities.
    let (mut greatest, mut totals) = ([f32::MIN; 2], [0.0f32; 2]);
    let (mut sums, end) = ([[[0.0f32; 4]; 4]; MOST_GROUPS], settings.end(top));
    for step in 0..end.div_ceil(STEP as u32) {
        let (start, coming) = (step * STEP as u32, (step + 1) * STEP as u32);
        block::sync();
        keys.store(&mut shared, next.0);
        values.store(&mut shared, next.1);
        next = (key.fetch(coming, groups), value.fetch(coming, groups));
        block::sync();
        let place =
            |n: usize, i: usize| [member, head, top + pair(n, i)[0] as u32, start + pair(n, i)[1] as u32];
        let (mut weights, before) = (queries.dot_products(&shared, keys), greatest);
        #[unroll]
        for at in 0..STEP / 2 {
            let (n, i) = (at / 4, at % 4);
            // SAFETY: as above.
            weights[n][i] = unsafe { settings.score(weights[n][i], place(n, i), bias, variant) };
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
            // SAFETY: as above.
            weights[n][i] = weight * unsafe { settings.factor(place(n, i), kept, variant) };
        }
        values.add_weighted(&shared, weights, &mut sums);
    }

    #[unroll]
    for half in 0..2 {
        totals[half] += warp::shuffle_xor(totals[half], 1);
        totals[half] += warp::shuffle_xor(totals[half], 2);
        totals[half] = if totals[half] == 0.0 { 0.0 } else { 1.0 / totals[half] };
        let which = warp::lane() % 4;
        if let Some(statistic) = statistics.get_mut([own[0], own[1], top as usize + own_row(half), which]) {
            *statistic = if which == 0 { greatest[half] } else { totals[half] };
        }
    }
    target.write(output, [own[0], own[1], top as usize], sums, totals, groups);
}

/// Gives the queries' cotangent, or `by_keys` those of the keys and the values. A block's own rows are then queries and the
/// output's cotangent, or keys and values, and the others are the rest. `means` has each query's dot product of the output
/// and its cotangent.
///
/// # Safety
///
/// As for the forward kernel.
#[kernel(max_threads = THREADS as u32, min_blocks = RESIDENT)]
pub unsafe fn attend_backward<const RESIDENT: u32>(
    own_first: View<f32, 4>,
    own_second: View<f32, 4>,
    other_first: View<f32, 4>,
    other_second: View<f32, 4>,
    statistics: View<f32, 4>,
    means: View<f32, 3>,
    bias: View<f32, 4>,
    kept: &[bool],
    settings: Settings,
    #[specialize] variant: Variant,
    #[specialize] by_keys: bool,
    targets: [Target; 2],
    cotangents: &mut [f32],
) {
    let (groups, mut shared) = (variant.groups(), block::dynamic_shared::<Quad>());
    assert!(shared.len() >= shared_quads(2, groups));
    let own = [Tile { start: 0, groups }, Tile { start: 0, groups }.after(OWN)];
    let other = [own[1].after(OWN), own[1].after(OWN + STEP)];
    let (notes, thread) = (other[1].after(STEP).start, block::thread_index() % THREADS);
    let [member, head, top] = settings.corner(own_first.shape(), !by_keys);
    let corner = [member as usize, head as usize, top as usize];
    // SAFETY: the contract is the caller's.
    let rows = |first: View<f32, 4>, second: View<f32, 4>, head: u32| unsafe {
        let place = [corner[0], head as usize];
        [Rows::of(first, place, variant.depths[0]), Rows::of(second, place, variant.depths[1])]
    };
    let note = |head: u32, query: u32| {
        let [member, head, nearest, _] = settings.nearest([member, head, query, 0]);
        // SAFETY: as above.
        let (greatest, reciprocal, mean) = unsafe {
            let statistic = |which: usize| *statistics.get_unchecked([member, head, nearest, which]);
            (statistic(0), statistic(1), *means.get_unchecked([member, head, nearest]))
        };
        Quad::new([greatest, reciprocal, mean, 0.0])
    };
    let own_rows = rows(own_first, own_second, head);
    own[0].fill(&mut shared, own_rows[0], top);
    own[1].fill(&mut shared, own_rows[1], top);
    if !by_keys && thread < OWN {
        shared[notes + thread] = note(head, top + thread as u32);
    }

    // Keys go through the queries of each head that shares them.
    let sharing = settings.heads / if by_keys { own_first.dim(1) } else { other_first.dim(1) } as u32;
    let (first_head, heads, begin, end) = if by_keys {
        (head * sharing, sharing, top.saturating_sub(settings.reach).min(settings.queries), settings.queries)
    } else {
        (head / sharing, 1, 0, settings.end(top))
    };
    let (mut of_first, mut of_second) = ([[[0.0f32; 4]; 4]; MOST_GROUPS], [[[0.0f32; 4]; 4]; MOST_GROUPS]);
    for other_head in first_head..first_head + heads {
        let [first, second] = rows(other_first, other_second, other_head);
        let fetch = |start: u32| {
            (
                first.fetch(start, groups),
                second.fetch(start, groups),
                note(other_head, start + warp::lane() as u32),
            )
        };
        let mut next = fetch(begin);
        for step in 0..(end - begin).div_ceil(STEP as u32) {
            let (start, coming) = (begin + step * STEP as u32, begin + (step + 1) * STEP as u32);
            block::sync();
            other[0].store(&mut shared, next.0);
            other[1].store(&mut shared, next.1);
            if by_keys && thread < warp::SIZE {
                shared[notes + thread] = next.2;
            }
            next = fetch(coming);
            block::sync();
            let mut weights = own[0].dot_products(&shared, other[0]);
            let mut of_scores = own[1].dot_products(&shared, other[1]);
            #[unroll]
            for at in 0..STEP / 2 {
                let (n, i) = (at / 4, at % 4);
                let [row, column] = pair(n, i);
                let place = if by_keys {
                    [member, other_head, start + column as u32, top + row as u32]
                } else {
                    [member, head, top + row as u32, start + column as u32]
                };
                let [greatest, reciprocal, mean, _] =
                    shared[notes + if by_keys { column } else { row }].to_array();
                // SAFETY: as above.
                let (score, factor) = unsafe {
                    (
                        settings.score(weights[n][i], place, bias, variant),
                        settings.factor(place, kept, variant),
                    )
                };
                let weight = approx::exp(score - greatest) * reciprocal;
                (weights[n][i], of_scores[n][i]) =
                    (weight * factor, weight * (of_scores[n][i] * factor - mean));
            }
            other[0].add_weighted(&shared, of_scores, &mut of_first);
            if by_keys {
                other[1].add_weighted(&shared, weights, &mut of_second);
            }
        }
    }
    targets[0].write(cotangents, corner, of_first, [settings.scale; 2], groups);
    if by_keys {
        targets[1].write(cotangents, corner, of_second, [1.0; 2], groups);
    }
}
