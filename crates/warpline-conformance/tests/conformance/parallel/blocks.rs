//! Barriers, and reductions and scans over a block.

use warpline::prelude::*;

use super::{Affine, BLOCK_SIZES, assert_each, composed, noise};
use crate::oracle::{device, download, ok};

#[device]
fn scans() -> [Affine; 3] {
    let own = Affine::of(grid::index());
    let before = block::exclusive_scan(own, Affine::of(9999), Affine::then);
    [block::reduce(own, Affine::then), block::scan(own, Affine::then), before]
}

fn expected_scans(thread: usize, size: usize) -> [Affine; 3] {
    let first = thread / size * size;
    [
        composed(first..first + size),
        composed(first..=thread),
        composed([9999].into_iter().chain(first..thread)),
    ]
}

#[test]
fn reductions_and_scans_keep_the_order_of_threads() {
    for size in BLOCK_SIZES {
        assert_each(&in_each_thread!(2, size, scans), |n| expected_scans(n, size));
    }
}

/// Whether a thread is still there in this round: whole warps leave, the first among them, and single lanes.
#[device]
fn stays(thread: usize, round: usize) -> bool {
    (0..=round).all(|round| (thread / 32 + round) % 5 != 1 && noise(thread * 2 + round) % 4 != 1)
}

/// The second round finds the first's totals in shared memory.
#[kernel(max_threads = 1024)]
fn scan_survivors(out: &mut [[Affine; 3]], counts: &mut [usize]) {
    let i = grid::index();
    for round in 0..2 {
        if !stays(i, round) {
            return;
        }
        (out[i], counts[i]) = (scans(), block::count(true));
    }
}

#[test]
fn threads_that_returned_are_left_out() {
    for size in BLOCK_SIZES {
        let (mut out, mut counts) =
            (Array::full([size], [Affine::default(); 3], &device()), Array::zeros([size], &device()));
        ok(scan_survivors(&mut out, &mut counts).launch(Grid::new(1, size)));
        assert_each(&Vec::from_iter(download(&out).into_iter().zip(download(&counts))), |n| {
            let Some(round) = (0..2).rfind(|&round| stays(n, round)) else { return Default::default() };
            let below = |end| (0..end).filter(move |&thread| stays(thread, round));
            let before = composed([9999].into_iter().chain(below(n)));
            ([composed(below(size)), composed(below(n + 1)), before], below(size).count())
        });
    }
}

#[kernel]
fn scan_volume(out: &mut [[Affine; 3]]) {
    out[grid::index()] = scans();
}

#[test]
fn a_block_of_three_axes_is_scanned_in_row_major_order() {
    let mut out = Array::full([4 * 105], [Affine::default(); 3], &device());
    ok(scan_volume(&mut out).launch(Grid::new([2, 1, 2], [3, 5, 7])));
    assert_each(&download(&out), |n| expected_scans(n, 105));
}

#[device]
fn score(thread: usize) -> Option<(f32, usize)> {
    (thread % 5 != 1).then_some(((noise(thread) % 50) as f32, thread))
}

#[device]
fn better(a: Option<(f32, usize)>, b: Option<(f32, usize)>) -> Option<(f32, usize)> {
    match (a, b) {
        (Some((first, _)), Some((second, _))) if second > first => b,
        _ => a.or(b),
    }
}

#[device]
fn first_best() -> usize {
    block::reduce(score(grid::index()), better).map_or(usize::MAX, |(_, thread)| thread)
}

#[test]
fn options_and_tuples_can_be_reduced() {
    for size in BLOCK_SIZES {
        let best =
            |first| (first..first + size).map(score).fold(None, better).map_or(usize::MAX, |best| best.1);
        let best = [best(0), best(size)];
        assert_each(&in_each_thread!(2, size, first_best), |n| best[n / size]);
    }
}

#[device]
#[inline(never)]
fn block_sum(value: u32) -> u32 {
    block::reduce(value, |a, b| a.wrapping_add(b))
}

/// Each round uses the same shared memory as the one before.
#[device]
fn repeated_sums() -> u32 {
    let mut value = block::thread_index() as u32;
    for round in 0..20 {
        value ^= block_sum(value).wrapping_add(block_sum(round));
    }
    value
}

#[test]
fn a_reduction_can_be_repeated() {
    let mut values = Vec::from_iter(0..250u32);
    for round in 0..20 {
        let sum = values.iter().fold(250 * round, |sum: u32, value| sum.wrapping_add(*value));
        values.iter_mut().for_each(|value| *value ^= sum);
    }
    assert_each(&in_each_thread!(3, 250, repeated_sums), |n| values[n % 250]);
}

#[device]
fn polls() -> [usize; 5] {
    let is_last = block::thread_index() == block::threads() - 1;
    let [some, none, most, every] =
        [block::any(is_last), block::any(false), block::all(!is_last), block::all(true)];
    [block::count(noise(grid::index()) % 3 == 1), some.into(), none.into(), most.into(), every.into()]
}

#[test]
fn a_block_can_vote() {
    for size in BLOCK_SIZES {
        let counts = [0, size].map(|first| (first..first + size).filter(|&n| noise(n) % 3 == 1).count());
        assert_each(&in_each_thread!(2, size, polls), |n| [counts[n / size], 1, 0, 0, 1]);
    }
}

/// A tree in which threads return as soon as they have no more to add.
#[kernel]
fn shrinking_sum(out: &mut [u64]) {
    let (mut sums, own) = (block::shared::<u64, 256>(), block::thread_index());
    sums[own] = noise(grid::index()) >> 8;
    for step in (0..8).rev() {
        block::sync();
        if own >= 1 << step {
            return;
        }
        sums[own] += sums[own + (1 << step)];
    }
    out[block::index()] = sums[0];
}

#[test]
fn a_barrier_does_not_wait_for_threads_that_returned() {
    let mut out = Array::zeros([5], &device());
    ok(shrinking_sum(&mut out).launch(Grid::new(5, 256)));
    assert_each(&download(&out), |block| (0..256).map(|n| noise(256 * block + n) >> 8).sum());
}

#[kernel]
fn sum_in_a_branch(out: &mut [u32]) {
    if block::thread_index() < 5 {
        out[0] = block::reduce(1u32, |a, b| a + b);
    }
    block::sync();
}

/// Only the CPU can see a deadlock.
#[test]
fn a_deadlock_is_blamed_on_the_kernels_line() {
    let error = sum_in_a_branch(&mut Array::zeros([1], &Device::cpu()))
        .launch(Grid::new(1, 32))
        .unwrap_err()
        .to_string();
    let place = super::place_of("out[0] = block::reduce(1u32", include_str!("blocks.rs"));
    assert!(
        error.contains("deadlock") && error.lines().next().unwrap().contains(&format!("blocks{place}")),
        "{error}"
    );
}
