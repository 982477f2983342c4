//! The reader and the checker, against samples, against their stated limits, and against `ptxas`.

mod findings;
mod limits;
mod mutate;
mod ptxas;
mod samples;
mod text;
mod tree;

use warpline_ptx_syntax::{Finding, Source, check};

fn source(text: &str) -> Source {
    Source::decode("kernel.ptx", text.as_bytes()).expect("the text is PTX")
}

fn findings(text: &str) -> Vec<Finding> {
    check(&source(text), None).findings
}

fn rendered(text: &str) -> String {
    let source = source(text);
    check(&source, None).findings.iter().map(|finding| finding.render(&source)).collect::<Vec<_>>().join("\n")
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

const HEADER: &str = ".version 7.8\n.target sm_80\n.address_size 64\n";

/// A module whose one kernel has some registers and these statements.
fn kernel(statements: &str) -> String {
    format!(
        "{HEADER}.entry k(.param .u64 data)\n{{\n.reg .pred %p;\n.reg .b32 %r<4>;\n.reg .f32 %f<4>;\n.reg .b64 %rd<4>;\n{statements}\n}}\n"
    )
}
