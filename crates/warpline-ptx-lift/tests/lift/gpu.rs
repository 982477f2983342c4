//! The same PTX through the driver and through the lane engine.

use std::sync::Mutex;

use warpline_cuda::{Context, DeviceMemory, Driver, JitOptions, LaunchConfig, Module, Stream};

use crate::harness::{DYNAMIC_SHARED_BYTES, complaints};
use crate::{approximations, forms, programs};

fn run(text: &str, [blocks, threads]: [u32; 2], initial: &[u8]) -> warpline_cuda::Result<Vec<u8>> {
    let context = Context::new(Driver::get().unwrap().device(0)?)?;
    let kernel = Module::from_ptx(&context, text, &JitOptions::default())?.function("test")?;
    let (stream, memory, mut bytes) =
        (Stream::new(&context)?, DeviceMemory::new(&context, initial.len())?, initial.to_vec());
    let config = LaunchConfig { shared_bytes: DYNAMIC_SHARED_BYTES, ..LaunchConfig::linear(blocks, threads) };
    // SAFETY: the kernel takes one address and stays within `memory`, and both buffers outlive the wait.
    unsafe {
        stream.copy_to_device(memory.address(), bytes.as_ptr(), bytes.len())?;
        kernel.launch(&stream, &config, &[memory.address()])?;
        stream.copy_to_host(bytes.as_mut_ptr(), memory.address(), bytes.len())?;
    }
    stream.synchronize()?;
    Ok(bytes)
}

fn gpu(text: &str, shape: [u32; 2], initial: &[u8]) -> Result<Vec<u8>, String> {
    run(text, shape, initial).map_err(|error| error.to_string())
}

/// Keeps the context alive between launches.
fn context() -> Context {
    Context::new(Driver::get().unwrap().device(0).unwrap()).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn every_form_gives_the_same_bits_on_both() {
    let (_context, record) = (context(), Mutex::new(Vec::new()));
    let problems = complaints(&forms::all(), |form| {
        let operands = form.operands();
        match form.run(&gpu, &operands) {
            Ok(expected) => {
                record.lock().unwrap().push(format!(
                    "{} {}\n",
                    form.key(),
                    forms::hash(expected.iter().copied())
                ));
                form.difference(&operands, &expected)
            }
            Err(error) => Some(format!("{}: {error}", form.text)),
        }
    });
    if let Some(path) = std::env::var_os("WARPLINE_TEST_RECORD") {
        let mut lines = record.into_inner().unwrap();
        lines.sort();
        std::fs::write(path, lines.concat()).unwrap();
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
#[ignore = "needs a GPU"]
fn approximations_are_within_the_same_bounds() {
    let _context = context();
    approximations::check(&gpu);
}

#[test]
#[ignore = "needs a GPU"]
fn programs_give_the_same_results() {
    let _context = context();
    programs::check(&gpu);
}
