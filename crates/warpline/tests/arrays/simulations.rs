//! Loops that read only their final state: they run in constant memory, and stop compiling.

#[path = "../../examples/gray_scott/model.rs"]
mod model;

use warpline::prelude::*;

use crate::devices::own_device;

const SIDE: usize = 16;
const STATE_BYTES: usize = 4 * SIDE * SIDE;
const STEPS: usize = 600;

/// Runs the steps of a loop, and checks that the later two thirds take no kernel and no memory that the first
/// did not, and that the memory is that of at most so many states.
#[track_caller]
fn settles<S>(most_states: usize, start: impl FnOnce(&Device) -> S, step: impl Fn(&mut S, usize)) -> S {
    let folder = tempfile::tempdir().unwrap();
    let device = own_device(|options| options.dump = Some(folder.path().to_owned()));
    let mut state = start(&device);
    let [early, late] = [0..STEPS / 3, STEPS / 3..STEPS].map(|steps| {
        steps.for_each(|number| step(&mut state, number));
        // Each kernel leaves its IR and its PTX.
        let kernels = folder.path().read_dir().unwrap().count() / 2;
        (kernels, device.memory_statistics().unwrap().peak_bytes)
    });
    assert_eq!(early, late, "the kernels and the peak bytes");
    assert!((1..=32).contains(&late.0) && late.1 <= most_states * STATE_BYTES, "{late:?}");
    state
}

fn start(device: &Device) -> Array<u32> {
    Array::arange(0, (SIDE * SIDE) as u32, 1, device).square().reshape([SIDE, SIDE])
}

/// The states that `start` leads to, if `rule` gives a cell from the step's number, its place and a way to
/// read the cells at offsets from it.
fn on_host(rule: impl Fn(usize, [usize; 2], &dyn Fn(isize, isize) -> u32) -> u32) -> Vec<u32> {
    (0..STEPS).fold((0..(SIDE * SIDE) as u32).map(|cell| cell * cell).collect(), |old: Vec<u32>, step| {
        let next = |cell: usize| {
            let (i, j) = (cell / SIDE, cell % SIDE);
            rule(step, [i, j], &|down, right| old[wrapped(i, down) * SIDE + wrapped(j, right)])
        };
        (0..old.len()).map(next).collect()
    })
}

fn wrapped(index: usize, offset: isize) -> usize {
    (index as isize + offset).rem_euclid(SIDE as isize) as usize
}

fn is_interior(place: [usize; 2]) -> bool {
    place.iter().all(|index| (1..SIDE - 1).contains(index))
}

fn neighbours(x: &Array<u32>) -> Array<u32> {
    x.slice(s![..-2, 1..-1]) + x.slice(s![2.., 1..-1]) + x.slice(s![1..-1, ..-2]) + x.slice(s![1..-1, 2..])
}

fn around(at: &dyn Fn(isize, isize) -> u32) -> u32 {
    [at(-1, 0), at(1, 0), at(0, -1), at(0, 1)].into_iter().fold(0, u32::wrapping_add)
}

#[test]
fn the_example_has_the_bits_of_plain_rust() {
    let model = settles(8, |device| model::Model::new(SIDE, device), |model, _| model.step());
    let first = model::Model::new(SIDE, model.u.device());
    let [mut u, mut v] = [first.u, first.v].map(|x| x.to_vec().unwrap());
    let [feed, kill] = [first.feed, first.kill].map(|x| x.to_vec().unwrap());
    for _ in 0..STEPS {
        let next = |cell: usize| {
            let (i, j) = (cell / SIDE, cell % SIDE);
            let laplacian = |x: &[f32]| {
                let at = |down, right| x[wrapped(i, down) * SIDE + wrapped(j, right)];
                at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1) - 4.0 * x[cell]
            };
            let reaction = u[cell] * (v[cell] * v[cell]);
            (
                u[cell] + (0.16 * laplacian(&u) - reaction + feed[i] * (1.0 - u[cell])),
                v[cell] + (0.08 * laplacian(&v) + reaction - (feed[i] + kill[j]) * v[cell]),
            )
        };
        (u, v) = (0..SIDE * SIDE).map(next).unzip();
    }
    assert!(v.iter().any(|&level| level > 0.1), "the reaction has died out");
    assert_eq!([model.u.to_vec().unwrap(), model.v.to_vec().unwrap()], [u, v]);
}

#[test]
fn a_stencil_that_is_assigned_to_the_interior() {
    let x = settles(8, start, |x, step| x.assign_slice(s![1..-1, 1..-1], neighbours(x) * 3 + step as u32));
    let rule = |step, place, at: &dyn Fn(isize, isize) -> u32| match is_interior(place) {
        true => around(at).wrapping_mul(3).wrapping_add(step as u32),
        false => at(0, 0),
    };
    assert_eq!(x.to_vec().unwrap(), on_host(rule));
}

#[test]
fn a_stencil_that_is_added_to_the_interior_and_a_boundary_that_is_set() {
    let step = |x: &mut Array<u32>, step: usize| {
        let change = neighbours(x);
        let mut interior = x.slice_mut(s![1..-1, 1..-1]);
        interior += change;
        x.assign_slice(s![0], step as u32);
    };
    let rule = |step, place: [usize; 2], at: &dyn Fn(isize, isize) -> u32| match place {
        [0, _] => step as u32,
        _ => at(0, 0).wrapping_add(if is_interior(place) { around(at) } else { 0 }),
    };
    assert_eq!(settles(8, start, step).to_vec().unwrap(), on_host(rule));
}

#[test]
fn a_stencil_over_a_padded_state() {
    let x = settles(8, start, |x, _| *x = neighbours(&x.pad([[1, 1]], Padding::Wrap)) ^ &*x);
    assert_eq!(x.to_vec().unwrap(), on_host(|_, _, at| around(at) ^ at(0, 0)));
}

#[test]
fn a_shift_that_changes_each_step() {
    let x = settles(8, start, |x, step| *x += x.roll(step as isize, 1) >> 1);
    let rule =
        |step, _, at: &dyn Fn(isize, isize) -> u32| at(0, 0).wrapping_add(at(0, -(step as isize)) >> 1);
    assert_eq!(x.to_vec().unwrap(), on_host(rule));
}

#[test]
fn a_state_that_depends_on_its_own_reduction() {
    let x = settles(8, start, |x, _| *x = &*x * 3 + (x.max_axis(Keep(1)) >> 2));
    let greatest =
        |at: &dyn Fn(isize, isize) -> u32| (0..SIDE as isize).map(|right| at(0, right)).max().unwrap();
    assert_eq!(
        x.to_vec().unwrap(),
        on_host(|_, _, at| at(0, 0).wrapping_mul(3).wrapping_add(greatest(at) >> 2))
    );
}

#[test]
fn a_leapfrog_whose_history_goes_into_an_array() {
    let begin = |device: &Device| (start(device), start(device), Array::<u32>::zeros([STEPS], device));
    let (_, _, history) = settles(8, begin, |(before, now, history), step| {
        let next = now.roll(1, 0) * 3 - &*before;
        *before = std::mem::replace(now, next);
        history.assign_slice(s![step], now.slice(s![0, 0]));
    });
    let mut now: Vec<u32> = (0..SIDE).map(|row| (row * SIDE).pow(2) as u32).collect();
    let mut before = now.clone();
    let step = |_| {
        let next = (0..SIDE).map(|i| now[wrapped(i, -1)].wrapping_mul(3).wrapping_sub(before[i])).collect();
        before = std::mem::replace(&mut now, next);
        now[0]
    };
    assert_eq!(history.to_vec().unwrap(), (0..STEPS).map(step).collect::<Vec<_>>());
}

#[test]
fn a_result_that_the_state_never_reads() {
    let begin = |device: &Device| (start(device), Array::<u32>::zeros([SIDE, SIDE], device));
    // The total keeps its terms until its own chain of pending operations is cut.
    let (_, total) = settles(64, begin, |(x, total), _| {
        *x = x.t() + 1;
        *total += x.clone();
    });
    let (own, steps) = (start(total.device()), STEPS as u32);
    let expected = (&own + own.t()) * (steps / 2) + steps * (steps + 1) / 2;
    assert_eq!(total.to_vec().unwrap(), expected.to_vec().unwrap());
}
