//! Accesses to memory that other host threads may be using at the same moment.
//!
//! A kernel may race, and with accesses of different sizes, which Rust's own atomics forbid. So on
//! x86-64 and AArch64 each access is inline assembly: to the compiler, a relaxed atomic access of each
//! byte, and to the hardware, indivisible if it is an aligned single value. Elsewhere `portable`
//! takes a lock for each access.
//!
//! Each back end has these functions. All need addresses that are valid for the access, and only
//! `compare_swap` needs them aligned.
//!
//! - `load::<T>(address)` and `store::<T>(address, value)` move one value.
//! - `compare_swap::<T>(address, expected, new)` gives the old value, of 2, 4 or 8 bytes.
//! - `load_wide::<WIDTH>(address, to, bytes)` and `store_wide::<WIDTH>(address, from, bytes)` move a
//!   multiple of 16 bytes to or from private memory, with registers of up to `WIDTH` bytes, which the
//!   machine must have.
//! - `prefetch(address)` asks for a line in the second-level cache, and takes any address.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(any(test, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use portable::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// The zero-extended value of 1, 2, 4 or 8 bytes.
///
/// # Safety
///
/// The address is valid for the load.
#[inline(always)]
pub unsafe fn load_any(address: u64, size: usize) -> u64 {
    // SAFETY: the contract is the caller's.
    unsafe {
        match size {
            1 => load::<u8>(address).into(),
            2 => load::<u16>(address).into(),
            4 => load::<u32>(address).into(),
            _ => load::<u64>(address),
        }
    }
}

#[cfg(test)]
mod tests {
    macro_rules! back_end_test {
        ($name:ident, $($module:ident)::*) => {
            #[test]
            fn $name() {
                use $($module)::*::{compare_swap, load, load_wide, prefetch, store, store_wide};
                let mut memory = [0u64; 6];
                let address = memory.as_mut_ptr().expose_provenance() as u64;
                let (pattern, mut copy) = (std::array::from_fn::<u8, 32, _>(|index| index as u8), [0; 32]);
                prefetch(u64::MAX);
                // SAFETY: every access is aligned and within `memory`, and the copies fit their arrays.
                unsafe {
                    store_wide::<16>(address + 16, pattern.as_ptr(), 32);
                    load_wide::<16>(address + 16, copy.as_mut_ptr(), 32);
                    assert_eq!(load::<u8>(address + 19), 3);
                    assert_eq!(load::<u16>(address + 18), u16::from_ne_bytes([2, 3]));
                    store(address + 8, 5u32);
                    assert_eq!(compare_swap(address + 8, 4u32, 6), 5);
                    assert_eq!(compare_swap(address + 8, 5u32, 7), 5);
                    assert_eq!(load::<u32>(address + 8), 7);
                    assert_eq!(compare_swap(address + 12, 0u16, 0xfffe), 0);
                    assert_eq!(compare_swap(address + 12, 0u16, 1), 0xfffe);
                    assert_eq!(compare_swap(address, 0, u64::MAX), 0);
                }
                assert_eq!((memory[0], copy), (u64::MAX, pattern));
            }
        };
    }

    back_end_test!(native_accesses_move_the_right_bytes, super);
    back_end_test!(portable_accesses_move_the_right_bytes, super::portable);
}
