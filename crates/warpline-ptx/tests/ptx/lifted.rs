//! The PTX of every case, read back and run on the CPU.

use warpline_cpu::{Launch, Program};
use warpline_ptx::emit;
use warpline_ptx_lift::Linked;
use warpline_ptx_syntax::Source;

use crate::cases::{self, Case, DYNAMIC_SHARED_BYTES, KERNEL, options};

/// The part of an allocation that is aligned as a device's are.
fn aligned(allocation: &mut [u8]) -> &mut [u8] {
    let (start, size) = (allocation.as_ptr().addr().wrapping_neg() % 256, allocation.len() - 256);
    &mut allocation[start..start + size]
}

fn mismatches(case: &Case, target: &str) -> Vec<String> {
    let ptx = emit(&case.module, KERNEL, &options(target)).unwrap();
    let linked = Linked::new(vec![Source::decode(case.name, ptx.text.as_bytes()).unwrap()]).unwrap();
    let sizes = linked.segments().iter().map(|segment| segment.size as usize).chain([case.memory_bytes()]);
    let mut allocations: Vec<_> = sizes.map(|size| vec![0; size + 256]).collect();
    let mut segments: Vec<_> = allocations.iter_mut().map(|allocation| aligned(allocation)).collect();
    let mut addresses: Vec<_> =
        segments.iter_mut().map(|bytes| bytes.as_mut_ptr().expose_provenance() as u64).collect();
    let (memory, address) = segments.pop().zip(addresses.pop()).unwrap();
    memory.copy_from_slice(&case.memory(address));
    for (index, segment) in segments.iter_mut().enumerate() {
        segment.copy_from_slice(&linked.initial_bytes(index, &addresses).unwrap());
    }

    let kernel = linked.lift(&ptx.entry, &addresses).unwrap();
    let launch = Launch {
        grid: [case.blocks, 1, 1],
        block: [case.block_size, 1, 1],
        dynamic_shared_bytes: DYNAMIC_SHARED_BYTES,
        cooperative: true,
        print: &|_, _| panic!("emitted PTX does not call `vprintf`"),
    };
    let program = Program::new(&kernel.module, kernel.entry).unwrap();
    // SAFETY: the kernel stays within these allocations, which are aligned and which nothing else uses meanwhile.
    match unsafe { program.run(&launch, &case.arguments(address, ptx.takes_mailbox())) } {
        Ok(()) => case.mismatches(memory, &ptx.failure_sites),
        Err(fault) => vec![format!("{}: {fault:?}", case.name)],
    }
}

#[test]
fn emitting_and_lifting_keep_the_meaning_of_every_case() {
    let mut problems = Vec::new();
    for case in cases::all() {
        for target in ["sm_30", "sm_90"] {
            if case.first_target.runs_on(options(target).target.capability()) {
                problems.extend(mismatches(&case, target).iter().map(|line| format!("{target}: {line}")));
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
