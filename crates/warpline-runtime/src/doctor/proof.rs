//! Proves a device by compiling a kernel, running it on several blocks, and checking every result.

use std::mem::MaybeUninit;

use warpline_ir::{Axis, BinaryOp, Builder, Function, Op, Space, Special, Terminator, Type, Values};

use crate::compile::{Compiled, Optimized};
use crate::memory::Buffer;
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result};

const BLOCKS: u32 = 8;
const THREADS: u32 = 128;
const COUNT: usize = (BLOCKS * THREADS) as usize;

/// `values[i] = values[i] * values[i] + i`
fn build(builder: &mut Builder) {
    let values = builder.parameter(Function::ENTRY, Type::I64);
    let block = builder.value(Op::Special(Special::BlockIndex(Axis::X)), &[], Type::I32);
    let size = builder.value(Op::Special(Special::BlockSize(Axis::X)), &[], Type::I32);
    let thread = builder.value(Op::Special(Special::ThreadIndex(Axis::X)), &[], Type::I32);
    let first = builder.binary(BinaryOp::Mul, block, size);
    let index = builder.binary(BinaryOp::Add, first, thread);
    let wide = builder.resize(index, Type::I64, false);
    let offset = builder.binary_constant(BinaryOp::Mul, wide, 4);
    let address = builder.binary(BinaryOp::Add, values, offset);
    let value = builder.load(Space::Global, Type::I32, address);
    let square = builder.binary(BinaryOp::Mul, value, value);
    let result = builder.binary(BinaryOp::Add, square, index);
    builder.store(Space::Global, address, result);
    builder.terminate(Terminator::Return(Values::new()));
}

pub(super) fn run(device: &Device) -> Result<()> {
    let kernel = Compiled::uncached(device, Optimized::own("warpline_doctor", &[], build))?;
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
