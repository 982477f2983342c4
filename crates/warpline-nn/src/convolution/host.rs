//! Hands a job to the CPU's native loops.

use warpline_array::extension::{Call, Memory, Precision, for_each_index};
use warpline_nn_host::convolution::Convolution;
use warpline_runtime::Result;

use super::job::Job;

/// The result of a job in `f32` or `f64`. Its weight, given or wanted, has a layer's layout.
pub(super) fn convolve(job: &Job) -> Result<Memory> {
    // SAFETY: it is returned only once all of it has been written.
    let result = unsafe { job.result() }?;
    let (&Job { geometry, wanted, format, .. }, [first, second]) = (job, &job.given);
    let threads = job.device().shape_hints().multiprocessors as usize;
    let convolution = Convolution { geometry, wanted, threads, for_each: for_each_index };
    let call = Call::new("convolution", job.device()).reads(first).reads(second).writes(&result);
    let [first, second, place] = [first, second, &result].map(Memory::place);
    // SAFETY: the call keeps the three, which are contiguous and of this type, and the result is new.
    unsafe {
        call.host(move || {
            match format.working() {
                Precision::F64 => convolution.run_f64([first.slice(), second.slice()], place.slice_mut()),
                _ => convolution.run_f32([first.slice(), second.slice()], place.slice_mut()),
            }
            Ok(())
        })?;
    }
    Ok(result)
}
