//! The first few elements of each row in an order, without sorting the row.
//!
//! A row is cut into groups of adjacent elements, and each group stands for its first element in the order.
//! The first `k` elements lie in the first `k` groups, also among ties, since every group before an element's
//! own holds an element that comes before it. So one pass over the row leaves two small sorts.

use warpline_lang::{Integer, Scalar, grid, warp};
use warpline_macros::{DeviceType, kernel};
use warpline_runtime::{Grid, Result};

use super::key::Order;
use super::memory::Memory;
use super::{Wanted, sort_rows};
use crate::Array;

/// With groups shorter than this, the two sorts cost as much as that of the whole row.
const SHORTEST_GROUP: usize = 4;
/// The threads in a block that scans groups.
const GROUP_THREADS: usize = 256;

impl<T: Scalar> Array<T> {
    /// The `k` largest elements along an axis, largest first, and their indices on it.
    ///
    /// They are the first `k` of [`sort_descending`](Self::sort_descending): of equal elements the earlier
    /// comes first, and a NaN is chosen only when no number is left.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let scores = Array::from_slice(&[0.1f32, 0.7, 0.2, 0.5, 0.3, 0.5], [2, 3], &Device::auto()?)?;
    /// let (values, indices) = scores.top_k(2, -1);
    /// assert_eq!(values.to_vec()?, [0.7, 0.2, 0.5, 0.5]);
    /// assert_eq!(indices.to_vec()?, [1, 2, 0, 2]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there is no such axis, or it is shorter than `k`.
    #[must_use]
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: isize) -> (Self, Array<usize>) {
        self.first_k("top_k", k, axis, Order::of::<T>(true))
    }

    /// [`top_k`](Self::top_k) for the smallest elements, smallest first.
    #[must_use]
    #[track_caller]
    pub fn bottom_k(&self, k: usize, axis: isize) -> (Self, Array<usize>) {
        self.first_k("bottom_k", k, axis, Order::of::<T>(false))
    }

    #[track_caller]
    fn first_k(&self, name: &'static str, k: usize, axis: isize, order: Order) -> (Self, Array<usize>) {
        if const { T::__HAS_PARTIALS } {
            let (_, indices) = self.cast::<T::__Value>().first_k(name, k, axis, order);
            return (self.take_along_axis(&indices, axis), indices);
        }
        let (rows, row_len) = self.as_rows(name, axis);
        assert!(
            k <= row_len,
            "`{name}` cannot take {k} elements along axis {axis} of the shape {:?}, which has {row_len}",
            self.shape()
        );
        let shape = [&rows.shape()[..rows.ndim() - 1], &[k]].concat();
        let indices = rows.computed(name, &shape, move |rows, indices| {
            with_bits!(T as K => {
                first_positions(Memory::<K>::reading(rows)?, row_len, order, Memory::writing(indices)?)
            })
        });
        let indices = indices.move_axis(-1, axis);
        (self.take_along_axis(&indices, axis), indices)
    }
}

/// How rows are cut. The last group of each may be short.
#[derive(Clone, Copy, DeviceType)]
struct Groups {
    row_len: usize,
    /// A group's length is two to this power.
    shift: u32,
    /// In a row.
    count: usize,
    /// How many are chosen from a row.
    k: usize,
}

/// Fills `first` with the positions of the same number of keys from each row, at least one.
fn first_positions<K: Integer>(
    keys: Memory<K>,
    row_len: usize,
    order: Order,
    mut first: Memory<usize>,
) -> Result<()> {
    let (device, rows) = (&keys.device().clone(), keys.len() / row_len);
    let k = first.len() / rows;
    let prefix = |keys: Memory<K>, row_len: usize, order: Order, first: &mut Memory<usize>| {
        let positions = Memory::scratch(keys.len(), device)?;
        sort_rows(keys, row_len, order, Wanted::Positions(positions.clone()))?;
        copy_prefixes(&positions, row_len, k, first).launch(rows * k)
    };
    // This length makes the two sorts about equal.
    let shift = (row_len / k).ilog2() / 2;
    if 1 << shift < SHORTEST_GROUP {
        return prefix(keys, row_len, order, &mut first);
    }
    let groups = Groups { row_len, shift, count: row_len.div_ceil(1 << shift), k };
    let mut least = Memory::scratch(rows * groups.count, device)?;
    let lane_bits = (shift - SHORTEST_GROUP.ilog2()).min(warp::SIZE.ilog2());
    let threads = (least.len() << lane_bits).next_multiple_of(GROUP_THREADS);
    least_of_groups(order, groups, lane_bits, &keys, &mut least)
        .launch(Grid::new(threads / GROUP_THREADS, GROUP_THREADS))?;
    prefix(least, groups.count, Order::UNSIGNED, &mut first)?;

    // The chosen groups go back into the row's order, so that the last sort breaks ties by position.
    let chosen = Memory::<usize>::scratch(rows * k, device)?;
    sort_rows::<u64>(first.cast(), k, Order::UNSIGNED, Wanted::Sorted(chosen.cast()))?;
    let mut candidates = Memory::scratch((rows * k) << shift, device)?;
    gather_groups(order, groups, &chosen, &keys, &mut candidates).launch((rows * k) << shift)?;
    prefix(candidates, k << shift, Order::UNSIGNED, &mut first)?;
    locate_candidates(groups, &chosen, &mut first).launch(rows * k)
}

/// Finds each group's least key, with two to the power `lane_bits` lanes for each. Warps must be whole.
#[kernel]
fn least_of_groups<K: Integer>(
    #[specialize] order: Order,
    groups: Groups,
    lane_bits: u32,
    keys: &[K],
    least: &mut [K],
) {
    let (group, lanes) = (grid::index() >> lane_bits, 1usize << lane_bits);
    let (lane, mut found) = (grid::index() & (lanes - 1), K::MAX);
    if group < least.len() {
        let row = group / groups.count;
        let start = (group - row * groups.count) << groups.shift;
        let members = &keys[row * groups.row_len..][start..groups.row_len.min(start + (1 << groups.shift))];
        // A group's length is at most the root of a row's.
        let (mut at, lanes, len) = (lane as u32, lanes as u32, members.len() as u32);
        #[unroll(1)]
        while at < len {
            #[unroll]
            for step in 0..SHORTEST_GROUP as u32 {
                // Reading the last one again changes nothing, and lets the loads overlap.
                let member = (at + step * lanes).min(len - 1) as usize;
                // SAFETY: there are members, and this is at most the last.
                found = found.min(order.key(*unsafe { members.get_unchecked(member) }));
            }
            at += SHORTEST_GROUP as u32 * lanes;
        }
    }
    for bit in 0..lane_bits {
        found = found.min(warp::shuffle_xor(found, 1 << bit));
    }
    if group < least.len() && lane == 0 {
        least[group] = found;
    }
}

/// Copies the first `k` of each row.
#[kernel]
fn copy_prefixes(rows: &[usize], row_len: usize, k: usize, first: &mut [usize]) {
    let at = grid::index();
    if at < first.len() {
        first[at] = rows[at / k * row_len + at % k];
    }
}

/// Copies the keys of the chosen groups. A row's last group is padded with keys that sort last.
#[kernel]
fn gather_groups<K: Integer>(
    #[specialize] order: Order,
    groups: Groups,
    chosen: &[usize],
    keys: &[K],
    candidates: &mut [K],
) {
    let at = grid::index();
    if at < candidates.len() {
        let choice = at >> groups.shift;
        let position = (chosen[choice] << groups.shift) + (at - (choice << groups.shift));
        let row_start = choice / groups.k * groups.row_len;
        candidates[at] =
            if position < groups.row_len { order.key(keys[row_start + position]) } else { K::MAX };
    }
}

/// Turns positions among a row's candidates into positions in the row.
#[kernel]
fn locate_candidates(groups: Groups, chosen: &[usize], first: &mut [usize]) {
    let at = grid::index();
    if let Some(position) = first.get_mut(at) {
        let choice = *position >> groups.shift;
        let group = chosen[at - at % groups.k + choice];
        *position = (group << groups.shift) + (*position - (choice << groups.shift));
    }
}
