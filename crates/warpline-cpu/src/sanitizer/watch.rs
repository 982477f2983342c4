//! What the sanitizer keeps about one batch while it runs.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::contents::Contents;
use super::guesses::RecentLoads;
use super::history::History;
use super::order::{Order, Seat};
use super::progress::Pace;
use super::taint::{Origin, Taint, Taints};
use crate::engine::{Batch, Context};
use crate::lanes::{MAX_LANES, Mask, Vector};

pub struct Watch {
    /// Tells it from the launch's other batches.
    pub first_block: [u32; 3],
    pub order: Order,
    /// The accesses to shared memory, and each word's newest.
    pub history: History,
    pub heads: Vec<u32>,
    words_per_block: usize,
    pub copies: Copies,
    /// The host addresses that the current asynchronous copy reads, and the taints there.
    pub copying: Option<(Vector, Vec<(usize, Taint)>)>,
    pub shared: Contents,
    pub local: Contents,
    pub taints: Taints,
    /// By address, the copies of uninitialized bytes to global memory. They may yet prove to be padding.
    pub strays: FxHashMap<u64, Stray>,
    /// The step of each lane's last write that others can see, since its block's last barrier.
    pub last_writes: Vec<Option<u32>>,
    /// By step, the lanes that have been through each branch since then.
    pub branches: FxHashMap<u32, Mask>,
    /// Kept only in a kernel that has a compare-and-swap.
    pub recent_loads: RecentLoads,
    pub pace: Pace,
}

pub struct Stray {
    pub memory: usize,
    pub step: u32,
    pub seat: Seat,
    pub origin: Rc<Origin>,
}

impl Watch {
    /// The watch on a batch that is about to start, with the allocations of an earlier one.
    pub fn new(context: &Context<'_>, batch: &Batch, order: Order, earlier: Option<Self>) -> Self {
        let (mut history, mut shared, mut local) =
            earlier.map(|watch| (watch.history, watch.shared, watch.local)).unwrap_or_default();
        history.clear();
        shared.clear();
        local.clear();
        let bytes = context.code.static_shared_bytes as usize + context.launch.dynamic_shared_bytes as usize;
        Self {
            first_block: batch.first_block,
            order,
            history,
            heads: vec![0; bytes.div_ceil(4) * batch.shape.blocks()],
            words_per_block: bytes.div_ceil(4),
            copies: Copies::default(),
            copying: None,
            shared,
            local,
            taints: Taints::default(),
            strays: FxHashMap::default(),
            last_writes: vec![None; batch.shape.lanes()],
            branches: FxHashMap::default(),
            recent_loads: RecentLoads::default(),
            pace: Pace::default(),
        }
    }

    /// The index among the heads of a word of this thread's shared memory.
    #[inline(always)]
    pub fn word(&self, seat: Seat, offset: u64) -> usize {
        usize::from(seat.row) * self.words_per_block + offset as usize / 4
    }

    /// Ends a thread's committed copies, but for this many of the newest groups.
    pub fn wait_for_copies(&mut self, seat: Seat, unfinished: u8) {
        let Some((committed, words)) = self.copies.0.get_mut(usize::from(seat.lane)) else { return };
        while let Some(&(word, _)) =
            words.front().filter(|&&(_, group)| group + u64::from(unfinished) < *committed)
        {
            self.history.land(&mut self.heads[word], &self.order, seat);
            words.pop_front();
        }
    }
}

/// For each lane, how many groups of copies it has committed, and the words in flight with their groups.
#[derive(Default)]
pub struct Copies(Vec<(u64, VecDeque<(usize, u64)>)>);

impl Copies {
    pub fn start(&mut self, seat: Seat, word: usize) {
        self.0.resize_with(MAX_LANES, Default::default);
        let (committed, words) = &mut self.0[usize::from(seat.lane)];
        words.push_back((word, *committed));
    }

    pub fn commit(&mut self, lane: usize) {
        if let Some((committed, _)) = self.0.get_mut(lane) {
            *committed += 1;
        }
    }
}
