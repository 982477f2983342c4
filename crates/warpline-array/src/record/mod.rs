//! Functions of arrays that are recorded once for each shape of their input, and from then on replayed.
//!
//! `replays` keeps the state and chooses a recording, and each `replay` is one graph with its inputs and outputs.

mod replay;
mod replays;

use std::fmt;
use std::ops::Range;

use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

pub use self::replay::nothing_has_failed;
pub use self::replays::Replays;
use crate::derivative::{Arrays, all_handles, all_rebuilt};
use crate::fusion::Purpose;
use crate::schedule::Handle;

/// A function of arrays whose work is launched as one graph, for a fraction of the cost of its parts.
///
/// It is recorded at the first call with each shape of input. Later calls give it their data and replay it, with no
/// allocation and none of the function's host code.
///
/// ```
/// use warpline::Recorded;
/// use warpline::prelude::*;
///
/// let mut normalise = Recorded::new(|x: &Array<f32>| Ok(x / x.norm()));
/// for length in [3.0, 12.0] {
///     let x = Array::from_slice(&[0.0, length], [2], &Device::auto()?)?;
///     assert_eq!(normalise.call(&x)?.to_vec()?, [0.0, 1.0]);
/// }
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// So all that changes from call to call must be in the input's arrays. Reading a value, uploading one or waiting in the
/// function is an error of the kind [`Capture`](warpline_runtime::ErrorKind::Capture). So is work that depends on
/// changing host values: to find that, the function is recorded again at its calls number 2, 16, 256 and so on.
pub struct Recorded<F> {
    function: F,
    replays: Replays<()>,
}

impl<F> Recorded<F> {
    /// Wraps a function, and does not call it yet.
    pub fn new<I: Arrays, O: Arrays>(function: F) -> Self
    where
        F: Fn(&I) -> Result<O>,
    {
        Self { function, replays: Replays::new(()) }
    }

    /// The function's output, which later calls leave as it is. Within a derivative or another recording, this simply
    /// calls the function.
    ///
    /// # Errors
    ///
    /// The function's own, and if it cannot be recorded, or its input and output are not on one device.
    #[track_caller]
    pub fn call<I: Arrays, O: Arrays + Send + Sync + 'static>(&mut self, input: &I) -> Result<O>
    where
        F: Fn(&I) -> Result<O>,
    {
        let _line = at_caller();
        self.replays.replay(input, &|(), input| Ok(((), (self.function)(input)?)))
    }
}

/// A [`Recorded`] function with a state, which each step changes in place.
///
/// ```
/// use warpline::Stepper;
/// use warpline::prelude::*;
///
/// type Walk = (Array<f32>, Generator);
///
/// let device = Device::auto()?;
/// let start = (Array::zeros([1000], &device), Generator::new(7, &device));
/// let mut walk = Stepper::new(start, |(place, random): &Walk, (): &()| {
///     let mut random = random.clone();
///     let place = place + random.normal::<f32>([1000]);
///     Ok(((place, random), ()))
/// });
/// for _ in 0..100 {
///     walk.step(&())?;
/// }
/// assert!((walk.state().0.square().mean().item()? - 100.0).abs() < 20.0);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Stepper<S, F> {
    function: F,
    replays: Replays<S>,
}

impl<S: Arrays, F> Stepper<S, F> {
    /// The function takes the state and an input, and gives the next state, of the same shapes, and an output. Only the
    /// state's arrays and generators are carried on.
    pub fn new<I: Arrays, O: Arrays>(state: S, function: F) -> Self
    where
        F: Fn(&S, &I) -> Result<(S, O)>,
    {
        Self { function, replays: Replays::new(state) }
    }

    /// Takes one step. If computing the output fails, the state stays as it was.
    ///
    /// # Errors
    ///
    /// As for [`Recorded::call`], and if the state changes its shapes.
    #[track_caller]
    pub fn step<I: Arrays, O: Arrays + Send + Sync + 'static>(&mut self, input: &I) -> Result<O>
    where
        F: Fn(&S, &I) -> Result<(S, O)>,
    {
        let _line = at_caller();
        self.replays.replay(input, &self.function)
    }

    /// The state as it is now. Clones and views of its arrays keep their values, but while one lives, the next step
    /// has to be recorded again. A `copy` does not cost that.
    pub fn state(&self) -> &S {
        self.replays.state()
    }

    /// The state, for changing. The next step is recorded again.
    pub fn state_mut(&mut self) -> &mut S {
        self.replays.state_mut()
    }

    /// The last state.
    pub fn into_state(self) -> S {
        self.replays.into_state()
    }
}

impl<F> fmt::Debug for Recorded<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorded").finish_non_exhaustive()
    }
}

impl<S, F> fmt::Debug for Stepper<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stepper").finish_non_exhaustive()
    }
}

/// Starts computing all the arrays of a structure, with one schedule for each device.
pub fn evaluate_all(arrays: &impl Arrays) -> Result<()> {
    evaluate_handles(&all_handles(arrays).0)
}

/// Another structure of the same arrays. Unlike a clone, it has the same ties.
pub fn shared<A: Arrays>(arrays: &A) -> A {
    all_rebuilt(arrays, all_handles(arrays).0)
}

/// The length of the first axis of each of a structure's arrays that has one.
pub fn leading_lens(arrays: &impl Arrays) -> Vec<usize> {
    all_handles(arrays).0.iter().filter_map(|array| array.shape().first().copied()).collect()
}

/// A structure's arrays at some places of their first axes. One that has no axis stays as it is.
///
/// # Panics
///
/// If an array lacks those places.
pub fn leading_part<A: Arrays>(arrays: &A, places: Range<usize>) -> A {
    all_rebuilt(arrays, parts_of(all_handles(arrays).0, places))
}

fn parts_of(mut arrays: Vec<Handle>, places: Range<usize>) -> Vec<Handle> {
    for array in arrays.iter_mut().filter(|array| !array.shape().is_empty()) {
        assert!(places.start <= places.end && places.end <= array.shape()[0], "a part is within its array");
        *array = array.narrowed(0, places.start, places.len(), 1);
    }
    arrays
}

fn evaluate_handles(handles: &[Handle]) -> Result<()> {
    let mut rest: Vec<_> = handles.iter().collect();
    while let Some(scheduler) = rest.first().map(|first| first.scheduler()) {
        let own: Vec<_> = rest.extract_if(.., |handle| *handle.device() == scheduler.device).collect();
        scheduler.evaluate_together(&own, Purpose::Survey)?;
    }
    Ok(())
}
