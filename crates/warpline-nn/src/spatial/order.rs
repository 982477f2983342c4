//! Where an image's channels lie in memory.

use warpline_array::Array;
use warpline_array::extension::permuted_order;
use warpline_lang::Element;

/// The order in memory of what the user sees as `[batch, channels, ..]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    ChannelsFirst,
    /// As convolutions give it.
    ChannelsLast,
}

impl Order {
    /// That of an array whose last `dimensions` axes are spatial.
    pub fn of<T>(array: &Array<T>, dimensions: usize) -> Self {
        let is_batch = dimensions > 0 && array.ndim() == dimensions + 2;
        match is_batch && permuted_order(array).is_some_and(|order| order.last() == Some(&1)) {
            true => Self::ChannelsLast,
            false => Self::ChannelsFirst,
        }
    }

    /// A view with the axes in this order.
    pub fn enter<T: Element>(self, array: &Array<T>) -> Array<T> {
        if self == Self::ChannelsLast { array.move_axis(1, -1) } else { array.clone() }
    }

    /// The inverse of [`enter`](Self::enter).
    pub fn leave<T: Element>(self, array: &Array<T>) -> Array<T> {
        if self == Self::ChannelsLast { array.move_axis(-1, 1) } else { array.clone() }
    }
}

/// An array whose last axes have been given the lengths `outputs` by some work. That takes and gives
/// `[outer, depth, height, width, inner]` in the order of memory, and is not called if there is nothing to give.
#[track_caller]
pub(crate) fn over_space<T: Element>(
    input: &Array<T>,
    outputs: &[usize],
    work: &dyn Fn(&Array<T>) -> Array<T>,
) -> Array<T> {
    let (order, dimensions) = (Order::of(input, outputs.len()), outputs.len());
    let input = order.enter(input);
    let end = input.ndim() - usize::from(order == Order::ChannelsLast);
    let (before, after) = (&input.shape()[..end - dimensions], &input.shape()[end..]);
    let shape = [before, outputs, after].concat();
    if input.is_empty() {
        return order.leave(&input.reshape(shape));
    }
    let mut sides = [before.iter().product(), 1, 1, 1, after.iter().product()];
    sides[4 - dimensions..4].copy_from_slice(&input.shape()[end - dimensions..end]);
    order.leave(&work(&input.reshape(sides)).reshape(shape))
}
