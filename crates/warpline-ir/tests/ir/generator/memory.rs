//! Random accesses through generic addresses, which stay in bounds.

use rand::Rng;
use warpline_ir::BinaryOp::*;
use warpline_ir::{Access, AtomicOp, Comparison, Edge, Op, Scope, Space, Terminator, Type, Unroll, Value};

use super::{BORROWED_BYTES, Generator, Theme};
use crate::interpreter::BUFFER_BYTES;

const STORED: [Type; 9] =
    [Type::I8, Type::I16, Type::I32, Type::I32, Type::I64, Type::I64, Type::F16, Type::F32, Type::F64];

/// Initialised memory, aligned to 16 bytes.
#[derive(Clone, Copy)]
pub struct Object {
    address: Value,
    bytes: u32,
    /// A number of elements that certainly fit, where the bounds check is not against a constant.
    length: Option<Value>,
    is_writable: bool,
}

impl Object {
    pub fn fixed(address: Value, bytes: u32) -> Self {
        Self { address, bytes, length: None, is_writable: true }
    }
}

impl Generator<'_> {
    pub(super) fn adopt_buffers(&mut self, input: Value, output: Value, length: Value) {
        if self.chance(70) {
            let is_short = self.builder.compare_constant(
                Comparison::LessUnsigned,
                length,
                1 << self.random.random_range(6..49),
            );
            self.require(is_short, Terminator::Unreachable);
        }
        self.values.push(length);
        for (id, global) in self.module.globals.iter() {
            let address = self.builder.value(Op::GlobalAddress(id), &[], Type::I64);
            let object = Object::fixed(self.builder.generic(global.space, address), global.size.unwrap());
            self.objects.push(Object { is_writable: global.space != Space::Constant, ..object });
        }
        for (address, is_writable) in [(input, false), (output, true), (input, false), (output, true)] {
            let address = self.builder.generic(Space::Global, address);
            self.objects.push(Object {
                address,
                bytes: BUFFER_BYTES as u32,
                length: Some(length),
                is_writable,
            });
        }
    }

    pub(super) fn object(&mut self, writable: bool) -> Object {
        let candidates: Vec<Object> =
            self.objects.iter().copied().filter(|it| it.is_writable || !writable).collect();
        let window = self.pick(&[1, 2, 4, 100]).min(candidates.len());
        self.pick(&candidates[candidates.len() - window..])
    }

    /// Adds a slot, and fills it.
    pub(super) fn declare(&mut self) {
        let (bytes, ty) = (self.pick(&[16, 16, 32]), self.pick(&[Type::I32, Type::I64, Type::F32]));
        let address = self.builder.slot(bytes, 16);
        let address = self.builder.generic(Space::Local, address);
        for offset in (0..bytes.into()).step_by(ty.size() as usize) {
            let (field, value) = (self.builder.offset_constant(address, offset), self.value(ty));
            self.builder.store(Space::Generic, field, value);
        }
        self.objects.push(Object::fixed(address, bytes));
    }

    /// The address of `BORROWED_BYTES` of writable memory.
    pub(super) fn borrowed(&mut self) -> Value {
        let object = self.object(true);
        self.field(object, BORROWED_BYTES)
    }

    /// Takes a reference, which goes through a slot, a select or a block parameter.
    pub(super) fn borrow(&mut self) {
        let is_writable = self.chance(60);
        let [a, b] = [(); 2].map(|()| {
            let object = self.object(is_writable);
            self.field(object, BORROWED_BYTES)
        });
        let condition = self.condition();
        let address = match self.random.random_range(0..4) {
            0 => self.builder.select(condition, a, b),
            1 => self.choose(condition, &[Type::I64], |_, taken| vec![if taken { a } else { b }])[0],
            _ => {
                let holder = self.builder.slot(8, 8);
                let holder = self.builder.generic(Space::Local, holder);
                self.builder.store(Space::Generic, holder, a);
                self.statements();
                self.builder.load(Space::Generic, Type::I64, holder)
            }
        };
        self.objects.push(Object { is_writable, ..Object::fixed(address, BORROWED_BYTES) });
    }

    fn field(&mut self, object: Object, size: u32) -> Value {
        let reach = if self.theme == Theme::Memory { size.max(8) } else { object.bytes.min(32) };
        let index = self.random.random_range(0..reach / size);
        self.builder.offset_constant(object.address, (index * size).into())
    }

    /// The address of an element, after its bounds check.
    fn element(&mut self, object: Object, ty: Type, index: Value) -> Value {
        let signed = self.chance(25);
        let index = self.builder.resize(index, Type::I64, signed);
        let length = object
            .length
            .unwrap_or_else(|| self.builder.constant(Type::I64, (object.bytes / ty.size()).into()));
        let is_inside = self.builder.compare(Comparison::LessUnsigned, index, length);
        let failure = Terminator::Fail(self.message(), [length, index][..].into());
        self.require(is_inside, failure);
        let bytes = self.builder.binary_constant(Mul, index, ty.size().into());
        self.builder.offset(object.address, bytes)
    }

    pub(super) fn load(&mut self, object: Object) {
        let ty = self.pick(&STORED);
        let address = self.field(object, ty.size());
        self.transfer(address, ty, false);
    }

    pub(super) fn access(&mut self) {
        let (writes, ty) = (self.chance(50), self.pick(&STORED));
        let object = self.object(writes);
        let address = match self.random.random_range(0..10) {
            0..2 => {
                let index_type = self.pick(&[Type::I32, Type::I64]);
                let (index, mask) = (self.value(index_type), self.pick(&[1, 1, 3, 7]));
                let index = self.builder.binary_constant(And, index, mask);
                return self.indexed_by(index);
            }
            2 => {
                let address = self.field(object, 2 * ty.size());
                if writes {
                    let arguments = [address, self.value(ty), self.value(ty)];
                    return self.builder.effect(Op::Store(Space::Generic, Access::Plain), &arguments);
                }
                return self.values.extend(self.builder.emit(
                    Op::Load(Space::Generic, Access::Plain),
                    &[address],
                    &[ty; 2],
                ));
            }
            _ => self.field(object, ty.size()),
        };
        self.transfer(address, ty, writes);
    }

    /// Loads a place again after a store that may overlap it, perhaps through another name or in a loop.
    pub(super) fn reload(&mut self) {
        let ([object, other], [ty, other_type]) =
            ([(); 2].map(|()| self.object(true)), [(); 2].map(|()| self.pick(&STORED)));
        let (address, writes, condition) = (self.field(object, ty.size()), self.chance(50), self.condition());
        self.transfer(address, ty, writes);
        let alias = if self.chance(50) {
            self.builder.select(condition, object.address, other.address)
        } else {
            object.address
        };
        let nearby = self.field(Object::fixed(alias, BORROWED_BYTES), other_type.size());
        let overwrite = |this: &mut Self| {
            this.transfer(nearby, other_type, true);
            this.transfer(address, ty, false);
        };
        if self.chance(70) {
            return overwrite(self);
        }
        let ([header, exit], first) =
            ([(); 2].map(|()| self.builder.new_block()), self.builder.constant(Type::Bool, 1));
        self.builder.function.blocks[header].unroll = Unroll::By(1);
        self.builder.jump(header, &[first]);
        self.builder.block = header;
        let repeats = self.builder.parameter(header, Type::Bool);
        self.transfer(address, ty, false);
        overwrite(self);
        let again = Edge { block: header, arguments: [self.builder.constant(Type::Bool, 0)][..].into() };
        self.builder.terminate(Terminator::Branch(repeats, [again, exit.into()]));
        self.builder.block = exit;
    }

    /// Prints `index * stride + base` or the like, and a byte that needs no bounds check.
    pub(super) fn strided_by(&mut self, index: Value, signed: bool) {
        let [stride, base] = [(); 2].map(|()| {
            let outer = self.values.len().saturating_sub(5).max(1);
            let value = self.values[self.random.random_range(0..outer)];
            if self.builder.type_of(value).is_integer() {
                self.builder.resize(value, Type::I64, true)
            } else {
                self.constant(Type::I64)
            }
        });
        let (index, op) =
            (self.builder.resize(index, Type::I64, signed), self.pick(&[Add, Sub, ShiftLeft, Mul]));
        let product = self.builder.binary(Mul, index, stride);
        self.values.push(self.builder.binary(op, product, base));
        let (object, bytes) = (self.object(false), self.builder.binary_constant(And, index, 15));
        let address = self.builder.offset(object.address, bytes);
        self.transfer(address, Type::I8, false);
        self.print();
    }

    /// Accesses the element at a simple function of `index`.
    pub(super) fn indexed_by(&mut self, mut index: Value) {
        while self.chance(45) {
            let (ty, small) = (self.builder.type_of(index), self.pick(&[1, 1, 2, 3, u64::MAX]));
            let other = if self.chance(60) { self.builder.constant(ty, small) } else { self.value(ty) };
            let other = if self.chance(50) { self.builder.binary_constant(And, other, 7) } else { other };
            let (op, signed) = (
                self.pick(&[Add, Add, Add, Sub, Mul, ShiftLeft, ShiftRightUnsigned, MinUnsigned]),
                self.chance(40),
            );
            index = match self.random.random_range(0..8) {
                0 => {
                    let to = self.pick(&super::INTEGERS);
                    self.builder.resize(index, to, signed)
                }
                1 => self.builder.binary(op, other, index),
                _ => self.builder.binary(op, index, other),
            };
        }
        let (writes, ty) =
            (self.chance(35), self.pick(&[Type::I8, Type::I8, Type::I16, Type::I32, Type::F32]));
        let object = if self.chance(50) {
            self.object(writes)
        } else {
            *self.objects.iter().filter(|it| it.is_writable).max_by_key(|it| it.bytes).unwrap()
        };
        let address = self.element(object, ty, index);
        self.transfer(address, ty, writes);
        self.print();
    }

    fn transfer(&mut self, address: Value, ty: Type, writes: bool) {
        let access = if self.chance(3) { Access::Volatile } else { Access::Plain };
        if !writes {
            return self.values.push(self.builder.value(Op::Load(Space::Generic, access), &[address], ty));
        }
        let value = self.value(ty);
        if ty == Type::I32 && self.chance(10) {
            let op = Op::Atomic(AtomicOp::Add, Space::Generic, Scope::Device);
            self.values.push(self.builder.value(op, &[address, value], ty));
        } else {
            self.builder.effect(Op::Store(Space::Generic, access), &[address, value]);
        }
    }

    /// Walks a pointer to the end of some memory, as a slice's iterator does.
    pub(super) fn pointer_loop(&mut self) {
        let (writes, ty) = (self.chance(40), self.pick(&[Type::I32, Type::F32, Type::I64]));
        let object = self.object(writes);
        let start = self.field(object, BORROWED_BYTES);
        let mut bytes = self.builder.constant(Type::I64, BORROWED_BYTES.into());
        if self.chance(40) {
            let value = self.value(Type::I64);
            bytes = self.builder.binary_constant(And, value, 8);
        }
        let (end, first) = (self.builder.offset(start, bytes), self.value(ty));
        let [header, body, exit] = [self.loop_header(), self.builder.new_block(), self.builder.new_block()];
        self.builder.jump(header, &[start, first]);
        self.builder.block = header;
        let [pointer, carried] = [Type::I64, ty].map(|ty| self.builder.parameter(header, ty));
        let is_finished = self.builder.compare(Comparison::Equal, pointer, end);
        self.builder.branch(is_finished, exit, body);
        self.builder.block = body;
        self.values.push(carried);
        let next = self.scope(|this| {
            this.transfer(pointer, ty, writes);
            this.statements();
            [this.builder.offset_constant(pointer, ty.size().into()), this.expression(ty)]
        });
        self.builder.jump(header, &next);
        self.builder.block = exit;
    }
}
