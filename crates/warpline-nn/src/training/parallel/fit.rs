//! Has the ranks go through `fit` alike: whatever depends on a clock is rank 0's decision.

use warpline_array::Array;
use warpline_lang::Float;
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::buckets::expect_weight;
use super::team::{Facts, Team, Watch};
use crate::data::Samples;
use crate::module::Module;
use crate::optimizer::Optimizer;
use crate::pass::Pass;
use crate::training::Fit;
use crate::training::fit::When;
use crate::training::meter::SECONDS_BETWEEN_READS;
use crate::training::progress::Progress;

/// Fails unless a loader is sharded as the trainer is.
fn expect_seat(loader: (usize, usize), team: Option<&Team>) -> Result<()> {
    let trainer = team.map_or((0, 1), |team| (team.group.rank(), team.group.size()));
    let (headline, why, help) = match (loader.1, trainer.1) {
        _ if loader == trainer => return Ok(()),
        (1, _) => (
            "`fit` has a data-parallel trainer, and a loader that is not sharded",
            "all ranks would train on the same samples",
            "call the loader's `sharded(&group)`; if each rank has data of its own, call `step` in a loop",
        ),
        (_, 1) => (
            "`fit` has a sharded loader, and a trainer that is not data-parallel",
            "each rank would train a model of its own on a part of the data",
            "call the trainer's `data_parallel(&group)`",
        ),
        _ => (
            "`fit` has a loader and a trainer of different groups",
            "the ranks' batches would not add up to whole ones",
            "give both the same group",
        ),
    };
    Err(error(ErrorKind::InvalidArgument, headline, &[("why", why), ("help", help)]))
}

impl<'a, M: Module, O: Optimizer, F, B: Samples> Fit<'a, M, O, F, B> {
    /// Has each rank's batch count in a step by what a function gives, and not by its number of samples. For a loss that
    /// ignores padding, that is the number of the other labels. With no other ranks, it is not called.
    ///
    /// A function that reads from a GPU waits for the last step, so the host no longer runs ahead.
    /// A weight that is negative or not finite panics.
    pub fn weigh_by(mut self, function: impl FnMut(&B) -> Result<f64> + 'a) -> Self {
        self.weigh = Some(Box::new(function));
        self
    }

    /// Checks that all ranks are about to run the same loop.
    pub(in crate::training) fn begin_together(&mut self, epochs: usize) -> Result<Option<Watch>> {
        let seat = expect_seat(self.loader.seat(), self.trainer.team.as_ref());
        let Some(team) = &self.trainer.team else { return seat.map(|()| None) };
        let callbacks: Vec<_> = self.callbacks.iter().map(|callback| callback.when).collect();
        let own = [
            ("the last epoch", epochs.to_string()),
            ("the list of callbacks", format!("{callbacks:?}")),
            ("`weigh_by`", if self.weigh.is_some() { "set" } else { "not set" }.to_owned()),
            ("the validation", if self.validation.is_some() { "set" } else { "not set" }.to_owned()),
            (
                "the patience of `stop_early`",
                self.patience.map_or("not set".to_owned(), |count| count.to_string()),
            ),
        ];
        let facts: Facts = self
            .loader
            .settings()
            .into_iter()
            .chain(own)
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        let help =
            "give `fit` the same loader, settings and callbacks on every rank; a callback may test the rank";
        team.expect_same("Trainer::fit", seat.map(|()| facts), help)?;
        self.is_quiet |= !team.is_first();
        self.trainer.exchange.steps_to_reading = 0.0;
        Ok(Some(team.watch()))
    }

    /// Takes a step of so many samples in all. The ranks read their losses after the same steps, and only then look at the clock.
    pub(in crate::training) fn take_step_together<T: Float>(
        &mut self,
        team: &Team,
        batch: Result<B>,
        samples: usize,
        progress: &mut Progress,
    ) -> Result<()>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        let share = self.loader.share_of(samples);
        let weighed = batch.and_then(|batch| {
            let weigh = self.weigh.as_mut().filter(|_| share > 0);
            Ok((weigh.map_or(Ok(share as f64), |weigh| weigh(&batch))?, batch))
        });
        // The others are already in the step, so no agreement can reach them.
        let (weight, batch) = weighed.inspect_err(|error| team.group.abandon(error))?;
        expect_weight("weigh_by", weight);
        let loss = self.trainer.step_together(&batch, weight)?.cast::<f64>();
        self.meter
            .add(&mut self.trainer.history, &loss, samples)
            .inspect_err(|error| team.group.abandon(error))?;
        let steps = self.trainer.steps;
        for callback in &mut self.callbacks {
            callback.is_due = matches!(callback.when, When::Steps(_)) && callback.is_due_after(steps);
        }
        self.trainer.exchange.steps_to_reading -= 1.0;
        if self.trainer.exchange.steps_to_reading > 0.0 && !self.has_calls_due() {
            return Ok(());
        }
        self.read(progress)?;
        let is_frequent =
            |when| matches!(when, When::Period(period) if period.as_secs_f64() < SECONDS_BETWEEN_READS);
        let is_hurried = self.callbacks.iter().any(|callback| is_frequent(callback.when));
        let mut own = vec![if is_hurried { 1.0 } else { self.meter.steps_between_reads() }];
        own.extend(self.callbacks.iter().map(|callback| f64::from(callback.is_due_after(steps))));
        let first =
            team.group.broadcast(&Array::from_slice(&own, [own.len()], team.group.device())?, 0)?.to_vec()?;
        self.trainer.exchange.steps_to_reading = first[0];
        self.callbacks
            .iter_mut()
            .zip(&first[1..])
            .for_each(|(callback, &is_due)| callback.is_due = is_due > 0.0);
        Ok(())
    }
}
