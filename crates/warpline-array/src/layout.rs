//! Shapes, and layouts: maps from an array's row-major positions to positions in something else.

use std::ops::{Deref, Range};

use smallvec::SmallVec;
use warpline_lang::program::MAX_LEN;

/// In a shape given to [`reshape`](crate::Array::reshape), the one length that follows from the others.
pub const INFER: usize = usize::MAX;

pub(crate) type Lengths = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// An array's shape. Each operation copies and drops one, which a `SmallVec` takes far longer to do.
#[derive(Clone)]
pub(crate) enum Shape {
    Short { rank: u8, lengths: [usize; 4] },
    Long(Box<[usize]>),
}

impl From<&[usize]> for Shape {
    fn from(shape: &[usize]) -> Self {
        match shape.len() {
            rank @ ..=4 => {
                let lengths = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
                Self::Short { rank: rank as u8, lengths }
            }
            _ => Self::Long(shape.into()),
        }
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match self {
            Self::Short { rank, lengths } => &lengths[..usize::from(*rank)],
            Self::Long(lengths) => lengths,
        }
    }
}

/// The number of elements, unless the shape is too large for any device. Empty axes do not excuse
/// the others, so that no product of lengths overflows.
pub(crate) fn checked_len(shape: &[usize]) -> Option<usize> {
    let nonempty = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis.max(1)))?;
    (nonempty as u64 <= MAX_LEN).then(|| shape.iter().product())
}

/// The shape that both of these broadcast to, by NumPy's rule.
pub(crate) fn broadcast(left: &[usize], right: &[usize]) -> Option<Lengths> {
    let (longer, shorter) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Lengths::from_slice(longer);
    for (axis, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        match (*axis, other) {
            (1, _) => *axis = other,
            (same, _) if same == other || other == 1 => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// `wanted` with its [`INFER`] filled in, if it then has `len` elements.
pub(crate) fn resolve(wanted: &[usize], len: usize) -> Option<Lengths> {
    let mut shape = Lengths::from_slice(wanted);
    if let Some(unknown) = shape.iter().position(|&axis| axis == INFER) {
        shape[unknown] = 1;
        shape[unknown] = len.checked_div(checked_len(&shape)?)?;
    }
    (checked_len(&shape)? == len).then_some(shape)
}

/// Whether these strides go through adjacent positions in row-major order.
pub(crate) fn is_contiguous(shape: &[usize], strides: &[isize]) -> bool {
    let mut expected = 1;
    let mut follows = |(&len, &stride): (&usize, &isize)| {
        let fits = len == 1 || stride == expected;
        expected *= len as isize;
        fits
    };
    shape.contains(&0) || shape.iter().zip(strides).rev().all(&mut follows)
}

/// The element at `index` is at position `offset + index · strides`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Lengths,
    pub strides: Strides,
    pub offset: usize,
}

impl Layout {
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides: Strides = smallvec::smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { shape: shape.into(), strides, offset: 0 }
    }

    /// Repeats the elements to fill a shape that this one broadcasts to.
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let mut strides: Strides = smallvec::smallvec![0; shape.len() - self.shape.len()];
        strides.extend(
            self.shape.iter().zip(&self.strides).map(|(&len, &stride)| if len == 1 { 0 } else { stride }),
        );
        Self { shape: shape.into(), strides, offset: self.offset }
    }

    /// The same map over the fewest axes.
    pub fn coalesced(&self) -> Self {
        let mut merged = Self { shape: Lengths::new(), strides: Strides::new(), offset: self.offset };
        for (&len, &stride) in self.shape.iter().zip(&self.strides).filter(|&(&len, _)| len != 1) {
            match (merged.shape.last_mut(), merged.strides.last_mut()) {
                (Some(outer_len), Some(outer)) if *outer == stride * len as isize => {
                    (*outer_len, *outer) = (*outer_len * len, stride)
                }
                _ => {
                    merged.shape.push(len);
                    merged.strides.push(stride);
                }
            }
        }
        merged
    }

    /// Whether the positions are `offset`, `offset + 1` and so on.
    pub fn is_contiguous(&self) -> bool {
        is_contiguous(&self.shape, &self.strides)
    }

    /// Whether it leaves every position as it is.
    pub fn is_identity(&self) -> bool {
        self.offset == 0 && self.is_contiguous()
    }

    /// From the lowest position to past the highest.
    pub fn span(&self) -> Range<usize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&len, &stride)| (len as isize - 1) * stride);
        reaches.fold(self.offset..self.offset + 1, |span, reach| {
            span.start.wrapping_add_signed(reach.min(0))..span.end.wrapping_add_signed(reach.max(0))
        })
    }

    /// Whether two indices may have one position: some axis does not step over all those with shorter steps.
    pub fn may_repeat(&self) -> bool {
        let axes = self.shape.iter().zip(&self.strides).filter(|&(&len, _)| len > 1);
        let mut axes: Vec<_> = axes.map(|(&len, stride)| (stride.unsigned_abs(), len)).collect();
        warpline_ir::sort_by_key(&mut axes, |&(step, _)| [step as u64]);
        let extend =
            |reach: usize, (step, len): (usize, usize)| (step > reach).then(|| reach + step * (len - 1));
        !self.shape.contains(&0) && axes.into_iter().try_fold(0, extend).is_none()
    }

    /// Where a slice or a diagonal is, which `part` picks by row-major positions within this shape.
    pub fn part(&self, part: &Self) -> Self {
        if part.shape.contains(&0) {
            return Self::contiguous(&part.shape);
        }
        let place = |position: usize| {
            let along = |(rest, place): (usize, isize), (&len, &stride): (&usize, &isize)| {
                (rest / len, place + (rest % len) as isize * stride)
            };
            self.shape.iter().zip(&self.strides).rev().fold((position, self.offset as isize), along).1
        };
        let first = place(part.offset);
        let step = |(&len, &stride): (&usize, &isize)| {
            if len > 1 { place(part.offset.wrapping_add_signed(stride)) - first } else { 1 }
        };
        let strides = part.shape.iter().zip(&part.strides).map(step).collect();
        Self { shape: part.shape.clone(), strides, offset: first as usize }
    }

    /// The same elements with these axes, in this order.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// `len` indices of an axis, which start at `start` and are `step` apart. They must exist.
    pub fn narrowed(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        if len > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        // A step that is never taken can be of any size.
        self.strides[axis] *= if len > 1 { step } else { 1 };
        self.shape[axis] = len;
        self
    }
}
