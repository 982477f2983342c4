//! Reads a file's header, and checks all that it claims before anything relies on it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use warpline_runtime::{Error, Result};

use super::element::size_of_named;
use super::json::{self, Fault, Value};
use super::{CHECKSUM_KEY, VERSION, VERSION_KEY, file_error, other_kind, quoted, unreadable};

pub(super) const METADATA: &str = "__metadata__";
/// The format's own limit.
const LONGEST: u64 = 100_000_000;
pub(super) const MOST_AXES: usize = 64;

pub(super) const REPLACE: &str = "download or copy it again, or go back to an earlier save";

/// What the header says of a tensor.
#[derive(Debug)]
pub(super) struct Stored {
    pub name: String,
    pub element: String,
    pub shape: Vec<usize>,
    /// Where its bytes are in the file.
    pub start: u64,
    pub end: u64,
}

#[derive(Debug)]
pub(super) struct Header {
    /// In the header's order.
    pub tensors: Vec<Stored>,
    pub metadata: BTreeMap<String, String>,
}

fn damaged(path: &Path, how: impl Display) -> Error {
    file_error(path, format_args!("is damaged: {how}"), REPLACE)
}

impl Header {
    /// Reads it from the start of a file of a length.
    pub fn read(path: &Path, file: &mut dyn Read, length: u64) -> Result<Self> {
        let text = read_text(path, file, length)?;
        let mut fields = json::parse(&text).map_err(|Fault { what, position, key }| {
            let place = key.map_or(String::new(), |key| format!(", in or after the entry {}", quoted(&key)));
            damaged(path, format_args!("its header is not JSON, with {what} at byte {}{place}", 8 + position))
        })?;
        let metadata = fields.extract_if(.., |field| field.0 == METADATA).next();
        let metadata = read_metadata(path, metadata.map(|field| field.1))?;
        // A later version may mean something else by all the rest.
        check_version(path, &metadata)?;
        let data = 8 + text.len() as u64;
        let tensor = |(name, fields): (String, Value)| {
            stored(&name, &fields, data)
                .map_err(|how| damaged(path, format_args!("the tensor {} {how}", quoted(&name))))
        };
        let header = Self { tensors: fields.into_iter().map(tensor).collect::<Result<_>>()?, metadata };
        header.check_places(path, data, length)?;
        Ok(header)
    }

    pub fn checksum(&self, name: &str) -> Option<&str> {
        self.metadata.get(&format!("{CHECKSUM_KEY}{name}")).map(String::as_str)
    }

    /// The tensors must fill the rest of the file exactly.
    fn check_places(&self, path: &Path, data: u64, length: u64) -> Result<()> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|tensor| (tensor.start, tensor.end));
        let (mut next, is_ours) = (data, self.metadata.contains_key(VERSION_KEY));
        for tensor in &tensors {
            let (name, start) = (quoted(&tensor.name), tensor.start);
            if start != next {
                let how =
                    format!("the tensor {name} starts at byte {start}, and what is before it ends at {next}");
                return Err(damaged(path, how));
            }
            if tensor.end > length {
                let whole = tensors[tensors.len() - 1].end;
                let clause = format!("is cut short in the tensor {name}: it has {length} of {whole} bytes");
                return Err(file_error(path, clause, REPLACE));
            }
            if is_ours && self.checksum(&tensor.name).is_none() {
                return Err(edited(path, &tensor.name, "has no checksum"));
            }
            next = tensor.end;
        }
        if next < length {
            return Err(damaged(path, format_args!("{} bytes follow its last tensor", length - next)));
        }
        Ok(())
    }
}

/// The error for a tensor that is not as we wrote it.
pub(super) fn edited(path: &Path, name: &str, how: &str) -> Error {
    let help = format!(
        "{REPLACE}; a program that changes the tensors on purpose must drop the metadata that starts with `warpline.`"
    );
    file_error(path, format_args!("is damaged: the tensor {} {how}", quoted(name)), &help)
}

fn read_text(path: &Path, file: &mut dyn Read, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |bytes: &mut Vec<u8>, count| {
        Read::take(&mut *file, count).read_to_end(bytes).map_err(|cause| unreadable(path, &cause))
    };
    let peeked = read(&mut bytes, 64)? as u64;
    let claimed = bytes.split_first_chunk().and_then(|(size, text)| {
        let size = u64::from_le_bytes(*size);
        (size <= LONGEST && text.trim_ascii_start().first().is_none_or(|&byte| byte == b'{')).then_some(size)
    });
    let Some(size) = claimed else {
        return Err(match other_kind(&bytes) {
            Some((kind, help)) => {
                file_error(path, format_args!("is no safetensors file: it is {kind}"), help)
            }
            None => file_error(path, "is no safetensors file, or its first bytes are damaged", REPLACE),
        });
    };
    if 8 + size > length {
        let clause = format!("is cut short in its header: it has {length} of at least {} bytes", 8 + size);
        return Err(file_error(path, clause, REPLACE));
    }
    read(&mut bytes, (8 + size).saturating_sub(peeked))?;
    bytes.drain(..8);
    bytes.truncate(size as usize);
    Ok(bytes)
}

fn read_metadata(path: &Path, value: Option<Value>) -> Result<BTreeMap<String, String>> {
    let pair = |(key, value): (String, Value)| match value {
        Value::Text(text) => Ok((key, text)),
        _ => Err(damaged(path, format_args!("its metadata {} is no string", quoted(&key)))),
    };
    match value {
        None | Some(Value::Null) => Ok(BTreeMap::new()),
        Some(Value::Map(fields)) => fields.into_iter().map(pair).collect(),
        Some(_) => Err(damaged(path, "its metadata is no map")),
    }
}

fn check_version(path: &Path, metadata: &BTreeMap<String, String>) -> Result<()> {
    let Some(text) = metadata.get(VERSION_KEY) else { return Ok(()) };
    match text.parse::<u64>() {
        Ok(1..=VERSION) => Ok(()),
        Ok(newer @ 1..) => {
            let clause =
                format!("has version {newer} of Warpline's format, and this program reads up to {VERSION}");
            Err(file_error(path, clause, "a newer Warpline wrote it, so update this program's"))
        }
        _ => Err(damaged(path, format_args!("its format version is {}", quoted(text)))),
    }
}

fn stored(name: &str, fields: &Value, data: u64) -> Result<Stored, String> {
    let Value::Map(fields) = fields else { return Err("has no description".to_owned()) };
    let field = |key: &str| fields.iter().find(|field| field.0 == key).map(|field| &field.1);
    let numbers = |key| {
        let Value::List(members) = field(key)? else { return None };
        let count = |member: &Value| if let &Value::Count(count) = member { Some(count) } else { None };
        members.iter().map(count).collect::<Option<Vec<_>>>()
    };
    let Some(Value::Text(element)) = field("dtype") else { return Err("has no valid `dtype`".to_owned()) };
    let shape = numbers("shape").filter(|shape| shape.len() <= MOST_AXES).ok_or("has no valid `shape`")?;
    let (start, end) = match numbers("data_offsets").as_deref() {
        Some(&[start, end]) if start <= end && end.checked_add(data).is_some() => (start + data, end + data),
        _ => return Err("has no valid `data_offsets`".to_owned()),
    };
    // A type that we do not know, such as an 8-bit float, fails only if that tensor is read.
    if let Some(size) = size_of_named(element) {
        let needed = shape.iter().try_fold(size as u64, |bytes, &length| bytes.checked_mul(length));
        if needed != Some(end - start) {
            return Err(format!(
                "has {} bytes, which does not fit {element} and the shape {shape:?}",
                end - start
            ));
        }
    }
    let shape = shape.into_iter().map(|length| length as usize).collect();
    Ok(Stored { name: name.to_owned(), element: element.to_owned(), shape, start, end })
}
