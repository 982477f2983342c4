//! A window's way over images, in boxes that fit in the cache.

use std::array;
use std::ops::Range;

use super::Geometry;
use super::buffers::copy;

/// The most pixels of a box.
const PIXELS: usize = 256;

/// Along one axis, tap `k` of window `o` reads the source at `first + o · stride + k · dilation`.
#[derive(Clone)]
struct Axis {
    windows: usize,
    source_len: usize,
    first: isize,
    stride: usize,
    dilation: usize,
    /// Each tap's place in the kernel, which has `kernel_len`.
    taps: Vec<usize>,
    kernel_len: usize,
    /// Window `o` belongs to the target's pixel `phase + o · period`, of `target_len`.
    phase: usize,
    period: usize,
    target_len: usize,
}

impl Axis {
    /// The batch, and then the three axes from the input to the output.
    fn forward(geometry: &Geometry) -> [Self; 4] {
        array::from_fn(|axis| {
            let of = |sizes: [usize; 3], of_batch| axis.checked_sub(1).map_or(of_batch, |axis| sizes[axis]);
            let (windows, kernel_len) = (of(geometry.output, geometry.batch), of(geometry.kernel, 1));
            Self {
                windows,
                source_len: of(geometry.input, geometry.batch),
                first: -(of(geometry.padding, 0) as isize),
                stride: of(geometry.stride, 1),
                dilation: of(geometry.dilation, 1),
                taps: (0..kernel_len).collect(),
                kernel_len,
                phase: 0,
                period: 1,
                target_len: windows,
            }
        })
    }

    /// The adjoint. Pixels that are a stride apart are met by the same taps, so each such set is a sweep with no gaps.
    fn phases(&self) -> Vec<Self> {
        let stride = self.stride as isize;
        let of_phase = |phase: usize| {
            let reach = |tap: usize| phase as isize - self.first - (tap * self.dilation) as isize;
            let taps: Vec<_> = (0..self.kernel_len).rev().filter(|&tap| reach(tap) % stride == 0).collect();
            Self {
                windows: (self.source_len - phase).div_ceil(self.stride),
                source_len: self.windows,
                first: taps.first().map_or(0, |&tap| reach(tap) / stride),
                stride: 1,
                dilation: taps.get(1).map_or(1, |second| (taps[0] - second) * self.dilation / self.stride),
                taps,
                kernel_len: self.kernel_len,
                phase,
                period: self.stride,
                target_len: self.source_len,
            }
        };
        (0..self.stride.min(self.source_len)).map(of_phase).collect()
    }
}

/// How the copy of what a box reads is laid out along one axis.
#[derive(Clone, Copy)]
struct Extent {
    /// The most windows of a box.
    windows: usize,
    len: usize,
    /// Whether each tap has its own run of pixels, since a stretch of the source would be mostly gaps.
    is_unfolded: bool,
}

pub(super) struct Sweep {
    axes: [Axis; 4],
    extents: [Extent; 4],
}

/// The windows of a box, on each axis.
pub(super) type Windows = [Range<usize>; 4];

/// The row-major positions, in an array of these lengths, of each combination of places on its axes.
fn positions(lens: [usize; 4], places: [Vec<usize>; 4], unit: usize) -> Vec<usize> {
    let mut all = vec![0];
    for (len, places) in lens.into_iter().zip(places) {
        let mut longer = Vec::with_capacity(all.len() * places.len());
        all.iter().for_each(|outer| longer.extend(places.iter().map(|place| outer * len + place * unit)));
        all = longer;
    }
    all
}

/// How far apart a copy's pixels are. A large power of two would put them all in a few sets of the cache.
pub(super) fn pitch(channels: usize) -> usize {
    if channels.is_multiple_of(128) { channels + 16 } else { channels }
}

impl Sweep {
    /// From the input to the output.
    pub fn forward(geometry: &Geometry) -> Self {
        Self::new(Axis::forward(geometry))
    }

    /// From the output to the input, each of whose pixels is in just one of them.
    pub fn backward(geometry: &Geometry) -> Vec<Self> {
        let phases = Axis::forward(geometry).map(|axis| axis.phases());
        let counts = phases.each_ref().map(Vec::len);
        let sweep = |number| {
            let places = unravel(number, counts);
            Self::new(array::from_fn(|axis| phases[axis][places[axis]].clone()))
        };
        (0..counts.iter().product()).map(sweep).collect()
    }

    fn new(axes: [Axis; 4]) -> Self {
        let (mut extents, mut room) = ([Extent { windows: 1, len: 1, is_unfolded: false }; 4], PIXELS);
        for (axis, extent) in axes.iter().zip(&mut extents).rev() {
            let windows = axis.windows.div_ceil(axis.windows.div_ceil(room));
            let stretch = (windows - 1) * axis.stride + axis.taps.len().saturating_sub(1) * axis.dilation + 1;
            let unfolded = windows * axis.taps.len().max(1);
            *extent = Extent { windows, len: stretch.min(unfolded), is_unfolded: unfolded < stretch };
            room = if windows == axis.windows { room / windows } else { 1 };
        }
        Self { axes, extents }
    }

    fn counts(&self) -> [usize; 4] {
        array::from_fn(|axis| self.axes[axis].windows.div_ceil(self.extents[axis].windows))
    }

    pub fn boxes(&self) -> usize {
        self.counts().iter().product()
    }

    pub fn windows(&self, number: usize) -> Windows {
        let places = unravel(number, self.counts());
        array::from_fn(|axis| {
            let each = self.extents[axis].windows;
            places[axis] * each..self.axes[axis].windows.min((places[axis] + 1) * each)
        })
    }

    /// The row-major number of a box's first window. Its others follow with no gap.
    pub fn first_window(&self, windows: &Windows) -> usize {
        self.axes.iter().zip(windows).fold(0, |outer, (axis, own)| outer * axis.windows + own.start)
    }

    fn lens(&self) -> [usize; 4] {
        self.extents.map(|extent| extent.len)
    }

    /// The pixels of a box's copy.
    pub fn copied_pixels(&self) -> usize {
        self.lens().iter().product()
    }

    /// Where each window starts in the copy.
    pub fn window_offsets(&self, windows: &Windows, pitch: usize) -> Vec<usize> {
        let places = array::from_fn(|axis| {
            let step = if self.extents[axis].is_unfolded { 1 } else { self.axes[axis].stride };
            (0..windows[axis].len()).map(|window| window * step).collect()
        });
        positions(self.lens(), places, pitch)
    }

    /// How far from a window's start each channel of each tap is in the copy.
    pub fn tap_offsets(&self, channels: usize, pitch: usize) -> Vec<usize> {
        let places = array::from_fn(|axis| {
            let Extent { windows, is_unfolded, .. } = self.extents[axis];
            let step = if is_unfolded { windows } else { self.axes[axis].dilation };
            (0..self.axes[axis].taps.len()).map(|tap| tap * step).collect()
        });
        positions(self.lens(), places, pitch).into_iter().flat_map(|tap| tap..tap + channels).collect()
    }

    /// Each tap's position in the kernel.
    pub fn taps(&self) -> Vec<usize> {
        let axes = self.axes.each_ref();
        positions(axes.map(|axis| axis.kernel_len), axes.map(|axis| axis.taps.clone()), 1)
    }

    /// Where each window's pixel starts in a target with so many channels.
    pub fn targets(&self, windows: &Windows, channels: usize) -> Vec<usize> {
        let places = array::from_fn(|axis| {
            windows[axis]
                .clone()
                .map(|window| self.axes[axis].phase + window * self.axes[axis].period)
                .collect()
        });
        positions(self.axes.each_ref().map(|axis| axis.target_len), places, channels)
    }

    /// The places on each axis that are not padding: in the copy, and in the source.
    fn filled(&self, windows: &Windows) -> [(Vec<usize>, Vec<usize>); 4] {
        array::from_fn(|number| {
            let (axis, Extent { windows: each, len, is_unfolded }) =
                (&self.axes[number], self.extents[number]);
            let source = |at: usize| {
                let reach =
                    if is_unfolded { at % each * axis.stride + at / each * axis.dilation } else { at };
                (windows[number].start * axis.stride + reach).wrapping_add_signed(axis.first)
            };
            (0..len).map(|at| (at, source(at))).filter(|&(_, source)| source < axis.source_len).unzip()
        })
    }

    /// The starts, in the copy and in the source, of runs of one length that together are all that a box reads.
    fn runs(&self, windows: &Windows, [pitch, total, channels]: [usize; 3]) -> ([Vec<usize>; 2], usize) {
        let (mut filled, mut len) = (self.filled(windows), channels);
        if pitch == channels && total == channels && !self.extents[3].is_unfolded {
            len *= filled[3].0.len();
            filled[3].0.truncate(1);
            filled[3].1.truncate(1);
        }
        let [a, b, c, d] = filled;
        let source_lens = self.axes.each_ref().map(|axis| axis.source_len);
        let to = positions(self.lens(), [a.0, b.0, c.0, d.0], pitch);
        ([to, positions(source_lens, [a.1, b.1, c.1, d.1], total)], len)
    }

    /// Copies some of the `total` channels of what a box reads. The padding is left as it was, which should be zero.
    pub fn stage<T: Copy>(
        &self,
        windows: &Windows,
        (source, total): (&[T], usize),
        channels: Range<usize>,
        (staged, pitch): (&mut [T], usize),
    ) {
        let ([to, from], len) = self.runs(windows, [pitch, total, channels.len()]);
        for (to, from) in to.into_iter().zip(from) {
            copy(&mut staged[to..to + len], &source[from + channels.start..]);
        }
    }
}

/// The indices of a row-major position.
pub(super) fn unravel<const N: usize>(mut position: usize, lens: [usize; N]) -> [usize; N] {
    let mut places = [0; N];
    for axis in (0..N).rev() {
        (position, places[axis]) = (position / lens[axis], position % lens[axis]);
    }
    places
}
