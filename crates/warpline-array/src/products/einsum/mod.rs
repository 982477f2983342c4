//! Einstein's summation, as views, sums and products of matrices.
//!
//! The subscripts become an [`equation`], [`order`] says which two operands to contract next, and each of those
//! steps is one `matmul`.

mod equation;
mod order;

use std::borrow::Borrow;

use warpline_lang::Arithmetic;
use warpline_runtime::Result;

use self::equation::{Equation, Index};
use self::order::Network;
use super::contraction::{Grouping, times};
use crate::array::{Array, checked_shape, expect_one_device, or_panic};
use crate::layout::Layout;

/// The sum of products that some subscripts describe, as NumPy's `einsum`.
///
/// Each operand has a letter for each axis, and `...` for any others, which are broadcast. A letter that one operand
/// has twice takes a diagonal. The letters that are not after `->` are summed over. With no `->`, the result has
/// `...` and then the letters that occur once, in alphabetical order.
///
/// The operands are contracted two at a time, in the order that [`einsum_order`] gives.
///
/// ```
/// use warpline::einsum;
/// use warpline::prelude::*;
///
/// let a = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2], &Device::auto()?)?;
/// assert_eq!(einsum("ii", [&a]).item()?, 5.0);
/// assert_eq!(einsum("ij,jk,kl->il", [&a, &a, &a]).to_vec()?, [37.0, 54.0, 81.0, 118.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// If the subscripts are malformed, or do not fit the shapes.
#[must_use]
#[track_caller]
pub fn einsum<T: Arithmetic>(
    subscripts: &str,
    operands: impl IntoIterator<Item: Borrow<Array<T>>>,
) -> Array<T> {
    or_panic(try_einsum(subscripts, operands))
}

/// [`einsum`], for subscripts or shapes that come from data.
///
/// # Errors
///
/// If the subscripts are malformed, or do not fit the shapes.
#[track_caller]
pub fn try_einsum<T: Arithmetic>(
    subscripts: &str,
    operands: impl IntoIterator<Item: Borrow<Array<T>>>,
) -> Result<Array<T>> {
    contract(subscripts, operands.into_iter().map(|operand| operand.borrow().clone()).collect(), None)
}

/// [`einsum`] in an order of your own. As in NumPy's `einsum_path`, each step has the places of two operands in the
/// list, which it takes out; their result goes to the list's end.
///
/// ```
/// use warpline::einsum_in_order;
/// use warpline::prelude::*;
///
/// let a = Array::<f32>::ones([2, 2], &Device::auto()?);
/// let from_the_right = einsum_in_order("ij,jk,kl", [&a, &a, &a], [[1, 2], [0, 1]]);
/// assert_eq!(from_the_right.to_vec()?, [4.0; 4]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Panics
///
/// As [`einsum`] does, and unless the order leaves one operand.
#[must_use]
#[track_caller]
pub fn einsum_in_order<T: Arithmetic>(
    subscripts: &str,
    operands: impl IntoIterator<Item: Borrow<Array<T>>>,
    order: impl AsRef<[[usize; 2]]>,
) -> Array<T> {
    let operands = operands.into_iter().map(|operand| operand.borrow().clone()).collect();
    or_panic(contract(subscripts, operands, Some(order.as_ref())))
}

/// The order that [`einsum`] takes for operands of these shapes, in the form that [`einsum_in_order`] takes.
///
/// It is the cheapest of all for up to eight operands, counting multiplications and the size of partial results.
/// Any more are first brought down to eight greedily.
///
/// ```
/// let order = warpline::einsum_order("ij,jk,k", &[&[100, 100], &[100, 100], &[100]])?;
/// assert_eq!(order, [[1, 2], [0, 1]]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
///
/// If the subscripts are malformed, or do not fit the shapes.
#[doc(alias = "einsum_path")]
pub fn einsum_order(subscripts: &str, shapes: &[&[usize]]) -> Result<Vec<[usize; 2]>> {
    shapes.iter().try_for_each(|shape| checked_shape(shape).map(drop))?;
    Ok(prepare(&Equation::new(subscripts, shapes)?, shapes).1.order())
}

/// What is done to one operand first: a view, and then a sum over the indices that nothing else has.
struct Preparation {
    view: Layout,
    summed: Vec<isize>,
}

/// The contraction of two operands.
struct Step {
    /// The places of the left and the right factor.
    pair: [usize; 2],
    /// For each, its axes that both have and that stay, that it alone has, and that are summed over.
    axes: [[Vec<usize>; 3]; 2],
    shape: Vec<usize>,
}

struct Program {
    preparations: Vec<Preparation>,
    steps: Vec<Step>,
    /// From the last step's result to the output.
    view: Layout,
}

/// Leaves each operand with distinct indices that something else has too, and none of length 1.
fn prepare<'a>(equation: &'a Equation, shapes: &[&[usize]]) -> (Vec<Preparation>, Network<'a>) {
    let mut network = Network { terms: Vec::new(), output: &equation.output, lengths: &equation.lengths };
    let mut preparations = Vec::new();
    for (indices, shape) in equation.operands.iter().zip(shapes) {
        let mut term = Vec::new();
        for (&index, _) in indices.iter().zip(*shape).filter(|(_, len)| **len != 1) {
            term.extend(Some(index).filter(|index| !term.contains(index)));
        }
        preparations.push(Preparation { view: view(shape, indices, &term, equation), summed: Vec::new() });
        network.terms.push(term);
    }
    for (place, preparation) in preparations.iter_mut().enumerate() {
        for axis in (0..network.terms[place].len()).rev() {
            if !network.is_needed(network.terms[place][axis], &[place]) {
                network.terms[place].remove(axis);
                preparation.summed.push(axis as isize);
            }
        }
    }
    (preparations, network)
}

/// The view with an axis for each of the `wanted` indices, of an array whose axes have these.
fn view(shape: &[usize], indices: &[Index], wanted: &[Index], equation: &Equation) -> Layout {
    let strides = Layout::contiguous(shape).strides;
    let stride = |index| indices.iter().zip(&strides).filter(|axis| axis.0 == index).map(|axis| axis.1).sum();
    Layout { shape: equation.shape(wanted).into(), strides: wanted.iter().map(stride).collect(), offset: 0 }
}

/// Plans a step, and takes it in the network.
fn step(network: &mut Network<'_>, mut pair: [usize; 2], equation: &Equation) -> Result<Step> {
    let terms = &network.terms;
    // The factor whose own indices come first in the output goes left, which spares most results a transposition.
    let earliest = |[own, other]: [usize; 2]| {
        let is_own = |index| terms[own].contains(index) && !terms[other].contains(index);
        equation.output.iter().position(is_own).unwrap_or(usize::MAX)
    };
    if earliest([pair[1], pair[0]]) < earliest(pair) {
        pair.reverse();
    }
    let [left, right] = pair.map(|place| &terms[place]);
    // Shared indices keep the order of the larger factor, which is the dearer one to copy.
    let size = |term| equation.shape(term).iter().product::<usize>();
    let larger = if size(left) >= size(right) { left } else { right };
    let is_shared = |index: &Index| left.contains(index) && right.contains(index);
    let (batch, summed): (Vec<_>, Vec<_>) =
        larger.iter().copied().filter(is_shared).partition(|&index| network.is_needed(index, &pair));
    let own =
        [left, right].map(|term| term.iter().copied().filter(|index| !is_shared(index)).collect::<Vec<_>>());
    let axes = [0, 1].map(|side| {
        let axis =
            |index| [left, right][side].iter().position(|other| other == index).expect("it has the index");
        [&batch, &own[side], &summed].map(|group| group.iter().map(axis).collect())
    });
    let result = [&batch[..], &own[0], &own[1]].concat();
    let shape = equation.shape(&result);
    checked_shape(&shape)?;
    network.replace(pair, result);
    Ok(Step { pair, axes, shape })
}

fn plan(subscripts: &str, shapes: &[&[usize]], order: Option<&[[usize; 2]]>) -> Result<Program> {
    let equation = Equation::new(subscripts, shapes)?;
    let (preparations, mut network) = prepare(&equation, shapes);
    let order = order.map_or_else(|| network.order(), <[_]>::to_vec);
    order::check(&order, shapes.len())?;
    let steps = order.into_iter().map(|pair| step(&mut network, pair, &equation)).collect::<Result<_>>()?;
    let last = &network.terms[0];
    Ok(Program { preparations, steps, view: view(&equation.shape(last), last, &equation.output, &equation) })
}

#[track_caller]
fn contract<T: Arithmetic>(
    subscripts: &str,
    mut operands: Vec<Array<T>>,
    order: Option<&[[usize; 2]]>,
) -> Result<Array<T>> {
    let program = plan(subscripts, &operands.iter().map(Array::shape).collect::<Vec<_>>(), order)?;
    let device = operands[0].device().clone();
    for (operand, Preparation { view, summed }) in operands.iter_mut().zip(program.preparations) {
        expect_one_device("einsum", &device, operand.device());
        *operand = operand.view("einsum", view);
        if !summed.is_empty() {
            *operand = operand.sum_axis(&summed[..]);
        }
    }
    for Step { pair, axes: [[batch, rows, summed], others], shape } in program.steps {
        let left = operands[pair[0]].grouped(Grouping { batch: &batch, rows: &rows, columns: &summed });
        let right =
            operands[pair[1]].grouped(Grouping { batch: &others[0], rows: &others[2], columns: &others[1] });
        let result = if summed.is_empty() { times(&left, &right) } else { left.matmul(&right) };
        order::replace(&mut operands, pair, result.reshape(shape));
    }
    Ok(operands[0].view("einsum", program.view))
}
