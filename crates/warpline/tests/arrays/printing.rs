//! `Display`, against the texts that `scripts/numpy_formats.py` recorded from NumPy.

use std::fmt::Debug;

use warpline::prelude::*;

use crate::devices::{counting, device, own_device, vector};

/// An array that repeats the values in `bytes`, as text.
fn show<T: Element + Debug, const N: usize>(
    (bytes, shape, decimals): (&[u8], &[usize], Option<usize>),
    decode: fn([u8; N]) -> T,
) -> String {
    let cycle = bytes.as_chunks().0.iter().map(|&bytes| decode(bytes)).cycle();
    let values: Vec<_> = cycle.take(shape.iter().product()).collect();
    let array = Array::from_slice(&values, shape, &device()).unwrap();
    decimals.map_or_else(|| format!("{array}"), |decimals| format!("{array:.decimals$}"))
}

fn complex<T, const N: usize>(bytes: &[u8], part: fn([u8; N]) -> T) -> Complex<T> {
    let parts = bytes.as_chunks().0;
    Complex::new(part(parts[0]), part(parts[1]))
}

#[test]
fn the_text_is_numpys() {
    let cases: Vec<_> = include_str!("recorded/printed.txt").split("# ").skip(1).collect();
    assert!(cases.len() > 200);
    let difference = |case: &str| {
        let (line, expected) = case.trim_end().split_once('\n').unwrap();
        let [code, shape, decimals, digits] = line.split(';').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let shape: Vec<_> = shape.split_whitespace().map(|length| length.parse().unwrap()).collect();
        let byte = |at: usize| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        let bytes: Vec<_> = (0..digits.len()).step_by(2).map(byte).collect();
        let array = (&bytes[..], &shape[..], decimals.parse().ok());
        let found = match code {
            "b1" => show(array, |[byte]| byte != 0),
            "u1" => show(array, u8::from_le_bytes),
            "i4" => show(array, i32::from_le_bytes),
            "i8" => show(array, i64::from_le_bytes),
            "u8" => show(array, u64::from_le_bytes),
            "f2" => show(array, f16::from_le_bytes),
            "f4" => show(array, f32::from_le_bytes),
            "f8" => show(array, f64::from_le_bytes),
            "c8" => show(array, |bytes: [u8; 8]| complex(&bytes, f32::from_le_bytes)),
            "c16" => show(array, |bytes: [u8; 16]| complex(&bytes, f64::from_le_bytes)),
            _ => panic!("{line}"),
        };
        (found != expected).then(|| format!("{case}but it is\n{found}\n"))
    };
    let differences: Vec<_> = cases.into_iter().filter_map(difference).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn types_that_numpy_lacks_are_shown_too() {
    #[derive(Clone, Copy, Debug, DeviceType)]
    struct Point {
        x: f32,
    }
    let points = vector(&[Point { x: 1.0 }, Point { x: -2.25 }]);
    assert_eq!(format!("{points}"), "[  Point { x: 1.0 } Point { x: -2.25 }]");
    assert_eq!(format!("{points:.3}"), "[ Point { x: 1.000 } Point { x: -2.250 }]");
    assert_eq!(vector(&[0.1, 2.0, 52.25].map(bf16::from_f32)).to_string(), "[ 0.1  2.  52.2]");
    assert_eq!(vector(&[-1i128 << 70, 1]).to_string(), "[-1180591620717411303424                       1]");
}

#[test]
fn the_format_gives_the_precision_the_width_and_the_whole() {
    let x = vector(&[0.5f32, 10.0]);
    assert_eq!(format!("{x:6.1} {:7.3} {:.0}", x.sum(), x.sum()), "[   0.5   10.0]  10.500 10");
    assert_eq!(format!("{:.1}", vector(&[Complex::new(0.0, -2.0)]).reshape([])), "0.0-2.0j");
    assert_eq!(format!("{:#}", counting(1001, &device())).split_whitespace().count(), 1 + 1001);
}

#[test]
fn only_what_shows_is_computed() {
    let device = own_device(|_| {});
    let row = counting(100_000, &device);
    device.set_memory_limit(Some(64 << 20)).unwrap();
    let text = (row.reshape([100_000, 1]) + &row).to_string();
    assert!(text.starts_with("[[     0      1      2 ...  99997  99998  99999]\n"), "{text}");
    assert!(text.ends_with("\n [ 99999 100000 100001 ... 199996 199997 199998]]"), "{text}");
}

#[test]
fn a_failed_array_shows_its_error() {
    let text = (vector(&[6, 7]) / vector(&[3, 0])).to_string();
    assert!(
        text.starts_with("Array<i32> of shape [2]") && text.contains("attempt to divide by zero"),
        "{text}"
    );
}
