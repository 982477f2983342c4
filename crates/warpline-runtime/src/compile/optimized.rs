//! The part of compiling that all devices share: lowering, verifying, optimising, and common limits.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
#[cfg(feature = "ptx")]
use std::sync::Arc;

use warpline_cpu::MAX_LOCAL_BYTES;
use warpline_ir::{self as ir, Function, FunctionId, Location, MessageId, Op, Space, Verified};
use warpline_lang::lower::{Message, Refusal};
use warpline_lang::program::{ChildSite, Program};
use warpline_ptx::{self as ptx, Ptx, Requirement};
#[cfg(feature = "ptx")]
use warpline_ptx_lift as lift;

use super::dump;
use crate::options::Options;
use crate::panic::place;
use crate::profile::{Kind, compilation};
use crate::{Error, ErrorKind, Result};

/// The shared memory that a kernel can declare with a size, on every GPU.
pub(crate) const STATIC_SHARED_BYTES: u32 = 48 << 10;

/// The 4 KiB that every GPU takes, less the mailbox's address and ticket.
const PARAMETER_BYTES: u32 = 4096 - 16;

/// A kernel that is ready for any back end.
pub(crate) struct Optimized {
    pub module: Verified,
    pub kernel: FunctionId,
    messages: Messages,
    pub axes_used: usize,
    pub uses_grid_barrier: bool,
    pub children: Vec<ChildSite>,
    pub max_recursion: u32,
    /// Whether it comes from PTX that Warpline did not write, and so cannot be trusted with memory.
    pub is_foreign: bool,
}

/// What turns the values of a panic or a print into text.
enum Messages {
    Rust(Vec<Message>),
    #[cfg(feature = "ptx")]
    Ptx(Arc<lift::Kernel>),
}

/// Runs a stage of our own compiler, in which a panic is a bug to report and not the caller's to handle.
pub(crate) fn guarded<T>(stage: &str, evidence: Option<&ir::Module>, run: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|payload| panicked(stage, evidence, &*payload))
}

fn panicked(stage: &str, evidence: Option<&ir::Module>, payload: &dyn Any) -> Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    let why = text.unwrap_or("it gave no message");
    dump::bug(format!("Warpline's compiler panicked while {stage}"), why, evidence.map(ToString::to_string))
}

impl Optimized {
    pub fn new(
        build: impl FnOnce() -> Result<Program, Box<Refusal>>,
        max_recursion: u32,
        options: &Options,
    ) -> Result<Self> {
        let mut span = compilation(Kind::Lowering, "");
        let program = guarded("lowering a kernel", None, build)?.map_err(|refusal| {
            let error = Error::new(ErrorKind::Unsupported, format!("a kernel cannot be compiled: {refusal}"));
            at(error, refusal.location.as_ref())
        })?;
        let kernel = program.module.functions.values().find(|function| function.kernel.is_some());
        let name = kernel.map_or("", |kernel| &kernel.name);
        span.rename(name);
        drop(span);
        let _span = compilation(Kind::Optimization, name);
        Self::of_program(program, max_recursion, options)
    }

    pub(super) fn of_program(program: Program, max_recursion: u32, options: &Options) -> Result<Self> {
        let Program { module: source, messages, axes_used, uses_grid_barrier, children, .. } = program;
        let invalid = |stage: &str, error: ir::VerifyError| {
            dump::bug(
                format!("Warpline {stage} a kernel to invalid IR"),
                &error.to_string(),
                Some(source.to_string()),
            )
        };
        let pipeline = if options.optimize { ir::optimize } else { ir::prepare };
        let module =
            guarded("optimising a kernel", Some(&source), || ir::verify(source.clone()).map(pipeline))?;
        let module = module.map_err(|error| invalid("lowered", error))?;
        let module = ir::verify(module.into_inner()).map_err(|error| invalid("optimised", error))?;
        let kernel = module.kernels().next().expect("a program has a kernel");
        let optimized = Self {
            module,
            kernel,
            messages: Messages::Rust(messages),
            axes_used,
            uses_grid_barrier,
            children,
            max_recursion,
            is_foreign: false,
        };
        optimized.check_limits().map(|()| optimized)
    }

    /// One of the runtime's own kernels. `build` writes it, and its panics have these messages.
    pub fn own(name: &str, messages: &[&str], build: fn(&mut ir::Builder)) -> Self {
        let mut builder = ir::Builder::new(Function::new(name));
        builder.function.kernel = Some(ir::LaunchBounds::default());
        build(&mut builder);
        let mut module = ir::Module::default();
        module.functions.push(builder.function);
        for &message in messages {
            module.messages.push(message.to_owned());
        }
        Self::of_module(module)
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Self {
        Self::of_module(text.parse().expect("our own IR parses"))
    }

    fn of_module(module: ir::Module) -> Self {
        let module = ir::verify(module).expect("our own IR is valid");
        Self::bare(module, FunctionId(0), Messages::Rust(Vec::new()))
    }

    /// A kernel of another compiler's PTX, for the lane engine. The optimiser would assume Rust's rules.
    #[cfg(feature = "ptx")]
    pub fn foreign(lifted: Arc<lift::Kernel>) -> Self {
        Self::bare(lifted.module.clone(), lifted.entry, Messages::Ptx(lifted))
    }

    fn bare(module: Verified, kernel: FunctionId, messages: Messages) -> Self {
        Self {
            module,
            kernel,
            is_foreign: !matches!(messages, Messages::Rust(_)),
            messages,
            axes_used: 1,
            uses_grid_barrier: false,
            children: Vec::new(),
            max_recursion: 0,
        }
    }

    /// Whether it was read from PTX, which may have been our own.
    #[cfg(feature = "ptx")]
    pub fn is_lifted(&self) -> bool {
        matches!(self.messages, Messages::Ptx(_))
    }

    pub fn function(&self) -> &Function {
        &self.module.functions[self.kernel]
    }

    pub fn name(&self) -> &str {
        &self.function().name
    }

    /// The text of a panic or a print.
    pub fn render(&self, message: MessageId, values: &[u64]) -> String {
        match &self.messages {
            Messages::Rust(messages) => match messages.get(usize::from(message)) {
                Some(message) => message.render(values),
                None => self.module.messages.get(message).cloned().unwrap_or_default(),
            },
            #[cfg(feature = "ptx")]
            Messages::Ptx(lifted) => lifted.text(message, values),
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Op> {
        self.module.functions.values().flat_map(Function::instructions).map(|instruction| &instruction.op)
    }

    /// The largest frame of any of its functions.
    pub fn frame_bytes(&self) -> u64 {
        let frame = |function: &Function| function.slots.values().map(|slot| u64::from(slot.size)).sum();
        self.module.functions.values().map(frame).max().unwrap_or(0)
    }

    /// The error for a kernel that has more of something than `limit` allows.
    #[cold]
    pub fn too_large(
        &self,
        what: &str,
        amount: impl std::fmt::Display,
        limit: impl std::fmt::Display,
        help: &str,
    ) -> Error {
        Error::new(
            ErrorKind::LaunchLimit,
            format!("kernel `{}` cannot be launched with {amount} {what}", self.name()),
        )
        .note("limit", limit.to_string())
        .note("help", help)
    }

    /// The CPU could go past these, but then a program that works there would fail on a GPU.
    fn check_limits(&self) -> Result<()> {
        let function = self.function();
        let sizes = function.parameters().iter().map(|&parameter| function.type_of(parameter).size());
        let bytes = sizes.fold(0_u32, |end, size| end.next_multiple_of(size) + size);
        if bytes > PARAMETER_BYTES {
            let help = "put the large values in an array, and take that as `&[T]`";
            return Err(self.too_large(
                "bytes of parameters",
                bytes,
                format_args!("{PARAMETER_BYTES} bytes"),
                help,
            ));
        }
        let bytes = self.frame_bytes();
        if bytes > MAX_LOCAL_BYTES {
            let help = "keep large arrays in shared memory, or in an array that the kernel is given";
            let limit = format_args!("{MAX_LOCAL_BYTES} bytes");
            return Err(self.too_large("bytes of local variables in each thread", bytes, limit, help));
        }
        let shared = self.module.globals.values().filter(|global| global.space == Space::Shared);
        let bytes: u64 = shared.filter_map(|global| global.size).map(u64::from).sum();
        if bytes > STATIC_SHARED_BYTES.into() {
            let help = "dynamic shared memory can be larger: use that, and give its size with `Launch::shared_bytes`";
            let limit = format_args!("{STATIC_SHARED_BYTES} bytes");
            return Err(self.too_large("bytes of static shared memory", bytes, limit, help));
        }
        Ok(())
    }

    pub fn ptx(&self, options: &ptx::Options) -> Result<Ptx> {
        let _span = compilation(Kind::CodeGeneration, self.name());
        let emitted =
            guarded("writing PTX", Some(&self.module), || ptx::emit(&self.module, self.kernel, options))?;
        emitted.map_err(|unsupported| {
            let headline = format!("kernel `{}` cannot be compiled for {}", self.name(), options.target);
            let error = Error::new(ErrorKind::Unsupported, headline);
            let error =
                at(error, self.module.blame(unsupported.location)).note("why", unsupported.to_string());
            let (major, minor) = options.target.capability();
            match (unsupported.needs, options.newest_version) {
                (Requirement::Target(_), _) => error
                    .note("found", format!("compute capability {major}.{minor} ({})", options.target))
                    .note(
                        "help",
                        "use a newer GPU or the CPU, unset WARPLINE_TARGET if it is set, or do without this",
                    ),
                (Requirement::Version(_), Some(newest)) => error
                    .note("found", format!("a driver that compiles up to PTX {newest}"))
                    .note("help", "update the NVIDIA driver"),
                _ => error,
            }
        })
    }

    pub fn for_cpu<P>(
        &self,
        compile: fn(&Verified, FunctionId) -> Result<P, warpline_cpu::Unsupported>,
    ) -> Result<P> {
        let _span = compilation(Kind::CodeGeneration, self.name());
        let compile = || compile(&self.module, self.kernel);
        guarded("compiling a kernel for the CPU", Some(&self.module), compile)?.map_err(|unsupported| {
            let error = Error::new(
                ErrorKind::Unsupported,
                format!("kernel `{}` cannot be compiled for the CPU", self.name()),
            );
            at(error, self.module.blame(unsupported.location))
                .note("why", unsupported.to_string())
                .note("help", "run this kernel on a GPU, or do without this")
        })
    }
}

fn at(error: Error, location: Option<&Location>) -> Error {
    location.into_iter().fold(error, |error, location| error.note("at", place(location)))
}
