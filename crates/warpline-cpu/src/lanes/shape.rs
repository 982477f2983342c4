//! How a batch's lanes are laid out, and how to walk an affine value over them.

use std::ops::Range;

use super::{Affine, Mask, PIECE};

/// The place in a box of the item with this rank, counted along the first axis first.
pub fn coordinates(rank: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [rank % x, rank / x % y, rank / x / y]
}

/// A batch as a box of lanes. The first three axes span a block, fastest first, and the last counts
/// the blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub extents: [u32; 4],
}

impl Shape {
    /// The lanes in each block.
    pub fn threads(&self) -> usize {
        self.extents[..3].iter().product::<u32>() as usize
    }

    pub fn blocks(&self) -> usize {
        self.extents[3] as usize
    }

    pub fn lanes(&self) -> usize {
        self.threads() * self.blocks()
    }

    /// The lanes of one block.
    pub fn block(&self, index: usize) -> Range<usize> {
        index * self.threads()..(index + 1) * self.threads()
    }

    /// The lanes of each warp. A block's last may have fewer than 32.
    pub fn warps(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (threads, size) = (self.threads(), warpline_ir::WARP_SIZE as usize);
        let (mut start, lanes) = (0, self.lanes());
        std::iter::from_fn(move || {
            let warp = (start < lanes).then(|| start..start + size.min(threads - start % threads))?;
            start = warp.end;
            Some(warp)
        })
    }

    /// An affine value in its one form: with no stride along an axis that has a single lane.
    #[inline]
    pub fn affine(&self, base: u64, strides: [i32; 4]) -> Affine {
        Affine {
            base,
            strides: std::array::from_fn(|axis| strides[axis] * i32::from(self.extents[axis] > 1)),
        }
    }

    /// `base + stride * lane`.
    pub fn linear(&self, base: u64, stride: i32) -> Affine {
        let [x, y, z, _] = self.extents.map(|extent| extent as i32);
        self.affine(base, [stride, stride * x, stride * x * y, stride * x * y * z])
    }
}

/// An affine value, as rows of adjacent lanes that are as long as one stride allows.
pub struct Rows {
    /// The step from one lane of a row to the next.
    pub stride: i64,
    base: u64,
    length: usize,
    /// The count and the stride of the rows along each remaining axis.
    outer: [(usize, i64); 3],
}

impl Rows {
    #[inline(never)]
    pub fn new(affine: &Affine, shape: &Shape) -> Self {
        let mut rows = Self { stride: 0, base: affine.base, length: 1, outer: [(1, 0); 3] };
        let mut used = 0;
        for (extent, stride) in shape.extents.into_iter().zip(affine.strides) {
            let (extent, stride) = (extent as usize, i64::from(stride));
            if rows.length == 1 {
                (rows.length, rows.stride) = (extent, stride);
            } else if extent == 1 || (used == 0 && stride == rows.stride * rows.length as i64) {
                rows.length *= extent;
            } else {
                rows.outer[used] = (extent, stride);
                used += 1;
            }
        }
        rows
    }

    /// Whether the mask has every lane, and each row is made of whole pieces.
    #[inline(always)]
    pub fn are_whole(&self, mask: &Mask, shape: &Shape) -> bool {
        self.length.is_multiple_of(PIECE) && mask.fills(shape.lanes())
    }

    /// Visits each piece of rows that [are whole](Self::are_whole), with its first lane and value.
    #[inline(always)]
    pub fn for_each_piece(&self, mut visit: impl FnMut(usize, u64)) {
        let (mut starts, mut lane) = (self.starts(), 0);
        // Rows of one piece, as in a 16 x 16 block, are the innermost loop themselves.
        let (pieces, step) = match self.length / PIECE {
            1 => std::mem::replace(&mut starts.axes[0], (1, 0)),
            pieces => (pieces, PIECE as i64 * self.stride),
        };
        for mut value in starts {
            for _ in 0..pieces {
                visit(lane, value);
                (lane, value) = (lane + PIECE, value.wrapping_add_signed(step));
            }
        }
    }

    /// Visits, in order, the part of each row within the mask's span, with its first lane's value.
    #[inline(always)]
    pub fn for_each(&self, mask: &Mask, mut visit: impl FnMut(Range<usize>, u64)) {
        let (span, mut lane) = (mask.span(), 0);
        for value in self.starts() {
            let (start, end) = (lane.max(span.start), (lane + self.length).min(span.end));
            if start < end {
                visit(start..end, value.wrapping_add_signed((start - lane) as i64 * self.stride));
            }
            lane += self.length;
        }
    }

    #[inline(always)]
    fn starts(&self) -> Starts {
        Starts { base: self.base, axes: self.outer, row: 0, plane: 0, cell: 0 }
    }
}

/// The first value of each row. Three nested loops would take far longer to compile in each caller.
struct Starts {
    base: u64,
    axes: [(usize, i64); 3],
    /// The next row's place along each axis.
    row: usize,
    plane: usize,
    cell: usize,
}

impl Iterator for Starts {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        let [(rows, row_stride), (planes, plane_stride), (cells, cell_stride)] = self.axes;
        if self.cell == cells {
            return None;
        }
        let offset =
            self.cell as i64 * cell_stride + self.plane as i64 * plane_stride + self.row as i64 * row_stride;
        self.row += 1;
        if self.row == rows {
            (self.row, self.plane) = (0, self.plane + 1);
            if self.plane == planes {
                (self.plane, self.cell) = (0, self.cell + 1);
            }
        }
        Some(self.base.wrapping_add_signed(offset))
    }
}
