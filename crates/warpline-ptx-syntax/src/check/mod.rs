//! Finds what `ptxas` would refuse, in one walk over the tree.

mod address;
mod call;
mod debug;
mod function;
mod header;
mod instruction;
mod names;
mod operand;
mod variable;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_ptx::Target;

use self::names::Symbol;
use crate::finding::Findings;
use crate::isa::{Machine, Requirement, Resolution};
use crate::parse::Parser;
use crate::tree::{Item, Tree};
use crate::{Finding, Parsed, Scopes, Severity, Source, Span};

/// Parses and checks a module. With a `target`, the module must also be able to run on that GPU.
pub fn check(source: &Source, target: Option<Target>) -> Parsed<'_> {
    let Parser { tree, findings, skipped, .. } = Parser::run(source);
    let gpu = target.map(|target| (target, target.to_string()));
    let mut checker = Checker {
        tree: &tree,
        findings,
        machine: Machine::default(),
        scopes: Scopes::default(),
        resolutions: FxHashMap::default(),
        perhaps_declared: names::mentioned(&tree, &skipped),
        reported_names: FxHashSet::default(),
        suggestion_budget: names::SUGGESTION_BUDGET,
        constant_bytes: 0,
        shared_bytes: 0,
        is_in_kernel: false,
        is_whole: skipped.is_empty(),
    };
    checker.header(gpu.as_ref().map(|(target, name)| (*target, name.as_str())));
    checker.module();
    Parsed { findings: checker.findings.finish(&tree), tree }
}

/// The first thing that is wrong with an operand.
type Checked = Result<(), Box<Finding>>;

struct Checker<'a> {
    tree: &'a Tree<'a>,
    findings: Findings,
    machine: Machine<'a>,
    scopes: Scopes<'a, Symbol>,
    /// By a mnemonic's text: where it was first seen, and what the tables make of it.
    resolutions: FxHashMap<&'a [u8], (Span, Rc<Resolution>)>,
    /// The names in declarations that had syntax errors.
    perhaps_declared: FxHashSet<&'a str>,
    /// The undeclared names that have been reported in this function.
    reported_names: FxHashSet<&'a str>,
    suggestion_budget: usize,
    constant_bytes: u64,
    /// Those that this function has declared so far.
    shared_bytes: u64,
    is_in_kernel: bool,
    /// Whether every declaration could be read, so that what is not in the tree is not in the file.
    is_whole: bool,
}

impl<'a> Checker<'a> {
    fn module(&mut self) {
        self.declare_special_registers();
        self.scopes.enter();
        for item in &self.tree.items {
            match *item {
                _ if self.findings.is_full() => return,
                Item::Variable(variable) => self.variable(variable, variable::Place::Module),
                Item::Function(function) => self.function(function),
                Item::Alias { name, aliasee } => self.alias(name, aliasee),
                Item::Pragma(_) | Item::Section { .. } => {}
            }
        }
        if self.is_whole {
            self.undefined_functions();
            self.debug_information();
        }
    }

    #[inline]
    fn text(&self, span: Span) -> &'a str {
        self.tree.text(span)
    }

    fn error(&mut self, message: impl Into<String>, span: Span) {
        self.findings.push(Finding::error(message, span));
    }

    fn report(&mut self, checked: Checked) {
        if let Err(finding) = checked {
            self.findings.push(*finding);
        }
    }

    /// Reports `subject` unless the module meets a requirement such as `90 7.8`.
    fn require(&mut self, requirement: &'static str, subject: &str, span: Span) {
        if let Some(finding) = Requirement::new(requirement).finding(self.machine, subject, span) {
            self.findings.push(finding);
        }
    }

    fn has(&self, requirement: &'static str) -> bool {
        Requirement::new(requirement).is_met(self.machine)
    }
}

fn fault<T>(message: impl Into<String>, span: Span) -> Result<T, Box<Finding>> {
    Err(Box::new(Finding::error(message, span)))
}

fn fault_with_help<T>(
    message: impl Into<String>,
    span: Span,
    help: impl Into<String>,
) -> Result<T, Box<Finding>> {
    Err(Box::new(Finding::error(message, span).help(help)))
}

/// Makes a warning of a fault that `ptxas` lets through.
fn tolerated(checked: Checked) -> Checked {
    checked.map_err(|finding| {
        Box::new(Finding { severity: Severity::Warning, ..finding.note("`ptxas` may let this through") })
    })
}
