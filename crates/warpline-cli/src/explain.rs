//! `warpline explain`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;

use crate::outcome::{Failure, Outcome, Status, complain, read_input, say};

#[derive(clap::Args)]
pub struct Explain {
    /// A code such as 700, a name such as CUBLAS_STATUS_NOT_INITIALIZED, or a message; - or nothing reads a log
    /// from standard input
    #[arg(value_name = "CODE | TEXT | -", allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Explain {
    pub fn run(self) -> Outcome {
        let mut text = self.words.join(" ".as_ref()).to_string_lossy().into_owned();
        if self.words.is_empty() || text == "-" {
            if std::io::stdin().is_terminal() {
                complain(format_args!(
                    "Paste the log, and end it with {}.",
                    if cfg!(windows) { "Ctrl-Z" } else { "Ctrl-D" }
                ));
            }
            text = String::from_utf8_lossy(&read_input(64)?).into_owned();
        }
        if text.trim().is_empty() {
            return Err(Failure::usage(
                "there is nothing to explain",
                "give a code, a name or a message, or pipe a log in",
            ));
        }
        let explanations = warpline_explain::explain(&text);
        if explanations.is_empty() {
            return Err(unknown(text.trim()));
        }
        say(explanations.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))?;
        if explanations.len() > 1 {
            say("\nStart with the first: later failures often follow from it.")?;
        }
        Ok(Status::Success)
    }
}

fn unknown(text: &str) -> Failure {
    let is_short = text.len() <= 100 && !text.contains(char::is_control);
    if !is_short {
        let help = "give the first error of the run; `warpline doctor` checks the installation";
        return Failure::new(Status::Fault, "no CUDA failure was recognised in this text", help);
    }
    let help = if Path::new(text).is_file() {
        format!("to explain that file, run `warpline explain - < {text}`")
    } else if text.parse::<i64>().is_ok() {
        format!("if it is a library's, name the library, as in `warpline explain cudnn {text}`")
    } else {
        "give the whole message or log; `warpline doctor` checks the installation".to_owned()
    };
    Failure::new(Status::Fault, format_args!("`{text}` is not a CUDA error that Warpline knows"), help)
}
