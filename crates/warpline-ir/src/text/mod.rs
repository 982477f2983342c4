//! The text form: `Display` and `FromStr` for [`Module`](crate::Module).
//!
//! ```
//! let text = r#"
//! global0 = shared "tile" size 1024 align 4
//! global1 = constant "table" size 4 align 4 data "0000803f"
//! message0 = "index out of bounds"
//!
//! kernel function0 "scale"(v0: i64 read_only, v1: i64, v2: i32) max_threads 256 {
//!     slot0 = size 8 align 4
//!     v3: i32 = thread_index.x
//!     v4: bool = less_unsigned v3, v2
//!     branch v4, block1(1.5_f32), block2
//! block1(v5: f32):
//!     v6: f32 = load.global.read_only v0
//!     v7: f32 = call function1, v5, v6
//!     store.global v1, v7
//!     return
//! block2:
//!     fail message0, v2, v3
//! }
//!
//! function1 "product"(v0: f32, v1: f32) -> (f32) never_inline {
//!     v2: f32 = mul v0, v1
//!     return v2
//! }
//! "#;
//! let module: warpline_ir::Module = text.parse().unwrap();
//! assert_eq!(module.to_string(), text.trim_start());
//! ```
//!
//! - An instruction's name is that of its [`Op`](crate::Op) in snake case, with options after dots.
//! - Constants are `true`, `false`, `-1_i32`, `1.5_f32`, or bits as in `0x3c00_f16`.
//! - A loop's header may ask for `unroll full` or `unroll 4` before its colon.
//! - Values and blocks may have any name, and the entry block may have a label. Functions,
//!   variables, messages and slots are numbered in order. Unused messages may be left out.
//! - `//` starts a comment. Source lines are printed as comments, so parsing does not restore them.
//!
//! Only tests read the text, so the parser is behind the feature `parse`.

#[cfg(feature = "parse")]
mod catalogue;
mod mnemonics;
#[cfg(feature = "parse")]
mod parse;
mod print;

#[cfg(feature = "parse")]
pub use parse::ParseError;
