//! An account of a schedule, for people.

use std::fmt::{self, Write as _};

use super::group::{Group, Reason, Source};
use super::planner::Planner;
use super::{Task, Work};
use crate::graph::Operation;

/// What evaluating arrays would run: which operations share each kernel, and why each result is stored.
///
/// It comes from [`Array::explain`](crate::Array::explain), and is meant to be printed. The wording may change.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    passes: usize,
    text: String,
}

impl Explanation {
    pub(super) fn of(planner: &Planner<'_>, steps: &[(&Group, &Task)]) -> Self {
        let mut explanation = Self::default();
        for (group, task) in steps {
            explanation.add(planner, group, task).expect("a string takes any text");
        }
        explanation
    }

    fn add(&mut self, planner: &Planner<'_>, group: &Group, task: &Task) -> fmt::Result {
        let title = match &task.work {
            Work::Launch(launch) => launch.kernel.blueprint.strategy.description(),
            Work::Routine => "kernels of its own",
            Work::Alias(..) | Work::Allocate => return Ok(()),
        };
        self.passes += 1;
        writeln!(self.text, "pass {}: {title}", self.passes)?;
        let (mut reads, mut computed) = (Vec::new(), Vec::new());
        for demand in &group.demands {
            let is_shown =
                |operation: &Operation| !matches!(operation, Operation::Constant(_) | Operation::Position);
            match demand.source {
                Source::Load(_) => reads.push(demand.member),
                _ if planner.node(demand.member).operation().is_some_and(is_shown)
                    && planner.needs[demand.member].home.is_none() =>
                {
                    computed.push(demand.member)
                }
                _ => {}
            }
        }
        let with_shape = |member: usize| {
            let node = planner.node(member);
            format!("{} {:?}", if node.is_pending() { node.name } else { "an array" }, node.shape)
        };
        let name = |member: usize| planner.node(member).name.to_owned();
        for (label, mut members, show) in
            [("reads", reads, &with_shape as &dyn Fn(usize) -> String), ("fuses", computed, &name)]
        {
            members.sort_unstable();
            members.dedup();
            let names: Vec<_> = members.into_iter().map(show).filter(|name| !name.is_empty()).collect();
            if !names.is_empty() {
                writeln!(self.text, "  {label}:  {}", names.join(", "))?;
            }
        }
        for output in &group.outputs {
            let place = if output.reuses.is_some() { " in place" } else { "" };
            writeln!(self.text, "  stores: {}{place}, {}", with_shape(output.member), why(output.reason))?;
        }
        Ok(())
    }

    /// How many passes over memory it takes. Each is one kernel, except that a sort takes several.
    pub fn passes(&self) -> usize {
        self.passes
    }

    /// Shows the text in a notebook. evcxr calls this when a cell ends with an explanation.
    pub fn evcxr_display(&self) {
        warpline_runtime::backend::show_text(self);
    }
}

fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::Wanted => "which was asked for",
        Reason::Unfused => "since fusion is off",
        Reason::NotElementwise => "since its elements cannot be computed one by one",
        Reason::NeededWhole => "since a later operation needs all of it in memory",
        Reason::Overwritten => "since an assignment writes over it, or over what it reads",
        Reason::Reused => "since it is still in use elsewhere",
        Reason::Redundant => "since each element would be computed several times",
        Reason::UnlikeRows => {
            "since its consumer does not go through the same rows, or they are too long to hold"
        }
        Reason::TooLarge => "since the kernel would be too large",
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.passes == 0 { "nothing to compute" } else { self.text.trim_end() })
    }
}
