//! Every case on a real GPU, for its own target and for old ones.

use std::time::{Duration, Instant};

use warpline_cuda::{Context, DeviceMemory, Driver, JitOptions, LaunchConfig, Module, Stream};
use warpline_ptx::{Options, Ptx, Target, Version, emit};

use crate::cases::{self, Case, DYNAMIC_SHARED_BYTES, KERNEL, options};

/// Far longer than any case takes.
const PATIENCE: Duration = Duration::from_secs(4);

/// The memory after the launch, or `None` if the launch does not end.
fn run(context: &Context, case: &Case, ptx: &Ptx, module: &Module) -> warpline_cuda::Result<Option<Vec<u8>>> {
    let (stream, kernel) = (Stream::new(context)?, module.function(&ptx.entry)?);
    let memory = DeviceMemory::new(context, case.memory_bytes())?;
    let mut bytes = case.memory(memory.address());
    let config = LaunchConfig {
        shared_bytes: DYNAMIC_SHARED_BYTES,
        ..LaunchConfig::linear(case.blocks, case.block_size)
    };
    // SAFETY: the arguments are the kernel's, it stays within `memory`, and both buffers outlive the waits below.
    unsafe {
        stream.copy_to_device(memory.address(), bytes.as_ptr(), bytes.len())?;
        kernel.launch(&stream, &config, &case.arguments(memory.address(), ptx.takes_mailbox()))?;
    }
    let start = Instant::now();
    while !stream.is_done()? {
        if start.elapsed() > PATIENCE {
            // Freeing any of these would wait for the kernel.
            std::mem::forget((memory, stream, kernel));
            return Ok(None);
        }
        std::thread::yield_now();
    }
    // SAFETY: the buffers have the same length, and outlive the wait on the next line.
    unsafe { stream.copy_to_host(bytes.as_mut_ptr(), memory.address(), bytes.len())? };
    stream.synchronize()?;
    Ok(Some(bytes))
}

#[test]
#[ignore = "needs a GPU"]
fn every_case_is_right_for_every_target() {
    let driver = Driver::get().unwrap();
    let context = Context::new(driver.device(0).unwrap()).unwrap();
    let (capability, version) = (context.device().capability().unwrap(), driver.version());
    let capability = (capability.major, capability.minor);
    let newest = Version::newest_for_driver((1000 * version.major + 10 * version.minor) as i32).unwrap();
    let native = Target::for_device(capability, newest).unwrap();
    let targets = [native.to_string().as_str(), "sm_80", "sm_75", "sm_70", "sm_50", "sm_30"].map(options);
    let oldest_driver = Options { newest_version: Some(Version::OLDEST), ..options("sm_30") };
    let all_options = targets
        .map(|options| Options { newest_version: Some(newest), ..options })
        .into_iter()
        .chain([oldest_driver]);
    let all_options: Vec<_> = all_options.filter(|options| options.target.runs_on(capability)).collect();

    // The driver's compiler takes most of the time, so each target gets a thread for it.
    let cases = cases::all();
    let compile = |options: Options, case: &Case| {
        let capability = options.target.capability();
        (case.first_target.runs_on(capability) && (capability >= (7, 0) || !case.needs_independent_lanes))
            .then(|| {
                let ptx = emit(&case.module, KERNEL, &options).unwrap();
                (Module::from_ptx(&context, &ptx.text, &JitOptions::default()), ptx)
            })
    };
    let compiled: Vec<Vec<_>> = std::thread::scope(|scope| {
        let (cases, compile) = (&cases, &compile);
        let spawn = |&options| scope.spawn(move || cases.iter().map(|case| compile(options, case)).collect());
        all_options
            .iter()
            .map(spawn)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .collect()
    });

    // The cases that wait on other threads are last, so a hang hides little else.
    let mut problems = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        for (options, compiled) in all_options.iter().zip(&compiled) {
            let Some((module, ptx)) = &compiled[index] else { continue };
            let place = format!("{} up to PTX {}", options.target, options.newest_version.unwrap());
            let outcome = module.as_ref().map_err(ToString::to_string);
            match outcome
                .and_then(|module| run(&context, case, ptx, module).map_err(|error| error.to_string()))
            {
                Ok(Some(memory)) => {
                    problems.extend(
                        case.mismatches(&memory, &ptx.failure_sites)
                            .iter()
                            .map(|line| format!("{place}: {line}")),
                    );
                }
                Ok(None) => {
                    // Only the end of the process stops a kernel. The harness would swallow `eprintln!`.
                    let report =
                        format!("{}\n{place}: {}: the kernel hangs\n", problems.join("\n"), case.name);
                    std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes()).unwrap();
                    std::process::abort();
                }
                Err(error) => {
                    problems.push(format!("{place}: {}: {error}", case.name));
                    assert!(context.check().is_ok(), "{}", problems.join("\n"));
                }
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
