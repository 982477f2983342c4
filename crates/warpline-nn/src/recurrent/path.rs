//! The ways through a recurrence, the arrays that they take and give, and the choice between them.

use std::cell::Cell;

use warpline_array::Array;
use warpline_array::extension::{Memory, unwritten};
use warpline_lang::{Float, Scalar};
use warpline_runtime::{Device, Result};

use super::tiling::{Tiling, Way};
use super::unit::{Course, Kind};
use super::{persistent, stepwise};

/// A way to compute a recurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecurrentPath {
    /// A product and a kernel for each step.
    Stepwise,
    /// One kernel for all steps.
    Persistent,
}

thread_local! {
    static PREFERRED: Cell<Option<RecurrentPath>> = const { Cell::new(None) };
}

/// For tests and measurements: the layers that `work` applies take this path wherever they can, even if it is slower.
pub fn with_recurrent_path<R>(path: RecurrentPath, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<RecurrentPath>);
    impl Drop for Restore {
        fn drop(&mut self) {
            PREFERRED.set(self.0);
        }
    }
    let _outer = Restore(PREFERRED.replace(Some(path)));
    work()
}

pub(super) fn preferred() -> Option<RecurrentPath> {
    PREFERRED.get()
}

/// All that is settled about a sweep before it runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub kind: Kind,
    pub course: Course,
    pub allows_tf32: bool,
    pub preferred: Option<RecurrentPath>,
}

/// The arrays of a forward recurrence. One that is absent or not wanted is empty.
pub(super) struct Forward<R: Float> {
    /// `W_hh`: `[gates × hidden, hidden]`
    pub weight: Array<R>,
    /// `W_ih x + b_ih`: `[batch × steps, gates × hidden]`
    pub projected: Array<R>,
    /// `b_hh`: `[gates × hidden]`, or absent
    pub bias: Array<R>,
    /// `[states, batch, hidden]`, or absent
    pub initial: Array<R>,
    /// `[batch]`, or absent
    pub lengths: Array<u32>,
    /// `[batch, steps, hidden]`
    pub output: Array<R>,
    /// `[states, batch, hidden]`
    pub last: Array<R>,
    /// The hidden state before each step: `[batch, steps, hidden]`, or absent with the slopes
    pub before: Array<R>,
    /// `[batch, steps, slopes, hidden]`, which is left unwritten past the end of a sequence
    pub slopes: Array<R>,
}

/// The arrays of a backward recurrence, with the shapes of their namesakes in [`Forward`].
pub(super) struct Backward<R: Float> {
    pub weight: Array<R>,
    pub slopes: Array<R>,
    pub lengths: Array<u32>,
    pub of_output: Array<R>,
    pub of_last: Array<R>,
    /// The cotangent of `W_hh h + b_hh`, for all steps.
    pub of_recurrent: Array<R>,
    /// It is absent but for a GRU, since it is the same.
    pub of_projected: Array<R>,
    pub of_initial: Array<R>,
}

/// An array for a kernel's results, or an empty one if they are not wanted.
///
/// # Safety
///
/// Each element must be written before it is read.
pub(super) unsafe fn room<R: Float>(is_wanted: bool, shape: &[usize], device: &Device) -> Array<R> {
    // SAFETY: the contract is the caller's.
    if is_wanted { unsafe { unwritten(shape, device) } } else { Array::zeros([0], device) }
}

/// An empty array for a kernel to read. Its memory has been written, since a recording takes any other that is read for
/// an input from outside, which must be the same each time.
pub(super) fn absent<T: Scalar>(device: &Device) -> Result<Array<T>> {
    let mut memory = Memory::contiguous(&Array::<T>::zeros([1], device))?;
    memory.shape[0] = 0;
    // SAFETY: it has no elements.
    Ok(unsafe { memory.into_array() })
}

impl Plan {
    /// Roughly the cycles of a step's product and kernel in a graph, as measured on an H100.
    fn stepwise_cycles(&self, device: &Device) -> usize {
        let Course { batch, hidden, .. } = self.course;
        let each_cycle =
            device.shape_hints().multiprocessors as usize * if self.allows_tf32 { 400 } else { 64 };
        8000 + 4 * hidden + batch * self.kind.gates() * hidden * hidden / each_cycle
    }

    /// The persistent kernel's tiling, if that can run and is the faster.
    fn tiling<R: Float>(&self, way: Way, device: &Device) -> Result<Option<Tiling>> {
        if size_of::<R>() != 4
            || device.shape_hints().is_cpu
            || self.preferred == Some(RecurrentPath::Stepwise)
        {
            return Ok(None);
        }
        let is_preferred = self.preferred == Some(RecurrentPath::Persistent);
        let most_cycles = self.stepwise_cycles(device).saturating_mul(self.course.steps);
        let fastest = Tiling::fastest(self.kind, self.course, way, device)?;
        Ok(fastest.filter(|&(_, cycles)| is_preferred || cycles < most_cycles).map(|(tiling, _)| tiling))
    }

    /// Writes the results.
    ///
    /// # Safety
    ///
    /// The arrays must have the shapes that this plan gives them.
    pub unsafe fn forward<R: Float>(&self, arrays: &mut Forward<R>) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe {
            match (self.tiling::<R>(Way::Forward, arrays.weight.device())?, as_single(arrays)) {
                (Some(tiling), Some(arrays)) => persistent::forward(self, tiling, arrays),
                _ => stepwise::forward(self, arrays),
            }
        }
    }

    /// Writes the cotangents.
    ///
    /// # Safety
    ///
    /// The arrays must have the shapes that this plan gives them.
    pub unsafe fn backward<R: Float>(&self, arrays: &mut Backward<R>) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe {
            match (self.tiling::<R>(Way::Backward, arrays.weight.device())?, as_single(arrays)) {
                (Some(tiling), Some(arrays)) => persistent::backward(self, tiling, arrays),
                _ => stepwise::backward(self, arrays),
            }
        }
    }
}

/// The same arrays, if they are of `f32`.
fn as_single<A: 'static>(arrays: &mut dyn std::any::Any) -> Option<&mut A> {
    arrays.downcast_mut()
}
