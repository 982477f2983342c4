//! How fast `check` reads, from bytes to findings, in CPU time: `cargo bench -p warpline-ptx-syntax -- [FILE...]`.
//!
//! With no file it reads generated modules of growing size, each of which stresses one dimension.

use std::hint::black_box;

use cpu_time::ThreadTime;
use warpline_ptx_syntax::{Source, check};

const HEADER: &str = ".version 7.8\n.target sm_80\n.address_size 64\n";

/// Makes the text of a module's `n`th piece.
type Piece = fn(usize) -> String;

fn arithmetic(n: usize) -> String {
    format!(
        "\tld.global.f32 %f{n}, [%rd{n}+4];\n\tfma.rn.f32 %f{n}, %f{n}, 0f3F800000, %f0;\n\tadd.s64 %rd{n}, %rd0, 8;\n"
    )
}

fn kernel(name: usize, pieces: usize, piece: Piece) -> String {
    let body: String = (0..pieces).map(piece).collect();
    format!(
        ".entry k{name}()\n{{\n\t.reg .pred %p;\n\t.reg .f32 %f<{pieces}>;\n\t.reg .b64 %rd<{pieces}>;\n{body}}}\n"
    )
}

fn measure(name: &str, bytes: &[u8]) {
    let once = |_| {
        let start = ThreadTime::now();
        let source = Source::decode(name, bytes).unwrap_or_else(|error| panic!("{error}"));
        assert!(!black_box(check(&source, None)).has_errors(), "{name} is not valid");
        start.elapsed()
    };
    let best = (0..(50_000_000 / bytes.len()).clamp(5, 50)).map(once).min().expect("there are runs");
    let megabytes = bytes.len() as f64 / 1e6;
    println!("{name:40} {megabytes:8.2} MB {:6.0} MB/s", megabytes / best.as_secs_f64());
}

fn main() {
    let paths: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    for path in &paths {
        measure(path, &std::fs::read(path).unwrap_or_else(|error| panic!("{path}: {error}")));
    }
    if !paths.is_empty() {
        return;
    }
    let bodies: [(&str, Piece); 4] = [
        ("one function", arithmetic),
        ("named registers", |n| {
            format!("\t.reg .f32 value_{n}_a;\n\tadd.f32 value_{n}_a, value_{}_a, %f0;\n", n / 2)
        }),
        ("labels", |n| format!("$L__BB0_{n}:\n\tsetp.lt.s64 %p, %rd{n}, 0;\n\t@%p bra $L__BB0_{};\n", n / 2)),
        ("blocks", |n| format!("\t{{\n\t.reg .b32 low, high;\n\tmov.b64 {{low, high}}, %rd{n};\n\t}}\n")),
    ];
    for pieces in [20_000, 200_000] {
        for (name, piece) in bodies {
            measure(name, (HEADER.to_owned() + &kernel(0, pieces, piece)).as_bytes());
        }
        let functions: String = (0..pieces / 4).map(|name| kernel(name, 4, arithmetic)).collect();
        measure("small functions", (HEADER.to_owned() + &functions).as_bytes());
        let table: String = (0..pieces * 16).map(|n| format!("{}, ", n % 251)).collect();
        measure("an initialiser", format!("{HEADER}.global .b8 table[] = {{{table}0}};").as_bytes());
    }
}
