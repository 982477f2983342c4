//! Hands a job to cuDNN.

use warpline_array::extension::Memory;
use warpline_runtime::Result;

use super::job::Job;

/// The result of a job, unless the library is absent or has no kernel for it.
pub(super) fn convolve(_: &Job) -> Result<Option<Memory>> {
    Ok(None)
}
