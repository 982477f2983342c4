//! Finds a place for each of a module's variables, and for each slot of a frame.

use warpline_ir::{Function, FunctionId, GlobalId, Module, Op, Space, Table};

use crate::Unsupported;
use crate::memory::Bytes;

/// A variable of the module, or a slot of a frame.
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// Where kernels see it in its space.
    pub address: u64,
    /// Where it is.
    pub offset: u64,
    /// `None` for dynamic shared memory.
    pub size: Option<u32>,
}

/// What the sanitizer adds to the address of the `index`th shared variable or slot, so that no overrun
/// of one leads into another. Both spaces are under a mebibyte, and the sum stays under 2^31.
fn apart(index: usize) -> u64 {
    (index as u64 * 1237 % 2047) << 20
}

/// The variables that a kernel uses.
pub struct Variables {
    /// Each one's address in its own space.
    pub addresses: Table<GlobalId, u64>,
    pub list: Vec<Variable>,
    pub static_shared_bytes: u32,
    pub constant_memory: Bytes,
    pub global_memory: Vec<Bytes>,
}

/// Takes room at the end of a growing region.
fn place(end: &mut u64, size: u32, align: u32) -> u64 {
    let start = end.next_multiple_of(align.into());
    *end = start + u64::from(size);
    start
}

impl Variables {
    /// Lays out the variables that these functions name.
    pub fn new(module: &Module, functions: &[FunctionId], for_sanitizer: bool) -> Result<Self, Unsupported> {
        let mut used: Table<GlobalId, bool> = vec![false; module.globals.len()].into();
        for instruction in functions.iter().flat_map(|&id| module.functions[id].instructions()) {
            // An unreachable block has not been verified, so its handles may be out of range.
            if let Op::GlobalAddress(id) = instruction.op
                && used.get(id).is_some()
            {
                used[id] = true;
            }
        }
        let globals = || module.globals.iter().filter(|&(id, _)| used[id]);
        let mut addresses: Table<GlobalId, u64> = vec![0; module.globals.len()].into();
        let (mut shared_end, mut constant_end, mut global_memory) = (0, 0, Vec::new());
        for (id, global) in globals() {
            match (global.space, global.size) {
                (_, None) => {}
                (Space::Shared, Some(size)) => addresses[id] = place(&mut shared_end, size, global.align),
                (Space::Constant, Some(size)) => addresses[id] = place(&mut constant_end, size, global.align),
                (_, Some(size)) => {
                    let memory = Bytes::new(size as usize, global.align as usize, &global.data);
                    addresses[id] = memory.address();
                    global_memory.push(memory);
                }
            }
        }
        let dynamic = || globals().filter(|(_, global)| global.size.is_none());
        let dynamic_start =
            place(&mut shared_end, 0, dynamic().map(|(_, global)| global.align).max().unwrap_or(1));
        dynamic().for_each(|(id, _)| addresses[id] = dynamic_start);

        let fit = |size: u64, space: &str| {
            u32::try_from(size)
                .map_err(|_| Unsupported { what: format!("{size} bytes of {space} memory"), location: None })
        };
        let static_shared_bytes = fit(dynamic_start, "shared")?;
        let mut constants = vec![0; fit(constant_end, "constant")? as usize];
        for (id, global) in globals().filter(|(_, global)| global.space == Space::Constant) {
            constants[addresses[id] as usize..][..global.data.len()].copy_from_slice(&global.data);
        }
        let constant_memory = Bytes::new(constants.len(), 1, &constants);

        let mut list = Vec::new();
        let mut sized_shared = 0;
        for (id, global) in globals() {
            let offset = addresses[id];
            if for_sanitizer && global.space == Space::Shared && global.size.is_some() {
                sized_shared += 1;
                addresses[id] += apart(sized_shared);
            }
            let (name, space, size) = (global.name.clone(), global.space, global.size);
            list.push(Variable { name, space, address: addresses[id], offset, size });
        }
        Ok(Self { addresses, list, static_shared_bytes, constant_memory, global_memory })
    }
}

/// A function's stack frame.
pub struct Frame {
    pub slots: Vec<Variable>,
    pub size: u64,
    pub align: u64,
}

impl Frame {
    /// For the sanitizer, `first` is the number of slots in the functions before this one.
    pub fn new(function: &Function, first: Option<usize>) -> Self {
        let mut size = 0;
        let slots = function.slots.values().enumerate().map(|(index, slot)| {
            let offset = place(&mut size, slot.size, slot.align);
            let address = offset + first.map_or(0, |first| apart(first + index + 1));
            Variable { name: String::new(), space: Space::Local, address, offset, size: Some(slot.size) }
        });
        Self {
            slots: slots.collect(),
            size,
            align: function.slots.values().map(|slot| slot.align.into()).max().unwrap_or(1),
        }
    }
}
