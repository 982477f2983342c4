//! Runs a kernel named `test`, whose first parameter is the address of some memory.

use std::sync::Mutex;

use warpline_cpu::{Argument, Checks, DEFAULT_BUDGET, Fault, FaultKind, Heap, Launch, Program, Sanitized};
use warpline_ptx_lift::{Error, Kernel, Linked};
use warpline_ptx_syntax::Source;

pub const HEADER: &str = ".version 8.4\n.target sm_90\n.address_size 64\n";
pub const DYNAMIC_SHARED_BYTES: u32 = 512;

/// Bytes aligned as a device's allocations are.
pub struct Memory {
    allocation: Vec<u8>,
    range: std::ops::Range<usize>,
}

impl Memory {
    pub fn new(size: usize) -> Self {
        let allocation = vec![0; size + 256];
        let start = allocation.as_ptr().addr().wrapping_neg() % 256;
        Self { allocation, range: start..start + size }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.allocation[self.range.clone()]
    }

    pub fn address(&mut self) -> u64 {
        self.bytes().as_mut_ptr().expose_provenance() as u64
    }
}

/// Linked modules with their segments.
pub struct Loaded {
    pub linked: Linked,
    pub segments: Vec<Memory>,
}

impl Loaded {
    /// The modules are named `0.ptx`, `1.ptx` and so on.
    pub fn new(texts: &[&str]) -> Result<Self, Error> {
        let decode =
            |(index, text): (usize, &&str)| Source::decode(format!("{index}.ptx"), text.as_bytes()).unwrap();
        let linked = Linked::new(texts.iter().enumerate().map(decode).collect())?;
        let mut segments: Vec<_> =
            linked.segments().iter().map(|segment| Memory::new(segment.size as usize)).collect();
        let addresses: Vec<_> = segments.iter_mut().map(Memory::address).collect();
        for (index, segment) in segments.iter_mut().enumerate() {
            linked.initial_bytes(index, &addresses).inspect(|bytes| segment.bytes().copy_from_slice(bytes));
        }
        Ok(Self { linked, segments })
    }

    pub fn lift(&mut self, kernel: &str) -> Result<Kernel, Error> {
        self.linked.lift(kernel, &self.segments.iter_mut().map(Memory::address).collect::<Vec<_>>())
    }
}

/// What a kernel printed, or why it failed.
pub fn launch(
    kernel: &Kernel,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    parameters: &[&[u8]],
) -> Result<String, String> {
    let printed = Mutex::new(String::new());
    let print = |message, values: &[u64]| *printed.lock().unwrap() += &kernel.text(message, values);
    let launch = Launch { grid, block, dynamic_shared_bytes, cooperative: false, print: &print };
    // SAFETY: the tests' kernels stay within their memory, which nothing else uses meanwhile.
    let outcome = unsafe {
        Program::new(&kernel.module, kernel.entry).unwrap().run(&launch, &kernel.arguments(parameters))
    };
    outcome.map(|()| printed.into_inner().unwrap()).map_err(|fault| describe(kernel, &fault))
}

fn describe(kernel: &Kernel, fault: &Fault) -> String {
    let what = match &fault.kind {
        FaultKind::Panic { message, values } => kernel.text(*message, values),
        other => other.to_string(),
    };
    let locations = fault.location.into_iter().chain(fault.callers.iter().copied());
    let places = locations.flat_map(|location| kernel.module.call_chain(Some(location)));
    places.fold(what, |text, place| format!("{text}, at {}:{}", place.file, place.line))
}

/// Gives the memory after a launch of so many blocks and threads.
pub type Device<'a> = &'a (dyn Fn(&str, [u32; 2], &[u8]) -> Result<Vec<u8>, String> + Sync);

/// The CPU as a [`Device`].
pub fn cpu(text: &str, [blocks, threads]: [u32; 2], initial: &[u8]) -> Result<Vec<u8>, String> {
    let mut loaded = Loaded::new(&[text]).map_err(|error| error.to_string())?;
    let (kernel, mut memory) =
        (loaded.lift("test").map_err(|error| error.to_string())?, Memory::new(initial.len()));
    memory.bytes().copy_from_slice(initial);
    launch(
        &kernel,
        [blocks, 1, 1],
        [threads, 1, 1],
        DYNAMIC_SHARED_BYTES,
        &[&memory.address().to_le_bytes()],
    )?;
    Ok(memory.bytes().to_vec())
}

/// The sanitizer as a [`Device`]. A warning counts as a failure.
pub fn sanitizer(text: &str, [blocks, threads]: [u32; 2], initial: &[u8]) -> Result<Vec<u8>, String> {
    let (Loaded { linked, segments: mut buffers }, heap) = (Loaded::new(&[text]).unwrap(), Heap::default());
    buffers.push(Memory::new(initial.len()));
    let allocations: Vec<_> = buffers
        .iter_mut()
        .map(|buffer| heap.allocate(buffer.address(), buffer.bytes().len() as u64))
        .collect();
    let addresses: Vec<_> = allocations.iter().map(|allocation| allocation.address()).collect();
    let (table, segments) = addresses.split_last().unwrap();
    let contents =
        (0..segments.len()).map(|index| linked.initial_bytes(index, segments)).chain([Some(initial.into())]);
    let mut arrays = Vec::new();
    for ((buffer, &address), contents) in buffers.iter_mut().zip(&addresses).zip(contents) {
        let bytes = buffer.bytes().len() as u64;
        arrays.push(Argument { name: "a buffer".into(), address, bytes, writable: true, gaps: None });
        if let Some(contents) = contents {
            buffer.bytes().copy_from_slice(&contents);
            heap.write(address, bytes);
        }
    }
    let kernel = linked.lift("test", segments).unwrap();
    let (grid, block) = ([blocks, 1, 1], [threads, 1, 1]);
    let launch = Launch {
        grid,
        block,
        dynamic_shared_bytes: DYNAMIC_SHARED_BYTES,
        cooperative: false,
        print: &|_, _| (),
    };
    let checks = Checks { heap: &heap, arrays: &arrays, budget: DEFAULT_BUDGET, volatile_is_atomic: false };
    // SAFETY: the buffers are alive, and nothing else uses them meanwhile.
    let verdict =
        unsafe { Sanitized::new(&kernel.module, kernel.entry).unwrap().run(&launch, &[*table], checks) };
    match verdict.fault.iter().chain(&verdict.warnings).next() {
        Some(fault) => Err(describe(&kernel, fault)),
        None => Ok(buffers.pop().unwrap().bytes().to_vec()),
    }
}

/// The complaints about some items, found on all cores.
pub fn complaints<T: Sync>(items: &[T], complain: impl Fn(&T) -> Option<String> + Sync) -> Vec<String> {
    let (cores, complain) = (std::thread::available_parallelism().map_or(1, usize::from), &complain);
    std::thread::scope(|scope| {
        let spawn = |core| {
            scope.spawn(move || {
                items.iter().skip(core).step_by(cores).filter_map(complain).collect::<Vec<_>>()
            })
        };
        (0..cores)
            .map(spawn)
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}
