//! Integers that are affine in a lane's coordinates, and the rules that keep them so.
//!
//! Every rule is exact: where wrapping or rounding could break the pattern in any lane of the batch,
//! it declines, and the instruction runs over vectors instead.

use warpline_ir::{BinaryOp, Comparison, Conversion, Op, Type};

use super::{Register, Scaled, Shape};

/// [`Type::mask`], without its table for the types that nearly all affine values have.
#[inline(always)]
fn mask(ty: Type) -> u64 {
    match ty {
        Type::I32 => u32::MAX.into(),
        Type::I64 => u64::MAX,
        _ => rare_mask(ty),
    }
}

#[cold]
fn rare_mask(ty: Type) -> u64 {
    ty.mask()
}

/// `base` plus each stride times the lane's coordinate on that axis, wrapped to the value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Affine {
    /// The zero-extended value of the first lane.
    pub base: u64,
    pub strides: [i32; 4],
}

impl Affine {
    #[inline(always)]
    pub fn uniform(base: u64) -> Self {
        Self { base, strides: [0; 4] }
    }

    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.stride_bits() == 0
    }

    /// The bits that any stride has.
    #[inline(always)]
    fn stride_bits(&self) -> i32 {
        let [x, y, z, block] = self.strides;
        x | y | z | block
    }

    /// One lane's value, before it is cut to its type.
    pub fn lane(&self, lane: usize, shape: &Shape) -> u64 {
        let mut rest = lane as u32;
        self.strides.into_iter().zip(shape.extents).fold(self.base, |value, (stride, extent)| {
            let coordinate = rest % extent;
            rest /= extent;
            value.wrapping_add_signed(i64::from(stride) * i64::from(coordinate))
        })
    }

    /// The least and the greatest unsigned value, if no lane wraps.
    #[inline(always)]
    pub fn range(&self, ty: Type, shape: &Shape) -> Option<(u64, u64)> {
        let reaches: [i64; 4] =
            std::array::from_fn(|axis| i64::from(self.strides[axis]) * i64::from(shape.extents[axis] - 1));
        let down =
            if self.stride_bits() >= 0 { 0 } else { reaches.into_iter().map(|reach| reach.min(0)).sum() };
        let up = reaches.into_iter().sum::<i64>() - down;
        let greatest = self.base.checked_add_signed(up).filter(|&greatest| greatest <= mask(ty))?;
        Some((self.base.checked_add_signed(down)?, greatest))
    }

    /// The value with the sign bit flipped if it is `signed`, which turns signed order into unsigned.
    #[inline(always)]
    fn biased(self, ty: Type, signed: bool) -> Self {
        if signed { Self { base: self.base ^ 1 << (ty.bits() - 1), ..self } } else { self }
    }

    /// A value with this base, and strides made from those of two values, if they fit.
    #[inline(always)]
    fn zip(self, other: Self, base: u64, stride: impl Fn(i32, i32) -> Option<i32>) -> Option<Self> {
        let stride = |axis: usize| stride(self.strides[axis], other.strides[axis]);
        Some(Self { base, strides: [stride(0)?, stride(1)?, stride(2)?, stride(3)?] })
    }

    /// The wrapping sum, if the strides fit.
    #[inline(always)]
    pub fn add(self, other: Self, ty: Type) -> Option<Self> {
        self.zip(other, self.base.wrapping_add(other.base) & mask(ty), i32::checked_add)
    }

    #[inline(always)]
    fn scale(self, factor: u64, ty: Type) -> Option<Self> {
        // In a narrower type, the low half of the factor is all that counts.
        let small = if ty == Type::I64 { i32::try_from(factor as i64).ok()? } else { factor as i32 };
        self.zip(self, self.base.wrapping_mul(factor) & mask(ty), |stride, _| stride.checked_mul(small))
    }

    /// The unsigned quotient and remainder. Strides that the divisor divides go to the quotient, and
    /// the others must not carry into it.
    fn divide(self, divisor: u64, ty: Type, shape: &Shape) -> Option<[Self; 2]> {
        self.range(ty, shape)?;
        let mut quotient = Self::uniform(self.base.checked_div(divisor)?);
        let mut remainder = Self { base: self.base % divisor, ..self };
        if let Ok(divisor) = i32::try_from(divisor) {
            for (whole, rest) in quotient.strides.iter_mut().zip(&mut remainder.strides) {
                if rest.unsigned_abs() >= divisor as u32 && *rest % divisor == 0 {
                    (*whole, *rest) = (*rest / divisor, 0);
                }
            }
        }
        (remainder.range(ty, shape)?.1 < divisor).then_some([quotient, remainder])
    }

    /// Whether the value is at least zero in every lane, read as signed.
    fn is_natural(&self, ty: Type, shape: &Shape) -> bool {
        self.range(ty, shape).is_some_and(|(_, greatest)| greatest <= ty.mask() >> 1)
    }

    /// The low bits that are the same in every lane.
    fn fixed_bits(&self) -> u64 {
        let any = i64::from(self.stride_bits()) as u64;
        any.wrapping_sub(1) & !any
    }

    /// A comparison's result, if all lanes agree on it.
    #[inline(always)]
    fn compare(self, other: Self, comparison: Comparison, ty: Type, shape: &Shape) -> Option<bool> {
        use Comparison::*;
        let signed = matches!(comparison, LessSigned | LessEqualSigned);
        let (a, b) = (self.biased(ty, signed), other.biased(ty, signed));
        // Neither wraps, so their difference is affine too, and far narrower if they move together.
        a.range(ty, shape).and(b.range(ty, shape))?;
        let (mut down, mut up) = (0, 0);
        for ((left, right), extent) in a.strides.into_iter().zip(b.strides).zip(shape.extents) {
            let reach = (i64::from(left) - i64::from(right)) * i64::from(extent - 1);
            down += reach.min(0);
            up += reach.max(0);
        }
        let [least, greatest] =
            [down, up].map(|reach| i128::from(a.base) - i128::from(b.base) + i128::from(reach));
        let (always, never) = match comparison {
            Equal | NotEqual => (a == b, greatest < 0 || least > 0),
            LessSigned | LessUnsigned => (greatest < 0, least >= 0),
            _ => (greatest <= 0, least > 0),
        };
        (always || never).then_some(always != (comparison == NotEqual))
    }
}

/// How an instruction whose arguments are not all uniform may still avoid a loop over the lanes.
#[derive(Clone, Copy)]
pub enum Rule {
    Never,
    Add(Type),
    Mul(Type),
    ShiftLeft(Type),
    /// Any other integer operation.
    Binary(BinaryOp, Type),
    Compare(Comparison, Type),
    Extend {
        from: Type,
        to: Type,
        signed: bool,
    },
    Truncate(Type),
    /// The second argument, plus the first when that is extended from 32 bits and shifted so far left.
    Address(u8),
    /// A `Bool` operation that this value of either argument decides, and the other leaves alone.
    DecidedBy(u64),
    Select,
}

impl Rule {
    /// The rule for an instruction whose first argument has type `input`.
    pub fn of(op: &Op, input: Type, output: Type) -> Self {
        match (op, input) {
            (Op::Select, _) => Self::Select,
            (Op::Binary(BinaryOp::And), Type::Bool) => Self::DecidedBy(0),
            (Op::Binary(BinaryOp::Or), Type::Bool) => Self::DecidedBy(1),
            _ if !input.is_integer() => Self::Never,
            (Op::Binary(BinaryOp::Add), _) => Self::Add(input),
            (Op::Binary(BinaryOp::Mul), _) => Self::Mul(input),
            (Op::Binary(BinaryOp::ShiftLeft), _) => Self::ShiftLeft(input),
            (Op::Binary(op), _) => Self::Binary(*op, input),
            (Op::Compare(comparison), _) => Self::Compare(*comparison, input),
            (Op::Convert(Conversion::ZeroExtend), _) => {
                Self::Extend { from: input, to: output, signed: false }
            }
            (Op::Convert(Conversion::SignExtend), _) => {
                Self::Extend { from: input, to: output, signed: true }
            }
            (Op::Convert(Conversion::Truncate), _) => Self::Truncate(output),
            _ => Self::Never,
        }
    }

    /// The instruction's result, for the rules of everyday index arithmetic.
    #[inline(always)]
    pub fn quick(self, a: &Register, b: &Register, shape: &Shape) -> Option<Affine> {
        match (self, a, b) {
            (Self::Add(ty), Register::Affine(value), &Register::Uniform(more))
            | (Self::Add(ty), &Register::Uniform(more), Register::Affine(value)) => {
                Some(Affine { base: value.base.wrapping_add(more) & mask(ty), ..*value })
            }
            (Self::Add(ty), ..) => a.as_affine()?.add(b.as_affine()?, ty),
            (Self::Mul(ty), Register::Affine(value), &Register::Uniform(factor))
            | (Self::Mul(ty), &Register::Uniform(factor), Register::Affine(value)) => value.scale(factor, ty),
            (Self::ShiftLeft(ty), Register::Affine(value), &Register::Uniform(amount)) => {
                value.scale(1 << (amount & u64::from(ty.bits() - 1)), ty)
            }
            (
                Self::Compare(Comparison::LessUnsigned, ty),
                Register::Affine(value),
                &Register::Uniform(end),
            ) => {
                let (least, greatest) = value.range(ty, shape)?;
                (greatest < end || least >= end).then(|| Affine::uniform((greatest < end).into()))
            }
            (Self::Compare(comparison, ty), ..) => {
                Some(Affine::uniform(a.as_affine()?.compare(b.as_affine()?, comparison, ty, shape)?.into()))
            }
            (Self::Extend { from, to, signed }, Register::Affine(value), _) => {
                value.biased(from, signed).range(from, shape)?;
                let base = if signed { from.signed(value.base) as u64 & to.mask() } else { value.base };
                Some(Affine { base, ..*value })
            }
            (Self::Address(shift), Register::Affine(index), &Register::Uniform(base)) => {
                index.range(Type::I32, shape)?;
                let strides = match index.stride_bits() >> (31 - shift) {
                    0 => index.strides.map(|stride| stride << shift),
                    _ => index.scale(1 << shift, Type::I64)?.strides,
                };
                Some(Affine { base: base.wrapping_add(index.base << shift), strides })
            }
            (Self::Truncate(to), Register::Affine(value), _) => {
                Some(Affine { base: value.base & to.mask(), ..*value })
            }
            _ => None,
        }
    }

    /// The instruction's result, for the other rules.
    pub fn other(self, [a, b, c]: [&Register; 3], shape: &Shape) -> Option<Register> {
        let either =
            |first: bool, left: &Register, right: &Register| Some(if first { left } else { right }.clone());
        match (self, a, b) {
            (Self::Binary(op, ty), ..) => {
                binary(op, ty, a.as_affine()?, b.as_affine()?, shape).map(Register::from)
            }
            (Self::Address(shift), Register::Vector(numbers), &Register::Uniform(base)) => {
                Some(Register::Scaled(Scaled { numbers: numbers.clone(), base, factor: 1 << shift }))
            }
            (Self::Add(_), Register::Scaled(value), &Register::Uniform(more))
            | (Self::Add(_), &Register::Uniform(more), Register::Scaled(value)) => {
                Some(Register::Scaled(Scaled { base: value.base.wrapping_add(more), ..value.clone() }))
            }
            (Self::DecidedBy(decisive), &Register::Uniform(known), _) => either(known == decisive, a, b),
            (Self::DecidedBy(decisive), _, &Register::Uniform(known)) => either(known == decisive, b, a),
            (Self::Select, &Register::Uniform(condition), _) => either(condition != 0, b, c),
            _ => None,
        }
    }
}

fn binary(op: BinaryOp, ty: Type, a: Affine, b: Affine, shape: &Shape) -> Option<Affine> {
    use BinaryOp::*;

    let amount = b.base & u64::from(ty.bits() - 1);
    let quotient = |divisor| Some(a.divide(divisor, ty, shape)?[0]);
    let remainder = |divisor| Some(a.divide(divisor, ty, shape)?[1]);
    match op {
        Sub => a.zip(b, a.base.wrapping_sub(b.base) & ty.mask(), i32::checked_sub),
        MinSigned | MinUnsigned | MaxSigned | MaxUnsigned => {
            let signed = matches!(op, MinSigned | MaxSigned);
            let comparison = if signed { Comparison::LessEqualSigned } else { Comparison::LessEqualUnsigned };
            let first_is_least = a.compare(b, comparison, ty, shape)?;
            Some(if first_is_least == matches!(op, MinSigned | MinUnsigned) { a } else { b })
        }
        And | Or | Xor | MulHighUnsigned if a.is_uniform() && !b.is_uniform() => binary(op, ty, b, a, shape),
        _ if !b.is_uniform() => None,

        ShiftRightUnsigned => quotient(1 << amount),
        ShiftRightSigned if a.is_natural(ty, shape) => quotient(1 << amount),
        DivUnsigned => quotient(b.base),
        RemUnsigned => remainder(b.base),
        DivSigned if a.is_natural(ty, shape) && b.is_natural(ty, shape) => quotient(b.base),
        RemSigned if a.is_natural(ty, shape) && b.is_natural(ty, shape) => remainder(b.base),
        MulHighUnsigned => {
            let high = |value: u64| ((u128::from(value) * u128::from(b.base)) >> ty.bits()) as u64;
            let (least, greatest) = a.range(ty, shape)?;
            (high(least) == high(greatest)).then(|| Affine::uniform(high(least)))
        }
        Or if b.base & !a.fixed_bits() == 0 => Some(Affine { base: a.base | b.base, ..a }),
        Xor if b.base & !a.fixed_bits() == 0 => Some(Affine { base: a.base ^ b.base, ..a }),
        And if b.base & !a.fixed_bits() == 0 => Some(Affine::uniform(a.base & b.base)),
        And if b.base.wrapping_add(1).is_power_of_two() => remainder(b.base + 1),
        And if (b.base.wrapping_neg() & ty.mask()).is_power_of_two() => {
            let unit = b.base.wrapping_neg() & ty.mask();
            quotient(unit)?.scale(unit, ty)
        }
        _ => None,
    }
}
