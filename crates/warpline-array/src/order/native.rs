//! Sorts on the CPU: elements to keys, a radix sort in plain Rust, and back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpline_lang::{Integer, Number};
use warpline_runtime::Result;

use super::key::{Kind, Order};
use super::memory::{Job, Memory};
use super::native_radix::{GRAIN, Item, Parts, for_each_stretch, sort_rows};

/// Does a job on the CPU device, where `W` can hold a position in a row.
pub(super) fn sort<K: Integer, W: Integer>(job: Job<K, W>, order: Order) -> Result<()> {
    let (device, len) = (job.keys.device().clone(), job.keys.len());
    let threads = device.shape_hints().multiprocessors as usize;
    let is_keys_alone = !job.has_payload() && !matches!(order.kind, Kind::Complex);
    let spare_bytes = if is_keys_alone { size_of::<K>() } else { 2 * size_of::<Item<K, W>>() };
    let spare = Memory::<u8>::scratch(len * spare_bytes, &device)?;
    let Job { keys, row_len, sorted, values, moved, positions } = job;
    let reads = [keys.buffer(), values.buffer()];
    let writes = [sorted.buffer(), moved.buffer(), positions.buffer(), spare.buffer()];
    // A graph keeps the work, which must not count as an owner of the buffers.
    let (keys, values, spare) = (keys.place(), values.place(), spare.place());
    let (sorted, moved, positions) = (sorted.place(), moved.place(), positions.place());
    // SAFETY: the work touches only these buffers, through their own types. Those that it writes are
    // distinct from all others, and any bytes are valid for integers.
    unsafe {
        device.run_natively(
            &reads,
            &writes,
            Arc::new(move || {
                if is_keys_alone {
                    sort_keys::<K>(
                        keys.slice(),
                        sorted.slice_mut(),
                        spare.slice_mut(),
                        row_len,
                        order,
                        threads,
                    );
                    return;
                }
                let (items, spare) = spare.slice_mut::<Item<K, W>>().split_at_mut(len);
                sort_items::<K, W>(keys.slice(), values.slice(), items, spare, row_len, order, threads);
                let (keys, items) = (keys.slice::<K>(), &*items);
                fill(moved.slice_mut(), |at| items[at].payload);
                fill(positions.slice_mut(), |at| items[at].payload.cast::<usize>());
                fill(sorted.slice_mut(), |at| keys[at - at % row_len + items[at].payload.cast::<usize>()]);
            }),
        )
    }
}

/// Sets each element from its index, on all cores.
fn fill<T: Send>(elements: &mut [T], value: impl Fn(usize) -> T + Sync) {
    let (len, parts) = (elements.len(), Parts(elements.as_mut_ptr()));
    for_each_stretch(len, GRAIN, &|range| {
        // SAFETY: the stretches are disjoint.
        for (element, at) in unsafe { parts.get(range.clone()) }.iter_mut().zip(range) {
            *element = value(at);
        }
    });
}

/// Fills `items` with the keys and their values, or their positions if there are none, and sorts them.
fn sort_items<K: Integer, W: Integer>(
    keys: &[K],
    values: &[W],
    items: &mut [Item<K, W>],
    spare: &mut [Item<K, W>],
    row_len: usize,
    order: Order,
    threads: usize,
) {
    let parts = Parts(items.as_mut_ptr());
    for_each_stretch(keys.len(), GRAIN, &|range| {
        let mut position = range.start % row_len;
        // SAFETY: the stretches are disjoint, and there is an item for each key.
        for (item, at) in unsafe { parts.get(range.clone()) }.iter_mut().zip(range) {
            let payload = values.get(at).copied().unwrap_or_else(|| position.cast());
            *item = Item { key: order.key(keys[at]), payload };
            position = if position + 1 == row_len { 0 } else { position + 1 };
        }
    });
    sort_rows(items, spare, row_len, threads);
}

/// Sorts bare keys, which takes half the memory, and turns them back into elements.
fn sort_keys<K: Integer>(
    elements: &[K],
    sorted: &mut [Item<K, ()>],
    spare: &mut [Item<K, ()>],
    row_len: usize,
    order: Order,
    threads: usize,
) {
    let (len, has_lost_bits) = (elements.len(), AtomicBool::new(false));
    let parts = Parts(sorted.as_mut_ptr());
    for_each_stretch(len, GRAIN, &|range| {
        // SAFETY: the stretches are disjoint.
        let (elements, keys) = (&elements[range.clone()], unsafe { parts.get(range) });
        if encode(elements, keys, order) {
            has_lost_bits.store(true, Ordering::Relaxed);
        }
    });
    sort_rows(sorted, spare, row_len, threads);
    let parts = Parts(sorted.as_mut_ptr());
    // SAFETY: the stretches are disjoint.
    for_each_stretch(len, GRAIN, &|range| decode(unsafe { parts.get(range) }, order));
    if has_lost_bits.into_inner() {
        for_each_stretch(len, GRAIN.next_multiple_of(row_len), &|rows| {
            // SAFETY: the stretches are disjoint.
            let sorted = unsafe { parts.get(rows.clone()) };
            for (row, sorted) in elements[rows].chunks(row_len).zip(sorted.chunks_mut(row_len)) {
                restore_ties(row, sorted, order);
            }
        });
    }
}

/// Writes the elements' keys, and says whether any element differs from what its key gives back.
fn encode<K: Integer>(elements: &[K], keys: &mut [Item<K, ()>], order: Order) -> bool {
    let mut lost_bits = K::ZERO;
    order.as_constant(
        #[inline(always)]
        |order| {
            for (&bits, item) in elements.iter().zip(&mut *keys) {
                item.key = order.key(bits);
                lost_bits |= bits ^ order.element(item.key);
            }
        },
    );
    matches!(order.kind, Kind::Float) && lost_bits != K::ZERO
}

fn decode<K: Integer>(keys: &mut [Item<K, ()>], order: Order) {
    order.as_constant(
        #[inline(always)]
        |order| keys.iter_mut().for_each(|item| item.key = order.element(item.key)),
    );
}

/// Gives the zeros and the NaNs of a sorted row of floats their own bits, in their first order.
fn restore_ties<K: Integer>(row: &[K], sorted: &mut [Item<K, ()>], order: Order) {
    let ties = [order.key(K::ZERO), K::MAX];
    let mut next = ties.map(|tie| sorted.partition_point(|item| order.key(item.key) < tie));
    for &bits in row {
        let key = order.key(bits);
        if key == ties[0] || key == ties[1] {
            let next = &mut next[usize::from(key == K::MAX)];
            sorted[*next].key = bits;
            *next += 1;
        }
    }
}
