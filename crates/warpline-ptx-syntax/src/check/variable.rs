//! Declarations of variables, and their initialisers.

use super::names::Symbol;
use super::{Checked, Checker, fault, fault_with_help};
use crate::tree::{Id, Linkage, Operand, OperandKind, Space, Type, Variable};
use crate::{Finding, Span};

const CONSTANT_BYTES: u64 = 64 << 10;
const STATIC_SHARED_BYTES: u64 = 48 << 10;

const OPAQUE_FIELDS: &str = "width height depth channel_data_type channel_order normalized_coords filter_mode addr_mode_0 \
    addr_mode_1 addr_mode_2 array_size num_mipmap_levels num_samples force_unnormalized_coords memory_layout";

/// Where a variable is declared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Module,
    Block,
    KernelParameter,
    Parameter,
    Result,
}

impl Checker<'_> {
    pub(super) fn variable(&mut self, id: Id<Variable>, place: Place) {
        let variable = &self.tree[id];
        self.report(self.allocation(variable, place));
        self.report(self.linkage(variable, place));
        self.features(variable);
        if variable.space == Space::Shared && variable.linkage != Some(Linkage::Extern) {
            self.static_shared(variable, place);
        }
        if let Some(initializer) = variable.initializer.map(|id| &self.tree[id])
            && !self.has_undeclared(initializer, "")
        {
            self.report(self.initializer(variable, initializer));
        }
        let symbol = match variable.space {
            Space::Reg => Symbol::Register { ty: variable.ty, lanes: variable.lanes, declaration: id },
            _ => Symbol::Memory(id, place),
        };
        let name = self.text(variable.name);
        match self.scopes.clash(name, variable.count) {
            Some(&Symbol::Memory(first, Place::Module))
                if self.is_redeclaration(&self.tree[first], variable) => {}
            _ if name == "_" => {}
            _ => self.declare(variable.name, variable.count, symbol),
        }
    }

    /// Only a warning, since the compiler drops what a kernel does not use.
    fn static_shared(&mut self, variable: &Variable, place: Place) {
        let before = if place == Place::Module { 0 } else { self.shared_bytes };
        self.shared_bytes = before.saturating_add(self.tree.size(variable).unwrap_or(0));
        if before <= STATIC_SHARED_BYTES && self.shared_bytes > STATIC_SHARED_BYTES {
            let message = format!(
                "{} bytes of static `.shared` data are over the limit of {STATIC_SHARED_BYTES}",
                self.shared_bytes
            );
            self.findings.push(
                Finding::warning(message, variable.span)
                    .note("`ptxas` refuses a kernel that uses it all, except for a target such as `sm_90a`")
                    .help("declare it `.extern .shared` with no length, and give its size at the launch"),
            );
        }
    }

    /// An `.extern` can be repeated, and can go with a definition that others see.
    fn is_redeclaration(&self, first: &Variable, second: &Variable) -> bool {
        let linkages = [first.linkage, second.linkage];
        let sizes = [self.tree.size(first), self.tree.size(second)];
        linkages.contains(&Some(Linkage::Extern))
            && second.linkage.is_some()
            && (first.space, first.ty, first.lanes) == (second.space, second.ty, second.lanes)
            && (sizes[0] == sizes[1] || sizes.contains(&None))
    }

    /// Whether this type can live in this space, here.
    pub(super) fn allocation(&self, variable: &Variable, place: Place) -> Checked {
        let &Variable { span, space, ty, lanes, .. } = variable;
        let name = self.text(variable.name);
        let is_array = !variable.dimensions.is_empty();
        let is_parameter = !matches!(place, Place::Module | Place::Block);
        let is_open = variable.dimensions.first().is_some_and(|length| length.unwrap_or(0) == 0);
        match (place, space) {
            (_, Space::Tex) if self.has("1.5") => {
                return fault_with_help("`.tex` ended with PTX 1.4", span, "write `.global .texref`");
            }
            (Place::Module, Space::Reg | Space::Local) if !self.has("3.0") => {}
            (Place::Module, Space::Reg | Space::Local | Space::Param) => {
                return fault(format!("a `{space}` variable must be declared inside a function"), span);
            }
            (Place::KernelParameter, _) if space != Space::Param => {
                return fault("a kernel's parameter must be `.param`", span);
            }
            (Place::Parameter | Place::Result, _) if !matches!(space, Space::Param | Space::Reg) => {
                return fault("a function's parameter must be `.param` or `.reg`", span);
            }
            _ => {}
        }
        if ty == Type::Pred && (space != Space::Reg || lanes > 1) {
            fault_with_help(
                "a predicate can only be a scalar register",
                span,
                "keep it in a `.u8`, and convert with `selp` and `setp`",
            )
        } else if ty.bits().is_none()
            && place != Place::KernelParameter
            && (space, place) != (Space::Global, Place::Module)
        {
            fault(
                format!("a `{ty}` must be a `.global` variable of the module, or a kernel's parameter"),
                span,
            )
        } else if ty == Type::Samplerref && !self.has_option("texmode_independent") {
            fault("a `.samplerref` needs `texmode_independent` in `.target`", span)
        } else if lanes > 1 && ty.bits().is_none_or(|bits| bits * u32::from(lanes) > 128) {
            fault("a vector variable has at most 128 bits", span)
        } else if space == Space::Reg && is_array {
            fault_with_help(
                "registers cannot be an array",
                span,
                format!("write `{name}<N>` for N registers, or make it `.local`"),
            )
        } else if space == Space::Param && (lanes > 1 || ty == Type::F16x2) && !is_array {
            fault_with_help(
                "a `.param` cannot be a vector or `.f16x2`",
                span,
                "declare it as an aligned array of `.b8`",
            )
        } else if variable.pointer.is_some() && place != Place::KernelParameter {
            fault("only a kernel's parameter can have `.ptr`", span)
        } else if variable
            .pointer
            .is_some_and(|pointer| matches!(pointer.space, Some(Space::Reg | Space::Param)))
        {
            fault("`.ptr` points to `.global`, `.shared`, `.local` or `.const`", span)
        } else if is_parameter && (variable.count.is_some() || variable.dimensions.len() > 1) {
            fault("a parameter is a scalar or an array of one dimension", span)
        } else if variable.dimensions.iter().skip(1).any(Option::is_none) {
            fault("only an array's first length can be left out", span)
        } else if is_open
            && place != Place::Parameter
            && variable.linkage != Some(Linkage::Extern)
            && variable.initializer.is_none()
        {
            let help = if space == Space::Shared {
                "give it one, or make it `.extern` to size it at launch"
            } else {
                "give it one"
            };
            fault_with_help(format!("the array `{name}` has no length"), span, help)
        } else {
            Ok(())
        }
    }

    fn linkage(&self, variable: &Variable, place: Place) -> Checked {
        match variable.linkage {
            Some(linkage) if place != Place::Module => fault_with_help(
                format!("a variable inside a function cannot be `{linkage}`"),
                variable.span,
                "move it before the function",
            ),
            Some(Linkage::Common) if variable.space != Space::Global => {
                fault("only a `.global` can be `.common`", variable.span)
            }
            _ => match self.tree[variable.attributes] {
                [attribute, ..] if variable.space != Space::Global => {
                    fault(format!("only a `.global` can be `{}`", self.text(attribute)), attribute)
                }
                _ => Ok(()),
            },
        }
    }

    /// What the declaration asks of the target.
    fn features(&mut self, variable: &Variable) {
        let span = variable.span;
        if variable.ty == Type::B128 && variable.dimensions.is_empty() {
            self.require("70 8.3", "`.b128`", span);
        }
        match variable.linkage {
            Some(Linkage::Weak) => self.require("3.1", "`.weak`", span),
            Some(Linkage::Common) => self.require("5.0", "`.common`", span),
            _ => {}
        }
        for &attribute in &self.tree[variable.attributes] {
            let word = self.text(attribute);
            self.require(
                if word == ".managed" { "30 4.0" } else { "90 8.0" },
                &format!("`{word}`"),
                attribute,
            );
        }
        if variable.space == Space::Const && variable.linkage != Some(Linkage::Extern) {
            let before = self.constant_bytes;
            self.constant_bytes = before.saturating_add(self.tree.size(variable).unwrap_or(0));
            if before <= CONSTANT_BYTES && self.constant_bytes > CONSTANT_BYTES {
                let message = format!(
                    "the module has {} bytes of `.const` data, and the limit is {CONSTANT_BYTES}",
                    self.constant_bytes
                );
                self.findings.push(Finding::error(message, span).help("move large tables to `.global`"));
            }
        }
    }

    fn initializer(&self, variable: &Variable, value: &Operand) -> Checked {
        if !matches!(variable.space, Space::Global | Space::Const) {
            let message = format!("a `{}` variable cannot have an initial value", variable.space);
            fault_with_help(
                message,
                value.span,
                "only `.global` and `.const` can; write the value with an instruction",
            )
        } else if variable.linkage == Some(Linkage::Extern) {
            fault("an `.extern` variable cannot have an initial value", value.span)
        } else if matches!(variable.ty, Type::F16 | Type::F16x2) {
            fault_with_help(
                format!("a `{}` cannot have an initial value", variable.ty),
                value.span,
                "declare it as bits",
            )
        } else {
            self.elements(variable, &variable.dimensions, value)
        }
    }

    /// The part of an initialiser for the innermost `dimensions`.
    fn elements(&self, variable: &Variable, dimensions: &[Option<u64>], value: &Operand) -> Checked {
        let elements = match value.kind {
            OperandKind::Vector(elements) => &self.tree[elements],
            _ if dimensions.is_empty() && variable.lanes == 1 && variable.ty.bits().is_some() => {
                return self.value(variable.ty, value);
            }
            _ => return fault("expected a list in braces here", value.span),
        };
        match dimensions {
            [Some(length @ 1..), ..] if elements.len() as u64 > *length => {
                let finding = Finding::error(
                    format!("{} values are given for {length} elements", elements.len()),
                    elements[*length as usize].span,
                );
                Err(finding.also(variable.span, "declared here").into())
            }
            [_] if variable.lanes == 1
                && variable.ty.is_bits()
                && elements.iter().all(|element| matches!(element.kind, OperandKind::Constant(_))) =>
            {
                Ok(())
            }
            [_, inner @ ..] => {
                elements.iter().try_for_each(|element| self.elements(variable, inner, element))
            }
            [] if variable.ty.bits().is_none() => elements.iter().try_for_each(|field| match field.kind {
                OperandKind::Field { name, .. }
                    if OPAQUE_FIELDS.split(' ').any(|known| known == self.text(name)) =>
                {
                    Ok(())
                }
                _ => fault(format!("this is not a field of a `{}`", variable.ty), field.span),
            }),
            [] if variable.lanes == 1 => fault("expected one value here, not a list", value.span),
            [] if elements.len() != usize::from(variable.lanes) => fault(
                format!("{} values are given for a vector of {}", elements.len(), variable.lanes),
                value.span,
            ),
            [] => elements.iter().try_for_each(|element| self.value(variable.ty, element)),
        }
    }

    fn value(&self, ty: Type, value: &Operand) -> Checked {
        let is_pointer = matches!(ty, Type::U32 | Type::U64);
        match value.kind {
            OperandKind::Constant(constant)
                if ty.is_bits() || constant.integer().is_some() == ty.is_integer() =>
            {
                Ok(())
            }
            OperandKind::Constant(_) if ty.is_integer() => {
                fault(format!("a `{ty}` cannot start as a float"), value.span)
            }
            OperandKind::Constant(_) => fault_with_help(
                format!("a `{ty}` cannot start as an integer"),
                value.span,
                "write it with a point",
            ),
            OperandKind::Masked { mask, .. } if (0..8).all(|byte| mask != 0xff << (8 * byte)) => {
                fault("a mask selects one whole byte, as `0xFF00` does", value.span)
            }
            OperandKind::Masked { value: inner, .. }
                if is_pointer
                    || ty == Type::U8
                    || matches!(self.tree[inner].kind, OperandKind::Constant(_)) =>
            {
                self.value(Type::U64, &self.tree[inner])
            }
            OperandKind::Name if is_pointer => self.initial_address(value.span, true),
            OperandKind::Offset { name, .. } | OperandKind::Generic { name, .. } if is_pointer => {
                self.initial_address(name, false)
            }
            OperandKind::Vector(_) | OperandKind::Field { .. } => {
                fault("expected one value here", value.span)
            }
            _ => fault_with_help(format!("a `{ty}` cannot hold an address"), value.span, "declare it `.u64`"),
        }
    }

    fn initial_address(&self, name: Span, may_be_function: bool) -> Checked {
        match self.symbol(name) {
            Some(Symbol::Memory(id, _)) if matches!(self.tree[id].space, Space::Global | Space::Const) => {
                Ok(())
            }
            Some(Symbol::Function(_) | Symbol::Alias(_)) if may_be_function => Ok(()),
            None => Ok(()),
            Some(symbol) => {
                let finding = Finding::error(
                    format!("{} `{}` has no address to use here", self.describe(symbol), self.text(name)),
                    name,
                );
                Err(self.with_declaration(
                    finding.note("an initial value can name a `.global`, a `.const`, or a function alone"),
                    symbol,
                ))
            }
        }
    }
}
