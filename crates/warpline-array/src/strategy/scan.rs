//! Strategies for scans and selections.

use warpline_lang::definition::Callee;

use super::expression::{Combiner, Draft, StepId};
use super::indexing::{Divisor, Figure, Figures, Packets};
use super::{Choice, Machine, PACKET_BYTES, Strategy, THREADS, cells_for, tune};

/// The threads in a block that looks back at the others. Each of its warps has a part in that.
pub(crate) const SCAN_THREADS: usize = 256;

/// The points are one line. Each block scans a tile of it, and each of its warps a stretch of that, in cells
/// that are a warp's packets apart.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    pub combiner: Combiner,
    pub finish: Option<Callee>,
    pub len: Figure,
    /// The length of the rows, at whose starts the scan begins afresh, if there are several.
    pub row_len: Option<Divisor>,
    pub cells: usize,
}

/// Each thread scans a row by itself. The coordinates are the row, and the place in it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Serial {
    pub combiner: Combiner,
    pub finish: Option<Callee>,
    /// The value to start from, and whether there is one.
    pub seed: [StepId; 2],
    pub count: Figure,
    pub len: Figure,
    pub cells: usize,
}

/// As a [`Scan`] with single points, of the number that are selected.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Select {
    pub mask: StepId,
    pub len: Figure,
    pub cells: usize,
}

/// The scratch memory in which tiles publish totals of so many 32-bit words. Each word has a flag beside it.
fn published_bytes(tiles: usize, words: usize) -> usize {
    (tiles + tiles / 31) * words * size_of::<u64>()
}

/// How many points a thread holds, if each takes so many registers.
fn held(most: usize, words: usize, draft: &Draft) -> usize {
    1 << ((most / words.max(1)) >> draft.cost.min(1)).max(1).ilog2()
}

pub(super) fn chained(
    draft: &mut Draft,
    combiner: Combiner,
    finish: Option<Callee>,
    row_len: usize,
    figures: &mut Figures,
) -> Choice {
    let majors = draft.major_streams();
    let axis = draft.space.flatten(|_| true, false, &mut draft.accesses);
    let words: usize =
        combiner.element.ty().parts().iter().map(|(_, part)| part.size().div_ceil(4) as usize).sum();
    let points = held(if row_len < axis.len { 16 } else { tune("T_SCAN", 32) }, words.div_ceil(2), draft)
        / words.min(2).max(1);
    let packets = Packets::widest(draft, &majors, axis, points.clamp(1, PACKET_BYTES), false);
    let cells = (points / packets.width).clamp(1, 16);
    let blocks = axis.len.div_ceil(SCAN_THREADS * cells * packets.width);
    let row_len = (row_len < axis.len).then(|| figures.divisor(row_len, false));
    let flags = usize::from(row_len.is_some()) + usize::from(combiner.identity.is_none());
    let strategy = Strategy::Scan(Scan { combiner, finish, len: figures.given(axis.len), row_len, cells });
    Choice {
        strategy,
        coordinates: vec![axis],
        packets,
        blocks,
        threads: SCAN_THREADS,
        most_threads: SCAN_THREADS,
        scratch_bytes: published_bytes(blocks, words + flags),
    }
}

pub(super) fn serial(
    draft: &mut Draft,
    combiner: Combiner,
    finish: Option<Callee>,
    seed: [StepId; 2],
    machine: Machine,
    figures: &mut Figures,
) -> Choice {
    let majors = draft.major_streams();
    let kept = draft.space.flatten(|axis| !axis.is_row, false, &mut draft.accesses);
    let row = draft.space.flatten(|axis| axis.is_row, true, &mut draft.accesses);
    let cells =
        if machine == Machine::Cpu { 1 } else { (cells_for(64, &majors, 1) >> draft.cost.min(2)).max(1) };
    let strategy = Strategy::Serial(Serial {
        combiner,
        finish,
        seed,
        count: figures.given(kept.len),
        len: figures.given(row.len),
        cells,
    });
    let packets = Packets { axis: row, width: 1 };
    Choice {
        strategy,
        coordinates: vec![kept, row],
        packets,
        blocks: kept.len.div_ceil(THREADS),
        threads: THREADS,
        most_threads: THREADS,
        scratch_bytes: 0,
    }
}

pub(super) fn select(draft: &mut Draft, mask: StepId, figures: &mut Figures) -> Choice {
    let axis = draft.space.flatten(|_| true, false, &mut draft.accesses);
    let words = draft.expression.outputs[0].element.ty().layout().size.div_ceil(4);
    let cells = held(tune("T_SELECT", 32), words, draft);
    let blocks = axis.len.div_ceil(SCAN_THREADS * cells);
    let strategy = Strategy::Select(Select { mask, len: figures.given(axis.len), cells });
    let scratch_bytes = published_bytes(blocks, if figures.is_wide { 2 } else { 1 });
    Choice {
        strategy,
        coordinates: vec![axis],
        packets: Packets { axis, width: 1 },
        blocks,
        threads: SCAN_THREADS,
        most_threads: SCAN_THREADS,
        scratch_bytes,
    }
}
