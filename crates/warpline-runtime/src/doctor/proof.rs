//! Proves a device by compiling a kernel, running it on several blocks, and checking every result.

use std::mem::MaybeUninit;

use crate::compile::{Compiled, Optimized};
use crate::memory::Buffer;
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result};

const BLOCKS: u32 = 8;
const THREADS: u32 = 128;
const COUNT: usize = (BLOCKS * THREADS) as usize;

/// `values[i] = values[i] * values[i] + i`
const KERNEL: &str = r#"
kernel function0 "warpline_doctor"(values: i64) {
    block: i32 = block_index.x
    size: i32 = block_size.x
    thread: i32 = thread_index.x
    first: i32 = mul block, size
    index: i32 = add first, thread
    wide: i64 = zero_extend index
    offset: i64 = mul wide, 4_i64
    address: i64 = add values, offset
    value: i32 = load.global address
    square: i32 = mul value, value
    result: i32 = add square, index
    store.global address, result
    return
}
"#;

pub(super) fn run(device: &Device) -> Result<()> {
    let kernel = Compiled::uncached(device, Optimized::from_text(KERNEL))?;
    let inputs: [u32; COUNT] = std::array::from_fn(|index| 3 * index as u32 + 2);
    // SAFETY: the upload fills it before anything reads it.
    let values = unsafe { Buffer::uninitialized(device, size_of_val(&inputs))? };
    values.upload(0, &inputs)?;
    // SAFETY: there is a value for each thread, and the buffer has no other owner.
    unsafe {
        kernel.run(
            [BLOCKS, 1, 1],
            [THREADS, 1, 1],
            0,
            &[values.address()],
            &[],
            &[&values],
            Outputs::Mutated,
        )?
    };
    let mut bytes = [MaybeUninit::new(0); 4 * COUNT];
    values.download(0, &mut bytes)?;
    // SAFETY: every byte is initialised, and any four are a `u32`.
    let results: [u32; COUNT] = unsafe { std::mem::transmute(bytes) };
    let wrong = (0..)
        .zip(inputs.into_iter().zip(results))
        .filter(|&(index, (input, result))| result != input * input + index);
    match wrong.count() {
        0 => Ok(()),
        count => Err(Error::new(
            ErrorKind::Unavailable,
            format!("{device:?} ran a kernel, and {count} of its {COUNT} results are wrong"),
        )
        .note("help", "check the GPU with `nvidia-smi -q`, and reinstall the driver")),
    }
}
