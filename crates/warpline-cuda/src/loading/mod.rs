//! What every NVIDIA library needs before its first call: a search, and a table of declarations.
//!
//! To wrap another library, list its calls with [`declare::functions`], describe where it lives with a
//! [`search::Search`], and give that search a function that accepts or rejects each library it loads.

pub(crate) mod declare;
pub(crate) mod library;
pub(crate) mod search;
