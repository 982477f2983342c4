//! Memory that the engine owns and that kernels know by its address.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ptr::NonNull;

/// An allocation that starts as zeros. No reference to its contents ever exists.
pub struct Bytes {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the allocation is owned, and sharing it gives out no more than an address.
unsafe impl Send for Bytes {}
// SAFETY: as above.
unsafe impl Sync for Bytes {}

impl Bytes {
    /// No bytes.
    pub const fn empty() -> Self {
        Self { start: NonNull::dangling(), layout: Layout::new::<()>() }
    }

    /// `size` bytes that begin with `data`, aligned to `align` and to a cache line.
    pub fn new(size: usize, align: usize, data: &[u8]) -> Self {
        assert!(data.len() <= size);
        if size == 0 {
            return Self::empty();
        }
        let layout = Layout::from_size_align(size, align.max(64)).expect("memory fits the address space");
        // SAFETY: the size is not zero.
        let start =
            NonNull::new(unsafe { alloc_zeroed(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        // SAFETY: the data fits the fresh allocation.
        unsafe { start.as_ptr().copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        Self { start, layout }
    }

    /// Spreads `count` rows of `old` bytes each to rows of `new` bytes, growing if need be.
    pub fn widen_rows(&mut self, count: usize, old: usize, new: usize) {
        assert!(old <= new && count * old <= self.size());
        let from = self.start;
        let _previous =
            (self.size() < count * new).then(|| std::mem::replace(self, Self::new(count * new, 1, &[])));
        for row in (0..if old == 0 { 0 } else { count }).rev() {
            // SAFETY: each row is within its allocation. In place, none lands on one that has yet to move.
            unsafe { self.start.add(row * new).copy_from(from.add(row * old), old) };
        }
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// The host address of the first byte.
    pub fn address(&self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        if self.size() != 0 {
            // SAFETY: `new` allocated this with this layout.
            unsafe { dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}
