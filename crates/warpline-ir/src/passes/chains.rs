//! The chains of calls that inlined instructions came through.
//!
//! Most inlined instructions are optimised away, and the rest are inlined again and again. So the
//! inliner only notes a pair of numbers for each, and the survivors get real locations at the end.

use rustc_hash::FxHashMap;

use crate::{Location, LocationId, Module, Table};

/// Provisional locations, numbered after the module's own.
pub(super) struct Chains {
    first: usize,
    /// A place in a callee, and the call that it was inlined at.
    pairs: Vec<(LocationId, LocationId)>,
}

impl Chains {
    pub fn new(module: &Module) -> Self {
        Self { first: module.locations.len(), pairs: Vec::new() }
    }

    /// The location of a copy of what was at `place`, inlined at `call`.
    pub fn extend(&mut self, place: Option<LocationId>, call: Option<LocationId>) -> Option<LocationId> {
        let Some(pair) = place.zip(call) else { return place.or(call) };
        if self.pairs.last() != Some(&pair) {
            self.pairs.push(pair);
        }
        Some((self.first + self.pairs.len() - 1).into())
    }

    /// Replaces each provisional location with a real one.
    pub fn finish(self, module: &mut Module) {
        let mut known = FxHashMap::default();
        let mut real = vec![None; self.pairs.len()];
        let mut pending = Vec::new();
        for block in module.functions.values_mut().flat_map(|function| function.blocks.values_mut()) {
            let places = block.instructions.iter_mut().map(|instruction| &mut instruction.location);
            for id in places.chain([&mut block.location]).flatten() {
                let Some(index) = usize::from(*id).checked_sub(self.first) else { continue };
                *id = *real[index].get_or_insert_with(|| {
                    self.realise(*id, &mut module.locations, &mut known, &mut pending)
                });
            }
        }
    }

    /// Builds a chain from its outermost call inward. `known` maps a real location and a real call
    /// to the copy of the one inlined at the other.
    fn realise(
        &self,
        id: LocationId,
        locations: &mut Table<LocationId, Location>,
        known: &mut FxHashMap<(LocationId, LocationId), LocationId>,
        pending: &mut Vec<(LocationId, bool)>,
    ) -> LocationId {
        let mut outer = None;
        pending.push((id, false));
        while let Some((id, callers_done)) = pending.pop() {
            if let Some(index) = usize::from(id).checked_sub(self.first) {
                let (place, call) = self.pairs[index];
                pending.extend([(place, false), (call, false)]);
            } else if let Some(call) = outer {
                if let Some(caller) = locations[id].inlined_at.filter(|_| !callers_done) {
                    pending.extend([(id, true), (caller, false)]);
                } else {
                    let copy = || locations.push(Location { inlined_at: outer, ..locations[id].clone() });
                    outer = Some(*known.entry((id, call)).or_insert_with(copy));
                }
            } else {
                outer = Some(id);
            }
        }
        outer.expect("a chain has at least one place")
    }
}
