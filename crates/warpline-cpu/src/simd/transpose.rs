//! Transposing a square whose rows each fill a register.

use super::Element;

/// The bytes in a row of a square.
pub const SQUARE_BYTES: usize = 16;

type Row = [u8; SQUARE_BYTES];

/// Has `get` write each row of a square of `T`, and gives `put` each column.
#[inline(always)]
pub fn transpose<T: Element>(get: impl Fn(usize, *mut u8), put: impl Fn(usize, *const u8)) {
    let (side, mut rows) = (SQUARE_BYTES / size_of::<T>(), [[0; SQUARE_BYTES]; SQUARE_BYTES]);
    for (index, row) in rows.iter_mut().enumerate().take(side) {
        get(index, row.as_mut_ptr());
    }
    // A perfect shuffle rotates the bits of an element's position by one, so these swap the row's and the column's.
    for _ in 0..side.ilog2() {
        let before = rows;
        for index in 0..side / 2 {
            [rows[2 * index], rows[2 * index + 1]] = interleave::<T>(before[index], before[index + side / 2]);
        }
    }
    for (index, row) in rows.iter().enumerate().take(side) {
        put(index, row.as_ptr());
    }
}

/// The elements of two rows, taken in turns.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn interleave<T>(a: Row, b: Row) -> [Row; 2] {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: every x86-64 has SSE2, and a row has the size of its registers.
    unsafe {
        let [a, b] = transmute::<[Row; 2], [__m128i; 2]>([a, b]);
        transmute::<[__m128i; 2], [Row; 2]>(match size_of::<T>() {
            1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        })
    }
}

/// The elements of two rows, taken in turns.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn interleave<T>(a: Row, b: Row) -> [Row; 2] {
    let (size, mut both) = (size_of::<T>(), [[0; SQUARE_BYTES]; 2]);
    for (at, byte) in both.as_flattened_mut().iter_mut().enumerate() {
        *byte = [a, b][at / size % 2][at / size / 2 * size + at % size];
    }
    both
}
