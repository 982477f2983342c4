//! What a cubin says of itself: its GPU, its kernels with their parameters, and its variables.

use crate::bytes::{field, require};
use crate::elf::{Elf, Section};
use crate::{Architecture, Defect};

const INFO_SECTION: u32 = 0x7000_0000;
const CALL_GRAPH_SECTION: u32 = 0x7000_0001;
const COMPATIBILITY_SECTION: u32 = 0x7000_0086;

const FUNCTION: u8 = 2;
/// The kinds of a variable's symbol, after linking and before.
const VARIABLES: [u8; 2] = [1, 13];
const IS_KERNEL: u8 = 0x10;

// The attributes in `.nv.info` sections, under the names that nvdisasm gives them after `EIATTR_`.
const MAX_THREADS: u8 = 0x05;
const PARAM_CBANK: u8 = 0x0a;
const REQNTID: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const KPARAM_INFO: u8 = 0x17;
const CBANK_PARAM_SIZE: u8 = 0x19;
const MAX_STACK_SIZE: u8 = 0x23;
const REGCOUNT: u8 = 0x2f;
const CUDA_API_VERSION: u8 = 0x37;
const CTA_PER_CLUSTER: u8 = 0x3d;
const KPARAM_INFO_V2: u8 = 0x45;

/// In `.nv.compat`: whether the target ends in `a`.
const IS_SPECIFIC: u8 = 0x09;

/// Machine code for one architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cubin {
    /// The GPU that it is for. A family's `f` is not recorded in it.
    pub architecture: Architecture,
    /// The CUDA toolkit that built it, as major and minor.
    pub toolkit: Option<(u32, u32)>,
    /// Whether it has to be linked before it can be loaded.
    pub is_relocatable: bool,
    /// Its kernels, in the order of their symbols.
    pub kernels: Vec<Kernel>,
    /// Its variables in global and constant memory.
    pub variables: Vec<Variable>,
    /// The name and the bytes of stack of each function. They are recorded only if each has a section of
    /// its own, as in what the driver's linker makes.
    pub frames: Option<Vec<(String, u32)>>,
}

/// A kernel of a [`Cubin`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Its symbol.
    pub name: String,
    /// The size of each parameter. Names and types are not recorded.
    pub parameters: Vec<u32>,
    /// The size that each block must have, in x, y and z.
    pub required_block: Option<[u32; 3]>,
    /// The extents whose product is the most threads in a block.
    pub largest_block: Option<[u32; 3]>,
    /// The blocks in a cluster, in x, y and z.
    pub cluster: Option<[u32; 3]>,
    /// The registers of each thread.
    pub registers: Option<u32>,
}

/// A variable of a [`Cubin`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is in constant memory.
    pub is_constant: bool,
}

/// One attribute: its number, and its value of two bytes or its data.
type Attribute<'a> = (u8, &'a [u8]);

impl Cubin {
    /// Whether a file starts as a cubin does, or as much of that as it has.
    pub fn is_one(file: &[u8]) -> bool {
        !file.is_empty() && b"\x7fELF".starts_with(&file[..file.len().min(4)])
    }

    /// Checks a whole cubin, and reads what it holds.
    pub fn read(file: &[u8]) -> Result<Self, Defect> {
        let elf = Elf::read(file)?;
        // The format of CUDA 13, and of sm_100 before it, moved the architecture within the flags.
        let (number, mut is_specific) = match elf.abi_version {
            ..=7 => (elf.flags & 0xff, elf.flags & 0x800 != 0),
            _ => (elf.flags >> 8 & 0xff, elf.flags & 0x8 != 0),
        };
        require!(number >= 10, "it is for sm_{number}, which is no GPU");

        let mut toolkit = None;
        let mut registers = vec![None; elf.symbols.len()];
        let mut frames = vec![None; elf.symbols.len()];
        let mut of_code = vec![None; elf.sections.len()];
        for section in &elf.sections {
            match section.kind {
                COMPATIBILITY_SECTION => {
                    is_specific |= attributes(section)?.contains(&(IS_SPECIFIC, &[1, 0]))
                }
                CALL_GRAPH_SECTION => check_call_graph(section, &elf)?,
                INFO_SECTION => {
                    let list = attributes(section)?;
                    for &(number, data) in &list {
                        if [PARAM_CBANK, FRAME_SIZE, MIN_STACK_SIZE, MAX_STACK_SIZE, REGCOUNT]
                            .contains(&number)
                        {
                            let is_symbol = data.len() == 8 && field(data, 0, 4) < elf.symbols.len() as u64;
                            require!(is_symbol, "`{}` describes a symbol that does not exist", section.name);
                        }
                        match number {
                            REGCOUNT => {
                                registers[field(data, 0, 4) as usize] = Some(field(data, 4, 4) as u32)
                            }
                            FRAME_SIZE => frames[field(data, 0, 4) as usize] = Some(field(data, 4, 4) as u32),
                            CUDA_API_VERSION if data.len() == 4 => toolkit = Some(field(data, 0, 4) as u32),
                            _ => {}
                        }
                    }
                    if let Some(slot) = of_code.get_mut(section.info) {
                        *slot = Some(list);
                    }
                }
                _ => {}
            }
        }

        let functions = elf.symbols.iter().zip(frames).filter(|(symbol, _)| symbol.kind == FUNCTION);
        let frames = functions.filter_map(|(symbol, bytes)| {
            let is_alone = elf.sections[symbol.section?].name.strip_prefix(".text.") == Some(symbol.name);
            Some(bytes.filter(|_| is_alone).map(|bytes| (symbol.name.to_owned(), bytes)))
        });
        let frames = frames.collect();

        let (mut kernels, mut variables) = (Vec::new(), Vec::new());
        for (symbol, registers) in elf.symbols.iter().zip(registers) {
            let Some(index) = symbol.section else { continue };
            let (name, section) = (symbol.name, &elf.sections[index]);
            let is_constant = section.name.starts_with(".nv.constant");
            if symbol.kind == FUNCTION && symbol.other & IS_KERNEL != 0 {
                let has_code = section.name.strip_prefix(".text.") == Some(name) && !section.bytes.is_empty();
                require!(has_code, "kernel `{name}` has no code");
                let list = of_code[index]
                    .take()
                    .ok_or_else(|| Defect::Damaged(format!("kernel `{name}` has no description")))?;
                kernels.push(Kernel { registers, ..kernel(name, &list)? });
            } else if VARIABLES.contains(&symbol.kind)
                && (is_constant || section.name.starts_with(".nv.global"))
            {
                // The compiler's own start with a character that no source can use.
                if !name.starts_with(['$', '.']) && !section.name.starts_with(".nv.constant0") {
                    variables.push(Variable { name: name.to_owned(), size: symbol.size, is_constant });
                }
            }
        }
        Ok(Self {
            architecture: Architecture { number, suffix: is_specific.then_some('a') },
            toolkit: toolkit.map(|number| (number / 10, number % 10)),
            is_relocatable: elf.is_relocatable,
            kernels,
            variables,
            frames,
        })
    }
}

fn attributes<'a>(section: &Section<'a>) -> Result<Vec<Attribute<'a>>, Defect> {
    const WITH_DATA: u8 = 4;
    let (mut rest, mut list) = (section.bytes, Vec::new());
    while !rest.is_empty() {
        require!(
            rest.len() >= 4 && (1..=WITH_DATA).contains(&rest[0]),
            "`{}` has an attribute of no known form",
            section.name
        );
        let (start, end) = if rest[0] == WITH_DATA { (4, 4 + field(rest, 2, 2) as usize) } else { (2, 4) };
        require!(end <= rest.len(), "an attribute ends after `{}`", section.name);
        list.push((rest[1], &rest[start..end]));
        rest = &rest[end..];
    }
    Ok(list)
}

/// Its records are a caller's symbol and a second word, or 0 and a negative word between the parts.
fn check_call_graph(section: &Section<'_>, elf: &Elf<'_>) -> Result<(), Defect> {
    let is_symbol = |record: &[u8]| record.len() == 8 && field(record, 0, 4) < elf.symbols.len() as u64;
    require!(section.bytes.chunks(8).all(is_symbol), "`{}` has a symbol that does not exist", section.name);
    Ok(())
}

fn kernel(name: &str, attributes: &[Attribute<'_>]) -> Result<Kernel, Defect> {
    let mut kernel = Kernel { name: name.to_owned(), ..Kernel::default() };
    let (mut parameters, mut space) = (Vec::new(), 0);
    for &(number, data) in attributes {
        let is_triple =
            [MAX_THREADS, REQNTID, CTA_PER_CLUSTER, KPARAM_INFO, KPARAM_INFO_V2].contains(&number);
        require!(!is_triple || data.len() == 12, "an attribute of kernel `{name}` has the wrong size");
        let extents = || Some([0, 4, 8].map(|offset| field(data, offset, 4) as u32));
        match number {
            MAX_THREADS => kernel.largest_block = extents(),
            REQNTID => kernel.required_block = extents(),
            CTA_PER_CLUSTER => kernel.cluster = extents(),
            CBANK_PARAM_SIZE if data.len() == 2 => space = field(data, 0, 2),
            KPARAM_INFO => parameters.push((field(data, 4, 2), field(data, 6, 2), field(data, 8, 4) >> 18)),
            KPARAM_INFO_V2 => parameters.push((field(data, 4, 2), field(data, 6, 2), field(data, 8, 2))),
            _ => {}
        }
    }
    parameters.sort_unstable();
    let mut end = 0;
    for (expected, (position, offset, size)) in (0..).zip(parameters) {
        let is_in_place = position == expected && offset >= end && offset + size <= space;
        require!(is_in_place, "parameter {} of kernel `{name}` is missing or out of place", expected + 1);
        end = offset + size;
        kernel.parameters.push(size as u32);
    }
    require!(end == space, "the parameters of kernel `{name}` do not fill their space");
    Ok(kernel)
}
