//! Shares a batch out among threads, and gives each of its matrices to a factorisation in double precision.

use std::panic::{AssertUnwindSafe, catch_unwind};

use faer::Par;

use crate::threads::with_threads;

/// The status of a matrix for which faer panicked.
pub const PANICKED: i32 = -1;

/// Below so many floats in a matrix, faer's threads cost more than they give.
const LEAST_SHARED_MATRIX: usize = 256 * 256;
/// Below so many floats, a part of a batch stays on one thread.
const LEAST_SHARED_BATCH: usize = 4096;

/// Numbers of either precision.
pub enum Floats<'a> {
    /// Of `f32`, or the parts of its complex numbers.
    Single(&'a mut [f32]),
    /// Of `f64`, or the parts of its complex numbers.
    Double(&'a mut [f64]),
}

impl Floats<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Single(floats) => floats.len(),
            Self::Double(floats) => floats.len(),
        }
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        match self {
            Self::Single(floats) => {
                let (first, second) = floats.split_at_mut(at);
                (Self::Single(first), Self::Single(second))
            }
            Self::Double(floats) => {
                let (first, second) = floats.split_at_mut(at);
                (Self::Double(first), Self::Double(second))
            }
        }
    }
}

/// One matrix, and its share of each output. An output that the function does not have is empty.
pub(super) struct Task<'a> {
    pub matrix: &'a mut [f64],
    pub outputs: [&'a mut [f64]; 3],
    pub pivots: &'a mut [i32],
    pub rows: usize,
    pub threads: Par,
}

/// Has `factor` give the status of each matrix in the first of `parts`. The others are the outputs.
pub(super) fn for_each_matrix(
    parts: Vec<Floats<'_>>,
    pivots: &mut [i32],
    statuses: &mut [i32],
    rows: usize,
    factor: fn(Task<'_>) -> i32,
) {
    let count = statuses.len();
    with_threads(|| {
        let is_shared =
            count < rayon_core::current_num_threads() && parts[0].len() / count >= LEAST_SHARED_MATRIX;
        Share { parts, pivots, statuses, rows, threads: if is_shared { Par::rayon(0) } else { Par::Seq } }
            .run(factor);
    });
}

/// Consecutive matrices of a batch.
struct Share<'a> {
    parts: Vec<Floats<'a>>,
    pivots: &'a mut [i32],
    statuses: &'a mut [i32],
    rows: usize,
    threads: Par,
}

impl Share<'_> {
    fn run(self, factor: fn(Task<'_>) -> i32) {
        if self.statuses.len() == 1 {
            return self.run_one(factor);
        }
        let is_shared = self.threads == Par::Seq && self.parts[0].len() >= LEAST_SHARED_BATCH;
        let (first, second) = self.halves();
        if is_shared {
            rayon_core::join(|| first.run(factor), || second.run(factor));
        } else {
            first.run(factor);
            second.run(factor);
        }
    }

    fn halves(self) -> (Self, Self) {
        let Self { parts, pivots, statuses, rows, threads } = self;
        let count = statuses.len();
        let middle = |len: usize| len / count * (count / 2);
        let mut halves = (Vec::new(), Vec::new());
        for part in parts {
            let at = middle(part.len());
            halves.extend([part.split_at(at)]);
        }
        let (pivots, statuses) =
            (pivots.split_at_mut(middle(pivots.len())), statuses.split_at_mut(count / 2));
        (
            Self { parts: halves.0, pivots: pivots.0, statuses: statuses.0, rows, threads },
            Self { parts: halves.1, pivots: pivots.1, statuses: statuses.1, rows, threads },
        )
    }

    fn run_one(self, factor: fn(Task<'_>) -> i32) {
        let Self { mut parts, pivots, statuses, rows, threads } = self;
        let mut widened: [Vec<f64>; 4] = Default::default();
        let mut doubles: [&mut [f64]; 4] = Default::default();
        for ((part, wide), double) in parts.iter_mut().zip(&mut widened).zip(&mut doubles) {
            *double = match part {
                Floats::Double(floats) => floats,
                Floats::Single(floats) => {
                    wide.extend(floats.iter().map(|&float| f64::from(float)));
                    wide
                }
            };
        }
        let [matrix, outputs @ ..] = doubles;
        let task = Task { matrix, outputs, pivots, rows, threads };
        statuses[0] = catch_unwind(AssertUnwindSafe(|| factor(task))).unwrap_or(PANICKED);
        for (part, wide) in parts.into_iter().zip(widened) {
            if let Floats::Single(floats) = part {
                floats.iter_mut().zip(wide).for_each(|(float, wide)| *float = wide as f32);
            }
        }
    }
}
