//! The windows of a pool along one axis.

use warpline_macros::{DeviceType, device};

/// Which inputs each output takes. Its methods run on the host and in kernels.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Window {
    pub inputs: usize,
    pub outputs: usize,
    /// The number of taps, or zero if each window is the shortest that covers its share of the axis.
    pub size: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Window {
    /// That of an axis that is not there.
    pub const UNIT: Self = Self { inputs: 1, outputs: 1, size: 1, stride: 1, padding: 0, dilation: 1 };

    /// Windows that give so many outputs.
    pub fn adaptive(inputs: usize, outputs: usize) -> Self {
        let size = if inputs.is_multiple_of(outputs) { inputs / outputs } else { 0 };
        Self { inputs, outputs, size, stride: size, ..Self::UNIT }
    }

    /// Whether the windows lie end to end within the axis, from its start.
    pub fn tiles(self) -> bool {
        let is_dense = self.size > 0 && self.padding == 0 && (self.dilation == 1 || self.size == 1);
        is_dense && self.stride == self.size && self.outputs * self.size <= self.inputs
    }
}

#[device]
impl Window {
    /// The first input that an output takes, and how many it does, a dilation apart. Padding is left out.
    pub fn taps(self, output: usize) -> [usize; 2] {
        if self.size == 0 {
            let first = output * self.inputs / self.outputs;
            return [first, ((output + 1) * self.inputs).div_ceil(self.outputs) - first];
        }
        let start = output * self.stride;
        let skipped = self.taps_before(start, self.padding);
        let count = self.taps_before(start, self.padding + self.inputs) - skipped;
        [(start + skipped * self.dilation).saturating_sub(self.padding), count]
    }

    /// How many of a window's taps come before a place. Both count from the start of the padding.
    pub fn taps_before(self, start: usize, place: usize) -> usize {
        let distance = place.saturating_sub(start);
        (if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }).min(self.size)
    }

    /// The start and the end of the outputs whose windows reach over an input.
    pub fn takers(self, input: usize) -> [usize; 2] {
        if self.inputs == 1 {
            return [0, self.outputs];
        }
        if self.size == 0 {
            return [input * self.outputs / self.inputs, ((input + 1) * self.outputs).div_ceil(self.inputs)];
        }
        let (place, reach) = (input + self.padding, (self.size - 1) * self.dilation);
        let end = (place / self.stride + 1).min(self.outputs);
        [place.saturating_sub(reach).div_ceil(self.stride).min(end), end]
    }
}
