//! Operands that are places: addresses, handles and labels.

use super::names::Symbol;
use super::operand::Site;
use super::variable::Place;
use super::{Checked, Checker, fault, fault_with_help, tolerated};
use crate::isa::operand::Lengths;
use crate::tree::{Operand, OperandKind, Space, StatementKind, Type};
use crate::{Finding, Span};

/// The opcodes for which `ptxas` looks at the width of an address.
const NEED_WIDE_ADDRESSES: [&str; 11] =
    ["ld", "ldu", "st", "atom", "red", "mov", "prefetch", "applypriority", "discard", "mbarrier", "multimem"];

impl Checker<'_> {
    pub(super) fn address(&self, site: Site<'_>, space: Option<Space>, operand: &Operand) -> Checked {
        let name = match operand.kind {
            OperandKind::Address { base, .. } if !base.range().is_empty() => base,
            OperandKind::Address { .. } if space == Some(Space::Local) => return Ok(()),
            OperandKind::Address { .. } => {
                return fault_with_help(
                    "only a `.local` address can be a bare number",
                    operand.span,
                    "move it to a register first",
                );
            }
            OperandKind::Element { name, index } => self.element(name, &self.tree[index]).map(|()| name)?,
            _ => return self.misshapen(site, operand),
        };
        let symbol = self.known(name)?;
        match (symbol, self.register_type(symbol)) {
            (_, Some((Type::B32 | Type::U32 | Type::S32, 1)))
                if matches!(space, None | Some(Space::Global)) =>
            {
                self.narrow(site, name)
            }
            (_, Some(_)) if space == Some(Space::Param) && site.expected.is_written && self.is_in_kernel => {
                let help = "name the `.param` of a call; `ptxas` often crashes on this";
                tolerated(fault_with_help("a kernel cannot write a `.param` through a register", name, help))
            }
            (_, Some((ty, 1))) if ty.is_integer() && ty != Type::B128 => Ok(()),
            (Symbol::Memory(variable, place), _) if self.tree[variable].ty.bits().is_some() => {
                let own = self.tree[variable].space;
                match space {
                    Some(Space::Param) if own == Space::Param => self.parameter_access(site, place, name),
                    Some(space) if space == own => Ok(()),
                    None if matches!(own, Space::Global | Space::Shared | Space::Local) => Ok(()),
                    _ => self.wrong_space(site, symbol, name),
                }
            }
            _ => self.not_an_address(symbol, name),
        }
    }

    fn not_an_address(&self, symbol: Symbol, name: Span) -> Checked {
        let kind = self
            .register_type(symbol)
            .map_or_else(|| self.describe(symbol), |(ty, _)| format!("the `{ty}` register"));
        let finding = Finding::error(format!("{kind} `{}` cannot be an address", self.text(name)), name);
        Err(self.with_declaration(finding.label("expected an integer register or a variable"), symbol))
    }

    /// A 32-bit address of global or generic memory.
    pub(super) fn narrow(&self, site: Site<'_>, span: Span) -> Checked {
        if self.tree.address_size.is_some_and(|(bits, _)| bits == 32) {
            return Ok(());
        }
        let message = format!("`{}` is used as a 32-bit address", self.text(span));
        let mnemonic = self.text(site.instruction.mnemonic);
        let is_refused = NEED_WIDE_ADDRESSES.contains(&self.tree.opcode(site.instruction))
            && !mnemonic.contains(".async")
            && !mnemonic.contains(".bulk");
        if is_refused {
            Err(self.narrow_address(message, span).into())
        } else {
            tolerated(fault(message, span))
        }
    }

    pub(super) fn wrong_space(&self, site: Site<'_>, symbol: Symbol, name: Span) -> Checked {
        let message =
            format!("{} cannot reach {} `{}`", self.quoted(site), self.describe(symbol), self.text(name));
        let mut finding = Finding::error(message, name);
        if let Symbol::Memory(variable, _) = symbol {
            finding = finding
                .help(format!("the instruction's state space must be `{}`", self.tree[variable].space));
        }
        Err(self.with_declaration(finding, symbol))
    }

    fn parameter_access(&self, site: Site<'_>, place: Place, name: Span) -> Checked {
        let text = self.text(name);
        match (place, site.expected.is_written) {
            (Place::KernelParameter | Place::Parameter, true) => fault_with_help(
                format!("the parameter `{text}` cannot be written"),
                name,
                "copy it to a register or a `.local`",
            ),
            (Place::Result, false) => fault(format!("the result `{text}` cannot be read"), name),
            (Place::Block, _) if site.instruction.guard.is_some() => fault_with_help(
                format!("an access to the call's `{text}` cannot have a guard"),
                name,
                "guard only the `call`",
            ),
            _ => Ok(()),
        }
    }

    /// `name[index]`
    pub(super) fn element(&self, name: Span, index: &Operand) -> Checked {
        let symbol = self.known(name)?;
        if !matches!(symbol, Symbol::Memory(variable, _) if !self.tree[variable].dimensions.is_empty()) {
            let message = format!("{} `{}` is not an array", self.describe(symbol), self.text(name));
            return Err(self.with_declaration(Finding::error(message, name), symbol));
        }
        let register = match index.kind {
            OperandKind::Constant(constant) if constant.integer().is_some() => return Ok(()),
            OperandKind::Name => self.register_type(self.known(index.span)?),
            OperandKind::Offset { name, .. } => self.register_type(self.known(name)?),
            _ => None,
        };
        if register.is_some_and(|(ty, _)| ty.is_integer()) {
            Ok(())
        } else {
            fault("an index must be an integer", index.span)
        }
    }

    pub(super) fn columns(&self, site: Site<'_>, operand: &Operand) -> Checked {
        match operand.kind {
            OperandKind::Address { base, .. } if !base.range().is_empty() => {
                match self.register_type(self.known(base)?) {
                    Some((Type::B32 | Type::U32 | Type::S32, 1)) => Ok(()),
                    _ => fault("an address in tensor memory is a 32-bit integer register", base),
                }
            }
            _ => self.misshapen(site, operand),
        }
    }

    /// `[handle]`, `[handle, coordinates]` or `[handle, sampler, coordinates]`.
    pub(super) fn handle(
        &self,
        site: Site<'_>,
        opaque: Option<Type>,
        lengths: Lengths,
        operand: &Operand,
    ) -> Checked {
        let has_samplers = opaque == Some(Type::Texref) && self.has_option("texmode_independent");
        let (handle, rest) = match operand.kind {
            OperandKind::Address { base, .. } if lengths.is_empty() && !base.range().is_empty() => {
                (base, &[][..])
            }
            OperandKind::Indexed(parts) if !lengths.is_empty() => {
                (self.tree[parts][0].span, &self.tree[parts][1..])
            }
            _ => return self.misshapen(site, operand),
        };
        match rest {
            [] if has_samplers && self.opaque(site, handle, Some(Type::Samplerref)).is_ok() => return Ok(()),
            [] => {}
            [coordinates] => self.vector(site, lengths, coordinates)?,
            [sampler @ Operand { kind: OperandKind::Name, .. }, coordinates] if has_samplers => {
                self.opaque(site, sampler.span, Some(Type::Samplerref))?;
                self.vector(site, lengths, coordinates)?;
            }
            _ => return self.misshapen(site, operand),
        }
        self.opaque(site, handle, opaque)
    }

    /// A tensor map has no opaque type, and is an ordinary variable.
    fn opaque(&self, site: Site<'_>, name: Span, ty: Option<Type>) -> Checked {
        match self.known(name)? {
            Symbol::Register { ty: Type::B64 | Type::U64 | Type::S64, lanes: 1, .. } => Ok(()),
            Symbol::Register { ty: Type::B32 | Type::U32 | Type::S32, lanes: 1, .. } if ty.is_none() => {
                self.narrow(site, name)
            }
            symbol @ Symbol::Register { .. } if ty.is_none() => tolerated(self.not_an_address(symbol, name)),
            Symbol::Memory(variable, _) if ty.is_none_or(|ty| ty == self.tree[variable].ty) => Ok(()),
            symbol => {
                let wanted = ty.map_or("tensor map".to_owned(), |ty| format!("`{ty}`"));
                let message = format!(
                    "expected a {wanted} or a 64-bit register, found {} `{}`",
                    self.describe(symbol),
                    self.text(name)
                );
                Err(self.with_declaration(Finding::error(message, name), symbol))
            }
        }
    }

    /// The statement that a label stands on, if the operand is one.
    fn labelled(&self, operand: &Operand) -> Result<Option<(StatementKind, Span)>, Box<Finding>> {
        Ok(match operand.kind {
            OperandKind::Name => match self.known(operand.span)? {
                Symbol::Label(label) => Some((self.tree[label].kind, self.tree[label].span)),
                _ => None,
            },
            _ => None,
        })
    }

    pub(super) fn label(&self, operand: &Operand) -> Checked {
        match self.labelled(operand)? {
            Some((StatementKind::Label, _)) => Ok(()),
            _ => fault(format!("`{}` is not a label to branch to", self.text(operand.span)), operand.span),
        }
    }

    pub(super) fn branch_targets(&self, operand: &Operand) -> Checked {
        match self.labelled(operand)? {
            Some((StatementKind::BranchTargets(_), label)) if label < operand.span => Ok(()),
            _ => fault(
                format!("`{}` is not the label of an earlier `.branchtargets`", self.text(operand.span)),
                operand.span,
            ),
        }
    }
}
