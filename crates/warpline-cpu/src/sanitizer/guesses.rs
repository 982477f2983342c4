//! Tells the plain load that starts a compare-and-swap loop from one that races with such a loop.
//!
//! The first only *guesses* at a value that the swap then checks, so a stale one does no harm. Which of the
//! two a load is shows only later, when a thread swaps the word that it loaded.

use rustc_hash::FxHashSet;

use crate::Fault;

/// How many loads may come between a guess and its swap.
const REMEMBERED: usize = 4;

/// The address and the step of each lane's latest plain loads, newest first.
#[derive(Default)]
pub struct RecentLoads(Vec<[Option<(u64, u32)>; REMEMBERED]>);

impl RecentLoads {
    pub fn add(&mut self, lane: usize, address: u64, step: u32) {
        if self.0.len() <= lane {
            self.0.resize(lane + 1, [None; REMEMBERED]);
        }
        self.0[lane].rotate_right(1);
        self.0[lane][0] = Some((address, step));
    }

    /// The step of the lane's latest load from an address.
    pub fn find(&self, lane: usize, address: u64) -> Option<u32> {
        self.0.get(lane)?.iter().flatten().find(|load| load.0 == address).map(|load| load.1)
    }
}

/// What a launch has learnt about its plain loads.
#[derive(Default)]
pub struct Guesses {
    steps: FxHashSet<u32>,
    /// The first race of each load with a swap.
    held: Vec<(u32, Fault)>,
}

impl Guesses {
    pub fn add(&mut self, step: u32) {
        self.steps.insert(step);
    }

    pub fn contains(&self, step: u32) -> bool {
        self.steps.contains(&step)
    }

    /// Keeps a load's race with a swap until the launch ends.
    pub fn hold(&mut self, load: u32, race: Fault) {
        if self.held.iter().all(|&(step, _)| step != load) {
            self.held.push((load, race));
        }
    }

    /// The first race of a load that never proved to be a guess.
    pub fn into_race(self) -> Option<Fault> {
        self.held.into_iter().find(|(step, _)| !self.steps.contains(step)).map(|(_, race)| race)
    }
}
