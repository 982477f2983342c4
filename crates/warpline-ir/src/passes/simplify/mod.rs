//! The simplifier: one walk of the dominator tree that folds constants, applies identities, numbers
//! values, decides branches and reuses loads, each helping the others.
//!
//! Every pure instruction is rebuilt through [`Simplifier::build`], and so are the parts of whatever
//! a rule replaces it with. A rule may rely on the [`Facts`] of the place where it stands: its
//! result is used only where that place dominates.

mod addresses;
mod algebra;
mod comparisons;
mod division;
mod facts;
mod induction;
mod memory;
mod narrow;
mod prove;
mod range;

use rustc_hash::FxHashMap;

use self::facts::Facts;
pub(super) use self::induction::Invariants;
use self::memory::Memory;
pub(super) use self::narrow::narrow_parameters;
use self::range::Range;
use super::edit::{Substitution, remove_unreachable};
use super::expression::Expression;
use crate::flow::Flow;
use crate::{
    BinaryOp, BlockId, Edge, Function, Global, GlobalId, Instruction, LocationId, Table, Terminator, Type,
    UnaryOp, Value, Values, evaluate,
};

/// Which form the simplifier aims for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The one that is easiest to analyse.
    Canonical,
    /// The one that runs fastest: 32-bit arithmetic, no division by a constant, and no branch that
    /// only states a fact.
    Final,
}

/// Simplifies a function, leaving dead code behind. Returns whether another walk could find more.
pub(super) fn run(
    function: &mut Function,
    globals: &Table<GlobalId, Global>,
    invariants: &mut Invariants,
    stage: Stage,
) -> bool {
    let flow = Flow::new(function);
    let mut simplifier = Simplifier {
        facts: Facts::new(function),
        numbers: FxHashMap::with_capacity_and_hasher(function.size(), Default::default()),
        arrivals: vec![Arrival::default(); function.blocks.len()].into(),
        function,
        globals,
        invariants,
        stage,
        flow: &flow,
        replaced: Substitution::default(),
        memory: Memory::default(),
        block: Function::ENTRY,
        location: None,
        output: Vec::new(),
        edges_changed: false,
        joins_changed: false,
    };
    let mut scopes = Vec::new();
    for block in flow.dominator_preorder() {
        while let Some((_, mark)) = scopes.pop_if(|(scope, _)| !flow.dominates(*scope, block)) {
            simplifier.facts.rewind(mark);
        }
        scopes.push((block, simplifier.facts.mark()));
        if simplifier.enter(block) {
            simplifier.body();
            simplifier.terminator();
        }
    }
    let Simplifier { edges_changed, joins_changed, .. } = simplifier;
    if edges_changed {
        remove_unreachable(function);
    }
    invariants.conclude() | joins_changed
}

/// What the edges that can be taken into a block, among those seen so far, have in common.
#[derive(Clone, Default)]
struct Arrival {
    edges: usize,
    /// Each parameter's argument, or the parameter itself where the edges disagree.
    arguments: Values,
    /// What the branch has shown, if there is just one edge.
    condition: Option<(Value, bool)>,
    /// What memory is known to hold, if there is just one edge.
    contents: memory::Contents,
    is_visited: bool,
}

struct Simplifier<'a> {
    function: &'a mut Function,
    globals: &'a Table<GlobalId, Global>,
    invariants: &'a mut Invariants,
    stage: Stage,
    flow: &'a Flow,
    facts: Facts,
    /// The latest value of each expression. Once it fails to dominate the walk, it never does again.
    numbers: FxHashMap<Expression, (Value, BlockId)>,
    replaced: Substitution,
    memory: Memory,
    arrivals: Table<BlockId, Arrival>,
    block: BlockId,
    location: Option<LocationId>,
    /// The new body of the current block.
    output: Vec<Instruction>,
    edges_changed: bool,
    /// Whether a block lost a predecessor, and so may have gained a dominator.
    joins_changed: bool,
}

impl Simplifier<'_> {
    /// Takes in what the edges into a block have shown. Returns whether it can be reached.
    fn enter(&mut self, block: BlockId) -> bool {
        self.block = block;
        let sources = self.flow.predecessors(block);
        let later = || sources.iter().filter(|&&source| !self.arrivals[source].is_visited);
        let (back_edges, is_irreducible) =
            (later().count(), later().any(|&it| !self.flow.dominates(block, it)));
        let arrival =
            std::mem::replace(&mut self.arrivals[block], Arrival { is_visited: true, ..Arrival::default() });
        if arrival.edges == 0 && !is_irreducible {
            return block == Function::ENTRY;
        }
        self.joins_changed |= arrival.edges + back_edges < sources.len();
        self.memory.contents = if back_edges == 0 { arrival.contents } else { Vec::new() };
        if let Some((condition, outcome)) = arrival.condition.filter(|_| !is_irreducible) {
            self.facts.assume(condition, outcome);
        }
        for index in 0..self.function.blocks[block].parameters.len() {
            let parameter = self.function.blocks[block].parameters[index];
            let agreed =
                arrival.arguments.get(index).copied().filter(|&it| it != parameter && !is_irreducible);
            if back_edges > 0 {
                let range = self.facts.range(parameter);
                self.facts.define(parameter, Expression::Opaque, Range::full(range.ty()));
                if range.ty().is_integer() {
                    self.invariants.enter(&mut self.facts, parameter, range, agreed);
                }
            } else if let Some(argument) = agreed {
                self.replaced.replace(parameter, argument);
            }
        }
        true
    }

    fn body(&mut self) {
        let mut instructions = std::mem::take(&mut self.function.blocks[self.block].instructions);
        self.output.reserve(instructions.len());
        for mut instruction in instructions.drain(..) {
            self.location = instruction.location;
            instruction.arguments.iter_mut().for_each(|value| *value = self.operand(*value));
            match Expression::of(self.function, &instruction) {
                Expression::Opaque => self.effect(instruction),
                expression => {
                    let result = instruction.results[0];
                    let value = self.build_as(expression, Some(result));
                    if value != result {
                        self.replaced.replace(result, value);
                    }
                }
            }
        }
        self.function.blocks[self.block].instructions = std::mem::replace(&mut self.output, instructions);
    }

    fn terminator(&mut self) {
        let mut terminator = std::mem::take(&mut self.function.blocks[self.block].terminator);
        terminator.map_uses(|value| self.replaced.resolve(value));
        let terminator = match terminator {
            Terminator::Branch(mut condition, mut edges) => {
                if let Expression::Unary(UnaryOp::Not, opposite) = self.facts.expression(condition) {
                    (condition, self.edges_changed) = (opposite, true);
                    edges.reverse();
                }
                self.branch(condition, edges)
            }
            Terminator::Jump(mut edge) => {
                self.follow(&mut edge, None);
                Terminator::Jump(edge)
            }
            other => other,
        };
        self.function.blocks[self.block].terminator = terminator;
    }

    fn branch(&mut self, condition: Value, mut edges: [Edge; 2]) -> Terminator {
        let is_impossible = |edge: &Edge| {
            let block = &self.function.blocks[edge.block];
            let is_empty = block.instructions.is_empty() && edge.block != self.block;
            self.stage == Stage::Final && is_empty && block.terminator == Terminator::Unreachable
        };
        let stated = edges.iter().position(is_impossible).map(|index| index == 1);
        if let Some(outcome) = self.facts.constant(condition).map(|bits| bits != 0).or(stated) {
            let mut edge = edges[usize::from(!outcome)].clone();
            self.follow(&mut edge, Some((condition, outcome)));
            self.edges_changed = true;
            return Terminator::Jump(edge);
        }
        self.follow(&mut edges[0], Some((condition, true)));
        self.follow(&mut edges[1], Some((condition, false)));
        Terminator::Branch(condition, edges)
    }

    /// Tells an edge's target what is known along it.
    fn follow(&mut self, edge: &mut Edge, condition: Option<(Value, bool)>) {
        let mark = self.facts.mark();
        if let Some((condition, outcome)) = condition.filter(|_| !edge.arguments.is_empty()) {
            self.facts.assume(condition, outcome);
        }
        for (index, argument) in edge.arguments.iter_mut().enumerate() {
            let parameter = self.function.blocks[edge.block].parameters[index];
            let arrival = &self.arrivals[edge.block];
            if arrival.is_visited {
                self.invariants.repeat(&self.facts, parameter, *argument);
                continue;
            }
            let range = self.facts.range(*argument);
            let range = if arrival.edges == 0 { range } else { range.union(self.facts.range(parameter)) };
            self.facts.define(parameter, Expression::Opaque, range);
            // Constant conditions are what jump threading looks for.
            if range.ty() == Type::Bool {
                *argument = self.operand(*argument);
            }
        }
        self.facts.rewind(mark);
        let arrival = &mut self.arrivals[edge.block];
        arrival.edges += 1;
        if arrival.edges == 1 {
            (arrival.arguments, arrival.condition) = (edge.arguments.clone(), condition);
            arrival.contents.clone_from(&self.memory.contents);
        } else {
            (arrival.condition, arrival.contents) = (None, Vec::new());
            let parameters = &self.function.blocks[edge.block].parameters;
            for ((agreed, argument), &parameter) in
                arrival.arguments.iter_mut().zip(&edge.arguments).zip(parameters)
            {
                *agreed = if agreed == argument { *agreed } else { parameter };
            }
        }
    }

    /// What stands for a value here.
    fn operand(&mut self, value: Value) -> Value {
        let value = self.replaced.resolve(value);
        match self.facts.constant(value) {
            Some(bits) if self.function.as_constant(value).is_none() => {
                self.constant(self.facts.ty(value), bits)
            }
            _ => value,
        }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let value = self.function.constant(ty, bits);
        self.facts.adopt(self.function);
        value
    }

    /// A value that equals the expression here, from as few new instructions as the rules allow.
    fn build(&mut self, expression: Expression) -> Value {
        self.build_as(expression, None)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.build(Expression::Binary(op, a, b))
    }

    fn binary_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.constant(self.facts.ty(a), bits);
        self.binary(op, a, b)
    }

    /// `name` is the value to define, if the expression has to be computed as it stands.
    fn build_as(&mut self, expression: Expression, name: Option<Value>) -> Value {
        let ty = expression.result_type(self.function);
        if let Some(bits) = self.fold(expression) {
            return self.constant(ty, bits);
        }
        let expression = self.order_arguments(expression);
        let range = self.facts.range_of(expression, ty);
        if let Some(bits) = range.constant() {
            return self.constant(ty, bits);
        }
        if let Some(value) = self.rewrite(expression, range) {
            return value;
        }
        let (value, home) = self.numbers.entry(expression).or_insert((Value(u32::MAX), self.block));
        if *value != Value(u32::MAX) && self.flow.dominates(*home, self.block) {
            let value = *value;
            self.facts.refine(value, range);
            return value;
        }
        (*value, *home) = (name.unwrap_or_else(|| self.function.new_value(ty)), self.block);
        self.facts.adopt(self.function);
        self.facts.define(*value, expression, range);
        self.output.push(expression.instruction(*value, self.location));
        *value
    }

    /// The value that already computes an expression here.
    fn find(&self, expression: Expression) -> Option<Value> {
        let &(value, home) = self.numbers.get(&expression)?;
        self.flow.dominates(home, self.block).then_some(value)
    }

    fn fold(&self, expression: Expression) -> Option<u64> {
        let (bits, ty) = (|value| self.facts.constant(value), |value| self.facts.ty(value));
        Some(match expression {
            Expression::Unary(op, a) => evaluate::unary(op, ty(a), bits(a)?),
            Expression::Binary(op, a, b) => evaluate::binary(op, ty(a), bits(a)?, bits(b)?)?,
            Expression::MulAdd(a, b, c) => evaluate::mul_add(ty(a), bits(a)?, bits(b)?, bits(c)?),
            Expression::Compare(op, a, b) => evaluate::compare(op, ty(a), bits(a)?, bits(b)?).into(),
            Expression::Convert(op, a, to) => evaluate::convert(op, ty(a), to, bits(a)?),
            _ => return None,
        })
    }

    /// Applies the first rule that fits an expression whose result lies in `range`.
    fn rewrite(&mut self, expression: Expression, range: Range) -> Option<Value> {
        match expression {
            Expression::Unary(op, a) => self.rewrite_unary(op, a),
            Expression::Binary(op, a, b) if range.ty().is_float() => self.rewrite_float(op, a, b),
            Expression::Binary(op, a, b) => self
                .rewrite_integer(op, a, b)
                .or_else(|| self.narrow_binary(op, a, b, range))
                .or_else(|| self.divide_by_constant(op, a, b, range)),
            Expression::Compare(op, a, b) => self.rewrite_comparison(op, a, b),
            Expression::Select(condition, a, b) => self.rewrite_select(condition, a, b),
            Expression::Convert(op, a, to) => self.rewrite_conversion(op, a, to),
            Expression::Offset(address, bytes) => self.rewrite_offset(address, bytes),
            Expression::FromGeneric(space, address) => self.address_in(space, address),
            _ => None,
        }
    }
}
