//! Promotes slots to SSA values, when they are only loaded and stored at constant offsets.
//!
//! Each offset and type at which a slot is accessed is a *view*, and a variable of its own. A store
//! updates every view that it overlaps, so the variants of an enum can share bytes, and the updates
//! of views that nobody reads are dead code.
//!
//! A slot that is also loaded at computed offsets stays in memory and keeps its stores, but its other
//! loads are replaced all the same. That frees the counter of an iterator that owns its array, so the
//! loop can be unrolled and the rest promoted.

use super::edit::Substitution;
use super::expression::Expression;
use super::ssa::{Renamer, Variables};
use crate::flow::Flow;
use crate::{
    Access, BinaryOp, BlockId, Conversion, Function, Instruction, LocationId, Op, SlotId, Space, Table, Type,
    Value,
};

/// Returns whether anything was promoted. A slot whose address was only held in promoted slots follows.
pub(super) fn slots(function: &mut Function) -> bool {
    let mut flow = None;
    while !function.slots.is_empty() {
        let survey = Survey::new(function);
        if !survey.has_work() {
            break;
        }
        let flow = flow.get_or_insert_with(|| Flow::new(function));
        rewrite(function, flow, survey);
    }
    flow.is_some()
}

/// An address in a slot.
#[derive(Clone, Copy)]
struct Place {
    slot: SlotId,
    /// `None` if it is computed.
    offset: Option<i32>,
    space: Space,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct View {
    slot: SlotId,
    offset: u32,
    ty: Type,
}

impl View {
    fn key(&self) -> [u64; 3] {
        [self.slot.0.into(), self.offset.into(), self.ty as u64]
    }

    fn end(&self) -> u32 {
        self.offset + self.ty.size()
    }
}

/// What happens to a slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Promoted,
    /// It stays for its loads at computed offsets.
    Mirrored,
    Untouched,
}

/// How a function uses its slots.
struct Survey {
    places: Table<Value, Option<Place>>,
    fates: Table<SlotId, Fate>,
    /// Each scalar load and store, in order, with whether it is a store.
    accesses: Vec<(View, BlockId, bool)>,
}

impl Survey {
    fn new(function: &Function) -> Self {
        let places = vec![None; function.value_count()].into();
        let mut survey =
            Self { places, fates: vec![Fate::Promoted; function.slots.len()].into(), accesses: Vec::new() };
        for (id, block) in function.blocks.iter() {
            for instruction in &block.instructions {
                let understood = usize::from(survey.follow(function, id, instruction).is_some());
                instruction.arguments[understood..].iter().for_each(|&value| survey.escape(value));
                if let Op::SlotAddress(slot) = instruction.op {
                    survey.places[instruction.results[0]] =
                        Some(Place { slot, offset: Some(0), space: Space::Local });
                }
            }
            block.terminator.uses().for_each(|value| survey.escape(value));
        }
        survey
    }

    fn escape(&mut self, value: Value) {
        if let Some(place) = self.places[value] {
            self.fates[place.slot] = Fate::Untouched;
        }
    }

    /// Succeeds if the first argument is a place, and the instruction's use of it is understood.
    fn follow(&mut self, function: &Function, block: BlockId, instruction: &Instruction) -> Option<()> {
        let place = self.places[*instruction.arguments.first()?]?;
        let result = match instruction.op {
            Op::Offset => {
                let bytes = function
                    .as_constant(instruction.arguments[1])
                    .and_then(|bits| i32::try_from(bits as i64).ok());
                Place {
                    offset: place.offset.zip(bytes).and_then(|(offset, bytes)| offset.checked_add(bytes)),
                    ..place
                }
            }
            Op::ToGeneric(space) if space == place.space => Place { space: Space::Generic, ..place },
            Op::FromGeneric(Space::Local) if place.space == Space::Generic => {
                Place { space: Space::Local, ..place }
            }
            Op::Load(..) if place.offset.is_none() => {
                self.fates[place.slot] = self.fates[place.slot].max(Fate::Mirrored);
                return Some(());
            }
            Op::Load(space, Access::Plain | Access::ReadOnly) | Op::Store(space, Access::Plain)
                if space == place.space =>
            {
                let is_store = instruction.results.is_empty();
                let values = if is_store { &instruction.arguments[1..] } else { &instruction.results[..] };
                let mut offset = u32::try_from(place.offset?).ok()?;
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

    fn has_work(&self) -> bool {
        self.fates.values().any(|&fate| fate == Fate::Promoted)
            || self
                .accesses
                .iter()
                .any(|&(view, _, is_store)| !is_store && self.fates[view.slot] == Fate::Mirrored)
    }

    /// The place that an instruction accesses or computes an address in, with its slot's fate.
    fn subject(&self, instruction: &Instruction) -> Option<(Place, Fate)> {
        let place = self.places[*instruction.arguments.first().or(instruction.results.first())?]?;
        Some((place, self.fates[place.slot])).filter(|&(_, fate)| fate != Fate::Untouched)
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
    accesses.retain(|(view, ..)| survey.fates[view.slot] != Fate::Untouched);
    let mut views: Vec<View> = accesses.iter().map(|&(view, ..)| view).collect();
    crate::sort_by_key(&mut views, View::key);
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

    let stays: Vec<bool> = survey.fates.values().map(|&fate| fate != Fate::Promoted).collect();
    let kept: Table<SlotId, SlotId> = function.slots.retain(&stays);
    let renamer = variables.place(function, flow);
    let mut rewriter = Rewriter { function, renamer, output: Vec::new(), location: None };
    let mut loaded = Substitution::default();
    for block in flow.dominator_preorder() {
        rewriter.renamer.enter(flow, block);
        let mut instructions = std::mem::take(&mut rewriter.function.blocks[block].instructions);
        rewriter.output.reserve(instructions.len());
        for mut instruction in instructions.drain(..) {
            let subject = survey.subject(&instruction);
            let mut stays = subject.is_none_or(|(_, fate)| fate == Fate::Mirrored);
            loaded.resolve_all(&mut instruction.arguments);
            rewriter.location = instruction.location;
            let view = |slot, offset: i32, index: u32, ty: Type| {
                find(View { slot, offset: offset as u32 + index * ty.size(), ty })
            };
            match (&mut instruction.op, subject) {
                (Op::SlotAddress(slot), _) => *slot = kept[*slot],
                (Op::Load(..), Some((Place { slot, offset: Some(offset), .. }, _))) => {
                    for (index, &result) in (0..).zip(&instruction.results) {
                        let view = view(slot, offset, index, rewriter.function.type_of(result));
                        loaded.replace(result, rewriter.renamer.read(rewriter.function, view));
                    }
                    stays = false;
                }
                (Op::Store(..), Some((Place { slot, offset: Some(offset), .. }, _))) => {
                    for (index, &value) in (0..).zip(&instruction.arguments[1..]) {
                        rewriter.store(
                            &views,
                            view(slot, offset, index, rewriter.function.type_of(value)),
                            value,
                        );
                    }
                }
                _ => {}
            }
            if stays {
                rewriter.output.push(instruction);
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
