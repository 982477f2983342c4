//! Which bits of a batch's shared and local memory have been written.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::taint::{Origin, Taint};

/// Memory with a row for each block or for each lane. A row is unwritten beyond its end.
#[derive(Default)]
pub struct Contents {
    /// The bits that hold a value, for each byte.
    rows: Vec<Vec<u8>>,
    /// By row and word, the history of uninitialized bits that were stored there.
    stored: FxHashMap<(usize, usize), Taint>,
}

impl Contents {
    /// Makes a row unwritten from an offset on.
    pub fn forget(&mut self, row: usize, offset: usize) {
        if let Some(bytes) = self.rows.get_mut(row).filter(|bytes| bytes.len() > offset) {
            if !self.stored.is_empty() {
                (offset / 4..bytes.len().div_ceil(4)).for_each(|word| _ = self.stored.remove(&(row, word)));
            }
            bytes.truncate(offset);
        }
    }

    /// Makes all unwritten, and keeps the allocations.
    pub fn clear(&mut self) {
        self.rows.iter_mut().for_each(Vec::clear);
        self.stored.clear();
    }

    /// The taint of these bytes, 16 at most. If it has no earlier origin, this read is it.
    #[inline(always)]
    pub fn read(
        &self,
        row: usize,
        offset: usize,
        bytes: usize,
        origin: impl FnOnce() -> Origin,
    ) -> Option<Taint> {
        let written = self.rows.get(row).and_then(|row| row.get(offset..)).unwrap_or_default();
        let is_whole = match bytes {
            4 => written.first_chunk() == Some(&[u8::MAX; 4]),
            _ => written.get(..bytes).is_some_and(|written| written.iter().all(|&bits| bits == u8::MAX)),
        };
        if is_whole {
            return None;
        }
        let bits = (0..bytes)
            .rfold(0, |bits, byte| bits << 8 | u128::from(!written.get(byte).copied().unwrap_or(0)));
        let words = (0..bytes.div_ceil(4)).filter(|word| (bits >> (32 * word)) as u32 != 0);
        let stored = words
            .fold(None, |all, word| Taint::union(all, self.stored.get(&(row, offset / 4 + word)).cloned()));
        Some(stored.map_or_else(
            || Taint { bits, is_computed: false, origin: Rc::new(origin()) },
            |stored| Taint { bits, ..stored },
        ))
    }

    #[inline(always)]
    pub fn write(&mut self, row: usize, offset: usize, bytes: usize, taint: Option<&Taint>) {
        if self.rows.len() <= row {
            self.rows.resize_with(row + 1, Vec::new);
        }
        let written = &mut self.rows[row];
        if written.len() < offset + bytes {
            written.resize((offset + bytes).next_multiple_of(64), 0);
        }
        let bits = taint.map_or(0, |taint| taint.bits);
        match bytes {
            4 => written[offset..][..4].copy_from_slice(&(!bits as u32).to_le_bytes()),
            _ => written[offset..][..bytes].copy_from_slice(&(!bits).to_le_bytes()[..bytes]),
        }
        if taint.is_none() && (self.stored.is_empty() || bytes < 4) {
            return;
        }
        for word in 0..bytes.div_ceil(4) {
            match taint.filter(|_| (bits >> (32 * word)) as u32 != 0) {
                Some(taint) => self.stored.insert((row, offset / 4 + word), taint.clone()),
                None => self.stored.remove(&(row, offset / 4 + word)),
            };
        }
    }
}
