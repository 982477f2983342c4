//! Kernels with the results that they must give. `ptxas` assembles them, the CPU runs their lowered
//! IR, and a GPU runs their PTX.
//!
//! Each kernel takes the address of a table of 64-bit words, with a row for each thread, stored by columns.

mod arithmetic;
mod atomics;
mod collectives;
mod control;
mod memory;
mod operands;
mod reports;

use warpline_ir::{Builder, Conversion, FunctionId, Module, Space, Type, Value, Verified, verify};
use warpline_ptx::mailbox::{self, Failure, Prints};
use warpline_ptx::{FailureSite, Options, Target};

pub use self::control::recursion;

pub const KERNEL: FunctionId = FunctionId(0);
pub const DYNAMIC_SHARED_BYTES: u32 = 1024;
const PRINT_BYTES: usize = 8 * 1000;
const TICKET: u32 = 5 * mailbox::SLOTS as u32 + 777;

pub fn all() -> Vec<Case> {
    [arithmetic::cases, atomics::cases, memory::cases, collectives::cases, control::cases, reports::cases]
        .into_iter()
        .flat_map(|cases| cases())
        .collect()
}

pub fn options(target: &str) -> Options {
    Options { target: target.parse().unwrap(), newest_version: None, line_info: false }
}

/// What one word must hold after the launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Exactly(u64),
    Either(u64, u64),
    Nan(Type),
    /// An `F32` within the second number of the first.
    Near(f64, f64),
    Anything,
}

impl Expected {
    /// The result of arithmetic, which may give any NaN.
    fn number(ty: Type, bits: u64) -> Self {
        if operands::is_nan(ty, bits) { Self::Nan(ty) } else { Self::Exactly(bits) }
    }

    fn allows(self, found: u64) -> bool {
        match self {
            Self::Exactly(bits) => found == bits,
            Self::Either(first, second) => found == first || found == second,
            Self::Nan(ty) => operands::is_nan(ty, found),
            Self::Near(exact, bound) => (f64::from(f32::from_bits(found as u32)) - exact).abs() <= bound,
            Self::Anything => true,
        }
    }
}

struct Column {
    name: String,
    initial: Vec<u64>,
    expected: Vec<Expected>,
    /// What each thread worked from, for the report.
    operands: Vec<Vec<u64>>,
}

/// What a launch told the host.
#[derive(Debug)]
pub struct Report {
    failure: Option<(FailureSite, Failure)>,
    prints: Prints,
}

type ReportCheck = fn(&Report) -> bool;

pub struct Case {
    pub name: &'static str,
    pub module: Verified,
    pub blocks: u32,
    pub block_size: u32,
    /// Older targets must refuse the kernel.
    pub first_target: Target,
    /// Whether it has inline PTX, which the CPU cannot run.
    pub needs_gpu: bool,
    /// Whether lanes of one warp wait for each other, which before sm_70 hangs with or without a failure.
    pub needs_independent_lanes: bool,
    arguments: Vec<u64>,
    columns: Vec<Column>,
    report: ReportCheck,
}

impl Case {
    /// Where the mailbox, the records and the print buffer start, after the table, and where they end.
    fn layout(&self) -> [usize; 4] {
        let mailbox = 8 * self.columns.len() * (self.blocks * self.block_size) as usize;
        let records = mailbox + mailbox::BYTES;
        [mailbox, records, records + mailbox::RECORDS_BYTES, records + mailbox::RECORDS_BYTES + PRINT_BYTES]
    }

    pub fn memory_bytes(&self) -> usize {
        self.layout()[3]
    }

    /// The memory before the launch, if it is at this address. Earlier launches have left their
    /// traces in the claim words, the records and the print buffer.
    pub fn memory(&self, address: u64) -> Vec<u8> {
        let [_, records, prints, end] = self.layout();
        let table = self.columns.iter().flat_map(|column| &column.initial);
        let mut memory: Vec<u8> = table.flat_map(|word| word.to_le_bytes()).collect();
        memory.extend(mailbox::header(address + records as u64, address + prints as u64, PRINT_BYTES));
        let earlier = (TICKET - mailbox::SLOTS as u32).to_le_bytes();
        memory.extend(earlier.iter().cycle().take(prints - memory.len()));
        memory.resize(end, 0);
        memory
    }

    pub fn arguments(&self, address: u64, takes_mailbox: bool) -> Vec<u64> {
        let mailbox = takes_mailbox.then(|| [address + self.layout()[0] as u64, TICKET.into()]);
        [address]
            .into_iter()
            .chain(self.arguments.iter().copied())
            .chain(mailbox.into_iter().flatten())
            .collect()
    }

    /// One line for each column that is wrong after the launch, and one for a wrong report.
    pub fn mismatches(&self, memory: &[u8], sites: &[FailureSite]) -> Vec<String> {
        let [start, records, prints, _] = self.layout();
        let word = |offset: usize| u64::from_le_bytes(*memory[offset..].first_chunk().unwrap());
        let mut lines = Vec::new();
        for (index, Column { name, expected, operands, .. }) in self.columns.iter().enumerate() {
            let found = |thread: usize| word(8 * (index * expected.len() + thread));
            let mut wrong = (0..expected.len()).filter(|&thread| !expected[thread].allows(found(thread)));
            if let Some(thread) = wrong.next() {
                let operands: Vec<_> = operands.iter().map(|operand| operand[thread]).collect();
                let (found, expected, more) = (found(thread), expected[thread], wrong.count());
                lines.push(format!(
                    "{name} of {operands:x?}: {found:x} is not {expected:x?} (thread {thread}, {more} more)"
                ));
            }
        }
        let record = memory[records + mailbox::slot(TICKET) * mailbox::RECORD_BYTES..].first_chunk().unwrap();
        let report = Report {
            failure: mailbox::decode_record(record, TICKET).map(|failure| (sites[failure.site], failure)),
            prints: mailbox::decode_prints(&memory[prints..], word(start + mailbox::CURSOR_OFFSET)),
        };
        if !(self.report)(&report) {
            lines.push(format!("wrong report: {report:?}").chars().take(500).collect());
        }
        lines.into_iter().map(|line| format!("{}: {line}", self.name)).collect()
    }
}

/// A case under construction.
struct Draft {
    name: &'static str,
    module: Module,
    builder: Builder,
    blocks: u32,
    block_size: u32,
    columns: Vec<Column>,
}

impl Draft {
    /// Starts from IR text. The kernel's `body` can use `table`, `thread` (in the block), `block`,
    /// `index` (in the grid), and its words in the first columns: `cell0` to `cell11`.
    fn parse(
        name: &'static str,
        [blocks, block_size]: [u32; 2],
        before: &str,
        body: &str,
        after: &str,
    ) -> Self {
        let column_bytes = 8 * blocks * block_size;
        let cells: String =
            (1..12).map(|n| format!("cell{n}: i64 = offset cell0, {}_i64\n", n * column_bytes)).collect();
        let text = format!(
            "{before}
            kernel function0 {name:?}(table: i64) {{
                thread: i32 = thread_index.x
                block: i32 = block_index.x
                block_start: i32 = mul block, {block_size}_i32
                index: i32 = add block_start, thread
                wide_index: i64 = zero_extend index
                row: i64 = shift_left wide_index, 3_i64
                cell0: i64 = offset table, row
                {cells}
                {body}
            }}
            {after}"
        );
        let module: Module = text.parse().unwrap_or_else(|error| panic!("{name}: {error}"));
        let builder = Builder::new(module.functions[KERNEL].clone());
        Self { name, module, builder, blocks, block_size, columns: Vec::new() }
    }

    /// Starts an empty kernel, to be filled through `builder`.
    fn new(name: &'static str, shape: [u32; 2], variables: &str) -> Self {
        Self::parse(name, shape, variables, "return", "")
    }

    fn threads(&self) -> usize {
        (self.blocks * self.block_size) as usize
    }

    /// One of the values that every kernel starts with, by its place in [`Draft::parse`].
    fn prelude(&self, place: usize) -> Value {
        self.builder.function.blocks.values().next().unwrap().instructions[place].results[0]
    }

    fn thread(&self) -> Value {
        self.prelude(0)
    }

    /// The address of this thread's word in the next column to be added.
    fn next_cell(&mut self) -> Value {
        let (first, bytes) = (self.prelude(6), 8 * self.threads() * self.columns.len());
        self.builder.offset_constant(first, bytes as u64)
    }

    /// Adds a column that starts as zeros.
    fn expect(&mut self, name: &str, expected: impl Fn(usize) -> Expected) -> &mut Column {
        let (initial, expected) = (vec![0; self.threads()], (0..self.threads()).map(expected).collect());
        self.columns.push(Column { name: name.to_owned(), initial, expected, operands: Vec::new() });
        self.columns.last_mut().unwrap()
    }

    fn expect_bits(&mut self, name: &str, expected: impl Fn(u64) -> u64) {
        self.expect(name, |thread| Expected::Exactly(expected(thread as u64)));
    }

    /// Gives each thread the low bits of its word as a value. A narrow register keeps the bits above.
    fn input(&mut self, ty: Type, words: &[u64]) -> Value {
        let cell = self.next_cell();
        self.expect("input", |thread| Expected::Exactly(words[thread])).initial = words.to_vec();
        let word = self.builder.load(Space::Global, Type::I64, cell);
        let integer = self.builder.resize(word, ty.as_integer(), false);
        match ty {
            Type::Bool => {
                let bit = self.builder.binary_constant(warpline_ir::BinaryOp::And, word, 1);
                self.builder.compare_constant(warpline_ir::Comparison::NotEqual, bit, 0)
            }
            _ if ty.is_float() => self.builder.convert(Conversion::Bitcast, integer, ty),
            _ => integer,
        }
    }

    fn output(&mut self, name: &str, mut value: Value, expected: impl Fn(usize) -> Expected) -> &mut Column {
        if self.builder.type_of(value) == Type::Bool {
            value = self.builder.resize(value, Type::I32, false);
        }
        let cell = self.next_cell();
        self.builder.store(Space::Global, cell, value);
        self.expect(name, expected)
    }

    fn finish(self) -> Case {
        let Self { name, mut module, builder, blocks, block_size, columns } = self;
        module.functions[KERNEL] = builder.function;
        Case {
            name,
            module: verify(module).unwrap_or_else(|error| panic!("{name}: {error}")),
            blocks,
            block_size,
            first_target: Target::all().next().unwrap(),
            needs_gpu: false,
            needs_independent_lanes: false,
            arguments: Vec::new(),
            columns,
            report: |report| report.failure.is_none() && report.prints == Prints::default(),
        }
    }
}
