//! A recurrence in `f32` as one kernel, whose threads keep their weights and their units' states through all the steps.
//!
//! A step is bound by latency. So a thread asks for what it reads a step ahead, and writes only once the other threads have
//! its result, which puts both beside the product.

use std::collections::HashSet;
use std::f32::consts::LOG2_E;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{array, thread};

use warpline_array::extension::{Memory, evaluate_all};
use warpline_array::{Array, Padding};
use warpline_lang::math::approx;
use warpline_macros::{device, kernel};
use warpline_runtime::{Device, Result};

use super::path::{Backward, Forward, Plan};
use super::tiling::{Alone, Crew, Tiling, Together, Way};
use super::unit::{Course, Kind, advance, logistic, retreat};

const COMPILER_STACK_BYTES: usize = 8 << 20;

/// It is within about 2⁻²² of the logistic function, which is far closer than a product in TF32 comes to its value.
#[device]
fn rough_logistic(x: f32) -> f32 {
    approx::recip(1.0 + approx::exp2(x * -LOG2_E))
}

/// # Safety
///
/// The arrays must have the shapes of [`Forward`], and the matrix, the exchange and the launch must be the tiling's.
#[kernel(max_threads = 256)]
#[allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]
unsafe fn recur_forward<C: Crew>(
    #[specialize] kind: Kind,
    #[specialize] tiling: Tiling,
    #[specialize] is_rough: bool,
    course: Course,
    matrix: &[f32],
    projected: &[f32],
    bias: &[f32],
    initial: &[f32],
    lengths: &[u32],
    output: &mut [f32],
    last: &mut [f32],
    before: &mut [f32],
    slopes: &mut [f32],
    exchange: &mut [f32],
) {
    let course = Course { hidden: tiling.hidden, ..course };
    let (seat, is_seated) = tiling.seat(course);
    let (mut state, mut biases, mut length) = ([0.0f32; 2], [0.0f32; 4], 0);
    // SAFETY: only seated threads use the arrays, at their seats and at times within the course.
    unsafe {
        if is_seated {
            state = course.in_state(seat, kind).read_optional(initial);
            biases = course.in_row([0, seat[1]], kind.gates()).read_optional(bias);
            length = course.length(lengths, seat[0]);
        }
        let fetch = |step: usize| -> [f32; 4] {
            let time = course.time(step);
            if time < length { course.at_time(seat, time, kind.gates()).read(projected) } else { [0.0; 4] }
        };
        let (mut input, held) = (fetch(0), tiling.load(matrix));
        if is_seated {
            tiling.publish(exchange, 0, seat[1], state[0]);
        }
        tiling.gather::<C>(exchange, 0);
        #[unroll(1)]
        for step in 0..course.steps {
            let (time, later_input, earlier) = (course.time(step), fetch(step + 1), state[0]);
            tiling.multiply(&held);
            let mut saved = [0.0; 6];
            if time < length {
                let total =
                    |gate: usize| if gate < kind.gates() { tiling.total(gate) + biases[gate] } else { 0.0 };
                let (parts, rough_tanh) =
                    ([input, array::from_fn(total)], |x: f32| rough_logistic(x + x).mul_add(2.0, -1.0));
                (state, saved) = match is_rough {
                    true => advance(kind, parts, state, rough_logistic, rough_tanh),
                    false => advance(kind, parts, state, logistic, |x| x.tanh()),
                };
            }
            if is_seated {
                tiling.publish(exchange, step + 1, seat[1], state[0]);
            }
            tiling.gather::<C>(exchange, step + 1);
            if is_seated {
                course.at_time(seat, time, 1).write(output, [if time < length { state[0] } else { 0.0 }]);
                if !before.is_empty() {
                    course.at_time(seat, time, 1).write(before, [earlier]);
                    course.at_time(seat, time, kind.slopes()).write(slopes, saved);
                }
            }
            input = later_input;
        }
        if is_seated {
            course.in_state(seat, kind).write(last, state);
        }
    }
}

/// # Safety
///
/// The arrays must have the shapes of [`Backward`], and the matrix, the exchange and the launch must be the tiling's.
#[kernel(max_threads = 256)]
#[allow(clippy::too_many_arguments, reason = "a kernel takes each array by itself")]
unsafe fn recur_backward<C: Crew>(
    #[specialize] kind: Kind,
    #[specialize] tiling: Tiling,
    course: Course,
    matrix: &[f32],
    slopes: &[f32],
    lengths: &[u32],
    of_output: &[f32],
    of_last: &[f32],
    of_recurrent: &mut [f32],
    of_projected: &mut [f32],
    of_initial: &mut [f32],
    exchange: &mut [f32],
) {
    let course = Course { hidden: tiling.hidden, ..course };
    let (seat, is_seated) = tiling.seat(course);
    let (mut of_state, mut length) = ([0.0f32; 2], 0);
    // SAFETY: only seated threads use the arrays, at their seats and at times within the course.
    unsafe {
        if is_seated {
            of_state = course.in_state(seat, kind).read(of_last);
            length = course.length(lengths, seat[0]);
        }
        let fetch = |step: usize| -> ([f32; 6], [f32; 1]) {
            let time = course.time(step);
            if time < length {
                (
                    course.at_time(seat, time, kind.slopes()).read(slopes),
                    course.at_time(seat, time, 1).read(of_output),
                )
            } else {
                ([0.0; 6], [0.0])
            }
        };
        let mut fetched = fetch(course.steps - 1);
        let held = tiling.load(matrix);
        #[unroll(1)]
        for step in (0..course.steps).rev() {
            let (time, mut of_parts) = (course.time(step), [[0.0; 4]; 2]);
            if time < length {
                (of_parts, of_state) = retreat(kind, fetched.0, [of_state[0] + fetched.1[0], of_state[1]]);
            }
            if is_seated {
                #[unroll]
                for (gate, value) in of_parts[1].into_iter().enumerate() {
                    if gate < kind.gates() {
                        tiling.publish(exchange, step, gate * course.hidden + seat[1], value);
                    }
                }
            }
            // After the barrier, the GPU's compiler would move it behind the product.
            fetched = fetch(step.wrapping_sub(1));
            tiling.gather::<C>(exchange, step);
            if is_seated {
                course.at_time(seat, time, kind.gates()).write(of_recurrent, of_parts[1]);
                if kind == Kind::Gru {
                    course.at_time(seat, time, kind.gates()).write(of_projected, of_parts[0]);
                }
            }
            tiling.multiply(&held);
            if time < length {
                of_state[0] += tiling.total(0);
            }
        }
        if is_seated {
            course.in_state(seat, kind).write(of_initial, of_state);
        }
    }
}

/// `W_hh` as `[gates, hidden, hidden]`, with zeros along an axis for the units that the last part lacks.
fn padded(plan: &Plan, tiling: Tiling, weight: &Array<f32>, axis: usize) -> Array<f32> {
    let (hidden, mut widths) = (plan.course.hidden, [[0; 2]; 3]);
    widths[axis][1] = tiling.parts * tiling.units - hidden;
    let weight = weight.reshape([plan.kind.gates(), hidden, hidden]);
    if widths[axis][1] == 0 { weight } else { weight.pad(widths, Padding::Constant(0.0)) }
}

/// Does work, and compiles the kernels of both ways beside it if they are new. Each takes about as long as loading cuBLAS
/// does, so one after another they would be most of a first step. A failure to compile comes again from the launch.
fn while_compiling(
    &Plan { kind, course, allows_tf32, .. }: &Plan,
    tilings @ (forward, backward): (Tiling, Option<Tiling>),
    device: &Device,
    work: &dyn Fn() -> Result<()>,
) -> Result<()> {
    type Key = (Device, Kind, bool, (Tiling, Option<Tiling>));
    static SEEN: LazyLock<Mutex<HashSet<Key>>> = LazyLock::new(Mutex::default);
    if !SEEN.lock().unwrap_or_else(PoisonError::into_inner).insert((
        device.clone(),
        kind,
        allows_tf32,
        tilings,
    )) {
        return work();
    }
    let compile = |way: Way, tiling: Tiling| {
        let (read, lengths) = (&Array::zeros([0], device), &Array::zeros([0], device));
        let [a, b, c, d, e] = &mut [(); 5].map(|()| Array::zeros([0], device));
        // SAFETY: it is not launched.
        let mut launch = unsafe {
            if way == Way::Forward {
                let kernel =
                    if tiling.parts > 1 { recur_forward::<Together> } else { recur_forward::<Alone> };
                kernel(kind, tiling, allows_tf32, course, read, read, read, read, lengths, a, b, c, d, e)
            } else {
                let kernel =
                    if tiling.parts > 1 { recur_backward::<Together> } else { recur_backward::<Alone> };
                kernel(kind, tiling, course, read, read, lengths, read, read, a, b, c, d)
            }
        };
        drop(launch.info());
    };
    thread::scope(|scope| {
        for (way, tiling) in
            [(Way::Forward, forward)].into_iter().chain(backward.map(|tiling| (Way::Backward, tiling)))
        {
            drop(
                thread::Builder::new()
                    .stack_size(COMPILER_STACK_BYTES)
                    .spawn_scoped(scope, move || compile(way, tiling)),
            );
        }
        work()
    })
}

/// # Safety
///
/// The arrays must have the shapes that the plan gives them, and the tiling must be a forward one for it.
pub(super) unsafe fn forward(plan: &Plan, tiling: Tiling, arrays: &mut Forward<f32>) -> Result<()> {
    let Forward { weight, projected, bias, initial, lengths, output, last, before, slopes } = arrays;
    let Plan { kind, course, allows_tf32, .. } = *plan;
    let by_parts =
        padded(plan, tiling, weight, 1).reshape([kind.gates(), tiling.parts, tiling.units, course.hidden]);
    let matrix = &by_parts.permute([3, 1, 0, 2]).copy();
    let backward = if before.is_empty() { None } else { plan.tiling(Way::Backward, weight.device()) };
    while_compiling(plan, (tiling, backward), weight.device(), &|| {
        evaluate_all(&[projected.clone(), matrix.clone()])
    })?;
    let exchange = &mut Array::zeros([tiling.exchange_len(course)], weight.device());
    let kernel = if tiling.parts > 1 { recur_forward::<Together> } else { recur_forward::<Alone> };
    // SAFETY: the contract is the caller's, and the rest has been made for the tiling.
    unsafe {
        kernel(
            kind,
            tiling,
            allows_tf32,
            course,
            matrix,
            projected,
            bias,
            initial,
            lengths,
            output,
            last,
            before,
            slopes,
            exchange,
        )
    }
    .computing()
    .shared_bytes(tiling.shared_bytes())
    .launch(tiling.grid(course))
}

/// # Safety
///
/// The arrays must have the shapes that the plan gives them, and the tiling must be a backward one for it.
pub(super) unsafe fn backward(plan: &Plan, tiling: Tiling, arrays: &mut Backward<f32>) -> Result<()> {
    let Backward { weight, slopes, lengths, of_output, of_last, of_recurrent, of_projected, of_initial } =
        arrays;
    let Plan { kind, course, .. } = *plan;
    let mut matrix = padded(plan, tiling, weight, 2);
    if !Memory::contiguous(&matrix)?.place().is_aligned(16) {
        matrix = matrix.copy();
    }
    let exchange = &mut Array::zeros([tiling.exchange_len(course)], weight.device());
    let kernel = if tiling.parts > 1 { recur_backward::<Together> } else { recur_backward::<Alone> };
    // SAFETY: the contract is the caller's, and the rest has been made for the tiling.
    unsafe {
        kernel(
            kind,
            tiling,
            course,
            &matrix,
            slopes,
            lengths,
            of_output,
            of_last,
            of_recurrent,
            of_projected,
            of_initial,
            exchange,
        )
    }
    .computing()
    .shared_bytes(tiling.shared_bytes())
    .launch(tiling.grid(course))
}
