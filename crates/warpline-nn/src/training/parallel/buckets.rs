//! Averages many arrays over the ranks, in a few large collectives.

use warpline_array::Array;
use warpline_array::extension::evaluate_all;
use warpline_distributed::{Group, Reduce};
use warpline_lang::Real;
use warpline_macros::device_fn;
use warpline_runtime::Result;

use crate::module::{Entry, Tensor};

/// That of PyTorch's `DistributedDataParallel`.
pub(super) const DEFAULT_BUCKET_BYTES: usize = 25 << 20;

/// Which of a module's entries travel together, in the order in which they are sent.
pub(super) struct Buckets(Vec<Bucket>);

struct Bucket {
    /// If not, it is of `f32`. A sum over many ranks would lose most of a 16-bit float's digits.
    is_double: bool,
    members: Vec<usize>,
    len: usize,
}

/// What a rank's numbers count for in a mean.
pub(super) struct Weight {
    pub own: Array<f64>,
    /// One over the sum of all ranks' weights.
    pub scale: Array<f64>,
}

impl Weight {
    pub fn among(own: &Array<f64>, all: &Array<f64>) -> Self {
        let scale = all.sum().map(device_fn!(|total: f64| {
            assert!(
                total > 0.0,
                "there is nothing to average, since each rank has no samples, or a weight of 0"
            );
            1.0 / total
        }));
        Self { own: own.clone(), scale }
    }
}

#[track_caller]
pub(super) fn expect_weight(name: &str, weight: f64) {
    assert!(
        (0.0..f64::INFINITY).contains(&weight),
        "the weight of `{name}` must be finite and at least 0, and is {weight}"
    );
}

pub(super) fn zeros_like(floats: &Tensor) -> Tensor {
    floats.with_values(&Array::<f32>::zeros(floats.shape(), floats.device())).expect("it is of floats")
}

impl Buckets {
    /// For the entries at some positions, which are in the order in which they will be ready. None is split.
    pub fn new(entries: &[Entry], positions: &[usize], most_bytes: usize) -> Self {
        let mut buckets = Vec::<Bucket>::new();
        for &position in positions.iter().filter(|&&position| entries[position].tensor.len() > 0) {
            let tensor = &entries[position].tensor;
            let is_double = tensor.downcast::<f64>().is_some();
            let most = most_bytes / if is_double { size_of::<f64>() } else { size_of::<f32>() };
            // A bucket is ready when its last member is, so one that grows moves to the end.
            let mut bucket = match buckets.iter().rposition(|bucket| bucket.is_double == is_double) {
                Some(open) if buckets[open].len + tensor.len() <= most => buckets.remove(open),
                _ => Bucket { is_double, members: Vec::new(), len: 0 },
            };
            bucket.members.push(position);
            bucket.len += tensor.len();
            buckets.push(bucket);
        }
        for Bucket { members, .. } in &mut buckets {
            // With the odd lengths last, the other members stay aligned for wide loads.
            let (mut even, odd): (Vec<_>, Vec<_>) =
                members.iter().partition(|&&member| entries[member].tensor.len().is_multiple_of(4));
            even.extend(odd);
            *members = even;
        }
        Self(buckets)
    }

    /// Replaces the members' tensors with their weighted means, which are lazy views of the sums.
    ///
    /// Each bucket is sent before the next one's members are computed. In a recording, it then runs beside that work.
    pub fn average(&self, entries: &mut [Entry], weight: &Weight, group: &Group) -> Result<()> {
        self.0.iter().try_for_each(|bucket| match bucket.is_double {
            true => bucket.average::<f64>(entries, weight, group),
            false => bucket.average::<f32>(entries, weight, group),
        })
    }
}

impl Bucket {
    fn average<T: Real>(&self, entries: &mut [Entry], weight: &Weight, group: &Group) -> Result<()> {
        let parts: Vec<_> = self.members.iter().map(|&member| entries[member].tensor.clone()).collect();
        // An error comes again in the collective, which tells the other ranks.
        let _ = evaluate_all(&parts);
        let (own, scale) = (weight.own.cast::<T>(), weight.scale.cast::<T>());
        let weighted = |part: Tensor| part.to_float::<T>().expect("it is of floats").flatten() * &own;
        let sums =
            group.all_reduce_owned(Array::concatenate(parts.into_iter().map(weighted), 0), Reduce::Sum)?;
        let mut start = 0;
        for &member in &self.members {
            let tensor = &mut entries[member].tensor;
            let end = start + tensor.len();
            let mean = sums.slice_axis(start..end, 0).reshape(tensor.shape()) * &scale;
            (*tensor, start) = (tensor.with_values(&mean).expect("it is of floats"), end);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use warpline_lang::bf16;
    use warpline_runtime::Device;

    use super::*;
    use crate::module::entries;

    #[test]
    fn buckets_have_one_type_and_go_when_their_last_member_is_ready() {
        let cpu = Device::cpu();
        let single = |len: usize| Array::<f32>::zeros([len], &cpu);
        let (double, half) = (Array::<f64>::zeros([2], &cpu), Array::<bf16>::zeros([4], &cpu));
        let all = entries(&(single(100), half, double, single(0), single(3), single(2)));
        let Buckets(buckets) = Buckets::new(&all, &[4, 3, 2, 1, 5, 0], 32);
        let found: Vec<_> = buckets.iter().map(|bucket| (bucket.is_double, &bucket.members[..])).collect();
        assert_eq!(found, [(true, &[2][..]), (false, &[1, 4]), (false, &[5]), (false, &[0])]);
    }
}
