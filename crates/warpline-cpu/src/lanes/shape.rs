//! How a batch's lanes are laid out, and how to walk an affine value over them.

use std::ops::Range;

use super::{Affine, Mask};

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
    pub length: usize,
    /// The count and the stride of the rows along each remaining axis.
    pub outer: [(usize, i64); 3],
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
            } else if let Some((count, step)) = rows.outer[..used].last_mut()
                && stride == *step * *count as i64
            {
                *count *= extent;
            } else {
                rows.outer[used] = (extent, stride);
                used += 1;
            }
        }
        rows
    }

    /// Whether the rows of a plane are clear of each other, if each value is the address of so many bytes.
    pub fn are_apart(&self, bytes: usize) -> bool {
        self.outer[0].1.unsigned_abs() >= self.stride.unsigned_abs() * (self.length as u64 - 1) + bytes as u64
    }

    /// Visits, in order, the first lane and value of each plane: the rows along the next axis.
    #[inline(always)]
    pub fn for_each_plane(&self, mut visit: impl FnMut(usize, u64)) {
        let [(rows, _), (planes, plane_stride), (cells, cell_stride)] = self.outer;
        // Two nested loops would take far longer to compile in each caller.
        let (mut lane, mut plane, mut cell) = (0, 0, 0);
        while cell < cells {
            visit(
                lane,
                self.base.wrapping_add_signed(cell as i64 * cell_stride + plane as i64 * plane_stride),
            );
            (lane, plane) = (lane + rows * self.length, plane + 1);
            if plane == planes {
                (plane, cell) = (0, cell + 1);
            }
        }
    }

    /// Visits, in order, the part of each row within the mask's span, with its first lane's value.
    #[inline(always)]
    pub fn for_each(&self, mask: &Mask, mut visit: impl FnMut(Range<usize>, u64)) {
        let (span, length, stride, (rows, row_stride)) =
            (mask.span(), self.length, self.stride, self.outer[0]);
        self.for_each_plane(
            #[inline(always)]
            |mut lane, mut value| {
                let last = span.end.min(lane + rows * length);
                while lane < last {
                    if lane + length > span.start {
                        let skipped = span.start.saturating_sub(lane);
                        visit(
                            lane + skipped..last.min(lane + length),
                            value.wrapping_add_signed(skipped as i64 * stride),
                        );
                    }
                    (lane, value) = (lane + length, value.wrapping_add_signed(row_stride));
                }
            },
        );
    }
}
