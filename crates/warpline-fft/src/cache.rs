//! Keeps the plans that were used last, within a bound.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warpline_runtime::Result;

/// The most plans in a cache.
const MOST_PLANS: usize = 64;

/// The most that their lengths add up to, since their tables grow with those.
const MOST_POINTS: usize = 1 << 24;

/// So many stay whatever their size, or a loop over a large transform and its inverse would plan both in each round.
const FEWEST_PLANS: usize = 4;

struct Entry<K, P> {
    key: K,
    points: usize,
    plan: Arc<P>,
}

/// Plans by their keys, the latest first. One that leaves lives on for as long as some work needs it.
pub(crate) struct Cache<K, P>(Mutex<Vec<Entry<K, P>>>);

impl<K, P> Cache<K, P> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry<K, P>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn clear(&self) {
        let evicted = std::mem::take(&mut *self.entries());
        drop(evicted);
    }

    /// The plan for a key. Making and destroying plans is slow, so both happen outside the lock.
    pub fn get(&self, key: K, points: usize, make: impl FnOnce(&K) -> Result<P>) -> Result<Arc<P>>
    where
        K: PartialEq,
    {
        let mut entries = self.entries();
        if let Some(at) = entries.iter().position(|entry| entry.key == key) {
            entries[..=at].rotate_right(1);
            return Ok(Arc::clone(&entries[0].plan));
        }
        let mut total = points;
        let fits = |entry: &&Entry<K, P>| {
            total += entry.points;
            total <= MOST_POINTS
        };
        let kept = entries.iter().take(MOST_PLANS - 1).take_while(fits).count();
        let kept = kept.max(entries.len().min(FEWEST_PLANS - 1));
        let evicted = entries.split_off(kept);
        drop(entries);
        drop(evicted);
        let plan = Arc::new(make(&key)?);
        self.entries().insert(0, Entry { key, points, plan: Arc::clone(&plan) });
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plans_that_were_used_least_lately_leave() {
        let cache = Cache::new();
        let is_made = |key: usize, points: usize| {
            let mut is_made = false;
            let make = |&key: &usize| {
                is_made = true;
                Ok(key)
            };
            assert_eq!(*cache.get(key, points, make).unwrap(), key);
            is_made
        };
        assert!((0..MOST_PLANS).all(|key| is_made(key, 1)));
        assert!(!is_made(0, 1) && is_made(MOST_PLANS, 1));
        assert!(!is_made(0, 1) && is_made(1, 1));
        assert_eq!(cache.entries().len(), MOST_PLANS);
        assert!([1000, 1001].into_iter().all(|key| is_made(key, 2 * MOST_POINTS)));
        assert!([1000, 1001].into_iter().all(|key| !is_made(key, 2 * MOST_POINTS)));
        assert_eq!(cache.entries().len(), FEWEST_PLANS);
        cache.clear();
        assert!(is_made(1001, 1));
    }
}
