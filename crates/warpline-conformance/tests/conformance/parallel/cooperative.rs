//! The barrier across a whole launch.

use warpline::ErrorKind;
use warpline::prelude::*;

use super::{assert_each, noise, place_of};
use crate::oracle::{device, download, fails, ok, upload};

/// In each round, every element takes in one that a distant block wrote in the round before.
#[kernel]
fn stir(values: &mut [u64], rounds: usize) {
    let (own, len) = (grid::index(), values.len());
    for round in 0..rounds {
        let far = values[(own + len / 2 + round) % len];
        grid::sync();
        values[own] = values[own].rotate_left(7) ^ far;
        grid::sync();
    }
}

#[track_caller]
fn check(grid: Grid, len: usize, rounds: usize) {
    let mut expected: Vec<u64> = (0..len).map(noise).collect();
    let mut values = upload(&expected);
    // Twice, since each launch must start with a fresh barrier.
    for _ in 0..2 {
        ok(stir(&mut values, rounds).launch(grid));
        for round in 0..rounds {
            let next = |own: usize| expected[own].rotate_left(7) ^ expected[(own + len / 2 + round) % len];
            expected = (0..len).map(next).collect();
        }
    }
    assert_each(&download(&values), |n| expected[n]);
}

#[test]
fn writes_are_seen_across_the_barrier() {
    check(Grid::new(1, 1), 1, 3);
    check(Grid::new(13, 77), 13 * 77, 9);
    check(Grid::new([2, 3, 2], [2, 4, 8]), 12 * 64, 4);
}

#[test]
fn as_many_blocks_as_are_resident_can_meet_and_no_more() {
    let most = ok(ok(stir(&mut upload(&[0]), 0).info()).resident_blocks(256));
    check(Grid::new(most, 256), most * 256, 1);
    let launched = stir(&mut upload(&[0]), 0).launch(Grid::new(most + 1, 256));
    fails(launched, ErrorKind::LaunchLimit, &[&format!("{most} blocks of 256 threads"), "resident"]);
}

#[kernel]
fn desert(deserter: usize, after: usize) {
    for round in 0..3 {
        if block::index() == deserter && round == after {
            return;
        }
        grid::sync(); // The others wait here.
    }
}

#[test]
fn the_barrier_does_not_let_a_block_through_whose_first_thread_has_left() {
    #[kernel]
    fn leaderless() {
        if block::thread_index() != 0 {
            grid::sync();
        }
    }
    let error = leaderless().on(&device()).launch(Grid::new(3, 64)).and_then(|()| device().synchronize());
    if device().is_sanitizer() {
        fails(error, ErrorKind::Fault, &["divergent barriers", "skipped by: thread 0"]);
    } else {
        fails(error, ErrorKind::Panic, &["first thread returned"]);
    }
}

#[test]
fn a_block_that_misses_the_barrier_is_an_error_and_not_a_hang() {
    let at = place_of("others wait here", include_str!("cooperative.rs"));
    for (deserter, after) in [(0, 0), (5, 2)] {
        let launched = desert(deserter, after).launch(Grid::new(6, 64));
        fails(
            launched,
            ErrorKind::Panic,
            &["another block returned without reaching this `grid::sync`", &at],
        );
    }
    ok(desert(0, 3).launch(Grid::new(6, 64)).and_then(|()| device().synchronize()));
}
