//! Declarations of variables, parameters and functions.

use super::{Parse, Parser};
use crate::lexer::Kind;
use crate::tree::{
    Directive, Function, Id, Linkage, List, OperandKind, Pointer, Space, Tree, Type, Variable,
};
use crate::{Finding, Span, limits};

/// What can follow a function's parameters, and the most numbers that each takes.
const FUNCTION_DIRECTIVES: [(&str, usize); 12] = [
    ("maxntid", 3),
    ("reqntid", 3),
    ("reqnctapercluster", 3),
    ("maxnreg", 1),
    ("minnctapersm", 1),
    ("maxnctapersm", 1),
    ("maxclusterrank", 1),
    ("abi_preserve", 1),
    ("abi_preserve_control", 1),
    ("explicitcluster", 0),
    ("blocksareclusters", 0),
    ("noreturn", 0),
];

impl<'a> Parser<'a> {
    pub(super) fn linkage(&mut self) -> Option<Linkage> {
        Linkage::from_word(self.dotted()).inspect(|_| _ = self.advance())
    }

    pub(super) fn starts_variable(&self) -> bool {
        Space::from_word(self.dotted()).is_some() || matches!(self.dotted(), "align" | "attribute")
    }

    /// `.reg .b32 a, b<4>;` Each name is given to `add` as soon as it is read.
    pub(super) fn variables(
        &mut self,
        start: Span,
        linkage: Option<Linkage>,
        add: fn(&mut Tree<'a>, Id<Variable>),
    ) -> Parse<()> {
        let head = self.variable_head(start, linkage)?;
        loop {
            let name = self.name("a name")?;
            let mut variable = self.declarator(head.clone(), name)?;
            if self.eat(b'=') {
                let initializer = self.initializer()?;
                if let (Some(open @ None), OperandKind::Vector(elements)) =
                    (variable.dimensions.first_mut(), initializer.kind)
                {
                    *open = Some(elements.ids().len() as u64);
                }
                variable.initializer = Some(Id::push(&mut self.tree.operands, initializer));
            }
            let id = Id::push(&mut self.tree.variables, variable);
            add(&mut self.tree, id);
            if !self.eat(b',') {
                return self.semicolon();
            }
        }
    }

    /// All that comes before the name.
    fn variable_head(&mut self, start: Span, linkage: Option<Linkage>) -> Parse<Variable> {
        let (mut space, mut align, mut attributes) = (None, None, List::default());
        loop {
            match self.dotted() {
                "align" => align = self.alignment()?,
                "attribute" => attributes = self.attributes()?,
                word if space.is_none() => {
                    space = Space::from_word(word);
                    if space.is_none() {
                        return Err(self.expected_word("a state space such as `.param`", &[Space::WORDS]));
                    }
                    self.advance();
                }
                _ => break,
            }
        }
        let lanes = [(".v2", 2), (".v4", 4)].into_iter().find(|(word, _)| self.eat_word(word));
        let Some((space, ty)) = space.zip(Type::from_word(self.dotted())) else {
            return Err(match self.dotted() {
                word @ ("bf16" | "bf16x2" | "tf32" | "e4m3x2" | "e5m2x2") => {
                    let bits = if matches!(word, "bf16x2" | "tf32") { 32 } else { 16 };
                    let message = format!("`.{word}` is a type of instructions, not of variables");
                    self.report(
                        Finding::error(message, self.token.span).help(format!("declare it `.b{bits}`")),
                    )
                }
                _ => self.expected_word("a type such as `.b32`", &[Type::WORDS, &["align"]]),
            });
        };
        self.advance();
        let mut pointer = None;
        if self.eat_word(".ptr") {
            let space = Space::from_word(self.dotted()).inspect(|_| _ = self.advance());
            pointer = Some(Pointer { space, align: self.alignment()? });
        }
        Ok(Variable {
            span: start,
            name: start,
            count: None,
            linkage,
            space,
            ty,
            lanes: lanes.map_or(1, |(_, lanes)| lanes),
            align,
            pointer,
            attributes,
            dimensions: Vec::new(),
            initializer: None,
        })
    }

    fn alignment(&mut self) -> Parse<Option<u32>> {
        if !self.eat_word(".align") {
            return Ok(None);
        }
        let align = self.count("an alignment in bytes")?;
        if !align.is_power_of_two() {
            self.report(Finding::error(
                format!("the alignment {align} is not a power of two"),
                self.previous,
            ));
        }
        Ok(Some(align))
    }

    fn attributes(&mut self) -> Parse<List<Span>> {
        self.advance();
        self.expect(b'(')?;
        let first = self.tree.names.len();
        loop {
            self.tree.names.push(self.token.span);
            if self.eat_word(".unified") {
                for mark in [b'(', b','] {
                    self.expect(mark)?;
                    self.integer("half of an identifier")?;
                }
                self.expect(b')')?;
            } else if !self.eat_word(".managed") {
                return Err(self.expected("`.managed` or `.unified`"));
            }
            if !self.eat(b',') {
                self.expect(b')')?;
                return Ok(List::since(first, &self.tree.names));
            }
        }
    }

    /// What follows the name: `<4>` or `[4][4]`.
    fn declarator(&mut self, mut variable: Variable, name: Span) -> Parse<Variable> {
        if self.at(b'<') {
            variable.count = Some(self.name_count()?);
        }
        while variable.count.is_none() && self.eat(b'[') {
            let length = if self.at(b']') { None } else { Some(self.integer("an array's length")?) };
            variable.dimensions.push(length);
            self.expect(b']')?;
        }
        Ok(Variable { name, span: variable.span.to(self.previous), ..variable })
    }

    /// `<4>`
    pub(super) fn name_count(&mut self) -> Parse<u32> {
        self.advance();
        let count = self.count("the number of names")?;
        if count > limits::REGISTERS {
            let message =
                format!("{count} names in one declaration are past the limit of {}", limits::REGISTERS);
            self.report(Finding::error(message, self.previous));
        }
        self.expect(b'>').map(|()| count)
    }

    /// A list in parentheses, if there is one. After an error it goes on with the next parameter.
    fn parameters(&mut self, is_damaged: &mut bool) -> List<Variable> {
        let first = self.tree.variables.len();
        if self.eat(b'(') && !self.eat(b')') {
            loop {
                let start = self.token.span;
                if self.parameter().is_err() {
                    *is_damaged = true;
                    let resumes = |parser: &Self| {
                        parser.token.span != start && matches!(parser.dotted(), "param" | "reg")
                    };
                    let ends = |kind| matches!(kind, Kind::Mark(b')' | b'{' | b';') | Kind::End);
                    while !resumes(self) && !ends(self.token.kind) {
                        self.advance();
                    }
                    self.skipped.push(Span { start: start.start, end: self.token.span.start });
                    if resumes(self) && !self.is_done() {
                        continue;
                    }
                }
                if !self.eat(b',') {
                    self.eat(b')');
                    break;
                }
            }
        }
        List::since(first, &self.tree.variables)
    }

    fn parameter(&mut self) -> Parse<()> {
        let mut head = self.variable_head(self.token.span, None)?;
        if let Some(align) = self.alignment()? {
            head.align = Some(align);
        }
        let name = self.take(Kind::Name, "a parameter's name")?;
        let variable = self.declarator(head, name)?;
        self.tree.variables.push(variable);
        if self.at(b',') || self.at(b')') { Ok(()) } else { Err(self.expected("`,` or `)`")) }
    }

    /// From `.entry`, `.func` or `.callprototype` to the last directive before the body.
    pub(super) fn signature(&mut self, start: Span, linkage: Option<Linkage>) -> Parse<Function> {
        let keyword = self.dotted();
        self.advance();
        let (is_kernel, mut is_damaged, mut directives) = (keyword == "entry", false, Vec::new());
        if keyword == "func" && self.dotted() == "attribute" {
            let names = self.attributes()?;
            directives.extend(self.tree[names].iter().map(|&name| Directive { name, values: Vec::new() }));
        }
        let results = if is_kernel { List::default() } else { self.parameters(&mut is_damaged) };
        let name = match keyword {
            "callprototype" if self.eat_word("_") => start,
            "callprototype" => return Err(self.expected("`_` in place of a function's name")),
            _ => self.name(if is_kernel { "the kernel's name" } else { "the function's name" })?,
        };
        let parameters = self.parameters(&mut is_damaged);
        let span = start.to(self.previous);
        while self.token.kind == Kind::Dotted {
            if self.dotted() == "pragma" && is_kernel {
                self.pragma()?;
            } else if let Some(&(_, most)) =
                FUNCTION_DIRECTIVES.iter().find(|(word, _)| *word == self.dotted())
            {
                let (name, mut values) = (self.advance(), Vec::new());
                while values.len() < most && (values.is_empty() || self.eat(b',')) {
                    values.push(self.count("a number")?);
                }
                directives.push(Directive { name, values });
            } else if !self.skips_newer_directive() {
                break;
            }
        }
        Ok(Function {
            span,
            name,
            linkage,
            is_kernel,
            results,
            parameters,
            directives,
            body: None,
            is_damaged,
        })
    }

    /// A `.func`'s prototype can go without its semicolon, but a definition that is cut short is not taken for one.
    fn ends_prototype(&self, function: &Function) -> bool {
        let is_last = self.token.kind == Kind::End && function.linkage == Some(Linkage::Extern);
        !function.is_kernel
            && (is_last
                || self.starts_item()
                || matches!(self.dotted(), "shared" | "global" | "const" | "pragma"))
    }

    pub(super) fn function(
        &mut self,
        start: Span,
        linkage: Option<Linkage>,
        may_define: bool,
    ) -> Parse<Id<Function>> {
        let mut function = self.signature(start, linkage)?;
        if !may_define {
            self.expect(b';')?;
        } else if !self.eat(b';') && !self.ends_prototype(&function) {
            if !self.at(b'{') {
                self.expected_word("`{` or `;`", &[&FUNCTION_DIRECTIVES.map(|(word, _)| word)]);
                function.is_damaged = true;
                let is_line_of_body = |parser: &Self| parser.starts_line() && parser.starts_statement();
                while !(self.is_done() || self.at(b'{') || self.at(b';') || is_line_of_body(self)) {
                    self.advance();
                }
            }
            if !self.eat(b';') && !self.starts_function() {
                function.body = Some(self.body(function.name));
            }
        }
        Ok(Id::push(&mut self.tree.functions, function))
    }
}
