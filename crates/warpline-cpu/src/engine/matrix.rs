//! The tensor-core instructions, with the fragment layouts of the PTX ISA.
//!
//! Lane `l` of a warp is in *quad* `l / 4`, at *place* `l % 4`. A register of a fragment covers eight
//! lines of its matrix, one for each quad: rows of `A` and `C`, columns of `B`.

use warpline_ir::MatrixInput;

use super::warp::occupied;
use crate::lanes::{Mask, Shape, Vector, set_bits};
use crate::simd::{widen_bf16, widen_f16};

/// The bits of an `f32` that a TF32 product reads.
const TF32_BITS: u32 = !0x1fff;

/// `A * B + C` for each warp, from four registers of `A`, two of `B` and four of `C`. The sums are in
/// `f32`, in the order of the inner index. Absent lanes count as zeros.
pub fn multiply(input: MatrixInput, fragments: &[Vector; 10], lanes: &Mask, shape: &Shape) -> [Vector; 4] {
    let depth = if input == MatrixInput::TF32 { 8 } else { 16 };
    let mut results = std::array::from_fn(|_| Vector::stale());
    for (start, present) in occupied(lanes, shape) {
        // Both are indexed by the inner index first.
        let (mut a, mut b, mut sums) = ([[0f32; 16]; 16], [[0f32; 8]; 16], [[0f32; 8]; 16]);
        for lane in set_bits(present) {
            let (quad, place) = (lane / 4, lane % 4);
            let word = |register: usize| fragments[register].get(start + lane, 4) as u32;
            // Passes on each element of a register from this half of the inner index, with its index.
            let unpack = |word: u32, half: usize, put: &mut dyn FnMut(usize, f32)| {
                let widen = match input {
                    MatrixInput::TF32 => return put(4 * half + place, f32::from_bits(word & TF32_BITS)),
                    MatrixInput::F16 => widen_f16,
                    MatrixInput::BF16 => widen_bf16,
                };
                put(8 * half + 2 * place, widen(word as u16));
                put(8 * half + 2 * place + 1, widen((word >> 16) as u16));
            };
            for register in 0..4 {
                unpack(word(register), register / 2, &mut |inner, value| {
                    a[inner][quad + 8 * (register % 2)] = value
                });
                sums[quad + 8 * (register / 2)][2 * place + register % 2] =
                    f32::from_bits(word(6 + register));
            }
            for register in 0..2 {
                unpack(word(4 + register), register, &mut |inner, value| b[inner][quad] = value);
            }
        }
        for (a, b) in a.iter().zip(&b).take(depth) {
            for (sums, a) in sums.iter_mut().zip(a) {
                sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
            }
        }
        for (register, result) in results.iter_mut().enumerate() {
            for lane in set_bits(present) {
                let sum = sums[lane / 4 + 8 * (register / 2)][2 * (lane % 4) + register % 2];
                result.set(start + lane, 4, sum.to_bits().into());
            }
        }
    }
    results
}

/// Deals out `count` 8 x 8 matrices, of which lane `8 * matrix + row` holds a row in four words.
pub fn distribute(
    words: &[Vector; 4],
    count: usize,
    transpose: bool,
    lanes: &Mask,
    shape: &Shape,
) -> [Vector; 4] {
    let mut results = std::array::from_fn(|_| Vector::stale());
    for (start, present) in occupied(lanes, shape) {
        for (matrix, result) in results.iter_mut().enumerate().take(count) {
            let element = |row: usize, column: usize| {
                let holder = 8 * matrix + row;
                let word =
                    if present >> holder & 1 != 0 { words[column / 2].get(start + holder, 4) } else { 0 };
                word >> (16 * (column % 2)) & 0xffff
            };
            for lane in set_bits(present) {
                let (quad, pair) = (lane / 4, 2 * (lane % 4));
                let half =
                    |index| if transpose { element(pair + index, quad) } else { element(quad, pair + index) };
                result.set(start + lane, 4, half(0) | half(1) << 16);
            }
        }
    }
    results
}
