//! Builds kernels and launches them.

use warpline_cpu::{Fault, InstructionSet, Launch, Program};
use warpline_ir::{
    Axis, BinaryOp, Builder, Function, FunctionId, LaunchBounds, Location, Module, Op, Special, Type, Value,
    Verified, verify,
};

/// Defines `thread` (its rank in the block), `block` (along X) and `id` (in a grid along X), and
/// `own`, the address of the thread's word in the array `out`.
const PROLOGUE: &str = "
    x: i32 = thread_index.x
    y: i32 = thread_index.y
    size_x: i32 = block_size.x
    size_y: i32 = block_size.y
    row_start: i32 = mul y, size_x
    thread: i32 = add row_start, x
    threads: i32 = mul size_x, size_y
    block: i32 = block_index.x
    block_start: i32 = mul block, threads
    id: i32 = add block_start, thread
    wide_id: i64 = zero_extend id
    own_offset: i64 = mul wide_id, 4_i64
    own: i64 = offset out, own_offset";

/// Parses a module. Each place's line is its position among its function's instructions and
/// terminators, and its "function" is the instruction's name.
pub fn parse(text: &str) -> Verified {
    let mut module: Module = text.parse().unwrap_or_else(|error| panic!("{error}"));
    for function in module.functions.values_mut() {
        let mut line = 0;
        let mut place = |name: String| {
            line += 1;
            let (file, function) = (function.name.as_str().into(), name.into());
            Some(module.locations.push(Location {
                file,
                line,
                column: 1,
                function,
                tracks_caller: false,
                inlined_at: None,
            }))
        };
        for block in function.blocks.values_mut() {
            block
                .instructions
                .iter_mut()
                .for_each(|instruction| instruction.location = place(format!("{:?}", instruction.op)));
            block.location = place("terminator".into());
        }
    }
    verify(module).unwrap()
}

/// A module whose kernel takes `out` and `data`, and runs `body` after the [`PROLOGUE`].
pub fn kernel(declarations: &str, body: &str, functions: &str) -> Verified {
    parse(&format!(
        "{declarations}\nmessage0 = \"first\"\nmessage1 = \"second\"
        kernel function0 \"kernel\"(out: i64, data: i64) {{{PROLOGUE}\n{body}\n}}\n{functions}"
    ))
}

/// The module's first function, for each instruction set.
pub fn programs(module: &Verified) -> impl Iterator<Item = Program> + '_ {
    InstructionSet::available().map(|set| Program::with_instruction_set(module, FunctionId(0), set).unwrap())
}

/// A plain launch.
pub fn launch(grid: [u32; 3], block: [u32; 3]) -> Launch<'static> {
    Launch {
        grid,
        block,
        dynamic_shared_bytes: 0,
        cooperative: false,
        print: &|_, _| panic!("an unexpected print"),
    }
}

/// A plain launch along X.
pub fn line(blocks: u32, threads: u32) -> Launch<'static> {
    launch([blocks, 1, 1], [threads, 1, 1])
}

pub fn thread_count(launch: &Launch<'_>) -> usize {
    launch.grid.iter().chain(&launch.block).product::<u32>() as usize
}

pub fn address<T>(values: &mut [T]) -> u64 {
    values.as_mut_ptr().expose_provenance() as u64
}

/// Runs a program whose `Global` accesses the test keeps within the arrays that it passes.
pub fn run(program: &Program, launch: &Launch<'_>, arguments: &[u64]) -> Result<(), Fault> {
    // SAFETY: each test sizes its arrays for its kernel, and leaves them alone meanwhile.
    unsafe { program.run(launch, arguments) }
}

/// Runs a [`kernel`] with each instruction set, and gives `out` and `data`, on which they must agree.
pub fn outcome(module: &Verified, launch: &Launch<'_>, data: &[u32]) -> Result<(Vec<u32>, Vec<u32>), Fault> {
    let mut outcomes = programs(module).map(|program| {
        // Vector accesses need 16 bytes' alignment.
        let mut memory = vec![0; data.len() + 4];
        let start = memory.as_ptr().align_offset(16);
        let (mut out, memory) = (vec![0; thread_count(launch)], &mut memory[start..][..data.len()]);
        memory.copy_from_slice(data);
        run(&program, launch, &[address(&mut out), address(memory)]).map(|()| (out, memory.to_vec()))
    });
    let first = outcomes.next().unwrap();
    outcomes.for_each(|other| assert!(other == first, "the instruction sets disagree"));
    first
}

/// Checks each thread's word of `out`, given its `id`.
#[track_caller]
pub fn check(module: &Verified, launch: &Launch<'_>, expected: impl Fn(u32) -> u32) {
    let (out, _) = outcome(module, launch, &[]).unwrap();
    assert_eq!(
        out,
        (0..out.len() as u32).map(expected).collect::<Vec<_>>(),
        "in blocks of {:?}",
        launch.block
    );
}

/// Starts a kernel.
pub fn new_kernel() -> Builder {
    let mut function = Function::new("kernel");
    function.kernel = Some(LaunchBounds::default());
    Builder::new(function)
}

/// The thread's rank in the whole launch, as an `I64`, with blocks and threads along all axes.
pub fn global_rank(builder: &mut Builder) -> Value {
    let blocks = Axis::ALL.map(|axis| [Special::BlockIndex(axis), Special::GridSize(axis)]);
    let threads = Axis::ALL.map(|axis| [Special::ThreadIndex(axis), Special::BlockSize(axis)]);
    threads.into_iter().chain(blocks).rfold(builder.constant(Type::I64, 0), |rank, facts| {
        let [index, size] = facts.map(|fact| special(builder, fact, Type::I64));
        let scaled = builder.binary(BinaryOp::Mul, rank, size);
        builder.binary(BinaryOp::Add, scaled, index)
    })
}

pub fn special(builder: &mut Builder, fact: Special, ty: Type) -> Value {
    let value = builder.value(Op::Special(fact), &[], Type::I32);
    builder.resize(value, ty, false)
}

/// The address of an element of an array.
pub fn element(builder: &mut Builder, array: Value, index: Value, size: u64) -> Value {
    let offset = builder.binary_constant(BinaryOp::Mul, index, size);
    builder.offset(array, offset)
}

/// A module of one function.
pub fn module_of(builder: Builder) -> Module {
    Module { functions: vec![builder.function].into(), ..Module::default() }
}

/// The coordinates of a rank in a box.
pub fn coordinates(rank: usize, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let rank = rank as u32;
    [rank % x, rank / x % y, rank / x / y]
}

/// Blocks of one thread, of part of a warp, of rows that are not whole pieces, and of the most.
pub const BLOCKS: [[u32; 3]; 10] = [
    [1, 1, 1],
    [7, 1, 1],
    [32, 1, 1],
    [100, 1, 1],
    [256, 1, 1],
    [16, 16, 1],
    [17, 3, 2],
    [1, 40, 1],
    [48, 2, 3],
    [1024, 1, 1],
];
