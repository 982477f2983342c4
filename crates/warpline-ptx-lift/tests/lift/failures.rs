//! What is refused before a launch, and what a thread fails with.

use warpline_ptx_lift::ErrorKind;

use crate::forms::{self, mix};
use crate::harness::{HEADER, Loaded, cpu};
use crate::programs::{module, modules};

fn outcome(declarations: &str, body: &str) -> String {
    cpu(&module(declarations, body), [1, 32], &[0; 128]).map_or_else(|error| error, |_| "it ran".into())
}

/// A global array that holds a C string.
pub fn string(name: &str, text: &str) -> String {
    format!(
        ".global .b8 {name}[] = {{{}0}};",
        text.bytes().map(|byte| format!("{byte}, ")).collect::<String>()
    )
}

const TEXTURE: &str = "tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%d1, {%r4}];";

#[test]
fn each_failure_has_its_cause_and_its_line() {
    let sample = format!(".func sample() {{ .reg .b32 %r<5>; .reg .b64 %d1; {TEXTURE} }}");
    let through_pointer = "mov.u64 %d1, sample; shape: .callprototype _ (); call %d1, shape;";
    let assertion = ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);".to_owned()
        + &[("condition", "i < n"), ("file", "scale.cu"), ("name", "void scale(float *)")].map(|(name, text)| string(name, text)).concat();
    let cases = [
        ("", TEXTURE),
        ("", "@%p0 wgmma.fence.sync.aligned;"),
        (
            "",
            "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%d1, {%r2}], [%r3];",
        ),
        ("", "add.tomorrow.s32 %r1, %r1, 1;"),
        (&sample, "call sample;"),
        (&sample, through_pointer),
        (".extern .func missing();", "call missing;"),
        (".extern .func (.param .b32 y) __nv_sinf(.param .b32 x);", "call (%r1), __nv_sinf, (%r1);"),
        (".extern .global .u32 missing;", "ld.global.u32 %r1, [missing];"),
        (".global .b8 vast[99999999999];", ""),
        (".global .u32 short[1] = {1, 2};", ""),
        ("", "ld.param.u64 %d1, [table+8];"),
        (
            ".file 1 \"outer.cu\"\n.file 2 \"inner.h\"",
            ".loc 1 20 3\n.loc 2 7 1, function_name f, inlined_at 1 20 3\ntrap;",
        ),
        (
            &assertion,
            "mov.u64 %d1, condition; mov.u64 %d2, file; mov.u64 %d3, name; call __assertfail, (%d1, %d2, 12, %d3, 1);",
        ),
        ("", "shape: .callprototype _ (); call %d1, shape;"),
        ("", "targets: .branchtargets next; brx.idx %thread, targets; next:"),
        (".extern .func free(.param .b64 address);", "call free, (%table);"),
        ("", "alloca.u64 %d1, 100000;"),
        (".shared .u32 four[4];", "bar.sync 1, 32; ld.shared.u32 %r1, [four+528];"),
    ];
    let outcomes = cases.map(|(declarations, body)| format!("{body}\n=> {}\n", outcome(declarations, body)));
    insta::assert_snapshot!(outcomes.join("\n"));
}

#[test]
fn what_the_kernel_cannot_reach_is_not_refused() {
    let elsewhere = format!(
        ".entry other() {{ .reg .b32 %r<5>; .reg .b64 %d1; {TEXTURE} }} .extern .func missing(); .global .texref image;"
    );
    assert_eq!(outcome(&elsewhere, &format!("bra over; {TEXTURE} call missing; over:")), "it ran");
    let error = Loaded::new(&[&module(&elsewhere, "")]).unwrap().lift("other").unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
}

#[test]
fn modules_must_agree() {
    let defined = format!("{HEADER}.visible .func f(.param .b64 x) {{ ret; }}");
    let error = Loaded::new(&[&defined, &defined]).err().unwrap();
    assert_eq!(
        (error.kind, error.source, &error.message[..]),
        (ErrorKind::Link, 1, "`f` is defined in two modules")
    );
    let error = Loaded::new(&[&defined, &module(".extern .func f(.param .b32 x);", "call f, (1);")])
        .unwrap()
        .lift("test")
        .unwrap_err();
    assert_eq!((error.kind, error.source), (ErrorKind::Link, 1));
}

/// The text with one word replaced.
fn damage(text: &str, seed: u64) -> String {
    let mut words: Vec<_> = text.split_inclusive([' ', '.', ',']).collect();
    let [to, from, choice] = [0, 1, 2].map(|index| mix(3 * seed + index) as usize);
    let types =
        ["b128", "pred", "f64", "f32", "u8", "u64", "s4", "b1", "f16x2", "e2m1x4", "tf32", "v8", "v2"];
    let to = to % words.len();
    let retyped = format!("{}{}", types[from % types.len()], &words[to][words[to].len() - 1..]);
    let spare = [&retyped, &retyped, &retyped, "%cell,", "{%t0, %t1},", "0,", "", words[from % words.len()]];
    words[to] = spare[choice % spare.len()];
    words.concat()
}

/// The checker stands before the lifter, but lets through what it does not know.
#[test]
fn damaged_programs_never_panic() {
    let (forms, programs) = (forms::all(), modules().flat_map(|text| vec![text; 30]));
    let forms = (0..).zip(&forms).map(|(seed, form)| {
        HEADER.to_owned() + &form.kernel("test").replace(&form.code, &damage(&form.code, seed))
    });
    let lifts = |text: &String| Loaded::new(&[text]).and_then(|mut loaded| loaded.lift("test")).is_ok();
    let lifted =
        forms.chain((0..).zip(programs).map(|(seed, text)| damage(&text, seed))).filter(lifts).count();
    assert!(lifted > 100, "the damage should often get past the parser");
}
