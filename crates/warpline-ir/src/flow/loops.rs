//! Natural loops and their nesting.

use super::{Blocks, Flow};
use crate::{BlockId, Function, Table};

/// A natural loop: a header, and the blocks that it dominates and that can reach it again.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The only block that is entered from outside.
    pub header: BlockId,
    /// The source of each back edge.
    pub latches: Blocks,
    /// Every block, those of inner loops included, in reverse postorder.
    pub blocks: Vec<BlockId>,
    /// The index of the enclosing loop.
    pub parent: Option<usize>,
    /// The number of loops around the header, this one included.
    pub depth: u32,
}

/// The natural loops of a function. A cycle with several entries is not one.
#[derive(Clone, Debug)]
pub struct Loops {
    /// The loops, each before those that enclose it.
    pub loops: Vec<Loop>,
    innermost: Table<BlockId, Option<u32>>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(function: &Function, flow: &Flow) -> Self {
        let mut loops = Vec::<Loop>::new();
        let mut innermost: Table<BlockId, Option<u32>> = vec![None; function.blocks.len()].into();
        for &header in flow.order().iter().rev() {
            let sources = flow.predecessors(header).iter().copied();
            let latches: Blocks = sources.filter(|&source| flow.dominates(header, source)).collect();
            if latches.is_empty() {
                continue;
            }
            let index = loops.len();
            let mut pending = latches.clone();
            loops.push(Loop { header, latches, blocks: Vec::new(), parent: None, depth: 1 });
            innermost[header] = Some(index as u32);
            while let Some(mut block) = pending.pop() {
                if let Some(inner) = innermost[block] {
                    let mut outer = inner as usize;
                    while let Some(parent) = loops[outer].parent {
                        outer = parent;
                    }
                    if outer == index {
                        continue;
                    }
                    loops[outer].parent = Some(index);
                    block = loops[outer].header;
                } else {
                    innermost[block] = Some(index as u32);
                }
                pending.extend_from_slice(flow.predecessors(block));
            }
        }
        for index in (0..loops.len()).rev() {
            loops[index].depth += loops[index].parent.map_or(0, |parent| loops[parent].depth);
        }
        for &block in flow.order() {
            let mut next = innermost[block].map(|index| index as usize);
            while let Some(index) = next {
                loops[index].blocks.push(block);
                next = loops[index].parent;
            }
        }
        Self { loops, innermost }
    }

    /// The index of the innermost loop that holds the block. Blocks added since the analysis are in none.
    pub fn innermost(&self, block: BlockId) -> Option<usize> {
        self.innermost.get(block).copied().flatten().map(|index| index as usize)
    }

    /// The indices of the loops that hold the block, innermost first.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.innermost(block), |&index| self.loops[index].parent)
    }

    /// Whether the loop with this index holds the block.
    pub fn contains(&self, index: usize, block: BlockId) -> bool {
        self.around(block).find(|&outer| outer >= index) == Some(index)
    }

    /// A reverse postorder in which each loop's blocks are adjacent, so its exits come after it.
    pub fn contiguous_order(&self, flow: &Flow) -> Vec<BlockId> {
        let mut order = Vec::with_capacity(flow.order().len());
        let mut stack = vec![(None, flow.order().iter())];
        while let Some((current, blocks)) = stack.last_mut() {
            let Some(&block) = blocks.next() else {
                stack.pop();
                continue;
            };
            match self.innermost(block) {
                home if home == *current => order.push(block),
                Some(inner) if self.loops[inner].header == block && self.loops[inner].parent == *current => {
                    stack.push((Some(inner), self.loops[inner].blocks.iter()));
                }
                _ => {}
            }
        }
        order
    }
}
