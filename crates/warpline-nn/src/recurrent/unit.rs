//! What one hidden unit of one sequence does in a step, forward and backward, for all the kernels.
//!
//! The forward step saves the slopes of its results, so the backward step only multiplies and adds.

use std::array;

use warpline_lang::Float;
use warpline_macros::{DeviceType, device};

/// The kind of cell. Its gates are in PyTorch's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub(super) enum Kind {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

#[device]
impl Kind {
    pub fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// The numbers that a unit carries from step to step. The first is its output.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// The numbers that a unit saves in each step.
    pub fn slopes(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 5,
            Self::Lstm => 6,
        }
    }
}

/// The sizes and the direction of a sweep. None of the sizes is zero.
#[derive(Clone, Copy, Debug, DeviceType)]
pub(super) struct Course {
    pub batch: usize,
    pub steps: usize,
    pub hidden: usize,
    pub is_reversed: bool,
}

/// A unit's numbers in an array: where the first is, how far they are apart, and how many there are.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Spread {
    start: usize,
    stride: usize,
    count: usize,
}

#[device]
impl Course {
    /// The place in the sequences that a step is for. That of a step just outside the course is past their ends.
    pub fn time(self, step: usize) -> usize {
        if self.is_reversed { (self.steps - 1).wrapping_sub(step) } else { step }
    }

    /// In an array of the shape `[rows, count, hidden]`.
    pub fn in_row(self, [row, unit]: [usize; 2], count: usize) -> Spread {
        Spread { start: row * count * self.hidden + unit, stride: self.hidden, count }
    }

    /// In an array of the shape `[batch, steps, count, hidden]`.
    pub fn at_time(self, [row, unit]: [usize; 2], time: usize, count: usize) -> Spread {
        self.in_row([row * self.steps + time, unit], count)
    }

    /// In an array of the shape `[states, batch, hidden]`.
    pub fn in_state(self, [row, unit]: [usize; 2], kind: Kind) -> Spread {
        Spread { start: row * self.hidden + unit, stride: self.batch * self.hidden, count: kind.states() }
    }

    /// The length of a sequence, which is all the steps if there are no lengths.
    pub fn length(self, lengths: &[u32], row: usize) -> usize {
        if row < lengths.len() { (lengths[row] as usize).min(self.steps) } else { self.steps }
    }
}

#[device]
impl Spread {
    /// The numbers, and zeros after them.
    ///
    /// # Safety
    ///
    /// They must be within the array.
    pub unsafe fn read<R: Float, const N: usize>(self, from: &[R]) -> [R; N] {
        array::from_fn(|i| {
            if i < self.count {
                // SAFETY: the contract is the caller's.
                unsafe { *from.get_unchecked(self.start + i * self.stride) }
            } else {
                R::ZERO
            }
        })
    }

    /// [`read`](Self::read), or zeros if the array is empty, which stands for one that is absent.
    ///
    /// # Safety
    ///
    /// They must be within the array, unless it is empty.
    pub unsafe fn read_optional<R: Float, const N: usize>(self, from: &[R]) -> [R; N] {
        // SAFETY: the contract is the caller's.
        if from.is_empty() { [R::ZERO; N] } else { unsafe { self.read(from) } }
    }

    /// Writes the first of these values.
    ///
    /// # Safety
    ///
    /// Their places must be within the array.
    pub unsafe fn write<R: Float, const N: usize>(self, to: &mut [R], values: [R; N]) {
        #[unroll]
        for (i, value) in values.into_iter().enumerate() {
            if i < self.count {
                // SAFETY: the contract is the caller's.
                unsafe { *to.get_unchecked_mut(self.start + i * self.stride) = value };
            }
        }
    }
}

#[device]
pub(super) fn logistic<R: Float>(x: R) -> R {
    R::ONE / (R::ONE + (-x).exp())
}

/// A unit's next state and its slopes, from each gate's part of `W_ih x + b_ih` and of `W_hh h + b_hh`.
#[device]
pub(super) fn advance<R: Float>(
    kind: Kind,
    [input, recurrent]: [[R; 4]; 2],
    [hidden, cell]: [R; 2],
    logistic: impl Fn(R) -> R,
    tanh: impl Fn(R) -> R,
) -> ([R; 2], [R; 6]) {
    let (zero, one) = (R::ZERO, R::ONE);
    let sums: [R; 4] = array::from_fn(|gate| input[gate] + recurrent[gate]);
    match kind {
        Kind::Tanh => {
            let next = tanh(sums[0]);
            ([next, zero], [one - next * next, zero, zero, zero, zero, zero])
        }
        Kind::Relu => {
            let (next, slope) = if sums[0] <= zero { (zero, zero) } else { (sums[0], one) };
            ([next, zero], [slope, zero, zero, zero, zero, zero])
        }
        Kind::Gru => {
            let (reset, update) = (logistic(sums[0]), logistic(sums[1]));
            let new = tanh(reset.mul_add(recurrent[2], input[2]));
            let by_new = (one - update) * (one - new * new);
            let by_reset = by_new * recurrent[2] * reset * (one - reset);
            let by_update = (hidden - new) * update * (one - update);
            (
                [update.mul_add(hidden - new, new), zero],
                [by_reset, by_update, by_new, by_new * reset, update, zero],
            )
        }
        Kind::Lstm => {
            let (admit, forget, emit) = (logistic(sums[0]), logistic(sums[1]), logistic(sums[3]));
            let new = tanh(sums[2]);
            let next = forget.mul_add(cell, admit * new);
            let squashed = tanh(next);
            let slopes = [
                new * admit * (one - admit),
                cell * forget * (one - forget),
                admit * (one - new * new),
                squashed * emit * (one - emit),
                emit * (one - squashed * squashed),
                forget,
            ];
            ([emit * squashed, next], slopes)
        }
    }
}

/// From the cotangent of the state after a step, those of the gates' two parts, and that of the state before it, but for
/// what goes through `W_hh`.
#[device]
pub(super) fn retreat<R: Float>(
    kind: Kind,
    slopes: [R; 6],
    [of_hidden, of_cell]: [R; 2],
) -> ([[R; 4]; 2], [R; 2]) {
    let zero = R::ZERO;
    let scaled = slopes.map(|slope| slope * of_hidden);
    match kind {
        Kind::Tanh => ([[scaled[0], zero, zero, zero]; 2], [zero; 2]),
        Kind::Relu => ([[if slopes[0] == zero { zero } else { of_hidden }, zero, zero, zero]; 2], [zero; 2]),
        Kind::Gru => (
            [[scaled[0], scaled[1], scaled[2], zero], [scaled[0], scaled[1], scaled[3], zero]],
            [scaled[4], zero],
        ),
        Kind::Lstm => {
            let of_cell = of_cell + scaled[4];
            let of_gates = [of_cell * slopes[0], of_cell * slopes[1], of_cell * slopes[2], scaled[3]];
            ([of_gates; 2], [zero, of_cell * slopes[5]])
        }
    }
}
