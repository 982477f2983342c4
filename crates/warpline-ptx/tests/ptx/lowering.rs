//! The lowered IR of every case, run on the CPU.

use warpline_cpu::{Launch, Program};
use warpline_ir::{Comparison, Op, verify};
use warpline_ptx::lower;

use crate::cases::{self, Case, DYNAMIC_SHARED_BYTES, KERNEL, options};

fn mismatches(case: &Case, target: &str) -> Vec<String> {
    let (mut module, sites) = lower(&case.module, KERNEL, &options(target)).unwrap();
    let blocks = module.functions.values_mut().flat_map(|function| function.blocks.values_mut());
    for instruction in blocks.flat_map(|block| &mut block.instructions) {
        // The only PTX that lowering adds asks whether an address is local. No case shares a generic
        // address between threads, so either answer is good, and each target tries one.
        if matches!(instruction.op, Op::Assembly(_)) {
            instruction.op =
                Op::Compare(if target == "sm_30" { Comparison::NotEqual } else { Comparison::Equal });
            instruction.arguments.push(instruction.arguments[0]);
        }
    }
    let takes_mailbox =
        module.functions[KERNEL].parameters().len() > case.module.functions[KERNEL].parameters().len();
    let module = verify(module).unwrap_or_else(|error| panic!("{}: {error}", case.name));
    let program = Program::new(&module, KERNEL).unwrap();

    let mut allocation = vec![0_u8; case.memory_bytes() + 16];
    let start = allocation.as_ptr().addr().wrapping_neg() % 16;
    let memory = &mut allocation[start..start + case.memory_bytes()];
    memory.copy_from_slice(&case.memory(memory.as_ptr().addr() as u64));
    let address = memory.as_mut_ptr().expose_provenance() as u64;
    let launch = Launch {
        grid: [case.blocks, 1, 1],
        block: [case.block_size, 1, 1],
        dynamic_shared_bytes: DYNAMIC_SHARED_BYTES,
        cooperative: true,
        print: &|_, _| panic!("a print was not lowered"),
    };
    // SAFETY: the kernel stays within `memory`, which is aligned and which nothing else uses meanwhile.
    match unsafe { program.run(&launch, &case.arguments(address, takes_mailbox)) } {
        Ok(()) => case.mismatches(memory, &sites),
        Err(fault) => vec![format!("{}: {fault:?}", case.name)],
    }
}

#[test]
fn lowering_keeps_the_meaning_of_every_case() {
    let mut problems = Vec::new();
    for case in cases::all().iter().filter(|case| !case.needs_gpu) {
        for target in ["sm_30", "sm_90"] {
            if case.first_target.runs_on(options(target).target.capability()) {
                problems.extend(mismatches(case, target).iter().map(|line| format!("{target}: {line}")));
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
