//! Shared storage for one value in each lane, recycled through a pool on each host thread.

use std::cell::{RefCell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::{MAX_LANES, PIECE};
use crate::simd::Element;

/// Room for the widest type, and for a piece that overhangs the last lane. The rest of the padding
/// spreads the starts of neighbouring allocations over the sets of the first-level cache.
const BYTES: usize = (MAX_LANES + PIECE) * 8 + 1024;

/// The most vectors that a thread keeps between launches.
const KEPT: usize = 256;

#[repr(align(64))]
struct Storage(UnsafeCell<[u8; BYTES]>);

thread_local! {
    /// A stack, so that the next vector is the one most likely to be in the cache.
    static POOL: RefCell<Vec<Rc<Storage>>> = const { RefCell::new(Vec::new()) };
}

/// One value for each lane, packed at its own size; a `Bool` is a byte, 0 or 1. Lanes outside the
/// group that holds it have stale bits, which are harmless to compute on.
#[derive(Clone)]
pub struct Vector(ManuallyDrop<Rc<Storage>>);

impl Vector {
    /// A vector with stale contents, which nothing else shares.
    pub fn stale() -> Self {
        #[cold]
        fn allocate() -> Rc<Storage> {
            Rc::new(Storage(UnsafeCell::new([0; BYTES])))
        }
        let pooled = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        Self(ManuallyDrop::new(pooled.unwrap_or_else(allocate)))
    }

    /// The bytes, aligned to 64. Only a vector that is not shared is written.
    #[inline(always)]
    pub fn bytes(&self) -> *mut u8 {
        self.0.0.get().cast()
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    /// The values of `N` adjacent lanes.
    #[inline(always)]
    pub fn read<T: Element, const N: usize>(&self, lane: usize) -> [T; N] {
        assert!(lane < MAX_LANES && lane + N <= MAX_LANES);
        // SAFETY: the lanes are within the storage, which is initialised, and any bits are an element.
        unsafe { self.bytes().cast::<T>().add(lane).cast::<[T; N]>().read() }
    }

    /// Sets the values of `N` adjacent lanes.
    #[inline(always)]
    pub fn write<T: Element, const N: usize>(&mut self, lane: usize, values: [T; N]) {
        assert!(lane < MAX_LANES && lane + N <= MAX_LANES);
        debug_assert!(!self.is_shared());
        // SAFETY: the lanes are within the storage, and no reference into it outlives a loop.
        unsafe { self.bytes().cast::<T>().add(lane).cast::<[T; N]>().write(values) }
    }

    /// A lane's value, of `size` bytes.
    #[inline(always)]
    pub fn get(&self, lane: usize, size: u32) -> u64 {
        match size {
            1 => self.read::<u8, 1>(lane)[0].into(),
            2 => self.read::<u16, 1>(lane)[0].into(),
            4 => self.read::<u32, 1>(lane)[0].into(),
            _ => self.read::<u64, 1>(lane)[0],
        }
    }

    /// Sets a lane's value, of `size` bytes.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, size: u32, bits: u64) {
        match size {
            1 => self.write(lane, [bits as u8]),
            2 => self.write(lane, [bits as u16]),
            4 => self.write(lane, [bits as u32]),
            _ => self.write(lane, [bits]),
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
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let storage = unsafe { ManuallyDrop::take(&mut self.0) };
        if Rc::strong_count(&storage) == 1 {
            // A thread that is ending has no pool left, and frees the storage.
            let _ = POOL.try_with(|pool| pool.borrow_mut().push(storage));
        }
    }
}
