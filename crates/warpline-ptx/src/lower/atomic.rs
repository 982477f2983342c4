//! Stand-ins for atomics: compare-and-swap loops, and plain accesses for a thread's own memory.

use warpline_ir::{
    Access, Assembly, AtomicOp, BinaryOp, Builder, Comparison, Conversion, Instruction, LocationId, Op,
    Scope, Space, Type, UnaryOp, Value, Values,
};

use super::rewrite::{choose, repeat};
use super::scalar::{extend, reinterpret};
use crate::feature::Feature;
use crate::{Options, Unsupported};

/// The feature that an atomic instruction needs, unless every target has it.
pub(crate) fn feature(op: AtomicOp, ty: Type) -> Option<Feature> {
    match (op, ty) {
        (AtomicOp::Add, Type::F16) => Some(Feature::AtomicAddF16),
        (AtomicOp::Add, Type::BF16) => Some(Feature::AtomicAddBF16),
        (AtomicOp::Add, Type::F64) => Some(Feature::AtomicAddF64),
        (AtomicOp::Add | AtomicOp::Swap | AtomicOp::CompareSwap, _) => None,
        (_, Type::I64) => Some(Feature::WideAtomics),
        _ => None,
    }
}

fn is_native(op: AtomicOp, ty: Type, options: &Options) -> bool {
    match op {
        AtomicOp::MinFloat | AtomicOp::MaxFloat => false,
        AtomicOp::Increment | AtomicOp::Decrement => ty == Type::I32,
        AtomicOp::CompareSwap => ty != Type::I16,
        _ => feature(op, ty).is_none_or(|feature| options.has(feature)),
    }
}

/// Nothing can make an old GPU's atomics atomic to the host or to other devices.
pub fn check_scope(
    space: Space,
    scope: Scope,
    location: Option<LocationId>,
    options: &Options,
) -> Result<(), Unsupported> {
    match options.lacks(Feature::AtomicScopes) {
        Some(needs) if scope == Scope::System && matches!(space, Space::Global | Space::Generic) => {
            Err(Unsupported { feature: "an atomic operation at system scope".to_owned(), needs, location })
        }
        _ => Ok(()),
    }
}

/// `atom` faults on a generic address of local memory, so such an address takes a branch of its own.
pub fn separate_local(builder: &mut Builder, instruction: &Instruction) -> Option<Values> {
    let Op::Atomic(op, Space::Generic, _) = instruction.op else { return None };
    let (arguments, ty) = (&instruction.arguments, builder.type_of(instruction.results[0]));
    let test = Assembly { template: "isspacep.local {0}, {1};".to_owned() };
    let is_local = builder.value(Op::Assembly(Box::new(test)), &arguments[..1], Type::Bool);
    let old = choose(builder, is_local, ty, |builder, is_local| match is_local {
        true => private(builder, op, Space::Generic, arguments),
        false => builder.value(instruction.op.clone(), arguments, ty),
    });
    Some(Values::from_slice(&[old]))
}

pub fn lower(
    builder: &mut Builder,
    op: AtomicOp,
    space: Space,
    scope: Scope,
    arguments: &[Value],
    options: &Options,
) -> Option<Value> {
    if space == Space::Local {
        return Some(private(builder, op, space, arguments));
    }
    let (address, operands, ty) = (arguments[0], &arguments[1..], builder.type_of(arguments[1]));
    if is_native(op, ty, options) {
        return None;
    }
    if ty.size() >= 4 {
        let old = retry(builder, space, scope, address, ty.as_integer(), |builder, old| {
            let old = reinterpret(builder, old, ty);
            let new = update(builder, op, old, operands);
            reinterpret(builder, new, ty.as_integer())
        });
        return Some(reinterpret(builder, old, ty));
    }

    // The narrowest compare-and-swap that every target has takes the whole word around the value.
    let within = builder.binary_constant(BinaryOp::And, address, 2);
    let back = builder.unary(UnaryOp::Negate, within);
    let word_address = builder.offset(address, back);
    let within = builder.resize(within, Type::I32, false);
    let shift = builder.binary_constant(BinaryOp::ShiftLeft, within, 3);
    let extract = |builder: &mut Builder, word| {
        let shifted = builder.binary(BinaryOp::ShiftRightUnsigned, word, shift);
        builder.resize(shifted, Type::I16, false)
    };
    let word = retry(builder, space, scope, word_address, Type::I32, |builder, word| {
        let old_bits = extract(builder, word);
        let old = reinterpret(builder, old_bits, ty);
        let new = update(builder, op, old, operands);
        let new_bits = reinterpret(builder, new, Type::I16);
        let change = builder.binary(BinaryOp::Xor, old_bits, new_bits);
        let change = extend(builder, change, Type::I32, false);
        let change = builder.binary(BinaryOp::ShiftLeft, change, shift);
        builder.binary(BinaryOp::Xor, word, change)
    });
    let old_bits = extract(builder, word);
    Some(reinterpret(builder, old_bits, ty))
}

/// Replaces an integer in memory with a function of it, and gives the old one. Some thread succeeds
/// in every round, so the loop ends even where a warp runs in lockstep.
fn retry(
    builder: &mut Builder,
    space: Space,
    scope: Scope,
    address: Value,
    ty: Type,
    change: impl FnOnce(&mut Builder, Value) -> Value,
) -> Value {
    let guess = builder.value(Op::Load(space, Access::Volatile), &[address], ty);
    let [old] = repeat(builder, [guess], |builder, [expected]| {
        let new = change(builder, expected);
        // Most attempts on a minimum or a maximum change nothing, and those need not contend.
        let changes = builder.compare(Comparison::NotEqual, new, expected);
        let found = choose(builder, changes, ty, |builder, changes| match changes {
            true => {
                builder.value(Op::Atomic(AtomicOp::CompareSwap, space, scope), &[address, expected, new], ty)
            }
            false => expected,
        });
        ([found], builder.compare(Comparison::NotEqual, found, expected))
    });
    old
}

/// An atomic on memory that no other thread can reach.
fn private(builder: &mut Builder, op: AtomicOp, space: Space, arguments: &[Value]) -> Value {
    let old = builder.load(space, builder.type_of(arguments[1]), arguments[0]);
    let new = update(builder, op, old, &arguments[1..]);
    builder.store(space, arguments[0], new);
    old
}

/// What the operation leaves in memory that held `old`.
fn update(builder: &mut Builder, op: AtomicOp, old: Value, operands: &[Value]) -> Value {
    let (operand, ty) = (operands[0], builder.type_of(old));
    let combine = match op {
        // An `f32` has over twice the precision, so rounding twice does no harm.
        AtomicOp::Add if ty.size() == 2 => {
            let [old, operand] =
                [old, operand].map(|value| builder.convert(Conversion::FloatToFloat, value, Type::F32));
            let sum = builder.binary(BinaryOp::Add, old, operand);
            return builder.convert(Conversion::FloatToFloat, sum, ty);
        }
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
        AtomicOp::MinSigned => BinaryOp::MinSigned,
        AtomicOp::MinUnsigned => BinaryOp::MinUnsigned,
        AtomicOp::MaxSigned => BinaryOp::MaxSigned,
        AtomicOp::MaxUnsigned => BinaryOp::MaxUnsigned,
        AtomicOp::MinFloat => BinaryOp::MinFloat,
        AtomicOp::MaxFloat => BinaryOp::MaxFloat,
        AtomicOp::Increment => {
            let below = builder.compare(Comparison::LessUnsigned, old, operand);
            let (next, zero) = (builder.binary_constant(BinaryOp::Add, old, 1), builder.constant(ty, 0));
            return builder.select(below, next, zero);
        }
        // Zero wraps to the greatest value, so one minimum covers both ways of starting over.
        AtomicOp::Decrement => {
            let previous = builder.binary_constant(BinaryOp::Sub, old, 1);
            return builder.binary(BinaryOp::MinUnsigned, previous, operand);
        }
        AtomicOp::Swap => return operand,
        AtomicOp::CompareSwap => {
            let matches = builder.compare(Comparison::Equal, old, operand);
            return builder.select(matches, operands[1], old);
        }
    };
    builder.binary(combine, old, operand)
}
