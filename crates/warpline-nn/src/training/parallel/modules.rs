//! A module's arrays across the ranks, for a trainer or a loop of the user's own.

use warpline_array::Array;
use warpline_distributed::Group;
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::buckets::{Buckets, DEFAULT_BUCKET_BYTES, Weight, expect_weight, zeros_like};
use super::team::{Facts, Team};
use crate::module::{Entry, Listing, Module, Role, entries, listing, with_entries};

pub(super) const SAME_MODEL: &str =
    "make the same model, with the same parts frozen, on every rank; only its values may differ";

/// Gives each rank's module the values of rank 0's. All ranks call it, before a training loop of your own.
///
/// # Errors
///
/// On all ranks, if one's module has other arrays than rank 0's, or is not on the group's device; and if the group fails.
/// The module is then as it was.
#[doc(alias = "broadcast_parameters")]
pub fn broadcast_module(module: &mut impl Module, group: &Group) -> Result<()> {
    let Some(team) = Team::of(group) else { return Ok(()) };
    let listing = listing(module);
    team.expect_same("broadcast_module", facts_of(&listing, group), SAME_MODEL)?;
    *module = with_entries(module, of_first(listing.entries, group)?);
    Ok(())
}

/// The weighted mean of the ranks' gradients, with the same bits on each. All ranks call it, in a training loop of your own.
///
/// For a loss that is a mean over samples, the weight is the number of this rank's samples. With a weight of 0, the
/// gradient's values are not looked at. To accumulate over several batches, add up their gradients first, and average once.
///
/// ```
/// use warpline::distributed::Group;
/// use warpline::nn::prelude::*;
/// use warpline::nn::{Updater, average_gradients, broadcast_module};
/// use warpline::prelude::*;
///
/// let group = Group::join()?;
/// let mut random = Generator::new(7, group.device());
/// let (mut model, x) = (Dense::<f32>::new(3, 1, &mut random), random.normal([100, 3]));
/// broadcast_module(&mut model, &group)?;
/// let mut updater = Updater::new(Sgd::new(0.1));
/// for x in Loader::new(x, 16).sharded(&group).epoch(0) {
///     let x = x?;
///     let own = grad(&model, |model| model.forward(&x, &Pass::test()).square().mean());
///     updater.update(&mut model, &average_gradients(&own, x.dim(0) as f64, &group)?)?;
/// }
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
///
/// On all ranks, if one's gradient has failed, or their sizes differ; and if the group fails. If all weights are 0, reading
/// the result fails.
///
/// # Panics
///
/// If the weight is negative or not finite.
#[track_caller]
pub fn average_gradients<M: Module>(gradient: &M, weight: f64, group: &Group) -> Result<M> {
    expect_weight("average_gradients", weight);
    Ok(with_entries(gradient, averaged(entries(gradient), weight, group)?))
}

fn averaged(mut gradient: Vec<Entry>, weight: f64, group: &Group) -> Result<Vec<Entry>> {
    if group.size() == 1 && weight > 0.0 {
        return Ok(gradient);
    }
    expect_device(&gradient, group).inspect_err(|error| group.abandon(error))?;
    let mut trained = trainable(&gradient);
    // The last fields are commonly the first that a backward pass is done with.
    trained.reverse();
    for &position in trained.iter().filter(|_| weight == 0.0) {
        gradient[position].tensor = zeros_like(&gradient[position].tensor);
    }
    let own = Array::full([], weight, group.device());
    let weight = Weight::among(&own, &group.all_gather(&own)?);
    Buckets::new(&gradient, &trained, DEFAULT_BUCKET_BYTES).average(&mut gradient, &weight, group)?;
    Ok(gradient)
}

/// The positions of the parameters that are trained.
pub(super) fn trainable(entries: &[Entry]) -> Vec<usize> {
    (0..entries.len()).filter(|&position| entries[position].role == Role::Trainable).collect()
}

/// The same entries, with rank 0's values.
pub(super) fn of_first(entries: Vec<Entry>, group: &Group) -> Result<Vec<Entry>> {
    entries.into_iter().map(|entry| Ok(Entry { tensor: entry.tensor.broadcast(group)?, ..entry })).collect()
}

fn expect_device(entries: &[Entry], group: &Group) -> Result<()> {
    let Some(Entry { name, tensor, .. }) =
        entries.iter().find(|entry| entry.tensor.device() != group.device())
    else {
        return Ok(());
    };
    let (rank, own, wanted) = (group.rank(), tensor.device(), group.device());
    let headline = format!("`{name}` is on {own}, and rank {rank} of the group works on {wanted}");
    Err(error(
        ErrorKind::InvalidArgument,
        headline,
        &[("help", "move the model with `to_device(group.device())`")],
    ))
}

/// All about a module but its values and plain settings, if it is on the group's device.
pub(super) fn facts_of(Listing { entries, modules }: &Listing, group: &Group) -> Result<Facts> {
    expect_device(entries, group)?;
    let array = |Entry { name, aliases, role, tensor }: &Entry| {
        let role = match role {
            Role::Trainable => "a parameter",
            Role::Frozen => "a frozen parameter",
            Role::State(_) => "a state",
            Role::Constant => "an array",
        };
        let ties =
            if aliases.is_empty() { String::new() } else { format!(" tied to `{}`", aliases.join("`, `")) };
        (format!("`{name}`"), format!("{role} of {} {:?}{ties}", tensor.element().0, tensor.shape()))
    };
    let mut facts: Facts = entries.iter().map(array).collect();
    for (number, (name, kind)) in modules.iter().enumerate() {
        // A flattened field has the name of the struct around it.
        match facts.last_mut().filter(|_| number > 0 && modules[number - 1].0 == *name) {
            Some(outer) => outer.1 += &format!(" around `{kind}`"),
            None if name.is_empty() => facts.push(("the model".to_owned(), format!("`{kind}`"))),
            None => facts.push((format!("the layer `{name}`"), format!("`{kind}`"))),
        }
    }
    Ok(facts)
}
