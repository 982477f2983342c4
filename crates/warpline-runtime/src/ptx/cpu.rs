//! A module that the lane engine runs: its variables in buffers, and its kernels lifted to IR.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use warpline_cpu as cpu;
use warpline_cuda::LaunchConfig;
use warpline_ir::Space;
use warpline_ptx_lift::{self as lift, Linked};
use warpline_ptx_syntax::{Finding, Source};

use super::check::{require_valid, with_findings};
use super::label::short_name;
use super::launch::Bound;
use super::{Image, Part, Signature, selection};
use crate::compile::{Compiled, Optimized, Resources, guarded};
use crate::launch::Geometry;
use crate::memory::{Access, Buffer};
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result};

/// What every buffer is aligned to.
const ALIGNED: u64 = 256;

pub(super) struct CpuModule {
    device: Device,
    linked: Linked,
    /// For each of the linker's segments, its buffer, and where in that it lies.
    segments: Vec<(Arc<Buffer>, cpu::Argument)>,
    /// Launches share it. The host's access to a variable takes it alone, since that would be a data race.
    turn: RwLock<()>,
}

pub(super) struct CpuKernel {
    module: Arc<CpuModule>,
    lifted: Arc<lift::Kernel>,
    compiled: Arc<Compiled>,
}

impl CpuModule {
    /// Links the PTX of each image, and says which parts those were.
    pub fn load<'a>(images: &'a [Image], device: &Device) -> Result<(Arc<Self>, Vec<&'a Part>)> {
        let parts =
            images.iter().map(|image| selection::for_cpu(image, device)).collect::<Result<Vec<_>>>()?;
        let sources: Vec<_> = parts.iter().filter_map(|part| part.source()).collect();
        sources.iter().try_for_each(|source| require_valid(source))?;
        let linked =
            guarded("linking PTX", None, || Linked::new(sources.iter().copied().cloned().collect()))?
                .map_err(|error| {
                    refusal(
                        &format!("{} cannot be loaded", images[error.source].name()),
                        &error,
                        sources[error.source],
                    )
                })?;

        let globals = parts.iter().flat_map(|part| part.globals());
        let constants =
            globals.filter(|global| global.is_constant).find_map(|global| linked.variable(&global.name));
        let mut segments = Vec::new();
        for (index, segment) in linked.segments().iter().enumerate() {
            let slack = u64::from(segment.align).saturating_sub(ALIGNED);
            // SAFETY: each variable gets its initial bytes below, and the host cannot read the heap.
            let buffer = unsafe { Buffer::uninitialized(device, (segment.size + slack) as usize)? };
            let is_variable = linked.variable(&segment.name).is_some();
            let argument = cpu::Argument {
                name: if is_variable {
                    format!("variable `{}`", short_name(&segment.name))
                } else {
                    segment.name.clone()
                },
                address: buffer.address().next_multiple_of(segment.align.into()),
                bytes: segment.size,
                writable: constants.is_none_or(|constants| constants.segment != index),
                gaps: None,
            };
            segments.push((buffer, argument));
        }
        let module = Self { device: device.clone(), linked, segments, turn: RwLock::default() };
        let addresses = module.addresses();
        for (index, (buffer, place)) in module.segments.iter().enumerate() {
            let bytes = module.linked.initial_bytes(index, &addresses);
            bytes
                .map_or(Ok(()), |bytes| buffer.upload((place.address - buffer.address()) as usize, &bytes))?;
        }
        Ok((Arc::new(module), parts))
    }

    fn addresses(&self) -> Vec<u64> {
        self.segments.iter().map(|(_, place)| place.address).collect()
    }

    pub fn kernel(self: &Arc<Self>, signature: &Signature) -> Result<Arc<CpuKernel>> {
        let name = short_name(&signature.name);
        let lifted = guarded("reading PTX", None, || self.linked.lift(&signature.name, &self.addresses()))?
            .map_err(|error| {
            refusal(
                &format!("kernel `{name}` cannot run on `{}`", self.device),
                &error,
                &self.linked.sources()[error.source],
            )
        })?;
        let lifted = Arc::new(lifted);
        let compiled = Compiled::uncached(&self.device, Optimized::foreign(lifted.clone()))?;
        Ok(Arc::new(CpuKernel { module: self.clone(), lifted, compiled }))
    }

    /// Gives `access` the buffer that holds a variable and its offset there, while no launch runs.
    pub fn with_variable(
        &self,
        name: &str,
        size: usize,
        access: impl FnOnce(&Buffer, usize) -> Result<()>,
    ) -> Result<()> {
        let variable = self.linked.variable(name).filter(|variable| variable.size >= size as u64);
        let variable = variable.ok_or_else(|| super::module::declared_twice(name))?;
        let (buffer, place) = &self.segments[variable.segment];
        let _alone = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        access(buffer, (place.address - buffer.address() + variable.offset) as usize)
    }
}

/// One of a module's segments, by its index.
struct Segment(Arc<CpuModule>, usize);

impl fmt::Debug for Segment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.linked.segments()[self.1].name)
    }
}

impl cpu::Gaps for Segment {
    fn check(&self, access: Range<u64>) -> Option<(cpu::Problem, cpu::Place)> {
        let lift::Piece { name, offsets, is_freed } = self.0.linked.missed(self.1, access.clone())?;
        let (name, space) = match name {
            Some(name) => (format!("variable `{name}`"), Space::Constant),
            None => ("a block from `malloc`".to_owned(), Space::Global),
        };
        let (offset, size) = (access.start.wrapping_sub(offsets.start) as i64, offsets.end - offsets.start);
        let problem = if is_freed { cpu::Problem::Freed } else { cpu::Problem::OutOfBounds };
        Some((problem, cpu::Place { name, space, offset, size }))
    }
}

fn refusal(headline: &str, error: &lift::Error, source: &Source) -> Error {
    let kind =
        if error.kind == lift::ErrorKind::Unsupported { ErrorKind::Unsupported } else { ErrorKind::Compile };
    let checked = warpline_ptx_syntax::check(source, None);
    let refused = error.finding().with_origin(&checked.tree);
    // The checker's warning on that line tells a misspelt instruction from one that the CPU leaves out.
    let line = |finding: &Finding| source.line_of(finding.primary.span.start);
    let warning = checked.findings.into_iter().find(|warning| line(warning) == line(&refused));
    with_findings(kind, headline, source, &[refused].into_iter().chain(warning).collect::<Vec<_>>())
}

impl CpuKernel {
    pub fn resources(&self) -> Resources {
        self.compiled.resources
    }

    /// Runs or captures a launch that has passed its checks. `describe` names the array in a parameter.
    pub fn launch(
        &self,
        config: LaunchConfig,
        parameters: &[&[u8]],
        arrays: &[Bound],
        describe: &dyn Fn(usize) -> String,
    ) -> Result<()> {
        let (mut names, mut uses) = (Vec::new(), Vec::new());
        for array in arrays {
            let (address, bytes, writable) =
                (array.address(), array.bytes as u64, array.access != Access::Read);
            names.push(cpu::Argument {
                name: describe(array.position),
                address,
                bytes,
                writable,
                gaps: None,
            });
            uses.push((&array.region.buffer.lease, array.access));
        }
        for (index, (buffer, place)) in self.module.segments.iter().enumerate() {
            let gaps = self
                .module
                .linked
                .has_gaps(index)
                .then(|| Arc::new(Segment(self.module.clone(), index)) as _);
            names.push(cpu::Argument { gaps, ..place.clone() });
            uses.push((&buffer.lease, Access::Update));
        }
        let (geometry, words) = (
            Geometry::exact(config.grid, config.block, config.shared_bytes),
            self.lifted.arguments(parameters),
        );
        let _shared = self.module.turn.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: each access of a foreign kernel is checked against `names`, which lie within `uses`.
        unsafe { self.compiled.launch_named(geometry, &words, &names, &uses, Outputs::Mutated) }
    }
}
