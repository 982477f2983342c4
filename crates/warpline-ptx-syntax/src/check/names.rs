//! What names stand for, and the findings for those that are declared twice or never.

use rustc_hash::FxHashSet;

use super::Checker;
use super::variable::Place;
use crate::isa::special;
use crate::lexer::{Kind, Lexer};
use crate::scopes::split_number;
use crate::suggest::nearest;
use crate::tree::{
    Function, Id, Operand, OperandKind, Space, Statement, StatementKind, Tree, Type, Variable,
};
use crate::{Finding, Span};

/// How many names a file's suggestions may look at in all, which keeps the time linear.
pub(super) const SUGGESTION_BUDGET: usize = 500_000;

const CUDA_NAMES: [(&str, &str); 5] = [
    ("threadIdx", "%tid"),
    ("blockIdx", "%ctaid"),
    ("blockDim", "%ntid"),
    ("gridDim", "%nctaid"),
    ("warpSize", "WARP_SZ"),
];

#[derive(Clone, Copy)]
pub(super) enum Symbol {
    Register {
        ty: Type,
        lanes: u8,
        declaration: Id<Variable>,
    },
    /// An index into [`special::ALL`].
    Special(u8),
    Memory(Id<Variable>, Place),
    Function(Id<Function>),
    /// A function that `.alias` has defined.
    Alias(Id<Function>),
    Label(Id<Statement>),
}

/// The names in these parts of the text.
pub(super) fn mentioned<'a>(tree: &Tree<'a>, spans: &[Span]) -> FxHashSet<&'a str> {
    let mut names = FxHashSet::default();
    for span in spans {
        let mut lexer = Lexer::new(&tree.text[..span.end.max(span.start) as usize], span.start);
        let tokens = std::iter::repeat_with(|| lexer.next()).take_while(|token| token.kind != Kind::End);
        names.extend(tokens.filter(|token| token.kind == Kind::Name).map(|token| tree.text(token.span)));
    }
    names
}

impl<'a> Checker<'a> {
    pub(super) fn declare_special_registers(&mut self) {
        for (index, register) in special::ALL.iter().enumerate() {
            self.scopes.declare(register.name, register.count, Symbol::Special(index as u8));
        }
    }

    #[inline]
    pub(super) fn symbol(&self, name: Span) -> Option<Symbol> {
        self.scopes.get(self.text(name)).map(|(symbol, _)| *symbol)
    }

    /// The symbol, or nothing once its absence has been reported.
    pub(super) fn declared(&mut self, name: Span, kind: &str) -> Option<Symbol> {
        let symbol = self.symbol(name);
        if symbol.is_none() {
            self.undeclared(self.text(name), name, kind);
        }
        symbol
    }

    pub(super) fn declaration(&self, symbol: Symbol) -> Option<Span> {
        Some(match symbol {
            Symbol::Register { declaration: variable, .. } | Symbol::Memory(variable, _) => {
                self.tree[variable].span
            }
            Symbol::Function(function) | Symbol::Alias(function) => self.tree[function].span,
            Symbol::Label(label) => self.tree[label].span,
            Symbol::Special(_) => return None,
        })
    }

    /// What a symbol is, to go before its name: "the 64-bit register".
    pub(super) fn describe(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Register { ty: Type::Pred, .. } => "the predicate".to_owned(),
            Symbol::Register { lanes: 2.., .. } => "the vector register".to_owned(),
            Symbol::Register { ty, .. } => format!("the {}-bit register", ty.bits().unwrap_or(0)),
            Symbol::Special(_) => "the special register".to_owned(),
            Symbol::Memory(variable, _) if self.tree[variable].space == Space::Param => {
                "the parameter".to_owned()
            }
            Symbol::Memory(variable, _) => format!("the `{}` variable", self.tree[variable].space),
            Symbol::Function(function) if self.tree[function].is_kernel => "the kernel".to_owned(),
            Symbol::Function(_) | Symbol::Alias(_) => "the function".to_owned(),
            Symbol::Label(_) => "the label".to_owned(),
        }
    }

    /// Shows a symbol's declaration in a finding about it.
    pub(super) fn with_declaration(&self, finding: Finding, symbol: Symbol) -> Box<Finding> {
        Box::new(match self.declaration(symbol) {
            Some(span) => finding.also(span, "declared here"),
            None => finding,
        })
    }

    /// Declares a name. One that the scope has already is reported, and keeps its first meaning.
    pub(super) fn declare(&mut self, name: Span, count: Option<u32>, symbol: Symbol) {
        let text = self.text(name);
        match self.scopes.clash(text, count).and_then(|&first| self.declaration(first)) {
            Some(first) => {
                let (first, second) = (first.min(name), first.max(name));
                let finding =
                    Finding::error(format!("`{text}` is declared twice"), second).also(first, "first here");
                self.findings.push(finding.help("rename one, or give it a `{ }` block of its own"));
            }
            None => self.scopes.declare(text, count, symbol),
        }
    }

    /// Reports each undeclared name in an operand, and says whether there was one.
    pub(super) fn has_undeclared(&mut self, operand: &Operand, kind: &str) -> bool {
        let tree = self.tree;
        match operand.kind {
            OperandKind::Name => self.declared(operand.span, kind).is_none(),
            OperandKind::Address { base, .. } if base.range().is_empty() => false,
            OperandKind::Address { base: name, .. }
            | OperandKind::Component { name, .. }
            | OperandKind::Offset { name, .. }
            | OperandKind::Generic { name, .. } => self.declared(name, "").is_none(),
            OperandKind::Element { name, index } => {
                self.declared(name, "").is_none() | self.has_undeclared(&tree[index], "")
            }
            OperandKind::Indexed(list) | OperandKind::Vector(list) | OperandKind::Arguments(list) => {
                let named =
                    tree[list].iter().filter(|element| !matches!(element.kind, OperandKind::Constant(_)));
                named.filter(|element| self.has_undeclared(element, "")).count() > 0
            }
            OperandKind::Pair(first, second) => {
                self.has_undeclared(&tree[first], "") | self.has_undeclared(&tree[second], "")
            }
            OperandKind::Not(inner)
            | OperandKind::Negated(inner)
            | OperandKind::Masked { value: inner, .. } => self.has_undeclared(&tree[inner], ""),
            OperandKind::Constant(_)
            | OperandKind::Sink
            | OperandKind::Field { .. }
            | OperandKind::Range { .. } => false,
        }
    }

    /// `kind` is "label" or "function" where only that would do, and otherwise empty.
    pub(super) fn undeclared(&mut self, name: &str, span: Span, kind: &str) {
        let (prefix, number) =
            split_number(name).map_or((name, None), |(prefix, number)| (prefix, Some(number)));
        let may_be_declared = self.perhaps_declared.contains(name) || self.perhaps_declared.contains(prefix);
        if may_be_declared || !self.reported_names.insert(self.text(span)) {
            return;
        }
        let message = if kind.is_empty() {
            format!("`{name}` is not declared")
        } else {
            format!("there is no {kind} `{name}`")
        };
        let mut finding = Finding::error(&message, span);
        if let Some((count, symbol)) = self.scopes.numbered(prefix).filter(|&(count, _)| count > 0) {
            let range = format!("`{prefix}<{count}>` declares `{prefix}0` to `{prefix}{}`", count - 1);
            finding.message = format!("{message}: {range}");
            finding = *self.with_declaration(finding, *symbol);
            if let Some(number) = number.filter(|_| !matches!(symbol, Symbol::Special(_))) {
                finding = finding.help(format!("declare `{prefix}<{}>`", number + 1));
            }
        } else if let Some(elsewhere) = self.out_of_scope(name, span) {
            finding = finding.also(elsewhere, "declared here");
            finding = finding.note("a name is visible from its declaration to the end of its block, and a label in all of its block");
        } else if let Some((_, register)) =
            CUDA_NAMES.iter().find(|(cuda, _)| *cuda == name.trim_start_matches('%'))
        {
            finding = finding.help(format!("PTX calls it `{register}`"));
        } else if let Some(meant) = self.suggestion(name, kind) {
            finding = finding.help(format!("did you mean `{meant}`?"));
        } else if name.starts_with('%') && kind.is_empty() {
            let declared = number.map_or(name.to_owned(), |number| format!("{prefix}<{}>", number + 1));
            finding = finding.help(format!("declare it with its type, as in `.reg .b32 {declared};`"));
        }
        // A later version can have more special registers, whose names are words.
        let may_be_special = name.starts_with('%') && prefix.len() > 5;
        self.findings.push(if may_be_special { self.unless_newer(finding) } else { finding });
    }

    /// A declaration of this name that is later in the module, or in another block of this function.
    fn out_of_scope(&mut self, name: &str, span: Span) -> Option<Span> {
        let tree = self.tree;
        let functions = tree.functions.iter().take(self.suggestion_budget);
        let body = tree
            .functions
            .get(tree.functions.partition_point(|function| function.span.start < span.start).wrapping_sub(1));
        let statements = body.and_then(|function| function.body).map_or(&[][..], |body| &tree[body]);
        let statements = statements.iter().take(self.suggestion_budget);
        self.suggestion_budget = self.suggestion_budget.saturating_sub(functions.len() + statements.len());
        let local = statements.filter_map(|statement| match statement.kind {
            StatementKind::Variable(variable) => Some(tree[variable].name),
            StatementKind::Label => Some(statement.span),
            _ => None,
        });
        local.chain(functions.map(|function| function.name)).find(|&declared| tree.text(declared) == name)
    }

    fn suggestion(&mut self, name: &str, kind: &str) -> Option<String> {
        let budget = self.suggestion_budget;
        let in_scope = self.scopes.iter().take(budget).inspect(|_| self.suggestion_budget -= 1);
        let fitting = in_scope.filter(|(_, _, symbol)| match symbol {
            Symbol::Label(_) => kind != "function",
            Symbol::Function(_) | Symbol::Alias(_) => kind != "label",
            _ => kind.is_empty(),
        });
        let (numbered, plain): (Vec<_>, Vec<_>) = fitting.partition(|(_, count, _)| count.is_some());
        let prefixed = || {
            let (prefix, number) = split_number(name)?;
            let prefixes =
                numbered.iter().filter(|(_, count, _)| *count > Some(number)).map(|(prefix, ..)| *prefix);
            nearest(prefix, prefixes).map(|prefix| format!("{prefix}{number}"))
        };
        nearest(name, plain.iter().map(|(name, ..)| *name)).map(str::to_owned).or_else(prefixed)
    }
}
