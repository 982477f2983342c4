//! The arguments of a foreign kernel, as the bytes of its parameters.

use std::alloc::Layout;
use std::fmt;

use warpline_lang::data::{Element, Encoder};
use warpline_lang::ty::Ty;

use crate::Device;
use crate::launch::{Input, Output, Sink, Source};

/// What a [`Kernel`](super::Kernel) can be given. It cannot be implemented outside Warpline.
///
/// | Argument | The kernel gets |
/// |---|---|
/// | `&Array<T>` | the address of its elements in row-major order, which it must not write |
/// | `&mut Array<T>` | the same, to read and write |
/// | a number, a `bool`, or any other [`Element`] | its bytes; give a struct `#[repr(C)]` |
/// | a [`Struct`] | its fields, which may be arrays |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a PTX kernel",
    note = "pass an array as `&x` or `&mut x`, and a number or a `#[derive(DeviceType)]` struct by value",
    note = "a kernel cannot read the host's memory: copy a `Vec` or a slice with `Array::from_slice`"
)]
pub trait Argument<'a> {
    #[doc(hidden)]
    fn into_value(self) -> Value<'a>;
}

/// An argument without its type.
pub struct Value<'a> {
    pub(super) bytes: Vec<u8>,
    align: usize,
    pub(super) class: Class,
    /// What it is, for errors.
    ty: &'static str,
    pub(super) arrays: Vec<ArrayField<'a>>,
}

/// How a parameter or an argument is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Float,
    Integer,
    /// It could be anything of its size.
    Bits,
}

/// An array whose address is a part of a [`Value`].
pub(super) struct ArrayField<'a> {
    /// Where in the value's bytes the address goes.
    pub offset: usize,
    pub element_size: usize,
    pub array: ArrayRef<'a>,
}

pub(super) enum ArrayRef<'a> {
    Read(&'a dyn Source),
    Write(&'a mut dyn Sink),
}

impl ArrayRef<'_> {
    pub fn device(&self) -> &Device {
        match self {
            Self::Read(source) => source.device(),
            Self::Write(sink) => sink.device(),
        }
    }
}

impl<'a> Value<'a> {
    /// An array that the kernel reads.
    pub fn source<T>(array: impl Input<'a, T>) -> Self {
        Self::array(ArrayRef::Read(array.into_source()), size_of::<T>())
    }

    /// An array that the kernel writes.
    pub fn sink<T>(array: impl Output<'a, T>) -> Self {
        Self::array(ArrayRef::Write(array.into_sink()), size_of::<T>())
    }

    fn array(array: ArrayRef<'a>, element_size: usize) -> Self {
        let arrays = vec![ArrayField { offset: 0, element_size, array }];
        Self { bytes: vec![0; 8], align: 8, class: Class::Integer, ty: "an array's address", arrays }
    }

    fn of_words(ty: &Ty, words: &[u64], layout: Layout, name: &'static str) -> Self {
        // Field by field, since padding must not be read.
        let mut bytes = vec![0; layout.size()];
        ty.write(words, &mut bytes);
        let class = match ty {
            Ty::Scalar(scalar) if scalar.is_float() => Class::Float,
            Ty::Scalar(_) => Class::Integer,
            _ => Class::Bits,
        };
        Self { bytes, align: layout.align(), class, ty: name, arrays: Vec::new() }
    }
}

impl<'a, T: Element> Argument<'a> for T {
    fn into_value(self) -> Value<'a> {
        Value::of_words(&T::ty(), &Encoder::words_of(&self), Layout::new::<T>(), std::any::type_name::<T>())
    }
}

/// `1 byte`, `4 bytes`.
pub(super) fn bytes(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

/// Such as `f64, of 8 bytes`.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start =
            self.ty.split(['<', '[']).next().and_then(|path| path.rfind("::")).map_or(0, |colons| colons + 2);
        write!(formatter, "{}, of {}", &self.ty[start..], bytes(self.bytes.len()))
    }
}

/// A C struct that is built field by field, so that it can hold arrays' addresses.
///
/// Each field is aligned as C aligns it, and the end is padded to the widest alignment.
#[must_use]
pub struct Struct<'a>(Value<'a>);

impl<'a> Struct<'a> {
    /// A struct with no fields yet.
    pub fn new() -> Self {
        Self::from_bytes(Vec::new())
    }

    /// A struct that has these bytes. It fits any parameter of that size.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Value { bytes: bytes.into(), align: 1, class: Class::Bits, ty: "a struct", arrays: Vec::new() })
    }

    /// Adds a field.
    pub fn field(self, field: impl Argument<'a>) -> Self {
        self.push(field.into_value())
    }

    fn push(mut self, field: Value<'a>) -> Self {
        let start = self.0.bytes.len().next_multiple_of(field.align);
        self.0.bytes.resize(start, 0);
        self.0.bytes.extend(field.bytes);
        self.0.arrays.extend(
            field.arrays.into_iter().map(|array| ArrayField { offset: start + array.offset, ..array }),
        );
        self.0.align = self.0.align.max(field.align);
        self
    }
}

impl Default for Struct<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Argument<'a> for Struct<'a> {
    fn into_value(mut self) -> Value<'a> {
        self.0.bytes.resize(self.0.bytes.len().next_multiple_of(self.0.align), 0);
        self.0
    }
}

impl fmt::Debug for Struct<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, formatter)
    }
}
