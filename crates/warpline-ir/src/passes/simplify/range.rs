//! Ranges of integers, and how each operation maps them.
//!
//! A range may wrap around, so one form serves both signed and unsigned numbers (Navas and others,
//! "Signedness-agnostic program analysis").

use crate::{BinaryOp, Conversion, Type, UnaryOp};

/// The bit patterns from `start` to `start + span`, modulo the type's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::passes) struct Range {
    start: u64,
    span: u64,
    ty: Type,
}

/// The least and the greatest number of a type.
pub(super) fn limits(ty: Type, signed: bool) -> (i128, i128) {
    let least = if signed { -1 << (ty.bits() - 1) } else { 0 };
    (least, least + i128::from(ty.mask()))
}

impl Range {
    pub fn full(ty: Type) -> Self {
        Self { start: 0, span: ty.mask(), ty }
    }

    pub fn exactly(ty: Type, bits: u64) -> Self {
        Self { start: bits, span: 0, ty }
    }

    /// The numbers from `low` to `high`, wrapped into the type. With none, it claims nothing.
    pub fn between(ty: Type, low: i128, high: i128) -> Self {
        match high.checked_sub(low).and_then(|span| u64::try_from(span).ok()) {
            Some(span) if span < ty.mask() => Self { start: low as u64 & ty.mask(), span, ty },
            _ => Self::full(ty),
        }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    /// One less than the number of members.
    pub fn span(self) -> u64 {
        self.span
    }

    pub fn constant(self) -> Option<u64> {
        (self.span == 0).then_some(self.start)
    }

    /// The least and the greatest member, read as signed or as unsigned.
    pub fn bounds(self, signed: bool) -> (i128, i128) {
        let low = if signed { self.ty.signed(self.start).into() } else { i128::from(self.start) };
        let (high, limits) = (low + i128::from(self.span), limits(self.ty, signed));
        if high <= limits.1 { (low, high) } else { limits }
    }

    /// The greatest member, read as unsigned.
    pub fn max(self) -> u64 {
        self.bounds(false).1 as u64
    }

    pub fn is_non_negative(self) -> bool {
        self.max() <= self.ty.mask() >> 1
    }

    pub fn contains(self, bits: u64) -> bool {
        bits.wrapping_sub(self.start) & self.ty.mask() <= self.span
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.start) || other.contains(self.start)
    }

    /// Whether adding this number to every member stays within the type's limits.
    pub fn can_add(self, addend: i128, signed: bool) -> bool {
        let ((low, high), (least, greatest)) = (self.bounds(signed), limits(self.ty, signed));
        least <= low + addend && high + addend <= greatest
    }

    /// The ends of the range without wrapping, so the second may exceed the type.
    fn ends(self) -> (i128, i128) {
        (self.start.into(), i128::from(self.start) + i128::from(self.span))
    }

    /// How far past this range's start the other's lies.
    fn distance(self, other: Self) -> u64 {
        other.start.wrapping_sub(self.start) & self.ty.mask()
    }

    fn smaller(self, other: Self) -> Self {
        if other.span < self.span { other } else { self }
    }

    /// A range that holds whatever both hold.
    pub fn intersect(self, other: Self) -> Self {
        let from = |a: Self, b: Self| Self { span: b.span.min(a.span - a.distance(b)), ..b };
        match (self.contains(other.start), other.contains(self.start)) {
            (true, false) => from(self, other),
            (false, true) => from(other, self),
            _ => self.smaller(other),
        }
    }

    pub fn union(self, other: Self) -> Self {
        let from = |a: Self, b: Self| {
            let span = (i128::from(a.distance(b)) + i128::from(b.span)).max(a.span.into());
            Self::between(a.ty, a.start.into(), i128::from(a.start) + span)
        };
        from(self, other).smaller(from(other, self))
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        let (low, high) = self.ends();
        match op {
            UnaryOp::Negate if !self.ty.is_float() => Self::between(self.ty, -high, -low),
            UnaryOp::Not => Self::between(self.ty, !high, !low),
            UnaryOp::CountOnes | UnaryOp::LeadingZeros => Self::between(self.ty, 0, self.ty.bits().into()),
            _ => Self::full(self.ty),
        }
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let ty = self.ty;
        if ty.is_float() {
            return Self::full(ty);
        }
        let signed = matches!(op, ShiftRightSigned | MinSigned | MaxSigned | DivSigned | RemSigned);
        let ((a, b), (c, d)) = (self.bounds(signed), other.bounds(signed));
        let ones = |number: i128| (1 << (128 - number.leading_zeros())) - 1;
        let amounts = || Some(other.bounds(false)).filter(|&(_, most)| most < ty.bits().into());
        let (low, high) = match op {
            Add => (self.ends().0 + other.ends().0, self.ends().1 + other.ends().1),
            Sub => (self.ends().0 - other.ends().1, self.ends().1 - other.ends().0),
            Mul => return self.product(other, false).smaller(self.product(other, true)),
            MulHighUnsigned => {
                let high_half = |x: i128, y: i128| ((x as u128 * y as u128) >> ty.bits()) as i128;
                (high_half(a, c), high_half(b, d))
            }
            // A division by zero may give anything.
            DivUnsigned if c > 0 => (a / d, b / c),
            RemUnsigned if c > 0 => (0, b.min(d - 1)),
            DivSigned if c > 0 => ((a / c).min(a / d), (b / c).max(b / d)),
            RemSigned if c > 0 => (a.clamp(1 - d, 0), b.clamp(0, d - 1)),
            And => (0, b.min(d)),
            Or => (a.max(c), ones(b.max(d)).min(b + d)),
            Xor => (0, ones(b.max(d)).min(b + d)),
            ShiftLeft => {
                let factors = amounts().map(|(least, most)| Self::between(ty, 1 << least, 1 << most));
                return factors.map_or(Self::full(ty), |factors| self.binary(Mul, factors));
            }
            ShiftRightSigned | ShiftRightUnsigned => {
                let (least, most) = amounts().unwrap_or((0, i128::from(ty.bits()) - 1));
                ((a >> least).min(a >> most), (b >> least).max(b >> most))
            }
            MinSigned | MinUnsigned => (a.min(c), b.min(d)),
            MaxSigned | MaxUnsigned => (a.max(c), b.max(d)),
            _ => return Self::full(ty),
        };
        Self::between(ty, low, high)
    }

    fn product(self, other: Self, signed: bool) -> Self {
        let ((a, b), (c, d)) = (self.bounds(signed), other.bounds(signed));
        if signed {
            let corners = [a * c, a * d, b * c, b * d];
            Self::between(
                self.ty,
                corners.into_iter().fold(a * c, i128::min),
                corners.into_iter().fold(a * c, i128::max),
            )
        } else {
            let high = i128::try_from(b as u128 * d as u128);
            high.map_or(Self::full(self.ty), |high| Self::between(self.ty, a * c, high))
        }
    }

    pub fn convert(self, conversion: Conversion, to: Type) -> Self {
        let (low, high) = match conversion {
            Conversion::ZeroExtend => self.bounds(false),
            Conversion::SignExtend => self.bounds(true),
            Conversion::Truncate => self.ends(),
            _ => return Self::full(to),
        };
        Self::between(to, low, high)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::evaluate;

    /// A range, often short or near a limit, and one of its members.
    fn sample(random: &mut SmallRng, ty: Type) -> (Range, u64) {
        let mut number = || random.random::<u64>() >> random.random_range(64 - ty.bits()..64);
        let (near, span) = (i128::from(number()), number());
        let low = [near, -near, limits(ty, true).1 - near][random.random_range(0..3)];
        let step = [0, span, random.random_range(0..=span)][random.random_range(0..3)];
        (Range::between(ty, low, low + i128::from(span)), (low as u64).wrapping_add(step) & ty.mask())
    }

    #[test]
    fn results_lie_in_the_computed_range() {
        use BinaryOp::*;
        let mut random = SmallRng::seed_from_u64(1);
        for ty in [Type::I8, Type::I8, Type::I32, Type::I64].into_iter().cycle().take(40_000) {
            let ((left, a), (right, b)) = (sample(&mut random, ty), sample(&mut random, ty));
            let arithmetic = [Add, Sub, Mul, MulHighUnsigned, DivSigned, DivUnsigned, RemSigned, RemUnsigned];
            let bitwise = [And, Or, Xor, ShiftLeft, ShiftRightSigned, ShiftRightUnsigned];
            for op in
                arithmetic.into_iter().chain(bitwise).chain([MinSigned, MinUnsigned, MaxSigned, MaxUnsigned])
            {
                let range = left.binary(op, right);
                let holds =
                    evaluate::binary(op, ty, a, b).map_or(range == Range::full(ty), |it| range.contains(it));
                assert!(holds, "{op:?} of {a} in {left:?} and {b} in {right:?} is not in {range:?}");
            }
            for op in [UnaryOp::Negate, UnaryOp::Not, UnaryOp::CountOnes, UnaryOp::LeadingZeros] {
                assert!(left.unary(op).contains(evaluate::unary(op, ty, a)), "{op:?} of {a} in {left:?}");
            }
            let widening = [Conversion::ZeroExtend, Conversion::SignExtend];
            for &op in if ty == Type::I8 { &widening[..] } else { &[Conversion::Truncate] } {
                assert!(left.convert(op, Type::I16).contains(evaluate::convert(op, ty, Type::I16, a)));
            }
            assert!(left.union(right).contains(a) && left.union(right).contains(b), "{left:?} or {right:?}");
            if right.contains(a) {
                assert!(left.overlaps(right) && left.intersect(right).contains(a), "{left:?} and {right:?}");
            }
        }
    }
}
