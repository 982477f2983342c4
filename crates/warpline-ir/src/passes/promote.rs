//! Promotes slots to SSA values, when they are only loaded and stored at constant offsets.
//!
//! Each offset and type at which a slot is accessed is a *view*, and a variable of its own. A store
//! updates every view that it overlaps, so the variants of an enum can share bytes, and the updates
//! of views that nobody reads are dead code.

use super::edit::Substitution;
use super::expression::Expression;
use super::ssa::{Renamer, Variables};
use crate::flow::Flow;
use crate::{
    Access, BinaryOp, BlockId, Conversion, Function, Instruction, LocationId, Op, SlotId, Space, Table, Type,
    Value,
};

/// Returns whether any slot was promoted. One whose address was only held in promoted slots follows.
pub(super) fn slots(function: &mut Function) -> bool {
    let mut flow = None;
    while !function.slots.is_empty() {
        let survey = Survey::new(function);
        if !survey.pinned.contains(&false) {
            break;
        }
        let flow = flow.get_or_insert_with(|| Flow::new(function));
        rewrite(function, flow, survey);
    }
    flow.is_some()
}

/// An address at a known offset in a slot.
#[derive(Clone, Copy)]
struct Place {
    slot: SlotId,
    offset: i32,
    space: Space,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct View {
    slot: SlotId,
    offset: u32,
    ty: Type,
}

impl View {
    fn key(&self) -> (SlotId, u32, u8) {
        (self.slot, self.offset, self.ty as u8)
    }

    fn end(&self) -> u32 {
        self.offset + self.ty.size()
    }
}

/// How a function uses its slots.
struct Survey {
    places: Table<Value, Option<Place>>,
    /// For each slot, whether it must stay in memory.
    pinned: Vec<bool>,
    /// Each scalar load and store, in order, with whether it is a store.
    accesses: Vec<(View, BlockId, bool)>,
}

impl Survey {
    fn new(function: &Function) -> Self {
        let places = vec![None; function.value_count()].into();
        let mut survey = Self { places, pinned: vec![false; function.slots.len()], accesses: Vec::new() };
        for (id, block) in function.blocks.iter() {
            for instruction in &block.instructions {
                let understood = usize::from(survey.follow(function, id, instruction).is_some());
                instruction.arguments[understood..].iter().for_each(|&value| survey.escape(value));
                if let Op::SlotAddress(slot) = instruction.op {
                    survey.places[instruction.results[0]] =
                        Some(Place { slot, offset: 0, space: Space::Local });
                }
            }
            block.terminator.uses().for_each(|value| survey.escape(value));
        }
        survey
    }

    fn escape(&mut self, value: Value) {
        if let Some(place) = self.places[value] {
            self.pinned[usize::from(place.slot)] = true;
        }
    }

    /// Succeeds if the first argument is a place, and the instruction's use of it is understood.
    fn follow(&mut self, function: &Function, block: BlockId, instruction: &Instruction) -> Option<()> {
        let place = self.places[*instruction.arguments.first()?]?;
        let result = match instruction.op {
            Op::Offset => {
                let bytes = i32::try_from(function.as_constant(instruction.arguments[1])? as i64).ok()?;
                Place { offset: place.offset.checked_add(bytes)?, ..place }
            }
            Op::ToGeneric(space) if space == place.space => Place { space: Space::Generic, ..place },
            Op::FromGeneric(Space::Local) if place.space == Space::Generic => {
                Place { space: Space::Local, ..place }
            }
            Op::Load(space, Access::Plain | Access::ReadOnly) | Op::Store(space, Access::Plain)
                if space == place.space =>
            {
                let is_store = instruction.results.is_empty();
                let values = if is_store { &instruction.arguments[1..] } else { &instruction.results[..] };
                let mut offset = u32::try_from(place.offset).ok()?;
                for &value in values {
                    let view = View { slot: place.slot, offset, ty: function.type_of(value) };
                    offset = Some(view.end()).filter(|&end| end <= function.slots[place.slot].size)?;
                    self.accesses.push((view, block, is_store));
                }
                return Some(());
            }
            _ => return None,
        };
        self.places[instruction.results[0]] = Some(result);
        Some(())
    }

    fn is_promoted(&self, value: Option<&Value>) -> bool {
        let place = value.and_then(|&value| self.places[value]);
        place.is_some_and(|place| !self.pinned[usize::from(place.slot)])
    }
}

/// The indices of the views that share bytes with the one at `index`, itself included.
fn overlapping(views: &[View], index: usize) -> impl Iterator<Item = usize> {
    let view = views[index];
    let is_near = move |&other: &usize| {
        views[other].slot == view.slot && views[other].offset.abs_diff(view.offset) < Type::I64.size()
    };
    let near = (0..index).rev().take_while(is_near).chain((index..views.len()).take_while(is_near));
    near.filter(move |&other| views[other].offset < view.end() && view.offset < views[other].end())
}

fn rewrite(function: &mut Function, flow: &Flow, mut survey: Survey) {
    let mut accesses = std::mem::take(&mut survey.accesses);
    accesses.retain(|(view, ..)| !survey.pinned[usize::from(view.slot)]);
    let mut views: Vec<View> = accesses.iter().map(|&(view, ..)| view).collect();
    views.sort_unstable_by_key(View::key);
    views.dedup();
    let find = |view: View| views.partition_point(|other| other.key() < view.key());
    let mut variables = Variables::default();
    views.iter().for_each(|view| _ = variables.add(view.ty));
    for (view, block, is_store) in accesses {
        if !is_store {
            variables.note_read(find(view), block);
            continue;
        }
        for other in overlapping(&views, find(view)) {
            if !covers(view, views[other]) {
                variables.note_read(other, block);
            }
            variables.note_write(other, block);
        }
    }

    let kept: Table<SlotId, SlotId> = function.slots.retain(&survey.pinned);
    let renamer = variables.place(function, flow);
    let mut rewriter = Rewriter { function, renamer, output: Vec::new(), location: None };
    let mut loaded = Substitution::default();
    for block in flow.dominator_preorder() {
        rewriter.renamer.enter(flow, block);
        let mut instructions = std::mem::take(&mut rewriter.function.blocks[block].instructions);
        rewriter.output.reserve(instructions.len());
        for mut instruction in instructions.drain(..) {
            if !survey.is_promoted(instruction.arguments.first().or(instruction.results.first())) {
                if let Op::SlotAddress(slot) = &mut instruction.op {
                    *slot = kept[*slot];
                }
                loaded.resolve_all(&mut instruction.arguments);
                rewriter.output.push(instruction);
                continue;
            }
            let values = match instruction.op {
                Op::Load(..) => &instruction.results[..],
                Op::Store(..) => &instruction.arguments[1..],
                _ => continue,
            };
            let place = survey.places[instruction.arguments[0]].expect("the address is a promoted place");
            rewriter.location = instruction.location;
            for (index, &value) in (0..).zip(values) {
                let ty = rewriter.function.type_of(value);
                let view =
                    find(View { slot: place.slot, offset: place.offset as u32 + index * ty.size(), ty });
                if instruction.results.is_empty() {
                    rewriter.store(&views, view, loaded.resolve(value));
                } else {
                    loaded.replace(value, rewriter.renamer.read(rewriter.function, view));
                }
            }
        }
        let body = &mut rewriter.function.blocks[block];
        body.instructions = std::mem::replace(&mut rewriter.output, instructions);
        body.terminator.map_uses(|value| loaded.resolve(value));
        rewriter.renamer.leave(rewriter.function, block);
    }
}

fn covers(stored: View, other: View) -> bool {
    stored.offset <= other.offset && other.end() <= stored.end()
}

struct Rewriter<'a> {
    function: &'a mut Function,
    renamer: Renamer,
    output: Vec<Instruction>,
    location: Option<LocationId>,
}

impl Rewriter<'_> {
    fn store(&mut self, views: &[View], index: usize, value: Value) {
        let stored = views[index];
        for other in overlapping(views, index) {
            let view = views[other];
            let updated = if other == index { value } else { self.overlay(stored, value, view, other) };
            self.renamer.write(other, updated);
        }
    }

    /// What `view` holds after `value` is written to `stored`. Memory is little-endian.
    fn overlay(&mut self, stored: View, value: Value, view: View, variable: usize) -> Value {
        let integer = view.ty.as_integer();
        let distance = u64::from(8 * stored.offset.abs_diff(view.offset));
        let bits = self.reinterpret(value, stored.ty.as_integer());
        let (mut bits, written) = if stored.offset < view.offset {
            let bits = self.binary(BinaryOp::ShiftRightUnsigned, bits, distance);
            (self.reinterpret(bits, integer), stored.ty.mask() >> distance)
        } else {
            let bits = self.reinterpret(bits, integer);
            (self.binary(BinaryOp::ShiftLeft, bits, distance), stored.ty.mask() << distance)
        };
        if !covers(stored, view) {
            let old = self.renamer.read(self.function, variable);
            let old = self.reinterpret(old, integer);
            let untouched = self.binary(BinaryOp::And, old, !written);
            bits = self.emit(Expression::Binary(BinaryOp::Or, untouched, bits));
        }
        self.reinterpret(bits, view.ty)
    }

    /// Converts between types of one size, or between integers.
    fn reinterpret(&mut self, value: Value, to: Type) -> Value {
        let from = self.function.type_of(value);
        let conversion = match from.size().cmp(&to.size()) {
            _ if from == to => return value,
            std::cmp::Ordering::Less => Conversion::ZeroExtend,
            std::cmp::Ordering::Equal => Conversion::Bitcast,
            std::cmp::Ordering::Greater => Conversion::Truncate,
        };
        self.emit(Expression::Convert(conversion, value, to))
    }

    fn binary(&mut self, op: BinaryOp, value: Value, bits: u64) -> Value {
        let constant = self.function.constant(self.function.type_of(value), bits);
        self.emit(Expression::Binary(op, value, constant))
    }

    fn emit(&mut self, expression: Expression) -> Value {
        let result = self.function.new_value(expression.result_type(self.function));
        self.output.push(expression.instruction(result, self.location));
        result
    }
}
