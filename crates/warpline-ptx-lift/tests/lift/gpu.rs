//! The same PTX through the driver and through the lane engine.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use warpline_cuda::{Context, DeviceMemory, Driver, JitOptions, LaunchConfig, Module, Stream};

use crate::forms::{self, Form};
use crate::harness::{DYNAMIC_SHARED_BYTES, HEADER, complaints};
use crate::{approximations, programs};

/// Far longer than any kernel takes.
const PATIENCE: Duration = Duration::from_secs(5);

/// Loading a module costs more than compiling one of these kernels.
const FORMS_IN_A_MODULE: usize = 64;

/// Writes at once. The harness would hold `eprintln!` back, and lose it if the process is ended.
fn note(text: &str) {
    std::io::stderr().write_all(format!("{text}\n").as_bytes()).unwrap();
}

fn run(
    module: &Module,
    name: &str,
    text: &str,
    [blocks, threads]: [u32; 2],
    initial: &[u8],
) -> warpline_cuda::Result<Vec<u8>> {
    let (kernel, stream) = (module.function(name)?, Stream::new(module.context())?);
    let (memory, mut bytes) = (DeviceMemory::new(module.context(), initial.len())?, initial.to_vec());
    let config = LaunchConfig { shared_bytes: DYNAMIC_SHARED_BYTES, ..LaunchConfig::linear(blocks, threads) };
    // SAFETY: the kernel takes one address and stays within `memory`, and both buffers outlive the waits below.
    unsafe {
        stream.copy_to_device(memory.address(), bytes.as_ptr(), bytes.len())?;
        kernel.launch(&stream, &config, &[memory.address()])?;
    }
    let start = Instant::now();
    while !stream.is_done()? {
        if start.elapsed() > PATIENCE {
            // Only the end of the process stops a kernel.
            note(&format!("this kernel hangs:\n{text}"));
            std::process::abort();
        }
        std::thread::yield_now();
    }
    // SAFETY: the buffers have the same length, and outlive the wait on the next line.
    unsafe { stream.copy_to_host(bytes.as_mut_ptr(), memory.address(), bytes.len())? };
    stream.synchronize()?;
    Ok(bytes)
}

fn compare_forms(context: &Context) {
    let (forms, record, turn) = (forms::all(), Mutex::new(Vec::new()), Mutex::new(()));
    let name = |form: &Form| format!("form{}", form.key());
    let problems = complaints(&forms.chunks(FORMS_IN_A_MODULE).collect::<Vec<_>>(), |forms| {
        let kernels: String = forms.iter().map(|form| form.kernel(&name(form))).collect();
        let module =
            Module::from_ptx(context, &(HEADER.to_owned() + &kernels), &JitOptions::default()).unwrap();
        let compare = |form: &Form| {
            let gpu = |text: &str, shape, initial: &[u8]| {
                // Threads that launch and free side by side starve each other in the driver.
                let _turn = turn.lock();
                run(&module, &name(form), text, shape, initial).map_err(|error| error.to_string())
            };
            let operands = form.operands();
            let expected = form.run(&gpu, &operands).unwrap_or_else(|error| panic!("{}: {error}", form.text));
            record.lock().unwrap().push(format!(
                "{} {}\n",
                form.key(),
                forms::hash(expected.iter().copied())
            ));
            form.difference(&operands, &expected)
        };
        forms.iter().filter_map(compare).reduce(|first, next| first + "\n" + &next)
    });
    if let Some(path) = std::env::var_os("WARPLINE_TEST_RECORD") {
        let mut lines = record.into_inner().unwrap();
        lines.sort();
        std::fs::write(path, lines.concat()).unwrap();
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

/// One test, with the kernels that wait on other threads last, since one that hangs blocks the whole context.
#[test]
#[ignore = "needs a GPU"]
fn forms_approximations_and_programs_agree() {
    let (context, start) = (Context::new(Driver::get().unwrap().device(0).unwrap()).unwrap(), Instant::now());
    let gpu = |text: &str, shape, initial: &[u8]| {
        let module = Module::from_ptx(&context, text, &JitOptions::default());
        module
            .and_then(|module| run(&module, "test", text, shape, initial))
            .map_err(|error| error.to_string())
    };
    approximations::check(&gpu);
    compare_forms(&context);
    note(&format!("the approximations and the forms agree, after {:.0?}", start.elapsed()));
    programs::check(&gpu);
}
