//! Measures an `f32` function on a device, over every argument or over 2^32 pairs.
//!
//! The kernel's oracle is our own `f64` function. The tests tie that to mpmath, and the host measures the
//! worst arguments again, with an oracle that is not ours.

use warpline::prelude::*;

use crate::table::Function;
use crate::ulp::{Deviation, Truth, Width, Worst};

/// Enough to fill a GPU, and so few that their atomic operations cost nothing.
const THREADS: u64 = 1 << 19;

/// What the 2^32 indices stand for.
#[derive(Clone, Copy, PartialEq, DeviceType)]
enum Domain {
    /// Each is the bits of one argument.
    Line,
    /// Each is a pair: any two floats, or two whose exponents are near each other.
    Plane,
    /// Each is a base, and an exponent that keeps the power about in range.
    Powers,
}

#[device]
impl Domain {
    fn arguments(self, index: u32) -> [f32; 2] {
        if self == Self::Line {
            return [f32::from_bits(index), 0.0];
        }
        // The finaliser of SplitMix64.
        let mut hash = u64::from(index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        hash ^= hash >> 31;
        let (first, second) = (hash as u32, (hash >> 32) as u32);
        // Half of the first arguments have a magnitude from 1/2 to 2.
        let first = if index & 1 == 0 { first } else { first & 0x80ff_ffff | 0x3f00_0000 };
        let x = f32::from_bits(first);
        match index & 6 {
            0 => [x, f32::from_bits(second)],
            _ if self == Self::Powers => {
                [x, second as i32 as f32 * (150.0 / 2_147_483_648.0) / math::log2(x.abs())]
            }
            _ => [x, f32::from_bits(first ^ second & 0x83ff_ffff)],
        }
    }
}

/// [`Truth::deviation`] for `f32`, as the distance and the error.
#[device]
fn deviation(result: f32, truth: f64, floor: f64) -> [f32; 2] {
    let rounded = truth as f32;
    if result.is_nan() || truth.is_nan() {
        return [if result.is_nan() == truth.is_nan() { 0.0 } else { f32::INFINITY }; 2];
    }
    let exponent = truth.abs().max(floor).max(f32::MIN_POSITIVE as f64).to_bits() >> 52;
    let per_ulp = f64::from_bits((2 * 1023 + 23u64).wrapping_sub(exponent) << 52);
    let error = ((result as f64 - truth).abs() * per_ulp) as f32;
    let distance = result.to_bits().abs_diff(rounded.to_bits()) as f32;
    if (rounded.abs() as f64) < floor {
        [error.round(), error]
    } else if result.is_sign_negative() != rounded.is_sign_negative() {
        [f32::INFINITY; 2]
    } else if result.is_infinite() || rounded.is_infinite() {
        [distance; 2]
    } else {
        [distance, error]
    }
}

/// Leaves the greatest distance and the greatest error in `worst`, each as its bits above its index.
#[kernel]
fn search(
    single: impl Fn(f32, f32) -> f32,
    double: impl Fn(f64, f64) -> f64,
    #[specialize] domain: Domain,
    absolute: [f64; 2],
    stride: u64,
    worst: &mut [u64],
) {
    let (mut index, mut greatest) = (grid::index() as u64 * stride, [0u64; 2]);
    while index < 1 << 32 {
        let [x, y] = domain.arguments(index as u32);
        let floor = if absolute[0] <= x as f64 && (x as f64) < absolute[1] { 1.0 } else { 0.0 };
        let measures = deviation(single(x, y), double(x as f64, y as f64), floor);
        for i in 0..2 {
            greatest[i] = greatest[i].max(u64::from(measures[i].to_bits()) << 32 | index);
        }
        index += grid::threads() as u64 * stride;
    }
    for i in 0..2 {
        atomic::max(&mut worst[i], greatest[i]);
    }
}

/// Tries every `stride`th argument. It is an error if the host does not confirm what the device found.
pub fn sweep(function: &Function, stride: u32, device: &Device) -> Result<Worst, Box<dyn std::error::Error>> {
    let domain = match function.name {
        "powf" | "powi" => Domain::Powers,
        _ if function.is_binary => Domain::Plane,
        _ => Domain::Line,
    };
    let (range, count) = (function.absolute_range(Width::Single), (1u64 << 32).div_ceil(stride.into()));
    let (single, double) = ((function.single.device)(), (function.double.device)());
    let mut keys = Array::zeros([2], device);
    search(single, double, domain, [range.start, range.end], stride.into(), &mut keys)
        .launch(count.div_ceil(16).min(THREADS) as usize)?;
    let keys = keys.to_vec()?;

    let [distance, error] = [0, 1].map(|i| f64::from(f32::from_bits((keys[i] >> 32) as u32)));
    let arguments = [0, 1].map(|i| domain.arguments(keys[i] as u32).map(f64::from));
    let again = arguments.map(|[x, y]| {
        let (truth, result) =
            (Truth::new(Width::Single, (function.oracle)(x, y)), function.call(Width::Single, x, y));
        truth.deviation(Width::Single, result, function.floor(Width::Single, x))
    });
    if again[0].distance != distance || (again[1].error - error).abs() > 1e-3 {
        let name = function.name;
        let found = format!("a distance of {distance} and an error of {error} at {arguments:?}");
        return Err(format!("for `{name}`, the device found {found}, but the host finds {again:?}").into());
    }
    Ok(Worst { count, deviation: Deviation { distance, error }, arguments: arguments[1] })
}
