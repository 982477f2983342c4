//! Accesses that must not be made at all.

use warpline_cpu::{Action, Argument, Fault, FaultKind, Finding, Heap, Launch, Place, Problem, Program};
use warpline_ir::{FunctionId, Space};

use super::*;
use crate::harness::{address, line};

/// The problem, and the name and offset of the place.
#[track_caller]
fn refusal(finding: &Finding) -> (Problem, Option<(&str, i64)>) {
    let Finding::Access { problem, place, .. } = finding else { panic!("{finding:?}") };
    (*problem, place.as_ref().map(|place| (&*place.name, place.offset)))
}

#[test]
fn an_access_past_either_end_names_its_array_however_far_it_goes() {
    for space in ["global", "generic"] {
        for offset in [256, -4, 1 << 20, 1 << 32, 1 << 34, -(1 << 34), 1 << 40, 1 << 44_i64] {
            let body = format!("far: i64 = offset data, {offset}_i64\nvalue: i32 = load.{space} far\nreturn");
            assert_eq!(
                refusal(finding(&sanitize(&kernel("", &body, ""), &line(1, 1)))),
                (Problem::OutOfBounds, Some(("data", offset)))
            );
        }
    }
}

#[test]
fn an_index_that_reaches_another_array_is_out_of_bounds_of_its_own() {
    let heap = Heap::default();
    let (mut out, mut data) = (Array::new(&heap, &[0; 4]), Array::new(&heap, &[0; 4]));
    let distance = address(&mut out.words).wrapping_sub(address(&mut data.words)) as i64;
    let module =
        kernel("", &format!("far: i64 = offset data, {distance}_i64\nstore.global far, 1_i32\nreturn"), "");
    let arrays = [out.argument("out"), data.argument("data")];
    let verdict =
        sanitize_with(&module, &line(1, 1), &heap, &arrays, &[arrays[0].address, arrays[1].address]);
    assert_eq!(
        (refusal(finding(&verdict)), out.get(0)),
        ((Problem::OutOfBounds, Some(("data", distance))), 0)
    );
}

#[test]
fn the_first_thread_that_is_out_of_bounds_is_blamed() {
    let verdict = sanitize(
        &kernel("", "at: i64 = offset data, own_offset\nstore.global at, id\nreturn", ""),
        &line(5, 24),
    );
    let place = Some(Place { name: "data".into(), space: Space::Global, offset: 256, size: 256 });
    assert!(
        matches!(finding(&verdict), Finding::Access { action: Action::Write, bytes: 4, place: found, .. } if *found == place)
    );
    let Fault { block, thread, .. } = verdict.fault.unwrap();
    assert_eq!((block, thread), ([2, 0, 0], [16, 0, 0]));
}

#[test]
fn shared_variables_and_slots_do_not_run_into_each_other() {
    for (base, offset, name) in [
        ("tile", 4096, "shared variable `tile`"),
        ("flag", -4, "shared variable `flag`"),
        ("tile", -8, "shared variable `tile`"),
    ] {
        for access in ["store.shared at, 1_i32", "any: i64 = to_generic.shared at\nstore.generic any, 1_i32"]
        {
            let module = shared_kernel(&format!("at: i64 = offset {base}, {offset}_i64\n{access}\nreturn"));
            assert_eq!(
                refusal(finding(&sanitize(&module, &line(1, 1)))),
                (Problem::OutOfBounds, Some((name, offset)))
            );
        }
    }
    let callee = r#"function1 "callee"(outer: i64, offset: i64) {
        slot0 = size 8 align 4
        slot1 = size 8 align 4
        first: i64 = slot_address slot0
        at: i64 = offset first, offset
        store.local outer, 1_i32
        store.local at, 1_i32
        return
    }"#;
    for (offset, is_inside) in [(4, true), (8, false), (-4, false)] {
        let body = format!(
            "slot0 = size 4 align 4\nouter: i64 = slot_address slot0\ncall function1, outer, {offset}_i64\nreturn"
        );
        match sanitize(&kernel("", &body, callee), &line(1, 40)) {
            verdict if is_inside => assert_clean(&verdict),
            verdict => assert_eq!(
                refusal(finding(&verdict)),
                (Problem::OutOfBounds, Some(("a local variable", offset)))
            ),
        }
    }
}

#[test]
fn dynamic_shared_memory_ends_where_the_launch_says() {
    let body = "start: i64 = global_address global0\nat: i64 = offset start, own_offset\nstore.shared at, id\nreturn";
    let module = kernel(r#"global0 = shared "extern" align 16"#, body, "");
    assert_clean(&sanitize(&module, &Launch { dynamic_shared_bytes: 128, ..line(1, 32) }));
    let verdict = sanitize(&module, &Launch { dynamic_shared_bytes: 32, ..line(1, 32) });
    assert_eq!(refusal(finding(&verdict)), (Problem::OutOfBounds, Some(("dynamic shared memory", 32))));
}

#[test]
fn each_access_is_aligned_to_its_whole_size() {
    for (access, offset) in [
        ("a: i16 = load.global at", 1),
        ("store.global at, 0_i64", 4),
        ("a: i32, b: i32, c: i32, d: i32 = load.global at", 8),
        ("a: i32 = atomic.add.global.device at, 1_i32", 2),
        ("copy_async.8 tile, at", 4),
    ] {
        let module = shared_kernel(&format!("at: i64 = offset data, {offset}_i64\n{access}\nreturn"));
        assert_eq!(
            refusal(finding(&sanitize(&module, &line(1, 1)))),
            (Problem::Misaligned, Some(("data", offset))),
            "{access}"
        );
    }
}

#[test]
fn a_pointer_is_good_until_its_array_is_freed() {
    let (heap, module) = (Heap::default(), kernel("", "store.global own, 7_i32\nreturn", ""));
    let Array { mut words, entry, .. } = Array::unwritten(&heap, 4);
    let stale = entry.address();
    assert_clean(&sanitize_with(&module, &line(1, 4), &heap, &[], &[stale, 0]));
    assert_eq!(words[0] as u32, 7);
    drop(entry);
    let _same_memory = heap.allocate(address(&mut words), 16);
    let verdict = sanitize_with(&module, &line(1, 4), &heap, &[], &[stale, 0]);
    assert_eq!(refusal(finding(&verdict)), (Problem::Freed, Some(("an array that has been freed", 0))));
    assert_eq!(
        refusal(finding(&sanitize_with(&module, &line(1, 4), &heap, &[], &[0, 0]))),
        (Problem::OutOfBounds, None)
    );
}

#[test]
fn a_kernel_keeps_to_the_parts_of_a_buffer_that_it_is_given() {
    let (heap, module) = (Heap::default(), kernel("", "store.global own, 7_i32\nreturn", ""));
    let array = Array::new(&heap, &[0; 16]);
    let (whole, front) = (
        Argument { writable: false, ..array.argument("whole") },
        Argument { bytes: 16, ..array.argument("front") },
    );
    let run = |arrays: &[Argument], threads| {
        sanitize_with(&module, &line(1, threads), &heap, arrays, &[array.entry.address(), 0])
    };
    assert_clean(&run(&[whole.clone(), front.clone()], 4));
    assert_eq!(refusal(finding(&run(&[whole, front.clone()], 5))), (Problem::ReadOnly, Some(("whole", 16))));
    assert_eq!(refusal(finding(&run(&[front], 5))), (Problem::OutOfBounds, Some(("front", 16))));
}

#[test]
fn the_guard_lets_through_only_what_is_within_the_arrays() {
    let mut memory = vec![0_u128; 64];
    let start = address(&mut memory) + 256;
    let arrays = [Argument { name: "out".into(), address: start, bytes: 256, writable: true, gaps: None }];
    // The addresses are affine, scattered, and of mixed spaces.
    let forms = [
        "store.global at, 1_i32",
        "turned: i64 = xor at, 4_i64\nstore.global turned, 1_i32",
        "odd: i32 = and id, 1_i32\nis_odd: bool = equal odd, 1_i32\nany: i64 = to_generic.shared cell
        mixed: i64 = select is_odd, any, at\nstore.generic mixed, 1_i32",
    ];
    for form in forms {
        let program =
            Program::new(&shared_kernel(&format!("at: i64 = add own, data\n{form}\nreturn")), FunctionId(0))
                .unwrap();
        // SAFETY: the array is within `memory`.
        let run = |threads, shift: i64| unsafe {
            program.run_guarded(&line(2, threads), &[start, shift as u64], &arrays)
        };
        run(32, 0).unwrap();
        for (threads, shift, problem) in [
            (33, 0, Problem::OutOfBounds),
            (1, -8, Problem::OutOfBounds),
            (32, 1 << 45, Problem::OutOfBounds),
            (8, 2, Problem::Misaligned),
        ] {
            assert_eq!(refusal(finding_of(&run(threads, shift).unwrap_err())).0, problem, "{form}");
        }
    }
    assert!(memory[..16].iter().chain(&memory[32..]).all(|&words| words == 0));

    let guarded = |access: &str| {
        let program = Program::new(&shared_kernel(&format!("{access}\nreturn")), FunctionId(0)).unwrap();
        // SAFETY: there are no arrays.
        unsafe { program.run_guarded(&line(1, 32), &[0, 0], &[]) }.unwrap_err()
    };
    assert_eq!(
        refusal(finding_of(&guarded(
            "at: i64 = add cell, 2_i64\nold: i32 = atomic.add.shared.block at, 1_i32"
        )))
        .0,
        Problem::Misaligned
    );
    assert_eq!(
        refusal(finding_of(&guarded("any: i64 = to_generic.shared cell\nstore.global any, 1_i32"))).0,
        Problem::OutOfBounds
    );
    assert!(matches!(guarded("store.shared 8192_i64, 1_i32").kind, FaultKind::OutOfBounds { .. }));
}
