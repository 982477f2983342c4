//! Racy accesses on AArch64. The parent module has their contracts.

use std::arch::aarch64::uint8x16_t;
use std::arch::asm;

use crate::simd::Element;

#[inline(always)]
pub unsafe fn load<T: Element>(address: u64) -> T {
    let bits: u64;
    macro_rules! load {
        ($text:literal) => {
            // SAFETY: the caller vouches for the address, and nothing else is touched.
            unsafe {
                asm!($text, lateout(reg) bits, in(reg) address, options(nostack, readonly, preserves_flags))
            }
        };
    }
    match size_of::<T>() {
        1 => load!("ldrb {:w}, [{}]"),
        2 => load!("ldrh {:w}, [{}]"),
        4 => load!("ldr {:w}, [{}]"),
        _ => load!("ldr {}, [{}]"),
    }
    T::from_bits(bits)
}

#[inline(always)]
pub unsafe fn store<T: Element>(address: u64, value: T) {
    macro_rules! store {
        ($text:literal) => {
            // SAFETY: the caller vouches for the address, and nothing else is touched.
            unsafe { asm!($text, in(reg) value.bits(), in(reg) address, options(nostack, preserves_flags)) }
        };
    }
    match size_of::<T>() {
        1 => store!("strb {:w}, [{}]"),
        2 => store!("strh {:w}, [{}]"),
        4 => store!("str {:w}, [{}]"),
        _ => store!("str {}, [{}]"),
    }
}

#[inline(always)]
pub unsafe fn compare_swap<T: Element>(address: u64, expected: T, new: T) -> T {
    let old: u64;
    macro_rules! exchange {
        ($size:literal, $register:literal) => {
            // SAFETY: the caller vouches for the address, and nothing else is touched.
            unsafe {
                asm!(
                    concat!("2: ldxr", $size, " {old:", $register, "}, [{address}]"),
                    "cmp {old}, {expected}",
                    "b.ne 3f",
                    concat!("stxr", $size, " {failed:w}, {new:", $register, "}, [{address}]"),
                    "cbnz {failed:w}, 2b",
                    "3:",
                    old = out(reg) old,
                    failed = out(reg) _,
                    address = in(reg) address,
                    expected = in(reg) expected.bits(),
                    new = in(reg) new.bits(),
                    options(nostack),
                )
            }
        };
    }
    match size_of::<T>() {
        2 => exchange!("h", "w"),
        4 => exchange!("", "w"),
        _ => exchange!("", "x"),
    }
    T::from_bits(old)
}

#[inline(always)]
pub unsafe fn load_wide<const WIDTH: usize>(address: u64, to: *mut u8, bytes: usize) {
    for index in 0..bytes / 16 {
        let value: uint8x16_t;
        // SAFETY: the caller vouches for both places.
        unsafe {
            asm!("ldr {:q}, [{}]", out(vreg) value, in(reg) address + 16 * index as u64,
                options(nostack, readonly, preserves_flags));
            to.cast::<uint8x16_t>().add(index).write_unaligned(value);
        }
    }
}

#[inline(always)]
pub unsafe fn store_wide<const WIDTH: usize>(address: u64, from: *const u8, bytes: usize) {
    for index in 0..bytes / 16 {
        // SAFETY: the caller vouches for both places.
        unsafe {
            asm!("str {:q}, [{}]", in(vreg) from.cast::<uint8x16_t>().add(index).read_unaligned(),
                in(reg) address + 16 * index as u64, options(nostack, preserves_flags));
        }
    }
}

#[inline(always)]
pub fn prefetch(address: u64) {
    // SAFETY: a prefetch accesses nothing, whatever the address.
    unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}
