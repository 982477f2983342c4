//! What the reader refuses to go past. Each limit is far above real use.

/// The largest file, in bytes.
pub const FILE_BYTES: usize = 256 << 20;

/// The deepest nesting of `{ }` blocks in a function.
pub const BLOCK_DEPTH: usize = 1000;

/// The deepest nesting of brackets and operators in an operand or an initialiser.
pub const EXPRESSION_DEPTH: usize = 100;

/// The most names that one `%r<N>` declares.
pub const REGISTERS: u32 = 1 << 26;

/// The most errors, and the most warnings, that are reported for a file.
pub const FINDINGS: usize = 1000;
