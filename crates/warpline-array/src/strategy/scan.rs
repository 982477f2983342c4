//! Strategies for scans and selections.

use warpline_lang::definition::Callee;

use super::expression::{Combiner, Draft, StepId};
use super::indexing::{Divisor, Figure, Figures, Packets};
use super::{Choice, Machine, PACKET_BYTES, SHARED_BYTES, Strategy, THREADS, cells_for};

/// The threads in a block that looks back at the others. Each of its warps has a part in that.
pub(crate) const SCAN_THREADS: usize = 256;

/// The most bytes that a thread holds while its block looks back, which for a selection are in shared memory.
pub(crate) const HELD_BYTES: usize = SHARED_BYTES / SCAN_THREADS;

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
    /// The value to start from, whether there is one, and how many of the row's points exist.
    pub seed: [StepId; 3],
    pub count: Figure,
    pub len: Figure,
    pub cells: usize,
}

/// As a [`Scan`] of how many points are selected.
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

/// The packets and the cells of a thread that holds up to so many bytes of its line. Stores are always aligned, so
/// packets are used even where loads cannot be wide.
fn share(draft: &mut Draft, bytes: usize, size: usize, most_width: usize) -> (Packets, usize) {
    let widest =
        draft.major_streams().iter().map(|stream| stream.size).fold(1, usize::max).next_power_of_two();
    let axis = draft.space.flatten(|_| true, false, &mut draft.accesses);
    let points = 1 << ((bytes / size.max(4)) >> draft.cost.min(1)).max(1).ilog2();
    let width = (PACKET_BYTES / widest).clamp(1, most_width).min(points);
    let width = if axis.len < width { 1 } else { width };
    (Packets { axis, width }, (points / width).min(16))
}

fn in_line(strategy: Strategy, packets: Packets, cells: usize, words: usize) -> Choice {
    let blocks = (packets.axis.len / packets.width).div_ceil(SCAN_THREADS * cells);
    let (coordinates, scratch_bytes) = (vec![packets.axis], published_bytes(blocks, words));
    Choice {
        strategy,
        coordinates,
        packets,
        blocks,
        threads: SCAN_THREADS,
        most_threads: SCAN_THREADS,
        scratch_bytes,
    }
}

pub(super) fn chained(
    draft: &mut Draft,
    combiner: Combiner,
    finish: Option<Callee>,
    row_len: usize,
    figures: &mut Figures,
) -> Choice {
    let words: usize =
        combiner.element.ty().parts().iter().map(|(_, part)| part.size().div_ceil(4) as usize).sum();
    let (packets, cells) = share(draft, HELD_BYTES, 4 * words, PACKET_BYTES);
    let (len, words) = (packets.axis.len, words + usize::from(combiner.identity.is_none()));
    let row_len = (row_len < len).then(|| figures.divisor(row_len, false));
    let scan = Scan { combiner, finish, len: figures.given(len), row_len, cells };
    in_line(Strategy::Scan(scan), packets, cells, words)
}

pub(super) fn serial(
    draft: &mut Draft,
    combiner: Combiner,
    finish: Option<Callee>,
    seed: [StepId; 3],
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
    let size = draft.expression.outputs[0].element.ty().layout().size;
    // A warp's count for one cell must fit in a byte.
    let (packets, cells) = share(draft, HELD_BYTES, size, 4);
    let strategy = Strategy::Select(Select { mask, len: figures.given(packets.axis.len), cells });
    in_line(strategy, packets, cells, if figures.is_wide { 2 } else { 1 })
}
