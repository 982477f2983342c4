//! The instruction set, as `ptxas` accepts it: tables under `table/`, and the code that reads them.
//!
//! To add an instruction, give it a block in a table and an example under `tests/ptx/`. A block is a
//! line of instruction names, then indented forms and rules; a line that is indented further goes on
//! with the one before. `$name = text` defines a piece of text for all tables, and a set of modifiers
//! is called by that name in messages.
//!
//! | Line | Meaning |
//! |---|---|
//! | `[rn\|rz] [ftz] f32: =T, T` | A form: its modifiers, optional ones in brackets, then its operands. |
//! | `with a b\|c !d needs e\|f` | With `.a` and `.b` or `.c` but not `.d`, one of `.e` and `.f` must be there. |
//! | `with a excludes e\|f`, `with a refused` | None of them may be there; it is never allowed. |
//! | `with 2:f32 sm_70+ ptx_6.4+ …` | The second type is `.f32`, and the target and version are at least these. |
//! | `… @ 90 7.8`, `… @ 90a\|100f` | After names, a form or `with …`: the oldest target and version, or the only targets. |
//! | `… "a caption"; some help` | What messages call the line's subject, with `{}` for its name, and what to do. |
//!
//! Modifiers come in any order, except that types, state spaces and layouts keep theirs.
//! [`operand`] describes the operands.

mod explain;
mod notation;
pub mod operand;
mod requirement;
mod resolve;
pub mod special;

use warpline_ptx::Version;

pub use requirement::{Machine, Requirement};
pub use resolve::{Resolution, Signature, resolve};

/// The newest version that the tables describe in full.
pub const NEWEST: Version = Version::new(9, 0);

pub fn is_opcode(word: &str) -> bool {
    notation::family(word).is_some()
}

/// The width of a type that instructions name.
fn type_bits(word: &str) -> Option<u32> {
    Some(match word {
        "pred" | "b1" => 1,
        "u2" | "s2" => 2,
        "u4" | "s4" | "e2m1" => 4,
        "e2m3" | "e3m2" => 6,
        "b8" | "u8" | "s8" | "e4m3" | "e5m2" | "e2m1x2" | "ue8m0" | "ue4m3" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 16,
        "e4m3x2" | "e5m2x2" | "e2m3x2" | "e3m2x2" | "ue8m0x2" | "e2m1x4" => 16,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" | "tf32" | "u16x2" | "s16x2" => 32,
        "e4m3x4" | "e5m2x4" | "e2m3x4" | "e3m2x4" => 32,
        "b64" | "u64" | "s64" | "f64" | "f32x2" => 64,
        "b128" => 128,
        _ => return None,
    })
}

/// A kind of modifier whose order matters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Type,
    Space,
    Layout,
}

impl Class {
    fn of(word: &str) -> Option<Self> {
        match word.split(':').next() {
            Some("global" | "shared" | "local" | "const" | "param") => Some(Self::Space),
            Some("row" | "col") => Some(Self::Layout),
            _ => type_bits(word).map(|_| Self::Type),
        }
    }
}
