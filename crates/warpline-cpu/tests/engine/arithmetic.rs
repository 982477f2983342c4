//! Every arithmetic instruction against `evaluate`, with its arguments in every form.

use rand::prelude::*;
use warpline_ir::{
    Approximation, Axis, BinaryOp, Builder, Comparison, Conversion, Function, Op, Space, Special, Terminator,
    Type, UnaryOp, Value, Verified, evaluate, verify,
};

use crate::harness::*;

pub const TYPES: [Type; 9] =
    [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64];

/// An instruction with its types.
#[derive(Clone, Debug)]
pub struct Case {
    pub op: Op,
    pub inputs: Vec<Type>,
    pub output: Type,
}

/// Every exact arithmetic instruction that the verifier accepts.
pub fn cases() -> Vec<Case> {
    let unary = {
        use UnaryOp::*;
        [Negate, Not, CountOnes, LeadingZeros, ReverseBits, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven]
    };
    let binary = {
        use BinaryOp::*;
        [
            Add,
            Sub,
            Mul,
            MulHighSigned,
            MulHighUnsigned,
            DivSigned,
            DivUnsigned,
            RemSigned,
            RemUnsigned,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRightSigned,
            ShiftRightUnsigned,
            MinSigned,
            MinUnsigned,
            MaxSigned,
            MaxUnsigned,
            DivFloat,
            MinFloat,
            MaxFloat,
            CopySign,
        ]
    };
    let comparisons = {
        use Comparison::*;
        [
            Equal,
            NotEqual,
            LessSigned,
            LessEqualSigned,
            LessUnsigned,
            LessEqualUnsigned,
            LessFloat,
            LessEqualFloat,
        ]
    };
    let conversions = {
        use Conversion::*;
        [
            ZeroExtend,
            SignExtend,
            Truncate,
            SignedToFloat,
            UnsignedToFloat,
            FloatToSigned,
            FloatToUnsigned,
            FloatToFloat,
            Bitcast,
        ]
    };
    let case = |op, inputs: &[Type], output| Case { op, inputs: inputs.to_vec(), output };
    let mut cases = vec![case(Op::Offset, &[Type::I64; 2], Type::I64)];
    for ty in TYPES {
        cases.extend([case(Op::MulAdd, &[ty; 3], ty), case(Op::Select, &[Type::Bool, ty, ty], ty)]);
        cases.extend(unary.map(|op| case(Op::Unary(op), &[ty], ty)));
        cases.extend(binary.map(|op| case(Op::Binary(op), &[ty; 2], ty)));
        cases.extend(comparisons.map(|op| case(Op::Compare(op), &[ty; 2], Type::Bool)));
        cases.extend(TYPES.iter().flat_map(|&to| conversions.map(|op| case(Op::Convert(op), &[ty], to))));
    }
    cases.retain(|case| case.kernel(0).is_some());
    assert!(cases.len() > 240, "only {} instructions were accepted", cases.len());
    cases
}

/// What the strides of an affine argument multiply.
const INDICES: [Special; 3] =
    [Special::ThreadIndex(Axis::X), Special::ThreadIndex(Axis::Y), Special::BlockIndex(Axis::X)];

impl Case {
    /// A kernel that takes an array of results, and then four parameters for each argument. Those in
    /// the set `affine` are a base and three strides; the others load from the array in the first.
    fn kernel(&self, affine: usize) -> Option<Verified> {
        let mut builder = new_kernel();
        let out = builder.parameter(Function::ENTRY, Type::I64);
        let rank = global_rank(&mut builder);
        let arguments: Vec<_> = (self.inputs.iter().enumerate())
            .map(|(index, &ty)| argument(&mut builder, ty, affine >> index & 1 != 0, rank))
            .collect();
        let mut result = builder.value(self.op.clone(), &arguments, self.output);
        if self.output.is_float() {
            result = builder.convert(Conversion::Bitcast, result, self.output.as_integer());
        }
        let (result, place) = (builder.resize(result, Type::I64, false), element(&mut builder, out, rank, 8));
        builder.store(Space::Global, place, result);
        builder.terminate(Terminator::Exit);
        verify(module_of(builder)).ok()
    }

    /// Checks a result, unless the IR leaves it open.
    #[track_caller]
    fn check(&self, arguments: &[u64], result: u64) {
        let Some(expected) = evaluate::instruction(&self.op, self.inputs[0], self.output, arguments) else {
            return;
        };
        let moves_bits = matches!(
            self.op,
            Op::Select
                | Op::Convert(Conversion::Bitcast)
                | Op::Unary(UnaryOp::Negate | UnaryOp::Abs)
                | Op::Binary(BinaryOp::CopySign)
        );
        let is_nan = |bits| evaluate::compare(Comparison::NotEqual, self.output, bits, bits);
        assert!(
            result == expected || (!moves_bits && is_nan(result) && is_nan(expected)),
            "{self:?} of {arguments:#x?} gave {result:#x}, not {expected:#x}"
        );
    }

    /// Checks the instruction on arrays of arguments, at each instruction set.
    fn check_arrays(&self, columns: &mut [Vec<u64>]) {
        let count = columns[0].len();
        columns.iter_mut().for_each(|column| column.resize(count.next_multiple_of(64), 0));
        for program in programs(&self.kernel(0).unwrap()) {
            let mut out = vec![0u64; columns[0].len()];
            let mut arguments = vec![address(&mut out)];
            arguments.extend(columns.iter_mut().flat_map(|column| [address(column), 0, 0, 0]));
            run(&program, &line(out.len() as u32 / 64, 64), &arguments).unwrap();
            for (index, &result) in out.iter().enumerate() {
                self.check(&columns.iter().map(|column| column[index]).collect::<Vec<_>>(), result);
            }
        }
    }
}

fn argument(builder: &mut Builder, ty: Type, affine: bool, rank: Value) -> Value {
    let integer = ty.as_integer();
    let [first, strides @ ..] =
        [(); 4].map(|()| builder.parameter(Function::ENTRY, if affine { integer } else { Type::I64 }));
    let bits = if affine {
        INDICES.into_iter().zip(strides).fold(first, |sum, (index, stride)| {
            let index = special(builder, index, integer);
            let term = builder.binary(BinaryOp::Mul, index, stride);
            builder.binary(BinaryOp::Add, sum, term)
        })
    } else {
        let place = element(builder, first, rank, 8);
        let wide = builder.load(Space::Global, Type::I64, place);
        builder.resize(wide, integer, false)
    };
    match ty {
        Type::Bool => builder.compare_constant(Comparison::NotEqual, bits, 0),
        _ if ty.is_float() => builder.convert(Conversion::Bitcast, bits, ty),
        _ => bits,
    }
}

/// The values of a type at which instructions change their behaviour.
fn edges(ty: Type) -> Vec<u64> {
    let mut edges: Vec<u64> = if matches!(ty, Type::F32 | Type::F64) {
        let powers = [-1074, -149, -126, -25, -24, -14, -1, 0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127];
        let others = [0.0, 1.5, 2.5, 65504.0, 65520.0, f64::MAX, f64::INFINITY, f64::NAN];
        let floats = powers
            .map(|power| f64::from(power).exp2())
            .into_iter()
            .chain(others)
            .flat_map(|value| [value, -value]);
        floats
            .map(|value| if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
            .collect()
    } else {
        [0, 1, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 50, 53, 63]
            .into_iter()
            .flat_map(|power| [1 << power, (1u64 << power).wrapping_neg()])
            .collect()
    };
    edges = edges
        .into_iter()
        .flat_map(|bits| [bits.wrapping_sub(1), bits, bits.wrapping_add(1)])
        .map(|bits| bits & ty.mask())
        .collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Bits of any magnitude.
fn random_bits(rng: &mut SmallRng, ty: Type) -> u64 {
    let bits = rng.random::<u64>() & ty.mask();
    if rng.random() { bits } else { bits >> rng.random_range(0..ty.bits()) }
}

#[test]
fn vectors_of_edge_and_random_values() {
    let mut rng = SmallRng::seed_from_u64(1);
    for case in cases() {
        let edges: Vec<_> = case.inputs.iter().map(|&ty| edges(ty)).collect();
        let pairs = edges.iter().take(2).map(Vec::len).product::<usize>();
        let mut columns = vec![Vec::new(); edges.len()];
        for (index, (column, &ty)) in columns.iter_mut().zip(&case.inputs).enumerate() {
            column.extend((0..pairs).map(|pair| match index {
                0 => edges[0][pair % edges[0].len()],
                1 => edges[1][pair / edges[0].len()],
                _ => *edges[2].choose(&mut rng).unwrap(),
            }));
            column.extend((0..1024).map(|_| random_bits(&mut rng, ty)));
            // Whole chunks of values that 64-bit division takes through floats, and just does not.
            for limit in [50, 51] {
                column.extend((0..512).map(|_| random_bits(&mut rng, Type::I64) >> (64 - limit) & ty.mask()));
            }
        }
        case.check_arrays(&mut columns);
    }
}

#[test]
fn every_half_precision_value_and_every_rounding_boundary() {
    let convert =
        |from, to| Case { op: Op::Convert(Conversion::FloatToFloat), inputs: vec![from], output: to };
    for (ty, dropped) in [(Type::F16, 13), (Type::BF16, 16)] {
        convert(ty, Type::F32).check_arrays(&mut [(0..1 << 16).collect()]);
        let wide = |half| evaluate::convert(Conversion::FloatToFloat, ty, Type::F32, half);
        let near = (0..1 << 15).flat_map(|half| {
            let [low, high] = [half, half + 1].map(|half| f64::from(f32::from_bits(wide(half) as u32)));
            let between = u64::from((((low + high) / 2.0) as f32).to_bits());
            [between.saturating_sub(1), between, between + 1, wide(half) + (1 << (dropped - 1))]
        });
        let signed =
            near.enumerate().map(|(index, bits)| (bits ^ (index as u64 % 3 / 2) << 31) & Type::F32.mask());
        convert(Type::F32, ty).check_arrays(&mut [signed.collect()]);
    }
}

#[test]
fn uniform_and_affine_values_also_where_they_wrap() {
    let mut rng = SmallRng::seed_from_u64(2);
    for case in cases() {
        let rounds = if case.inputs[0].is_integer() && !case.output.is_float() { 150 } else { 6 };
        let every = (1 << case.inputs.len()) - 1;
        for affine in 1..=every {
            let programs: Vec<_> = programs(&case.kernel(affine).unwrap()).collect();
            for _ in 0..if affine == every { rounds } else { 4 } {
                let block =
                    *[[1, 1, 1], [5, 3, 1], [16, 2, 1], [64, 1, 1], [3, 1, 1]].choose(&mut rng).unwrap();
                let launch = launch([rng.random_range(1..4), 1, 1], block);
                check_forms(&case, affine, programs.choose(&mut rng).unwrap(), &launch, &mut rng);
            }
        }
    }
}

fn check_forms(
    case: &Case,
    affine: usize,
    program: &warpline_cpu::Program,
    launch: &warpline_cpu::Launch<'_>,
    rng: &mut SmallRng,
) {
    let mut out = vec![0u64; thread_count(launch)];
    let threads = out.len() / launch.grid[0] as usize;
    let mut arguments = vec![address(&mut out)];
    let mut columns = Vec::new();
    let (mut base, mut strides) = (0, [0; 3]);
    for (index, &ty) in case.inputs.iter().enumerate() {
        let mut column: Vec<_> = out.iter().map(|_| random_bits(rng, ty)).collect();
        if affine >> index & 1 == 0 {
            arguments.extend([address(&mut column), 0, 0, 0]);
        } else {
            // A later argument is often close to the one before, or has its strides.
            base = match rng.random_range(0..4) {
                0 => base,
                1 => rng.random_range(0..70),
                _ => *edges(ty).choose(rng).unwrap(),
            };
            base = base.wrapping_add_signed(if rng.random() { 0 } else { rng.random_range(-40..40) });
            let choices: [i64; 13] = [0, 0, 1, 1, -1, 2, 4, 16, 64, -8, 15, 1 << 30, 1 << 40];
            strides = match rng.random_range(0..5) {
                0 if index > 0 => strides,
                1 | 2 if index > 0 => [0; 3],
                3 => [0, 0, rng.random_range(0..2)],
                _ => [(); 3].map(|()| *choices.choose(rng).unwrap() as u64),
            };
            arguments.extend([base].iter().chain(&strides).map(|bits| bits & ty.as_integer().mask()));
            for (rank, value) in column.iter_mut().enumerate() {
                let [x, y, _] = coordinates(rank % threads, launch.block).map(u64::from);
                let terms = [x, y, (rank / threads) as u64].into_iter().zip(strides);
                let bits =
                    terms.fold(base, |sum, (index, stride)| sum.wrapping_add(index.wrapping_mul(stride)));
                *value = if ty == Type::Bool { (bits as u8 != 0).into() } else { bits & ty.mask() };
            }
        }
        columns.push(column);
    }
    run(program, launch, &arguments).unwrap();
    for (rank, &result) in out.iter().enumerate() {
        case.check(&columns.iter().map(|column| column[rank]).collect::<Vec<_>>(), result);
    }
}

#[test]
fn approximations_are_close() {
    use Approximation::*;
    let exact = |function, x: f64| match function {
        Reciprocal => 1.0 / x,
        Sqrt => x.sqrt(),
        ReciprocalSqrt => 1.0 / x.sqrt(),
        Exp2 => x.exp2(),
        Log2 => x.log2(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tanh => x.tanh(),
    };
    let inputs: Vec<f32> = (1..=64).map(|index| index as f32 * 0.37).collect();
    for function in [Reciprocal, Sqrt, ReciprocalSqrt, Exp2, Log2, Sin, Cos, Tanh] {
        let case = Case { op: Op::Approximate(function), inputs: vec![Type::F32], output: Type::F32 };
        for program in programs(&case.kernel(0).unwrap()) {
            let (mut out, mut bits) =
                ([0u64; 64], inputs.iter().map(|x| u64::from(x.to_bits())).collect::<Vec<_>>());
            run(&program, &line(1, 64), &[address(&mut out), address(&mut bits), 0, 0, 0]).unwrap();
            for (&x, bits) in inputs.iter().zip(out) {
                let ratio = f64::from(f32::from_bits(bits as u32)) / exact(function, x.into());
                assert!(
                    (ratio - 1.0).abs() < 4.0 * f64::from(f32::EPSILON),
                    "{function:?} of {x} is off by {ratio}"
                );
            }
        }
    }
}
