//! Which steps of a graph must wait for which. The rest run side by side.

use smallvec::SmallVec;

use crate::device::Work;

/// The blocks that a step uses, by number, and whether it writes each.
pub(super) type Touches = SmallVec<[(usize, bool); 6]>;

/// What a step shares with others beside its blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Nothing,
    /// It can fail, which a later `Verdict` must see.
    Mailbox,
    Verdict,
    /// A library's own memory, the order of prints, or whatever another compiler's kernel touches.
    Everything,
}

impl Sharing {
    pub fn of(step: &Work<Vec<u64>>) -> Self {
        match step {
            Work::Launch { kernel, .. } if kernel.prints() || kernel.code().uses_grid_barrier => {
                Self::Everything
            }
            Work::Launch { kernel, .. } if kernel.takes_mailbox() => Self::Mailbox,
            Work::Launch { .. } | Work::Fill { .. } | Work::Copy { .. } => Self::Nothing,
            Work::Library(call) if call.may_overlap => Self::Nothing,
            Work::Claims { .. } => Self::Verdict,
            _ => Self::Everything,
        }
    }
}

/// For each step, the earlier ones that it waits for, without those that it waits for through another.
pub(super) fn predecessors(steps: &[(Sharing, &Touches)]) -> Vec<Vec<usize>> {
    /// A resource's last writer, and the steps that have read it since.
    #[derive(Clone, Default)]
    struct Users(Option<usize>, Vec<usize>);
    /// How far back a wait is seen to be implied. It keeps the time linear, and more waits do no harm.
    const REACH: usize = u128::BITS as usize;

    let blocks = steps.iter().flat_map(|step| step.1).map(|touch| touch.0 + 1).max().unwrap_or(0);
    let (mailbox, everything) = (blocks, blocks + 1);
    let (mut users, mut all) = (vec![Users::default(); blocks + 2], Vec::new());
    // Bit `n` of a step's word says that it comes after the step `n + 1` before it.
    let mut ancestors = Vec::<u128>::new();
    for (step, &(sharing, touches)) in steps.iter().enumerate() {
        let reports = matches!(sharing, Sharing::Mailbox | Sharing::Verdict);
        let shared = [(everything, sharing == Sharing::Everything), (mailbox, sharing == Sharing::Verdict)];
        let mut direct = Vec::new();
        for &(resource, writes) in touches.iter().chain(&shared[..1 + usize::from(reports)]) {
            let Users(writer, readers) = &mut users[resource];
            direct.extend(*writer);
            if writes {
                direct.append(readers);
                *writer = Some(step);
            } else {
                readers.push(step);
            }
        }
        direct.sort_unstable();
        direct.dedup();
        direct.reverse();
        let mut known = 0u128;
        direct.retain(|&earlier| match step - earlier {
            0 => false,
            distance @ ..=REACH => {
                let is_new = known >> (distance - 1) & 1 == 0;
                known |= (ancestors[earlier] << 1 | 1) << (distance - 1);
                is_new
            }
            _ => true,
        });
        ancestors.push(known);
        all.push(direct);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_ordered_exactly_where_they_conflict_or_something_between_does() {
        let mut state = 7u64;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 33) % bound) as usize
        };
        let kinds = [Sharing::Everything, Sharing::Verdict, Sharing::Mailbox, Sharing::Mailbox];
        let mut step = |_| {
            let touches: Touches = (0..below(4)).map(|_| (below(40), below(3) == 0)).collect();
            (kinds.get(below(60)).copied().unwrap_or(Sharing::Nothing), touches)
        };
        let steps: Vec<_> = (0..200).map(&mut step).collect();
        let found =
            predecessors(&steps.iter().map(|(sharing, touches)| (*sharing, touches)).collect::<Vec<_>>());
        let conflict = |a: usize, b: usize| {
            let ((one, own), (other, theirs)) = (&steps[a], &steps[b]);
            let has = |kind| [one, other].contains(&&kind);
            has(Sharing::Everything)
                || (has(Sharing::Verdict) && (has(Sharing::Mailbox) || one == other))
                || own.iter().any(|x| theirs.iter().any(|y| x.0 == y.0 && (x.1 || y.1)))
        };
        let closure = |waits: &dyn Fn(usize, usize) -> bool| {
            let mut after = Vec::<Vec<bool>>::new();
            for b in 0..steps.len() {
                let direct: Vec<_> = (0..b).filter(|&a| waits(a, b)).collect();
                after.push(
                    (0..b)
                        .map(|a| direct.iter().any(|&via| via == a || (a < via && after[via][a])))
                        .collect(),
                );
            }
            after
        };
        assert!(closure(&|a, b| found[b].contains(&a)) == closure(&conflict));
    }
}
