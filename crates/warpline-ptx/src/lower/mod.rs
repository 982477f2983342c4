//! Rewrites a kernel's IR until every instruction is one that the target has.

mod atomic;
mod matrix;
mod report;
mod rewrite;
mod scalar;
mod waiting;
mod warp;

use std::borrow::Cow;

use warpline_ir::{
    Access, Approximation, Block, Builder, Function, FunctionId, Global, GlobalId, Instruction, Module, Op,
    Space, Table, Type, Values, flow,
};

pub(crate) use self::atomic::feature as atomic_feature;
use self::report::Reports;
use crate::feature::Feature;
use crate::{Options, Unsupported, Version};

/// The kernel's place among the lowered functions.
pub(crate) const KERNEL: FunctionId = FunctionId(0);

/// The size of the bank that holds a module's `Constant` variables.
const CONSTANT_BANK_BYTES: u64 = 64 * 1024;

type Functions = Table<FunctionId, Function>;

/// A kernel and what it calls. Messages and locations are still those of the source module.
pub(crate) struct Lowered<'a> {
    pub functions: Functions,
    pub globals: Cow<'a, Table<GlobalId, Global>>,
    /// The variables that the functions refer to, in order.
    used_globals: Vec<GlobalId>,
    pub reports: Reports,
    /// Whether the author wrote inline PTX in any of the functions.
    pub has_assembly: bool,
}

impl Lowered<'_> {
    pub fn used_globals(&self) -> impl Iterator<Item = (GlobalId, &Global)> {
        self.used_globals.iter().map(|&id| (id, &self.globals[id]))
    }
}

pub(crate) fn kernel<'a>(
    module: &'a Module,
    kernel: FunctionId,
    options: &Options,
) -> Result<Lowered<'a>, Unsupported> {
    assert!(module.functions[kernel].kernel.is_some(), "`{}` is not a kernel", module.functions[kernel].name);
    if let Some(needs) = options.lacks_version(options.target.first_version().max(Version::OLDEST)) {
        return Err(Unsupported { feature: format!("the target {}", options.target), needs, location: None });
    }
    let mut functions = reachable(module, kernel);
    let (mut used_globals, mut local_escapes, mut has_assembly) = (Vec::new(), false, false);
    for instruction in functions.values().flat_map(Function::instructions) {
        match instruction.op {
            Op::GlobalAddress(id) => used_globals.push(id),
            Op::ToGeneric(Space::Local) => local_escapes = true,
            Op::Assembly(_) => has_assembly = true,
            Op::Atomic(_, space, scope) => atomic::check_scope(space, scope, instruction.location, options)?,
            _ => {}
        }
    }
    warpline_ir::sort_by_key(&mut used_globals, |id| [id.0.into()]);
    used_globals.dedup();

    // This comes first, so that it sees only the author's loops and not those of the stand-ins.
    let reports = report::lower(&mut functions, options);
    for function in functions.values_mut() {
        if local_escapes || has_assembly {
            rewrite::instructions(function, atomic::separate_local);
        }
        // A stand-in may itself use instructions that need one.
        while rewrite::instructions(function, |builder, instruction| stand_in(builder, instruction, options))
        {
        }
    }
    let mut lowered =
        Lowered { functions, globals: Cow::Borrowed(&module.globals), used_globals, reports, has_assembly };
    spill_constants(&mut lowered);
    Ok(lowered)
}

/// The function that each of a function's calls calls.
pub(crate) fn callees(function: &Function) -> impl Iterator<Item = FunctionId> {
    function.instructions().filter_map(|instruction| match instruction.op {
        Op::Call(callee) => Some(callee),
        _ => None,
    })
}

/// Copies of the kernel and of what it calls, renumbered, with their unreachable blocks emptied.
fn reachable(module: &Module, kernel: FunctionId) -> Functions {
    let mut numbers = Table::<FunctionId, Option<FunctionId>>::from(vec![None; module.functions.len()]);
    let mut found = vec![kernel];
    let mut functions = Functions::default();
    while let Some(&id) = found.get(functions.len()) {
        let mut function = module.functions[id].clone();
        let mut blocks: Table<_, _> = function.blocks.keys().map(|_| Block::default()).collect();
        for block in flow::reverse_postorder(&function) {
            blocks[block] = std::mem::take(&mut function.blocks[block]);
            for instruction in &mut blocks[block].instructions {
                if let Op::Call(callee) = &mut instruction.op {
                    *callee = *numbers[*callee].get_or_insert_with(|| {
                        found.push(*callee);
                        FunctionId::from(found.len() - 1)
                    });
                }
            }
        }
        function.blocks = blocks;
        functions.push(function);
    }
    functions
}

/// Builds what stands in for an instruction that the target lacks, and gives its results.
fn stand_in(builder: &mut Builder, instruction: &Instruction, options: &Options) -> Option<Values> {
    let arguments = &instruction.arguments[..];
    let lacks = |feature| !options.has(feature);
    let one = |value| Some(Values::from_slice(&[value]));
    match instruction.op {
        Op::Unary(op) => one(scalar::unary(builder, op, arguments[0])?),
        Op::Binary(op) => one(scalar::binary(builder, op, arguments[0], arguments[1])?),
        Op::Compare(comparison) => one(scalar::compare(builder, comparison, arguments[0], arguments[1])?),
        Op::Select => one(scalar::select(builder, arguments[0], arguments[1], arguments[2])?),
        Op::Convert(conversion) => {
            let to = builder.type_of(instruction.results[0]);
            one(scalar::convert(builder, conversion, arguments[0], to, options)?)
        }
        Op::Approximate(Approximation::Tanh) if lacks(Feature::Tanh) => {
            one(scalar::tanh(builder, arguments[0]))
        }
        Op::Atomic(op, space, scope) => one(atomic::lower(builder, op, space, scope, arguments, options)?),
        Op::Match if lacks(Feature::Match) => one(warp::match_any(builder, arguments[0], arguments[1])),
        Op::WarpReduce(op) if lacks(Feature::WarpReduce) => {
            one(warp::reduce(builder, op, arguments[0], arguments[1]))
        }
        Op::MatrixMultiply(input) if !matrix::has_multiply(input, options) => {
            Some(matrix::multiply(builder, input, arguments))
        }
        Op::LoadMatrix { transpose } if lacks(Feature::LoadMatrix) => {
            Some(matrix::load(builder, transpose, arguments[0], instruction.results.len()))
        }
        Op::CopyAsync(bytes) if lacks(Feature::CopyAsync) => {
            let types = &[Type::I32; 4][..usize::from(bytes / 4)];
            let mut operands = builder.emit(Op::Load(Space::Global, Access::Plain), &arguments[1..], types);
            operands.insert(0, arguments[0]);
            Some(builder.emit(Op::Store(Space::Shared, Access::Plain), &operands, &[]))
        }
        Op::CommitCopies | Op::WaitCopies(_) if lacks(Feature::CopyAsync) => Some(Values::new()),
        Op::Sleep if lacks(Feature::Sleep) => {
            scalar::sleep(builder, arguments[0]);
            Some(Values::new())
        }
        _ => None,
    }
}

/// Moves the `Constant` variables to global memory if they overflow their bank. They all go, since
/// an address in that space can come from any of them.
fn spill_constants(lowered: &mut Lowered) {
    let constants = lowered.used_globals().filter(|(_, global)| global.space == Space::Constant);
    // The driver chooses their order, so each may need all its padding.
    let bytes: u64 = constants
        .map(|(_, global)| {
            u64::from(global.size.unwrap_or(0)).max(1).next_multiple_of(global.align.max(4).into())
        })
        .sum();
    if bytes <= CONSTANT_BANK_BYTES {
        return;
    }
    for global in lowered.globals.to_mut().values_mut().filter(|global| global.space == Space::Constant) {
        global.space = Space::Global;
    }
    let blocks = lowered.functions.values_mut().flat_map(|function| function.blocks.values_mut());
    for instruction in blocks.flat_map(|block| &mut block.instructions) {
        instruction.op = match instruction.op {
            Op::Load(Space::Constant, _) => Op::Load(Space::Global, Access::ReadOnly),
            Op::ToGeneric(Space::Constant) => Op::ToGeneric(Space::Global),
            Op::FromGeneric(Space::Constant) => Op::FromGeneric(Space::Global),
            _ => continue,
        };
    }
}
