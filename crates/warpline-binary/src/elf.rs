//! The ELF container of a cubin: its sections and symbols, with every offset and index checked.

use crate::Defect;
use crate::bytes::{field, part, require};

const MACHINE_CUDA: u64 = 190;

const PROGRAM_BITS: u32 = 1;
const SYMBOLS: u32 = 2;
const STRINGS: u32 = 3;
const RELOCATIONS_WITH_ADDENDS: u32 = 4;
const NOTES: u32 = 7;
const RELOCATIONS: u32 = 9;
const EXTENDED_INDICES: u32 = 18;

/// The kinds of section that have a size and no bytes: ELF's own, and NVIDIA's for global, local,
/// shared and reserved shared memory in a cubin that is yet to be linked.
const WITHOUT_BYTES: [u32; 6] = [0, 8, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

/// The second form of the code, and its symbols, that cubins for `sm_100` and later carry.
const SECOND_CODE: u32 = 0x7000_0016;
const SECOND_SYMBOLS: u32 = 0x7000_0085;

const IS_CODE: u64 = 0x4;

/// Section numbers from here on have special meanings.
const RESERVED_INDICES: usize = 0xff00;

/// Far more than any real name. It keeps the work linear where all names share one long string.
const LONGEST_NAME: usize = 1 << 20;

pub(crate) struct Elf<'a> {
    pub abi_version: u8,
    pub flags: u32,
    pub is_relocatable: bool,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub(crate) struct Section<'a> {
    pub name: &'a str,
    pub kind: u32,
    pub size: u64,
    pub bytes: &'a [u8],
    pub link: usize,
    pub info: usize,
    header: &'a [u8],
}

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub kind: u8,
    pub other: u8,
    /// `None` if it is not defined here.
    pub section: Option<usize>,
    pub size: u64,
}

/// Reads names, up to a total that only a hostile file reaches.
struct Names {
    budget: usize,
}

impl Names {
    fn get<'a>(&mut self, strings: &'a [u8], offset: u64) -> Result<&'a str, Defect> {
        let name =
            strings.get(offset as usize..).and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
        let Some(name) =
            name.and_then(|name| name.to_str().ok()).filter(|name| !name.contains(char::is_control))
        else {
            return Err(Defect::Damaged(format!("there is no name at offset {offset} of a table of names")));
        };
        require!(name.len() <= LONGEST_NAME.min(self.budget), "its names are longer than the file can hold");
        self.budget -= name.len();
        Ok(name)
    }
}

impl<'a> Elf<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Defect> {
        let identity = part(file, 0, 20, "header")?;
        if identity[..4] != *b"\x7fELF" {
            return Err(Defect::Other("not a cubin"));
        } else if field(identity, 18, 2) != MACHINE_CUDA {
            return Err(Defect::Other("an ELF program, library or object for the host, not a cubin"));
        } else if identity[4] == 1 {
            return Err(Defect::Other("a 32-bit cubin, which no current driver loads"));
        }
        let header = part(file, 0, 64, "header")?;
        let (kind, is_usual) =
            (field(header, 16, 2), header[4..7] == [2, 1, 1] && field(header, 52, 2) == 64);
        require!(
            is_usual && matches!(kind, 1 | 2) && field(header, 58, 2) == 64,
            "its header is not a cubin's"
        );

        let mut names = Names { budget: file.len().saturating_mul(16) };
        let sections = sections(file, header, &mut names)?;
        check_segments(file, header)?;
        let symbols = symbols(&sections, &mut names)?;
        for section in &sections {
            check_contents(section, &sections, symbols.len())?;
        }
        Ok(Self {
            abi_version: header[8],
            flags: field(header, 48, 4) as u32,
            is_relocatable: kind == 1,
            sections,
            symbols,
        })
    }
}

fn sections<'a>(file: &'a [u8], header: &[u8], names: &mut Names) -> Result<Vec<Section<'a>>, Defect> {
    const TABLE: &str = "table of sections";
    let start = field(header, 40, 8);
    require!(start >= 64, "it has no table of sections");
    // Numbers that are too large for the header are in the first section's.
    let first = part(file, start, 64, TABLE)?;
    let count = Some(field(header, 60, 2)).filter(|&count| count != 0).unwrap_or(field(first, 32, 8));
    let of_names = Some(field(header, 62, 2)).filter(|&index| index != 0xffff).unwrap_or(field(first, 40, 4));

    let is_blank = first[..32].iter().chain(&first[48..]).all(|&byte| byte == 0);
    require!(is_blank && field(first, 32, 8) <= count, "its first section is not the empty one");

    let (mut sections, mut total) = (Vec::new(), 0);
    for header in part(file, start, count.saturating_mul(64), TABLE)?.chunks_exact(64) {
        let (kind, offset, size) = (field(header, 4, 4) as u32, field(header, 24, 8), field(header, 32, 8));
        let (link, info, number) = (field(header, 40, 4), field(header, 44, 4), sections.len());
        let bytes =
            if WITHOUT_BYTES.contains(&kind) { &[] } else { part(file, offset, size, "last section")? };
        // Sections may share their bytes, but not many times over.
        total += bytes.len();
        require!(total / 4 <= file.len() && (bytes.is_empty() || offset >= 64), "its sections overlap");
        require!((number == 0) == (kind == 0), "section {number} is of the wrong kind");
        require!(link < count, "section {number} refers to section {link}, of {count}");
        require!(offset <= file.len() as u64, "section {number} starts after the file's end");
        let alignment = field(header, 48, 8);
        require!(
            alignment.count_ones() <= 1 && alignment < 1 << 32,
            "section {number} is aligned to {alignment} bytes"
        );
        require!(size < 1 << 48, "section {number} has {size} bytes");
        sections.push(Section {
            name: "",
            kind,
            size,
            bytes,
            link: link as usize,
            info: info as usize,
            header,
        });
    }
    let strings = strings(&sections, of_names as usize)?;
    for section in &mut sections {
        section.name = names.get(strings, field(section.header, 0, 4))?;
    }
    Ok(sections)
}

fn strings<'a>(sections: &[Section<'a>], index: usize) -> Result<&'a [u8], Defect> {
    let table = sections.get(index).filter(|section| section.kind == STRINGS);
    table
        .map(|table| table.bytes)
        .ok_or_else(|| Defect::Damaged(format!("section {index} is not a table of names")))
}

fn check_segments(file: &[u8], header: &[u8]) -> Result<(), Defect> {
    let count = field(header, 56, 2);
    require!(count == 0 || field(header, 54, 2) == 56, "its header is not a cubin's");
    for segment in part(file, field(header, 32, 8), count * 56, "table of segments")?.chunks_exact(56) {
        part(file, field(segment, 8, 8), field(segment, 32, 8), "last segment")?;
    }
    Ok(())
}

/// The records of a table, which must be of the size that its header states.
fn records<'a>(section: &Section<'a>, size: usize) -> Result<std::slice::ChunksExact<'a, u8>, Defect> {
    let is_whole = field(section.header, 56, 8) == size as u64 && section.bytes.len().is_multiple_of(size);
    require!(is_whole, "`{}` is not made of records of {size} bytes", section.name);
    Ok(section.bytes.chunks_exact(size))
}

fn symbols<'a>(sections: &[Section<'a>], names: &mut Names) -> Result<Vec<Symbol<'a>>, Defect> {
    let mut tables = sections.iter().filter(|section| section.kind == SYMBOLS);
    let (Some(table), None) = (tables.next(), tables.next()) else {
        return Err(Defect::Damaged("it does not have one table of symbols".to_owned()));
    };
    let strings = strings(sections, table.link)?;
    let extended = sections
        .iter()
        .find(|section| section.kind == EXTENDED_INDICES)
        .map_or(&[][..], |section| section.bytes);
    let mut symbols = Vec::new();
    for (number, record) in records(table, 24)?.enumerate() {
        let name = names.get(strings, field(record, 0, 4))?;
        let section = match field(record, 6, 2) as usize {
            0xffff => Some(
                extended
                    .get(number * 4..number * 4 + 4)
                    .map_or(usize::MAX, |index| field(index, 0, 4) as usize),
            ),
            0 | RESERVED_INDICES.. => None,
            index => Some(index),
        };
        require!(
            section.is_none_or(|index| index < sections.len()),
            "symbol `{name}` is in a section that does not exist"
        );
        let (kind, start, size) = (record[4] & 0xf, field(record, 8, 8), field(record, 16, 8));
        let holder = section.map(|index| &sections[index]).filter(|holder| holder.kind == PROGRAM_BITS);
        let is_inside = |holder: &Section<'_>| start.saturating_add(size) <= holder.size;
        require!(holder.is_none_or(is_inside), "symbol `{name}` ends after its section");
        symbols.push(Symbol { name, kind, other: record[5], section, size });
    }
    Ok(symbols)
}

fn check_contents(section: &Section<'_>, sections: &[Section<'_>], symbols: usize) -> Result<(), Defect> {
    let name = section.name;
    // The driver follows `info` whether or not a flag says that it is a link.
    let is_in_range = match section.kind {
        SYMBOLS | SECOND_SYMBOLS => section.info <= section.bytes.len() / 24,
        // Its top byte may hold a count of registers.
        kind if kind == SECOND_CODE || field(section.header, 8, 8) & IS_CODE != 0 => {
            section.info & 0xff_ffff < symbols
        }
        _ => section.info < sections.len(),
    };
    require!(is_in_range, "`{name}` refers to a section or a symbol that does not exist");
    match section.kind {
        RELOCATIONS | RELOCATIONS_WITH_ADDENDS => {
            let target = sections.get(section.info).filter(|_| section.info != 0);
            require!(
                target.is_some() && sections[section.link].kind == SYMBOLS,
                "`{name}` refers to the wrong sections"
            );
            for record in records(section, if section.kind == RELOCATIONS { 16 } else { 24 })? {
                let is_inside = target.is_some_and(|target| field(record, 0, 8) < target.bytes.len() as u64);
                require!(
                    is_inside && field(record, 12, 4) < symbols as u64,
                    "`{name}` has a relocation out of range"
                );
            }
        }
        NOTES => {
            let mut rest = section.bytes;
            while rest.len() >= 12 {
                let size = 12 + field(rest, 0, 4).next_multiple_of(4) + field(rest, 4, 4);
                require!(size <= rest.len() as u64, "a note ends after `{name}`");
                rest = rest.get(size.next_multiple_of(4) as usize..).unwrap_or_default();
            }
        }
        _ => {}
    }
    Ok(())
}
