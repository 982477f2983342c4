//! Threads that wait for each other through memory all finish.

use warpline_cpu::Launch;

use crate::harness::*;

/// Runs a test with one host thread, where nothing can rely on a second, and with several.
pub fn on_pools(test: impl Fn() + Sync) {
    for threads in [1, 4] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(&test);
    }
}

#[test]
fn a_spin_lock_serves_lanes_warps_and_blocks() {
    let module = kernel(
        "",
        "jump spin
    spin:
        held: i32 = atomic.compare_swap.global.device data, 0_i32, 1_i32
        taken: bool = equal held, 0_i32
        branch taken, inside, spin
    inside:
        fence.device
        counter: i64 = offset data, 4_i64
        count: i32 = load.global counter
        more: i32 = add count, 1_i32
        store.global counter, more
        fence.device
        store.global.volatile data, 0_i32
        return",
        "",
    );
    on_pools(|| {
        for (blocks, threads) in [(1, 32), (1, 200), (40, 24)] {
            assert_eq!(outcome(&module, &line(blocks, threads), &[0, 0]).unwrap().1, [0, blocks * threads]);
        }
    });
}

/// Each thread waits until `data` holds its turn, which `turn` computes, and passes it on.
fn relay(turn: &str) -> warpline_ir::Verified {
    let body = "jump wait
    wait:
        now: i32 = load.global.volatile data
        ready: bool = equal now, turn
        branch ready, go, nap
    nap:
        sleep 100_i32
        jump wait
    go:
        store.global own, now
        next: i32 = add now, 1_i32
        store.global.volatile data, next
        return";
    kernel("", &format!("{turn}\n{body}"), "")
}

#[test]
fn threads_may_wait_for_earlier_ones_and_for_some_later_ones() {
    let backward = relay(
        "blocks: i32 = grid_size.x
        total: i32 = mul blocks, threads
        last: i32 = sub total, 1_i32
        turn: i32 = sub last, id",
    );
    on_pools(|| {
        let (out, _) = outcome(&relay("turn: i32 = add id, 0_i32"), &line(300, 5), &[0]).unwrap();
        assert_eq!(out, Vec::from_iter(0..1500));
        let (out, _) = outcome(&backward, &line(3, 600), &[0]).unwrap();
        assert_eq!(out, Vec::from_iter((0..1800).rev()));
    });
}

#[test]
fn a_loop_that_does_not_poll_still_gives_way() {
    let module = kernel(
        "global0 = shared \"flag\" size 4 align 4",
        "flag: i64 = global_address global0
        store.shared flag, 0_i32
        barrier
        waits: bool = equal thread, 0_i32
        branch waits, wait, set
    wait:
        seen: i32 = load.shared flag
        unset: bool = equal seen, 0_i32
        branch unset, wait, done
    done:
        store.global own, seen
        return
    set:
        store.shared flag, 7_i32
        return",
        "",
    );
    check(&module, &line(1, 2), |id| [7, 0][id as usize]);
}

#[test]
fn a_cooperative_launch_passes_grid_barriers() {
    // In each round every thread takes the value of the thread one block on, plus one.
    let module = kernel(
        "",
        "blocks: i32 = grid_size.x
        total: i32 = mul blocks, threads
        ahead: i32 = add id, threads
        neighbour: i32 = rem_unsigned ahead, total
        wide: i64 = zero_extend neighbour
        distance: i64 = mul wide, 4_i64
        theirs: i64 = offset out, distance
        jump round(0_i32, id)
    round(passed: i32, value: i32):
        store.global own, value
        more: bool = less_unsigned passed, 6_i32
        branch more, exchange, end
    exchange:
        first: i32 = add passed, 1_i32
        call function1, data, first, thread
        seen: i32 = load.global theirs
        second: i32 = add passed, 2_i32
        call function1, data, second, thread
        next: i32 = add seen, 1_i32
        jump round(second, next)
    end:
        return",
        r#"function1 "grid_barrier"(counter: i64, number: i32, thread: i32) {
            barrier
            leads: bool = equal thread, 0_i32
            branch leads, arrive, end
        arrive:
            fence.device
            old: i32 = atomic.add.global.device counter, 1_i32
            blocks: i32 = grid_size.x
            goal: i32 = mul blocks, number
            jump wait
        wait:
            arrived: i32 = load.global.volatile counter
            early: bool = less_unsigned arrived, goal
            branch early, wait, leave
        leave:
            fence.device
            jump end
        end:
            barrier
            return
        }"#,
    );
    on_pools(|| {
        for (blocks, threads) in [(150, 520), (70, 33)] {
            let (out, _) =
                outcome(&module, &Launch { cooperative: true, ..line(blocks, threads) }, &[0]).unwrap();
            let total = blocks * threads;
            assert!(out.into_iter().eq((0..total).map(|id| (id + 3 * threads) % total + 3)));
        }
    });
}
