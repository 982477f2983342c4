//! The statements of a function.

use super::{Parse, Parser};
use crate::lexer::Kind;
use crate::tree::{
    Id, Instruction, Linkage, List, Loc, Operand, OperandKind, Place, Space, Statement, StatementKind,
};
use crate::{Finding, Span, limits};

/// A block that is still open.
struct Block {
    open: Id<Statement>,
    /// Where its labels start among those of all open blocks.
    first_label: usize,
}

impl Parser<'_> {
    /// From the `{` that should be the current token to its `}`. Blocks are a stack, not a recursion.
    pub(super) fn body(&mut self, name: Span) -> List<Statement> {
        let (first, first_loc) = (self.tree.statements.len(), self.tree.locs.len());
        let mut labels = Vec::new();
        let mut blocks = vec![self.open(0)];
        while let Some(block) = blocks.last() {
            let (start, is_instruction) =
                (self.token.span, matches!(self.token.kind, Kind::Name | Kind::Mark(b'@')));
            if self.at(b'{') {
                blocks.push(self.open(labels.len()));
                if blocks.len() > limits::BLOCK_DEPTH {
                    let message =
                        format!("blocks are nested deeper than the limit of {}", limits::BLOCK_DEPTH);
                    self.report(Finding::error(message, start));
                    self.give_up();
                }
            } else if self.eat(b'}') || self.ends_early(name, block) {
                let first = self.tree.labels.len();
                self.tree.labels.extend(labels.drain(block.first_label..));
                self.tree.statements[block.open.index()].kind =
                    StatementKind::Open(List::since(first, &self.tree.labels));
                self.push(self.previous, StatementKind::Close);
                blocks.pop();
            } else if self.statement(&mut labels).is_err() {
                self.recover(start, Self::starts_statement);
                if !is_instruction {
                    self.skipped.push(start.to(self.previous));
                }
            }
        }
        for loc in &mut self.tree.locs[first_loc..] {
            loc.reach = self.previous.end;
        }
        List::since(first, &self.tree.statements)
    }

    /// Goes to the end of the file without a further error.
    fn give_up(&mut self) {
        let end = self.tree.text.len() as u32;
        self.skipped.push(Span { start: self.token.span.start, end });
        self.lexer = crate::lexer::Lexer::new(self.tree.text, end);
        self.advance();
        self.last_error = Some(end);
    }

    fn open(&mut self, first_label: usize) -> Block {
        let span = self.token.span;
        self.eat(b'{');
        Block { open: self.push(span, StatementKind::Open(List::default())), first_label }
    }

    /// Reports a block that the end of the file or the next function cuts short.
    #[inline]
    fn ends_early(&mut self, name: Span, block: &Block) -> bool {
        let ends = self.is_done() || self.token.kind == Kind::Dotted && self.starts_function();
        if ends {
            let finding = self.unexpected(&format!("the `}}` that closes `{}`", self.tree.text(name)));
            self.report(finding.also(self.tree[block.open].span, "this `{` is never closed"));
        }
        ends
    }

    /// Whether a kernel, a section or the definition of a function starts here.
    pub(super) fn starts_function(&self) -> bool {
        let (mut lexer, mut word) = (self.lexer.clone(), self.dotted());
        if Linkage::from_word(word).is_some() {
            word = self.tree.text(lexer.next().span).trim_start_matches('.');
        }
        if word != "func" {
            return matches!(word, "entry" | "section");
        }
        loop {
            let token = lexer.next();
            match token.kind {
                Kind::Mark(b'{') => return true,
                Kind::Mark(b';' | b'}') | Kind::End => return false,
                _ if self.tree.text(token.span) == ".func" => return false,
                _ => {}
            }
        }
    }

    /// Whether the current token, the first of its line, is more likely a new statement than an operand.
    pub(super) fn starts_statement(&self) -> bool {
        match self.token.kind {
            Kind::Name => {
                !self.word().starts_with('%') && matches!(self.peek().kind, Kind::Dotted | Kind::Mark(b':'))
            }
            Kind::Dotted => {
                self.starts_variable()
                    || Linkage::from_word(self.dotted()).is_some()
                    || matches!(self.dotted(), "loc" | "pragma" | "entry" | "func")
            }
            kind => kind == Kind::Mark(b'@'),
        }
    }

    #[inline]
    fn push(&mut self, span: Span, kind: StatementKind) -> Id<Statement> {
        Id::push(&mut self.tree.statements, Statement { span, kind })
    }

    #[inline]
    fn statement(&mut self, labels: &mut Vec<Id<Statement>>) -> Parse<()> {
        let start = self.token.span;
        match self.token.kind {
            Kind::Name => {
                self.advance();
                if !self.eat(b':') && !self.lacks_colon(start) {
                    return self.instruction(start, None, start);
                }
                let kind = self.labelled(start)?;
                labels.push(self.push(start, kind));
                Ok(())
            }
            Kind::Mark(b'@') => {
                self.advance();
                let (guard_start, is_negated) = (self.token.span, self.eat(b'!'));
                let mut guard = Operand { span: self.name("a predicate register")?, kind: OperandKind::Name };
                if is_negated {
                    let kind = OperandKind::Not(Id::push(&mut self.tree.operands, guard));
                    guard = Operand { span: guard_start.to(self.previous), kind };
                }
                let guard = Id::push(&mut self.tree.operands, guard);
                let opcode = self.take(Kind::Name, "an instruction")?;
                self.instruction(start, Some(guard), opcode)
            }
            _ => self.directive(),
        }
    }

    /// Reports a name that stands alone on its line and is no instruction.
    #[inline]
    fn lacks_colon(&mut self, name: Span) -> bool {
        let lacks = self.token.span.start != name.end
            && self.starts_line()
            && self.starts_statement()
            && !crate::isa::is_opcode(self.tree.text(name));
        if lacks {
            self.report(Finding::error(format!("the label `{}` has no colon", self.tree.text(name)), name));
        }
        lacks
    }

    fn directive(&mut self) -> Parse<()> {
        let start = self.token.span;
        let kind = match self.dotted() {
            "loc" => StatementKind::Loc(self.loc()?),
            "pragma" => StatementKind::Pragma(self.pragma()?),

            _ => {
                let linkage = self.linkage();
                if self.starts_variable() {
                    return self.variables(start, linkage, |tree, id| {
                        tree.statements
                            .push(Statement { span: tree[id].span, kind: StatementKind::Variable(id) });
                    });
                }
                if self.skips_newer_directive() {
                    return Ok(());
                }
                if self.dotted() != "func" {
                    let words =
                        [Space::WORDS, &["loc", "pragma", "callprototype", "calltargets", "branchtargets"]];
                    return Err(self.expected_word("an instruction, a label or a declaration", &words));
                }
                StatementKind::Function(self.function(start, linkage, false)?)
            }
        };
        self.push(start.to(self.previous), kind);
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, start: Span, guard: Option<Id<Operand>>, opcode: Span) -> Parse<()> {
        let first = self.tree.text.as_bytes()[opcode.start as usize];
        if !first.is_ascii_alphabetic() && (first != b'_' || opcode.end - opcode.start == 1) {
            let message = format!("expected an instruction, found `{}`", self.tree.text(opcode));
            return Err(self.report(Finding::error(message, opcode).help("a label ends with `:`")));
        }
        while self.token.kind == Kind::Dotted && !self.follows_lost_semicolon() {
            self.advance();
        }
        let mnemonic = opcode.to(self.previous);
        let operands = if self.at(b';') || self.at(b'}') || self.follows_lost_semicolon() {
            List::default()
        } else {
            self.operands(self.tree.text(opcode) == "call")?
        };
        self.semicolon()?;
        self.push(
            start.to(self.previous),
            StatementKind::Instruction(Instruction { guard, mnemonic, operands }),
        );
        Ok(())
    }

    /// Whether what could go on with an instruction is the next statement instead.
    #[inline]
    pub(super) fn follows_lost_semicolon(&self) -> bool {
        self.token.span.start != self.previous.end
            && self.tree.text.as_bytes().get(self.token.span.start as usize) != Some(&b'%')
            && self.starts_line()
            && match self.token.kind {
                // `v.x` is an operand, and `.global` a modifier.
                Kind::Name => self.starts_statement() && self.peek().span.range().len() != 2,
                Kind::Dotted => matches!(self.dotted(), "loc" | "reg" | "pragma"),
                kind => kind == Kind::Mark(b'@'),
            }
    }

    /// What follows `name:`.
    fn labelled(&mut self, name: Span) -> Parse<StatementKind> {
        let kind = match self.dotted() {
            "callprototype" => {
                let prototype = self.signature(name, None)?;
                StatementKind::CallPrototype(Id::push(&mut self.tree.functions, prototype))
            }
            "branchtargets" => StatementKind::BranchTargets(self.targets("a label")?),
            "calltargets" => StatementKind::CallTargets(self.targets("a function")?),
            _ => return Ok(StatementKind::Label),
        };
        self.semicolon().map(|()| kind)
    }

    fn targets(&mut self, what: &str) -> Parse<List<Operand>> {
        let takes_ranges = self.dotted() == "branchtargets";
        self.advance();
        self.list(&|parser| {
            let name = parser.name(what)?;
            let is_range = takes_ranges && parser.at(b'<');
            let kind = if is_range {
                OperandKind::Range { name, count: parser.name_count()? }
            } else {
                OperandKind::Name
            };
            Ok(Operand { span: name.to(parser.previous), kind })
        })
    }

    fn loc(&mut self) -> Parse<Id<Loc>> {
        let start = self.advance();
        let (place, mut inlined) = (self.place()?, None);
        if self.eat(b',') {
            if !self.eat_word("function_name") {
                return Err(self.expected("`function_name`"));
            }
            let label = if self.token.kind == Kind::Dotted { self.advance() } else { self.name("a label")? };
            if self.eat(b'+') {
                self.integer("an offset")?;
            }
            self.expect(b',')?;
            if !self.eat_word("inlined_at") {
                return Err(self.expected("`inlined_at`"));
            }
            inlined = Some((label, self.place()?));
        }
        Ok(Id::push(&mut self.tree.locs, Loc { span: start.to(self.previous), place, inlined, reach: 0 }))
    }

    fn place(&mut self) -> Parse<Place> {
        Ok(Place {
            file: self.count("a file's number")?,
            line: self.count("a line")?,
            column: self.count("a column")?,
        })
    }
}
