//! The loop over epochs and batches, with its callbacks.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use warpline_array::Array;
use warpline_lang::Float;
use warpline_runtime::backend::error;
use warpline_runtime::profile::at_caller;
use warpline_runtime::{ErrorKind, Result};

use super::Trainer;
use super::history::{Epoch, History, Tally, duration_of};
use super::meter::Meter;
use super::progress::Progress;
use crate::data::{Loader, Samples};
use crate::module::Module;
use crate::optimizer::Optimizer;
use crate::pass::Pass;

/// What a callback of a [`Fit`] is told, and its way to end the training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// How many epochs are done, with the fraction of the one that is under way.
    pub epochs: f64,
    /// The mean loss since this callback last ran, or since the training began.
    pub loss: f64,
    /// Whether an epoch has just ended with the lowest validation so far, or the lowest loss if there is no validation.
    pub is_best: bool,
    stops: bool,
}

impl Status {
    /// Ends the training, once the other callbacks that are due have run. Another `fit` goes on from there. With
    /// several ranks, any one ends it for all.
    pub fn stop(&mut self) {
        self.stops = true;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum When {
    EachEpoch,
    Steps(u64),
    Period(Duration),
}

type Function<'a, T> = Box<dyn FnMut(&mut T, &mut Status) -> Result<()> + 'a>;
type Score<'a, T> = Box<dyn FnMut(&T) -> Result<f64> + 'a>;

pub(super) struct Callback<'a, T> {
    pub when: When,
    /// Whether the next round of calls includes it.
    pub is_due: bool,
    function: Function<'a, T>,
    /// When it last ran, and the losses since.
    ran: Instant,
    tally: Tally,
}

impl<T> Callback<'_, T> {
    pub fn is_due_after(&self, steps: u64) -> bool {
        match self.when {
            When::EachEpoch => false,
            When::Steps(count) => steps.is_multiple_of(count),
            When::Period(period) => self.ran.elapsed() >= period,
        }
    }
}

/// The settings of a training loop, from [`Trainer::fit`]. [`until_epoch`](Self::until_epoch) runs it.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// type Batch = (Array<f32>, Array<f32>);
///
/// # let path = std::env::temp_dir().join(format!("warpline-{}.safetensors", std::process::id()));
/// let mut random = Generator::new(7, &Device::auto()?);
/// let x = random.normal([100, 3]);
/// let loader = Loader::new((x.clone(), x.sum_axis(Keep(1))), 20).shuffled(7);
/// let loss = |model: &Dense, (x, y): &Batch, pass: &Pass| (model.forward(x, pass) - y).square().mean();
/// let mut trainer = Trainer::new(Dense::new(3, 1, &mut random), Adam::new(0.1), loss);
/// if path.exists() {
///     trainer.load(&path)?;
/// }
/// let minute = std::time::Duration::from_secs(60);
/// let history = trainer.fit(&loader).every(minute, |trainer, _| trainer.save(&path)).until_epoch(10)?;
/// assert!(history[9].loss < 0.1 * history[0].loss);
/// # Ok::<(), warpline::Error>(())
/// ```
#[must_use = "nothing is trained until `until_epoch`"]
pub struct Fit<'a, M, O, F, B> {
    pub(super) trainer: &'a mut Trainer<M, O, F>,
    pub(super) loader: &'a Loader<B>,
    pub(super) callbacks: Vec<Callback<'a, Trainer<M, O, F>>>,
    pub(super) validation: Option<Score<'a, M>>,
    pub(super) patience: Option<usize>,
    #[cfg(feature = "distributed")]
    pub(super) weigh: Option<Score<'a, B>>,
    pub(super) is_quiet: bool,
    is_stopped: bool,
    pub(super) meter: Meter,
}

impl<M: Module, O: Optimizer, F> Trainer<M, O, F> {
    /// Begins to set up a loop over a loader's epochs, with a progress bar. It goes on where the last one ended, or where
    /// the trainer that was [loaded](Self::load) had come to.
    pub fn fit<'a, B: Samples>(&'a mut self, loader: &'a Loader<B>) -> Fit<'a, M, O, F, B> {
        Fit {
            trainer: self,
            loader,
            callbacks: Vec::new(),
            validation: None,
            patience: None,
            #[cfg(feature = "distributed")]
            weigh: None,
            is_quiet: false,
            is_stopped: false,
            meter: Meter::new(),
        }
    }

    /// The epochs that [`fit`](Self::fit) has finished.
    pub fn history(&self) -> &[Epoch] {
        &self.history.epochs
    }

    /// What some work gives. With several ranks, that is the mean of their numbers, and it fails on all if on any.
    #[cfg_attr(not(feature = "distributed"), allow(unused_variables))]
    fn mean_over_ranks(&mut self, what: &str, work: &mut dyn FnMut(&mut Self) -> Result<f64>) -> Result<f64> {
        #[cfg(feature = "distributed")]
        if let Some(team) = self.team.clone() {
            return team.mean_of(what, &mut || work(self));
        }
        work(self)
    }
}

impl<'a, M: Module, O: Optimizer, F, B: Samples> Fit<'a, M, O, F, B> {
    /// Scores the model after each epoch. Lower is better, as with a loss or an error rate on other data.
    ///
    /// If the trainer is data-parallel, each rank calls the function, and the score is the mean of theirs.
    pub fn validate(mut self, function: impl FnMut(&M) -> Result<f64> + 'a) -> Self {
        self.validation = Some(Box::new(function));
        self
    }

    /// Stops once this many epochs in a row have not lowered the validation, or the loss if there is none.
    ///
    /// The model stays as it is then. To keep the best, save it in [`each_epoch`](Self::each_epoch) if the status `is_best`.
    pub fn stop_early(self, patience: usize) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Prints nothing.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// Calls a function after each epoch and its validation.
    pub fn each_epoch(
        self,
        function: impl FnMut(&mut Trainer<M, O, F>, &mut Status) -> Result<()> + 'a,
    ) -> Self {
        self.calling(When::EachEpoch, Box::new(function))
    }

    /// Calls a function after a step, once a time has passed since it last returned, or since the start.
    #[doc(alias = "throttle")]
    pub fn every(
        self,
        period: Duration,
        function: impl FnMut(&mut Trainer<M, O, F>, &mut Status) -> Result<()> + 'a,
    ) -> Self {
        self.calling(When::Period(period), Box::new(function))
    }

    /// Calls a function whenever the trainer's steps are a multiple of a count. Each call waits for the device.
    ///
    /// # Panics
    ///
    /// If the count is 0.
    #[track_caller]
    pub fn every_steps(
        self,
        count: u64,
        function: impl FnMut(&mut Trainer<M, O, F>, &mut Status) -> Result<()> + 'a,
    ) -> Self {
        assert!(count > 0, "`every_steps` has a count of 0\n  help: give 1 or more");
        self.calling(When::Steps(count), Box::new(function))
    }

    fn calling(mut self, when: When, function: Function<'a, Trainer<M, O, F>>) -> Self {
        let (ran, tally) = (Instant::now(), Tally::default());
        self.callbacks.push(Callback { when, is_due: false, function, ran, tally });
        self
    }

    /// Trains until the trainer has finished this many epochs in all, or is stopped, and gives its whole history.
    ///
    /// # Errors
    ///
    /// Those of the loader, the steps and the callbacks; if the loader has no batch, or ends before
    /// the place at which an epoch was stopped; and if the loss is not finite.
    #[track_caller]
    pub fn until_epoch<T: Float>(mut self, epochs: usize) -> Result<Vec<Epoch>>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        let _line = at_caller();
        #[cfg(feature = "distributed")]
        let _watch = self.begin_together(epochs)?;
        if self.loader.is_empty() {
            let help = "give it samples, and with `drop_last` at least a batch of them";
            return Err(error(
                ErrorKind::InvalidArgument,
                "`fit` has a loader with no batch",
                &[("help", help)],
            ));
        }
        let (done, seen) = self.trainer.history.place();
        if self.loader.end_from(seen).is_none() {
            let headline = format!(
                "`fit` is to go on at sample {seen} of epoch {}, and its loader has {}",
                done + 1,
                self.loader.samples()
            );
            let help = "finish the epoch with the loader that began it, or make a new trainer of the model";
            return Err(error(ErrorKind::InvalidArgument, headline, &[("help", help)]));
        }
        if !self.is_quiet && done >= epochs {
            eprintln!("Nothing to train: {done} epochs are done, and `until_epoch` counts them all");
        } else if !self.is_quiet && self.is_out_of_patience() {
            eprintln!("Nothing to train: `stop_early` counts the epochs since the best of all {done}");
        }
        self.trainer.progress.doubt();
        while self.trainer.history.epochs.len() < epochs && !self.is_stopped && !self.is_out_of_patience() {
            let place @ (epoch, seen) = self.trainer.history.place();
            let title = if epochs == usize::MAX {
                format!("Epoch {}", epoch + 1)
            } else {
                format!("Epoch {}/{epochs}", epoch + 1)
            };
            let mut progress =
                Progress::new(title, seen, self.loader.end_from(seen).unwrap_or(seen), self.is_quiet);
            let outcome = catch_unwind(AssertUnwindSafe(|| self.take_steps(place, &mut progress)));
            // The steps before a failure or a panic count too.
            let read = self.read(&mut progress);
            let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
            if outcome.and_then(|is_whole| read.map(|()| is_whole))? {
                self.finish_epoch(&progress)?;
            }
        }
        Ok(self.trainer.history.epochs.clone())
    }

    fn is_out_of_patience(&self) -> bool {
        self.patience.is_some_and(|patience| self.trainer.history.epochs_since_best() >= patience.max(1))
    }

    /// Says whether it came to the epoch's end. A callback may stop it, move the model, or load a trainer that was elsewhere.
    fn take_steps<T: Float>(&mut self, (epoch, seen): (usize, usize), progress: &mut Progress) -> Result<bool>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        self.trainer.settle()?;
        self.meter.restart_clock();
        let mut batches = self.loader.resumed(epoch, seen, Some(&self.trainer.device));
        while let (left, Some(batch)) = (batches.samples_left(), batches.next()) {
            self.take_step(batch, left - batches.samples_left(), progress)?;
            if self.has_calls_due() {
                progress.aside(|| self.call(false))?;
                if self.is_stopped || self.trainer.is_edited {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Takes a step, marks the callbacks that are then due, and reads the losses if it is time.
    fn take_step<T: Float>(&mut self, batch: Result<B>, samples: usize, progress: &mut Progress) -> Result<()>
    where
        F: Fn(&M, &B, &Pass) -> Array<T>,
    {
        #[cfg(feature = "distributed")]
        if let Some(team) = self.trainer.team.clone() {
            return self.take_step_together(&team, batch, samples, progress);
        }
        let loss = self.trainer.step(&batch?)?.cast::<f64>();
        self.meter.add(&mut self.trainer.history, &loss, samples)?;
        for callback in &mut self.callbacks {
            callback.is_due = callback.is_due_after(self.trainer.steps);
        }
        if self.has_calls_due() || self.meter.is_due() { self.read(progress) } else { Ok(()) }
    }

    pub(super) fn has_calls_due(&self) -> bool {
        self.callbacks.iter().any(|callback| callback.is_due)
    }

    pub(super) fn read(&mut self, progress: &mut Progress) -> Result<()> {
        if let Some((recent, seconds)) = self.meter.read(&mut self.trainer.history)? {
            self.callbacks.iter_mut().for_each(|callback| callback.tally.add(recent));
            progress.update(self.trainer.history.seen, recent.mean(), recent.samples / seconds);
        }
        Ok(())
    }

    fn finish_epoch(&mut self, progress: &Progress) -> Result<()> {
        let validate = |score: &mut Score<'a, M>| {
            self.trainer.mean_over_ranks("the validation of `fit`", &mut |trainer| score(trainer.model()))
        };
        let validation = progress.aside(|| self.validation.as_mut().map(validate)).transpose()?;
        let History { mut epochs, tally, seconds, .. } = std::mem::take(&mut self.trainer.history);
        let epoch = Epoch { loss: tally.mean(), validation, duration: duration_of(seconds) };
        epochs.push(epoch.clone());
        self.trainer.history.epochs = epochs;
        progress.finish(&epoch, tally.samples);
        let since_best = self.trainer.history.epochs_since_best();
        if self.is_out_of_patience() {
            progress.log(&format!(
                "stopping early, since the best was epoch {}",
                self.trainer.history.epochs.len() - since_best
            ));
        }
        self.callbacks.iter_mut().for_each(|callback| callback.is_due = callback.when == When::EachEpoch);
        self.call(since_best == 0)
    }

    fn call(&mut self, is_best: bool) -> Result<()> {
        let (finished, seen) = self.trainer.history.place();
        let epochs = finished as f64 + seen as f64 / self.loader.end_from(seen).unwrap_or(seen) as f64;
        for callback in self.callbacks.iter_mut().filter(|callback| callback.is_due) {
            // A run that was saved after an epoch's last step goes on with that epoch's end.
            let loss = match std::mem::take(&mut callback.tally) {
                Tally { samples: 0.0, .. } => {
                    self.trainer.history.epochs.last().map_or(f64::NAN, |last| last.loss)
                }
                tally => tally.mean(),
            };
            let mut status = Status { epochs, loss, is_best, stops: false };
            let stops = self.trainer.mean_over_ranks("the end of a callback of `fit`", &mut |trainer| {
                (callback.function)(trainer, &mut status).map(|()| status.stops.into())
            })?;
            self.trainer.progress.doubt();
            (callback.ran, self.is_stopped) = (Instant::now(), self.is_stopped || stops > 0.0);
        }
        self.meter.restart_clock();
        Ok(())
    }
}

impl<M, O, F, B> fmt::Debug for Fit<'_, M, O, F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("loader", &self.loader)
            .field("patience", &self.patience)
            .finish_non_exhaustive()
    }
}
