//! Makes the batches of one epoch.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use warpline_array::Array;
use warpline_array::derivative::Arrays;
use warpline_array::extension::evaluate_all;
use warpline_runtime::backend::{caused_by, error};
use warpline_runtime::{Device, Error, ErrorKind, Result};

use super::order::shuffled;
use super::plan::Plan;
use super::prefetch::Prefetched;
use crate::module::{Entry, Part, entries, with_entries};

/// Arrays whose first axes count the same samples: an array, or a tuple, array, `Vec` or `Option` of them.
pub trait Samples: Part + Arrays + Send + Sync + 'static {}

impl<B: Part + Arrays + Send + Sync + 'static> Samples for B {}

type AnyError = Box<dyn std::error::Error + Send + Sync>;
type Maker<B> = dyn Fn(&[usize], usize) -> Result<B, AnyError> + Send + Sync;

pub(super) enum Source<B> {
    Arrays(B, Vec<Entry>),
    Function(Box<Maker<B>>),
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
                let batch = function(&indices, self.epoch).map_err(|cause| unmade(&indices, cause))?;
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

fn unmade(indices: &[usize], cause: Box<dyn std::error::Error + Send + Sync>) -> Error {
    const MOST_SHOWN: usize = 8;
    let (shown, rest) = indices.split_at(indices.len().min(MOST_SHOWN));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    let kind = match cause.downcast_ref::<Error>() {
        Some(own) => own.kind(),
        None if cause.is::<std::io::Error>() => ErrorKind::File,
        None => ErrorKind::InvalidArgument,
    };
    let headline = format!("a loader's function failed for the samples {shown:?}{more}");
    caused_by(error(kind, headline, &[("why", &cause.to_string())]), cause)
}

/// The batches of one epoch, from [`Loader::epoch`](super::Loader::epoch). After an error, it goes on with the next.
#[must_use]
pub struct Batches<B> {
    source: Arc<Source<B>>,
    cursor: Cursor,
    /// It has a cursor of its own, which is ahead.
    prefetched: Option<Prefetched<Result<B>>>,
}

impl<B: Samples> Batches<B> {
    /// Those of an epoch that follow so many of its samples.
    pub(super) fn new(source: Arc<Source<B>>, plan: Plan, epoch: usize, seen: usize) -> Self {
        let cursor = Cursor { places: plan.places_from(seen), plan, epoch, order: None, placed: Vec::new() };
        Self { source, cursor, prefetched: None }
    }

    /// The number of samples that are still to come.
    pub(crate) fn samples_left(&self) -> usize {
        self.cursor.places.len()
    }

    /// The sum of a number for each of this rank's batches, times its samples. Only the total is waited for.
    #[track_caller]
    pub(super) fn weighted_sum(mut self, metric: &mut dyn FnMut(&B) -> Array<f64>) -> Result<f64> {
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
