//! Products of matrices of dual numbers, as sums of products of plain ones, which the fast routines take.
//!
//! However deeply a dual number is nested, it is a row of plain floats, here called its components.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use warpline_ir::{self as ir, Comparison};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Lowering, Value};
use warpline_lang::ty::Ty;
use warpline_lang::{Arithmetic, DeviceType, Real, Scalar};
use warpline_macros::device;

use crate::Array;
use crate::array::elementwise::{apply, input, library};

/// `chosen` if `wanted` is this position, and else `other`.
fn choose(
    lowering: &mut Lowering,
    wanted: &Value,
    position: usize,
    [chosen, other]: [ir::Value; 2],
) -> ir::Value {
    let position = lowering.index(position).part();
    let is_wanted = lowering.builder.compare(Comparison::Equal, wanted.part(), position);
    lowering.builder.select(is_wanted, chosen, other)
}

fn lower_component(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let mut found = arguments[0].part();
    for (position, &part) in arguments[0].parts.iter().enumerate().skip(1) {
        found = choose(lowering, &arguments[1], position, [part, found]);
    }
    Ok(Value::single(result.clone(), found))
}

fn lower_with_component(lowering: &mut Lowering, arguments: &[Value], _: &Ty) -> Lowered<Value> {
    let mut dual = arguments[0].clone();
    for (position, part) in dual.parts.iter_mut().enumerate() {
        *part = choose(lowering, &arguments[1], position, [arguments[2].part(), *part]);
    }
    Ok(dual)
}

#[device]
#[intrinsic(lower_component)]
fn component<T: Scalar, P: Real>(_dual: T, _position: usize) -> P {
    unreachable!("only a device takes a number apart")
}

#[device]
#[intrinsic(lower_with_component)]
fn with_component<T: Scalar, P: Real>(_dual: T, _position: usize, _component: P) -> T {
    unreachable!("only a device puts a number together")
}

/// For each component of a product, the pairs of the factors' components whose products add up to it.
fn terms(ty: &Ty) -> Vec<Vec<[usize; 2]>> {
    let Ty::Record(dual) = ty else { return vec![vec![[0, 0]]] };
    let of_value = terms(&dual.fields[0].ty);
    let mut all = of_value.clone();
    for start in (of_value.len()..ty.part_count()).step_by(of_value.len()) {
        let product_rule = |&[left, right]: &[usize; 2]| [[start + left, right], [left, start + right]];
        all.extend(of_value.iter().map(|pairs| pairs.iter().flat_map(product_rule).collect()));
    }
    all
}

/// The product of numbers whose components are `P`s.
#[track_caller]
fn by_components<T: Scalar, P: Real>(left: &Array<T>, right: &Array<T>) -> Array<T> {
    let terms = terms(&<T as DeviceType>::ty());
    let components = |mut factor: &Array<T>| -> Vec<Array<P>> {
        let take = |mut position: usize| {
            let inputs = &mut [input::<T>(&mut factor), input::<usize>(&mut position)];
            apply("matmul", library(Callee::of(component::twin::<T, P>)), inputs)
        };
        (0..terms.len()).map(take).collect()
    };
    let (mut product, left, right) =
        (Array::<T>::zeros([], left.device()), components(left), components(right));
    for (mut position, pairs) in terms.iter().enumerate() {
        let mut sum = left[pairs[0][0]].matmul(&right[pairs[0][1]]);
        for &[first, second] in &pairs[1..] {
            sum += left[first].matmul(&right[second]);
        }
        product = apply(
            "matmul",
            library(Callee::of(with_component::twin::<T, P>)),
            &mut [input::<T>(&mut product), input::<usize>(&mut position), input::<P>(&mut sum)],
        );
    }
    product
}

/// The product of dual numbers whose shapes fit.
#[track_caller]
pub(super) fn multiply<T: Arithmetic>(left: &Array<T>, right: &Array<T>) -> Array<T> {
    let [left, right] = [left, right].map(Array::cast::<T::__Total>);
    if const { size_of::<T::__Value>() == size_of::<f64>() } {
        by_components::<_, f64>(&left, &right).cast()
    } else {
        by_components::<_, f32>(&left, &right).cast()
    }
}
