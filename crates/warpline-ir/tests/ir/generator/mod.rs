//! Seeded random programs in the style of the front end, whose behaviour is fully specified.

mod control;
mod memory;
mod themes;
mod tiles;
mod values;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use warpline_ir::{
    BinaryOp, BlockId, Builder, Function, FunctionId, Global, Inline, LaunchBounds, MessageId, Module, Op,
    Space, Terminator, Type, Value,
};

use self::memory::Object;
use self::themes::Theme;
pub use self::values::interesting;
use crate::interpreter::{BUFFER_BYTES, INPUT, Launch, OUTPUT};

const INTEGERS: [Type; 6] = [Type::I8, Type::I16, Type::I32, Type::I32, Type::I64, Type::I64];
/// The kernel's parameters after its two buffers and their length.
const SCALARS: [Type; 7] = [Type::I64, Type::I64, Type::I32, Type::I32, Type::I8, Type::F32, Type::Bool];
const MAX_THREADS: u32 = 256;
const MESSAGES: u32 = 8;
/// The bytes that a callee may use behind the pointer that it takes.
const BORROWED_BYTES: u32 = 16;

pub fn module(seed: u64) -> Module {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut module =
        Module { messages: (0..MESSAGES).map(|id| format!("message {id}")).collect(), ..Module::default() };
    for space in [Space::Shared, Space::Shared, Space::Constant] {
        let data = (0..if space == Space::Constant { 40 } else { 0 }).map(|_| random.random()).collect();
        module.globals.push(Global { name: "table".into(), space, size: Some(64), align: 16, data });
    }
    let themes = [
        (Theme::Anything, 30),
        (Theme::Memory, 40),
        (Theme::Arithmetic, 6),
        (Theme::Loops, 3),
        (Theme::Loops, 3),
        (Theme::Tiles, 4),
    ];
    let (theme, budget) = themes[seed as usize % themes.len()];
    for _ in 0..if theme == Theme::Anything { random.random_range(0..4) } else { 0 } {
        let function = Generator::new(&mut random, &module, theme, 10).callee();
        module.functions.push(function);
    }
    let kernel = Generator::new(&mut random, &module, theme, budget).kernel();
    module.functions.push(kernel);
    module
}

pub fn launch(random: &mut SmallRng) -> Launch {
    let length = if random.random_bool(0.7) { BUFFER_BYTES as u64 / 8 } else { random.random_range(0..32) };
    let mut arguments = vec![INPUT, OUTPUT, length];
    arguments.extend(SCALARS.map(|ty| interesting(random, ty)));
    let data = (0..BUFFER_BYTES / 8).flat_map(|_| interesting(random, Type::I64).to_le_bytes()).collect();
    let [threads, blocks] =
        [MAX_THREADS, i32::MAX as u32].map(|most| *[1, 2, 7, most.into()].choose(random).unwrap());
    let [thread, block] =
        [threads, blocks].map(|count: u64| *[0, count / 2, count - 1].choose(random).unwrap());
    Launch { kernel: 0, arguments, data, position: [thread, threads, block, blocks] }
}

/// Builds one function.
struct Generator<'a> {
    random: &'a mut SmallRng,
    module: &'a Module,
    theme: Theme,
    builder: Builder,
    /// The values in scope that are not addresses, newest last.
    values: Vec<Value>,
    objects: Vec<Object>,
    /// Where `continue` and `break` lead in each enclosing loop that keeps its counter in memory.
    loops: Vec<[BlockId; 2]>,
    /// The statements left to generate.
    budget: u32,
}

impl<'a> Generator<'a> {
    fn new(random: &'a mut SmallRng, module: &'a Module, theme: Theme, budget: u32) -> Self {
        let (builder, budget) = (Builder::new(Function::new("random")), random.random_range(2..budget));
        Self {
            random,
            module,
            theme,
            builder,
            values: Vec::new(),
            objects: Vec::new(),
            loops: Vec::new(),
            budget,
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(self.random).expect("there is a choice")
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    fn message(&mut self) -> MessageId {
        MessageId(self.random.random_range(0..MESSAGES))
    }

    fn parameter(&mut self, ty: Type) -> Value {
        self.builder.parameter(Function::ENTRY, ty)
    }

    fn kernel(mut self) -> Function {
        let [input, output, length] = [Type::I64; 3].map(|ty| self.parameter(ty));
        self.values = SCALARS.map(|ty| self.parameter(ty)).into();
        self.builder.function.kernel =
            Some(LaunchBounds { max_threads: Some(MAX_THREADS), ..LaunchBounds::default() });
        self.builder.function.read_only.push(input);
        self.adopt_buffers(input, output, length);
        self.body()
    }

    /// A function of a recursion depth, a pointer and some scalars.
    fn callee(mut self) -> Function {
        let (depth, pointer) = (self.parameter(Type::I8), self.parameter(Type::I64));
        self.objects.push(Object::fixed(pointer, BORROWED_BYTES));
        for _ in 0..self.random.random_range(1..4) {
            let ty = self.any_type();
            let value = self.parameter(ty);
            self.values.push(value);
        }
        self.builder.function.results =
            (0..self.random.random_range(0..3)).map(|_| self.any_type()).collect();
        self.builder.function.inline = if self.chance(15) { Inline::Never } else { Inline::Auto };
        if self.chance(15) {
            let deeper = self.builder.compare_constant(warpline_ir::Comparison::NotEqual, depth, 0);
            self.when(deeper, |this| {
                let mut arguments = this.builder.function.parameters().to_vec();
                arguments[0] = this.builder.binary_constant(BinaryOp::Sub, depth, 1);
                let results = this.builder.function.results.clone();
                this.builder.emit(Op::Call(this.module.functions.len().into()), &arguments, &results);
            });
        }
        self.body()
    }

    fn body(mut self) -> Function {
        self.declare();
        while self.budget > 0 {
            self.statement();
        }
        self.leave();
        self.builder.function
    }

    fn leave(&mut self) {
        let object = self.object(true);
        self.load(object);
        self.print();
        let results = self.builder.function.results.clone().into_iter().map(|ty| self.value(ty)).collect();
        self.builder.terminate(Terminator::Return(results));
    }

    fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        match self.theme {
            Theme::Anything => self.any_statement(),
            Theme::Memory => self.memory_statement(),
            Theme::Arithmetic => self.arithmetic_statement(),
            Theme::Loops => self.counted_loop(),
            Theme::Tiles => self.tile_statement(),
        }
    }

    fn any_statement(&mut self) {
        match self.random.random_range(0..if self.budget == 0 { 12 } else { 26 }) {
            0..3 => self.compute(),
            3..5 => self.print(),
            5..10 => self.access(),
            10 => self.declare(),
            11 => self.call(),
            12..16 => self.conditional(),
            16..19 => self.counted_loop(),
            19 => self.pointer_loop(),
            20 => self.option(),
            21 => self.escape(),
            22 => self.borrow(),
            23 if self.chance(30) => self.tangle(),
            23 if self.chance(40) => self.builder.effect(Op::Barrier, &[]),
            _ => self.chain_of_comparisons(),
        }
    }

    /// Runs `generate`, and then forgets the values and objects that it brought into scope.
    fn scope<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let (values, objects) = (self.values.len(), self.objects.len());
        let result = generate(self);
        self.values.truncate(values);
        self.objects.truncate(objects);
        result
    }

    fn statements(&mut self) {
        (0..self.random.random_range(0..4)).for_each(|_| self.statement());
    }

    fn print(&mut self) {
        let (message, newest) = (self.message(), self.values.len().saturating_sub(3));
        self.builder.effect(Op::Print(message), &self.values[newest..]);
    }

    fn call(&mut self) {
        let callees: Vec<FunctionId> = self.module.functions.keys().collect();
        let Some(&id) = callees.choose(self.random) else { return self.compute() };
        let callee = &self.module.functions[id];
        let depth = self.pick(&[0, 1, 2]);
        let mut arguments = vec![self.builder.constant(Type::I8, depth), self.borrowed()];
        arguments
            .extend(callee.parameters()[2..].iter().map(|&parameter| self.value(callee.type_of(parameter))));
        let results = self.builder.emit(Op::Call(id), &arguments, &callee.results);
        self.values.extend(results);
    }
}
