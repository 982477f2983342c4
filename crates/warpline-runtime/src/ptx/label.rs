//! What an error calls a kernel or a variable.

/// How much of a name an error shows.
const COLUMNS: usize = 160;

/// The name for an error: the source's if there is one, without parameters.
pub(crate) fn short_name(symbol: &str) -> String {
    #[cfg(feature = "ptx")]
    if let Some(demangled) = warpline_binary::demangle(symbol) {
        return shorten(demangled.name);
    }
    shorten(symbol.to_owned())
}

pub(super) fn shorten(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(COLUMNS) {
        text.replace_range(end.., "...");
    }
    text
}
