//! The approximate instructions, against `f64` and within the bounds of the PTX manual.

use crate::forms::{Form, THREADS};
use crate::harness::{Device, cpu};

/// An exact function of up to two operands, and the error that is allowed at its operands and result.
type Reference = (fn(f64, f64) -> f64, fn(f64, f64) -> f64);

fn ulps(count: f64, exact: f64) -> f64 {
    count * exact.abs().max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON)
}

fn reference(opcode: &str) -> Reference {
    // The manual bounds sines only up to 100 pi.
    let sine = |a: f64, _| if a.abs() < 314.0 { 2f64.powf(-14.7) } else { f64::INFINITY };
    match opcode {
        "rcp" => (|a, _| a.recip(), |_, exact| ulps(1.0, exact)),
        "sqrt" => (|a, _| a.sqrt(), |_, exact| ulps(1.0, exact)),
        "rsqrt" => (|a, _| a.sqrt().recip(), |_, exact| ulps(1.1, exact)),
        "sin" => (|a, _| a.sin(), sine),
        "cos" => (|a, _| a.cos(), sine),
        "lg2" => (|a, _| a.log2(), |_, exact| ulps(2.0, exact.abs().max(1.0))),
        "ex2" => (|a, _| a.exp2(), |_, exact| ulps(2.0, exact)),
        "tanh" => (|a, _| a.tanh(), |_, exact| ulps(4096.0, exact)),
        _ => (|a, b| a / b, |_, exact| ulps(2.0, exact)),
    }
}

/// A type's values, its least normal and greatest numbers, and the relative error that its width adds.
fn format(ty: &str) -> (fn(u64) -> f64, f64, f64, f64) {
    fn half(bits: u64) -> f64 {
        let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
        let magnitude = match exponent {
            0 => fraction * 2f64.powi(-24),
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
        };
        if bits & 0x8000 == 0 { magnitude } else { -magnitude }
    }
    let (least, greatest) = (f32::MIN_POSITIVE.into(), f32::MAX.into());
    match ty.trim_end_matches("x2") {
        "f16" => (half, 2f64.powi(-14), 65504.0, 2f64.powf(-9.9)),
        "bf16" => (|bits| f32::from_bits((bits as u32) << 16).into(), least, greatest, 2f64.powi(-7)),
        "f32" => (|bits| f32::from_bits(bits as u32).into(), least, greatest, 0.0),
        _ => (f64::from_bits, f64::MIN_POSITIVE, f64::MAX, 2f64.powi(-19)),
    }
}

fn problem(device: Device<'_>, mnemonic: &str) -> Option<String> {
    let (opcode, ty) = (mnemonic.split('.').next()?, mnemonic.rsplit('.').next()?);
    let form = Form::new(&format!("{mnemonic} @0, $0{};", if opcode == "div" { ", $0" } else { "" }));
    let (operands, (function, bound), (decode, least, greatest, width)) =
        (form.operands(), reference(opcode), format(ty));
    let results = form.run(device, &operands).unwrap();
    let ftz = mnemonic.contains("ftz");
    (0..THREADS).find_map(|thread| {
        let input = |column: &Vec<u64>| {
            Some(decode(column[thread])).map(|a| if ftz && a.abs() < least { a * 0.0 } else { a })
        };
        let (a, mut b, found) =
            (input(operands.first()?)?, input(operands.last()?)?, decode(results[thread]));
        if mnemonic.starts_with("div.approx") && b.abs() > 2f64.powi(126) {
            b *= f64::INFINITY;
        }
        let exact = function(a, b);
        let allowed = bound(a, exact)
            + width * exact.abs().max(least)
            + if ftz && exact.abs() <= least { least } else { 0.0 };
        let clamp = |value: f64| value.clamp(-greatest, greatest);
        let is_right = match () {
            _ if exact.is_nan() => found.is_nan(),
            _ if exact.is_infinite() => found == exact,
            _ => (clamp(found) - clamp(exact)).abs() <= allowed.min(greatest),
        };
        (!is_right).then(|| format!("{mnemonic} of {a:e} and {b:e} gives {found:e}, not {exact:e}"))
    })
}

pub fn check(device: Device<'_>) {
    let singles = [
        "rcp.approx",
        "sqrt.approx",
        "rsqrt.approx",
        "sin.approx",
        "cos.approx",
        "lg2.approx",
        "ex2.approx",
        "div.approx",
        "div.full",
    ];
    let singles = singles.iter().flat_map(|opcode| [format!("{opcode}.f32"), format!("{opcode}.ftz.f32")]);
    let others = "tanh.approx.f32 tanh.approx.f16 tanh.approx.f16x2 tanh.approx.bf16 tanh.approx.bf16x2 ex2.approx.f16 ex2.approx.f16x2 \
        ex2.approx.ftz.bf16 ex2.approx.ftz.bf16x2 rcp.approx.ftz.f64 rsqrt.approx.f64 rsqrt.approx.ftz.f64";
    let problems: Vec<_> = singles
        .chain(others.split(' ').map(String::from))
        .filter_map(|mnemonic| problem(device, &mnemonic))
        .collect();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn each_is_within_its_bound() {
    check(&cpu);
}
