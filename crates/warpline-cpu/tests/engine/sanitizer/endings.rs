//! Threads that do not keep to one barrier, and launches that never end.

use warpline_cpu::{FaultKind, Finding};

use super::*;
use crate::harness::line;

#[test]
fn threads_at_different_barriers_are_both_named() {
    let body = |barrier| {
        format!(
            "low: bool = less_unsigned thread, 32_i32\nbranch low, one, other\none:\n{barrier}\nreturn\nother:\n{barrier}\nreturn"
        )
    };
    let verdict = sanitize(&kernel("", &body("barrier"), ""), &line(2, 64));
    let Finding::DivergentBarriers { other } = finding(&verdict) else { panic!("{verdict:?}") };
    let fault = verdict.fault.as_ref().unwrap();
    assert!(fault.thread == [0; 3] && other.thread == [32, 0, 0] && other.location != fault.location);
    assert_clean(&sanitize(&kernel("", &body("unaligned_barrier"), ""), &line(2, 64)));
    // Blocks need not agree with each other.
    assert_clean(&sanitize(
        &kernel("", &body("barrier").replace("thread, 32", "block, 1"), ""),
        &line(2, 64),
    ));
}

#[test]
fn a_thread_may_exit_before_a_barrier_but_not_go_round_it() {
    let skipping =
        only_if("some", "less_unsigned thread, 20_i32", "barrier") + "store.global own, id\nreturn";
    let verdict = sanitize(&kernel("", &skipping, ""), &line(1, 64));
    assert!(matches!(finding(&verdict), Finding::SkippedBarrier { other } if other.thread == [20, 0, 0]));

    let returning =
        "store.global own, 0_i32\nlow: bool = less_unsigned thread, 20_i32\nbranch low, on, out_early
        out_early:\nstore.global own, 1_i32\nreturn\non:\nbarrier\nstore.global own, id\nreturn";
    assert_clean(&sanitize(&kernel("", returning, ""), &line(1, 64)));

    let rounds = |leaves: &str| {
        format!(
            "jump top(0_i32)\ntop(round: i32):\ndone: bool = equal round, thread\nbranch done, {leaves}, on
            on:\nbarrier\nnext: i32 = add round, 1_i32\nmore: bool = less_unsigned next, 9_i32\nbranch more, top(next), end
            early:\nstore.global own, 1_i32\nreturn\nend:\nstore.global own, 2_i32\nreturn"
        )
    };
    assert_clean(&sanitize(&kernel("", &rounds("early"), ""), &line(1, 64)));
    assert!(matches!(
        finding(&sanitize(&kernel("", &rounds("end"), ""), &line(1, 64))),
        Finding::SkippedBarrier { .. }
    ));
}

#[test]
fn a_thread_that_goes_round_a_barrier_is_found_though_it_writes_nothing() {
    let reduction = |inside: &str, outside: &str| {
        format!(
            "jump top(32_i32)\ntop(half: i32):\n{}{outside}\nnext: i32 = sub half, 8_i32
            done: bool = equal next, 0_i32\nbranch done, end, top(next)\nend:\n{}return",
            only_if("some", "less_unsigned thread, half", inside),
            only_if("first", "equal thread, 0_i32", "store.global own, id")
        )
    };
    assert_clean(&sanitize(&kernel("", &reduction("", "barrier"), ""), &line(2, 64)));
    let verdict = sanitize(&kernel("", &reduction("barrier", ""), ""), &line(2, 64));
    assert!(matches!(finding(&verdict), Finding::SkippedBarrier { other } if other.thread == [32, 0, 0]));
}

#[test]
fn a_warp_operation_against_a_barrier_is_a_deadlock() {
    let body = only_if("some", "less_unsigned thread, 16_i32", "warp_barrier -1_i32") + "barrier\nreturn";
    assert!(matches!(
        sanitize(&kernel("", &body, ""), &line(1, 64)).fault.unwrap().kind,
        FaultKind::Deadlock { .. }
    ));
}

#[test]
fn a_lane_outside_its_own_mask_gets_one_warning() {
    let below = |count: u32| {
        let body =
            only_if("some", &format!("less_unsigned thread, {count}_i32"), "warp_barrier 255_i32") + "return";
        sanitize(&kernel("", &body, ""), &line(2, 32))
    };
    assert_clean(&below(8));
    let Verdict { fault: None, warnings } = below(10) else { panic!("it is no fault") };
    assert_eq!((warnings.len(), warnings[0].thread), (1, [8, 0, 0]));
    assert_eq!(*finding_of(&warnings[0]), Finding::OutsideMask { mask: 255 });
}

#[test]
fn a_wait_that_nothing_can_end_is_found_without_the_budget() {
    let lock = spin("lock", "atomic.compare_swap.global.device data, 0_i32,", "1_i32", "0_i32");
    let behind_barrier = format!("{lock}barrier\nstore.global.volatile data, 0_i32\nreturn");
    for (body, blocks, is_waiting, is_cut_short) in [
        (lock.clone() + "return", 40, false, false),
        (behind_barrier, 1, true, false),
        (lock + "return", 1100, false, true),
    ] {
        // With this much shared memory, each block is a batch.
        let launch = Launch { dynamic_shared_bytes: 33 << 10, ..line(blocks, 3) };
        let verdict = sanitize(&kernel("", &body, ""), &launch);
        let Finding::Stuck { polled: Some(place), waiting, blocks_are_left } = finding(&verdict) else {
            panic!("{verdict:?}")
        };
        assert_eq!((&*place.name, waiting.is_some(), *blocks_are_left), ("data", is_waiting, is_cut_short));
    }
    let plain = spin("plain", "load.global", "data", "1_i32") + "return";
    assert!(matches!(
        finding(&sanitize(&kernel("", &plain, ""), &line(9, 1))),
        Finding::Stuck { polled: None, .. }
    ));
}

#[test]
fn a_wait_that_gives_up_is_not_stuck() {
    let body =
        "jump top(id)\ntop(tries: i32):\nseen: i32 = load.global.volatile data\nmore: i32 = add tries, 1_i32
    next: i32 = add more, seen
        again: bool = less_unsigned next, 5000_i32\nbranch again, top(next), end\nend:\nreturn";
    assert_clean(&sanitize(&kernel("", body, ""), &line(2, 40)));
}

#[test]
fn the_budget_stops_a_loop_that_keeps_counting_and_starts_afresh_with_each_block() {
    let body = |end: u64| {
        format!(
            "jump top(0_i64)\ntop(count: i64):\nnext: i64 = add count, 2_i64\ndone: bool = equal next, {end}_i64
            branch done, end, top(next)\nend:\nreturn"
        )
    };
    assert_eq!(
        *finding(&sanitize(&kernel("", &body(7), ""), &line(3, 1024))),
        Finding::OverBudget { budget: 10_000_000 }
    );
    assert_clean(&sanitize(&kernel("", &body(100_000), ""), &line(5, 1024)));
}

#[test]
fn a_panic_is_reported_rather_than_the_wait_that_it_causes() {
    let wait = spin("wait", "load.global.volatile", "data", "1_i32");
    let body = format!(
        "bad: bool = equal block, 1_i32\nbranch bad, panic, on\npanic:\nfail message0\non:\n{wait}return"
    );
    for threads in [8, 1024] {
        assert!(matches!(
            sanitize(&kernel("", &body, ""), &line(2, threads)).fault.unwrap().kind,
            FaultKind::Panic { .. }
        ));
    }
}
