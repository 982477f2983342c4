//! Strategies for element-wise work.

use super::expression::{Draft, StepId, Stream};
use super::indexing::{Divisor, Figure, Figures, Packets};
use super::{Choice, Machine, PACKET_BYTES, SHARED_BYTES, Strategy, THREADS, cells_for};
use crate::space::Axis;

/// The most points in a tile that goes through shared memory.
const TILE: usize = 4096;

/// The fewest adjacent bytes that use a GPU's memory well.
const BURST_BYTES: usize = 64;

/// The most packets that a thread computes in turn.
const MOST_ROUNDS: usize = 8;

/// The points are one line, and a thread's cells are a block's threads apart. Packets wider than one point come
/// one to a thread, and the points after the last take a thread each.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub len: Figure,
    pub cells: usize,
    /// If a thread loops over packets, one at a time, this is how many a block has. The points after the last then go
    /// to the first threads.
    pub stretch: Option<Figure>,
}

/// Each block takes a box of points. The coordinates are its sides', the fastest first, and then one for all
/// the other axes.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Tiles {
    pub sides: Vec<Side>,
    /// The loads that go through shared memory, because their arrays have another order.
    pub staged: Vec<StepId>,
    /// The sides in that order, the fastest first.
    pub staged_order: Vec<usize>,
    pub staged_width: usize,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Side {
    /// A power of two.
    pub extent: usize,
    /// The length of the axis.
    pub len: Figure,
    /// How many tiles cover it.
    pub tiles: Divisor,
}

/// The extent of a tile on each of a space's axes.
type Extents = Vec<usize>;

pub(super) fn choose(draft: &mut Draft, machine: Machine, figures: &mut Figures) -> Choice {
    if let Some(store) = draft.streams.iter().copied().find(|stream| stream.load.is_none()) {
        draft.sort_axes_by(&store);
        draft.space.coalesce(&mut draft.accesses);
    }
    let majors = draft.major_streams();
    let tiled = match draft.space.axes.len() >= 2 && draft.space.len() >= TILE {
        true => transposing(draft, &majors, figures).or_else(|| reusing(draft, &majors, figures)),
        false => None,
    };
    tiled.unwrap_or_else(|| line(draft, &majors, machine, figures))
}

fn line(draft: &mut Draft, majors: &[Stream], machine: Machine, figures: &mut Figures) -> Choice {
    let axis = draft.space.flatten(|_| true, false, &mut draft.accesses);
    let packets = Packets::widest(draft, majors, axis, PACKET_BYTES, true);
    let (count, rest) = (axis.len / packets.width, axis.len % packets.width);
    // Costly work that loads nothing, as for random numbers, is bound by its instructions. A loop shares out those
    // that set a thread up, and those that depend on the arguments alone.
    let is_generated = draft.cost > 0 && majors.iter().all(|stream| stream.load.is_none());
    let rounds = if is_generated { (count / machine.threads()).min(MOST_ROUNDS) } else { 1 };
    let is_single = packets.width > 1 || rounds > 1;
    let cells = if is_single { 1 } else { cells_for(16, majors, 1).min(8) };
    let blocks =
        if rounds > 1 { count.div_ceil(THREADS * rounds) } else { (count + rest).div_ceil(THREADS * cells) };
    let stretch = (rounds > 1).then(|| figures.given(THREADS * rounds));
    let strategy = Strategy::Line(Line { len: figures.given(axis.len), cells, stretch });
    Choice {
        strategy,
        coordinates: vec![axis],
        packets,
        blocks,
        threads: THREADS,
        most_threads: THREADS,
        scratch_bytes: 0,
    }
}

/// The positions of the axes that a stream moves along, the fastest first.
fn order_of(draft: &Draft, stream: &Stream) -> Vec<usize> {
    let axes = draft.space.axes.iter().enumerate().rev();
    let mut steps: Vec<_> = axes.filter_map(|(at, axis)| Some((draft.step(stream, axis)?, at))).collect();
    steps.sort_by_key(|step| step.0);
    steps.into_iter().map(|step| step.1).collect()
}

/// How many points of a tile are adjacent in this order, and the axis that would make them more.
fn adjacent(axes: &[Axis], extents: &Extents, order: &[usize]) -> (usize, Option<usize>) {
    let mut run = 1;
    for &at in order {
        run *= extents[at].min(axes[at].len);
        if extents[at] < axes[at].len {
            return (run, Some(at));
        }
    }
    (run, None)
}

/// A tile of up to so many points, with as many adjacent ones as it can have in each order.
fn grow(axes: &[Axis], orders: &[&[usize]], points: usize) -> Extents {
    let mut extents = vec![1; axes.len()];
    for _ in 0..points.ilog2() {
        let choices = orders.iter().map(|order| adjacent(axes, &extents, order));
        if let Some((_, Some(at))) = choices.filter(|choice| choice.1.is_some()).min_by_key(|choice| choice.0)
        {
            extents[at] *= 2;
        }
    }
    extents
}

/// Whether a few warps in a line would use too little of what they fetch for a load, and other points the rest.
fn is_scattered(draft: &Draft, stream: &Stream) -> bool {
    let (axes, order) = (&draft.space.axes, order_of(draft, stream));
    let is_dense = order.first().and_then(|&at| draft.step(stream, &axes[at])).is_some_and(|step| step <= 2);
    let (run, next) = adjacent(axes, &grow(axes, &[&natural_order(draft)], 128), &order);
    stream.load.is_some() && is_dense && next.is_some() && run * stream.size < BURST_BYTES
}

fn natural_order(draft: &Draft) -> Vec<usize> {
    (0..draft.space.axes.len()).rev().collect()
}

/// Tiles that change the order of the loads that are scattered, if any are.
fn transposing(draft: &mut Draft, majors: &[Stream], figures: &mut Figures) -> Option<Choice> {
    let (axes, natural) = (draft.space.axes.clone(), natural_order(draft));
    let mut order = order_of(draft, majors.iter().find(|stream| is_scattered(draft, stream))?);
    let (mut staged, mut direct, mut bytes) = (Vec::<Stream>::new(), Vec::new(), 0);
    for stream in majors {
        let is_alike = is_scattered(draft, stream) && order_of(draft, stream)[0] == order[0];
        if staged.iter().any(|known| known.load == stream.load) {
        } else if is_alike && (bytes + stream.size) * 4 * THREADS <= SHARED_BYTES {
            staged.push(*stream);
            bytes += stream.size;
        } else {
            direct.push(*stream);
        }
    }
    let points = 1 << SHARED_BYTES.checked_div(bytes)?.min(TILE >> draft.cost.min(2)).ilog2();
    let extents = grow(&axes, &[&natural, &order], points);
    let widest =
        |streams: &[Stream], at: usize| Packets::widest(draft, streams, axes[at], extents[at].min(4), false);
    let (packets, staged_width) = (widest(&direct, natural[0]), widest(&staged, order[0]).width);

    let sides: Vec<_> = natural.iter().copied().filter(|&at| extents[at] > 1).collect();
    order.extend(natural.iter().filter(|at| !order.contains(at)).collect::<Vec<_>>());
    let staged_order = order.iter().filter_map(|at| sides.iter().position(|side| side == at)).collect();
    let staged = staged.iter().filter_map(|stream| Some(stream.load?.0)).collect();
    Some(tiles(
        draft,
        &extents,
        packets,
        THREADS,
        figures,
        Tiles { sides: Vec::new(), staged, staged_order, staged_width },
    ))
}

/// Tiles in which a thread keeps some operands for several rows, if those would otherwise take most of its loads.
fn reusing(draft: &mut Draft, majors: &[Stream], figures: &mut Figures) -> Option<Choice> {
    let &[.., outer, inner] = &draft.space.axes[..] else { return None };
    let is_kept =
        |stream: &&Stream| draft.step(stream, &inner).is_some() && draft.step(stream, &outer).is_none();
    let kept = draft.streams.iter().filter(is_kept).count();
    let packets = Packets::widest(draft, majors, inner, 4, false);
    let (columns, rows) = (THREADS * packets.width, 8);
    let is_filled = |len: usize, extent: usize| len * 8 >= len.next_multiple_of(extent) * 7;
    if kept < 2
        || majors.iter().any(|stream| stream.load.is_some())
        || !is_filled(inner.len, columns)
        || !is_filled(outer.len, rows)
    {
        return None;
    }
    let mut extents = vec![1; draft.space.axes.len() - 2];
    extents.extend([rows, columns]);
    Some(tiles(draft, &extents, packets, THREADS, figures, Tiles::UNSTAGED))
}

impl Tiles {
    const UNSTAGED: Self =
        Self { sides: Vec::new(), staged: Vec::new(), staged_order: Vec::new(), staged_width: 1 };
}

fn tiles(
    draft: &mut Draft,
    extents: &Extents,
    packets: Packets,
    threads: usize,
    figures: &mut Figures,
    mut tiles: Tiles,
) -> Choice {
    let (mut coordinates, mut blocks) = (Vec::new(), 1);
    for (&axis, &extent) in draft.space.axes.iter().zip(extents).rev().filter(|(_, extent)| **extent > 1) {
        let count = axis.len.div_ceil(extent);
        tiles.sides.push(Side { extent, len: figures.given(axis.len), tiles: figures.divisor(count, false) });
        coordinates.push(axis);
        blocks *= count;
    }
    let rest = draft.space.flatten(|axis| !coordinates.contains(axis), false, &mut draft.accesses);
    coordinates.push(rest);
    Choice {
        strategy: Strategy::Tiles(tiles),
        coordinates,
        packets,
        blocks: blocks * rest.len,
        threads,
        most_threads: threads,
        scratch_bytes: 0,
    }
}
