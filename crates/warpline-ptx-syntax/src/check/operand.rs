//! Operands that are values: registers, constants and vectors of them.

use super::names::Symbol;
use super::variable::Place;
use super::{Checked, Checker, fault, fault_with_help, tolerated};
use crate::isa::operand::{Accepted, Expected, Lengths, Selectors, Shape};
use crate::isa::{Requirement, special};
use crate::suggest::{counted, either};
use crate::tree::{Constant, Instruction, Operand, OperandKind, Space, Type};
use crate::{Finding, Span};

/// An operand's place in its instruction.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub instruction: &'a Instruction,
    pub expected: &'a Expected,
}

impl Checker<'_> {
    /// An undeclared name is a fault with no message, as [`Self::has_undeclared`] words those.
    #[inline]
    pub(super) fn operand(
        &self,
        instruction: &Instruction,
        expected: &Expected,
        operand: &Operand,
    ) -> Checked {
        let site = Site { instruction, expected };
        match (operand.kind, expected.predicate) {
            (OperandKind::Pair(first, second), None | Some(false))
                if is_sink(&self.tree[second]) && !is_sink(&self.tree[first]) =>
            {
                self.single(site, &self.tree[first])
            }
            (OperandKind::Pair(first, second), Some(_)) => {
                self.pair(site, &self.tree[first], &self.tree[second])
            }
            (OperandKind::Pair(..), None) => {
                fault(format!("{} takes no `|` here", self.quoted(site)), operand.span)
            }
            (_, Some(true)) => {
                fault(format!("{} needs `|` and a predicate after this", self.quoted(site)), operand.span)
            }
            _ if expected.is_lax => tolerated(self.single(site, operand)),
            _ => self.single(site, operand),
        }
    }

    #[inline]
    fn single(&self, site: Site<'_>, operand: &Operand) -> Checked {
        match site.expected.shape {
            Shape::Scalar => self.scalar(site, operand),
            Shape::Vector(lengths) => self.vector(site, lengths, operand),
            Shape::Address(space) => self.address(site, space, operand),
            Shape::Columns => self.columns(site, operand),
            Shape::Handle(opaque, lengths) => self.handle(site, opaque, lengths, operand),
            Shape::Label => self.label(operand),
            Shape::Targets => self.branch_targets(operand),
            Shape::Sink if is_sink(operand) => Ok(()),
            Shape::Sink | Shape::Call => {
                fault_with_help(format!("{} has no result", self.quoted(site)), operand.span, "write `_`")
            }
        }
    }

    fn pair(&self, site: Site<'_>, first: &Operand, second: &Operand) -> Checked {
        let takes_sink = site.expected.takes_sink && !is_sink(first);
        let predicate = Expected { is_written: true, takes_sink, ..Expected::scalar("pred") };
        self.single(site, first)?;
        if let Shape::Vector(_) = site.expected.shape {
            self.available(Requirement::new("60 7.1"), "a texture's predicate", second.span)?;
        }
        self.scalar(Site { expected: &predicate, ..site }, second)
    }

    pub(super) fn quoted(&self, site: Site<'_>) -> String {
        format!("`{}`", self.text(site.instruction.mnemonic))
    }

    #[inline]
    pub(super) fn known(&self, name: Span) -> Result<Symbol, Box<Finding>> {
        self.symbol(name).map_or_else(|| fault("", name), Ok)
    }

    /// The type and lanes of a register, special or not.
    pub(super) fn register_type(&self, symbol: Symbol) -> Option<(Type, u8)> {
        match symbol {
            Symbol::Register { ty, lanes, .. } => Some((ty, lanes)),
            Symbol::Special(index) => {
                Some((special::ALL[usize::from(index)].ty, special::ALL[usize::from(index)].lanes))
            }
            _ => None,
        }
    }

    #[inline]
    fn scalar(&self, site: Site<'_>, operand: &Operand) -> Checked {
        let (expected, span) = (site.expected, operand.span);
        match operand.kind {
            OperandKind::Name => match self.known(span)? {
                Symbol::Register { ty, lanes: 1, .. } if expected.accepted.register(ty) => Ok(()),
                symbol => self.named(site, symbol, span, false),
            },
            OperandKind::Component { name, selector } => self.component(site, name, selector),
            OperandKind::Sink if expected.takes_sink && expected.is_written => Ok(()),
            OperandKind::Sink => fault(format!("{} cannot take `_` here", self.quoted(site)), span),
            OperandKind::Vector(_) | OperandKind::Address { .. } | OperandKind::Indexed(_) => {
                self.misshapen(site, operand)
            }
            _ if expected.is_written => {
                fault(format!("{} writes this operand, so it must be a register", self.quoted(site)), span)
            }
            OperandKind::Constant(constant) => self.constant(site, constant, span),
            OperandKind::Not(inner) if expected.type_word == "pred" => self.scalar(site, &self.tree[inner]),
            OperandKind::Not(_) => {
                fault_with_help("`!` applies only to a predicate", span, "`not` inverts bits")
            }
            OperandKind::Negated(inner) if expected.takes_minus => self.scalar(site, &self.tree[inner]),
            OperandKind::Negated(_) => {
                fault_with_help("a register cannot be negated in an operand", span, "use `neg` or `sub`")
            }
            OperandKind::Offset { name, .. } => match self.known(name)? {
                Symbol::Memory(..) if !expected.takes_symbol && holds_address(expected) => Ok(()),
                // `ptxas` does not look at the width here.
                Symbol::Register { ty, lanes: 1, .. } if ty.is_integer() && expected.type_word != "#" => {
                    Ok(())
                }
                Symbol::Function(_) | Symbol::Alias(_) => {
                    fault("nothing can be added to a function's address", span)
                }
                Symbol::Special(_) if expected.accepted.register(Type::U32) => Ok(()),
                symbol => self.named(site, symbol, name, false),
            },
            OperandKind::Element { name, index } if expected.takes_symbol => {
                self.element(name, &self.tree[index])?;
                self.named(site, self.known(name)?, name, false)
            }
            _ => self.misshapen(site, operand),
        }
    }

    #[cold]
    pub(super) fn misshapen(&self, site: Site<'_>, operand: &Operand) -> Checked {
        let (wanted, found) = (site.expected.describe(), self.text(operand.span));
        let finding =
            Finding::error(format!("{} takes {wanted} here, not `{found}`", self.quoted(site)), operand.span);
        Err(Box::new(match (site.expected.shape, operand.kind) {
            (Shape::Address(_), OperandKind::Name | OperandKind::Offset { .. }) => {
                finding.help(format!("write `[{found}]`"))
            }
            (Shape::Scalar, OperandKind::Address { .. } | OperandKind::Element { .. }) => {
                finding.help("`ld` reads memory into a register")
            }
            _ => finding,
        }))
    }

    /// A name that stands for a scalar; with `is_lane`, one lane of it does.
    fn named(&self, site: Site<'_>, symbol: Symbol, span: Span, is_lane: bool) -> Checked {
        let Expected { accepted, is_written, takes_symbol, .. } = *site.expected;
        match symbol {
            Symbol::Register { ty, lanes, .. } if (lanes == 1 || is_lane) && accepted.register(ty) => Ok(()),
            Symbol::Special(index) => self.special(site, index, span, is_lane),
            Symbol::Memory(variable, place) if takes_symbol && holds_address(site.expected) => {
                let variable = &self.tree[variable];
                let is_wide = accepted.register(Type::U64);
                match variable.space {
                    Space::Param if place == Place::Block => {
                        fault("the address of a call's argument cannot be taken", span)
                    }
                    space if site.expected.space.is_some_and(|own| own != space) => {
                        self.wrong_space(site, symbol, span)
                    }
                    _ if variable.ty.bits().is_none() && !is_wide => fault("a handle has 64 bits", span),
                    Space::Global if !is_wide && accepted.register(Type::U32) => self.narrow(site, span),
                    _ => Ok(()),
                }
            }
            Symbol::Function(_) | Symbol::Alias(_) if takes_symbol && holds_address(site.expected) => Ok(()),
            Symbol::Function(_) | Symbol::Alias(_) if !is_written && site.expected.has_own_type => {
                tolerated(self.mismatch(site, symbol, span))
            }
            _ => self.mismatch(site, symbol, span),
        }
    }

    #[cold]
    fn mismatch(&self, site: Site<'_>, symbol: Symbol, span: Span) -> Checked {
        let Expected { accepted, type_word, is_written, .. } = *site.expected;
        let (mut given, mut help) = (self.describe(symbol), None);
        match (symbol, self.register_type(symbol)) {
            (_, Some((ty, 1))) if accepted.registers().any(|other| other.bits() == ty.bits()) => {
                given = format!("the `{ty}` register");
                help = Some("`cvt` converts a value, and `mov` with a `.b` type keeps its bits");
            }
            (_, Some((Type::Pred, _))) => help = Some("`selp` makes a number of a predicate"),
            (_, Some((_, 1))) if type_word == "pred" => help = Some("`setp` makes a predicate of a number"),
            (_, Some((_, 1))) if accepted.registers().next().is_some() => {
                help = Some("`cvt` converts between widths")
            }
            (_, Some((_, 2..))) => help = Some("pick a lane with `.x`, `.y`, `.z` or `.w`"),
            (Symbol::Memory(..), _) if is_written => help = Some("`st` writes to a variable"),
            (Symbol::Memory(..), _) => help = Some("`ld` reads a variable, and `mov.u64` gives its address"),
            _ => {}
        }
        let message = format!("{} is given {given} `{}`", self.quoted(site), self.text(span));
        let wanted = Expected { shape: Shape::Scalar, ..*site.expected }.describe();
        let finding = Finding { help: help.map(str::to_owned), ..Finding::error(message, span) };
        Err(self.with_declaration(finding.label(format!("expected {wanted}")), symbol))
    }

    fn special(&self, site: Site<'_>, index: u8, span: Span, is_lane: bool) -> Checked {
        let (register, expected) = (&special::ALL[usize::from(index)], site.expected);
        let name = self.text(span);
        if expected.is_written {
            return fault(format!("the special register `{name}` cannot be written"), span);
        }
        if !expected.takes_special {
            let message = format!("{} cannot read the special register `{name}`", self.quoted(site));
            return fault_with_help(message, span, "copy it to a register with `mov` first");
        }
        self.has_special(index, span)?;
        let is_narrow = register.has_narrow_reads
            && [Type::U16, Type::U32].into_iter().any(|ty| expected.accepted.register(ty));
        if (register.lanes == 1 || is_lane) && (is_narrow || expected.accepted.register(register.ty)) {
            return Ok(());
        }
        self.mismatch(site, Symbol::Special(index), span)
    }

    fn available(&self, requirement: Requirement, subject: &str, span: Span) -> Checked {
        requirement.finding(self.machine, subject, span).map_or(Ok(()), |finding| Err(finding.into()))
    }

    fn has_special(&self, index: u8, span: Span) -> Checked {
        match special::ALL[usize::from(index)].requirement {
            requirement if requirement.is_met(self.machine) => Ok(()),
            requirement => self.available(requirement, &format!("`{}`", self.text(span)), span),
        }
    }

    /// The lane that a selector picks of a vector register.
    fn lane(&self, symbol: Symbol, name: Span, selector: Span) -> Checked {
        let lanes = self.register_type(symbol).map_or(1, |(_, lanes)| lanes);
        let word = self.text(selector);
        if lanes > 1 && matches!(word, "x" | "y" | "z" | "w" | "r" | "g" | "b" | "a") {
            return Ok(());
        }
        let finding = Finding::error(
            format!("{} `{}` has no `.{word}`", self.describe(symbol), self.text(name)),
            name.to(selector),
        );
        Err(Box::new(if lanes > 1 {
            finding.help("its lanes are `.x`, `.y`, `.z` and `.w`")
        } else {
            finding
        }))
    }

    fn component(&self, site: Site<'_>, name: Span, selector: Span) -> Checked {
        let symbol = self.known(name)?;
        let is_lane = !site
            .expected
            .selectors
            .is_some_and(|kind| selects(kind, site.expected.is_written, self.text(selector)));
        if is_lane {
            self.lane(symbol, name, selector)?;
        }
        self.named(site, symbol, name.to(selector), is_lane)
    }

    fn constant(&self, site: Site<'_>, constant: Constant, span: Span) -> Checked {
        let (expected, text) = (site.expected, self.text(span));
        match constant.integer() {
            _ if expected.accepted.constant(constant) && expected.values.is_empty() => Ok(()),
            Some(value) if expected.accepted.constant(constant) && expected.allows(value as i64) => Ok(()),
            Some(_) if expected.accepted.constant(constant) => fault(
                format!("{} takes {} here, not {text}", self.quoted(site), expected.describe_values()),
                span,
            ),
            integer => {
                let kind = if integer.is_some() { "integer" } else { "float" };
                let finding = Finding::error(
                    format!("{} is given the {kind} constant `{text}`", self.quoted(site)),
                    span,
                );
                let finding = finding
                    .label(format!("expected {}", Expected { shape: Shape::Scalar, ..*expected }.describe()));
                Err(Box::new(match integer {
                    _ if !expected.accepted.has_constants() => finding.help("move it to a register first"),
                    Some(value) => finding.help(format!("write `{}.0`", value as i64)),
                    None if expected.type_word == "b32" => finding.help("write its bits, as in `0f3F800000`"),
                    None => finding,
                }))
            }
        }
    }

    pub(super) fn vector(&self, site: Site<'_>, lengths: Lengths, operand: &Operand) -> Checked {
        let expected = site.expected;
        match operand.kind {
            OperandKind::Vector(elements) if lengths.has(elements.ids().len()) => {
                self.elements_of(site, &self.tree[elements], operand.span)
            }
            OperandKind::Vector(elements) => {
                let (wanted, given) = (either(&lengths.words()), counted(elements.ids().len(), "element"));
                fault(
                    format!("{} takes a vector of {wanted} here, and is given {given}", self.quoted(site)),
                    operand.span,
                )
            }
            OperandKind::Sink if expected.takes_sink && expected.is_written => Ok(()),
            _ if expected.takes_scalar && lengths.has(1) => self.scalar(site, operand),
            OperandKind::Name => match self.known(operand.span)? {
                symbol
                    if self
                        .register_type(symbol)
                        .is_some_and(|(_, lanes)| lanes > 1 && lengths.has(lanes.into())) =>
                {
                    self.named(site, symbol, operand.span, true)
                }
                _ => self.misshapen(site, operand),
            },
            _ => self.misshapen(site, operand),
        }
    }

    /// `ptxas` gives a vector the type of its elements, or untyped bits if they differ, and checks that.
    fn elements_of(&self, site: Site<'_>, elements: &[Operand], span: Span) -> Checked {
        let expected = site.expected;
        let mut first: Option<(Type, Symbol, Span)> = None;
        let (mut is_mixed, mut constant) = (false, None);
        // The last element that is a float, and the last that is an integer, as opposed to bits.
        let mut kinds = [None; 2];
        for element in elements {
            let (name, selector) = match element.kind {
                OperandKind::Sink if expected.is_written || expected.takes_sink => continue,
                OperandKind::Constant(value) if !expected.is_written => {
                    constant = constant.or(Some((value, element.span)));
                    kinds[usize::from(value.integer().is_some())] = Some(element.span);
                    continue;
                }
                OperandKind::Name => (element.span, None),
                OperandKind::Component { name, selector } => (name, Some(selector)),
                _ => return self.scalar(site, element),
            };
            let symbol = self.known(name)?;
            selector.map_or(Ok(()), |selector| self.lane(symbol, name, selector))?;
            if matches!(symbol, Symbol::Memory(variable, _) if self.tree[variable].dimensions.is_empty()) {
                return tolerated(self.mismatch(site, symbol, element.span));
            }
            let Some((ty, _)) =
                self.register_type(symbol).filter(|&(_, lanes)| lanes == 1 || selector.is_some())
            else {
                return self.mismatch(site, symbol, element.span);
            };
            if let Symbol::Special(index) = symbol {
                self.has_special(index, element.span)?;
            }
            if !ty.is_bits() && ty != Type::F16x2 && !matches!(symbol, Symbol::Special(_)) {
                kinds[usize::from(ty.is_integer() || ty == Type::Pred)] = Some(element.span);
            }
            // A predicate takes a whole register.
            let width = |ty: Type| if ty == Type::Pred { Some(32) } else { ty.bits() };
            match first {
                None => first = Some((ty, symbol, element.span)),
                Some((other, _, other_span)) if width(other) != width(ty) => {
                    let finding =
                        Finding::error("the registers of a vector must have one width", element.span);
                    return Err(finding
                        .label(format!("`{ty}`"))
                        .also(other_span, format!("`{other}`"))
                        .into());
                }
                Some((other, ..)) => is_mixed |= other != ty,
            }
        }
        // The first coordinate of a layered texture is the layer.
        let is_layer = |span| {
            matches!(expected.shape, Shape::Handle(..))
                && elements.len() > 1
                && span == elements[0].span
                && self.quoted(site).contains(".a")
        };
        if let [Some(float), Some(integer)] = kinds
            && !is_layer(integer)
        {
            return Err(Finding::error("a vector cannot mix integers and floats", integer)
                .also(float, "a float")
                .into());
        }
        match (first, constant) {
            (Some((ty, symbol, span)), _) => {
                let as_bits = is_mixed
                    || constant.is_some()
                    || expected.is_loose && is_integer_for_float(ty, expected.accepted);
                let bits = Type::of_bits(ty.bits().unwrap_or(0)).unwrap_or(Type::B32);
                if expected.accepted.register(if as_bits { bits } else { ty }) {
                    Ok(())
                } else {
                    self.mismatch(site, symbol, span)
                }
            }
            (None, Some((value, span))) => self.constant(site, value, span),
            (None, None) => fault("a vector needs a register besides `_`", span),
        }
    }
}

fn holds_address(expected: &Expected) -> bool {
    !expected.is_written
        && [Type::U16, Type::U32, Type::U64, Type::B128].into_iter().any(|ty| expected.accepted.register(ty))
}

fn is_sink(operand: &Operand) -> bool {
    matches!(operand.kind, OperandKind::Sink)
}

fn is_integer_for_float(ty: Type, accepted: Accepted) -> bool {
    ty.is_integer() && accepted.registers().any(|other| other.bits() == ty.bits() && !other.is_integer())
}

/// Whether a video instruction takes this selector. A result's is a mask, whose digits fall.
fn selects(kind: Selectors, is_result: bool, word: &str) -> bool {
    let (letter, lanes) = match kind {
        Selectors::Part => return matches!(word, "b0" | "b1" | "b2" | "b3" | "h0" | "h1"),
        Selectors::Halves => ('h', 2),
        Selectors::Bytes => ('b', 4),
    };
    let digits = word.strip_prefix(letter).unwrap_or("").as_bytes();
    let are_below = |limit| digits.iter().all(|digit| (b'0'..b'0' + limit).contains(digit));
    if is_result {
        !digits.is_empty() && are_below(lanes) && digits.is_sorted_by(|a, b| a > b)
    } else {
        digits.len() == usize::from(lanes) && are_below(2 * lanes)
    }
}
