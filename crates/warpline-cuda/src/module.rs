//! Code loaded on a GPU, and the lookup of its kernels and variables.

use std::ptr::null_mut;
use std::sync::Arc;

use crate::api::Handle;
use crate::jit::{Image, Session, c_string};
use crate::{Context, DeviceAddress, Error, Function, InputKind, JitOptions, Result, fork};

/// Loaded code. Clones are cheap, and it stays loaded while any of them or its [`Function`]s lives.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    context: Context,
    handle: Handle,
}

/// A `.global` or `.const` variable, which exists for as long as its module does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    /// Where it starts.
    pub address: DeviceAddress,
    /// Its size.
    pub bytes: usize,
}

impl Module {
    /// Compiles and loads PTX. To keep the cubin, use [`Context::compile`] instead.
    pub fn from_ptx(context: &Context, ptx: &str, options: &JitOptions) -> Result<Self> {
        // SAFETY: the image is text, with a terminator.
        unsafe { Self::load(context, &Image::new(InputKind::Ptx, ptx.as_bytes())?, options) }
    }

    /// Loads a cubin or a fatbin. A refusal has the kind [`Compile`](crate::ErrorKind::Compile).
    ///
    /// # Safety
    /// It must be whole and undamaged: the driver is given no length, and follows the offsets in it.
    pub unsafe fn from_cubin(context: &Context, cubin: &[u8]) -> Result<Self> {
        // SAFETY: the caller vouches for the image.
        unsafe { Self::load(context, &Image::new(InputKind::Cubin, cubin)?, &JitOptions::default()) }
    }

    unsafe fn load(context: &Context, image: &Image, options: &JitOptions) -> Result<Self> {
        let mut session = Session::new(options);
        let (count, keys, values) = session.arguments();
        let mut raw = null_mut();
        context
            // SAFETY: the caller vouches for the image, and the arrays have `count` entries.
            .call_beside_capture(|api| unsafe {
                api.cuModuleLoadDataEx(&mut raw, image.as_ptr(), count, keys, values)
            })
            .map_err(|error| context.refusal(error, session.errors()))?;
        Ok(Self(Arc::new(Loaded {
            context: context.clone(),
            handle: Handle::new(raw, "cuModuleLoadDataEx")?,
        })))
    }

    /// The context that it is loaded in.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The kernel with this name.
    pub fn function(&self, name: &str) -> Result<Function> {
        let (module, symbol, mut raw) = (self.0.handle, c_string(name)?, null_mut());
        self.context()
            // SAFETY: the module is alive, the name terminated and the output valid.
            .call_beside_capture(|api| unsafe {
                api.cuModuleGetFunction(&mut raw, module.raw(), symbol.as_ptr())
            })
            .map_err(|error| error.detail("while", || format!("looking for the kernel `{name}`")))?;
        let function = Function {
            module: self.clone(),
            handle: Handle::new(raw, "cuModuleGetFunction")?,
            name: name.into(),
        };
        self.context().device().health.name_kernel(function.handle, module, function.name.clone());
        Ok(function)
    }

    /// The variable with this name.
    pub fn global(&self, name: &str) -> Result<Global> {
        let (symbol, mut address, mut bytes) = (c_string(name)?, 0, 0);
        self.context()
            // SAFETY: the module is alive, the name terminated and the outputs valid.
            .call_beside_capture(|api| unsafe {
                api.cuModuleGetGlobal(&mut address, &mut bytes, self.0.handle.raw(), symbol.as_ptr())
            })
            .map_err(|error| error.detail("while", || format!("looking for the variable `{name}`")))?;
        if address == 0 {
            return Err(Error::nonsense("cuModuleGetGlobal", "a null pointer"));
        }
        Ok(Global { address, bytes })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // In a forked child, the lock on the names may be held by a thread that does not exist.
        if fork::check().is_ok() {
            self.context.device().health.forget_module(self.handle);
        }
        // SAFETY: no function of the module is left.
        self.context.release(|api| unsafe { api.cuModuleUnload(self.handle.raw()) });
    }
}
