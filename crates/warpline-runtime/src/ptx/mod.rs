//! Code from other compilers: checks, loads and launches PTX, cubins and fatbins.
//!
//! - `image` reads a file into parts, and `signature` describes their kernels and variables.
//! - `module` loads images, through `gpu` and the driver or through `cpu` and the lane engine.
//!   `selection` chooses the part that suits a device, and `refusal` explains what a driver will not take.
//! - `launch` checks a launch against its kernel's signature, with the bytes that `argument` lays out.

mod argument;
mod check;
mod cpu;
mod gpu;
mod image;
mod launch;
mod module;
mod names;
mod refusal;
mod selection;
mod signature;

pub use self::argument::{Argument, Struct, Value};
pub use self::check::{Finding, check, check_file};
pub(crate) use self::gpu::GpuKernel;
pub use self::image::{Format, Image, Part};
pub use self::launch::{Kernel, Launch};
pub use self::module::Module;
pub(crate) use self::names::short_name;
pub use self::signature::{Global, Parameter, Signature};
