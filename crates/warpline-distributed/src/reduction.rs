//! Brings each type of number into a form that NCCL and MPI both reduce as our arrays do, and back.
//!
//! The libraries differ in the types that they have, in what a minimum makes of NaN, and in whether narrow integers
//! wrap. So they get only sums and products of floats, and signed integers of 32 and 64 bits.

use std::any::{Any, TypeId, type_name};

use warpline_array::Array;
use warpline_array::extension::{Memory, error};
use warpline_lang::{Complex, Element, Float, Real, Scalar, bf16, f16};
use warpline_macros::device_fn;
use warpline_runtime::{ErrorKind, Result};

use crate::header::short_name;
use crate::transfer::Wire;

/// How the ranks' elements are combined. Every rank gets the same bits.
///
/// `bool` has all but the mean: its sum and maximum are "any", and its product and minimum "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum. Integers wrap.
    Sum,
    /// The sum over the number of ranks, for floats and complex numbers.
    Mean,
    /// The product. Integers wrap.
    Product,
    /// The least, or NaN if any is. It is not for complex numbers.
    Min,
    /// The greatest, likewise.
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Bool,
    I8,
    U8,
    I16,
    U16,
    U32,
    U64,
    Plain(Wire),
}

/// What a type of number is made of. A complex or a dual number has several parts, which are summed separately.
#[derive(Clone, Copy)]
pub struct Number {
    name: &'static str,
    part: Option<Part>,
    is_complex: bool,
    has_partials: bool,
}

impl Number {
    pub fn of<T: Scalar>() -> Self {
        Self::new(type_name::<T>(), TypeId::of::<T::__Value>(), T::__HAS_PARTIALS)
    }

    fn new(name: &'static str, value: TypeId, has_partials: bool) -> Self {
        use Part::{Bool, I8, I16, Plain, U8, U16, U32, U64};
        use Wire::{Bf16, F16, F32, F64, I32, I64};
        macro_rules! find {
            ($($number:ty => $part:expr),*) => {
                [$((TypeId::of::<$number>(), $part)),*].into_iter().find(|row| row.0 == value).map(|row| row.1)
            };
        }
        let (signed, unsigned) = if usize::BITS == 64 { (Plain(I64), U64) } else { (Plain(I32), U32) };
        let real = find!(
            bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => Plain(I32), u32 => U32,
            i64 => Plain(I64), u64 => U64, isize => signed, usize => unsigned,
            f16 => Plain(F16), bf16 => Plain(Bf16), f32 => Plain(F32), f64 => Plain(F64)
        );
        let complex = find!(
            Complex<f16> => Plain(F16), Complex<bf16> => Plain(Bf16), Complex<f32> => Plain(F32), Complex<f64> => Plain(F64)
        );
        Self { name, part: real.or(complex), is_complex: complex.is_some(), has_partials }
    }
}

/// An array of any type, which may still be lazy.
pub trait Values: Any {
    fn memory(&self) -> Result<Memory>;
}

impl<T: Element> Values for Array<T> {
    fn memory(&self) -> Result<Memory> {
        Memory::contiguous(self)
    }
}

impl Values for Memory {
    fn memory(&self) -> Result<Memory> {
        Ok(self.clone())
    }
}

/// Contiguous memory as a row of `T`, which it must hold.
fn row<T: Element>(memory: Memory) -> Array<T> {
    // SAFETY: each caller has what an array or a transfer has written, and nothing writes it afterwards.
    unsafe { memory.in_elements_of(size_of::<T>()).into_array() }
}

/// A result as the caller's array. One that already has the type stays lazy.
pub fn restore<T: Element>(values: &dyn Values, shape: &[usize]) -> Result<Array<T>> {
    match (values as &dyn Any).downcast_ref::<Array<T>>() {
        Some(array) => Ok(array.reshape(shape)),
        None => Ok(row::<T>(values.memory()?).reshape(shape)),
    }
}

/// One way to reduce one type.
#[derive(Clone, Copy)]
pub struct Coding {
    part: Part,
    how: Reduce,
    /// What the library reduces and how, or `None` if the arrays are gathered, and multiplied by each rank.
    pub library: Option<(Wire, Reduce)>,
}

impl Coding {
    /// `has_halves` says whether the library has 16-bit floats, and their mean.
    pub fn choose(number: Number, how: Reduce, has_halves: bool) -> Result<Self> {
        use Reduce::{Max, Mean, Min, Product, Sum};
        use Wire::{Bf16, F16, F32, F64, I32, I64};
        let refuse = |help| {
            let headline = format!("`{}` cannot be reduced by `{how:?}`", short_name(number.name));
            Err(error(ErrorKind::InvalidArgument, headline, &[("help", help)]))
        };
        let Some(part) = number.part else { return refuse("`cast` the array to another type") };
        let library = match (part, how) {
            (_, Min | Max) if number.is_complex => {
                return refuse("complex numbers have no order: reduce their `abs`");
            }
            (Part::Plain(F32 | F64), Product) if number.is_complex && !number.has_partials => None,
            (_, Product | Min | Max) if number.is_complex || number.has_partials => {
                return refuse("use `all_gather`, and reduce its result over axis 0");
            }
            (Part::Plain(F16 | Bf16 | F32), Min | Max) => Some((I32, how)),
            (Part::Plain(F64), Min | Max) => Some((I64, how)),
            (Part::Plain(half @ (F16 | Bf16)), _) if has_halves => Some((half, how)),
            (Part::Plain(F16 | Bf16 | F32), _) => Some((F32, if how == Mean { Sum } else { how })),
            (Part::Plain(F64), _) => Some((F64, if how == Mean { Sum } else { how })),
            (_, Mean) => return refuse("a mean is for floats: `cast` the array first, or take the `Sum`"),
            (Part::Bool, Sum | Max) => Some((I32, Max)),
            (Part::Bool, Product | Min) => Some((I32, Min)),
            (Part::U64 | Part::Plain(I64), _) => Some((I64, how)),
            _ => Some((I32, how)),
        };
        Ok(Self { part, how, library })
    }

    fn orders(self) -> bool {
        matches!(self.how, Reduce::Min | Reduce::Max)
    }

    /// What the library is given.
    pub fn encode(self, input: Memory) -> Result<Memory> {
        let Some((wire, _)) = self.library else { return Ok(input) };
        let widened =
            |wide: Array<f32>| if self.orders() { keys(&wide, self.how).memory() } else { wide.memory() };
        match self.part {
            Part::Plain(plain) if plain == wire => Ok(input),
            Part::Bool | Part::U8 => row::<u8>(input).cast::<i32>().memory(),
            Part::I8 => row::<i8>(input).cast::<i32>().memory(),
            Part::I16 => row::<i16>(input).cast::<i32>().memory(),
            Part::U16 => row::<u16>(input).cast::<i32>().memory(),
            Part::U32 | Part::U64 => self.flip_signs(input).memory(),
            Part::Plain(Wire::F16) => widened(row::<f16>(input).cast()),
            Part::Plain(Wire::Bf16) => widened(row::<bf16>(input).cast()),
            Part::Plain(Wire::F32) => widened(row(input)),
            Part::Plain(_) => wide_keys(&row(input), self.how).memory(),
        }
    }

    /// The result, from what the library has made of so many ranks' inputs.
    pub fn decode(self, output: Memory, ranks: usize) -> Box<dyn Values> {
        let Some((wire, applied)) = self.library else {
            return if self.part == Part::Plain(Wire::F32) {
                product::<f32>(output, ranks)
            } else {
                product::<f64>(output, ranks)
            };
        };
        let divisor = (self.how == Reduce::Mean && applied == Reduce::Sum).then_some(ranks);
        let single =
            |output| if self.orders() { unkeyed(&row(output)) } else { divided::<f32>(output, divisor) };
        match self.part {
            Part::Plain(plain) if plain == wire && divisor.is_none() => Box::new(output),
            Part::Bool | Part::U8 | Part::I8 => Box::new(row::<i32>(output).cast::<u8>()),
            Part::I16 | Part::U16 => Box::new(row::<i32>(output).cast::<u16>()),
            Part::U32 | Part::U64 => self.flip_signs(output),
            Part::Plain(Wire::F16) => Box::new(single(output).cast::<f16>()),
            Part::Plain(Wire::Bf16) => Box::new(single(output).cast::<bf16>()),
            Part::Plain(Wire::F32) => Box::new(single(output)),
            Part::Plain(_) if self.orders() => Box::new(wide_unkeyed(&row(output))),
            Part::Plain(_) => Box::new(divided::<f64>(output, divisor)),
        }
    }

    /// Turns the order of unsigned integers into that of signed ones, and back. Sums and products have the same bits.
    fn flip_signs(self, memory: Memory) -> Box<dyn Values> {
        match self.part {
            _ if !self.orders() => Box::new(memory),
            Part::U32 => Box::new(row::<u32>(memory).map(device_fn!(|x: u32| x ^ 0x8000_0000))),
            _ => Box::new(row::<u64>(memory).map(device_fn!(|x: u64| x ^ 0x8000_0000_0000_0000))),
        }
    }
}

fn divided<T: Float>(sums: Memory, divisor: Option<usize>) -> Array<T> {
    let sums = row::<T>(sums);
    let Some(divisor) = divisor.map(|ranks| T::from_f64(ranks as f64)) else { return sums };
    sums.map(device_fn!(|sum: T| sum / divisor))
}

fn product<T: Real>(gathered: Memory, ranks: usize) -> Box<dyn Values> {
    let all = row::<Complex<T>>(gathered);
    Box::new(all.reshape([ranks, all.len() / ranks]).product_axis(0))
}

/// Integers in the order of some floats, with NaN at the end that wins. Both ends turn back into NaN.
macro_rules! ordered_keys {
    ($keys:ident, $unkeyed:ident: $float:ty, $key:ty, $bits:ty) => {
        fn $keys(floats: &Array<$float>, how: Reduce) -> Array<$key> {
            let winner = if how == Reduce::Min { <$key>::MIN } else { <$key>::MAX };
            floats.map(device_fn!(|x: $float| {
                let bits = x.to_bits() as $key;
                if x.is_nan() {
                    winner
                } else if bits < 0 {
                    bits ^ <$key>::MAX
                } else {
                    bits
                }
            }))
        }

        fn $unkeyed(keys: &Array<$key>) -> Array<$float> {
            keys.map(device_fn!(|key: $key| {
                <$float>::from_bits((if key < 0 { key ^ <$key>::MAX } else { key }) as $bits)
            }))
        }
    };
}

ordered_keys!(keys, unkeyed: f32, i32, u32);
ordered_keys!(wide_keys, wide_unkeyed: f64, i64, u64);
