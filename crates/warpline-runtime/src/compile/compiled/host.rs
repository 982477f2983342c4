//! Running a kernel on the host: trusted, guarded or sanitized.

use std::io::Write;

use rustc_hash::FxHashSet;
use warpline_cpu::{self as cpu, FaultKind};
use warpline_ir::LocationId;

#[cfg(feature = "ptx")]
use super::round_trip::RoundTrip;
use super::{Backend, Compiled};
use crate::compile::Optimized;
use crate::device::warn;
use crate::finding::Report;
use crate::launch::Geometry;
use crate::lock::Lock;
use crate::panic::{Failure, place};
use crate::{Device, Error, Result};

/// The CPU's prints are written out by the launching thread, unless this much gathers first.
const PRINT_BATCH_BYTES: usize = 1 << 20;

/// A kernel that is compiled for the lane engine.
pub(super) enum Host {
    Fast(cpu::Program),
    Sanitized {
        program: cpu::Sanitized,
        /// The places that have had their warning, in any launch.
        warned: Lock<FxHashSet<Option<LocationId>>>,
    },
    #[cfg(feature = "ptx")]
    ThroughPtx(RoundTrip),
}

impl Host {
    pub fn new(device: &Device, code: &Optimized) -> Result<Self> {
        Ok(match device.is_sanitizer() {
            #[cfg(feature = "ptx")]
            true if device.options().sanitizer_ptx && !code.is_lifted() => {
                Self::ThroughPtx(RoundTrip::new(device, code)?)
            }
            #[cfg(not(feature = "ptx"))]
            true if device.options().sanitizer_ptx => {
                let headline = "WARPLINE_SANITIZER_PTX=1 needs Warpline's cargo feature `ptx`";
                return Err(Error::new(crate::ErrorKind::Unsupported, headline)
                    .note(
                        "why",
                        "the sanitizer would read PTX, and this program was built without the reader",
                    )
                    .note("help", "build with `--features warpline/ptx`, or unset the variable"));
            }
            true => Self::Sanitized { program: code.for_cpu(cpu::Sanitized::new)?, warned: Lock::default() },
            false => Self::Fast(code.for_cpu(cpu::Program::new)?),
        })
    }

    pub fn static_shared_bytes(&self) -> u32 {
        match self {
            Self::Fast(program) => program.static_shared_bytes(),
            Self::Sanitized { program, .. } => program.static_shared_bytes(),
            #[cfg(feature = "ptx")]
            Self::ThroughPtx(trip) => trip.lifted.resources.static_shared_bytes,
        }
    }
}

impl Compiled {
    /// Whether its accesses are checked against the arrays of each launch.
    #[inline]
    pub(crate) fn is_checked(&self) -> bool {
        matches!(self.backend, Backend::Cpu(_)) && (self.code.is_foreign || self.device.is_sanitizer())
    }

    /// Runs a launch that has passed its checks on the CPU.
    ///
    /// # Safety
    ///
    /// The launch must be sound, or be checked against valid `arrays`. The host must leave its memory alone.
    pub(crate) unsafe fn perform(
        &self,
        geometry: &Geometry,
        words: &[u64],
        arrays: &[cpu::Argument],
    ) -> Result<()> {
        let Backend::Cpu(host) = &self.backend else { unreachable!("a GPU's work is queued") };
        let printed = Lock::new(String::new());
        let print = |message, values: &[u64]| {
            let text = self.code.render(message, values);
            let mut printed = printed.lock();
            printed.push_str(&text);
            if printed.len() > PRINT_BATCH_BYTES {
                self.print(&std::mem::take(&mut *printed));
            }
        };
        let launch = cpu::Launch {
            grid: geometry.grid,
            block: geometry.block,
            dynamic_shared_bytes: geometry.shared_bytes,
            cooperative: self.code.uses_grid_barrier,
            print: &print,
        };
        // SAFETY: the contract is the caller's.
        let result = unsafe {
            match &**host {
                Host::Fast(program) if self.code.is_foreign => program.run_guarded(&launch, words, arrays),
                Host::Fast(program) => program.run(&launch, words),
                #[cfg(feature = "ptx")]
                Host::ThroughPtx(trip) => return trip.run(self, geometry, words, arrays),
                Host::Sanitized { program, warned } => {
                    let checks = cpu::Checks {
                        heap: self.device.heap().expect("the device is the sanitizer"),
                        arrays,
                        budget: self.device.options().sanitizer_budget,
                        volatile_is_atomic: !self.code.is_foreign,
                    };
                    let cpu::Verdict { fault, warnings } = program.run(&launch, words, checks);
                    for warning in
                        warnings.into_iter().filter(|warning| warned.lock().insert(warning.location))
                    {
                        warn(format_args!("{}", self.explain_fault(warning, geometry)));
                    }
                    fault.map_or(Ok(()), Err)
                }
            }
        };
        let text = std::mem::take(&mut *printed.lock());
        if !text.is_empty() {
            self.print(&text);
        }
        result.map_err(|fault| self.explain_fault(fault, geometry))
    }

    /// Rust's `print!` is captured by tests and panics on a closed pipe. C's `printf` does neither.
    fn print(&self, text: &str) {
        if self.code.is_foreign {
            let mut output = std::io::stdout().lock();
            let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
        } else {
            print!("{text}");
        }
    }

    #[cold]
    fn explain_fault(&self, fault: cpu::Fault, geometry: &Geometry) -> Error {
        let report = Report { kernel: &self.code, geometry, fault: &fault };
        let message = match fault.kind {
            FaultKind::Found(ref finding) => return report.finding(finding),
            FaultKind::Deadlock { other } if self.is_checked() => return report.deadlock(other),
            FaultKind::OutOfBounds { space, offset, bytes, size } if self.is_checked() => {
                return report.outside_space(space, offset, bytes, size);
            }
            FaultKind::Panic { message, ref values } => self.code.render(message, values),
            FaultKind::Deadlock { other } => {
                let other = self
                    .code
                    .module
                    .blame(other)
                    .map_or("elsewhere".to_owned(), |at| format!("at {}", place(at)));
                format!("deadlock: this thread waits here for others of its block, which wait {other}")
            }
            ref other => other.to_string(),
        };
        let cpu::Fault { location, ref callers, block, thread, .. } = fault;
        Failure { message, location, callers, block, thread }.into_error(&self.code, geometry, &self.device)
    }
}
