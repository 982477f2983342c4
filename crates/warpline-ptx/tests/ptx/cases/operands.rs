//! Edge and random operands of every type, and the types at which an instruction is valid.

use rand::Rng;
use rand::rngs::SmallRng;
use warpline_ir::{Builder, Comparison, Function, Module, Op, Terminator, Type, evaluate, verify};

pub const TYPES: [Type; 9] =
    [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64];

/// Enough threads for every pair of edges, and as many again of random values.
pub const SHAPE: [u32; 2] = [8, 256];

pub fn is_nan(ty: Type, bits: u64) -> bool {
    ty.is_float() && evaluate::compare(Comparison::NotEqual, ty, bits, bits)
}

/// Whether the verifier accepts the instruction.
pub fn is_valid(op: &Op, arguments: &[Type], result: Type) -> bool {
    let mut builder = Builder::new(Function::new("probe"));
    let arguments: Vec<_> = arguments.iter().map(|&ty| builder.constant(ty, 0)).collect();
    builder.value(op.clone(), &arguments, result);
    builder.terminate(Terminator::Exit);
    verify(Module { functions: vec![builder.function].into(), ..Module::default() }).is_ok()
}

/// Values at which operations change their behaviour, with both signs.
pub fn edges(ty: Type) -> Vec<u64> {
    let (top, width) = (1_u64 << (ty.bits() - 1), u64::from(ty.bits()));
    if !ty.is_float() {
        let positive =
            [0, 1, 2, 3, 7, width - 1, width, width + 1, 255, 256, top - 1, top, top / 2, 1 << 31, 1 << 32];
        return positive.into_iter().flat_map(|n| [n, n.wrapping_neg()]).map(|n| n & ty.mask()).collect();
    }
    let fraction = match ty {
        Type::F16 => 10,
        Type::BF16 => 7,
        Type::F32 => 23,
        _ => 52,
    };
    let infinity = (top - 1) >> fraction << fraction;
    let one = (infinity >> (fraction + 1)) << fraction;
    let power = |exponent: u64| (one + (exponent << fraction)).min(infinity - 2);
    let half_unit = 1 << (fraction - 1);
    // Zero, a subnormal, the least normal, the greatest, infinity, a quiet NaN and a signalling one.
    let special = [0, 1, 1 << fraction, infinity - 1, infinity, infinity | half_unit, infinity | 1];
    // 0.5, 1, 1.5, 2.5, and the ends of the integer types.
    let ordinary = [one - (1 << fraction), one, one | half_unit, power(1) | (half_unit / 2)];
    let ends = [power(7), power(16), power(31), power(32), power(63), power(64)];
    special.into_iter().chain(ordinary).chain(ends).flat_map(|bits| [bits, bits | top]).collect()
}

fn random(ty: Type, rng: &mut SmallRng) -> u64 {
    let bits = rng.random::<u64>();
    let moderate = rng.random_range(-1.0..1.0) * 2_f64.powi(rng.random_range(-26..34));
    match (ty, rng.random_range(0..3)) {
        (_, 0) => bits,
        (Type::F64, _) => moderate.to_bits(),
        (Type::F32, 1) => (moderate as f32).to_bits().into(),
        // Ties for the narrower floats.
        (Type::F32, _) => u64::from((moderate as f32).to_bits()) & (u64::MAX << [12, 15][bits as usize % 2]),
        _ => (ty.signed(bits) >> rng.random_range(0..ty.bits())) as u64,
    }
}

/// Three operands for each thread, with garbage above their width. The first two meet in every pair of edges.
pub fn triples(ty: Type, rng: &mut SmallRng) -> [Vec<u64>; 3] {
    let edges = edges(ty);
    let count = edges.len();
    [0, 1, 2].map(|operand| {
        let word = |thread: usize| {
            let place = [thread % count, thread / count, (thread + thread / count * 7) % count][operand];
            let bits = if thread < count * count { edges[place] } else { random(ty, rng) };
            bits & ty.mask() | rng.random::<u64>() & !ty.mask()
        };
        (0..(SHAPE[0] * SHAPE[1]) as usize).map(word).collect()
    })
}
