//! A training step that all ranks take together.
//!
//! Each rank makes the same collectives in each step, whatever its batch, also an empty one, and whether it records or
//! replays: first the ranks' weights and losses, then the buckets, and last the states that are not floats.

use warpline_array::derivative::{Arrays, vjp};
use warpline_array::extension::{as_one_graph, shared};
use warpline_array::{Array, Generator, Zip};
use warpline_distributed::Group;
use warpline_lang::Float;
use warpline_macros::device_fn;
use warpline_runtime::backend::{error, is_capturing};
use warpline_runtime::profile::{at_caller, range};
use warpline_runtime::{ErrorKind, Result};

use super::buckets::{Buckets, DEFAULT_BUCKET_BYTES, Weight, expect_weight, zeros_like};
use super::modules::trainable;
use super::team::Team;
use crate::module::{Entry, Module, Role, Tensor, entries, with_entries};
use crate::optimizer::Optimizer;
use crate::pass::Pass;
use crate::training::Trainer;
use crate::training::gradient::{first_micro_batch, loss_and_gradient};
use crate::training::trainer::Progress;

/// How a trainer's ranks exchange their gradients.
pub(in crate::training) struct Exchange {
    pub(super) bucket_bytes: usize,
    /// Whether the ranks have found their trainers alike, and none has been edited since.
    pub(super) is_compared: bool,
    /// The first step makes them.
    buckets: Option<Buckets>,
    /// How many steps `fit` takes until the ranks next read their losses.
    pub(super) steps_to_reading: f64,
}

impl Exchange {
    pub fn new() -> Self {
        Self { bucket_bytes: DEFAULT_BUCKET_BYTES, is_compared: false, buckets: None, steps_to_reading: 0.0 }
    }

    pub fn forget(&mut self) {
        (self.is_compared, self.buckets) = (false, None);
    }
}

/// The batch unless it is empty, its weight, and the learning rate.
type Input<B> = (Option<B>, Array<f64>, Array<f64>);

/// What one rank's batch gives, or all ranks' together.
struct Findings {
    loss: Array<f64>,
    gradient: Vec<Entry>,
    /// The model, with the pass's updates to its states.
    model: Vec<Entry>,
}

impl<M: Module, O: Optimizer, F> Trainer<M, O, F> {
    /// The same, averaging gradients in buckets of at most this many bytes, and not 25 MiB. A larger parameter has one to itself.
    ///
    /// On GPUs, a bucket is sent while the rest of the backward pass runs. Smaller ones start sooner, and larger ones take
    /// fewer calls.
    #[doc(alias = "bucket_cap_mb")]
    #[must_use]
    pub fn with_bucket_bytes(mut self, bytes: usize) -> Self {
        self.exchange.bucket_bytes = bytes;
        self.exchange.forget();
        self
    }

    /// A [`step`](Self::step) in which this rank's loss and gradient count by a weight, such as the number of its tokens that
    /// are not padding. With a weight of 0, the batch is not looked at. For a trainer with no other ranks, all other
    /// weights are alike.
    ///
    /// # Errors
    ///
    /// As for [`step`](Self::step), on any rank; if the group fails; and if the ranks' weights are all 0.
    ///
    /// # Panics
    ///
    /// As for [`step`](Self::step), and if the weight is negative or not finite.
    #[track_caller]
    pub fn step_weighted<B: Arrays, T: Float>(&mut self, batch: &B, weight: f64) -> Result<Array<T>>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        let _line = at_caller();
        expect_weight("step_weighted", weight);
        match self.team {
            Some(_) => self.step_together(batch, weight),
            None if weight > 0.0 => self.step(batch),
            None => Err(error(
                ErrorKind::InvalidArgument,
                "`step_weighted` has a weight of 0, and no other rank",
                &[("help", "leave out a batch that counts for nothing")],
            )),
        }
    }

    pub(in crate::training) fn step_together<B: Arrays, T: Float>(
        &mut self,
        batch: &B,
        weight: f64,
    ) -> Result<Array<T>>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        let _range = range("training step");
        let team = self.team.clone().expect("it is data-parallel");
        let _watch = team.watch();
        team.group.check()?;
        let batch = Some(batch).filter(|_| weight > 0.0);
        if self.is_edited || !self.exchange.is_compared {
            self.follow_first(&team, "a step after an edit of the trainer, which all ranks must make")?;
        }
        self.replay(&team, batch, weight).inspect_err(|error| team.group.abandon(error))
    }

    /// The trainable parameters, in the order in which the backward pass is done with them. Nothing need be computed for that.
    fn finishing_order<B: Arrays, T: Float>(&self, batch: &B) -> Vec<usize>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        let (model, _, random) = self.progress.state();
        let pass = Pass::drawing_from(random.clone()).with_precision(self.precision);
        let part = first_micro_batch(batch, self.micro_batch_size);
        let trace = || {
            vjp(model, |model| (self.loss)(model, part.as_ref().unwrap_or(batch), &pass))
                .1
                .__finishing_order()
        };
        as_one_graph(|| self.precision.allow(trace))
    }

    fn replay<B: Arrays, T: Float>(&mut self, team: &Team, batch: Option<&B>, weight: f64) -> Result<Array<T>>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        if self.exchange.buckets.is_none() {
            let order = batch.map(|batch| self.finishing_order(batch));
            let buckets = plan(team, &entries(self.model()), order, self.exchange.bucket_bytes)?;
            self.exchange.buckets = Some(buckets);
        }
        let Self { progress, optimizer, loss, precision, micro_batch_size, exchange, .. } = self;
        let buckets = exchange.buckets.as_ref().expect("they have just been made");
        let step = |(model, moments, random): &Progress<M>, (batch, weight, rate): &Input<B>| {
            let mut random = random.clone();
            let pass =
                Pass::drawing_from(split_for(team.group.rank(), &mut random)).with_precision(*precision);
            let found = |batch| loss_and_gradient(loss, (model, batch, &pass), *micro_batch_size);
            let own = batch.as_ref().map(found).transpose()?.map(|(value, gradient)| {
                let mut updated = shared(model);
                pass.apply(&mut updated);
                Findings { loss: value.cast(), gradient: entries(&gradient), model: entries(&updated) }
            });
            let all = Findings::of_all(own, entries(model), [weight, rate], buckets, &team.group)?;
            let (updated, gradient) = (with_entries(model, all.model), with_entries(model, all.gradient));
            let (model, moments) = moments.step(optimizer, &updated, &gradient, rate);
            Ok(((model, moments, random), all.loss.cast::<T>()))
        };
        let [weight, rate] =
            [weight, optimizer.learning_rate(self.steps)].map(|number| Array::full([], number, &self.device));
        let value = progress.step(&(batch.map(shared), weight, rate), &step, self.records)?;
        self.steps += 1;
        Ok(value)
    }
}

/// A rank's own random numbers for a step. What is left is the same on all ranks, so one checkpoint serves any number.
fn split_for(rank: usize, common: &mut Generator) -> Generator {
    let mut step = common.split();
    (0..rank).for_each(|_| drop(step.split()));
    step.split()
}

fn is_state(entry: &Entry) -> bool {
    matches!(entry.role, Role::State(_))
}

fn is_float_state(entry: &Entry) -> bool {
    is_state(entry) && entry.tensor.to_float::<f64>().is_some()
}

/// The buckets for the order of the first rank that has one. The states come first, since the forward pass gives them.
fn plan(team: &Team, model: &[Entry], order: Option<Vec<usize>>, bytes: usize) -> Result<Buckets> {
    let (group, trained) = (&team.group, trainable(model));
    let order = order.filter(|order| order.len() == trained.len());
    let have_one =
        group.all_gather(&Array::from_slice(&[u64::from(order.is_some())], [], group.device())?)?;
    let rank = have_one.to_vec()?.iter().position(|&has_one| has_one == 1).unwrap_or(0);
    let own: Vec<_> = order.unwrap_or_else(|| (0..trained.len()).rev().collect());
    let order = team.list_of(rank, &own.iter().map(|&at| trained[at] as u64).collect::<Vec<_>>())?;
    let states = (0..model.len()).filter(|&position| is_float_state(&model[position]));
    let positions: Vec<_> = states.chain(order.into_iter().map(|position| position as usize)).collect();
    Ok(Buckets::new(model, &positions, bytes))
}

/// What a state's change is measured from. A mean of changes, unlike one of values, leaves the bits of a state that no rank
/// has changed.
fn baseline(old: &Tensor) -> Array<f64> {
    let old = old.to_float::<f64>().expect("it is of floats");
    old.map(device_fn!(|value: f64| if value.is_finite() { value } else { 0.0 }))
}

impl Findings {
    /// The weighted mean of the ranks' findings. `old` is the model before the pass.
    fn of_all(
        own: Option<Self>,
        old: Vec<Entry>,
        [weight, rate]: [&Array<f64>; 2],
        buckets: &Buckets,
        group: &Group,
    ) -> Result<Self> {
        let is_empty = own.is_none();
        let Self { loss, gradient: mut sent, mut model } = own.unwrap_or_else(|| Self {
            loss: weight.zeros_like(),
            gradient: old.clone(),
            model: old.clone(),
        });
        let states: Vec<_> = (0..old.len()).filter(|&position| is_float_state(&old[position])).collect();
        for &position in &states {
            let new = model[position].tensor.to_float::<f64>().expect("it is of floats");
            sent[position].tensor = Tensor::new(new - baseline(&old[position].tensor));
        }
        for &position in trainable(&old).iter().chain(&states).filter(|_| is_empty) {
            sent[position].tensor = zeros_like(&sent[position].tensor);
        }

        let table = group.all_gather(&Array::stack([weight, &(loss.reshape([]) * weight), rate], 0))?;
        let [weights, losses, rates] = [0, 1, 2].map(|column: usize| table.slice_axis(column, 1));
        let weights = (&weights, &rates, rate).map(device_fn!(|weight: f64, other: f64, own: f64| {
            assert!(
                other == own,
                "the learning rate is {own} on this rank and {other} on another, so their weights would part"
            );
            weight
        }));
        let weight = Weight::among(weight, &weights);
        // Here it is one kernel, and its failure is reported ahead of those that it causes in the buckets' collectives.
        weight.scale.eval()?;
        buckets.average(&mut sent, &weight, group)?;

        for position in (0..old.len()).filter(|&position| is_state(&old[position])) {
            let (old, change) = (&old[position].tensor, &mut sent[position].tensor);
            model[position].tensor = match change.to_float::<f64>() {
                Some(change) => old.with_values(&(baseline(old) + change)).expect("it is of floats"),
                None => model[position].tensor.broadcast(group)?,
            };
            *change = old.clone();
        }
        let loss = losses.sum() * weight.scale;
        // What is computed from a failure has no value, and only a recording can guard against that on the device.
        if !is_capturing(group.device()) {
            loss.item()?;
            group.barrier()?;
        }
        Ok(Self { loss, gradient: sent, model })
    }
}
