//! An instruction's modifiers and types, which are crossed off as they are given a meaning.

use warpline_ir::Type;
use warpline_ptx_syntax::tree;

use crate::error::{Outcome, Problem};
use crate::host::float::{Format, Rounding};

/// What the bits of a [`Scalar`] mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float(Format),
}

/// The type of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub class: Class,
    /// The room that one lane takes.
    pub bits: u32,
    /// 2 for `.f16x2`.
    pub lanes: u32,
}

impl Scalar {
    pub const PREDICATE: Self = Self::new(Class::Predicate, 1);
    pub const U32: Self = Self::new(Class::Unsigned, 32);
    pub const S32: Self = Self::new(Class::Signed, 32);
    pub const U64: Self = Self::new(Class::Unsigned, 64);

    pub const fn new(class: Class, bits: u32) -> Self {
        Self { class, bits, lanes: 1 }
    }

    /// Reads a word without its dot.
    #[inline(never)]
    pub fn parse(word: &str) -> Option<Self> {
        let (word, lanes) = match word.split_once('x') {
            None => (word, 1),
            Some((word, "2")) => (word, 2),
            Some((word, "4")) => (word, 4),
            Some(_) => return None,
        };
        let (class, bits) = match (Format::named(word), word.split_at_checked(1)?) {
            (Some(format), _) => (Class::Float(format), format.room()),
            (None, ("p", "red")) => (Class::Predicate, 1),
            (None, ("b", bits)) => (Class::Bits, bits.parse().ok()?),
            (None, ("u", bits)) => (Class::Unsigned, bits.parse().ok()?),
            (None, ("s", bits)) => (Class::Signed, bits.parse().ok()?),
            _ => return None,
        };
        (bits.is_power_of_two() && bits <= if lanes == 1 { 128 } else { 64 / lanes }).then_some(Self {
            class,
            bits,
            lanes,
        })
    }

    /// The type that a variable is declared with, unless it is opaque.
    pub fn of(declared: tree::Type) -> Option<Self> {
        Self::parse(tree::Type::WORDS[declared as usize])
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn format(self) -> Option<Format> {
        if let Class::Float(format) = self.class { Some(format) } else { None }
    }

    pub fn lane(self) -> Self {
        Self { lanes: 1, ..self }
    }

    /// The IR type of all its lanes together. Floats other than `.f32` and `.f64` are held as integers.
    #[inline(never)]
    pub fn storage(self) -> Type {
        match (self.class, self.bits * self.lanes) {
            (Class::Predicate, _) => Type::Bool,
            (Class::Float(Format::F32), 32) => Type::F32,
            (Class::Float(Format::F64), _) => Type::F64,
            (_, ..=8) => Type::I8,
            (_, 16) => Type::I16,
            (_, 32) => Type::I32,
            _ => Type::I64,
        }
    }
}

/// An opcode, and the modifiers that have not been taken yet.
#[derive(Default)]
pub struct Mnemonic<'a> {
    /// All of it, as written.
    pub text: &'a str,
    pub opcode: &'a str,
    pub rest: Vec<&'a str>,
}

impl<'a> Mnemonic<'a> {
    /// Takes the first modifier that has a meaning to `read`.
    pub fn take<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, meaning) =
            self.rest.iter().enumerate().find_map(|(index, word)| Some((index, read(word)?)))?;
        self.rest.remove(index);
        Some(meaning)
    }

    #[inline(never)]
    pub fn flag(&mut self, word: &str) -> bool {
        self.word(&[word]).is_some()
    }

    /// Takes one of these words.
    #[inline(never)]
    pub fn word(&mut self, words: &[&str]) -> Option<&'a str> {
        self.take(|word| words.contains(&word).then_some(word))
    }

    /// Takes one of these words, without which the instruction has no meaning here.
    #[inline(never)]
    pub fn required(&mut self, words: &[&str]) -> Outcome<&'a str> {
        self.word(words).ok_or_else(|| self.unsupported())
    }

    pub fn choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take(|word| table.iter().find(|(name, _)| *name == word).map(|&(_, meaning)| meaning))
    }

    /// Takes every one of these words, which change nothing on the CPU.
    #[inline(never)]
    pub fn ignore(&mut self, words: &[&str]) {
        self.rest.retain(|word| !words.contains(word));
    }

    #[inline(never)]
    pub fn scalar(&mut self) -> Outcome<Scalar> {
        self.take(Scalar::parse).ok_or_else(|| self.unsupported())
    }

    /// Takes a type whose lanes are integers of 16 to 64 bits.
    #[inline(never)]
    pub fn integer(&mut self) -> Outcome<Scalar> {
        let ty = self.scalar()?;
        if ty.format().is_none() && (16..=64).contains(&ty.bits) { Ok(ty) } else { Err(self.unsupported()) }
    }

    /// Whether the next type is a float.
    pub fn is_float(&self) -> bool {
        self.rest.iter().find_map(|word| Scalar::parse(word)).is_some_and(|ty| ty.format().is_some())
    }

    /// 4 for `.v4`, and 1 for none.
    pub fn vector(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.choice(&[("rn", Nearest), ("rna", NearestAway), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    #[inline(never)]
    pub fn unsupported(&self) -> Problem {
        Problem::unsupported(format_args!("`{}`", self.text))
    }
}
