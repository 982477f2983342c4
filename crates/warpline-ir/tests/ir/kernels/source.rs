//! Writes kernels as the front end would: each variable in a slot, each address generic, and each
//! index checked.

use warpline_ir::BinaryOp::{self, *};
use warpline_ir::{
    Axis, Builder, Comparison, Function, Global, LaunchBounds, Location, MessageId, Module, Op, Space,
    Special, Terminator, Type, Unroll, Value,
};

pub struct Source {
    pub builder: Builder,
    pub module: Module,
}

#[derive(Clone, Copy)]
pub struct Slice {
    address: Value,
    pub length: Value,
    element: Type,
}

/// The place of a variable or an element.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: Value,
    pub ty: Type,
}

impl Source {
    pub fn kernel(max_threads: Option<u32>, body: impl FnOnce(&mut Self)) -> Module {
        let mut function = Function::new("kernel");
        function.kernel = Some(LaunchBounds { max_threads, ..LaunchBounds::default() });
        let module = Module { messages: vec!["index out of bounds".into()].into(), ..Module::default() };
        let mut source = Self { builder: Builder::new(function), module };
        body(&mut source);
        source.builder.terminate(Terminator::Return(Default::default()));
        source.module.functions.push(source.builder.function);
        source.module
    }

    /// Calls a new function with these arguments.
    pub fn call(&mut self, arguments: &[Value], body: impl FnOnce(&mut Self, &[Value]) -> Value) -> Value {
        let caller = std::mem::replace(&mut self.builder, Builder::new(Function::new("helper")));
        let parameters: Vec<Value> = arguments.iter().map(|&it| self.parameter(caller.type_of(it))).collect();
        let result = body(self, &parameters);
        let ty = self.builder.type_of(result);
        self.builder.function.results.push(ty);
        self.builder.terminate(Terminator::Return([result][..].into()));
        let callee = self.module.functions.push(std::mem::replace(&mut self.builder, caller).function);
        self.next_line();
        self.builder.value(Op::Call(callee), arguments, ty)
    }

    pub fn next_line(&mut self) {
        let (line, function) =
            (self.module.locations.len() as u32 + 1, self.builder.function.name.as_str().into());
        let place = Location {
            file: "kernel.rs".into(),
            line,
            column: 1,
            function,
            tracks_caller: false,
            inlined_at: None,
        };
        self.builder.location = Some(self.module.locations.push(place));
    }

    pub fn parameter(&mut self, ty: Type) -> Value {
        self.builder.parameter(Function::ENTRY, ty)
    }

    pub fn number(&mut self, number: u64) -> Value {
        self.builder.constant(Type::I64, number)
    }

    pub fn float(&mut self, number: f32) -> Value {
        self.builder.constant(Type::F32, number.to_bits().into())
    }

    pub fn op(&mut self, a: Value, op: BinaryOp, b: Value) -> Value {
        self.builder.binary(op, a, b)
    }

    pub fn with(&mut self, a: Value, op: BinaryOp, number: u64) -> Value {
        self.builder.binary_constant(op, a, number)
    }

    /// `a * b + c`
    pub fn affine(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.op(a, Mul, b);
        self.op(product, Add, c)
    }

    pub fn less(&mut self, a: Value, b: Value) -> Value {
        self.builder.compare(Comparison::LessUnsigned, a, b)
    }

    pub fn special(&mut self, special: Special) -> Value {
        let value = self.builder.value(Op::Special(special), &[], Type::I32);
        self.builder.resize(value, Type::I64, false)
    }

    pub fn grid_index(&mut self, axis: Axis) -> Value {
        let [block, size, thread] =
            [Special::BlockIndex, Special::BlockSize, Special::ThreadIndex].map(|it| self.special(it(axis)));
        self.affine(block, size, thread)
    }

    pub fn grid_threads(&mut self) -> Value {
        let [blocks, size] = [Special::GridSize, Special::BlockSize].map(|it| self.special(it(Axis::X)));
        self.op(blocks, Mul, size)
    }

    pub fn barrier(&mut self) {
        self.builder.effect(Op::Barrier, &[]);
    }

    fn require(&mut self, condition: Value, otherwise: Terminator) {
        let [rest, end] = [(); 2].map(|()| self.builder.new_block());
        self.builder.branch(condition, rest, end);
        self.builder.function.blocks[end].terminator = otherwise;
        self.builder.block = rest;
    }

    /// A parameter of type `&[T]`, or `&mut [T]` if it is not read-only.
    pub fn slice(&mut self, element: Type, is_read_only: bool) -> Slice {
        let [address, length] = [Type::I64; 2].map(|ty| self.parameter(ty));
        self.builder.function.read_only.extend(is_read_only.then_some(address));
        let is_short = self.builder.compare_constant(Comparison::LessUnsigned, length, 1 << 48);
        self.require(is_short, Terminator::Unreachable);
        Slice { address: self.builder.generic(Space::Global, address), length, element }
    }

    pub fn shared(&mut self, element: Type, length: u32) -> Slice {
        let size = Some(length * element.size());
        let global = Global { name: "tile".into(), space: Space::Shared, size, align: 16, data: Vec::new() };
        let address = self.builder.value(Op::GlobalAddress(self.module.globals.push(global)), &[], Type::I64);
        Slice {
            address: self.builder.generic(Space::Shared, address),
            length: self.number(length.into()),
            element,
        }
    }

    pub fn array(&mut self, element: Type, length: u32) -> Slice {
        let address = self.builder.slot(length * element.size(), element.size());
        Slice {
            address: self.builder.generic(Space::Local, address),
            length: self.number(length.into()),
            element,
        }
    }

    pub fn variable(&mut self, first: Value) -> Place {
        let ty = self.builder.type_of(first);
        let place = Place { address: self.array(ty, 1).address, ty };
        self.set(place, first);
        place
    }

    pub fn get(&mut self, place: Place) -> Value {
        self.builder.load(Space::Generic, place.ty, place.address)
    }

    pub fn set(&mut self, place: Place, value: Value) {
        self.builder.store(Space::Generic, place.address, value);
    }

    /// `*place += a * b`, in one rounding.
    pub fn accumulate(&mut self, place: Place, a: Value, b: Value) {
        let old = self.get(place);
        let new = self.builder.value(Op::MulAdd, &[a, b, old], place.ty);
        self.set(place, new);
    }

    pub fn element(&mut self, slice: Slice, index: Value) -> Place {
        let is_inside = self.less(index, slice.length);
        self.require(is_inside, Terminator::Fail(MessageId(0), [slice.length, index][..].into()));
        let bytes = self.with(index, Mul, slice.element.size().into());
        Place { address: self.builder.offset(slice.address, bytes), ty: slice.element }
    }

    pub fn read(&mut self, slice: Slice, index: Value) -> Value {
        let place = self.element(slice, index);
        self.get(place)
    }

    pub fn write(&mut self, slice: Slice, index: Value, value: Value) {
        let place = self.element(slice, index);
        self.set(place, value);
    }

    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let [then, after] = [(); 2].map(|()| self.builder.new_block());
        self.builder.branch(condition, then, after);
        self.builder.block = then;
        body(self);
        self.builder.jump(after, &[]);
        self.builder.block = after;
    }

    /// `while condition() { body() }`
    pub fn repeat(
        &mut self,
        unroll: Unroll,
        condition: impl FnOnce(&mut Self) -> Value,
        body: impl FnOnce(&mut Self),
    ) {
        let [header, then, after] = [(); 3].map(|()| self.builder.new_block());
        self.builder.function.blocks[header].unroll = unroll;
        self.builder.jump(header, &[]);
        self.builder.block = header;
        let condition = condition(self);
        self.builder.branch(condition, then, after);
        self.builder.block = then;
        body(self);
        self.builder.jump(header, &[]);
        self.builder.block = after;
    }

    /// `for i in (start..end).step_by(step)`
    pub fn steps(&mut self, [start, end, step]: [Value; 3], body: impl FnOnce(&mut Self, Value)) {
        let counter = self.variable(start);
        let goes_on = |this: &mut Self| {
            let index = this.get(counter);
            this.less(index, end)
        };
        self.repeat(Unroll::Auto, goes_on, |this| {
            let index = this.get(counter);
            let next = this.op(index, Add, step);
            let overflows = this.less(next, index);
            this.set(counter, next);
            this.when(overflows, |this| this.set(counter, end));
            body(this, index);
        });
    }

    /// `for i in 0..end`
    pub fn up_to(&mut self, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let [zero, one] = [0, 1].map(|number| self.number(number));
        self.steps([zero, end, one], body);
    }

    pub fn times(&mut self, count: u64, body: impl FnOnce(&mut Self, Value)) {
        let end = self.number(count);
        self.up_to(end, body);
    }
}
