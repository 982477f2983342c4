//! Turns a fused kernel's structure into IR: its parameters, and closures for a strategy to call.

use std::rc::Rc;

use warpline_ir::{self as ir, Access, Inline, LaunchBounds, Type};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Instance, Lowered, Lowering, Place, Refusal, Value};
use warpline_lang::program::{Input, Program, Settings};
use warpline_lang::ty::{Scalar, Ty};

use super::Structure;
use super::expression::Step;
use super::indexing::Run;
use crate::strategy;

pub(super) fn program(structure: &Structure) -> Result<Program, Box<Refusal>> {
    let Structure { reducer, expression, indexing } = structure;
    let (_, element) = expression.result();
    let name = if reducer.is_some() { "array_reduce" } else { "array_map" };
    let bounds = LaunchBounds { max_threads: Some(strategy::BLOCK as u32), ..LaunchBounds::default() };
    Program::build(name, Settings { bounds, ..Settings::default() }, |lowering| {
        // The parameters, in the order of `Fused`'s words.
        let index = Ty::from(if indexing.is_wide { Scalar::U64 } else { Scalar::U32 });
        let argument = |step: &Step| match *step {
            Step::Load { element, read_only, .. } => lowering.pointer_input(element.ty(), read_only),
            Step::Constant(ty) => lowering.input(&Input::Value(ty)),
            Step::Call { .. } | Step::Invoke { .. } => Value::unit(),
        };
        let mut captures: Vec<Value> = expression.steps.iter().map(argument).collect();
        captures.push(lowering.parameter(&index.clone().array(indexing.word_count())));
        let len = lowering.parameter(&index);
        let reduction =
            reducer.map(|reducer| (reducer, lowering.parameter(&index), lowering.parameter(&element.ty())));
        let output = lowering.pointer_input(element.ty(), false);
        let scratch = reducer.map(|_| lowering.pointer_input(Scalar::U8.into(), false));
        let invocations = captures
            .iter_mut()
            .zip(&expression.steps)
            .filter(|(_, step)| matches!(step, Step::Invoke { .. }));
        invocations
            .zip(&expression.closures)
            .for_each(|((capture, _), closure)| *capture = lowering.input(closure));
        let shared = Rc::new((structure.clone(), element_function(lowering, structure, &captures)?));
        captures.push(output.clone());

        // One closure for a whole packet, and one for the single elements that are left over.
        let [packet, single] = [indexing.width, 1].map(|count| {
            let (shared, reducer) = (Rc::clone(&shared), *reducer);
            Value::generated_closure(&captures, move |lowering, captures, arguments| {
                let (output, captures) = captures.split_last().expect("the output is captured");
                let first = arguments[0].part();
                let values = elements(lowering, &shared.0, &shared.1, captures, first, count)?;
                match reducer {
                    None => store(lowering, output, first, &values),
                    Some(reducer) => combine_all(lowering, reducer.combine, &values),
                }
            })
        });
        let width = lowering.words(index.clone(), &[indexing.width as u64]);
        let (callee, arguments) = match reduction.zip(scratch) {
            None => (strategy::store_callee(indexing.is_wide), vec![len, width, packet, single]),
            Some(((reducer, tiles, identity), scratch)) => {
                let callee = reducer.kernels[usize::from(indexing.is_wide)];
                (callee, vec![len, width, tiles, packet, single, identity, scratch, output])
            }
        };
        lowering.call(callee, &arguments).map(drop)
    })
}

/// The `count` elements at a position in a buffer, and the alignment that they have.
fn packet_at(lowering: &mut Lowering, buffer: &Value, position: ir::Value, count: usize) -> (Place, usize) {
    let element = Place::behind(buffer).ty;
    let position = lowering.builder.resize(position, Type::I64, false);
    let address = lowering.advance(buffer.part(), &element, position);
    // Buffers are aligned beyond any access, so only the distance from the start counts.
    let align = 1 << (element.layout().size * count).max(1).trailing_zeros();
    (Place::new(element.array(count), address), align)
}

fn store(lowering: &mut Lowering, output: &Value, first: ir::Value, values: &[Value]) -> Lowered<Value> {
    let (place, align) = packet_at(lowering, output, first, values.len());
    lowering.store_aligned(&place, align, &Value::assemble(place.ty.clone(), values));
    Ok(Value::unit())
}

/// Combines values pairwise, which keeps both the chain of dependences and the rounding error short.
fn combine_all(lowering: &mut Lowering, combine: Callee, values: &[Value]) -> Lowered<Value> {
    if let [only] = values {
        return Ok(only.clone());
    }
    let (left, right) = values.split_at(values.len() / 2);
    let halves = [combine_all(lowering, combine, left)?, combine_all(lowering, combine, right)?];
    lowering.call(combine, &halves)
}

/// Adds the function that computes one element. It takes each step's argument, with an element in place
/// of a buffer.
///
/// A kernel calls it for each element of a packet and once more for those left over. The driver's compiler
/// takes time in proportion to the code, so a long one is not copied to each call.
fn element_function(
    lowering: &mut Lowering,
    structure: &Structure,
    arguments: &[Value],
) -> Lowered<Instance> {
    let Structure { expression, indexing, .. } = structure;
    let parameter = |(step, argument): (&Step, &Value)| match step {
        Step::Load { element, .. } => element.ty(),
        _ => argument.ty.clone(),
    };
    let parameters: Vec<Ty> = expression.steps.iter().zip(arguments).map(parameter).collect();
    let inline = if indexing.width == 1 { Inline::Auto } else { Inline::Sparingly };
    lowering.generated_function("element", inline, &parameters, |lowering, arguments| {
        let (mut values, mut ids) = (Vec::<Value>::new(), expression.operands.iter());
        for (step, argument) in expression.steps.iter().zip(arguments) {
            let mut take = |count: u16| -> Vec<_> {
                ids.by_ref().take(count.into()).map(|&id| values[usize::from(id)].clone()).collect()
            };
            let value = match *step {
                Step::Load { .. } | Step::Constant(_) => argument.clone(),
                Step::Call { callee, operands, blame } => {
                    lowering.blaming(blame, |lowering| lowering.call(callee, &take(operands)))?
                }
                Step::Invoke { operands } => lowering.invoke(argument.clone().into(), &take(operands))?,
            };
            values.push(value);
        }
        Ok(values.swap_remove(expression.result().0.into()))
    })
}

/// The `count` elements from position `first`. `captures` has each step's argument, and then the
/// indexing's words.
fn elements(
    lowering: &mut Lowering,
    Structure { expression, indexing, .. }: &Structure,
    function: &Instance,
    captures: &[Value],
    first: ir::Value,
    count: usize,
) -> Lowered<Vec<Value>> {
    let words = &captures[expression.steps.len()].parts;
    let mut lanes = vec![Vec::new(); count];
    for (step, argument) in expression.steps.iter().zip(captures) {
        let values = if let &Step::Load { access, .. } = step {
            let mut load = |lane, count| {
                let position = indexing.position(&mut lowering.builder, words, access, first, lane);
                let (place, align) = packet_at(lowering, argument, position, count);
                lowering.load_aligned(&place, align, Access::Plain).members()
            };
            match indexing.run(access) {
                Run::Adjacent => load(0, count),
                Run::Constant => vec![load(0, 1).remove(0); count],
                Run::Scattered => (0..count).flat_map(|lane| load(lane, 1)).collect(),
            }
        } else {
            vec![argument.clone(); count]
        };
        lanes.iter_mut().zip(values).for_each(|(lane, value)| lane.push(value));
    }
    lanes.iter().map(|arguments| lowering.call_lowered(function, arguments)).collect()
}
