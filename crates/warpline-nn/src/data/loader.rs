//! Cuts a data set into batches.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use warpline_array::Array;
use warpline_array::derivative::Arrays;
use warpline_array::extension::evaluate_all;
use warpline_lang::Float;
use warpline_runtime::backend::error;
use warpline_runtime::{Device, Error, ErrorKind, Result};

use super::order::shuffled;
use super::prefetch::Prefetched;
use crate::module::{Entry, Part, entries, with_entries};

/// Arrays whose first axes count the same samples: an array, or a tuple, array, `Vec` or `Option` of them.
pub trait Samples: Part + Arrays + Send + Sync + 'static {}

impl<B: Part + Arrays + Send + Sync + 'static> Samples for B {}

type AnyError = Box<dyn std::error::Error + Send + Sync>;
type Maker<B> = dyn Fn(&[usize], usize) -> Result<B, AnyError> + Send + Sync;

enum Source<B> {
    Arrays(B, Vec<Entry>),
    Function(Box<Maker<B>>),
}

/// Cuts a data set into batches, for [`Trainer::fit`](crate::nn::Trainer::fit) or a loop of your own.
///
/// Arrays that are on the device that wants them are gathered there, as part of what uses the batch. Otherwise a thread makes
/// and uploads batches while the last ones are used.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let device = Device::auto()?;
/// let (x, y) = (Array::<f32>::zeros([10, 3], &device), Array::arange(0, 10, 1, &device));
/// let mut sizes = Vec::new();
/// for batch in Loader::new((x, y), 4).shuffled(7).epoch(0) {
///     let (x, _y) = batch?;
///     sizes.push(x.dim(0));
/// }
/// assert_eq!(sizes, [4, 4, 2]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias = "DataLoader")]
#[must_use]
pub struct Loader<B> {
    source: Arc<Source<B>>,
    pub(super) plan: Plan,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub samples: usize,
    /// That of one rank.
    pub batch_size: usize,
    pub seed: Option<u64>,
    pub drops_last: bool,
    /// The ranks that share each batch.
    #[cfg(feature = "distributed")]
    pub group: Option<warpline_distributed::Group>,
    device: Option<Device>,
    ahead: usize,
}

impl Plan {
    #[track_caller]
    fn new(samples: usize, batch_size: usize) -> Self {
        assert!(batch_size > 0, "a loader's batch size is 0\n  help: give 1 or more");
        Self {
            samples,
            batch_size,
            seed: None,
            drops_last: false,
            #[cfg(feature = "distributed")]
            group: None,
            device: None,
            ahead: 2,
        }
    }

    /// This process's rank, and the number of ranks.
    pub fn seat(&self) -> (usize, usize) {
        #[cfg(feature = "distributed")]
        if let Some(group) = &self.group {
            return (group.rank(), group.size());
        }
        (0, 1)
    }

    /// The size of all the ranks' batches together.
    fn stride(&self) -> usize {
        self.batch_size.saturating_mul(self.seat().1)
    }

    /// This rank's part of one step's places. The first ranks take one more of those that do not divide.
    pub fn share(&self, places: &Range<usize>) -> Range<usize> {
        let ((rank, ranks), len) = (self.seat(), places.len());
        // A batch norm cannot train on one sample, so fewer ranks take two or three each, if the batch size allows that.
        let takers = (len / 2).max(len.div_ceil(self.batch_size)).clamp(1, ranks);
        let (each, spare) = (len / takers, len % takers);
        let start = |rank: usize| places.start + rank.min(takers) * each + rank.min(spare);
        start(rank)..start(rank + 1)
    }

    /// The places in the order that batches take from one place on.
    fn places_from(&self, start: usize) -> Range<usize> {
        let rest = self.samples.saturating_sub(start);
        start..start + if self.drops_last { rest - rest % self.stride() } else { rest }
    }
}

#[track_caller]
fn count_samples(arrays: &[Entry]) -> usize {
    let shapes: Vec<_> = arrays.iter().map(|entry| entry.tensor.shape()).collect();
    let count = shapes.first().and_then(|shape| shape.first());
    match count {
        Some(&count) if shapes.iter().all(|shape| shape.first() == Some(&count)) => count,
        _ => panic!(
            "a loader has arrays of the shapes {shapes:?}\n  help: the first axis of each must count the same samples"
        ),
    }
}

impl<B: Samples> Loader<B> {
    /// Batches of arrays, in their order. The last has what is left.
    ///
    /// # Panics
    ///
    /// If the arrays' first axes differ, or the size is 0.
    #[track_caller]
    pub fn new(data: B, batch_size: usize) -> Self {
        let arrays = entries(&data);
        let plan = Plan::new(count_samples(&arrays), batch_size);
        Self { source: Arc::new(Source::Arrays(data, arrays)), plan }
    }

    /// Batches that a function makes from the indices of their samples and the epoch's number, for data that must be read,
    /// padded or augmented. It may give arrays on any device.
    ///
    /// # Panics
    ///
    /// If the size is 0.
    #[doc(alias = "Dataset")]
    #[track_caller]
    pub fn from_fn(
        samples: usize,
        batch_size: usize,
        function: impl Fn(&[usize], usize) -> Result<B, Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { source: Arc::new(Source::Function(Box::new(function))), plan: Plan::new(samples, batch_size) }
    }

    /// The same with another order in each epoch, which depends on nothing but the seed and the epoch's number.
    pub fn shuffled(mut self, seed: u64) -> Self {
        self.plan.seed = Some(seed);
        self
    }

    /// The same without a last batch that is short.
    pub fn drop_last(mut self) -> Self {
        self.plan.drops_last = true;
        self
    }

    /// The same, moving each batch to a device. [`Trainer::fit`](crate::nn::Trainer::fit) moves them to the model's unasked.
    pub fn on_device(mut self, device: &Device) -> Self {
        self.plan.device = Some(device.clone());
        self
    }

    /// The same with a thread that is this many batches ahead, and not 2. With 0 there is no thread.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.plan.ahead = batches;
        self
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        self.samples().div_ceil(self.plan.stride())
    }

    /// Whether an epoch has no batch.
    pub fn is_empty(&self) -> bool {
        self.samples() == 0
    }

    /// The number of samples in an epoch's batches, on all ranks together.
    pub fn samples(&self) -> usize {
        self.plan.places_from(0).len()
    }

    /// The batches of the epoch of this number. Those that `skip` passes over are never made.
    pub fn epoch(&self, number: usize) -> Batches<B> {
        self.resumed(number, 0, None)
    }

    /// The mean of a loss or a metric over the samples of epoch 0, from a function that gives its mean over a batch.
    ///
    /// If the loader is sharded, all ranks call this, and get the mean over all their samples. It is NaN if there are none.
    ///
    /// # Errors
    ///
    /// If a batch or its metric cannot be computed, on any rank.
    ///
    /// # Panics
    ///
    /// If the function gives more than one number.
    #[doc(alias("evaluate", "metric"))]
    #[track_caller]
    pub fn mean<T: Float>(&self, mut metric: impl FnMut(&B) -> Array<T>) -> Result<f64> {
        let sum = self.epoch(0).weighted_sum(&mut |batch| metric(batch).cast());
        #[cfg(feature = "distributed")]
        let sum = self.plan.sum_over_ranks(sum);
        Ok(sum? / self.samples() as f64)
    }

    /// The same after some samples, and on a device unless one has been chosen.
    pub(crate) fn resumed(&self, epoch: usize, seen: usize, device: Option<&Device>) -> Batches<B> {
        let plan = Plan { device: self.plan.device.as_ref().or(device).cloned(), ..self.plan.clone() };
        let cursor = Cursor { places: plan.places_from(seen), plan, epoch, order: None, placed: Vec::new() };
        Batches { source: Arc::clone(&self.source), cursor, prefetched: None }
    }
}

impl<B> Clone for Loader<B> {
    fn clone(&self) -> Self {
        Self { source: Arc::clone(&self.source), plan: self.plan.clone() }
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loader").field(&self.plan).finish()
    }
}

/// A place in an epoch.
#[derive(Clone)]
struct Cursor {
    plan: Plan,
    epoch: usize,
    /// What is left of the order.
    places: Range<usize>,
    /// Made when it is first needed, and uploaded once to each device that has data.
    order: Option<Arc<[usize]>>,
    placed: Vec<Array<usize>>,
}

impl Cursor {
    fn advance(&mut self, batches: usize) -> Range<usize> {
        let start = self.places.start;
        self.places.start += self.places.len().min(batches.saturating_mul(self.plan.stride()));
        start..self.places.start
    }

    fn order(&mut self) -> Option<&[usize]> {
        let seed = self.plan.seed?;
        Some(self.order.get_or_insert_with(|| shuffled(self.plan.samples, seed, self.epoch).into()))
    }

    fn order_on(&mut self, device: &Device) -> Result<Option<Array<usize>>> {
        if let Some(order) = self.placed.iter().find(|order| order.device() == device) {
            return Ok(Some(order.clone()));
        }
        let order = self.order().map(|order| Array::from_slice(order, [order.len()], device)).transpose()?;
        self.placed.extend(order.clone());
        Ok(order)
    }

    fn gathered(&mut self, arrays: &[Entry], places: &Range<usize>) -> Result<Vec<Entry>> {
        let gather = |entry: &Entry| {
            let order = self.order_on(entry.tensor.device())?;
            Ok(Entry { tensor: entry.tensor.rows(places.clone(), order.as_ref()), ..entry.clone() })
        };
        arrays.iter().map(gather).collect()
    }

    fn delivered(&self, mut arrays: Vec<Entry>) -> Result<Vec<Entry>> {
        if let Some(device) = &self.plan.device {
            for entry in &mut arrays {
                entry.tensor = entry.tensor.to_device(device)?;
            }
        }
        Ok(arrays)
    }

    fn next<B: Samples>(&mut self, source: &Source<B>) -> Option<Result<B>> {
        let whole = self.advance(1);
        let places = self.plan.share(&whole);
        (!whole.is_empty()).then(|| match source {
            Source::Arrays(data, arrays) => {
                let arrays = self.gathered(arrays, &places)?;
                Ok(with_entries(data, self.delivered(arrays)?))
            }
            Source::Function(function) => {
                // Few functions can make a batch of nothing, so one sample shows the shapes of an empty share.
                let asked = if places.is_empty() { whole.start..whole.start + 1 } else { places.clone() };
                let indices = self
                    .order()
                    .map_or_else(|| asked.clone().collect(), |order| order[asked.clone()].to_vec());
                let batch = function(&indices, self.epoch).map_err(|cause| unmade(&indices, &*cause))?;
                evaluate_all(&batch)?;
                let mut arrays = entries(&batch);
                for entry in
                    arrays.iter_mut().filter(|entry| places.is_empty() && !entry.tensor.shape().is_empty())
                {
                    entry.tensor = entry.tensor.rows(0..0, None);
                }
                Ok(with_entries(&batch, self.delivered(arrays)?))
            }
        })
    }
}

fn unmade(indices: &[usize], cause: &(dyn std::error::Error + 'static)) -> Error {
    const MOST_SHOWN: usize = 8;
    let (shown, rest) = indices.split_at(indices.len().min(MOST_SHOWN));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    let kind = match cause.downcast_ref::<Error>() {
        Some(own) => own.kind(),
        None if cause.is::<std::io::Error>() => ErrorKind::File,
        None => ErrorKind::InvalidArgument,
    };
    error(
        kind,
        format!("a loader's function failed for the samples {shown:?}{more}"),
        &[("why", &cause.to_string())],
    )
}

/// The batches of one epoch, from [`Loader::epoch`]. After an error, it goes on with the next.
#[must_use]
pub struct Batches<B> {
    source: Arc<Source<B>>,
    cursor: Cursor,
    /// It has a cursor of its own, which is ahead.
    prefetched: Option<Prefetched<Result<B>>>,
}

impl<B: Samples> Batches<B> {
    /// The number of samples that are still to come.
    pub(crate) fn samples_left(&self) -> usize {
        self.cursor.places.len()
    }

    /// The sum of a number for each of this rank's batches, times its samples. Only the total is waited for.
    #[track_caller]
    fn weighted_sum(mut self, metric: &mut dyn FnMut(&B) -> Array<f64>) -> Result<f64> {
        let mut sum = None::<Array<f64>>;
        while let (left, Some(batch)) = (self.samples_left(), self.next()) {
            let samples = self.cursor.plan.share(&(self.samples_left()..left)).len();
            if samples > 0 {
                let value = metric(&batch?);
                assert!(
                    value.len() == 1,
                    "a loader's `mean` needs one number for each batch, and got the shape {:?}\n  help: take its `mean`",
                    value.shape()
                );
                let term = value.reshape([]) * samples as f64;
                sum = Some(sum.map_or(term.clone(), |sum| sum + term).eval()?);
            }
        }
        sum.map_or(Ok(0.0), |sum| sum.item())
    }

    fn has_work_for_a_thread(&self) -> bool {
        let Plan { device, ahead, .. } = &self.cursor.plan;
        let is_elsewhere =
            |entry: &Entry| device.as_ref().is_some_and(|device| device != entry.tensor.device());
        *ahead > 0
            && match &*self.source {
                Source::Arrays(_, arrays) => arrays.iter().any(is_elsewhere),
                Source::Function(_) => true,
            }
    }
}

impl<B: Samples> Iterator for Batches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        if self.cursor.places.is_empty() || !self.has_work_for_a_thread() {
            return self.cursor.next(&self.source);
        }
        let started = self.prefetched.take().map(Ok).unwrap_or_else(|| {
            let (mut cursor, source) = (self.cursor.clone(), Arc::clone(&self.source));
            Prefetched::new(
                Box::new(std::iter::from_fn(move || cursor.next(&source))),
                self.cursor.plan.ahead,
            )
        });
        self.cursor.advance(1);
        started.map_or_else(|cause| Some(Err(cause)), |thread| self.prefetched.insert(thread).next())
    }

    fn nth(&mut self, skipped: usize) -> Option<Result<B>> {
        if !self.cursor.advance(skipped).is_empty() {
            self.prefetched = None;
        }
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.samples_left().div_ceil(self.cursor.plan.stride());
        (len, Some(len))
    }
}

impl<B: Samples> ExactSizeIterator for Batches<B> {}

impl<B> fmt::Debug for Batches<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches")
            .field("epoch", &self.cursor.epoch)
            .field("places", &self.cursor.places)
            .finish_non_exhaustive()
    }
}
