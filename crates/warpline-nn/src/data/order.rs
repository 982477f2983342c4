//! The order of an epoch's samples.
//!
//! It depends only on the seed, the epoch and the count. A saved run goes on in the middle of an order, so the algorithm
//! must never change.

/// The increment and the mixer of SplitMix64 (Steele, Lea and Flood, 2014).
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// The numbers below a count after Fisher and Yates's shuffle. A sort on the device would cost more to compile than this
/// takes to run.
pub(super) fn shuffled(count: usize, seed: u64, epoch: usize) -> Vec<usize> {
    let mut state = mix(mix(seed.wrapping_add(GAMMA)).wrapping_add(epoch as u64));
    let mut order: Vec<_> = (0..count).collect();
    for last in (1..count).rev() {
        state = state.wrapping_add(GAMMA);
        let chosen = (u128::from(mix(state)) * (last as u128 + 1)) >> 64;
        order.swap(last, chosen as usize);
    }
    order
}
