//! Shared storage for one value in each lane, recycled through a pool on each host thread.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::{MAX_LANES, PIECE};

/// Room for the widest type, and for a piece that overhangs the last lane. The rest of the padding
/// spreads the starts of neighbouring allocations over the sets of the first-level cache.
const BYTES: usize = (MAX_LANES + PIECE) * 8 + 1024;

/// The most vectors that a thread keeps between launches.
const KEPT: usize = 256;

#[repr(align(64))]
struct Storage([u8; BYTES]);

thread_local! {
    /// A stack, so that the next vector is the one most likely to be in the cache.
    static POOL: RefCell<Vec<Rc<Storage>>> = const { RefCell::new(Vec::new()) };
}

/// One value for each lane, packed at its own size; a `Bool` is a byte, 0 or 1. Lanes outside the
/// group that holds it have stale bits, which are harmless to compute on.
#[derive(Clone)]
pub struct Vector(ManuallyDrop<Rc<Storage>>);

impl Vector {
    /// A vector with stale contents, after `write` has seen its bytes.
    #[inline(always)]
    pub fn build(write: impl FnOnce(*mut u8)) -> Self {
        let mut vector = Self::stale();
        write(vector.unshared().expect("pooled vectors have one owner"));
        vector
    }

    /// A vector with stale contents, which nothing else shares.
    #[inline(always)]
    pub fn stale() -> Self {
        #[cold]
        fn allocate() -> Rc<Storage> {
            Rc::new(Storage([0; BYTES]))
        }
        let pooled = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        Self(ManuallyDrop::new(pooled.unwrap_or_else(allocate)))
    }

    /// The bytes, aligned to 64.
    #[inline(always)]
    pub fn bytes(&self) -> *const u8 {
        self.0.0.as_ptr()
    }

    /// The bytes for writing, if nothing else shares them.
    #[inline(always)]
    pub fn unshared(&mut self) -> Option<*mut u8> {
        Rc::get_mut(&mut self.0).map(|storage| storage.0.as_mut_ptr())
    }

    /// A lane's value, of `size` bytes.
    #[inline(always)]
    pub fn get(&self, lane: usize, size: u32) -> u64 {
        let bytes = &self.0.0;
        match size {
            1 => bytes[lane].into(),
            2 => u16::from_ne_bytes(bytes.as_chunks().0[lane]).into(),
            4 => u32::from_ne_bytes(bytes.as_chunks().0[lane]).into(),
            _ => u64::from_ne_bytes(bytes.as_chunks().0[lane]),
        }
    }

    /// Sets a lane's value, of `size` bytes, in a vector that nothing else shares.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, size: u32, bits: u64) {
        let bytes = &mut Rc::get_mut(&mut self.0).expect("a shared vector is never written").0;
        match size {
            1 => bytes[lane] = bits as u8,
            2 => bytes.as_chunks_mut().0[lane] = (bits as u16).to_ne_bytes(),
            4 => bytes.as_chunks_mut().0[lane] = (bits as u32).to_ne_bytes(),
            _ => bytes.as_chunks_mut().0[lane] = bits.to_ne_bytes(),
        }
    }

    /// Frees what an unusually divergent launch left in this thread's pool.
    pub fn trim_pool() {
        // A thread that is ending has no pool left.
        let _ = POOL.try_with(|pool| pool.borrow_mut().truncate(KEPT));
    }
}

/// Vectors are equal if they are the same storage.
impl PartialEq for Vector {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Vector {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let storage = unsafe { ManuallyDrop::take(&mut self.0) };
        if Rc::strong_count(&storage) == 1 {
            // A thread that is ending has no pool left, and frees the storage.
            let _ = POOL.try_with(|pool| pool.borrow_mut().push(storage));
        }
    }
}
