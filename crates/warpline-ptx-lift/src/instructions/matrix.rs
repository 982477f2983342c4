//! `ldmatrix`, `stmatrix`, `movmatrix`, `mma` and `wmma`.

use warpline_ir::{Native, NativeBody, Op, ShuffleMode, Space, Special, Type};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::host::float::{Format, Rounding};
use crate::host::tensor::{Arithmetic, Fragment, Product, Role};
use crate::mnemonic::{Class, Scalar};

const F16: Scalar = Scalar::new(Class::Float(Format::F16), 16);

/// `m16n8k16`
fn shape(word: &str) -> Option<[usize; 3]> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    let size = |digits: &str| digits.parse::<usize>().ok().filter(|size| (1..=256).contains(size));
    Some([size(m)?, size(n)?, size(k)?]).filter(|&[m, n, _]| m.max(n) <= 32)
}

/// The type of a fragment's registers.
fn register(fragment: &Fragment) -> Scalar {
    if fragment.element.bits >= 32 { fragment.element } else { Scalar::U32 }
}

impl<'a> Lifter<'a, '_> {
    fn lane_of(&self, value: Term<'a>, lane: Term<'a>) -> Term<'a> {
        self.code.value(Op::Shuffle(ShuffleMode::Index), &[self.code.word(u64::MAX), value, lane], Type::I32)
    }

    /// Transposes an 8 x 8 matrix, of which each lane holds two neighbours in a row.
    fn transpose(&self, pair: Term<'a>) -> Term<'a> {
        let lane = self.code.special(Special::Lane);
        let (holder, shift) = (((lane & 3) << 3) + (lane >> 3), (lane & 4) << 2);
        self.code.pack(
            &[holder, holder + 4].map(|holder| (self.lane_of(pair, holder) >> shift).cast(Type::I16)),
            Type::I32,
        )
    }

    pub(super) fn move_matrices(&mut self) -> Outcome {
        self.mnemonic.ignore(&["sync", "aligned"]);
        self.mnemonic.required(&["m8n8"])?;
        self.mnemonic.required(&["b16"])?;
        let (code, space, transpose) = (self.code, self.space(), self.mnemonic.flag("trans"));
        let count = self.mnemonic.choice(&[("x1", 1), ("x2", 2), ("x4", 4)]).unwrap_or(1);
        match self.mnemonic.opcode {
            "movmatrix" => {
                let pair = self.input(1, Scalar::U32)?;
                self.output(Scalar::U32, self.transpose(pair))
            }
            "ldmatrix" => {
                let pairs = code.emit(
                    Op::LoadMatrix { transpose },
                    &[self.shared_address(1, space)?],
                    &vec![Type::I32; count],
                );
                self.write_vector(self.operand(0)?, Scalar::U32, &pairs)
            }
            _ => {
                let (rows, lane) =
                    (self.shared_address(0, space)?.cast(Type::I32), code.special(Special::Lane));
                for (matrix, pair) in (0..).zip(self.read_vector(self.operand(1)?, Scalar::U32, count)?) {
                    let address = self.lane_of(rows, (lane >> 2) + 8 * matrix) + ((lane & 3) << 2);
                    code.store(
                        Space::Shared,
                        address.cast(Type::I64),
                        if transpose { self.transpose(pair) } else { pair },
                    );
                }
                Ok(())
            }
        }
    }

    fn shape(&mut self) -> Outcome<[usize; 3]> {
        self.mnemonic.ignore(&["sync", "aligned"]);
        self.mnemonic.take(shape).ok_or_else(|| self.mnemonic.unsupported())
    }

    fn is_row_major(&mut self) -> Outcome<bool> {
        Ok(self.mnemonic.required(&["row", "col"])? == "row")
    }

    fn fragment(&self, role: Role, element: Scalar, shape: [usize; 3]) -> Outcome<Fragment> {
        // Other narrow floats than `.e4m3` and `.e5m2` are placed in bytes in ways of their own.
        let is_known = element.lanes == 1 && element.format().is_none_or(|format| format.sign() >= 0x80);
        let mut fragment = Fragment::new(role, element, shape)
            .filter(|_| is_known)
            .ok_or_else(|| self.mnemonic.unsupported())?;
        if self.mnemonic.opcode == "wmma" && element == F16 && role != Role::Accumulator {
            fragment.registers = fragment.registers.max(8);
        }
        Ok(fragment)
    }

    pub(super) fn multiply_matrices(&mut self) -> Outcome {
        let (shape, layouts) = (self.shape()?, [self.is_row_major()?, self.is_row_major()?]);
        let d = self.mnemonic.scalar()?;
        let first = self.mnemonic.scalar()?;
        // On `.f16`, `wmma` names only the types of `D` and `C`.
        let [a, b, c] = match self.mnemonic.take(Scalar::parse) {
            Some(b) => [first, b, self.mnemonic.scalar()?],
            None => [F16, F16, first],
        };
        let roles = [(Role::A, a), (Role::B, b), (Role::Accumulator, c), (Role::Accumulator, d)];
        let fragment = |&(role, element): &(Role, Scalar)| match a {
            F16 if shape == [8, 8, 4] && b == F16 && matches!(element.bits, 16 | 32) => {
                Ok(Fragment::volta(role, element, [layouts[0], !layouts[1], true][role as usize]))
            }
            _ => self.fragment(role, element, shape),
        };
        let fragments =
            [fragment(&roles[0])?, fragment(&roles[1])?, fragment(&roles[2])?, fragment(&roles[3])?];
        self.mnemonic.ignore(&["popc", "and"]);
        let arithmetic = Arithmetic {
            rounding: self.mnemonic.rounding().unwrap_or(Rounding::Nearest),
            saturates: d.format().is_none() && self.mnemonic.flag("satfinite"),
            exclusive: self.mnemonic.flag("xor"),
        };
        if !self.mnemonic.rest.is_empty() {
            return Err(self.mnemonic.unsupported());
        }
        let mut arguments = Vec::new();
        for (index, fragment) in fragments[..3].iter().enumerate() {
            arguments.extend(self.read_vector(
                self.operand(index + 1)?,
                register(fragment),
                fragment.registers,
            )?);
        }
        let (product, result) = (Product::new(fragments, arithmetic), register(&fragments[3]));
        let body = NativeBody::Warp(Box::new(move |registers, results| product.run(registers, results)));
        let results = self.code.emit(
            Op::Native(Native::new(self.mnemonic.text, body)),
            &arguments,
            &vec![result.storage(); fragments[3].registers],
        );
        self.write_vector(self.operand(0)?, result, &results)
    }

    /// `wmma`, whose fragments are laid out as those of `mma`.
    pub(super) fn whole_matrices(&mut self) -> Outcome {
        let stores = match self.mnemonic.required(&["load", "store", "mma"])? {
            "mma" => return self.multiply_matrices(),
            kind => kind == "store",
        };
        let roles = [("a", Role::A), ("b", Role::B), ("c", Role::Accumulator), ("d", Role::Accumulator)];
        let role = self.mnemonic.choice(&roles).ok_or_else(|| self.mnemonic.unsupported())?;
        let (code, shape, space, element) = (self.code, self.shape()?, self.space(), self.mnemonic.scalar()?);
        let (fragment, along_lines) =
            (self.fragment(role, element, shape)?, self.is_row_major()? != (role == Role::B));
        let start = self.pointer(usize::from(!stores), space)?;
        let stride = match self.operands.get(2) {
            Some(stride) => self.read(stride, Scalar::U32)?.cast(Type::I64),
            None => {
                code.constant(Type::I64, if along_lines { fragment.length } else { fragment.lines } as u64)
            }
        };

        // Elements that are neighbours in memory too move a register at a time.
        let (ty, per_register) = (register(&fragment), fragment.per_register());
        let (unit, step) = if along_lines { (ty.storage(), per_register) } else { (element.storage(), 1) };
        let lane = code.special(Special::Lane).cast(Type::I64);
        let place = |index: usize| {
            let (line, along) = fragment.place(0, index);
            let (line, along) =
                ((lane >> 2) + line as u64, (lane & 3) * fragment.run() as u64 + along as u64);
            let (major, minor) = if along_lines { (line, along) } else { (along, line) };
            start.address.offset(((major * stride + minor) * u64::from(element.bits)) >> 3)
        };
        let places: Vec<_> = (0..fragment.elements()).step_by(step).map(place).collect();
        let places = places.chunks(per_register / step);
        // The instruction is one for the whole warp, so its lanes' accesses are in order with their earlier ones.
        code.effect(Op::WarpBarrier, &[code.word(u64::MAX)]);
        if stores {
            for (value, places) in
                self.read_vector(self.operand(1)?, ty, fragment.registers)?.into_iter().zip(places)
            {
                (0..)
                    .zip(places)
                    .for_each(|(index, &place)| code.store(start.space, place, value.piece(index, unit)));
            }
            code.effect(Op::WarpBarrier, &[code.word(u64::MAX)]);
            return Ok(());
        }
        let load = |places: &[Term<'a>]| {
            code.pack(
                &places.iter().map(|&place| code.load(start.space, unit, place)).collect::<Vec<_>>(),
                ty.storage(),
            )
        };
        let registers: Vec<_> = places.map(load).collect();
        code.effect(Op::WarpBarrier, &[code.word(u64::MAX)]);
        self.write_vector(
            self.operand(0)?,
            ty,
            &registers.into_iter().cycle().take(fragment.registers).collect::<Vec<_>>(),
        )
    }
}
