//! `warpline check`

use std::path::{Path, PathBuf};

use warpline::{Target, ptx};

use crate::outcome::{Failure, Outcome, Status, complain, count, read_input, say};

#[derive(clap::Args)]
pub struct Check {
    /// PTX files, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A GPU that the PTX must also be able to run on, such as sm_80
    #[arg(long, value_name = "SM", value_parser = target)]
    target: Option<Target>,
}

/// `sm_86`, and also `compute_86`, `86` and `8.6`, as other tools spell it.
fn target(text: &str) -> warpline::Result<Target> {
    let number = text.strip_prefix("compute_").unwrap_or(text);
    match number.starts_with(|first: char| first.is_ascii_digit()) {
        true => format!("sm_{}", number.replace('.', "")).parse(),
        false => text.parse(),
    }
}

impl Check {
    pub fn run(self) -> Outcome {
        let statuses = self.files.iter().map(|file| self.check(file).unwrap_or_else(Failure::report));
        Ok(statuses.fold(Status::Success, Status::max))
    }

    fn check(&self, file: &Path) -> Outcome {
        let (name, findings) = match file.to_str() {
            Some("-") => ("<stdin>".to_owned(), ptx::check("<stdin>", read_input(256)?, self.target)?),
            _ => (file.display().to_string(), ptx::check_file(file, self.target)?),
        };
        findings.iter().for_each(|finding| complain(format_args!("{finding}\n")));
        let errors = findings.iter().filter(|finding| finding.is_error()).count();
        let warnings = match findings.len() - errors {
            0 => String::new(),
            warnings => format!(", {}", count(warnings, "warning")),
        };
        if errors == 0 {
            return say(format_args!("{name}: ok{warnings}")).map(|()| Status::Success);
        }
        complain(format_args!("{name}: {}{warnings}", count(errors, "error")));
        Ok(Status::Fault)
    }
}
