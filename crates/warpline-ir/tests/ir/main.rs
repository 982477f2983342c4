//! Tests of the IR's analyses, text form, verifier and optimiser.

mod differential;
mod generator;
mod interpreter;
