//! What the sanitizer knows about global memory from one launch to the next: which buffers exist, which
//! did until lately, and which of their bytes have been written.
//!
//! Kernels see a buffer at its host address plus a *tag* in the upper 16 bits. An index moves an address
//! but leaves its tag, so it cannot lead to another buffer, nor to a later one in the same memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const TAG_SHIFT: u32 = 48;

/// Tags go from 1 to this, which keeps addresses positive and out of the other spaces' windows.
const TAGS: u64 = 0x7fff;

/// From one tag to the next. It is coprime to [`TAGS`], and far from a round distance.
const TAG_STEP: u64 = 20_251;

/// How many freed buffers are remembered. An address in an older one is just out of bounds.
const REMEMBERED: usize = 4096;

/// The host's address for one that kernels see.
#[inline]
pub fn host_address(address: u64) -> u64 {
    address & ((1 << TAG_SHIFT) - 1)
}

/// Whether two addresses derive from one buffer.
pub(super) fn share_tag(a: u64, b: u64) -> bool {
    (a ^ b) >> TAG_SHIFT == 0
}

/// The buffers of one device.
#[derive(Default)]
pub struct Heap(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    live: BTreeMap<u64, Arc<Shadow>>,
    freed: VecDeque<Range<u64>>,
    last_tag: u64,
}

/// A buffer's entry in a [`Heap`]. Dropping it tells the sanitizer that the buffer is freed.
pub struct Allocation {
    address: u64,
    heap: Heap,
}

/// Which bytes of a buffer have been written.
pub(super) struct Shadow {
    pub addresses: Range<u64>,
    /// A bit for each byte. Only the buffer's sole owner changes them, so no update need be indivisible.
    written: Box<[AtomicU64]>,
}

impl Heap {
    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Enters the buffer at a host address, with none of its bytes written.
    pub fn allocate(&self, host: u64, bytes: u64) -> Allocation {
        assert_eq!(host_address(host + bytes), host + bytes, "the host's addresses leave no room for a tag");
        assert!(host.is_multiple_of(16), "a buffer is aligned for the widest access");
        let written = (0..bytes.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        let mut registry = self.registry();
        // With very many buffers, some have to share a tag.
        for _ in 0..64 {
            registry.last_tag = (registry.last_tag + TAG_STEP) % TAGS;
            let tag = registry.last_tag + 1;
            if registry.live.range(tag << TAG_SHIFT..(tag + 1) << TAG_SHIFT).next().is_none() {
                break;
            }
        }
        let address = (registry.last_tag + 1) << TAG_SHIFT | host;
        registry.live.insert(address, Arc::new(Shadow { addresses: address..address + bytes, written }));
        Allocation { address, heap: Self(self.0.clone()) }
    }

    /// The live buffer that holds an address, or ends at it.
    pub(super) fn find(&self, address: u64) -> Option<Arc<Shadow>> {
        let registry = self.registry();
        let (_, shadow) = registry.live.range(..=address).next_back()?;
        (address <= shadow.addresses.end).then(|| shadow.clone())
    }

    /// The freed buffer that held an address.
    pub(super) fn find_freed(&self, address: u64) -> Option<Range<u64>> {
        self.registry().freed.iter().rfind(|addresses| addresses.contains(&address)).cloned()
    }

    /// Notes that the host wrote these bytes of a buffer.
    pub fn write(&self, address: u64, bytes: u64) {
        if let Some(shadow) = self.find(address) {
            let start = address - shadow.addresses.start;
            pieces(start..start + bytes).for_each(|(offset, count)| shadow.set(offset, count, u64::MAX));
        }
    }

    /// Notes that the host copied bytes from one buffer to another.
    pub fn copy(&self, to: u64, from: u64, bytes: u64) {
        let Some((target, source)) = self.find(to).zip(self.find(from)) else { return };
        let (to, from) = (to - target.addresses.start, from - source.addresses.start);
        for (offset, count) in pieces(to..to + bytes) {
            let mut done = 0;
            for (source_offset, count) in pieces(from + offset - to..from + offset - to + count) {
                target.set(offset + done, count, source.get(source_offset, count));
                done += count;
            }
        }
    }
}

/// Cuts a range at the multiples of 64, into starts and lengths.
fn pieces(Range { mut start, end }: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    std::iter::from_fn(move || {
        let piece = (start < end).then(|| (start, (64 - start % 64).min(end - start)))?;
        start += piece.1;
        Some(piece)
    })
}

impl Allocation {
    /// Where kernels see the buffer.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut registry = self.heap.registry();
        if registry.freed.len() == REMEMBERED {
            registry.freed.pop_front();
        }
        let freed = registry.live.remove(&self.address).map(|shadow| shadow.addresses.clone());
        registry.freed.extend(freed);
    }
}

impl Shadow {
    /// The bits of `count` bytes, which must not cross a multiple of 64.
    #[inline]
    pub fn get(&self, offset: u64, count: u64) -> u64 {
        self.written[(offset / 64) as usize].load(Relaxed) >> (offset % 64) & u64::MAX >> (64 - count)
    }

    /// Sets them to the low bits of `written`.
    #[inline]
    pub fn set(&self, offset: u64, count: u64, written: u64) {
        let (word, mask) = (&self.written[(offset / 64) as usize], u64::MAX >> (64 - count) << (offset % 64));
        word.store(word.load(Relaxed) & !mask | written << (offset % 64) & mask, Relaxed);
    }
}
