//! One sort for every element type and key, since each instance of `std`'s takes half a second to build.

/// A stable sort by a key of up to three words, the most significant first.
pub fn sort_by_key<T, const N: usize>(items: &mut [T], key: impl Fn(&T) -> [u64; N]) {
    const { assert!(N <= 3) };
    let mut ranks = Vec::with_capacity(items.len());
    for item in &*items {
        let mut rank = [0, 0, 0, ranks.len() as u64];
        rank[..N].copy_from_slice(&key(item));
        ranks.push(rank);
    }
    permute(&mut ranks, &mut |a, b| items.swap(a, b));
}

/// Calls `swap` until the items are in the order of their ranks, each of which ends in its item's position.
#[inline(never)]
fn permute(ranks: &mut [[u64; 4]], swap: &mut dyn FnMut(usize, usize)) {
    ranks.sort_unstable();
    for start in 0..ranks.len() {
        // Follows a cycle, and marks each place on it as settled.
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut ranks[place][3], place as u64) as usize;
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    #[test]
    fn it_agrees_with_the_stable_sort_of_std() {
        let mut random = SmallRng::seed_from_u64(1);
        for len in 0..200 {
            let mut ours: Vec<_> = (0..len)
                .map(|index| ([random.random_range(0..4), random.random_range(0..4)], index))
                .collect();
            let mut expected = ours.clone();
            expected.sort_by_key(|&(key, _)| key);
            super::sort_by_key(&mut ours, |&(key, _)| key);
            assert_eq!(ours, expected);
        }
    }
}
