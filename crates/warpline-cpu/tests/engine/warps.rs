//! Warp operations and barriers.

use std::ops::Range;

use crate::harness::*;

/// Whole warps, a partial one, warps that span rows, and many blocks in a batch.
const SHAPES: [[u32; 3]; 4] = [[64, 1, 1], [45, 1, 1], [10, 7, 1], [3, 1, 1]];

/// The threads of the warp of thread `id`.
fn warp_of(id: u32, block: [u32; 3]) -> Range<u32> {
    let threads = block[0] * block[1];
    let start = id - id % threads % 32;
    start..(start + 32).min((id / threads + 1) * threads)
}

fn value(id: u32) -> u32 {
    id.wrapping_mul(id).wrapping_mul(2_654_435_761)
}

/// Checks `result`, as `body` computes it from each thread's `value` and `lane`.
#[track_caller]
fn check_warps(body: &str, functions: &str, expected: impl Fn(u32, Range<u32>) -> u32) {
    let start = "lane: i32 = lane\nsquare: i32 = mul id, id\nvalue: i32 = mul square, -1640531535_i32";
    let module = kernel("", &format!("{start}\n{body}\nstore.global own, result\nreturn"), functions);
    for block in SHAPES {
        check(&module, &launch([21, 1, 1], block), |id| expected(id, warp_of(id, block)));
    }
}

fn ballot(warp: Range<u32>, votes: impl Fn(u32) -> bool) -> u32 {
    warp.enumerate().map(|(lane, id)| u32::from(votes(id)) << lane).sum()
}

#[test]
fn shuffles_read_the_lane_that_their_mode_names() {
    for mode in ["index", "up", "down", "xor"] {
        for selector in ["0_i32", "5_i32", "48_i32", "square"] {
            check_warps(
                &format!("result: i32 = shuffle.{mode} -1_i32, value, {selector}"),
                "",
                |id, warp| {
                    let selector = selector.trim_end_matches("_i32").parse().unwrap_or(id * id) % 32;
                    let lane = id - warp.start;
                    let source = match mode {
                        "index" => selector,
                        "up" => lane.wrapping_sub(selector),
                        "down" => lane + selector,
                        _ => lane ^ selector,
                    };
                    value(if source < warp.len() as u32 { warp.start + source } else { id })
                },
            );
        }
    }
}

#[test]
fn votes_matches_and_reductions_cover_the_warp() {
    let vote = "likely: bool = less_unsigned value, -200000000_i32\nrare: bool = not likely";
    let likely = |id| value(id) < -200_000_000i32 as u32;
    check_warps(&format!("{vote}\nresult: i32 = vote.ballot -1_i32, likely"), "", |_, warp| {
        ballot(warp, likely)
    });
    check_warps(
        &format!("{vote}\nall: bool = vote.all -1_i32, likely\nresult: i32 = zero_extend all"),
        "",
        |_, mut warp| warp.all(likely).into(),
    );
    check_warps(
        &format!("{vote}\nany: bool = vote.any -1_i32, rare\nresult: i32 = zero_extend any"),
        "",
        |_, mut warp| (!warp.all(likely)).into(),
    );
    let same_class = |id, warp| ballot(warp, |other| value(other) % 5 == value(id) % 5);
    let class = "class: i32 = rem_unsigned value, 5_i32";
    check_warps(&format!("{class}\nresult: i32 = match -1_i32, class"), "", same_class);
    let high = "wide: i64 = zero_extend class\nhigh: i64 = shift_left wide, 40_i64";
    check_warps(&format!("{class}\n{high}\nresult: i32 = match -1_i32, high"), "", same_class);
    for op in ["add", "and", "or", "xor", "min_signed", "min_unsigned", "max_signed", "max_unsigned"] {
        let combine = |a: u32, b: u32| match op {
            "add" => a.wrapping_add(b),
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "min_signed" => (a as i32).min(b as i32) as u32,
            "max_signed" => (a as i32).max(b as i32) as u32,
            "min_unsigned" => a.min(b),
            _ => a.max(b),
        };
        check_warps(&format!("result: i32 = warp_reduce.{op} -1_i32, value"), "", |_, warp| {
            warp.map(value).reduce(combine).unwrap()
        });
    }
}

#[test]
fn each_mask_makes_a_party_of_its_own() {
    let body = "low: bool = less_unsigned lane, 8_i32
        mask: i32 = select low, 255_i32, -256_i32
        result: i32 = warp_reduce.add mask, value";
    check_warps(body, "", |id, warp| {
        let is_low = |id: u32| id - warp.start < 8;
        warp.clone().filter(|&other| is_low(other) == is_low(id)).map(value).fold(0, u32::wrapping_add)
    });
}

#[test]
fn lanes_reconverge_after_a_branch_and_after_a_loop() {
    let body = "trips: i32 = rem_unsigned value, 7_i32
        jump head(0_i32, 0_i32)
    head(trip: i32, seen: i32):
        more: bool = less_unsigned trip, trips
        branch more, body, end
    body:
        inside: i32 = active_mask
        next: i32 = add trip, 1_i32
        jump head(next, inside)
    end:
        after: i32 = active_mask
        result: i32 = sub after, seen";
    check_warps(body, "", |id, warp| {
        let trips = |id| value(id) % 7;
        ballot(warp.clone(), |_| true) - ballot(warp, |other| trips(id) > 0 && trips(other) >= trips(id))
    });
}

#[test]
fn lanes_meet_across_calls_and_do_not_wait_for_those_that_exited() {
    let body = "class: i32 = rem_unsigned lane, 3_i32
        quits: bool = equal class, 0_i32
        branch quits, quit, stay
    quit:
        store.global own, 1_i32
        exit
    stay:
        first: bool = equal class, 1_i32
        branch first, left, right
    left:
        a: i32 = call function1, value
        jump end(a)
    right:
        warp_barrier 613566756_i32
        b: i32 = call function1, value
        jump end(b)
    end(result: i32):";
    let function =
        "function1 \"sum\"(value: i32) -> (i32) {\nsum: i32 = warp_reduce.add -1_i32, value\nreturn sum\n}";
    check_warps(body, function, |id, warp| {
        let stays = |id: &u32| !(id - warp.start).is_multiple_of(3);
        if stays(&id) { warp.clone().filter(stays).map(value).fold(0, u32::wrapping_add) } else { 1 }
    });
}

#[test]
fn a_tree_reduction_goes_on_as_threads_exit() {
    let module = kernel(
        "global0 = shared \"sums\" size 4096 align 4",
        "sums: i64 = global_address global0
        thread_offset: i32 = mul thread, 4_i32
        wide_offset: i64 = zero_extend thread_offset
        mine: i64 = offset sums, wide_offset
        store.shared mine, id
        jump round(threads, id)
    round(count: i32, sum: i32):
        barrier
        half: i32 = shift_right_unsigned count, 1_i32
        stays: bool = less_unsigned thread, half
        branch stays, combine, leave
    combine:
        half_offset: i32 = mul half, 4_i32
        distance: i64 = zero_extend half_offset
        partner: i64 = offset mine, distance
        other: i32 = load.shared partner
        both: i32 = add sum, other
        store.shared mine, both
        jump round(half, both)
    leave:
        store.global own, sum
        return",
        "",
    );
    for threads in [1, 8, 256, 1024] {
        check(&module, &line(19, threads), |id| {
            let (start, thread) = (id - id % threads, id % threads);
            let spacing = (thread + 1).next_power_of_two();
            (thread..threads).step_by(spacing as usize).map(|thread| start + thread).sum()
        });
    }
}

#[test]
fn threads_at_different_barriers_meet() {
    let module = kernel(
        "global0 = shared \"cell\" size 4 align 4",
        "cell: i64 = global_address global0
        reads: bool = less_unsigned thread, 40_i32
        branch reads, reader, writer
    reader:
        barrier
        seen: i32 = load.shared cell
        store.global own, seen
        return
    writer:
        store.shared cell, block
        barrier
        return",
        "",
    );
    check(&module, &line(30, 41), |id| if id % 41 < 40 { id / 41 } else { 0 });
}
