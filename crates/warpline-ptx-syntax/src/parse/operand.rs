//! Operands and initialisers.

use super::{Parse, Parser};
use crate::lexer::Kind;
use crate::tree::{Id, List, Operand, OperandKind};
use crate::{Finding, Span, limits};

impl Parser<'_> {
    /// One or more of `element`, with commas between them.
    #[inline]
    pub(super) fn list(&mut self, element: &impl Fn(&mut Self) -> Parse<Operand>) -> Parse<List<Operand>> {
        // Elements go straight to the tree until one of them puts children there first.
        let first = self.tree.operands.len();
        let pending = self.pending.len();
        loop {
            let end = self.tree.operands.len();
            let operand = element(self)?;
            if self.tree.operands.len() > end {
                self.pending.extend_from_slice(&self.tree.operands[first..end]);
                self.pending.push(operand);
                break;
            }
            self.tree.operands.push(operand);
            if !self.eat(b',') {
                return Ok(List::since(first, &self.tree.operands));
            }
        }
        while self.eat(b',') {
            let operand = element(self)?;
            self.pending.push(operand);
        }
        Ok(self.finish_list(pending))
    }

    #[inline]
    fn finish_list(&mut self, pending: usize) -> List<Operand> {
        let first = self.tree.operands.len();
        self.tree.operands.extend_from_slice(&self.pending[pending..]);
        self.pending.truncate(pending);
        List::since(first, &self.tree.operands)
    }

    /// Runs a rule that can lead back to itself.
    pub(super) fn nested<T>(&mut self, rule: fn(&mut Self) -> Parse<T>) -> Parse<T> {
        if self.depth == limits::EXPRESSION_DEPTH {
            let message = format!("this is nested deeper than the limit of {}", limits::EXPRESSION_DEPTH);
            return Err(self.report(Finding::error(message, self.token.span)));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    fn child(&mut self, rule: fn(&mut Self) -> Parse<Operand>) -> Parse<Id<Operand>> {
        self.nested(rule).map(|operand| Id::push(&mut self.tree.operands, operand))
    }

    #[inline]
    pub(super) fn operands(&mut self, is_call: bool) -> Parse<List<Operand>> {
        self.list(&|parser| {
            let start = parser.token.span;
            let kind = if is_call && parser.eat(b'(') {
                let arguments =
                    if parser.at(b')') { List::default() } else { parser.list(&Self::operand)? };
                parser.close(b')')?;
                OperandKind::Arguments(arguments)
            } else {
                let operand = parser.operand()?;
                if !parser.eat(b'|') {
                    return Ok(operand);
                }
                OperandKind::Pair(Id::push(&mut parser.tree.operands, operand), parser.child(Self::operand)?)
            };
            Ok(Operand { span: start.to(parser.previous), kind })
        })
    }

    fn close(&mut self, mark: u8) -> Parse<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`,` or `{}`", char::from(mark)))) }
    }

    #[inline]
    fn at_name(&self) -> bool {
        self.token.kind == Kind::Name && self.word() != "WARP_SZ"
    }

    fn operand(&mut self) -> Parse<Operand> {
        let start = self.token.span;
        let kind = match self.token.kind {
            Kind::Name if self.at_name() => self.named()?,
            Kind::Mark(b'[') => self.nested(Self::address)?,
            Kind::Mark(b'{') => {
                self.advance();
                let elements = self.nested(|parser| parser.list(&Self::operand))?;
                self.close(b'}')?;
                OperandKind::Vector(elements)
            }
            Kind::Mark(mark @ (b'!' | b'-')) if self.precedes_name() => {
                self.advance();
                let operand = self.child(Self::operand)?;
                if mark == b'!' { OperandKind::Not(operand) } else { OperandKind::Negated(operand) }
            }
            _ => OperandKind::Constant(self.constant("an operand")?),
        };
        Ok(Operand { span: start.to(self.previous), kind })
    }

    fn precedes_name(&self) -> bool {
        let next = self.peek();
        next.kind == Kind::Name && self.tree.text(next.span) != "WARP_SZ"
    }

    #[inline]
    fn named(&mut self) -> Parse<OperandKind> {
        let name = self.advance();
        Ok(match self.token.kind {
            _ if self.tree.text(name) == "_" => OperandKind::Sink,
            Kind::Dotted if !self.starts_line() => {
                let selector = self.advance();
                OperandKind::Component {
                    name,
                    selector: Span { start: selector.start + 1, end: selector.end },
                }
            }
            Kind::Mark(b'+') => OperandKind::Offset { name, offset: self.offset()? },
            Kind::Mark(b'[') => {
                self.advance();
                let index = self.child(Self::operand)?;
                self.expect(b']')?;
                OperandKind::Element { name, index }
            }
            _ => OperandKind::Name,
        })
    }

    /// `+4`, if it is there.
    fn offset(&mut self) -> Parse<i64> {
        if self.at(b'-') {
            let finding = Finding::error("an offset is always added", self.token.span);
            return Err(self.report(finding.help("write `+-` for a negative one, as in `[%rd1+-4]`")));
        }
        if !self.eat(b'+') {
            return Ok(0);
        }
        if self.at_name() {
            let finding = Finding::error("an offset must be a constant", self.token.span);
            return Err(self.report(finding.help("compute the sum with `add` first")));
        }
        self.integer_constant("an offset").map(|offset| offset as i64)
    }

    fn address(&mut self) -> Parse<OperandKind> {
        let open = self.advance();
        let kind = if self.at_name() {
            let base = self.name("an address")?;
            if self.at(b',') {
                let pending = self.pending.len();
                self.pending.push(Operand { span: base, kind: OperandKind::Name });
                while self.eat(b',') {
                    let operand = self.operand()?;
                    self.pending.push(operand);
                }
                OperandKind::Indexed(self.finish_list(pending))
            } else {
                OperandKind::Address { base, offset: self.offset()? }
            }
        } else {
            let base = Span { start: open.end, end: open.end };
            OperandKind::Address { base, offset: self.integer_constant("an address")? as i64 }
        };
        self.expect(b']')?;
        // `.unified` only says that the address is the same on every device.
        self.eat_word(".unified");
        Ok(kind)
    }

    pub(super) fn initializer(&mut self) -> Parse<Operand> {
        let start = self.token.span;
        let kind = if self.eat(b'{') {
            let elements = if self.at(b'}') {
                List::default()
            } else {
                self.nested(|parser| {
                    parser.list(&|parser| parser.plain_number().map_or_else(|| parser.initializer(), Ok))
                })?
            };
            self.close(b'}')?;
            OperandKind::Vector(elements)
        } else if self.at_name() {
            let name = self.name("a value")?;
            if self.tree.text(name) == "generic" && self.eat(b'(') {
                let name = self.name("a variable")?;
                self.expect(b')')?;
                OperandKind::Generic { name, offset: self.offset()? }
            } else if self.eat(b'=') {
                OperandKind::Field { name, value: self.child(Self::initializer)? }
            } else if self.at(b'+') {
                OperandKind::Offset { name, offset: self.offset()? }
            } else {
                OperandKind::Name
            }
        } else {
            let constant = self.constant("a value")?;
            match constant.integer() {
                Some(mask) if self.eat(b'(') => {
                    let value = self.child(Self::initializer)?;
                    self.expect(b')')?;
                    OperandKind::Masked { mask, value }
                }
                _ => OperandKind::Constant(constant),
            }
        };
        Ok(Operand { span: start.to(self.previous), kind })
    }
}
