//! Matches an opcode and its modifiers with the tables, and gives the lists of operands that it can take.

use super::notation::{self, Demand, Entry, Form, Remarks, Rule, Slot};
use super::operand::Expected;
use super::{Class, Machine, Requirement, explain};
use crate::{Finding, Span};

/// What the tables make of a mnemonic.
#[derive(Default)]
pub struct Resolution {
    /// The lists of operands that it can take; none if it is not understood.
    pub signatures: Vec<Signature>,
    /// What is wrong with it.
    pub findings: Vec<Finding>,
}

pub struct Signature {
    pub operands: Vec<Expected>,
    /// What the module lacks for this list.
    pub unavailable: Option<Finding>,
}

/// An instruction's entry in the tables, and the modifiers after it.
pub(super) struct Mnemonic<'a> {
    pub entry: &'static Entry,
    pub words: &'a [(&'a str, Span)],
    /// Its types as the tables spell them, once a form fits.
    pub types: Vec<&'static str>,
    pub span: Span,
    pub machine: Machine<'a>,
}

/// `ptxas` lets these be written twice.
const REPEATABLE: &str = "sat|cc|relu|shiftamt|NaN|approx|satfinite|uni|sync";

/// `ptxas` ignores these on the instructions that have no use for them.
const IGNORED: &str = "acc::f16|acc::f32|b8x16|b4x16_p64|b6x16_p32|finite|infinite|number|notanumber|normal|subnormal|\
    global_address|global_dim|global_stride|box_dim|element_stride|elemtype|rank|fill_mode|interleave_layout|\
    swizzle_mode|swizzle_atomicity|texref|samplerref|surfref|pred";

fn is_in(set: &str, word: &str) -> bool {
    set.split('|').any(|member| member == word)
}

/// No instruction has nearly as many modifiers.
const MOST_MODIFIERS: usize = 32;

pub fn resolve(opcode: &str, words: &[(&str, Span)], span: Span, machine: Machine<'_>) -> Resolution {
    let failed = |finding| Resolution { signatures: Vec::new(), findings: vec![finding] };
    let Some(family) = notation::family(opcode) else { return failed(explain::unknown_opcode(opcode, span)) };
    if words.len() > MOST_MODIFIERS {
        return failed(Finding::error(format!("`{opcode}` cannot take {} modifiers", words.len()), span));
    }
    let named = family.iter().filter_map(|entry| {
        let mut rest = words.iter();
        entry
            .name
            .split('.')
            .skip(1)
            .all(|part| rest.next().is_some_and(|(word, _)| *word == part))
            .then_some((entry, rest))
    });
    let Some((entry, rest)) = named.min_by_key(|(_, rest)| rest.len()) else {
        return failed(explain::unknown_member(opcode, family, words, span));
    };
    let (mut kept, mut warnings) = (Vec::new(), Vec::new());
    for &(word, span) in rest.clone() {
        let is_repeated = kept.iter().any(|(other, _)| *other == word) && is_in(REPEATABLE, word);
        if is_repeated || is_in(IGNORED, word) && !entry.knows(word) {
            warnings.push(Finding::warning(format!("`.{word}` has no effect here"), span).help("remove it"));
        } else {
            kept.push((word, span));
        }
    }
    let mut mnemonic = Mnemonic { entry, words: &kept, types: Vec::new(), span, machine };
    let forms: Vec<_> = entry
        .forms
        .iter()
        .filter(|form| mnemonic.has_types_of(form) && mnemonic.fit(form).is_exact())
        .collect();
    if forms.is_empty() {
        // A `.pred` that is ignored may be the type that was meant.
        if mnemonic.of_class(Class::Type).next().is_none() {
            mnemonic.words = rest.as_slice();
        }
        return failed(explain::misfit(&mnemonic, family));
    }
    let slots = forms[0].slots.iter().filter(|slot| slot.class == Some(Class::Type));
    let types = slots.zip(mnemonic.of_class(Class::Type));
    mnemonic.types =
        types.filter_map(|(slot, word)| slot.words.iter().copied().find(|&known| known == word)).collect();
    let mut resolution = mnemonic.apply(&forms);
    resolution.findings.append(&mut warnings);
    resolution
}

/// How a mnemonic's modifiers fill a form's slots.
pub(super) struct Fit<'a> {
    /// For each slot, the index of its modifier.
    pub filled: Vec<Option<usize>>,
    /// The modifiers that found no slot.
    pub left_over: Vec<usize>,

    pub form: &'a Form,
}

impl<'a> Fit<'a> {
    pub fn missing(&self) -> impl Iterator<Item = &'a Slot> {
        self.form
            .slots
            .iter()
            .zip(&self.filled)
            .filter(|(slot, word)| !slot.is_optional && word.is_none())
            .map(|(slot, _)| slot)
    }

    fn is_exact(&self) -> bool {
        self.left_over.is_empty() && self.missing().next().is_none()
    }
}

impl<'a> Mnemonic<'a> {
    pub fn of_class(&self, class: Class) -> impl Iterator<Item = &'a str> + use<'a> {
        self.words.iter().map(|(word, _)| *word).filter(move |word| Class::of(word) == Some(class))
    }

    fn has_types_of(&self, form: &Form) -> bool {
        let slots = form.slots.iter().filter(|slot| slot.class == Some(Class::Type));
        slots.zip(self.of_class(Class::Type)).all(|(slot, word)| slot.words.contains(&word))
    }

    pub fn fit<'f>(&self, form: &'f Form) -> Fit<'f> {
        let mut fit = Fit { filled: vec![None; form.slots.len()], left_over: Vec::new(), form };
        let mut seen = [0; 3];
        for (index, &(word, _)) in self.words.iter().enumerate() {
            let mut slots = form.slots.iter().enumerate();
            let slot = match Class::of(word) {
                Some(class) => {
                    seen[class as usize] += 1;
                    let mut of_class = slots.filter(|(_, slot)| slot.class == Some(class));
                    of_class.nth(seen[class as usize] - 1).filter(|(_, slot)| slot.words.contains(&word))
                }
                None => slots.find(|(at, slot)| fit.filled[*at].is_none() && slot.words.contains(&word)),
            };
            match slot {
                Some((at, _)) => fit.filled[at] = Some(index),

                None => fit.left_over.push(index),
            }
        }
        fit
    }

    /// The first modifier that is in `a|b`, or with `2:a|b` the second type if it is.
    pub fn find(&self, set: &str) -> Option<(&'a str, Span)> {
        if let [position @ b'1'..=b'4', b':', ..] = set.as_bytes() {
            let word = self.of_class(Class::Type).nth(usize::from(position - b'1'))?;
            return is_in(&set[2..], word).then_some((word, self.span));
        }
        self.words.iter().copied().find(|(word, _)| is_in(set, word))
    }

    fn holds(&self, condition: &'static str) -> bool {
        if let Some(opposite) = condition.strip_prefix('!') {
            return !self.holds(opposite);
        }
        match condition.strip_suffix('+').and_then(|oldest| oldest.split_once('_')) {
            Some((_, oldest)) => Requirement::new(oldest).is_met(self.machine),
            None => self.find(condition).is_some(),
        }
    }

    /// The instruction's name with the modifiers that meet these conditions, or its caption.
    fn subject(&self, conditions: &[&str], remarks: Remarks) -> String {
        let found = conditions.iter().filter_map(|condition| self.find(condition));
        let words: String = found
            .take(if remarks.caption.is_some() { 1 } else { 3 })
            .flat_map(|(word, _)| [".", word])
            .collect();
        remarks.caption.unwrap_or("{}").replace("{}", &format!("`{}{words}`", self.entry.name))
    }

    /// The name with all modifiers.
    pub fn quoted(&self) -> String {
        format!(
            "`{}{}`",
            self.entry.name,
            self.words.iter().flat_map(|(word, _)| [".", word]).collect::<String>()
        )
    }

    fn violation(&self, rule: &Rule) -> Option<Finding> {
        let subject = || self.subject(&rule.conditions, rule.remarks);
        let finding = match &rule.demand {
            Demand::Needs(slot) if slot.words.iter().all(|set| self.find(set).is_none()) => {
                explain::missing(&subject(), slot, self.span)
            }
            Demand::Excludes(set) => {
                let (word, span) = self.find(set)?;
                Finding::error(format!("{} cannot be combined with `.{word}`", subject()), span)
            }
            Demand::Refused => Finding::error(format!("there is no {}", subject()), self.span),
            _ => return None,
        };
        Some(Finding { help: rule.remarks.help.map(str::to_owned).or(finding.help), ..finding })
    }

    fn apply(&self, forms: &[&Form]) -> Resolution {
        let general = notation::family("*").into_iter().flatten().flat_map(|entry| &entry.rules);
        let applies = |rule: &&Rule| rule.conditions.iter().all(|condition| self.holds(condition));
        let rules: Vec<_> = general.chain(&self.entry.rules).filter(applies).collect();
        if let Some(finding) = rules.iter().find_map(|rule| self.violation(rule)) {
            return Resolution { signatures: Vec::new(), findings: vec![finding] };
        }
        let mut signatures = Vec::new();
        for form in forms {
            let unavailable = self.unavailable(&rules, form);
            let lists = Expected::lists(form.operands, self).into_iter();
            signatures.extend(lists.map(|operands| Signature { operands, unavailable: unavailable.clone() }));
        }
        Resolution { signatures, findings: Vec::new() }
    }

    /// One finding for all that the module lacks, in the name of the rule that asks the most.
    fn unavailable(&self, rules: &[&Rule], form: &Form) -> Option<Finding> {
        let lines =
            rules.iter().map(|rule| (Some(&rule.conditions), rule.remarks)).chain([(None, form.remarks)]);
        let mut all = Requirement::default();
        let mut most = None;
        for (conditions, remarks) in lines.filter(|(_, remarks)| !remarks.requirement.is_met(self.machine)) {
            all = all.and(remarks.requirement, self.machine);
            if most.is_none() || all.is_no_more_than(remarks.requirement) {
                most = Some((conditions, remarks));
            }
        }
        let (conditions, remarks) = most?;
        let subject = match conditions {
            Some(conditions) => self.subject(conditions, remarks),
            None => remarks
                .caption
                .filter(|caption| caption.contains("{}"))
                .unwrap_or("{}")
                .replace("{}", &self.quoted()),
        };
        let finding = all.finding(self.machine, &subject, self.span)?;
        let help = finding.help.clone().unwrap_or_default();
        Some(finding.help(remarks.help.map_or(help.clone(), |other| format!("{other}; or {help}"))))
    }
}
