//! Indivisible updates of an element that other threads update too.
//!
//! Each takes the element, in an array or in shared memory, and returns its old value:
//! `atomic::add(&mut bins[i], 1)`. They are relaxed, so they order no other accesses; [`fence`] does.
//! On the host they are plain updates.

use std::cmp::Ordering;

use half::{bf16, f16};
use warpline_ir::{Access, AtomicOp, Op, Scope, Space, Type, UnaryOp};

use super::instruction;
use crate::data::Encoder;
use crate::lower::{Lowered, Lowering, Value};
use crate::number::sealed::Sealed;
use crate::{Integer, Number, device};

/// A number that can be added atomically: a [`Word`], `f16` or `bf16`.
pub trait Addend: Number {}
/// An integer or a float of 32 or 64 bits.
pub trait Word: Addend {}
/// An integer of 32 or 64 bits.
pub trait IntegerWord: Word + Integer {}
/// An unsigned integer of 32 or 64 bits.
pub trait UnsignedWord: IntegerWord {}

macro_rules! mark {
    ($($marker:ident: $($ty:ty)*;)*) => {$($(impl $marker for $ty {})*)*};
}

mark! {
    Addend: u32 u64 usize i32 i64 isize f32 f64 f16 bf16;
    Word: u32 u64 usize i32 i64 isize f32 f64;
    IntegerWord: u32 u64 usize i32 i64 isize;
    UnsignedWord: u32 u64 usize;
}

/// `ops` are for an unsigned, a signed and a float element.
fn update(lowering: &mut Lowering, scope: Scope, ops: [AtomicOp; 3], arguments: &[Value]) -> Lowered<Value> {
    let scalar = arguments[1].scalar();
    let op = ops[if scalar.is_float() { 2 } else { usize::from(scalar.is_signed()) }];
    instruction(lowering, Op::Atomic(op, Space::Generic, scope), arguments, &scalar.into())
}

/// An update that treats a float as its bits.
fn exchange(lowering: &mut Lowering, scope: Scope, op: AtomicOp, arguments: &[Value]) -> Lowered<Value> {
    let scalar = arguments[1].scalar();
    let parts: Vec<_> = arguments.iter().map(|argument| lowering.part_to_integer(argument.part())).collect();
    let ty: Type = scalar.register();
    let old = lowering.builder.value(Op::Atomic(op, Space::Generic, scope), &parts, ty.as_integer());
    Ok(Value::single(scalar, lowering.part_from_integer(old, ty)))
}

/// On the host, the value that is further to this side.
fn extreme<T: Word>(side: Ordering, old: T, value: T) -> T {
    // Of two zeros, the one with the sign bit is the lesser.
    let by_sign = || Encoder::words_of(&old).cmp(&Encoder::words_of(&value));
    let wins = value
        .partial_cmp(&old)
        .map_or(old.partial_cmp(&old).is_none(), |order| order.then_with(by_sign) == side);
    if wins { value } else { old }
}

macro_rules! updates {
    ($($(#[doc = $doc:literal])* fn $name:ident<$bound:ident>($old:ident, $value:ident) = $new:expr, $lower:expr;)*) => {$(
        $(#[doc = $doc])*
        #[device]
        #[intrinsic($lower)]
        pub fn $name<T: $bound>(element: &mut T, $value: T) -> T {
            let $old = *element;
            *element = $new;
            $old
        }
    )*};
}

/// Declares every update, indivisible among the threads of this scope.
macro_rules! in_scope {
    ($scope:ident) => {
        updates! {
            /// Adds. Integers wrap, and a GPU flushes subnormal `f32` values to zero.
            fn add<Addend>(old, value) = Sealed::wrapping_sum(old, value), |l, a, _| update(l, Scope::$scope, [AtomicOp::Add; 3], a);
            /// Subtracts, as [`add`] adds.
            fn sub<Addend>(old, value) = Sealed::wrapping_sum(old, Sealed::negated(value)), |l, a, _| {
                let negated = l.unary(UnaryOp::Negate, &a[1])?;
                update(l, Scope::$scope, [AtomicOp::Add; 3], &[a[0].clone(), negated])
            };
            /// Keeps the lesser value. A NaN loses to a number, and -0 is less than +0.
            fn min<Word>(old, value) = extreme(Ordering::Less, old, value),
                |l, a, _| update(l, Scope::$scope, [AtomicOp::MinUnsigned, AtomicOp::MinSigned, AtomicOp::MinFloat], a);
            /// Keeps the greater value. A NaN loses to a number, and -0 is less than +0.
            fn max<Word>(old, value) = extreme(Ordering::Greater, old, value),
                |l, a, _| update(l, Scope::$scope, [AtomicOp::MaxUnsigned, AtomicOp::MaxSigned, AtomicOp::MaxFloat], a);
            /// Clears the bits that `value` lacks.
            fn and<IntegerWord>(old, value) = old & value, |l, a, _| update(l, Scope::$scope, [AtomicOp::And; 3], a);
            /// Sets the bits that `value` has.
            fn or<IntegerWord>(old, value) = old | value, |l, a, _| update(l, Scope::$scope, [AtomicOp::Or; 3], a);
            /// Flips the bits that `value` has.
            fn xor<IntegerWord>(old, value) = old ^ value, |l, a, _| update(l, Scope::$scope, [AtomicOp::Xor; 3], a);
            /// Counts up by one, and from `limit` or above round to zero.
            fn increment<UnsignedWord>(old, limit) = if old >= limit { T::ZERO } else { old + T::ONE },
                |l, a, _| update(l, Scope::$scope, [AtomicOp::Increment; 3], a);
            /// Counts down by one, and from zero or above `limit` round to `limit`.
            fn decrement<UnsignedWord>(old, limit) = if old == T::ZERO || old > limit { limit } else { old - T::ONE },
                |l, a, _| update(l, Scope::$scope, [AtomicOp::Decrement; 3], a);
            /// Replaces the value.
            fn swap<Word>(old, value) = value, |l, a, _| exchange(l, Scope::$scope, AtomicOp::Swap, a);
        }

        /// Replaces the value if it has the bits of `expected`. It did if the value returned has them.
        #[device]
        #[intrinsic(|lowering, arguments, _| exchange(lowering, Scope::$scope, AtomicOp::CompareSwap, arguments))]
        pub fn compare_swap<T: Word>(element: &mut T, expected: T, new: T) -> T {
            let old = *element;
            if Encoder::words_of(&old) == Encoder::words_of(&expected) {
                *element = new;
            }
            old
        }
    };
}

in_scope!(Device);

/// The same updates, indivisible also for other GPUs and the host, as on unified memory. They need
/// compute capability 6.0.
pub mod system {
    use super::*;

    in_scope!(System);
}

/// Reads an element afresh, as a loop that waits for another thread must.
#[device]
#[intrinsic(|lowering, arguments, result| instruction(lowering, Op::Load(Space::Generic, Access::Volatile), arguments, result))]
pub fn load<T: Word>(element: &T) -> T {
    *element
}

/// Writes an element, for another thread to [`load`].
#[device]
#[intrinsic(|lowering, arguments, result| instruction(lowering, Op::Store(Space::Generic, Access::Volatile), arguments, result))]
pub fn store<T: Word>(element: &mut T, value: T) {
    *element = value;
}

macro_rules! fences {
    ($($name:ident = $scope:ident, $whom:literal;)*) => {$(
        #[doc = concat!("Orders this thread's earlier accesses before its later ones, as seen by ", $whom, ".")]
        #[device]
        #[intrinsic(|lowering, _, result| instruction(lowering, Op::Fence(Scope::$scope), &[], result))]
        pub fn $name() {
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        }
    )*};
}

fences! {
    fence = Device, "every thread on the device";
    block_fence = Block, "the threads of its block";
    system_fence = System, "every device and the host";
}
