//! The idioms that order threads, each with and without the part that makes it correct.

use warpline_cpu::{Action, Cause, Finding, Launch};

use super::*;
use crate::harness::line;

#[track_caller]
fn cause(verdict: &Verdict) -> Cause {
    let Finding::Race { cause, .. } = finding(verdict) else { panic!("{verdict:#?}") };
    *cause
}

/// The causes of the warnings of a launch with no fault.
#[track_caller]
fn warnings(verdict: &Verdict) -> Vec<Cause> {
    assert!(verdict.fault.is_none(), "{verdict:#?}");
    let cause = |warning| {
        if let Finding::Race { cause, .. } = finding_of(warning) { *cause } else { panic!("{warning:?}") }
    };
    verdict.warnings.iter().map(cause).collect()
}

/// Defines `next`, the word of the tile that belongs to the thread with this bit of its number flipped.
fn neighbour(bit: u32) -> String {
    format!("next: i64 = xor cell, {}_i64\n", 4 << bit)
}

#[test]
fn an_exchange_needs_a_barrier_that_covers_both_threads() {
    for (bit, between, is_ordered) in [
        (0, "", false),
        (0, "warp_barrier -1_i32", true),
        (0, "same: i32 = shuffle.xor -1_i32, id, 1_i32", false),
        (0, "fence.device", false),
        (5, "warp_barrier -1_i32", false),
        (5, "barrier", true),
        (5, "unaligned_barrier", true),
    ] {
        let body = format!(
            "{}store.shared cell, id\n{between}\nvalue: i32 = load.shared next\nstore.global own, value\nreturn",
            neighbour(bit)
        );
        match sanitize(&shared_kernel(&body), &line(3, 64)) {
            verdict if is_ordered => assert_clean(&verdict),
            verdict => assert_eq!(cause(&verdict), Cause::Unordered, "{between}"),
        }
    }
}

#[test]
fn a_race_names_both_threads_and_the_place() {
    let body = format!("{}value: i32 = load.shared next\nstore.shared cell, id\nreturn", neighbour(5));
    let verdict = sanitize(&shared_kernel(&body), &Launch { block: [8, 8, 1], ..line(1, 1) });
    let Finding::Race { action: Action::Write, bytes: 4, place, other_action: Action::Read, other, .. } =
        finding(&verdict)
    else {
        panic!("{verdict:?}")
    };
    assert_eq!(
        (&*place.name, place.offset, place.size, other.thread),
        ("shared variable `tile`", 0, 4096, [0, 4, 0])
    );
    assert_ne!(other.location, verdict.fault.as_ref().unwrap().location);
}

#[test]
fn a_barrier_of_the_whole_warp_waits_for_lanes_at_one_of_their_own() {
    let pair = only_if("pair", "less_unsigned thread, 2_i32", "warp_barrier 3_i32\nstore.shared cell, id");
    assert_clean(&sanitize(
        &shared_kernel(&format!("{pair}warp_barrier -1_i32\nvalue: i32 = load.shared tile\nbarrier\nreturn")),
        &line(1, 32),
    ));
}

#[test]
fn a_shuffle_ends_the_reads_of_its_warp() {
    let body = |between| {
        format!("{}value: i32 = load.shared next\n{between}\nstore.shared cell, id\nreturn", neighbour(0))
    };
    assert_clean(&sanitize(&shared_kernel(&body("sum: i32 = shuffle.xor -1_i32, id, 1_i32")), &line(1, 32)));
    assert_eq!(cause(&sanitize(&shared_kernel(&body("")), &line(1, 32))), Cause::Unordered);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let body = "at: i64 = offset data, wide_id\nold: i8 = load.global at\nnew: i8 = add old, 1_i8\nstore.global at, new\nreturn";
    assert_clean(&sanitize(&kernel("", body, ""), &line(37, 5)));
}

#[test]
fn one_reader_among_very_many_is_remembered() {
    for reader in [0, 700, 99_999] {
        // Only the last thread writes, after the barrier that orders its own block's reads.
        let read = only_if(
            "read",
            &format!("less_equal_unsigned {reader}_i32, id"),
            "value: i32 = load.global data",
        );
        let write = only_if("write", "equal id, 99999_i32", "store.global data, 1_i32");
        let verdict = sanitize(&kernel("", &format!("{read}barrier\n{write}return"), ""), &line(1000, 100));
        assert_eq!(verdict.fault.is_some(), reader < 99_900, "{verdict:?}");
    }
}

#[test]
fn stores_of_one_value_get_one_warning() {
    for (space, place) in [("shared", "flag"), ("global", "data")] {
        let run = |body: String| sanitize(&shared_kernel(&body), &line(50, 256));
        let body = format!(
            "store.{space} {place}, 1_i32\nvalue: i32 = load.{space} {place}\nstore.global own, value\nreturn"
        );
        assert_eq!(warnings(&run(body)), [Cause::SameValue]);
        assert_eq!(
            cause(&run(format!("low: i32 = min_unsigned id, 1_i32\nstore.{space} {place}, low\nreturn"))),
            Cause::Unordered
        );
        let some = only_if("some", "less_unsigned thread, 40_i32", &format!("store.{space} {place}, 1_i32"));
        assert_eq!(cause(&run(format!("{some}value: i32 = load.{space} {place}\nreturn"))), Cause::Unordered);
    }
}

#[test]
fn a_write_that_happens_to_change_nothing_still_races_with_a_read() {
    let body = format!(
        "{}store.shared cell, 0_i32\nbarrier\nvalue: i32 = load.shared next\nstore.shared cell, 0_i32\nreturn",
        neighbour(5)
    );
    assert_eq!(cause(&sanitize(&shared_kernel(&body), &line(1, 64))), Cause::Unordered);
}

#[test]
fn atomics_race_with_plain_accesses_and_beyond_their_scope() {
    let run = |body: &str, blocks| sanitize(&kernel("", &format!("{body}\nreturn"), ""), &line(blocks, 64));
    let add = |scope| format!("old: i32 = atomic.add.global.{scope} data, 1_i32\n");
    assert_clean(&run(&add("device"), 40));
    assert_clean(&run(&add("block"), 1));
    assert_eq!(cause(&run(&add("block"), 2)), Cause::Scope);
    // The last thread's update does come last here, but nothing makes it.
    let read = only_if("last", "equal id, 127_i32", "total: i32 = load.global data");
    assert_eq!(cause(&run(&(add("device") + &read), 2)), Cause::Unordered);
    let reset = only_if("last", "equal old, 127_i32", "store.global data, 0_i32");
    assert_clean(&run(&(add("device") + &reset), 2));
}

/// Each thread writes its word, and the block that draws the last ticket reads the words of the first.
fn last_block(in_all: &str, before: &str, after: &str) -> Verified {
    let draw = format!(
        "{before}\nticket: i32 = atomic.add.global.device data, 1_i32\n{after}\nstore.shared flag, ticket"
    );
    let sum =
        "first: i64 = offset out, cell_offset\nvalue: i32 = load.global first\nstore.global data, 0_i32";
    shared_kernel(&format!(
        "store.global own, id\n{in_all}\nbarrier\n{}barrier\nours: i32 = load.shared flag\nours_last: i32 = add ours, thread\n{}return",
        only_if("draw", "equal thread, 0_i32", &draw),
        only_if("sum", "equal ours_last, 299_i32", &only_if("leader", "equal thread, 0_i32", sum)),
    ))
}

#[test]
fn the_last_block_may_read_what_the_others_fenced() {
    let run = |in_all, before, after| sanitize(&last_block(in_all, before, after), &line(300, 96));
    assert_clean(&run("", "fence.device", "fence.device"));
    assert_clean(&run("fence.device", "", "fence.system"));
    assert_eq!(warnings(&run("", "fence.device", "")), [Cause::NoAcquire]);
    assert_eq!(cause(&run("", "", "fence.device")), Cause::Unordered);
    assert_eq!(cause(&run("fence.block", "fence.block", "fence.device")), Cause::Unordered);
}

#[test]
fn a_spin_lock_orders_what_it_guards() {
    for (space, lock, blocks) in [("global", "data", 6), ("shared", "flag", 1)] {
        let body = |release: &str| {
            let clear = only_if("clear", "equal thread, 0_i32", "store.shared flag, 0_i64");
            format!(
                "{clear}barrier\ncounter: i64 = offset {lock}, 4_i64\n{}fence.device
                count: i32 = load.{space} counter\nmore: i32 = add count, 1_i32\nstore.{space} counter, more\n{release}
                was: i32 = atomic.swap.{space}.device {lock}, 0_i32\nreturn",
                spin("lock", &format!("atomic.compare_swap.{space}.device {lock}, 0_i32,"), "1_i32", "0_i32")
            )
        };
        let (verdict, [_, data]) =
            sanitize_on(&shared_kernel(&body("fence.device")), &line(blocks, 70), &[0; 2]);
        assert_clean(&verdict);
        assert_eq!(data.get(1), if space == "global" { 420 } else { 0 });
        assert_eq!(cause(&sanitize(&shared_kernel(&body("")), &line(blocks, 70))), Cause::Unordered);
    }
}

#[test]
fn a_chain_of_blocks_passes_on_all_that_came_before() {
    let body = |publish: &str| {
        let wait = spin("wait", "load.global.volatile", "data", "block") + "fence.device";
        let pass = format!("{publish}\nnext: i32 = add block, 1_i32\nstore.global.volatile data, next");
        format!(
            "store.global own, id\n{}barrier\nfirst: i64 = offset out, cell_offset\nvalue: i32 = load.global first\nbarrier\n{}return",
            only_if("waiter", "equal thread, 0_i32", &wait),
            only_if("passer", "equal thread, 33_i32", &pass)
        )
    };
    assert_clean(&sanitize(&shared_kernel(&body("fence.device")), &line(600, 64)));
    assert_eq!(cause(&sanitize(&shared_kernel(&body("")), &line(600, 64))), Cause::Unordered);
}

#[test]
fn a_grid_barrier_by_hand_works_for_as_many_blocks_as_a_gpu_holds() {
    let arrive = format!(
        "fence.device\nold: i32 = atomic.add.global.device data, 1_i32\n{}fence.device",
        spin("all", "load.global.volatile", "data", "200_i32")
    );
    let body = format!(
        "store.global own, id\nbarrier\n{}barrier\nback: i64 = sub 819196_i64, own_offset\nfar: i64 = offset out, back
        value: i32 = load.global far\nreturn",
        only_if("leader", "equal thread, 0_i32", &arrive)
    );
    assert_clean(&sanitize(&kernel("", &body, ""), &line(200, 1024)));
}

#[test]
fn volatile_is_no_substitute_for_a_warp_barrier_but_does_for_a_flag() {
    let body = |access: &str, between| {
        format!(
            "{}store.shared.{access} cell, id\n{between}\nvalue: i32 = load.shared.{access} next\nstore.global own, value\nreturn",
            neighbour(4)
        )
    };
    assert_eq!(cause(&sanitize(&shared_kernel(&body("volatile", "")), &line(1, 32))), Cause::Unordered);
    assert_clean(&sanitize(&shared_kernel(&body("volatile", "warp_barrier -1_i32")), &line(1, 32)));
    assert_clean(&sanitize(&shared_kernel(&body("relaxed.block", "")), &line(1, 32)));

    let clear = only_if("clear", "equal thread, 0_i32", "store.shared flag, 0_i32");
    let produce = only_if(
        "produce",
        "equal thread, 40_i32",
        "store.shared tile, 5_i32\nfence.block\nstore.shared.volatile flag, 1_i32",
    );
    let wait = spin("wait", "load.shared.volatile", "flag", "1_i32");
    assert_clean(&sanitize(
        &shared_kernel(&format!(
            "{clear}barrier\n{produce}{wait}fence.block\nvalue: i32 = load.shared tile\nreturn"
        )),
        &line(2, 64),
    ));
}

#[test]
fn an_asynchronous_copy_lands_at_its_wait() {
    for (between, read, expected) in [
        ("commit_copies\nwait_copies.0", "cell", None),
        ("commit_copies\ncommit_copies\nwait_copies.1\nbarrier", "next", None),
        ("commit_copies\nbarrier", "cell", Some(Cause::CopyInFlight)),
        ("wait_copies.0", "cell", Some(Cause::CopyInFlight)),
        ("commit_copies\nwait_copies.1\nbarrier", "next", Some(Cause::CopyInFlight)),
        ("commit_copies\nwait_copies.0", "next", Some(Cause::Unordered)),
        ("commit_copies\nbarrier\nwait_copies.0", "next", Some(Cause::Unordered)),
    ] {
        let body = format!(
            "{}from: i64 = offset data, cell_offset\ncopy_async.4 cell, from\n{between}\nvalue: i32 = load.shared {read}
            store.global own, value\nreturn",
            neighbour(5)
        );
        match (sanitize(&shared_kernel(&body), &line(2, 64)), expected) {
            (verdict, None) => assert_clean(&verdict),
            (verdict, Some(expected)) => assert_eq!(cause(&verdict), expected, "{between}"),
        }
    }
}

#[test]
fn a_plain_load_may_start_a_swap_loop_but_not_read_its_result() {
    let maximum = "guess: i32 = load.global data\njump top(guess)\ntop(assumed: i32):
        larger: bool = less_unsigned assumed, id\nbranch larger, swap, end
        swap:\nold: i32 = atomic.compare_swap.global.device data, assumed, id\njump top(old)\nend:\n";
    let result =
        only_if("first", "equal id, 0_i32", "result: i32 = load.global data\nstore.global own, result");
    for launch in [line(1, 8), line(3, 64), line(5, 1024)] {
        assert_clean(&sanitize(&kernel("", &format!("{maximum}return"), ""), &launch));
        let early = sanitize(&kernel("", &format!("{maximum}{result}return"), ""), &launch);
        assert_eq!(cause(&early), Cause::Unordered);
    }
    let overwrite = only_if("first", "equal id, 0_i32", "store.global data, 9_i32");
    let verdict = sanitize(&kernel("", &format!("{maximum}{overwrite}return"), ""), &line(3, 64));
    assert_eq!(cause(&verdict), Cause::Unordered);
}
