//! Searches that the CPU device does in plain Rust, because lanes that move in step are a poor fit for them.

use std::mem::MaybeUninit;
use std::ops::Range;

use warpline_lang::{Element, Number};
use warpline_runtime::{Result, profile};

use super::native_radix::{GRAIN, Parts, for_each_stretch, map_stretches};
use crate::Array;
use crate::extension::Memory;

/// How many elements are tested at once, in a loop that the compiler vectorises.
const CHUNK: usize = 64;

/// The elements that are worth a thread of their own.
const STRETCH: usize = 4 * GRAIN;

/// The index of a row's first NaN, or else of its first greatest element if `IS_MAX` and its first least if not.
#[allow(clippy::eq_op)]
fn extreme_index<T: Number, const IS_MAX: bool>(row: &[T]) -> usize {
    let holds = |best: T, value: T| if IS_MAX { best >= value } else { best <= value };
    let (mut best, mut found) = (row[0], 0);
    for (number, chunk) in row.chunks(4 * CHUNK).enumerate() {
        if chunk.iter().fold(true, |all, &value| all & holds(best, value)) {
            continue;
        }
        for (index, &value) in (number * 4 * CHUNK..).zip(chunk) {
            if value != value {
                return index;
            } else if !holds(best, value) {
                (best, found) = (value, index);
            }
        }
    }
    found
}

/// Fills `part` with the values of the positions whose flags are set, which are as many as it has room for.
fn compact<T>(flags: &[u8], first: usize, part: &mut [T], value: impl Fn(usize) -> T) {
    let mut filled = 0;
    for (start, chunk) in (first..).step_by(CHUNK).zip(flags.chunks(CHUNK)) {
        if chunk.iter().fold(0, |any, flag| any | flag) == 0 {
            continue;
        }
        // Writing every value, to be overwritten unless it is chosen, leaves nothing to predict.
        for (position, &flag) in (start..).zip(chunk) {
            let Some(next) = part.get_mut(filled) else { return };
            *next = value(position);
            filled += usize::from(flag != 0);
        }
    }
}

/// How many flags are set before each stretch, and then in all.
fn counts_before(flags: &[u8]) -> Vec<usize> {
    let count = |range: Range<usize>| {
        let of_chunk =
            |chunk: &[u8]| chunk.iter().fold(0, |sum: u8, &flag| sum.wrapping_add((flag != 0).into()));
        flags[range].chunks(CHUNK).map(|chunk| usize::from(of_chunk(chunk))).sum::<usize>()
    };
    let mut counts = vec![0];
    for count in map_stretches(flags.len(), STRETCH, &count) {
        counts.push(counts[counts.len() - 1] + count);
    }
    counts
}

impl<T: Element> Array<T> {
    /// Waits for the array, which is on the CPU, and gives `read` its elements.
    ///
    /// # Safety
    ///
    /// `U` must have their size, and any bytes must be valid for it.
    unsafe fn on_host<U, R>(&self, read: impl FnOnce(&[U]) -> R) -> Result<R> {
        // The host may not borrow what a graph uses.
        let is_captured = self.handle().stored()?.buffer.is_captured();
        let memory = Memory::contiguous(&if is_captured { self.copy() } else { self.clone() })?;
        memory.buffer.host_pointer(false)?;
        // SAFETY: nothing writes the memory while it has another owner, and the caller vouches for the type.
        Ok(read(unsafe { memory.place().slice() }))
    }

    /// [`Self::select`] with a mask of the same shape.
    pub(crate) fn select_on_host(&self, mask: &Array<bool>) -> Result<Self> {
        // SAFETY: any bytes are valid for it, and each of the values is an element.
        unsafe { self.on_host(|values: &[MaybeUninit<T>]| mask.values_where(|position| values[position])) }?
    }
}

impl Array<bool> {
    /// [`Self::flat_nonzero`].
    pub(crate) fn positions_on_host(&self) -> Result<Array<usize>> {
        // SAFETY: each of the values is initialised.
        unsafe { self.values_where(MaybeUninit::new) }
    }

    /// The values for the positions of the elements that are true.
    ///
    /// # Safety
    ///
    /// Each must be a `T`.
    unsafe fn values_where<T: Element>(
        &self,
        value: impl Fn(usize) -> MaybeUninit<T> + Sync,
    ) -> Result<Array<T>> {
        let select = |flags: &[u8]| {
            let _span = profile::native("select", self.device(), flags.len());
            let counts = counts_before(flags);
            // SAFETY: each stretch fills its own part of the new memory, with values for which the caller vouches.
            unsafe {
                let memory =
                    Memory::uninitialized([counts[counts.len() - 1]], size_of::<T>(), self.device())?;
                let parts = Parts(memory.buffer.host_pointer(true)?.cast::<MaybeUninit<T>>());
                for_each_stretch(flags.len(), STRETCH, &|range| {
                    let (first, part) =
                        (range.start, counts[range.start / STRETCH]..counts[range.start / STRETCH + 1]);
                    if !part.is_empty() {
                        compact(&flags[range], first, parts.get(part), &value);
                    }
                });
                Ok(memory.into_array())
            }
        };
        // SAFETY: a `bool` is one byte.
        unsafe { self.on_host(select) }?
    }
}

impl<T: Number> Array<T> {
    /// The [extreme element](extreme_index) of each row of this length, with its index.
    pub(crate) fn extremes_on_host<const IS_MAX: bool>(&self, len: usize) -> Result<Vec<(T, usize)>> {
        let search = |values: &[T]| {
            let _span = profile::native("", self.device(), size_of_val(values));
            let pieces = len.div_ceil(STRETCH);
            let of_piece = |number: usize| {
                let (row, start) = (&values[number / pieces * len..][..len], number % pieces * STRETCH);
                let index = start + extreme_index::<T, IS_MAX>(&row[start..len.min(start + STRETCH)]);
                (row[index], index)
            };
            let some = |numbers: Range<usize>| numbers.map(&of_piece).collect::<Vec<_>>();
            let found = map_stretches(values.len() / len * pieces, STRETCH.div_ceil(len), &some).concat();
            let best = |row: &[(T, usize)]| {
                row[extreme_index::<T, IS_MAX>(&row.iter().map(|found| found.0).collect::<Vec<_>>())]
            };
            found.chunks(pieces).map(best).collect()
        };
        // SAFETY: any bytes are a number.
        unsafe { self.on_host(search) }
    }
}
