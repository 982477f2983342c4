//! The arithmetic that leads from an element's row-major position to its operands' positions.
//!
//! An *access* gives a position for each of the root's. The first is the identity, and each other
//! sends an earlier one's positions through a layout: it *splits* a position into coordinates, and
//! weighs those by strides. So any chain of reshapes and broadcasts is an access, and those that
//! split the same positions by the same shape share their divisions.

use smallvec::SmallVec;
use warpline_ir::{self as ir, BinaryOp, Builder};

use crate::layout::{Layout, Lengths, Strides};

/// The number of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AccessId(u16);

impl AccessId {
    pub const IDENTITY: Self = Self(0);

    /// Its position among the accesses that have a layout.
    fn position(self) -> Option<usize> {
        usize::from(self.0).checked_sub(1)
    }
}

/// The accesses of one expression, with their actual numbers.
#[derive(Default)]
pub(super) struct Geometry {
    splits: Vec<(AccessId, Lengths)>,
    /// Each access's split, strides and offset.
    accesses: Vec<(usize, Strides, usize)>,
    last_position: usize,
    most_words: usize,
}

fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Geometry {
    /// The access that sends `parent`'s positions through a layout.
    pub fn through(&mut self, parent: AccessId, layout: &Layout) -> AccessId {
        if layout.offset == 0 && layout.is_contiguous() {
            return parent;
        }
        self.last_position =
            self.last_position.max(layout.last_position()).max(layout.shape.iter().product());
        let Layout { shape, strides, offset } = layout.coalesced();
        let split = intern(&mut self.splits, (parent, shape));
        let access = intern(&mut self.accesses, (split, strides, offset));
        let divisors: usize = self.splits.iter().map(|(_, shape)| 3 * shape.len()).sum();
        self.most_words =
            divisors + self.accesses.iter().map(|(_, strides, _)| strides.len() + 1).sum::<usize>();
        AccessId(access as u16 + 1)
    }

    /// Whether the identity is the only access.
    pub fn is_trivial(&self) -> bool {
        self.accesses.is_empty()
    }

    /// A bound on the words that [`Self::describe`] adds.
    pub fn most_words(&self) -> usize {
        self.most_words
    }

    /// The structure for `len` elements in packets of `width`. Appends the words that go with it.
    pub fn describe(&self, len: usize, width: usize, words: &mut impl Extend<u64>) -> Structure {
        // Division by multiplication needs the top bit free, and threads may run a block past the end.
        let is_wide = len.max(self.last_position) > i32::MAX as usize - (1 << 16);
        let bits = if is_wide { 64 } else { 32 };
        for (_, shape) in &self.splits {
            words.extend(shape.iter().skip(1).flat_map(|&len| divisor(len as u64, bits)));
        }
        let splits = self.splits.iter().map(|(parent, shape)| (*parent, shape.len())).collect();
        let mut structure = Structure { is_wide, width, splits, accesses: Vec::new() };
        for &(split, ref strides, offset) in &self.accesses {
            let (parent, shape) = &self.splits[split];
            let is_whole = |number: usize| number.is_multiple_of(width);
            let (inner, outer) = strides.split_last().map_or((0, &[][..]), |(&inner, outer)| (inner, outer));
            let stays_in_row = outer.is_empty() || shape.last().copied().is_some_and(is_whole);
            let is_aligned = is_whole(offset) && outer.iter().all(|stride| is_whole(stride.unsigned_abs()));
            let run = match structure.run(*parent) {
                _ if strides.iter().all(|&stride| stride == 0) => Run::Constant,
                Run::Adjacent if stays_in_row && inner == 0 => Run::Constant,
                Run::Adjacent if stays_in_row && inner == 1 && is_aligned => Run::Adjacent,
                Run::Constant => Run::Constant,
                _ => Run::Scattered,
            };
            words.extend(
                strides.iter().filter(|&&stride| !matches!(stride, 0 | 1)).map(|&stride| stride as u64),
            );
            words.extend((offset != 0).then_some(offset as u64));
            let kind = |&stride: &isize| {
                [Stride::Zero, Stride::One].get(stride as usize).copied().unwrap_or(Stride::Word)
            };
            structure.accesses.push(Access {
                split,
                strides: strides.iter().map(kind).collect(),
                has_offset: offset != 0,
                run,
            });
        }
        structure
    }
}

/// The words that divide by `divisor` any number below `2^(bits - 1)`: the divisor, a multiplier and
/// a shift (Granlund and Montgomery, "Division by invariant integers using multiplication", §4).
fn divisor(divisor: u64, bits: u32) -> [u64; 3] {
    let divisor = divisor.max(1);
    let shift = divisor.next_power_of_two().ilog2();
    let multiplier = (u128::from((1 << shift) - divisor) << bits) / u128::from(divisor) + 1;
    [divisor, multiplier as u64, shift.into()]
}

/// Where an access sends the elements of one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Run {
    /// To adjacent positions that start at a multiple of the width: one wide load.
    Adjacent,
    /// To one position.
    Constant,
    /// Anywhere.
    Scattered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stride {
    Zero,
    One,
    Word,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Access {
    split: usize,
    strides: SmallVec<[Stride; 4]>,
    has_offset: bool,
    run: Run,
}

/// All about the accesses that decides a kernel's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Structure {
    /// Whether positions need 64 bits.
    pub is_wide: bool,
    /// How many adjacent elements a thread computes at a time: a *packet*.
    pub width: usize,
    /// Each split's access and rank.
    splits: Vec<(AccessId, usize)>,
    accesses: Vec<Access>,
}

impl Structure {
    pub fn run(&self, access: AccessId) -> Run {
        access.position().map_or(Run::Adjacent, |position| self.accesses[position].run)
    }

    fn split_words(&self, splits: usize) -> usize {
        self.splits[..splits].iter().map(|(_, rank)| 3 * rank.saturating_sub(1)).sum()
    }

    /// Where the words of the access at this position start.
    fn access_words(&self, accesses: usize) -> usize {
        let count = |access: &Access| {
            access.strides.iter().filter(|stride| matches!(stride, Stride::Word)).count()
                + usize::from(access.has_offset)
        };
        self.split_words(self.splits.len()) + self.accesses[..accesses].iter().map(count).sum::<usize>()
    }

    pub fn word_count(&self) -> usize {
        self.access_words(self.accesses.len())
    }

    /// Appends the code for the position of a packet's element `lane`, where the packet starts at
    /// `first`. Asking twice repeats pure instructions, which the optimiser merges.
    pub fn position(
        &self,
        builder: &mut Builder,
        words: &[ir::Value],
        access: AccessId,
        first: ir::Value,
        lane: usize,
    ) -> ir::Value {
        let run = self.run(access);
        if lane > 0 && run != Run::Scattered {
            let start = self.position(builder, words, access, first, 0);
            return if run == Run::Adjacent {
                builder.binary_constant(BinaryOp::Add, start, lane as u64)
            } else {
                start
            };
        }
        let Some(number) = access.position() else { return first };
        let Access { split, strides, has_offset, .. } = &self.accesses[number];
        let mut rest = self.position(builder, words, self.splits[*split].0, first, lane);
        let divisors = words[self.split_words(*split)..self.split_words(split + 1)].chunks(3);
        let mut coordinates: SmallVec<[ir::Value; 4]> = SmallVec::new();
        for divisor in divisors.rev() {
            let high = builder.binary(BinaryOp::MulHighUnsigned, rest, divisor[1]);
            let sum = builder.binary(BinaryOp::Add, high, rest);
            let quotient = builder.binary(BinaryOp::ShiftRightUnsigned, sum, divisor[2]);
            let whole = builder.binary(BinaryOp::Mul, quotient, divisor[0]);
            coordinates.push(builder.binary(BinaryOp::Sub, rest, whole));
            rest = quotient;
        }
        coordinates.push(rest);

        let mut own = words[self.access_words(number)..].iter().copied();
        let mut word = || own.next().expect("`describe` gave a word for each stride and offset");
        let mut position = builder.constant(builder.type_of(first), 0);
        for (stride, &coordinate) in strides.iter().zip(coordinates.iter().rev()) {
            let term = match stride {
                Stride::Zero => continue,
                Stride::One => coordinate,
                Stride::Word => builder.binary(BinaryOp::Mul, coordinate, word()),
            };
            position = builder.binary(BinaryOp::Add, position, term);
        }
        if *has_offset { builder.binary(BinaryOp::Add, position, word()) } else { position }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    #[test]
    fn multiplying_divides_exactly() {
        let mut random = SmallRng::seed_from_u64(1);
        for bits in [32, 64] {
            let greatest = (1u64 << (bits - 1)) - 1;
            for _ in 0..20_000 {
                let by = (random.random::<u64>() & greatest >> random.random_range(0..bits - 1)).max(1);
                let [_, multiplier, shift] = super::divisor(by, bits);
                let multiple = greatest / by * by;
                for number in
                    [0, by - 1, by, multiple - 1, multiple, greatest, random.random::<u64>() & greatest]
                {
                    let high = ((u128::from(number) * u128::from(multiplier)) >> bits) as u64;
                    assert_eq!((high + number) >> shift, number / by, "{number} / {by} in {bits} bits");
                }
            }
        }
    }
}
