//! Runs a pass with the library of its device.

use std::sync::Arc;

use warpline_array::extension::{Call, Memory, for_each_index};
use warpline_process::Shared;
use warpline_runtime::{Device, Result};
use warpline_rustfft::{Kind, Lines};

use crate::cache::Cache;
use crate::cufft::{Layout, Plan};
use crate::passes::{self, Limits, Pass};

type HostPlan = warpline_rustfft::Plan;

/// By the kind, the length and the size of a real number.
static HOST_PLANS: Shared<Cache<(Kind, usize, usize), HostPlan>> = Shared::new(Cache::new);

/// They serve every stream and graph, since each call brings its own work area.
static GPU_PLANS: Shared<Cache<(Device, Layout), Plan>> = Shared::new(Cache::new);

/// Frees the plans that are kept for later transforms, on every device. Those that a graph uses go with the graph.
///
/// Their tables are no part of a device's pool or its statistics. They are small, unless an axis is very long: one
/// whose length has a large prime factor can take several times the memory of its elements.
pub fn clear_plans() {
    HOST_PLANS.clear();
    GPU_PLANS.clear();
}

/// A pass with its plans and its work area: all that may be lacking has been found.
pub(crate) struct Planned {
    name: &'static str,
    kind: Kind,
    work: Work,
}

enum Work {
    Host(Arc<[(Pass, Arc<HostPlan>)]>),
    Gpu { calls: Vec<(passes::Call, Arc<Plan>)>, area: Memory },
}

impl Planned {
    /// `real_bytes` is the size of `f32` or `f64`.
    pub fn new(name: &'static str, pass: &Pass, real_bytes: usize, device: &Device) -> Result<Self> {
        let work = if device.is_gpu() {
            Work::gpu(pass, real_bytes, device)?
        } else {
            Work::host(pass, real_bytes)?
        };
        Ok(Self { name, kind: pass.kind, work })
    }

    /// Starts the pass.
    ///
    /// # Safety
    ///
    /// Both memories must be contiguous, with the pass's types and shapes. The output must be the caller's alone, and
    /// so must the input of an inverse real pass, unless the device is the plain CPU. Those of a complex pass may be the
    /// same. On a GPU, real numbers must be aligned as complex ones.
    pub unsafe fn run(&self, input: &Memory, output: &Memory) -> Result<()> {
        let (from, to) = (input.place(), output.place());
        let call = || {
            let call = Call::new(self.name, input.device()).writes(output);
            match self.kind {
                _ if from.pointer::<u8>() == to.pointer() => call,
                Kind::RealInverse if !input.device().shape_hints().is_cpu => call.writes(input),
                _ => call.reads(input),
            }
        };
        match &self.work {
            Work::Host(passes) => {
                let passes = Arc::clone(passes);
                let work = move || {
                    let mut input = from.pointer::<u8>();
                    for (pass, plan) in &*passes {
                        // Until an inverse real pass is done, the data does not fit in its output.
                        let is_early =
                            pass.kind == Kind::Inverse && passes[passes.len() - 1].0.kind != pass.kind;
                        let output = if is_early { input } else { to.pointer() };
                        let lines = Lines { input, output, outer: pass.outer, inner: pass.inner };
                        // SAFETY: the caller vouches for the shapes. The plain CPU has one axis to a pass, so
                        // only the sanitizer writes the input.
                        unsafe { plan.run(&lines, for_each_index) };
                        input = output;
                    }
                    Ok(())
                };
                // SAFETY: the work touches only the memory that is named.
                unsafe { call().host(work) }
            }
            Work::Gpu { calls, area } => calls.iter().try_for_each(|(part, plan)| {
                let from = from.plus(part.input * input.element_size());
                let to = to.plus(part.output * output.element_size());
                let (plan, kind, area_at) = (Arc::clone(plan), self.kind, area.place());
                // SAFETY: the batch lies within the memory that is named, and the area is as large as any plan needs.
                unsafe {
                    call().writes(area).queue(move |(): &mut (), stream| {
                        plan.execute(kind, from.pointer(), to.pointer(), area_at.pointer(), stream)
                    })
                }
            }),
        }
    }
}

impl Work {
    fn host(pass: &Pass, real_bytes: usize) -> Result<Self> {
        let new = if real_bytes == size_of::<f32>() { HostPlan::single } else { HostPlan::double };
        let planned = |pass: Pass| {
            let (kind, len) = (pass.kind, pass.points());
            Ok((pass, HOST_PLANS.get((kind, len, real_bytes), len, |_| Ok(new(kind, len)))?))
        };
        pass.axis_by_axis().into_iter().map(planned).collect::<Result<_>>().map(Self::Host)
    }

    fn gpu(pass: &Pass, real_bytes: usize, device: &Device) -> Result<Self> {
        let make = |(_, layout): &(Device, Layout)| {
            Call::ask(device, |(): &mut (), stream| Plan::new(layout, stream))
        };
        let mut calls = Vec::<(passes::Call, Arc<Plan>)>::new();
        for call in pass.calls(Limits::GPU) {
            let plan = match calls.last() {
                Some((last, plan)) if last.batch == call.batch => Arc::clone(plan),
                _ => {
                    let key = (device.clone(), Layout::new(pass, call.batch, real_bytes));
                    GPU_PLANS.get(key, pass.lengths.iter().sum(), make)?
                }
            };
            calls.push((call, plan));
        }
        let bytes = calls.iter().map(|(_, plan)| plan.work_bytes).max().unwrap_or(0);
        Ok(Self::Gpu { calls, area: Memory::workspace(bytes, device)? })
    }
}
