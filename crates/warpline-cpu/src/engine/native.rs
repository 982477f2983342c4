//! Calls the host's function of an [`Op::Native`](warpline_ir::Op::Native), for each lane or each warp.

use warpline_ir::{NativeBody, Type, WARP_SIZE};

use super::warp::occupied;
use crate::compile::NativeStep;
use crate::lanes::{Mask, Register, Shape, Vector, set_bits};

/// The results for these lanes. No argument may be affine, for speed.
pub fn call(step: &NativeStep, arguments: &[(Register, Type)], lanes: &Mask, shape: &Shape) -> Vec<Register> {
    let mut results: Vec<_> = step.results.iter().map(|ty| (Vector::stale(), ty.size(), ty.mask())).collect();
    match step.native.body() {
        body @ (NativeBody::Pure(function) | NativeBody::Effect(function)) => {
            let (mut inputs, mut outputs) = (vec![0; arguments.len()], vec![0; results.len()]);
            let is_shared = matches!(body, NativeBody::Pure(_))
                && arguments.iter().all(|(argument, _)| matches!(argument, Register::Uniform(_)));
            for lane in lanes.lanes() {
                for (input, (argument, ty)) in inputs.iter_mut().zip(arguments) {
                    *input = argument.lane(lane, *ty, shape);
                }
                function(&inputs, &mut outputs);
                let pairs = outputs.iter().zip(&mut results);
                if is_shared {
                    return pairs.map(|(output, (.., mask))| Register::Uniform(output & *mask)).collect();
                }
                pairs.for_each(|(output, (result, size, mask))| result.set(lane, *size, output & *mask));
            }
        }
        NativeBody::Warp(function) => {
            let zeros = [0; WARP_SIZE as usize];
            let (mut inputs, mut outputs) = (vec![zeros; arguments.len()], vec![zeros; results.len()]);
            for (start, present) in occupied(lanes, shape) {
                for (input, (argument, ty)) in inputs.iter_mut().zip(arguments) {
                    *input = zeros;
                    set_bits(present).for_each(|lane| input[lane] = argument.lane(start + lane, *ty, shape));
                }
                outputs.fill(zeros);
                function(&inputs, &mut outputs);
                for (output, (result, size, mask)) in outputs.iter().zip(&mut results) {
                    set_bits(present).for_each(|lane| result.set(start + lane, *size, output[lane] & *mask));
                }
            }
        }
    }
    results.into_iter().map(|(result, ..)| Register::Vector(result)).collect()
}
