//! A stable radix sort on the host's cores.
//!
//! It looks only at the bits in which keys differ. A run that is too large for the cache is first split by
//! its highest such bits; the parts are then sorted from their lowest bits up, each by one thread.

use std::ops::Range;
use std::sync::Mutex;

use warpline_lang::Integer;
use warpline_runtime::backend::for_each_index;

/// The most bits in a digit. Its counters, and a line for each run, about fill the first cache.
const WIDEST: u32 = 11;
/// The longest run that is sorted by comparing every pair, which takes no branches.
const SHORT: usize = 96;
/// What is taken to stay in a core's caches, together with its copy.
const CACHED_BYTES: usize = 512 << 10;
/// The fewest items that are worth giving to a thread.
pub(super) const GRAIN: usize = 1 << 15;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Item<K, P> {
    pub key: K,
    pub payload: P,
}

/// An array of which several threads use different parts.
pub(super) struct Parts<T>(pub *mut T);

// SAFETY: the threads get disjoint parts, as `get` demands.
unsafe impl<T: Send> Sync for Parts<T> {}

impl<T> Parts<T> {
    /// # Safety
    ///
    /// The range must be in the array, and nothing else may use it while the result lives.
    pub unsafe fn get<'a>(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the contract is the caller's.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.len()) }
    }

    fn start(&self) -> *mut T {
        self.0
    }
}

/// Calls `task`, on all cores, with each stretch of `step` indices below `len`.
pub(super) fn for_each_stretch(len: usize, step: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    for_each_index(len.div_ceil(step), &|index| task(index * step..len.min((index + 1) * step)));
}

/// The results of `task` for each stretch, in order.
pub(super) fn map_stretches<R: Send>(
    len: usize,
    step: usize,
    task: &(dyn Fn(Range<usize>) -> R + Sync),
) -> Vec<R> {
    let results: Vec<_> = (0..len.div_ceil(step)).map(|_| Mutex::new(None)).collect();
    for_each_stretch(len, step, &|range| {
        let (slot, result) = (&results[range.start / step], task(range));
        *slot.lock().expect("only this task takes the lock") = Some(result);
    });
    results.into_iter().filter_map(|result| result.into_inner().ok()?).collect()
}

/// Some bits of a key's distance from the least key.
#[derive(Clone, Copy)]
struct Digit<K> {
    least: K,
    shift: u32,
    width: u32,
}

impl<K: Integer> Digit<K> {
    #[inline(always)]
    fn of(self, key: K) -> usize {
        ((key - self.least) >> self.shift).cast::<usize>() & ((1 << self.width) - 1)
    }

    fn count<P>(self, items: &[Item<K, P>]) -> Vec<usize> {
        let mut counts = vec![0; 1 << self.width];
        for item in items {
            // SAFETY: a digit has `width` bits.
            *unsafe { counts.get_unchecked_mut(self.of(item.key)) } += 1;
        }
        counts
    }

    /// Moves each item to its digit's `next` place, which then advances.
    ///
    /// # Safety
    ///
    /// There must be a place for each digit, with room after it in `to` for the items that have the digit.
    unsafe fn scatter<P: Copy>(self, items: &[Item<K, P>], next: &mut [usize], to: *mut Item<K, P>) {
        for &item in items {
            // SAFETY: the contract is the caller's.
            unsafe {
                let place = next.get_unchecked_mut(self.of(item.key));
                let at = std::mem::replace(place, *place + 1);
                to.add(at).write(item);
            }
        }
    }

    /// Copies the items in the order of this digit, and gives where each digit's run ends.
    fn distribute<P: Copy>(self, items: &[Item<K, P>], to: &mut [Item<K, P>]) -> Vec<usize> {
        let (mut next, mut start) = (self.count(items), 0);
        for place in &mut next {
            start += std::mem::replace(place, start);
        }
        // SAFETY: the places come from the counts of these items.
        unsafe { self.scatter(items, &mut next, to[..items.len()].as_mut_ptr()) };
        next
    }
}

/// The least and the greatest key.
fn bounds<K: Integer, P>(items: &[Item<K, P>]) -> (K, K) {
    items.iter().fold((K::MAX, K::MIN), |(least, most), item| (least.min(item.key), most.max(item.key)))
}

fn bits_between<K: Integer>(least: K, most: K) -> u32 {
    K::BITS - (most - least).leading_zeros()
}

/// Copies up to [`SHORT`] items in order: each goes after the lesser ones, and the equal ones before it.
fn sort_by_counting<K: Integer, P: Copy>(items: &[Item<K, P>], sorted: &mut [Item<K, P>]) {
    const AT_ONCE: usize = 8;
    let (mut keys, mut ties) = ([K::MAX; SHORT], [0u8; SHORT]);
    keys.iter_mut().zip(items).for_each(|(key, item)| *key = item.key);
    for (keys_here, items_here) in keys.as_chunks::<AT_ONCE>().0.iter().zip(items.chunks(AT_ONCE)) {
        let mut lesser = [0u32; AT_ONCE];
        for other in items {
            for (count, &key) in lesser.iter_mut().zip(keys_here) {
                *count += u32::from(other.key < key);
            }
        }
        for (&item, lesser) in items_here.iter().zip(lesser) {
            let ties = &mut ties[lesser as usize];
            sorted[lesser as usize + usize::from(*ties)] = item;
            *ties += 1;
        }
    }
}

/// Sorts `items` on this thread. The result is in `other`, which is as long, if `ends_in_other`.
fn sort_run<'a, K: Integer, P: Copy>(
    mut items: &'a mut [Item<K, P>],
    mut other: &'a mut [Item<K, P>],
    mut ends_in_other: bool,
) {
    let len = items.len();
    // Every x86-64 compares integers of up to 32 bits in vectors, and wider ones singly.
    if len <= if K::BITS <= 32 { SHORT } else { SHORT / 3 } {
        sort_by_counting(items, other);
        if !ends_in_other {
            items.copy_from_slice(other);
        }
        return;
    }
    let (least, most) = bounds(items);
    let (bits, widest) = (bits_between(least, most), len.ilog2().min(WIDEST));
    let passes = bits.div_ceil(widest);
    if passes > if size_of_val(items) <= CACHED_BYTES { 4 } else { 2 } {
        let mut start = 0;
        for end in (Digit { least, shift: bits - widest, width: widest }).distribute(items, other) {
            if end > start {
                sort_run(&mut other[start..end], &mut items[start..end], !ends_in_other);
            }
            start = end;
        }
        return;
    }
    for pass in 0..passes {
        let width = bits.div_ceil(passes);
        Digit { least, shift: pass * width, width }.distribute(items, other);
        (items, other, ends_in_other) = (other, items, !ends_in_other);
    }
    if ends_in_other {
        other.copy_from_slice(items);
    }
}

/// Copies `items` to `other` on all cores, in the order of their highest differing bits, and gives where
/// each part ends. If the keys are all equal, there is one part.
fn split<K: Integer, P: Copy + Send + Sync>(
    items: &[Item<K, P>],
    other: &mut [Item<K, P>],
    threads: usize,
) -> Vec<usize> {
    let (len, step) = (items.len(), items.len().div_ceil(4 * threads).max(GRAIN));
    let (least, most) = map_stretches(len, step, &|range| bounds(&items[range]))
        .into_iter()
        .fold((K::MAX, K::MIN), |all, part| (all.0.min(part.0), all.1.max(part.1)));
    let bits = bits_between(least, most);
    let digit = Digit { least, shift: bits.saturating_sub(WIDEST), width: bits.min(WIDEST) };
    let mut places = map_stretches(len, step, &|range| digit.count(&items[range]));
    let (mut ends, mut start) = (Vec::new(), 0);
    for value in 0..1 << digit.width {
        for stretch in &mut places {
            start += std::mem::replace(&mut stretch[value], start);
        }
        ends.push(start);
    }
    let other = Parts(other[..len].as_mut_ptr());
    for_each_stretch(len, step, &|range| {
        // SAFETY: each stretch has places of its own for the items that it counted.
        unsafe {
            digit.scatter(&items[range.clone()], &mut places[range.start / step].clone(), other.start())
        }
    });
    ends
}

/// Sorts each row of `items`, with the help of `spare`, which is as long.
pub(super) fn sort_rows<K: Integer, P: Copy + Send + Sync>(
    items: &mut [Item<K, P>],
    spare: &mut [Item<K, P>],
    row_len: usize,
    threads: usize,
) {
    let len = items.len();
    let sides = [Parts(items.as_mut_ptr()), Parts(spare[..len].as_mut_ptr())];
    // SAFETY: the ranges below are in both sides, and those in use at one time are disjoint.
    let run = |range: Range<usize>, side: usize| unsafe {
        (sides[side].get(range.clone()), sides[1 - side].get(range))
    };
    let sort = |range: Range<usize>, side: usize| {
        let (items, other) = run(range, side);
        sort_run(items, other, side == 1);
    };
    // A longer run would leave threads idle if one took it alone.
    let longest = (len / (2 * threads)).max(2 * GRAIN);
    if row_len <= longest {
        return for_each_stretch(len, GRAIN.next_multiple_of(row_len), &|rows| {
            rows.step_by(row_len).for_each(|start| sort(start..start + row_len, 0));
        });
    }
    let mut long: Vec<_> = (0..len).step_by(row_len).map(|start| (start..start + row_len, 0)).collect();
    let mut short = Vec::new();
    while let Some((range, side)) = long.pop() {
        let (items, other) = run(range.clone(), side);
        let ends = split(items, other, threads);
        if ends.len() == 1 {
            // Equal keys are in order, and now on both sides.
            continue;
        }
        let mut start = range.start;
        for end in ends.into_iter().map(|end| range.start + end) {
            match end - start {
                0 => {}
                part if part > longest => long.push((start..end, 1 - side)),
                _ => short.push((start..end, 1 - side)),
            }
            start = end;
        }
    }
    for_each_index(short.len(), &|index| sort(short[index].0.clone(), short[index].1));
}
