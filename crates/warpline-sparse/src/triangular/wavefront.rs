//! Kernels in which each thread takes a row, and waits for the rows that its entries name.
//!
//! Warps draw their rows from a counter, in an order in which each row comes after those that it needs. So
//! whatever a thread waits for is already with a running warp, however few of those the GPU holds. A lane never
//! spins by itself: the warp goes round as one, and each lane takes a step if it can, which also works where
//! lanes do not advance independently.

use warpline_lang::{Complex, atomic, warp};
use warpline_macros::{DeviceType, device, kernel};

use super::rows::{Pivot, Walk, eliminate};
use crate::pattern::ABSENT;

/// A number that is its own flag, so that handing it to another thread takes one store and no fence.
#[device]
pub(super) trait Published: Pivot {
    /// A NaN that is never published.
    const PENDING: Self;

    fn publish(&mut self, value: Self);
    fn peek(&self) -> Self;
    fn is_pending(&self) -> bool;
}

macro_rules! published {
    ($($real:ident $bits:ident)*) => {$(
        #[device]
        impl Published for $real {
            const PENDING: Self = $real::from_bits($bits::MAX);

            fn publish(&mut self, value: Self) {
                atomic::store(self, if value.is_nan() { $real::NAN } else { value });
            }

            fn peek(&self) -> Self {
                atomic::load(self)
            }

            fn is_pending(&self) -> bool {
                self.to_bits() == $bits::MAX
            }
        }

        #[device]
        impl Published for Complex<$real> {
            const PENDING: Self = Complex::new($real::PENDING, $real::PENDING);

            fn publish(&mut self, value: Self) {
                self.re.publish(value.re);
                self.im.publish(value.im);
            }

            fn peek(&self) -> Self {
                Complex { re: self.re.peek(), im: self.im.peek() }
            }

            fn is_pending(&self) -> bool {
                self.re.is_pending() | self.im.is_pending()
            }
        }
    )*};
}
published!(f32 u32 f64 u64);

/// This lane's next task, unless none is left for its warp. The last warp's lanes may get ones past the end.
#[device]
fn draw(counter: &mut [usize], tasks: usize) -> Option<usize> {
    let drawn = if warp::lane() == 0 { atomic::add(&mut counter[0], warp::SIZE) } else { 0 };
    let first = warp::shuffle(drawn, 0);
    if first < tasks { Some(first + warp::lane()) } else { None }
}

/// Gives each row of a triangular matrix a level, from 1, above those of the rows that it needs.
#[kernel]
pub(super) fn find_levels(
    is_upper: bool,
    offsets: &[u32],
    columns: &[u32],
    counter: &mut [usize],
    levels: &mut [u32],
) {
    let len = levels.len();
    while let Some(task) = draw(counter, len) {
        let mut is_busy = task < len;
        let row = if !is_busy {
            0
        } else if is_upper {
            len - 1 - task
        } else {
            task
        };
        let (mut walk, mut level) = (Walk::new(is_upper, offsets, row), 0u32);
        while warp::any(is_busy) {
            if is_busy && !walk.is_done() {
                let other = atomic::load(&levels[columns[walk.at] as usize]);
                if other != 0 {
                    level = level.max(other);
                    walk.advance();
                }
            }
            if is_busy && walk.is_done() {
                atomic::store(&mut levels[row], level + 1);
                is_busy = false;
            }
        }
    }
}

const WINDOW: usize = 4;

/// A row's next few entries, in registers, so that one trip to memory can poll for all of them.
#[derive(Clone, Copy, DeviceType)]
struct Window<T> {
    /// [`ABSENT`] past the row's end.
    columns: [u32; WINDOW],
    values: [T; WINDOW],
}

// Only constant indices keep an array in registers.
#[device]
#[allow(clippy::needless_range_loop)]
impl<T: Published> Window<T> {
    fn new(walk: &mut Walk, columns: &[u32], values: &[T]) -> Self {
        let mut window = Self { columns: [ABSENT; WINDOW], values: [T::ZERO; WINDOW] };
        #[unroll]
        for slot in 0..WINDOW {
            if !walk.is_done() {
                (window.columns[slot], window.values[slot]) = (columns[walk.at], values[walk.at]);
                walk.advance();
            }
        }
        window
    }

    /// Each value times the solution of its column, once all of those are there.
    fn terms(&self, solutions: &[T], width: usize, side: usize) -> Option<[T; WINDOW]> {
        let (mut terms, mut is_ready) = ([T::ZERO; WINDOW], true);
        #[unroll]
        for slot in 0..WINDOW {
            if self.columns[slot] != ABSENT {
                terms[slot] = solutions[self.columns[slot] as usize * width + side].peek();
            }
        }
        #[unroll]
        for slot in 0..WINDOW {
            is_ready &= !terms[slot].is_pending();
            terms[slot] = self.values[slot] * terms[slot];
        }
        if is_ready { Some(terms) } else { None }
    }
}

/// Solves for each column of `sides`, with the rows in an order of their levels. `solutions` starts as pending.
#[kernel]
#[allow(clippy::too_many_arguments)]
pub(super) fn substitute<T: Published>(
    #[specialize] is_upper: bool,
    #[specialize] is_vector: bool,
    offsets: &[u32],
    columns: &[u32],
    values: &[T],
    order: &[u32],
    sides: &[T],
    counter: &mut [usize],
    solutions: &mut [T],
) {
    let width = if is_vector { 1 } else { sides.len() / order.len() };
    while let Some(task) = draw(counter, sides.len()) {
        let (mut is_busy, own) = (task < sides.len(), task.min(sides.len() - 1));
        let (row, side) = (order[own / width] as usize, own % width);
        let (mut walk, mut rest) = (Walk::new(is_upper, offsets, row), sides[row * width + side]);
        let (pivot, mut window) = (values[walk.diagonal], Window::new(&mut walk, columns, values));
        while warp::any(is_busy) {
            if is_busy && let Some(terms) = window.terms(solutions, width, side) {
                #[unroll]
                for term in terms {
                    rest = rest - term;
                }
                if walk.is_done() {
                    solutions[row * width + side].publish(pivot.divide(rest));
                    is_busy = false;
                } else {
                    window = Window::new(&mut walk, columns, values);
                }
            }
        }
    }
}

/// Replaces a matrix's values with its incomplete LU factors, with the rows in an order of the lower one's levels.
#[kernel]
pub(super) fn factor_rows<T: Published>(
    offsets: &[u32],
    columns: &[u32],
    diagonal: &[u32],
    order: &[u32],
    counter: &mut [usize],
    done: &mut [u32],
    values: &mut [T],
) {
    while let Some(task) = draw(counter, order.len()) {
        let (mut is_busy, row) = (task < order.len(), order[task.min(order.len() - 1)] as usize);
        let (mut at, end) = (offsets[row] as usize, diagonal[row] as usize);
        while warp::any(is_busy) {
            if is_busy && at < end && atomic::load(&done[columns[at] as usize]) != 0 {
                atomic::fence();
                eliminate(offsets, columns, diagonal, values, row, at);
                at += 1;
            }
            if is_busy && at == end {
                atomic::fence();
                atomic::store(&mut done[row], 1);
                is_busy = false;
            }
        }
    }
}
