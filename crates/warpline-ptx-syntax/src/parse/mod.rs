//! Builds the tree by recursive descent. This file has the parser's state and its recovery from errors.

mod body;
mod constant;
mod declaration;
mod module;
mod operand;

use crate::finding::Findings;
use crate::lexer::{Kind, Lexer, Token};
use crate::tree::{Operand, Tree};
use crate::{Finding, Source, Span};

/// A tree, and what is wrong with it. Statements with syntax errors are left out of the tree.
#[derive(Debug)]
pub struct Parsed<'a> {
    /// All that could be read.
    pub tree: Tree<'a>,
    /// In the order of the file.
    pub findings: Vec<Finding>,
}

impl Parsed<'_> {
    /// Whether the module is refused.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}

/// Reads a module and finds its syntax errors only.
pub fn parse(source: &Source) -> Parsed<'_> {
    let Parser { tree, findings, .. } = Parser::run(source);
    Parsed { findings: findings.finish(&tree), tree }
}

/// An error that has been reported, from which a caller recovers.
struct Reported;

type Parse<T> = Result<T, Reported>;

pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    previous: Span,
    pub tree: Tree<'a>,
    pub findings: Findings,
    /// The text that was skipped after errors, and may have declared names.
    pub skipped: Vec<Span>,
    /// The operands of the lists that are still open.
    pending: Vec<Operand>,
    depth: usize,
    /// Where the last error was, so that one token gets one error.
    last_error: Option<u32>,
}

impl<'a> Parser<'a> {
    pub fn run(source: &'a Source) -> Self {
        let mut lexer = Lexer::new(source.text(), 0);
        let mut parser = Self {
            token: lexer.next(),
            lexer,
            previous: Span::default(),
            tree: Tree { text: source.text(), ..Tree::default() },
            findings: Findings::default(),
            skipped: Vec::new(),
            pending: Vec::new(),
            depth: 0,
            last_error: None,
        };
        parser.module();
        parser
    }

    #[inline]
    fn advance(&mut self) -> Span {
        self.previous = self.token.span;
        self.token = self.lexer.next();
        self.previous
    }

    fn peek(&self) -> Token {
        self.lexer.clone().next()
    }

    #[inline]
    fn word(&self) -> &'a str {
        self.tree.text(self.token.span)
    }

    /// The current token without its dot, or nothing if it has none.
    #[inline]
    fn dotted(&self) -> &'a str {
        if self.token.kind == Kind::Dotted { &self.word()[1..] } else { "" }
    }

    #[inline]
    fn at(&self, mark: u8) -> bool {
        self.token.kind == Kind::Mark(mark)
    }

    #[inline]
    fn eat(&mut self, mark: u8) -> bool {
        let found = self.at(mark);
        if found {
            self.advance();
        }
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.word() == word;
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    fn expect(&mut self, mark: u8) -> Parse<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(mark)))) }
    }

    fn take(&mut self, kind: Kind, what: &str) -> Parse<Span> {
        if self.token.kind == kind { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    fn name(&mut self, what: &str) -> Parse<Span> {
        if matches!(self.word(), "_" | "WARP_SZ") {
            Err(self.expected(what))
        } else {
            self.take(Kind::Name, what)
        }
    }

    fn starts_line(&self) -> bool {
        self.tree.text[self.previous.end as usize..self.token.span.start as usize].contains('\n')
    }

    fn is_done(&self) -> bool {
        self.token.kind == Kind::End || self.findings.is_full()
    }

    #[cold]
    fn report(&mut self, mut finding: Finding) -> Reported {
        // An error in a token that the end of the file cuts off stands for all that is left open.
        if self.token.span.end as usize == self.tree.text.len() && !self.at(b'}') && !self.at(b';') {
            finding
                .help
                .get_or_insert_with(|| "the file may be truncated; copy or generate it again".to_owned());
            self.advance();
        }
        if self.last_error.replace(self.token.span.start) != Some(self.token.span.start) {
            self.findings.push(finding);
        }
        Reported
    }

    /// Reports that the current token is not `what`.
    #[cold]
    fn expected(&mut self, what: &str) -> Reported {
        let finding = self.unexpected(what);
        self.report(finding)
    }

    fn unexpected(&self, what: &str) -> Finding {
        let (word, span) = (self.word(), self.token.span);
        match self.token.kind {
            Kind::End => Finding::error(format!("the file ends where {what} should follow"), self.previous),
            Kind::UnclosedComment => {
                Finding::error("this comment is never closed", span).help("end it with `*/`")
            }
            Kind::UnclosedString => Finding::error("this string is not closed on its line", span),
            Kind::Stray if word == "#" => Finding::error("`#` has no meaning in PTX", span).help(
                "a comment starts with `//`; `#include` and `#define` need a run of the C preprocessor first",
            ),
            Kind::Stray if !matches!(word, "." | "%" | "$") => {
                let code = word.chars().next().map_or(0, u32::from);
                let message =
                    format!("the character `{}` (U+{code:04X}) has no meaning in PTX", word.escape_debug());
                Finding::error(message, span).label(format!("expected {what}"))
            }
            _ => Finding::error(format!("expected {what}, found `{word}`"), span),
        }
    }

    /// Reports a token that is not `what`, with the one of `words` that it may be a slip for.
    #[cold]
    fn expected_word(&mut self, what: &str, words: &[&[&str]]) -> Reported {
        let finding = self.unexpected(what);
        let word = self.word().trim_start_matches('.');
        let mut words = words.iter().copied().flatten().copied();
        let undotted = words.clone().find(|&known| self.token.kind == Kind::Name && known == word);
        match undotted.or_else(|| crate::suggest::nearest(word, &mut words)) {
            Some(meant) if self.token.span.end as usize != self.tree.text.len() => {
                self.report(finding.help(format!("did you mean `.{meant}`?")))
            }
            _ => self.report(finding),
        }
    }

    /// Ends a statement. One that lacks only its semicolon is kept.
    #[inline]
    fn semicolon(&mut self) -> Parse<()> {
        if self.eat(b';') { Ok(()) } else { self.missing_semicolon() }
    }

    #[cold]
    fn missing_semicolon(&mut self) -> Parse<()> {
        let starts_statement = matches!(self.token.kind, Kind::Name | Kind::Dotted | Kind::Mark(b'@' | b'{'));
        if !(self.at(b'}') || starts_statement && self.starts_line()) {
            return Err(self.expected("`,` or `;`"));
        }
        let end = Span { start: self.previous.end, end: self.previous.end };
        let message = format!("the statement before `{}` has no semicolon", self.word());
        self.report(Finding::error(message, self.token.span).also(end, "add `;` here"));
        Ok(())
    }

    /// Whether the current `}` is that of a vector whose `{` is missing.
    fn closes_vector(&self) -> bool {
        !self.starts_line() && matches!(self.peek().kind, Kind::Mark(b',' | b';' | b']' | b'|'))
    }

    /// Skips the rest of the statement that began at `start`: past its `;`, or up to a `}` that it did
    /// not open, or up to a line that `resumes` accepts.
    fn recover(&mut self, start: Span, resumes: fn(&Self) -> bool) {
        self.pending.clear();
        self.depth = 0;
        let mut read = Lexer::new(&self.tree.text[..self.token.span.start as usize], start.start);
        let mut braces = 0;
        loop {
            match read.next().kind {
                Kind::Mark(b'{') => braces += 1,
                Kind::Mark(b'}') => braces -= 1,
                Kind::End => break,
                _ => {}
            }
        }
        loop {
            let moved = self.token.span.start > start.start;
            match self.token.kind {
                Kind::End => break,
                Kind::Mark(b';') => {
                    self.advance();
                    break;
                }
                Kind::Mark(b'}') if moved && braces <= 0 && !self.closes_vector() => break,
                _ if moved && self.starts_line() && resumes(self) => break,
                Kind::Mark(b'{') => braces += 1,
                Kind::Mark(b'}') => braces -= 1,
                _ => {}
            }
            self.advance();
        }
    }
}
