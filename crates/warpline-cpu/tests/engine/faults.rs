//! What stops a launch, and what it is told.

use warpline_cpu::{Fault, FaultKind, Launch, MAX_CALL_DEPTH, Program};
use warpline_ir::{FunctionId, LocationId, MessageId, Space, Verified};

use crate::harness::*;
use crate::scheduling::on_pools;

/// The function and the instruction at a location.
fn describe(module: &Verified, location: Option<LocationId>) -> String {
    let place = &module.locations[location.unwrap()];
    format!("{}: {}", place.file, place.function)
}

fn fault(module: &Verified, launch: &Launch<'_>) -> Fault {
    outcome(module, launch, &[0]).unwrap_err()
}

#[test]
fn a_panic_gives_its_values_place_callers_and_thread() {
    let module = kernel(
        "",
        "call function1, thread\nreturn",
        r#"function1 "outer"(thread: i32) {
            call function2, thread
            return
        }
        function2 "inner"(thread: i32) {
            y: i32 = block_index.y
            z: i32 = block_index.z
            product: i32 = mul y, z
            score: i32 = mul product, thread
            bad: bool = less_unsigned 25_i32, score
            branch bad, panic, fine
        panic:
            negative: i32 = negate score
            fail message1, negative, 1.5_f32, bad
        fine:
            return
        }"#,
    );
    let fault = fault(&module, &launch([2, 3, 3], [5, 4, 1]));
    let values = vec![u64::from(-26i32 as u32), 1.5f32.to_bits().into(), 1];
    assert_eq!(fault.kind, FaultKind::Panic { message: MessageId(1), values });
    assert_eq!((fault.block, fault.thread), ([0, 2, 1], [3, 2, 0]));
    assert_eq!(describe(&module, fault.location), "inner: terminator");
    let callers: Vec<_> = fault.callers.iter().map(|&call| describe(&module, Some(call))).collect();
    assert_eq!(callers, ["outer: Call(function2)", "kernel: Call(function1)"]);
}

#[test]
fn the_lowest_block_is_reported_though_others_fail_sooner() {
    let module = kernel(
        "",
        "late: bool = less_unsigned 700_i32, block
        branch late, early_panic, work(0_i32)
    early_panic:
        fail message0
    work(trip: i32):
        next: i32 = add trip, 1_i32
        more: bool = less_unsigned next, 100_i32
        branch more, work(next), check
    check:
        bad: bool = less_unsigned 44613_i32, id
        branch bad, late_panic, end
    late_panic:
        fail message1, id
    end:
        return",
        "",
    );
    on_pools(|| {
        let fault = fault(&module, &line(2000, 64));
        assert_eq!(fault.kind, FaultKind::Panic { message: MessageId(1), values: vec![44614] });
        assert_eq!((fault.block, fault.thread), ([697, 0, 0], [6, 0, 0]));
    });
}

#[test]
fn a_panic_stops_threads_that_spin_or_wait() {
    let module = kernel(
        "",
        "bad: bool = equal id, 3000_i32
        branch bad, panic, choose
    panic:
        fail message0
    choose:
        leads: bool = equal thread, 0_i32
        branch leads, spin, wait
    spin:
        flag: i32 = load.global.volatile data
        unset: bool = equal flag, 0_i32
        branch unset, spin, wait
    wait:
        barrier
        return",
        "",
    );
    on_pools(|| {
        for cooperative in [false, true] {
            let fault = fault(&module, &Launch { cooperative, ..line(20, 256) });
            assert_eq!((fault.block, fault.thread), ([11, 0, 0], [184, 0, 0]));
        }
    });
}

#[test]
fn a_panic_ends_a_launch_that_would_take_years() {
    let module = kernel("", "fail message0", "");
    let fault = run(
        &programs(&module).last().unwrap(),
        &launch([i32::MAX as u32, 65535, 65535], [256, 1, 1]),
        &[0, 0],
    );
    assert_eq!(fault.unwrap_err().block, [0; 3]);
}

#[test]
fn threads_that_can_never_meet_are_a_deadlock() {
    let pairs = [
        ("barrier", "warp_barrier -1_i32", "Barrier", "WarpBarrier"),
        ("a: i32 = shuffle.xor -1_i32, id, 1_i32", "b: i32 = match -1_i32, id", "Shuffle(Xor)", "Match"),
    ];
    for (first, second, first_name, second_name) in pairs {
        // The first block waits for ever, which must not hide the second's deadlock.
        let module = kernel(
            "",
            &format!(
                "waits: bool = equal block, 0_i32
                branch waits, spin, choose
            spin:
                flag: i32 = load.global.volatile data
                jump spin
            choose:
                low: bool = less_unsigned thread, 5_i32
                branch low, left, right
            left:
                {first}
                return
            right:
                {second}
                return"
            ),
            "",
        );
        let fault = fault(&module, &line(2, 16));
        let FaultKind::Deadlock { other } = fault.kind else { panic!("{fault}") };
        assert_eq!((fault.block, fault.thread), ([1, 0, 0], [0, 0, 0]));
        assert_eq!(
            [fault.location, other].map(|place| describe(&module, place)),
            [first_name, second_name].map(|name| format!("kernel: {name}"))
        );
    }
}

#[test]
fn accesses_outside_a_window_are_faults() {
    let declarations = "global0 = shared \"a\" size 40 align 4\nglobal1 = constant \"b\" size 40 align 4";
    let bases = [
        (Space::Shared, "shared", "global_address global0"),
        (Space::Local, "local", "slot_address slot0"),
        (Space::Constant, "constant", "global_address global1"),
    ];
    // Affine, scattered, and so far below the start that the sum wraps.
    let offsets =
        [("mul wide, 4_i64", 10, 40), ("mul square, 4_i64", 4, 64), ("mul wide, -4_i64", 1, -4i64 as u64)];
    for ((space, name, base), (offset_of, thread, offset)) in
        bases.into_iter().flat_map(|base| offsets.map(|offset| (base, offset)))
    {
        let mut accesses = vec![format!("value: i32 = load.{name} place")];
        if space != Space::Constant {
            accesses.push(format!("store.{name} place, 1_i32"));
            accesses.push(format!("old: i32 = atomic.add.{name}.block place, 1_i32"));
        }
        if offset < 1 << 32 {
            accesses
                .push(format!("generic: i64 = to_generic.{name} place\nvalue: i32 = load.generic generic"));
        }
        for access in accesses {
            let module = parse(&format!(
                "{declarations}
                kernel function0 \"kernel\"(out: i64, data: i64) {{
                    slot0 = size 40 align 4
                    thread: i32 = thread_index.x
                    wide: i64 = zero_extend thread
                    square: i64 = mul wide, wide
                    distance: i64 = {offset_of}
                    base: i64 = {base}
                    place: i64 = offset base, distance
                    {access}
                    return
                }}"
            ));
            outcome(&module, &line(3, thread), &[]).unwrap();
            let fault = fault(&module, &line(3, 32));
            assert_eq!(fault.kind, FaultKind::OutOfBounds { space, offset, bytes: 4, size: 40 }, "{access}");
            assert_eq!((fault.block, fault.thread), ([0; 3], [thread, 0, 0]));
        }
    }
}

#[test]
fn constant_memory_cannot_be_written_through_a_generic_address() {
    let body = "table: i64 = global_address global0
        place: i64 = to_generic.constant table
        store.generic place, 1_i32
        return";
    let fault = fault(&kernel("global0 = constant \"table\" size 4 align 4", body, ""), &line(1, 1));
    assert_eq!(fault.kind, FaultKind::OutOfBounds { space: Space::Constant, offset: 0, bytes: 4, size: 0 });
}

#[test]
fn endless_recursion_overflows_the_kernels_stack_and_not_the_hosts() {
    for (frame, calls) in [(0, MAX_CALL_DEPTH as usize), (64 * 1024, 8)] {
        let function =
            format!("function1 \"again\"() {{\nslot0 = size {frame} align 4\ncall function1\nreturn\n}}");
        let fault = fault(&kernel("", "call function1\nreturn", &function), &line(1, 3));
        assert_eq!((fault.kind, fault.callers.len()), (FaultKind::StackOverflow, calls));
    }
    let huge = parse(
        "kernel function0 \"kernel\"(out: i64, data: i64) {\nslot0 = size 4000000000 align 4\nreturn\n}",
    );
    assert_eq!(fault(&huge, &line(2, 2)).kind, FaultKind::StackOverflow);
}

#[test]
fn inline_ptx_is_refused_with_its_place() {
    let module = kernel("", "assembly \"membar.gl;\"\nreturn", "");
    let refusal = Program::new(&module, FunctionId(0)).unwrap_err();
    assert_eq!(refusal.to_string(), "inline PTX cannot run on the CPU");
    assert!(describe(&module, refusal.location).starts_with("kernel: Assembly"));
}
