//! The allocator behind `malloc` and `free`, which deals in offsets into the heap's segment.

use std::collections::BTreeMap;

/// The size of the heap, as on a GPU unless the host asks for more.
pub const HEAP_BYTES: u64 = 8 << 20;

/// The first bytes are never allocated. Lifted code orders the owners of memory through them.
const RESERVED: u64 = 16;

/// Searches on from the last allocation, so memory is used again as late as can be.
#[derive(Debug, Default)]
pub struct Heap {
    /// The start and the end of each allocation.
    live: BTreeMap<u64, u64>,
    next: u64,
    /// The end of all that has ever been allocated.
    touched: u64,
    /// A size that no gap holds, until something is freed.
    too_large: Option<u64>,
}

impl Heap {
    /// The offset of a new allocation, and whether its memory may have had another owner.
    pub fn allocate(&mut self, size: u64) -> Option<(u64, bool)> {
        let size = size.max(1).checked_next_multiple_of(16)?;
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
        self.live.insert(start, self.next);
        Some((start, is_reused))
    }

    fn gap(&self, mut start: u64, size: u64) -> Option<u64> {
        for (&taken, &end) in self.live.range(start..) {
            if taken - start >= size {
                break;
            }
            start = end;
        }
        (HEAP_BYTES - start >= size).then_some(start)
    }

    /// Whether an allocation started there.
    pub fn free(&mut self, start: u64) -> bool {
        self.too_large = None;
        self.live.remove(&start).is_some()
    }
}
