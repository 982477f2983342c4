//! Follows addresses through block parameters, to learn their space and whether they are read-only.
//!
//! Within straight-line code the simplifier does the same for spaces, by moving `ToGeneric` outward
//! until a load or store absorbs it.

use rustc_hash::FxHashMap;

use super::edit::recode_parameters;
use super::expression::Expression;
use crate::{Access, Function, Op, Space, Table, Type, Value};

/// What an address was derived from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin<T> {
    /// Nothing has reached it yet.
    Unset,
    Known(T),
    Unknown,
}

impl<T: Copy + Eq> Origin<T> {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, origin) | (origin, Self::Unset) => origin,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }
}

/// Traces each value back through offsets, selects and block parameters to the given sources.
pub(super) fn origins<T: Copy + Eq>(
    function: &Function,
    sources: impl IntoIterator<Item = (Value, T)>,
) -> Table<Value, Origin<T>> {
    let mut origins: Table<Value, Origin<T>> = vec![Origin::Unknown; function.value_count()].into();
    for &parameter in function.blocks.values().skip(1).flat_map(|block| &block.parameters) {
        origins[parameter] = Origin::Unset;
    }
    sources.into_iter().for_each(|(value, source)| origins[value] = Origin::Known(source));
    let mut again = true;
    while std::mem::take(&mut again) {
        for (id, block) in function.blocks.iter() {
            for instruction in &block.instructions {
                let origin = match (&instruction.op, &instruction.arguments[..]) {
                    (Op::Offset, &[address, _]) => origins[address],
                    (Op::Select, &[_, a, b]) => origins[a].meet(origins[b]),
                    _ => continue,
                };
                origins[instruction.results[0]] = origin;
            }
            for edge in block.terminator.edges() {
                for (&parameter, &argument) in
                    function.blocks[edge.block].parameters.iter().zip(&edge.arguments)
                {
                    let origin = origins[parameter].meet(origins[argument]);
                    again |= std::mem::replace(&mut origins[parameter], origin) != origin && edge.block <= id;
                }
            }
        }
    }
    origins
}

/// Makes block parameters hold addresses in a space instead of generic ones. Returns whether any do.
pub(super) fn infer(function: &mut Function) -> bool {
    let parameters = function.blocks.values().skip(1).flat_map(|block| &block.parameters).copied();
    let mut parameters: Vec<Value> =
        parameters.filter(|&value| function.type_of(value) == Type::I64).collect();
    if parameters.is_empty() {
        return false;
    }
    let conversions = function.instructions().filter_map(|instruction| match instruction.op {
        Op::ToGeneric(space) => Some((instruction.results[0], space)),
        _ => None,
    });
    let origins = origins(function, conversions);
    parameters.retain(|&parameter| matches!(origins[parameter], Origin::Known(_)));
    if parameters.is_empty() {
        return false;
    }
    let replacements: FxHashMap<_, _> =
        parameters.into_iter().map(|parameter| (parameter, function.new_value(Type::I64))).collect();
    let space = |parameter| match origins[parameter] {
        Origin::Known(space) => space,
        _ => unreachable!("only parameters with a known space are replaced"),
    };
    recode_parameters(
        function,
        &replacements,
        |parameter, address| Expression::FromGeneric(space(parameter), address),
        |parameter, address| Expression::ToGeneric(space(parameter), address),
    );
    true
}

/// Marks the loads from a kernel's read-only parameters.
pub(super) fn mark_read_only(function: &mut Function) {
    if function.read_only.is_empty() {
        return;
    }
    let origins = origins(function, function.read_only.iter().map(|&parameter| (parameter, ())));
    for instruction in function.blocks.values_mut().flat_map(|block| &mut block.instructions) {
        if let Op::Load(Space::Global, access @ Access::Plain) = &mut instruction.op
            && origins[instruction.arguments[0]] == Origin::Known(())
        {
            *access = Access::ReadOnly;
        }
    }
}
