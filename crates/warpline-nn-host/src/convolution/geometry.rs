//! The sizes of a convolution, which every device's implementation goes by.

use std::array;

/// One of a convolution's three arrays. Any of them can be computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// `[batch, depth, height, width, inputs]`
    Input,
    /// `[outputs, depth, height, width, inputs / groups]`
    Weight,
    /// `[batch, depth, height, width, outputs]`
    Output,
}

impl Operand {
    /// The other two, in the order of their declaration.
    pub fn others(self) -> [Self; 2] {
        match self {
            Self::Input => [Self::Weight, Self::Output],
            Self::Weight => [Self::Input, Self::Output],
            Self::Output => [Self::Input, Self::Weight],
        }
    }
}

/// A cross-correlation over three axes. One over fewer has ones in the first places, and no padding there.
///
/// On each axis, tap `k` of output `o` meets input `o · stride + k · dilation - padding`, or a zero if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// The number of images.
    pub batch: usize,
    /// The number of equal runs that both kinds of channel are split into. Only the same runs are connected.
    pub groups: usize,
    /// The input's channels, in all groups.
    pub inputs: usize,
    /// The output's channels, in all groups.
    pub outputs: usize,
    /// The size of an image of the input.
    pub input: [usize; 3],
    /// The number of taps.
    pub kernel: [usize; 3],
    /// The size of an image of the output.
    pub output: [usize; 3],
    /// The distance between windows.
    pub stride: [usize; 3],
    /// The distance between taps.
    pub dilation: [usize; 3],
    /// The zeros before the input.
    pub padding: [usize; 3],
}

impl Geometry {
    /// The shape of an operand, which is contiguous.
    pub fn shape(&self, operand: Operand) -> [usize; 5] {
        let (count, [depth, height, width], channels) = match operand {
            Operand::Input => (self.batch, self.input, self.inputs),
            Operand::Weight => (self.outputs, self.kernel, self.inputs / self.groups),
            Operand::Output => (self.batch, self.output, self.outputs),
        };
        [count, depth, height, width, channels]
    }

    /// The number of an operand's elements.
    pub fn len(&self, operand: Operand) -> usize {
        self.shape(operand).iter().product()
    }

    /// The number of taps on all axes together.
    pub fn taps(&self) -> usize {
        self.kernel.iter().product()
    }

    /// The zeros after the input that the last window reaches.
    pub fn padding_after(&self) -> [usize; 3] {
        array::from_fn(|axis| {
            let last = self.output[axis].saturating_sub(1) * self.stride[axis];
            let end = last + (self.kernel[axis] - 1) * self.dilation[axis] + 1;
            end.saturating_sub(self.padding[axis] + self.input[axis])
        })
    }
}
