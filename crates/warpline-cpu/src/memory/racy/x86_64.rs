//! Racy accesses on x86-64. The parent module has their contracts.

use std::arch::asm;
use std::arch::x86_64::{__m128i, __m256i, __m512i};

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
        1 => load!("movzx {:e}, byte ptr [{}]"),
        2 => load!("movzx {:e}, word ptr [{}]"),
        4 => load!("mov {:e}, [{}]"),
        _ => load!("mov {}, [{}]"),
    }
    T::from_bits(bits)
}

#[inline(always)]
pub unsafe fn store<T: Element>(address: u64, value: T) {
    macro_rules! store {
        ($text:literal) => {
            // SAFETY: the caller vouches for the address, and nothing else is touched.
            unsafe { asm!($text, in(reg) address, in(reg) value.bits(), options(nostack, preserves_flags)) }
        };
    }
    match size_of::<T>() {
        1 => store!("mov [{}], {:l}"),
        2 => store!("mov [{}], {:x}"),
        4 => store!("mov [{}], {:e}"),
        _ => store!("mov [{}], {}"),
    }
}

#[inline(always)]
pub unsafe fn compare_swap<T: Element>(address: u64, expected: T, new: T) -> T {
    let mut bits = expected.bits();
    macro_rules! exchange {
        ($text:literal) => {
            // SAFETY: the caller vouches for the address, and nothing else is touched.
            unsafe { asm!($text, in(reg) address, in(reg) new.bits(), inout("rax") bits, options(nostack)) }
        };
    }
    match size_of::<T>() {
        2 => exchange!("lock cmpxchg [{}], {:x}"),
        4 => exchange!("lock cmpxchg [{}], {:e}"),
        _ => exchange!("lock cmpxchg [{}], {}"),
    }
    T::from_bits(bits)
}

/// Defines a load and a store of one register.
macro_rules! register_moves {
    ($load:ident, $store:ident, $feature:literal, $ty:ty, $class:ident, $instruction:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        unsafe fn $load(address: u64, to: *mut u8) {
            let value: $ty;
            // SAFETY: the caller vouches for both places.
            unsafe {
                asm!(concat!($instruction, " {}, [{}]"), out($class) value, in(reg) address,
                    options(nostack, readonly, preserves_flags));
                to.cast::<$ty>().write_unaligned(value);
            }
        }

        #[inline]
        #[target_feature(enable = $feature)]
        unsafe fn $store(address: u64, from: *const u8) {
            // SAFETY: the caller vouches for both places.
            unsafe {
                asm!(concat!($instruction, " [{}], {}"), in(reg) address,
                    in($class) from.cast::<$ty>().read_unaligned(), options(nostack, preserves_flags));
            }
        }
    };
}

// Beside AVX code, the older encoding of a 16-byte move is slow.
register_moves!(load_sse, store_sse, "sse2", __m128i, xmm_reg, "movups");
register_moves!(load_16, store_16, "avx", __m128i, xmm_reg, "vmovups");
register_moves!(load_32, store_32, "avx", __m256i, ymm_reg, "vmovups");
register_moves!(load_64, store_64, "avx512f", __m512i, zmm_reg, "vmovups");

/// Defines a copy in the widest registers that divide its size.
macro_rules! wide {
    ($name:ident, $pointer:ty: $sse:ident, $by_16:ident, $by_32:ident, $by_64:ident) => {
        #[inline(always)]
        pub unsafe fn $name<const WIDTH: usize>(address: u64, private: $pointer, bytes: usize) {
            let step = WIDTH.min(1 << bytes.trailing_zeros());
            for index in 0..bytes / step {
                // SAFETY: the caller vouches for both places, and for registers of this width.
                unsafe {
                    let (address, private) = (address + (index * step) as u64, private.add(index * step));
                    match step {
                        64 => $by_64(address, private),
                        32 => $by_32(address, private),
                        _ if WIDTH > 16 => $by_16(address, private),
                        _ => $sse(address, private),
                    }
                }
            }
        }
    };
}

wide!(load_wide, *mut u8: load_sse, load_16, load_32, load_64);
wide!(store_wide, *const u8: store_sse, store_16, store_32, store_64);

#[inline(always)]
pub fn prefetch(address: u64) {
    // SAFETY: a prefetch accesses nothing, whatever the address.
    unsafe { asm!("prefetcht1 [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}
