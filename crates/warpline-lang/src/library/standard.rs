//! Twins for `std`'s free functions. The macros know them by their paths, such as `mem::swap`.

#![allow(missing_docs)]

use crate::device;
use crate::lower::{Lowered, Lowering, Operand, Value};
use crate::ty::Ty;

#[device]
#[intrinsic(|lowering, arguments, _| {
    let place = crate::lower::Place::behind(&arguments[0]);
    let old = lowering.load(&place);
    lowering.store(&place, &arguments[1]);
    Ok(old)
})]
pub fn replace<T>(place: &mut T, value: T) -> T {
    std::mem::replace(place, value)
}

#[device]
#[intrinsic(|lowering, arguments, _| {
    let places = [0, 1].map(|side| crate::lower::Place::behind(&arguments[side]));
    let values = [0, 1].map(|side| lowering.load(&places[side]));
    (0..2).for_each(|side| lowering.store(&places[side], &values[1 - side]));
    Ok(Value::unit())
})]
pub fn swap<T>(first: &mut T, second: &mut T) {
    std::mem::swap(first, second);
}

#[device]
pub fn min<T: Ord>(first: T, second: T) -> T {
    first.min(second)
}

#[device]
pub fn max<T: Ord>(first: T, second: T) -> T {
    first.max(second)
}

/// The array `result`, whose each element is what `function` gives for what `argument` gives for its
/// index. The calls are written out, so that the elements can stay in registers.
pub(super) fn generate_array(
    lowering: &mut Lowering,
    function: &Value,
    result: &Ty,
    mut argument: impl FnMut(&mut Lowering, usize) -> Value,
) -> Lowered<Value> {
    let Ty::Array(element, len) = result else { unreachable!("the result is declared as an array") };
    let function = Operand::from(lowering.spill(function.clone().into()));
    let mut generate = |index| {
        let argument = argument(lowering, index);
        let value = lowering.invoke(function.clone(), &[argument])?;
        lowering.read_as(value.into(), element)
    };
    Ok(Value::assemble(result.clone(), &(0..*len).map(&mut generate).collect::<Lowered<Vec<_>>>()?))
}

#[device]
#[intrinsic(|lowering, arguments, result| generate_array(lowering, &arguments[0], result, Lowering::index))]
pub fn from_fn<T, const N: usize, F: FnMut(usize) -> T>(function: F) -> [T; N] {
    std::array::from_fn(function)
}
