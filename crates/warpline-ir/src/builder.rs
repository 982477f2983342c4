//! Appends instructions to a function, working out the types of their results.

use crate::{
    Access, BinaryOp, Block, BlockId, Comparison, Conversion, Edge, Function, Instruction, LocationId, Op,
    Slot, Space, Terminator, Type, UnaryOp, Value, Values,
};

/// A function under construction, and the place where the next instruction goes.
#[derive(Debug)]
pub struct Builder {
    /// The function so far.
    pub function: Function,
    /// The block that instructions are appended to.
    pub block: BlockId,
    /// The source location that they get.
    pub location: Option<LocationId>,
}

impl Builder {
    /// Starts at the end of the function's entry block.
    pub fn new(function: Function) -> Self {
        Self { function, block: Function::ENTRY, location: None }
    }

    /// Adds an empty block, without moving to it.
    pub fn new_block(&mut self) -> BlockId {
        self.function.blocks.push(Block::default())
    }

    /// Adds a parameter to a block. The entry block's parameters are the function's.
    pub fn parameter(&mut self, block: BlockId, ty: Type) -> Value {
        let value = self.function.new_value(ty);
        self.function.blocks[block].parameters.push(value);
        value
    }

    /// The constant with these bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    /// Appends any instruction.
    pub fn emit(&mut self, op: Op, arguments: &[Value], results: &[Type]) -> Values {
        let results: Values = results.iter().map(|&ty| self.function.new_value(ty)).collect();
        self.function.blocks[self.block].instructions.push(Instruction {
            op,
            arguments: Values::from_slice(arguments),
            results: results.clone(),
            location: self.location,
        });
        results
    }

    /// Appends an instruction with one result.
    pub fn value(&mut self, op: Op, arguments: &[Value], result: Type) -> Value {
        self.emit(op, arguments, &[result])[0]
    }

    /// Appends an instruction with no result.
    pub fn effect(&mut self, op: Op, arguments: &[Value]) {
        self.emit(op, arguments, &[]);
    }

    /// Appends an [`Op::Unary`].
    pub fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        self.value(Op::Unary(op), &[value], self.type_of(value))
    }

    /// Appends an [`Op::Binary`].
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.value(Op::Binary(op), &[left, right], self.type_of(left))
    }

    /// Appends an [`Op::Binary`] whose second argument is a constant.
    pub fn binary_constant(&mut self, op: BinaryOp, left: Value, bits: u64) -> Value {
        let right = self.constant(self.type_of(left), bits);
        self.binary(op, left, right)
    }

    /// Appends an [`Op::Compare`].
    pub fn compare(&mut self, comparison: Comparison, left: Value, right: Value) -> Value {
        self.value(Op::Compare(comparison), &[left, right], Type::Bool)
    }

    /// Appends an [`Op::Compare`] whose second argument is a constant.
    pub fn compare_constant(&mut self, comparison: Comparison, left: Value, bits: u64) -> Value {
        let right = self.constant(self.type_of(left), bits);
        self.compare(comparison, left, right)
    }

    /// Appends an [`Op::Select`].
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, &[condition, if_true, if_false], self.type_of(if_true))
    }

    /// Appends an [`Op::Convert`].
    pub fn convert(&mut self, conversion: Conversion, value: Value, to: Type) -> Value {
        self.value(Op::Convert(conversion), &[value], to)
    }

    /// Extends or truncates an integer or `Bool` to an integer type, if it is not of that type.
    pub fn resize(&mut self, value: Value, to: Type, signed: bool) -> Value {
        match to.bits().cmp(&self.type_of(value).bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Less => self.convert(Conversion::Truncate, value, to),
            std::cmp::Ordering::Greater if signed => self.convert(Conversion::SignExtend, value, to),
            std::cmp::Ordering::Greater => self.convert(Conversion::ZeroExtend, value, to),
        }
    }

    /// Appends an [`Op::Offset`].
    pub fn offset(&mut self, address: Value, bytes: Value) -> Value {
        self.value(Op::Offset, &[address, bytes], Type::I64)
    }

    /// The address a constant number of bytes further on.
    pub fn offset_constant(&mut self, address: Value, bytes: u64) -> Value {
        if bytes == 0 {
            return address;
        }
        let bytes = self.constant(Type::I64, bytes);
        self.offset(address, bytes)
    }

    /// Appends an [`Op::ToGeneric`].
    pub fn generic(&mut self, space: Space, address: Value) -> Value {
        self.value(Op::ToGeneric(space), &[address], Type::I64)
    }

    /// Adds a slot to the frame, and returns its `Local` address.
    pub fn slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.function.slots.push(Slot { size, align });
        self.value(Op::SlotAddress(slot), &[], Type::I64)
    }

    /// Appends a plain load of one value.
    pub fn load(&mut self, space: Space, ty: Type, address: Value) -> Value {
        self.value(Op::Load(space, Access::Plain), &[address], ty)
    }

    /// Appends a plain store of one value.
    pub fn store(&mut self, space: Space, address: Value, value: Value) {
        self.effect(Op::Store(space, Access::Plain), &[address, value]);
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.function.blocks[self.block];
        block.terminator = terminator;
        block.location = self.location;
    }

    /// Ends the current block with a jump.
    pub fn jump(&mut self, block: BlockId, arguments: &[Value]) {
        self.terminate(Terminator::Jump(Edge { block, arguments: Values::from_slice(arguments) }));
    }

    /// Ends the current block with a branch to blocks that have no parameters.
    pub fn branch(&mut self, condition: Value, if_true: BlockId, if_false: BlockId) {
        self.terminate(Terminator::Branch(condition, [if_true.into(), if_false.into()]));
    }
}
