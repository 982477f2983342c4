//! Hands a job to cuDNN.

use warpline_array::extension::{Memory, Precision};
use warpline_cuda::cublas::Format;
use warpline_cudnn::{Convolution, FULL_ALIGNMENT};
use warpline_nn_host::convolution::Geometry;
use warpline_runtime::Result;

use super::job::Job;
use crate::cudnn::{self, Problem};

/// The most input channels in a group that make a poor product of matrices.
const FEW_CHANNELS: usize = 4;

/// Without tensor cores, cuBLAS on unfolded windows is as fast as cuDNN or many times faster, unless there are few
/// channels. And at a stride of 1 cuDNN may take a Winograd transform, which loses bits, without saying so.
fn is_suited(job: &Job, allows_tf32: bool) -> bool {
    let Geometry { inputs, groups, stride, .. } = job.geometry;
    allows_tf32
        || !matches!(job.format, Format::Full(_))
        || (inputs / groups <= FEW_CHANNELS && stride != [1; 3])
}

fn alignment(memory: &Memory) -> usize {
    1 << (memory.place().pointer::<u8>().addr() | FULL_ALIGNMENT).trailing_zeros()
}

/// The result of a job, unless the library is absent, slower, or has no kernel for it.
pub(super) fn convolve(job: &Job) -> Result<Option<Memory>> {
    let allows_tf32 = job.allows_tf32 && job.format == Format::Full(Precision::F32);
    if !job.device().is_gpu() || !is_suited(job, allows_tf32) || !warpline_cudnn::is_available() {
        return Ok(None);
    }
    let Job { geometry, wanted, format, .. } = *job;
    let mut alignments = [FULL_ALIGNMENT; 3];
    for (operand, memory) in wanted.others().into_iter().zip(&job.given) {
        alignments[operand as usize] = alignment(memory);
    }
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
