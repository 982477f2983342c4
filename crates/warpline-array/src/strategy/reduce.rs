//! Strategies for reductions, and for the element-wise work that is fused around them.
//!
//! The coordinates are a point's row, and its place in that. A block has some *slots*, each for a row or a
//! packet of rows, and some *lanes* in each slot, which share out the row. Where rows are too few to fill the
//! device, several blocks *split* them.

use super::expression::{Combiner, Draft, Stream};
use super::indexing::{Divisor, Figure, Figures, Packets, Start};
use super::{Choice, Machine, PACKET_BYTES, SHARED_BYTES, Strategy, THREADS, cells_for};
use crate::graph::Rows;
use crate::space::Axis;

/// The most values that a thread combines one after another, in a row of up to 2^36 packets. Rounding errors
/// grow with that.
const LONGEST_RUN: usize = 1024;

/// The most threads in a block, on any device.
const MOST_THREADS: usize = 1024;

/// The most elements of a row that a thread holds in registers.
const MOST_HELD: usize = 32;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Reduce {
    /// Whether it is the rows, and not a row's elements, that are neighbours in memory. Packets and
    /// neighbouring threads then go across them.
    pub is_across: bool,
    /// Whether the last of such packets may have rows of the one before.
    pub overlaps: bool,
    /// Whether a row is gone over again after a reduction.
    pub is_staged: bool,
    /// Whether a thread takes all its cells at once, and keeps what it computed from them.
    pub is_resident: bool,
    /// How many cells a thread takes at once.
    pub cells: usize,
    /// The number of rows.
    pub count: Figure,
    /// The points of a row that are in whole packets.
    pub len: Figure,
    pub rest: Option<Rest>,
    pub fold: Option<Fold>,
    /// Whether each pass over a row goes against the one before, to start with what the caches still have.
    pub turns_back: bool,
    pub slots: Divisor,
    pub lanes: Divisor,
    /// How many blocks cover the rows.
    pub tiles: Divisor,
    /// How many blocks share each row, and where in the scratch memory their totals are, after the counters.
    pub splits: Option<[Figure; 2]>,
    /// The distances along a row: between splits, between lanes, between a lane's cells, and over all of those.
    pub split_step: Figure,
    pub lane_step: Figure,
    pub step: Figure,
    pub reach: Figure,
}

/// The points of a row that are not in packets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Rest {
    /// They come last, in a row of this length.
    Tail(Figure),
    /// The packets start where an access is aligned, and so many points are before and after them.
    Edges { access: usize, count: Figure },
}

/// An axis that is reduced too, along which a transposed operand lies in memory. It is a third coordinate, which is
/// fixed for a thread, so that a block's loads from both operands use all that they fetch.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Fold {
    pub len: Figure,
    /// How many blocks cover it.
    pub tiles: Divisor,
    /// How many of a block's lanes share each of its indices.
    pub lanes: Divisor,
}

impl Machine {
    /// Whether it is well used if each of these rows stays within one block.
    pub fn stages_rows(self, count: usize, rows: Rows) -> bool {
        let lanes = if rows.stride == 1 { MOST_THREADS } else { 32 };
        rows.len <= lanes * MOST_HELD || count * lanes >= self.threads() / 2
    }

    /// Whether such a row has left the registers and the nearest cache by the time that it is gone over again.
    pub fn rereads(self, rows: Rows) -> bool {
        self != Self::Cpu && rows.len > MOST_HELD * if rows.stride == 1 { MOST_THREADS } else { 32 }
    }

    /// Whether a warp's registers hold such a row.
    pub fn holds_in_a_warp(self, rows: Rows) -> bool {
        self != Self::Cpu && rows.stride == 1 && (2..=32 * MOST_HELD).contains(&rows.len)
    }
}

/// The most threads whose totals fit in shared memory.
fn threads_for(total_bytes: usize) -> usize {
    1 << (SHARED_BYTES / total_bytes.max(1)).clamp(1, MOST_THREADS).ilog2()
}

/// How many lanes hold a row of so many packets, and how many each holds, if they can.
fn residence(packets: usize, width: usize, size: usize, words: usize) -> Option<(usize, usize)> {
    let usual = match packets {
        _ if width > 1 => (if size == 2 { 32 } else { 16 } / width).clamp(1, 4),
        ..=48 if size >= 4 => 6,
        ..=256 if size >= 4 => 8,
        _ if size < 4 => {
            if size == 1 {
                20
            } else {
                12
            }
        }
        _ => 16,
    };
    let lanes = packets.div_ceil(usual).next_power_of_two().min(MOST_THREADS);
    let cells = packets.div_ceil(lanes);
    let cells = if cells > 12 { cells.next_multiple_of(if size < 4 { 2 } else { 4 }) } else { cells };
    // The threads of a large block have only 64 registers each.
    (cells * width * words <= MOST_HELD * if lanes > THREADS { 1 } else { 2 }).then_some((lanes, cells))
}

/// If the streams lie along different axes in memory: the one for packets to follow, and another's axis.
fn crossing(draft: &Draft, streams: &[Stream]) -> Option<(Stream, Axis)> {
    let dense = |stream: &Stream| {
        let steps = draft.space.axes.iter().filter_map(|axis| Some((draft.step(stream, axis)?, *axis)));
        steps.min_by_key(|step| step.0).filter(|step| step.0 <= 2).map(|step| (*stream, step.1))
    };
    let dense: Vec<_> = streams.iter().filter_map(dense).collect();
    let &(lead, own) = dense.iter().filter(|(_, axis)| axis.is_row).max_by_key(|(_, axis)| axis.len)?;
    let is_far =
        |stream: &Stream| draft.step(stream, &own).is_some_and(|step| step as usize * stream.size >= 32);
    dense.iter().find(|(stream, axis)| *axis != own && is_far(stream)).map(|&(_, axis)| (lead, axis))
}

/// How many blocks share a row, and how many cells each lane then takes.
fn split(packets: usize, lanes: usize, tiles: usize, fewest: usize, machine: Machine) -> (usize, usize) {
    let each = packets.div_ceil(lanes);
    let wanted = (machine.threads() / THREADS / tiles).max(1);
    let most = (each / lanes).isqrt().max(LONGEST_RUN);
    let cells = each.div_ceil(wanted).clamp(fewest, most);
    let splits = each.div_ceil(cells);
    (splits, each.div_ceil(splits))
}

pub(super) fn choose(draft: &mut Draft, machine: Machine, figures: &mut Figures) -> Choice {
    let is_ordered = draft.expression.combiners().any(|combiner| combiner.identity.is_none());
    let total_bytes: usize = draft.expression.combiners().map(Combiner::total_bytes).sum();
    let along_rows = |stream: &Stream| draft.space.depends_on_rows(&draft.accesses[stream.access]);
    let mut majors = draft.major_streams();
    majors.retain(along_rows);
    let is_staged = draft.streams.iter().any(|stream| stream.load.is_none() && along_rows(stream))
        || draft.expression.stages().into_iter().any(|stage| stage > 1);

    let crossing = crossing(draft, &majors).filter(|_| !is_staged && !is_ordered);
    if let Some((lead, axis)) = crossing {
        draft.sort_axes_by(&lead);
        draft.space.axes.sort_by_key(|other| (other.is_row, *other == axis && !axis.is_row));
    } else if let Some(stream) = majors.first() {
        let in_order: Vec<_> = draft.space.axes.iter().copied().filter(|axis| axis.is_row).collect();
        draft.sort_axes_by(stream);
        if is_ordered {
            draft
                .space
                .axes
                .iter_mut()
                .filter(|axis| axis.is_row)
                .zip(in_order)
                .for_each(|(axis, own)| *axis = own);
        }
        draft.space.coalesce(&mut draft.accesses);
    }
    let is_across = match (&draft.space.axes[..], majors.first()) {
        // A few neighbours in a row are not worth a warp's loads, if more rows lie between them and the next few.
        ([.., _, between, last], Some(stream)) if last.is_row && !between.is_row && !is_ordered => {
            crossing.is_none()
                && last.len * stream.size <= 32
                && draft.space.volume(|axis| axis.is_row) > last.len
        }
        ([.., last], Some(_)) => !last.is_row,
        _ => false,
    };
    let kept = draft.space.flatten(|axis| !axis.is_row, false, &mut draft.accesses);
    let folded = crossing.map(|crossing| crossing.1).filter(|axis| axis.is_row);
    let row = draft.space.flatten(|axis| axis.is_row && Some(*axis) != folded, true, &mut draft.accesses);
    let is_single = kept.len == 1 && crossing.is_none();
    let has_tail = is_single && !is_staged;
    let most_width =
        if is_across { PACKET_BYTES.min(threads_for(total_bytes * 8) / 64).max(1) } else { PACKET_BYTES };
    // With nothing to load, wide packets would only make the code long.
    let most_width = if majors.is_empty() { most_width.min(4) } else { most_width };
    // A transposed operand's loads are single whatever the packets.
    let axis = if is_across { kept } else { row };
    let widened = crossing.map_or(majors.clone(), |crossing| vec![crossing.0]);
    let mut packets =
        Packets::widest(draft, &widened, axis, if crossing.is_some() { 4 } else { most_width }, has_tail);
    if !is_across
        && !is_ordered
        && crossing.is_none()
        && let Some(peeled) = Packets::following(draft, &majors, row, most_width)
        && peeled.width > packets.width
        && row.len >= peeled.width * peeled.width * 16
    {
        packets = peeled;
    }
    // Bytes that cannot be loaded together can still share the arithmetic for their address.
    let is_narrow = |stream: &Stream| stream.size == 1 && draft.step(stream, &kept) == Some(1);
    let overlaps = is_across
        && !is_staged
        && packets.width == 1
        && most_width >= 4
        && majors.iter().all(is_narrow)
        && kept.len >= 64;
    if overlaps {
        packets = Packets { axis: kept, width: 4, start: Start::Anywhere };
    }
    let (width, size) = (packets.width, majors.iter().map(|stream| stream.size).max().unwrap_or(4).max(1));
    let before = if matches!(packets.start, Start::AlignedTo(_)) { width - 1 } else { 0 };
    let (count, len) =
        if is_across { (kept.len.div_ceil(width), row.len) } else { (kept.len, (row.len - before) / width) };

    let wanted_bytes = if is_single {
        16
    } else if is_across || is_staged {
        64
    } else {
        32
    };
    let mut cells =
        cells_for(if crossing.is_some() { 64 } else { wanted_bytes }, &majors, width).min(if overlaps {
            8
        } else if size * width < 4 {
            16
        } else {
            8
        });
    let words = majors
        .iter()
        .filter(|stream| stream.load.is_some())
        .map(|stream| stream.size.div_ceil(4))
        .sum::<usize>()
        .max(1);
    // Each point at a held row's edges needs a lane.
    let held = residence(len, width, size, words)
        .filter(|held| held.0 >= 2 * before)
        .filter(|_| !is_across && !has_tail && crossing.is_none() && (is_staged || len <= 256));
    let (slots, lanes, most_threads);
    // With a fold, these are fewer than the lanes.
    let mut along = None;
    if is_across {
        most_threads = threads_for(total_bytes * width).min(if is_staged && row.len >= MOST_THREADS / 2 {
            // Fewer columns are then under way at once, and those stay in the cache.
            MOST_THREADS
        } else {
            THREADS
        });
        // A warp is to read whole cache lines, and the last block must not have many totals for each lane.
        let wide = if count >= 1024 && !is_staged { 32 } else { (128 / (width * size)).clamp(8, 32) };
        let wide = wide
            .max(
                most_threads
                    / row
                        .len
                        .div_ceil(if size * width < 4 || overlaps { 64 } else { 16 })
                        .next_power_of_two(),
            )
            .min(most_threads);
        slots = count.div_ceil(count.div_ceil(wide));
        lanes = (most_threads / slots).min(row.len);
    } else if let Some((_, axis)) = crossing {
        // A warp takes a patch that is a few sectors wide each way.
        let few =
            (THREADS / axis.len.next_power_of_two()).max(if row.len < 128 || width > 1 { 4 } else { 8 });
        along = folded.map(|_| few);
        (lanes, most_threads) = (if folded.is_some() { THREADS } else { few }, THREADS);
        slots = THREADS / lanes;
    } else {
        lanes = match held {
            Some((lanes, _)) => lanes,
            None if is_staged => MOST_THREADS,
            None if is_single => THREADS,
            None => (len / (4 * cells))
                .max(len.min(machine.threads() / count))
                .max(1)
                .next_power_of_two()
                .min(THREADS),
        };
        most_threads = lanes.max(THREADS);
        slots = if is_single && lanes >= 32 { 1 } else { most_threads / lanes };
    }
    let (tiles, along) = (count.div_ceil(slots), along.unwrap_or(lanes));
    let fold_tiles = folded.map_or(1, |axis| axis.len.div_ceil(lanes / along));
    let (splits, each) = match held {
        Some((_, held)) => {
            cells = held;
            (1, held)
        }
        None if is_staged => (1, len.div_ceil(lanes)),
        // Lanes must take stretches of their own, and those of a warp must be close enough to share cache lines.
        None if is_ordered && (!is_across || slots * width * size < 128) => {
            cells = cells_for(64, &majors, width);
            (len.div_ceil(lanes * cells * 2).max(1), cells * 2)
        }
        None => split(len.max(1), along, tiles * fold_tiles, 4 * cells, machine),
    };
    let splits = splits * fold_tiles;

    let unit = if is_across { 1 } else { width };
    let (lane_step, step) = if is_ordered { (each * unit, unit) } else { (unit, along * unit) };
    let can_split = held.is_none() && !is_staged;
    let counters = (tiles * size_of::<u32>()).next_multiple_of(256);
    let reduce = Reduce {
        is_across,
        overlaps,
        is_staged,
        is_resident: held.is_some(),
        cells,
        count: figures.figure(kept.len, has_tail),
        len: figures.given(len * unit),
        rest: match packets.start {
            Start::AlignedTo(access) => {
                Some(Rest::Edges { access, count: figures.given(row.len - len * width) })
            }
            _ => (has_tail && width > 1).then(|| Rest::Tail(figures.given(row.len))),
        },
        fold: folded.map(|axis| Fold {
            len: figures.given(axis.len),
            tiles: figures.divisor(fold_tiles, false),
            lanes: figures.divisor(along, false),
        }),
        turns_back: is_staged && held.is_none() && !is_ordered,
        slots: figures.divisor(slots, has_tail),
        lanes: figures.divisor(lanes, has_tail),
        tiles: figures.divisor(tiles, has_tail),
        splits: can_split.then(|| [figures.given(splits), figures.given(counters / 256)]),
        split_step: figures.given(along * each * unit),
        lane_step: figures.figure(lane_step, !is_ordered),
        step: figures.figure(step, is_ordered || has_tail),
        reach: figures.given(each * step),
    };
    let scratch_bytes = if splits > 1 {
        counters + tiles * splits * slots * (total_bytes * if is_across { width } else { 1 } + 16)
    } else {
        0
    };
    Choice {
        strategy: Strategy::Reduce(reduce),
        coordinates: [kept, row].into_iter().chain(folded).collect(),
        packets,
        blocks: tiles * splits,
        threads: slots * lanes,
        most_threads,
        scratch_bytes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sum_stays_accurate_on_any_machine() {
        let in_a_row = |term: f32, count: usize| (0..count).fold(0.0, |sum, _| sum + term);
        for machine in [Machine::Gpu { multiprocessors: 2 }, Machine::Gpu { multiprocessors: 132 }] {
            for len in [1 << 24, 1 << 30, 1 << 36] {
                // One thread's additions, for equal elements. The trees between them are exact.
                let (blocks, cells) = split(len, THREADS, 1, 4, machine);
                let rounds = blocks.div_ceil(THREADS);
                let mean = f64::from(in_a_row(in_a_row(0.1, cells), rounds)) / (cells * rounds) as f64;
                assert!((mean / 0.1 - 1.0).abs() < 3e-5, "{mean} for {len} on {machine:?}");
                assert!(blocks * cells * THREADS >= len);
            }
        }
    }
}
