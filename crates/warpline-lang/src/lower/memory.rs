//! Moves values between registers and memory.

use warpline_ir::{self as ir, Access, BinaryOp, Comparison, Conversion, Op, Space, Type};

use super::value::Ownership;
use super::{Lowering, Operand, Place, Value};
use crate::ty::{Enum, Field, Scalar, Ty, field_parts};

/// The most parts that are copied through registers; a larger value is copied by a loop.
pub(super) const MOST_PARTS: usize = 256;

/// The bytes of the widest load or store.
pub const WIDEST_ACCESS: usize = 16;

/// How many bytes at a time a value at this alignment can move, and the type of its parts. `None` if
/// its parts are not all alike and adjacent, or if they can only move one by one.
fn wide_access(ty: &Ty, align: usize) -> Option<(usize, Type)> {
    if align < 2 || ty.holds(&|ty| matches!(ty, Ty::Enum(_) | Ty::Pointer(_))) {
        return None;
    }
    let (parts, size) = (ty.parts(), ty.layout().size);
    let &(_, part) = parts.first()?;
    let step = part.size() as usize;
    let is_packed = parts.iter().enumerate().all(|(position, &found)| found == (position * step, part));
    let bytes = align.min(WIDEST_ACCESS).min(1 << (parts.len() * step).trailing_zeros());
    (is_packed && parts.len() * step <= size && bytes > step).then_some((bytes, part))
}

/// The type of the registers that a wide access moves: an access has at most four.
fn carrier(part: Type, bytes: usize) -> Type {
    if part.size() >= 4 { part } else { Scalar::integer(bytes.min(4), false).register() }
}

impl Lowering {
    /// A fresh slot.
    pub fn allocate(&mut self, ty: Ty) -> Place {
        let layout = ty.layout();
        let current = std::mem::replace(&mut self.builder.block, ir::Function::ENTRY);
        let slot = self.builder.slot(u32::try_from(layout.size).unwrap_or(u32::MAX), layout.align as u32);
        let address = self.builder.generic(Space::Local, slot);
        self.builder.block = current;
        Place { ownership: Ownership::Temporary, ..Place::new(ty, address) }
    }

    /// A part as the integer that memory holds.
    pub fn part_to_integer(&mut self, part: ir::Value) -> ir::Value {
        match self.builder.type_of(part) {
            Type::Bool => self.builder.resize(part, Type::I8, false),
            ty if ty.is_float() => self.builder.convert(Conversion::Bitcast, part, ty.as_integer()),
            _ => part,
        }
    }

    /// The part of type `ty` in the low bits of an integer. Any bits make a valid `bool`.
    pub(crate) fn part_from_integer(&mut self, bits: ir::Value, ty: Type) -> ir::Value {
        let bits = self.builder.resize(bits, ty.as_integer(), false);
        match ty {
            Type::Bool => self.builder.compare_constant(Comparison::NotEqual, bits, 0),
            ty if ty.is_float() => self.builder.convert(Conversion::Bitcast, bits, ty),
            _ => bits,
        }
    }

    /// Reads a value.
    pub fn load(&mut self, place: &Place) -> Value {
        self.load_aligned(place, place.ty.layout().align, Access::Plain)
    }

    /// Reads a value whose address has this alignment, in accesses as wide as that allows.
    pub fn load_aligned(&mut self, place: &Place, align: usize, access: Access) -> Value {
        let mut parts = ir::Values::new();
        self.load_parts(&place.ty, place.address, align, access, &mut parts);
        Value { ty: place.ty.clone(), parts }
    }

    fn load_parts(
        &mut self,
        ty: &Ty,
        address: ir::Value,
        align: usize,
        access: Access,
        parts: &mut ir::Values,
    ) {
        if let Some((bytes, part)) = wide_access(ty, align) {
            let (carrier, step) = (carrier(part, bytes), part.size() as usize);
            for offset in (0..ty.part_count() * step).step_by(bytes) {
                let at = self.builder.offset_constant(address, offset as u64);
                let types = vec![carrier; bytes / carrier.size() as usize];
                for word in self.builder.emit(Op::Load(Space::Generic, access), &[at], &types) {
                    self.unpack(word, part, parts);
                }
            }
            return;
        }
        let load_fields = |this: &mut Self, fields: &[Field], parts: &mut ir::Values| {
            for field in fields {
                let at = this.builder.offset_constant(address, field.offset as u64);
                this.load_parts(&field.ty, at, field.ty.layout().align, access, parts);
            }
        };
        match ty {
            Ty::Record(record) => load_fields(self, &record.fields, parts),
            Ty::Enum(enumeration) => {
                parts.push(self.load_tag(address, enumeration));
                enumeration.variants.iter().for_each(|variant| load_fields(self, &variant.fields, parts));
            }
            Ty::Array(element, len) => {
                let layout = element.layout();
                for index in 0..*len {
                    let at = self.builder.offset_constant(address, (index * layout.size) as u64);
                    self.load_parts(element, at, layout.align, access, parts);
                }
            }
            _ => {
                for (offset, part) in ty.parts() {
                    let at = self.builder.offset_constant(address, offset as u64);
                    let stored = if part == Type::Bool { Type::I8 } else { part };
                    let word = self.builder.value(Op::Load(Space::Generic, access), &[at], stored);
                    self.unpack(word, part, parts);
                }
            }
        }
    }

    /// Appends the parts of type `part` that a register holds.
    pub(crate) fn unpack(&mut self, word: ir::Value, part: Type, parts: &mut ir::Values) {
        let carrier = self.builder.type_of(word);
        if carrier == part {
            return parts.push(word);
        }
        for shift in (0..u64::from(carrier.bits())).step_by(8 * part.size() as usize) {
            let bits = self.builder.binary_constant(BinaryOp::ShiftRightUnsigned, word, shift);
            parts.push(self.part_from_integer(bits, part));
        }
    }

    /// The register of type `carrier` that holds these parts.
    pub(crate) fn pack(&mut self, parts: &[ir::Value], carrier: Type) -> ir::Value {
        let part = self.builder.type_of(parts[0]);
        if part == carrier {
            return parts[0];
        }
        let mut word = self.builder.constant(carrier, 0);
        for (shift, &part) in (0..).step_by(8 * part.size() as usize).zip(parts) {
            let bits = self.part_to_integer(part);
            let bits = self.builder.resize(bits, carrier, false);
            let bits = self.builder.binary_constant(BinaryOp::ShiftLeft, bits, shift);
            word = self.builder.binary(BinaryOp::Or, word, bits);
        }
        word
    }

    /// Reads an enum's tag. Memory that other threads can write may hold any bits, and those that
    /// name no variant are read as the last.
    pub(super) fn load_tag(&mut self, address: ir::Value, enumeration: &Enum) -> ir::Value {
        let register = enumeration.tag.register();
        let tag = self.builder.load(Space::Generic, register, address);
        let tags: Vec<u64> = enumeration.variants.iter().map(|variant| variant.discriminant).collect();
        let (&last, others) = tags.split_last().expect("an enum has a variant");
        if !enumeration.layout.is_hosts {
            return tag;
        }
        if tags.iter().copied().eq(0..tags.len() as u64) {
            return self.builder.binary_constant(BinaryOp::MinUnsigned, tag, last);
        }
        let last = self.builder.constant(register, last);
        others.iter().fold(last, |valid, &known| {
            let is_known = self.builder.compare_constant(Comparison::Equal, tag, known);
            self.builder.select(is_known, tag, valid)
        })
    }

    /// Writes a value.
    pub fn store(&mut self, place: &Place, value: &Value) {
        self.store_aligned(place, place.ty.layout().align, value);
    }

    /// Writes a value to an address of this alignment, in accesses as wide as that allows.
    pub fn store_aligned(&mut self, place: &Place, align: usize, value: &Value) {
        self.store_parts(&place.ty, place.address, align, &value.parts);
    }

    fn store_parts(&mut self, ty: &Ty, address: ir::Value, align: usize, parts: &[ir::Value]) {
        if let Some((bytes, part)) = wide_access(ty, align) {
            let (carrier, step) = (carrier(part, bytes), part.size() as usize);
            for (offset, parts) in (0..).step_by(bytes).zip(parts.chunks(bytes / step)) {
                let mut arguments = vec![self.builder.offset_constant(address, offset)];
                arguments.extend(
                    parts.chunks(carrier.size() as usize / step).map(|parts| self.pack(parts, carrier)),
                );
                self.builder.effect(Op::Store(Space::Generic, Access::Plain), &arguments);
            }
            return;
        }
        let store_fields = |this: &mut Self, fields: &[Field], parts: &[ir::Value]| {
            for (position, field) in fields.iter().enumerate() {
                let at = this.builder.offset_constant(address, field.offset as u64);
                this.store_parts(
                    &field.ty,
                    at,
                    field.ty.layout().align,
                    &parts[field_parts(fields, position)],
                );
            }
        };
        match ty {
            Ty::Record(record) => store_fields(self, &record.fields, parts),
            Ty::Enum(enumeration) => {
                self.builder.store(Space::Generic, address, parts[0]);
                for (position, variant) in
                    enumeration.variants.iter().enumerate().filter(|(_, v)| !v.fields.is_empty())
                {
                    let own = &parts[enumeration.variant_parts(position)];
                    if enumeration.layout.is_hosts {
                        // The variants overlap, so only the right one may be written.
                        let after = self.builder.new_block();
                        let is_it =
                            self.builder.compare_constant(Comparison::Equal, parts[0], variant.discriminant);
                        self.continue_if(is_it, after);
                        store_fields(self, &variant.fields, own);
                        self.fall_into(after);
                    } else {
                        store_fields(self, &variant.fields, own);
                    }
                }
            }
            Ty::Array(element, _) => {
                let layout = element.layout();
                for (index, parts) in parts.chunks(element.part_count().max(1)).enumerate() {
                    let at = self.builder.offset_constant(address, (index * layout.size) as u64);
                    self.store_parts(element, at, layout.align, parts);
                }
            }
            _ => {
                for ((offset, ty), &part) in ty.parts().into_iter().zip(parts) {
                    let at = self.builder.offset_constant(address, offset as u64);
                    let part = if ty == Type::Bool { self.part_to_integer(part) } else { part };
                    self.builder.store(Space::Generic, at, part);
                }
            }
        }
    }

    /// Writes a value, or copies one from another place.
    pub(crate) fn assign(&mut self, to: &Place, from: Operand) {
        match from {
            Operand::Place(from) if from.ty.part_count() > MOST_PARTS => {
                let layout = from.ty.layout();
                let word = Ty::from(Scalar::integer(layout.align.min(8), false));
                let words = layout.size / word.layout().size;
                let [from, to] =
                    [from.address, to.address].map(|at| Place::new(word.clone().array(words), at));
                self.fill(&to, |this, index| this.element(&from, index).into());
            }
            from => {
                let value = self.read(from);
                self.store(to, &value);
            }
        }
    }

    /// Writes each element of an array, in a loop.
    pub(super) fn fill(&mut self, array: &Place, element: impl FnOnce(&mut Self, ir::Value) -> Operand) {
        let len = self.length(array);
        let filled = self.repeat(len, |this, index| {
            let (from, to) = (element(this, index), this.element(array, index));
            this.assign(&to, from);
            Ok(())
        });
        filled.expect("copying neither diverges nor fails");
    }
}
