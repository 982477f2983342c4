//! Reads IDX files: two zero bytes, the element type, the rank, the lengths and the elements, all big-endian.

use std::any::TypeId;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use warpline_array::Array;
use warpline_lang::Number;
use warpline_runtime::{Device, Error, Result};

use crate::files::{array_from_bytes, file_error, other_kind, unreadable};

const AGAIN: &str = "download or copy it again";

/// Reads an array from an IDX file, such as those of MNIST and Fashion-MNIST. It may be gzipped, whatever its name.
///
/// `T` is the file's own type: `u8` as a rule, or `i8`, `i16`, `i32`, `f32` or `f64`.
///
/// # Errors
///
/// If the file cannot be read, is no whole IDX file or has elements of another type, or if memory runs out.
pub fn load_idx<T: Number>(path: impl AsRef<Path>, device: &Device) -> Result<Array<T>> {
    let (shape, mut bytes) = read(path.as_ref(), TypeId::of::<T>())?;
    array_from_bytes(&mut bytes, &shape, device)
}

/// The type that a code stands for, with its name and size.
fn element(code: u8) -> Option<(TypeId, &'static str, usize)> {
    fn of<T: 'static>() -> (TypeId, &'static str, usize) {
        (TypeId::of::<T>(), std::any::type_name::<T>(), size_of::<T>())
    }
    Some(match code {
        0x08 => of::<u8>(),
        0x09 => of::<i8>(),
        0x0b => of::<i16>(),
        0x0c => of::<i32>(),
        0x0d => of::<f32>(),
        0x0e => of::<f64>(),
        _ => return None,
    })
}

/// Up to a number of bytes. Memory is taken as they come, so a header's claim costs none.
fn take(stream: &mut dyn Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(count).read_to_end(&mut bytes).map(|_| bytes)
}

/// The contents, and their first bytes.
fn unpacked(path: &Path) -> io::Result<(Box<dyn Read>, Vec<u8>)> {
    // A server may have packed a packed file again.
    const MOST_LAYERS: usize = 2;
    let (mut stream, mut layers): (Box<dyn Read>, _) = (Box::new(BufReader::new(File::open(path)?)), 0);
    loop {
        let start = take(&mut stream, 64)?;
        stream = Box::new(Cursor::new(start.clone()).chain(stream));
        if layers == MOST_LAYERS || !start.starts_with(b"\x1f\x8b") {
            return Ok((stream, start));
        }
        (stream, layers) = (Box::new(MultiGzDecoder::new(stream)), layers + 1);
    }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => file_error(path, "is a gzip archive that is cut short", AGAIN),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            file_error(path, format_args!("is a damaged gzip archive: {cause}"), AGAIN)
        }
        _ => unreadable(path, cause),
    }
}

/// The shape, and the elements in the host's byte order.
fn read(path: &Path, wanted: TypeId) -> Result<(Vec<usize>, Vec<u8>)> {
    let (mut stream, start) = unpacked(path).map_err(|cause| failure(path, &cause))?;
    let mut next = |count| take(&mut stream, count).map_err(|cause| failure(path, &cause));
    let known = match *next(4)? {
        [0, 0, code, rank] => element(code).zip(Some(rank)),
        _ => None,
    };
    let Some(((found, name, size), rank)) = known else {
        let help = "give a file such as train-images-idx3-ubyte.gz, unpacked from any zip or tar archive";
        let kind = other_kind(&start).map_or(String::new(), |(kind, _)| format!(": it is {kind}"));
        return Err(file_error(path, format_args!("is no IDX file{kind}"), help));
    };
    if found != wanted {
        let help = format!("load it as an `Array<{name}>`, and `cast` that");
        return Err(file_error(
            path,
            format_args!("has elements of {name}, which is not the type that was asked for"),
            &help,
        ));
    }
    let lengths = next(4 * u64::from(rank))?;
    let shape: Vec<_> =
        lengths.as_chunks().0.iter().map(|&length| u32::from_be_bytes(length) as usize).collect();
    if shape.len() < rank.into() {
        return Err(file_error(path, "is cut short in its header", AGAIN));
    }
    let needed = shape.iter().fold(size as u64, |bytes, &length| bytes.saturating_mul(length as u64));
    // Asking for one more also makes the decoder compare its checksum.
    let mut bytes = next(needed.saturating_add(1))?;
    let clause = match bytes.len() as u64 {
        count if count < needed => {
            format!("is cut short: it has {count} of the {needed} bytes of the shape {shape:?}")
        }
        count if count > needed => {
            format!("is damaged: it has more than the {needed} bytes of the shape {shape:?}")
        }
        _ => {
            if size > 1 {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            return Ok((shape, bytes));
        }
    };
    Err(file_error(path, clause, AGAIN))
}
