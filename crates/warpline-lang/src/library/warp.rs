//! The 32 consecutive threads of a block that can exchange values directly. Each is a *lane*.
//!
//! Every lane of the warp that has not returned must make the same call; to work with only some of
//! them, use [`Lanes`]. A value read from a lane that has returned or does not exist is unspecified.
//! These functions panic on the host.

use warpline_ir::{self as ir, BinaryOp, Op, ShuffleMode, Special, Type, VoteMode};

use super::{block, instruction, only_in_kernel};
use crate::lower::{Lowered, Lowering, Value};
use crate::ty::Ty;
use crate::{Element, Integer, device};

/// The number of lanes in a warp.
pub const SIZE: usize = ir::WARP_SIZE as usize;

/// The most warps that a block can have.
pub(super) const MOST_IN_BLOCK: usize = 32;

/// This thread's number within its warp.
#[device]
#[intrinsic(|lowering, _, _| Ok(lowering.special(Special::Lane)))]
pub fn lane() -> usize {
    only_in_kernel("warp::lane")
}

/// This warp's number within its block.
#[device]
pub fn index() -> usize {
    block::thread_index() / SIZE
}

/// Some of a warp's lanes. Each method waits for them all, so they must all call it, on equal sets.
#[derive(Clone, Copy, Debug, warpline_macros::DeviceType, warpline_macros::DevicePartialEq)]
pub struct Lanes {
    mask: u32,
}

/// Shuffles each part of a value, 32 bits at a time.
fn shuffle_parts(lowering: &mut Lowering, mode: ShuffleMode, arguments: &[Value]) -> Lowered<Value> {
    let [lanes, value, selector] = arguments else {
        unreachable!("a shuffle is declared with three parameters")
    };
    let selector = lowering.builder.resize(selector.part(), Type::I32, false);
    let mut shuffled = value.clone();
    for part in &mut shuffled.parts {
        let (ty, bits) = (lowering.builder.type_of(*part), lowering.part_to_integer(*part));
        let mut words = ir::Values::new();
        match ty.size() {
            8 => lowering.unpack(bits, Type::I32, &mut words),
            _ => words.push(lowering.builder.resize(bits, Type::I32, false)),
        }
        for word in &mut words {
            *word = lowering.builder.value(Op::Shuffle(mode), &[lanes.part(), *word, selector], Type::I32);
        }
        let bits = lowering.pack(&words, if ty.size() == 8 { Type::I64 } else { Type::I32 });
        *part = lowering.part_from_integer(bits, ty);
    }
    Ok(shuffled)
}

fn match_parts(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let mut same = arguments[0].part();
    for &part in &arguments[1].parts {
        let wide = lowering.builder.type_of(part) == Type::I64;
        let word = if wide { part } else { lowering.builder.resize(part, Type::I32, false) };
        let found = lowering.builder.value(Op::Match, &[arguments[0].part(), word], Type::I32);
        same = lowering.builder.binary(BinaryOp::And, same, found);
    }
    Ok(Value::single(result.clone(), same))
}

/// An integer that a warp can reduce in one instruction, on GPUs that have it: `u32` or `i32`.
pub trait Word: Integer {}
impl Word for u32 {}
impl Word for i32 {}

fn reduce_word(
    lowering: &mut Lowering,
    [unsigned, signed]: [BinaryOp; 2],
    arguments: &[Value],
) -> Lowered<Value> {
    let op = if arguments[1].scalar().is_signed() { signed } else { unsigned };
    instruction(lowering, Op::WarpReduce(op), arguments, &arguments[1].ty)
}

/// Declares each operation as a method of [`Lanes`], and as a function on the whole warp.
macro_rules! operations {
    ($($(#[doc = $doc:literal])* fn $name:ident$(<$generic:ident: $bound:ident>)?($($parameter:ident: $ty:ty),*) $(-> $result:ty)? = $lower:expr;)*) => {
        #[device]
        impl Lanes {$(
            $(#[doc = $doc])*
            #[intrinsic($lower)]
            #[allow(unused_variables)]
            pub fn $name$(<$generic: $bound>)?(self, $($parameter: $ty),*) $(-> $result)? {
                only_in_kernel(concat!("warp::", stringify!($name)))
            }
        )*}

        $(
            $(#[doc = $doc])*
            #[device]
            pub fn $name$(<$generic: $bound>)?($($parameter: $ty),*) $(-> $result)? {
                Lanes::ALL.$name($($parameter),*)
            }
        )*
    };
}

operations! {
    /// Waits for the lanes, and makes their earlier writes visible.
    fn sync() = |lowering, arguments, result| instruction(lowering, Op::WarpBarrier, arguments, result);
    /// The `value` of lane `source % 32`.
    fn shuffle<T: Element>(value: T, source: usize) -> T =
        |lowering, arguments, _| shuffle_parts(lowering, ShuffleMode::Index, arguments);
    /// The `value` of the lane `distance % 32` below, or this lane's own if there is none.
    fn shuffle_up<T: Element>(value: T, distance: usize) -> T =
        |lowering, arguments, _| shuffle_parts(lowering, ShuffleMode::Up, arguments);
    /// The `value` of the lane `distance % 32` above, or this lane's own if there is none.
    fn shuffle_down<T: Element>(value: T, distance: usize) -> T =
        |lowering, arguments, _| shuffle_parts(lowering, ShuffleMode::Down, arguments);
    /// The `value` of lane `(lane() ^ bits) % 32`.
    fn shuffle_xor<T: Element>(value: T, bits: usize) -> T =
        |lowering, arguments, _| shuffle_parts(lowering, ShuffleMode::Xor, arguments);
    /// Whether the condition holds in every lane.
    fn all(condition: bool) -> bool =
        |lowering, arguments, result| instruction(lowering, Op::Vote(VoteMode::All), arguments, result);
    /// Whether the condition holds in some lane.
    fn any(condition: bool) -> bool =
        |lowering, arguments, result| instruction(lowering, Op::Vote(VoteMode::Any), arguments, result);
    /// The lanes in which the condition holds, with bit `n` for lane `n`.
    fn ballot(condition: bool) -> u32 =
        |lowering, arguments, result| instruction(lowering, Op::Vote(VoteMode::Ballot), arguments, result);
    /// The lanes whose `value` equals this lane's, with bit `n` for lane `n`.
    fn match_any<T: Integer>(value: T) -> u32 = match_parts;
    /// The wrapping sum of the lanes' values.
    fn reduce_add<T: Word>(value: T) -> T = |lowering, arguments, _| reduce_word(lowering, [BinaryOp::Add; 2], arguments);
    /// The least of the lanes' values.
    fn reduce_min<T: Word>(value: T) -> T =
        |lowering, arguments, _| reduce_word(lowering, [BinaryOp::MinUnsigned, BinaryOp::MinSigned], arguments);
    /// The greatest of the lanes' values.
    fn reduce_max<T: Word>(value: T) -> T =
        |lowering, arguments, _| reduce_word(lowering, [BinaryOp::MaxUnsigned, BinaryOp::MaxSigned], arguments);
    /// The bits that are set in every lane's value.
    fn reduce_and<T: Word>(value: T) -> T = |lowering, arguments, _| reduce_word(lowering, [BinaryOp::And; 2], arguments);
    /// The bits that are set in some lane's value.
    fn reduce_or<T: Word>(value: T) -> T = |lowering, arguments, _| reduce_word(lowering, [BinaryOp::Or; 2], arguments);
    /// The bits that are set in an odd number of the lanes' values.
    fn reduce_xor<T: Word>(value: T) -> T = |lowering, arguments, _| reduce_word(lowering, [BinaryOp::Xor; 2], arguments);
}

#[device]
impl Lanes {
    /// The whole warp.
    pub const ALL: Self = Self { mask: u32::MAX };

    /// The lanes whose bits are set, as from [`ballot`] or [`match_any`], and the calling lane.
    pub fn from_mask(mask: u32) -> Self {
        Self { mask: mask | 1 << lane() }
    }

    /// The lanes that happen to be executing this call together. It may be any set that has the caller.
    #[intrinsic(|lowering, _, result| instruction(lowering, Op::ActiveMask, &[], result))]
    pub fn active() -> Self {
        only_in_kernel("Lanes::active")
    }

    /// The set as bits, with bit `n` for lane `n`.
    pub fn mask(self) -> u32 {
        self.mask
    }

    /// Combines the values of the lanes up to and including this one. `combine` must be associative.
    ///
    /// Lanes that have returned or do not exist are left out.
    pub fn scan<T: Element>(self, mut value: T, combine: impl Fn(T, T) -> T) -> T {
        let present = self.ballot(true);
        if present == u32::MAX {
            #[unroll]
            for step in 0..SIZE.ilog2() {
                let before = self.shuffle_up(value, 1 << step);
                if lane() >= 1 << step {
                    value = combine(before, value);
                }
            }
            return value;
        }
        // Pointer jumping (Wyllie): each lane links to the one before its stretch, or to none.
        let mut link = highest(present & ((1 << lane()) - 1));
        #[unroll(1)]
        for _ in 0..SIZE.ilog2() {
            let source = if link < SIZE as u32 { link as usize } else { lane() };
            let (before, further) = (self.shuffle(value, source), self.shuffle(link, source));
            if link < SIZE as u32 {
                (value, link) = (combine(before, value), further);
            }
        }
        value
    }

    /// Combines one value from each lane, in the lanes' order, and gives the result to all. `combine`
    /// must be associative.
    ///
    /// Lanes that have returned or do not exist are left out.
    pub fn reduce<T: Element>(self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let last = highest(self.ballot(true));
        self.shuffle(self.scan(value, combine), last as usize)
    }
}

/// The position of the highest set bit, or `u32::MAX` if there is none.
#[device]
fn highest(mask: u32) -> u32 {
    31u32.wrapping_sub(mask.leading_zeros())
}

/// [`Lanes::scan`] over the whole warp.
#[device]
pub fn scan<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    Lanes::ALL.scan(value, combine)
}

/// [`Lanes::reduce`] over the whole warp.
#[device]
pub fn reduce<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    Lanes::ALL.reduce(value, combine)
}
