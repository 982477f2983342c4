//! The strategies of the CPU, whose lane engine runs up to 1,024 threads in step.
//!
//! An index that is affine in a thread's coordinates costs the engine nothing, and adjacent elements are one copy. So
//! a block is a box, with the sides of the array's fastest axes, and a thread takes one point at a time. Where a
//! thread has to walk along its own stretch of memory, it takes packets, which the engine transposes.
//!
//! Nothing here depends on the number of cores, so results do not either.

use warpline_lang::definition::Callee;

use super::expression::{Combiner, Draft, Form, Parameter, StepId, Stream};
use super::indexing::{Divisor, Figure, Figures, Indexing, Packets, Run};
use super::{Blueprint, Dimensions, PACKET_BYTES, SHARED_BYTES, Strategy};
use crate::space::Axis;

/// The most threads in a block, and the most on its third side.
const THREADS: usize = 1024;
const DEEPEST: usize = 64;

/// The side of a box for an operand that has another order than the result.
const SQUARE: usize = 32;

/// A shorter row is taken by one thread, since combining several threads' totals would cost more than it saves.
const SHORT_ROW: usize = 64;

/// The most elements in a thread's own stretch of a row. A block's then stay in the cache.
const STRETCH: usize = 48;

/// The fewest and the most elements that a thread adds up for a block that shares its rows with others. Rounding
/// errors grow with the second.
const RUN: [usize; 2] = [128, 1024];

/// About how many blocks share the work of a large kernel.
const BLOCKS: usize = 64;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Lanes {
    /// The coordinates are the sides', and then one for all the other axes.
    Boxes(Vec<Side>),
    Reduce {
        rows: Rows,
        /// Whether a row is gone over again after a reduction.
        is_staged: bool,
        /// Whether a value is worth keeping from one time to the next, in an output that no input shares.
        keeps: bool,
    },
    Scan {
        rows: Rows,
        combiner: Combiner,
        finish: Option<Callee>,
    },
    /// The points are one row, and a word has a bit for each of a lane's.
    Select {
        rows: Rows,
        mask: StepId,
    },
}

/// The length of an axis and how many boxes cover it, or `None` if each box has all of it.
pub(crate) type Side = Option<(Figure, Divisor)>;

/// A block has some *slots*, each for a row, and some *lanes* in each slot, which share out the row. Long rows are
/// *split* among several blocks. The coordinates are the row, and the place in it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Rows {
    /// Whether the slots are the block's first side, and not the lanes.
    pub is_across: bool,
    /// Whether each lane has a stretch of its own. Otherwise they take turns.
    pub in_stretches: bool,
    /// Whether the lanes of a reduction may be no power of two.
    pub is_ragged: bool,
    /// How many cells a thread takes at once.
    pub cells: usize,
    pub count: Figure,
    pub len: Figure,
    /// How many points a lane takes.
    pub each: Figure,
    /// How many blocks cover the rows.
    pub tiles: Divisor,
    /// How many blocks share each row, and where in the scratch memory their totals are, after a word for each block.
    pub splits: [Figure; 2],
}

impl Lanes {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Boxes(_) => "array_map",
            Self::Reduce { is_staged: true, .. } => "array_rows",
            Self::Reduce { .. } => "array_reduce",
            Self::Scan { .. } => "array_scan",
            Self::Select { .. } => "array_select",
        }
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Boxes(_) => "element-wise",
            Self::Reduce { is_staged: true, .. } => {
                "reductions and the work that uses them, going over each row again"
            }
            Self::Reduce { .. } => "a reduction",
            Self::Scan { .. } => "a scan",
            Self::Select { .. } => "a selection",
        }
    }

    pub fn takes_scratch(&self) -> bool {
        !matches!(self, Self::Boxes(_) | Self::Reduce { is_staged: true, .. })
    }
}

/// A draft on its way to a strategy.
struct Chooser {
    draft: Draft,
    figures: Figures,
    coordinates: Vec<Axis>,
    /// The length of a row's pieces, if it is made of several axes.
    piece: Option<usize>,
    width: usize,
    block: [usize; 3],
    blocks: usize,
    most_threads: usize,
    scratch_bytes: usize,
}

/// For a draft whose axes have been coalesced.
pub(super) fn choose(mut draft: Draft) -> (Blueprint, Dimensions) {
    let (form, figures) = (std::mem::take(&mut draft.form), Figures::new(&draft));
    let mut chooser = Chooser {
        draft,
        figures,
        coordinates: Vec::new(),
        piece: None,
        width: 1,
        block: [1; 3],
        blocks: 1,
        most_threads: THREADS,
        scratch_bytes: 0,
    };
    let lanes = match form {
        Form::Scan { combiner, finish, .. } => chooser.scan(combiner, finish),
        Form::Select { mask } => chooser.select(mask),
        _ if chooser.draft.expression.combiners().next().is_some() => chooser.reduce(),
        _ => chooser.boxes(),
    };
    let Chooser {
        draft, mut figures, coordinates, width, block, blocks, most_threads, scratch_bytes, ..
    } = chooser;
    let packets = Packets::new(coordinates[1], width);
    let mut indexing = Indexing::new(&draft, &coordinates, packets, &mut figures);
    // The engine's wide accesses need no alignment.
    for index in indexing.indices.iter_mut().filter(|index| index.run == Run::Adjacent) {
        index.run = Run::Aligned;
    }
    (
        Blueprint { expression: draft.expression, indexing, strategy: Strategy::Lanes(lanes), most_threads },
        Dimensions { figures: figures.values, blocks, block, scratch_bytes },
    )
}

/// The extent of the fewest parts of at most `most` that cover a length, which are about equal.
fn part(len: usize, most: usize) -> usize {
    let even = len.div_ceil(len.div_ceil(most));
    // Whole cache lines and registers are worth a somewhat shorter last part.
    let round = even.next_multiple_of(SQUARE).min(most);
    if even < len && len.next_multiple_of(round) - len <= len / 16 { round } else { even }
}

fn power_of_two_within(limit: usize) -> usize {
    1 << limit.max(1).ilog2()
}

impl Chooser {
    fn boxes(&mut self) -> Lanes {
        let draft = &mut self.draft;
        if let Some(store) = draft.streams.iter().copied().find(|stream| stream.load.is_none()) {
            draft.sort_axes_by(&store);
            draft.space.coalesce(&mut draft.accesses);
        }
        let mut axes: Vec<_> = draft.space.axes.iter().rev().copied().collect();
        let turned = |stream: &Stream| {
            let is_far = draft.step(stream, &axes[0])? > 2;
            let near = axes.iter().position(|axis| draft.step(stream, axis).is_some_and(|step| step <= 2));
            near.filter(|_| is_far)
        };
        let mut widest = THREADS;
        if let Some(at) = draft.major_streams().iter().find_map(turned) {
            axes[1..=at].rotate_right(1);
            // A short side is not cut, which would leave half of the boxes with an edge.
            let other = if axes[1].len <= 2 * SQUARE { axes[1].len } else { SQUARE };
            widest = if axes[0].len <= 2 * SQUARE { 2 * SQUARE } else { THREADS / other };
        }
        axes.truncate(3);
        let (mut sides, mut room) = (Vec::new(), THREADS);
        for (side, (axis, most)) in axes.iter().zip([widest, THREADS, DEEPEST]).enumerate() {
            let extent = part(axis.len, most.min(room));
            let count = axis.len.div_ceil(extent);
            // What depends on a whole side alone is computed once for the launch.
            let is_whole = side == 0 && count == 1 && axes.len() > 1;
            sides.push(
                (!is_whole).then(|| (self.figures.given(axis.len), self.figures.divisor(count, false))),
            );
            (self.block[side], self.blocks, room) = (extent, self.blocks * count, room / extent);
        }
        let rest = draft.space.flatten(|axis| !axes.contains(axis), false, &mut draft.accesses);
        self.blocks *= rest.len;
        self.coordinates = [&axes[..], &[rest]].concat();
        Lanes::Boxes(sides)
    }

    fn reduce(&mut self) -> Lanes {
        let draft = &self.draft;
        let is_ordered = draft.expression.combiners().any(|combiner| combiner.identity.is_none());
        let is_staged = draft.streams.iter().any(|stream| stream.load.is_none() && self.is_along(stream))
            || draft.expression.stages().into_iter().any(|stage| stage > 1);
        let is_shared =
            |parameter: &Parameter| matches!(parameter, Parameter::Buffer { read_only: false, .. });
        let is_partial = |stream: &Stream| {
            stream.load.is_none() && self.is_along(stream) && stream.len < draft.space.len()
        };
        let keeps = is_staged
            && draft.cost > 0
            && !draft.expression.parameters.iter().any(is_shared)
            && !draft.streams.iter().any(is_partial);
        let total_bytes = draft.expression.combiners().map(Combiner::total_bytes).sum();
        let (is_across, count, len) = self.arrange(is_ordered, total_bytes);
        let threads = self.most_threads;

        // Lanes that straddle two pieces must divide to find their places, so they take whole ones or far less.
        let piece =
            self.piece.filter(|&piece| !is_ordered && !is_across && piece * count >= SHORT_ROW && piece >= 4);
        let is_ragged = piece.is_some_and(|piece| piece <= threads);
        let (slots, lanes);
        if is_across {
            // Rows that are gone over again should still be in the cache.
            slots = part(
                count,
                if is_staged { (32 * THREADS / len).clamp(64, THREADS) } else { THREADS }.min(threads),
            );
            lanes = power_of_two_within((threads / slots).min(len / 4));
        } else {
            let usual = match len {
                ..SHORT_ROW => 1,
                _ if len < 4 * SHORT_ROW && !is_staged && !len.is_multiple_of(64) => 1,
                _ if is_ordered => len.div_ceil(STRETCH),
                _ => (len / 128).max(16),
            };
            lanes = match piece {
                Some(piece) if is_ragged => piece,
                Some(piece) => power_of_two_within((piece / 16).min(threads)),
                None => power_of_two_within(usual.max((threads / count).min(len / 8)).min(threads)),
            };
            slots = part(count, threads / lanes);
        }
        let (tiles, all) = (count.div_ceil(slots), len.div_ceil(lanes));
        let in_stretches = is_ordered || (lanes == 1 && count > 1 && !is_across);
        let each = match is_staged {
            true => all,
            false if is_ordered && !is_across => all.min(2 * STRETCH),
            false => all.div_ceil(BLOCKS.div_ceil(tiles)).clamp(RUN[0], RUN[1].max(all.isqrt())),
        };
        let each = all.div_ceil(all.div_ceil(each));
        Lanes::Reduce {
            rows: Rows { is_ragged, ..self.rows(is_across, in_stretches, [slots, lanes, each], total_bytes) },
            is_staged,
            keeps,
        }
    }

    fn scan(&mut self, combiner: Combiner, finish: Option<Callee>) -> Lanes {
        let total_bytes = combiner.total_bytes();
        let (is_across, count, len) = self.arrange(true, total_bytes);
        let threads = self.most_threads;
        let (slots, lanes);
        if is_across {
            // The engine runs several such blocks at once, unless that would leave cores idle.
            slots = part(count, threads.min(256));
            // One lane needs one pass, where several need two.
            lanes = if slots >= threads / 8 { 1 } else { (threads / slots).min(len.div_ceil(STRETCH)) };
        } else {
            lanes = if len < SHORT_ROW { 1 } else { len.div_ceil(STRETCH).min(threads) };
            slots = part(count, threads / lanes);
        }
        let each = if lanes == 1 { len } else { len.div_ceil(lanes).min(STRETCH) };
        Lanes::Scan { rows: self.rows(is_across, true, [slots, lanes, each], total_bytes), combiner, finish }
    }

    fn select(&mut self, mask: StepId) -> Lanes {
        // Whole packets, and within a word.
        const EACH: usize = 28;
        self.draft.space.axes.iter_mut().for_each(|axis| axis.is_row = true);
        let (_, _, len) = self.arrange(true, size_of::<u64>());
        let lanes = len.div_ceil(EACH).min(THREADS);
        Lanes::Select { rows: self.rows(false, true, [1, lanes, EACH], size_of::<u64>()), mask }
    }

    fn is_along(&self, stream: &Stream) -> bool {
        self.draft.space.depends_on_rows(&self.draft.accesses[stream.access])
    }

    /// Leaves the two coordinates of [`Rows`]. Gives whether rows are neighbours in memory, their number and their
    /// length.
    fn arrange(&mut self, is_ordered: bool, total_bytes: usize) -> (bool, usize, usize) {
        let major = self.draft.major_streams().into_iter().find(|stream| self.is_along(stream));
        let draft = &mut self.draft;
        if let Some(stream) = major {
            let in_order: Vec<_> = draft.space.axes.iter().copied().filter(|axis| axis.is_row).collect();
            draft.sort_axes_by(&stream);
            let sorted = draft.space.axes.iter_mut().filter(|axis| is_ordered && axis.is_row);
            sorted.zip(in_order).for_each(|(axis, own)| *axis = own);
            draft.space.coalesce(&mut draft.accesses);
        }
        let is_across = major.is_some() && draft.space.axes.last().is_some_and(|axis| !axis.is_row);
        let mut along = draft.space.axes.iter().filter(|axis| axis.is_row);
        self.piece = along.next_back().map(|axis| axis.len).filter(|_| along.next().is_some());
        self.coordinates = [false, true]
            .map(|is_row| draft.space.flatten(|axis| axis.is_row == is_row, is_row, &mut draft.accesses))
            .into();
        // The lanes' totals lie in shared memory, with margins that are larger still.
        self.most_threads = power_of_two_within((SHARED_BYTES / (2 * total_bytes).max(1)).min(THREADS));
        (is_across, self.coordinates[0].len, self.coordinates[1].len)
    }

    fn rows(&mut self, is_across: bool, in_stretches: bool, sizes: [usize; 3], total_bytes: usize) -> Rows {
        let ([slots, lanes, mut each], count, len) =
            (sizes, self.coordinates[0].len, self.coordinates[1].len);
        if in_stretches && !is_across && self.draft.cost == 0 {
            let widest = self.draft.major_streams().iter().map(|stream| stream.size).fold(1, usize::max);
            self.width = (PACKET_BYTES / widest.next_power_of_two()).clamp(1, 4);
        }
        each = each.next_multiple_of(self.width);
        // Stretches that are a large power of two apart would evict each other from the cache.
        if in_stretches && lanes > 1 && each.is_multiple_of(32) {
            each += self.width;
        }
        let (tiles, splits) = (count.div_ceil(slots), len.div_ceil(lanes * each));
        self.block = if is_across { [slots, lanes, 1] } else { [lanes, slots, 1] };
        self.blocks = tiles * splits;
        let words = self.blocks.next_multiple_of(64);
        if splits > 1 {
            self.scratch_bytes = words * size_of::<u32>() + self.blocks * slots * total_bytes;
        }
        Rows {
            is_across,
            in_stretches,
            is_ragged: false,
            cells: (4 >> self.draft.cost.min(2) >> self.width.ilog2()).max(1),
            count: self.figures.given(count),
            len: self.figures.given(len),
            each: self.figures.given(each),
            tiles: self.figures.divisor(tiles, false),
            splits: [splits, words].map(|figure| self.figures.given(figure)),
        }
    }
}
