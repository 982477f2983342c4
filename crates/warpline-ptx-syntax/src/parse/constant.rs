//! Reads numbers, and evaluates constant expressions by PTX's rules, which are C's in 64 bits.

use super::{Parse, Parser};
use crate::Finding;
use crate::lexer::Kind;
use crate::tree::Constant::{self, Double, Signed, Single, Unsigned};
use crate::tree::{Operand, OperandKind};

impl Parser<'_> {
    /// A plain integer, with no sign or operator.
    pub(super) fn integer(&mut self, what: &str) -> Parse<u64> {
        let value = match self.token.kind {
            Kind::Number => literal(self.word()).ok().and_then(Constant::integer),
            _ => (self.word() == "WARP_SZ").then_some(32),
        };
        value.inspect(|_| _ = self.advance()).ok_or_else(|| self.expected(what))
    }

    /// A short decimal number right before a comma, which is nearly all of a large initialiser.
    #[inline]
    pub(super) fn plain_number(&mut self) -> Option<Operand> {
        let (bytes, span) = (self.tree.text.as_bytes(), self.token.span);
        let digits = &bytes[span.range()];
        let is_plain = bytes.get(span.end as usize) == Some(&b',')
            && matches!(digits, [b'0'] | [b'1'..=b'9', ..])
            && digits.len() < 19;
        if !is_plain || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let value = digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
        Some(Operand { span: self.advance(), kind: OperandKind::Constant(Signed(value)) })
    }

    /// A plain integer of 32 bits.
    pub(super) fn count(&mut self, what: &str) -> Parse<u32> {
        let value = self.integer(what)?;
        u32::try_from(value).map_err(|_| {
            self.report(Finding::error(format!("{value} is too large for {what}"), self.previous))
        })
    }

    pub(super) fn integer_constant(&mut self, what: &str) -> Parse<u64> {
        let start = self.token.span;
        let value = self.constant(what)?.integer();
        value.ok_or_else(|| {
            self.report(Finding::error(format!("{what} must be an integer"), start.to(self.previous)))
        })
    }

    #[inline]
    pub(super) fn constant(&mut self, what: &str) -> Parse<Constant> {
        let first = self.unary(what)?;
        if matches!(self.token.kind, Kind::Mark(b',' | b';' | b']')) {
            return Ok(first);
        }
        let condition = self.binary(first, 1)?;
        if !self.at(b'?') {
            return Ok(condition);
        }
        let question = self.advance();
        let chosen = self.nested(|parser| parser.constant("a constant"))?;
        self.expect(b':')?;
        let other = self.nested(|parser| parser.constant("a constant"))?;
        match condition.integer() {
            Some(condition) if chosen.integer().is_some() && other.integer().is_some() => {
                Ok(if condition != 0 { chosen } else { other })
            }
            _ => Err(self.report(Finding::error("`? :` takes integers", question))),
        }
    }

    /// Applies to `left` the operators that bind at least as tightly as `weakest`.
    fn binary(&mut self, mut left: Constant, weakest: u8) -> Parse<Constant> {
        loop {
            let operator = self.word();
            let strength = match operator {
                "*" | "/" | "%" => 10,
                "+" | "-" => 9,
                "<<" | ">>" => 8,
                "<" | ">" | "<=" | ">=" => 7,
                "==" | "!=" => 6,
                "&" => 5,
                "^" => 4,
                "|" => 3,
                "&&" => 2,
                "||" => 1,
                _ => 0,
            };
            if strength < weakest {
                return Ok(left);
            }
            let span = self.advance();
            let right = self.unary("a constant")?;
            let right = self.binary(right, strength + 1)?;
            left = apply(operator, left, right).map_err(|why| self.report(Finding::error(why, span)))?;
        }
    }

    fn unary(&mut self, what: &str) -> Parse<Constant> {
        let span = self.token.span;
        let operator = match self.token.kind {
            Kind::Number => {
                let value = literal(self.word());
                let value = value
                    .map_err(|why| self.report(Finding::error(format!("`{}` {why}", self.word()), span)));
                return value.inspect(|_| _ = self.advance());
            }
            Kind::Name => return self.integer(what).map(|lanes| Signed(lanes as i64)),
            Kind::Mark(b'(') => {
                self.advance();
                if !matches!(self.dotted(), "s64" | "u64") {
                    let value = self.nested(|parser| parser.constant("a constant"))?;
                    return self.expect(b')').map(|()| value);
                }
                let cast = self.advance();
                self.expect(b')')?;
                cast
            }
            Kind::Mark(b'+' | b'-' | b'!' | b'~') => self.advance(),
            _ => return Err(self.expected(what)),
        };
        let value = self.nested(|parser| parser.unary("a constant"))?;
        Ok(match (self.tree.text(operator), value, value.integer()) {
            ("+", ..) => value,
            ("-", Signed(value), _) => Signed(value.wrapping_neg()),
            ("-", Unsigned(value), _) => Unsigned(value.wrapping_neg()),
            ("-", Double(value), _) => Double(-value),
            ("!", _, Some(bits)) => Signed(i64::from(bits == 0)),
            ("~", _, Some(bits)) => Unsigned(!bits),
            (".s64", _, Some(bits)) => Signed(bits as i64),
            (".u64", _, Some(bits)) => Unsigned(bits),
            (_, Single(_), _) => return Err(self.report(Finding::error(EXACT_SINGLE, span))),
            (operator, ..) => {
                return Err(self.report(Finding::error(format!("`{operator}` takes an integer"), span)));
            }
        })
    }
}

const EXACT_SINGLE: &str = "a `0f` constant cannot be part of an expression";

fn apply(operator: &str, left: Constant, right: Constant) -> Result<Constant, &'static str> {
    let order = match (left, right) {
        (Single(_), _) | (_, Single(_)) => return Err(EXACT_SINGLE),
        (Double(left), Double(right)) => match operator {
            "+" => return Ok(Double(left + right)),
            "-" => return Ok(Double(left - right)),
            "*" => return Ok(Double(left * right)),
            "/" if right == 0.0 => return Err("this constant divides by zero"),
            "/" => return Ok(Double(left / right)),
            _ => left.partial_cmp(&right),
        },
        (Double(_), _) | (_, Double(_)) => {
            return Err("a constant expression cannot mix integers and floats");
        }
        (Signed(left), Signed(right)) => Some(left.cmp(&right)),
        _ => Some(left.integer().cmp(&right.integer())),
    };
    let truth = |value: bool| Ok(Signed(i64::from(value)));
    match operator {
        "<" => return truth(order.is_some_and(|order| order.is_lt())),
        ">" => return truth(order.is_some_and(|order| order.is_gt())),
        "<=" => return truth(order.is_some_and(|order| order.is_le())),
        ">=" => return truth(order.is_some_and(|order| order.is_ge())),
        "==" => return truth(order.is_some_and(|order| order.is_eq())),
        "!=" => return truth(order.is_none_or(|order| order.is_ne())),
        _ => {}
    }
    let (a, b) = left.integer().zip(right.integer()).ok_or("this operator takes integers")?;
    let is_shift = matches!(operator, "<<" | ">>");
    let is_signed = matches!(left, Signed(_)) && (is_shift || matches!(right, Signed(_)));
    let bits = match operator {
        "&&" => return truth(a != 0 && b != 0),
        "||" => return truth(a != 0 || b != 0),
        "/" | "%" if b == 0 => return Err("this constant divides by zero"),
        "%" => return Ok(Signed((a % b) as i64)),
        "/" if is_signed => (a as i64).wrapping_div(b as i64) as u64,
        "/" => a / b,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "<<" => a.wrapping_shl(b as u32),
        ">>" if is_signed => (a as i64).wrapping_shr(b as u32) as u64,
        ">>" => a.wrapping_shr(b as u32),
        "&" => return Ok(Unsigned(a & b)),
        "^" => return Ok(Unsigned(a ^ b)),
        _ => return Ok(Unsigned(a | b)),
    };
    Ok(if is_signed { Signed(bits as i64) } else { Unsigned(bits) })
}

/// The value of a number, or what is wrong with it.
fn literal(text: &str) -> Result<Constant, &'static str> {
    const MALFORMED: &str = "is not a number";
    let exact = |digits: usize, why| {
        u64::from_str_radix(&text[2..], 16).ok().filter(|_| text.len() == digits + 2).ok_or(why)
    };
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'f' | b'F', ..] => {
            return exact(8, "must have exactly 8 hexadecimal digits after `0f`")
                .map(|bits| Single(bits as u32));
        }
        [b'0', b'd' | b'D', ..] => {
            return exact(16, "must have exactly 16 hexadecimal digits after `0d`")
                .map(|bits| Double(f64::from_bits(bits)));
        }
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        bytes if bytes.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => {
            let why =
                if text.ends_with(['f', 'F']) { "is not a number: PTX has no `f` suffix" } else { MALFORMED };
            return text.parse().map(Double).map_err(|_| why);
        }
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let unsigned = digits.strip_suffix('U');
    let value =
        u64::from_str_radix(unsigned.unwrap_or(digits), radix).map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow => "does not fit in 64 bits",
            _ if radix == 8 => "is not a number: a leading 0 means octal",
            _ => MALFORMED,
        })?;
    Ok(i64::try_from(value).ok().filter(|_| unsigned.is_none()).map_or(Unsigned(value), Signed))
}
