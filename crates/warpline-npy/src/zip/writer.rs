//! Writes an archive from front to back. Every record has its 64-bit form, so there is one way for all sizes.

use std::collections::HashSet;
use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::{
    DEFLATED, DIRECTORY_ENTRY, ELSEWHERE, END, END_64, END_64_LOCATOR, EXTRA_64, LOCAL_HEADER, STORED, SUFFIX,
};
use crate::array::header_of;
use crate::{Form, Staged};

/// 4.5, the first with 64-bit sizes.
const VERSION: u64 = 45;
const NAME_IS_UTF8: u64 = 1 << 11;
/// The first day of 1980, as NumPy writes it, so that equal arrays give equal files.
const TIME: u64 = 0x21 << 16;
/// Unix, whose permissions the attributes then hold. Under MS-DOS, `unzip` would recode the names.
const SYSTEM: u64 = 3 << 8;
const ATTRIBUTES: u64 = 0o100_644 << 16;

/// An `.npz` file that is being written. Dropping it leaves nothing.
#[derive(Debug)]
pub struct ArchiveWriter {
    /// It is gone once a write has failed, since part of an array may be in it.
    file: Option<Staged>,
    is_compressed: bool,
    length: u64,
    directory: Vec<u8>,
    names: HashSet<String>,
}

/// Little-endian numbers, each with its width in bytes.
fn numbers(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(number, width)| number.to_le_bytes().into_iter().take(width)).collect()
}

fn abandoned() -> io::Error {
    io::Error::other("an earlier write to it failed")
}

impl ArchiveWriter {
    /// Starts an archive with no arrays.
    pub fn new(file: Staged, is_compressed: bool) -> Self {
        Self { file: Some(file), is_compressed, length: 0, directory: Vec::new(), names: HashSet::new() }
    }

    /// Why no further array can have this name, if none can.
    pub fn objection_to(&self, name: &str) -> Option<&'static str> {
        if self.names.contains(name) {
            Some("another array has that name")
        } else if name.len() + SUFFIX.len() > usize::from(u16::MAX) {
            Some("the name is too long for a zip archive")
        } else {
            name.contains('\0').then_some("NumPy would end the name at its NUL character")
        }
    }

    /// Appends little-endian, row-major elements, under a name to which there is no objection.
    pub fn add(&mut self, name: &str, form: &Form, elements: &[u8]) -> io::Result<()> {
        let mut file = self.file.take().ok_or_else(abandoned)?;
        let (header, mut crc) = (header_of(form), Crc::new());
        let plain = [header.as_slice(), elements];
        plain.iter().for_each(|part| crc.update(part));
        let deflated = self.is_compressed.then(|| deflate(plain)).transpose()?;
        let (method, packed) = deflated.as_deref().map_or((STORED, plain), |bytes| (DEFLATED, [bytes, &[]]));
        let [size, packed_size] = [plain, packed].map(|[first, second]| (first.len() + second.len()) as u64);

        let path = [name, SUFFIX].concat().into_bytes();
        let shared = numbers(&[
            (VERSION, 2),
            (NAME_IS_UTF8, 2),
            (method, 2),
            (TIME, 4),
            (crc.sum().into(), 4),
            (ELSEWHERE, 4),
            (ELSEWHERE, 4),
            (path.len() as u64, 2),
        ]);
        let extra = numbers(&[(EXTRA_64, 2), (16, 2), (size, 8), (packed_size, 8)]);
        let local = [LOCAL_HEADER, &shared, &numbers(&[(extra.len() as u64, 2)]), &path, &extra].concat();
        [&local, packed[0], packed[1]].into_iter().try_for_each(|part| file.write_all(part))?;

        let extra = numbers(&[(EXTRA_64, 2), (24, 2), (size, 8), (packed_size, 8), (self.length, 8)]);
        // There is no comment, one disk, and no claim that it is text.
        let rest = numbers(&[(extra.len() as u64, 2), (0, 6), (ATTRIBUTES, 4), (ELSEWHERE, 4)]);
        let maker = numbers(&[(SYSTEM | VERSION, 2)]);
        self.directory.extend([DIRECTORY_ENTRY, &maker, &shared, &rest, &path, &extra].concat());
        self.length += local.len() as u64 + packed_size;
        self.names.insert(name.to_owned());
        self.file = Some(file);
        Ok(())
    }

    /// Writes the directory, and gives the file its name.
    pub fn finish(self) -> io::Result<()> {
        let mut file = self.file.ok_or_else(abandoned)?;
        let (count, size, offset) = (self.names.len() as u64, self.directory.len() as u64, self.length);
        file.write_all(&self.directory)?;
        // NumPy knows an empty archive only if it starts with the short record.
        if count > 0 {
            let start = numbers(&[(44, 8), (SYSTEM | VERSION, 2), (VERSION, 2), (0, 8)]);
            let place = numbers(&[(count, 8), (count, 8), (size, 8), (offset, 8)]);
            let locator = numbers(&[(0, 4), (offset + size, 8), (1, 4)]);
            file.write_all(&[END_64, &start, &place, END_64_LOCATOR, &locator].concat())?;
        }
        let (count, size, offset) = (count.min(0xffff), size.min(ELSEWHERE), offset.min(ELSEWHERE));
        let end = numbers(&[(0, 4), (count, 2), (count, 2), (size, 4), (offset, 4), (0, 2)]);
        file.write_all(&[END, &end].concat())?;
        file.commit()
    }
}

fn deflate(parts: [&[u8]; 2]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    parts.into_iter().try_for_each(|part| encoder.write_all(part))?;
    encoder.finish()
}
