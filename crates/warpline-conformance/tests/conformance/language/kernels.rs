//! What crosses from the host to a kernel: parameters, captures, layouts and settings.

use std::fmt::Debug;

use warpline::prelude::*;

use crate::oracle::{device, download, ok, upload};

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
struct Reordered {
    small: u8,
    large: f64,
    flag: bool,
    middle: [i16; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
#[repr(C)]
struct Padded(u8, u128, u16);

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
#[repr(C, align(32))]
struct Aligned([f32; 3]);

#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
#[repr(u8)]
enum Tagged {
    Nothing = 3,
    Byte(u8) = 7,
    Both { reordered: Reordered, wide: u64 } = 200,
}

#[kernel]
fn shift_in<T: Element>(first: T, from: &[T], to: &mut [T]) {
    let i = grid::index();
    if i < to.len() {
        to[i] = if i == 0 { first } else { from[i - 1] };
    }
}

#[track_caller]
fn passes_unchanged<T: Element + PartialEq + Debug>(make: impl Fn(u8) -> T) {
    let values: Vec<T> = (0..40).map(make).collect();
    let (from, mut to) = (upload(&values[1..]), upload(&values[1..]));
    ok(shift_in(values[0], &from, &mut to).launch(39));
    assert_eq!(download(&to), values[..39]);
}

fn reordered(n: u8) -> Reordered {
    Reordered { small: n, large: f64::from(n) * 0.1, flag: n & 1 == 0, middle: [-1, n.into(), 3] }
}

#[test]
fn structs_and_enums_have_the_hosts_layout() {
    passes_unchanged(reordered);
    passes_unchanged(|n| Padded(n, u128::MAX / (u128::from(n) + 2), 9));
    passes_unchanged(|n| Aligned([n.into(), 1.0, -2.0]));
    passes_unchanged(|n| match n % 3 {
        0 => Tagged::Both { reordered: reordered(n), wide: u64::MAX - u64::from(n) },
        1 => Tagged::Byte(n),
        _ => Tagged::Nothing,
    });
}

#[kernel]
fn corrupt(flags: &mut [bool], tags: &mut [Tagged], seen: &mut [u8]) {
    // SAFETY: the bytes are in bounds, and a device validates what it reads from an array.
    unsafe {
        *flags.as_mut_ptr().cast::<u8>() = 0x42;
        *tags.as_mut_ptr().cast::<u8>() = 5;
    }
    block::sync();
    seen[0] = flags[0] as u8;
    seen[1] = match tags[0] {
        Tagged::Nothing => 1,
        Tagged::Byte(_) => 2,
        Tagged::Both { .. } => 3,
    };
}

#[test]
fn bits_that_are_no_bool_or_tag_are_read_as_valid_values() {
    let (mut flags, mut seen) = (upload(&[false]), upload(&[0, 0]));
    let mut tags = upload(&[Tagged::Both { reordered: reordered(1), wide: 2 }]);
    ok(corrupt(&mut flags, &mut tags, &mut seen).launch(Grid::new(1, 1)));
    assert_eq!(download(&seen), [1, 3]);
    assert_eq!(download(&flags)[0] as u8, 1);
    assert!(matches!(download(&tags)[0], Tagged::Both { wide: 2, .. }));
}

#[derive(Clone, Copy, DeviceType)]
enum Boundary {
    Wrap,
    Constant(i32),
}

#[kernel]
fn gather(
    from: &[i32],
    (offset, scale): (usize, i32),
    boundary: Boundary,
    limit: Option<i32>,
    to: &mut [i32],
) {
    let i = grid::index();
    let Some(out) = to.get_mut(i) else { return };
    let value = match (from.get(i + offset), boundary) {
        (Some(&value), _) | (None, Boundary::Constant(value)) => value,
        (None, Boundary::Wrap) => from[(i + offset) % from.len()],
    };
    *out = (value * scale).min(limit.unwrap_or(i32::MAX));
}

#[test]
fn tuples_enums_and_options_pass_by_value() {
    let (from, mut to) = (upload(&[1, 2, 3]), upload(&[0; 3]));
    ok(gather(&from, (1, 10), Boundary::Wrap, None, &mut to).launch(3));
    assert_eq!(download(&to), [20, 30, 10]);
    ok(gather(&from, (2, 2), Boundary::Constant(50), Some(70), &mut to).launch(3));
    assert_eq!(download(&to), [6, 70, 70]);
}

#[kernel(max_threads = 2 * 64, min_blocks = 2)]
fn repeat_step<const START: u32>(
    #[specialize] steps: u32,
    #[specialize] factor: Option<u32>,
    out: &mut [u32],
) {
    if let Some(out) = out.get_mut(grid::index()) {
        *out = (0..steps).fold(START, |value, _| value * factor.unwrap_or(1) + 1);
    }
}

#[test]
fn specialised_values_are_compiled_in() {
    let mut out = upload(&[0]);
    for (steps, factor, expected) in [(3, Some(10), 7111), (2, Some(10), 711), (5000, None, 5007)] {
        ok(repeat_step::<7>(steps, factor, &mut out).launch(1));
        assert_eq!(download(&out), [expected]);
    }
    let [three, four] = [3, 4].map(|steps| ok(repeat_step::<7>(steps, None, &mut out).code()).ir());
    assert_ne!(three, four);
}

#[kernel(max_registers = 24)]
fn frugal(out: &mut [u32]) {
    out[0] = 1;
}

#[test]
fn launch_bounds_reach_the_ptx_and_the_launch() {
    let (mut out, target) = (upload(&[0]), ok("sm_80".parse()));
    let ptx = ok(ok(repeat_step::<7>(1, None, &mut out).code()).ptx(target));
    assert!(ptx.contains(".maxntid 128") && ptx.contains(".minnctapersm 2"), "{ptx}");
    assert!(ok(ok(frugal(&mut out).code()).ptx(target)).contains(".maxnreg 24"));
    let error = repeat_step::<7>(1, None, &mut out).launch(Grid::new(1, 256)).unwrap_err();
    assert!(error.to_string().contains("128"), "{error}");
}

struct Model {
    name: String,
    weights: Array<f32>,
    bias: Reordered,
}

impl Model {
    fn apply(&self, indices: &Array<u8>, scale: f32) -> Array<f32> {
        indices.map(device_fn!(|i: u8| {
            let total: f32 = self.weights[..usize::from(i)].iter().sum();
            total * scale + f32::from(self.bias.middle[1])
        }))
    }
}

#[test]
fn a_device_fn_captures_scalars_structs_and_arrays() {
    let model = Model { name: "on the host".into(), weights: upload(&[1.0, 2.0, 4.0]), bias: reordered(100) };
    let indices = ok(Array::from_slice(&[3, 0, 2], [3], &device()));
    assert_eq!(download(&model.apply(&indices, 2.0)), [114.0, 100.0, 106.0], "{}", model.name);

    let (whole, table, boundary) = (&model.bias, [5, 6, 7, 8], Boundary::Constant(-1));
    let looked_up = indices.map(device_fn!(move |i| match boundary {
        Boundary::Constant(value) if i == 0 => value,
        _ => table[i as usize] + i32::from(whole.small),
    }));
    assert_eq!(download(&looked_up), [108, -1, 107]);
}
