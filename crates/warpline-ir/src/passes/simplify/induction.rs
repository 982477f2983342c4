//! Learns the ranges of loops' parameters, and which of them only rise or only fall.
//!
//! A walk meets a loop's header before its back edges, so what one walk proves the next one uses.
//! Nothing is assumed that has not been proved.

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::range::Range;
use crate::Value;
use crate::passes::expression::Order;

/// What holds of the loop parameters of one function whenever their header runs. Passes keep these
/// true, since they never change what a parameter that they keep stands for.
#[derive(Default)]
pub(in crate::passes) struct Invariants {
    proved: FxHashMap<Value, Invariant>,
    /// What has held on every edge that this walk has seen so far.
    candidates: FxHashMap<Value, Invariant>,
}

#[derive(Clone, Copy)]
struct Invariant {
    range: Range,
    /// The value with which the loop is entered.
    start: Value,
    /// For each of `TRENDS`, whether every back edge follows it.
    trends: [bool; 4],
}

/// Whether the parameter rises rather than falls, and whether it does so as a signed number.
const TRENDS: [(bool, bool); 4] = [(true, false), (true, true), (false, false), (false, true)];

fn order((rises, signed): (bool, bool), before: Value, after: Value) -> Order {
    let (lesser, greater) = if rises { (before, after) } else { (after, before) };
    Order { lesser, greater, strict: false, signed }
}

impl Invariants {
    /// The range that a loop's parameter is known to stay in.
    pub fn range(&self, parameter: Value) -> Option<Range> {
        self.proved.get(&parameter).map(|invariant| invariant.range)
    }

    /// Records the range of a parameter that a pass has added.
    pub fn set_range(&mut self, parameter: Value, range: Range) {
        self.proved.insert(parameter, Invariant { range, start: parameter, trends: [false; 4] });
    }

    /// Starts on a header's parameter, which the edges into the loop give a value in `range`.
    /// `start` is that value, if they agree on one.
    pub(super) fn enter(&mut self, facts: &mut Facts, parameter: Value, range: Range, start: Option<Value>) {
        let trends = [start.is_some(); 4];
        self.candidates.insert(parameter, Invariant { range, start: start.unwrap_or(parameter), trends });
        let Some(proved) = self.proved.get(&parameter) else { return };
        facts.refine(parameter, proved.range);
        for (trend, holds) in TRENDS.into_iter().zip(proved.trends) {
            if holds && start == Some(proved.start) {
                facts.assume_order(order(trend, proved.start, parameter));
            }
        }
    }

    /// Takes in a back edge's argument.
    pub(super) fn repeat(&mut self, facts: &Facts, parameter: Value, argument: Value) {
        let Some(candidate) = self.candidates.get_mut(&parameter) else { return };
        candidate.range = candidate.range.union(facts.current_range(argument, 2));
        for (trend, holds) in TRENDS.into_iter().zip(&mut candidate.trends) {
            let Order { lesser, greater, signed, .. } = order(trend, parameter, argument);
            *holds = *holds && facts.proves(lesser, greater, 0, signed);
        }
    }

    /// Ends a walk, and returns whether it proved enough to be worth another.
    pub(super) fn conclude(&mut self) -> bool {
        let mut learnt = false;
        for (parameter, mut new) in self.candidates.drain() {
            let nothing = Invariant { range: Range::full(new.range.ty()), trends: [false; 4], ..new };
            let old = self.proved.get(&parameter).copied().unwrap_or(nothing);
            new.range = old.range.intersect(new.range);
            for (holds, held) in
                new.trends.iter_mut().zip(old.trends.map(|held| held && old.start == new.start))
            {
                learnt |= *holds && !held;
                *holds |= held;
            }
            learnt |= new.range.span() < old.range.span() / 2;
            self.proved.insert(parameter, new);
        }
        learnt
    }
}
