//! Random control flow.

use rand::Rng;
use warpline_ir::{BinaryOp, BlockId, Comparison, Edge, Op, Space, Terminator, Type, Unroll, Value};

use super::{Generator, INTEGERS, Theme};

impl Generator<'_> {
    /// An `if` with an `else`, whose arms give values of these types.
    pub(super) fn choose(
        &mut self,
        condition: Value,
        types: &[Type],
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let [if_true, if_false, join] = [(); 3].map(|()| self.builder.new_block());
        self.builder.branch(condition, if_true, if_false);
        for (block, taken) in [(if_true, true), (if_false, false)] {
            self.builder.block = block;
            let results = self.scope(|this| arm(this, taken));
            self.builder.jump(join, &results);
        }
        self.builder.block = join;
        types.iter().map(|&ty| self.builder.parameter(join, ty)).collect()
    }

    pub(super) fn when(&mut self, condition: Value, mut body: impl FnMut(&mut Self)) {
        self.choose(condition, &[], |this, taken| {
            if taken {
                body(this);
            }
            Vec::new()
        });
    }

    /// Goes on only if the condition holds.
    pub(super) fn require(&mut self, condition: Value, otherwise: Terminator) {
        let [rest, end] = [(); 2].map(|()| self.builder.new_block());
        self.builder.branch(condition, rest, end);
        self.builder.function.blocks[end].terminator = otherwise;
        self.builder.block = rest;
    }

    /// A condition that may use `&&` and `||`.
    fn short_circuit(&mut self) -> Value {
        let mut condition = self.condition();
        while self.chance(30) {
            let decides = self.chance(50);
            condition = self.choose(condition, &[Type::Bool], |this, taken| {
                vec![if taken == decides {
                    this.builder.constant(Type::Bool, taken.into())
                } else {
                    this.condition()
                }]
            })[0];
        }
        condition
    }

    pub(super) fn conditional(&mut self) {
        let types: Vec<Type> = (0..self.random.random_range(0..3)).map(|_| self.any_type()).collect();
        let (condition, is_pure) = (self.short_circuit(), self.chance(30));
        let results = self.choose(condition, &types, |this, _| {
            if !is_pure {
                this.statements();
            }
            types.iter().map(|&ty| this.expression(ty)).collect()
        });
        self.values.extend(results);
    }

    /// Makes an `Option` and matches on it. Its tag and payload stay in scope.
    pub(super) fn option(&mut self) {
        let (condition, ty) = (self.short_circuit(), self.any_type());
        let parts = self.choose(condition, &[Type::I8, ty], |this, taken| {
            this.statements();
            vec![this.builder.constant(Type::I8, taken.into()), this.value(ty)]
        });
        self.values.extend(&parts);
        self.compute();
        let is_some = self.builder.compare_constant(Comparison::Equal, parts[0], 1);
        self.when(is_some, |this| {
            this.print();
            this.statements();
        });
    }

    /// A conditional `continue`, `break`, `return`, exit or panic.
    pub(super) fn escape(&mut self) {
        let condition = self.short_circuit();
        self.when(condition, |this| {
            match (this.random.random_range(0..4), this.loops.len()) {
                (0, 0) => this.builder.terminate(Terminator::Exit),
                (1, 0) => {
                    let failure =
                        Terminator::Fail(this.message(), [this.value(Type::I64)].into_iter().collect());
                    this.builder.terminate(failure);
                }
                (_, 0) | (0, _) => this.leave(),
                _ => {
                    let target = this.pick(&this.loops.concat());
                    this.builder.jump(target, &[]);
                }
            }
            this.builder.block = this.builder.new_block();
        });
    }

    pub(super) fn loop_header(&mut self) -> BlockId {
        let header = self.builder.new_block();
        let requests = [Unroll::Full, Unroll::By(1), Unroll::By(2), Unroll::By(3)];
        self.builder.function.blocks[header].unroll =
            if self.chance(30) { self.pick(&requests) } else { Unroll::Auto };
        header
    }

    /// A number that is most often small, and either constant or not.
    fn small(&mut self, ty: Type, mask: u64) -> Value {
        if self.chance(40) {
            return self.builder.constant(ty, self.random.random_range(0..=mask));
        }
        let value = self.value(ty);
        if self.chance(15) { value } else { self.builder.binary_constant(BinaryOp::And, value, mask) }
    }

    /// The low end, the high end and the step of a loop.
    fn loop_bounds(&mut self, ty: Type) -> [Value; 3] {
        if self.theme == Theme::Loops {
            let [low, high, step] = [(); 3].map(|()| self.invariant(ty));
            let [length, small_step] = [[2, 3, 4, 8, 40], [1, 1, 1, 2, 3]].map(|choices| self.pick(&choices));
            let high =
                if self.chance(40) { self.builder.binary_constant(BinaryOp::Add, low, length) } else { high };
            return [low, high, if self.chance(60) { self.builder.constant(ty, small_step) } else { step }];
        }
        let low = if self.chance(25) { self.value(ty) } else { self.small(ty, 3) };
        let mut high = self.small(ty, 15);
        if self.chance(40) {
            high = self.builder.binary(BinaryOp::Add, low, high);
        }
        let step = if self.chance(55) { self.builder.constant(ty, 1) } else { self.small(ty, 3) };
        let step =
            if self.chance(90) { self.builder.binary_constant(BinaryOp::MaxUnsigned, step, 1) } else { step };
        [low, high, step]
    }

    /// A `for` loop, up or down, whose counters are in memory and may wrap.
    pub(super) fn counted_loop(&mut self) {
        use Comparison::*;
        let (ty, rises) = (self.pick(&INTEGERS), self.chance(75));
        let [low, high, step] = self.loop_bounds(ty);
        let (other_type, other_step) = (self.pick(&INTEGERS), self.pick(&[1, 2, u64::MAX]));
        let other_start = self.small(other_type, 15);
        let [counter, other] = [if rises { low } else { high }, other_start].map(|start| {
            let address = self.builder.slot(8, 8);
            self.builder.store(Space::Local, address, start);
            address
        });
        let [header, body, exit] = [self.loop_header(), self.builder.new_block(), self.builder.new_block()];
        self.builder.jump(header, &[]);
        self.builder.block = header;
        let index = self.builder.load(Space::Local, ty, counter);
        let comparison = self.pick(&[
            LessUnsigned,
            LessUnsigned,
            LessUnsigned,
            LessSigned,
            LessEqualUnsigned,
            LessEqualSigned,
        ]);
        let (lesser, greater) = if rises { (index, high) } else { (low, index) };
        let goes_on = self.builder.compare(comparison, lesser, greater);
        self.builder.branch(goes_on, body, exit);

        self.builder.block = body;
        let op = match (rises, self.chance(8)) {
            (true, false) => BinaryOp::Add,
            (true, true) => BinaryOp::ShiftLeft,
            (false, false) => BinaryOp::Sub,
            (false, true) => BinaryOp::ShiftRightUnsigned,
        };
        let mut next = self.builder.binary(op, index, step);
        if self.chance(25) {
            let (near_miss, other_end) = (self.integer_comparison(), self.value(ty));
            let overflow = self.pick(&[LessUnsigned, LessUnsigned, LessSigned, near_miss]);
            let overflows = self.builder.compare(overflow, next, index);
            let end = self.pick(&[high, high, other_end]);
            next = self.builder.select(overflows, end, next);
        }
        self.builder.store(Space::Local, counter, next);
        let other_index = self.builder.load(Space::Local, other_type, other);
        let other_next = self.builder.binary_constant(BinaryOp::Add, other_index, other_step);
        self.builder.store(Space::Local, other, other_next);
        self.loops.push([header, exit]);
        self.scope(|this| {
            this.values.extend([low, high, other_index, next, index]);
            if this.chance(40) {
                let (counter, signed) = (this.pick(&[index, index, next, other_index]), this.chance(40));
                this.strided_by(counter, signed);
            }
            if this.theme == Theme::Loops {
                while this.chance(55) {
                    let counter = this.pick(&[index, index, next, other_index]);
                    this.check_against_limit(counter);
                }
                return this.print();
            }
            while this.chance(50) {
                let counter = this.pick(&[index, index, next, other_index]);
                this.indexed_by(counter);
            }
            if this.chance(70) {
                this.statements();
            }
        });
        self.loops.pop();
        self.builder.jump(header, &[]);
        self.builder.block = exit;
        self.values.push(index);
    }

    /// A cycle of three blocks that can be entered at two.
    pub(super) fn tangle(&mut self) {
        let blocks = [(); 3].map(|()| self.builder.new_block());
        let exit = self.builder.new_block();
        let edge = |block, arguments: &[Value]| Edge { block, arguments: arguments.into() };
        let (condition, start) =
            (self.condition(), [self.builder.constant(Type::I32, 0), self.value(Type::I32)]);
        self.builder
            .terminate(Terminator::Branch(condition, [edge(blocks[0], &start), edge(blocks[1], &start)]));
        for (index, &block) in blocks.iter().enumerate() {
            self.builder.block = block;
            let [count, carried] = [Type::I32; 2].map(|ty| self.builder.parameter(block, ty));
            self.scope(|this| {
                this.values.extend([count, carried]);
                this.statements();
                let next = [this.builder.binary_constant(BinaryOp::Add, count, 1), this.value(Type::I32)];
                let goes_on = this.builder.compare_constant(Comparison::LessUnsigned, count, 5);
                let message = this.message();
                this.builder.effect(Op::Print(message), &next);
                let edges = [edge(blocks[(index + 1) % 3], &next), edge(exit, &next[1..])];
                this.builder.terminate(Terminator::Branch(goes_on, edges));
            });
        }
        self.builder.block = exit;
        self.values.push(self.builder.parameter(exit, Type::I32));
    }
}
