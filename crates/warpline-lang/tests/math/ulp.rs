//! Measures errors in units in the last place, for either width.

/// A float format. Its values travel as `f64`, which holds every `f32` exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    Single,
    Double,
}

impl Width {
    pub const BOTH: [Width; 2] = [Width::Single, Width::Double];

    pub fn precision(self) -> i32 {
        if self == Width::Single { 24 } else { 53 }
    }

    /// The exponents of the powers of two, subnormal ones included.
    pub fn exponents(self) -> std::ops::Range<i32> {
        if self == Width::Single { -149..128 } else { -1074..1024 }
    }

    pub fn round(self, x: f64) -> f64 {
        if self == Width::Single { f64::from(x as f32) } else { x }
    }

    /// The float `steps` further from zero than `x`.
    pub fn step(self, x: f64, steps: i32) -> f64 {
        match self {
            Width::Single => f32::from_bits((x as f32).to_bits().wrapping_add_signed(steps)).into(),
            Width::Double => f64::from_bits(x.to_bits().wrapping_add_signed(steps.into())),
        }
    }

    /// Where `x` stands among the floats, counting from zero.
    fn rank(self, x: f64) -> i128 {
        let bits = if self == Width::Single { (x.abs() as f32).to_bits().into() } else { x.abs().to_bits() };
        if x < 0.0 { -i128::from(bits) } else { bits.into() }
    }

    /// The gap between `x`'s magnitude and the next float.
    fn ulp(self, x: f64) -> f64 {
        libm::ldexp(1.0, (libm::ilogb(x).saturating_sub(self.precision() - 1)).max(self.exponents().start))
    }
}

/// A true value: its nearest float, and the rest in ULP of that float.
#[derive(Clone, Copy, Debug)]
pub struct Truth {
    pub rounded: f64,
    pub rest: f64,
}

impl Truth {
    pub fn new(width: Width, value: f64) -> Truth {
        let rounded = width.round(value);
        Truth {
            rounded,
            rest: if rounded.is_finite() { (value - rounded) / width.ulp(rounded) } else { 0.0 },
        }
    }

    /// How many floats `result` is from the true value. A bound of n ULP holds if this is under n + 1/2.
    /// Results smaller than `floor` are measured in its ULP.
    pub fn error(self, width: Width, result: f64, floor: f64) -> f64 {
        if result.is_nan() || self.rounded.is_nan() {
            return if result.is_nan() == self.rounded.is_nan() { 0.0 } else { f64::INFINITY };
        }
        if self.rounded.abs() < floor {
            return (result - self.rounded - self.rest * width.ulp(self.rounded)).abs() / width.ulp(floor);
        }
        if result.is_sign_negative() != self.rounded.is_sign_negative() {
            return f64::INFINITY;
        }
        ((width.rank(result) - width.rank(self.rounded)) as f64 - self.rest).abs()
    }
}
