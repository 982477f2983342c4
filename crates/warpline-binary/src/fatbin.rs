//! Fatbins: a header, and then entries that each hold a cubin or PTX, perhaps compressed.

use std::borrow::Cow;

use crate::bytes::{field, part, require};
use crate::{Architecture, Defect};

const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

// An entry's flags.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const IS_SPECIFIC: u64 = 0x10_0000;
const IS_FAMILY: u64 = 0x20_0000;

/// The most bytes that an entry may unpack to.
pub const LARGEST_ENTRY: u64 = 1 << 30;

/// The same code for several GPUs.
#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    /// Its entries, in order.
    pub entries: Vec<Entry<'a>>,
}

/// What an [`Entry`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// PTX text, perhaps with NULs after it.
    Ptx,
    /// A cubin.
    Cubin,
    /// What only NVIDIA's linker reads, such as code for link-time optimisation.
    Other,
}

/// One piece of code in a [`Fatbin`].
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    /// What it is.
    pub kind: EntryKind,
    /// The GPU that it is for.
    pub architecture: Architecture,
    flags: u64,
    stored: &'a [u8],
    unpacked_size: u64,
}

impl<'a> Fatbin<'a> {
    /// Whether a file starts as a fatbin does, or has at least two bytes of that and no more.
    pub fn is_one(file: &[u8]) -> bool {
        file.len() >= 2 && MAGIC.starts_with(&file[..file.len().min(4)])
    }

    /// Checks the framing, and finds the entries. Their contents are not looked at.
    pub fn read(file: &'a [u8]) -> Result<Self, Defect> {
        if !Self::is_one(file) {
            return Err(Defect::Other("not a fatbin"));
        }
        let header = part(file, 0, 16, "header")?;
        require!(field(header, 4, 2) == 1 && field(header, 6, 2) == 16, "its header is not a fatbin's");
        let mut rest = part(file, 16, field(header, 8, 8), "last entry")?;
        if file[16 + rest.len()..].windows(4).any(|start| start == MAGIC) {
            return Err(Defect::Other("several fatbins in a row, as in a program's `.nv_fatbin` section"));
        }
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let number = entries.len() + 1;
            require!(rest.len() >= 64, "entry {number} ends within its header");
            let (start, size, flags) = (field(rest, 4, 4), field(rest, 8, 8), field(rest, 40, 8));
            let end = start.saturating_add(size);
            require!(start >= 64 && end <= rest.len() as u64, "entry {number} ends after the fatbin");
            let length = if flags & (LZ4 | ZSTD) == 0 { size } else { field(rest, 16, 4) };
            require!(length <= size, "the compressed data of entry {number} ends after it");
            let suffix =
                [(IS_SPECIFIC, 'a'), (IS_FAMILY, 'f')].into_iter().find(|(flag, _)| flags & flag != 0);
            entries.push(Entry {
                kind: match field(rest, 0, 2) {
                    1 => EntryKind::Ptx,
                    2 => EntryKind::Cubin,
                    _ => EntryKind::Other,
                },
                architecture: Architecture {
                    number: field(rest, 28, 4) as u32,
                    suffix: suffix.map(|(_, suffix)| suffix),
                },
                flags,
                stored: &rest[start as usize..(start + length) as usize],
                unpacked_size: field(rest, 56, 8),
            });
            rest = &rest[end as usize..];
        }
        require!(!entries.is_empty(), "it has no entries");
        Ok(Self { entries })
    }
}

impl<'a> Entry<'a> {
    /// The bytes that [`contents`](Self::contents) gives.
    pub fn size(&self) -> u64 {
        if self.flags & (LZ4 | ZSTD) == 0 { self.stored.len() as u64 } else { self.unpacked_size }
    }

    /// The cubin or the text, unpacked.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>, Defect> {
        let size = self.unpacked_size;
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(Cow::Borrowed(self.stored));
        }
        require!(size <= LARGEST_ENTRY, "it would unpack to {size} bytes, and the limit is {LARGEST_ENTRY}");
        let mut unpacked = vec![0; size as usize];
        let written = if self.flags & ZSTD == 0 {
            lz4_flex::block::decompress_into(self.stored, &mut unpacked).ok()
        } else {
            let mut decoder = ruzstd::decoding::FrameDecoder::new();
            // NVIDIA's frames have one window for all their contents.
            decoder.set_max_window_size(decoder.max_window_size().max(size));
            decoder.decode_all(self.stored, &mut unpacked).ok()
        };
        require!(
            written == Some(unpacked.len()),
            "its compressed data does not unpack to the {size} bytes that it states"
        );
        Ok(Cow::Owned(unpacked))
    }
}
