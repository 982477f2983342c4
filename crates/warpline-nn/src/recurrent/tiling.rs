//! How a persistent kernel shares out a step's product, and keeps its weights in registers and shared memory.
//!
//! A step multiplies each sequence's *vector* by one matrix: forward, the hidden state by `W_hhᵀ`, and backward, the
//! gates' cotangents by `W_hh`. A block takes a few *rows* of the batch and one *part* of the hidden units, and holds that
//! part's columns. If one block can hold them all, it needs no other; else the parts exchange their vectors through
//! global memory. Within a block, a thread has a *group* of four columns and a *slice* of the matrix's rows, in *quads* of
//! four. The slices' sums meet in shared memory, where the thread that is *seated* at a row and a unit adds them up.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the product's formula")]

use std::array;

use warpline_lang::{Vector, block, grid};
use warpline_macros::{DeviceType, device};
use warpline_runtime::{Attribute, Device, Grid};

use super::unit::{Course, Kind};

/// So few threads can have 255 registers each.
const THREADS: usize = 256;
/// The most quads that a thread holds, each in 16 registers.
const MOST_HELD: usize = 12;
const MOST_ROWS: usize = 8;

type Four = Vector<f32, 4>;

/// The weights in a thread's registers.
pub(super) type Held = [[[f32; 4]; 4]; MOST_HELD];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Forward,
    Backward,
}

/// The kernels are compiled for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub(super) struct Tiling {
    pub hidden: usize,
    pub parts: usize,
    /// The hidden units of a part: a multiple of four. The last part may reach past the end.
    pub units: usize,
    /// The sequences of a block.
    rows: usize,
    /// The length of a vector.
    depth: usize,
    groups: usize,
    slices: usize,
    /// The quads of a slice, and how many of them are in registers.
    quads: usize,
    held: usize,
}

/// What the blocks that share a sequence do to see each other's writes. It is a type, since a kernel that so much as
/// mentions the grid's barrier is launched cooperatively.
#[device]
pub(super) trait Crew: warpline_lang::DeviceType {
    fn meet();
}

/// A block with all the hidden units.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Alone;

#[device]
impl Crew for Alone {
    fn meet() {}
}

/// Blocks with a part each.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Together;

#[device]
impl Crew for Together {
    fn meet() {
        grid::sync();
    }
}

impl Tiling {
    fn new(kind: Kind, hidden: usize, way: Way, parts: usize, rows: usize) -> Option<Self> {
        let units = hidden.div_ceil(parts).next_multiple_of(4);
        let (depth, groups) = match way {
            Way::Forward => (hidden, kind.gates() * units / 4),
            Way::Backward => (kind.gates() * hidden, units / 4),
        };
        (rows * units <= THREADS).then(|| {
            let all = depth.div_ceil(4);
            // Thinner slices would cost more to add up than they save.
            let quads = all.div_ceil(THREADS / groups).max(all.min(2));
            // Each row takes eight registers, for its sums and its vector.
            let held = quads.min(MOST_HELD - rows / 2 - usize::from(parts > 1));
            Self {
                hidden,
                parts: hidden.div_ceil(units),
                units,
                rows,
                depth,
                groups,
                slices: all.div_ceil(quads),
                quads,
                held,
            }
        })
    }

    /// The tiling that takes the fewest cycles, and about how many, if any fits the device.
    pub fn fastest(kind: Kind, course: Course, way: Way, device: &Device) -> Option<(Self, usize)> {
        let attribute = |attribute| device.attribute(attribute).ok().flatten();
        // Older GPUs have too few registers, or cannot capture the grid's barrier.
        if device.target().is_some_and(|target| target.capability() < (7, 0)) {
            return None;
        }
        // The grid's barrier has a word of its own.
        let most_bytes = attribute(Attribute::MaxSharedBytesPerBlockOptIn)? - size_of::<Four>();
        let multiprocessors = device.shape_hints().multiprocessors as usize;
        let most_parts = if attribute(Attribute::CooperativeLaunch) == Some(1) { multiprocessors } else { 1 };
        let choices = (1..=most_parts).flat_map(|parts| [1, 2, 4, MOST_ROWS].map(|rows| (parts, rows)));
        choices
            .filter_map(|(parts, rows)| Self::new(kind, course.hidden, way, parts, rows))
            .filter(|tiling| tiling.shared_bytes() <= most_bytes)
            .filter(|tiling| tiling.parts == 1 || tiling.blocks(course) <= multiprocessors)
            .map(|tiling| {
                (tiling, tiling.cycles(course.steps) * tiling.blocks(course).div_ceil(multiprocessors))
            })
            .min_by_key(|&(_, cycles)| cycles)
    }

    /// Roughly the cycles of a block, as measured on an H200.
    fn cycles(self, steps: usize) -> usize {
        let arithmetic = 32 * self.quads * self.rows;
        let traffic = 128 * (self.quads - self.held) + 16 * self.quads * self.rows;
        let exchange = if self.parts > 1 { 3000 + self.rows * self.depth / 4 } else { 0 };
        4000 + 600 * self.quads + steps * (700 + 6 * self.slices + arithmetic.max(traffic) * 3 / 2 + exchange)
    }

    fn blocks(self, course: Course) -> usize {
        course.batch.div_ceil(self.rows) * self.parts
    }

    pub fn grid(self, course: Course) -> Grid {
        Grid::new(self.blocks(course), THREADS)
    }

    pub fn shared_bytes(self) -> usize {
        (self.weights_start() + (self.quads - self.held) * 4 * THREADS) * size_of::<Four>()
    }

    /// The numbers through which the parts exchange their vectors, which must start as zeros. Odd and even steps have
    /// their own, so one barrier is enough for a step.
    pub fn exchange_len(self, course: Course) -> usize {
        if self.parts > 1 { 2 * course.batch.div_ceil(self.rows) * self.vectors_len() * 4 } else { 0 }
    }
}

/// Shared memory has the vectors, then the sums, then the weights that registers have no room for. Places in it count
/// in fours.
#[device]
impl Tiling {
    fn vectors_len(self) -> usize {
        self.rows * self.slices * self.quads
    }

    fn weights_start(self) -> usize {
        self.vectors_len() + self.rows * THREADS
    }

    fn thread() -> usize {
        block::thread_index() % THREADS
    }

    /// The row of the batch and the hidden unit that this thread takes through the steps, and whether there is one.
    pub fn seat(self, course: Course) -> ([usize; 2], bool) {
        let (row, unit) = (Self::thread() / self.units, Self::thread() % self.units);
        let seat =
            [block::index() / self.parts * self.rows + row, block::index() % self.parts * self.units + unit];
        (seat, row < self.rows && seat[0] < course.batch && seat[1] < course.hidden)
    }

    /// Takes this thread's weights, and clears the vectors. All threads must call it.
    ///
    /// # Safety
    ///
    /// The launch must have this tiling's grid and shared memory, and the matrix the shape `[depth, parts, groups, 4]`.
    pub unsafe fn load(self, matrix: &[f32]) -> Held {
        let (matrix, mut shared, thread) =
            (Four::slice(matrix), block::dynamic_shared::<Four>(), Self::thread());
        let column = block::index() % self.parts * self.groups + thread % self.groups;
        let fetch = |quad: usize, within: usize| {
            let row = (quad * self.slices + thread / self.groups) * 4 + within;
            if row < self.depth {
                // SAFETY: the row and the column are within the matrix.
                unsafe { *matrix.get_unchecked(row * self.parts * self.groups + column) }
            } else {
                Four::splat(0.0)
            }
        };
        let mut held = [[[0.0; 4]; 4]; MOST_HELD];
        // SAFETY: `shared_bytes` counts the vectors and these weights.
        unsafe {
            #[unroll(16)]
            for row in 0..(self.quads - self.held) * 4 {
                *shared.get_unchecked_mut(self.weights_start() + row * THREADS + thread) =
                    fetch(self.held + row / 4, row % 4);
            }
            #[unroll(1)]
            for place in (thread..self.vectors_len()).step_by(THREADS) {
                *shared.get_unchecked_mut(place) = Four::splat(0.0);
            }
        }
        #[unroll]
        for quad in 0..MOST_HELD {
            if quad < self.held {
                held[quad] = array::from_fn(|within| fetch(quad, within).to_array());
            }
        }
        block::sync();
        held
    }

    /// Where this block's vectors for a step are in the exchange.
    fn exchange_start(self, step: usize) -> usize {
        (block::index() / self.parts * 2 + step % 2) * self.vectors_len()
    }

    /// Sets an element of the vector of this thread's row.
    ///
    /// # Safety
    ///
    /// The thread must be seated, the index below the depth, and the exchange of the right length.
    pub unsafe fn publish(self, exchange: &mut [f32], step: usize, index: usize, value: f32) {
        let place = Self::thread() / self.units * self.slices * self.quads * 4 + index;
        // SAFETY: the place is within the vectors.
        unsafe {
            if self.parts > 1 {
                *exchange.get_unchecked_mut(self.exchange_start(step) * 4 + place) = value;
            } else {
                *block::dynamic_shared::<f32>().get_unchecked_mut(place) = value;
            }
        }
    }

    /// Waits for the vectors that have been published for a step, and has them in shared memory. All threads must call it.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load), and the exchange must have the right length.
    pub unsafe fn gather<C: Crew>(self, exchange: &[f32], step: usize) {
        let (mut shared, thread) = (block::dynamic_shared::<Four>(), Self::thread());
        C::meet();
        // SAFETY: the places are within the vectors, and within the exchange.
        unsafe {
            if self.parts > 1 {
                let exchange = Four::slice(exchange);
                #[unroll(8)]
                for pass in 0..self.vectors_len().div_ceil(THREADS) {
                    let place = (pass * THREADS + thread).min(self.vectors_len() - 1);
                    let four = *exchange.get_unchecked(self.exchange_start(step) + place);
                    if pass * THREADS + thread < self.vectors_len() {
                        *shared.get_unchecked_mut(place) = four;
                    }
                }
            }
        }
        block::sync();
    }

    /// Multiplies the vectors that have been gathered. All threads must call it.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    pub unsafe fn multiply(self, held: &Held) {
        let (mut shared, thread) = (block::dynamic_shared::<Four>(), Self::thread());
        // SAFETY: the places are within the three parts of shared memory.
        unsafe {
            if thread < self.slices * self.groups {
                let mut sums = [[0.0; 4]; MOST_ROWS];
                #[unroll]
                for quad in 0..MOST_HELD {
                    if quad < self.held {
                        self.accumulate(&mut sums, quad, held[quad]);
                    }
                }
                #[unroll(4)]
                for quad in 0..self.quads - self.held {
                    let start = self.weights_start() + quad * 4 * THREADS + thread;
                    let weights =
                        array::from_fn(|within| shared.get_unchecked(start + within * THREADS).to_array());
                    self.accumulate(&mut sums, self.held + quad, weights);
                }
                #[unroll]
                for row in 0..MOST_ROWS {
                    if row < self.rows {
                        *shared.get_unchecked_mut(self.vectors_len() + row * THREADS + thread) =
                            Four::new(sums[row]);
                    }
                }
            }
        }
        block::sync();
    }

    /// The slices take turns along a vector, so that those of one warp read from different banks.
    ///
    /// # Safety
    ///
    /// The thread must have a slice, and that such a quad.
    unsafe fn accumulate(self, sums: &mut [[f32; 4]; MOST_ROWS], quad: usize, weights: [[f32; 4]; 4]) {
        let (shared, slice) = (block::dynamic_shared::<Four>(), Self::thread() / self.groups);
        #[unroll]
        for row in 0..self.rows {
            // SAFETY: the place is within the vectors.
            let [a, b, c, d] =
                unsafe { shared.get_unchecked((row * self.quads + quad) * self.slices + slice).to_array() };
            sums[row] = array::from_fn(|column| {
                let sum = weights[1][column].mul_add(b, weights[0][column].mul_add(a, sums[row][column]));
                weights[3][column].mul_add(d, weights[2][column].mul_add(c, sum))
            });
        }
    }

    /// The product's element for this thread's seat, in one of the gates that it has columns for.
    ///
    /// # Safety
    ///
    /// The thread must be seated, and there must be such a gate.
    pub unsafe fn total(self, gate: usize) -> f32 {
        let (shared, thread) = (block::dynamic_shared::<f32>(), Self::thread());
        let start = (self.vectors_len() + thread / self.units * THREADS) * 4
            + gate * self.units
            + thread % self.units;
        let mut total = -0.0;
        #[unroll(16)]
        for slice in 0..self.slices {
            // SAFETY: the place is within the sums.
            total += unsafe { *shared.get_unchecked(start + slice * self.groups * 4) };
        }
        total
    }
}
