//! Gives accesses their space, and drops loads whose results are known: from constant data, from an
//! earlier load, or from a store.

use rustc_hash::FxHashMap;

use super::Simplifier;
use crate::passes::expression::Expression;
use crate::{Access, BlockId, Instruction, Op, Space, Type, Value, Values};

/// The most writable cells that are remembered, which keeps the simplifier linear.
const MOST_CELLS: usize = 32;
/// How many offsets deep an address is followed to its object.
const DEPTH: usize = 6;

/// The place of one scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    base: Value,
    offset: u64,
    space: Space,
    ty: Type,
}

/// What writable cells hold. It is carried along straight paths only, and forgotten at any
/// instruction that may synchronise with another thread.
pub(super) type Contents = Vec<(Cell, Value)>;

#[derive(Default)]
pub(super) struct Memory {
    pub contents: Contents,
    /// What read-only cells hold, and the block that loaded each.
    read_only: FxHashMap<Cell, (Value, BlockId)>,
}

impl Simplifier<'_> {
    /// Handles an instruction that is not pure.
    pub(super) fn effect(&mut self, mut instruction: Instruction) {
        let is_load = matches!(instruction.op, Op::Load(..));
        if let Op::Load(space, _) | Op::Store(space, _) | Op::Atomic(_, space, _) = &mut instruction.op
            && let Expression::ToGeneric(source, address) = self.facts.expression(instruction.arguments[0])
            && *space == Space::Generic
            && (is_load || source != Space::Constant)
        {
            (*space, instruction.arguments[0]) = (source, address);
        }
        match instruction.op {
            Op::Load(space, access @ (Access::Plain | Access::ReadOnly)) => {
                let is_read_only = access == Access::ReadOnly || space == Space::Constant;
                let cells = self.cells(space, instruction.arguments[0], instruction.results[0]);
                let pairs = || cells.clone().zip(instruction.results.iter().copied());
                let known: Option<Values> =
                    pairs().map(|(cell, _)| self.recall(cell, is_read_only)).collect();
                if let Some(known) = known {
                    return pairs()
                        .zip(known)
                        .for_each(|((_, result), value)| self.replaced.replace(result, value));
                }
                for (cell, result) in pairs() {
                    if is_read_only {
                        self.memory.read_only.insert(cell, (result, self.block));
                    } else {
                        self.remember(cell, result);
                    }
                }
            }
            Op::Store(space, Access::Plain) => {
                let cells = self.cells(space, instruction.arguments[0], instruction.arguments[1]);
                for (cell, &value) in cells.zip(&instruction.arguments[1..]) {
                    let mut contents = std::mem::take(&mut self.memory.contents);
                    contents.retain(|&(other, _)| self.are_apart(cell, other));
                    self.memory.contents = contents;
                    self.remember(cell, value);
                }
            }
            _ => self.memory.contents.clear(),
        }
        self.output.push(instruction);
    }

    /// The cells from an address on, of the same type as `first`.
    fn cells(
        &self,
        space: Space,
        address: Value,
        first: Value,
    ) -> impl Iterator<Item = Cell> + Clone + use<> {
        let ((base, offset), ty) = (self.split_address(address), self.facts.ty(first));
        (0..).map(move |index| Cell {
            base,
            offset: offset.wrapping_add(index * u64::from(ty.size())),
            space,
            ty,
        })
    }

    fn remember(&mut self, cell: Cell, value: Value) {
        if self.memory.contents.len() == MOST_CELLS {
            self.memory.contents.remove(0);
        }
        self.memory.contents.push((cell, value));
    }

    fn recall(&mut self, cell: Cell, is_read_only: bool) -> Option<Value> {
        if !is_read_only {
            return self.memory.contents.iter().find(|(other, _)| *other == cell).map(|&(_, value)| value);
        }
        if let Some(bits) = self.constant_data(cell) {
            return Some(self.constant(cell.ty, bits));
        }
        let &(value, home) = self.memory.read_only.get(&cell)?;
        self.flow.dominates(home, self.block).then_some(value)
    }

    fn constant_data(&self, cell: Cell) -> Option<u64> {
        let Expression::GlobalAddress(id) = self.facts.expression(cell.base) else { return None };
        let global = &self.globals[id];
        let end = cell.offset.checked_add(cell.ty.size().into())?;
        let is_inside =
            global.space == Space::Constant && cell.space == Space::Constant && end <= global.size?.into();
        let byte = |index: u64| u64::from(global.data.get(index as usize).copied().unwrap_or(0));
        is_inside.then(|| (cell.offset..end).rev().fold(0, |bits, index| bits << 8 | byte(index)))
    }

    /// Whether two cells certainly share no byte.
    fn are_apart(&self, a: Cell, b: Cell) -> bool {
        if a.space != b.space {
            return a.space != Space::Generic && b.space != Space::Generic;
        }
        if a.base == b.base {
            let clears = |a: Cell, b: Cell| b.offset.wrapping_sub(a.offset) >= a.ty.size().into();
            return clears(a, b) && clears(b, a);
        }
        match (self.object(a.base), self.object(b.base)) {
            (Expression::SlotAddress(a), Expression::SlotAddress(b)) => a != b,
            // All dynamic shared variables start at one address.
            (Expression::GlobalAddress(a), Expression::GlobalAddress(b)) => {
                a != b && self.globals[a].size.or(self.globals[b].size).is_some()
            }
            _ => false,
        }
    }

    /// The expression that an address is an offset from.
    fn object(&self, address: Value) -> Expression {
        (0..DEPTH).fold(self.facts.expression(address), |expression, _| match expression {
            Expression::Offset(base, _) => self.facts.expression(base),
            other => other,
        })
    }
}
