//! The segments that hold several things, with gaps between them: the `.const` variables and the heap.

use std::ops::Range;

use super::Linked;
use crate::kernel::lock;

/// What an access that strays was most likely meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The `.const` variable's name. A block from `malloc` has none.
    pub name: Option<String>,
    /// Its bytes in the segment.
    pub offsets: Range<u64>,
    /// Whether it is a block that has been freed, and holds the access.
    pub is_freed: bool,
}

impl Linked {
    /// Whether a segment has bytes that belong to nothing.
    pub fn has_gaps(&self, segment: usize) -> bool {
        self.constants == Some(segment) || self.heap.as_ref().is_some_and(|&(heap, _)| heap == segment)
    }

    /// The piece that an access to a segment misses, or `None` if it lies within one.
    pub fn missed(&self, segment: usize, access: Range<u64>) -> Option<Piece> {
        if let Some((_, heap)) = self.heap.as_ref().filter(|&&(heap, _)| heap == segment) {
            let (offsets, is_freed) = lock(heap).missed(&access)?;
            return Some(Piece { name: None, offsets, is_freed });
        }
        let pieces = &self.constant_pieces;
        let after = pieces.partition_point(|(_, offsets)| offsets.start <= access.start);
        let neighbours = pieces.iter().skip(after.saturating_sub(1)).take(2);
        let (name, offsets) = neighbours.min_by_key(|(_, offsets)| excess(offsets, &access))?;
        (self.constants == Some(segment) && excess(offsets, &access) > 0).then(|| Piece {
            name: Some(name.clone()),
            offsets: offsets.clone(),
            is_freed: false,
        })
    }
}

/// How far an access reaches out of a piece.
pub(crate) fn excess(piece: &Range<u64>, access: &Range<u64>) -> u64 {
    piece.start.saturating_sub(access.start).max(access.end.saturating_sub(piece.end))
}
