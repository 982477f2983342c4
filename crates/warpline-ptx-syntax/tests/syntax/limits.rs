//! No input makes the checker panic, hang or overflow its stack.

use cpu_time::ThreadTime;
use rand::prelude::*;
use warpline_ptx_syntax::{DecodeError, Source, check, limits};

use crate::{HEADER, findings, kernel, samples, source};

#[test]
fn damaged_bytes_give_findings_that_render() {
    let mut files = samples::own("valid");
    files.extend(samples::own("instructions"));
    files.retain(|(_, text)| text.len() < 7000);
    let mut random = SmallRng::seed_from_u64(crate::setting("WARPLINE_TEST_SEED", 1));
    let (mut refused, rounds) = (0, crate::setting("WARPLINE_TEST_MUTANTS", 1000));
    for _ in 0..rounds {
        let mut bytes = files.choose(&mut random).unwrap().1.clone().into_bytes();
        for _ in 0..random.random_range(1..20) {
            let start = random.random_range(0..=bytes.len());
            let end = (start + random.random_range(0..6usize).pow(3)).min(bytes.len());
            let other = files.choose(&mut random).unwrap().1.as_bytes();
            let from = random.random_range(0..other.len() - 40);
            let new = match random.random_range(0..5) {
                0 => vec![random.random()],
                1 => vec![*b"{}()[]<>;,:.@!|\"%_-0\n".choose(&mut random).unwrap()],
                2 => bytes[start..end].repeat(3),
                3 => other[from..from + random.random_range(0..40)].to_vec(),
                _ => ["", "é", "18446744073709551615", "4294967295"]
                    .choose(&mut random)
                    .unwrap()
                    .as_bytes()
                    .to_vec(),
            };
            bytes.splice(start..end, new);
        }
        let Ok(source) = Source::decode("damaged.ptx", &bytes) else { continue };
        let checked = check(&source, None);
        refused += u64::from(checked.has_errors());
        for finding in &checked.findings {
            assert!(
                !finding.message.is_empty() && finding.render(&source).contains("damaged.ptx:"),
                "{finding:?}"
            );
        }
    }
    assert!(refused * 10 > rounds * 9, "only {refused} of {rounds} were refused");
}

#[test]
fn deep_nesting_is_refused_on_a_small_stack() {
    let statements = [
        "{",
        "mov.u32 %r0, (",
        "mov.u32 %r0, -",
        "mov.u32 %r0, {",
        "mov.u32 %r0, 1 ? 1 : ",
        "mov.u32 %r0, a[",
        "mov.u32 %r0, [a, ",
    ];
    let mut texts: Vec<_> = statements
        .iter()
        .map(|statement| {
            let opening = statement.trim_start_matches("mov.u32 %r0, ");
            kernel(&(statement.to_string() + &opening.repeat(100_000)))
        })
        .collect();
    texts.extend(
        ["{", "0xFF(", "a = "].map(|opening| format!("{HEADER}.global .u32 a = {}", opening.repeat(100_000))),
    );
    let checker = std::thread::Builder::new().stack_size(512 << 10).spawn(move || {
        for text in texts {
            assert!(findings(&text)[0].message.contains("nested deeper than the limit"), "{}", &text[..200]);
        }
    });
    checker.unwrap().join().unwrap();
    let deepest = "{".repeat(limits::BLOCK_DEPTH - 1) + &"}".repeat(limits::BLOCK_DEPTH - 1);
    assert_eq!(findings(&kernel(&deepest)), []);
}

#[test]
fn sizes_past_the_limits_are_refused() {
    assert!(matches!(
        Source::decode("huge.ptx", &vec![0; limits::FILE_BYTES + 1]),
        Err(DecodeError::TooLarge { .. })
    ));
    let most = limits::REGISTERS;
    assert_eq!(findings(&kernel(&format!(".reg .b32 many<{most}>; mov.b32 many{}, 0;", most - 1))), []);
    assert!(
        findings(&kernel(&format!(".reg .b32 many<{}>;", most + 1)))[0].message.contains("past the limit")
    );
    let errors = findings(&kernel(&"add.s32 %r0;\n".repeat(5000)));
    assert_eq!(errors.len(), limits::FINDINGS);
    assert!(errors.last().unwrap().notes[0].contains("checking stopped"));
}

/// Ten times the text may take forty times as long, where a quadratic step would take a hundred.
#[test]
fn time_is_linear_in_every_dimension() {
    fn many(count: usize, piece: fn(usize) -> String) -> String {
        (0..count).map(piece).collect()
    }
    let shapes: [fn(usize) -> String; 10] = [
        |count| kernel(&many(count, |n| format!(".reg .b32 a{n}x; mov.b32 a{n}x, 0;"))),
        |count| kernel(&many(count, |n| format!("L{n}: @%p bra L{};\n", n / 2))),
        |count| kernel(&many(count, |_| "{ .reg .b32 %r<2>; L: add.s32 %r0, %r3, 1; }\n".to_owned())),
        |count| kernel(&many(count, |n| format!("unknown{n}.b32 %r0;\n"))),
        |count| kernel(&many(count, |_| "mov.b32 undeclared, 0;".to_owned())),
        |count| kernel(&format!("add.s32 {} 1;", "%r0, ".repeat(count * 4))),
        |count| kernel(&format!("add.s32 %r0, , {}", "/* */ ) ".repeat(count * 4))),
        |count| HEADER.to_owned() + &many(count, |n| format!(".func f{n}() {{ call f{}; }}\n", n / 2)),
        |count| {
            HEADER.to_owned()
                + &many(count, |n| format!(".global .u32 g{n}x; .entry k{n}() {{ bra h{n}x; }}\n"))
        },
        |count| format!("{HEADER}.entry k() {} {{ ret; }}", ".maxntid 1 ".repeat(count * 2)),
    ];
    let time = |text: String| {
        let (source, start) = (source(&text), ThreadTime::now());
        check(&source, None);
        start.elapsed()
    };
    for (index, shape) in shapes.into_iter().enumerate() {
        // A busy machine can spoil a measurement, but cannot make a quadratic one pass.
        assert!((0..3).any(|_| time(shape(15_000)) < time(shape(1500)) * 40), "shape {index}");
    }
}
