//! Twins for sorting and searching a slice.

use std::cmp::Ordering;

use crate::device;

#[device(extend = SliceOrderTwins)]
impl<T> [T] {
    // An insertion sort: a thread's own slices are short, and it is stable with no extra memory.
    fn sort_by<F: FnMut(&T, &T) -> Ordering>(&mut self, mut compare: F) {
        for next in 1..self.len() {
            for at in (1..=next).rev() {
                if !compare(&self[at], &self[at - 1]).is_lt() {
                    break;
                }
                self.swap(at, at - 1);
            }
        }
    }

    fn sort_by_key<K: Ord, F: FnMut(&T) -> K>(&mut self, mut key: F) {
        self.sort_by(|left, right| key(left).cmp(&key(right)));
    }

    fn sort(&mut self)
    where
        T: Ord,
    {
        self.sort_by(T::cmp);
    }

    fn sort_unstable_by<F: FnMut(&T, &T) -> Ordering>(&mut self, compare: F) {
        self.sort_by(compare);
    }

    fn sort_unstable_by_key<K: Ord, F: FnMut(&T) -> K>(&mut self, key: F) {
        self.sort_by_key(key);
    }

    fn sort_unstable(&mut self)
    where
        T: Ord,
    {
        self.sort();
    }

    fn is_sorted(&self) -> bool
    where
        T: PartialOrd,
    {
        (1..self.len()).all(|at| self[at - 1] <= self[at])
    }

    // The number of steps depends on the length alone, so a warp stays together.
    fn partition_point<P: FnMut(&T) -> bool>(&self, mut is_before: P) -> usize {
        let (mut start, mut count) = (0, self.len());
        while count > 1 {
            let middle = start + count / 2;
            start = if is_before(unsafe { self.get_unchecked(middle) }) { middle } else { start };
            count -= count / 2;
        }
        start + usize::from(self.get(start).is_some_and(is_before))
    }

    fn binary_search_by<F: FnMut(&T) -> Ordering>(&self, mut compare: F) -> Result<usize, usize> {
        let after = self.partition_point(|element| compare(element).is_le());
        if after > 0 && compare(&self[after - 1]).is_eq() { Ok(after - 1) } else { Err(after) }
    }

    fn binary_search_by_key<K: Ord, F: FnMut(&T) -> K>(
        &self,
        wanted: &K,
        mut key: F,
    ) -> Result<usize, usize> {
        self.binary_search_by(|element| key(element).cmp(wanted))
    }

    fn binary_search(&self, wanted: &T) -> Result<usize, usize>
    where
        T: Ord,
    {
        self.binary_search_by(|element| element.cmp(wanted))
    }
}
