//! Makes the ranks' trainers the same as rank 0's.

use warpline_array::Generator;
use warpline_distributed::Group;
use warpline_runtime::Result;

use super::modules::{facts_of, of_first};
use super::team::{Facts, Team};
use crate::module::{Module, entries, listing, with_entries};
use crate::optimizer::{Moments, Optimizer};
use crate::training::Trainer;
use crate::training::checkpoint::with_moments;
use crate::training::history::History;

const SAME_TRAINER: &str = "make the same model and trainer on every rank, with the same parts frozen; only the model's values may differ";

impl<M: Module, O: Optimizer, F> Trainer<M, O, F> {
    /// The same as one rank of a group that trains one model, each rank on its share of each batch. All ranks call it.
    ///
    /// They start from rank 0's model, optimiser's state, random state and history. Each step averages their gradients before
    /// any clipping, so their weights keep the same bits. If the loss is a mean over samples that do not affect each other,
    /// those are within rounding the weights of one process with all their batches. A loss that is a sum comes out as the mean
    /// of the ranks' sums, one that ignores some labels needs [`Fit::weigh_by`](crate::nn::Fit::weigh_by), and a batch norm
    /// sees only its own rank's samples.
    ///
    /// Each rank draws random numbers of its own, and the states of the model, such as a norm's running mean, are averaged.
    ///
    /// From now on, all ranks must make the same calls of `step`, `fit`, `save`, `load`, `model_mut` and `optimizer_mut`. A
    /// step that fails on one is taken by none, and breaks the group. With a group of one, nothing changes.
    ///
    /// ```
    /// use warpline::distributed::Group;
    /// use warpline::nn::prelude::*;
    /// use warpline::prelude::*;
    ///
    /// let group = Group::join()?;
    /// let mut random = Generator::new(7, group.device());
    /// let loader = Loader::new(random.normal([100, 3]), 10).shuffled(7).sharded(&group);
    /// let loss = |model: &Dense, x: &Array<f32>, pass: &Pass| model.forward(x, pass).square().mean();
    /// let mut trainer = Trainer::new(Dense::new(3, 1, &mut random), Adam::new(0.1), loss).data_parallel(&group)?;
    /// trainer.fit(&loader).until_epoch(2)?;
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// On all ranks, if one has another model, optimiser or precision than rank 0, or is not on the group's device; and if
    /// the group fails. Of an optimiser of your own, only the name, the kinds of moment and the learning rate are compared.
    #[doc(alias("DistributedDataParallel", "ddp"))]
    pub fn data_parallel(mut self, group: &Group) -> Result<Self> {
        self.team = Team::of(group);
        self.progress.state_mut();
        if let Some(team) = self.team.clone() {
            self.follow_first(&team, "Trainer::data_parallel")?;
        }
        Ok(self)
    }

    fn facts(&mut self, group: &Group) -> Result<(Facts, [u64; 2])> {
        self.settle()?;
        let (model, _, random) = self.progress.state();
        let mut facts = facts_of(&listing(model), group)?;
        let moments: Vec<_> = self.optimizer.moments().into_iter().map(|moment| moment.0).collect();
        let settings = [
            ("the optimiser", format!("`{}` with the moments {moments:?}", self.optimizer.name())),
            ("the precision", format!("`{:?}`", self.precision)),
            ("the step", if self.records { "recorded" } else { "not recorded" }.to_owned()),
            ("the size of a bucket", format!("{} bytes", self.exchange.bucket_bytes)),
        ];
        facts.extend(settings.map(|(name, value)| (name.to_owned(), value)));
        let rule = (1..).zip(self.optimizer.__settings(&model.parameter_names()));
        facts.extend(
            rule.map(|(number, setting)| {
                (format!("the optimiser's setting {number}"), format!("`{setting}`"))
            }),
        );
        Ok((facts, random.state()?))
    }

    /// Takes over all that rank 0's checkpoint would have.
    pub(in crate::training) fn follow_first(&mut self, team: &Team, what: &str) -> Result<()> {
        let (group, own) = (&team.group, self.facts(&team.group));
        team.expect_same(what, own.clone().map(|own| own.0), SAME_TRAINER)?;
        let [key, number] = own?.1;
        let [steps, key, number] = team.list_of(0, &[self.steps, key, number])?[..] else {
            unreachable!("each rank has three");
        };
        let (mut rows, next) = self.history.to_rows();
        rows.push(next);
        let numbers = team.list_of(0, rows.as_flattened())?;
        let (&next, finished) =
            numbers.as_chunks().0.split_last().expect("there is a row for the next epoch");

        let (model, moments, _) = self.progress.state();
        // Rank 0 may have moments for parameters that have since been frozen.
        let own = moments.entries();
        let names = team.texts_of_first(own.iter().map(|entry| entry.name.as_str()))?;
        let trained = with_moments(entries(model), names.iter().map(String::as_str));
        let blank = Moments::new(&self.optimizer, &with_entries(model, trained));
        let moments =
            blank.with_entries(of_first(if team.is_first() { own } else { blank.entries() }, group)?);
        let model = with_entries(model, of_first(entries(model), group)?);

        *self.progress.state_mut() = (model, moments, Generator::from_state([key, number], &self.device));
        (self.steps, self.history, self.is_edited) = (steps, History::from_rows(finished, next), true);
        self.settle()?;
        self.exchange.is_compared = true;
        Ok(())
    }
}
