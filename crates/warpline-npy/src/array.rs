//! NumPy's `.npy` files. It reads every header version, both byte orders and both axis orders, and gives
//! the elements as a device holds them: little-endian and row-major.

use std::io::{self, Read, Write};

use crate::defect::kind_of;
use crate::literal::Literal;
use crate::{Defect, Element};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The most bytes of elements. No GPU has as many.
pub const LARGEST_ARRAY: u64 = 1 << 40;
const LARGEST_HEADER: u64 = 1 << 20;
/// NumPy's own limit.
const MOST_AXES: usize = 64;

/// What an array is, without its elements.
#[derive(Clone, Debug)]
pub struct Form {
    /// The type of its elements.
    pub element: Element,
    /// The length of each axis.
    pub shape: Vec<usize>,
}

impl Form {
    /// The size of the elements, unless that is over [`LARGEST_ARRAY`].
    pub fn bytes(&self) -> Option<usize> {
        let mut lengths = self.shape.iter().filter(|&&length| length != 0);
        let unless_empty =
            lengths.try_fold(self.element.size().max(1), |bytes, &length| bytes.checked_mul(length))?;
        (unless_empty as u64 <= LARGEST_ARRAY && self.shape.len() <= MOST_AXES)
            .then(|| self.shape.iter().product::<usize>() * self.element.size())
    }

    fn shape_literal(&self) -> Literal {
        Literal::Tuple(self.shape.iter().map(|&length| Literal::Integer(length)).collect())
    }
}

/// Up to `count` bytes. Memory grows with what is there, not with what a header claims.
pub(crate) fn take(file: &mut impl Read, count: u64) -> Result<Vec<u8>, Defect> {
    let mut bytes = Vec::new();
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a whole file. If a type is `wanted`, a file of any other is read no further than its header.
pub fn read(mut file: impl Read, wanted: Option<&Element>) -> Result<(Form, Vec<u8>), Defect> {
    let (form, is_fortran) = header(&mut file)?;
    if wanted.is_some_and(|wanted| wanted.descriptor() != form.element.descriptor()) {
        return Err(Defect::OtherElement(form.element));
    }
    let (descriptor, shape) = (form.element.descriptor(), form.shape_literal());
    let too_large =
        || Defect::Unsupported(format!("its shape {shape} is over the limit of {} GiB", LARGEST_ARRAY >> 30));
    let needed = form.bytes().ok_or_else(too_large)?;
    let mut bytes = take(&mut file, needed as u64)?;
    if bytes.len() < needed {
        return Err(Defect::Truncated(format!(
            "shape {shape} of {descriptor} needs {needed} bytes, and it has {}",
            bytes.len()
        )));
    }
    match take(&mut file, MAGIC.len() as u64)?.as_slice() {
        [] => {}
        MAGIC => return Err(Defect::Unsupported("it holds several arrays, one after the other".to_owned())),
        _ => {
            return Err(Defect::Damaged(format!(
                "it has more than the {needed} bytes that shape {shape} of {descriptor} needs"
            )));
        }
    }
    form.element.make_little_endian(&mut bytes);
    let bytes = if is_fortran && !bytes.is_empty() { to_row_major(&bytes, &form) } else { bytes };
    Ok((form, bytes))
}

/// The form, and whether the elements are in Fortran's order.
fn header(file: &mut impl Read) -> Result<(Form, bool), Defect> {
    let cut = || Defect::Truncated("it ends within its header".to_owned());
    let mut start = take(file, 8)?;
    if !start.starts_with(MAGIC) {
        if !start.is_empty() && MAGIC.starts_with(&start) {
            return Err(cut());
        }
        start.extend(take(file, 56)?);
        return Err(Defect::NoArray(kind_of(&start)));
    }
    let (version, width) = match start[MAGIC.len()..] {
        [1, 0] => (1, 2),
        [version @ (2 | 3), 0] => (version, 4),
        [major, minor] => {
            return Err(Defect::Unsupported(format!(
                "its format is version {major}.{minor}, and 1.0 to 3.0 are known"
            )));
        }
        _ => return Err(cut()),
    };
    let field = Some(take(file, width)?).filter(|field| field.len() as u64 == width).ok_or_else(cut)?;
    let length = field.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > LARGEST_HEADER {
        return Err(Defect::Damaged(format!("its header claims {length} bytes")));
    }
    let bytes = Some(take(file, length)?).filter(|bytes| bytes.len() as u64 == length).ok_or_else(cut)?;
    let text = if version == 3 {
        String::from_utf8_lossy(&bytes).into_owned()
    } else {
        bytes.into_iter().map(char::from).collect()
    };

    let malformed = |what: &str| Defect::Damaged(format!("its header {what}"));
    let Some(Literal::Dictionary(entries)) = Literal::parse(&text) else {
        return Err(malformed("is not a Python dictionary"));
    };
    let entry = |key: &str| entries.iter().find(|(name, _)| name == key).map(|(_, value)| value);
    let element = Element::of_descriptor(entry("descr").ok_or_else(|| malformed("has no `descr`"))?)?;
    let shape = entry("shape")
        .and_then(Literal::as_shape)
        .ok_or_else(|| malformed("has no `shape` of whole numbers"))?;
    let Some(&Literal::Bool(is_fortran)) = entry("fortran_order") else {
        return Err(malformed("has no `fortran_order`"));
    };
    Ok((Form { element, shape }, is_fortran))
}

fn to_row_major(bytes: &[u8], form: &Form) -> Vec<u8> {
    let size = form.element.size();
    let stride = |next: &mut usize, &length: &usize| Some(std::mem::replace(next, *next * length));
    let strides: Vec<_> = form.shape.iter().scan(size, stride).collect();
    let (mut ordered, mut index, mut from) = (Vec::with_capacity(bytes.len()), vec![0; form.shape.len()], 0);
    while ordered.len() < bytes.len() {
        ordered.extend_from_slice(&bytes[from..from + size]);
        for axis in (0..index.len()).rev() {
            index[axis] += 1;
            from += strides[axis];
            if index[axis] < form.shape[axis] {
                break;
            }
            from -= strides[axis] * std::mem::take(&mut index[axis]);
        }
    }
    ordered
}

/// Writes little-endian, row-major elements.
pub fn write(mut file: impl Write, form: &Form, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&header_of(form))?;
    file.write_all(bytes)
}

/// All that comes before the elements, in the oldest version that can describe them.
pub(crate) fn header_of(form: &Form) -> Vec<u8> {
    let text = format!(
        "{{'descr': {}, 'fortran_order': False, 'shape': {}, }}",
        form.element.descriptor(),
        form.shape_literal()
    );
    let (version, width) = match text.is_ascii() {
        true if text.len() < 65_000 => (1, 2),
        true => (2, 4),
        false => (3, 4),
    };
    // The elements start at a multiple of 64 bytes.
    let before = MAGIC.len() + 2 + width;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    let padding = " ".repeat(length - text.len() - 1) + "\n";
    [MAGIC, &[version, 0], &length.to_le_bytes()[..width], text.as_bytes(), padding.as_bytes()].concat()
}
