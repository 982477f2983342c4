//! Asynchronous copies, but for those of tensors. Each is done at once.

use warpline_ir::{self as ir, Access, Op, Type};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::{Lifter, Pointer, Space};
use crate::mnemonic::Scalar;

impl<'a> Lifter<'a, '_> {
    pub(super) fn copy_async(&mut self) -> Outcome {
        if !self.mnemonic.flag("async") || self.mnemonic.word(&["tensor", "reduce"]).is_some() {
            return Err(self.mnemonic.unsupported());
        }
        self.skip_cache_hints();
        if self.mnemonic.flag("bulk") {
            return self.copy_bulk();
        }
        let (code, space) = (self.code, self.space());
        match self.mnemonic.word(&["commit_group", "wait_group", "wait_all", "mbarrier"]) {
            None => return self.copy_piece(space),
            Some("commit_group") => code.effect(Op::CommitCopies, &[]),
            Some("wait_group") => {
                let groups =
                    self.input(0, Scalar::U32)?.as_constant().ok_or_else(|| self.mnemonic.unsupported())?;
                code.effect(Op::WaitCopies(groups.try_into().unwrap_or(u8::MAX)), &[]);
            }
            Some(kind) => {
                code.effect(Op::CommitCopies, &[]);
                code.effect(Op::WaitCopies(0), &[]);
                if kind == "mbarrier" {
                    self.mnemonic.ignore(&["arrive", "b64"]);
                    let (object, arrives) = (self.shared_address(0, space)?, self.mnemonic.flag("noinc"));
                    self.complete_copies(object, arrives);
                }
            }
        }
        Ok(())
    }

    /// Copies 4, 8 or 16 bytes, of which the last may be zeros that are not read.
    fn copy_piece(&mut self, space: Space) -> Outcome {
        let (code, source) = (self.code, self.space());
        let (to, from) = (self.shared_address(0, space)?, self.pointer(1, source)?.address);
        let size = self.input(2, Scalar::U32)?.as_constant().filter(|size| matches!(size, 4 | 8 | 16));
        let size = size.ok_or_else(|| self.mnemonic.unsupported())?;
        let copy = || code.effect(Op::CopyAsync(size as u8), &[to, from]);
        let read = match self.operands.get(3) {
            None => code.word(size),
            Some(operand) if self.is_predicate(operand) => {
                code.word(size).unless(self.predicate(operand)?, 0)
            }
            Some(operand) => self.read(operand, Scalar::U32)?,
        };
        if read.as_constant() == Some(size) {
            copy();
            return Ok(());
        }
        code.when(!read.below(size), copy);
        code.when(read.below(size), || {
            let zeros = std::iter::repeat_n(code.word(0), size as usize / 4);
            code.effect(
                Op::Store(ir::Space::Shared, Access::Plain),
                &[to].into_iter().chain(zeros).collect::<Vec<_>>(),
            );
            self.copy_bytes(
                Pointer { space: ir::Space::Shared, address: to },
                Pointer { space: ir::Space::Global, address: from },
                read,
                &[Type::I8],
            );
        });
        Ok(())
    }

    /// Copies in steps of these values.
    fn copy_bytes(&self, to: Pointer<'a>, from: Pointer<'a>, bytes: Term<'a>, step: &[Type]) {
        let (code, bytes) = (self.code, bytes.cast(Type::I64));
        code.repeat(code.constant(Type::I64, 0), |offset, done| {
            code.leave_if(!offset.below(bytes), done);
            let mut arguments =
                code.emit(Op::Load(from.space, Access::Plain), &[from.address.offset(offset)], step);
            arguments.insert(0, to.address.offset(offset));
            code.effect(Op::Store(to.space, Access::Plain), &arguments);
            offset + step.iter().map(|ty| u64::from(ty.size())).sum::<u64>()
        });
    }

    fn copy_bulk(&mut self) -> Outcome {
        if self.mnemonic.word(&["commit_group", "wait_group", "prefetch"]).is_some() {
            return self.hint();
        }
        let (target, source) = (self.space(), self.space());
        let (to, from, bytes) =
            (self.pointer(0, target)?, self.pointer(1, source)?, self.input(2, Scalar::U32)?);
        self.copy_bytes(to, from, bytes, &[Type::I32; 4]);
        if self.mnemonic.required(&["mbarrier::complete_tx::bytes", "bulk_group"])? != "bulk_group" {
            let object = self.shared_address(3, Space::Shared)?;
            self.complete_bytes(object, bytes);
        }
        Ok(())
    }
}
