//! Calls, against the declarations of what they call.

use super::function::alignment;
use super::names::Symbol;
use super::variable::Place;
use super::{Checked, Checker, fault, fault_with_help, tolerated};
use crate::isa::operand::Accepted;
use crate::suggest::counted;
use crate::tree::{Function, Instruction, Operand, OperandKind, Space, StatementKind, Type, Variable};
use crate::{Finding, Span};

struct Call<'a> {
    callee: Span,
    results: &'a [Operand],
    arguments: &'a [Operand],
    /// The prototype or the list of an indirect call.
    described_by: Option<Span>,
}

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, instruction: &Instruction) {
        let Some(call) = self.split_call(&self.tree[instruction.operands]) else {
            let finding = Finding::error("these are not the operands of a call", instruction.mnemonic);
            return self.findings.push(
                finding.help(
                    "write `call (result), function, (arguments);`, and leave out a list that is empty",
                ),
            );
        };
        let callee = self.declared(call.callee, if call.described_by.is_none() { "function" } else { "" });
        let description = call.described_by.map(|name| self.declared(name, "").map(|symbol| (symbol, name)));
        let values = call.results.iter().chain(call.arguments);
        if values.filter(|value| self.has_undeclared(value, "")).count() > 0 {
            return;
        }
        let checked = match (callee, description) {
            (Some(callee), None) => {
                self.callee(callee, call.callee).and_then(|function| self.matches(&call, function))
            }
            (Some(callee), Some(Some((description, name)))) => {
                self.indirect(&call, callee, description, name)
            }
            _ => Ok(()),
        };
        self.report(checked);
    }

    fn split_call(&self, mut operands: &'a [Operand]) -> Option<Call<'a>> {
        let list = |operands: &mut &'a [Operand]| match operands.first().map(|first| first.kind) {
            Some(OperandKind::Arguments(list)) => {
                *operands = &operands[1..];
                &self.tree[list]
            }
            _ => &[],
        };
        let name = |operands: &mut &'a [Operand]| {
            let (first, rest) =
                operands.split_first().filter(|(first, _)| matches!(first.kind, OperandKind::Name))?;
            *operands = rest;
            Some(first.span)
        };
        let rest = &mut operands;
        let call = Call {
            results: list(rest),
            callee: name(rest)?,
            arguments: list(rest),
            described_by: name(rest),
        };
        operands.is_empty().then_some(call)
    }

    pub(super) fn callee(&self, symbol: Symbol, name: Span) -> Result<&'a Function, Box<Finding>> {
        let message = || format!("{} `{}` cannot be called", self.describe(symbol), self.text(name));
        match symbol {
            Symbol::Function(function) | Symbol::Alias(function) if !self.tree[function].is_kernel => {
                Ok(&self.tree[function])
            }
            Symbol::Register { .. } => {
                fault_with_help(message(), name, "an indirect call ends with the label of a `.callprototype`")
            }
            _ => Err(self.with_declaration(Finding::error(message(), name), symbol)),
        }
    }

    fn indirect(&self, call: &Call<'_>, callee: Symbol, description: Symbol, name: Span) -> Checked {
        if !matches!(callee, Symbol::Register { ty, lanes: 1, .. } if ty.is_integer()) {
            let message = format!(
                "an indirect call takes an integer register, not {} `{}`",
                self.describe(callee),
                self.text(call.callee)
            );
            return Err(self.with_declaration(Finding::error(message, call.callee), callee));
        }
        let tree = self.tree;
        match description {
            Symbol::Label(label) if tree[label].span < name => match tree[label].kind {
                StatementKind::CallPrototype(prototype) => return self.matches(call, &tree[prototype]),
                StatementKind::CallTargets(targets) => return self.matches_all(call, &tree[targets]),
                _ => {}
            },
            Symbol::Memory(table, _) => {
                if let Some(OperandKind::Vector(targets)) =
                    tree[table].initializer.map(|value| tree[value].kind)
                    && matches!(tree[table].ty, Type::U8 | Type::U32 | Type::U64)
                {
                    return self.matches_all(call, &tree[targets]);
                }
            }
            _ => {}
        }
        let message = format!(
            "`{}` is not an earlier `.callprototype`, `.calltargets` or table of functions",
            self.text(name)
        );
        Err(self.with_declaration(Finding::error(message, name), description))
    }

    /// Only the first targets are compared, so that many calls through one long list take linear time.
    fn matches_all(&self, call: &Call<'_>, targets: &[Operand]) -> Checked {
        targets.iter().take(16).try_for_each(|target| match self.symbol(target.span) {
            Some(Symbol::Function(function) | Symbol::Alias(function)) => {
                self.matches(call, &self.tree[function])
            }
            _ => Ok(()),
        })
    }

    fn matches(&self, call: &Call<'_>, function: &Function) -> Checked {
        if function.is_damaged {
            return Ok(());
        }
        let name = self.text(function.name);
        let (results, parameters) = (&self.tree[function.results], &self.tree[function.parameters]);
        let is_variadic = parameters.last().is_some_and(|last| last.dimensions == [None]);
        let message = if call.arguments.len() != parameters.len()
            && !(is_variadic && call.arguments.len() + 1 == parameters.len())
        {
            format!(
                "`{name}` takes {} and the call passes {}",
                counted(parameters.len(), "argument"),
                call.arguments.len()
            )
        } else if call.results.len() != results.len() {
            format!(
                "`{name}` returns {} and the call takes {}",
                counted(results.len(), "value"),
                call.results.len()
            )
        } else {
            call.results
                .iter()
                .zip(results)
                .try_for_each(|(value, formal)| self.passes(value, formal, true))?;
            return call
                .arguments
                .iter()
                .zip(parameters)
                .try_for_each(|(value, formal)| self.passes(value, formal, false));
        };
        Err(Finding::error(message, call.callee).also(function.span, "declared here").into())
    }

    fn passes(&self, value: &Operand, formal: &Variable, is_result: bool) -> Checked {
        let accepted = Accepted::for_type(Type::WORDS[formal.ty as usize]);
        let symbol = match value.kind {
            OperandKind::Sink if is_result => return Ok(()),
            OperandKind::Constant(constant) if !is_result && formal.dimensions.is_empty() => {
                if formal.ty.is_bits() || accepted.constant(constant) {
                    return Ok(());
                }
                None
            }
            OperandKind::Constant(_) if is_result => {
                return tolerated(fault("a result cannot go to a constant", value.span));
            }
            OperandKind::Name => Some(self.known(value.span)?),
            _ => {
                return fault(
                    "a call takes only registers, `.param` variables and, as arguments, constants",
                    value.span,
                );
            }
        };
        let mut finding = Finding::error("", value.span);
        if let Some(symbol) = symbol {
            let (actual, is_parameter) = match symbol {
                Symbol::Register { declaration, .. } => (&self.tree[declaration], false),
                Symbol::Memory(variable, Place::Block) if self.tree[variable].space == Space::Param => {
                    (&self.tree[variable], true)
                }
                _ => {
                    let message = format!(
                        "{} `{}` cannot be part of a call",
                        self.describe(symbol),
                        self.text(value.span)
                    );
                    return fault_with_help(
                        message,
                        value.span,
                        "copy it to a register, or to a `.param` that is declared for the call",
                    );
                }
            };
            let fits = if formal.dimensions.is_empty() {
                actual.dimensions.is_empty() && accepted.register(actual.ty) && actual.lanes == formal.lanes
            } else {
                is_parameter
                    && !actual.dimensions.is_empty()
                    && self.tree.size(formal).is_none_or(|size| self.tree.size(actual) == Some(size))
            };
            if fits && (formal.dimensions.is_empty() || alignment(actual) == alignment(formal)) {
                return Ok(());
            }
            finding = finding.also(actual.span, "what the call has");
        }
        let (text, role) = (self.text(value.span), if is_result { "result" } else { "parameter" });
        finding.message = format!(
            "`{text}` does not match the type, size or alignment of the {role} `{}`",
            self.text(formal.name)
        );
        Err(finding.also(formal.span, "what the function has").into())
    }
}
