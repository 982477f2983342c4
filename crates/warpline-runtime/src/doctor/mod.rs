//! A report on the installation: the driver, the devices and NVIDIA's libraries.

mod proof;
mod text;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use warpline_cuda::{self as cuda, LibraryKind};
use warpline_ptx::Version;

use crate::options::Options;
use crate::{Device, Error, ErrorKind, Result};

/// The variables of others that change what is found, beside our own.
const VARIABLES: [&str; 7] = [
    "CUDA_VISIBLE_DEVICES",
    "CUDA_HOME",
    "CUDA_PATH",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// What is installed, what works, and what to change. It displays as `warpline doctor` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Warpline's version.
    pub version: &'static str,
    /// The NVIDIA driver, if one works and has a GPU.
    pub driver: Option<Driver>,
    /// Every GPU, and then the devices that need none.
    pub devices: Vec<Proof>,
    /// Each of NVIDIA's libraries that Warpline can use, whether or not it is installed.
    pub libraries: Vec<Library>,
    /// The environment variables that are set and have a bearing, with their values.
    pub environment: Vec<(String, String)>,
    /// What is there and does not work. A machine with no GPU or no libraries has no problem.
    pub problems: Vec<Error>,
    /// What is worth knowing and does no harm, such as why there is no GPU.
    pub notes: Vec<String>,
}

/// The NVIDIA driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Driver {
    /// The library that was loaded.
    pub path: PathBuf,
    /// Its release, such as `580.65.06`, where the system tells it.
    pub release: Option<String>,
    /// The newest version of CUDA that it supports, as major and minor.
    pub cuda_version: (u32, u32),
    /// The newest version of PTX that it is known to compile.
    pub ptx_version: (u32, u32),
}

/// A device, and how it did at compiling and running a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proof {
    /// The name that parses to it, such as `cuda:0`.
    pub device: String,
    /// The product's name.
    pub name: String,
    /// A GPU's compute capability.
    pub capability: Option<(u32, u32)>,
    /// A GPU's memory.
    pub memory_bytes: Option<usize>,
    /// How long it took to open the device and get the right results, or what went wrong.
    pub result: Result<Duration>,
}

/// One of NVIDIA's libraries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Library {
    /// Its name, such as `cuBLAS`.
    pub name: &'static str,
    /// The file that was loaded, or why none was.
    pub path: Result<PathBuf>,
    /// Its own version, such as `12.4.5`.
    pub version: Option<String>,
    /// The major version of CUDA that it was built for, where that can be told.
    pub cuda_major: Option<u32>,
}

impl Report {
    /// Opens every device, runs a kernel on each, and loads every library. That takes a few seconds.
    pub fn gather() -> Self {
        let mut report = Self {
            version: crate::VERSION,
            driver: None,
            devices: Vec::new(),
            libraries: Vec::new(),
            environment: environment(),
            problems: Vec::new(),
            notes: Vec::new(),
        };
        // With a bad setting the devices are still proved, with the defaults.
        let options = Options::from_environment().map_err(|error| report.problems.push(error));
        match cuda::Driver::get() {
            Ok(driver) => report.examine_gpus(driver, options.is_ok()),
            Err(error) if error.is_absence() => report.notes.push(error.to_string()),
            Err(error) => report.problems.push(Error::driver(error)),
        }
        let hosts = match options {
            Ok(_) => [Device::cpu(), Device::sanitizer()],
            Err(()) => [Options::default().cpu(), Options::default().sanitizer()],
        };
        for host in hosts {
            report.prove(host.to_string(), host.name().to_owned(), None, || Ok(host));
        }
        LibraryKind::ALL.into_iter().for_each(|kind| report.examine_library(kind));
        if let Ok(options) = options {
            report.examine_settings(&options);
        }
        report
    }

    /// Whether there are no [`problems`](Self::problems).
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty()
    }

    fn examine_gpus(&mut self, driver: &'static cuda::Driver, has_options: bool) {
        let (version, pair) = (driver.version(), |gpu: cuda::Capability| (gpu.major, gpu.minor));
        let ptx = Version::newest_for_driver(version.number() as i32).unwrap_or(Version::OLDEST);
        self.driver = Some(Driver {
            path: driver.path().into(),
            release: driver.release(),
            cuda_version: (version.major, version.minor),
            ptx_version: (ptx.major.into(), ptx.minor.into()),
        });
        for (ordinal, gpu) in driver.devices().map(Result::ok).enumerate() {
            let name = gpu.and_then(|gpu| gpu.name().ok()).unwrap_or_else(|| "a GPU".to_owned());
            let capability = gpu.and_then(|gpu| gpu.capability().ok()).map(pair);
            let open = || if has_options { Device::cuda(ordinal) } else { Options::default().cuda(ordinal) };
            self.prove(
                format!("cuda:{ordinal}"),
                name,
                capability.zip(gpu.and_then(|gpu| gpu.total_memory().ok())),
                open,
            );
            let target = capability.and_then(|capability| warpline_ptx::Target::for_device(capability, ptx));
            if let Some(target) = target.filter(|target| Some(target.capability()) != capability) {
                self.notes.push(format!(
                    "cuda:{ordinal} is newer than the driver or than Warpline, so its kernels are compiled as {target}\n  \
                     help: update both to use all that it has"
                ));
            }
        }
    }

    fn prove(
        &mut self,
        device: String,
        name: String,
        gpu: Option<((u32, u32), usize)>,
        open: impl FnOnce() -> Result<Device>,
    ) {
        let start = Instant::now();
        let result = open().and_then(|device| proof::run(&device)).map(|()| start.elapsed());
        self.problems.extend(result.clone().err());
        let (capability, memory_bytes) = gpu.unzip();
        self.devices.push(Proof { device, name, capability, memory_bytes, result });
    }

    fn examine_library(&mut self, kind: LibraryKind) {
        let (name, loaded) = (kind.name(), kind.load());
        let skipped: Vec<_> = match &loaded {
            Ok(library) => library.skipped().iter().map(String::as_str).collect(),
            Err(error) if error.kind() == cuda::ErrorKind::NotInstalled => {
                error.notes().filter(|&(label, _)| label == "skipped").map(|(_, file)| file).collect()
            }
            Err(error) => {
                self.problems.push(Error::driver(error.clone()));
                Vec::new()
            }
        };
        self.notes.extend(skipped.iter().map(|file| format!("{name} was not taken from {file}")));
        let library = loaded.as_ref().ok();
        self.libraries.push(Library {
            name,
            version: library.and_then(|library| library.version()).map(|version| version.to_string()),
            cuda_major: library.and_then(|library| library.toolkit()),
            path: loaded.map(|library| library.path().into()).map_err(Error::driver),
        });
    }

    fn examine_settings(&mut self, options: &Options) {
        if self.environment.iter().any(|(name, _)| name == "WARPLINE_DEVICE") && self.problems.is_empty() {
            self.problems.extend(Device::auto().err());
        }
        let folder =
            options.cache_folder.as_deref().filter(|_| options.cache_bytes > 0 && self.driver.is_some());
        if let Some((folder, Err(cause))) = folder.map(|folder| (folder, crate::compile::probe_cache(folder)))
        {
            self.notes.push(format!(
                "the kernel cache in {} cannot be written, so each run compiles anew\n  why: {cause}\n  \
                 help: set WARPLINE_CACHE_DIR to a folder that can be",
                folder.display()
            ));
        }
    }
}

impl Library {
    /// Whether it is simply not installed, which is no problem.
    pub fn is_absent(&self) -> bool {
        self.path.as_ref().is_err_and(|error| error.kind() == ErrorKind::Tool)
    }
}

fn environment() -> Vec<(String, String)> {
    let mut ours = Vec::new();
    for (name, value) in std::env::vars_os() {
        let variable = (name.display().to_string(), value.display().to_string());
        if ["WARPLINE_", "NCCL_"].iter().any(|start| variable.0.starts_with(start))
            || VARIABLES.contains(&variable.0.as_str())
        {
            ours.insert(ours.partition_point(|other| *other < variable), variable);
        }
    }
    ours
}
