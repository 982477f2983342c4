//! The derivatives of device functions, which [`ir::Differentiator`] works out from their IR.

use warpline_ir::{self as ir, BinaryOp, FunctionId, Inline, Op, Type};

use super::{Lowered, Lowering, Value};
use crate::definition::Callee;
use crate::ty::Ty;

/// A function with a `#[derivative]`. That is lowered only once something is differentiated.
pub(super) struct Rule {
    pub function: FunctionId,
    pub slopes: Callee,
    /// The types of the function's arguments, and then of its result.
    pub parameters: Vec<Ty>,
}

impl Lowering {
    /// Lowers the slopes of the functions that this one reaches.
    fn lower_rules(&mut self, root: FunctionId) -> Lowered<()> {
        for (function, _) in ir::flow::callees_first(&self.module, [root].into_iter()) {
            let Some(at) = self.rules.iter().position(|rule| rule.function == function) else { continue };
            let Rule { slopes, parameters, .. } = self.rules.swap_remove(at);
            let rule = self.generated_function("slopes", Inline::Auto, &parameters, |lowering, values| {
                lowering.call(slopes, values)
            })?;
            self.differentiator.rules.insert(function, rule.function);
        }
        Ok(())
    }

    /// How a loss changes with one of a function's arguments, given how it changes with the result. That has the
    /// argument's type, with zeros for the parts that are not floats. `body` appends the function's code.
    pub fn cotangent(
        &mut self,
        arguments: &[Value],
        wanted: usize,
        of_result: &Value,
        body: &mut dyn FnMut(&mut Self, &[Value]) -> Lowered<Value>,
    ) -> Lowered<Value> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let function = self.generated_function("primal", Inline::Auto, &types, body)?.function;
        self.lower_rules(function)?;
        let mut flat = vec![self.context.depth, self.context.barrier];
        let mut first = 0;
        for (number, argument) in arguments.iter().enumerate() {
            first = if number == wanted { flat.len() } else { first };
            flat.extend_from_slice(&argument.parts);
        }
        let weights: Vec<_> =
            of_result.parts.iter().copied().filter(|&part| self.builder.type_of(part).is_float()).collect();
        let mut cotangent = self.zeroed(&types[wanted]);
        for (number, part) in cotangent.parts.iter_mut().enumerate() {
            let ty = self.builder.type_of(*part);
            if ty.is_float() && !self.module.functions[function].results.is_empty() {
                let sum = self.weighted_slopes(function, &flat, first + number, &weights)?;
                *part = self.builder.float_as(sum, ty);
            }
        }
        Ok(cotangent)
    }

    /// The sum of the slopes of a function's float results by one argument, each times its weight.
    fn weighted_slopes(
        &mut self,
        function: FunctionId,
        arguments: &[ir::Value],
        by: usize,
        weights: &[ir::Value],
    ) -> Lowered<ir::Value> {
        let active: Vec<_> = (0..arguments.len()).map(|number| number == by).collect();
        let tangent = match self.differentiator.tangent(&mut self.module, function, &active) {
            Ok(tangent) => tangent,
            Err(ir::NoDerivative { reason, location }) => {
                let place = self.module.blame(location).cloned();
                let name = place.as_ref().map_or("a function", |place| &place.function);
                let reason = format!(
                    "`{name}` has no derivative, since it {reason}; give the array operation a rule of its own, or use `stop_gradient`"
                );
                return Err(super::Stop::Refused(Box::new(super::Refusal { reason, location: place })));
            }
        };
        let (types, ty) = (
            self.module.functions[tangent].results.clone(),
            ir::tangent_type(self.builder.type_of(arguments[by])),
        );
        // A single weight goes in as the tangent, so a branch that ignores the argument gives exactly zero.
        let seed = if let &[weight] = weights {
            self.builder.float_as(weight, ty)
        } else {
            self.builder.float(ty, 1.0)
        };
        let results = self.builder.emit(Op::Call(tangent), &[arguments, &[seed]].concat(), &types);
        let slopes = &results[results.len() - weights.len()..];
        if let &[weighted] = slopes {
            return Ok(weighted);
        }
        let ty = if types.contains(&Type::F64) { Type::F64 } else { ty };
        let mut sum = self.builder.float(ty, 0.0);
        for (&slope, &weight) in slopes.iter().zip(weights) {
            let [slope, weight] = [slope, weight].map(|value| self.builder.float_as(value, ty));
            let product = self.builder.binary(BinaryOp::Mul, slope, weight);
            sum = self.builder.binary(BinaryOp::Add, sum, product);
        }
        Ok(sum)
    }
}
