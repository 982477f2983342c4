//! Graphs whose work other processes wait for, and which must therefore never fail in silence.

use std::sync::{Arc, Weak};

use crate::device::Gpu;
use crate::lock::Lock;
use crate::memory::{Access, Use};
use crate::stream::Outcome;
use crate::{Error, Result};

/// The host gets at most so many launches ahead. Otherwise it could queue minutes of work behind a dead process.
const MOST_UNCHECKED_LAUNCHES: u32 = 4;

/// Other processes that take part in a graph's work.
pub trait Partner: Send + Sync {
    /// Fails if the graph must not be launched any more.
    fn check(&self) -> Result<()>;

    /// Learns that a launch has failed, and gives the error to report. It must not use the device.
    fn explain(&self, failure: Error) -> Error;
}

/// Those of one graph.
#[derive(Default)]
pub(super) struct Partners {
    all: Vec<Arc<dyn Partner>>,
    /// The outcome of the last launch, and how many there have been.
    last: Lock<(Weak<Outcome>, u32)>,
}

impl Partners {
    pub fn add(&mut self, partner: Arc<dyn Partner>) {
        if !self.all.iter().any(|known| Arc::ptr_eq(known, &partner)) {
            self.all.push(partner);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn check(&self) -> Result<()> {
        self.all.iter().try_for_each(|partner| partner.check())
    }

    /// What passes a failure through all of them.
    pub fn explainer(&self) -> Box<dyn Fn(Error) -> Error + Send + Sync> {
        let all = self.all.clone();
        Box::new(move |failure| all.iter().fold(failure, |failure, partner| partner.explain(failure)))
    }

    /// Launches once the inputs are known to be good, since another process cannot inherit their failure.
    pub fn launch(&self, gpu: &Gpu, uses: &[Use<'_>], launch: &dyn Fn() -> Result<()>) -> Result<()> {
        let (own, launches) = &mut *self.last.lock();
        *launches = launches.wrapping_add(1);
        // The graph's kernels see for themselves whether its last launch has failed.
        let trusts_own = !launches.is_multiple_of(MOST_UNCHECKED_LAUNCHES);
        let open = |(lease, access): &Use<'_>| lease.usage.lock().admit(*access).map(|open| open.cloned());
        for block in uses {
            if let Some(input) = open(block)?.filter(|it| !(trusts_own && own.as_ptr() == Arc::as_ptr(it))) {
                input.wait()?;
                gpu.queues.verdict(Some(&input))?;
            }
        }
        launch()?;
        let updated = uses.iter().find(|(_, access)| *access == Access::Update);
        *own = updated.map(open).transpose()?.flatten().as_ref().map(Arc::downgrade).unwrap_or_default();
        Ok(())
    }
}
