//! Reads and writes an instruction's operands: registers, their lanes, vectors and constants.

use warpline_ir::{Register, Type};
use warpline_ptx_syntax::Span;
use warpline_ptx_syntax::tree::{self, Operand, OperandKind};

use super::{Binding, Lifter};
use crate::code::Term;
use crate::error::{Outcome, Problem};
use crate::link::literal;
use crate::mnemonic::Scalar;

impl<'a, 'u> Lifter<'a, 'u> {
    #[inline(never)]
    pub fn operand(&self, index: usize) -> Outcome<&'u Operand> {
        self.operands
            .get(index)
            .ok_or_else(|| Problem::invalid(format!("`{}` needs more operands", self.mnemonic.text)))
    }

    #[inline(never)]
    pub fn misplaced(&self, operand: &Operand) -> Problem {
        Problem::invalid(format!(
            "`{}` cannot take `{}` there",
            self.mnemonic.text,
            self.tree.text(operand.span)
        ))
    }

    /// One lane or word of a declaration.
    pub(super) fn register(&mut self, key: (usize, u32, u32), ty: Type) -> Register {
        *self.declared.entry(key).or_insert_with(|| self.registers.add(ty))
    }

    /// The lanes of a register, if that is what the name stands for. A `.b128` has two.
    pub(super) fn lanes(&mut self, name: Span) -> Option<Vec<Register>> {
        let (Binding::Variable(index), number) = self.find(self.tree.text(name))? else { return None };
        let variable = &self.tree.variables[index];
        let ty = Scalar::of(variable.ty).filter(|_| variable.space == tree::Space::Reg)?;
        let count = u32::from(variable.lanes) * ty.bits.div_ceil(64);
        Some((0..count).map(|lane| self.register((index, number, lane), ty.storage())).collect())
    }

    /// The scalar register that an operand names.
    fn named_register(&mut self, operand: &Operand) -> Option<Register> {
        match operand.kind {
            OperandKind::Name => {
                self.lanes(operand.span).filter(|lanes| lanes.len() == 1).map(|lanes| lanes[0])
            }
            OperandKind::Component { name, selector } => {
                let selector = self.tree.text(selector);
                let lane =
                    ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&lane| lane == selector)?;
                self.lanes(name)?.get(lane % 4).copied()
            }
            _ => None,
        }
    }

    #[inline(never)]
    pub fn get(&mut self, register: Register) -> Term<'a> {
        self.code.term(self.registers.read(&mut self.code.builder(), register))
    }

    /// Writes a register, if the guard allows.
    #[inline(never)]
    pub fn set(&mut self, register: Register, value: Term<'a>, signed: bool) {
        let mut value = value.coerce(self.registers.type_of(register), signed);
        if let Some(guard) = self.guard {
            value = guard.select(value, self.get(register));
        }
        self.registers.write(&self.code.builder(), register, value.value);
    }

    /// What a name holds if it is a register, and otherwise its address.
    pub fn named(&mut self, name: Span) -> Outcome<Term<'a>> {
        if let Some(register) = self.named_register(&Operand { span: name, kind: OperandKind::Name }) {
            return Ok(self.get(register));
        }
        match self.find(self.tree.text(name)) {
            Some((Binding::Variable(index), number)) => Ok(self.variable_address(index, number)?.address),
            Some((Binding::Function(callee), _)) => Ok(self.code.constant(Type::I64, callee.address())),
            Some(_) => Err(Problem::unsupported("the address of a label")),
            None => self.special_register(self.tree.text(name), None),
        }
    }

    pub fn read(&mut self, operand: &Operand, ty: Scalar) -> Outcome<Term<'a>> {
        let value = match (self.named_register(operand), operand.kind) {
            (Some(register), _) => self.get(register),
            (_, OperandKind::Name) => self.named(operand.span)?,
            (_, OperandKind::Component { name, selector }) => {
                self.special_register(self.tree.text(name), Some(self.tree.text(selector)))?
            }
            (_, OperandKind::Constant(constant)) if ty == Scalar::PREDICATE => {
                self.code.constant(Type::Bool, (literal(constant, ty) != 0).into())
            }
            (_, OperandKind::Constant(constant)) => self.code.constant(ty.storage(), literal(constant, ty)),
            (_, OperandKind::Offset { name, offset }) => self.named(name)?.bits() + offset as u64,
            (_, OperandKind::Element { .. }) => self.element_address(operand)?.address,
            (_, OperandKind::Not(inner)) => !self.predicate(&self.tree[inner])?,
            _ => return Err(self.misplaced(operand)),
        };
        Ok(value.coerce(ty.storage(), ty.is_signed()))
    }

    pub fn write(&mut self, operand: &Operand, ty: Scalar, value: Term<'a>) -> Outcome {
        match (self.named_register(operand), operand.kind) {
            (Some(register), _) => self.set(register, value, ty.is_signed()),
            (_, OperandKind::Sink) => {}
            _ => return Err(self.misplaced(operand)),
        }
        Ok(())
    }

    /// The number of parts in braces or of lanes in a register.
    pub fn width(&mut self, operand: &Operand) -> usize {
        match operand.kind {
            OperandKind::Vector(parts) => self.tree[parts].len(),
            OperandKind::Name => self.lanes(operand.span).map_or(1, |lanes| lanes.len()),
            _ => 1,
        }
    }

    /// The type of each part of an operand whose parts together make one value.
    pub fn piece_of(&mut self, operand: &Operand, whole: Scalar) -> Outcome<Scalar> {
        match (self.width(operand) as u32, whole.bits * whole.lanes) {
            (1, _) => Ok(whole),
            (count @ (2 | 4), bits) if bits >= 8 * count => Ok(Scalar { bits: bits / count, ..Scalar::U32 }),
            _ => Err(self.misplaced(operand)),
        }
    }

    /// `count` values, from braces or a vector register.
    pub fn read_vector(&mut self, operand: &Operand, ty: Scalar, count: usize) -> Outcome<Vec<Term<'a>>> {
        let tree = self.tree;
        match (operand.kind, self.lanes(operand.span)) {
            (OperandKind::Vector(parts), _) if tree[parts].len() == count => {
                tree[parts].iter().map(|part| self.read(part, ty)).collect()
            }
            _ if count == 1 => Ok(vec![self.read(operand, ty)?]),
            (_, Some(lanes)) if lanes.len() == count => Ok(lanes
                .into_iter()
                .map(|lane| self.get(lane).coerce(ty.storage(), ty.is_signed()))
                .collect()),
            (OperandKind::Name, None) if count <= 4 => {
                let lane = |lane: &&str| {
                    Ok(self.special_register(tree.text(operand.span), Some(lane))?.cast(ty.storage()))
                };
                ["x", "y", "z", "w"][..count].iter().map(lane).collect()
            }
            _ => Err(self.misplaced(operand)),
        }
    }

    pub fn write_vector(&mut self, operand: &Operand, ty: Scalar, values: &[Term<'a>]) -> Outcome {
        let tree = self.tree;
        match (operand.kind, self.lanes(operand.span), values) {
            (OperandKind::Vector(parts), ..) if tree[parts].len() == values.len() => {
                tree[parts].iter().zip(values).try_for_each(|(part, &value)| self.write(part, ty, value))
            }
            (.., &[value]) => self.write(operand, ty, value),
            (_, Some(lanes), _) if lanes.len() == values.len() => {
                lanes
                    .into_iter()
                    .zip(values)
                    .for_each(|(lane, &value)| self.set(lane, value, ty.is_signed()));
                Ok(())
            }
            _ => Err(self.misplaced(operand)),
        }
    }

    pub fn is_predicate(&mut self, operand: &Operand) -> bool {
        matches!(operand.kind, OperandKind::Not(_))
            || self
                .named_register(operand)
                .is_some_and(|register| self.registers.type_of(register) == Type::Bool)
    }

    pub fn predicate(&mut self, operand: &Operand) -> Outcome<Term<'a>> {
        self.read(operand, Scalar::PREDICATE)
    }

    /// The operand at an index.
    #[inline(never)]
    pub fn input(&mut self, index: usize, ty: Scalar) -> Outcome<Term<'a>> {
        self.read(self.operand(index)?, ty)
    }

    /// The `N` operands after the destination.
    pub fn inputs<const N: usize>(&mut self, ty: Scalar) -> Outcome<[Term<'a>; N]> {
        let mut inputs = [self.code.word(0); N];
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = self.input(index + 1, ty)?;
        }
        Ok(inputs)
    }

    /// Writes the destination.
    #[inline(never)]
    pub fn output(&mut self, ty: Scalar, value: Term<'a>) -> Outcome {
        self.write(self.operand(0)?, ty, value)
    }

    /// Writes a destination that may be `d|p`.
    pub fn output_pair(&mut self, ty: Scalar, value: Term<'a>, predicate: Term<'a>) -> Outcome {
        let OperandKind::Pair(first, second) = self.operand(0)?.kind else { return self.output(ty, value) };
        self.write(&self.tree[first], ty, value)?;
        self.write(&self.tree[second], Scalar::PREDICATE, predicate)
    }

    /// Applies a function to each lane of some operands of a packed type, and writes the destination.
    pub fn map_lanes(
        &mut self,
        ty: Scalar,
        inputs: &[Term<'a>],
        mut function: impl FnMut(&mut Self, &[Term<'a>]) -> Outcome<Term<'a>>,
    ) -> Outcome {
        let lane = |index| {
            inputs
                .iter()
                .map(|input| if ty.lanes == 1 { *input } else { input.piece(index, ty.lane().storage()) })
                .collect::<Vec<_>>()
        };
        let results = (0..ty.lanes).map(|index| function(self, &lane(index))).collect::<Outcome<Vec<_>>>()?;
        self.output(ty, if ty.lanes == 1 { results[0] } else { self.code.pack(&results, ty.storage()) })
    }
}
