//! The loaded driver: starting it, its version and path, and its devices.

mod diagnosis;
mod machine;
#[cfg(all(test, target_os = "linux"))]
mod mock;

use std::ffi::c_int;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use warpline_process::Shared;

use self::diagnosis::Refusal;
use self::machine::Machine;
use crate::api::Api;
use crate::health::Health;
use crate::loading::declare::Outcome;
use crate::loading::library::Library;
use crate::loading::search::{Place, Search};
use crate::platform::Platform;
use crate::{Device, Error, ErrorKind, Result, Status, Version, fork};

/// The variable that names the driver's library.
const SETTING: &str = "WARPLINE_CUDA_DRIVER";

/// Far more GPUs than any machine has.
const MOST_DEVICES: c_int = 1024;

/// A started NVIDIA driver with at least one GPU. It runs threads of its own, so it is never unloaded.
pub struct Driver {
    pub(crate) api: Api,
    path: PathBuf,
    version: Version,
    /// By ordinal. It lives here so that opening a context again does not forget a sticky error.
    health: Box<[Health]>,
}

impl Driver {
    /// The process's driver, found and started by the first call; a failure is remembered too.
    ///
    /// If `WARPLINE_CUDA_DRIVER` is set, that file is the only one tried. Otherwise it is the first
    /// that works on the loader's path or in the places where systems, WSL and containers put it.
    /// [`Error::is_absence`] tells a machine without a GPU from one whose GPU cannot be used.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: Shared<OnceLock<Result<&'static Driver>>> = Shared::new(OnceLock::new);
        if let Some(Err(error)) = DRIVER.get() {
            return Err(error.clone());
        }
        // Before the lock: the thread that held it at a fork does not exist in the child.
        fork::check()?;
        let find = || match std::env::var_os(SETTING).filter(|path| !path.is_empty()) {
            Some(path) => Self::open(path).map_err(|error| {
                error.note("note", format!("{SETTING} names this file, so no other was tried"))
            }),
            None => Self::find(machine::driver_places(), Machine::probe),
        };
        DRIVER.get_or_init(find).clone()
    }

    /// Starts the driver in this file, apart from the process's own. This is for tests. The file's
    /// code runs, so it must be as trusted as the program.
    pub fn open(path: impl AsRef<Path>) -> Result<&'static Self> {
        fork::check()?;
        Self::find(vec![Place::File(path.as_ref().into())], Machine::probe)
    }

    fn find(places: Vec<Place>, machine: impl FnOnce() -> Machine) -> Result<&'static Self> {
        let names = vec![Platform::HOST.driver_name().to_owned()];
        let search = Search { names, landmark: "cuInit", places };
        // SAFETY: a library with the driver's name, or one that the user chose, is taken to be a driver.
        match unsafe { search.run(|_| Ok(Vec::new()), Self::start) } {
            (Some(started), _) => started.map(|driver| &*Box::leak(Box::new(driver))),
            (None, rejections) => Err(diagnosis::explain(&search, &rejections, &machine())),
        }
    }

    /// The outer error lets the search go on. The inner one ends it: the driver works, but has no GPU.
    fn start(library: Library, path: &Path) -> Result<Result<Self>, Refusal> {
        // SAFETY: the table matches `cuda.h`, and is dropped with the library unless that is kept.
        let api = unsafe { Api::resolve(&library) };
        let require = |outcome: Outcome| match outcome.status.map(Status) {
            Some(Status::SUCCESS) => Ok(()),
            // Stubs from before CUDA 11.1 have no status of their own, and return -1.
            Some(Status::STUB_LIBRARY | Status(-1)) => Err(Refusal::Stub),
            Some(status) => Err(Refusal::Failed(outcome.function.name, status)),
            None => Err(Refusal::Lacks(outcome.function)),
        };

        let mut number = 0;
        // SAFETY: the output is valid, and this call needs no `cuInit`.
        require(unsafe { api.cuDriverGetVersion(&mut number) })?;
        let version =
            Version::decode(number).ok_or_else(|| Refusal::Claims(format!("CUDA version {number}")))?;
        if version < Version::OLDEST_SUPPORTED {
            return Err(Refusal::TooOld(version));
        }
        if let Some(function) = api.missing_essential() {
            return Err(Refusal::Lacks(function));
        }

        fork::watch();
        // SAFETY: the flags must be zero.
        let started = require(unsafe { api.cuInit(0) });
        // A stub must be unloaded, or libraries that ask for the driver by name would be given it.
        if !matches!(started, Err(Refusal::Stub)) {
            library.keep();
        }
        let mut count = 0;
        // SAFETY: the output is valid, and the library was kept if it started.
        match started.and_then(|()| require(unsafe { api.cuDeviceGetCount(&mut count) })) {
            Ok(()) | Err(Refusal::Failed(_, Status::NO_DEVICE)) => {}
            Err(refusal) => return Err(refusal),
        }
        match count {
            0 => Ok(Err(diagnosis::no_gpu(path, version))),
            1..=MOST_DEVICES => {
                let health = (0..count).map(|_| Health::default()).collect();
                Ok(Ok(Self { api, path: path.into(), version, health }))
            }
            _ => Err(Refusal::Claims(format!("{count} GPUs"))),
        }
    }

    /// The file that was loaded, with links resolved. On Linux its name holds the driver's release.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The driver's release, such as `580.65.06`, where its file's name or the kernel module tells it.
    pub fn release(&self) -> Option<String> {
        let in_name = self.path.file_name().and_then(|name| name.to_str()?.strip_prefix("libcuda.so."));
        let is_release = |release: &&str| release.find('.').is_some_and(|digits| digits >= 3);
        in_name.filter(is_release).map(str::to_owned).or_else(|| Machine::probe().kernel_module)
    }

    /// The newest CUDA version that the driver supports.
    pub fn version(&self) -> Version {
        self.version
    }

    /// How many GPUs there are: at least one.
    pub fn device_count(&self) -> usize {
        self.health.len()
    }

    /// The GPU with this number.
    pub fn device(&'static self, ordinal: usize) -> Result<Device> {
        let Some(health) = self.health.get(ordinal) else {
            let present = match self.device_count() {
                1 => "one GPU, number 0".to_owned(),
                count => format!("{count} GPUs, numbers 0 to {}", count - 1),
            };
            return Err(Error::new(ErrorKind::NoSuchDevice, format!("there is no GPU number {ordinal}"))
                .note("why", format!("the driver shows this process {present}"))
                .note(
                    "help",
                    "GPUs are numbered from 0 among those that CUDA_VISIBLE_DEVICES leaves visible",
                ));
        };
        let mut handle = 0;
        // SAFETY: the output is valid.
        self.call(|api| unsafe { api.cuDeviceGet(&mut handle, ordinal as c_int) })?;
        Ok(Device { driver: self, health, ordinal, handle })
    }

    /// Every GPU, by number.
    pub fn devices(&'static self) -> impl Iterator<Item = Result<Device>> {
        (0..self.device_count()).map(|ordinal| self.device(ordinal))
    }

    /// Makes a call that needs no context.
    pub(crate) fn call(&self, call: impl FnOnce(&Api) -> Outcome) -> Result<()> {
        fork::check()?;
        let outcome = call(&self.api);
        if outcome.status == Some(0) { Ok(()) } else { Err(self.failure(outcome)) }
    }

    #[cold]
    pub(crate) fn failure(&self, outcome: Outcome) -> Error {
        match outcome.status {
            Some(code) => Error::call(outcome.function.name, Status(code)),
            None => Error::missing_symbol(outcome.function, self.version),
        }
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Driver({}, CUDA {})", self.path.display(), self.version)
    }
}
