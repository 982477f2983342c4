//! Forward-mode differentiation: a copy of a function that carries a tangent beside each active value.
//!
//! Control flow is kept as it is, so the derivative is that of the branch taken and of the rounds made. A slot that
//! holds active floats gets a shadow for their tangents. The tangent of a 16-bit float is an `F32`.

use rustc_hash::FxHashMap;

use super::activity::{Activities, NoDerivative};
use super::{Pipeline, inline};
use crate::{
    Approximation, BinaryOp, Builder, Comparison, Conversion, Function, FunctionId, Inline, Instruction,
    Module, Op, SlotId, Terminator, Type, UnaryOp, Value, Values,
};

/// Differentiates the functions of a module that may still be under construction.
#[derive(Default)]
pub struct Differentiator {
    /// The functions that are not looked into. Each has another, which takes its arguments and then its results,
    /// and gives the slope of each float result by each float argument, the results varying slowest.
    pub rules: FxHashMap<FunctionId, FunctionId>,
    tangents: FxHashMap<(FunctionId, Vec<bool>), FunctionId>,
}

/// The type of a value's tangent.
pub fn tangent_type(ty: Type) -> Type {
    if matches!(ty, Type::F16 | Type::BF16) { Type::F32 } else { ty }
}

impl Builder {
    /// A float as another type of float.
    pub fn float_as(&mut self, mut value: Value, to: Type) -> Value {
        for step in [Type::F32, to] {
            if self.type_of(value) != to && self.type_of(value) != step {
                value = self.convert(Conversion::FloatToFloat, value, step);
            }
        }
        value
    }

    /// The `F32` or `F64` nearest to a number.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        self.constant(ty, if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() })
    }
}

impl Differentiator {
    /// A function that takes the tangents of the parameters that are active after this one's, and gives those of
    /// its float results after its results. It prints nothing.
    pub fn tangent(
        &mut self,
        module: &mut Module,
        of: FunctionId,
        active: &[bool],
    ) -> Result<FunctionId, NoDerivative> {
        if let Some(&known) = self.tangents.get(&(of, active.to_vec())) {
            return Ok(known);
        }
        let id = inline::flattened(module, of, &|callee| self.rules.contains_key(&callee));
        self.tangents.insert((of, active.to_vec()), id);
        let mut function = std::mem::replace(&mut module.functions[id], Function::new(""));
        Pipeline::new(&mut function, &module.globals).settle();
        let activities = Activities::new(&function, active)?;
        function.inline = Inline::Auto;
        let (builder, tangents, shadows) =
            (Builder::new(function), FxHashMap::default(), FxHashMap::default());
        let mut writer = Writer {
            differentiator: self,
            module,
            builder,
            activities,
            tangents,
            shadows,
            copies: FxHashMap::default(),
        };
        writer.function()?;
        let function = writer.builder.function;
        module.functions[id] = function;
        Ok(id)
    }
}

struct Writer<'a> {
    differentiator: &'a mut Differentiator,
    module: &'a mut Module,
    builder: Builder,
    activities: Activities,
    /// Those of the active values so far. Any other's is zero, and takes no part in the arithmetic.
    tangents: FxHashMap<Value, Value>,
    shadows: FxHashMap<SlotId, SlotId>,
    /// What the shadow had for each integer that was loaded. A large value is copied as words, floats and all.
    copies: FxHashMap<Value, Value>,
}

impl Writer<'_> {
    fn function(&mut self) -> Result<(), NoDerivative> {
        let blocks = self.builder.function.blocks.keys();
        let parameters: Vec<_> =
            self.builder.function.blocks.values().map(|block| block.parameters.clone()).collect();
        for (block, parameters) in self.builder.function.blocks.keys().zip(&parameters) {
            for &parameter in parameters.iter().filter(|&&parameter| self.activities.is_active(parameter)) {
                let tangent = self.builder.parameter(block, tangent_type(self.builder.type_of(parameter)));
                self.tangents.insert(parameter, tangent);
            }
        }
        for block in blocks {
            self.builder.block = block;
            for instruction in std::mem::take(&mut self.builder.function.blocks[block].instructions) {
                self.builder.location = instruction.location;
                self.instruction(instruction)?;
            }
            let mut terminator = std::mem::take(&mut self.builder.function.blocks[block].terminator);
            for edge in terminator.edges_mut() {
                for (number, &parameter) in parameters[usize::from(edge.block)].iter().enumerate() {
                    if self.activities.is_active(parameter) {
                        edge.arguments.push(self.or_zero(edge.arguments[number])?);
                    }
                }
            }
            if let Terminator::Return(values) = &mut terminator {
                for value in self.floats(values) {
                    values.push(self.or_zero(value)?);
                }
            }
            self.builder.function.blocks[block].terminator = terminator;
        }
        let results = &mut self.builder.function.results;
        let tangents: Vec<_> =
            results.iter().filter(|ty| ty.is_float()).map(|&ty| tangent_type(ty)).collect();
        results.extend(tangents);
        Ok(())
    }

    fn floats(&self, values: &[Value]) -> Vec<Value> {
        values.iter().copied().filter(|&value| self.builder.type_of(value).is_float()).collect()
    }

    fn refuse<T>(&self, reason: &'static str) -> Result<T, NoDerivative> {
        Err(NoDerivative { reason, location: self.builder.location })
    }

    /// A value's tangent, for where one must be given.
    fn or_zero(&mut self, value: Value) -> Result<Value, NoDerivative> {
        let ty = self.builder.type_of(value);
        match self.tangents.get(&value) {
            Some(&tangent) => Ok(tangent),
            None if ty.is_float() || self.builder.function.as_constant(value).is_some() => {
                Ok(self.builder.constant(tangent_type(ty), 0))
            }
            None => self.refuse("chooses between a local array and other memory"),
        }
    }

    /// The sum of these values' tangents, each times its slope, which is worked out only if there is a tangent.
    fn combination(
        &mut self,
        ty: Type,
        terms: &[Value],
        slope: &dyn Fn(&mut Builder, usize) -> Option<Value>,
    ) -> Value {
        let mut sum = None;
        for (number, term) in terms.iter().enumerate() {
            let Some(&tangent) = self.tangents.get(term) else { continue };
            let mut part = self.builder.float_as(tangent, ty);
            if let Some(slope) = slope(&mut self.builder, number) {
                let slope = self.builder.float_as(slope, ty);
                part = self.builder.binary(BinaryOp::Mul, part, slope);
            }
            sum = Some(sum.map_or(part, |sum| self.builder.binary(BinaryOp::Add, sum, part)));
        }
        sum.unwrap_or_else(|| self.builder.constant(ty, 0))
    }

    fn instruction(&mut self, instruction: Instruction) -> Result<(), NoDerivative> {
        let Instruction { op, arguments, results, .. } = instruction.clone();
        let has_tangent = arguments.iter().any(|argument| self.tangents.contains_key(argument));
        match op {
            Op::Print(_) => return Ok(()),
            Op::Call(callee) if has_tangent && !self.differentiator.rules.contains_key(&callee) => {
                return self.recursive_call(callee, instruction);
            }
            _ => self.builder.function.blocks[self.builder.block].instructions.push(instruction),
        }
        let is_active = results.iter().any(|&result| self.activities.is_active(result));
        let tangents: Values = match op {
            Op::Store(..) if has_tangent => {
                let Some(&shadow) = self.tangents.get(&arguments[0]) else {
                    return self.refuse("stores a float outside its own variables");
                };
                let mut stored = vec![shadow];
                for &value in &arguments[1..] {
                    let (ty, copy) = (self.builder.type_of(value), self.copies.get(&value).copied());
                    stored.push(if ty.is_float() {
                        let tangent = self.or_zero(value)?;
                        self.builder.float_as(tangent, ty)
                    } else {
                        copy.unwrap_or_else(|| self.builder.constant(ty, 0))
                    });
                }
                self.builder.effect(op, &stored);
                return Ok(());
            }
            Op::Load(..) if has_tangent => {
                let (ty, shadow) = (self.builder.type_of(results[0]), self.or_zero(arguments[0])?);
                let loaded = self.builder.emit(op, &[shadow], &vec![ty; results.len()]);
                if !ty.is_float() {
                    self.copies.extend(results.into_iter().zip(loaded));
                    return Ok(());
                }
                loaded.into_iter().map(|value| self.builder.float_as(value, tangent_type(ty))).collect()
            }
            _ if !is_active => return Ok(()),
            Op::Call(callee) => self.ruled_call(callee, &arguments, &results),
            _ => Values::from_slice(&[self.pure(op, &arguments, results[0])?]),
        };
        let active = results.into_iter().filter(|&result| self.activities.is_active(result));
        self.tangents.extend(active.zip(tangents));
        Ok(())
    }

    fn ruled_call(&mut self, callee: FunctionId, arguments: &[Value], results: &[Value]) -> Values {
        let rule = self.differentiator.rules[&callee];
        let types = self.module.functions[rule].results.clone();
        let slopes = self.builder.emit(Op::Call(rule), &[arguments, results].concat(), &types);
        let (terms, results) = (self.floats(arguments), self.floats(results));
        let tangent = |(&result, slopes): (&Value, &[Value])| {
            self.combination(tangent_type(self.builder.type_of(result)), &terms, &|_, number| {
                Some(slopes[number])
            })
        };
        results.iter().zip(slopes.chunks(terms.len())).map(tangent).collect()
    }

    fn recursive_call(&mut self, callee: FunctionId, mut call: Instruction) -> Result<(), NoDerivative> {
        let active: Vec<_> =
            call.arguments.iter().map(|argument| self.tangents.contains_key(argument)).collect();
        call.op = Op::Call(self.differentiator.tangent(self.module, callee, &active)?);
        let tangents: Vec<_> =
            call.arguments.iter().filter_map(|argument| self.tangents.get(argument)).copied().collect();
        call.arguments.extend(tangents);
        for result in self.floats(&call.results) {
            let tangent = self.builder.function.new_value(tangent_type(self.builder.type_of(result)));
            self.tangents.insert(result, tangent);
            call.results.push(tangent);
        }
        self.builder.function.blocks[self.builder.block].instructions.push(call);
        Ok(())
    }

    /// The tangent of an active result of an instruction that has no effect.
    fn pure(&mut self, op: Op, arguments: &[Value], result: Value) -> Result<Value, NoDerivative> {
        use BinaryOp::{Add, CopySign, DivFloat, MaxFloat, MinFloat, Mul, Sub};
        let ty = tangent_type(self.builder.type_of(result));
        let sign = |builder: &mut Builder, value: Value| {
            let one = builder.float(ty, 1.0);
            builder.binary(CopySign, one, value)
        };
        Ok(match op {
            Op::SlotAddress(slot) => {
                let slots = &mut self.builder.function.slots;
                let shadow = *self.shadows.entry(slot).or_insert_with(|| slots.push(slots[slot]));
                self.builder.value(Op::SlotAddress(shadow), &[], ty)
            }
            Op::Offset | Op::ToGeneric(_) | Op::FromGeneric(_) => {
                let shadow = self.or_zero(arguments[0])?;
                self.builder.value(op, &[&[shadow], &arguments[1..]].concat(), ty)
            }
            Op::Select => {
                let (if_true, if_false) = (self.or_zero(arguments[1])?, self.or_zero(arguments[2])?);
                self.builder.select(arguments[0], if_true, if_false)
            }
            Op::Binary(MinFloat | MaxFloat) => {
                let is_first = self.builder.compare(Comparison::Equal, result, arguments[0]);
                self.pure(Op::Select, &[is_first, arguments[0], arguments[1]], result)?
            }
            Op::Convert(_) | Op::Binary(Add) => self.combination(ty, arguments, &|_, _| None),
            Op::Unary(UnaryOp::Negate) | Op::Binary(Sub) => {
                self.combination(ty, arguments, &|builder, number| {
                    (number + 1 == arguments.len()).then(|| builder.float(ty, -1.0))
                })
            }
            Op::Binary(Mul) | Op::MulAdd => {
                self.combination(ty, arguments, &|_, number| (number < 2).then(|| arguments[1 - number]))
            }
            Op::Binary(DivFloat) => {
                let slope = |builder: &mut Builder, number| {
                    (number == 1).then(|| builder.unary(UnaryOp::Negate, result))
                };
                let numerator = self.combination(ty, arguments, &slope);
                self.builder.binary(DivFloat, numerator, arguments[1])
            }
            Op::Unary(UnaryOp::Sqrt) | Op::Approximate(Approximation::Sqrt) => {
                let (tangent, twice) =
                    (self.or_zero(arguments[0])?, self.builder.binary(Add, result, result));
                self.builder.binary(DivFloat, tangent, twice)
            }
            Op::Unary(UnaryOp::Abs) => self.combination(ty, arguments, &|builder, _| {
                let (zero, sign) = (builder.float(ty, 0.0), sign(builder, arguments[0]));
                let is_zero = builder.compare(Comparison::Equal, arguments[0], zero);
                Some(builder.select(is_zero, zero, sign))
            }),
            Op::Binary(CopySign) => self.combination(ty, &arguments[..1], &|builder, _| {
                let [first, second] = [arguments[0], arguments[1]].map(|value| sign(builder, value));
                Some(builder.binary(Mul, first, second))
            }),
            Op::Approximate(function) => self.combination(ty, arguments, &|builder, _| {
                Some(approximate_slope(builder, function, arguments[0], result))
            }),
            _ => unreachable!("no other instruction gives an active value"),
        })
    }
}

/// The slope at `x`, where the function is `y`.
fn approximate_slope(builder: &mut Builder, function: Approximation, x: Value, y: Value) -> Value {
    use std::f64::consts::{LN_2, LOG2_E};
    let approximate = |builder: &mut Builder, function, value| {
        builder.value(Op::Approximate(function), &[value], Type::F32)
    };
    let (factor, value) = match function {
        Approximation::Reciprocal | Approximation::Tanh => (-1.0, builder.binary(BinaryOp::Mul, y, y)),
        Approximation::Sqrt => (0.5, approximate(builder, Approximation::Reciprocal, y)),
        Approximation::ReciprocalSqrt => (-0.5, builder.binary(BinaryOp::DivFloat, y, x)),
        Approximation::Exp2 => (LN_2, y),
        Approximation::Log2 => (LOG2_E, approximate(builder, Approximation::Reciprocal, x)),
        Approximation::Sin => (1.0, approximate(builder, Approximation::Cos, x)),
        Approximation::Cos => (-1.0, approximate(builder, Approximation::Sin, x)),
    };
    let [factor, addend] = [factor, if function == Approximation::Tanh { 1.0 } else { 0.0 }]
        .map(|number| builder.float(Type::F32, number));
    builder.value(Op::MulAdd, &[factor, value, addend], Type::F32)
}
