//! The text of each element, by its type.

use std::any::Any;
use std::fmt::Debug;

use warpline_lang::{Complex, Float, bf16, f16};

use super::decimal::Real;
use super::floats::{self, Notation};

/// An element of any type. Everything from here on is compiled once.
pub(super) trait Shown: Any + Debug {}
impl<T: Any + Debug> Shown for T {}

/// The types for which NumPy has a way of its own.
enum Known {
    Bool(bool),
    Real(Real),
    Complex(Real, Real),
}

fn float<T: Float>(element: &dyn Any, decimal_digits: i32) -> Option<Known> {
    let real = |value: T| Real { value: value.to_f64(), decimal_digits, round: |x| T::from_f64(x).to_f64() };
    let complex = element.downcast_ref::<Complex<T>>().map(|z| Known::Complex(real(z.re), real(z.im)));
    complex.or_else(|| element.downcast_ref().map(|&value| Known::Real(real(value))))
}

fn known(element: &dyn Any) -> Option<Known> {
    (element.downcast_ref().map(|&truth| Known::Bool(truth)))
        .or_else(|| float::<f32>(element, 6))
        .or_else(|| float::<f64>(element, 15))
        .or_else(|| float::<f16>(element, 3))
        .or_else(|| float::<bf16>(element, 3))
}

fn debug(element: &dyn Shown, precision: Option<usize>) -> String {
    precision.map_or_else(|| format!("{element:?}"), |precision| format!("{element:.precision$?}"))
}

/// The element of an array of rank 0, which NumPy prints as Python prints a number.
pub(super) fn alone(element: &dyn Shown, precision: Option<usize>) -> String {
    match known(element) {
        Some(Known::Bool(truth)) => if truth { "True" } else { "False" }.to_owned(),
        Some(Known::Real(real)) => floats::alone(real, precision, ".0"),
        Some(Known::Complex(real, imaginary)) => {
            let is_imaginary = real.value.to_bits() == 0;
            let [real, imaginary] = [real, imaginary].map(|part| floats::alone(part, precision, ""));
            let plus = if imaginary.starts_with('-') { "" } else { "+" };
            match precision {
                Some(_) => format!("{real}{plus}{imaginary}j"),
                None if is_imaginary => format!("{imaginary}j"),
                None => format!("({real}{plus}{imaginary}j)"),
            }
        }
        None => debug(element, precision),
    }
}

/// Texts of one width, which is at least `width`, for elements of one type.
pub(super) fn aligned(elements: &[&dyn Shown], precision: Option<usize>, width: usize) -> Vec<String> {
    let (mut texts, mut reals, mut imaginaries) = (Vec::new(), Vec::new(), Vec::new());
    for &element in elements {
        match known(element) {
            Some(Known::Bool(truth)) => texts.push(if truth { " True" } else { "False" }.to_owned()),
            Some(Known::Real(real)) => reals.push(real),
            Some(Known::Complex(real, imaginary)) => {
                reals.push(real);
                imaginaries.push(imaginary);
            }
            None => texts.push(debug(element, precision)),
        }
    }
    texts.extend(floats::aligned(&reals, Notation { precision, plus: "", unit: "" }));
    let imaginaries = floats::aligned(&imaginaries, Notation { precision, plus: "+", unit: "j" });
    texts.iter_mut().zip(imaginaries).for_each(|(text, imaginary)| text.push_str(&imaginary));
    let width = texts.iter().map(|text| text.chars().count()).fold(width, usize::max);
    texts.into_iter().map(|text| " ".repeat(width - text.chars().count()) + &text).collect()
}
