//! Each file in `cases/` shows one pass at work. Its optimised form is a snapshot, and must also do
//! what the original does.
//!
//! A kernel there takes the first few of: a read-only buffer, a writable one, their length in
//! eight-byte elements, two `i64`s and two `i32`s.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpline_ir::Module;

use crate::differential::{compare, optimised};
use crate::generator;
use crate::interpreter::Launch;

fn check(name: &str, text: &str) {
    let original: Module = text.parse().unwrap();
    let fast = optimised(original.clone());
    let mut random = SmallRng::seed_from_u64(0);
    for kernel in (0..original.kernels().count()).cycle().take(60) {
        compare(&original, &[&fast], &Launch { kernel, ..generator::launch(&mut random) });
    }
    insta::with_settings!({ snapshot_path => "cases", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, fast.to_string());
    });
}

macro_rules! cases {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), include_str!(concat!("cases/", stringify!($name), ".ir")));
        }
    )*};
}

cases!(algebra checks entry guard inclusive inline memory narrow neighbours promote select sink spaces thread unroll version);
