//! Code that is loaded on a device, with its kernels and its variables.

use std::fmt;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use warpline_lang::data::Element;
use warpline_lang::ty::Ty;

use super::argument::bytes;
use super::cpu::CpuModule;
use super::gpu::GpuModule;
use super::launch::{Kernel, Runnable};
use super::{Global, Image, Part, Signature, names, short_name};
use crate::memory::Buffer;
use crate::profile::{self, Kind};
use crate::{Device, Error, ErrorKind, Result, graph};

/// PTX, a cubin or a fatbin that is loaded on a device.
///
/// Clones are cheap and share the module's variables. It stays loaded while a clone, a [`Kernel`] or a
/// graph uses it, and unloading waits for its launches.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    name: String,
    device: Device,
    kernels: Vec<Signature>,
    globals: Vec<Global>,
    /// For each of `kernels`, from when it is first asked for.
    runnables: Vec<OnceLock<Runnable>>,
    backend: Backend,
}

enum Backend {
    Cpu(Arc<CpuModule>),
    Gpu(Arc<GpuModule>),
}

impl Module {
    /// Reads a `.ptx`, `.cubin` or `.fatbin` file, and loads it.
    ///
    /// A GPU takes a fatbin's best cubin, or else its PTX. The CPU and the sanitizer run only PTX.
    ///
    /// # Errors
    ///
    /// As for [`Image::read`]; if the PTX has an error; or if the code is for another GPU or a newer driver.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::link(&[Image::read(path)?], device)
    }

    /// [`load`](Self::load) for text or bytes in memory, which errors call `name`.
    #[track_caller]
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]>, device: &Device) -> Result<Self> {
        Self::link(&[Image::from_bytes(name, bytes)?], device)
    }

    /// Loads one image, or several as one module in which each `.extern` means another's `.visible`.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load); if a symbol is defined twice or not at all; or if one of several is
    /// a cubin that is not relocatable.
    #[track_caller]
    pub fn link(images: &[Image], device: &Device) -> Result<Self> {
        device.check()?;
        if images.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, "there is no image to link")
                .note("help", "give at least one"));
        }
        let _line = profile::at_caller();
        let stage = if device.is_gpu() { Kind::DriverCompilation } else { Kind::Lowering };
        let _span = profile::compilation(stage, images[0].name());
        let (backend, parts) = match device.gpu() {
            Some(gpu) => {
                GpuModule::load(images, device, gpu).map(|(module, parts)| (Backend::Gpu(module), parts))?
            }
            None => CpuModule::load(images, device).map(|(module, parts)| (Backend::Cpu(module), parts))?,
        };
        // What is `.weak` may be in several.
        let mut seen = FxHashSet::default();
        let kernels: Vec<_> = parts
            .iter()
            .copied()
            .flat_map(Part::kernels)
            .filter(|kernel| seen.insert(&kernel.name))
            .cloned()
            .collect();
        let globals = parts
            .iter()
            .copied()
            .flat_map(Part::globals)
            .filter(|global| seen.insert(&global.name))
            .cloned()
            .collect();
        let name = images.iter().map(Image::name).collect::<Vec<_>>().join(" + ");
        let runnables = kernels.iter().map(|_| OnceLock::new()).collect();
        Ok(Self(Arc::new(Loaded { name, device: device.clone(), kernels, globals, runnables, backend })))
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[Signature] {
        &self.0.kernels
    }

    /// Its `.global` and `.const` variables.
    pub fn globals(&self) -> &[Global] {
        &self.0.globals
    }

    /// The kernel with this symbol, or with this name in C++ or Rust. Namespaces, template arguments
    /// and parameters can be left out, as long as one kernel is meant.
    ///
    /// # Errors
    ///
    /// If no kernel or several have the name, or the kernel has an instruction that the CPU does not run.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.device().check()?;
        let symbols: Vec<_> = self.kernels().iter().map(|kernel| kernel.name.as_str()).collect();
        let index = names::find(&symbols, name, "kernel", &self.0.name)?;
        let runnable = match (self.0.runnables[index].get(), &self.0.backend) {
            (Some(known), _) => known.clone(),
            (None, Backend::Cpu(module)) => Runnable::Cpu(module.kernel(&self.kernels()[index])?),
            (None, Backend::Gpu(module)) => Runnable::Gpu(module.kernel(&self.kernels()[index])?),
        };
        Ok(Kernel {
            module: self.clone(),
            index,
            runnable: self.0.runnables[index].get_or_init(|| runnable).clone(),
        })
    }

    /// Waits for the module's launches, and reads a whole variable, which is named as a kernel is.
    ///
    /// # Errors
    ///
    /// If there is no such variable, or its size is not a multiple of `T`'s.
    pub fn read_global<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let global = self.global(name)?;
        let Some(count) =
            global.size.checked_div(size_of::<T>()).filter(|count| count * size_of::<T>() == global.size)
        else {
            let name = std::any::type_name::<T>();
            return Err(wrong_size(global, &format!("read as `{name}`s of {}", bytes(size_of::<T>()))));
        };
        let mut values = Vec::<T>::with_capacity(count);
        // SAFETY: the vector has room for that many bytes, and any bytes are valid as `MaybeUninit`.
        let room = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), global.size) };
        self.read(global, room, &T::ty())?;
        // SAFETY: every element has been written, and made a valid `T`.
        unsafe { values.set_len(count) };
        Ok(values)
    }

    /// Sets a whole variable, after the module's earlier launches and before its later ones.
    ///
    /// # Errors
    ///
    /// If there is no such variable, or the values do not have its size.
    pub fn write_global<T: Element>(&self, name: &str, values: &[T]) -> Result<()> {
        // SAFETY: these are the slice's own bytes, and padding is valid as `MaybeUninit`.
        self.write(self.global(name)?, unsafe {
            std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values))
        })
    }

    fn global(&self, name: &str) -> Result<&Global> {
        graph::refuse_in_capture(self.device(), "using a module's variable on the host")?;
        let symbols: Vec<_> = self.globals().iter().map(|global| global.name.as_str()).collect();
        Ok(&self.globals()[names::find(&symbols, name, "variable", &self.0.name)?])
    }

    fn read(&self, global: &Global, room: &mut [MaybeUninit<u8>], ty: &Ty) -> Result<()> {
        match &self.0.backend {
            Backend::Cpu(module) => module
                .with_variable(&global.name, global.size, |buffer, offset| buffer.download(offset, room))?,
            Backend::Gpu(module) => {
                // SAFETY: the copy fills it.
                let buffer = unsafe { Buffer::uninitialized(self.device(), global.size)? };
                module.copy(&global.name, &buffer, false)?;
                buffer.download(0, room)?;
            }
        }
        if ty.has_invalid_bytes() {
            // SAFETY: the download wrote the bytes, and `make_valid` reads none that are padding.
            let room = unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast::<u8>(), room.len()) };
            room.chunks_exact_mut(ty.layout().size).for_each(|element| ty.make_valid(element));
        }
        Ok(())
    }

    fn write(&self, global: &Global, values: &[MaybeUninit<u8>]) -> Result<()> {
        if values.len() != global.size {
            return Err(wrong_size(global, &format!("written with {}", bytes(values.len()))));
        }
        match &self.0.backend {
            Backend::Cpu(module) => module
                .with_variable(&global.name, global.size, |buffer, offset| buffer.upload(offset, values)),
            Backend::Gpu(module) => {
                // SAFETY: the upload fills it.
                let buffer = unsafe { Buffer::uninitialized(self.device(), global.size)? };
                buffer.upload(0, values)?;
                module.copy(&global.name, &buffer, true)
            }
        }
    }
}

/// The error for a variable that is smaller than the first declaration of its name.
pub(super) fn declared_twice(name: &str) -> Error {
    Error::new(
        ErrorKind::Compile,
        format!("the linked modules give variable `{}` different sizes", short_name(name)),
    )
    .note("help", "give each module's variables names of their own")
}

fn wrong_size(global: &Global, how: &str) -> Error {
    let headline =
        format!("variable `{}` has {}, and cannot be {how}", short_name(&global.name), bytes(global.size));
    Error::new(ErrorKind::InvalidArgument, headline)
        .note("help", "use the type and the length that the module declares")
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Module({} on {})", self.0.name, self.device())
    }
}
