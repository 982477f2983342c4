//! Failures, prints, and waits that a failure must end.

use warpline_ir::{LocationId, MessageId};
use warpline_ptx::mailbox::{Failure, MAX_VALUES, callers};

use super::{Case, Draft, Expected, PRINT_BYTES, Report, TICKET};

const MESSAGES: &str = r#"
    message0 = "first"
    message1 = "second"
    global0 = shared "tile" size 512 align 4"#;

pub fn cases() -> Vec<Case> {
    vec![
        no_failure(),
        one_failure(),
        all_fail(),
        in_calls(),
        prints(),
        too_many_prints(),
        grid_barrier(),
        dead_lock_holder("a dead lock holder", 32),
        Case { needs_independent_lanes: true, ..dead_lock_holder("a dead lock holder in the same warp", 1) },
        survivors("survivors at a barrier", "barrier"),
        survivors("survivors at a barrier in a call", "call function1"),
    ]
}

/// Whether the launch failed with this message in this thread of this block, with these values.
fn failed(report: &Report, message: u32, [block, thread]: [u32; 2], values: &[u64]) -> bool {
    report.failure.as_ref().is_some_and(|(site, failure)| {
        (site.message, failure.block, failure.thread) == (MessageId(message), [block, 0, 0], [thread, 0, 0])
            && failure.values == values
    })
}

/// Two checks with different values, of which the second fails in the thread with this index.
fn two_checks(name: &'static str, culprit: u64) -> Case {
    let body = format!(
        "inside: bool = less_unsigned index, 100000_i32
        branch inside, second_check, first_failure
    first_failure:
        fail message0, index
    second_check:
        guilty: bool = equal index, {culprit}_i32
        branch guilty, second_failure, fine
    second_failure:
        negative: i32 = negate index
        byte: i8 = truncate negative
        float: f32 = signed_to_float negative
        fail message1, guilty, byte, negative, float, -2_i16, 0xbc00_f16, -1.5_f64, wide_index
    fine:
        store.global cell0, 1_i32
        return"
    );
    let mut draft = Draft::parse(name, [4, 64], MESSAGES, &body, "");
    draft.expect_bits("the others go on", |index| (index != culprit).into());
    draft.finish()
}

fn no_failure() -> Case {
    two_checks("no failure", 999)
}

fn one_failure() -> Case {
    let report = |report: &Report| {
        let (float, double) = ((-135_f32).to_bits().into(), (-1.5_f64).to_bits());
        failed(report, 1, [2, 7], &[1, 0x79, 0xffff_ff79, float, 0xfffe, 0xbc00, double, 135])
    };
    Case { report, ..two_checks("one failure", 135) }
}

/// The record is one thread's, not a mixture, and values beyond its room are dropped.
fn all_fail() -> Case {
    let values: String = (0..MAX_VALUES + 3).map(|n| format!(", value{n}")).collect();
    let sums: String = (0..MAX_VALUES + 3).map(|n| format!("value{n}: i32 = add index, {n}_i32\n")).collect();
    let draft =
        Draft::parse("every thread fails", [64, 256], MESSAGES, &format!("{sums}fail message1{values}"), "");
    let report = |report: &Report| {
        let Some((_, failure)) = &report.failure else { return false };
        let [block, thread] = [failure.block[0], failure.thread[0]];
        let values: Vec<u64> = (u64::from(256 * block + thread)..).take(MAX_VALUES).collect();
        failed(report, 1, [block, thread], &values)
    };
    Case { report, ..draft.finish() }
}

fn in_calls() -> Case {
    let body = "
        result: i32 = call function1, index
        store.global cell0, result
        return";
    let after = r#"
        function1 "outer"(n: i32) -> (i32) never_inline {
            call function2, n
            return 1_i32
        }
        function2 "inner"(n: i32) never_inline {
            guilty: bool = equal n, 70_i32
            branch guilty, failure, fine
        failure:
            fail message0
        fine:
            return
        }"#;
    let mut draft = Draft::parse("a failure in a call", [2, 64], MESSAGES, body, after);
    draft.expect_bits("the others go on", |index| (index != 70).into());
    let report = |report: &Report| {
        let [outer, inner] = [7, 9].map(LocationId);
        let callers = |(_, failure): &(_, Failure)| callers(failure.path, &[Some(outer), Some(inner)]);
        failed(report, 0, [1, 6], &[]) && report.failure.as_ref().map(callers) == Some(vec![inner, outer])
    };
    Case { report, ..draft.finish() }
}

/// Lanes and a whole warp fail at two sites in a loop, and the rest go on through barriers and shuffles.
fn survivors(name: &'static str, barrier: &str) -> Case {
    let body = format!(
        "tile: i64 = global_address global0
        half_row: i64 = shift_right_unsigned row, 1_i64
        own: i64 = offset tile, half_row
        last: i64 = offset tile, 508_i64
        warp: i32 = shift_right_unsigned thread, 5_i32
        jump round(0_i32, 0_i32)
    round(n: i32, total: i32) unroll 1:
        odd: i32 = and thread, 1_i32
        is_odd: bool = equal odd, 1_i32
        branch is_odd, lane_check, meet
    lane_check:
        victim: i32 = mul n, 11_i32
        lane_fails: bool = equal thread, victim
        branch lane_fails, lane_failure, meet
    lane_failure:
        fail message0, n
    meet:
        store.shared own, n
        {barrier}
        seen: i32 = load.shared last
        {barrier}
        warp_fails: bool = equal warp, 2_i32
        branch warp_fails, warp_failure, count
    warp_failure:
        fail message1, n, warp
    count:
        shared: i32 = shuffle.index -1_i32, seen, 0_i32
        present: i32 = warp_reduce.add -1_i32, 1_i32
        sum: i32 = add total, shared
        next: i32 = add n, 1_i32
        again: bool = less_unsigned next, 4_i32
        branch again, round(next, sum), done
    done:
        store.global cell0, sum
        store.global cell1, present
        return"
    );
    let after = "function1 \"synchronise\"() never_inline {\nbarrier\nreturn\n}";
    let mut draft = Draft::parse(name, [1, 128], MESSAGES, &body, after);
    let if_alive = |thread: u64, bits: u64| if matches!(thread, 11 | 33 | 64..96) { 0 } else { bits };
    draft.expect_bits("what they passed through shared memory", |thread| if_alive(thread, 6));
    draft.expect_bits("the lanes left", |thread| if_alive(thread, if thread < 64 { 31 } else { 32 }));
    Case { report: |report| report.failure.is_some(), ..draft.finish() }
}

/// A wait on the table's first word, which sets `cell1` if it has to give up by itself. So a
/// fault in the polling is a mismatch, not a hang. A thread that gets through fails.
fn wait_until(observation: &str, goal: u32) -> String {
    format!(
        "wait(tries: i32):
        seen: i32 = {observation}
        arrived: bool = equal seen, {goal}_i32
        branch arrived, after, retry
    retry:
        more: i32 = add tries, 1_i32
        patient: bool = less_unsigned more, 300000_i32
        branch patient, wait(more), give_up
    give_up:
        store.global cell1, 1_i32
        return
    after:
        unlucky: bool = less_unsigned index, 1000_i32
        branch unlucky, late_failure, end
    late_failure:
        fail message1, index
    end:
        return"
    )
}

fn waiting_case(mut draft: Draft, report: super::ReportCheck) -> Case {
    draft.expect("the word waited on", |_| Expected::Anything);
    draft.expect_bits("a thread gave up waiting", |_| 0);
    Case { report, ..draft.finish() }
}

/// The first thread to take the lock fails with it. Every `stride`th thread competes.
fn dead_lock_holder(name: &'static str, stride: u32) -> Case {
    let body = format!(
        "place: i32 = rem_unsigned index, {stride}_i32
        competes: bool = equal place, 0_i32
        branch competes, check, end
    check:
        inside: bool = less_unsigned index, 100000_i32
        branch inside, wait(0_i32), outside
    outside:
        fail message0, index
    {}",
        wait_until("call function1, table", 0)
    );
    let after = r#"
        function1 "try_lock"(lock: i64) -> (i32) never_inline {
            old: i32 = atomic.compare_swap.global.device lock, 0_i32, 1_i32
            return old
        }"#;
    let draft = Draft::parse(name, [2, 64], MESSAGES, &body, after);
    waiting_case(draft, |report| {
        report.failure.as_ref().is_some_and(|(site, _)| site.message == MessageId(1))
    })
}

/// A thread of the first block fails before it arrives, while the rest of its warp waits.
fn grid_barrier() -> Case {
    let body = format!(
        "guilty: bool = equal index, 5_i32
        branch guilty, failure, arrive
    failure:
        fail message0, index
    arrive:
        before: i32 = atomic.add.global.device table, 1_i32
        jump wait(0_i32)
    {}",
        wait_until("load.global.volatile table", 128)
    );
    let draft = Draft::parse("a thread missing from a grid barrier", [2, 64], MESSAGES, &body, "");
    waiting_case(draft, |report| failed(report, 0, [0, 5], &[5]))
}

fn prints() -> Case {
    let body = "
        call function1, index
        print message1
        return";
    let after = r#"
        function1 "say"(n: i32) never_inline {
            negative: i32 = negate n
            byte: i8 = truncate negative
            print message0, n, byte, true, 1.0_f32
            return
        }"#;
    let report = |Report { failure, prints }: &Report| {
        let mut found: Vec<_> = prints
            .entries
            .iter()
            .map(|print| (print.message.0, print.ticket, print.values.clone()))
            .collect();
        found.sort();
        let first = (0..80_u64).map(|n| (0, TICKET, vec![n, n.wrapping_neg() & 0xff, 1, 0x3f80_0000]));
        let expected: Vec<_> = first.chain(vec![(1, TICKET, vec![]); 80]).collect();
        failure.is_none() && prints.lost_bytes == 0 && found == expected
    };
    Case { report, ..Draft::parse("prints", [2, 40], MESSAGES, body, after).finish() }
}

/// Prints of six words leave four over at the end, which must not be read as two empty prints.
fn too_many_prints() -> Case {
    let draft = Draft::parse(
        "too many prints",
        [4, 128],
        MESSAGES,
        "print message1, index, index, index, 7_i32\nreturn",
        "",
    );
    let report = |Report { prints, .. }: &Report| {
        let fitted = PRINT_BYTES / 48;
        let whole =
            prints.entries.iter().all(|print| matches!(print.values[..], [a, b, c, 7] if a == b && b == c));
        whole && prints.entries.len() == fitted && prints.lost_bytes == 48 * (512 - fitted as u64)
    };
    Case { report, ..draft.finish() }
}
