//! Every pure instruction at every type, against `evaluate`.

use std::collections::HashMap;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use warpline_ir::{Approximation, BinaryOp, Comparison, Conversion, Op, Type, UnaryOp, Value, evaluate};

use super::operands::{SHAPE, TYPES, edges, is_valid, triples};
use super::{Case, Draft, Expected};

pub fn cases() -> Vec<Case> {
    vec![on_registers(), on_constants(), fused(), chains(), approximations()]
}

struct Signature {
    op: Op,
    arguments: Vec<Type>,
    result: Type,
}

fn signatures() -> Vec<Signature> {
    use {BinaryOp::*, Comparison::*, Conversion::*, UnaryOp::*};
    let unary = [Negate, Not, CountOnes, LeadingZeros, ReverseBits, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven];
    #[rustfmt::skip]
    let binary = [
        Add, Sub, Mul, MulHighSigned, MulHighUnsigned, DivSigned, DivUnsigned, RemSigned, RemUnsigned, And, Or,
        Xor, ShiftLeft, ShiftRightSigned, ShiftRightUnsigned, MinSigned, MinUnsigned, MaxSigned, MaxUnsigned,
        DivFloat, MinFloat, MaxFloat, CopySign,
    ];
    let comparisons = [
        Equal,
        NotEqual,
        LessSigned,
        LessEqualSigned,
        LessUnsigned,
        LessEqualUnsigned,
        LessFloat,
        LessEqualFloat,
    ];
    #[rustfmt::skip]
    let conversions = [
        ZeroExtend, SignExtend, Truncate, SignedToFloat, UnsignedToFloat, FloatToSigned, FloatToUnsigned,
        FloatToFloat, Bitcast,
    ];
    let mut ops = vec![Op::MulAdd, Op::Select];
    ops.extend(unary.map(Op::Unary).into_iter().chain(binary.map(Op::Binary)));
    ops.extend(comparisons.map(Op::Compare).into_iter().chain(conversions.map(Op::Convert)));

    let mut signatures = Vec::new();
    for op in ops {
        for (ty, result) in TYPES.into_iter().flat_map(|ty| TYPES.map(|result| (ty, result))) {
            let shapes = [vec![ty], vec![ty; 2], vec![ty; 3], vec![Type::Bool, ty, ty]];
            let arguments = shapes.into_iter().find(|arguments| is_valid(&op, arguments, result));
            signatures.extend(arguments.map(|arguments| Signature { op: op.clone(), arguments, result }));
        }
    }
    signatures
}

/// A straight-line kernel, with what each of its values holds in each thread.
struct Program {
    draft: Draft,
    rng: SmallRng,
    inputs: HashMap<Type, [Value; 3]>,
    /// `None` where the bits are unspecified.
    known: HashMap<Value, Vec<Option<u64>>>,
}

impl Program {
    fn new(name: &'static str, seed: u64) -> Self {
        let (draft, rng) = (Draft::new(name, SHAPE, ""), SmallRng::seed_from_u64(seed));
        let mut program = Self { draft, rng, inputs: HashMap::new(), known: HashMap::new() };
        for ty in TYPES {
            let values = triples(ty, &mut program.rng).map(|words| {
                let value = program.draft.input(ty, &words);
                program.known.insert(value, words.iter().map(|word| Some(word & ty.mask())).collect());
                value
            });
            program.inputs.insert(ty, values);
        }
        program
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let value = self.draft.builder.constant(ty, bits);
        self.known.insert(value, vec![Some(bits & ty.mask()); self.draft.threads()]);
        value
    }

    fn random_edge(&mut self, ty: Type) -> Value {
        let bits = *edges(ty).choose(&mut self.rng).unwrap();
        self.constant(ty, bits)
    }

    /// Appends an instruction, and checks its result too if `checked`.
    fn apply(&mut self, op: &Op, arguments: &[Value], ty: Type, checked: bool) -> Value {
        let value = self.draft.builder.value(op.clone(), arguments, ty);
        let input = self.draft.builder.type_of(arguments[0]);
        let keeps_nan = matches!(
            op,
            Op::Unary(UnaryOp::Negate | UnaryOp::Abs)
                | Op::Binary(BinaryOp::CopySign)
                | Op::Select
                | Op::Convert(Conversion::Bitcast)
        );
        let columns: Vec<_> = arguments.iter().map(|argument| &self.known[argument]).collect();
        let result = |thread: usize| {
            let mut operands = [0; 3];
            for (operand, column) in operands.iter_mut().zip(&columns) {
                *operand = column[thread]?;
            }
            let bits = evaluate::instruction(op, input, ty, &operands[..columns.len()])?;
            Some(if keeps_nan { Expected::Exactly(bits) } else { Expected::number(ty, bits) })
        };
        let expected: Vec<_> =
            (0..self.draft.threads()).map(|thread| result(thread).unwrap_or(Expected::Anything)).collect();
        if checked {
            let column = self
                .draft
                .output(&format!("{op:?} from {input:?} to {ty:?}"), value, |thread| expected[thread]);
            column.operands =
                columns.iter().map(|column| column.iter().map(|bits| bits.unwrap_or(0)).collect()).collect();
        }
        let exact =
            |expected: Expected| if let Expected::Exactly(bits) = expected { Some(bits) } else { None };
        self.known.insert(value, expected.into_iter().map(exact).collect());
        value
    }

    fn inputs_for(&self, signature: &Signature) -> Vec<Value> {
        signature.arguments.iter().enumerate().map(|(place, ty)| self.inputs[ty][place]).collect()
    }
}

fn on_registers() -> Case {
    let mut program = Program::new("arithmetic on registers", 1);
    for signature in signatures() {
        program.apply(&signature.op, &program.inputs_for(&signature), signature.result, true);
    }
    program.draft.finish()
}

fn on_constants() -> Case {
    let mut program = Program::new("arithmetic on constants", 2);
    for signature in signatures() {
        for (place, &ty) in signature.arguments.iter().enumerate() {
            let mut arguments = program.inputs_for(&signature);
            arguments[place] = program.random_edge(ty);
            program.apply(&signature.op, &arguments, signature.result, true);
        }
    }
    program.draft.finish()
}

/// The groups that become one instruction, and their near misses that must not.
fn fused() -> Case {
    use {BinaryOp::*, Conversion::*, Type::*};
    let mut program = Program::new("fused instructions", 3);
    let ([x, y, _], [.., addend]) = (program.inputs[&I32], program.inputs[&I64]);
    let mut extend = |value, conversion| program.apply(&Op::Convert(conversion), &[value], I64, false);
    let [lefts, rights] =
        [x, y].map(|value| [ZeroExtend, SignExtend].map(|conversion| extend(value, conversion)));
    let factors = [12, -12, (1 << 31) - 1, 1 << 31, -(1 << 31), (1 << 32) - 1, 1_i64 << 32];
    let factors = factors.map(|factor| program.constant(I64, factor as u64));
    let amounts = [2, 30, 31, 32, 63, 66].map(|amount| program.constant(I64, amount));
    for left in lefts {
        let products = rights.iter().chain(&factors).map(|&right| (Mul, [left, right]));
        let shifts = amounts.map(|amount| (ShiftLeft, [left, amount]));
        for (op, arguments) in products.chain(shifts).chain([(Mul, [factors[0], left])]) {
            let product = program.apply(&Op::Binary(op), &arguments, I64, true);
            program.apply(&Op::Binary(Add), &[product, addend], I64, true);
        }
    }
    for ty in [I8, I16, I32, I64] {
        let [value, amount, _] = program.inputs[&ty];
        for mask in [ty.bits() - 1, ty.bits(), 2 * ty.bits() - 1] {
            let mask = program.constant(ty, mask.into());
            let masked = program.apply(&Op::Binary(And), &[amount, mask], ty, false);
            program.apply(&Op::Binary(ShiftLeft), &[value, masked], ty, true);
        }
    }
    // The least value must wrap before it is widened.
    for ty in [I8, I16, I32] {
        let (value, zero) = (program.inputs[&ty][0], program.constant(ty, 0));
        for (op, arguments) in [(Op::Unary(UnaryOp::Negate), &[value][..]), (Op::Binary(Sub), &[zero, value])]
        {
            let negated = program.apply(&op, arguments, ty, false);
            program.apply(&Op::Convert(SignExtend), &[negated], if ty == I32 { I64 } else { I32 }, true);
            program.apply(&Op::Compare(Comparison::LessSigned), &[negated, zero], Bool, true);
        }
    }
    for ty in [F32, F64] {
        let [a, b, c] = program.inputs[&ty];
        let [a, b] = [(UnaryOp::Negate, a), (UnaryOp::Abs, b)]
            .map(|(op, value)| program.apply(&Op::Unary(op), &[value], ty, false));
        let product = program.apply(&Op::Binary(Mul), &[a, b], ty, false);
        program.apply(&Op::Binary(Add), &[product, c], ty, true);
    }
    program.draft.finish()
}

/// Random instructions on each other's results, which shows what they leave above narrow values.
fn chains() -> Case {
    let mut program = Program::new("chains of arithmetic", 4);
    let mut values: HashMap<Type, Vec<Value>> = TYPES.map(|ty| (ty, program.inputs[&ty].to_vec())).into();
    let signatures = signatures();
    for _ in 0..400 {
        let signature = signatures.choose(&mut program.rng).unwrap();
        let pick = |ty: &Type| {
            let values = &values[ty];
            if program.rng.random_ratio(1, 8) {
                program.random_edge(*ty)
            } else {
                *values.choose(&mut program.rng).unwrap()
            }
        };
        let arguments: Vec<_> = signature.arguments.iter().map(pick).collect();
        let value = program.apply(&signature.op, &arguments, signature.result, true);
        values.get_mut(&signature.result).unwrap().push(value);
    }
    program.draft.finish()
}

/// The bounds are the PTX manual's, or a little wider where it gives them for a narrower range.
fn approximations() -> Case {
    use Approximation::*;
    let mut draft = Draft::new("approximations", [2, 256], "");
    let signed = |thread: usize| if thread.is_multiple_of(2) { 1.0 } else { -1.0 };
    let spread = |top: f32, octaves: f32| {
        (0..512).map(move |thread| top * (-(thread as f32) / 512.0 * octaves).exp2())
    };
    let wide: Vec<f32> = spread(1e18, 120.0).collect();
    let [small, large] = [3.0, 100.0]
        .map(|top| spread(top, 24.0).enumerate().map(|(at, x)| x * signed(at)).collect::<Vec<_>>());
    type Row<'a> = (Approximation, fn(f64) -> f64, &'a [f32], i32, f64);
    // The function, its arguments, the binary logarithm of its relative error, and its absolute error.
    let rows: [Row; 8] = [
        (Reciprocal, f64::recip, &wide, -22, 0.0),
        (Sqrt, f64::sqrt, &wide, -22, 0.0),
        (ReciprocalSqrt, |x| x.sqrt().recip(), &wide, -22, 0.0),
        (Exp2, f64::exp2, &large, -21, 0.0),
        (Log2, f64::log2, &wide, -22, 2.4e-7),
        (Sin, f64::sin, &small, -24, 1e-6),
        (Cos, f64::cos, &small, -24, 1e-6),
        (Tanh, f64::tanh, &large, -11, 0.0),
    ];
    for (function, exact, arguments, relative, absolute) in rows {
        let words: Vec<u64> = arguments.iter().map(|x| x.to_bits().into()).collect();
        let argument = draft.input(Type::F32, &words);
        let value = draft.builder.value(Op::Approximate(function), &[argument], Type::F32);
        let column = draft.output(&format!("{function:?}"), value, |thread| {
            let exact = exact(arguments[thread].into());
            Expected::Near(exact, exact.abs() * 2_f64.powi(relative) + absolute)
        });
        column.operands = vec![words];
    }
    draft.finish()
}
