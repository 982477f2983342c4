//! Logic, shifts, bit fields and byte permutations.

use warpline_ir::{Type, UnaryOp};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Scalar;

/// A shift that, unlike the IR's, does not wrap its amount.
fn shift<'a>(value: Term<'a>, amount: Term<'a>, left: bool, signed: bool) -> Term<'a> {
    let last = u64::from(value.ty().bits() - 1);
    let by = |amount: Term<'a>| {
        let amount = amount.cast(value.ty());
        if left { value << amount } else { value.shift_right(amount, signed) }
    };
    match amount.as_constant() {
        Some(known) if known <= last => by(amount),
        _ if signed && !left => by(amount.min(last, false)),
        _ => amount.below(last + 1).select(by(amount), 0),
    }
}

/// The function of these inputs that has this truth table. The first input is its highest index bit.
fn truth_table<'a>(table: u64, inputs: &[Term<'a>], zero: Term<'a>) -> Term<'a> {
    let Some((&first, rest)) = inputs.split_first() else { return if table & 1 == 0 { zero } else { !zero } };
    let half = 1 << rest.len();
    let ones = (1 << half) - 1;
    let (clear, set) = (table & ones, table >> half & ones);
    let of = |table| truth_table(table, rest, zero);
    match (clear, set) {
        _ if clear == set => of(clear),
        (0, _) if set == ones => first,
        (0, _) => first & of(set),
        (_, 0) => !first & of(clear),
        _ if set == ones => first | of(clear),
        _ if clear ^ set == ones => first ^ of(clear),
        _ => of(clear) ^ (first & of(clear ^ set)),
    }
}

/// The bytes of `prmt`'s modes: one selector of the general form for each value of the low two bits.
const PERMUTATIONS: [(&str, [u64; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

impl<'a> Lifter<'a, '_> {
    pub(super) fn logic(&mut self) -> Outcome {
        let ty = self.mnemonic.scalar()?;
        let a = self.input(1, ty)?;
        let result = match self.mnemonic.opcode {
            "not" => !a,
            "cnot" => a.equals(0).cast(a.ty()),
            "and" => a & self.input(2, ty)?,
            "or" => a | self.input(2, ty)?,
            _ => a ^ self.input(2, ty)?,
        };
        self.output(ty, result)
    }

    pub(super) fn look_up(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let [a, b, c, table] = self.inputs(ty)?;
        let table = table.as_constant().ok_or_else(|| self.mnemonic.unsupported())?;
        let result = truth_table(table, &[a, b, c], self.code.constant(a.ty(), 0));
        let predicate = match self.mnemonic.word(&["and", "or"]) {
            Some("and") => result.differs(0) & self.input(5, Scalar::PREDICATE)?,
            Some(_) => result.differs(0) | self.input(5, Scalar::PREDICATE)?,
            None => return self.output(ty, result),
        };
        self.output_pair(ty, result, predicate)
    }

    pub(super) fn shift(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let (value, amount) = (self.input(1, ty)?, self.input(2, Scalar::U32)?);
        self.output(ty, shift(value, amount, self.mnemonic.opcode == "shl", ty.is_signed()))
    }

    pub(super) fn funnel_shift(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let [low, high, amount] = self.inputs(Scalar::U32)?;
        let amount = if self.mnemonic.required(&["clamp", "wrap"])? == "wrap" {
            amount & 31
        } else {
            amount.min(32, false)
        };
        let (both, amount) = (self.code.pack(&[low, high], Type::I64), amount.cast(Type::I64));
        let result =
            if self.mnemonic.required(&["l", "r"])? == "l" { (both << amount) >> 32 } else { both >> amount };
        self.output(ty, result.cast(Type::I32))
    }

    pub(super) fn count_bits(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let (value, width) = (self.input(1, ty)?, u64::from(ty.bits));
        let count = match self.mnemonic.opcode {
            "brev" => return self.output(ty, value.unary(UnaryOp::ReverseBits)),
            "popc" => value.unary(UnaryOp::CountOnes),
            "clz" => value.unary(UnaryOp::LeadingZeros),
            _ => {
                let magnitude =
                    if ty.is_signed() { value ^ value.shift_right(width - 1, true) } else { value };
                let zeros = magnitude.unary(UnaryOp::LeadingZeros);
                let found = if self.mnemonic.flag("shiftamt") { zeros } else { zeros ^ (width - 1) };
                found.unless(magnitude.equals(0), u64::MAX)
            }
        };
        self.output(Scalar::U32, count.cast(Type::I32))
    }

    /// The position and the length of a bit field, from the operand at an index and the next.
    fn field(&mut self, index: usize) -> Outcome<[Term<'a>; 2]> {
        Ok([self.input(index, Scalar::U32)?, self.input(index + 1, Scalar::U32)?].map(|term| {
            match term.as_constant() {
                Some(known) => self.code.word(known & 0xff),
                None => term & 0xff,
            }
        }))
    }

    /// So many low bits set.
    fn ones(&self, ty: Type, count: Term<'a>) -> Term<'a> {
        !shift(self.code.constant(ty, u64::MAX), count, true, false)
    }

    pub(super) fn extract_field(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let (value, [position, length]) = (self.input(1, ty)?, self.field(2)?);
        let (shifted, mask) = (shift(value, position, false, ty.is_signed()), self.ones(value.ty(), length));
        if !ty.is_signed() {
            return self.output(ty, shifted & mask);
        }
        let sign = mask ^ (mask >> 1);
        self.output(ty, ((shifted & mask) ^ sign) - sign)
    }

    pub(super) fn insert_field(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let ([field, base], [position, length]) = (self.inputs(ty)?, self.field(3)?);
        let [field, mask] =
            [field, self.ones(base.ty(), length)].map(|bits| shift(bits, position, true, false));
        self.output(ty, (base & !mask) | (field & mask))
    }

    pub(super) fn mask(&mut self) -> Outcome {
        let (ty, wraps) = (self.mnemonic.integer()?, self.mnemonic.required(&["clamp", "wrap"])? == "wrap");
        let [a, length] = self.inputs(Scalar::U32)?;
        let limit = |count: Term<'a>| if wraps { count & 31 } else { count };
        let mask = self.ones(Type::I32, limit(length));
        let sign = mask ^ (mask >> 1);
        let result = match self.mnemonic.opcode {
            "bmsk" => shift(mask, limit(a), true, false),
            _ if ty.is_signed() => ((a & mask) ^ sign) - sign,
            _ => a & mask,
        };
        self.output(ty, result)
    }

    pub(super) fn find_nth(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let inputs = self.inputs::<3>(Scalar::U32)?;
        let found = self.code.host("fns", &inputs, Type::I32, |inputs| {
            let (base, offset) = (inputs[1], inputs[2] as i32);
            let is_set = |bit: &u64| inputs[0] >> bit & 1 != 0;
            let skipped = (offset.unsigned_abs() as usize).saturating_sub(1);
            let found = match offset {
                _ if base > 31 => None,
                0 => Some(base).filter(is_set),
                1.. => (base..32).filter(is_set).nth(skipped),
                _ => (0..=base).rev().filter(is_set).nth(skipped),
            };
            found.unwrap_or(u64::MAX)
        });
        self.output(ty, found)
    }

    pub(super) fn permute(&mut self) -> Outcome {
        let (ty, mode) = (self.mnemonic.integer()?, self.mnemonic.choice(&PERMUTATIONS));
        let [a, b, selector] = self.inputs(Scalar::U32)?;
        let general =
            move |selector: u64| mode.map_or(selector, |selectors| selectors[selector as usize % 4]);
        let result = if let Some(selector) = selector.as_constant().map(general) {
            let byte = |place: u64| {
                let nibble = selector >> (4 * place);
                let byte = if nibble & 4 == 0 { a } else { b }.piece(nibble as u32 % 4, Type::I8);
                if nibble & 8 == 0 { byte } else { byte.shift_right(7, true) }
            };
            self.code.pack(&[0, 1, 2, 3].map(byte), Type::I32)
        } else {
            self.code.host("prmt", &[a, b, selector], Type::I32, move |inputs| {
                let (bytes, selector) = ((inputs[0] | inputs[1] << 32).to_le_bytes(), general(inputs[2]));
                let byte = |place: u64| {
                    let nibble = selector >> (4 * place);
                    (bytes[nibble as usize % 8] as i8 >> if nibble & 8 == 0 { 0 } else { 7 }) as u8
                };
                u32::from_le_bytes([0, 1, 2, 3].map(byte)).into()
            })
        };
        self.output(ty, result)
    }
}
