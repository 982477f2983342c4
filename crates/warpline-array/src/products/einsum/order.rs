//! Chooses the order in which an `einsum` contracts its operands, two at a time.

use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::equation::Index;

/// Up to this many operands, every order is weighed, in time that triples with each.
const MOST_WEIGHED: usize = 8;

/// The multiplications that take as long as storing one element of a partial result and loading it again.
const ELEMENT_COST: f64 = 32.0;

/// Operands, as the distinct indices of each.
pub(super) struct Network<'a> {
    pub terms: Vec<Vec<Index>>,
    pub output: &'a [Index],
    pub lengths: &'a [usize],
}

impl Network<'_> {
    /// Whether the output, or a term that is none of these, has an index.
    pub fn is_needed(&self, index: Index, except: &[usize]) -> bool {
        let mut others = self.terms.iter().enumerate().filter(|(place, _)| !except.contains(place));
        self.output.contains(&index) || others.any(|(_, term)| term.contains(&index))
    }

    /// Puts the result of two terms in their stead, at the end.
    pub fn replace(&mut self, pair: [usize; 2], result: Vec<Index>) {
        replace(&mut self.terms, pair, result);
    }

    fn size(&self, indices: &[Index]) -> f64 {
        indices.iter().map(|&index| self.lengths[index] as f64).product()
    }

    /// The indices of two terms that are still needed after their contraction.
    fn joined(&self, pair: [usize; 2]) -> Vec<Index> {
        let [left, right] = pair.map(|place| &self.terms[place]);
        let all = left.iter().chain(right.iter().filter(|index| !left.contains(index)));
        all.copied().filter(|&index| self.is_needed(index, &pair)).collect()
    }

    /// A good order, as the places of each pair among the terms that are left.
    pub fn order(&self) -> Vec<[usize; 2]> {
        let (mut rest, mut order) = (Self { terms: self.terms.clone(), ..*self }, Vec::new());
        while rest.terms.len() > MOST_WEIGHED {
            let pair = rest.greediest();
            rest.replace(pair, rest.joined(pair));
            order.push(pair);
        }
        order.extend(rest.cheapest());
        order
    }

    /// The pair with an index in common that its contraction shrinks the most, or else the two smallest.
    fn greediest(&self) -> [usize; 2] {
        let pairs = (0..self.terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let score = |pair: [usize; 2]| {
            let [left, right] = pair.map(|place| &self.terms[place]);
            let (is_outer, sizes) =
                (!left.iter().any(|index| right.contains(index)), self.size(left) + self.size(right));
            (is_outer, if is_outer { sizes } else { self.size(&self.joined(pair)) / sizes.max(1.0) })
        };
        let scored = pairs.map(|pair| (score(pair), pair));
        scored.reduce(|best, next| if next.0 < best.0 { next } else { best }).expect("there are two terms").1
    }

    /// The cheapest order, by dynamic programming over the sets of terms.
    fn cheapest(&self) -> Vec<[usize; 2]> {
        let all = (1usize << self.terms.len()) - 1;
        // For each index, the set that has it. The output counts as a term that no set has.
        let holders = |index: Index| {
            let terms = self.terms.iter().map(Vec::as_slice).chain([self.output]).enumerate();
            terms.fold(0usize, |set, (place, term)| set | usize::from(term.contains(&index)) << place)
        };
        let indices: Vec<_> =
            self.lengths.iter().enumerate().map(|(index, &len)| (holders(index), len as f64)).collect();
        // The number of points in the indices that reach out of any of these sets.
        let points = |sets: &[usize]| -> f64 {
            let is_open = |holders: usize| sets.iter().any(|set| holders & set != 0 && holders & !set != 0);
            indices.iter().filter(|index| is_open(index.0)).map(|index| index.1).product()
        };
        // For each set, its cost and the first of the two parts that it is made from.
        let mut best = vec![(0.0, 0); all + 1];
        for set in (1..=all).filter(|set| !set.is_power_of_two()) {
            let parts = std::iter::successors(Some((set - 1) & set), |part| Some((part - 1) & set));
            let cost = |part: usize| best[part].0 + best[set ^ part].0 + points(&[part, set ^ part]);
            let splits = parts.take_while(|&part| part > set ^ part).map(|part| (cost(part), set ^ part));
            let (cost, part) = splits
                .reduce(|best, next| if next.0 < best.0 { next } else { best })
                .expect("it has two terms");
            best[set] = (cost + ELEMENT_COST * points(&[set]), part);
        }

        // Each set comes after its parts.
        let mut sets = vec![all];
        for next in 0..2 * self.terms.len() - 1 {
            let (set, part) = (sets[next], best[sets[next]].1);
            sets.extend([part, set ^ part].into_iter().filter(|_| part != 0));
        }
        let mut left: Vec<usize> = (0..self.terms.len()).map(|place| 1 << place).collect();
        let contract = |set: usize| {
            let place = |part| left.iter().position(|&other| other == part).expect("it came earlier");
            let [first, second] = [best[set].1, set ^ best[set].1].map(place);
            replace(&mut left, [first, second], set);
            [first.min(second), first.max(second)]
        };
        sets.into_iter().rev().filter(|set| !set.is_power_of_two()).map(contract).collect()
    }
}

/// Takes two items out of a list, and adds another at its end.
pub(super) fn replace<T>(list: &mut Vec<T>, [first, second]: [usize; 2], result: T) {
    list.remove(first.max(second));
    list.remove(first.min(second));
    list.push(result);
}

/// Fails unless an order leaves one of so many operands.
pub(super) fn check(order: &[[usize; 2]], count: usize) -> Result<()> {
    let is_wrong = |&(step, &[first, second]): &(usize, &[usize; 2])| {
        first == second || first.max(second) >= count - step
    };
    let why = if order.len() + 1 != count {
        format!("they take {} steps", count - 1)
    } else if let Some((step, pair)) = order.iter().enumerate().find(is_wrong) {
        format!("{pair:?} is not two of the {} operands that are left at step {step}", count - step)
    } else {
        return Ok(());
    };
    let help = "each step takes two operands out of the list, and puts their result at its end";
    let headline = format!("`einsum` cannot contract {count} operands in the order {order:?}");
    Err(error(ErrorKind::InvalidArgument, headline, &[("why", &why), ("help", help)]))
}
