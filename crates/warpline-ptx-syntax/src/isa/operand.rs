//! What an instruction expects of each operand.
//!
//! | In a table | Meaning |
//! |---|---|
//! | `T`, `T2`, `u32` | A register or constant of the instruction's first or second type, or of a fixed one. |
//! | `W`, `H`, `Q`, `R2` | Twice, half or a quarter of the first type; a register that packs the second. |
//! | `any32`, `pointer`, `#`, `_` | Any 32-bit register; an integer of 32 or 64 bits; an integer constant; a sink. |
//! | `=T`, `T+` | It is written; its register may be wider. |
//! | `T\|pred`, `T&pred` | It may, or must, have a predicate after a bar. |
//! | `{2\|4 T}`, `{m*k/32 T}` | A vector. `v`, `x`, `dim`, `m`, `n` and `k` come from the modifiers, and `T2` is a width. |
//! | `[]`, `[2]`, `[columns]` | An address in the first or second state space, or in tensor memory. |
//! | `[texture {2 T}]` | A handle with coordinates; also `surface` and `tensor`. |
//! | `label`, `targets`, `call` | A label; one of `.branchtargets`; all the operands of a call. |
//! | `… 0..15`, `… 32..512/32`, `… 4\|8`, `… !0` | The values that a constant can have, and their step. |
//! | `… ?`, `… if a\|b`, `… unless a\|b` | It is optional; it is there with, or without, one of these modifiers. |
//!
//! The other words after an operand set the fields of [`Expected`] and [`Accepted`].

use std::fmt;

use super::resolve::Mnemonic;
use super::{Class, type_bits};
use crate::suggest::either;
use crate::tree::{Constant, Space, Type};

/// A set of register types and kinds of constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accepted(u32);

impl Accepted {
    const INTEGER: u32 = 1 << 29;
    const SINGLE: u32 = 1 << 30;
    const DOUBLE: u32 = 1 << 31;
    const CONSTANTS: u32 = Self::INTEGER | Self::SINGLE | Self::DOUBLE;

    fn of(types: &[Type], constants: u32) -> Self {
        Self(types.iter().fold(constants, |set, &ty| set | 1 << ty as u32))
    }

    #[inline]
    pub fn register(self, ty: Type) -> bool {
        self.0 & 1 << ty as u32 != 0
    }

    pub fn constant(self, constant: Constant) -> bool {
        0 != self.0
            & match constant {
                Constant::Signed(_) | Constant::Unsigned(_) => Self::INTEGER,
                Constant::Single(_) => Self::SINGLE,
                Constant::Double(_) => Self::DOUBLE,
            }
    }

    pub fn has_constants(self) -> bool {
        self.0 & Self::CONSTANTS != 0
    }

    pub fn registers(self) -> impl Iterator<Item = Type> {
        Type::WORDS.iter().filter_map(|word| Type::from_word(word)).filter(move |&ty| self.register(ty))
    }

    /// What fits an instruction's type. `ptxas` takes `.f16x2` registers for integers and predicates too.
    pub fn for_type(word: &str) -> Self {
        use Type::*;
        let (integer, floats) = (Self::INTEGER, Self::SINGLE | Self::DOUBLE);
        match word {
            "pred" => Self::of(&[Pred, F16x2], integer),
            "b8" | "u8" | "s8" => Self::of(&[B8, U8, S8], integer),
            "b16" => Self::of(&[B16, U16, S16, F16], integer),
            "u16" | "s16" => Self::of(&[B16, U16, S16], integer),
            "f16" => Self::of(&[B16, F16], 0),
            "b32" => Self::of(&[B32, U32, S32, F16x2, F32], integer | Self::SINGLE),
            "any32" => Self::of(&[Pred, B32, U32, S32, F16x2, F32], Self::SINGLE),
            "u32" | "s32" => Self::of(&[B32, U32, S32, F16x2], integer),
            "f32" => Self::of(&[B32, F32], floats),
            "f16x2" | "u16x2" | "s16x2" => Self::of(&[B32, F16x2], 0),
            "b64" => Self::of(&[B64, U64, S64, F64], integer | Self::DOUBLE),
            "u64" | "s64" => Self::of(&[B64, U64, S64], integer),
            "f64" => Self::of(&[B64, F64], floats),
            "b128" => Self::of(&[B128], integer),
            "pointer" => Self::of(&[B32, U32, S32, B64, U64, S64], integer),
            "#" => Self(integer),
            _ => Self::of(type_bits(word).and_then(Type::of_bits).as_slice(), 0),
        }
    }

    /// With the wider registers that `ld`, `st` and `cvt` allow.
    fn widened(self, word: &str) -> Self {
        let bits = type_bits(word).unwrap_or(0);
        let wider = [16, 32, 64].into_iter().filter(|&wider| wider > bits);
        wider.fold(Self(self.0 | 1 << Type::B128 as u32), |set, wider| {
            Self(
                set.0
                    | match word.as_bytes()[0] {
                        b'f' => Self::of(Type::of_bits(wider).as_slice(), 0).0,
                        kind => Self::for_type(&format!("{}{wider}", char::from(kind))).0 & !Self::CONSTANTS,
                    },
            )
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Scalar,
    Vector(Lengths),
    /// In this space, or generic.
    Address(Option<Space>),
    /// An address in tensor memory.
    Columns,
    /// The opaque type that can name the handle, and the lengths of its coordinates.
    Handle(Option<Type>, Lengths),
    Label,
    Targets,
    Call,
    Sink,
}

/// The numbers of elements that a vector can have; a 0 is unused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lengths([u8; 3]);

impl Lengths {
    fn read(text: &str, mnemonic: &Mnemonic<'_>) -> Self {
        let mut lengths = text.split_terminator('|').map(|length| evaluate(length, mnemonic) as u8);
        Self(std::array::from_fn(|_| lengths.next().unwrap_or(0)))
    }

    #[inline]
    pub fn has(self, length: usize) -> bool {
        self.0.iter().any(|&own| usize::from(own) == length)
    }

    pub fn is_empty(self) -> bool {
        self.0[0] == 0
    }

    pub fn words(self) -> Vec<String> {
        self.0.iter().filter(|&&length| length > 0).map(u8::to_string).collect()
    }
}

/// The selectors that a video instruction takes after a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selectors {
    Part,
    Halves,
    Bytes,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Expected {
    pub shape: Shape,
    pub accepted: Accepted,
    /// The type, for messages.
    pub type_word: &'static str,
    /// The instruction writes it, or (`written`) the memory that it addresses.
    pub is_written: bool,
    /// Whether a predicate can follow after a bar, and whether it must.
    pub predicate: Option<bool>,
    /// `sink`: it can be `_`.
    pub takes_sink: bool,
    /// `special`: it can be a special register.
    pub takes_special: bool,
    /// `symbol`: it can be a variable, for its address.
    pub takes_symbol: bool,
    /// `minus`: it can be negated.
    pub takes_minus: bool,
    /// `loose`: in braces, integer registers pass for floats.
    pub is_loose: bool,
    /// `lax`: `ptxas` does not check it, so a fault is a warning.
    pub is_lax: bool,
    /// Whether its type comes from the instruction's.
    pub has_own_type: bool,
    /// A vector of one can go without braces.
    pub takes_scalar: bool,
    /// `part`, `halves` or `bytes`.
    pub selectors: Option<Selectors>,
    /// The values of a constant, as the table has them; empty for any.
    pub values: &'static str,
    /// The instruction's state space, which a variable that stands for its address must be in.
    pub space: Option<Space>,
}

impl Expected {
    /// The lists of operands that a form's text stands for, with and without each optional one.
    pub(super) fn lists(text: &'static str, mnemonic: &Mnemonic<'_>) -> Vec<Vec<Self>> {
        let mut lists = vec![Vec::new()];
        for text in text.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            let (text, is_there) = match (text.split_once(" if "), text.split_once(" unless ")) {
                (Some((text, set)), _) => (text, mnemonic.find(set).is_some()),
                (_, Some((text, set))) => (text, mnemonic.find(set).is_none()),
                _ => (text, true),
            };
            if is_there {
                let without = if text.ends_with('?') { lists.clone() } else { Vec::new() };
                let operand = Self::read(text.trim_end_matches([' ', '?']), mnemonic);
                lists.iter_mut().for_each(|list| list.push(operand));
                lists.splice(..0, without);
            }
        }
        lists
    }

    fn read(text: &'static str, mnemonic: &Mnemonic<'_>) -> Self {
        let core_end = text.rfind([']', '}']).unwrap_or(0);
        let (core, flags) =
            text.split_at(text[core_end..].find(' ').map_or(text.len(), |space| core_end + space));
        let space = |index| {
            mnemonic
                .of_class(Class::Space)
                .nth(index)
                .and_then(|word| Space::from_word(word.split(':').next()?))
        };
        let mut this = Self { is_written: core.starts_with('='), space: space(0), ..Self::default() };
        let mut core = core.trim_start_matches('=');
        for (suffix, is_required) in [("|pred", false), ("&pred", true)] {
            if let Some(first) = core.strip_suffix(suffix) {
                (core, this.predicate) = (first, Some(is_required));
            }
        }
        let (head, vector) = core.split_once('{').unwrap_or((core, ""));
        let (count, element) = vector.trim_end_matches([']', '}']).split_once(' ').unwrap_or(("", core));
        let lengths = Lengths::read(count, mnemonic);
        this.shape = match head.trim_end_matches([' ', ']']) {
            "[" => Shape::Address(space(0)),
            "[2" => Shape::Address(space(1)),
            "[columns" => Shape::Columns,
            "[texture" => Shape::Handle(Some(Type::Texref), lengths),
            "[surface" => Shape::Handle(Some(Type::Surfref), lengths),
            "[tensor" => Shape::Handle(None, lengths),
            "label" => Shape::Label,
            "targets" => Shape::Targets,
            "call" => Shape::Call,
            "_" => Shape::Sink,
            "" => Shape::Vector(lengths),
            _ => Shape::Scalar,
        };
        this.takes_scalar = (count == "v" || count.contains('|')) && lengths.has(1)
            || matches!(this.shape, Shape::Handle(Some(_), _));
        this.set_type(element, mnemonic);
        for flag in flags.split_whitespace() {
            match flag {
                "written" => this.is_written = true,
                "sink" => this.takes_sink = true,
                "special" => this.takes_special = true,
                "symbol" => this.takes_symbol = true,
                "minus" => this.takes_minus = true,
                "lax" => this.is_lax = true,
                "loose" => this.is_loose = true,
                "register" => this.accepted.0 &= !Accepted::CONSTANTS,
                "part" => this.selectors = Some(Selectors::Part),
                "halves" => this.selectors = Some(Selectors::Halves),
                "bytes" => this.selectors = Some(Selectors::Bytes),
                values => this.values = values,
            }
        }
        this
    }

    fn set_type(&mut self, text: &'static str, mnemonic: &Mnemonic<'_>) {
        let name = text.trim_end_matches('+');
        let own = nth_type(name, mnemonic);
        let resized = |bits: u32, kind: &str| {
            Type::WORDS
                .iter()
                .copied()
                .find(|word| word.starts_with(kind) && type_bits(word) == Some(bits))
                .unwrap_or("b128")
        };
        let bits = type_bits(own).unwrap_or(0);
        self.type_word = match (name.as_bytes().first(), own) {
            (Some(b'T'), _) | (Some(b'R'), "f32" | "s32" | "tf32") => own,
            (Some(b'W'), _) => resized(bits * 2, &own[..1]),
            (Some(b'H'), _) => resized(bits / 2, "b"),
            (Some(b'Q'), _) => resized(bits / 4, "b"),
            (Some(b'R'), "f16") => "f16x2",
            (Some(b'R'), "bf16") => "bf16x2",
            (Some(b'R'), "f64") => "b64",
            (Some(b'R'), _) => "any32",
            _ => name,
        };
        self.accepted = Accepted::for_type(self.type_word);
        self.has_own_type = self.type_word != name;
        if name != text {
            self.accepted = self.accepted.widened(self.type_word);
        } else if matches!(name, "u32" | "s32" | "pred") {
            self.accepted.0 &= !(1 << Type::F16x2 as u32);
        } else if name.starts_with('R') && own == "f64" {
            self.accepted.0 |= Accepted::SINGLE;
        }
    }

    /// A value of a fixed type.
    pub fn scalar(type_word: &'static str) -> Self {
        Self { type_word, accepted: Accepted::for_type(type_word), ..Self::default() }
    }

    /// What it is, with an article.
    pub fn describe(&self) -> String {
        let registers =
            || self.accepted.registers().filter(|&ty| ty != Type::F16x2 || self.type_word == "f16x2");
        let widths = || registers().filter_map(Type::bits).filter(|&bits| bits > 1);
        match self.shape {
            Shape::Scalar => {}
            Shape::Vector(lengths) if lengths.has(1) && self.takes_scalar => {}
            Shape::Vector(_) | Shape::Handle(..) => return format!("`{self}`"),
            _ => return "an address in brackets".to_owned(),
        }
        match (self.type_word, widths().min().zip(widths().max())) {
            ("pred", _) => "a predicate".to_owned(),
            (_, None) => "an integer constant".to_owned(),
            (_, Some((least, most))) => {
                let narrowest: Vec<_> =
                    registers().filter(|ty| ty.bits() == Some(least)).map(|ty| format!("`{ty}`")).collect();
                format!(
                    "a {} register{}",
                    either(&narrowest),
                    if most > least { ", or a wider one" } else { "" }
                )
            }
        }
    }

    pub fn describe_values(&self) -> String {
        match self.values.split_once('/') {
            None if self.values == "!0" => "more than 0".to_owned(),
            Some(("", step)) => format!("a multiple of {step}"),
            Some((range, step)) => format!("a multiple of {step} from {}", range.replace("..", " to ")),
            None => {
                either(&self.values.split('|').map(|value| value.replace("..", " to ")).collect::<Vec<_>>())
            }
        }
    }

    /// Whether an integer constant is among the values.
    pub fn allows(&self, value: i64) -> bool {
        let number = |text: &str| text.parse::<i64>().unwrap_or(1);
        let (values, step) = self.values.split_once('/').unwrap_or((self.values, "1"));
        match values.split_once("..") {
            Some((least, most)) => {
                (number(least)..=number(most)).contains(&value) && value % number(step) == 0
            }
            None if values == "!0" => value != 0,
            None if values.is_empty() => value % number(step) == 0,
            None => values.split('|').any(|allowed| number(allowed) == value),
        }
    }
}

/// A placeholder for the operand in a model instruction.
impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.type_word {
            "#" => "constant",
            "any32" => "b32",
            word => word,
        };
        match self.shape {
            Shape::Vector(Lengths([1, ..])) if self.takes_scalar => f.write_str(word),
            Shape::Vector(Lengths([length, ..])) => write!(f, "{{{length} x {word}}}"),
            Shape::Handle(_, Lengths([0, ..])) => f.write_str("[handle]"),
            Shape::Handle(_, Lengths([length, ..])) => write!(f, "[handle, {{{length} x {word}}}]"),
            Shape::Address(_) | Shape::Columns => f.write_str("[address]"),
            _ => write!(f, "{word}{}", if self.predicate == Some(true) { "|pred" } else { "" }),
        }
    }
}

/// The type that `T`, `T2` or `R3` counts to, as the tables spell it.
fn nth_type(name: &str, mnemonic: &Mnemonic<'_>) -> &'static str {
    let index = name
        .get(1..)
        .and_then(|digit| digit.parse::<usize>().ok())
        .map_or(0, |number| number.saturating_sub(1));
    mnemonic.types.get(index).copied().unwrap_or("")
}

/// A length such as `m*k*T2/1024`, worked out from left to right.
fn evaluate(text: &str, mnemonic: &Mnemonic<'_>) -> u32 {
    let words = || mnemonic.words.iter().map(|(word, _)| *word);
    let after = |prefix| words().find_map(|word| word.strip_prefix(prefix)?.parse().ok());
    let extent =
        |index| words().find_map(|word| word.strip_prefix('m')?.split(['n', 'k']).nth(index)?.parse().ok());
    let atom = |name: &str| match name {
        "v" | "x" => after(if name == "v" { 'v' } else { 'x' }),
        "dim" => words().find_map(|word| word.strip_suffix('d')?.parse().ok()),
        "m" => extent(0),
        "n" => extent(1),
        "k" => extent(2),
        _ if name.starts_with('T') => type_bits(nth_type(name, mnemonic)),
        _ => name.parse().ok(),
    };
    let operators = std::iter::once("*").chain(text.matches(['*', '/', '-']));
    operators.zip(text.split(['*', '/', '-'])).fold(1, |value: u32, (operator, name)| {
        match (operator, atom(name).unwrap_or(1)) {
            ("*", factor) => value * factor,
            ("/", divisor) => value / divisor,
            (_, less) => value.saturating_sub(less),
        }
    })
}
