//! The targets and versions that a feature needs, and the finding when a module lacks them.

use warpline_ptx::Version;

use crate::{Finding, Span};

/// What a module says it is written for. What it fails to say is taken to allow everything.
#[derive(Clone, Copy, Default)]
pub struct Machine<'a> {
    pub version: Option<(Version, Span)>,
    /// What follows `sm_`, and the span of the whole name if it is the module's own.
    pub target: Option<(&'a str, Option<Span>)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Requirement {
    version: Option<Version>,
    /// The oldest target, as `90`, or the only ones, as `90a|100f`; empty for any.
    targets: &'static str,
}

/// `90a` is 90 and `a`. CUDA 13 renamed sm_101 to sm_110, which the tables call by its first name.
fn split(target: &str) -> (u32, &str) {
    let digits = target.trim_end_matches(['a', 'f']);
    (digits.parse().map_or(0, |number| if number == 110 { 101 } else { number }), &target[digits.len()..])
}

impl Requirement {
    /// Reads `90 7.8`, or either half.
    pub fn new(text: &'static str) -> Self {
        let mut requirement = Self::default();
        for word in text.split_whitespace() {
            match word.as_bytes() {
                [major, b'.', minor] => requirement.version = Some(Version::new(major - b'0', minor - b'0')),
                _ => requirement.targets = word,
            }
        }
        requirement
    }

    fn version_is_met(self, machine: Machine<'_>) -> bool {
        machine.version.is_none_or(|(version, _)| self.version <= Some(version))
    }

    fn target_is_met(self, machine: Machine<'_>) -> bool {
        let Some((name, _)) = machine.target.filter(|_| !self.targets.is_empty()) else { return true };
        let (number, suffix) = split(name);
        let family = |number| if number == 101 { 11 } else { number / 10 };
        self.targets.split('|').map(split).any(|wanted| match wanted {
            (oldest, "") => number >= oldest,
            (oldest, "f") => !suffix.is_empty() && number >= oldest && family(number) == family(oldest),
            _ => wanted == (number, suffix),
        })
    }

    pub fn is_met(self, machine: Machine<'_>) -> bool {
        self.version_is_met(machine) && self.target_is_met(machine)
    }

    /// What it takes to meet both, as far as the machine does not already.
    pub fn and(self, other: Self, machine: Machine<'_>) -> Self {
        let rank = |this: &Self| {
            (!this.target_is_met(machine), this.targets.contains(['a', 'f']), split(this.targets).0)
        };
        let targets = std::cmp::max_by_key(self, other, rank).targets;
        Self { version: self.version.max(other.version), targets }
    }

    pub fn is_no_more_than(self, other: Self) -> bool {
        self.targets == other.targets && (!self.targets.is_empty() || self.version == other.version)
    }

    /// Says that `subject` needs more than the machine has, if it does.
    pub fn finding(self, machine: Machine<'_>, subject: &str, span: Span) -> Option<Finding> {
        let version = self.version.zip(machine.version).filter(|_| !self.version_is_met(machine));
        let target = machine.target.filter(|_| !self.target_is_met(machine));
        let names: Vec<_> =
            self.targets.split('|').map(|target| format!("sm_{target}").replace("101", "110")).collect();
        let targets = crate::suggest::either(&names);
        let (message, help) = match (version, target) {
            (None, None) => return None,
            (Some((needed, (found, _))), None) => {
                (format!("PTX {needed} and the file says {found}"), format!("write `.version {needed}`"))
            }
            (None, Some((found, _))) => (
                format!("{targets} and the target is sm_{found}"),
                format!("write `.target {}` if the GPU is one", names[0]),
            ),
            (Some((needed, _)), Some(_)) => (
                format!("PTX {needed} and {targets}"),
                format!("write `.version {needed}` and `.target {}`", names[0]),
            ),
        };
        let help =
            if self.targets.contains(['a', 'f']) { help } else { help.replace("is one", "is that new") };
        let mut finding = Finding::error(format!("{subject} needs {message}"), span).help(help);
        if let Some((_, (found, span))) = version {
            finding = finding.also(span, format!("the file says PTX {found}"));
        }
        if let Some((found, Some(span))) = target {
            finding = finding.also(span, format!("the target is sm_{found}"));
        }
        Some(finding)
    }
}
