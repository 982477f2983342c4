//! Builds IR from Rust expressions: `(a >> 8) & 0xff` on a [`Term`] appends two instructions.
//!
//! The methods that every expression calls stay out of line, which keeps the crate quick to compile.

use std::cell::{RefCell, RefMut};

use warpline_ir::{
    Access, Axis, BinaryOp, BlockId, Builder, Comparison, Conversion, Function, MessageId, Native,
    NativeBody, Op, Space, Special, Terminator, Type, UnaryOp, Value,
};

/// A function under construction.
pub struct Code(RefCell<Builder>);

/// A value of a [`Code`].
#[derive(Clone, Copy)]
pub struct Term<'a> {
    code: &'a Code,
    pub value: Value,
}

/// A term, or the bits of a constant with the type of the other argument.
pub trait Argument<'a> {
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Argument<'a> for Term<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Argument<'a> for u64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        other.code.constant(other.ty(), self)
    }
}

pub fn values(terms: &[Term<'_>]) -> Vec<Value> {
    terms.iter().map(|term| term.value).collect()
}

impl Code {
    pub fn new(name: &str) -> Self {
        Self(RefCell::new(Builder::new(Function::new(name))))
    }

    pub fn builder(&self) -> RefMut<'_, Builder> {
        self.0.borrow_mut()
    }

    pub fn finish(self) -> Function {
        self.0.into_inner().function
    }

    pub fn term(&self, value: Value) -> Term<'_> {
        Term { code: self, value }
    }

    #[inline(never)]
    pub fn constant(&self, ty: Type, bits: u64) -> Term<'_> {
        self.term(self.builder().constant(ty, bits))
    }

    /// An `I32` constant.
    pub fn word(&self, bits: u64) -> Term<'_> {
        self.constant(Type::I32, bits)
    }

    #[inline(never)]
    pub fn emit(&self, op: Op, arguments: &[Term<'_>], results: &[Type]) -> Vec<Term<'_>> {
        self.builder()
            .emit(op, &values(arguments), results)
            .into_iter()
            .map(|value| self.term(value))
            .collect()
    }

    #[inline(never)]
    pub fn value(&self, op: Op, arguments: &[Term<'_>], result: Type) -> Term<'_> {
        self.emit(op, arguments, &[result])[0]
    }

    #[inline(never)]
    pub fn effect(&self, op: Op, arguments: &[Term<'_>]) {
        self.emit(op, arguments, &[]);
    }

    pub fn special(&self, special: Special) -> Term<'_> {
        self.value(Op::Special(special), &[], Type::I32)
    }

    /// The thread's place in its block, counted along all axes.
    pub fn thread_rank(&self) -> Term<'_> {
        let [x, y, z] = Axis::ALL.map(|axis| self.special(Special::ThreadIndex(axis)));
        x + self.special(Special::BlockSize(Axis::X)) * (y + self.special(Special::BlockSize(Axis::Y)) * z)
    }

    pub fn load(&self, space: Space, ty: Type, address: Term<'_>) -> Term<'_> {
        self.value(Op::Load(space, Access::Plain), &[address], ty)
    }

    pub fn store(&self, space: Space, address: Term<'_>, value: Term<'_>) {
        self.effect(Op::Store(space, Access::Plain), &[address, value]);
    }

    /// A pure function of the host, which the engine calls lane by lane.
    pub fn host(
        &self,
        name: &str,
        arguments: &[Term<'_>],
        result: Type,
        function: impl Fn(&[u64]) -> u64 + Send + Sync + 'static,
    ) -> Term<'_> {
        let body = NativeBody::Pure(Box::new(move |arguments, results| results[0] = function(arguments)));
        self.value(Op::Native(Native::new(name, body)), arguments, result)
    }

    /// The pieces side by side, the first lowest.
    pub fn pack<'a>(&'a self, pieces: &[Term<'a>], ty: Type) -> Term<'a> {
        let placed = (0..).zip(pieces).map(|(index, piece)| {
            piece.bits().resize(ty.as_integer(), false) << (index * u64::from(piece.ty().bits()))
        });
        placed.reduce(|low, high| low | high).unwrap_or(self.constant(ty, 0)).cast(ty)
    }

    #[inline(never)]
    pub fn new_block(&self) -> BlockId {
        self.builder().new_block()
    }

    pub fn parameter(&self, block: BlockId, ty: Type) -> Term<'_> {
        self.term(self.builder().parameter(block, ty))
    }

    /// Ends the block, and goes on in `next`.
    #[inline(never)]
    pub fn end(&self, terminator: Terminator, next: BlockId) {
        let mut builder = self.builder();
        builder.terminate(terminator);
        builder.block = next;
    }

    /// Ends the block. What follows is unreachable until a label.
    pub fn stop(&self, terminator: Terminator) {
        self.end(terminator, self.new_block());
    }

    #[inline(never)]
    pub fn jump(&self, target: BlockId, arguments: &[Term<'_>], next: BlockId) {
        let mut builder = self.builder();
        builder.jump(target, &values(arguments));
        builder.block = next;
    }

    /// Leaves for `target` if the condition holds.
    pub fn leave_if(&self, condition: Term<'_>, target: BlockId) {
        let next = self.new_block();
        self.end(Terminator::Branch(condition.value, [target.into(), next.into()]), next);
    }

    /// Goes on if the condition holds, and gives the new block that other threads go to.
    pub fn enter_if(&self, condition: Term<'_>) -> BlockId {
        let (inside, after) = (self.new_block(), self.new_block());
        self.end(Terminator::Branch(condition.value, [inside.into(), after.into()]), inside);
        after
    }

    /// Runs what `body` appends only if the condition holds.
    pub fn when(&self, condition: Term<'_>, body: impl FnOnce()) {
        let after = self.enter_if(condition);
        body();
        self.jump(after, &[], after);
    }

    pub fn fail_if(&self, condition: Term<'_>, message: MessageId) {
        self.when(condition, || self.stop(Terminator::Fail(message, Default::default())));
    }

    /// A loop over one value. `body` gives the next, and calls [`Code::leave_if`] on the block to end it.
    pub fn repeat<'a>(
        &'a self,
        first: Term<'a>,
        body: impl FnOnce(Term<'a>, BlockId) -> Term<'a>,
    ) -> Term<'a> {
        let (header, after) = (self.new_block(), self.new_block());
        let current = self.parameter(header, first.ty());
        self.jump(header, &[first], header);
        self.jump(header, &[body(current, after)], after);
        current
    }
}

impl<'a> Term<'a> {
    #[inline(never)]
    pub fn ty(self) -> Type {
        self.code.builder().type_of(self.value)
    }

    #[inline(never)]
    pub fn as_constant(self) -> Option<u64> {
        self.code.builder().function.as_constant(self.value)
    }

    #[inline(never)]
    pub fn unary(self, op: UnaryOp) -> Self {
        self.code.value(Op::Unary(op), &[self], self.ty())
    }

    pub fn binary(self, op: BinaryOp, other: impl Argument<'a>) -> Self {
        self.combine(op, other.beside(self))
    }

    #[inline(never)]
    fn combine(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let is_neutral =
            matches!(op, Add | Sub | Or | Xor | ShiftLeft | ShiftRightSigned | ShiftRightUnsigned);
        if is_neutral && other.as_constant() == Some(0) && !self.ty().is_float() {
            return self;
        }
        self.code.value(Op::Binary(op), &[self, other], self.ty())
    }

    pub fn min(self, other: impl Argument<'a>, signed: bool) -> Self {
        self.binary(if signed { BinaryOp::MinSigned } else { BinaryOp::MinUnsigned }, other)
    }

    pub fn max(self, other: impl Argument<'a>, signed: bool) -> Self {
        self.binary(if signed { BinaryOp::MaxSigned } else { BinaryOp::MaxUnsigned }, other)
    }

    pub fn shift_right(self, amount: impl Argument<'a>, signed: bool) -> Self {
        self.binary(if signed { BinaryOp::ShiftRightSigned } else { BinaryOp::ShiftRightUnsigned }, amount)
    }

    #[inline(never)]
    pub fn compare(self, comparison: Comparison, other: impl Argument<'a>) -> Self {
        self.code.value(Op::Compare(comparison), &[self, other.beside(self)], Type::Bool)
    }

    pub fn equals(self, other: impl Argument<'a>) -> Self {
        self.compare(Comparison::Equal, other)
    }

    pub fn differs(self, other: impl Argument<'a>) -> Self {
        self.compare(Comparison::NotEqual, other)
    }

    /// Unsigned, or for floats.
    pub fn below(self, other: impl Argument<'a>) -> Self {
        self.compare(
            if self.ty().is_float() { Comparison::LessFloat } else { Comparison::LessUnsigned },
            other,
        )
    }

    pub fn is_nan(self) -> Self {
        self.differs(self)
    }

    #[inline(never)]
    pub fn select(self, if_true: Self, if_false: impl Argument<'a>) -> Self {
        self.code.value(Op::Select, &[self, if_true, if_false.beside(if_true)], if_true.ty())
    }

    /// `other` where the condition holds.
    pub fn unless(self, condition: Self, other: impl Argument<'a>) -> Self {
        condition.select(other.beside(self), self)
    }

    #[inline(never)]
    pub fn convert(self, conversion: Conversion, to: Type) -> Self {
        self.code.value(Op::Convert(conversion), &[self], to)
    }

    /// Extends or truncates an integer or a `Bool`.
    #[inline(never)]
    pub fn resize(self, to: Type, signed: bool) -> Self {
        match self.as_constant() {
            Some(bits) => self.code.constant(to, if signed { self.ty().signed(bits) as u64 } else { bits }),
            None => self.code.term(self.code.builder().resize(self.value, to, signed)),
        }
    }

    /// A float's bits, or the term as it is.
    pub fn bits(self) -> Self {
        if self.ty().is_float() { self.convert(Conversion::Bitcast, self.ty().as_integer()) } else { self }
    }

    /// The same bits as another type, cut or extended as PTX does for operands of another width.
    #[inline(never)]
    pub fn coerce(self, to: Type, signed: bool) -> Self {
        match (self.ty(), to) {
            (from, to) if from == to => self,
            (_, Type::Bool) => self.bits().differs(0),
            (from, to) => {
                let bits = self.bits().resize(to.as_integer(), signed && from != Type::Bool);
                if to.is_float() { bits.convert(Conversion::Bitcast, to) } else { bits }
            }
        }
    }

    pub fn cast(self, to: Type) -> Self {
        self.coerce(to, false)
    }

    /// The piece with this index, when the bits are cut into pieces of a type.
    #[inline(never)]
    pub fn piece(self, index: u32, ty: Type) -> Self {
        if ty == self.ty() { self } else { (self.bits() >> u64::from(index * ty.bits())).cast(ty) }
    }

    /// An address some bytes further on.
    pub fn offset(self, bytes: impl Argument<'a>) -> Self {
        let bytes = bytes.beside(self);
        if bytes.as_constant() == Some(0) {
            self
        } else {
            self.code.value(Op::Offset, &[self, bytes], Type::I64)
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Argument<'a>> std::ops::$trait<T> for Term<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
    Shl shl ShiftLeft, Shr shr ShiftRightUnsigned,
}

impl std::ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}

impl std::ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty().is_float() { self.unary(UnaryOp::Negate) } else { 0.beside(self) - self }
    }
}
