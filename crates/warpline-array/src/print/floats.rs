//! Chooses one notation for floats that are printed together, and lines up their points.

use super::decimal::{Decimal, Real};

/// The most decimals, unless a precision is given.
const DECIMALS: usize = 8;
/// Anything less, but zero, takes scientific notation.
const SMALL: f64 = 1e-4;

/// What the caller decides.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    /// Exactly how many decimals.
    pub precision: Option<usize>,
    /// What stands before a number that is not negative.
    pub plus: &'static str,
    /// What follows each number.
    pub unit: &'static str,
}

fn sign(value: f64, plus: &'static str) -> &'static str {
    if value.is_sign_negative() && !value.is_nan() { "-" } else { plus }
}

fn special_name(value: f64) -> Option<&'static str> {
    (!value.is_finite()).then_some(if value.is_nan() { "nan" } else { "inf" })
}

/// A float by itself. One that is whole ends in `point`.
pub(super) fn alone(real: Real, precision: Option<usize>, point: &str) -> String {
    let (sign, magnitude) = (sign(real.value, ""), real.value.abs());
    if let Some(name) = special_name(real.value) {
        return format!("{sign}{name}");
    }
    if let Some(precision) = precision {
        return format!("{:.precision$}", real.value);
    }
    let large = if real.decimal_digits > 8 { 1e16 } else { 10f64.powi(real.decimal_digits) };
    let is_scientific = magnitude != 0.0 && !(SMALL..large).contains(&magnitude);
    let Decimal { whole, fraction, exponent } = real.shortest(is_scientific);
    match (is_scientific, fraction.is_empty()) {
        (false, true) => format!("{sign}{whole}{point}"),
        (false, false) => format!("{sign}{whole}.{fraction}"),
        (true, true) => format!("{sign}{whole}e{exponent:+03}"),
        (true, false) => format!("{sign}{whole}.{fraction}e{exponent:+03}"),
    }
}

/// Whether the magnitudes are too large, too small or too far apart for a fixed point.
fn need_exponents(reals: &[Real]) -> bool {
    let Some(&Real { decimal_digits, round, .. }) = reals.first() else { return false };
    let magnitudes = reals.iter().map(|real| real.value.abs()).filter(|&x| x.is_finite() && x != 0.0);
    let (least, greatest) = magnitudes.fold((f64::INFINITY, 0.0), |(low, high), x| (x.min(low), x.max(high)));
    greatest >= 10f64.powi(decimal_digits.min(8)) || least < round(SMALL) || round(greatest / least) > 1000.0
}

/// The digits of each number that is finite.
fn digits(reals: &[Real], is_scientific: bool, precision: Option<usize>) -> Vec<Option<Decimal>> {
    let of_one = |real: &Real| match precision {
        Some(decimals) => real.rounded(is_scientific, decimals),
        None => Some(real.shortest(is_scientific))
            .filter(|shortest| shortest.fraction.len() <= DECIMALS)
            .unwrap_or_else(|| real.rounded(is_scientific, DECIMALS).trimmed()),
    };
    let mut all: Vec<_> = reals.iter().map(|real| real.value.is_finite().then(|| of_one(real))).collect();
    if is_scientific {
        // Exponents line up too, so shorter fractions go on with their true digits.
        let decimals = widest(&all, |decimal| decimal.fraction.len());
        for (decimal, real) in all.iter_mut().zip(reals) {
            if let Some(short) = decimal.as_mut().filter(|decimal| decimal.fraction.len() < decimals) {
                *short = real.rounded(true, decimals);
            }
        }
    }
    all
}

fn widest(decimals: &[Option<Decimal>], width: fn(&Decimal) -> usize) -> usize {
    decimals.iter().flatten().map(width).max().unwrap_or(0)
}

/// Texts of one width.
pub(super) fn aligned(reals: &[Real], Notation { precision, plus, unit }: Notation) -> Vec<String> {
    let is_scientific = need_exponents(reals);
    let decimals = digits(reals, is_scientific, precision);
    let fraction_width = widest(&decimals, |decimal| decimal.fraction.len());
    let exponent_width = widest(&decimals, |decimal| format!("{:+03}", decimal.exponent).len());
    let text = |(real, decimal): (&Real, &Option<Decimal>)| {
        let sign = sign(real.value, plus);
        match decimal {
            None => format!("{sign}{}{unit}", special_name(real.value).unwrap_or_default()),
            Some(Decimal { whole, fraction, exponent }) if is_scientific => {
                format!("{sign}{whole}.{fraction}e{exponent:+0exponent_width$}{unit}")
            }
            Some(Decimal { whole, fraction, .. }) => {
                format!("{sign}{whole}.{fraction}{unit}{}", " ".repeat(fraction_width - fraction.len()))
            }
        }
    };
    let texts: Vec<_> = reals.iter().zip(&decimals).map(text).collect();
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    texts.into_iter().map(|text| " ".repeat(width - text.len()) + &text).collect()
}
