//! Finds what `ptxas` would refuse.

use warpline_ptx::Target;

use crate::{Finding, Parsed, Source, parse};

/// Parses and checks a module. With a `target`, the module must also be able to run there.
pub fn check(source: &Source, target: Option<Target>) -> Parsed<'_> {
    let mut parsed = parse(source);
    if let (Some(wanted), Some(own), Some(directive)) =
        (target, parsed.tree.architecture(), &parsed.tree.target)
        && !own.runs_on(wanted.capability())
    {
        parsed.findings.push(Finding::error(format!("PTX for {own} cannot run on {wanted}"), directive.name));
    }
    parsed
}
