//! The GPU that a binary's code is for.

use std::fmt;

/// An architecture such as `sm_90a`. Any number is one, so that tomorrow's binaries can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    /// 90 in `sm_90a`.
    pub number: u32,
    /// `a` for this GPU only, `f` for its family.
    pub suffix: Option<char>,
}

impl Architecture {
    /// Whether machine code for it runs on a GPU with this number. That never crosses a major version.
    pub fn runs_machine_code_on(self, gpu: u32) -> bool {
        match self.suffix {
            Some('a') => self.number == gpu,
            _ => self.number / 10 == gpu / 10 && self.number <= gpu,
        }
    }

    /// Whether PTX for it can be compiled for a GPU with this number.
    pub fn compiles_for(self, gpu: u32) -> bool {
        if self.suffix.is_some() { self.runs_machine_code_on(gpu) } else { self.number <= gpu }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sm_{}", self.number)?;
        self.suffix.iter().try_for_each(|suffix| write!(formatter, "{suffix}"))
    }
}
