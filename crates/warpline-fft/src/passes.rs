//! Splits a transform over any axes into the pieces that a library can do.
//!
//! cuFFT transforms a batch with one stride. So it takes an array's last three axes in one call, or its first, and any
//! other in one call for each index before it. Where those calls would be many and small, the array is transposed
//! instead. Strided transforms of several axes at once exist, but take five times as long as one axis at a time.
//!
//! A *stage* is all that can be done with the axes in one order. Each of its [`Pass`]es is a node of the array graph,
//! and takes one [`Call`] or more. The permutations between stages are views, so they fuse with their neighbours.

use warpline_array::Array;
use warpline_lang::Element;
use warpline_rustfft::Kind;

/// The most of an array's last axes that cuFFT transforms at once.
const GPU_RANK: usize = 3;

/// A loop over so few slabs takes no more launches than transposing does.
const FEW_SLABS: usize = 4;

/// A slab of this size takes a GPU longer to transpose than a call takes.
const LARGE_SLAB_BYTES: usize = 8 << 20;

/// How much a library takes at once.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub rank: usize,
    /// The points of a call, unless single transforms are longer.
    pub points: usize,
}

impl Limits {
    pub const CPU: Self = Self { rank: 1, points: usize::MAX };
    /// cuFFT restricts the lengths in calls of over 2^32 points, and a call's work area grows with its batch.
    pub const GPU: Self = Self { rank: GPU_RANK, points: 1 << 30 };
}

/// An unscaled transform of a row-major array. A real one halves the last axis.
struct Transform {
    kind: Kind,
    /// The shape of the whole signal.
    signal: Vec<usize>,
    /// Each is longer than 1.
    axes: Vec<usize>,
}

/// A transform of an array whose axes are first put in some order.
struct Stage {
    order: Vec<usize>,
    transform: Transform,
}

/// A pass, with the permutations of the axes that come before and after it.
pub(crate) struct Step {
    before: Option<Vec<isize>>,
    pub pass: Pass,
    after: Option<Vec<isize>>,
}

impl Step {
    pub fn arrange<T: Element>(&self, array: Array<T>) -> Array<T> {
        self.before.as_ref().map(|order| array.permute(order)).unwrap_or(array)
    }

    pub fn restore<T: Element>(&self, array: Array<T>) -> Array<T> {
        self.after.as_ref().map(|order| array.permute(order)).unwrap_or(array)
    }
}

/// A transform of the middle axes of an array `[outer, lengths.., inner]`. If it is real, or has several
/// axes, `inner` is 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pass {
    pub kind: Kind,
    pub outer: usize,
    /// The signal's.
    pub lengths: Vec<usize>,
    pub inner: usize,
}

/// A batch of a pass's transforms, which starts so many elements into the input and the output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub batch: usize,
    pub input: usize,
    pub output: usize,
}

fn is_real(kind: Kind) -> bool {
    matches!(kind, Kind::RealForward | Kind::RealInverse)
}

/// The complex transform of the same direction.
fn complex(kind: Kind) -> Kind {
    if matches!(kind, Kind::Forward | Kind::RealForward) { Kind::Forward } else { Kind::Inverse }
}

/// The shape of the spectrum of a signal.
fn spectrum(kind: Kind, signal: &[usize]) -> Vec<usize> {
    let mut shape = signal.to_vec();
    if let Some(last) = shape.last_mut().filter(|_| is_real(kind)) {
        *last = *last / 2 + 1;
    }
    shape
}

/// The steps of a transform, in turn. `halved` is the axis of a real one, and is not among `axes`. `gpu_element`
/// is the size of a complex number if the steps are to suit cuFFT.
pub(crate) fn steps(
    kind: Kind,
    signal: &[usize],
    axes: &[usize],
    halved: Option<usize>,
    gpu_element: Option<usize>,
) -> Vec<Step> {
    let limits = if gpu_element.is_some() { Limits::GPU } else { Limits::CPU };
    let mut steps = Vec::new();
    for Stage { order, transform } in stages(kind, signal, axes, halved, gpu_element) {
        let start = steps.len();
        steps.extend(transform.passes(limits).into_iter().map(|pass| Step {
            before: None,
            pass,
            after: None,
        }));
        if !order.is_sorted() {
            let mut inverse = vec![0; order.len()];
            order.iter().zip(0..).for_each(|(&axis, at)| inverse[axis] = at);
            steps[start].before = Some(order.iter().map(|&axis| axis as isize).collect());
            steps.last_mut().expect("a stage has a pass").after = Some(inverse);
        }
    }
    steps
}

fn stages(
    kind: Kind,
    signal: &[usize],
    axes: &[usize],
    halved: Option<usize>,
    gpu_element: Option<usize>,
) -> Vec<Stage> {
    let (mut shape, mut left, mut stages) = (signal.to_vec(), axes.to_vec(), Vec::new());
    left.sort_unstable();
    left.extend(halved);
    let mut halved = halved;
    while !left.is_empty() {
        let arranged = |front: &[usize], back: &[usize], axes: &[usize]| {
            let middle = (0..shape.len()).filter(|axis| !front.contains(axis) && !back.contains(axis));
            let order: Vec<_> = front.iter().copied().chain(middle).chain(back.iter().copied()).collect();
            let transform = Transform {
                kind: if halved.is_some() { kind } else { complex(kind) },
                signal: order.iter().map(|&axis| shape[axis]).collect(),
                axes: (0..order.len()).filter(|&at| axes.contains(&order[at])).collect(),
            };
            Stage { order, transform }
        };
        let mut stage = arranged(&[], halved.as_slice(), &left);
        if gpu_element.is_some_and(|size| !stage.transform.suits_gpu(size)) {
            let (others, back) = left.split_at(left.len().saturating_sub(GPU_RANK));
            let front = &others[..others.len().min(1)];
            stage = arranged(front, back, &[front, back].concat());
        }
        left.retain(|&axis| stage.transform.axes.iter().all(|&at| stage.order[at] != axis));
        if let Some(axis) = halved.take() {
            shape[axis] = shape[axis] / 2 + 1;
        }
        stages.push(stage);
    }
    if kind == Kind::RealInverse {
        stages.reverse();
    }
    stages
}

impl Transform {
    fn suits_gpu(&self, element_bytes: usize) -> bool {
        self.passes(Limits::GPU).iter().all(|pass| {
            pass.inner == 1
                || pass.outer <= FEW_SLABS
                || pass.points() * pass.inner * element_bytes >= LARGE_SLAB_BYTES
        })
    }

    /// The passes, in turn. The real one comes first in a forward transform, and last in an inverse.
    fn passes(&self, limits: Limits) -> Vec<Pass> {
        let (shape, mut passes) = (spectrum(self.kind, &self.signal), Vec::<Pass>::new());
        let mut is_adjacent = false;
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            let (len, is_transformed) = (self.signal[axis], self.axes.contains(&axis));
            let outer = shape[..axis].iter().product();
            let has_room = |pass: &Pass| {
                pass.inner == 1 && pass.lengths.len() < limits.rank && pass.points() * len <= limits.points
            };
            match passes.last_mut() {
                _ if !is_transformed => {}
                Some(pass) if is_adjacent && has_room(pass) => {
                    pass.lengths.insert(0, len);
                    pass.outer = outer;
                }
                last => {
                    let kind = if last.is_none() { self.kind } else { complex(self.kind) };
                    let inner = shape[axis + 1..].iter().product();
                    passes.push(Pass { kind, outer, lengths: vec![len], inner });
                }
            }
            is_adjacent = is_transformed;
        }
        if self.kind == Kind::RealInverse {
            passes.reverse();
        }
        passes
    }
}

impl Pass {
    /// The points of one signal.
    pub fn points(&self) -> usize {
        self.lengths.iter().product()
    }

    /// The signal's length along the last axis.
    pub fn last_len(&self) -> usize {
        self.lengths[self.lengths.len() - 1]
    }

    /// The same as passes over one axis each.
    pub fn axis_by_axis(&self) -> Vec<Self> {
        let inner = (self.inner != 1).then_some(self.inner);
        let signal = [self.outer].into_iter().chain(self.lengths.iter().copied()).chain(inner).collect();
        Transform { kind: self.kind, signal, axes: (1..=self.lengths.len()).collect() }.passes(Limits::CPU)
    }

    /// The shapes of one transform's input and output.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        let (signal, spectrum) = (self.lengths.clone(), spectrum(self.kind, &self.lengths));
        if self.kind == Kind::RealInverse { [spectrum, signal] } else { [signal, spectrum] }
    }

    /// How far apart the transforms of a batch start, in the input and in the output.
    pub fn distances(&self) -> [usize; 2] {
        if self.inner == 1 { self.shapes().map(|shape| shape.iter().product()) } else { [1, 1] }
    }

    pub fn calls(&self, limits: Limits) -> Vec<Call> {
        let (slabs, count) = if self.inner == 1 { (1, self.outer) } else { (self.outer, self.inner) };
        let mut most = (limits.points / self.points()).max(1);
        // cuFFT wants real arrays aligned as complex ones.
        if is_real(self.kind) && !self.points().is_multiple_of(2) {
            most = (most & !1).max(2);
        }
        let (slab_len, [input, output]) = (self.points() * self.inner, self.distances());
        let in_slab = |slab: usize| {
            (0..count).step_by(most).map(move |first| Call {
                batch: most.min(count - first),
                input: slab * slab_len + first * input,
                output: slab * slab_len + first * output,
            })
        };
        (0..slabs).flat_map(in_slab).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order, and each pass's outer length, lengths and inner length, of each stage for cuFFT.
    fn plan(kind: Kind, signal: &[usize], axes: &[usize], halved: Option<usize>) -> String {
        let describe = |stage: &Stage| {
            let passes = stage.transform.passes(Limits::GPU);
            let passes = passes.iter().map(|pass| format!(" {}{:?}{}", pass.outer, pass.lengths, pass.inner));
            format!("{:?}:{}", stage.order, passes.collect::<String>())
        };
        stages(kind, signal, axes, halved, Some(8)).iter().map(describe).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn axes_at_the_ends_and_few_or_large_slabs_need_no_transposing() {
        let forward = |signal: &[usize], axes: &[usize]| plan(Kind::Forward, signal, axes, None);
        assert_eq!(forward(&[5, 6, 7, 8], &[0, 1, 2, 3]), "[0, 1, 2, 3]: 5[6, 7, 8]1 1[5]336");
        assert_eq!(forward(&[3, 1, 7, 9], &[2, 0]), "[0, 1, 2, 3]: 3[7]9 1[3]63");
        assert_eq!(forward(&[100, 1024, 1024], &[1]), "[0, 1, 2]: 100[1024]1024");
        let inverse = plan(Kind::RealInverse, &[5, 6, 7, 8], &[0, 1, 2], Some(3));
        assert_eq!(inverse, "[0, 1, 2, 3]: 1[5]210 5[6, 7, 8]1");
    }

    #[test]
    fn small_slabs_are_transposed_once_for_four_axes() {
        let forward = |signal: &[usize], axes: &[usize]| plan(Kind::Forward, signal, axes, None);
        assert_eq!(forward(&[100, 8, 3], &[1]), "[0, 2, 1]: 300[8]1");
        assert_eq!(forward(&[9, 2, 3, 4, 5], &[1, 2, 3, 4]), "[1, 0, 2, 3, 4]: 18[3, 4, 5]1 1[2]540");
        assert_eq!(
            forward(&[3; 6], &[0, 1, 2, 3, 4, 5]),
            "[0, 1, 2, 3, 4, 5]: 27[3, 3, 3]1 1[3]243; [0, 3, 4, 5, 1, 2]: 81[3, 3]1"
        );
        assert_eq!(plan(Kind::RealForward, &[6, 8, 3], &[0], Some(1)), "[0, 2, 1]: 18[8]1 1[6]15");
    }

    #[test]
    fn calls_keep_to_the_limit_and_take_each_transform_once() {
        let limits = Limits { rank: 3, points: 50 };
        for (kind, axes) in
            [(Kind::Forward, vec![0, 1, 2]), (Kind::Inverse, vec![1]), (Kind::RealForward, vec![1, 2])]
        {
            for pass in (Transform { kind, signal: vec![11, 5, 3], axes }).passes(limits) {
                let (mut starts, [distance, _]) = (Vec::new(), pass.distances());
                for call in pass.calls(limits) {
                    assert!(call.batch * pass.points() <= limits.points, "{pass:?} {call:?}");
                    assert!(!is_real(kind) || call.input.is_multiple_of(2), "{pass:?} {call:?}");
                    starts.extend((0..call.batch).map(|number| call.input + number * distance));
                }
                let is_start = |at: &usize| (at / pass.inner).is_multiple_of(pass.points());
                assert_eq!(starts, (0..11 * 5 * 3).filter(is_start).collect::<Vec<_>>(), "{pass:?}");
            }
        }
    }
}
