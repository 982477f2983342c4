//! The work on one row, which a GPU's threads and the CPU's loops share, and so their bits too.

use warpline_array::extension::Field;
use warpline_lang::Complex;
use warpline_macros::{DeviceType, device};

/// A number that can be divided by.
#[device]
pub(super) trait Pivot: Field {
    fn divide(self, dividend: Self) -> Self;
}

macro_rules! pivots {
    ($($real:ident)*) => {$(
        #[device]
        impl Pivot for $real {
            fn divide(self, dividend: Self) -> Self {
                dividend / self
            }
        }

        #[device]
        impl Pivot for Complex<$real> {
            // The plain formula squares the divisor, which leaves only half of the exponent's range.
            fn divide(self, dividend: Self) -> Self {
                let size = self.re.abs().max(self.im.abs());
                (dividend / size) / (self / size)
            }
        }
    )*};
}
pivots!(f32 f64);

/// Goes through a row of a triangular matrix towards its diagonal, which it must have. The farthest entries come
/// first, since their rows are mostly the first to be solved.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Walk {
    pub at: usize,
    pub diagonal: usize,
    is_upper: bool,
}

#[device]
impl Walk {
    pub fn new(is_upper: bool, offsets: &[u32], row: usize) -> Self {
        let (first, last) = (offsets[row] as usize, offsets[row + 1] as usize - 1);
        if is_upper {
            Self { at: last, diagonal: first, is_upper }
        } else {
            Self { at: first, diagonal: last, is_upper }
        }
    }

    pub fn is_done(&self) -> bool {
        self.at == self.diagonal
    }

    pub fn advance(&mut self) {
        self.at = if self.is_upper { self.at - 1 } else { self.at + 1 };
    }
}

/// Turns the entry `at`, left of a row's diagonal, into a multiplier, and takes that multiple of the finished
/// row of its column off the entries that both rows have further right.
#[device]
pub(super) fn eliminate<T: Pivot>(
    offsets: &[u32],
    columns: &[u32],
    diagonal: &[u32],
    values: &mut [T],
    row: usize,
    at: usize,
) {
    let above = columns[at] as usize;
    let multiplier = values[diagonal[above] as usize].divide(values[at]);
    values[at] = multiplier;
    let (own, other) =
        ((at + 1, offsets[row + 1] as usize), (diagonal[above] as usize + 1, offsets[above + 1] as usize));
    // The longer is searched, so that one full row or column does not make the whole quadratic.
    let is_own_shorter = own.1 - own.0 <= other.1 - other.0;
    let (walked, searched) = if is_own_shorter { (own, other) } else { (other, own) };
    for entry in walked.0..walked.1 {
        if let Ok(found) = columns[searched.0..searched.1].binary_search(&columns[entry]) {
            let (to, from) =
                if is_own_shorter { (entry, searched.0 + found) } else { (searched.0 + found, entry) };
            values[to] = values[to] - multiplier * values[from];
        }
    }
}

/// Solves for each column of `sides`, a row at a time.
pub(super) fn substitute_all<T: Pivot>(
    is_upper: bool,
    (offsets, columns, values): (&[u32], &[u32], &[T]),
    sides: &[T],
    solutions: &mut [T],
) {
    let len = offsets.len() - 1;
    let width = sides.len() / len;
    for row in (0..len).map(|step| if is_upper { len - 1 - step } else { step }) {
        for side in 0..width {
            let (mut walk, mut rest) = (Walk::new(is_upper, offsets, row), sides[row * width + side]);
            while !walk.is_done() {
                rest = rest - values[walk.at] * solutions[columns[walk.at] as usize * width + side];
                walk.advance();
            }
            solutions[row * width + side] = values[walk.diagonal].divide(rest);
        }
    }
}

/// Replaces a matrix's values with its incomplete LU factors, a row at a time.
pub(super) fn factor_all<T: Pivot>(offsets: &[u32], columns: &[u32], diagonal: &[u32], values: &mut [T]) {
    for (row, (&start, &end)) in offsets.iter().zip(diagonal).enumerate() {
        (start..end).for_each(|at| eliminate(offsets, columns, diagonal, values, row, at as usize));
    }
}
