//! Code from other compilers: checks, loads and launches PTX, cubins and fatbins.
//!
//! - `image` reads a file into parts, and `signature` describes their kernels and variables.
//! - `module` loads images, through `gpu` and the driver or through `cpu` and the lane engine.
//!   `selection` chooses the part that suits a device, and `refusal` explains what a driver will not take.
//! - `launch` checks a launch against its kernel's signature, with the bytes that `argument` lays out.
//!
//! Without the feature `ptx` only `argument` and `label` are here, so that arrays and reports need not know of it.

#[cfg_attr(not(feature = "ptx"), allow(dead_code))]
mod argument;
#[cfg(feature = "ptx")]
mod check;
#[cfg(feature = "ptx")]
mod cpu;
#[cfg(feature = "ptx")]
mod gpu;
#[cfg(feature = "ptx")]
mod image;
mod label;
#[cfg(feature = "ptx")]
mod launch;
#[cfg(feature = "ptx")]
mod module;
#[cfg(feature = "ptx")]
mod names;
#[cfg(feature = "ptx")]
mod refusal;
#[cfg(feature = "ptx")]
mod selection;
#[cfg(feature = "ptx")]
mod signature;

pub use self::argument::{Argument, Struct, Value};
#[cfg(feature = "ptx")]
pub use self::check::{Finding, check, check_file};
#[cfg(feature = "ptx")]
pub(crate) use self::gpu::GpuKernel;
#[cfg(feature = "ptx")]
pub use self::image::{Format, Image, Part};
pub(crate) use self::label::short_name;
#[cfg(feature = "ptx")]
pub use self::launch::{Kernel, Launch};
#[cfg(feature = "ptx")]
pub use self::module::Module;
#[cfg(feature = "ptx")]
pub use self::signature::{Global, Parameter, Signature};
