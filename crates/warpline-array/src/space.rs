//! Index algebra: the positions in each array that a kernel's points stand for.
//!
//! A kernel's points fill a [`Space`], which starts as one axis. A position is an [`Affine`] sum of the
//! space's variables. To send it through a view, it is divided by the view's lengths, which costs nothing at
//! run time where the variables' ranges decide the quotient, or can be made to by splitting an axis. Only
//! otherwise does a division become a variable of its own.

use smallvec::SmallVec;

use crate::graph::Edge;
use crate::layout::{Layout, Strides};

/// The number of a variable in its space.
pub(crate) type Variable = usize;

/// `offset + Σ stride · variable`, with the variables in order and no stride zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub offset: i64,
    pub terms: Vec<(Variable, i64)>,
}

impl Affine {
    pub fn of(variable: Variable) -> Self {
        Self { offset: 0, terms: vec![(variable, 1)] }
    }

    /// `self + other · factor`
    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        self.offset += other.offset * factor;
        other.terms.iter().for_each(|&(variable, stride)| self.add_term(variable, stride * factor));
        self
    }

    pub fn shifted(mut self, offset: i64) -> Self {
        self.offset += offset;
        self
    }

    fn add_term(&mut self, variable: Variable, stride: i64) {
        match self.terms.binary_search_by_key(&variable, |term| term.0) {
            Ok(at) if self.terms[at].1 == -stride => drop(self.terms.remove(at)),
            Ok(at) => self.terms[at].1 += stride,
            Err(at) if stride != 0 => self.terms.insert(at, (variable, stride)),
            Err(_) => {}
        }
    }

    pub fn stride(&self, variable: Variable) -> i64 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }
}

/// What gives a variable its values, which are below its length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Definition {
    Axis,
    /// An axis that has been split or merged.
    Replaced(Affine),
    Quotient(Affine, i64),
    Remainder(Affine, i64),
    /// The nearest value that the variable can have.
    Clamp(Affine),
    /// The lesser of `x` and `sum - x`.
    Fold(Affine, i64),
}

impl Definition {
    fn operand(&self) -> Option<&Affine> {
        match self {
            Self::Axis => None,
            Self::Replaced(of)
            | Self::Quotient(of, _)
            | Self::Remainder(of, _)
            | Self::Clamp(of)
            | Self::Fold(of, _) => Some(of),
        }
    }
}

/// One axis of a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub variable: Variable,
    pub len: usize,
    /// Whether it runs along the rows that the kernel reduces or scans.
    pub is_row: bool,
}

/// A box of points, and the variables that are functions of a point.
#[derive(Clone, Debug, Default)]
pub(crate) struct Space {
    variables: Vec<(Definition, i64)>,
    /// The slowest first.
    pub axes: Vec<Axis>,
}

impl Space {
    pub fn line(len: usize) -> Self {
        let mut space = Self::default();
        space.push_axis(len, false);
        space
    }

    /// Adds a fastest axis.
    pub fn push_axis(&mut self, len: usize, is_row: bool) -> Axis {
        let axis = self.new_axis(len, is_row);
        self.axes.push(axis);
        axis
    }

    fn new_axis(&mut self, len: usize, is_row: bool) -> Axis {
        self.variables.push((Definition::Axis, len as i64));
        Axis { variable: self.variables.len() - 1, len, is_row }
    }

    fn derive(&mut self, definition: Definition, len: i64) -> Affine {
        let variable = (definition, len);
        let known =
            (0..self.variables.len()).find(|&known| (self.definition(known), self.len_of(known)) == variable);
        Affine::of(known.unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        }))
    }

    /// A variable's definition, in terms of the present axes.
    pub fn definition(&self, variable: Variable) -> Definition {
        match &self.variables[variable].0 {
            Definition::Axis => Definition::Axis,
            Definition::Replaced(of) => Definition::Replaced(self.resolve(of)),
            Definition::Quotient(of, by) => Definition::Quotient(self.resolve(of), *by),
            Definition::Remainder(of, by) => Definition::Remainder(self.resolve(of), *by),
            Definition::Clamp(of) => Definition::Clamp(self.resolve(of)),
            Definition::Fold(of, sum) => Definition::Fold(self.resolve(of), *sum),
        }
    }

    pub fn len_of(&self, variable: Variable) -> i64 {
        self.variables[variable].1
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.volume(|_| true)
    }

    /// The product of some axes' lengths.
    pub fn volume(&self, is_counted: impl Fn(&Axis) -> bool) -> usize {
        self.axes.iter().filter(|axis| is_counted(axis)).map(|axis| axis.len).product()
    }

    /// The row-major position among some of the axes.
    pub fn position(&self, is_counted: impl Fn(&Axis) -> bool) -> Affine {
        let next = |outer: Affine, axis: &Axis| Affine::of(axis.variable).plus(&outer, axis.len as i64);
        self.axes.iter().filter(|axis| is_counted(axis)).fold(Affine::default(), next)
    }

    /// The same sum, in terms of the present axes.
    pub fn resolve(&self, affine: &Affine) -> Affine {
        let mut resolved = Affine::default().shifted(affine.offset);
        for &(variable, stride) in &affine.terms {
            match &self.variables[variable].0 {
                Definition::Replaced(by) => resolved = resolved.plus(&self.resolve(by), stride),
                _ => resolved.add_term(variable, stride),
            }
        }
        resolved
    }

    pub fn depends(&self, affine: &Affine, axis: &Axis) -> bool {
        affine.terms.iter().any(|&(variable, _)| {
            variable == axis.variable
                || self.variables[variable].0.operand().is_some_and(|of| self.depends(of, axis))
        })
    }

    pub fn depends_on_rows(&self, affine: &Affine) -> bool {
        self.axes.iter().any(|axis| axis.is_row && self.depends(affine, axis))
    }

    /// The size of a sum with all its variables' definitions written out, which bounds the work on it.
    pub fn weight(&self, affine: &Affine) -> usize {
        let of_term =
            |term: &(Variable, i64)| self.variables[term.0].0.operand().map_or(1, |of| 1 + self.weight(of));
        affine.terms.iter().map(of_term).sum()
    }

    /// The greatest magnitude of a sum, and of any that it is defined by.
    pub fn magnitude(&self, affine: &Affine) -> u64 {
        let (least, greatest) = self.range(affine);
        let operands = affine.terms.iter().filter_map(|term| self.variables[term.0].0.operand());
        operands
            .map(|of| self.magnitude(of))
            .fold(least.unsigned_abs().max(greatest.unsigned_abs()), u64::max)
    }

    /// About how far a position moves for a step along an axis, or `None` if it stays.
    pub fn step(&self, affine: &Affine, axis: &Axis) -> Option<u64> {
        let of_term = |&(variable, stride): &(Variable, i64)| match &self.variables[variable].0 {
            Definition::Axis => (variable == axis.variable).then_some(stride.unsigned_abs()),
            Definition::Quotient(of, by) => {
                self.step(of, axis).map(|step| (step / *by as u64).saturating_mul(stride.unsigned_abs()))
            }
            other => self.step(other.operand()?, axis).map(|step| step.saturating_mul(stride.unsigned_abs())),
        };
        affine.terms.iter().filter_map(of_term).reduce(u64::max).map(|step| step.max(1))
    }

    /// The least and the greatest value.
    pub fn range(&self, affine: &Affine) -> (i64, i64) {
        affine.terms.iter().fold((affine.offset, affine.offset), |(least, greatest), &(variable, stride)| {
            let reach = stride * (self.len_of(variable) - 1);
            (least + reach.min(0), greatest + reach.max(0))
        })
    }

    /// Makes two axes of one, the faster of this length.
    fn split(&mut self, at: usize, inner_len: usize) {
        let Axis { variable, len, is_row } = self.axes[at];
        let parts = [len / inner_len, inner_len].map(|len| self.new_axis(len, is_row));
        let sum = Affine::of(parts[1].variable).plus(&Affine::of(parts[0].variable), inner_len as i64);
        self.variables[variable].0 = Definition::Replaced(sum);
        self.axes.splice(at..=at, parts);
    }

    /// The quotient, rounded down, and the remainder.
    fn divide(&mut self, affine: &Affine, by: i64) -> (Affine, Affine) {
        for at in (0..self.axes.len()).rev() {
            let (stride, len) =
                (self.resolve(affine).stride(self.axes[at].variable).abs(), self.axes[at].len as i64);
            if (1..by).contains(&stride) && by % stride == 0 && len > by / stride && len % (by / stride) == 0
            {
                self.split(at, (by / stride) as usize);
            }
        }
        let affine = self.resolve(affine);
        let (mut quotient, mut rest) = (Affine::default(), Affine::default().shifted(affine.offset));
        for &(variable, stride) in &affine.terms {
            quotient.add_term(variable, stride / by);
            rest.add_term(variable, stride % by);
        }
        let whole = self.range(&rest).0.div_euclid(by);
        let (quotient, rest) = (quotient.shifted(whole), rest.shifted(-whole * by));
        match self.range(&rest).1 / by {
            0 => (quotient, rest),
            most => {
                let carry = self.derive(Definition::Quotient(rest.clone(), by), most + 1);
                (quotient.plus(&carry, 1), self.derive(Definition::Remainder(rest, by), by))
            }
        }
    }

    /// Where a layout puts the element that has this row-major position in it.
    pub fn through(&mut self, position: &Affine, layout: &Layout) -> Affine {
        if layout.is_contiguous() {
            return position.clone().shifted(layout.offset as i64);
        }
        let Layout { shape, strides, offset } = layout.coalesced();
        let (mut rest, mut result) = (position.clone(), Affine::default().shifted(offset as i64));
        for (&len, &stride) in shape.iter().zip(&strides).skip(1).rev() {
            let index;
            (rest, index) = self.divide(&rest, len as i64);
            result = result.plus(&index, stride as i64);
        }
        self.resolve(&result.plus(&rest, strides[0] as i64))
    }

    /// The position in an array of the shape `to` that stands for one in the shape `from`. The two differ
    /// on one axis, whose index `i` goes to `start + i`.
    pub fn extend(
        &mut self,
        position: &Affine,
        [from, to]: [&[usize]; 2],
        axis: usize,
        start: isize,
        edge: Edge,
    ) -> Affine {
        let (inner_len, len) = (from[axis + 1..].iter().product::<usize>() as i64, to[axis] as i64);
        let (rest, inner) = self.divide(position, inner_len);
        let is_first = from[..axis].iter().all(|&len| len == 1);
        let (outer, index) =
            if is_first { (Affine::default(), rest) } else { self.divide(&rest, from[axis] as i64) };
        let index = self.resolve(&index).shifted(start as i64);
        let index = match edge {
            _ if len == 1 => Affine::default(),
            Edge::Clamp => self.derive(Definition::Clamp(index), len),
            Edge::Wrap => self.wrap(index, len),
            Edge::Reflect | Edge::Mirror => {
                let sum = 2 * len - if edge == Edge::Mirror { 1 } else { 2 };
                let phase = self.wrap(index, sum + i64::from(edge == Edge::Mirror));
                self.derive(Definition::Fold(phase, sum), len)
            }
        };
        self.resolve(&inner.plus(&index.plus(&outer, len), inner_len))
    }

    fn wrap(&mut self, index: Affine, period: i64) -> Affine {
        let turns = self.range(&index).0.div_euclid(period);
        self.derive(Definition::Remainder(index.shifted(-turns * period), period), period)
    }

    /// Drops the axes of length 1, if there is another.
    pub fn drop_unit_axes(&mut self) {
        while self.axes.len() > 1
            && let Some(at) = self.axes.iter().position(|axis| axis.len == 1)
        {
            self.variables[self.axes.remove(at).variable].0 = Definition::Replaced(Affine::default());
        }
    }

    /// Makes one axis of two, of which the first is the slower. A sum that does not step through them as
    /// one gets a division. `sums` must be all the positions that are in use.
    fn merge(&mut self, [outer, inner]: [Axis; 2], sums: &mut [Affine]) -> Axis {
        let merged = self.new_axis(outer.len * inner.len, outer.is_row);
        self.rewrite(sums, &mut |sum| {
            let stride = sum.stride(inner.variable);
            if sum.stride(outer.variable) == stride * inner.len as i64 {
                sum.terms.retain(|term| term.0 != outer.variable && term.0 != inner.variable);
                sum.add_term(merged.variable, stride);
            }
        });
        self.variables[outer.variable].0 =
            Definition::Quotient(Affine::of(merged.variable), inner.len as i64);
        self.variables[inner.variable].0 =
            Definition::Remainder(Affine::of(merged.variable), inner.len as i64);
        self.axes.retain(|&axis| axis != outer);
        self.axes.iter_mut().filter(|axis| **axis == inner).for_each(|axis| *axis = merged);
        merged
    }

    /// Resolves and then changes each of these sums, and each that defines a variable.
    fn rewrite(&mut self, sums: &mut [Affine], change: &mut dyn FnMut(&mut Affine)) {
        for sum in sums {
            *sum = self.resolve(sum);
            change(sum);
        }
        for variable in 0..self.variables.len() {
            let mut definition = self.definition(variable);
            if let Definition::Quotient(of, _)
            | Definition::Remainder(of, _)
            | Definition::Clamp(of)
            | Definition::Fold(of, _) = &mut definition
            {
                change(of);
            }
            self.variables[variable].0 = definition;
        }
    }

    /// Merges the neighbouring axes that every sum steps through as one.
    pub fn coalesce(&mut self, sums: &mut [Affine]) {
        for at in (1..self.axes.len()).rev() {
            let (outer, inner) = (self.axes[at - 1], self.axes[at]);
            let mut is_free = outer.is_row == inner.is_row;
            self.rewrite(sums, &mut |sum| {
                is_free &= sum.stride(outer.variable) == sum.stride(inner.variable) * inner.len as i64
            });
            if is_free {
                self.merge([outer, inner], sums);
            }
        }
    }

    /// Merges some axes into one, in their order. With none, it is a new axis of length 1.
    pub fn flatten(&mut self, is_merged: impl Fn(&Axis) -> bool, is_row: bool, sums: &mut [Affine]) -> Axis {
        let axes: SmallVec<[Axis; 4]> = self.axes.iter().copied().filter(is_merged).collect();
        let merged = axes.into_iter().reduce(|outer, inner| self.merge([outer, inner], sums));
        merged.unwrap_or_else(|| self.push_axis(1, is_row))
    }
}

/// The layout that sends a shape's positions through several in turn, if one can.
pub(crate) fn compose(shape: &[usize], layouts: &[&Layout]) -> Option<Layout> {
    let mut space = Space::default();
    let axes: Vec<_> = shape.iter().map(|&len| (len > 1).then(|| space.push_axis(len, false))).collect();
    let first = space.position(|_| true);
    let last = layouts.iter().fold(first, |position, layout| space.through(&position, layout));
    let mut sums = [last];
    // An axis may have been split on the way, for a reshape that a later one undid.
    let mut strides = Strides::new();
    for axis in &axes {
        let parts = axis.map_or_else(Affine::default, |axis| space.resolve(&Affine::of(axis.variable)));
        let stride = parts.terms.iter().find(|part| part.1 == 1).map_or(0, |part| sums[0].stride(part.0));
        sums[0] = std::mem::take(&mut sums[0]).plus(&parts, -stride);
        strides.push(stride as isize);
    }
    sums[0].terms.is_empty().then(|| Layout { shape: shape.into(), strides, offset: sums[0].offset as usize })
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn value(space: &Space, sum: &Affine, point: i64) -> i64 {
        let of_variable = |variable: Variable| match &space.variables[variable].0 {
            Definition::Axis => {
                let faster = space.axes.iter().rev().take_while(|axis| axis.variable != variable);
                point / faster.map(|axis| axis.len as i64).product::<i64>() % space.len_of(variable)
            }
            Definition::Replaced(of) => value(space, of, point),
            Definition::Quotient(of, by) => value(space, of, point) / by,
            Definition::Remainder(of, by) => value(space, of, point) % by,
            Definition::Clamp(of) => value(space, of, point).clamp(0, space.len_of(variable) - 1),
            Definition::Fold(of, sum) => value(space, of, point).min(sum - value(space, of, point)),
        };
        sum.offset + sum.terms.iter().map(|&(variable, stride)| stride * of_variable(variable)).sum::<i64>()
    }

    fn position(layout: &Layout, mut point: usize) -> usize {
        layout.shape.iter().zip(&layout.strides).rev().fold(layout.offset, |at, (&len, &stride)| {
            let index = point % len;
            point /= len;
            at.wrapping_add_signed(index as isize * stride)
        })
    }

    /// A random view of so many elements.
    fn view(len: usize, random: &mut SmallRng) -> Layout {
        let (mut shape, mut rest) = (Vec::new(), len);
        for _ in 0..random.random_range(0..3) {
            let factors: Vec<_> = (1..=rest).filter(|&factor| rest.is_multiple_of(factor)).collect();
            shape.push(factors[random.random_range(0..factors.len())]);
            rest /= shape[shape.len() - 1];
        }
        shape.push(rest);
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.shuffle(random);
        let layout = Layout::contiguous(&shape).permuted(&order);
        let axis = random.random_range(0..shape.len());
        let (len, start) = (layout.shape[axis], random.random_range(0..layout.shape[axis]));
        match random.random_range(0..5) {
            0 => layout.narrowed(axis, start, (len - start).div_ceil(2), 2),
            1 => layout.narrowed(axis, start, start + 1, -1),
            2 => layout.broadcast_to(&[&[3], &layout.shape[..]].concat()),
            _ => layout,
        }
    }

    #[test]
    fn a_chain_of_views_leads_where_following_each_does() {
        let random = &mut SmallRng::seed_from_u64(1);
        let mut composed = 0;
        for _ in 0..2000 {
            let mut layouts = vec![view(360, random)];
            for _ in 0..random.random_range(0..3) {
                layouts.insert(0, view(layouts[0].shape.iter().product(), random));
            }
            let len = layouts[0].shape.iter().product();
            let mut space = Space::line(len);
            let first = space.position(|_| true);
            let mut sums = [layouts.iter().fold(first, |at, layout| space.through(&at, layout))];
            space.coalesce(&mut sums);
            space.flatten(|_| true, false, &mut sums);
            let single = compose(&layouts[0].shape, &layouts.iter().collect::<Vec<_>>());
            composed += usize::from(single.is_some());
            for point in [0, len - 1, random.random_range(0..len), random.random_range(0..len)] {
                let expected = layouts.iter().fold(point, |at, layout| position(layout, at));
                assert_eq!(value(&space, &sums[0], point as i64), expected as i64, "{layouts:?}");
                assert!(
                    single.as_ref().is_none_or(|single| position(single, point) == expected),
                    "{layouts:?}"
                );
            }
        }
        assert!((1000..2000).contains(&composed), "{composed}");
    }

    #[test]
    fn a_view_and_its_inverse_leave_no_division() {
        let (mut space, transposed) = (Space::line(24), Layout::contiguous(&[4, 6]).permuted(&[1, 0]));
        let there = space.through(&space.position(|_| true), &transposed);
        let mut sums = [space.through(&there, &Layout::contiguous(&[6, 4]).permuted(&[1, 0]))];
        space.coalesce(&mut sums);
        assert_eq!((space.axes.len(), &sums[0]), (1, &space.position(|_| true)));
    }
}
