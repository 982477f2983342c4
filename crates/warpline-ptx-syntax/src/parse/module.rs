//! The directives outside functions.

use warpline_ptx::Version;

use super::{Parse, Parser};
use crate::isa::NEWEST;
use crate::lexer::Kind;
use crate::tree::{Item, Linkage, List, Space, TargetDirective};
use crate::{Finding, Span};

const DIRECTIVES: &[&str] =
    &["version", "target", "address_size", "file", "section", "pragma", "alias", "entry", "func"];

impl Parser<'_> {
    pub(super) fn module(&mut self) {
        let first = self.token.span;
        while !self.is_done() {
            let start = self.token.span;
            if self.item(first).is_err() {
                self.recover(start, Self::starts_item);
                // What follows an error out here is most often the body of a function that lost its head.
                while !self.is_done() && !self.starts_item() {
                    self.advance();
                }
                self.skipped.push(start.to(self.previous));
            }
        }
    }

    pub(super) fn starts_item(&self) -> bool {
        let word = self.dotted();
        DIRECTIVES.contains(&word) && word != "pragma"
            || Linkage::from_word(word).is_some()
            || matches!(word, "global" | "const") && self.starts_line()
    }

    /// Skips the line of a directive that may have come with a version that the tables do not describe.
    pub(super) fn skips_newer_directive(&mut self) -> bool {
        let is_known = self.starts_item() || self.starts_statement();
        let skips = self.token.kind == Kind::Dotted
            && !is_known
            && self.tree.version.is_some_and(|(version, _)| version > NEWEST);
        if skips {
            let message = format!("`{}` is not a directive that Warpline knows", self.word());
            let start = self.advance();
            self.findings.push(
                Finding::warning(message, start).note("it is not checked, and goes to the driver as it is"),
            );
            while !(self.is_done() || self.starts_line() || self.at(b'{') || self.at(b'}') || self.eat(b';'))
            {
                self.advance();
            }
            self.skipped.push(start.to(self.previous));
        }
        skips
    }

    fn item(&mut self, first: Span) -> Parse<()> {
        let start = self.token.span;
        match self.dotted() {
            "version" => {
                if start != first {
                    self.report(Finding::error(
                        "`.version` must come first in a module, and only once",
                        start,
                    ));
                }
                self.version()
            }
            "target" => self.target(),
            "address_size" => {
                let follows_target = self.tree.target.as_ref().is_none_or(|target| {
                    target.name == self.previous || target.options.last() == Some(&self.previous)
                });
                if !follows_target {
                    self.report(Finding::error(
                        "`.address_size` must come right after `.target`, and only once",
                        start,
                    ));
                }
                self.advance();
                self.tree.address_size = Some((self.count("32 or 64")?, self.previous));
                Ok(())
            }
            "file" => self.file(),

            "section" => self.section(),
            "pragma" => self.pragma().map(|strings| self.tree.items.push(Item::Pragma(strings))),
            "alias" => {
                self.advance();
                let name = self.name("the name of the alias")?;
                self.expect(b',')?;
                let aliasee = self.name("the name of a function")?;
                self.tree.items.push(Item::Alias { name, aliasee });
                self.semicolon()
            }
            _ => {
                let linkage = self.linkage();
                if matches!(self.dotted(), "entry" | "func") {
                    let function = self.function(start, linkage, true)?;
                    self.tree.items.push(Item::Function(function));
                    Ok(())
                } else if self.starts_variable() {
                    self.variables(start, linkage, |tree, variable| tree.items.push(Item::Variable(variable)))
                } else if self.skips_newer_directive() {
                    Ok(())
                } else if self.at(b'}') {
                    Err(self.report(Finding::error("this `}` closes nothing", self.token.span)))
                } else {
                    let words = [DIRECTIVES, Linkage::WORDS, Space::WORDS];
                    Err(self.expected_word("a directive such as `.entry`, `.func` or `.global`", &words))
                }
            }
        }
    }

    fn version(&mut self) -> Parse<()> {
        self.advance();
        let numbers = self.word().split_once('.');
        match numbers.and_then(|(major, minor)| Some(Version::new(major.parse().ok()?, minor.parse().ok()?)))
        {
            Some(version) => self.tree.version = Some((version, self.advance())),
            None => return Err(self.expected("a version such as `7.8`")),
        }
        Ok(())
    }

    fn target(&mut self) -> Parse<()> {
        let start = self.advance();
        if !self.tree.items.is_empty() || self.tree.address_size.is_some() {
            self.report(Finding::error("`.target` must come right after `.version`", start));
        }
        let mut options = vec![self.name("a target such as `sm_70`")?];
        while self.eat(b',') {
            options.push(self.name("an option such as `debug`")?);
        }
        self.tree.target = Some(TargetDirective { name: options.remove(0), options });
        Ok(())
    }

    fn file(&mut self) -> Parse<()> {
        self.advance();
        let number = self.count("the file's number")?;
        let path = self.string()?;
        if self.eat(b',') {
            self.integer("the file's time stamp")?;
            if self.eat(b',') {
                self.integer("the file's size")?;
            }
        }
        if let Some(first) = self.tree.files.insert(number, path) {
            self.report(
                Finding::error(format!("file {number} is declared twice"), path).also(first, "first here"),
            );
        }
        Ok(())
    }

    fn string(&mut self) -> Parse<Span> {
        self.take(Kind::String, "a string").map(|span| Span { start: span.start + 1, end: span.end - 1 })
    }

    pub(super) fn pragma(&mut self) -> Parse<List<Span>> {
        self.advance();
        let first = self.tree.names.len();
        loop {
            let string = self.string()?;
            self.tree.names.push(string);
            if !self.eat(b',') {
                self.semicolon()?;
                return Ok(List::since(first, &self.tree.names));
            }
        }
    }

    fn section(&mut self) -> Parse<()> {
        self.advance();
        let name = self.take(Kind::Dotted, "a section's name such as `.debug_info`")?;
        self.expect(b'{')?;
        let (mut labels, first) = (Vec::new(), self.tree.names.len());
        while !self.eat(b'}') {
            let start = self.token.span;
            if self.is_done() || self.starts_item() {
                return Err(self.expected("the `}` of a section"));
            }
            if self.section_line(&mut labels).is_err() {
                self.recover(start, |_| true);
            }
        }
        let (references, first) = (List::since(first, &self.tree.names), self.tree.names.len());
        self.tree.names.append(&mut labels);
        self.tree.items.push(Item::Section {
            name,
            labels: List::since(first, &self.tree.names),
            references,
        });
        Ok(())
    }

    fn section_line(&mut self, labels: &mut Vec<Span>) -> Parse<()> {
        if self.token.kind == Kind::Name {
            labels.push(self.advance());
            return self.expect(b':');
        }
        let Some(bits) =
            ["b8", "b16", "b32", "b64"].iter().position(|&word| word == self.dotted()).map(|at| 8 << at)
        else {
            return Err(self.expected("`.b8`, `.b16`, `.b32`, `.b64` or a label"));
        };
        self.advance();
        if bits >= 32 && matches!(self.token.kind, Kind::Name | Kind::Dotted) {
            let name = self.advance();
            self.tree.names.push(name);
            if self.eat(b'+') {
                self.integer("an offset")?;
            } else if self.eat(b'-') {
                let name = self.name("a label")?;
                self.tree.names.push(name);
            }
            return Ok(());
        }
        loop {
            self.eat(b'-');
            let value = self.integer("a number")?;
            if value.checked_shr(bits).is_some_and(|rest| rest > 0) {
                self.report(Finding::error(format!("{value} does not fit in {bits} bits"), self.previous));
            }
            if !self.eat(b',') {
                return Ok(());
            }
        }
    }
}
