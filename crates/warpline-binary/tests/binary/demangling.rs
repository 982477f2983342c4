//! Demangling, against `c++filt`, and looking kernels up by their source names.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline_binary::demangle;

/// Symbols from g++, each with what `c++filt` makes of it, less a result of `void`.
fn samples() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("samples/names.tsv").lines().map(|line| line.split_once('\t').unwrap())
}

fn shown(symbol: &str) -> Option<String> {
    demangle(symbol).map(|demangled| demangled.name + &demangled.parameters)
}

#[test]
fn cpp_names_read_as_cppfilt_prints_them() {
    for (symbol, expected) in samples() {
        assert_eq!(shown(symbol).as_deref(), Some(expected), "{symbol}");
    }
}

#[test]
fn other_languages_are_read_and_plain_names_left() {
    for (symbol, expected) in [
        ("_ZN7kernels4math3add17h0123456789abcdefE", Some("kernels::math::add")),
        ("_RINvCs1234_7kernels3addfEB2_", Some("kernels::add::<f32>")),
        (
            "_ZN8__main__6smoothB2v1B8cw51cXTLE5ArrayIfLi1E1C7mutable7alignedE",
            Some("__main__::smooth(Array<float, 1, C, mutable, aligned>)"),
        ),
        // The result has an expression, so the signature is dropped.
        ("_Z4gemvILb0EENSt9enable_ifIXntT_EvE4typeEPf", Some("gemv<false>")),
        ("axpy", None),
        ("ZN3fooE", None),
        ("_Z", None),
    ] {
        assert_eq!(shown(symbol).as_deref(), expected);
    }
}

#[test]
fn a_kernel_answers_to_each_form_of_its_name() {
    let axpy = demangle("_ZN4blas4axpyIfEEvT_PKS1_PS1_m").unwrap();
    for name in [
        "axpy",
        "blas::axpy",
        "axpy<float>",
        "blas::axpy< float >",
        "void blas::axpy<float>(float,float const *,float*,unsigned long)",
    ] {
        assert!(axpy.is_named(name), "{name}");
    }
    for name in ["", "xpy", "blas", "axpy<double>", "lapack::axpy", "axpy<float>(float)"] {
        assert!(!axpy.is_named(name), "{name}");
    }
}

#[test]
fn hostile_names_end_quickly() {
    assert_eq!(shown(&format!("_Z1f{}i", "P".repeat(100_000))).as_deref(), Some("f"));
    for part in ["Z", "1aI", "1aIJ", "N1aUl", "1aIL_Z"] {
        assert_eq!(shown(&format!("_Z{}", part.repeat(100_000))), None);
    }
    // Each parameter is twice as long as the one before.
    let doubling: String =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|last| format!("S_IS{last}_S{last}_E")).collect();
    assert_eq!(shown(&format!("_Z1f1pIiiE{doubling}")).as_deref(), Some("f"));

    let mut random = SmallRng::seed_from_u64(5);
    for (symbol, _) in samples().collect::<Vec<_>>().repeat(300) {
        let mut bytes = symbol.as_bytes().to_vec();
        let at = random.random_range(2..bytes.len());
        bytes[at] = bytes[random.random_range(0..bytes.len())];
        bytes.truncate(random.random_range(2..bytes.len() * 2));
        assert!(shown(std::str::from_utf8(&bytes).unwrap()).is_none_or(|text| text.len() < 10_000));
    }
}
