//! Finds a kernel or a variable by its symbol or by its name in the source, and helps with a wrong name.

use warpline_binary::demangle;
use warpline_ptx_syntax::nearest;

use super::label::shorten;
use crate::{Error, ErrorKind, Result};

/// How many names an error lists.
const LISTED: usize = 12;

pub(super) fn source_name(symbol: &str) -> Option<String> {
    demangle(symbol).map(|demangled| demangled.name + &demangled.parameters)
}

fn list(symbols: &[&str]) -> String {
    let describe = |&symbol: &&str| shorten(source_name(symbol).unwrap_or_else(|| symbol.to_owned()));
    let mut lines: Vec<_> = symbols.iter().take(LISTED).map(describe).collect();
    if symbols.len() > LISTED {
        lines.push(format!("(and {} more, which `warpline inspect` lists)", symbols.len() - LISTED));
    }
    lines.join("\n")
}

/// The position of the symbol that `wanted` names. `what` is `kernel` or `variable`, and `module` whose they are.
pub(super) fn find(symbols: &[&str], wanted: &str, what: &str, module: &str) -> Result<usize> {
    if let Some(position) = symbols.iter().position(|&symbol| symbol == wanted) {
        return Ok(position);
    }
    let demangled: Vec<_> = symbols.iter().map(|symbol| demangle(symbol)).collect();
    let mut matches: Vec<_> = (0..symbols.len())
        .filter(|&index| demangled[index].as_ref().is_some_and(|name| name.is_named(wanted)))
        .collect();
    // `scale` means itself before it means `blas::scale`.
    let is_whole = |&index: &usize| demangled[index].as_ref().is_some_and(|name| name.name == wanted);
    if matches.iter().any(is_whole) {
        matches.retain(is_whole);
    }
    let (headline, listed, help) = match matches[..] {
        [only] => return Ok(only),
        [] if symbols.is_empty() => {
            let help = match what {
                "kernel" => {
                    "a kernel is an `.entry`: in CUDA C++ it is `__global__`, and a template must be instantiated"
                }
                _ => "a variable is declared `.global` or `.const` outside all functions",
            };
            return Err(Error::new(ErrorKind::InvalidArgument, format!("{module} has no {what} at all"))
                .note("help", help));
        }
        [] => {
            let plain = |index: usize| {
                let name = demangled[index].as_ref().map_or(symbols[index], |demangled| &demangled.name);
                let name = name.split('<').next().unwrap_or(name);
                [name, name.rsplit("::").next().unwrap_or(name), symbols[index]]
            };
            let guess = nearest(wanted, (0..symbols.len()).flat_map(plain));
            let help = guess.map_or_else(
                || "give one of these, with or without its parameters".to_owned(),
                |guess| format!("did you mean `{}`?", shorten(guess.to_owned())),
            );
            (format!("{module} has no {what} `{}`", shorten(wanted.to_owned())), symbols.to_vec(), help)
        }
        _ => (
            format!("{module} has {} {what}s that are called `{wanted}`", matches.len()),
            matches.iter().map(|&index| symbols[index]).collect(),
            "add the template arguments or the parameters, or give the symbol that `warpline inspect` shows"
                .to_owned(),
        ),
    };
    Err(Error::new(ErrorKind::InvalidArgument, headline).note("it has", list(&listed)).note("help", help))
}
