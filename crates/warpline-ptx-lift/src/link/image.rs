//! The contents that initialisers give a segment, before its address and those of the others are known.

use warpline_ptx_syntax::tree::{self, Constant, Operand, OperandKind, Tree};

use super::{Home, Names, Variable};
use crate::error::{Outcome, Problem};
use crate::host::float::Format;
use crate::mnemonic::{Class, Scalar};

/// The bits of a constant where a value of this type is expected.
pub fn literal(constant: Constant, ty: Scalar) -> u64 {
    let format = match (ty.lanes, ty.class, ty.bits) {
        (1, Class::Float(format), _) if format != Format::TF32 => Some(format),
        _ => None,
    };
    match (constant, format) {
        (Constant::Single(bits), None | Some(Format::F32)) => bits.into(),
        (Constant::Single(bits), Some(format)) => format.nearest(f32::from_bits(bits).into()),
        (Constant::Double(value), None) if ty.bits * ty.lanes == 32 => Format::F32.nearest(value),
        (Constant::Double(value), format) => format.unwrap_or(Format::F64).nearest(value),
        (Constant::Signed(value), Some(format @ (Format::F32 | Format::F64))) => format.nearest(value as f64),
        (Constant::Signed(value), _) => value as u64,
        (Constant::Unsigned(value), _) => value,
    }
}

/// One element of an initialiser.
#[derive(Clone, Copy, Debug)]
struct Element {
    /// The segment whose address is added to `bits`.
    segment: Option<usize>,
    bits: u64,
    /// The bits that are kept of the sum, and shifted down.
    mask: u64,
}

impl Element {
    fn value(self, addresses: &[u64]) -> u64 {
        let sum = self.bits.wrapping_add(self.segment.map_or(0, |segment| addresses[segment]));
        (sum & self.mask).unbounded_shr(self.mask.trailing_zeros())
    }
}

#[derive(Debug, Default)]
pub struct Image {
    /// Runs of bytes with their offsets. The rest are zeros.
    runs: Vec<(usize, Vec<u8>)>,
    /// The offset and the size of each element that holds an address.
    addresses: Vec<(usize, usize, Element)>,
}

impl Image {
    pub fn bytes(&self, size: u64, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        for (offset, run) in &self.runs {
            bytes[*offset..][..run.len()].copy_from_slice(run);
        }
        for &(offset, size, element) in &self.addresses {
            bytes[offset..][..size]
                .copy_from_slice(&u128::from(element.value(addresses)).to_le_bytes()[..size]);
        }
        bytes
    }

    /// Writes a variable's initialiser, if it has one.
    pub fn initialize(
        &mut self,
        tree: &Tree<'_>,
        names: &mut Names,
        variable: &tree::Variable,
        place: Variable,
    ) -> Outcome {
        let (Some(initializer), Some(ty)) = (variable.initializer, Scalar::of(variable.ty)) else {
            return Ok(());
        };
        let size = (ty.bits * ty.lanes).div_ceil(8) as usize;
        // Whatever the manual says, `ptxas` does not pad a short inner list: the elements follow each other.
        let (mut pending, mut index) = (vec![&tree[initializer]], 0);
        while let Some(operand) = pending.pop() {
            if let OperandKind::Vector(parts) = operand.kind {
                pending.extend(tree[parts].iter().rev());
                continue;
            }
            if index >= place.size / size as u64 {
                return Err(Problem::invalid("the initialiser is longer than the variable"));
            }
            let (offset, element) =
                (place.offset as usize + index as usize * size, element(tree, names, operand, ty)?);
            index += 1;
            if element.segment.is_some() {
                self.addresses.push((offset, size, element));
                continue;
            }
            let bytes = &u128::from(element.value(&[])).to_le_bytes()[..size];
            match self.runs.last_mut() {
                Some((start, run)) if *start + run.len() == offset => run.extend(bytes),
                _ => self.runs.push((offset, bytes.into())),
            }
        }
        Ok(())
    }
}

fn element(tree: &Tree<'_>, names: &mut Names, operand: &Operand, ty: Scalar) -> Outcome<Element> {
    let number = |bits| Element { segment: None, bits, mask: u64::MAX };
    let (name, offset) = match operand.kind {
        OperandKind::Constant(constant) => return Ok(number(literal(constant, ty))),
        OperandKind::Masked { mask, value } => {
            return Ok(Element { mask, ..element(tree, names, &tree[value], Scalar::U64)? });
        }
        OperandKind::Name => (tree.text(operand.span), 0),
        OperandKind::Offset { name, offset } | OperandKind::Generic { name, offset } => {
            (tree.text(name), offset)
        }
        _ => return Err(Problem::invalid("this cannot initialise a variable")),
    };
    if let Some(callee) = names.functions.get(name) {
        names.tabled.extend(callee.definition);
        return Ok(number(callee.address()));
    }
    match names.variables.get(name).and_then(|index| names.homes.get(index)) {
        Some(Home::Stored(variable)) => Ok(Element {
            segment: Some(variable.segment),
            ..number(variable.offset.wrapping_add_signed(offset))
        }),
        Some(Home::Shared(_)) => {
            Err(Problem::invalid(format!("the address of `{name}` is not known before a launch")))
        }
        None => Err(Problem::undefined(name)),
    }
}
