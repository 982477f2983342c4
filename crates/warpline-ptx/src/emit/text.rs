//! PTX's operands and statements as text. `std::fmt` would take most of the emitter's time.

use warpline_ir::Type;

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    /// `I16`, `F16`, `BF16`, and `I8` with unspecified bits above it.
    Bits16,
    Bits32,
    Bits64,
    Float32,
    Float64,
}

impl Class {
    pub const ALL: [Self; 6] =
        [Self::Predicate, Self::Bits16, Self::Bits32, Self::Bits64, Self::Float32, Self::Float64];

    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Predicate,
            Type::I8 | Type::I16 | Type::F16 | Type::BF16 => Self::Bits16,
            Type::I32 => Self::Bits32,
            Type::I64 => Self::Bits64,
            Type::F32 => Self::Float32,
            Type::F64 => Self::Float64,
        }
    }

    /// The type that declares and moves these registers.
    pub fn ty(self) -> &'static str {
        ["pred", "b16", "b32", "b64", "f32", "f64"][self as usize]
    }
}

/// How the registers of each class are named, padded with zeros.
const PREFIXES: [[u8; 4]; 6] = [*b"%p\0\0", *b"%rs\0", *b"%r\0\0", *b"%rd\0", *b"%f\0\0", *b"%fd\0"];

/// The type of an access to memory that holds this type.
pub fn stored(ty: Type) -> &'static str {
    match ty {
        Type::F16 | Type::BF16 => "b16",
        _ => exact(ty, false),
    }
}

/// The type of the value itself, as conversions name it.
pub fn exact(ty: Type, signed: bool) -> &'static str {
    let integer = |names: [&'static str; 2]| names[usize::from(signed)];
    match ty {
        Type::Bool | Type::I8 => integer(["u8", "s8"]),
        Type::I16 => integer(["u16", "s16"]),
        Type::I32 => integer(["u32", "s32"]),
        Type::I64 => integer(["u64", "s64"]),
        Type::F16 => "f16",
        Type::BF16 => "bf16",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

/// The type of arithmetic on the register that holds this type.
pub fn arithmetic(ty: Type, signed: bool) -> &'static str {
    exact(if ty == Type::I8 { Type::I16 } else { ty }, signed)
}

/// The type of bitwise operations on the register that holds this type.
pub fn bitwise(ty: Type) -> &'static str {
    Class::of(if ty == Type::Bool { ty } else { ty.as_integer() }).ty()
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub Class, pub u32);

/// An instruction's operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand<'a> {
    Register(Register),
    Integer(i64),
    Float32(u32),
    Float64(u64),
    Name(&'a str),
    /// A label or a variable with a number after its name.
    Numbered(&'a str, u32),
    /// `[base+offset]`
    Address(&'a Operand<'a>, i32),
    /// `{a, b}`, or a single value as it is.
    Vector(&'a [Operand<'a>]),
    /// A part of a matrix, which is in braces even if it is one register.
    Fragment(&'a [Operand<'a>]),
    /// `(a, b)`
    List(&'a [Operand<'a>]),
}

impl Operand<'_> {
    pub fn constant(ty: Type, bits: u64) -> Self {
        match ty {
            Type::F32 => Self::Float32(bits as u32),
            Type::F64 => Self::Float64(bits),
            _ => Self::Integer(ty.signed(bits)),
        }
    }
}

/// PTX text under construction.
#[derive(Default)]
pub struct Text(Vec<u8>);

impl Text {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// The place where the next text goes, for [`Text::insert`].
    pub fn end(&self) -> usize {
        self.0.len()
    }

    /// Adds declarations before the code that turned out to need them.
    pub fn insert(&mut self, place: usize, text: &Self) {
        self.0.splice(place..place, text.0.iter().copied());
    }

    pub fn finish(mut self) -> String {
        self.0.shrink_to_fit();
        String::from_utf8(self.0).expect("only whole strings are pushed")
    }

    #[inline]
    pub fn push(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// The first bytes of a word. Copying all eight is one store, where copying fewer is a call.
    #[inline]
    fn packed(&mut self, word: u64, length: usize) -> &mut Self {
        let end = self.0.len() + length;
        self.0.extend_from_slice(&word.to_le_bytes());
        self.0.truncate(end);
        self
    }

    #[inline]
    pub fn number(&mut self, number: u64) -> &mut Self {
        let Ok(mut rest @ ..100_000_000) = u32::try_from(number) else {
            return self.push(&number.to_string());
        };
        let (mut digits, mut length) = (0, 0);
        while length == 0 || rest != 0 {
            digits = digits << 8 | u64::from(b'0' + (rest % 10) as u8);
            (rest, length) = (rest / 10, length + 1);
        }
        self.packed(digits, length)
    }

    fn hexadecimal(&mut self, number: u64, digits: u32) -> &mut Self {
        self.0.extend(
            (0..digits).rev().map(|digit| b"0123456789ABCDEF"[(number >> (4 * digit)) as usize % 16]),
        );
        self
    }

    /// Text from the source, made fit for a comment or a string.
    pub fn printable(&mut self, text: &str) -> &mut Self {
        self.0.extend(text.bytes().map(|byte| match byte {
            b'\\' => b'/',
            b'"' => b'\'',
            b' '..=b'~' => byte,
            _ => b'?',
        }));
        self
    }

    #[inline]
    fn register(&mut self, Register(class, number): Register) -> &mut Self {
        let prefix = PREFIXES[class as usize];
        let length = 4 - u32::from_le_bytes(prefix).leading_zeros() as usize / 8;
        self.packed(u32::from_le_bytes(prefix).into(), length).number(number.into())
    }

    /// Declares this many registers of a class.
    pub fn declare(&mut self, class: Class, count: u32) {
        let prefix = PREFIXES[class as usize].into_iter().take_while(|&byte| byte != 0);
        self.push("\t.reg .").push(class.ty()).push(" ").0.extend(prefix);
        self.push("<").number(count.into()).push(">;\n");
    }

    pub fn operand(&mut self, operand: &Operand) -> &mut Self {
        match *operand {
            Operand::Register(register) => self.register(register),
            // A minus sign is an operator, so the least integer has no decimal form.
            Operand::Integer(i64::MIN) => self.push("0x8000000000000000"),
            Operand::Integer(value @ ..0) => self.push("-").number(value.unsigned_abs()),
            Operand::Integer(value) => self.number(value.unsigned_abs()),
            Operand::Float32(bits) => self.push("0f").hexadecimal(bits.into(), 8),
            Operand::Float64(bits) => self.push("0d").hexadecimal(bits, 16),
            Operand::Name(name) => self.push(name),
            Operand::Numbered(name, number) => self.push(name).number(number.into()),
            Operand::Address(base, 0) => self.push("[").operand(base).push("]"),
            Operand::Address(base, offset) => {
                self.push("[").operand(base).push("+").operand(&Operand::Integer(offset.into())).push("]")
            }
            Operand::Vector([only]) => self.operand(only),
            Operand::Vector(items) | Operand::Fragment(items) => self.push("{").operands(items).push("}"),
            Operand::List(items) => self.push("(").operands(items).push(")"),
        }
    }

    fn operands(&mut self, operands: &[Operand]) -> &mut Self {
        for (index, operand) in operands.iter().enumerate() {
            if index > 0 {
                self.push(", ");
            }
            match *operand {
                Operand::Register(register) => self.register(register),
                _ => self.operand(operand),
            };
        }
        self
    }

    /// One instruction. Empty parts of the opcode are left out.
    pub fn instruction(&mut self, opcode: &[&str], operands: &[Operand]) {
        self.push("\t").push(opcode[0]);
        for part in opcode[1..].iter().filter(|part| !part.is_empty()) {
            self.push(".").push(part);
        }
        if !operands.is_empty() {
            self.push(" ").operands(operands);
        }
        self.push(";\n");
    }
}
