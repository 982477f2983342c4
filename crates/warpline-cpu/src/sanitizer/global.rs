//! What one launch has done to global memory.

use std::sync::Arc;

use warpline_ir::Space;

use super::heap::{Heap, Shadow};
use super::history::History;
use super::regions::Region;

/// The most records of global memory, at 24 bytes each.
const MAX_RECORDS: usize = 1 << 25;

/// A buffer, which several regions may be parts of.
pub struct Memory {
    /// The address of its first word.
    pub start: u64,
    end: u64,
    /// `None` for a module's variable, which is all written.
    pub shadow: Option<Arc<Shadow>>,
    /// Whether the launch may write any of it. If not, it can have no race.
    pub is_writable: bool,
    /// Each word's newest record. It is empty until the first access.
    heads: Vec<u32>,
}

impl Memory {
    #[inline(always)]
    pub fn head(&mut self, address: u64) -> &mut u32 {
        if self.heads.is_empty() {
            self.heads = vec![0; (self.end - self.start).div_ceil(4) as usize];
        }
        &mut self.heads[((address - self.start) / 4) as usize]
    }

    /// A bit for each of these bytes that has not been written.
    #[inline(always)]
    pub fn unwritten(&self, address: u64, bytes: u32) -> u64 {
        let all = (1 << bytes) - 1;
        self.shadow.as_ref().map_or(0, |shadow| all ^ shadow.get(address - self.start, bytes.into()))
    }

    /// Notes a store of a value with these uninitialized bits.
    #[inline(always)]
    pub fn write(&self, address: u64, bytes: u32, tainted: u128) {
        let Some(shadow) = &self.shadow else { return };
        let whole_bytes = || {
            (0..bytes)
                .fold(0, |bits, byte| bits | u64::from((tainted >> (8 * byte)) as u8 == u8::MAX) << byte)
        };
        shadow.set(address - self.start, bytes.into(), if tainted == 0 { u64::MAX } else { !whole_bytes() });
    }
}

#[derive(Default)]
pub struct Global {
    pub memories: Vec<Memory>,
    /// The index of each region's memory, if it is in this space.
    pub of_region: Vec<usize>,
    pub history: History,
}

impl Global {
    /// Takes in the launch's next region.
    pub fn add(&mut self, heap: &Heap, region: &Region) {
        if region.space != Space::Global {
            return self.of_region.push(usize::MAX);
        }
        let shadow = heap.find(region.start);
        let own = region.start & !3..region.start + region.size;
        let (start, end) = shadow
            .as_ref()
            .map_or((own.start, own.end), |shadow| (shadow.addresses.start, shadow.addresses.end));
        let index = self
            .memories
            .iter()
            .position(|memory| (memory.start, memory.end) == (start, end))
            .unwrap_or_else(|| {
                self.memories.push(Memory { start, end, shadow, is_writable: false, heads: Vec::new() });
                self.memories.len() - 1
            });
        self.memories[index].is_writable |= region.writable;
        self.of_region.push(index);
    }

    /// Drops the history if it has grown too large, and says so.
    pub fn shed(&mut self) -> bool {
        let is_full = self.history.len() > MAX_RECORDS;
        if is_full {
            self.history.clear();
            self.memories.iter_mut().for_each(|memory| memory.heads = Vec::new());
        }
        is_full
    }
}
