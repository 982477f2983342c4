//! Maps the bits of each kind of element to an unsigned key that has the element's order.

use std::any::TypeId;

use warpline_lang::{Complex, Integer, Scalar, bf16, f16};
use warpline_macros::{DeviceType, device};

/// The bits of a key that one pass of a radix sort orders by.
pub(super) const DIGIT_BITS: u32 = 8;
/// How many values a digit has.
pub(super) const DIGITS: usize = 1 << DIGIT_BITS;

#[derive(Clone, Copy, Debug, DeviceType)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

/// An order on elements, which the algorithms see only as unsigned integers `K` of the same size.
///
/// Elements that tie have one key: both zeros, and every NaN, whose key is the greatest in either
/// direction. So a key cannot always give its element back, and the kernels move the elements' own bits.
#[derive(Clone, Copy, Debug, DeviceType)]
pub(super) struct Order {
    pub kind: Kind,
    /// The width of a float's fraction.
    pub fraction_bits: u32,
    pub is_descending: bool,
}

impl Order {
    pub const UNSIGNED: Self = Self { kind: Kind::Unsigned, fraction_bits: 0, is_descending: false };

    /// For dual numbers, it is the order of their values, which the caller must take out first.
    pub fn of<T: Scalar>(is_descending: bool) -> Self {
        Self::of_type(TypeId::of::<T::__Value>(), is_descending)
    }

    fn of_type(element: TypeId, is_descending: bool) -> Self {
        macro_rules! floats {
            ($($ty:ty)*) => {
                [$((TypeId::of::<$ty>(), TypeId::of::<Complex<$ty>>(), <$ty>::MANTISSA_DIGITS)),*]
            };
        }
        macro_rules! is_among {
            ($($ty:ty)*) => { [$(TypeId::of::<$ty>()),*].contains(&element) };
        }
        let float = floats!(f16 bf16 f32 f64).into_iter().find(|float| [float.0, float.1].contains(&element));
        let kind = match float {
            Some((real, ..)) if real == element => Kind::Float,
            Some(_) => Kind::Complex,
            None if is_among!(bool) => Kind::Bool,
            None if is_among!(i8 i16 i32 i64 i128 isize) => Kind::Signed,
            None => Kind::Unsigned,
        };
        Self { kind, fraction_bits: float.map_or(0, |(.., digits)| digits - 1), is_descending }
    }

    /// The bits of an element that has this key. It is not for complex numbers.
    #[inline(always)]
    pub fn element<K: Integer>(self, key: K) -> K {
        let sign = K::ONE << (K::BITS - 1);
        match self.kind {
            Kind::Bool => self.key(key) & K::ONE,
            Kind::Unsigned | Kind::Signed => self.key(key),
            _ if self.is_descending && key > sign => key,
            _ if self.is_descending => sign.wrapping_sub(key),
            _ if key >= sign => key ^ sign,
            _ => key.wrapping_neg(),
        }
    }

    /// Calls `work` with this order, from a place for each common kind, so that its loops can be vectorised.
    #[inline(always)]
    pub fn as_constant(self, mut work: impl FnMut(Self)) {
        match (self.kind, self.is_descending) {
            (Kind::Float, false) => work(Self { kind: Kind::Float, is_descending: false, ..self }),
            (Kind::Float, true) => work(Self { kind: Kind::Float, is_descending: true, ..self }),
            (Kind::Signed, _) => work(Self { kind: Kind::Signed, ..self }),
            (Kind::Unsigned, _) => work(Self { kind: Kind::Unsigned, ..self }),
            _ => work(self),
        }
    }
}

#[device]
impl Order {
    #[inline(always)]
    pub fn key<K: Integer>(self, bits: K) -> K {
        let sign = K::ONE << (K::BITS - 1);
        let reversal = if self.is_descending { K::MAX } else { K::ZERO };
        match self.kind {
            Kind::Bool => (if bits == K::ZERO { K::ZERO } else { K::MAX }) ^ reversal,
            Kind::Unsigned => bits ^ reversal,
            Kind::Signed => bits ^ sign ^ reversal,
            Kind::Float => self.float_key(bits, self.fraction_bits),
            Kind::Complex => {
                let (half, fraction_bits) = (K::BITS / 2, self.fraction_bits + K::BITS / 2);
                let re = self.float_key(bits << half, fraction_bits) >> half;
                let im = self.float_key(bits >> half << half, fraction_bits) >> half;
                // NumPy's order: numbers, then a NaN in only the imaginary part, then one in the real part.
                let nan = K::MAX >> half;
                if im == nan && re != nan { ((nan - K::ONE) << half) | re } else { (re << half) | im }
            }
        }
    }

    /// The middle of the range plus or minus the magnitude, so that both zeros meet there.
    #[inline(always)]
    fn float_key<K: Integer>(self, bits: K, fraction_bits: u32) -> K {
        let sign = K::ONE << (K::BITS - 1);
        let infinity = sign - (K::ONE << fraction_bits);
        let key = if self.is_descending {
            if bits >= sign { bits } else { sign.wrapping_sub(bits) }
        } else if bits >= sign {
            bits.wrapping_neg()
        } else {
            bits.wrapping_add(sign)
        };
        if bits << 1 > infinity << 1 { K::MAX } else { key }
    }

    /// A key that also takes all complex numbers with a NaN for one value.
    pub fn identity<K: Integer>(self, bits: K) -> K {
        let (key, half) = (self.key(bits), K::BITS / 2);
        if matches!(self.kind, Kind::Complex) { key.min(((K::MAX >> half) - K::ONE) << half) } else { key }
    }

    /// The bits of an element whose key is `K::MAX`. A stable sort leaves such padding at the end.
    pub fn last<K: Integer>(self) -> K {
        let reversal = if self.is_descending { K::MAX } else { K::ZERO };
        match self.kind {
            Kind::Bool | Kind::Unsigned => K::MAX ^ reversal,
            Kind::Signed => (K::MAX >> 1) ^ reversal,
            Kind::Float | Kind::Complex => K::MAX,
        }
    }

    /// The digit of an element's key that starts at bit `shift`.
    pub fn digit<K: Integer>(self, bits: K, shift: u32) -> u32 {
        (self.key(bits) >> shift).cast::<u32>() % DIGITS as u32
    }
}
