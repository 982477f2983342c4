//! A `#[kernel]` with its arguments, and launching it.

mod argument;
mod array;
mod child;
mod closure;
mod extents;
mod info;
mod size;

use std::fmt;
use std::panic::Location;

use smallvec::SmallVec;
use warpline_lang::definition::Callee;
use warpline_lang::program::Settings;

pub use self::argument::{Argument, Bindings};
pub use self::array::{Input, Origin, Output, Region, Sink, Source};
pub(crate) use self::child::launch_family;
pub use self::child::{ChildLaunch, Parameter};
pub use self::closure::{Capture, Captured, Closure, DeviceFn};
pub use self::info::KernelInfo;
pub(crate) use self::size::Geometry;
pub use self::size::{Extent, Grid, LaunchSize};
use crate::compile::{Code, Instance, Optimized};
use crate::memory::{Access, Use};
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result, profile};

/// A kernel's name, body and settings.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Kernel {
    name: &'static str,
    body: Callee,
    settings: Settings,
}

#[allow(missing_docs)]
impl Kernel {
    #[inline]
    pub fn new(name: &'static str, body: Callee) -> Self {
        Self { name, body, settings: Settings::default() }
    }

    pub fn max_threads(mut self, count: u32) -> Self {
        self.settings.bounds.max_threads = Some(count);
        self
    }

    pub fn min_blocks(mut self, count: u32) -> Self {
        self.settings.bounds.min_blocks = Some(count);
        self
    }

    pub fn max_registers(mut self, count: u32) -> Self {
        self.settings.bounds.max_registers = Some(count);
        self
    }

    pub fn max_recursion(mut self, depth: u32) -> Self {
        self.settings.max_recursion = depth;
        self
    }

    #[cold]
    fn refuse(&self, kind: ErrorKind, why: String) -> Error {
        Error::new(kind, format!("kernel `{}` cannot be launched: {why}", self.name))
    }

    fn check_settings(&self) -> Result<()> {
        let bounds = self.settings.bounds;
        let ranges = [
            ("max_threads", bounds.max_threads, 1..=1024),
            ("min_blocks", bounds.min_blocks, 1..=32),
            ("max_registers", bounds.max_registers, 1..=255),
        ];
        for (name, value, range) in ranges {
            if let Some(value) = value.filter(|value| !range.contains(value)) {
                let why = format!("its `{name}` is {value}, which is not in {range:?}");
                return Err(self.refuse(ErrorKind::InvalidArgument, why));
            }
        }
        // The driver's compiler would silently drop a bound that it cannot meet.
        let threads = bounds.max_threads.unwrap_or(0) * bounds.min_blocks.unwrap_or(1);
        let why = match bounds.max_registers {
            _ if bounds.min_blocks.is_some() && threads == 0 => {
                "its `min_blocks` needs `max_threads`, for the blocks' size".to_owned()
            }
            _ if threads > 2048 => {
                format!(
                    "its `max_threads` and `min_blocks` make {threads} threads, and no multiprocessor holds over 2048"
                )
            }
            Some(registers) if registers * threads > 1 << 16 => format!(
                "its `max_registers` is {registers}, and {threads} threads on a multiprocessor can have only {} each",
                (1 << 16) / threads
            ),
            _ => return Ok(()),
        };
        Err(self.refuse(ErrorKind::InvalidArgument, why))
    }
}

/// A kernel with its arguments, which calling a `#[kernel]` function gives.
///
/// It runs on the device of its arrays, or on [`Device::auto`] if it has none.
#[must_use = "a kernel does nothing until `.launch(..)` is called"]
pub struct Launch<'a> {
    kernel: Kernel,
    arguments: SmallVec<[(&'static str, Argument<'a>); 6]>,
    device: Option<Device>,
    shared_bytes: usize,
    outputs: Outputs,
}

impl<'a> Launch<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new<const N: usize>(kernel: Kernel, arguments: [(&'static str, Argument<'a>); N]) -> Self {
        Self {
            kernel,
            arguments: arguments.into_iter().collect(),
            device: None,
            shared_bytes: 0,
            outputs: Outputs::Mutated,
        }
    }

    /// Says that it writes a lazy array's value, which stays an error for good if the launch or an input fails.
    #[doc(hidden)]
    pub fn computing(self) -> Self {
        Self { outputs: Outputs::Computed, ..self }
    }

    /// Chooses the device. The kernel's arrays, if it has any, must be on it.
    pub fn on(mut self, device: &Device) -> Self {
        self.device = Some(device.clone());
        self
    }

    /// Gives each block this much dynamic shared memory, which can be more than 48 KiB.
    pub fn shared_bytes(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// Queues the kernel on the current stream, after compiling it if this is its first use.
    ///
    /// `size` is a count of threads, such as `3000` or `[rows, columns]`, or a [`Grid`]. A count is
    /// rounded up to whole blocks of a size that suits the kernel, so the kernel must check its index.
    /// A size of zero launches nothing.
    ///
    /// # Errors
    ///
    /// If the kernel cannot be compiled for the device, or the launch is over one of its limits.
    ///
    /// A panic in the kernel is an error too. On the CPU it comes from this call. On a GPU this thread
    /// gets it from its next read on the same stream, or of anything computed from the kernel's
    /// outputs, or from its next [`Device::synchronize`]. In a notebook, this call waits for it.
    #[track_caller]
    pub fn launch(mut self, size: impl LaunchSize) -> Result<()> {
        self.run(size.into_request(), Location::caller())
    }

    fn run(&mut self, request: size::Request, line: profile::Line) -> Result<()> {
        let _line = profile::is_watched().then(|| profile::at_line(line));
        let mut bindings = Bindings::default();
        let (device, instance) = self.bind(request.rank(), &mut bindings)?;
        if request.is_empty() {
            return device.check();
        }
        let mut origins = Vec::new();
        self.arguments.iter().for_each(|(_, argument)| argument.gather_origins(&mut origins));
        if !origins.is_empty() {
            self.arguments.iter_mut().for_each(|(_, argument)| argument.follow(self.kernel.name, &origins));
        }
        let kernel = device.instance(&instance)?;
        let geometry = request.geometry(&kernel, self.shared_bytes)?;
        let reads = bindings.reads.iter().map(|buffer| (&buffer.lease, Access::Read));
        let writes = bindings.writes.iter().map(|buffer| (&buffer.lease, Access::Update));
        let uses: SmallVec<[Use<'_>; 8]> = reads.chain(writes).collect();
        let inputs = self.arguments.iter().map(|&(name, _)| name).zip(&instance.inputs);
        let arrays = if kernel.is_checked() { extents::of(inputs, &bindings.words) } else { Vec::new() };
        let _detail = profile::describe(&|| kernel.detail(&instance.inputs, &bindings.words));
        // SAFETY: the words and buffers are those of the inputs that the kernel was compiled for, it checks
        // its indices, and each sink has unshared its buffer. An `unsafe` kernel's caller answers for the rest.
        unsafe { kernel.launch_named(geometry, &bindings.words, &arrays, &uses, self.outputs)? };
        let is_waited_for = device.options().blocking && kernel.takes_mailbox() && profile::is_users(line);
        if is_waited_for { device.finish_launch() } else { Ok(()) }
    }

    /// Compiles the kernel without running it, and says what it uses and how many of its blocks fit.
    pub fn info(&mut self) -> Result<KernelInfo> {
        let kernel = self.at_own_rank(Device::instance, |kernel| kernel.code())?.1;
        Ok(KernelInfo::new(kernel, self.shared_bytes))
    }

    /// The kernel's code for these arguments, without running it.
    pub fn code(&mut self) -> Result<Code> {
        let (device, code) = self.at_own_rank(|device, instance| instance.optimize(device), |code| code)?;
        Ok(Code::new(vec![code], device.options()))
    }

    /// Compiles the kernel for a launch with as many axes as the kernel names.
    fn at_own_rank<T>(
        &mut self,
        compile: impl Fn(&Device, &Instance) -> Result<T>,
        code: impl Fn(&T) -> &Optimized,
    ) -> Result<(Device, T)> {
        let (device, mut instance) = self.bind(1, &mut Bindings::default())?;
        let flat = compile(&device, &instance)?;
        instance.settings.rank = code(&flat).axes_used;
        let compiled = if instance.settings.rank > 1 { compile(&device, &instance)? } else { flat };
        Ok((device, compiled))
    }

    /// Checks and evaluates the arguments.
    fn bind(&mut self, rank: usize, bindings: &mut Bindings) -> Result<(Device, Instance)> {
        self.kernel.check_settings()?;
        let device = self.choose_device()?;
        for (name, argument) in &self.arguments {
            if let Some(why) = argument.shape_fault(name) {
                return Err(self.kernel.refuse(ErrorKind::Shape, why));
            }
        }
        // Sinks first: one that shares its buffer with a source gets a buffer of its own.
        let mut written = SmallVec::<[Region; 2]>::new();
        for (_, argument) in &mut self.arguments {
            written.extend(argument.open_for_writing()?);
        }
        bindings.writes.extend(written.iter().map(|region| region.buffer.clone()));
        let mut written = written.iter();
        let Kernel { name, body, settings } = self.kernel;
        let mut instance =
            Instance { name, body, settings: Settings { rank, ..settings }, inputs: SmallVec::new() };
        for (_, argument) in &self.arguments {
            instance.inputs.push(argument.bind(&mut written, bindings)?);
        }
        Ok((device, instance))
    }

    fn choose_device(&self) -> Result<Device> {
        let mut chosen = self.device.as_ref().map(|device| (None, device));
        for &(name, ref argument) in &self.arguments {
            for device in argument.devices() {
                let (chooser, first) = *chosen.get_or_insert((Some(name), device));
                if device != first {
                    let other = chooser.map_or("the launch".to_owned(), |chooser| format!("`{chooser}`"));
                    let why = format!("`{name}` is on {device}, but {other} is on {first}");
                    return Err(self
                        .kernel
                        .refuse(ErrorKind::InvalidArgument, why)
                        .note("help", "copy the arrays to one device"));
                }
            }
        }
        chosen.map_or_else(Device::auto, |(_, device)| Ok(device.clone()))
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.arguments.iter().map(|&(name, _)| name).collect();
        write!(formatter, "Launch({}({}))", self.kernel.name, names.join(", "))
    }
}
