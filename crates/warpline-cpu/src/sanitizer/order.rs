//! Happens-before, as the PTX memory model has it: which earlier accesses each thread is ordered after.
//!
//! A batch has one logical time, which moves on at each barrier and fence. Barriers of whole blocks and
//! whole warps just leave their time behind. All else goes through each thread's [`View`]: a fence
//! gathers what the thread knows, a later atomic write leaves that at its address, an atomic read picks
//! it up, and the reader's next fence makes it known.

use rustc_hash::FxHashMap;
use warpline_ir::WARP_SIZE;

use super::clock::{Clock, Path};
use super::history::Record;
use crate::lanes::{Shape, set_bits};

/// The indices of what holds within a block, and within the device.
const BLOCK: usize = 0;
const DEVICE: usize = 1;

/// A lane of a batch, and where it sits.
#[derive(Clone, Copy)]
pub struct Seat {
    pub lane: u16,
    /// Its block's place in the batch.
    pub row: u16,
    /// Its warp's place in the batch.
    pub warp_in_batch: u16,
    /// Its warp's place in its block.
    pub warp: u8,
    /// Its place in its warp.
    pub place: u8,
}

impl Seat {
    /// The seats of a batch's lanes.
    pub fn all(shape: &Shape) -> Vec<Self> {
        let threads = shape.threads();
        let warps = shape.warps().zip(0..).flat_map(|(lanes, index)| lanes.map(move |lane| (lane, index)));
        let seat = |(lane, warp_in_batch): (usize, u16)| {
            let (row, rank, size) = ((lane / threads) as u16, lane % threads, WARP_SIZE as usize);
            Self {
                lane: lane as u16,
                row,
                warp_in_batch,
                warp: (rank / size) as u8,
                place: (rank % size) as u8,
            }
        };
        warps.map(seat).collect()
    }

    /// The first lane of its warp.
    pub fn warp_start(self) -> usize {
        usize::from(self.lane) - usize::from(self.place)
    }
}

/// What a thread has learnt through fences, atomics and barriers of part of its warp.
#[derive(Clone, Default)]
struct View {
    known: Clock,
    /// What its atomic reads have picked up, by the scope of the fence that makes it known.
    seen: [Clock; 2],
    /// What its atomic writes pass on, by the scope of the fence that gathered it.
    fenced: [Clock; 2],
    /// The times of its own last fences since a barrier, up to which its own accesses belong to `fenced`.
    fenced_at: [u32; 2],
}

impl View {
    fn clocks(&self) -> [&Clock; 5] {
        [&self.known, &self.seen[0], &self.seen[1], &self.fenced[0], &self.fenced[1]]
    }

    fn has_clocks_of(&self, other: &Self) -> bool {
        self.clocks().into_iter().zip(other.clocks()).all(|(ours, theirs)| ours.is(theirs))
    }

    fn join(&mut self, other: &Self) {
        let Self { known, seen: [a, b], fenced: [c, d], .. } = self;
        [known, a, b, c, d].into_iter().zip(other.clocks()).for_each(|(ours, theirs)| ours.join(theirs));
    }
}

/// What atomic writes have left at each address since the last write that was no read-modify-write.
#[derive(Default)]
pub struct Releases {
    /// For any block, with the number of the sequence of writes.
    to_device: FxHashMap<Address, (u64, Clock)>,
    /// For the writers' own block, while the number is that of the address.
    to_block: FxHashMap<(Address, u32), (u64, [Clock; 2])>,
    sequences: u64,
}

/// An address in global memory, or one in the shared memory of a block.
pub type Address = (Option<u32>, u64);

impl Releases {
    /// Notes a write that starts afresh.
    #[inline]
    pub fn overwrite(&mut self, address: Address) {
        if !self.to_device.is_empty() {
            self.to_device.remove(&address);
        }
    }
}

#[derive(Default)]
struct BlockState {
    /// Its number in the grid.
    id: u32,
    barrier: u32,
    /// Whether its threads' views may have come to differ since that barrier.
    is_uneven: bool,
    /// The view that they all had then, which each later one includes.
    common: View,
}

#[derive(Clone, Copy, Default)]
struct WarpState {
    barrier: u32,
    /// When its lanes last all met, as at a shuffle. That orders no writes, but their reads are over.
    meeting: u32,
}

/// The order among the threads of one batch, and what they know of other batches.
pub struct Order {
    pub now: u32,
    levels: u32,
    blocks: Vec<BlockState>,
    warps: Vec<WarpState>,
    /// One for each lane, or none while all would be empty.
    views: Vec<View>,
    lanes: usize,
}

impl Order {
    pub fn new(shape: &Shape, levels: u32, block_id: impl Fn(usize) -> u32) -> Self {
        let blocks = (0..shape.blocks())
            .map(|row| BlockState { id: block_id(row), ..BlockState::default() })
            .collect();
        let warps = vec![WarpState::default(); shape.warps().count()];
        Self { now: 1, levels, blocks, warps, views: Vec::new(), lanes: shape.lanes() }
    }

    /// Separates what comes next from the barriers and fences so far.
    pub fn tick(&mut self) {
        self.now = (self.now + 1).min(Record::IN_FLIGHT - 1);
    }

    #[inline(always)]
    pub fn block_id(&self, seat: Seat) -> u32 {
        self.blocks[usize::from(seat.row)].id
    }

    fn path(&self, seat: Seat) -> Path {
        Path::new(self.levels, self.block_id(seat), seat.warp)
    }

    fn view_mut(&mut self, seat: Seat) -> &mut View {
        self.views.resize_with(self.lanes, View::default);
        self.blocks[usize::from(seat.row)].is_uneven = true;
        &mut self.views[usize::from(seat.lane)]
    }

    /// Whether a barrier of this thread's block has come since an access.
    #[inline(always)]
    pub fn is_behind_barrier(&self, seat: Seat, record: &Record) -> bool {
        let block = &self.blocks[usize::from(seat.row)];
        record.block == block.id && record.time <= block.barrier
    }

    /// The lanes of an earlier access that do not happen before what this thread does now.
    #[inline(always)]
    pub fn unordered(&self, seat: Seat, record: &Record) -> u32 {
        let mut lanes = record.lanes;
        if record.time == Record::IN_FLIGHT {
            return lanes;
        }
        if record.block == self.block_id(seat) && record.warp == seat.warp {
            let warp = &self.warps[usize::from(seat.warp_in_batch)];
            if record.time <= if record.manner.writes() { warp.barrier } else { warp.meeting } {
                return 0;
            }
            lanes &= !(1 << seat.place);
        }
        match self.views.get(usize::from(seat.lane)) {
            _ if self.is_behind_barrier(seat, record) => 0,
            Some(view) if lanes != 0 => {
                view.known.unknown(Path::new(self.levels, record.block, record.warp), lanes, record.time)
            }
            _ => lanes,
        }
    }

    /// Whether a fence of this thread would order it after these lanes of an access.
    pub fn has_seen(&self, seat: Seat, record: &Record, lanes: u32) -> bool {
        let path = Path::new(self.levels, record.block, record.warp);
        let seen = self.views.get(usize::from(seat.lane)).into_iter().flat_map(|view| &view.seen);
        seen.fold(lanes, |lanes, clock| clock.unknown(path, lanes, record.time)) == 0
    }

    /// A barrier of a whole block. Threads that have exited count as having come.
    pub fn block_barrier(&mut self, seats: &[Seat]) {
        let row = usize::from(seats[0].row);
        self.blocks[row].barrier = self.now;
        if std::mem::take(&mut self.blocks[row].is_uneven) {
            let warps = seats.chunks(WARP_SIZE as usize).map(|warp| (warp[0], u32::MAX >> (32 - warp.len())));
            let view = self.pool(row, warps);
            self.blocks[row].common = view.clone();
            self.views[usize::from(seats[0].lane)..][..seats.len()].fill(view);
        }
    }

    /// A barrier of these lanes of a warp, which are all that it has if `is_whole`.
    pub fn warp_barrier(&mut self, seat: Seat, lanes: u32, is_whole: bool) {
        if is_whole {
            self.warps[usize::from(seat.warp_in_batch)] = WarpState { barrier: self.now, meeting: self.now };
        } else {
            let met = Clock::of_warp(self.path(seat), |lane| self.now * (lanes >> lane & 1));
            let member = seat.warp_start() + lanes.trailing_zeros() as usize;
            self.view_mut(Seat { lane: member as u16, ..seat }).known.join(&met);
        }
        if self.blocks[usize::from(seat.row)].is_uneven {
            let view = self.pool(seat.row.into(), std::iter::once((seat, lanes)));
            set_bits(lanes).for_each(|lane| self.views[seat.warp_start() + lane] = view.clone());
        }
    }

    /// Any other meeting of a whole warp.
    pub fn warp_meeting(&mut self, seat: Seat) {
        self.warps[usize::from(seat.warp_in_batch)].meeting = self.now;
    }

    /// All that these lanes of these warps of one block know together.
    fn pool(&self, row: usize, warps: impl Iterator<Item = (Seat, u32)> + Clone) -> View {
        let common = &self.blocks[row].common;
        let views = warps
            .clone()
            .flat_map(|(seat, lanes)| set_bits(lanes).map(move |lane| &self.views[seat.warp_start() + lane]));
        let (mut total, mut previous) = (View::default(), None::<&View>);
        // Joining an old view to a new one costs as much as the whole grid has done in between.
        for view in views.filter(|view| !view.has_clocks_of(common)) {
            if previous.replace(view).is_none_or(|previous| !previous.has_clocks_of(view)) {
                total.join(view);
            }
        }
        if previous.is_none() {
            total.join(common);
        }
        for ((seat, lanes), scope) in warps.flat_map(|warp| [(warp, BLOCK), (warp, DEVICE)]) {
            let time = |lane: usize| {
                if lanes >> lane & 1 == 0 { 0 } else { self.views[seat.warp_start() + lane].fenced_at[scope] }
            };
            total.fenced[scope].join(&Clock::of_warp(self.path(seat), time));
        }
        total
    }

    /// A fence in these lanes of a seat's warp.
    pub fn fence(&mut self, seat: Seat, lanes: u32, is_device_wide: bool) {
        let (path, warp_barrier) = (self.path(seat), self.warps[usize::from(seat.warp_in_batch)].barrier);
        let block_barrier = self.blocks[usize::from(seat.row)].barrier;
        let mut barriers = Clock::of_block(path, block_barrier);
        if warp_barrier > block_barrier {
            barriers.join(&Clock::of_warp(path, |_| warp_barrier));
        }
        self.view_mut(seat);
        let scopes = BLOCK..=if is_device_wide { DEVICE } else { BLOCK };
        let mut previous = None::<(View, View)>;
        for lane in set_bits(lanes) {
            let view = &mut self.views[seat.warp_start() + lane];
            match &previous {
                Some((before, after)) if before.has_clocks_of(view) => {
                    *view = View { fenced_at: view.fenced_at, ..after.clone() }
                }
                _ => {
                    let before = view.clone();
                    scopes.clone().for_each(|scope| view.known.join(&std::mem::take(&mut view.seen[scope])));
                    view.known.join(&barriers);
                    view.fenced[scopes.clone()].fill(view.known.clone());
                    previous = Some((before, view.clone()));
                }
            }
            view.fenced_at[scopes.clone()].fill(self.now);
        }
    }

    /// An atomic read.
    pub fn acquire(&mut self, seat: Seat, releases: &Releases, address: Address, is_device_wide: bool) {
        let Some((sequence, far)) = releases.to_device.get(&address) else { return };
        let near = releases.to_block.get(&(address, self.block_id(seat))).filter(|(own, _)| own == sequence);
        let view = self.view_mut(seat);
        if let Some((_, near)) = near {
            view.seen[BLOCK].join(&near[BLOCK]);
            // As through a barrier, one thread may raise the flag for others of its block that have fenced.
            view.fenced[DEVICE].join(&near[DEVICE]);
        }
        if is_device_wide {
            view.seen[DEVICE].join(far);
        }
    }

    /// An atomic write, which adds to what is at the address.
    pub fn release(&self, seat: Seat, releases: &mut Releases, address: Address, is_device_wide: bool) {
        let Some(view) = self.views.get(usize::from(seat.lane)) else { return };
        let mut fenced = view.fenced.clone();
        for (clock, time) in fenced.iter_mut().zip(view.fenced_at) {
            clock.join(&Clock::of_warp(
                self.path(seat),
                |lane| if lane == seat.place.into() { time } else { 0 },
            ));
        }
        if fenced.iter().all(Clock::is_empty) {
            return;
        }
        releases.sequences += 1;
        let (sequence, far) =
            releases.to_device.entry(address).or_insert((releases.sequences, Clock::default()));
        if is_device_wide {
            far.join(&fenced[DEVICE]);
        }
        let near = releases.to_block.entry((address, self.block_id(seat))).or_default();
        if near.0 != *sequence {
            *near = (*sequence, Default::default());
        }
        near.1.iter_mut().zip(&fenced).for_each(|(near, fenced)| near.join(fenced));
    }
}
