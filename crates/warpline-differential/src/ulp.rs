//! Measures errors in units in the last place, for either width.

/// A float format. Its values travel as `f64`, which holds every `f32` exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    /// `f32`
    Single,
    /// `f64`
    Double,
}

impl Width {
    /// Each of them.
    pub const BOTH: [Width; 2] = [Width::Single, Width::Double];

    /// The bits in a significand.
    pub fn precision(self) -> i32 {
        if self == Width::Single { 24 } else { 53 }
    }

    /// The exponents of the powers of two, subnormal ones included.
    pub fn exponents(self) -> std::ops::Range<i32> {
        if self == Width::Single { -149..128 } else { -1074..1024 }
    }

    /// The nearest value of the format.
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
    pub fn ulp(self, x: f64) -> f64 {
        libm::ldexp(1.0, (libm::ilogb(x).saturating_sub(self.precision() - 1)).max(self.exponents().start))
    }
}

/// How wrong a result is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deviation {
    /// How many floats it is from the correctly rounded result. Bounds are stated in this, as NVIDIA's are.
    pub distance: f64,
    /// How far it is from the true value, in that value's ULP.
    pub error: f64,
}

/// A true value.
#[derive(Clone, Copy, Debug)]
pub struct Truth {
    /// Its nearest float.
    pub rounded: f64,
    /// The rest, in ULP of that float.
    pub rest: f64,
}

impl Truth {
    /// A value that an `f64` holds well enough.
    pub fn new(width: Width, value: f64) -> Truth {
        let rounded = width.round(value);
        Truth {
            rounded,
            rest: if rounded.is_finite() { (value - rounded) / width.ulp(rounded) } else { 0.0 },
        }
    }

    /// Compares a result with it. Values smaller than `floor` are measured in the ULP of `floor`. A wrong
    /// sign or a wrong NaN is infinitely wrong.
    pub fn deviation(self, width: Width, result: f64, floor: f64) -> Deviation {
        let both = |amount| Deviation { distance: amount, error: amount };
        if result.is_nan() || self.rounded.is_nan() {
            return both(if result.is_nan() == self.rounded.is_nan() { 0.0 } else { f64::INFINITY });
        }
        let ulp = width.ulp(self.rounded);
        let error_in = |unit: f64| ((result - self.rounded) / ulp - self.rest).abs() * (ulp / unit);
        if self.rounded.abs() < floor {
            let error = error_in(width.ulp(floor));
            return Deviation { distance: error.round(), error };
        }
        if result.is_sign_negative() != self.rounded.is_sign_negative() {
            return both(f64::INFINITY);
        }
        let distance = (width.rank(result) - width.rank(self.rounded)).abs() as f64;
        if result.is_infinite() || self.rounded.is_infinite() {
            return both(distance);
        }
        // A value that rounds up to a power of two has the smaller ULP of the floats below.
        let is_below = self.rest * self.rounded.signum() < 0.0;
        Deviation {
            distance,
            error: error_in(if is_below { width.ulp(width.step(self.rounded, -1)) } else { ulp }),
        }
    }
}

/// The worst that a function did over some arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Worst {
    /// How many arguments were tried.
    pub count: u64,
    /// The greatest distance and the greatest error.
    pub deviation: Deviation,
    /// The arguments with that error.
    pub arguments: [f64; 2],
}

impl Worst {
    /// Takes one more result into account.
    pub fn include(&mut self, arguments: [f64; 2], deviation: Deviation) {
        self.count += 1;
        self.deviation.distance = self.deviation.distance.max(deviation.distance);
        if deviation.error > self.deviation.error {
            (self.deviation.error, self.arguments) = (deviation.error, arguments);
        }
    }
}
