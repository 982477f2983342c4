//! The ways through a recurrence, the arrays that they take and give, and the choice between them.

use std::cell::Cell;

use warpline_array::Array;
use warpline_array::extension::unwritten;
use warpline_lang::Float;
use warpline_process::shared_local;
use warpline_runtime::{Device, Result};

use super::tiling::{Tiling, Way};
use super::unit::{Course, Kind};
use super::{persistent, stepwise};

/// The cycles of a persistent kernel's step past which cuDNN is faster in `bf16`, as measured on an H200.
const LIBRARY_CYCLES: usize = 10_000;

/// With fewer steps, gathering the parameters for cuDNN costs more than it saves.
const FEWEST_LIBRARY_STEPS: usize = 8;

/// With fewer hidden units, cuDNN is the slower for every batch that was measured.
const FEWEST_LIBRARY_UNITS: usize = 256;

/// A way to compute a recurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecurrentPath {
    /// A product and a kernel for each step.
    Stepwise,
    /// One kernel for all steps.
    Persistent,
    /// cuDNN.
    Library,
}

shared_local! {
    static PREFERRED: Cell<Option<RecurrentPath>> = Cell::new(None);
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
    /// Whether factors and results may be rounded to `bf16`.
    pub allows_bf16: bool,
    pub preferred: Option<RecurrentPath>,
}

/// The arrays of a forward recurrence. One that is absent or not wanted is empty.
pub(super) struct Forward<R: Float> {
    /// `W_hh`: `[gates × hidden, hidden]`
    pub weight: Array<R>,
    /// `W_ih x + b_ih`: `[batch × steps, gates × hidden]`, which is still to be computed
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
    /// `[batch, steps, slopes, hidden]`, which may be left unwritten past the end of a sequence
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

impl Plan {
    /// Roughly the cycles of a step's product and kernel in a graph, as measured on an H200.
    fn stepwise_cycles(&self, device: &Device) -> usize {
        let Course { batch, hidden, .. } = self.course;
        let each_cycle =
            device.shape_hints().multiprocessors as usize * if self.allows_tf32 { 400 } else { 64 };
        10_500 + 12 * hidden + batch * self.kind.gates() * hidden * hidden / each_cycle
    }

    /// The persistent kernel's tiling and its cycles, if that can run and is the faster.
    fn timed_tiling(&self, way: Way, device: &Device) -> Option<(Tiling, usize)> {
        if device.shape_hints().is_cpu || self.preferred == Some(RecurrentPath::Stepwise) {
            return None;
        }
        let is_preferred = self.preferred == Some(RecurrentPath::Persistent);
        let most_cycles = self.stepwise_cycles(device).saturating_mul(self.course.steps);
        Tiling::fastest(self.kind, self.course, way, device)
            .filter(|&(_, cycles)| is_preferred || cycles < most_cycles)
    }

    pub fn tiling(&self, way: Way, device: &Device) -> Option<Tiling> {
        self.timed_tiling(way, device).map(|(tiling, _)| tiling)
    }

    /// Whether cuDNN would be the fastest, if it is there. That is so only in `bf16`, for layers that a persistent kernel
    /// takes too long over.
    pub fn suits_library(&self, device: &Device) -> bool {
        let is_large =
            self.course.steps >= FEWEST_LIBRARY_STEPS && self.course.hidden >= FEWEST_LIBRARY_UNITS;
        let is_slow = || {
            let tiling = self.timed_tiling(Way::Forward, device);
            tiling.is_none_or(|(_, cycles)| cycles / self.course.steps > LIBRARY_CYCLES)
        };
        device.is_gpu()
            && match self.preferred {
                Some(path) => path == RecurrentPath::Library,
                None => self.allows_bf16 && is_large && is_slow(),
            }
    }

    /// Writes the results.
    ///
    /// # Safety
    ///
    /// The arrays must have the shapes that this plan gives them.
    pub unsafe fn forward<R: Float>(&self, arrays: &mut Forward<R>) -> Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe {
            match (self.tiling(Way::Forward, arrays.weight.device()), as_single(arrays)) {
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
            match (self.tiling(Way::Backward, arrays.weight.device()), as_single(arrays)) {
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
