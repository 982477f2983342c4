//! Kernels and functions: their signatures, their prototypes and the walk over their bodies.

use super::names::Symbol;
use super::variable::Place;
use super::{Checked, Checker, fault};
use crate::tree::{
    Directive, Function, Id, Item, Linkage, List, Operand, OperandKind, Space, Statement, StatementKind,
    Type, Variable,
};
use crate::{Finding, Span};

/// A directive, whether it is for kernels or for functions, and what it needs.
const DIRECTIVES: [(&str, bool, &str); 13] = [
    (".maxntid", true, ""),
    (".reqntid", true, "2.1"),
    (".maxnreg", true, ""),
    (".minnctapersm", true, "2.0"),
    (".maxnctapersm", true, ""),
    (".reqnctapercluster", true, "90 7.8"),
    (".maxclusterrank", true, "90 7.8"),
    (".explicitcluster", true, "90 7.8"),
    (".blocksareclusters", true, "90 9.0"),
    (".noreturn", false, "30 6.4"),
    (".abi_preserve", false, "80 9.0"),
    (".abi_preserve_control", false, "80 9.0"),
    (".unified", false, "90 8.0"),
];

impl<'a> Checker<'a> {
    pub(super) fn function(&mut self, id: Id<Function>) {
        let function = &self.tree[id];
        let name = self.text(function.name);
        match self.scopes.clash(name, None) {
            Some(&Symbol::Function(first)) if self.tree[first].body.is_none() => {
                self.report(self.redeclaration(&self.tree[first], function));
                self.scopes.declare(name, None, Symbol::Function(id));
            }
            _ => self.declare(function.name, None, Symbol::Function(id)),
        }
        match function.linkage {
            Some(Linkage::Extern) if function.body.is_some() => {
                self.findings.push(
                    Finding::error(format!("`{name}` is `.extern` but has a body"), function.span)
                        .help("write `.visible`"),
                );
            }
            Some(Linkage::Common) => self.error("only a variable can be `.common`", function.span),
            Some(Linkage::Weak) => self.require("3.1", "`.weak`", function.span),
            _ => {}
        }
        self.scopes.enter();
        self.signature(function);
        if let Some(body) = function.body {
            self.reported_names = Default::default();
            self.is_in_kernel = function.is_kernel;
            self.shared_bytes = 0;
            self.body(body);
        }
        self.scopes.leave();
    }

    fn signature(&mut self, function: &'a Function) {
        let tree = self.tree;
        let place = if function.is_kernel { Place::KernelParameter } else { Place::Parameter };
        for (list, place) in [(function.results, Place::Result), (function.parameters, place)] {
            for id in list.ids() {
                if function.body.is_some() {
                    self.variable(id, place);
                } else {
                    self.report(self.allocation(&tree[id], place));
                }
            }
        }
        let (results, parameters) = (&tree[function.results], &tree[function.parameters]);
        if let Some(result) = results.iter().find(|result| result.space != Space::Reg && results.len() > 1) {
            let finding = Finding::error("a function can return only one `.param`", result.span);
            self.findings.push(finding.help("return the values in one array of `.b8`"));
        }
        if let Some(open) = parameters.iter().rev().skip(1).find(|parameter| parameter.dimensions == [None]) {
            self.error("only the last parameter can be an array with no length", open.span);
        }
        if function.is_kernel {
            self.parameter_bytes(function);
        } else if function.body.is_some() && results.len() <= 1 && self.has("20 3.0") {
            let is_narrow = |ty| matches!(ty, Type::Pred | Type::U8 | Type::S8 | Type::U16 | Type::S16);
            let scalars = results
                .iter()
                .chain(parameters)
                .filter(|variable| variable.dimensions.is_empty() && variable.lanes == 1);
            for narrow in scalars.filter(|variable| is_narrow(variable.ty)) {
                let finding = Finding::error(
                    format!("a function cannot take or return a `{}`", narrow.ty),
                    narrow.span,
                );
                self.findings.push(finding.help("widen it to 32 bits"));
            }
        }
        for directive in &function.directives {
            self.directive(function, directive);
        }
    }

    fn parameter_bytes(&mut self, kernel: &Function) {
        let bytes = self.tree[kernel.parameters].iter().fold(0, |offset: u64, parameter| {
            let start = offset.checked_next_multiple_of(u64::from(alignment(parameter))).unwrap_or(u64::MAX);
            start.saturating_add(self.tree.size(parameter).unwrap_or(0))
        });
        if bytes > 32764 {
            let finding = Finding::error(
                format!("the parameters take {bytes} bytes, and the limit is 32764"),
                kernel.name,
            );
            self.findings.push(finding.help("pass a pointer to the data"));
        } else if bytes > 4352 {
            self.require("70 8.1", &format!("a kernel with {bytes} bytes of parameters"), kernel.name);
        }
    }

    fn find_directive(&self, function: &'a Function, word: &str) -> Option<&'a Directive> {
        function
            .directives
            .iter()
            .take(DIRECTIVES.len() * 2)
            .find(|directive| self.text(directive.name) == word)
    }

    fn directive(&mut self, function: &'a Function, directive: &Directive) {
        let (word, span) = (self.text(directive.name), directive.name);
        let row = DIRECTIVES.iter().find(|(name, ..)| *name == word);
        let Some(&(_, _, requirement)) =
            row.filter(|(_, is_for_kernels, _)| *is_for_kernels == function.is_kernel)
        else {
            return self.error(
                format!("a `{}` cannot have `{word}`", if function.is_kernel { ".entry" } else { ".func" }),
                span,
            );
        };
        self.require(requirement, &format!("`{word}`"), span);
        let has = |word| self.find_directive(function, word).is_some();
        let message = match word {
            ".maxntid" | ".reqntid" | ".maxnreg" | ".minnctapersm" if directive.values.contains(&0) => {
                format!("`{word}` cannot be 0")
            }
            ".maxnctapersm" if self.has("2.1") => {
                "`.maxnctapersm` became `.minnctapersm` in PTX 2.1".to_owned()
            }
            ".reqntid" if has(".maxntid") => "`.reqntid` conflicts with `.maxntid`".to_owned(),
            ".maxclusterrank" if has(".reqnctapercluster") => {
                "`.maxclusterrank` conflicts with `.reqnctapercluster`".to_owned()
            }
            ".blocksareclusters" if !has(".reqntid") || !has(".reqnctapercluster") => {
                "`.blocksareclusters` needs `.reqntid` and `.reqnctapercluster`".to_owned()
            }
            ".noreturn" if function.results.ids().len() > 0 => {
                "a function with a result cannot be `.noreturn`".to_owned()
            }
            _ => return,
        };
        self.error(message, span);
    }

    fn redeclaration(&self, first: &'a Function, second: &'a Function) -> Checked {
        let keeps_linkage = first.linkage == second.linkage
            || second.linkage.is_none() && first.linkage != Some(Linkage::Extern);
        let difference = self.difference(first, second).or((!keeps_linkage).then_some((
            "linkage",
            first.span,
            second.span,
        )));
        let Some((what, first, second_span)) = difference else { return Ok(()) };
        let message =
            format!("`{}` differs from its earlier declaration in its {what}", self.text(second.name));
        Err(Finding::error(message, second_span).also(first, "declared here").into())
    }

    /// What two signatures differ in, and where in each.
    fn difference(&self, first: &'a Function, second: &'a Function) -> Option<(&'static str, Span, Span)> {
        if first.is_damaged || second.is_damaged {
            return None;
        }
        for (what, ones, others) in
            [("result", first.results, second.results), ("parameters", first.parameters, second.parameters)]
        {
            let (ones, others) = (&self.tree[ones], &self.tree[others]);
            if ones.len() != others.len() {
                return Some((what, first.span, second.span));
            }
            let shape = |variable: &'a Variable| {
                (variable.space, variable.ty, variable.lanes, &variable.dimensions, alignment(variable))
            };
            if let Some((one, other)) =
                ones.iter().zip(others).find(|(one, other)| shape(one) != shape(other))
            {
                return Some((what, one.span, other.span));
            }
        }
        let kind = |function| (self.find_directive(function, ".noreturn").is_some(), function.is_kernel);
        (kind(first) != kind(second)).then_some(("directives", first.span, second.span))
    }

    pub(super) fn alias(&mut self, name: Span, aliasee: Span) {
        self.require("30 6.3", "`.alias`", name);
        let (Some(alias), Some(target)) =
            (self.declared(name, "function"), self.declared(aliasee, "function"))
        else {
            return;
        };
        let (Symbol::Function(id), Symbol::Function(target) | Symbol::Alias(target)) = (alias, target) else {
            return self.error("`.alias` takes a prototype and a function", name.to(aliasee));
        };
        self.scopes.declare(self.text(name), None, Symbol::Alias(id));
        let (alias, target) = (&self.tree[id], &self.tree[target]);
        self.report(if alias.body.is_some() || alias.is_kernel {
            fault("an alias must be a `.func` with no body", name)
        } else if matches!(target.linkage, Some(Linkage::Extern | Linkage::Weak)) {
            fault("an `.extern` or `.weak` function cannot have an alias", aliasee)
        } else if let Some((what, one, other)) = self.difference(alias, target) {
            let finding = Finding::error(format!("the alias and its function differ in their {what}"), name);
            Err(finding.also(one, "").also(other, "").into())
        } else {
            Ok(())
        });
    }

    pub(super) fn undefined_functions(&mut self) {
        for item in &self.tree.items {
            if let &Item::Function(id) = item
                && let function @ Function {
                    body: None,
                    linkage: None | Some(Linkage::Visible | Linkage::Weak),
                    ..
                } = &self.tree[id]
                && matches!(self.symbol(function.name), Some(Symbol::Function(last)) if last.index() == id.index())
            {
                let finding = Finding::error(
                    format!("`{}` is declared but never defined", self.text(function.name)),
                    function.name,
                );
                self.findings.push(finding.help("define it, or mark it `.extern` if another module does"));
            }
        }
    }

    /// The outermost block shares the parameters' scope.
    fn body(&mut self, body: List<Statement>) {
        let tree = self.tree;
        let mut depth = 0;
        for statement in &tree[body] {
            match statement.kind {
                _ if self.findings.is_full() => return,
                StatementKind::Instruction(ref instruction) => self.instruction(instruction),
                StatementKind::Variable(variable) => self.variable(variable, Place::Block),
                StatementKind::Open(labels) => {
                    if depth > 0 {
                        self.scopes.enter();
                    }
                    depth += 1;
                    for &label in &tree[labels] {
                        self.declare(tree[label].span, None, Symbol::Label(label));
                    }
                }
                StatementKind::Close => {
                    depth -= 1;
                    if depth > 0 {
                        self.scopes.leave();
                    }
                }
                StatementKind::Function(function) => self.function(function),
                StatementKind::CallPrototype(prototype) => self.signature(&tree[prototype]),
                StatementKind::BranchTargets(targets) => {
                    self.require("30 6.0", "`.branchtargets`", statement.span);
                    tree[targets].iter().for_each(|target| self.branch_target(target));
                }
                StatementKind::CallTargets(targets) => {
                    for target in &tree[targets] {
                        if let Some(symbol) = self.declared(target.span, "function") {
                            self.report(self.callee(symbol, target.span).map(drop));
                        }
                    }
                }
                StatementKind::Label | StatementKind::Loc(_) | StatementKind::Pragma(_) => {}
            }
        }
    }

    fn branch_target(&mut self, target: &Operand) {
        if let OperandKind::Range { name, count } = target.kind {
            // The ends stand for the range, so that its cost does not grow with its count.
            for name in [0, count.saturating_sub(1)].map(|number| format!("{}{number}", self.text(name))) {
                if count > 0 && self.scopes.get(&name).is_none() {
                    self.undeclared(&name, target.span, "label");
                }
            }
        } else if !self.has_undeclared(target, "label") {
            self.report(self.label(target));
        }
    }
}

/// A variable's own alignment, or else its type's.
pub(super) fn alignment(variable: &Variable) -> u32 {
    variable.align.unwrap_or(variable.ty.bits().unwrap_or(64) / 8 * u32::from(variable.lanes)).max(1)
}
