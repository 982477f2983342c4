//! Racy accesses on any machine. The parent module has their contracts.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::simd::Element;

/// Takes the lock of the 16 aligned bytes around an address. No access that is aligned leaves them.
fn lock(address: u64) -> MutexGuard<'static, ()> {
    static LOCKS: [Mutex<()>; 251] = [const { Mutex::new(()) }; 251];
    LOCKS[(address / 16 % LOCKS.len() as u64) as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

pub unsafe fn load<T: Element>(address: u64) -> T {
    let _guard = lock(address);
    // SAFETY: the caller vouches for the address, and the lock keeps other threads from it.
    unsafe { pointer::<T>(address).read_unaligned() }
}

pub unsafe fn store<T: Element>(address: u64, value: T) {
    let _guard = lock(address);
    // SAFETY: as in `load`.
    unsafe { pointer::<T>(address).write_unaligned(value) }
}

pub unsafe fn compare_swap<T: Element>(address: u64, expected: T, new: T) -> T {
    let _guard = lock(address);
    // SAFETY: as in `load`.
    unsafe {
        let old = pointer::<T>(address).read_unaligned();
        if old.bits() == expected.bits() {
            pointer::<T>(address).write_unaligned(new);
        }
        old
    }
}

/// Visits the parts of a range that one lock each covers, as offsets and sizes, with that lock held.
fn locked_parts(address: u64, bytes: usize, mut visit: impl FnMut(usize, usize)) {
    let mut done = 0;
    while done < bytes {
        let start = address + done as u64;
        let (_guard, size) = (lock(start), (bytes - done).min(16 - (start % 16) as usize));
        visit(done, size);
        done += size;
    }
}

pub unsafe fn load_wide<const WIDTH: usize>(address: u64, to: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for both places, and the locks keep other threads away.
    locked_parts(address, bytes, |at, size| unsafe {
        to.add(at).copy_from(pointer::<u8>(address).add(at), size)
    });
}

pub unsafe fn store_wide<const WIDTH: usize>(address: u64, from: *const u8, bytes: usize) {
    // SAFETY: as in `load_wide`.
    locked_parts(address, bytes, |at, size| unsafe {
        from.add(at).copy_to(pointer::<u8>(address).add(at), size)
    });
}

pub fn prefetch(_address: u64) {}
