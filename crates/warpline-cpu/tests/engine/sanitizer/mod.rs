//! The sanitizer and the guard, on faulty kernels and on correct ones.

mod addresses;
mod endings;
mod oracle;
mod races;
mod values;

use warpline_cpu::{
    Allocation, Argument, Checks, Fault, FaultKind, Finding, Heap, Launch, Sanitized, Verdict,
};
use warpline_ir::{FunctionId, Verified};

use crate::harness::{address, kernel, thread_count};

/// Declares the shared variables of [`shared_kernel`].
const SHARED: &str = r#"global0 = shared "tile" size 4096 align 16
    global1 = shared "flag" size 16 align 16"#;

/// A [`kernel`] that also has `tile`, of 1,024 words, `flag`, and `cell`, the thread's own word of the tile.
fn shared_kernel(body: &str) -> Verified {
    let addresses = "tile: i64 = global_address global0
        flag: i64 = global_address global1
        wide_thread: i64 = zero_extend thread
        cell_offset: i64 = mul wide_thread, 4_i64
        cell: i64 = offset tile, cell_offset";
    kernel(SHARED, &format!("{addresses}\n{body}"), "")
}

/// Memory that a heap knows of.
struct Array {
    words: Vec<u128>,
    entry: Allocation,
    bytes: u64,
}

impl Array {
    fn unwritten(heap: &Heap, words: usize) -> Self {
        let (bytes, mut words) = (4 * words as u64, vec![0; words.div_ceil(4) + 1]);
        Self { entry: heap.allocate(address(&mut words), bytes), words, bytes }
    }

    fn new(heap: &Heap, values: &[u32]) -> Self {
        let mut array = Self::unwritten(heap, values.len());
        values
            .iter()
            .enumerate()
            .for_each(|(index, &value)| array.words[index / 4] |= u128::from(value) << (index % 4 * 32));
        heap.write(array.entry.address(), array.bytes);
        array
    }

    fn get(&self, index: usize) -> u32 {
        (self.words[index / 4] >> (index % 4 * 32)) as u32
    }

    fn argument(&self, name: &str) -> Argument {
        Argument {
            name: name.into(),
            address: self.entry.address(),
            bytes: self.bytes,
            writable: true,
            gaps: None,
        }
    }
}

/// Runs a kernel as foreign code, with a budget of about a tenth of a second.
fn sanitize_with(
    module: &Verified,
    launch: &Launch<'_>,
    heap: &Heap,
    arrays: &[Argument],
    words: &[u64],
) -> Verdict {
    let checks = Checks { heap, arrays, budget: 10_000_000, volatile_is_atomic: false };
    // SAFETY: each buffer of the heap is an `Array`, which leaves the heap when it is dropped.
    unsafe { Sanitized::new(module, FunctionId(0)).unwrap().run(launch, words, checks) }
}

/// Runs a [`kernel`] whose `out` is unwritten and whose `data` has these values, and gives both afterwards.
fn sanitize_on(module: &Verified, launch: &Launch<'_>, data: &[u32]) -> (Verdict, [Array; 2]) {
    let heap = Heap::default();
    let arrays = [Array::unwritten(&heap, thread_count(launch)), Array::new(&heap, data)];
    let arguments = [arrays[0].argument("out"), arrays[1].argument("data")];
    (
        sanitize_with(module, launch, &heap, &arguments, &arguments.each_ref().map(|array| array.address)),
        arrays,
    )
}

fn sanitize(module: &Verified, launch: &Launch<'_>) -> Verdict {
    sanitize_on(module, launch, &[0; 64]).0
}

#[track_caller]
fn assert_clean(verdict: &Verdict) {
    assert!(verdict.fault.is_none() && verdict.warnings.is_empty(), "{verdict:#?}");
}

#[track_caller]
fn finding_of(fault: &Fault) -> &Finding {
    match &fault.kind {
        FaultKind::Found(finding) => finding,
        other => panic!("{other:?} is no finding"),
    }
}

#[track_caller]
fn finding(verdict: &Verdict) -> &Finding {
    finding_of(verdict.fault.as_ref().expect("the sanitizer finds a fault"))
}

/// `body`, for the threads in which `condition` holds. `label` must be unique in its function.
fn only_if(label: &str, condition: &str, body: &str) -> String {
    format!(
        "{label}_holds: bool = {condition}
        branch {label}_holds, {label}_then, {label}_after
    {label}_then:
        {body}
        jump {label}_after
    {label}_after:\n"
    )
}

/// Waits until the word at `address` is `value`.
fn spin(label: &str, load: &str, address: &str, value: &str) -> String {
    format!(
        "jump {label}_spin
    {label}_spin:
        {label}_seen: i32 = {load} {address}
        {label}_done: bool = equal {label}_seen, {value}
        branch {label}_done, {label}_on, {label}_spin
    {label}_on:\n"
    )
}
