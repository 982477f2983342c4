//! Floats of every format, with arithmetic in every rounding mode.
//!
//! Each format widens exactly to `f64`. An operation on such values gives an [`Exact`] result, which is
//! rounded once.

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u32,
    fraction: u32,
    specials: Specials,
}

/// What the greatest exponent is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    InfinityAndNan,
    /// Only the pattern of all ones is not a number.
    OneNan,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// A result before rounding.
#[derive(Clone, Copy)]
pub enum Exact {
    /// A zero, an infinity or a NaN.
    Special(f64),
    /// `significand * 2^exponent`. A significand that is too long is cut far below any format's last
    /// place, and made odd.
    Finite { negative: bool, significand: u128, exponent: i32 },
}

impl Format {
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    /// In the low 19 bits; registers hold it in the high ones.
    pub const TF32: Self = Self::ieee(8, 10);
    pub const F32: Self = Self::ieee(8, 23);
    pub const F64: Self = Self::ieee(11, 52);

    const fn ieee(exponent: u32, fraction: u32) -> Self {
        Self { exponent, fraction, specials: Specials::InfinityAndNan }
    }

    /// The format of a PTX type.
    pub fn named(word: &str) -> Option<Self> {
        let finite = |exponent, fraction| Self { exponent, fraction, specials: Specials::None };
        Some(match word {
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "tf32" => Self::TF32,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "e5m2" => Self::ieee(5, 2),
            "e4m3" => Self { specials: Specials::OneNan, ..finite(4, 3) },
            "e3m2" => finite(3, 2),
            "e2m3" => finite(2, 3),
            "e2m1" => finite(2, 1),
            _ => return None,
        })
    }

    /// The bits that a value takes in a register.
    pub fn room(self) -> u32 {
        (1 + self.exponent + self.fraction).next_power_of_two()
    }

    /// The unused bits below a value in a register.
    pub fn padding(self) -> u32 {
        if self == Self::TF32 { 13 } else { 0 }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    /// The NaN that a GPU's arithmetic gives.
    pub fn nan(self) -> u64 {
        if self == Self::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    pub fn one(self) -> u64 {
        ((1 - self.least_exponent()) as u64) << self.fraction
    }

    pub fn least_normal(self) -> u64 {
        1 << self.fraction
    }

    /// The exponent of the least normal number.
    pub fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    /// The greatest finite number. An infinity, if there is one, is next.
    pub fn greatest(self) -> u64 {
        match self.specials {
            Specials::InfinityAndNan => self.sign() - self.least_normal() - 1,
            Specials::OneNan => self.sign() - 2,
            Specials::None => self.sign() - 1,
        }
    }

    /// The value of the low bits.
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => return f64::from_bits(bits),
            Self::F32 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign() - 1);
        let value = if magnitude <= self.greatest() {
            let above_least = (magnitude >> self.fraction).saturating_sub(1);
            let significand = magnitude - (above_least << self.fraction);
            significand as f64
                * power_of_two(self.least_exponent() + above_least as i32 - self.fraction as i32)
        } else if magnitude == self.greatest() + 1 && self.specials == Specials::InfinityAndNan {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits & self.sign() != 0 { -value } else { value }
    }

    /// The bits of a result. With `finite`, one that would be infinite is the greatest number instead.
    pub fn encode(self, value: Exact, rounding: Rounding, finite: bool) -> u64 {
        let beyond = self.greatest() + u64::from(!finite && self.specials != Specials::None);
        let (negative, magnitude) = match value {
            Exact::Special(value) if value.is_nan() && self == Self::F64 => return value.to_bits(),
            Exact::Special(value) if value.is_nan() => return self.nan(),
            Exact::Special(value) => (value.is_sign_negative(), if value == 0.0 { 0 } else { beyond }),
            Exact::Finite { negative, significand, exponent } => {
                let leading = (exponent + significand.ilog2() as i32).max(self.least_exponent());
                // Two bits below the last place decide the rounding.
                let extended = shift_sticky(significand, leading - self.fraction as i32 - 2 - exponent);
                let (kept, rest) = (extended >> 2, extended & 3);
                let is_outward = rounding == if negative { Rounding::Down } else { Rounding::Up };
                let (is_nearest, increases) = match rounding {
                    Rounding::Nearest => (true, rest + (kept & 1) > 2),
                    Rounding::NearestAway => (true, rest >= 2),
                    _ => (false, is_outward && rest != 0),
                };
                let magnitude = (((leading - self.least_exponent()) as u128) << self.fraction)
                    + kept
                    + u128::from(increases);
                let limit = if is_nearest || is_outward { beyond } else { self.greatest() };
                (negative, magnitude.min(limit.into()) as u64)
            }
        };
        if negative { magnitude | self.sign() } else { magnitude }
    }

    /// The bits of the nearest value.
    pub fn nearest(self, value: f64) -> u64 {
        self.encode(value.into(), Rounding::Nearest, false)
    }
}

/// For an exponent within the normal range.
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Shifts right, or left by a negative amount. The result is odd if a set bit was lost.
fn shift_sticky(value: u128, amount: i32) -> u128 {
    match amount {
        ..=0 => value << -amount,
        128.. => u128::from(value != 0),
        _ => value >> amount | u128::from(value << (128 - amount) != 0),
    }
}

impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        if value == 0.0 || !value.is_finite() {
            return Self::Special(value);
        }
        let magnitude = value.abs().to_bits();
        let above_least = (magnitude >> 52).saturating_sub(1);
        let significand = (magnitude - (above_least << 52)).into();
        Self::Finite { negative: value < 0.0, significand, exponent: above_least as i32 - 1074 }
    }
}

impl Exact {
    pub fn integer(value: i128) -> Self {
        match value {
            0 => Self::Special(0.0),
            _ => Self::Finite { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 },
        }
    }

    /// A finite number's sign, significand and exponent, with the leading bit in this place.
    fn normalized(self, leading: u32) -> Option<(bool, u128, i32)> {
        let Self::Finite { negative, significand, exponent } = self else { return None };
        let shift = leading - significand.ilog2();
        Some((negative, significand << shift, exponent - shift as i32))
    }

    pub fn product(a: f64, b: f64) -> Self {
        match (Self::from(a).normalized(52), Self::from(b).normalized(52)) {
            (Some(a), Some(b)) => {
                Self::Finite { negative: a.0 != b.0, significand: a.1 * b.1, exponent: a.2 + b.2 }
            }
            _ => Self::Special(a * b),
        }
    }

    /// The sum of a number or a product and a number. The rounding decides the sign of a zero.
    pub fn plus(self, addend: f64, rounding: Rounding) -> Self {
        let other = Self::from(addend);
        let (Some(a), Some(b)) = (self.normalized(125), other.normalized(125)) else {
            return match (self, other) {
                (Self::Special(0.0), Self::Finite { .. }) => other,
                (Self::Special(a), _) if rounding == Rounding::Down && a + addend == 0.0 => {
                    Self::Special(-(-a - addend))
                }
                (Self::Special(a), _) => Self::Special(a + addend),
                _ if addend == 0.0 => self,
                _ => other,
            };
        };
        let (great, small) = if (a.2, a.1) >= (b.2, b.1) { (a, b) } else { (b, a) };
        let aligned = shift_sticky(small.1, great.2 - small.2);
        match if a.0 == b.0 { great.1 + aligned } else { great.1 - aligned } {
            0 => Self::Special(if rounding == Rounding::Down { -0.0 } else { 0.0 }),
            significand => Self::Finite { negative: great.0, significand, exponent: great.2 },
        }
    }

    pub fn quotient(a: f64, b: f64) -> Self {
        let (Some(a), Some(b)) = (Self::from(a).normalized(125), Self::from(b).normalized(52)) else {
            return Self::Special(a / b);
        };
        let significand = (a.1 / b.1) | u128::from(a.1 % b.1 != 0);
        Self::Finite { negative: a.0 != b.0, significand, exponent: a.2 - b.2 }
    }

    pub fn square_root(a: f64) -> Self {
        let Some((false, significand, exponent)) = Self::from(a).normalized(124) else {
            return Self::Special(a.sqrt());
        };
        let square = significand << (exponent & 1);
        let root = square.isqrt();
        Self::Finite {
            negative: false,
            significand: root | u128::from(root * root != square),
            exponent: exponent >> 1,
        }
    }
}
