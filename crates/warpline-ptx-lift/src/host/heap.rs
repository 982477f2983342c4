//! The allocator behind `malloc` and `free`, which deals in offsets into the heap's segment.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::link::pieces::excess;

/// The size of the heap, as on a GPU unless the host asks for more.
pub const HEAP_BYTES: u64 = 8 << 20;

/// The first bytes are never allocated. Lifted code orders the owners of memory through the first word.
const RESERVED: u64 = 256;

/// Searches on from the last allocation, so memory is used again as late as can be.
#[derive(Debug, Default)]
pub struct Heap {
    /// The start and the end of each allocation.
    live: BTreeMap<u64, u64>,
    /// The same for those that have been freed.
    freed: BTreeMap<u64, u64>,
    next: u64,
    /// The end of all that has ever been allocated.
    touched: u64,
    /// A size that no gap holds, until something is freed.
    too_large: Option<u64>,
}

impl Heap {
    /// The offset of a new allocation, and whether its memory may have had another owner.
    pub fn allocate(&mut self, bytes: u64) -> Option<(u64, bool)> {
        let size = (bytes <= HEAP_BYTES).then(|| padded(bytes))?;
        if self.too_large.is_some_and(|limit| size >= limit) {
            return None;
        }
        let Some(start) = self.gap(self.next.max(RESERVED), size).or_else(|| self.gap(RESERVED, size)) else {
            self.too_large = Some(size);
            return None;
        };
        let is_reused = start < self.touched;
        self.next = start + size;
        self.touched = self.touched.max(self.next);
        self.live.insert(start, start + bytes);
        Some((start, is_reused))
    }

    fn gap(&self, mut start: u64, size: u64) -> Option<u64> {
        for (&taken, &end) in self.live.range(start..) {
            if taken - start >= size {
                break;
            }
            start = padded(end);
        }
        (HEAP_BYTES - start >= size).then_some(start)
    }

    /// Whether an allocation started there.
    pub fn free(&mut self, start: u64) -> bool {
        self.too_large = None;
        self.live.remove(&start).map(|end| self.freed.insert(start, end)).is_some()
    }

    /// The allocation that an access misses, and whether that is because it has been freed.
    pub fn missed(&self, access: &Range<u64>) -> Option<(Range<u64>, bool)> {
        let nearest = |allocations: &BTreeMap<u64, u64>| {
            let neighbours =
                [allocations.range(..=access.start).next_back(), allocations.range(access.start..).next()];
            neighbours
                .into_iter()
                .flatten()
                .map(|(&start, &end)| start..end)
                .min_by_key(|offsets| excess(offsets, access))
        };
        let (live, holds) = (nearest(&self.live), |offsets: &Range<u64>| excess(offsets, access) == 0);
        if live.as_ref().is_some_and(holds) || *access == (0..4) {
            return None;
        }
        match nearest(&self.freed) {
            Some(freed) if holds(&freed) => Some((freed, true)),
            freed => Some((live.or(freed)?, false)),
        }
    }
}

/// Leaves a gap after an allocation, for an overrun to lead into.
fn padded(end: u64) -> u64 {
    end.next_multiple_of(16) + 16
}
