//! The `ARG`s of `warpline run`.

use std::path::PathBuf;
use std::str::FromStr;

use warpline::{bf16, f16, ptx};
use warpline_npy::{Element, Form, LARGEST_ARRAY};

pub const FORMS: &str = "\
Each ARG is one of the kernel's parameters, in order:
  in:A.npy                an array from a file
  inout:A.npy:B.npy       an array from A, saved to B afterwards
  out:B.npy:f32:37x37     an array of zeros of this type and shape, saved to B afterwards
  i32:37, f32:1.5         a number: i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 bool
  bytes:0100000000004040  a struct that is passed by value, byte by byte in hexadecimal";

/// The types of an `out` array.
const ELEMENTS: [&str; 15] = [
    "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "bool", "c64", "c128",
];

#[derive(Clone)]
pub enum Argument {
    Array { start: Start, saved_to: Option<PathBuf> },
    Value(Value),
}

/// What an array holds at first.
#[derive(Clone)]
pub enum Start {
    File(PathBuf),
    Zeros(Form),
}

#[derive(Clone)]
pub enum Value {
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    F16(f16),
    Bf16(bf16),
    F32(f32),
    F64(f64),
    Bool(bool),
    Bytes(Vec<u8>),
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = |text: &str| {
            if text.is_empty() { Err("a file's name is missing".to_owned()) } else { Ok(PathBuf::from(text)) }
        };
        match text.split_once(':') {
            Some(("in", file)) => Ok(Self::Array { start: Start::File(path(file)?), saved_to: None }),
            Some(("inout", files)) => {
                // A path may have a colon of its own, as on Windows.
                let colon = files
                    .find(".npy:")
                    .map(|start| start + 4)
                    .or_else(|| files.find(':').filter(|_| files.matches(':').count() == 1));
                let colon =
                    colon.ok_or("`inout` takes two files, which may be the same: inout:A.npy:B.npy")?;
                Ok(Self::Array {
                    start: Start::File(path(&files[..colon])?),
                    saved_to: Some(path(&files[colon + 1..])?),
                })
            }
            Some(("out", rest)) => match rest.rsplitn(3, ':').collect::<Vec<_>>()[..] {
                [shape, element, file] => Ok(Self::Array {
                    start: Start::Zeros(form(element, shape)?),
                    saved_to: Some(path(file)?),
                }),
                _ => Err("`out` takes a file, a type and a shape: out:B.npy:f32:37x37".to_owned()),
            },
            Some((kind, value)) => Value::parse(kind, value).map(Self::Value),
            None if text.ends_with(".npy") => Err(format!("say which way the array goes, as in in:{text}")),
            None if text.parse::<i128>().is_ok() => Err(format!("give the number's type, as in i32:{text}")),
            None if text.parse::<f64>().is_ok() => Err(format!("give the number's type, as in f32:{text}")),
            None => Err(format!("it has no colon\n\n{FORMS}")),
        }
    }
}

fn form(element: &str, shape: &str) -> Result<Form, String> {
    let rust_type = match element {
        "c64" => "Complex<f32>",
        "c128" => "Complex<f64>",
        same => same,
    };
    let element = Element::of_rust_type(rust_type)
        .ok_or_else(|| format!("`{element}` is not one of {}", ELEMENTS.join(", ")))?;
    let lengths = shape.split('x').map(str::parse).collect::<Result<_, _>>();
    let form = Form {
        element,
        shape: lengths.map_err(|_| format!("`{shape}` is not a shape such as 100 or 37x37"))?,
    };
    form.bytes().ok_or_else(|| {
        format!("the array is over the limit of {} GiB, or of 64 axes", LARGEST_ARRAY >> 30)
    })?;
    Ok(form)
}

fn integer<T: TryFrom<i128>>(kind: &str, text: &str) -> Result<T, String> {
    let digits = text.replace('_', "");
    let number = match digits.split_once("0x") {
        Some((sign @ ("" | "-" | "+"), hexadecimal)) => {
            i128::from_str_radix(&format!("{sign}{hexadecimal}"), 16)
        }
        _ => digits.parse(),
    };
    let number = number.map_err(|_| format!("`{text}` is not a whole number"))?;
    number.try_into().map_err(|_| format!("{text} is out of the range of {kind}"))
}

/// Parses a `P`, and rounds it to a `T`.
fn float<P: FromStr, T: Into<f64> + Copy>(kind: &str, text: &str, round: fn(P) -> T) -> Result<T, String> {
    let number = round(
        text.replace('_', "").parse().map_err(|_| format!("`{text}` is not a number such as 1.5 or 2e-3"))?,
    );
    match number.into().is_infinite() && !text.to_lowercase().contains("inf") {
        true => Err(format!("{text} is out of the range of {kind}")),
        false => Ok(number),
    }
}

fn hexadecimal(text: &str) -> Result<Vec<u8>, String> {
    if text.starts_with("0x") {
        return Err(
            "leave out `0x`: these are bytes in the order of memory, so a u32 of 1 is 01000000".to_owned()
        );
    }
    let digit =
        |letter: char| letter.to_digit(16).ok_or_else(|| format!("`{letter}` is not a hexadecimal digit"));
    let digits = text
        .chars()
        .filter(|letter| !matches!(letter, '_' | ' '))
        .map(digit)
        .collect::<Result<Vec<_>, _>>()?;
    if digits.len() % 2 == 1 {
        return Err(format!("each byte has two digits, and there are {}", digits.len()));
    }
    Ok(digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())
}

impl Value {
    fn parse(kind: &str, text: &str) -> Result<Self, String> {
        Ok(match kind {
            "i8" => Self::I8(integer(kind, text)?),
            "i16" => Self::I16(integer(kind, text)?),
            "i32" => Self::I32(integer(kind, text)?),
            "i64" => Self::I64(integer(kind, text)?),
            "u8" => Self::U8(integer(kind, text)?),
            "u16" => Self::U16(integer(kind, text)?),
            "u32" => Self::U32(integer(kind, text)?),
            "u64" => Self::U64(integer(kind, text)?),
            "f16" => Self::F16(float(kind, text, f16::from_f64)?),
            "bf16" => Self::Bf16(float(kind, text, bf16::from_f64)?),
            "f32" => Self::F32(float(kind, text, std::convert::identity)?),
            "f64" => Self::F64(float(kind, text, std::convert::identity)?),
            "bool" if matches!(text, "true" | "false" | "1" | "0") => {
                Self::Bool(matches!(text, "true" | "1"))
            }
            "bool" => return Err(format!("`{text}` is neither true nor false")),
            "bytes" => Self::Bytes(hexadecimal(text)?),
            _ => return Err(format!("`{kind}` is not a kind of argument\n\n{FORMS}")),
        })
    }

    pub fn pass<'a>(self, launch: ptx::Launch<'a>) -> ptx::Launch<'a> {
        match self {
            Self::I8(value) => launch.arg(value),
            Self::I16(value) => launch.arg(value),
            Self::I32(value) => launch.arg(value),
            Self::I64(value) => launch.arg(value),
            Self::U8(value) => launch.arg(value),
            Self::U16(value) => launch.arg(value),
            Self::U32(value) => launch.arg(value),
            Self::U64(value) => launch.arg(value),
            Self::F16(value) => launch.arg(value),
            Self::Bf16(value) => launch.arg(value),
            Self::F32(value) => launch.arg(value),
            Self::F64(value) => launch.arg(value),
            Self::Bool(value) => launch.arg(value),
            Self::Bytes(bytes) => launch.arg(ptx::Struct::from_bytes(bytes)),
        }
    }
}
