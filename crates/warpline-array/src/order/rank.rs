//! How the threads of a block find where their keys go in a stable order by one digit.
//!
//! Each warp takes a stretch of the keys, 32 adjacent ones at a time, and has a counter for each digit in
//! shared memory. It first counts its keys. A scan then turns each count into the place of the warp's
//! first key with that digit, and [`take_place`] hands out places from there.

use warpline_lang::{Integer, atomic, block, warp};
use warpline_macros::device;

/// The next place for this lane's digit, in the order of the lanes. The whole warp must call it.
///
/// # Safety
///
/// `next` must be this warp's own counters, one for each digit, and `digit` below their number.
#[device]
pub(super) unsafe fn take_place(next: *mut u32, digit: u32) -> u32 {
    // `match_any` takes time for each distinct value, and these are mostly distinct.
    let agree = |bit: u32| {
        let is_set = digit & (1 << bit) != 0;
        let votes = warp::ballot(is_set);
        if is_set { votes } else { !votes }
    };
    // In threes, which a GPU combines in one instruction.
    let peers = (agree(0) & agree(1) & agree(2)) & (agree(3) & agree(4) & agree(5)) & (agree(6) & agree(7));
    let own = 1u32 << warp::lane();
    // SAFETY: the caller vouches for the counter. Only the last of its peers writes it, between barriers.
    unsafe {
        let counter = next.add(digit as usize);
        let place = *counter + (peers & (own - 1)).count_ones();
        warp::sync();
        if peers <= own | (own - 1) {
            *counter = place + 1;
        }
        warp::sync();
        place
    }
}

/// Counts one key.
///
/// # Safety
///
/// `counts` must have a counter for `digit`.
#[device]
pub(super) unsafe fn count(counts: *mut u32, digit: u32) {
    // SAFETY: the contract is the caller's.
    atomic::add(unsafe { &mut *counts.add(digit as usize) }, 1);
}

/// The sum of the values of the threads before this one, in a block of whole warps.
///
/// It has one barrier, where the general `block::exclusive_scan` has three.
///
/// # Safety
///
/// `totals` must be shared memory for one value from each warp, with a barrier since its last use.
#[device]
pub(super) unsafe fn sum_before<T: Integer>(value: T, totals: *mut T) -> T {
    let mut sum = value;
    #[unroll]
    for step in 0..warp::SIZE.ilog2() {
        let before = warp::shuffle_up(sum, 1 << step);
        if warp::lane() >= 1 << step {
            sum += before;
        }
    }
    // SAFETY: the contract is the caller's.
    unsafe {
        if warp::lane() == warp::SIZE - 1 {
            *totals.add(warp::index()) = sum;
        }
        block::sync();
        #[unroll(1)]
        for earlier in 0..warp::index() as u32 {
            sum += *totals.add(earlier as usize);
        }
    }
    sum - value
}
