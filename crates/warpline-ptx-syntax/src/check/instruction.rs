//! One instruction: its guard, its mnemonic, and the choice among its lists of operands.

use std::rc::Rc;

use super::Checker;
use crate::isa::operand::{Accepted, Expected, Shape};
use crate::isa::{Resolution, Signature, resolve};
use crate::suggest::{counted, either};
use crate::tree::{Instruction, Operand, OperandKind, Type};
use crate::{Finding, Span};

impl Checker<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        if let Some(guard) = instruction.guard {
            self.guard(&self.tree[guard]);
        }
        let (first_seen, resolution) = self.resolution(instruction);
        let operands = &self.tree[instruction.operands];
        for signature in &resolution.signatures {
            if signature.unavailable.is_none()
                && resolution.findings.is_empty()
                && has_shape(signature, operands)
                && signature
                    .operands
                    .iter()
                    .zip(operands)
                    .all(|(expected, operand)| self.operand(instruction, expected, operand).is_ok())
            {
                return;
            }
        }
        self.faulty(instruction, first_seen, &resolution);
    }

    #[inline]
    fn resolution(&mut self, instruction: &Instruction) -> (Span, Rc<Resolution>) {
        let (tree, span) = (self.tree, instruction.mnemonic);
        let resolved = || {
            let words: Vec<_> = tree.modifiers(instruction).collect();
            (span, Rc::new(resolve(tree.opcode(instruction), &words, span, self.machine)))
        };
        self.resolutions.entry(tree.text(span).as_bytes()).or_insert_with(resolved).clone()
    }

    fn guard(&mut self, guard: &Operand) {
        let name = match guard.kind {
            OperandKind::Not(name) => self.tree[name].span,
            _ => guard.span,
        };
        let Some(symbol) = self.declared(name, "") else { return };
        if self.register_type(symbol).is_none_or(|(ty, _)| ty != Type::Pred) {
            let message =
                format!("a guard must be a predicate, not {} `{}`", self.describe(symbol), self.text(name));
            self.report(Err(
                self.with_declaration(Finding::error(message, name).help("make one with `setp`"), symbol)
            ));
        }
    }

    /// Reports all that is wrong with an instruction that fits none of its signatures.
    #[cold]
    fn faulty(&mut self, instruction: &Instruction, first_seen: Span, resolution: &Resolution) {
        let operands = &self.tree[instruction.operands];
        if resolution.signatures.first().is_some_and(is_call) {
            return self.call(instruction);
        }
        let faults = |signature: &&Signature| {
            let pairs = signature.operands.iter().zip(operands);
            let faults: Vec<_> = pairs
                .filter_map(|(expected, operand)| self.operand(instruction, expected, operand).err())
                .collect();
            let errors = faults.iter().filter(|fault| fault.is_error()).count();
            (
                errors > 0,
                !has_shape(signature, operands),
                errors,
                signature.unavailable.is_some(),
                faults.len(),
            )
        };
        let best = resolution
            .signatures
            .iter()
            .filter(|signature| signature.operands.len() == operands.len())
            .min_by_key(faults);
        for finding in resolution.findings.iter().chain(best.and_then(|best| best.unavailable.as_ref())) {
            self.findings.push(self.unless_newer(moved(finding, first_seen, instruction.mnemonic)));
        }
        if best.is_none() && !resolution.signatures.is_empty() {
            self.findings.push(self.unless_newer(self.wrong_count(instruction, &resolution.signatures)));
        }
        if let Some(finding) = best.and_then(|best| self.swapped(instruction, best)) {
            return self.findings.push(self.unless_newer(finding));
        }
        for (index, operand) in operands.iter().enumerate() {
            let expected = best.map(|best| &best.operands[index]);
            let is_label =
                expected.is_some_and(|expected| matches!(expected.shape, Shape::Label | Shape::Targets));
            if !self.has_undeclared(operand, if is_label { "label" } else { "" })
                && let Some(Err(finding)) =
                    expected.map(|expected| self.operand(instruction, expected, operand))
            {
                // Later versions add values and shapes, but have never changed what a plain type means.
                let is_settled = self.has("20 2.0") && expected.is_some_and(is_plain);
                self.findings.push(if is_settled { *finding } else { self.unless_newer(*finding) });
            }
        }
    }

    /// A load or a store whose address and value would do in each other's place.
    fn swapped(&self, instruction: &Instruction, signature: &Signature) -> Option<Finding> {
        let ([first, second], [one, other]) = (&self.tree[instruction.operands], &signature.operands[..])
        else {
            return None;
        };
        let fits = |expected, operand| self.operand(instruction, expected, operand).is_ok();
        let has_address =
            [first, second].iter().any(|operand| matches!(operand.kind, OperandKind::Address { .. }));
        (has_address && !fits(one, first) && fits(one, second) && fits(other, first)).then(|| {
            let mnemonic = self.text(instruction.mnemonic);
            Finding::error(format!("the operands of `{mnemonic}` are the wrong way round"), first.span).help(
                format!(
                    "the destination comes first: `{mnemonic} {}, {};`",
                    self.text(second.span),
                    self.text(first.span)
                ),
            )
        })
    }

    fn wrong_count(&self, instruction: &Instruction, signatures: &[Signature]) -> Finding {
        let lengths = || signatures.iter().map(|signature| signature.operands.len());
        let most = lengths().max().unwrap_or(0);
        let fewer = (0..most).filter(|&count| lengths().any(|length| length == count));
        let counts: Vec<_> = fewer.map(|count| count.to_string()).chain([counted(most, "operand")]).collect();
        let (mnemonic, given) = (self.text(instruction.mnemonic), instruction.operands.ids().len());
        let finding = Finding::error(
            format!("`{mnemonic}` takes {} and is given {given}", either(&counts)),
            instruction.mnemonic,
        );
        match signatures.iter().min_by_key(|signature| signature.operands.len().abs_diff(given)) {
            Some(nearest) if !nearest.operands.is_empty() => {
                let operands: Vec<_> = nearest.operands.iter().map(Expected::to_string).collect();
                finding.help(format!("write `{mnemonic} {};`", operands.join(", ")))
            }
            _ => finding,
        }
    }
}

fn is_call(signature: &Signature) -> bool {
    signature.operands.first().is_some_and(|operand| operand.shape == Shape::Call)
}

fn is_plain(expected: &Expected) -> bool {
    expected.values.is_empty()
        && expected.accepted != Accepted::for_type("#")
        && !matches!(expected.shape, Shape::Handle(..))
}

/// Whether the operands are as many as the signature's, with braces where it has vectors of that length.
#[inline]
fn has_shape(signature: &Signature, operands: &[Operand]) -> bool {
    signature.operands.len() == operands.len()
        && signature.operands.iter().zip(operands).all(|(expected, operand)| {
            match (expected.shape, operand.kind) {
                (Shape::Vector(lengths), OperandKind::Vector(elements)) => lengths.has(elements.ids().len()),
                (Shape::Call, _) | (_, OperandKind::Vector(_)) => false,
                _ => true,
            }
        })
}

/// A finding about a mnemonic, for another place where the same text stands.
fn moved(finding: &Finding, from: Span, to: Span) -> Finding {
    let mut finding = finding.clone();
    for label in finding.secondary.iter_mut().chain([&mut finding.primary]) {
        if from.range().contains(&(label.span.start as usize)) {
            label.span = Span {
                start: label.span.start - from.start + to.start,
                end: label.span.end - from.start + to.start,
            };
        }
    }
    finding
}
