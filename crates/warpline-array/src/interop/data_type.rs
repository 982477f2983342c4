//! DLPack's types of element, and which of Rust's each is.

use std::fmt;

use warpline_ir::Type;
use warpline_lang::Scalar;
use warpline_lang::ty::Ty;

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// The type of a tensor's elements: C's `DLDataType`. Match it against the constants to choose a Rust type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DataType {
    /// The kind of number: a `DLDataTypeCode`.
    pub code: u8,
    /// The size of one.
    pub bits: u8,
    /// How many make an element.
    pub lanes: u16,
}

macro_rules! constants {
    ($($name:ident = $code:ident, $bits:literal, $rust:literal;)*) => {$(
        #[doc = concat!("`", $rust, "`")]
        pub const $name: Self = Self { code: $code, bits: $bits, lanes: 1 };
    )*};
}

impl DataType {
    constants! {
        BOOL = BOOL, 8, "bool";
        I8 = INT, 8, "i8";
        I16 = INT, 16, "i16";
        I32 = INT, 32, "i32";
        I64 = INT, 64, "i64";
        U8 = UINT, 8, "u8";
        U16 = UINT, 16, "u16";
        U32 = UINT, 32, "u32";
        U64 = UINT, 64, "u64";
        F16 = FLOAT, 16, "f16";
        BF16 = BFLOAT, 16, "bf16";
        F32 = FLOAT, 32, "f32";
        F64 = FLOAT, 64, "f64";
        COMPLEX_F16 = COMPLEX, 32, "Complex<f16>";
        COMPLEX_F32 = COMPLEX, 64, "Complex<f32>";
        COMPLEX_F64 = COMPLEX, 128, "Complex<f64>";
    }

    /// That of a Rust type. `usize` and `isize` have those of `u64` and `i64`. DLPack has none for `Complex<bf16>` and
    /// for dual numbers.
    pub fn of<T: Scalar>() -> Option<Self> {
        Self::of_ty(&T::ty())
    }

    pub(super) fn of_ty(ty: &Ty) -> Option<Self> {
        let code = match ty {
            Ty::Scalar(scalar) => match scalar.register() {
                Type::Bool => BOOL,
                Type::BF16 => BFLOAT,
                _ if scalar.is_float() => FLOAT,
                _ if scalar.is_signed() => INT,
                _ => UINT,
            },
            // A dual number's second field is an array.
            Ty::Record(pair)
                if pair
                    .fields
                    .iter()
                    .all(|part| Self::of_ty(&part.ty).is_some_and(|it| it.code == FLOAT)) =>
            {
                COMPLEX
            }
            _ => return None,
        };
        Some(Self { code, bits: (8 * ty.layout().size).try_into().ok()?, lanes: 1 })
    }

    /// The name of the Rust type, if there is one.
    pub(super) fn rust_name(self) -> Option<String> {
        Some(match (self.code, self.bits, self.lanes) {
            (BOOL, 8, 1) => "bool".to_owned(),
            (INT, bits @ (8 | 16 | 32 | 64 | 128), 1) => format!("i{bits}"),
            (UINT, bits @ (8 | 16 | 32 | 64 | 128), 1) => format!("u{bits}"),
            (FLOAT, bits @ (16 | 32 | 64), 1) => format!("f{bits}"),
            (BFLOAT, 16, 1) => "bf16".to_owned(),
            (COMPLEX, bits @ (32 | 64 | 128), 1) => format!("Complex<f{}>", bits / 2),
            _ => return None,
        })
    }
}

/// The name of the Rust type, or else the three numbers.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = self;
        f.pad(
            &self
                .rust_name()
                .unwrap_or_else(|| format!("DLDataType {{ code: {code}, bits: {bits}, lanes: {lanes} }}")),
        )
    }
}

impl fmt::Debug for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
