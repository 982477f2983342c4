//! Where each memory space lies on the host, and the checks on the way there.
//!
//! A `Global` address is a host pointer, and is trusted. A `Shared`, `Local` or `Constant` address is
//! an offset into a window, and is checked against its size. A generic address is a host pointer too,
//! unless its upper half names a window, with bits that no pointer in user space has.

use warpline_ir::{Space, Type};

use super::Bytes;
use crate::FaultKind;
use crate::lanes::{Affine, Shape};

const WINDOWS: [Space; 3] = [Space::Shared, Space::Local, Space::Constant];
const FIRST_WINDOW: u64 = 0xffff_8000;

/// What is added to an address in this space to make it generic.
pub fn generic_base(space: Space) -> u64 {
    WINDOWS.iter().position(|&window| window == space).map_or(0, |index| (FIRST_WINDOW + index as u64) << 32)
}

/// A space whose addresses are offsets.
#[derive(Clone, Copy)]
pub struct Window {
    pub space: Space,
    /// The host address of offset zero, for each lane.
    pub start: Affine,
    pub size: u64,
}

impl Window {
    /// The space that a generic address points into.
    #[inline]
    pub fn space_of(generic: u64) -> Space {
        let index = usize::try_from((generic >> 32).wrapping_sub(FIRST_WINDOW)).ok();
        index.and_then(|index| WINDOWS.get(index)).copied().unwrap_or(Space::Global)
    }

    /// Whether all these generic addresses point into one space, and which.
    pub fn space_of_all(generic: &Affine, shape: &Shape) -> Option<Space> {
        let (least, greatest) = generic.range(Type::I64, shape)?;
        (least >> 32 == greatest >> 32 || greatest >> 32 < FIRST_WINDOW).then(|| Self::space_of(least))
    }

    /// Whether an access of this many bytes fits.
    #[inline]
    pub fn holds(&self, offset: u64, bytes: u32) -> bool {
        offset < self.size && self.size - offset >= bytes.into()
    }

    /// The fault of an access that does not fit.
    pub fn fault(&self, offset: u64, bytes: u32) -> FaultKind {
        FaultKind::OutOfBounds { space: self.space, offset, bytes, size: self.size }
    }
}

/// A batch's shared and local memory. A new batch finds there what an earlier one left, or zeros.
pub struct Spaces {
    /// A row for each block.
    shared: Bytes,
    shared_size: usize,
    /// A row for each lane.
    local: Bytes,
    local_stride: usize,
}

/// Rows start on multiples of this, so that an aligned offset is an aligned host address.
const ROW_ALIGN: usize = 16;

impl Spaces {
    pub const fn new() -> Self {
        Self { shared: Bytes::empty(), shared_size: 0, local: Bytes::empty(), local_stride: 0 }
    }

    /// The bytes held.
    pub fn size(&self) -> usize {
        self.shared.size() + self.local.size()
    }

    /// Makes room for a new batch.
    #[inline]
    pub fn reset(&mut self, shape: &Shape, shared_size: usize, local_size: usize) {
        self.shared_size = shared_size;
        self.local_stride = local_size.next_multiple_of(ROW_ALIGN);
        let (shared, local) = (self.shared_stride() * shape.blocks(), self.local_stride * shape.lanes());
        for (bytes, size) in [(&mut self.shared, shared), (&mut self.local, local)] {
            if bytes.size() < size {
                *bytes = Bytes::new(size, 1, &[]);
            }
        }
    }

    /// Gives each lane at least this much local memory, keeping what it has.
    pub fn reserve_local(&mut self, shape: &Shape, size: usize) {
        if size > self.local_stride {
            // Rows a power of two apart would all fall in one set of the cache.
            let stride = size.max(ROW_ALIGN).next_power_of_two() + ROW_ALIGN;
            self.local.widen_rows(shape.lanes(), self.local_stride, stride);
            self.local_stride = stride;
        }
    }

    fn shared_stride(&self) -> usize {
        self.shared_size.next_multiple_of(64)
    }

    /// The host address of a block's shared memory.
    #[inline]
    pub fn shared_row(&self, block: usize) -> u64 {
        self.shared.address() + (block * self.shared_stride()) as u64
    }

    /// The host address of a lane's local memory.
    #[inline]
    pub fn local_row(&self, lane: usize) -> u64 {
        self.local.address() + (lane * self.local_stride) as u64
    }

    #[inline]
    pub fn shared(&self, shape: &Shape) -> Window {
        // Only small blocks share a batch, so a stride that does not fit is never used.
        let start = shape.affine(self.shared.address(), [0, 0, 0, self.shared_stride() as i32]);
        Window { space: Space::Shared, start, size: self.shared_size as u64 }
    }

    /// The first `size` bytes of each lane's local memory, which have been reserved.
    #[inline]
    pub fn local(&self, shape: &Shape, size: u64) -> Window {
        let start = shape.linear(self.local.address(), self.local_stride as i32);
        Window { space: Space::Local, start, size: size.min(self.local_stride as u64) }
    }
}
