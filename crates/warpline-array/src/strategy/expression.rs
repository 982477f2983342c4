//! What a kernel computes at each of its points, whatever the strategy.

use std::panic::Location;

use warpline_lang::definition::Callee;
use warpline_lang::program::{Input, TypeHandle};

use crate::graph::{Rows, Words};
use crate::space::{Affine, Axis, Space};

/// The number of a step.
pub(crate) type StepId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Parameter {
    Buffer { element: TypeHandle, read_only: bool },
    Constant(TypeHandle),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    /// One of our functions, and the user's line that takes the blame if it panics.
    Library(Callee, Option<&'static Location<'static>>),
    /// The closure with this number.
    Closure(usize),
}

/// An [`Operator`](crate::graph::Operator) on elements of this type.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Combiner {
    pub code: Code,
    pub identity: Option<Words>,
    pub element: TypeHandle,
}

impl Combiner {
    /// At least the bytes that a running total adds to a tuple of them.
    pub fn total_bytes(&self) -> usize {
        let layout = self.element.ty().layout();
        layout.size + layout.align * if self.identity.is_some() { 1 } else { 2 } - 1
    }
}

/// One value. Buffers and constants are numbers of parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Load {
        buffer: usize,
        access: usize,
    },
    Constant(usize),
    /// The position that an access gives.
    Position(usize),
    Call {
        code: Code,
        /// See [`Function::derivatives`](crate::graph::Function::derivatives).
        derivatives: Vec<usize>,
        operands: Vec<StepId>,
    },
    Fetch {
        buffer: usize,
        position: StepId,
    },
    /// The operand, combined over the point's row.
    Reduce {
        combiner: Combiner,
        operand: StepId,
    },
}

impl Step {
    pub fn operands(&self) -> &[StepId] {
        match self {
            Self::Load { .. } | Self::Constant(_) | Self::Position(_) => &[],
            Self::Call { operands, .. } => operands,
            Self::Fetch { position: operand, .. } | Self::Reduce { operand, .. } => {
                std::slice::from_ref(operand)
            }
        }
    }
}

/// Where a value is stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Access(usize),
    /// At the position that a step gives, by a function if there is one.
    Scatter {
        position: StepId,
        update: Option<Callee>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    pub element: TypeHandle,
    pub value: StepId,
    pub target: Target,
}

/// Steps, each after its operands, and what becomes of them.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Expression {
    pub parameters: Vec<Parameter>,
    pub closures: Vec<Input>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Output>,
}

impl Expression {
    /// For each step, how many rounds of reductions it waits for.
    pub fn stages(&self) -> Vec<usize> {
        let mut stages = Vec::<usize>::new();
        for step in &self.steps {
            let latest = step.operands().iter().map(|&operand| stages[operand]).max().unwrap_or(0);
            stages.push(latest + usize::from(matches!(step, Step::Reduce { .. })));
        }
        stages
    }

    pub fn combiners(&self) -> impl Iterator<Item = &Combiner> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Reduce { combiner, .. } = step { Some(combiner) } else { None })
    }
}

/// What happens to the first output's values on their way to memory.
#[derive(Default)]
pub(crate) enum Form {
    #[default]
    Stored,
    /// See [`Scan`](crate::graph::Scan). With its three further inputs, it is serial.
    Scan {
        combiner: Combiner,
        finish: Option<Callee>,
        rows: Rows,
        seed: Option<[StepId; 3]>,
    },
    Select {
        mask: StepId,
    },
}

/// A kernel's traffic with one array.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub access: usize,
    /// The size of an element.
    pub size: usize,
    /// How many the array has.
    pub len: usize,
    /// The step and the buffer, unless it is a store.
    pub load: Option<(StepId, usize)>,
}

/// An expression with the actual numbers of its positions, before it has a strategy.
#[derive(Default)]
pub(crate) struct Draft {
    pub expression: Expression,
    pub form: Form,
    pub space: Space,
    pub accesses: Vec<Affine>,
    pub streams: Vec<Stream>,
    /// How many of the steps are costly.
    pub cost: usize,
}

impl Draft {
    pub(super) fn step(&self, stream: &Stream, axis: &Axis) -> Option<u64> {
        self.space.step(&self.accesses[stream.access], axis)
    }

    /// How many different elements a stream touches, at most.
    fn touched(&self, stream: &Stream) -> usize {
        stream.len.min(self.space.volume(|axis| self.step(stream, axis).is_some()))
    }

    /// The bytes that its streams move. An element that several of them load is read once.
    pub fn streamed_bytes(&self) -> usize {
        let (mut loaded, mut bytes) = (vec![0_usize; self.expression.parameters.len()], 0_usize);
        for stream in &self.streams {
            let mut elements = self.touched(stream);
            if let Some((_, buffer)) = stream.load {
                elements = elements.min(stream.len.saturating_sub(loaded[buffer]));
                loaded[buffer] += elements;
            }
            bytes = bytes.saturating_add(elements.saturating_mul(stream.size));
        }
        bytes
    }

    /// The streams that touch about as many elements as any does. The others come from caches.
    pub(super) fn major_streams(&self) -> Vec<Stream> {
        let most = self.streams.iter().map(|stream| self.touched(stream)).max().unwrap_or(0);
        self.streams.iter().copied().filter(|stream| self.touched(stream) > most / 4).collect()
    }

    /// Puts the axes in the order in which a stream goes through memory.
    pub(super) fn sort_axes_by(&mut self, stream: &Stream) {
        let mut axes = self.space.axes.clone();
        axes.sort_by_key(|axis| std::cmp::Reverse(self.step(stream, axis).unwrap_or(u64::MAX)));
        self.space.axes = axes;
    }
}
