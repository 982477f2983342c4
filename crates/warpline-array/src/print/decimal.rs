//! The decimal digits of a finite float of any width, without its sign.

/// A float, and what matters of its type.
#[derive(Clone, Copy)]
pub(super) struct Real {
    pub value: f64,
    /// How many decimal digits the type always keeps.
    pub decimal_digits: i32,
    /// The type's nearest value.
    pub round: fn(f64) -> f64,
}

/// `whole.fraction`, times ten to the `exponent`.
pub(super) struct Decimal {
    pub whole: String,
    pub fraction: String,
    pub exponent: i32,
}

impl Decimal {
    /// From the text that `std` gives a float.
    fn parse(text: &str) -> Self {
        let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = exponent.parse().expect("`std` writes an exponent as an integer");
        Self { whole: whole.to_owned(), fraction: fraction.to_owned(), exponent }
    }

    /// Without zeros at the end of the fraction.
    pub fn trimmed(mut self) -> Self {
        self.fraction.truncate(self.fraction.trim_end_matches('0').len());
        self
    }
}

impl Real {
    /// Correctly rounded to so many decimals.
    pub fn rounded(self, is_scientific: bool, decimals: usize) -> Decimal {
        let magnitude = self.value.abs();
        Decimal::parse(&match is_scientific {
            true => format!("{magnitude:.decimals$e}"),
            false => format!("{magnitude:.decimals$}"),
        })
    }

    /// With the fewest decimals that tell it from the other values of its type. `std` cannot do that for
    /// 16-bit floats, and breaks ties in another way than NumPy.
    pub fn shortest(self, is_scientific: bool) -> Decimal {
        let is_the_same = |&(digits, scale): &(u64, i32)| {
            format!("{digits}e{scale}").parse().is_ok_and(|number| (self.round)(number) == self.value.abs())
        };
        let with_decimals = |decimals: usize| {
            let Decimal { whole, fraction, exponent } = self.rounded(true, decimals);
            let (nearest, scale) = ((whole + &fraction).parse::<u64>().ok()?, exponent - decimals as i32);
            // At a power of two, more numbers round to it from above than from below.
            [(nearest, scale), (nearest + 1, scale)].into_iter().find(is_the_same)
        };
        let (digits, scale) = (0..=16).find_map(with_decimals).expect("17 digits tell any `f64`");
        let digits = digits.to_string();
        let decimals = match usize::try_from(-scale) {
            _ if is_scientific => digits.len() - 1,
            Ok(decimals) => decimals,
            Err(_) => return self.rounded(false, 0),
        };
        let mut whole = format!("{digits:0>width$}", width = decimals + 1);
        let fraction = whole.split_off(whole.len() - decimals);
        Decimal { whole, fraction, exponent: scale + decimals as i32 }.trimmed()
    }
}
