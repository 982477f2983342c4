//! How a launch covers its grid, and how it behaves toward the host's threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, Mutex};

use rayon::prelude::*;
use warpline_cpu::Launch;
use warpline_ir::{Function, MessageId, Op, Scope, Space, Terminator, Type, verify};

use crate::harness::*;
use crate::scheduling::on_pools;

#[test]
fn every_thread_runs_exactly_once() {
    let mut builder = new_kernel();
    let (counts, rank) = (builder.parameter(Function::ENTRY, Type::I64), global_rank(&mut builder));
    let arguments = [element(&mut builder, counts, rank, 4), builder.constant(Type::I32, 1)];
    builder.value(
        Op::Atomic(warpline_ir::AtomicOp::Add, Space::Global, Scope::Device),
        &arguments,
        Type::I32,
    );
    builder.terminate(Terminator::Exit);
    let program = programs(&verify(module_of(builder)).unwrap()).last().unwrap();
    on_pools(|| {
        for grid in [[1, 1, 1], [0, 3, 1], [1033, 1, 1], [1, 1, 67], [1, 35, 2], [11, 3, 5]] {
            for block in BLOCKS.into_iter().chain([[4, 0, 1]]) {
                let launch = launch(grid, block);
                let mut counts = vec![0u32; thread_count(&launch) + 1];
                run(&program, &launch, &[address(&mut counts)]).unwrap();
                assert_eq!(counts.pop(), Some(0));
                assert!(counts.iter().all(|&count| count == 1), "{grid:?} of {block:?}");
            }
        }
    });
}

fn squares() -> warpline_ir::Verified {
    kernel("", "square: i32 = mul id, id\nstore.global own, square\nreturn", "")
}

#[test]
fn many_threads_may_launch_one_program_at_once() {
    let program = programs(&squares()).last().unwrap();
    let launch = |blocks: u32| {
        let mut out = vec![0u32; blocks as usize * 96];
        run(&program, &line(blocks, 96), &[address(&mut out), 0]).unwrap();
        assert!(out.into_iter().eq((0..blocks * 96).map(|id| id.wrapping_mul(id))));
    };
    on_pools(|| (1..24).into_par_iter().for_each(|size| launch(size * 50)));
    std::thread::scope(|scope| (1..6).for_each(|size| drop(scope.spawn(move || launch(size * 400)))));
}

#[test]
fn a_launch_does_not_wait_for_a_busy_pool() {
    let (pool, gate) = (rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap(), Barrier::new(2));
    pool.broadcast(|context| {
        if context.index() == 0 {
            check(&squares(), &line(1000, 64), |id| id * id);
        }
        gate.wait();
    });
}

#[test]
fn prints_reach_the_host_in_each_threads_order() {
    let body = "before: i64 = clock
        print message0, id, -2_i8
        after: i64 = clock
        forward: bool = less_equal_unsigned before, after
        print message1, id, forward
        return";
    let lines = Mutex::new(Vec::new());
    let print = |message, values: &[u64]| {
        // A print may itself launch a kernel.
        check(&squares(), &line(1, 4), |id| id * id);
        lines.lock().unwrap().push((message, values.to_vec()));
    };
    run(&programs(&kernel("", body, "")).last().unwrap(), &Launch { print: &print, ..line(2, 3) }, &[0, 0])
        .unwrap();
    let mut lines = lines.into_inner().unwrap();
    lines.sort_by_key(|(_, values)| values[0]);
    assert_eq!(
        lines,
        Vec::from_iter((0..6).flat_map(|id| [(MessageId(0), vec![id, 254]), (MessageId(1), vec![id, 1])]))
    );
}

#[test]
fn a_panic_in_the_hosts_print_reaches_the_caller() {
    // Earlier blocks wait for ever, so that any worker may be the one to print.
    let body = "last: bool = equal block, 5_i32
        branch last, speak, spin
    speak:
        print message0
        return
    spin:
        sleep 1_i32
        jump spin";
    let program = programs(&kernel("", body, "")).last().unwrap();
    on_pools(|| {
        let launch = Launch { cooperative: true, ..line(6, 1024) };
        let panic = catch_unwind(AssertUnwindSafe(|| run(&program, &launch, &[0, 0]))).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"an unexpected print"));
        check(&squares(), &line(3, 4), |id| id * id);
    });
}
