//! Hands a job to cuDNN.

use warpline_array::extension::{Memory, Precision};
use warpline_cuda::cublas::Format;
use warpline_cudnn::{Convolution, FULL_ALIGNMENT};
use warpline_runtime::Result;

use super::job::Job;
use crate::cudnn::{self, Problem};

fn alignment(memory: &Memory) -> usize {
    1 << (memory.place().pointer::<u8>().addr() | FULL_ALIGNMENT).trailing_zeros()
}

/// The result of a job, unless the library is absent or has no kernel for it.
pub(super) fn convolve(job: &Job) -> Result<Option<Memory>> {
    if !job.device().is_gpu() || !warpline_cudnn::is_available() {
        return Ok(None);
    }
    let Job { geometry, wanted, format, .. } = *job;
    let mut alignments = [FULL_ALIGNMENT; 3];
    for (operand, memory) in wanted.others().into_iter().zip(&job.given) {
        alignments[operand as usize] = alignment(memory);
    }
    let allows_tf32 = job.allows_tf32 && format == Format::Full(Precision::F32);
    let problem = Problem::Convolution(Convolution { geometry, wanted, format, allows_tf32, alignments });
    let Some(plan) = cudnn::plan(job.device(), problem)? else { return Ok(None) };

    // SAFETY: the plan writes all of it.
    let result = unsafe { job.result() }?;
    let mut arguments: Vec<_> = job.given.iter().map(Memory::place).collect();
    arguments.insert(wanted as usize, result.place());
    // SAFETY: the operands have the geometry's shapes, and the result is new, and so fully aligned.
    unsafe { cudnn::run("convolution", plan, [&job.given, std::slice::from_ref(&result)], arguments) }?;
    Ok(Some(result))
}
