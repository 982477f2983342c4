//! Groups: the members of an evaluation that share one kernel.

use crate::graph::Rows;
use crate::layout::Layout;
use crate::space::{Affine, Axis, Space};
use crate::strategy::Machine;

/// The number of a member in its snapshot.
pub(super) type MemberId = usize;
/// The number of a demand in its group.
pub(super) type DemandId = usize;

/// A member's element at one position, as a group needs it at each of its points.
pub(super) struct Demand {
    pub member: MemberId,
    pub position: Affine,
    /// Whether work on each element of a row waits for it.
    pub feeds_elements: bool,
    pub source: Source,
}

/// How a demand is met.
pub(super) enum Source {
    Undecided,
    Same(DemandId),
    /// From the member's memory, at this position.
    Load(Affine),
    /// By the member's operation on these.
    Compute(Vec<DemandId>),
    /// By combining these, which are a whole short row.
    Unroll(Vec<DemandId>),
}

/// Why a member gets memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Wanted,
    Unfused,
    NotElementwise,
    NeededWhole,
    Overwritten,
    Reused,
    Redundant,
    UnlikeRows,
    TooLarge,
}

/// What a group does.
pub(super) enum Kind {
    /// Computes each output's elements, with any reductions along its rows.
    Elements,
    /// The operation of its one output, on these operands.
    Special(Vec<DemandId>),
    /// Shares a member's memory.
    Alias(MemberId, Layout),
    Allocate,
    Routine,
}

/// A member that a group stores.
pub(super) struct Output {
    pub member: MemberId,
    pub reason: Reason,
    /// Its elements and where they go, unless the group's kind sees to that.
    pub store: Option<(DemandId, Affine)>,
    /// The member whose memory it takes over.
    pub reuses: Option<MemberId>,
}

pub(super) struct Group {
    pub kind: Kind,
    pub space: Space,
    /// The rows of its reductions.
    pub rows: Option<Rows>,
    /// Whether it uses a row's reduction on the row's elements.
    pub is_staged: bool,
    pub demands: Vec<Demand>,
    pub outputs: Vec<Output>,
    /// The groups that must run before it.
    pub earlier: Vec<usize>,
}

impl Group {
    pub fn new(kind: Kind, space: Space) -> Self {
        Self {
            kind,
            space,
            rows: None,
            is_staged: false,
            demands: Vec::new(),
            outputs: Vec::new(),
            earlier: Vec::new(),
        }
    }

    /// The position that the outputs have, unless they have one element for each point of a row too.
    pub fn kept_position(&self) -> Affine {
        self.space.position(|axis| !axis.is_row)
    }

    pub fn kept_len(&self) -> usize {
        self.space.volume(|axis| !axis.is_row)
    }

    /// How many times a demand is computed.
    pub fn evaluations(&self, demand: DemandId) -> usize {
        match self.space.depends_on_rows(&self.demands[demand].position) {
            true => self.space.len(),
            false => self.kept_len(),
        }
    }

    /// Whether a demand for one of `len` reduced rows comes up just once for each, if need be by taking the
    /// axes that it is broadcast along for the group's rows.
    pub fn admit_rows(&mut self, demand: DemandId, rows: Rows, len: usize, machine: Machine) -> bool {
        let Demand { position, feeds_elements, .. } = &self.demands[demand];
        if !matches!(self.kind, Kind::Elements) {
            return false;
        }
        if let Some(own) = self.rows {
            let can_stage = !feeds_elements || machine.stages_rows(self.kept_len(), rows);
            let fits = own == rows
                && self.evaluations(demand) <= len
                && !self.space.depends_on_rows(position)
                && can_stage;
            self.is_staged |= fits && *feeds_elements;
            return fits;
        }
        let is_broadcast = |axis: &Axis| !self.space.depends(position, axis);
        let count = self.space.len() / rows.len;
        if self.space.volume(is_broadcast) != rows.len
            || count > len
            || rows.len == 1
            || !machine.stages_rows(count, rows)
        {
            return false;
        }
        let flags: Vec<_> = self.space.axes.iter().map(is_broadcast).collect();
        self.space.axes.iter_mut().zip(flags).for_each(|(axis, is_row)| axis.is_row = is_row);
        (self.rows, self.is_staged) = (Some(rows), true);
        true
    }

    /// Gives each point a row to reduce.
    pub fn add_rows(&mut self, rows: Rows) {
        self.space.push_axis(rows.len, true);
        self.rows = Some(rows);
    }
}
