//! Explains why a driver would not take some code, with its compiler's log set against the source.

use warpline_cuda::{self as cuda, Status};
use warpline_ptx_syntax::tree::{Linkage, Tree};
use warpline_ptx_syntax::{self as syntax, Finding, Source, Span};

use super::check::{errors, with_findings};
use super::image::{Code, Image, Part};
use super::selection::newer_than_driver;
use crate::device::Gpu;
use crate::{Error, ErrorKind};

pub(super) fn explain(error: cuda::Error, inputs: &[(&Image, &Part)], gpu: &Gpu) -> Error {
    // A link says which input it failed on, unless the failure is in joining them.
    let named = error.notes().find(|&(label, _)| label == "in").map(|(_, name)| name);
    let suspects: Vec<_> =
        inputs.iter().filter(|(image, _)| named.is_none_or(|name| name == image.name())).collect();
    let names = suspects.iter().map(|(image, _)| image.name()).collect::<Vec<_>>().join(", ");
    let driver = gpu.context.device().driver().version();
    let log = error.log().unwrap_or_default();

    for (_, part) in suspects.iter().filter(|_| error.kind() == cuda::ErrorKind::Compile) {
        match &part.code {
            Code::Ptx { source, .. } if error.status() == Some(Status::UNSUPPORTED_PTX_VERSION) => {
                if suspects.len() == 1 {
                    return newer_than_driver(source, gpu);
                }
            }
            Code::Ptx { source, .. } => {
                let (findings, rest) = against_source(log, source, suspects.len() == 1);
                if !findings.is_empty() {
                    let ((major, minor), name) = (gpu.capability, source.name());
                    let status = error.status().unwrap_or(Status::INVALID_PTX);
                    let headline = format!(
                        "the driver for CUDA {driver} refused {name} for sm_{major}{minor}, with {status}"
                    );
                    let refused = with_findings(ErrorKind::Compile, &headline, source, &findings);
                    return rest.into_iter().take(3).fold(refused, |refused, line| refused.note("log", line));
                }
            }
            &Code::Cubin { toolkit: Some((major, minor)), .. } if major > driver.major => {
                let needed = cuda::Version::new(major, 0).driver_needed();
                let headline = format!(
                    "{names} was built with CUDA {major}.{minor}, and the driver supports CUDA {driver}"
                );
                return Error::new(ErrorKind::Unsupported, headline)
                    .note("status", error.headline())
                    .note("help", format!("install {needed}, or build it with CUDA {}", driver.major));
            }
            Code::Cubin { .. } => {}
        }
    }
    Error::driver(error).note("while", format!("loading {names}"))
}

/// The log's errors as findings, and its other lines. Where the checker has a finding for the same line,
/// that is shown, since it has the column and a remedy, and the driver's words go under it.
fn against_source(log: &str, source: &Source, is_only_suspect: bool) -> (Vec<Finding>, Vec<String>) {
    let (tree, mut own) = (syntax::parse(source).tree, errors(source));
    let (mut findings, mut rest) = (Vec::<Finding>::new(), Vec::new());
    for entry in log.lines().filter(|entry| !entry.contains("aborted due to errors")) {
        let severity = |word: &str| {
            entry
                .match_indices(word)
                .find_map(|(start, _)| entry[start + word.len()..].trim_start().strip_prefix(':'))
        };
        let Some(message) = severity("error").or_else(|| severity("fatal")).map(str::trim) else { continue };
        let line = entry
            .split_once(", line ")
            .and_then(|(_, rest)| source.line(rest.split(';').next()?.trim().parse().ok()?));
        let finding = match line.filter(|_| is_only_suspect) {
            Some(line) => {
                let is_on_line =
                    |finding: &Finding| (line.start..=line.end).contains(&finding.primary.span.start);
                if let Some(shown) = findings.last_mut().filter(|last| is_on_line(last)) {
                    shown.notes.push(format!("the driver says: {message}"));
                    continue;
                }
                let indent =
                    source.text()[line.range()].find(|letter: char| !letter.is_whitespace()).unwrap_or(0);
                match own.iter().position(is_on_line) {
                    Some(position) => Some(own.remove(position).note(format!("the driver says: {message}"))),
                    None => Some(
                        Finding::error(message, Span { start: line.start + indent as u32, ..line })
                            .with_origin(&tree),
                    ),
                }
            }
            None => at_symbol(message, &tree),
        };
        match finding {
            Some(finding) => findings.push(finding),
            None => rest.push(message.to_owned()),
        }
    }
    (if findings.is_empty() && is_only_suspect { own } else { findings }, rest)
}

/// A message with no line, such as the linker's, set against the declaration of the name that it quotes.
fn at_symbol(message: &str, tree: &Tree<'_>) -> Option<Finding> {
    let quoted = message.split('\'').nth(1)?;
    let functions = tree.functions.iter().map(|function| (function.name, function.linkage));
    let mut declarations =
        functions.chain(tree.variables.iter().map(|variable| (variable.name, variable.linkage)));
    let (span, linkage) = declarations.find(|&(name, _)| tree.text(name) == quoted)?;
    let finding = Finding::error(message, span);
    let is_undefined =
        linkage == Some(Linkage::Extern) && (message.contains("Unresolved") || message.contains("Undefined"));
    Some(match is_undefined {
        true if quoted.starts_with("__nv_") => {
            finding.help("it is one of libdevice's functions: link libdevice before writing the PTX")
        }
        true => finding.help("load it together with the module that defines it, by `ptx::Module::link`"),
        false => finding,
    })
}
