//! The video instructions, on a part of a register or on each of its halves or bytes.

use warpline_ir::Type;
use warpline_ptx_syntax::tree::{Operand, OperandKind};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Scalar;

/// Some bits of a word, as a number.
#[derive(Clone, Copy)]
struct Part {
    first: u32,
    bits: u32,
    signed: bool,
}

impl Part {
    fn read(self, word: u64) -> i64 {
        let top = word << (64 - self.first - self.bits);
        if self.signed { top as i64 >> (64 - self.bits) } else { (top >> (64 - self.bits)) as i64 }
    }

    fn clamp(self, value: i64) -> i64 {
        let beyond = 1 << (self.bits - u32::from(self.signed));
        value.clamp(if self.signed { -beyond } else { 0 }, beyond - 1)
    }

    fn merge(self, word: u64, value: i64) -> u64 {
        let mask = ((1 << self.bits) - 1) << self.first;
        word & !mask | (value as u64) << self.first & mask
    }
}

type Operation = fn(i64, i64) -> i64;

const COMPARISONS: [(&str, Operation); 6] = [
    ("eq", |a, b| (a == b).into()),
    ("ne", |a, b| (a != b).into()),
    ("lt", |a, b| (a < b).into()),
    ("le", |a, b| (a <= b).into()),
    ("gt", |a, b| (a > b).into()),
    ("ge", |a, b| (a >= b).into()),
];

const SECOND_OPERATIONS: [(&str, Operation); 3] =
    [("add", i64::wrapping_add), ("min", i64::min), ("max", i64::max)];

impl<'a, 'u> Lifter<'a, 'u> {
    /// An operand without its selector or its minus sign, the selector, and whether there is a sign.
    fn selected(&self, index: usize) -> Outcome<(Operand, &'u str, bool)> {
        let (operand, negated) = match self.operand(index)?.kind {
            OperandKind::Negated(inner) => (self.tree[inner], true),
            _ => (*self.operand(index)?, false),
        };
        Ok(match operand.kind {
            OperandKind::Component { name, selector } if self.tree.text(selector).len() > 1 => {
                (Operand { span: name, kind: OperandKind::Name }, self.tree.text(selector), negated)
            }
            _ => (operand, "", negated),
        })
    }

    /// The part that a selector such as `.b2` picks of the operand at an index.
    fn part(&self, index: usize, signed: bool) -> Outcome<Part> {
        let (first, bits) = match self.selected(index)?.1.as_bytes() {
            [] => (0, 32),
            [b'b', place @ b'0'..=b'3'] => (8 * u32::from(place - b'0'), 8),
            [b'h', place @ b'0'..=b'1'] => (16 * u32::from(place - b'0'), 16),
            _ => return Err(self.misplaced(self.operand(index)?)),
        };
        Ok(Part { first, bits, signed })
    }

    /// Whether the destination, `a` and `b` are signed.
    fn signs(&mut self) -> Outcome<[bool; 3]> {
        let result = !self.mnemonic.opcode.starts_with("vset") && self.mnemonic.integer()?.is_signed();
        Ok([result, self.mnemonic.integer()?.is_signed(), self.mnemonic.integer()?.is_signed()])
    }

    fn video_operation(&mut self) -> Outcome<Operation> {
        Ok(match self.mnemonic.opcode.trim_end_matches(['2', '4']) {
            "vadd" => |a, b| a + b,
            "vsub" => |a, b| a - b,
            "vabsdiff" => |a, b| (a - b).abs(),
            "vavrg" => |a, b| (a + b + i64::from(a + b >= 0)) >> 1,
            "vmin" => i64::min,
            "vmax" => i64::max,
            "vset" => self.mnemonic.choice(&COMPARISONS).ok_or_else(|| self.mnemonic.unsupported())?,
            opcode => match (opcode, self.mnemonic.required(&["clamp", "wrap"])?) {
                ("vshl", "clamp") => |a, b| if b < 32 { a << b } else { a.signum() << 32 },
                ("vshl", _) => |a, b| a << (b & 31),
                (_, "clamp") => |a, b| a >> b.min(32),
                _ => |a, b| a >> (b & 31),
            },
        })
    }

    /// Writes the destination with a function of `a`, `b` and `c`, of which the last may be absent.
    fn video_result(&mut self, function: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static) -> Outcome {
        let mut inputs: Vec<Term<'a>> = vec![self.code.word(0); 3];
        for index in 1..self.operands.len().clamp(3, 4) {
            inputs[index - 1] = self.read(&self.selected(index)?.0, Scalar::U32)?;
        }
        let result = self.code.host(self.mnemonic.text, &inputs, Type::I32, move |inputs| {
            function(inputs[0], inputs[1], inputs[2])
        });
        self.write(&self.selected(0)?.0, Scalar::U32, result)
    }

    pub(super) fn video(&mut self) -> Outcome {
        let signs = self.signs()?;
        let (result, left, right) =
            (self.part(0, signs[0])?, self.part(1, signs[1])?, self.part(2, signs[2])?);
        let (operation, saturates) = (self.video_operation()?, self.mnemonic.flag("sat"));
        let second = self.mnemonic.choice(&SECOND_OPERATIONS);
        self.video_result(move |a, b, c| {
            let value = operation(left.read(a), right.read(b));
            let value = if saturates { result.clamp(value) } else { value };
            second.map_or(result.merge(c, value), |second| {
                second(value, Part { first: 0, bits: 32, ..result }.read(c)) as u64
            })
        })
    }

    pub(super) fn video_multiply(&mut self) -> Outcome {
        let signs = self.signs()?;
        let (left, right) = (self.part(1, signs[1])?, self.part(2, signs[2])?);
        let (negates_product, negates_addend) =
            (self.selected(1)?.2 != self.selected(2)?.2, self.selected(3)?.2);
        let whole =
            Part { first: 0, bits: 32, signed: signs[1] || signs[2] || negates_product || negates_addend };
        let (plus_one, saturates) = (self.mnemonic.flag("po"), self.mnemonic.flag("sat"));
        let scale = self.mnemonic.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
        self.video_result(move |a, b, c| {
            let signed = |value: i128, negates: bool| if negates { -value } else { value };
            let product = signed(i128::from(left.read(a)) * i128::from(right.read(b)), negates_product);
            let total =
                (product + signed(whole.read(c).into(), negates_addend) + i128::from(plus_one)) >> scale;
            if saturates {
                whole.clamp(total.clamp(i64::MIN.into(), i64::MAX.into()) as i64) as u64
            } else {
                total as u64
            }
        })
    }

    /// The lanes that the selector of the operand at an index lists, lowest first.
    fn lane_list(&self, index: usize, default: std::ops::Range<u32>, limit: u32) -> Outcome<Vec<u32>> {
        let Some(digits) = self.selected(index)?.1.get(1..) else { return Ok(default.collect()) };
        let lanes: Option<Vec<_>> =
            digits.chars().rev().map(|digit| digit.to_digit(10).filter(|&lane| lane < limit)).collect();
        lanes
            .filter(|lanes| index == 0 || lanes.len() == default.len())
            .ok_or_else(|| self.misplaced(&self.operands[index]))
    }

    pub(super) fn video_lanes(&mut self) -> Outcome {
        let (signs, count) = (self.signs()?, if self.mnemonic.opcode.ends_with('2') { 2 } else { 4 });
        let written = self.lane_list(0, 0..count, count)?;
        let (left, right) =
            (self.lane_list(1, 0..count, 2 * count)?, self.lane_list(2, count..2 * count, 2 * count)?);
        let (operation, saturates, sums) =
            (self.video_operation()?, self.mnemonic.flag("sat"), self.mnemonic.flag("add"));
        let part = move |lane: u32, operand: usize| Part {
            first: lane * 32 / count,
            bits: 32 / count,
            signed: signs[operand],
        };
        self.video_result(move |a, b, c| {
            written.iter().fold(c, |word, &lane| {
                let (both, result) = (a | b << 32, part(lane, 0));
                let value = operation(
                    part(left[lane as usize], 1).read(both),
                    part(right[lane as usize], 2).read(both),
                );
                let value = if saturates { result.clamp(value) } else { value };
                if sums { word.wrapping_add_signed(value) } else { result.merge(word, value) }
            })
        })
    }
}
