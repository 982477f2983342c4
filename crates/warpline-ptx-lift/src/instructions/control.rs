//! Branches, calls and the ends of a thread.

use warpline_ir::{BlockId, Op, Terminator, Type};
use warpline_ptx_syntax::tree::{Operand, OperandKind};

use crate::code::Term;
use crate::error::{Outcome, Problem};
use crate::function::{Binding, Lifter};
use crate::link::Symbol;
use crate::mnemonic::Scalar;

/// The words that a function takes, and those that it gives.
type Signature = [Vec<Type>; 2];

impl<'a, 'u> Lifter<'a, 'u> {
    fn label(&self, name: &str) -> Outcome<BlockId> {
        match self.find(name) {
            Some((Binding::Label(block), _)) => Ok(block),
            _ => Err(Problem::invalid(format!("`{name}` is not a label"))),
        }
    }

    pub(super) fn branch(&mut self) -> Outcome {
        self.mnemonic.ignore(&["uni"]);
        let target = self.label(self.tree.text(self.operand(0)?.span))?;
        match self.guard {
            Some(guard) => self.code.leave_if(guard, target),
            None => self.code.stop(Terminator::Jump(target.into())),
        }
        Ok(())
    }

    pub(super) fn branch_by_index(&mut self) -> Outcome {
        self.mnemonic.ignore(&["idx", "uni"]);
        let (index, list, tree) = (self.input(0, Scalar::U32)?, self.operand(1)?, self.tree);
        let Some((Binding::Targets(entries), _)) = self.find(tree.text(list.span)) else {
            return Err(self.misplaced(list));
        };
        let mut targets = Vec::new();
        for entry in &tree[entries] {
            match entry.kind {
                OperandKind::Range { name, count } => {
                    for number in 0..count {
                        targets.push(self.label(&format!("{}{number}", tree.text(name)))?);
                    }
                }
                _ => targets.push(self.label(tree.text(entry.span))?),
            }
        }
        let message = self
            .unit
            .message(format!("the index of `brx.idx` is out of bounds of its {} targets", targets.len()));
        self.code.fail_if(!index.below(targets.len() as u64), message);
        self.search(index, 0, &targets);
        Ok(())
    }

    /// Jumps to the target at `index - first`.
    fn search(&self, index: Term<'a>, first: usize, targets: &[BlockId]) {
        if let [] | [_] = targets {
            return self.code.stop(
                targets.first().map_or(Terminator::Unreachable, |&target| Terminator::Jump(target.into())),
            );
        }
        let (low, high) = targets.split_at(targets.len() / 2);
        self.code.when(index.below((first + low.len()) as u64), || self.search(index, first, low));
        self.search(index, first + low.len(), high);
    }

    pub(super) fn end(&mut self) -> Outcome {
        self.mnemonic.ignore(&["uni"]);
        let terminator = match self.mnemonic.opcode {
            "ret" => return self.leave(),
            "exit" => Terminator::Exit,
            opcode => Terminator::Fail(
                self.unit.message(format!("the kernel executed `{opcode}`")),
                Default::default(),
            ),
        };
        self.code.stop(terminator);
        Ok(())
    }

    pub(super) fn sleep(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        self.code.effect(Op::Sleep, &[self.input(0, ty)?]);
        Ok(())
    }

    fn signature_of(&self, symbol: Symbol) -> Outcome<Signature> {
        let tree = &self.unit.trees[symbol.module];
        let function = &tree.functions[symbol.index];
        Ok([Self::signature(tree, function.parameters)?, Self::signature(tree, function.results)?])
    }

    /// A declaration of what an indirect call can reach, from a prototype, a list of targets or a table.
    fn prototype(&self, operand: &Operand) -> Option<usize> {
        let tree = self.tree;
        let targets = match self.find(tree.text(operand.span))?.0 {
            Binding::Prototype(prototype) => return Some(prototype.index()),
            Binding::Targets(targets) => targets,
            Binding::Variable(table) => match tree[tree.variables[table].initializer?].kind {
                OperandKind::Vector(targets) => targets,
                _ => return None,
            },
            _ => return None,
        };
        tree[targets].iter().find_map(|target| match self.find(tree.text(target.span))?.0 {
            Binding::Function(callee) => Some(callee.declaration.index),
            _ => None,
        })
    }

    pub(super) fn call(&mut self) -> Outcome {
        self.mnemonic.ignore(&["uni"]);
        let (tree, mut rest) = (self.tree, self.operands);
        let list = |rest: &mut &'u [Operand]| match rest.first().map(|operand| operand.kind) {
            Some(OperandKind::Arguments(list)) => rest.split_off_first().map_or(&[][..], |_| &tree[list]),
            _ => &[],
        };
        let (results, target, arguments) = (list(&mut rest), rest.split_off_first(), list(&mut rest));
        let target = target.ok_or_else(|| Problem::invalid("the call names no function"))?;
        let name = tree.text(target.span);
        let callee =
            if let Some((Binding::Function(callee), _)) = self.find(name) { Some(callee) } else { None };
        let declared =
            callee.map(|callee| callee.declaration.index).or_else(|| self.prototype(rest.first()?));
        let index = declared
            .ok_or_else(|| Problem::invalid("an indirect call needs a prototype or a list of targets"))?;
        let declaration = &tree.functions[index];
        let signature = self.signature_of(Symbol { index, ..self.symbol })?;
        let words = self.send(arguments, declaration.parameters)?;
        let returned = match callee.map(|callee| callee.definition) {
            None => {
                let pointer = self.read(target, Scalar::U64)?;
                self.call_through(pointer, &words, &signature)
            }
            Some(None) => self.call_library(name, &words, &signature[1])?,
            Some(Some(definition)) => {
                if self.unit.trees[definition.module].functions[definition.index].is_kernel
                    || self.signature_of(definition)? != signature
                {
                    let message = format!(
                        "`{name}` is defined with other parameters or results than it is declared with here"
                    );
                    return Err(Problem::link(message, "make the two agree"));
                }
                let id = self.unit.function(definition);
                self.calls.push((self.code.builder().block, id));
                self.code.emit(Op::Call(id), &words, &signature[1])
            }
        };
        self.receive(results, declaration.results, &returned)
    }

    /// Compares a pointer with each function of the signature whose address is taken.
    fn call_through(
        &mut self,
        pointer: Term<'a>,
        arguments: &[Term<'a>],
        signature: &Signature,
    ) -> Vec<Term<'a>> {
        let (code, after) = (self.code, self.code.new_block());
        let results = signature[1].iter().map(|&ty| code.parameter(after, ty)).collect();
        for symbol in self.unit.survey().pointed_to.clone() {
            if self.signature_of(symbol).is_ok_and(|own| own == *signature) {
                let id = self.unit.function(symbol);
                code.when(pointer.equals(symbol.function_address()), || {
                    code.jump(after, &code.emit(Op::Call(id), arguments, &signature[1]), code.new_block());
                });
            }
        }
        let message =
            self.unit.message("an indirect call's pointer does not lead to a function with its prototype");
        code.end(Terminator::Fail(message, Default::default()), after);
        results
    }
}
