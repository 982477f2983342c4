//! Random programs that diverge, recurse and end, in which no thread touches another's memory.

use rand::prelude::*;
use warpline_ir::flow::Flow;
use warpline_ir::{
    Axis, BinaryOp, BlockId, Builder, Comparison, Conversion, Edge, Function, FunctionId, Global, GlobalId,
    Module, Op, Space, Special, Table, Terminator, Type, Value,
};

use crate::arithmetic::Case;
use crate::harness::{element, global_rank, new_kernel, special};

/// The 64-bit words that each thread has in each space. The kernel's one parameter is the global array.
pub const WORDS: u64 = 2;

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

/// What blocks pass each other, after the fuel. A function takes and gives these too, after its depth
/// and a generic pointer to words of the thread's.
const CARRIED: [Type; 5] = [Type::I64, Type::I32, Type::I32, Type::I16, Type::Bool];

/// A kernel and one recursive function, for blocks of this many threads. `cases` are instructions on
/// integers and `Bool`.
pub fn module(rng: &mut SmallRng, cases: &[Case], threads: u32) -> Module {
    let shared = Global {
        name: "words".into(),
        space: Space::Shared,
        size: Some(threads * 8 * WORDS as u32),
        align: 8,
        data: Vec::new(),
    };
    let mut callee = Builder::new(Function::new("callee"));
    callee.function.results = CARRIED.to_vec();
    let functions = [new_kernel(), callee].map(|builder| {
        Generator { rng: &mut *rng, cases, builder, values: Vec::new(), pointers: Vec::new() }.function()
    });
    Module { functions: functions.into_iter().collect(), globals: vec![shared].into(), ..Module::default() }
}

struct Generator<'a> {
    rng: &'a mut SmallRng,
    cases: &'a [Case],
    builder: Builder,
    /// The values that the current block may use.
    values: Vec<Value>,
    /// Where the thread's words start; the first is the one that outlives the function.
    pointers: Vec<(Space, Value)>,
}

impl Generator<'_> {
    fn function(mut self) -> Function {
        let depth = self.entry();
        let count = self.rng.random_range(2..10);
        let blocks: Vec<_> = (0..count).map(|_| self.builder.new_block()).collect();
        let fuel = self.builder.constant(Type::I32, self.rng.random_range(3..14));
        let first = self.edge(blocks[0], fuel);
        self.builder.terminate(Terminator::Jump(first));
        // The edges come first, since they decide which values each block can see. The first may lead
        // anywhere while the fuel lasts, which makes irreducible loops, and the second leads on.
        for (index, &block) in blocks.iter().enumerate() {
            for ty in [Type::I32].into_iter().chain(CARRIED) {
                self.builder.parameter(block, ty);
            }
            if let Some(&later) = blocks[index + 1..count.min(index + 3)].choose(self.rng) {
                let targets = [*blocks.choose(self.rng).unwrap(), later];
                self.builder.function.blocks[block].terminator =
                    Terminator::Branch(fuel, targets.map(Edge::from));
            }
        }
        let flow = Flow::new(&self.builder.function);
        let mut visible: Table<BlockId, Vec<Value>> = vec![self.values.clone(); count + 1].into();
        for &block in &flow.order()[1..] {
            self.values = visible[flow.immediate_dominator(block).unwrap()].clone();
            self.block(block, depth);
            visible[block] = self.values.clone();
        }
        self.builder.function
    }

    /// Fills the entry block, and gives the depth to which the function may call.
    fn entry(&mut self) -> Value {
        let builder = &mut self.builder;
        let depth = if builder.function.kernel.is_some() {
            let (array, rank) = (builder.parameter(Function::ENTRY, Type::I64), global_rank(builder));
            let sizes = Axis::ALL.map(|axis| special(builder, Special::BlockSize(axis), Type::I64));
            let threads = sizes.into_iter().reduce(|a, b| builder.binary(BinaryOp::Mul, a, b)).unwrap();
            let thread = builder.binary(BinaryOp::RemUnsigned, rank, threads);
            let shared = builder.value(Op::GlobalAddress(GlobalId(0)), &[], Type::I64);
            self.pointers.push((Space::Global, element(builder, array, rank, 8 * WORDS)));
            self.pointers.push((Space::Shared, element(builder, shared, thread, 8 * WORDS)));
            self.values.push(rank);
            builder.constant(Type::I32, 2)
        } else {
            let depth = builder.parameter(Function::ENTRY, Type::I32);
            self.pointers.push((Space::Generic, builder.parameter(Function::ENTRY, Type::I64)));
            self.values.extend(CARRIED.map(|ty| builder.parameter(Function::ENTRY, ty)));
            depth
        };
        self.pointers.push((Space::Local, builder.slot(8 * WORDS as u32, 8)));
        for fact in Axis::ALL
            .into_iter()
            .flat_map(|axis| [Special::ThreadIndex(axis), Special::BlockIndex(axis)])
            .chain([Special::Lane])
        {
            self.values.push(special(builder, fact, Type::I32));
        }
        for (space, pointer) in
            self.pointers.clone().into_iter().filter(|&(space, _)| space != Space::Generic)
        {
            for word in 0..WORDS {
                let (value, place) = (self.pick(Type::I64), self.builder.offset_constant(pointer, 8 * word));
                self.builder.store(space, place, value);
            }
        }
        depth
    }

    fn block(&mut self, id: BlockId, depth: Value) {
        self.builder.block = id;
        let parameters = self.builder.function.blocks[id].parameters.clone();
        let targets: Vec<_> =
            self.builder.function.blocks[id].terminator.edges().iter().map(|edge| edge.block).collect();
        self.values.extend(&parameters[1..]);
        for _ in 0..self.rng.random_range(0..9) {
            match self.rng.random_range(0..24) {
                0 => self.builder.effect(Op::Barrier, &[]),
                1 => self.call(depth),
                2..7 => self.access(),
                _ => self.compute(),
            }
        }
        self.record();
        let terminator = if let [anywhere, later] = targets[..] {
            let fuel = self.builder.binary_constant(BinaryOp::Sub, parameters[0], 1);
            let zero = self.builder.constant(Type::I32, 0);
            let (has_fuel, wish) =
                (self.builder.compare(Comparison::LessSigned, zero, fuel), self.condition());
            let condition = self.builder.binary(BinaryOp::And, has_fuel, wish);
            Terminator::Branch(condition, [self.edge(anywhere, fuel), self.edge(later, fuel)])
        } else if self.builder.function.kernel.is_some() {
            Terminator::Exit
        } else {
            let (leave, exit) = (self.builder.new_block(), self.builder.new_block());
            let (a, b) = (self.condition(), self.condition());
            let exits = self.builder.binary(BinaryOp::And, a, b);
            let allowed = self.builder.constant(Type::Bool, self.rng.random_ratio(1, 4).into());
            let exits = self.builder.binary(BinaryOp::And, exits, allowed);
            self.builder.branch(exits, exit, leave);
            self.builder.function.blocks[exit].terminator = Terminator::Exit;
            self.builder.block = leave;
            Terminator::Return(CARRIED.map(|ty| self.pick(ty)).into_iter().collect())
        };
        self.builder.terminate(terminator);
    }

    fn edge(&mut self, block: BlockId, fuel: Value) -> Edge {
        Edge { block, arguments: [fuel].into_iter().chain(CARRIED.map(|ty| self.pick(ty))).collect() }
    }

    /// A value of this type, more often a recent one.
    fn pick(&mut self, ty: Type) -> Value {
        let start = if self.rng.random() { 0 } else { self.values.len().saturating_sub(8) };
        let fitting = self.values[start..].iter().filter(|&&value| self.builder.type_of(value) == ty);
        match fitting.copied().choose(self.rng) {
            _ if self.rng.random_ratio(1, 6) => self.builder.constant(ty, self.rng.random_range(0..40)),
            Some(value) => value,
            None if ty == Type::Bool => self.condition(),
            None => self.builder.resize(*self.values.choose(self.rng).unwrap(), ty, false),
        }
    }

    fn condition(&mut self) -> Value {
        let value = self.pick(Type::I32);
        let low = self.builder.binary_constant(BinaryOp::And, value, (2 << self.rng.random_range(0..8)) - 1);
        self.builder.compare_constant(Comparison::LessUnsigned, low, 1 << self.rng.random_range(0..6))
    }

    fn compute(&mut self) {
        use BinaryOp::*;
        let case = self.cases.choose(self.rng).unwrap();
        let mut arguments: Vec<_> = case.inputs.iter().map(|&ty| self.pick(ty)).collect();
        if matches!(case.op, Op::Binary(DivSigned | DivUnsigned | RemSigned | RemUnsigned)) {
            let small = self.builder.binary_constant(And, arguments[1], 63);
            arguments[1] = self.builder.binary_constant(Add, small, 1);
        }
        self.values.push(self.builder.value(case.op.clone(), &arguments, case.output));
    }

    /// One of the thread's pointers, or a generic one whose space differs from lane to lane.
    fn pointer(&mut self, generic: bool) -> (Space, Value) {
        let [a, b] = [(); 2].map(|()| *self.pointers.choose(self.rng).unwrap());
        if !generic {
            return a;
        }
        let [a, b] =
            [a, b].map(
                |(space, pointer)| {
                    if space == Space::Generic { pointer } else { self.builder.generic(space, pointer) }
                },
            );
        let condition = self.pick(Type::Bool);
        (Space::Generic, self.builder.select(condition, a, b))
    }

    fn access(&mut self) {
        let (generic, ty) = (self.rng.random_ratio(1, 3), *INTEGERS.choose(self.rng).unwrap());
        let ((space, pointer), offset) = (self.pointer(generic), self.pick(Type::I64));
        let offset = self.builder.binary_constant(BinaryOp::And, offset, 8 * WORDS - u64::from(ty.size()));
        let place = self.builder.offset(pointer, offset);
        if self.rng.random() {
            self.values.push(self.builder.load(space, ty, place));
        } else {
            let value = self.pick(ty);
            self.builder.store(space, place, value);
        }
    }

    /// Calls the function, in the lanes that wish to and while the depth lasts.
    fn call(&mut self, depth: Value) {
        let (call, join) = (self.builder.new_block(), self.builder.new_block());
        let (may, wish) = (self.builder.compare_constant(Comparison::NotEqual, depth, 0), self.condition());
        let condition = self.builder.binary(BinaryOp::And, may, wish);
        let skip = Edge { block: join, arguments: CARRIED.map(|ty| self.pick(ty)).into_iter().collect() };
        self.builder.terminate(Terminator::Branch(condition, [call.into(), skip]));
        self.builder.block = call;
        let mut arguments = vec![self.builder.binary_constant(BinaryOp::Sub, depth, 1), self.pointer(true).1];
        arguments.extend(CARRIED.map(|ty| self.pick(ty)));
        let results = self.builder.emit(Op::Call(FunctionId(1)), &arguments, &CARRIED);
        self.builder.jump(join, &results);
        self.builder.block = join;
        self.values.extend(CARRIED.map(|ty| self.builder.parameter(join, ty)));
    }

    /// Folds the latest values into the word that outlives the function, so that errors show.
    fn record(&mut self) {
        let (space, place) = self.pointers[0];
        let mut hash = self.builder.load(space, Type::I64, place);
        for &value in self.values.iter().rev().take(10) {
            let wide = match self.builder.type_of(value) {
                Type::I64 => value,
                _ => self.builder.convert(Conversion::ZeroExtend, value, Type::I64),
            };
            let mixed = self.builder.binary_constant(BinaryOp::Mul, hash, 0x9e37_79b9_7f4a_7c15);
            hash = self.builder.binary(BinaryOp::Add, mixed, wide);
        }
        self.builder.store(space, place, hash);
    }
}
