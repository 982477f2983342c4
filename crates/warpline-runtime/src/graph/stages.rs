//! How a recording is cut up where it has steps that must stay out of the driver's graphs.
//!
//! Those are queued *aside*, in order on a second stream. Each follows all that was recorded before it, and the pieces
//! between them wait only for those that they need.

use std::ops::Range;

/// One thing that the host does in a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Launches these steps as one of the driver's graphs.
    Piece(Range<usize>),
    /// Has the side stream wait for the main one.
    Fork,
    /// Queues this step on the side stream.
    Aside(usize),
    /// Has the main stream wait for the side stream up to this step.
    Join(usize),
}

/// `predecessors` has, for each step, the earlier ones that it waits for. The main stream ends after all steps.
pub(super) fn stages(is_aside: &[bool], predecessors: &[Vec<usize>]) -> Vec<Stage> {
    let (mut stages, mut joined) = (Vec::new(), None);
    for (step, earlier) in predecessors.iter().enumerate() {
        if is_aside[step] {
            if !matches!(stages.last(), Some(Stage::Aside(_))) {
                stages.push(Stage::Fork);
            }
            stages.push(Stage::Aside(step));
            continue;
        }
        let needed = earlier.iter().copied().filter(|&earlier| is_aside[earlier]).max();
        if needed > joined {
            joined = needed;
            stages.extend(needed.map(Stage::Join));
        }
        match stages.last_mut() {
            Some(Stage::Piece(steps)) => steps.end = step + 1,
            _ => stages.push(Stage::Piece(step..step + 1)),
        }
    }
    let last = is_aside.iter().rposition(|&is_aside| is_aside);
    stages.extend(last.filter(|_| last > joined).map(Stage::Join));
    stages
}

#[cfg(test)]
mod tests {
    use super::Stage::{Aside, Fork, Join, Piece};
    use super::*;

    #[test]
    fn a_piece_waits_only_for_what_it_needs() {
        let is_aside = [false, true, true, false, true, false, false, false];
        let predecessors = [vec![], vec![0], vec![1], vec![0], vec![3, 2], vec![3], vec![2], vec![6, 1]];
        let first = [Piece(0..1), Fork, Aside(1), Aside(2), Piece(3..4)];
        let second = [Fork, Aside(4), Piece(5..6), Join(2), Piece(6..8), Join(4)];
        assert_eq!(stages(&is_aside, &predecessors), [&first[..], &second].concat());
    }

    #[test]
    fn a_recording_with_nothing_aside_is_one_piece() {
        assert_eq!(stages(&[false; 3], &[vec![], vec![], vec![0]]), [Piece(0..3)]);
        assert_eq!(stages(&[true], &[vec![]]), [Fork, Aside(0), Join(0)]);
    }
}
