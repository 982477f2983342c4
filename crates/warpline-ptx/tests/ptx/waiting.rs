//! Which loops watch for a failure elsewhere in the launch.

use warpline_ir::{Access, Module, Op, verify};
use warpline_ptx::lower;

use crate::cases::{KERNEL, options};

/// The number of polls in a kernel that can fail, whose `body` may go to `failure` and `end`.
fn polls(body: &str) -> usize {
    let text = format!(
        r#"message0 = "failed"
        kernel function0 "test"(p: i64, n: i32, fine: bool) {{
            slot0 = size 4 align 4
            local: i64 = slot_address slot0
            branch fine, head(0_i32), failure
        head(i: i32):
            next: i32 = add i, 1_i32
            more: bool = less_unsigned next, n
            {body}
        failure:
            fail message0
        end:
            return
        }}
        function1 "peek"(p: i64) -> (i32) {{
            value: i32 = load.global.volatile p
            return value
        }}"#
    );
    let module = verify(text.parse::<Module>().unwrap()).unwrap();
    let (lowered, _) = lower(&module, KERNEL, &options("sm_30")).unwrap();
    let kernel = &lowered.functions[KERNEL];
    // A poll is a volatile load that is compared with the ticket. The tail has one such load too.
    let ticket = kernel.parameters().last().unwrap();
    let looks = kernel.blocks.values().filter(|block| match &block.instructions[..] {
        [.., load, compare] => {
            matches!(load.op, Op::Load(_, Access::Volatile)) && compare.arguments.contains(ticket)
        }
        _ => false,
    });
    looks.count() - 1
}

fn until(observation: &str) -> String {
    format!("{observation}\nzero: bool = equal seen, 0_i32\nbranch zero, head(next), end")
}

#[test]
fn loops_that_wait_are_polled() {
    let observations = [
        "seen: i32 = load.global.volatile p",
        "seen: i32 = atomic.swap.global.device p, 1_i32",
        "seen: i32 = call function1, p",
        "barrier\nseen: i32 = load.shared p",
        "first: i32 = load.global.volatile p\nseen: i32 = shuffle.index -1_i32, first, 0_i32",
        "first: i32 = load.global.volatile p\nstore.local local, first\nseen: i32 = load.local local",
        // The exit depends on the observation only through the path taken.
        "first: i32 = load.global.volatile p
        set: bool = equal first, 1_i32
        branch set, join(1_i32), join(0_i32)
        join(seen: i32):",
    ];
    for observation in observations {
        assert_eq!(polls(&until(observation)), 1, "{observation}");
    }
}

#[test]
fn a_wait_is_polled_however_it_ends() {
    let observe = "seen: i32 = load.global.volatile p\nzero: bool = equal seen, 0_i32\n";
    let endings = [
        "branch zero, head(next), failure",
        "branch zero, retry, end\nretry:\nbranch more, head(next), end",
        "branch zero, head(i), count\ncount:\nbranch true, end, end",
        "branch more, left, right\nleft:\njump right\nright:\nbranch zero, left, end",
    ];
    for ending in endings {
        assert_eq!(polls(&format!("{observe}{ending}")), 1, "{ending}");
    }
}

#[test]
fn other_loops_are_left_alone() {
    let bodies = [
        "old: i32 = atomic.add.global.device p, 1_i32",
        "old: f64 = atomic.max_float.global.device p, 1.0_f64",
        "barrier\nseen: i32 = load.shared p",
        "old: i32 = atomic.add.global.device p, 1_i32\nfits: bool = less_unsigned old, n\nbranch fits, latch, failure\nlatch:",
        "old: i32 = atomic.add.global.device p, 1_i32
        first: bool = equal old, 0_i32
        branch first, once, latch
        once:\njump latch\nlatch:",
    ];
    for body in bodies {
        assert_eq!(polls(&format!("{body}\nbranch more, head(next), end")), 0, "{body}");
    }
    assert_eq!(polls(&until("seen: i32 = load.global p")), 0);
}
