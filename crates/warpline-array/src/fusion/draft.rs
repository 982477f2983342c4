//! Writes out a group's demands as the steps of a kernel.

use warpline_lang::definition::Callee;
use warpline_lang::math;
use warpline_lang::program::TypeHandle;

use super::group::{DemandId, Group, Kind, MemberId, Source};
use super::planner::Planner;
use crate::graph::{Function, Operation, Operator};
use crate::space::Affine;
use crate::strategy::{Code, Combiner, Draft, Form, Output, Parameter, Step, StepId, Stream, Target};

/// What a launch passes for a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Argument {
    /// The address of a member's buffer.
    Buffer(MemberId),
    /// That of its first element.
    Elements(MemberId),
    Constant(MemberId),
}

/// Where a kernel's words come from.
#[derive(Default)]
pub(crate) struct Sources {
    pub arguments: Vec<Argument>,
    /// The members whose closures it calls.
    pub closures: Vec<MemberId>,
    /// The members that it computes along the way.
    pub fused: Vec<MemberId>,
    /// How many words the arguments and the closures take.
    pub words: usize,
    /// How many bytes the kernel reads and writes.
    pub bytes: usize,
}

struct Writer<'a> {
    planner: &'a Planner<'a>,
    group: &'a Group,
    steps: Vec<Option<StepId>>,
    draft: Draft,
    sources: Sources,
}

pub(super) fn write(planner: &Planner<'_>, group: &Group) -> (Draft, Sources) {
    let draft = Draft { space: group.space.clone(), ..Draft::default() };
    let mut writer =
        Writer { planner, group, steps: vec![None; group.demands.len()], draft, sources: Sources::default() };
    for output in &group.outputs {
        let (node, (demand, position)) =
            (planner.node(output.member), output.store.as_ref().expect("a kernel stores its outputs"));
        let (mut value, access) = (writer.step(*demand), writer.access(position));
        let mut target = Target::Access(access);
        if let Kind::Special(operands) = &group.kind {
            let operands: Vec<_> = operands.iter().map(|&operand| writer.step(operand)).collect();
            match node.operation() {
                Some(Operation::Scan(scan)) => {
                    let input = planner.node(planner.profiles[output.member].inputs[0]);
                    let combiner = writer.combiner(output.member, &scan.operator, input.element.handle);
                    let seed = operands[1..].try_into().ok();
                    writer.draft.form = Form::Scan { combiner, finish: scan.finish, rows: scan.rows, seed };
                }
                Some(Operation::Select) => writer.draft.form = Form::Select { mask: operands[1] },
                Some(&Operation::Scatter(update)) => {
                    (value, target) = (
                        operands[1],
                        Target::Scatter { position: writer.within(operands[0], output.member), update },
                    )
                }
                _ => {}
            }
        }
        if matches!(target, Target::Access(_)) {
            writer.draft.streams.push(Stream { access, size: node.element.size, len: node.len, load: None });
        } else {
            let scattered = group.space.len().saturating_mul(node.element.size);
            writer.sources.bytes = writer.sources.bytes.saturating_add(scattered);
        }
        writer.draft.expression.outputs.push(Output { element: node.element.handle, value, target });
    }
    writer.sources.bytes = writer.sources.bytes.saturating_add(writer.draft.streamed_bytes());
    (writer.draft, writer.sources)
}

impl Writer<'_> {
    fn access(&mut self, position: &Affine) -> usize {
        intern(&mut self.draft.accesses, self.group.space.resolve(position))
    }

    fn parameter(&mut self, argument: Argument) -> usize {
        let number = intern(&mut self.sources.arguments, argument);
        if number == self.draft.expression.parameters.len() {
            let (Argument::Buffer(member) | Argument::Elements(member) | Argument::Constant(member)) =
                argument;
            let (node, read_only) = (
                self.planner.node(member),
                self.group.outputs.iter().all(|output| output.reuses != Some(member)),
            );
            let (parameter, words) = match (argument, node.operation()) {
                (Argument::Constant(_), Some(Operation::Constant(words))) => {
                    (Parameter::Constant(node.element.handle), words.len())
                }
                _ => (Parameter::Buffer { element: node.element.handle, read_only }, 1),
            };
            self.draft.expression.parameters.push(parameter);
            self.sources.words += words;
        }
        number
    }

    fn code(&mut self, member: MemberId, function: &Function) -> Code {
        match function {
            &Function::Library { callee, blame, .. } => Code::Library(callee, blame),
            Function::Cotangent(of, _) => self.code(member, of),
            Function::User(closure, _) => {
                let number = intern(&mut self.sources.closures, member);
                if number == self.draft.expression.closures.len() {
                    self.draft.expression.closures.push(closure.input());
                    self.sources.words += closure.word_count();
                }
                Code::Closure(number)
            }
        }
    }

    fn combiner(&mut self, member: MemberId, operator: &Operator, element: TypeHandle) -> Combiner {
        Combiner { code: self.code(member, &operator.function), identity: operator.identity.clone(), element }
    }

    fn push(&mut self, step: Step) -> StepId {
        intern(&mut self.draft.expression.steps, step)
    }

    /// A position that is within a member, which is not empty. It has been checked, but maybe by an earlier kernel,
    /// and if that one failed then this one still runs, on any values.
    fn within(&mut self, position: StepId, member: MemberId) -> StepId {
        let last = self.access(&Affine::default().shifted(self.planner.node(member).len as i64 - 1));
        let operands = vec![position, self.push(Step::Position(last))];
        self.push(Step::Call {
            code: Code::Library(Callee::of(math::minimum::twin::<usize>), None),
            derivatives: Vec::new(),
            operands,
        })
    }

    /// Combines steps pairwise, which keeps both the chain of dependences and the rounding error short.
    fn combine(&mut self, code: Code, steps: &[StepId]) -> StepId {
        if let [only] = steps {
            return *only;
        }
        let (left, right) = steps.split_at(steps.len() / 2);
        let operands = vec![self.combine(code, left), self.combine(code, right)];
        self.push(Step::Call { code, derivatives: Vec::new(), operands })
    }

    fn step(&mut self, demand: DemandId) -> StepId {
        if let Some(step) = self.steps[demand] {
            return step;
        }
        let (member, group) = (self.group.demands[demand].member, self.group);
        let (node, source) = (self.planner.node(member), &group.demands[demand].source);
        if !matches!(source, Source::Load(_)) && self.planner.needs[member].home.is_none() {
            self.sources.fused.push(member);
        }
        let step = match source {
            Source::Undecided => unreachable!("every member has had its turn"),
            &Source::Same(other) => self.step(other),
            Source::Load(position) => {
                let (buffer, access) = (self.parameter(Argument::Buffer(member)), self.access(position));
                let step = self.push(Step::Load { buffer, access });
                self.draft.streams.push(Stream {
                    access,
                    size: node.element.size,
                    len: node.len,
                    load: Some((step, buffer)),
                });
                step
            }
            Source::Unroll(operands) | Source::Compute(operands) => {
                let operands: Vec<_> = operands.iter().map(|&operand| self.step(operand)).collect();
                let step = match node.operation().expect("what is computed is pending") {
                    Operation::Constant(_) => Step::Constant(self.parameter(Argument::Constant(member))),
                    Operation::Position => Step::Position(self.access(&group.demands[demand].position)),
                    Operation::Apply(function) => Step::Call {
                        code: self.code(member, function),
                        derivatives: function.derivatives(),
                        operands,
                    },
                    Operation::Fetch => {
                        let source = self.planner.profiles[member].inputs[0];
                        let fetched = group.evaluations(demand).min(self.planner.node(source).len);
                        self.sources.bytes =
                            self.sources.bytes.saturating_add(fetched.saturating_mul(node.element.size));
                        Step::Fetch {
                            buffer: self.parameter(Argument::Elements(source)),
                            position: self.within(operands[0], source),
                        }
                    }
                    Operation::Reduce(reduction) if matches!(source, Source::Unroll(_)) => {
                        let code = self.code(member, &reduction.operator.function);
                        let step = self.combine(code, &operands);
                        self.draft.expression.steps[step].clone()
                    }
                    Operation::Reduce(reduction) => Step::Reduce {
                        combiner: self.combiner(member, &reduction.operator, node.element.handle),
                        operand: operands[0],
                    },
                    _ => unreachable!("no other operation is computed along the way"),
                };
                self.draft.cost += usize::from(
                    node.operation().and_then(Operation::function).is_some_and(Function::is_costly),
                );
                self.push(step)
            }
        };
        self.steps[demand] = Some(step);
        step
    }
}

fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
