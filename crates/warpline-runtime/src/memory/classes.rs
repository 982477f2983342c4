//! Size classes: multiples of 256 bytes up to 2 KiB, then eight to each doubling, so that a block is at
//! most an eighth larger than a request.

/// The alignment of every block, and the size of the smallest.
pub(super) const ALIGNMENT: usize = 256;

const STEPS: usize = 8;

/// The size of a class's blocks. Class 1 is the smallest.
#[inline]
pub(super) fn size(class: usize) -> usize {
    let units = if class < STEPS { class } else { (STEPS + class % STEPS) << (class / STEPS - 1) };
    units * ALIGNMENT
}

/// The largest class whose requests a block of this size can serve.
#[inline]
pub(super) fn served_by(bytes: usize) -> usize {
    let units = bytes / ALIGNMENT;
    let doublings = (units / STEPS).checked_ilog2().unwrap_or(0) as usize;
    doublings * STEPS + (units >> doublings)
}

/// The smallest class that holds a request, which must not be over `isize::MAX`.
#[inline]
pub(super) fn holding(bytes: usize) -> usize {
    served_by(bytes.saturating_sub(1)) + 1
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_request_gets_the_smallest_class_that_holds_it() {
        let mut random = SmallRng::seed_from_u64(1);
        let large = (0..20_000)
            .map(|_| random.random_range(0..=isize::MAX as usize) >> random.random_range(0..usize::BITS));
        for bytes in (0..5000).chain(large).chain([isize::MAX as usize]) {
            let class = holding(bytes);
            assert!(size(class) >= bytes && size(class - 1) < bytes.max(1), "{bytes}");
            assert!(size(class) - bytes <= (bytes / 8).max(ALIGNMENT), "{bytes}");
            assert_eq!((served_by(size(class)), served_by(size(class) - 1)), (class, class - 1));
        }
    }
}
