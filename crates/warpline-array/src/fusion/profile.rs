//! What lies beneath each member, as far as it bears on whether to fuse it.

use super::group::MemberId;
use super::snapshot::{Snapshot, needed_inputs};
use crate::graph::{Graph, Operation, Rows};

/// How many simple instructions a costly function counts for.
pub(super) const COSTLY: usize = 12;

#[derive(Clone, Default)]
pub(super) struct Profile {
    pub inputs: Vec<MemberId>,
    /// About how many simple instructions an element takes, with all that can be fused into it.
    pub cost: usize,
    /// How many arrays of about its size that reads.
    pub loads: usize,
    /// The rows of a reduction that its elements come from, one from each.
    pub rows: Option<Rows>,
    /// A bit for each stored array that it comes from. Arrays may share a bit.
    pub sources: u64,
}

impl Profile {
    pub fn of_members(graph: &Graph, snapshot: &Snapshot) -> Vec<Self> {
        let mut profiles = Vec::<Self>::with_capacity(snapshot.members.len());
        for member in &snapshot.members {
            let node = &graph[member.id];
            let inputs = needed_inputs(node).iter().map(|&input| graph[input].reached.1).collect();
            let mut own = Self { inputs, ..Self::default() };
            for (position, &input) in own.inputs.iter().enumerate() {
                let (beneath, len) = (&profiles[input], graph[snapshot.members[input].id].len);
                if !own.inputs[..position].contains(&input) {
                    own.cost = (own.cost + beneath.cost).min(1 << 12);
                    own.loads =
                        (own.loads + if len >= node.len / 4 { beneath.loads } else { 0 }).min(1 << 12);
                    own.rows = own.rows.or(beneath.rows.filter(|_| len == node.len));
                    own.sources |= beneath.sources;
                }
            }
            match node.operation() {
                Some(Operation::Apply(function)) => own.cost += if function.is_costly() { COSTLY } else { 1 },
                // Scattered loads are worth two of any other.
                Some(Operation::Fetch) => (own.cost, own.loads) = (own.cost + COSTLY, own.loads + 2),
                Some(Operation::Reduce(reduction)) => {
                    (own.cost, own.loads, own.rows) = (0, 1, Some(reduction.rows))
                }
                Some(operation) if operation.is_elementwise() => {}
                _ => (own.cost, own.loads, own.rows, own.sources) = (0, 1, None, 1 << (profiles.len() % 64)),
            }
            profiles.push(own);
        }
        profiles
    }
}
