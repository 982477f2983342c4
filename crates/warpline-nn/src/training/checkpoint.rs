//! A trainer, or an updater with its model, in a safetensors file.
//!
//! The model's tensors have their own names, so that `Module::load` reads them. The rest are tensors too, so that checksums
//! cover them. Version 1 has these after `__trainer__.`, and the optimiser's name in the metadata `warpline.optimizer`:
//!
//! | Name | Type and shape | Value |
//! |---|---|---|
//! | `steps` | `U64 []` | The steps that have been taken |
//! | `random` | `U64 [2]` | `Generator::state` |
//! | `epochs` | `F64 [n, 4]` | For each finished epoch its loss, its seconds, 1 if it has a validation, and that |
//! | `epoch` | `F64 [4]` | For the next, the samples that it has passed, the sum of their losses, the number in that sum, and its seconds |
//! | `optimizer.PARAMETER.SLOT` | | What the optimiser keeps for a parameter that has been trainable |

use std::collections::HashSet;
use std::path::Path;

use warpline_array::{Array, Generator};
use warpline_lang::{Element, Scalar};
use warpline_runtime::backend::error;
use warpline_runtime::{Device, ErrorKind, Result};

use super::Trainer;
use super::history::History;
use crate::files::{
    LoadOptions, SafetensorsReader, TRAINER_PREFIX, file_error, load_entries, quoted, save_entries,
};
use crate::module::{Entry, Module, Role, Tensor, entries, with_entries};
use crate::optimizer::{Moments, Optimizer, Updater};

const OPTIMIZER_KEY: &str = "warpline.optimizer";
const MOMENTS: &str = "__trainer__.optimizer.";

impl<M: Module, O: Optimizer, F> Trainer<M, O, F> {
    /// Writes all that training has changed to a safetensors file, which replaces any other whole or not at all: the model's
    /// arrays, the optimiser's state, the step count, the random state, the history, and the place in the epoch.
    ///
    /// [`Module::load`] can read the model from it.
    ///
    /// If the trainer is data-parallel, all ranks call this. Rank 0 writes, and all learn whether it could.
    ///
    /// # Errors
    ///
    /// As for [`Module::save`], and if a parameter, a norm's running statistics or the optimiser's state has NaN or an
    /// infinity in it, which would cost the last good file.
    #[doc(alias = "checkpoint")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        #[cfg(feature = "distributed")]
        if let Some(team) = &self.team {
            return team
                .on_first("Trainer::save, which all ranks must call", &mut || self.write(path.as_ref()));
        }
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        let (model, moments, random) = self.progress.state();
        let moments = if self.is_edited { &moments.fitted(&self.optimizer, model) } else { moments };
        let counters = Counters { steps: self.steps, random: random.state()?, history: self.history.clone() };
        save(path, entries(model), moments, self.optimizer.name(), &counters)
    }

    /// Goes back to what [`save`](Self::save) wrote, on any device. On the same kind of device, the run continues bit for bit
    /// as the unbroken one, unless a step adds in no fixed order.
    ///
    /// Settings are the program's, and not in the file: the learning rate and its schedule, the precision, what is frozen,
    /// and the loader.
    ///
    /// If the trainer is data-parallel, all ranks call this, and only rank 0 needs the file. It can come from any number of
    /// ranks.
    ///
    /// # Errors
    ///
    /// As for [`Module::load`], and if the file has only a model, or another optimiser's state. The trainer is then as it was.
    #[doc(alias = "resume")]
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        #[cfg(feature = "distributed")]
        if let Some(team) = self.team.clone() {
            team.on_first("Trainer::load, which all ranks must call", &mut || self.read(path.as_ref()))?;
            self.follow_first(&team, "Trainer::load")?;
            // That is how `fit` learns that its place has changed.
            self.is_edited = true;
            return Ok(());
        }
        self.read(path.as_ref())
    }

    fn read(&mut self, path: &Path) -> Result<()> {
        let (model, moments, Counters { steps, random, history }) =
            load(path, self.model(), &self.optimizer)?;
        *self.progress.state_mut() = (model, moments, Generator::from_state(random, &self.device));
        (self.steps, self.history, self.is_edited) = (steps, history, true);
        Ok(())
    }
}

impl<O: Optimizer> Updater<O> {
    /// Writes a model, its moments and the step count to a file like that of [`Trainer::save`].
    ///
    /// # Errors
    ///
    /// As for [`Trainer::save`].
    pub fn save(&self, path: impl AsRef<Path>, model: &impl Module) -> Result<()> {
        let random = Generator::new(0, &Device::cpu()).state()?;
        let counters = Counters { steps: self.steps, random, history: History::default() };
        let moments = self.moments.fitted(&self.optimizer, model);
        save(path.as_ref(), entries(model), &moments, self.optimizer.name(), &counters)
    }

    /// Takes itself and a model back to what [`save`](Self::save) or [`Trainer::save`] wrote.
    ///
    /// # Errors
    ///
    /// As for [`Trainer::load`]. Both are then as they were.
    pub fn load(&mut self, path: impl AsRef<Path>, model: &mut impl Module) -> Result<()> {
        (*model, self.moments, Counters { steps: self.steps, .. }) =
            load(path.as_ref(), model, &self.optimizer)?;
        Ok(())
    }
}

fn load<M: Module>(path: &Path, model: &M, optimizer: &impl Optimizer) -> Result<(M, Moments, Counters)> {
    let mut reader = SafetensorsReader::open(path)?;
    check_optimizer(path, &reader, optimizer.name())?;
    let counters = Counters::read(path, &mut reader)?;
    let (arrays, _) = load_entries(&reader, entries(model), &LoadOptions::new())?;
    let names = reader.names();
    let trained = with_moments(arrays.clone(), names.iter().filter_map(|name| name.strip_prefix(MOMENTS)));
    let blank = Moments::new(optimizer, &with_entries(model, trained));
    Ok((with_entries(model, arrays), read_moments(path, &reader, &blank)?, counters))
}

fn save(
    path: &Path,
    mut all: Vec<Entry>,
    moments: &Moments,
    optimizer: &str,
    counters: &Counters,
) -> Result<()> {
    expect_no_loss(path, &all, moments)?;
    let prefixed = |entry: Entry| Entry { name: format!("{MOMENTS}{}", entry.name), ..entry };
    all.extend(moments.entries().into_iter().map(prefixed).chain(counters.entries()?));
    save_entries(path, &all, &[(OPTIMIZER_KEY, optimizer)])
}

/// Fails if training has ruined an array for good. A program's own states may hold anything.
fn expect_no_loss(path: &Path, model: &[Entry], moments: &Moments) -> Result<()> {
    let check = |owner: &str, Entry { name, tensor, .. }: &Entry, may_be_infinite: bool| {
        let Some(values) = tensor.to_float::<f64>() else { return Ok(()) };
        let is_lost = if may_be_infinite { values.is_nan() } else { !values.is_finite() };
        if !is_lost.any().item()? {
            return Ok(());
        }
        let what = if values.is_nan().any().item()? { "NaN" } else { "an infinity" };
        let headline =
            format!("{} was not written, since the {owner} `{name}` has {what} in it", path.display());
        let help = "go back to the last save, with a lower learning rate or clipped gradients; `Module::save` writes any model";
        Err(error(ErrorKind::Numerical, headline, &[("help", help)]))
    };
    for entry in model {
        match (entry.role, entry.name.rsplit('.').next()) {
            // A frozen parameter may be a mask.
            (Role::Trainable | Role::Frozen, _) => check("parameter", entry, entry.role == Role::Frozen)?,
            (Role::State(_), Some("running_mean" | "running_var")) => check("statistic", entry, false)?,
            _ => {}
        }
    }
    moments.entries().iter().try_for_each(|entry| check("optimiser's", entry, moments.start_infinite()))
}

const ONLY_WEIGHTS: &str = "to start a new run from its weights, call `trainer.model_mut().load(..)`";

fn check_optimizer(path: &Path, reader: &SafetensorsReader, own: &str) -> Result<()> {
    match reader.metadata(OPTIMIZER_KEY) {
        Some(saved) if saved == own => Ok(()),
        Some(saved) => {
            let clause =
                format!("has the state of the optimiser {}, and this trainer has `{own}`", quoted(saved));
            Err(file_error(path, clause, &format!("use the same one, or, {ONLY_WEIGHTS}")))
        }
        None => {
            Err(file_error(path, "is not from `Trainer::save`, and has no optimiser's state", ONLY_WEIGHTS))
        }
    }
}

/// A model's arrays, with only those parameters trainable that have one of these names of an optimiser's entries.
pub(super) fn with_moments<'a>(mut arrays: Vec<Entry>, names: impl Iterator<Item = &'a str>) -> Vec<Entry> {
    let trained: HashSet<_> = names.filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
    for entry in arrays.iter_mut().filter(|entry| entry.role.is_parameter()) {
        entry.role = if trained.contains(&*entry.name) { Role::Trainable } else { Role::Frozen };
    }
    arrays
}

fn read_moments(path: &Path, reader: &SafetensorsReader, blank: &Moments) -> Result<Moments> {
    let options = LoadOptions::new().prefix(MOMENTS).allow_missing().allow_unused();
    let (arrays, loaded) = load_entries(reader, blank.entries(), &options)?;
    let why = match (loaded.missing.first(), loaded.unused.first()) {
        (None, None) => return Ok(blank.with_entries(arrays)),
        (Some(name), _) => format!("it lacks {}", quoted(&format!("{MOMENTS}{name}"))),
        (_, Some(name)) => format!("this one does not keep {}", quoted(name)),
    };
    let headline = format!("{} has the state of an optimiser with other settings", path.display());
    Err(error(
        ErrorKind::File,
        headline,
        &[("why", &why), ("help", &format!("use the same ones, or, {ONLY_WEIGHTS}"))],
    ))
}

/// All that is saved beside the model and the moments.
struct Counters {
    steps: u64,
    random: [u64; 2],
    history: History,
}

impl Counters {
    fn entries(&self) -> Result<[Entry; 4]> {
        fn entry<T: Element>(name: &str, values: &[T], shape: &[usize]) -> Result<Entry> {
            let tensor = Tensor::new(Array::from_slice(values, shape, &Device::cpu())?);
            Ok(Entry {
                name: format!("{TRAINER_PREFIX}{name}"),
                aliases: Vec::new(),
                role: Role::Constant,
                tensor,
            })
        }
        let (finished, next) = self.history.to_rows();
        Ok([
            entry("steps", &[self.steps], &[])?,
            entry("random", &self.random, &[2])?,
            entry("epochs", finished.as_flattened(), &[finished.len(), 4])?,
            entry("epoch", &next, &[4])?,
        ])
    }

    fn read(path: &Path, reader: &mut SafetensorsReader) -> Result<Self> {
        /// The rows of a tensor, of which there is one unless there may be any number.
        fn rows<T: Scalar, const N: usize>(
            path: &Path,
            reader: &mut SafetensorsReader,
            name: &str,
            is_table: bool,
        ) -> Result<Vec<[T; N]>> {
            let name = format!("{TRAINER_PREFIX}{name}");
            let array = reader.load::<T>(&name, &Device::cpu())?;
            if !if is_table { array.shape().get(1..) == Some(&[N]) } else { array.len() == N } {
                let clause = format!("is damaged: the tensor `{name}` has the shape {:?}", array.shape());
                return Err(file_error(path, clause, "go back to an earlier save"));
            }
            Ok(array.to_vec()?.as_chunks().0.to_vec())
        }
        let ([steps], random) =
            (rows(path, reader, "steps", false)?[0], rows(path, reader, "random", false)?[0]);
        let next = rows(path, reader, "epoch", false)?[0];
        Ok(Self { steps, random, history: History::from_rows(&rows(path, reader, "epochs", true)?, next) })
    }
}
