//! What an optimiser keeps on the device, and its step for a whole model.

use std::collections::HashMap;

use warpline_array::derivative::{Arrays, Replace};
use warpline_array::extension::failed;
use warpline_array::{Array, Together, Zip};
use warpline_lang::{Element, Real};
use warpline_macros::device_fn;
use warpline_runtime::Device;

use super::{Optimizer, Update};
use crate::module::{Entry, Module, Role, Tensor, entries, with_entries};

/// An optimiser for one type, so that the code here is not compiled again for each optimiser and model.
trait Rule<T: Real> {
    fn factors(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>>;
    fn prepare(&self, gradients: &mut [Array<T>]);
    fn update(&self, update: &mut Update<'_, T>);
}

impl<T: Real, O: Optimizer> Rule<T> for O {
    fn factors(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
        Optimizer::factors(self, count, rate)
    }

    fn prepare(&self, gradients: &mut [Array<T>]) {
        Optimizer::prepare(self, gradients);
    }

    fn update(&self, update: &mut Update<'_, T>) {
        Optimizer::update(self, update);
    }
}

/// All that an optimiser keeps on the device.
#[derive(Clone, Default)]
pub(crate) struct Moments {
    /// The name and the first value of each of a parameter's moments.
    kinds: Vec<(&'static str, f64)>,
    /// For each parameter that is trained, or has been, in the model's order.
    histories: Vec<History>,
    /// How many updates each cohort has had. Parameters that have always been trained together share a count, and with it
    /// the kernels that advance it and compute their factors.
    counts: Vec<Array<u64>>,
}

#[derive(Clone)]
struct History {
    name: String,
    is_trained: bool,
    cohort: usize,
    moments: Vec<Tensor>,
}

impl Arrays for Moments {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        let mut own = self.clone();
        for history in &mut own.histories {
            history.moments = history.moments.__rebuild(replace);
        }
        Self { counts: self.counts.__rebuild(replace), ..own }
    }
}

fn is_double(tensor: &Tensor) -> bool {
    tensor.downcast::<f64>().is_some()
}

fn floats<T: Real>(tensor: &Tensor) -> Array<T> {
    tensor.to_float().expect("parameters and moments are floats")
}

fn moved<T: Element>(array: &Array<T>, device: &Device) -> Array<T> {
    array.to_device(device).unwrap_or_else(|error| failed(array.shape(), device, error))
}

fn moment<T: Real>(parameter: &Tensor, old: Option<&Tensor>, first: f64) -> Tensor {
    let (shape, device) = (parameter.shape(), parameter.device());
    Tensor::new(old.map_or_else(
        || Array::full(shape, T::from_f64(first), device),
        |old| moved(&floats::<T>(old), device),
    ))
}

/// Other values for a parameter or a moment.
fn succeed<T: Real>(tensor: &mut Tensor, values: &Array<T>, name: &str) {
    let (from, to) = (tensor.shape(), values.shape());
    assert!(
        from == to,
        "an optimiser cannot change the shape of `{name}` or its moments from {from:?} to {to:?}"
    );
    *tensor = tensor.with_values(values).expect("parameters and moments are floats");
}

/// A moment's values, as a function of its parameter's. Of many results, the fuser puts those in one pass that have a
/// value in common just beneath them, which two moments alone do not.
fn beside<T: Real>(moment: &Array<T>, parameter: &Array<T>) -> Array<T> {
    // The caller refuses that, and names the parameter.
    if moment.shape() != parameter.shape() {
        return moment.clone();
    }
    (moment, parameter).map(device_fn!(|moment: T, _parameter: T| moment))
}

impl Moments {
    /// As they are before the first step.
    pub fn new(optimizer: &impl Optimizer, model: &impl Module) -> Self {
        Self::default().fitted(optimizer, model)
    }

    /// The same for a model that may have been edited: what it has of a parameter that is still there stays.
    pub fn fitted(&self, optimizer: &impl Optimizer, model: &impl Module) -> Self {
        self.fitted_to(optimizer.moments(), &entries(model))
    }

    /// Whether [`fitted`](Self::fitted) would change nothing.
    pub(super) fn fits(&self, kinds: &[(&str, f64)], model: &[Entry]) -> bool {
        let is_own = |(entry, history): (&Entry, &History)| {
            let Entry { name, tensor, .. } = entry;
            let is_alike =
                |moment: &Tensor| moment.shape() == tensor.shape() && is_double(moment) == is_double(tensor);
            *name == history.name
                && self.counts[history.cohort].device() == tensor.device()
                && history.moments.iter().all(is_alike)
        };
        let trained = || model.iter().filter(|entry| entry.role == Role::Trainable);
        let own = || self.histories.iter().filter(|history| history.is_trained);
        self.kinds == kinds && trained().count() == own().count() && trained().zip(own()).all(is_own)
    }

    fn fitted_to(&self, kinds: Vec<(&'static str, f64)>, model: &[Entry]) -> Self {
        let (mut fitted, mut known) = (Self { kinds, ..Self::default() }, Vec::new());
        let mut namesakes = HashMap::<&str, Vec<&History>>::new();
        self.histories.iter().for_each(|history| namesakes.entry(&history.name).or_default().push(history));
        for Entry { name, tensor, role, .. } in model.iter().filter(|entry| entry.role.is_parameter()) {
            let mut namesakes = namesakes.get(name.as_str()).into_iter().flatten();
            let old = namesakes.find(|old| old.moments.iter().all(|moment| moment.shape() == tensor.shape()));
            let is_trained = *role == Role::Trainable;
            if old.is_none() && !is_trained {
                continue;
            }
            let make = if is_double(tensor) { moment::<f64> } else { moment::<f32> };
            let moments = fitted.kinds.iter().map(|&(kind, first)| {
                let position = self.kinds.iter().position(|own| own.0 == kind);
                make(tensor, old.zip(position).map(|(old, position)| &old.moments[position]), first)
            });
            let history = History { name: name.clone(), is_trained, cohort: 0, moments: moments.collect() };
            fitted.enroll(history, old.map(|old| &self.counts[old.cohort]), tensor.device(), &mut known);
        }
        fitted
    }

    /// Adds a parameter to the cohort of those that are like it. `known` has what the members of each have in common.
    fn enroll(
        &mut self,
        history: History,
        count: Option<&Array<u64>>,
        device: &Device,
        known: &mut Vec<Option<(u64, bool)>>,
    ) {
        let key = count.map_or(Some(0), |count| count.item().ok()).map(|count| (count, history.is_trained));
        let is_alike = |(other, count): (&Option<_>, &Array<u64>)| {
            key.is_some() && *other == key && count.device() == device
        };
        let cohort = known.iter().zip(&self.counts).position(is_alike).unwrap_or_else(|| {
            known.push(key);
            self.counts
                .push(count.map_or_else(|| Array::zeros([], device), |count| moved(count, device).copy()));
            known.len() - 1
        });
        self.histories.push(History { cohort, ..history });
    }

    /// Its arrays, with PyTorch's names after each parameter's.
    pub fn entries(&self) -> Vec<Entry> {
        let mut all = Vec::new();
        for History { name, cohort, moments, .. } in &self.histories {
            let count = ("step", Tensor::new(self.counts[*cohort].clone()));
            for (kind, tensor) in
                self.kinds.iter().map(|kind| kind.0).zip(moments.iter().cloned()).chain([count])
            {
                all.push(Entry {
                    name: format!("{name}.{kind}"),
                    aliases: Vec::new(),
                    role: Role::Constant,
                    tensor,
                });
            }
        }
        all
    }

    /// Whether some have an infinity for their first value, as a running minimum would.
    pub fn start_infinite(&self) -> bool {
        self.kinds.iter().any(|kind| kind.1.is_infinite())
    }

    /// The same, from its [`entries`](Self::entries) with other tensors of the same types.
    pub fn with_entries(&self, entries: Vec<Entry>) -> Self {
        let (mut restored, mut known) = (Self { kinds: self.kinds.clone(), ..Self::default() }, Vec::new());
        let mut tensors = entries.into_iter().map(|entry| entry.tensor);
        for history in &self.histories {
            let moments = tensors.by_ref().take(self.kinds.len()).collect();
            let count = tensors.next().expect("there is one for each entry");
            restored.enroll(
                History { moments, ..history.clone() },
                count.downcast(),
                count.device(),
                &mut known,
            );
        }
        restored
    }

    /// The model and the moments after a step, as lazy arrays. `rate` is the learning rate.
    pub fn step<M: Module>(
        &self,
        optimizer: &impl Optimizer,
        model: &M,
        gradient: &M,
        rate: &Array<f64>,
    ) -> (M, Self) {
        let mut all = entries(model);
        let next = self.advanced((optimizer, optimizer), &mut all, &entries(gradient), rate);
        (with_entries(model, all), next)
    }

    fn advanced(
        &self,
        rules: (&dyn Rule<f32>, &dyn Rule<f64>),
        model: &mut [Entry],
        gradient: &[Entry],
        rate: &Array<f64>,
    ) -> Self {
        let trained = model.iter_mut().zip(gradient).filter(|pair| pair.0.role == Role::Trainable);
        let (parameters, gradients): (Vec<_>, Vec<_>) =
            trained.map(|(own, slope)| (own, &slope.tensor)).unzip();
        match parameters.iter().any(|entry| is_double(&entry.tensor)) {
            true => self.advanced_in(rules.1, parameters, &gradients, rate),
            false => self.advanced_in(rules.0, parameters, &gradients, &rate.cast()),
        }
    }

    fn advanced_in<T: Real>(
        &self,
        rule: &dyn Rule<T>,
        parameters: Vec<&mut Entry>,
        gradients: &[&Tensor],
        rate: &Array<T>,
    ) -> Self {
        let mut next = self.clone();
        let mut factors = vec![None; self.counts.len()];
        for &History { cohort, .. } in self.histories.iter().filter(|history| history.is_trained) {
            if factors[cohort].is_none() {
                next.counts[cohort] = &self.counts[cohort] + 1;
                // With a sum of its own, the kernel of the factors leaves the count's to write in place.
                factors[cohort] = Some(rule.factors(&(&self.counts[cohort] + 1), rate));
            }
        }
        // Here they are one kernel, beside those of the gradients. An error comes again with the parameters.
        let _ = factors.iter().flatten().flatten().chain([rate]).collect::<Vec<_>>()[..].eval();

        let mut gradients: Vec<_> = gradients.iter().map(|gradient| floats(gradient)).collect();
        rule.prepare(&mut gradients);
        let histories = next.histories.iter_mut().filter(|history| history.is_trained);
        for ((Entry { name, tensor, .. }, gradient), history) in
            parameters.into_iter().zip(gradients).zip(histories)
        {
            let (parameter, moments) = (floats(tensor), history.moments.iter().map(floats).collect());
            let factors = factors[history.cohort].as_deref().expect("its cohort is trained");
            let mut update = Update { name, parameter, gradient, moments, rate, factors, decays: true };
            rule.update(&mut update);
            let (before, after) = (history.moments.len(), update.moments.len());
            assert!(
                before == after,
                "an optimiser has {before} moments for `{name}`, and its update leaves {after}"
            );
            succeed(tensor, &update.parameter, name);
            for (moment, values) in history.moments.iter_mut().zip(&update.moments) {
                succeed(moment, &beside(values, &update.parameter), name);
            }
        }
        next
    }
}
