//! The loops that change a value's form or merge values, rather than compute.

use warpline_ir::Type;

use super::element::Source;
use super::{Element, InstructionSet, versions};
use crate::lanes::{Affine, CHUNK, Mask, PIECE, Register, Rows, Scaled, Shape, Vector, set_bits};

/// Writes an affine value to a vector, for the lanes of the mask at least.
type Fill = unsafe fn(result: *mut u8, value: &Affine, mask: &Mask, shape: &Shape);
/// Writes a scaled value to another vector, likewise.
type Widen = unsafe fn(result: *mut u8, value: &Scaled, mask: &Mask);
/// Copies the lanes of the mask to a vector, from a good source that is apart from it.
type Blend = unsafe fn(result: *mut u8, source: Source, mask: &Mask);
/// Moves the lanes that are false in a vector of `Bool` from one mask to another, which is empty.
type Partition = unsafe fn(condition: *const u8, mask: &mut Mask, others: &mut Mask);

/// The loops for one instruction set. The arrays have one for each size of element.
pub struct Loops {
    fill: [Fill; 4],
    widen: Widen,
    blend: [Blend; 4],
    partition: Partition,
}

impl Loops {
    pub fn new(set: InstructionSet) -> Self {
        Self {
            fill: [fill::<u8>(set), fill::<u16>(set), fill::<u32>(set), fill::<u64>(set)],
            widen: widen(set),
            blend: [blend::<u8>(set), blend::<u16>(set), blend::<u32>(set), blend::<u64>(set)],
            partition: partition(set),
        }
    }

    /// The value as a vector.
    #[inline]
    pub fn vector(&self, value: &Register, ty: Type, mask: &Mask, shape: &Shape) -> Vector {
        let affine = match value {
            Register::Vector(vector) => return vector.clone(),
            Register::Scaled(scaled) => {
                let result = Vector::stale();
                // SAFETY: the result is a vector, and apart from the numbers.
                unsafe { (self.widen)(result.bytes(), scaled, mask) };
                return result;
            }
            Register::Borrowed(start) => {
                let (result, bytes) = (Vector::stale(), CHUNK * ty.size() as usize);
                for offset in set_bits(mask.chunks()).map(|chunk| chunk * bytes) {
                    // SAFETY: the mask has only the group's lanes, whose chunks are there.
                    unsafe {
                        result.bytes().add(offset).copy_from_nonoverlapping(start.wrapping_add(offset), bytes)
                    };
                }
                return result;
            }
            Register::Affine(affine) => *affine,
            Register::Uniform(bits) => Affine::uniform(*bits),
        };
        let result = Vector::stale();
        // SAFETY: the result is a vector, with room for a piece past the last lane.
        unsafe { self.fill[ty.size().ilog2() as usize](result.bytes(), &affine, mask, shape) };
        result
    }

    /// The value, as a vector unless it is uniform.
    #[inline]
    pub fn expand(&self, value: &Register, ty: Type, mask: &Mask, shape: &Shape) -> Register {
        match value {
            Register::Uniform(_) => value.clone(),
            _ => Register::Vector(self.vector(value, ty, mask, shape)),
        }
    }

    /// Makes `value`, which holds for `lanes`, hold `other` for `other_lanes` as well.
    pub fn merge(
        &self,
        (value, lanes): (&mut Register, &Mask),
        (other, other_lanes): (Register, &Mask),
        ty: Type,
        shape: &Shape,
    ) {
        if *value == other {
            return;
        }
        let blend = |result: *mut u8, from: &Register, mask: &Mask| {
            let from = self.expand(from, ty, mask, shape);
            let source = Source::of(&from).expect("it was expanded");
            // SAFETY: the result is a vector that nothing shares, so it is not `from`.
            unsafe { self.blend[ty.size().ilog2() as usize](result, source, mask) }
        };
        let unshared = |register: &Register| match register {
            Register::Vector(vector) if !vector.is_shared() => Some(vector.bytes()),
            _ => None,
        };
        if let Some(result) = unshared(value) {
            blend(result, &other, other_lanes);
        } else if let Some(result) = unshared(&other) {
            blend(result, value, lanes);
            *value = other;
        } else {
            let result = Vector::stale();
            blend(result.bytes(), value, lanes);
            blend(result.bytes(), &other, other_lanes);
            *value = Register::Vector(result);
        }
    }

    /// Keeps the lanes in which a condition holds, and returns the others.
    #[inline]
    pub fn partition(&self, condition: &Vector, mask: &mut Mask) -> Mask {
        let mut others = Mask::EMPTY;
        // SAFETY: the condition is a vector.
        unsafe { (self.partition)(condition.bytes(), mask, &mut others) };
        others
    }
}

versions! {
    fn fill[T: Element][T](result: *mut u8, value: &Affine, mask: &Mask, shape: &Shape) as Fill, wide if size_of::<T>() > 2, _WIDTH => {
        let rows = Rows::new(value, shape);
        let mut steps = [T::from_bits(0); PIECE];
        for (lane, step) in steps.iter_mut().enumerate() {
            *step = T::from_bits((lane as i64 * rows.stride) as u64);
        }
        let (result, stride) = (result.cast::<T>(), rows.stride);
        // A row's last piece may overhang into the next row, which is written later.
        rows.for_each(mask, #[inline(always)] |lanes, mut first| {
            let mut lane = lanes.start;
            while lane < lanes.end {
                fill_piece(result.add(lane), first, steps);
                (lane, first) = (lane + PIECE, first.wrapping_add_signed(PIECE as i64 * stride));
            }
        });
    }
}

/// # Safety
///
/// There is room for a piece at `result`.
#[inline(always)]
unsafe fn fill_piece<T: Element>(result: *mut T, first: u64, mut steps: [T; PIECE]) {
    // Without this the compiler vectorises across pieces, with scatters.
    std::hint::black_box(());
    for step in &mut steps {
        *step = T::from_bits(first.wrapping_add(step.bits()));
    }
    // SAFETY: the contract is the caller's.
    unsafe { result.cast::<[T; PIECE]>().write(steps) }
}

versions! {
    fn widen[][](result: *mut u8, value: &Scaled, mask: &Mask) as Widen, wide if true, _WIDTH => {
        let (base, factor) = (value.base, u64::from(value.factor));
        for index in set_bits(mask.chunks()) {
            let mut chunk = [0; CHUNK];
            for (wide, number) in chunk.iter_mut().zip(&*value.numbers.bytes().cast::<[u32; CHUNK]>().add(index)) {
                *wide = base.wrapping_add(u64::from(*number) * factor);
            }
            result.cast::<[u64; CHUNK]>().add(index).write(chunk);
        }
    }
}

#[inline(always)]
fn blend_chunk<T: Element>(result: &mut [T; CHUNK], source: &[T; CHUNK], word: u32) {
    let mut blended = *result;
    for lane in 0..CHUNK {
        blended[lane] = std::hint::select_unpredictable(word & 1 << lane != 0, source[lane], blended[lane]);
    }
    *result = blended;
}

versions! {
    fn blend[T: Element][T](result: *mut u8, source: Source, mask: &Mask) as Blend, wide if true, _WIDTH => {
        let splat = source.splat::<T>();
        let source = source.reader(&splat);
        for index in set_bits(mask.chunks()) {
            blend_chunk(&mut *result.cast::<[T; CHUNK]>().add(index), source.chunk(index), mask.word(index));
        }
    }
}

/// The lowest bit of each byte.
#[inline(always)]
fn low_bits(bytes: &[u8; CHUNK]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8, _mm_slli_epi16};
        // SAFETY: every x86-64 has SSE2, and each half is 16 bytes.
        let half = |bytes: &[u8]| unsafe {
            _mm_movemask_epi8(_mm_slli_epi16::<7>(_mm_loadu_si128(bytes.as_ptr().cast())))
        };
        (half(&bytes[..16]) | half(&bytes[16..]) << 16) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    bytes.as_chunks().0.iter().rfold(0, |bits, eight| {
        // The product gathers the eight bits in its top byte.
        let spread = u64::from_le_bytes(*eight) & 0x0101_0101_0101_0101;
        bits << 8 | (spread.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    })
}

versions! {
    fn partition[][](condition: *const u8, mask: &mut Mask, others: &mut Mask) as Partition, wide if true, _WIDTH => {
        let chunks = condition.cast::<[u8; CHUNK]>();
        mask.split_off(others, #[inline(always)] |index| low_bits(&*chunks.add(index)))
    }
}
