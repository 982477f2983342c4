//! Arrays on the host, computed one index at a time, as an oracle that shares nothing with the fuser.

#[derive(Clone, Debug, PartialEq)]
pub struct Host<E = i32> {
    pub shape: Vec<usize>,
    pub values: Vec<E>,
}

/// Every index of a shape, in row-major order.
fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for (at, &len) in index.iter_mut().zip(shape).rev() {
            *at = (*at + 1) % len;
            if *at > 0 {
                break;
            }
        }
    }
}

/// A list with one entry changed.
pub fn with(list: &[usize], axis: usize, value: usize) -> Vec<usize> {
    let mut list = list.to_vec();
    list[axis] = value;
    list
}

impl<E: Copy> Host<E> {
    pub fn from_fn(shape: &[usize], mut element: impl FnMut(&[usize]) -> E) -> Self {
        let mut values = Vec::new();
        for_each_index(shape, |index| values.push(element(index)));
        Self { shape: shape.to_vec(), values }
    }

    /// The position for an index of a shape that this one broadcasts to.
    pub fn position(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape.len()..];
        own.iter()
            .zip(&self.shape)
            .fold(0, |position, (&at, &len)| position * len + if len == 1 { 0 } else { at })
    }

    pub fn at(&self, index: &[usize]) -> E {
        self.values[self.position(index)]
    }

    pub fn map<U>(&self, function: impl Fn(E) -> U) -> Host<U> {
        Host { shape: self.shape.clone(), values: self.values.iter().map(|&value| function(value)).collect() }
    }

    /// With an array that broadcasts to this one's shape.
    pub fn zip(&self, other: &Self, function: impl Fn(E, E) -> E) -> Self {
        Self::from_fn(&self.shape, |index| function(self.at(index), other.at(index)))
    }

    /// With `len` indices on an axis, each of which shows the old one that `source` names, or else `filler`.
    pub fn along(&self, axis: usize, len: usize, filler: E, source: impl Fn(usize) -> Option<usize>) -> Self {
        Self::from_fn(&with(&self.shape, axis, len), |index| {
            source(index[axis]).map_or(filler, |at| self.at(&with(index, axis, at)))
        })
    }

    /// `reduce` gets the elements of each result in row-major order. The axes are kept, with length 1.
    pub fn reduce(&self, axes: &[usize], reduce: impl Fn(&[E]) -> E) -> Self {
        let mut result = Self::from_fn(
            &axes.iter().fold(self.shape.clone(), |shape, &axis| with(&shape, axis, 1)),
            |_| self.values[0],
        );
        let mut rows = vec![Vec::new(); result.values.len()];
        for_each_index(&self.shape, |index| rows[result.position(index)].push(self.at(index)));
        result.values = rows.iter().map(|row| reduce(row)).collect();
        result
    }

    /// `change` gets each line along an axis.
    pub fn change_lines(&self, axis: usize, change: impl Fn(&mut [E])) -> Self {
        let mut result = self.clone();
        for_each_index(&with(&self.shape, axis, 1), |start| {
            let positions: Vec<_> =
                (0..self.shape[axis]).map(|at| self.position(&with(start, axis, at))).collect();
            let mut line: Vec<_> = positions.iter().map(|&position| self.values[position]).collect();
            change(&mut line);
            positions.into_iter().zip(line).for_each(|(position, value)| result.values[position] = value);
        });
        result
    }

    /// Calls `update` for each element of `values`, with the one here whose index on an axis `target` gives.
    pub fn update(
        &mut self,
        values: &Self,
        axis: usize,
        target: impl Fn(&[usize]) -> usize,
        update: impl Fn(E, E) -> E,
    ) {
        for_each_index(&values.shape, |index| {
            let position = self.position(&with(index, axis, target(index)));
            self.values[position] = update(self.values[position], values.at(index));
        });
    }
}
