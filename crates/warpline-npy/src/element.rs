//! The type of an array's elements: any of NumPy's that has a fixed size, records included.

use std::fmt;

use crate::Defect;
use crate::literal::Literal;

/// Far larger than any real record.
const LARGEST: usize = 1 << 24;

/// Rust's types, with NumPy's code for each. It has none for `bf16`, which JAX saves as two raw bytes.
#[rustfmt::skip]
const RUST_TYPES: [(&str, &str); 15] = [
    ("i8", "i1"), ("i16", "i2"), ("i32", "i4"), ("i64", "i8"), ("u8", "u1"), ("u16", "u2"), ("u32", "u4"), ("u64", "u8"),
    ("f16", "f2"), ("bf16", "V2"), ("f32", "f4"), ("f64", "f8"), ("bool", "b1"),
    ("Complex<f32>", "c8"), ("Complex<f64>", "c16"),
];

/// The type of an array's elements.
#[derive(Clone, Debug)]
pub struct Element {
    /// NumPy's description of its little-endian form.
    descriptor: Literal,
    size: usize,
    /// The offset and size of each number in it that the file has in big-endian order.
    swaps: Vec<(usize, usize)>,
}

impl Element {
    /// The type that Rust calls by a name such as `f32` or `Complex<f64>`, if NumPy has it.
    pub fn of_rust_type(name: &str) -> Option<Self> {
        Self::of_code(RUST_TYPES.iter().find(|(known, _)| *known == name)?.1).ok()
    }

    /// What Rust calls it, if Rust has it.
    pub fn rust_type(&self) -> Option<&'static str> {
        let Literal::Text(code) = &self.descriptor else { return None };
        RUST_TYPES.iter().find(|(_, known)| *known == &code[1..]).map(|&(name, _)| name)
    }

    /// The type with a code such as `<f4`.
    fn of_code(code: &str) -> Result<Self, Defect> {
        let unknown = || Defect::Unsupported(format!("its elements are of the unknown type '{code:.40}'"));
        let body = code.strip_prefix(['<', '>', '=', '|']).unwrap_or(code);
        let body = if body == "?" { "b1" } else { body };
        let (kind, rest) = body.split_at_checked(1).ok_or_else(unknown)?;
        // Dates and durations end in their unit, such as `[ns]`.
        let count = rest
            .split('[')
            .next()
            .and_then(|digits| digits.parse::<usize>().ok())
            .filter(|&count| count <= LARGEST);
        let (size, unit) = match (kind, count) {
            ("O", _) => {
                return Err(Defect::Unsupported(
                    "its elements are Python objects, which a kernel cannot read".to_owned(),
                ));
            }
            ("b", Some(size @ 1)) | ("i" | "u", Some(size @ (1 | 2 | 4 | 8))) => (size, size),
            ("f", Some(size @ (2 | 4 | 8 | 12 | 16))) | ("M" | "m", Some(size @ 8)) => (size, size),
            ("c", Some(size @ (8 | 16 | 24 | 32))) => (size, size / 2),
            ("S" | "V", Some(size)) => (size, 1),
            ("U", Some(length)) => (4 * length, 4),
            _ => return Err(unknown()),
        };
        let is_swapped = code.starts_with('>') && unit > 1;
        let swaps =
            (0..if is_swapped { size } else { 0 }).step_by(unit).map(|offset| (offset, unit)).collect();
        Ok(Self {
            descriptor: Literal::Text(format!("{}{body}", if unit == 1 { '|' } else { '<' })),
            size,
            swaps,
        })
    }

    pub(crate) fn of_descriptor(descriptor: &Literal) -> Result<Self, Defect> {
        let malformed = || Defect::Damaged("its header's `descr` is not a type".to_owned());
        let fields = match descriptor {
            Literal::Text(code) => return Self::of_code(code),
            Literal::List(fields) => fields,
            _ => return Err(malformed()),
        };
        // Each field is a name, a type and perhaps a shape. Padding is a field with no name.
        let (mut described, mut size, mut swaps) = (Vec::new(), 0_usize, Vec::new());
        for field in fields {
            let Literal::Tuple(parts) = field else { return Err(malformed()) };
            let inner = Self::of_descriptor(parts.get(1).ok_or_else(malformed)?)?;
            let shape = parts.get(2).map_or(Some(Vec::new()), Literal::as_shape).ok_or_else(malformed)?;
            let start = size;
            size = shape.into_iter().fold(inner.size, usize::saturating_mul).saturating_add(start);
            if size > LARGEST {
                return Err(Defect::Unsupported(format!(
                    "its records are over the limit of {} MiB",
                    LARGEST >> 20
                )));
            }
            for copy in (start..size).step_by(inner.size.max(1)) {
                swaps.extend(inner.swaps.iter().map(|&(offset, unit)| (copy + offset, unit)));
            }
            described.push(Literal::Tuple([&parts[..1], &[inner.descriptor], &parts[2..]].concat()));
        }
        Ok(Self { descriptor: Literal::List(described), size, swaps })
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn descriptor(&self) -> &Literal {
        &self.descriptor
    }

    pub(crate) fn make_little_endian(&self, elements: &mut [u8]) {
        if !self.swaps.is_empty() {
            for element in elements.chunks_exact_mut(self.size) {
                self.swaps.iter().for_each(|&(offset, unit)| element[offset..offset + unit].reverse());
            }
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rust_type() {
            Some(name) => write!(formatter, "`{name}`"),
            None => write!(formatter, "NumPy's type {:.200}", self.descriptor.to_string()),
        }
    }
}
