//! Searches that the CPU device does in plain Rust, because lanes that move in step are a poor fit for them.

use std::mem::MaybeUninit;

use warpline_lang::{Element, Number};
use warpline_runtime::Result;
use warpline_runtime::backend::Buffer;

use super::Array;
use crate::graph::ElementType;

/// How many elements are tested at once, in a loop that the compiler vectorises.
const CHUNK: usize = 256;

/// The index of a row's first NaN, or else of its first greatest element if `IS_MAX` and its first least if not.
#[allow(clippy::eq_op)]
pub(super) fn extreme_index<T: Number, const IS_MAX: bool>(row: &[T]) -> usize {
    let holds = |best: T, value: T| if IS_MAX { best >= value } else { best <= value };
    let (mut best, mut found) = (row[0], 0);
    for (number, chunk) in row.chunks(CHUNK).enumerate() {
        if chunk.iter().fold(true, |all, &value| all & holds(best, value)) {
            continue;
        }
        for (index, &value) in (number * CHUNK..).zip(chunk) {
            if value != value {
                return index;
            } else if !holds(best, value) {
                (best, found) = (value, index);
            }
        }
    }
    found
}

impl<T: Element> Array<T> {
    /// Waits for the array, and gives `read` its elements.
    ///
    /// # Safety
    ///
    /// `U` must have their size, and any bytes must be valid for it.
    unsafe fn on_host<U, R>(&self, read: impl FnOnce(&[U]) -> R) -> Result<R> {
        let stored = self.contiguous()?;
        let start = stored.buffer.host_pointer(false)?.cast::<U>();
        // SAFETY: nothing writes the memory while it has another owner, and the caller vouches for the type.
        Ok(read(unsafe { std::slice::from_raw_parts(start.add(stored.offset()), self.len()) }))
    }

    /// [`Self::select`] with a mask of the same shape, which is not empty.
    pub(super) fn select_on_host(&self, mask: &Array<bool>) -> Result<Self> {
        let select = |flags: &[u8], values: &[MaybeUninit<T>]| {
            let count = flags.iter().filter(|&&flag| flag != 0).count();
            // SAFETY: the loop below writes each of the elements.
            let buffer = unsafe { Buffer::uninitialized(self.device(), (count + 1) * size_of::<T>()) }?;
            let mut next = buffer.host_pointer(true)?.cast::<MaybeUninit<T>>();
            for (&flag, &value) in flags.iter().zip(values) {
                // SAFETY: it has moved on at most `count` times, and there is room for one more.
                unsafe {
                    next.write(value);
                    next = next.add(usize::from(flag != 0));
                }
            }
            Ok(Self::new(self.handle.scheduler().adopt(ElementType::of::<T>(), &[count], buffer)))
        };
        let (mask, values) = (mask.unless_captured(), self.unless_captured());
        // SAFETY: a `bool` is one byte, and any bytes are valid for both types.
        unsafe { mask.on_host(|flags| values.on_host(|values| select(flags, values))) }??
    }

    /// The array, or a copy if a graph uses it, which the host may not borrow.
    pub(super) fn unless_captured(&self) -> Self {
        if self.handle.stored().is_ok_and(|stored| stored.buffer.is_captured()) {
            self.copy()
        } else {
            self.clone()
        }
    }
}
