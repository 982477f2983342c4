//! The element types of safetensors, and arrays as their bytes.

use std::any::TypeId;

use warpline_array::Array;
use warpline_lang::{Complex, Element, bf16, f16};
use warpline_runtime::{Device, Result};

/// The name and size of the type that stands for a Rust type in a file. None of these has padding, and all but `bool` take
/// any bits.
fn table() -> [(TypeId, &'static str, usize); 16] {
    fn row<T: 'static>(name: &'static str) -> (TypeId, &'static str, usize) {
        (TypeId::of::<T>(), name, size_of::<T>())
    }
    [
        row::<f32>("F32"),
        row::<f64>("F64"),
        row::<f16>("F16"),
        row::<bf16>("BF16"),
        row::<bool>("BOOL"),
        row::<u8>("U8"),
        row::<u16>("U16"),
        row::<u32>("U32"),
        row::<u64>("U64"),
        row::<usize>("U64"),
        row::<i8>("I8"),
        row::<i16>("I16"),
        row::<i32>("I32"),
        row::<i64>("I64"),
        row::<isize>("I64"),
        row::<Complex<f32>>("C64"),
    ]
}

/// What a file calls a type, if it can hold it.
pub(super) fn name_of(element: TypeId) -> Option<&'static str> {
    table().into_iter().find(|row| row.0 == element).map(|row| row.1)
}

/// The size of a file's type, if it is one that we know.
pub(super) fn size_of_named(name: &str) -> Option<usize> {
    table().into_iter().find(|row| row.1 == name).map(|row| row.2)
}

/// What Rust calls a file's type.
pub(super) fn rust_name(name: &str) -> String {
    if name == "C64" { "Complex<f32>".to_owned() } else { name.to_lowercase() }
}

/// Shows a function the elements' bytes. Their type must be one that a file can hold.
pub(crate) fn visit_bytes<T: Element>(array: &Array<T>, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
    assert!(name_of(TypeId::of::<T>()).is_some());
    let elements = array.to_vec()?;
    // SAFETY: no type of the table has padding.
    visit(unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(&*elements)) });
    Ok(())
}

/// The reverse of [`visit_bytes`].
pub(crate) fn array_from_bytes<T: Element>(
    bytes: &mut [u8],
    shape: &[usize],
    device: &Device,
) -> Result<Array<T>> {
    if name_of(TypeId::of::<T>()).expect("a file can hold the type") == "BOOL" {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    let (start, len) = (bytes.as_ptr().cast::<T>(), bytes.len() / size_of::<T>());
    if start.is_aligned() {
        // SAFETY: there are that many, and any bits are a value of the table's types now that a `bool` is 0 or 1.
        return Array::from_slice(unsafe { std::slice::from_raw_parts(start, len) }, shape, device);
    }
    // SAFETY: as above, with no need for alignment.
    let elements: Vec<T> = (0..len).map(|index| unsafe { start.add(index).read_unaligned() }).collect();
    Array::from_slice(&elements, shape, device)
}
