//! The kernel language's conformance suite. It runs on whichever device `WARPLINE_DEVICE` names.

#[macro_use]
mod oracle;

mod compile_fail;
mod language;
mod other_crate;
mod parallel;
mod ptxas;
