//! The names of kernels as their source spells them.

mod itanium;

/// A symbol in the terms of its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demangled {
    /// The path with any template arguments, such as `blas::scale<float>`.
    pub name: String,
    /// The parameters in parentheses, if the symbol has them in a form that can be read. Otherwise empty.
    pub parameters: String,
}

/// Demangles a symbol of C++, which Numba and Julia imitate, or of Rust. `None` for any other.
pub fn demangle(symbol: &str) -> Option<Demangled> {
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if symbol.starts_with('_') => {
            Some(Demangled { name: format!("{rust:#}"), parameters: String::new() })
        }
        _ => itanium::demangle(symbol),
    }
}

impl Demangled {
    /// Whether `wanted` is a way to write it: with or without its parameters, its template arguments
    /// and its outer namespaces, and spaced in any way.
    pub fn is_named(&self, wanted: &str) -> bool {
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let (wanted, name) = (squeeze(wanted.trim().trim_start_matches("void ")), squeeze(&self.name));
        let mut depth = 0_usize;
        let is_outside = move |&character: &char| {
            depth = if character == '<' { depth + 1 } else { depth };
            let is_outside = depth == 0;
            depth = if character == '>' { depth.saturating_sub(1) } else { depth };
            is_outside
        };
        let plain: String = name.chars().filter(is_outside).collect();
        let ends_with = |form: &String| {
            form.strip_suffix(&wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
        };
        [name.clone() + &squeeze(&self.parameters), name, plain].iter().any(ends_with)
    }
}
