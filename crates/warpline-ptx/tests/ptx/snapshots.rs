//! The text of a few kernels, as a user would see it.

use warpline_ir::{Location, Module, Verified, verify};
use warpline_ptx::{Options, emit};

use crate::cases::{self, KERNEL, options};

fn axpy() -> Module {
    include_str!("kernels/axpy.ir").parse().unwrap()
}

/// `axpy` with a line for each block, in a file whose path needs care.
pub fn located() -> Verified {
    let mut module = axpy();
    for (line, block) in (10..).zip(module.functions[KERNEL].blocks.values_mut()) {
        let (file, function) = (r#"C:\José's "work"\axpy.rs"#.into(), "axpy".into());
        let place = Location { file, line, column: 5, function, tracks_caller: false, inlined_at: None };
        block.location = Some(module.locations.push(place));
        block.instructions.iter_mut().for_each(|instruction| instruction.location = block.location);
    }
    verify(module).unwrap()
}

#[test]
fn a_bounds_check_with_source_lines() {
    let ptx = emit(&located(), KERNEL, &Options { line_info: true, ..options("sm_90") }).unwrap();
    insta::assert_snapshot!(ptx.text);
}

#[test]
fn a_reduction_on_new_and_old_targets() {
    let module = verify(include_str!("kernels/maximum.ir").parse().unwrap()).unwrap();
    for target in ["sm_30", "sm_80"] {
        insta::assert_snapshot!(
            format!("maximum_{target}"),
            emit(&module, KERNEL, &options(target)).unwrap().text
        );
    }
}

#[test]
fn recursive_calls() {
    insta::assert_snapshot!(emit(&cases::recursion().module, KERNEL, &options("sm_70")).unwrap().text);
}

/// ptxas can miscompile one whose high word is dead.
#[test]
fn the_bits_of_a_double_minimum_pass_through_an_addition() {
    let additions = |last: &str| {
        let text = format!(
            "kernel function0 \"k\"(p: i64, a: f64, b: f64) {{\nm: f64 = min_float a, b\n{last}\nstore.global p, r\nreturn\n}}"
        );
        let module = verify(text.parse::<Module>().unwrap()).unwrap();
        emit(&module, KERNEL, &options("sm_90")).unwrap().text.matches("add.rn.f64").count()
    };
    assert_eq!(additions("r: i64 = bitcast m"), 1);
    assert_eq!(additions("r: f64 = mul m, a"), 0);
}
