//! The code for an expression's steps: loads, calls and stores.
//!
//! Calls that change at the same points form a *class*, which is one function. So a value that is the same for
//! a packet or a row is computed once for it. And since the driver's compiler takes time in proportion to the
//! code, a long function is called for each point and not copied.

use warpline_ir::{self as ir, Access, Inline, Type};
use warpline_lang::lower::{Instance, Lowered, Lowering, Place, Value};
use warpline_lang::ty::{Role, Ty};

use super::emitter::{Cell, Emitter, Item, Key};
use crate::strategy::{Blueprint, Code, Lanes, Reduce, Run, Step, StepId, Strategy, Target};

/// The most steps, summed over a thread's points, that are written out where a strategy wants speed over size.
const MOST_INLINED_STEPS: usize = 512;

/// The bit of the coordinate along a row, in a [`Variation`] of a reduction or a scan.
pub(super) const ALONG: u32 = 1 << 1;

/// When a step's value changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Variation {
    /// A bit for each coordinate that it depends on.
    pub axes: u32,
    /// How many of a packet's points share it.
    period: usize,
    /// How many rounds of reductions it waits for.
    pub stage: usize,
}

pub(super) struct Classes {
    pub variations: Vec<Variation>,
    functions: Vec<(Variation, Instance)>,
    inline: Inline,
}

impl Classes {
    pub fn new(Blueprint { expression, indexing, strategy, .. }: &Blueprint) -> Self {
        let mut variations = Vec::<Variation>::new();
        for (step, stage) in expression.steps.iter().zip(expression.stages()) {
            let (axes, period) = match *step {
                Step::Load { access, .. } | Step::Position(access) => {
                    (indexing.access(access).axes, indexing.access(access).run.period())
                }
                Step::Reduce { .. } => (
                    1,
                    if matches!(strategy, Strategy::Reduce(Reduce { is_across: true, .. })) {
                        1
                    } else {
                        indexing.width
                    },
                ),
                _ => {
                    let operands = step.operands().iter().map(|&operand| variations[operand]);
                    operands.fold((0, indexing.width), |(axes, period), other| {
                        (axes | other.axes, period.min(other.period))
                    })
                }
            };
            variations.push(Variation { axes, period, stage });
        }
        // These hold many values in registers, which a call would have to save.
        let points = match strategy {
            Strategy::Reduce(reduce) if reduce.is_resident || reduce.is_staged => {
                Some(reduce.cells * indexing.width)
            }
            Strategy::Tiles(_) | Strategy::Scan(_) | Strategy::Columns(_) | Strategy::Select(_) => Some(32),
            Strategy::Lanes(_) | Strategy::Bands(_) => Some(4),
            // The driver's compiler moves nothing out of a loop through a call.
            Strategy::Line(line) if line.stretch.is_some() => Some(2 * indexing.width),
            _ => None,
        };
        let is_inlined =
            points.is_some_and(|points| points * expression.steps.len() <= 2 * MOST_INLINED_STEPS);
        Self {
            variations,
            functions: Vec::new(),
            inline: if is_inlined { Inline::Auto } else { Inline::Sparingly },
        }
    }
}

/// Calls a function, given the kernel's closures.
pub(super) fn call(
    lowering: &mut Lowering,
    code: Code,
    closures: &[Value],
    operands: &[Value],
) -> Lowered<Value> {
    match code {
        Code::Library(callee, blame) => lowering.blaming(blame, |lowering| lowering.call(callee, operands)),
        Code::Closure(number) => lowering.invoke_on_elements(closures[number].clone().into(), operands),
    }
}

/// [`call`] for a function's derivative, of any order.
fn call_derivative(
    lowering: &mut Lowering,
    code: Code,
    derivatives: &[usize],
    closures: &[Value],
    operands: &[Value],
) -> Lowered<Value> {
    let Some(((&wanted, earlier), (of_result, operands))) =
        derivatives.split_last().zip(operands.split_last())
    else {
        return call(lowering, code, closures, operands);
    };
    lowering.cotangent(&[operands, closures].concat(), wanted, of_result, &mut |lowering, arguments| {
        let (operands, closures) = arguments.split_at(operands.len());
        call_derivative(lowering, code, earlier, closures, operands)
    })
}

/// The `count` elements that start `skipped` after a position in a buffer, and the alignment that they have.
pub(super) fn elements_at(
    lowering: &mut Lowering,
    buffer: &Value,
    position: ir::Value,
    skipped: usize,
    count: usize,
) -> (Place, usize) {
    let element = Place::behind(buffer).ty;
    let (position, size) = (lowering.builder.resize(position, Type::I64, false), element.layout().size);
    let address = lowering.advance(buffer.part(), &element, position);
    let address = lowering.builder.offset_constant(address, (skipped * size) as u64);
    // Buffers are aligned beyond any access, so only the distance from the start counts.
    (Place::new(element.array(count), address), 1 << (size * count).max(1).trailing_zeros())
}

/// A buffer of so many elements in shared memory, which is aligned beyond any access too.
pub(super) fn room(lowering: &mut Lowering, element: Ty, len: usize) -> Value {
    Value::single(element.clone().pointer(), lowering.shared(&element.array(len)).address)
}

pub(super) fn load(
    lowering: &mut Lowering,
    buffer: &Value,
    position: ir::Value,
    skipped: usize,
    count: usize,
) -> Vec<Value> {
    let (place, align) = elements_at(lowering, buffer, position, skipped, count);
    lowering.load_aligned(&place, align, Access::Plain).members()
}

pub(super) fn store(
    lowering: &mut Lowering,
    buffer: &Value,
    position: ir::Value,
    skipped: usize,
    values: &[Value],
) {
    let (place, align) = elements_at(lowering, buffer, position, skipped, values.len());
    lowering.store_aligned(&place, align, &Value::assemble(place.ty.clone(), values));
}

impl Emitter<'_> {
    fn key(&self, step: StepId, cell: &Cell, point: usize) -> Key {
        let Variation { axes, period, .. } = self.classes.variations[step];
        Key::new(Item::Step(step), axes, cell, point - point % period)
    }

    /// Gives a step the value that a strategy has found for it.
    pub fn provide(&mut self, step: StepId, cell: &Cell, point: usize, value: Value) {
        self.known.insert(self.key(step, cell, point), value);
    }

    /// Which steps some others are computed from, short of going through a reduction. It includes those.
    pub fn beneath(&self, roots: &[StepId]) -> Vec<StepId> {
        let steps = &self.blueprint.expression.steps;
        let mut is_needed = vec![false; steps.len()];
        roots.iter().for_each(|&root| is_needed[root] = true);
        for (number, step) in steps.iter().enumerate().rev() {
            if is_needed[number] && !matches!(step, Step::Reduce { .. }) {
                step.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        (0..steps.len()).filter(|&step| is_needed[step]).collect()
    }

    pub fn loads_beneath(&self, roots: &[StepId]) -> Vec<StepId> {
        let mut steps = self.beneath(roots);
        steps.retain(|&step| matches!(self.blueprint.expression.steps[step], Step::Load { .. }));
        steps
    }

    /// The steps' values at each point of each cell. All the loads come first, so that they overlap.
    pub fn values(&mut self, steps: &[StepId], cells: &[Cell]) -> Lowered<Vec<Vec<Vec<Value>>>> {
        self.values_in_turn(&self.loads_beneath(steps), cells)?;
        self.values_in_turn(steps, cells)
    }

    /// Computes beforehand what some steps need that is the same all along a row.
    pub fn hoist(&mut self, steps: &[StepId], row: &Cell) -> Lowered<()> {
        let is_along = |&step: &StepId| self.classes.variations[step].axes & ALONG != 0;
        let users = self.beneath(steps).into_iter().filter(is_along);
        let operands = users.flat_map(|user| self.blueprint.expression.steps[user].operands()).chain(steps);
        let constant: Vec<_> = operands.copied().filter(|step| !is_along(step)).collect();
        self.values(&constant, std::slice::from_ref(row)).map(drop)
    }

    fn values_in_turn(&mut self, steps: &[StepId], cells: &[Cell]) -> Lowered<Vec<Vec<Vec<Value>>>> {
        let mut all = vec![vec![Vec::new(); cells.len()]; steps.len()];
        for (number, cell) in cells.iter().enumerate() {
            for (values, &step) in all.iter_mut().zip(steps) {
                for point in 0..cell.width {
                    values[number].push(self.value(step, cell, point)?);
                }
            }
        }
        Ok(all)
    }

    pub fn value(&mut self, step: StepId, cell: &Cell, point: usize) -> Lowered<Value> {
        let (key, indexing) = (self.key(step, cell, point), &self.blueprint.indexing);
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        match self.blueprint.expression.steps[step] {
            Step::Constant(parameter) => return Ok(self.parameters[parameter].clone()),
            Step::Position(access) => {
                let position = self.index(indexing.accesses[access], cell, point);
                return Ok(Value::single(
                    Ty::INDEX,
                    self.lowering.builder.resize(position, Type::I64, false),
                ));
            }
            Step::Load { buffer, access } => {
                let (first, skipped, count) = match indexing.access(access).run {
                    Run::Aligned => (0, 0, cell.width),
                    Run::Adjacent => (0, point, 1),
                    Run::Repeats(_) => (point, 0, 1),
                };
                let (anchor, distance) = indexing.anchors[access];
                let position = self.index(anchor, cell, first);
                for (number, value) in
                    load(self.lowering, &self.parameters[buffer], position, distance + skipped, count)
                        .into_iter()
                        .enumerate()
                {
                    self.provide(step, cell, first + skipped + number, value);
                }
            }
            Step::Call { .. } | Step::Fetch { .. } => {
                self.call_class(self.classes.variations[step], cell, point)?
            }
            Step::Reduce { .. } => unreachable!("a strategy provides a reduction before the next stage"),
        }
        Ok(self.known[&key].clone())
    }

    /// Computes all the steps of a class.
    fn call_class(&mut self, class: Variation, cell: &Cell, point: usize) -> Lowered<()> {
        let steps = &self.blueprint.expression.steps;
        let is_own = |step: &StepId| {
            self.classes.variations[*step] == class
                && matches!(steps[*step], Step::Call { .. } | Step::Fetch { .. })
        };
        let own: Vec<_> = (0..steps.len()).filter(is_own).collect();
        let mut inputs: Vec<_> = own
            .iter()
            .flat_map(|&step| steps[step].operands())
            .copied()
            .filter(|step| !is_own(step))
            .collect();
        inputs.sort_unstable();
        inputs.dedup();
        // What only the class itself uses stays inside it.
        let is_inner = |step: StepId| {
            let users = || (0..steps.len()).filter(move |&user| steps[user].operands().contains(&step));
            users().next().is_some() && users().all(|user| is_own(&user)) && !self.is_used_by_strategy(step)
        };
        let results: Vec<_> = own.iter().copied().filter(|&step| !is_inner(step)).collect();

        let mut arguments =
            inputs.iter().map(|&input| self.value(input, cell, point)).collect::<Lowered<Vec<_>>>()?;
        let (mut buffers, mut closures) = (Vec::new(), Vec::new());
        for &step in &own {
            match steps[step] {
                Step::Fetch { buffer, .. } => buffers.push(self.parameters[buffer].clone()),
                Step::Call { code: Code::Closure(number), .. } => {
                    closures.push(self.closures[number].clone())
                }
                _ => {}
            }
        }
        let closures_start = arguments.len() + buffers.len();
        arguments.extend(buffers.into_iter().chain(closures));
        if !self.classes.functions.iter().any(|known| known.0 == class) {
            let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
            let function = self.lowering.generated_function(
                "element",
                self.classes.inline,
                &types,
                |lowering, arguments| {
                    let mut values = vec![Value::unit(); steps.len()];
                    inputs
                        .iter()
                        .zip(arguments)
                        .for_each(|(&input, argument)| values[input] = argument.clone());
                    let (mut buffers, mut closures) =
                        (arguments[inputs.len()..].iter(), arguments[closures_start..].chunks(1));
                    for &step in &own {
                        let operands: Vec<_> =
                            steps[step].operands().iter().map(|&operand| values[operand].clone()).collect();
                        values[step] = match steps[step] {
                            Step::Call { code: Code::Closure(_), ref derivatives, .. } => {
                                let closure = closures.next().expect("it was passed");
                                call_derivative(lowering, Code::Closure(0), derivatives, closure, &operands)?
                            }
                            Step::Call { code, ref derivatives, .. } => {
                                call_derivative(lowering, code, derivatives, &[], &operands)?
                            }
                            _ => load(
                                lowering,
                                buffers.next().expect("it was passed"),
                                operands[0].part(),
                                0,
                                1,
                            )
                            .remove(0),
                        };
                    }
                    Ok(Value::record(
                        Role::Tuple,
                        &results.iter().map(|&step| values[step].clone()).collect::<Vec<_>>(),
                    ))
                },
            )?;
            self.classes.functions.push((class, function));
        }
        let (_, function) =
            self.classes.functions.iter().find(|known| known.0 == class).expect("it was just added");
        for (&step, value) in results.iter().zip(self.lowering.call_lowered(function, &arguments)?.members())
        {
            self.provide(step, cell, point, value);
        }
        Ok(())
    }

    fn is_used_by_strategy(&self, step: StepId) -> bool {
        let is_own = match &self.blueprint.strategy {
            Strategy::Serial(serial) => serial.seed.contains(&step),
            Strategy::Select(select) => select.mask == step,
            Strategy::Lanes(Lanes::Select { mask, .. }) => *mask == step,
            _ => false,
        };
        is_own || (0..self.outputs.len()).any(|output| self.steps_of(&[output]).contains(&step))
    }

    /// The steps that some outputs need.
    pub fn steps_of(&self, outputs: &[usize]) -> Vec<StepId> {
        let needs = |&output: &usize| {
            let output = self.blueprint.expression.outputs[output];
            [output.value].into_iter().chain(if let Target::Scatter { position, .. } = output.target {
                Some(position)
            } else {
                None
            })
        };
        outputs.iter().flat_map(needs).collect()
    }

    /// Stores a cell's values to an output.
    pub fn write(&mut self, output: usize, cell: &Cell, values: &[Value]) -> Lowered<()> {
        let (buffer, indexing) = (self.outputs[output].clone(), &self.blueprint.indexing);
        for (point, value) in values.iter().enumerate() {
            match self.blueprint.expression.outputs[output].target {
                Target::Access(access) if indexing.access(access).run == Run::Aligned => {
                    let position = self.index(indexing.accesses[access], cell, 0);
                    store(self.lowering, &buffer, position, 0, values);
                    break;
                }
                Target::Access(access) => {
                    let position = self.index(indexing.accesses[access], cell, point);
                    store(self.lowering, &buffer, position, 0, std::slice::from_ref(value));
                }
                Target::Scatter { position, update } => {
                    let position = self.value(position, cell, point)?.part();
                    let address = elements_at(self.lowering, &buffer, position, 0, 1).0.address;
                    match update {
                        Some(update) => drop(
                            self.lowering
                                .call(update, &[Value::single(buffer.ty.clone(), address), value.clone()])?,
                        ),
                        None => store(self.lowering, &buffer, position, 0, std::slice::from_ref(value)),
                    }
                }
            }
        }
        Ok(())
    }

    /// Computes some outputs for all these cells, and then stores them for those whose condition holds.
    ///
    /// A cell whose condition fails must be at points that exist. If an output takes over an input's memory,
    /// they must be those of another of these cells.
    pub fn compute_and_write(
        &mut self,
        outputs: &[usize],
        cells: &[Cell],
        conditions: &[Option<ir::Value>],
    ) -> Lowered<()> {
        self.values(&self.steps_of(outputs), cells)?;
        for (cell, condition) in cells.iter().zip(conditions) {
            let write = &mut |emitter: &mut Self| {
                outputs.iter().try_for_each(|&output| {
                    let step = emitter.blueprint.expression.outputs[output].value;
                    let values = (0..cell.width)
                        .map(|point| emitter.value(step, cell, point))
                        .collect::<Lowered<Vec<_>>>()?;
                    emitter.write(output, cell, &values)
                })
            };
            match *condition {
                Some(condition) => self.when(condition, write)?,
                None => write(self)?,
            }
        }
        Ok(())
    }
}
