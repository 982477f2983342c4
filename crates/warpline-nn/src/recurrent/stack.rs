//! Layers and directions of cells: their parameters, the checks of shapes, and what lies between their sweeps.

use std::any::TypeId;
use std::panic::Location;

use warpline_array::extension::{allows_tf32, expect_one_device, map_blaming, positions};
use warpline_array::{Array, Generator};
use warpline_lang::definition::Callee;
use warpline_lang::{Float, bf16};
use warpline_macros::device;

use super::path::{Plan, preferred};
use super::sweep::{Results, sweep};
use super::unit::{Course, Kind};
use super::weights::RecurrentWeights;
use crate::layer::Layer;
use crate::layers::Dropout;
use crate::module::{Cast, Param, Part, Visitor};
use crate::pass::{Pass, Precision};

/// All that a layer is but its parameters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub kind: Kind,
    pub inputs: usize,
    pub hidden: usize,
    pub layers: usize,
    pub directions: usize,
    pub dropout: f64,
}

/// What the three layers consist of.
#[derive(Clone, Debug)]
pub struct Stack<T: Float> {
    pub(super) settings: Settings,
    /// By layer, and then by direction.
    pub(super) weights: Vec<RecurrentWeights<T>>,
}

impl Settings {
    pub fn single(kind: Kind, inputs: usize, hidden: usize) -> Self {
        Self { kind, inputs, hidden, layers: 1, directions: 1, dropout: 0.0 }
    }

    /// The inputs of the cell with a number.
    fn inputs_of(self, cell: usize) -> usize {
        if cell < self.directions { self.inputs } else { self.directions * self.hidden }
    }

    fn suffix(self, cell: usize) -> String {
        format!("_l{}{}", cell / self.directions, if cell % self.directions == 1 { "_reverse" } else { "" })
    }

    /// The parameters are public, so they may have been replaced by any others.
    #[track_caller]
    pub fn expect_weights(self, name: &str, cell: usize, shapes: [Option<&[usize]>; 4]) {
        let rows = self.kind.gates() * self.hidden;
        let wanted: [&[usize]; 4] = [&[rows, self.inputs_of(cell)], &[rows, self.hidden], &[rows], &[rows]];
        for ((field, shape), wanted) in
            ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].iter().zip(shapes).zip(wanted)
        {
            let shape = shape.unwrap_or(wanted);
            assert!(
                shape == wanted,
                "`{name}` with {} inputs and {} hidden units needs the shape {wanted:?} for `{field}` in its weights number {cell}, \
                 which has {shape:?}\n  help: its {} gates are one after another on the first axis",
                self.inputs,
                self.hidden,
                self.kind.gates()
            );
        }
    }

    /// The number of sequences, if they have an axis, and that of steps.
    #[track_caller]
    fn expect_input(self, shape: &[usize]) -> (Option<usize>, usize) {
        match *shape {
            [batch, steps, inputs] if inputs == self.inputs => (Some(batch), steps),
            [steps, inputs] if inputs == self.inputs => (None, steps),
            _ => panic!(
                "`{name}` takes the shape [batch, steps, {inputs}] or [steps, {inputs}], and got {shape:?}\n  \
                 help: the batch comes first and the features last; for one step at a time, there is `{name}Cell`",
                name = self.kind.name(),
                inputs = self.inputs
            ),
        }
    }

    /// The shape of each part of the state.
    #[track_caller]
    fn expect_state(self, batch: Option<usize>, input: &[usize], given: &[&[usize]]) -> Vec<usize> {
        let wanted: Vec<_> =
            [self.layers * self.directions].into_iter().chain(batch).chain([self.hidden]).collect();
        for &shape in given {
            assert!(
                shape == wanted,
                "`{}` needs a state of shape {wanted:?} for an input of shape {input:?}, and got {shape:?}\n  \
                 help: a state's first axis is for the layers and their directions, and the batch comes after it",
                self.kind.name()
            );
        }
        wanted
    }

    /// The lengths as an array whose read fails if one is out of range, and whether each step is within its sequence.
    #[track_caller]
    fn checked_lengths(
        self,
        lengths: &Array<i64>,
        batch: Option<usize>,
        steps: usize,
    ) -> (Array<u32>, Array<bool>) {
        let (name, shape, wanted) = (self.kind.name(), lengths.shape(), batch.as_slice());
        assert!(
            shape == wanted,
            "`{name}` needs lengths of shape {wanted:?}, and got {shape:?}\n  help: give one length for each sequence"
        );
        let lengths: Array<u32> =
            map_blaming(Callee::of(within::twin), &lengths.flatten(), steps, Location::caller());
        let is_within = positions([steps, 1], lengths.device()).less(lengths.cast::<usize>().reshape([
            lengths.len(),
            1,
            1,
        ]));
        (lengths, is_within)
    }

    /// The sweep of the cell with a number, over an input `[batch, steps, inputs]` from a state `[states, batch, hidden]`.
    /// 16-bit floats are exact in TF32.
    #[track_caller]
    pub fn sweep<T: Float>(
        self,
        (cell, weights): (usize, &RecurrentWeights<T>),
        input: &Array<T::__Real>,
        initial: Option<Array<T::__Real>>,
        lengths: Option<&Array<u32>>,
        pass: &Pass,
    ) -> Results<T::__Real> {
        self.expect_weights(self.kind.name(), cell, weights.shapes());
        let widened = |parameter: &Param<T>| parameter.cast::<T::__Real>();
        let biases = [&weights.bias_ih, &weights.bias_hh].map(|bias| bias.as_ref().map(widened));
        let operands =
            (input.clone(), initial, [&weights.weight_ih, &weights.weight_hh].map(widened), biases);
        let ([batch, steps, inputs], Self { kind, hidden, .. }) = (input.dims(), self);
        let state = [kind.states(), batch, hidden];
        expect_one_device(kind.name(), weights.weight_hh.device(), input.device());
        assert!(
            inputs == self.inputs_of(cell)
                && operands.1.as_ref().is_none_or(|initial| initial.shape() == state)
                && lengths.is_none_or(|lengths| lengths.len() == batch),
            "the layer has checked its arguments"
        );
        if batch == 0 || steps == 0 || hidden == 0 {
            let zeros = |shape: [usize; 3]| Array::zeros(shape, input.device());
            return (zeros([batch, steps, hidden]), operands.1.unwrap_or_else(|| zeros(state)));
        }
        let plan = Plan {
            kind,
            course: Course { batch, steps, hidden, is_reversed: cell % self.directions == 1 },
            allows_tf32: allows_tf32() || pass.precision() != Precision::Full || size_of::<T>() == 2,
            allows_bf16: pass.precision().narrows::<T>() || TypeId::of::<T>() == TypeId::of::<bf16>(),
            preferred: preferred(),
        };
        // SAFETY: all the shapes have been checked.
        unsafe { sweep(plan, &operands, lengths) }
    }
}

/// The arrays along a new first axis. One alone is not copied.
#[track_caller]
pub(super) fn stacked<R: Float>(parts: Vec<Array<R>>) -> Array<R> {
    if let [only] = &parts[..] { only.insert_axis(0) } else { Array::stack(parts, 0) }
}

impl<T: Float> Stack<T> {
    pub(super) fn new(settings: Settings, random: &mut Generator) -> Self {
        let cell =
            |cell| RecurrentWeights::new(settings.kind, settings.inputs_of(cell), settings.hidden, random);
        Self { settings, weights: (0..settings.layers * settings.directions).map(cell).collect() }
    }

    /// One with new parameters, which has biases if this has.
    pub(super) fn redrawn(&self, settings: Settings, random: &mut Generator) -> Self {
        let mut stack = Self::new(settings, random);
        if self.weights[0].bias_ih.is_none() {
            stack.weights.iter_mut().for_each(RecurrentWeights::remove_biases);
        }
        stack
    }

    /// The output, and each part of the last state. `initial` has those parts too, or none.
    #[track_caller]
    pub(super) fn forward(
        &self,
        input: &Array<T>,
        initial: &[&Array<T>],
        lengths: Option<&Array<i64>>,
        pass: &Pass,
    ) -> (Array<T>, Vec<Array<T>>) {
        let settings @ Settings { kind, inputs, hidden, directions, dropout, .. } = self.settings;
        let (batch, steps) = settings.expect_input(input.shape());
        let given: Vec<_> = initial.iter().map(|part| part.shape()).collect();
        let (state_shape, rows) = (settings.expect_state(batch, input.shape(), &given), batch.unwrap_or(1));
        let mut x = input.cast::<T::__Real>().reshape([rows, steps, inputs]);
        let lengths = match lengths {
            None => None,
            Some(lengths) => {
                expect_one_device(kind.name(), input.device(), lengths.device());
                let (lengths, is_within) = settings.checked_lengths(lengths, batch, steps);
                // A NaN in the padding would reach the weights' gradient.
                x = is_within.if_else(&x, T::ZERO.cast::<T::__Real>());
                Some(lengths)
            }
        };
        let (mut outputs, mut lasts) = (Vec::new(), Vec::new());
        for (cell, weights) in self.weights.iter().enumerate() {
            let own = initial.iter().map(|part| part.slice_axis(cell, 0).cast().reshape([rows, hidden]));
            let own = if initial.is_empty() { None } else { Some(stacked(own.collect())) };
            let (output, last) = settings.sweep((cell, weights), &x, own, lengths.as_ref(), pass);
            outputs.push(output);
            lasts.push(last);
            if outputs.len() == directions {
                x = if directions == 1 {
                    outputs.remove(0)
                } else {
                    Array::concatenate(outputs.drain(..), 2)
                };
                if cell + 1 < self.weights.len() {
                    x = Dropout::new(dropout).forward(&x, pass);
                }
            }
        }
        let part = |part: usize| stacked(lasts.iter().map(|last| last.slice_axis(part, 0)).collect());
        let state = (0..kind.states()).map(|number| part(number).reshape(&state_shape).cast()).collect();
        (if batch.is_some() { x } else { x.squeeze_axis(0) }.cast(), state)
    }
}

impl<T: Float> Part for Stack<T> {
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self {
        let cells = self.weights.iter().enumerate();
        let weights =
            cells.map(|(cell, weights)| weights.visit(&self.settings.suffix(cell), visitor)).collect();
        Self { settings: self.settings, weights }
    }
}

impl<T: Float, U: Float> Cast<U> for Stack<T> {
    type Output = Stack<U>;

    fn __cast(&self) -> Stack<U> {
        Stack { settings: self.settings, weights: Cast::<U>::__cast(&self.weights) }
    }
}

#[device]
#[track_caller]
#[allow(dead_code, reason = "only its twin is used")]
fn within(length: i64, steps: usize) -> u32 {
    assert!(
        length as usize <= steps,
        "a sequence has the length {length}, but the recurrent layer's input has {steps} steps"
    );
    length as u32
}
