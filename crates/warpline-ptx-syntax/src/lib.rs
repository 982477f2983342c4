//! Reads PTX text and finds what `ptxas` would refuse in it.
//!
//! ```text
//! bytes ─► Source ─► lexer ─► parse ─► Tree ─► check ─► Findings
//! ```
//!
//! - [`Source`] decodes a file however an editor saved it, and maps offsets to lines.
//! - [`parse()`] builds the flat [`tree`], and goes on after a syntax error.
//! - [`check()`] parses, then checks declarations, names and instructions.
//! - `isa` has the instruction set as tables; its first lines say how to add an instruction.
//! - [`Scopes`] resolves names as PTX does, for the checker and for whoever else walks a tree.
//! - A [`Finding`] renders in the manner of rustc.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod check;
mod finding;
mod isa;
mod lexer;
pub mod limits;
mod parse;
mod scopes;
mod source;
mod suggest;
pub mod tree;

pub use check::check;
pub use finding::{Finding, Label, Severity};
pub use parse::{Parsed, parse};
pub use scopes::Scopes;
pub use source::{DecodeError, Position, Source, Span};
pub use suggest::nearest;
