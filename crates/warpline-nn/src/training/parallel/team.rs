//! What the ranks of a trainer settle on the host.

use std::collections::HashMap;

use warpline_array::Array;
use warpline_distributed::Group;
use warpline_lang::Scalar;
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

/// A group of more than one rank.
#[derive(Clone)]
pub(in crate::training) struct Team {
    pub group: Group,
}

/// The names of some settings, with their values in words.
pub(super) type Facts = Vec<(String, String)>;

impl Team {
    pub fn of(group: &Group) -> Option<Self> {
        (group.size() > 1).then(|| Self { group: group.clone() })
    }

    pub fn is_first(&self) -> bool {
        self.group.rank() == 0
    }

    /// Does some work on rank 0 alone, and tells all ranks whether it failed.
    pub fn on_first(&self, what: &str, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // No checkpoint may be replaced before all ranks are known to have finished their steps.
        self.group.agree(what, Ok(()))?;
        self.group.agree(what, if self.is_first() { work() } else { Ok(()) })
    }

    /// The mean of what the user's code gives on each rank, with the same bits on all.
    pub fn mean_of(&self, what: &str, work: &mut dyn FnMut() -> Result<f64>) -> Result<f64> {
        let before = self.group.failures();
        let own = work();
        // All ranks know of a collective's failure, and one that met it in the agreement below has already left.
        if own.is_err() && self.group.failures() > before {
            return own;
        }
        self.group.agree(what, own.clone().map(drop))?;
        let all = self.group.all_gather(&Array::from_slice(&[own?], [], self.group.device())?)?.to_vec()?;
        let are_equal = all.iter().all(|&other| other == all[0]);
        Ok(if are_equal { all[0] } else { all.iter().sum::<f64>() / all.len() as f64 })
    }

    /// One rank's list, of any length, on all.
    pub fn list_of<T: Scalar>(&self, rank: usize, own: &[T]) -> Result<Vec<T>> {
        let (group, device) = (&self.group, self.group.device());
        let len =
            group.broadcast(&Array::from_slice(&[own.len() as u64], [], device)?, rank)?.item()? as usize;
        let list = match group.rank() == rank {
            true => Array::from_slice(own, [len], device)?,
            false => Array::zeros([len], device),
        };
        group.broadcast(&list, rank)?.to_vec()
    }

    /// Rank 0's texts, on all.
    pub fn texts_of_first<'a>(&self, own: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
        /// It is no part of any UTF-8.
        const END: u8 = 0xff;
        let bytes: Vec<_> = own.flat_map(|text| text.bytes().chain([END])).collect();
        let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len() - 1]).into_owned();
        Ok(self.list_of(0, &bytes)?.split_inclusive(|&byte| byte == END).map(text).collect())
    }

    /// Fails on all ranks, with the first difference, unless their facts are the same.
    pub fn expect_same(&self, what: &str, own: Result<Facts>, help: &str) -> Result<()> {
        self.group.agree(what, own.as_ref().map(drop).map_err(Clone::clone))?;
        let own = own?;
        let first = self.texts_of_first(own.iter().flat_map(|(name, value)| [name.as_str(), value]))?;
        let first: Facts = first.as_chunks().0.iter().cloned().map(|[name, value]| (name, value)).collect();
        let refuse = |headline| Err(error(ErrorKind::Distributed, headline, &[("help", help)]));
        self.group.agree(what, difference(&first, &own, self.group.rank()).map_or(Ok(()), refuse))
    }

    /// What tells the other ranks of a panic on this one, for as long as it lives.
    pub fn watch(&self) -> Watch {
        Watch(self.group.clone())
    }
}

fn difference(first: &Facts, own: &Facts, rank: usize) -> Option<String> {
    let (one, other) =
        (0..first.len().max(own.len())).map(|at| (first.get(at), own.get(at))).find(|(a, b)| a != b)?;
    let [there, here] =
        [first, own].map(|facts| facts.iter().map(|(name, value)| (name, value)).collect::<HashMap<_, _>>());
    let differs = |name: &&String| there.get(name) != here.get(name);
    let names = || one.into_iter().chain(other).map(|fact| &fact.0);
    Some(match names().find(differs) {
        Some(name) => {
            let [there, here] = [&there, &here].map(|facts| facts.get(name).map_or("missing", |value| value));
            format!("{name} is {there} on rank 0, and {here} on rank {rank}")
        }
        None => format!("{} has another place on rank {rank} than on rank 0", names().next()?),
    })
}

pub(in crate::training) struct Watch(Group);

impl Drop for Watch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let notes = [("help", "its own output has the message")];
            self.0.abandon(&error(ErrorKind::Distributed, "it panicked while training", &notes));
        }
    }
}
